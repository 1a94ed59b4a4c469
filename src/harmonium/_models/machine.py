"""The one machine behind the BM, the RBM and the DBM: parameters and structure only."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from harmonium._data.rows import Array, Rows, to_numpy
from harmonium._errors import require_memory, whole
from harmonium._models.energy import Energy, Pair
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli

Layer = int | Units | Sequence[int | Units]


def as_units(layer: Layer, name: str, least: int = 0) -> Units:
    if isinstance(layer, list | tuple):
        if name == "hidden" and len(layer) > 1 and all(isinstance(n, Integral) for n in layer):
            raise TypeError(
                f"hidden is one layer here, but {layer} lists {len(layer)}. Give one number, or "
                "stack layers in a DBM or a DBN."
            )
        layer = sum(as_units(block, name).n for block in layer)
    if isinstance(layer, Units):
        whole(name, layer.n, least)
        return layer
    if not isinstance(layer, Integral):
        raise TypeError(f"{name} must be a number of units, or units, not {type(layer).__name__}.")
    return Bernoulli(whole(name, layer, least))


def parameter(values: Array, name: str, *shape: int | None) -> NDArray[Any]:
    """Check a user's parameter against a shape, in which None stands for any length."""
    array = to_numpy(values.toarray() if scipy.sparse.issparse(values) else values, name)
    if array.ndim != len(shape) or any(
        n not in {None, m} for n, m in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        remedy = " Transpose it." if array.shape[::-1] == shape else ""
        raise ValueError(f"{name} must have shape ({wanted}), not {array.shape}.{remedy}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values. Parameters must be finite.")
    return array


def _key(pair: Pair) -> str:
    return f"{pair[0]}_{pair[1]}"


class Machine(nn.Module):
    """Layers of units with bilinear couplings between, or within, some of them.

    Attributes
    ----------
    layers : tuple of units
        The visible layer, then the hidden ones.
    columns : tuple of str or None
        The names of the visible units, if the model was fitted to named columns.
    """

    _moments: Tensor

    def __init__(self, layers: Sequence[Units], pairs: Iterable[Pair]) -> None:
        super().__init__()
        self.layers = tuple(layers)
        self.columns: tuple[str, ...] | None = None
        self._pairs = tuple(pairs)
        self._given = False
        sizes = [units.n for units in self.layers]
        cells = sum(sizes[left] * sizes[right] for left, right in self._pairs) + sum(sizes)
        require_memory(4 * cells, f"A model with layers of {sizes} units", "Use fewer units.")

        def zeros(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.zeros(shape, dtype=torch.float32), requires_grad=False)

        self._biases = nn.ParameterList(zeros(size) for size in sizes)
        self._weights = nn.ParameterDict(
            {_key(pair): zeros(sizes[pair[0]], sizes[pair[1]]) for pair in self._pairs}
        )
        # The mean of every unit on the training rows; NaN until the model is fitted.
        self.register_buffer("_moments", torch.full((sum(sizes),), torch.nan, dtype=torch.float32))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"

    def energy(self, v: Array, *hidden: Array) -> Array:
        """Return E(v, h, ...) for each row, given a state for every layer."""
        rows, states = self._states([v, *hidden])
        return rows.give_back(-self._energy().log_weight(states))

    def free_energy(self, v: Array) -> Array:
        """Return -log Σₕ exp(-E(v, h)) for each row of ``v``."""
        energy = self._energy()
        if not energy.factorises:
            raise ValueError(
                "This model's hidden units are coupled, so its free energy has no closed form. "
                "Use log_likelihood, which enumerates, estimates or bounds it."
            )
        rows = self._rows(v, name="v", fractions=True)
        chunks = rows.slices(sum(energy.sizes))
        parts = [energy.free_energy(rows.take(chunk, energy.like)) for chunk in chunks]
        return rows.give_back(torch.cat(parts))

    def conditional_mean(self, layer: int, states: Sequence[Array]) -> Array:
        """Return the mean of each unit of one layer, given the states of all other units.

        Parameters
        ----------
        layer : int
            0 is the visible layer.
        states : sequence of arrays
            A state for each layer. One that the answer does not depend on may be None.
        """
        if whole("layer", layer, least=0) >= len(self.layers):
            raise ValueError(f"layer must be from 0 to {len(self.layers) - 1}, not {layer}.")
        energy = self._energy()
        unused = [i for i in range(len(self.layers)) if not energy.coupled(i, layer)]
        rows, tensors = self._states(states, unused)
        field = energy.field(layer, tensors).expand(max(map(len, tensors)), -1)
        return rows.give_back(self.layers[layer].mean(field))

    def _rows(self, X: Array, **allowed: Any) -> Rows:
        return Rows(X, self.layers[0].n, self.columns, **allowed)

    def _states(
        self, states: Sequence[Array], unused: Sequence[int] = ()
    ) -> tuple[Rows, list[Tensor]]:
        """Check a state for each layer. The first one given decides the type of the answer."""
        given = {layer: state for layer, state in enumerate(states) if state is not None}
        if (
            len(states) != len(self.layers)
            or not given
            or {*given, *unused} != {*range(len(states))}
        ):
            raise ValueError(
                f"Give a state for each of the model's {len(self.layers)} layers, the visible one "
                f"first; {len(given)} came."
            )
        rows = {
            layer: Rows(state, self.layers[layer].n, name=f"Layer {layer}", fractions=True)
            if layer
            else self._rows(state, name="v", fractions=True)
            for layer, state in given.items()
        }
        if len(lengths := {len(state) for state in rows.values()} - {1}) > 1:
            raise ValueError(
                f"The layers' states differ in their numbers of rows: {sorted(lengths)}."
            )
        like = self._biases[0]
        tensors = [
            rows[layer].take(slice(None), like) if layer in rows else like.new_zeros(1, units.n)
            for layer, units in enumerate(self.layers)
        ]
        return rows[min(rows)], tensors

    def _weight(self, pair: Pair) -> Tensor:
        weight: Tensor = self._weights[_key(pair)]
        return weight

    def _masks(self) -> dict[Pair, Tensor]:
        """Return, for the couplings that are restricted, which entries may differ from zero."""
        return {}

    def _energy(self) -> Energy:
        """Return the energy in its standard form, which shares memory with the parameters."""
        biases, couplings = list(self._biases), {}
        if biases[0].dtype not in {torch.float32, torch.float64}:
            raise TypeError(f"The model is in {biases[0].dtype}. Convert it with model.float().")
        for pair in self._pairs:
            W = self._weight(pair)
            if pair[0] == pair[1]:  # x² = x, so the diagonal is a bias
                biases[pair[0]] = biases[pair[0]] + W.diagonal()
                W = (W + W.T).fill_diagonal_(0)
            couplings[pair] = W
        return Energy(self.layers, tuple(biases), couplings)

    def _known_moments(self) -> list[Tensor] | None:
        sizes = [units.n for units in self.layers]
        return None if self._moments.isnan().any() else list(self._moments.split(sizes))

    @property
    def _untouched(self) -> bool:
        return not self._given and not any(values.any() for values in self.parameters())

    @torch.no_grad()
    def _adopt(self, energy: Energy, moments: Tensor) -> None:
        """Take on the parameters that training has found."""
        for bias, value in zip(self._biases, energy.biases, strict=True):
            bias.copy_(value)
        for pair, W in energy.couplings.items():
            self._weight(pair).copy_((W + W.T) / 4 if pair[0] == pair[1] else W)
        self._moments.copy_(moments)
        self._given = True

    @torch.no_grad()
    def _with(self, biases: Sequence[NDArray[Any]], weights: Mapping[Pair, NDArray[Any]]) -> Self:
        """Take on a user's parameters, in float64 if any of them is."""
        if any(array.dtype == np.float64 for array in [*biases, *weights.values()]):
            self.double()
        targets = [*self._biases, *map(self._weight, weights)]
        for target, array in zip(targets, [*biases, *weights.values()], strict=True):
            target.copy_(torch.from_numpy(np.array(array, np.float64)))
        self._given = True
        return self

    def _exported(self) -> tuple[list[NDArray[Any]], dict[Pair, NDArray[Any]]]:
        def copied(values: Tensor) -> NDArray[Any]:
            return np.array(values.detach().cpu().numpy())

        weights = {pair: copied(self._weight(pair)) for pair in self._pairs}
        return [copied(bias) for bias in self._biases], weights

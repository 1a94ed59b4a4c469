"""The general Boltzmann machine."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from harmonium._data.rows import Array
from harmonium._models.energy import Pair
from harmonium._models.machine import Layer, Machine, as_units, parameter

_MATRICES = {"R": (0, 0), "W": (0, 1), "S": (1, 1)}


class BM(Machine):
    """A Boltzmann machine, with E(v, h) = -vᵀRv - vᵀWh - hᵀSh - bᵀv - cᵀh.

    Parameters
    ----------
    visible, hidden : int or units
        An int means that many Bernoulli units. There need be no hidden ones.
    visible_couplings, hidden_couplings : bool
        Whether the model has R, and whether it has S.
    mask : square array of bool, optional
        The graph: units i and j may be coupled if ``mask[i, j]`` or ``mask[j, i]`` is set. It has a
        row for each visible unit, and then restricts R alone, or a row for every unit, the visible
        ones first.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.BM(10, 4, hidden_couplings=False)
    BM(Bernoulli(n=10), Bernoulli(n=4), hidden_couplings=False)
    """

    _mask: Tensor | None

    def __init__(
        self,
        visible: Layer,
        hidden: Layer = 0,
        *,
        visible_couplings: bool = True,
        hidden_couplings: bool = True,
        mask: Array = None,
    ) -> None:
        layers = [as_units(visible, "visible", 1), as_units(hidden, "hidden")]
        has_hidden = layers[1].n > 0
        wanted = bool(visible_couplings), has_hidden, has_hidden and bool(hidden_couplings)
        pairs = [pair for pair, keep in zip(_MATRICES.values(), wanted, strict=True) if keep]
        super().__init__(layers[: 1 + has_hidden], pairs)
        self.register_buffer("_mask", None if mask is None else self._graph(mask))

    def _graph(self, mask: Array) -> Tensor:
        visible, units = self.layers[0].n, sum(layer.n for layer in self.layers)
        edges = parameter(mask, "mask", None, None)
        if edges.shape not in {(visible, visible), (units, units)}:
            raise ValueError(
                f"mask must be square, with a row for each visible unit ({visible}) or for every "
                f"unit ({units}), but its shape is {edges.shape}."
            )
        if not np.isin(edges, (0, 1)).all():
            raise ValueError("mask must hold only True and False, or 1 and 0. Try mask != 0.")
        graph = np.ones((units, units), bool)
        graph[: len(edges), : len(edges)] = (edges != 0) | (edges.T != 0)
        return torch.from_numpy(graph)

    def __repr__(self) -> str:
        parts = [repr(units) for units in self.layers]
        for layer, name in zip(range(len(self.layers)), ("visible", "hidden"), strict=False):
            if (layer, layer) not in self._pairs:
                parts.append(f"{name}_couplings=False")
        return f"BM({', '.join(parts + ['mask=...'] * (self._mask is not None))})"

    def _masks(self) -> dict[Pair, Tensor]:
        if self._mask is None:
            return {}
        spans = slice(self.layers[0].n), slice(self.layers[0].n, None)
        return {pair: self._mask[spans[pair[0]], spans[pair[1]]] for pair in self._pairs}

    @classmethod
    def from_parameters(
        cls,
        *,
        b: Array,
        R: Array = None,
        W: Array = None,
        S: Array = None,
        c: Array = None,
        mask: Array = None,
    ) -> Self:
        """Build the model from its parameters, which are copied.

        ``R`` and ``S`` may be any square matrices: only R + Rᵀ matters, and the diagonal acts as a
        bias. Without them the model has no such couplings; a missing ``W`` or ``c`` is zero.
        The model is in float64 if any parameter is, and otherwise in float32.
        """
        b = parameter(b, "b", None)
        hidden = 0
        if c is not None:
            hidden = len(parameter(c, "c", None))
        elif W is not None:
            hidden = parameter(W, "W", len(b), None).shape[1]
        elif S is not None:
            hidden = len(parameter(S, "S", None, None))
        model = cls(
            len(b),
            hidden,
            visible_couplings=R is not None,
            hidden_couplings=S is not None,
            mask=mask,
        )
        sizes, masks, weights = (len(b), hidden), model._masks(), {}
        for (name, pair), values in zip(_MATRICES.items(), (R, W, S), strict=True):
            if values is None:
                continue
            matrix = parameter(values, name, sizes[pair[0]], sizes[pair[1]])
            if pair in masks:
                outside = (matrix != 0) & ~masks[pair].numpy()
                if edges := [
                    (i, j) for i, j in np.argwhere(outside).tolist() if name == "W" or i != j
                ]:
                    raise ValueError(
                        f"{name}{list(edges[0])} is not zero, but the mask forbids it."
                    )
            if pair in model._pairs:
                weights[pair] = matrix
        c = np.zeros(hidden, np.float32) if c is None else parameter(c, "c", hidden)
        return model._with([b, c][: len(model.layers)], weights)

    def to_parameters(self) -> dict[str, Any]:
        """Return what ``from_parameters`` takes, as NumPy copies.

        After training, ``R`` and ``S`` are symmetric with a zero diagonal.
        """
        biases, weights = self._exported()
        exported = dict(zip("bc", biases, strict=False))
        exported |= {name: weights[pair] for name, pair in _MATRICES.items() if pair in weights}
        return (
            exported if self._mask is None else exported | {"mask": self._mask.cpu().numpy().copy()}
        )

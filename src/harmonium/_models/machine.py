"""The one machine behind the BM, the RBM and the DBM: parameters and structure only."""

import math
import zlib
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Schema
from harmonium._errors import require_memory, whole
from harmonium._models import parameters
from harmonium._models.base import Model
from harmonium._models.blocks import Blocks
from harmonium._models.couplings.base import Couplings
from harmonium._models.couplings.dense import Dense
from harmonium._models.couplings.sparse import Graph, Sparse
from harmonium._models.energy import Energy, Pair
from harmonium._models.equilibrium import Equilibrium
from harmonium._models.parameters import Floats, Layer, Parameters, as_argument
from harmonium._models.stored import Description, Tensors, outline_of, prefixed, schemas_in, under
from harmonium._units.base import Units, beside
from harmonium._units.bernoulli import Bernoulli


def _couplable(left: Units, right: Units, within: bool) -> Tensor | None:
    """Return which pairs of slots may be coupled, unless that is all but a diagonal."""
    if all(units.width == units.n and units.finite.all() for units in (left, right)):
        return None
    allowed = np.outer(left.slots.coupled, right.slots.coupled)
    allowed &= left.finite[left.slots.unit, None] | right.finite[right.slots.unit]
    if within:
        allowed &= left.slots.unit[:, None] != left.slots.unit
    return None if allowed.all() else torch.from_numpy(allowed)


def require_in_family(W: Floats, layers: Sequence[Units], pair: Pair) -> None:
    """Refuse a user's coupling that the units cannot have."""
    left, right = (layers[i] for i in pair)
    if left.slots.two_valued.all() and right.slots.two_valued.all():
        return
    seen, (i, j) = [np.flatnonzero(units.slots.coupled) for units in (left, right)], W.nonzero()
    first, second = left.slots.unit[seen[0][i]], right.slots.unit[seen[1][j]]
    own = (first == second) & ~left.slots.two_valued[seen[0][i]] & (pair[0] == pair[1])
    faults = {
        "joins Gaussian units, which could make Z infinite. Set it to zero; sigma gives the "
        "variances.": ~left.finite[first] & ~right.finite[second],
        "joins a unit to itself, which its kind does not allow. Set it to zero.": own,
    }
    for fault, wrong in faults.items():
        for k in np.flatnonzero(wrong)[:1]:
            raise ValueError(
                f"The coupling [{i[k]}, {j[k]}] of layers {pair[0]} and {pair[1]} {fault}"
            )


def _squares(units: Units, like: Tensor) -> tuple[Tensor, Tensor]:
    """Return a and c of x² = ax + c, by which the diagonal of R is a bias and a constant."""
    low, high = (beside(like, np.nan_to_num(x)) for x in (units.slots.low, units.slots.high))
    return low + high, -low * high


def _key(pair: Pair) -> str:
    return f"{pair[0]}_{pair[1]}"


class Machine(Model):
    """Layers of units with bilinear couplings between, or within, some of them.

    Attributes
    ----------
    layers : tuple of units
        The visible layer, then the hidden ones.
    columns : tuple of str or None
        The names of the visible units, if the model was fitted to named columns.
    """

    blocks: Blocks | None = None
    _equilibrium: Equilibrium | None = None
    _moments: Tensor
    _diagonal: Tensor | None  # of a sparse R, whose edges have no place for it

    def __init__(
        self,
        layers: Sequence[Units],
        pairs: Iterable[Pair],
        visible: Layer,
        graphs: Mapping[Pair, Graph] | None = None,
    ) -> None:
        super().__init__()
        self.graphs = dict(graphs or {})  # of the couplings that are sparse
        self.pairs, self.initialised = tuple(pairs), False
        # What `units_for` returns knows the table, unless the list was changed since.
        known = getattr(visible, "schema", None)
        self._schemas = [Schema(units) for units in layers]
        if known and known.units == layers[0]:
            self.schema = known
        self.standardises = True  # unless its visible layer is another machine's hidden one
        sizes = [units.width for units in self.layers]
        shapes: dict[Pair, tuple[int, ...]] = {(i, j): (sizes[i], sizes[j]) for i, j in self.pairs}
        shapes |= {pair: graph.edges.shape[1:] for pair, graph in self.graphs.items()}
        cells = sum(map(math.prod, shapes.values())) + sum(sizes)
        require_memory(4 * cells, f"A model with layers of {sizes} units", "Use fewer units.")
        for left, right in self.pairs:
            if left != right and all(
                layers[i].n and not layers[i].finite.any() for i in (left, right)
            ):
                raise ValueError(
                    "Two Gaussian layers cannot be coupled, as Z could be infinite. Make one of "
                    "them Bernoulli, Spin or Categorical."
                )

        def zeros(*shape: int) -> nn.Parameter:
            # NumPy's zeros take no memory until written, so a later refusal costs nothing.
            blank = torch.from_numpy(np.zeros(shape, np.float32))
            return nn.Parameter(blank, requires_grad=False)

        self._biases = nn.ParameterList(zeros(size) for size in sizes)
        self._weights = nn.ParameterDict(
            {_key(pair): zeros(*shape) for pair, shape in shapes.items()}
        )
        # The mean of every slot on the training rows; NaN until the model is fitted.
        self.register_buffer("_moments", torch.full((sum(sizes),), torch.nan, dtype=torch.float32))
        self.register_buffer("_diagonal", zeros(sizes[0]).data if self.graphs else None)
        for bias, units in zip(self._biases, self.layers, strict=True):
            bias.copy_(units.rest(bias))

    @property
    def machines(self) -> Sequence["Machine"]:
        return [self]

    @property
    def schemas(self) -> list[Schema]:
        return self._schemas

    @property
    def schema(self) -> Schema:
        return self._schemas[0]

    @schema.setter
    def schema(self, schema: Schema) -> None:
        self._schemas = [schema, *self.schemas[1:]]

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names

    @columns.setter
    def columns(self, names: Sequence[str] | None) -> None:
        self.schema = replace(self.schema, names=None if names is None else tuple(names))

    def description(self) -> Description:
        return {"class": self.family, **outline_of(self.schemas), "initialised": not self.is_new}

    def tensors(self) -> Tensors:
        tensors: Tensors = {f"bias/{layer}": bias for layer, bias in enumerate(self._biases)}
        tensors |= {f"weight/{_key(pair)}": self._weight(pair) for pair in self.pairs}
        tensors |= {f"edges/{_key(p)}": torch.from_numpy(g.edges) for p, g in self.graphs.items()}
        tensors |= {} if self._diagonal is None else {"diagonal/0_0": self._diagonal}
        return tensors | {"moments": self._moments}

    def _digest(self) -> int:
        digest = 0
        for values in *self.parameters(), *self.diagonals().values():
            digest = zlib.crc32(
                values.detach().float().cpu().flatten().contiguous().numpy().data, digest
            )
        return digest

    @property
    def equilibrium(self) -> Equilibrium | None:
        """What was found of its distribution, unless the parameters have changed since."""
        found = self._equilibrium
        return found if found is not None and found.digest == self._digest() else None

    def carry(self, found: Equilibrium | None) -> None:
        """Vouch that this is the equilibrium of the present parameters."""
        self._equilibrium = found and replace(found, digest=self._digest())

    def recall(self, found: Equilibrium | None) -> None:
        """Take back an earlier equilibrium, which holds if its parameters have come back too."""
        self._equilibrium = self.equilibrium or found

    def carried(self) -> Tensors:
        parts = {"blocks": self.blocks, "equilibrium": self.equilibrium}
        each = (prefixed(name, part.tensors()) for name, part in parts.items() if part)
        return {name: x for tensors in each for name, x in tensors.items()}

    def fill(self, tensors: Tensors) -> None:
        super().fill({"diagonal/0_0": self.like.new_zeros(())} | tensors)

    @classmethod
    @abstractmethod
    def _shaped(cls, layers: Sequence[Units], tensors: Tensors) -> Self:
        """Return a new model that can take these stored tensors."""

    @classmethod
    def from_stored(cls, description: Description, tensors: Tensors) -> Self:
        schemas = schemas_in(description)
        model = cls._shaped([schema.units for schema in schemas], tensors)
        model.to(tensors["bias/0"].dtype).fill(tensors)
        model._schemas, model.initialised = schemas, description["initialised"]
        if blocks := under("blocks", tensors):
            model.blocks = Blocks.from_stored(blocks)
        if found := under("equilibrium", tensors):
            model.carry(Equilibrium.from_stored(model.layers, found))
        return model

    def assign(self, other: "Machine") -> None:
        """Become equal to a machine that is `built_like` this one."""
        self.fill(other.tensors())
        self._schemas, self.initialised = list(other.schemas), other.initialised
        self.blocks, self._equilibrium = other.blocks, other._equilibrium

    def built_like(self, other: "Machine") -> bool:
        """Return whether two machines differ at most in their parameters."""

        def shape(each: Machine) -> list[object]:
            graphs = {pair: graph.edges for pair, graph in each.graphs.items()}
            masks = {pair: mask.cpu().numpy() for pair, mask in each.masks().items()}
            fixed = [
                {pair: x.tobytes() for pair, x in arrays.items()} for arrays in (graphs, masks)
            ]
            return [each.layers, each.pairs, each.like.dtype, fixed]

        return shape(self) == shape(other)

    def stand_on(self, below: Schema) -> None:
        """Give the visible units the scales of a hidden layer below, and keep the energy."""
        self.standardises = False
        if below.scaled and below.columns != self.schema.columns:
            ((biases, weights), kinds), dtype = self.exported(), self.like.dtype
            self.schema = below
            if not self.is_new:
                self.with_parameters(biases, weights, kinds["sigma"]).to(dtype)
                self._moments.fill_(torch.nan)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"

    def energy(self, v: Array, *hidden: Array) -> Array:
        """Return E(v, h, ...) for each row, given a state for every layer."""
        rows, states = self._states([v, *hidden])
        measures = (u.log_measure(x).sum(-1) for u, x in zip(self.layers, states, strict=True))
        return rows.give_back(-sum(measures, self.as_energy().log_weight(states)) - self.offset())

    def free_energy(self, v: Array) -> Array:
        """Return -log Σₕ exp(-E(v, h)) for each row of ``v``."""
        energy = self.as_energy()
        if not energy.factorises:
            raise ValueError(
                "This model's hidden units are coupled, so its free energy has no closed form. "
                "Use log_likelihood, which enumerates, estimates or bounds it."
            )
        rows = self.encode(v, name="v", fractions=True)
        chunks = (rows.take(chunk, energy.like) for chunk in rows.slices(sum(energy.sizes)))
        parts = [energy.free_energy(x) - self.layers[0].log_measure(x).sum(1) for x in chunks]
        return rows.give_back(torch.cat(parts) - self.offset() - self.log_volume(first=1))

    def conditional_mean(self, layer: int, states: Sequence[Array]) -> Array:
        """Return the mean of each unit of one layer, given the states of all other units.

        A categorical unit has a probability for each of its states.

        Parameters
        ----------
        layer : int
            0 is the visible layer.
        states : sequence of arrays
            A state for each layer. One that the answer does not depend on may be None.
        """
        if whole("layer", layer, least=0) >= len(self.layers):
            raise ValueError(f"layer must be from 0 to {len(self.layers) - 1}, not {layer}.")
        energy = self.as_energy()
        unused = [i for i in range(len(self.layers)) if not energy.coupled(i, layer)]
        rows, tensors = self._states(states, unused)
        field = energy.field(layer, tensors).expand(max(map(len, tensors)), -1)
        return rows.give_back(self.schemas[layer].means(self.layers[layer].mean(field)))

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
            layer: Rows(state, self.schemas[layer], name=f"Layer {layer}", fractions=True)
            if layer
            else self.encode(state, name="v", fractions=True)
            for layer, state in given.items()
        }
        if len(lengths := {len(state) for state in rows.values()} - {1}) > 1:
            raise ValueError(
                f"The layers' states differ in their numbers of rows: {sorted(lengths)}."
            )
        like = self._biases[0]
        tensors = [
            rows[layer].take(slice(None), like) if layer in rows else like.new_zeros(1, units.width)
            for layer, units in enumerate(self.layers)
        ]
        return rows[min(rows)], tensors

    def _weight(self, pair: Pair) -> Tensor:
        weight: Tensor = self._weights[_key(pair)]
        return weight

    def diagonals(self) -> dict[int, Tensor]:
        """Return the diagonal of each layer's couplings to itself."""
        dense = (pair for pair in self.pairs if pair not in self.graphs)
        found = {i: self._weight((i, j)).diagonal() for i, j in dense if i == j}
        return found if self._diagonal is None else found | {0: self._diagonal}

    def masks(self) -> dict[Pair, Tensor]:
        """Return, for the couplings that are restricted, which entries may differ from zero."""
        masks = {(i, j): _couplable(self.layers[i], self.layers[j], i == j) for i, j in self.pairs}
        device = self._biases[0].device
        return {pair: mask.to(device) for pair, mask in masks.items() if mask is not None}

    def as_energy(self) -> Energy:
        """Return the energy in its standard form, which shares memory with the parameters."""
        biases = list(self._biases)
        couplings: dict[Pair, Couplings] = {}
        if biases[0].dtype not in {torch.float32, torch.float64}:
            raise TypeError(f"The model is in {biases[0].dtype}. Convert it with model.float().")
        for layer, diagonal in self.diagonals().items():
            biases[layer] = biases[layer] + diagonal * _squares(self.layers[layer], diagonal)[0]
        for pair in self.pairs:
            W = self._weight(pair)
            if pair in self.graphs:
                couplings[pair] = Sparse(W, self.graphs[pair])
                continue
            if pair[0] == pair[1]:
                units = self.layers[pair[0]]
                W = (W + W.T).fill_diagonal_(0)
                if (allowed := _couplable(units, units, True)) is not None:
                    W = W * allowed.to(W.device)
            couplings[pair] = Dense(W)
        return Energy(self.layers, tuple(biases), couplings, blocks=self.blocks)

    def offset(self) -> float:
        """Return the constant that -E has, and that the standard form leaves out."""
        total = 0.0
        for units, bias in zip(self.layers, self._biases, strict=True):
            total += float(units.offset(bias.detach().cpu().double()).sum())
        for layer, diagonal in self.diagonals().items():
            total += float(diagonal.detach() @ _squares(self.layers[layer], diagonal)[1])
        return total

    def log_volume(self, first: int = 0) -> float:
        """Return what integrals over the layers from ``first`` on gain in the user's units."""
        return sum(float(np.log(schema.scale).sum()) for schema in self.schemas[first:])

    def known_moments(self) -> list[Tensor] | None:
        sizes = [units.width for units in self.layers]
        return None if self._moments.isnan().any() else list(self._moments.split(sizes))

    @property
    def is_new(self) -> bool:
        biases = zip(self._biases, self.layers, strict=True)
        moved = any((bias != units.rest(bias)).any() for bias, units in biases)
        return not (self.initialised or moved or any(W.any() for W in self._weights.values()))

    @torch.no_grad()
    def clear(self) -> None:
        for bias, units in zip(self._biases, self.layers, strict=True):
            bias.copy_(units.rest(bias))
        for W in *self._weights.values(), *self.diagonals().values():
            W.zero_()

    @torch.no_grad()
    def adopt(self, energy: Energy, moments: Tensor) -> None:
        """Take on the parameters that training has found."""
        for bias, value in zip(self._biases, energy.biases, strict=True):
            bias.copy_(value)
        for pair, W in energy.couplings.items():
            self._weight(pair).copy_(W.parameter() if pair[0] == pair[1] else W.values)
        for diagonal in self.diagonals().values():
            diagonal.zero_()  # the biases have taken it up
        self._moments.copy_(moments)
        self.initialised = True

    @torch.no_grad()
    def with_parameters(
        self, biases: Sequence[Floats], weights: Mapping[Pair, Floats], sigma: Array = None
    ) -> Self:
        """Take on a user's parameters, in float64 if any of them is."""
        if any(getattr(x, "dtype", "") == np.float64 for x in [*biases, *weights.values(), sigma]):
            self.double()
        for pair, W in weights.items():
            if pair not in self.graphs:
                require_in_family(W, self.layers, pair)
        own = parameters.written(biases, sigma, self.layers)
        for layer, schema in enumerate(self.schemas):
            if schema.scaled and (layer or self.standardises):
                firsts = schema.units.slots.firsts[schema.units.standardised]
                self._schemas[layer] = schema.rescaled(own[layer][firsts], own[layer][firsts + 1])
        held = parameters.imported(Parameters(own, weights), self.schemas)
        targets = [*self._biases, *map(self._weight, weights)]
        for target, array in zip(targets, [*held.biases, *held.weights.values()], strict=True):
            target.copy_(torch.from_numpy(np.array(array, np.float64)))
        self.initialised = True
        return self

    def exported(self) -> tuple[Parameters, dict[str, Any]]:
        """Return the parameters, and the arguments that say which units are not Bernoulli."""

        def copied(values: Tensor) -> Floats:
            return np.array(values.detach().cpu().numpy())

        weights = {pair: copied(self._weight(pair)) for pair in self.pairs}
        held = Parameters([copied(bias) for bias in self._biases], weights)
        found, sigma = parameters.exported(held, self.schemas)
        kinds: dict[str, Any] = {"sigma": sigma} if len(sigma) else {}
        for name, layers in ("visible", self.layers[:1]), ("hidden", self.layers[1:]):
            if any(type(units) is not Bernoulli for units in layers):
                kinds[name] = as_argument(layers[0])
        return found, kinds

"""The general Boltzmann machine."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from harmonium._data.rows import Array
from harmonium._devices import Device, moved
from harmonium._errors import refusal, require_memory, say, term
from harmonium._models.couplings.sparse import Graph
from harmonium._models.energy import Pair
from harmonium._models.ising import couplings_for, ising_form
from harmonium._models.machine import Machine, require_in_family
from harmonium._models.parameters import (
    Floats,
    Layer,
    as_units,
    features,
    parameter,
    size,
    sparse_parameter,
    with_bias,
)
from harmonium._models.stored import Tensors
from harmonium._units.base import Units
from harmonium._units.spin import Spin

MOST_DENSE = 1024  # units, up to which the kernels' dense matrix serves a sparse graph as well
_MATRICES = {"R": (0, 0), "W": (0, 1), "S": (1, 1)}


def _is_sparse_for(matrix: Array, units: Units) -> bool:
    """Return whether a user's matrix over a layer is a graph that could stay sparse."""
    simple = units.width == units.n and bool(units.finite.all())
    return scipy.sparse.issparse(matrix) and matrix.shape == (units.n, units.n) and simple


def _require_yes_or_no(mask: Floats) -> None:
    if not np.isin(mask, (0, 1)).all():
        raise refusal(
            say("{mask} must hold only True and False, or 1 and 0."), term("Try mask != 0.")
        )


def _on_edges(R: Any, graph: Graph) -> Floats:
    """Return the coupling Rᵢⱼ + Rⱼᵢ of each edge."""
    i, j = (R - R * graph.pattern()).nonzero()
    for k in np.flatnonzero(i != j)[:1]:
        raise ValueError(f"R[{i[k]}, {j[k]}] is not zero, but the mask forbids it.")
    both: Floats = (R + R.T)[tuple(graph.edges)] if graph.edges.size else np.zeros(0, R.dtype)
    return both


class BM(Machine, family="BM"):
    """A Boltzmann machine, with E(v, h) = -vᵀRv - vᵀWh - hᵀSh - bᵀv - cᵀh.

    Parameters
    ----------
    visible, hidden : int, units, or a list of units
        An int means that many Bernoulli units. There need be no hidden ones.
    visible_couplings, hidden_couplings : bool
        Whether the model has R, and whether it has S. Two Gaussian units are never coupled.
    mask : square array of bool, optional
        The graph: units i and j may be coupled if ``mask[i, j]`` or ``mask[j, i]`` is set. It has a
        row for each visible unit, and then restricts R alone, or a row for every unit, the visible
        ones first. A SciPy sparse matrix over more than 1,024 visible units, none of them
        categorical or Gaussian, keeps R sparse, with one number for each edge.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, default "cpu"

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.BM(10, 4, hidden_couplings=False)
    BM(Bernoulli(n=10), Bernoulli(n=4), hidden_couplings=False)
    """

    _mask: Tensor | None
    _wiring: Tensor | None

    def __init__(
        self,
        visible: Layer,
        hidden: Layer = 0,
        *,
        visible_couplings: bool = True,
        hidden_couplings: bool = True,
        mask: Array = None,
        device: Device = None,
    ) -> None:
        layers = [as_units(visible, "visible", 1), as_units(hidden, "hidden")]
        has_hidden = layers[1].n > 0
        wanted = bool(visible_couplings), has_hidden, has_hidden and bool(hidden_couplings)
        pairs = [pair for pair, keep in zip(_MATRICES.values(), wanted, strict=True) if keep]
        graphs = {}
        if visible_couplings and _is_sparse_for(mask, layers[0]) and layers[0].n > MOST_DENSE:
            _require_yes_or_no((mask := sparse_parameter(mask, "mask", layers[0].n)).data)
            graphs, mask = {(0, 0): Graph.of(mask != 0)}, None
        elif scipy.sparse.issparse(mask):
            require_memory(
                (8 + mask.dtype.itemsize) * mask.shape[0] ** 2,
                say("A model with this {mask} is dense, and"),
                "A graph stays sparse only among the visible units alone, none of them categorical "
                "or Gaussian. Leave the hidden units out of it, or use fewer units.",
            )
        super().__init__(layers[: 1 + has_hidden], pairs, visible, graphs)
        self.register_buffer("_mask", None if mask is None else self._graph(mask))
        # The state_dict must say which edge each coupling lies on.
        self.register_buffer("_wiring", torch.tensor(graphs[0, 0].edges) if graphs else None)
        moved(self, device)

    def _load_from_state_dict(self, *arguments: Any, **settings: Any) -> None:
        super()._load_from_state_dict(*arguments, **settings)
        if self._wiring is not None:
            self.graphs[0, 0] = Graph(self._wiring.cpu().numpy().copy(), self.layers[0].n)

    def _graph(self, mask: Array) -> Tensor:
        visible, units = self.layers[0].n, sum(layer.n for layer in self.layers)
        edges = parameter(mask, "mask", None, None)
        if edges.shape not in {(visible, visible), (units, units)}:
            rows = f"a row for each visible unit ({visible}) or for every unit ({units})"
            raise refusal(
                say("{mask} must be square, with {}, but its shape is {}.", rows, edges.shape)
            )
        _require_yes_or_no(edges)
        graph = np.ones((units, units), bool)
        graph[: len(edges), : len(edges)] = (edges != 0) | (edges.T != 0)
        return torch.from_numpy(graph)

    def __repr__(self) -> str:
        parts = [repr(units) for units in self.layers]
        for layer, name in zip(range(len(self.layers)), ("visible", "hidden"), strict=False):
            if (layer, layer) not in self.pairs:
                parts.append(f"{name}_couplings=False")
        return (
            f"BM({', '.join(parts + ['mask=...'] * (self._mask is not None or bool(self.graphs)))})"
        )

    def _edges(self, pair: Pair) -> Tensor:
        """Return what the mask says of each two slots."""
        assert self._mask is not None
        left, right = (self.layers[i].slots.unit + i * self.layers[0].n for i in pair)
        return self._mask[left][:, right]

    def masks(self) -> dict[Pair, Tensor]:
        masks = super().masks()
        if self._mask is None:
            return masks
        return {pair: self._edges(pair) & masks.get(pair, True) for pair in self.pairs}

    def tensors(self) -> Tensors:
        return super().tensors() | ({} if self._mask is None else {"mask": self._mask})

    @classmethod
    def _shaped(cls, layers: Sequence[Units], tensors: Tensors) -> Self:
        mask = tensors.get("mask")
        if (edges := tensors.get("edges/0_0")) is not None:
            mask = Graph(edges.numpy(), layers[0].n).pattern()
        return cls(
            *layers,
            visible_couplings="weight/0_0" in tensors,
            hidden_couplings="weight/1_1" in tensors,
            mask=mask,
        )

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
        visible: Layer | None = None,
        hidden: Layer | None = None,
        sigma: Array = None,
        device: Device = None,
    ) -> Self:
        """Build the model from its parameters, which are copied.

        ``R`` and ``S`` may be any square matrices: only R + Rᵀ matters, and the diagonal acts as a
        bias. Without them the model has no such couplings; a missing ``W`` or ``c`` is zero.
        A sparse ``R`` is its own ``mask``, if none is given.
        ``visible``, ``hidden``, ``sigma`` and the precision are as for an RBM.
        """
        (visible, b), count = with_bias(visible, b, "b"), 0
        if hidden is not None:
            count = size(as_units(hidden, "hidden"))
        elif c is not None:
            count = len(parameter(c, "c", None))
        elif W is not None:
            count = parameter(W, "W", features(visible), None).shape[1]
        elif S is not None:
            count = len(parameter(S, "S", None, None))
        if mask is None and _is_sparse_for(R, as_units(visible, "visible")):
            mask = Graph.of(R).pattern()
        model = cls(
            visible,
            count if hidden is None else hidden,
            visible_couplings=R is not None,
            hidden_couplings=S is not None,
            mask=mask,
        )
        sizes, weights = (features(visible), features(count if hidden is None else hidden)), {}
        for (name, pair), values in zip(_MATRICES.items(), (R, W, S), strict=True):
            if values is None:
                continue
            if pair in model.graphs:
                R = R if scipy.sparse.issparse(R) else parameter(R, "R", None, None)
                R = sparse_parameter(R, "R", sizes[0])
                require_in_family(R, model.layers, pair)
                weights[pair] = _on_edges(R, model.graphs[pair])
                continue
            matrix = parameter(values, name, sizes[pair[0]], sizes[pair[1]])
            if pair in model.pairs and model._mask is not None:
                seen = [model.layers[i].slots.coupled for i in pair]
                outside = (matrix != 0) & ~model._edges(pair).numpy()[np.ix_(*seen)]
                if name != "W":
                    unit = model.layers[pair[0]].slots.unit[seen[0]]
                    outside &= unit[:, None] != unit
                if outside.any():
                    edge = np.argwhere(outside)[0].tolist()
                    raise ValueError(f"{name}{edge} is not zero, but the mask forbids it.")
            if pair in model.pairs:
                weights[pair] = matrix
        c = np.zeros(count, np.float32) if c is None else parameter(c, "c", count)
        model.with_parameters([b, c][: len(model.layers)], weights, sigma)
        if model._diagonal is not None:
            model._diagonal.copy_(torch.from_numpy(R.diagonal()))
        return moved(model, device)

    @classmethod
    def from_ising(cls, h: Array, J: Array, *, device: Device = None) -> Self:
        """Build a model of spins with E = -Σᵢ hᵢsᵢ - Σ_{i<j} Jᵢⱼsᵢsⱼ.

        ``J`` is symmetric or triangular, with a zero diagonal. ``h`` may be one number for all.
        A SciPy sparse ``J`` is also the model's ``mask``.

        Examples
        --------
        >>> import harmonium as hm
        >>> hm.BM.from_ising(0, [[0, 1], [1, 0]]).energy([[1, 1], [1, -1]]).tolist()
        [-1.0, 1.0]
        """
        n = (R := couplings_for(J)).shape[0]
        b = parameter(np.full(n, h, R.dtype) if np.ndim(h) == 0 else h, "h", n)
        return cls.from_parameters(R=R, b=b, visible=Spin(n), device=device)

    def to_ising(self) -> tuple[Floats, Any]:
        """Return the fields h and the symmetric couplings J of `from_ising`, hidden units last.

        A Bernoulli unit x counts as the spin 2x - 1.
        """
        return ising_form(self.as_energy())

    def to_parameters(self) -> dict[str, Any]:
        """Return what ``from_parameters`` takes, as NumPy copies.

        After training, ``R`` and ``S`` are symmetric with a zero diagonal.
        """
        (biases, weights), exported = self.exported()
        exported = dict(zip("bc", biases, strict=False)) | exported
        exported |= {name: weights[pair] for name, pair in _MATRICES.items() if pair in weights}
        for graph in self.graphs.values():
            diagonal = self.diagonals()[0].cpu().numpy()
            exported["R"] = graph.matrix(exported["R"] / 2, diagonal if diagonal.any() else None)
        return (
            exported if self._mask is None else exported | {"mask": self._mask.cpu().numpy().copy()}
        )

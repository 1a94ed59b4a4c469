"""Couplings along the edges of a graph. Time and memory go by the number of edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from harmonium._errors import require_memory
from harmonium._models.couplings.base import Couplings, Places
from harmonium._units.base import Units
from harmonium._units.mixed import joined

_CELLS = 1 << 22  # of the products that are held at once


class Graph:
    """The edges (i, j) within one layer of one-slot units, each once, with i < j."""

    def __init__(self, edges: NDArray[np.int64], n: int) -> None:
        self.edges, self.n = edges, n
        self._tensors: dict[tuple[int | None, torch.device], list[Tensor]] = {}
        self._groups: dict[Units, list[Units]] = {}

    @classmethod
    def of(cls, matrix: Any) -> "Graph":
        """Return the graph of a square matrix's stored entries, whichever side they are on."""
        i, j = scipy.sparse.coo_array(matrix).coords
        n, low, high = matrix.shape[0], np.minimum(i, j).astype(np.int64), np.maximum(i, j)
        return cls(np.array(np.divmod(np.unique((low * n + high)[i != j]), n)), n)

    def __deepcopy__(self, _memo: object) -> "Graph":
        return self  # which never changes

    def matrix(self, values: NDArray[Any], diagonal: NDArray[Any] | None = None) -> Any:
        """Return the symmetric matrix that has a value on each edge, even if that is zero."""
        diagonal = values[:0] if diagonal is None else diagonal
        places = np.hstack([self.edges, self.edges[::-1], [np.arange(len(diagonal))] * 2])
        values = np.concatenate([values, values, diagonal])
        return scipy.sparse.csr_array((values, tuple(places)), shape=(self.n, self.n))

    def pattern(self) -> Any:
        return self.matrix(np.ones(self.edges.shape[1], bool))

    @cached_property
    def _numbers(self) -> Any:
        return self.matrix(np.arange(self.edges.shape[1]))

    @cached_property
    def colours(self) -> list[NDArray[np.int64]]:
        """Sets of units that share no edge: each takes the first that its neighbours leave it."""
        ends, neighbours = self._numbers.indptr.tolist(), self._numbers.indices.tolist()
        colours = [-1] * self.n
        for unit in range(self.n):
            taken = {colours[other] for other in neighbours[ends[unit] : ends[unit + 1]]}
            colours[unit] = min({*range(len(taken) + 1)} - taken)
        return [np.flatnonzero(np.equal(colours, colour)) for colour in range(max(colours) + 1)]

    def groups(self, units: Units) -> list[Units]:
        """Return the units of each colour."""
        if units not in self._groups:
            self._groups[units] = [joined(units.sites[i] for i in own) for own in self.colours]
        return self._groups[units]

    def tensors(self, colour: int | None, device: torch.device) -> list[Tensor]:
        """Return some units; their neighbours, where each one's begin, and the edges to them."""
        if (colour, device) not in self._tensors:
            own = np.arange(self.n) if colour is None else self.colours[colour]
            rows = self._numbers[own]
            arrays = (
                own,
                rows.indices,
                rows.indptr[:-1],
                rows.data,
                *self.edges[: 2 * (colour is None)],
            )
            with torch.inference_mode(False):  # a later use may need gradients
                found = [torch.tensor(x, dtype=torch.int64, device=device) for x in arrays]
            self._tensors[colour, device] = found
        return self._tensors[colour, device]


@dataclass(frozen=True, eq=False)
class Sparse(Couplings):
    """``values`` has one number for each edge of the ``graph``."""

    graph: Graph

    def _times(self, x: Tensor, colour: int | None) -> Tensor:
        own, neighbours, starts, edges, *_ = self.graph.tensors(colour, x.device)
        by_unit = x.reshape(-1, self.graph.n).T.contiguous()
        weights = self.values[edges]
        sums = embedding_bag(neighbours, by_unit, starts, mode="sum", per_sample_weights=weights)
        return sums.T.reshape(*x.shape[:-1], len(own))

    def rightward(self, x: Tensor) -> Tensor:
        return self._times(x, None)

    def leftward(self, y: Tensor) -> Tensor:
        return self._times(y, None)

    def products(self, x: Tensor, y: Tensor) -> Tensor:
        step, (*_, i, j) = max(1, _CELLS // len(x)), self.graph.tensors(None, x.device)
        x, y, pieces = (
            x.T.contiguous(),
            y.T.contiguous(),
            zip(i.split(step), j.split(step), strict=True),
        )
        return torch.cat([(x[left] * y[right]).sum(1) for left, right in pieces])

    def turns(self, units: Units) -> Iterator[tuple[Units, Places]]:
        for colour, group in enumerate(self.graph.groups(units)):
            yield group, self.graph.tensors(colour, self.values.device)[0]

    def into(self, turn: int, slots: Places, x: Tensor) -> Tensor:
        return self._times(x, turn)

    def matrix(self) -> Any:
        return self.graph.matrix(self.values.detach().cpu().numpy())

    def part(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_] | None = None) -> Tensor:
        W = self.matrix()[rows]
        return self.values.new_tensor((W if columns is None else W[:, columns]).toarray())

    def dense(self) -> Tensor:
        n = self.graph.n
        require_memory(
            8 * n * n, f"The full matrix of {n:,} units", "Use a smaller model for this."
        )
        return self.part(np.ones(n, bool))

    def parameter(self) -> Tensor:
        return self.values

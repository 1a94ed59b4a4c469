"""Shuffled batches that depend only on a seed and the step, and need no memory for each row."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.cells import Index
from harmonium._data.hashes import mixed
from harmonium._data.rows import CHUNK_CELLS, Array, Rows, scattered, to_numpy
from harmonium._devices import uploaded
from harmonium._errors import refusal, term

_AHEAD = 1 << 15  # positions that are shuffled in one go


def shuffled(positions: NDArray[np.int64], n: int, seed: int) -> NDArray[np.int64]:
    """Map each run of ``n`` positions onto ``range(n)``, in another random order each time."""
    # A Feistel network permutes a range of 4**k numbers; those that land outside go through again.
    epoch, index = np.divmod(positions.astype(np.uint64), np.uint64(n))
    key = mixed(mixed(epoch) + np.uint64(seed))
    bits = np.uint64(max(2, ((n - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << bits) - np.uint64(1)
    outside = np.arange(len(index))
    while len(outside):
        left, right, keys = index[outside] >> bits, index[outside] & mask, key[outside]
        for turn in range(4):
            left, right = right, left ^ (mixed(keys + right + np.uint64(turn << 40)) & mask)
        index[outside] = left << bits | right
        outside = outside[index[outside] >= n]
    return index.astype(np.int64)


def checked_weights(weights: Array, rows: Rows) -> NDArray[np.float64] | None:
    if weights is None:
        return None
    name = term("sample_weight")
    array = to_numpy(weights, name).astype(np.float64, copy=False)
    if array.shape != (len(rows),):
        raise refusal(
            name + f" has shape {array.shape}, but there are {len(rows)} rows.",
            "Give one weight for each row.",
        )
    if not np.isfinite(array).all() or array.min() < 0 or array.max() == 0:
        raise refusal(name + " must be finite, not negative, and not zero everywhere.")
    scaled: NDArray[np.float64] = array / array.max()  # so that their sum cannot overflow
    return scaled


def in_proportion(weights: NDArray[np.float64], n: int, *, even: bool = True) -> NDArray[np.int64]:
    """Return ``n`` positions along the running total of the weights, even or `scattered`."""
    cumulative = np.cumsum(weights)
    points: NDArray[np.float64] = ((np.arange(n) + 0.5) / n if even else scattered(n)) * cumulative[
        -1
    ]
    return np.searchsorted(cumulative, points)


class Batches:
    """Every batch is full: one that reaches the end of the rows goes on into the next pass.

    Weighted rows are drawn in proportion to their weights, unless one batch holds them all.

    Each rank fills its part of a batch from its own rows, and that part counts as much as they do.
    """

    def __init__(
        self, rows: Rows, weights: NDArray[np.float64] | None, size: int, seed: int, like: Tensor
    ) -> None:
        weight = 1.0
        if (ranks := rows.ranks).size > 1:
            (own, span), part = rows.own, ranks.share(size)
            size = len(own) if size >= len(rows) else part.stop - part.start
            weight = (
                len(own) / len(rows) if weights is None else weights[span].sum() / weights.sum()
            )
            weights = weights[span] if weights is not None and weight else None
            rows, seed = own, ranks.own_seed(seed)
        self._rows, self._seed, self._like = rows, seed, like
        self.size = min(size, len(rows))
        self._shares = like.new_full((self.size,), weight / self.size)
        self._cumulative = None
        if weights is not None and self.size == len(rows):
            self._shares = torch.from_numpy(weight * weights / weights.sum()).to(like)
        elif weights is not None:
            self._cumulative = np.cumsum(weights)
        self._steps_ahead = max(1, _AHEAD // self.size)
        self._block, self._on_host = -1, torch.empty(0, dtype=like.dtype, device="cpu")
        self._index: NDArray[np.int64] = np.empty(0, np.int64)

    def at(self, step: int, *, draw: bool = False) -> tuple[Tensor, Tensor]:
        """Return a step's rows, and their weights, which sum to one over all ranks.

        With ``draw``, probabilities give way to the rows that they stand for.
        """
        v = self._rows.take(self._index_at(step), self._on_host)
        if draw and self._rows.has_fractions:
            v = self._rows.drawn(v, np.random.default_rng([self._seed, step, 1]))
        return uploaded(v, self._like.device), self._shares

    def stretch(self, step: int, most: int) -> tuple[Tensor, Tensor]:
        """Return the rows of one step or of several, up to ``most``, on the host and not drawn."""
        most = min(most, max(1, CHUNK_CELLS // (self.size * self._rows.schema.units.width)))
        states = self._rows.take(self._index_from(step, most), self._on_host)
        return states.unflatten(0, (-1, self.size)), self._shares

    def cells(self, step: int, most: int) -> tuple[NDArray[Any], Tensor]:
        """Do as `stretch`, but return the units' values, which are quicker to send to a GPU."""
        cells = self._rows.values(self._index_from(step, most))
        return cells.reshape(-1, self.size, cells.shape[1]), self._shares

    def _index_from(self, step: int, most: int) -> NDArray[np.int64]:
        if isinstance(self._index_at(step), slice):
            return np.tile(np.arange(self.size), most)
        return self._index[step % self._steps_ahead :][:most].ravel()

    def _index_at(self, step: int) -> Index:
        if self.size == len(self._rows):
            return slice(None)
        block, offset = divmod(step, self._steps_ahead)
        if block != self._block:
            self._block, self._index = block, self._rows_of(block).reshape(-1, self.size)
        index: NDArray[np.int64] = self._index[offset]
        return index

    def _rows_of(self, block: int) -> NDArray[np.int64]:
        n, length = len(self._rows), self._steps_ahead * self.size
        index = shuffled(np.arange(block * length, (block + 1) * length), n, self._seed)
        if self._cumulative is None:
            return index
        # One draw from each of n equal parts of the total weight.
        within = np.random.default_rng([self._seed, block]).random(length)
        points = (index + within) * (self._cumulative[-1] / n)
        drawn: NDArray[np.int64] = np.searchsorted(self._cumulative[:-1], points, side="right")
        return drawn

"""The rows that one machine is trained on. Training gets rows nowhere else."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.batches import Batches, in_proportion
from harmonium._data.hashes import checksum
from harmonium._data.rows import Encoded, Rows, scattered
from harmonium._data.schema import Schema
from harmonium._models.blocks import Blocks
from harmonium._models.energy import Energy
from harmonium._sampling.ties import blocks_in
from harmonium._units.base import Units

Lift = Callable[[Tensor, torch.Generator], Tensor]

_ENOUGH = 8192  # rows that fix the mean of a lifted layer
_VALID_CELLS = 1 << 23
_MEAN_FIELD_ROWS = 1000
_TIED_ROWS, _SWEEPS_FOR_A_ROW = 8192, 400


@dataclass(frozen=True)
class TrainingData:
    """A user's rows, and the frozen layers through which each batch is drawn afresh."""

    rows: Rows
    weights: NDArray[np.float64] | None = None
    valid: Rows | None = None
    lifts: tuple[Lift, ...] = ()
    filled: bool = False  # whether one of them draws the missing cells

    @property
    def has_missing(self) -> bool:
        """Whether cells may be missing from the rows or the validation rows, once lifted."""
        missing = self.rows.has_missing or (self.valid is not None and self.valid.has_missing)
        return missing and not self.filled

    def through(self, lift: Lift, *, fills: bool = False) -> "TrainingData":
        return replace(self, lifts=(*self.lifts, lift), filled=self.filled or fills)

    def lifted(self, v: Tensor, generator: torch.Generator) -> Tensor:
        for lift in self.lifts:
            v = lift(v, generator)
        return v

    def batches(self, size: int, seed: int, like: Tensor) -> Batches:
        return Batches(self.rows, self.weights, size, seed, like)

    def some(self, n: int, like: Tensor, generator: torch.Generator) -> Tensor:
        """Return ``n`` rows from all over the data, in proportion to their weights."""
        return self.lifted(self.rows.take(self._index(n), like), generator)

    def _index(self, n: int) -> NDArray[np.int64]:
        if self.weights is None:
            return (scattered(n) * len(self.rows)).astype(np.int64)
        return in_proportion(self.weights, n, even=False)

    def mean(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """Return the mean of each slot over the rows that have it; NaN if none has."""
        if self.lifts:
            return self.some(_ENOUGH, like, generator).nanmean(0)
        return self.rows.mean(self.weights).to(like)

    @staticmethod
    def drawn(v: Tensor, units: Units, generator: torch.Generator) -> Tensor:
        """Return lifted states with any probabilities drawn."""
        chances = v.new_tensor(units.probabilities[units.slots.unit]).bool()
        if (fractions := (v > 0) & (v < 1) & chances).any():
            v = torch.bernoulli(v.where(fractions, 0), generator=generator).where(fractions, v)
        return v

    def scored(self, v: Tensor, units: Units, generator: torch.Generator) -> Rows:
        """Return lifted states as rows that have a likelihood."""
        v = self.drawn(v, units, generator)
        return Encoded(v, Schema(units) if self.lifts else self.rows.schema)

    def blocks(self, like: Tensor, seed: int, work: float = math.inf) -> Blocks | None:
        """Return the blocks of columns that are tied in the user's rows.

        A short run, of little ``work`` in sweeps of one chain, looks at fewer rows.
        """
        units, generator = self.rows.schema.units, torch.Generator(like.device).manual_seed(seed)
        count = min(len(self.rows), _TIED_ROWS, max(256, _VALID_CELLS // max(1, units.width)))
        count = int(min(count, work / _SWEEPS_FOR_A_ROW))
        v = self.rows.take(np.unique(self._index(count)), like)  # a heavy row is still one row
        return blocks_in(self.drawn(v, units, generator), units)

    def validation_rows(self, energy: Energy, generator: torch.Generator) -> Rows:
        """Return as many of the validation rows as can be scored quickly, lifted."""
        assert self.valid is not None
        v = self.valid.spread(most_scored(self.valid, energy), energy.like)
        return self.scored(self.lifted(v, generator), energy.layers[0], generator)

    def fingerprint(self) -> dict[str, str]:
        """Return enough to notice that a run is being resumed on other data."""

        def described(rows: Rows | None) -> str:
            if rows is None:
                return "none"
            return f"{len(rows):,} rows ({_short(checksum(rows).to_bytes(8))})"

        weights = "none" if self.weights is None else _short(self.weights.tobytes())
        return {"X": described(self.rows), "valid": described(self.valid), "sample_weight": weights}


def most_scored(rows: Rows, energy: Energy) -> int:
    """Return how many such rows can be scored quickly."""
    most = _VALID_CELLS // max(rows.schema.units.width, *energy.sizes)
    cheap = energy.factorises and not rows.has_missing
    return max(1, most if cheap else min(most, _MEAN_FIELD_ROWS))


def _short(content: bytes) -> str:
    return f"digest {hashlib.sha256(content).hexdigest()[:8]}"

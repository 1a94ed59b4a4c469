"""A layer of several kinds of unit."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._devices import constant
from harmonium._units.base import Slots, Units, Values
from harmonium._units.bernoulli import Bernoulli


def _family(units: Units) -> Hashable:
    return units.family


def joined(parts: Iterable[Units]) -> Units:
    """Return these units side by side, as one layer."""
    blocks = (block for part in parts for block in part.blocks if block.n)
    runs = tuple(run[0].merged(run) for run in (list(run) for _, run in groupby(blocks, _family)))
    if len(runs) > 1:
        return Mixed(sum(run.n for run in runs), runs)
    return runs[0] if runs else Bernoulli(0)


class _Kind(NamedTuple):
    """All the units of one kind, and where they lie in the layer."""

    units: Units
    columns: NDArray[np.int64]
    slots: NDArray[np.int64]


@dataclass(frozen=True)
class Mixed(Units):
    runs: tuple[Units, ...]

    def __repr__(self) -> str:
        if len(self.runs) <= 8:
            return repr(list(self.runs))
        kinds = ", ".join(f"{kind.units.n:,} {type(kind.units).__name__}" for kind in self._kinds)
        return f"<{self.n:,} units: {kinds}>"

    @cached_property
    def _kinds(self) -> list[_Kind]:
        found = []
        families = [run.family for run in self.runs]
        for family in dict.fromkeys(families):
            chosen = [other == family for other in families]
            columns = np.flatnonzero(np.repeat(chosen, [run.n for run in self.runs]))
            slots = np.flatnonzero(np.isin(self.slots.unit, columns))
            found.append(_Kind(joined(compress(self.runs, chosen)), columns, slots))
        return found

    def _by_kind(self, function: Callable[[Units, Tensor], Tensor], x: Tensor) -> Tensor:
        out = x.new_empty(x.shape)
        for units, _, places in self._kinds:
            slots = constant(places, x.device)
            out[..., slots] = function(units, x[..., slots])
        return out

    def mean(self, field: Tensor) -> Tensor:
        return self._by_kind(lambda units, f: units.mean(f), field)

    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor:
        return self._by_kind(lambda units, f: units.sample(f, generator), field)

    def log_partition(self, field: Tensor) -> Tensor:
        return self._by_kind(lambda units, f: units.log_partition(f), field)

    def log_measure(self, x: Tensor) -> Tensor:
        return self._by_kind(lambda units, own: units.log_measure(own), x)

    def variance(self, mean: Tensor) -> Tensor:
        return self._by_kind(lambda units, x: units.variance(x), mean)

    def entropy(self, mean: Tensor) -> Tensor:
        return self._by_kind(lambda units, x: units.entropy(x), mean)

    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        return self._by_kind(lambda units, x: units.field_for(x, smoothing), mean)

    def quieted(self, field: Tensor, share: float) -> Tensor:
        return self._by_kind(lambda units, f: units.quieted(f, share), field)

    def natural(self, written: Tensor) -> Tensor:
        return self._by_kind(lambda units, x: units.natural(x), written)

    def conventional(self, field: Tensor) -> Tensor:
        return self._by_kind(lambda units, f: units.conventional(f), field)

    def offset(self, field: Tensor) -> Tensor:
        return self._by_kind(lambda units, f: units.offset(f), field)

    @property
    def levels(self) -> tuple[int, ...]:
        raise TypeError("The units of a mixed layer differ in their levels. Ask one of its sites.")

    def statistics(self, values: Values) -> Values:
        shape = *values.shape[:-1], self.width
        out = (
            values.new_empty(shape) if isinstance(values, Tensor) else np.empty(shape, values.dtype)
        )
        for units, columns, slots in self._kinds:
            out[..., slots] = units.statistics(values[..., columns])
        return out

    def values(self, x: Tensor) -> Tensor:
        out = x.new_empty(*x.shape[:-1], self.n)
        for units, columns, slots in self._kinds:
            out[..., constant(columns, x.device)] = units.values(x[..., constant(slots, x.device)])
        return out

    def allows(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        out = np.empty(values.shape, bool)
        for units, columns, _ in self._kinds:
            out[..., columns] = units.allows(values[..., columns])
        return out

    @property
    def count(self) -> int:
        return math.prod(run.count for run in self.runs)

    def listed(self, index: Tensor) -> Tensor:
        out = index.new_empty(*index.shape, self.width, dtype=torch.float32)
        for units, _, places in self._kinds:
            slots = constant(places, index.device)
            out[..., slots] = units.listed(index % units.count).to(out)
            index = index // units.count
        return out

    @cached_property
    def width(self) -> int:
        return sum(run.width for run in self.runs)

    @cached_property
    def slots(self) -> Slots:
        firsts = np.cumsum([0, *(run.n for run in self.runs[:-1])])
        parts = [
            run.slots._replace(unit=run.slots.unit + first)
            for run, first in zip(self.runs, firsts, strict=True)
        ]
        return Slots(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def strength(self) -> NDArray[Any]:
        return np.concatenate([run.strength for run in self.runs])

    @property
    def blocks(self) -> tuple[Units, ...]:
        return self.runs

    @cached_property
    def sites(self) -> tuple[Units, ...]:
        return tuple(chain.from_iterable(run.sites for run in self.runs))

"""Units that take one of several unordered states: Potts units."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._devices import constant
from harmonium._errors import whole
from harmonium._units.base import Slot, Slots, Units, Values, beside

MOST_STATES = 1000


@dataclass(frozen=True)
class Categorical(Units, name="categorical", kernel="categorical"):
    """``n`` units, each in one of the states 0, 1, … ``states`` - 1. They enter energies one-hot.

    Parameters
    ----------
    n : int
    states : int, or a list with one for each unit
        At most 1,000.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.Categorical(2, [3, 5])
    Categorical(n=2, states=(3, 5))
    """

    states: int | Sequence[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        each = np.ndim(self.states) > 0
        counts = [whole("states", q) for q in np.atleast_1d(self.states).tolist()]
        if each and len(counts) != self.n:
            raise ValueError(
                f"states lists {len(counts)} numbers for {self.n} units. Give one for each unit, "
                "or a single number for all."
            )
        if max(counts, default=0) > MOST_STATES:
            raise ValueError(
                f"A unit can have at most {MOST_STATES:,} states, not {max(counts):,}. Merge the "
                "rare ones."
            )
        object.__setattr__(self, "states", counts[0] if len({*counts}) == 1 else tuple(counts))

    @cached_property
    def _counts(self) -> NDArray[np.int64]:
        return np.broadcast_to(np.array(self.states, np.int64), self.n).copy()

    @cached_property
    def _groups(self) -> list[tuple[int, NDArray[np.int64]]]:
        """Each number of states, with the slots of the units that have it."""
        counts = self._counts[self.slots.unit]
        return [(q, np.flatnonzero(counts == q)) for q in {*counts.tolist()}]

    def _by_unit(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply a function that wants each unit's states along the last axis."""
        if isinstance(self.states, int):
            return function(x.unflatten(-1, (self.n, self.states))).flatten(-2)
        out = x.new_empty(x.shape)
        for q, places in sorted(self._groups, key=lambda group: group[0]):
            slots = constant(places, x.device)
            out[..., slots] = function(x[..., slots].unflatten(-1, (-1, q))).flatten(-2)
        return out

    def mean(self, field: Tensor) -> Tensor:
        return self._by_unit(lambda f: f.softmax(-1), field)

    def _largest(self, x: Tensor) -> Tensor:
        def one_hot(f: Tensor) -> Tensor:
            return f.new_zeros(f.shape).scatter_(-1, f.argmax(-1, keepdim=True), 1)

        return self._by_unit(one_hot, x)

    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor:
        waits = field.new_empty(field.shape).exponential_(generator=generator)
        return self._largest(field - waits.log())

    def log_partition(self, field: Tensor) -> Tensor:
        return self._by_unit(lambda f: (f.logsumexp(-1, True) / f.shape[-1]).expand_as(f), field)

    def entropy(self, mean: Tensor) -> Tensor:
        return -torch.xlogy(mean, mean)

    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        def centred_log(p: Tensor) -> Tensor:
            field = (p.clamp(0, 1) * (1 - smoothing) + smoothing / p.shape[-1]).log()
            return field - field.mean(-1, keepdim=True)

        return self._by_unit(centred_log, mean)

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(range(self._counts.max(initial=0)))

    def statistics(self, values: Values) -> Values:
        x = values[..., self.slots.unit]
        return 0 * x + (x == beside(x, self.slots.level))

    def values(self, x: Tensor) -> Tensor:
        unit, level = constant(self.slots.unit, x.device), constant(self.slots.level, x.device)
        return x.new_zeros(*x.shape[:-1], self.n).index_add_(-1, unit, self._largest(x) * level)

    def allows(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.asarray((values >= 0) & (values < self._counts) & (values == values.round()))

    def refusal(self, value: float, place: str, extremes: tuple[float, float]) -> tuple[str, str]:
        codes = f"the codes 0 to {self.width - 1}"
        return f"has {value:g} in " + place + f", but that unit takes {codes}.", "Correct the cell"

    @property
    def count(self) -> int:
        return math.prod(self._counts.tolist())

    def listed(self, index: Tensor) -> Tensor:
        strides, unit = np.cumprod(self._counts) // self._counts, self.slots.unit
        arrays = strides[unit], self._counts[unit], self.slots.level
        stride, q, level = (constant(array, index.device) for array in arrays)
        return (index[..., None] // stride % q == level).long()

    @cached_property
    def width(self) -> int:
        return int(self._counts.sum())

    @cached_property
    def slots(self) -> Slots:
        unit, firsts = np.arange(self.n).repeat(self._counts), self._counts.cumsum() - self._counts
        indicators = Slots.repeated(self.width, Slot(low=0, high=1))
        return indicators._replace(unit=unit, level=np.arange(self.width) - firsts[unit])

    @cached_property
    def sites(self) -> tuple[Units, ...]:
        kinds = {q: type(self)(1, q) for q in {*self._counts.tolist()}}
        return tuple(kinds[q] for q in self._counts.tolist())

    @property
    def family(self) -> Hashable:
        return type(self)

    @classmethod
    def merged(cls, blocks: list[Self]) -> Self:
        counts = np.concatenate([block._counts for block in blocks]).tolist()
        return cls(len(counts), counts)

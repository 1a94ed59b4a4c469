"""What every kind of unit must answer. Algorithms ask these questions, and never for the kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._devices import constant
from harmonium._errors import whole

MOST_UNITS = 10_000_000
_FEW_VALUES = 32
KINDS: dict[str, type["Units"]] = {}  # by the word that users call them

Mask = NDArray[np.bool_]
Values = Any  # an array or a tensor


def beside(x: Values, array: NDArray[Any]) -> Values:
    """Return constants in the type of ``x``, and on its device."""
    return (
        constant(array.astype(np.float32), x.device).to(x)
        if isinstance(x, Tensor)
        else array.astype(x.dtype)
    )


class Slots(NamedTuple):
    """What is known of each slot."""

    unit: NDArray[np.int64]
    level: NDArray[np.int64]  # the value of its unit that it indicates; -1 if it is no indicator
    coupled: Mask  # whether couplings see it; biases see every slot
    precision: Mask  # whether it is the square of the slot before, with a bias of -1 / 2σ²
    low: NDArray[np.float32]  # its two values, if it has only two; else NaN
    high: NDArray[np.float32]

    @classmethod
    def repeated(cls, n: int, *each: "Slot") -> "Slots":
        """Return those of ``n`` units that all have the slots ``each``."""
        types = np.int64, bool, bool, np.float32, np.float32
        fields = zip(zip(*each, strict=True), types, strict=True)
        arrays: Any = (np.tile(np.array(values, dtype), n) for values, dtype in fields)
        return cls(np.arange(n).repeat(len(each)), *arrays)

    @property
    def two_valued(self) -> Mask:
        return ~np.isnan(self.low)

    @property
    def firsts(self) -> NDArray[np.int64]:
        """Where each unit begins."""
        return np.flatnonzero(np.diff(self.unit, prepend=-1))


class Slot(NamedTuple):
    """One entry of `Slots`."""

    level: int = -1
    coupled: bool = True
    precision: bool = False
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Units(ABC):
    """``n`` units of one exponential family. They hold no parameters.

    A unit's state x is its sufficient statistics, which fill consecutive *slots*. Given their
    input, the *field*, units are independent with p(x) ∝ h(x) exp(field · x), where h is the base
    measure. Slots run along the last axis.

    A subclass with a ``name`` is registered: files store it, and commands know it by that word.
    ``kernel`` names the routine of the fast backends that draws it; without one it runs in plain
    PyTorch. Neither is inherited, since a subclass may draw in its own way.
    """

    n: int

    name: ClassVar[str | None]
    kernel: ClassVar[str | None]
    # Whether its states can be listed. Two units that are not finite are never coupled, as Z
    # could be infinite.
    is_finite: ClassVar[bool] = True
    is_standardised: ClassVar[bool] = False  # whether it holds (cell - shift) / scale
    takes_probabilities: ClassVar[bool] = False  # whether a cell between 0 and 1 is its mean
    has_measure: ClassVar[bool] = False  # whether h differs from 1

    def __init_subclass__(cls, name: str | None = None, kernel: str | None = None) -> None:
        cls.name, cls.kernel = name, kernel
        if name is not None:
            KINDS[name] = cls

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole("The number of units", self.n, least=0))
        if self.n > MOST_UNITS:
            raise ValueError(
                f"A layer can have at most {MOST_UNITS:,} units, not {self.n:,}. Use fewer units."
            )

    # The conditional law

    @abstractmethod
    def mean(self, field: Tensor) -> Tensor: ...

    @abstractmethod
    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def log_partition(self, field: Tensor) -> Tensor:
        """Return log Σₓ h(x) exp(field · x) for each unit, spread over its slots."""

    def log_measure(self, x: Tensor) -> Tensor:
        """Return log h(x) for each unit, spread over its slots."""
        return torch.zeros_like(x)

    @abstractmethod
    def entropy(self, mean: Tensor) -> Tensor:
        """Return -⟨log p / h⟩ of each unit when it has this mean, spread over its slots."""

    def variance(self, mean: Tensor) -> Tensor:
        """Return the variance of each slot when it has this mean. Those of precisions are zero."""
        low, high = beside(mean, self.slots.low), beside(mean, self.slots.high)
        variance: Tensor = (mean - low) * (high - mean)
        return variance

    @abstractmethod
    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        """Return the field that gives this mean, mixed with a share of the units at rest."""

    def rest(self, like: Tensor) -> Tensor:
        """Return the field of units at rest: uniform, or standard normal."""
        precision = constant(self.slots.precision, like.device)
        return like.new_zeros(self.width).masked_fill_(precision, -0.5)

    def quieted(self, field: Tensor, share: float) -> Tensor:
        """Return the field at rest, lowered until this share is on, if the units can be off."""
        return field

    # Values and states

    @property
    @abstractmethod
    def levels(self) -> tuple[int, ...]:
        """The values of one such unit, in order; none if it is not finite."""

    def statistics(self, values: Values) -> Values:
        """Return the states that stand for these values. NaN fills all the slots of its unit."""
        return values

    @abstractmethod
    def values(self, x: Tensor) -> Tensor:
        """Return each unit's value in a state or, from means, its likeliest value."""

    def allows(self, values: NDArray[np.float64]) -> Mask:
        """Return which values the units can take."""
        return np.isin(values, self.levels)

    def refusal(self, value: float, place: str, extremes: tuple[float, float]) -> tuple[str, str]:
        """Say why one unit cannot take a value, and what to do, given the range of its like."""
        span = f"{self.levels[0]} to {self.levels[-1]}" if self.levels else "other values"
        return f"has {value:g} in " + place + f", but that unit takes {span}.", "Correct the cell"

    @property
    def count(self) -> int:
        """The number of joint states of the finite units."""
        return int(max(1, len(self.levels)) ** self.n)

    def listed(self, index: Tensor) -> Tensor:
        """Return the joint states that have these numbers; zeros for units that are not finite."""
        if not (q := len(self.levels)):
            return index.new_zeros(*index.shape, self.width)
        digits = index[..., None] // constant(q ** np.arange(self.n), index.device) % q
        values = constant(np.array(self.levels, np.float32), index.device)[digits]
        states: Tensor = self.statistics(values)
        return states

    # Parameters as users write them: a bias in each slot, and σ in that of a precision

    def natural(self, written: Tensor) -> Tensor:
        """Return the field that a user's parameters give units with no input."""
        return written

    def conventional(self, field: Tensor) -> Tensor:
        """Undo `natural`."""
        return field

    def offset(self, field: Tensor) -> Tensor:
        """Return what the user's form of -E has beyond field · x, spread over the slots."""
        return torch.zeros_like(field)

    # The layout

    @property
    def width(self) -> int:
        """The number of slots."""
        return self.n

    @cached_property
    def slots(self) -> Slots:
        two = self.levels if len(self.levels) == 2 else (np.nan, np.nan)
        return Slots.repeated(self.n, Slot(low=two[0], high=two[1]))

    @property
    def blocks(self) -> tuple["Units", ...]:
        """The runs of units of one kind."""
        return (self,)

    @cached_property
    def sites(self) -> tuple["Units", ...]:
        """Each unit on its own."""
        return (replace(self, n=1),) * self.n

    @property
    def family(self) -> Hashable:
        """What two runs must share to be `merged`."""
        return type(self), *astuple(self)[1:]

    @classmethod
    def merged(cls, blocks: list[Self]) -> Self:
        return replace(blocks[0], n=sum(block.n for block in blocks))

    # An answer for each unit

    def _each(self, answer: Callable[["Units"], Any]) -> NDArray[Any]:
        return np.repeat([*map(answer, self.blocks)], [block.n for block in self.blocks])

    @cached_property
    def finite(self) -> Mask:
        return self._each(lambda block: block.is_finite)

    @cached_property
    def quantities(self) -> Mask:
        """Which units are real, or have so many values in a slot that clusters lie far apart."""
        return self._each(lambda x: not x.is_finite or len(x.levels) * x.n > _FEW_VALUES * x.width)

    @cached_property
    def standardised(self) -> Mask:
        return self._each(lambda block: block.is_standardised)

    @cached_property
    def probabilities(self) -> Mask:
        return self._each(lambda block: block.takes_probabilities)

    @cached_property
    def two_state(self) -> Mask:
        """Which units are one slot with two values, and so can be flipped."""
        slots = self.slots
        return (slots.two_valued & (slots.level < 0))[slots.firsts]

    @cached_property
    def strength(self) -> NDArray[Any]:
        """As how many binary units each counts in the input to others."""
        return np.bincount(self.slots.unit[self.slots.coupled], minlength=self.n)

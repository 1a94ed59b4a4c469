"""What every kind of unit must answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._devices import constant
from harmonium._errors import whole

MOST_UNITS = 10_000_000


class Slots(NamedTuple):
    """For each slot, its unit, and its statistic of that unit's value x: ax + bx² + [x = level]."""

    unit: NDArray[np.int64]
    linear: NDArray[np.bool_]
    square: NDArray[np.bool_]
    level: NDArray[np.int64]  # -1 in a slot that is no indicator


@dataclass(frozen=True)
class Units(ABC):
    """``n`` units of one exponential family. They hold no parameters.

    A unit's state is its sufficient statistics, which fill consecutive *slots*. Given their input,
    the *field*, units are independent with p(x) ∝ exp(field · x). Slots run along the last axis.
    """

    n: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole("The number of units", self.n, least=0))
        if self.n > MOST_UNITS:
            raise ValueError(
                f"A layer can have at most {MOST_UNITS:,} units, not {self.n:,}. Use fewer units."
            )

    @abstractmethod
    def mean(self, field: Tensor) -> Tensor: ...

    @abstractmethod
    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def log_partition(self, field: Tensor) -> Tensor:
        """Return log Σₓ exp(field · x) for each unit, spread over its slots."""

    @abstractmethod
    def entropy(self, mean: Tensor) -> Tensor:
        """Return the entropy of each unit when it has this mean, spread over its slots."""

    @abstractmethod
    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        """Return the field that gives this mean, mixed with a share of the units at rest."""

    @abstractmethod
    def values(self, x: Tensor) -> Tensor:
        """Return each unit's value in a state or, from means, its likeliest value."""

    @abstractmethod
    def allows(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return which values the units can take."""

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of joint states of the discrete units."""

    @abstractmethod
    def listed(self, index: Tensor) -> Tensor:
        """Return the joint states that have these numbers, with zeros for real-valued units."""

    @property
    def width(self) -> int:
        """The number of slots."""
        return self.n

    @cached_property
    def slots(self) -> Slots:
        n = self.n
        return Slots(np.arange(n), np.ones(n, bool), np.zeros(n, bool), np.full(n, -1))

    @property
    def blocks(self) -> tuple["Units", ...]:
        """The runs of units of one kind."""
        return (self,)

    @cached_property
    def sites(self) -> tuple["Units", ...]:
        """Each unit on its own."""
        return (replace(self, n=1),) * self.n

    @classmethod
    def merged(cls, blocks: list[Self]) -> Self:
        return replace(blocks[0], n=sum(block.n for block in blocks))

    def rest(self, like: Tensor) -> Tensor:
        """Return the field of units at rest: uniform, or standard normal."""
        return like.new_zeros(self.width).masked_fill_(
            constant(self.slots.square, like.device), -0.5
        )

    def are(self, kind: type["Units"]) -> NDArray[np.bool_]:
        """Return which slots belong to units of a kind."""
        found = np.array([isinstance(block, kind) for block in self.blocks])
        return found.repeat([block.width for block in self.blocks])

"""What every kind of unit must answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._errors import whole


@dataclass(frozen=True)
class Units(ABC):
    """``n`` units of one exponential family. They hold no tensors.

    Given their input, the *field*, units are independent with p(x) ∝ exp(field · x).
    The units run along the last axis of every argument.
    """

    n: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole("The number of units", self.n, least=0))

    @abstractmethod
    def mean(self, field: Tensor) -> Tensor: ...

    @abstractmethod
    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def log_partition(self, field: Tensor) -> Tensor:
        """Return log Σₓ exp(field x) for each unit."""

    @abstractmethod
    def entropy(self, mean: Tensor) -> Tensor:
        """Return the entropy of each unit when it has this mean."""

    @abstractmethod
    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        """Return the field that gives this mean, mixed with a share of the uniform distribution."""

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of joint states."""

    @abstractmethod
    def states(self, index: Tensor) -> Tensor:
        """Return the joint states that have these numbers, which lie below ``count``."""

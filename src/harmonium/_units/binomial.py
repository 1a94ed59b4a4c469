"""Units that count successes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._errors import whole
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli

MOST_TRIALS = 1000
_BITS = Bernoulli(1)  # a count is the sum of bits that share their field


@dataclass(frozen=True)
class Binomial(Units, name="binomial"):
    """``n`` units that count from 0 to ``trials`` (Teh and Hinton 2001).

    A count x enters energies as itself, and has the own energy -bx - log C(trials, x).

    Parameters
    ----------
    n : int
    trials : int
        At most 1,000.

    Examples
    --------
    >>> import harmonium as hm
    >>> model = hm.BM(hm.Binomial(1, trials=2))
    >>> hm.log_likelihood(model, [[0], [1], [2]]).per_row.round(3).tolist()
    [-1.386, -0.693, -1.386]
    """

    trials: int

    has_measure = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "trials", whole("trials", self.trials))
        if self.trials > MOST_TRIALS:
            raise ValueError(
                f"A unit can have at most {MOST_TRIALS:,} trials, not {self.trials:,}. Take such "
                "counts as real numbers."
            )

    def mean(self, field: Tensor) -> Tensor:
        return self.trials * field.sigmoid()

    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor:
        return torch.binomial(torch.full_like(field, self.trials), field.sigmoid(), generator)

    def log_partition(self, field: Tensor) -> Tensor:
        return self.trials * _BITS.log_partition(field)

    def log_measure(self, x: Tensor) -> Tensor:
        ways = x.new_full((), self.trials + 1).lgamma()
        return ways - (x + 1).lgamma() - (self.trials + 1 - x).lgamma()

    def entropy(self, mean: Tensor) -> Tensor:
        return self.trials * _BITS.entropy(mean / self.trials)

    def variance(self, mean: Tensor) -> Tensor:
        return mean * (1 - mean / self.trials)

    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        return _BITS.field_for(mean / self.trials, smoothing / self.trials)

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(range(self.trials + 1))

    def values(self, x: Tensor) -> Tensor:
        return (x + x / self.trials).floor().clamp(0, self.trials)  # the mode

    @cached_property
    def strength(self) -> NDArray[Any]:
        return np.full(self.n, self.trials)

"""Units that are -1 or +1."""

from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._errors import say, term
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli

_BITS = Bernoulli(1)  # s = 2x - 1, so a spin is a bit in twice the field


@dataclass(frozen=True)
class Spin(Units, name="spin", kernel="spin"):
    """``n`` units that are -1 or +1."""

    def mean(self, field: Tensor) -> Tensor:
        return field.tanh()

    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor:
        return 2 * _BITS.sample(2 * field, generator) - 1

    def log_partition(self, field: Tensor) -> Tensor:
        return _BITS.log_partition(2 * field) - field

    def entropy(self, mean: Tensor) -> Tensor:
        return _BITS.entropy((1 + mean) / 2)

    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        return _BITS.field_for((1 + mean) / 2, smoothing) / 2

    @property
    def levels(self) -> tuple[int, ...]:
        return -1, 1

    def values(self, x: Tensor) -> Tensor:
        return 2 * (x > 0).to(x.dtype) - 1

    def refusal(self, value: float, place: str, extremes: tuple[float, float]) -> tuple[str, str]:
        remedy = term("For 0 and 1, use 2 * X - 1") if extremes == (0, 1) else "Correct the cell"
        return say("has {:g} in {}, but a spin is -1 or +1.", value, place), remedy

    def listed(self, index: Tensor) -> Tensor:
        return 2 * Bernoulli(self.n).listed(index) - 1

"""Units that are 0 or 1."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._errors import say, term
from harmonium._units.base import Units


@dataclass(frozen=True)
class Bernoulli(Units, name="binary", kernel="bernoulli"):
    """``n`` units that are 0 or 1. Wherever units are asked for, an int means these."""

    takes_probabilities = True

    def mean(self, field: Tensor) -> Tensor:
        return field.sigmoid()

    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor:
        u = torch.rand(field.shape, generator=generator, dtype=field.dtype, device=field.device)
        return u.lt_(field.sigmoid())

    def log_partition(self, field: Tensor) -> Tensor:
        # Above the threshold softplus returns its argument; at 40 that is exact in float64.
        return torch.nn.functional.softplus(field, threshold=40)

    def entropy(self, mean: Tensor) -> Tensor:
        return -torch.xlogy(mean, mean) - torch.xlogy(1 - mean, 1 - mean)

    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        return torch.logit(mean.clamp(0, 1) * (1 - smoothing) + smoothing / 2)

    def quieted(self, field: Tensor, share: float) -> Tensor:
        return field + math.log(share / (1 - share))

    @property
    def levels(self) -> tuple[int, ...]:
        return 0, 1

    def values(self, x: Tensor) -> Tensor:
        return x.round()

    def refusal(self, value: float, place: str, extremes: tuple[float, float]) -> tuple[str, str]:
        (low, high), remedy = extremes, "Scale the values into that range, or threshold them"
        if extremes == (-1, 1):
            remedy = term("For values of ±1, use (X + 1) / 2")
        elif low >= 0 and 127 < high <= 255:
            remedy = "For grey values, divide by 255 or threshold them (X > 127)"
        problem = (
            f"has values from {low:g} to {high:g}, but Bernoulli units take values from 0 to 1."
        )
        return say("{} The first outside is in {}.", problem, place), remedy

    def listed(self, index: Tensor) -> Tensor:
        return index[..., None] >> torch.arange(self.n, device=index.device) & 1

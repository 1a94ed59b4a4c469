"""Real-valued units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._units.base import Slots, Units

_LEAST_VARIANCE = 1e-6


def _paired(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack([first, second], -1).flatten(-2)


def _mean_and_variance(field: Tensor) -> tuple[Tensor, Tensor]:
    variance = -0.5 / field[..., 1::2]
    return variance * field[..., ::2], variance


def _variance(mean: Tensor) -> Tensor:
    return (mean[..., 1::2] - mean[..., ::2].square()).clamp(min=_LEAST_VARIANCE)


@dataclass(frozen=True)
class Gaussian(Units):
    """``n`` real-valued units, each with the energy (v - b)² / 2σ² and a learned σ."""

    # The slots are x and x². The second has no couplings, and its bias is -1 / 2σ², so tempering
    # interpolates the precision and the local rule learns it.

    def mean(self, field: Tensor) -> Tensor:
        mean, variance = _mean_and_variance(field)
        return _paired(mean, mean.square() + variance)

    def sample(self, field: Tensor, generator: torch.Generator) -> Tensor:
        mean, variance = _mean_and_variance(field)
        x = mean + variance.sqrt() * torch.empty_like(mean).normal_(generator=generator)
        return _paired(x, x.square())

    def log_partition(self, field: Tensor) -> Tensor:
        mean, variance = _mean_and_variance(field)
        return _paired(mean * field[..., ::2], (2 * math.pi * variance).log()) / 2

    def entropy(self, mean: Tensor) -> Tensor:
        return (2 * math.pi * math.e * _variance(mean)).log().repeat_interleave(2, -1) / 4

    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        variance = _variance(mean) * (1 - smoothing) + smoothing
        return _paired(mean[..., ::2] / variance, -0.5 / variance)

    def values(self, x: Tensor) -> Tensor:
        return x[..., ::2]

    def allows(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.isfinite(values)

    @property
    def count(self) -> int:
        return 1

    def listed(self, index: Tensor) -> Tensor:
        return index.new_zeros(*index.shape, self.width)

    @property
    def width(self) -> int:
        return 2 * self.n

    @cached_property
    def slots(self) -> Slots:
        unit, second = np.divmod(np.arange(self.width), 2)
        return Slots(unit, second == 0, second == 1, np.full(self.width, -1))

"""Real-valued units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._units.base import Slot, Slots, Units, Values, beside

_LEAST_VARIANCE = 1e-6


def _paired(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack([first, second], -1).flatten(-2)


def _mean_and_variance(field: Tensor) -> tuple[Tensor, Tensor]:
    variance = -0.5 / field[..., 1::2]
    return variance * field[..., ::2], variance


def _variance(mean: Tensor) -> Tensor:
    return (mean[..., 1::2] - mean[..., ::2].square()).clamp(min=_LEAST_VARIANCE)


@dataclass(frozen=True)
class Gaussian(Units, name="real", kernel="gaussian"):
    """``n`` real-valued units, each with the energy (v - b)² / 2σ² and a learned σ."""

    # The slots are x and x². The second has no couplings, and its bias is -1 / 2σ², so tempering
    # interpolates the precision and the local rule learns it.

    is_finite = False
    is_standardised = True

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

    def variance(self, mean: Tensor) -> Tensor:
        variance = mean[..., 1::2] - mean[..., ::2].square()
        return _paired(variance, torch.zeros_like(variance))

    def field_for(self, mean: Tensor, smoothing: float) -> Tensor:
        variance = _variance(mean) * (1 - smoothing) + smoothing
        return _paired(mean[..., ::2] / variance, -0.5 / variance)

    @property
    def levels(self) -> tuple[int, ...]:
        return ()

    def statistics(self, values: Values) -> Values:
        x = values[..., self.slots.unit]
        return x * (beside(x, self.slots.coupled) + beside(x, self.slots.precision) * x)

    def values(self, x: Tensor) -> Tensor:
        return x[..., ::2]

    def allows(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.isfinite(values)

    def natural(self, written: Tensor) -> Tensor:
        precision = written[..., 1::2] ** -2
        return _paired(written[..., ::2] * precision, -precision / 2)

    def conventional(self, field: Tensor) -> Tensor:
        mean, variance = _mean_and_variance(field)
        return _paired(mean, variance.sqrt())

    def offset(self, field: Tensor) -> Tensor:
        mean = _mean_and_variance(field)[0]
        return _paired(-mean * field[..., ::2] / 2, torch.zeros_like(mean))

    @property
    def width(self) -> int:
        return 2 * self.n

    @cached_property
    def slots(self) -> Slots:
        return Slots.repeated(self.n, Slot(), Slot(coupled=False, precision=True))

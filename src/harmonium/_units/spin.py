"""Units that are -1 or +1."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli

_BITS = Bernoulli(1)  # s = 2x - 1, so a spin is a bit in twice the field


@dataclass(frozen=True)
class Spin(Units):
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

    def values(self, x: Tensor) -> Tensor:
        return 2 * (x > 0).to(x.dtype) - 1

    def allows(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.isin(values, (-1, 1))

    @property
    def count(self) -> int:
        return 1 << self.n

    def listed(self, index: Tensor) -> Tensor:
        return 2 * Bernoulli(self.n).listed(index) - 1

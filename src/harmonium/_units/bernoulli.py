"""Units that are 0 or 1."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._units.base import Units


@dataclass(frozen=True)
class Bernoulli(Units):
    """``n`` units that are 0 or 1. Wherever units are asked for, an int means these."""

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

    def values(self, x: Tensor) -> Tensor:
        return x.round()

    def allows(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.isin(values, (0, 1))

    @property
    def count(self) -> int:
        return 1 << self.n

    def listed(self, index: Tensor) -> Tensor:
        return index[..., None] >> torch.arange(self.n, device=index.device) & 1

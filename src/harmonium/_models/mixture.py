"""A mixture of independent units: the outline of a model's modes, with a component for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from harmonium._devices import wide
from harmonium._models.energy import States
from harmonium._units.base import Units

SHARP = 1e-3  # the smoothing for telling which mode some cells are from


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each layer has a row of ``means`` for each component. All is on the CPU, in float64."""

    layers: Sequence[Units]
    means: States
    shares: Tensor
    smoothing: float = 0.02

    def __len__(self) -> int:
        return len(self.shares)

    def only(self, kept: Tensor) -> "Mixture":
        shares = self.shares[kept]
        return replace(self, means=[x[kept] for x in self.means], shares=shares / shares.sum())

    @cached_property
    def fields(self) -> list[Tensor]:
        each = zip(self.layers, self.means, strict=True)
        return [units.field_for(mean, self.smoothing) for units, mean in each]

    @cached_property
    def log_partitions(self) -> Tensor:
        each = zip(self.layers, self.fields, strict=True)
        return torch.stack([units.log_partition(field).sum(1) for units, field in each]).sum(0)

    def log_density(self, layer: int, x: Tensor) -> Tensor:
        """Return that of each state of a layer under each component. NaN cells are summed out."""
        x, field = wide(x).cpu(), self.fields[layer]
        terms = self.layers[layer].log_partition(field)
        if not (gaps := x.isnan()).any():
            return x @ field.T - terms.sum(1)
        return x.nan_to_num() @ field.T - (~gaps).to(x) @ terms.T

    def log_densities(self, states: States) -> Tensor:
        return torch.stack([self.log_density(*each) for each in enumerate(states)]).sum(0)

    def odds(self, v: Tensor) -> Tensor:
        """Return the log weight of each component, given visible cells."""
        return self.log_density(0, v) + self.shares.log()


def chosen(log_weights: Tensor, generator: torch.Generator) -> Tensor:
    """Draw an index from each row of log weights, which are on the CPU."""
    u = torch.rand(len(log_weights), 1, generator=generator, device=generator.device).cpu()
    return (log_weights.softmax(1).cumsum(1)[:, :-1] < u).sum(1)

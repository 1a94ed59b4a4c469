"""Mean field: the best posterior in which the hidden units are independent."""

from collections.abc import Iterator

import torch
from torch import Tensor

from harmonium._backends.reference import to_mean, update_layers
from harmonium._models.energy import Energy, States
from harmonium._units.base import Units

ITERATIONS = 1000
_SETTLED = 1e-6


def first_guess(energy: Energy, v: Tensor, moments: States | None) -> list[Tensor]:
    """Return v, and hidden units at their training means or, lacking those, at no field."""
    if moments is None:
        moments = [units.mean(v.new_zeros(units.n)) for units in energy.layers]
    return [v, *(mean.to(v).repeat(len(v), 1) for mean in moments[1:])]


def iterate(energy: Energy, means: list[Tensor], iterations: int, damping: float) -> Iterator[None]:
    """Update ``means`` in place, and yield after each pass. Each row stops when it has settled.

    The bound is concave in the units that move together, so no update lowers it, damped or not.
    """

    def damped(units: Units, field: Tensor, old: Tensor) -> Tensor:
        return units.mean(field).lerp(old, damping)

    moving = torch.arange(len(means[0]), device=means[0].device)
    for _ in range(iterations):
        old = [mean[moving] for mean in means]
        new = list(old)
        update_layers(energy, new, energy.order, damped if damping else to_mean, clamp=True)
        unsettled = torch.zeros_like(moving, dtype=torch.bool)
        for layer in energy.hidden:
            means[layer][moving] = new[layer]
            unsettled |= ((new[layer] - old[layer]).abs() > _SETTLED * (1 - damping)).any(1)
        moving = moving[unsettled]
        yield
        if not len(moving):
            return


def posterior(energy: Energy, v: Tensor, moments: States | None) -> list[Tensor]:
    """Return v and the hidden means at a fixed point; exact if the posterior factorises."""
    means = first_guess(energy, v, moments)
    if energy.factorises:
        update_layers(energy, means, energy.hidden, to_mean)
    else:
        for _ in iterate(energy, means, ITERATIONS, 0.0):
            pass
    return means

"""Mean field: the best posterior in which the hidden units are independent."""

from collections.abc import Iterator

import torch
from torch import Tensor

from harmonium._backends.base import Clamp
from harmonium._backends.reference import to_mean, update_layers
from harmonium._devices import GPU_PASSES
from harmonium._models.energy import Energy, States, observed
from harmonium._units.base import Units

ITERATIONS = 1000
_SETTLED = 1e-6


def first_guess(energy: Energy, v: Tensor, moments: States | None) -> list[Tensor]:
    """Return v, with all else at its training mean or, lacking that, at rest."""
    means = [mean.to(v.device).to(v.dtype) for mean in moments or energy.at_rest()]
    return [v.where(~v.isnan(), means[0]), *(mean.repeat(len(v), 1) for mean in means[1:])]


def iterate(
    energy: Energy,
    means: list[Tensor],
    iterations: int,
    damping: float,
    held: Tensor | None = None,
    look: int = GPU_PASSES,
) -> Iterator[None]:
    """Update ``means`` in place, and yield after each pass. Each row stops when it has settled.

    Given a mask, the visible cells that are not ``held`` move too. A GPU is asked only every
    ``look`` passes whether all have settled.
    The bound is concave in the units that move together, so no update lowers it, damped or not.
    """

    def damped(units: Units, field: Tensor, old: Tensor) -> Tensor:
        return units.mean(field).lerp(old, damping)

    moving = torch.arange(len(means[0]), device=means[0].device)
    live = None  # those of them that have not settled since the last look
    for done in range(1, iterations + 1):
        old = [mean[moving] for mean in means]
        new = list(old)
        clamp: Clamp = True if held is None else held[moving]
        update_layers(energy, new, energy.order, damped if damping else to_mean, clamp)
        unsettled = torch.zeros_like(moving, dtype=torch.bool)
        for layer in range(held is None, len(means)):
            if live is not None:
                new[layer] = new[layer].where(live[:, None], old[layer])
            means[layer][moving] = new[layer]
            unsettled |= ((new[layer] - old[layer]).abs() > _SETTLED * (1 - damping)).any(1)
        if moving.is_cpu or done % look == 0:
            moving, live = moving[unsettled], None
        else:
            live = unsettled
        yield
        if not len(moving):
            return


def posterior(energy: Energy, v: Tensor, moments: States | None) -> list[Tensor]:
    """Return v and the hidden means at a fixed point; exact if the posterior factorises.

    Cells of ``v`` that are NaN get their means too.
    """
    means, held = first_guess(energy, v, moments), observed(v)
    if energy.factorises and held is None:
        update_layers(energy, means, energy.hidden, to_mean)
    else:
        for _ in iterate(energy, means, ITERATIONS, 0.0, held):
            pass
    return means

"""Where chains start, and the independent units that annealing and tempering start from."""

import torch
from torch import Tensor

from harmonium._backends.base import Chains, Engine
from harmonium._models.energy import Energy, States

SMOOTHING = 0.02  # the base's share of the uniform distribution, so that it shuts out no state
_NEGLIGIBLE = 20  # nats by which one mode of a posterior trails another


def independent(energy: Energy, fields: States, n: int, generator: torch.Generator) -> list[Tensor]:
    """Draw ``n`` states of independent units."""
    return [
        units.sample(field.to(energy.like).expand(n, units.n), generator)
        for units, field in zip(energy.layers, fields, strict=True)
    ]


def dispersed(energy: Energy, n: int, generator: torch.Generator) -> list[Tensor]:
    """Draw ``n`` states that range from nearly all units off to nearly all on."""
    like = energy.like
    level = 2 * torch.randn(n, 1, generator=generator, dtype=like.dtype, device=like.device)
    return independent(energy, [level] * len(energy.layers), n, generator)


def completed(
    engine: Engine, v: Tensor, generator: torch.Generator, sweeps: int = 20
) -> list[Tensor]:
    """Add hidden states that suit ``v``; they are exact draws where the posterior factorises."""
    energy = engine.energy

    def run(states: list[Tensor], sweeps: int) -> Chains:
        chains = engine.chains([v, *states[1:]], clamp=True)
        chains.sweep(sweeps, generator)
        return chains

    if energy.factorises:
        return run(dispersed(energy, len(v), generator), 1).states
    # A dispersed start can freeze in a mode of no weight, such as a whole layer switched on. A
    # second start replaces only those: to choose between near equals would bias the draws.
    starts = (
        dispersed(energy, len(v), generator),
        independent(energy, energy.biases, len(v), generator),
    )
    draws, bounds = [], []
    for chains in (run(states, sweeps) for states in starts):
        draws.append(chains.states)
        chains.relax(10)
        bounds.append(energy.bound(chains.states))
    trapped = (bounds[0] < bounds[1] - _NEGLIGIBLE)[:, None]
    return [torch.where(trapped, second, first) for first, second in zip(*draws, strict=True)]


def base_for(energy: Energy, moments: States, smoothing: float = SMOOTHING) -> list[Tensor]:
    """Return the fields of independent units that have these means, smoothed."""
    return [
        units.field_for(mean.to(energy.like), smoothing)
        for units, mean in zip(energy.layers, moments, strict=True)
    ]


def fitted_base(engine: Engine, moments: States | None, generator: torch.Generator) -> list[Tensor]:
    """Return a base from the training data's moments or, lacking those, from pilot chains.

    The pilot starts dispersed: a base from the biases, or from one start, can shut out a mode.
    """
    if moments is None:
        chains = engine.chains(dispersed(engine.energy, 256, generator))
        chains.sweep(200, generator, means=True)
        moments = [x.mean(0) for x in chains.states]
    return base_for(engine.energy, moments)

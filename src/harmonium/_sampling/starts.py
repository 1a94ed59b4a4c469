"""Where chains start, and the independent units that annealing and tempering start from."""

import torch
from torch import Tensor

from harmonium._backends.base import Chains, Engine
from harmonium._devices import constant
from harmonium._models.energy import Energy, States, observed
from harmonium._sampling.base import State
from harmonium._sampling.defaults import default_move

SMOOTHING = 0.02  # the base's share of the uniform distribution, so that it shuts out no state
MISPLACED = 0.1  # the share of the probability in the wrong modes from which users are warned
_BROADENING = 16  # of a Gaussian unit's variance in the base
_STEPS_TO_BROADEN = 8  # for each of its slots, and each multiple of that variance
_FILLING = 10  # sweeps that draw the missing cells of a batch
_NEGLIGIBLE = 20  # nats by which one mode of a posterior trails another


def independent(energy: Energy, fields: States, n: int, generator: torch.Generator) -> list[Tensor]:
    """Draw ``n`` states of independent units."""
    return [
        units.sample(field.to(energy.like).expand(n, units.width), generator)
        for units, field in zip(energy.layers, fields, strict=True)
    ]


def dispersed(energy: Energy, n: int, generator: torch.Generator) -> list[Tensor]:
    """Draw ``n`` states that range from nearly all units low to nearly all high."""
    like = energy.like
    level = 2 * torch.randn(n, 1, generator=generator, dtype=like.dtype, device=like.device)
    fields = [
        units.rest(like) + level * like.new_tensor(units.slots.coupled & (units.slots.level < 0))
        for units in energy.layers
    ]
    return independent(energy, fields, n, generator)


def clamped(
    engine: Engine, v: Tensor, held: Tensor | None, states: States, base: States | None = None
) -> State:
    """Start chains at ``states``, clamped to ``v`` where it is ``held``: by default everywhere."""
    if held is None:
        return State(engine, [v, *states[1:]], True, base)
    return State(engine, [v.to(states[0]).where(held, states[0]), *states[1:]], held, base)


def _settled(state: State, sweeps: int, generator: torch.Generator) -> Chains:
    default_move(state.engine.energy).step(state, sweeps, generator)
    return state.chains


def filled(engine: Engine, v: Tensor, moments: States, generator: torch.Generator) -> Tensor:
    """Return ``v`` with its NaN cells drawn by short chains, which start at the mean."""
    like = engine.energy.like
    if not v.is_cpu:  # to find the rows with gaps would be to wait for the device
        states = [mean.to(like).expand(len(v), -1) for mean in moments]
        return _settled(clamped(engine, v, ~v.isnan(), states), _FILLING, generator).states[0].to(v)
    if (held := observed(v)) is None:
        return v
    rows = (~held).any(1).nonzero()[:, 0]
    states = [mean.to(like).expand(len(rows), -1) for mean in moments]
    chains = _settled(clamped(engine, v[rows], held[rows], states), _FILLING, generator)
    return v.index_copy(0, rows, chains.states[0].to(v))


def completed(
    engine: Engine, v: Tensor, generator: torch.Generator, sweeps: int = 20
) -> list[Tensor]:
    """Add hidden states that suit ``v``; they are exact draws where the posterior factorises.

    Cells of ``v`` that are NaN are drawn with them.
    """
    energy, held = engine.energy, observed(v)

    def run(states: list[Tensor], sweeps: int) -> Chains:
        return _settled(clamped(engine, v, held, states), sweeps, generator)

    if energy.factorises and held is None:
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
        bounds.append(energy.bound(chains.states, held))
    trapped = (bounds[0] < bounds[1] - _NEGLIGIBLE)[:, None]
    return [torch.where(trapped, second, first) for first, second in zip(*draws, strict=True)]


def base_for(energy: Energy, moments: States, smoothing: float = SMOOTHING) -> list[Tensor]:
    """Return the fields of independent units that have these means, smoothed."""
    return [
        units.field_for(mean.to(energy.like), smoothing)
        for units, mean in zip(energy.layers, moments, strict=True)
    ]


def broadened(energy: Energy, base: States, steps: int | None = None) -> list[Tensor]:
    """Flatten the base of a model of real columns, in those columns and in the hidden layers.

    A base with the data's moments favours the largest cluster by about a nat for each unit, so
    chains from it would all freeze there, and no standard error would show it. A schedule that is
    fixed at few ``steps`` could not come back from so far, and gets less.
    """
    real = ~energy.layers[0].finite[energy.layers[0].slots.unit]
    if not real.any():
        return list(base)
    affordable = _BROADENING if steps is None else steps / (_STEPS_TO_BROADEN * int(real.sum()))
    flat = [field / min(_BROADENING, max(1, affordable)) for field in base]
    return [flat[0].where(constant(real, base[0].device), base[0]), *flat[1:]]


def fitted_base(engine: Engine, moments: States | None, generator: torch.Generator) -> list[Tensor]:
    """Return a base from the training data's moments or, lacking those, from pilot chains.

    The pilot starts dispersed: a base from the biases, or from one start, can shut out a mode.
    """
    if moments is None:
        chains = engine.chains(dispersed(engine.energy, 256, generator))
        chains.sweep(200, generator, means=True)
        moments = [x.mean(0) for x in chains.states]
    return base_for(engine.energy, moments)

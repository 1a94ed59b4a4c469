"""A Metropolis move to a fresh state, in any of the modes that a model is known to have."""

from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._models.energy import States
from harmonium._models.mixture import chosen
from harmonium._sampling.base import Move, State


@dataclass(frozen=True)
class ModeJump(Move):
    """One proposal from `State.modes`, given the clamped cells. It is exact whatever those are.

    It is accepted where a mode's free units are nearly independent, as when few are free.
    """

    def move(
        self, state: State, sweeps: int, generator: torch.Generator, beta: Tensor | None
    ) -> None:
        modes, energy, present = state.modes, state.energy(beta), state.chains.states
        assert modes is not None
        summed, v = [layer for layer in energy.summed if layer], present[0]
        drawn = [layer for layer in range(len(present)) if layer not in summed]
        held = torch.as_tensor(False if state.clamp is None else state.clamp, device=v.device)
        if 0 in energy.summed:
            v = present[0] = v.where(
                held, energy.layers[0].sample(energy.field(0, present), generator)
            )

        def log_weight(states: States) -> Tensor:
            densities = (modes.log_density(layer, states[layer]) for layer in drawn)
            mixture = sum(densities, modes.shares.log()).logsumexp(1)
            return energy.log_weight(states, summed) - mixture.to(v)

        picks, proposed = chosen(modes.odds(v.where(held, torch.nan)), generator), list(present)
        for layer in drawn:
            fields = modes.fields[layer][picks].to(v)
            proposed[layer] = energy.layers[layer].sample(fields, generator)
        proposed[0] = v.where(held, proposed[0])
        u = torch.rand(len(v), generator=generator, device=v.device)
        accept = (u.log() < log_weight(proposed) - log_weight(present))[:, None]
        states = [new.where(accept, old) for new, old in zip(proposed, present, strict=True)]
        for layer in summed:
            field = energy.field(layer, states).expand_as(states[layer])
            states[layer] = energy.layers[layer].sample(field, generator)
        state.chains.load(states)

"""A Metropolis move that carries chains between the clusters of real-valued data.

As a Gaussian unit's variance shrinks, Gibbs chains stop crossing between clusters, and training
then cannot see their shares. This move proposes the hidden state of a random data row instead.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._models.energy import Energy
from harmonium._sampling.base import Move, State

_MOST_ROWS = 256
_NEGLIGIBLE = -60  # exp is many times slower where it underflows


@dataclass(frozen=True)
class Jump(Move):
    """One jump, however many sweeps go with it. It is exact whatever the rows are."""

    @staticmethod
    def suits(energy: Energy) -> bool:
        """Return whether each of the two layers can be summed out, as in an RBM."""
        return set(energy.couplings) == {(0, 1)}

    @property
    def needs_rows(self) -> bool:
        return True

    def move(
        self, state: State, sweeps: int, generator: torch.Generator, beta: Tensor | None
    ) -> None:
        assert state.rows is not None
        energy, v = state.energy(beta), state.chains.states[0]
        visible, hidden = energy.layers
        held = torch.ones_like(v).bool() if state.clamp is True else state.clamp
        fields = state.engine.energy.field(1, [state.rows[:_MOST_ROWS].to(v)])
        normalisers = hidden.log_partition(fields).sum(-1)

        def log_weight(h: Tensor) -> Tensor:  # log p*(h) - log q(h); q mixes the rows' posteriors
            terms = h @ fields.T - normalisers
            top = terms.amax(-1, keepdim=True)
            mixture = terms.sub_(top).clamp_(min=_NEGLIGIBLE).exp_().sum(-1).log_() + top[:, 0]
            return energy.log_weight([v, h], [0], held) - mixture

        picks = torch.randint(len(fields), (len(v),), generator=generator, device=v.device)
        present = hidden.sample(energy.field(1, [v]), generator)
        proposed = hidden.sample(fields[picks], generator)
        chance = (log_weight(proposed) - log_weight(present)).exp()
        accept = torch.empty_like(chance).uniform_(generator=generator) < chance
        h = proposed.where(accept[:, None], present)
        drawn = visible.sample(energy.field(0, [h, h]), generator)
        state.chains.load([drawn if held is None else v.where(held, drawn), h])

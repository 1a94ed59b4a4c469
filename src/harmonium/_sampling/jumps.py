"""A Metropolis move that carries chains between the clusters of real-valued data.

As a Gaussian unit's variance shrinks, Gibbs chains stop crossing between clusters, and training
then cannot see their shares. This move proposes the hidden state of a random data row instead.
"""

import torch
from torch import Tensor

from harmonium._models.energy import Energy

_MOST_ROWS = 256
_NEGLIGIBLE = -60  # exp is many times slower where it underflows


def can_jump(energy: Energy) -> bool:
    """Whether each of the two layers can be summed out, as in an RBM."""
    return set(energy.couplings) == {(0, 1)}


def jumped(energy: Energy, v: Tensor, rows: Tensor, generator: torch.Generator) -> Tensor:
    """Move chains from ``v``, leaving the model's distribution unchanged whatever ``rows`` are."""
    visible, hidden = energy.layers
    fields = energy.field(1, [rows[:_MOST_ROWS]])
    normalisers = hidden.log_partition(fields).sum(-1)

    def log_weight(h: Tensor) -> Tensor:  # log p*(h) - log q(h), where q mixes the rows' posteriors
        terms = h @ fields.T - normalisers
        top = terms.amax(-1, keepdim=True)
        mixture = terms.sub_(top).clamp_(min=_NEGLIGIBLE).exp_().sum(-1).log_() + top[:, 0]
        return energy.log_weight([h, h], [0]) - mixture

    picks = torch.randint(len(fields), (len(v),), generator=generator, device=v.device)
    present = hidden.sample(energy.field(1, [v]), generator)
    proposed = hidden.sample(fields[picks], generator)
    chance = (log_weight(proposed) - log_weight(present)).exp()
    accept = torch.empty_like(chance).uniform_(generator=generator) < chance
    h = proposed.where(accept[:, None], present)
    return visible.sample(energy.field(0, [h, h]), generator)

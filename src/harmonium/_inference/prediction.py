"""How well any machine predicts each cell of a row from the others."""

import math

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._inference.flips import is_binary
from harmonium._inference.pseudo_likelihood import log_conditionals
from harmonium._models.energy import States, observed
from harmonium._sampling.defaults import default_move
from harmonium._sampling.starts import base_for, clamped

_FOLDS = 8  # of the cells; one at a time is hidden
_CELLS = 1 << 19  # in the rows, over all the folds that are scored
_SWEEPS = 8  # before the predictions, and while they are averaged


def prediction_scores(
    engine: Engine, v: Tensor, moments: States, generator: torch.Generator
) -> Tensor:
    """Return the pseudo-log-likelihood of each row or, where that is dear, a stand-in for it.

    The stand-in hides some cells, and averages their conditionals over short chains. Independent
    units count as one look more, or a chain that is stuck would cost any number of nats.
    """
    energy, units = engine.energy, engine.energy.layers[0]
    if energy.factorises and observed(v) is None and (is_binary(energy) or not energy.hidden):
        return log_conditionals(energy, engine, v)
    move, unit = default_move(energy), torch.from_numpy(units.slots.unit).to(v.device)
    fold = torch.randint(_FOLDS, (len(v), units.n), generator=generator, device=v.device)[:, unit]
    folds, total = min(_FOLDS, max(1, _CELLS // max(1, v.numel()))), v.new_zeros(len(v))
    for number in range(folds):
        hidden, starts = (fold == number) & ~v.isnan(), [x.expand(len(v), -1) for x in moments]
        state = clamped(engine, v, ~(hidden | v.isnan()), starts)
        move.step(state, _SWEEPS, generator)
        sums = v.new_full((len(v), units.n), -torch.inf)
        for look in range(_SWEEPS + 1):
            move.step(state, 1, generator)
            field = energy.field(0, state.states) if look else base_for(energy, moments)[0]
            terms = (v * field - units.log_partition(field)).where(hidden, 0)
            sums = sums.logaddexp(torch.zeros_like(sums).index_add_(1, unit, terms))
        total += (sums - math.log(_SWEEPS + 1)).sum(1)
    return total * (_FOLDS / folds)

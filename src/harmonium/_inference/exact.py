"""Exact sums: layers are summed out where the graph allows, and the rest is enumerated.

Units that are not finite are never coupled to each other, so they are integrated out wherever
they lie.
"""

import math

import torch
from torch import Tensor

from harmonium._errors import refusal, say
from harmonium._models.energy import Energy

# Limits on the cost: states enumerated × rows × units in the model.
QUICK = 1 << 30  # ten seconds or so
LIMIT = 1 << 37  # half an hour or so
_CELLS = 1 << 18  # in one step, which then stays in the cache


def _split(energy: Energy, clamped: bool) -> tuple[tuple[int, ...], list[int]]:
    """Return the layers to sum out, as many units as can be, and those left to enumerate."""
    free = range(clamped, len(energy.layers))
    choices = [energy.independent([*free[first::2], *free[1 - first :: 2]]) for first in (0, 1)]
    real = [layer for layer in free if not energy.layers[layer].finite.all()]
    # A summed layer depends on such units beside it, which could then not be integrated.
    choices = [c for c in choices if not any(energy.coupled(i, j) for i in c for j in real)]
    summed = max(
        [*choices, ()], key=lambda layers: math.prod(energy.layers[i].count for i in layers)
    )
    return summed, [layer for layer in free if layer not in summed]


def cost(energy: Energy, rows: int | None = None) -> int:
    """Return the cost of log Z or, given a number of ``rows``, of their sums over hidden states."""
    _, listed = _split(energy, rows is not None)
    return math.prod(energy.layers[i].count for i in listed) * (rows or 1) * sum(energy.sizes)


def require_affordable(cost: int, what: str) -> None:
    if cost > LIMIT:
        remedy = say("Use {method} {='ais'}, or {='auto'}.")
        raise refusal(f"An exact sum would visit {what}, which is too many.", remedy)


def require_feasible(energy: Energy, rows: int | None = None) -> None:
    count = math.prod(energy.layers[i].count for i in _split(energy, rows is not None)[1])
    each = "" if rows is None else f" for each of {rows:,} rows"
    require_affordable(cost(energy, rows), f"2^{math.log2(count):.0f} states{each}")


def log_sum(energy: Energy, v: Tensor | None = None) -> Tensor:
    """Return log Σₕ exp(-E(v, h)) for each row of ``v``; without ``v``, log Z.

    Biases of shape (rows, 1, slots) give a log Z for each row.
    """
    summed, listed = _split(energy, v is not None)
    rows = energy.like.shape[:-1].numel() if v is None else len(v)
    states = [energy.like] * len(energy.layers)
    if v is not None:
        states[0] = v[:, None]
    count = math.prod(energy.layers[layer].count for layer in listed)
    step = max(1, _CELLS // (rows * sum(energy.sizes)))
    total = energy.like.new_full((rows,), -torch.inf)
    marks = {i: ~energy.layers[i].finite[energy.layers[i].slots.unit] for i in listed}
    measured = [i for i in listed if any(block.has_measure for block in energy.layers[i].blocks)]
    real = {layer: total.new_tensor(slots) for layer, slots in marks.items() if slots.any()}
    for first in range(0, count, step):
        index = torch.arange(first, min(first + step, count), device=total.device)
        for layer in listed:
            units = energy.layers[layer]
            states[layer] = units.listed(index % units.count).to(total)
            index = index // units.count
        terms = energy.log_weight(states, summed)
        for layer in measured:
            measure = energy.layers[layer].log_measure(states[layer])
            terms = terms + measure @ total.new_tensor(~marks[layer])
        for layer, slots in real.items():
            integrals = energy.layers[layer].log_partition(energy.field(layer, states))
            terms = terms + integrals @ slots
        total = total.logaddexp(terms.reshape(rows, -1).logsumexp(1))
    return total

"""Exact sums: layers are summed out where the graph allows, and the rest is enumerated."""

import math

import torch
from torch import Tensor

from harmonium._models.energy import Energy

# Limits on the cost: states enumerated × rows × units in the model.
QUICK = 1 << 30  # ten seconds or so
LIMIT = 1 << 37  # half an hour or so
_CELLS = 1 << 18  # in one step, which then stays in the cache


def _split(energy: Energy, clamped: bool) -> tuple[tuple[int, ...], list[int]]:
    """Return the layers to sum out, as many units as can be, and those left to enumerate."""
    free = range(clamped, len(energy.layers))
    choices = [energy.independent([*free[first::2], *free[1 - first :: 2]]) for first in (0, 1)]
    summed = max(choices, key=lambda layers: math.prod(energy.layers[i].count for i in layers))
    return summed, [layer for layer in free if layer not in summed]


def cost(energy: Energy, rows: int | None = None) -> int:
    """Return the cost of log Z or, given a number of ``rows``, of their sums over hidden states."""
    _, listed = _split(energy, rows is not None)
    return math.prod(energy.layers[i].count for i in listed) * (rows or 1) * sum(energy.sizes)


def require_feasible(energy: Energy, rows: int | None = None) -> None:
    if cost(energy, rows) > LIMIT:
        units = sum(energy.layers[i].n for i in _split(energy, rows is not None)[1])
        each = "" if rows is None else f" for each of {rows:,} rows"
        raise ValueError(
            f"An exact sum would visit 2^{units} states{each}, which is too many. "
            "Use method 'ais', or 'auto'."
        )


def log_sum(energy: Energy, v: Tensor | None = None) -> Tensor:
    """Return log Σₕ exp(-E(v, h)) for each row of ``v``; without ``v``, log Z as one row."""
    summed, listed = _split(energy, v is not None)
    rows = 1 if v is None else len(v)
    states = [energy.like] * len(energy.layers)
    if v is not None:
        states[0] = v[:, None]
    count = math.prod(energy.layers[layer].count for layer in listed)
    step = max(1, _CELLS // (rows * sum(energy.sizes)))
    total = energy.like.new_full((rows,), -torch.inf)
    for first in range(0, count, step):
        index = torch.arange(first, min(first + step, count), device=total.device)
        for layer in listed:
            units = energy.layers[layer]
            states[layer] = units.listed(index % units.count).to(total)
            index = index // units.count
        total = total.logaddexp(energy.log_weight(states, summed).reshape(rows, -1).logsumexp(1))
    return total

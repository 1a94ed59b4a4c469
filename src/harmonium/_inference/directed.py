"""Passes through a DBN's directed layers, and its likelihood."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from harmonium._data.rows import CHUNK_CELLS, Encoded, Rows
from harmonium._data.schema import Schema
from harmonium._devices import wide
from harmonium._errors import refusal, require_memory, say
from harmonium._inference import exact, mean_field, missing_cells
from harmonium._inference.ais import Weights
from harmonium._inference.estimate import Estimate
from harmonium._inference.likelihood import Effort, Scorer, joined, likelihood
from harmonium._models.base import Model
from harmonium._models.energy import Energy, observed
from harmonium._models.machine import Machine
from harmonium._progress import bar

APPROXIMATE = say("Use {method} {='bound'} or {='importance'}.")
_BOUND_DRAWS = 8  # for each row
_IMPORTANCE_DRAWS = 256
_FEW_ROWS = 1 << 16  # draws that are shared among the rows when those are few


def energies(machines: Sequence[Machine]) -> list[Energy]:
    """Return the energy of each machine, cut loose from autograd."""
    return [energy.to(energy.like.dtype) for energy in (each.as_energy() for each in machines)]


def _up(rbm: Energy, lower: Tensor) -> Tensor:
    """Return the input to the hidden layer; missing cells give theirs by mean field."""
    if observed(lower) is not None:
        lower = mean_field.posterior(rbm, lower.flatten(0, -2), None)[0].view_as(lower)
    return rbm.field(1, [lower])


def _down(rbm: Energy, upper: Tensor) -> Tensor:
    return rbm.field(0, [upper, upper])


def upward(rbms: Sequence[Energy], v: Tensor) -> list[Tensor]:
    """Return v and the means of the hidden layers, each from the means below it."""
    means = [v]
    for rbm in rbms:
        means += missing_cells.hidden_means(rbm, means[-1], None)
    return means


def downward(rbms: Sequence[Energy], x: Tensor, generator: torch.Generator) -> list[Tensor]:
    """Draw the layers below ``x``, through the directed ``rbms``. They come bottom first."""
    states: list[Tensor] = []
    for rbm in reversed(rbms):
        x = rbm.layers[0].sample(_down(rbm, x.to(rbm.like)), generator)
        states.insert(0, x)
    return states


def _log_conditional(rbm: Energy, layer: int, x: Tensor, field: Tensor) -> Tensor:
    return (x * field - rbm.layers[layer].log_partition(field)).nansum(-1)  # skips missing cells


def _exact_cost(rbms: Sequence[Energy], rows: int) -> float:
    if not all(rbm.layers[1].finite.all() for rbm in rbms[:-1]):
        return math.inf  # real values cannot be listed
    counts = [rows, *(rbm.layers[1].count for rbm in rbms[:-1]), 1]  # the top layer is summed out
    return sum(a * b * sum(rbm.sizes) for (a, b), rbm in zip(pairwise(counts), rbms, strict=True))


def _marginal(rbm: Energy, lower: Tensor, above: Tensor) -> Tensor:
    """Return log Σₕ p(lower | h) exp(above[h]), over all states h of the RBM's hidden layer."""
    total, held = lower.new_full((len(lower),), -torch.inf), observed(lower)
    seen, lower = (
        torch.ones_like(lower[:1]) if held is None else held.to(lower),
        lower.nan_to_num(0),
    )
    step = max(1, CHUNK_CELLS // max(len(lower), *rbm.sizes))
    for index in torch.arange(len(above), device=lower.device).split(step):
        h = rbm.layers[1].listed(index).to(lower)
        field, prior = _down(rbm, h), above[index] + rbm.layers[1].log_measure(h).sum(1)
        terms = lower @ field.T + prior - seen @ rbm.layers[0].log_partition(field).T
        total = total.logaddexp(terms.logsumexp(1))
    return total


def _first_hidden_table(rbms: Sequence[Energy]) -> Tensor:
    """Return log p*(h) for every state of the first hidden layer, working down from the top."""
    table = None
    for rbm in reversed(rbms[1:]):
        units, step = rbm.layers[0], max(1, CHUNK_CELLS // sum(rbm.sizes))
        require_memory(24 * units.count, "An exact sum", APPROXIMATE)
        pieces = torch.arange(units.count, device=rbm.like.device).split(step)
        states = (units.listed(index).to(rbm.like) for index in pieces)
        table = torch.cat(
            [-rbm.free_energy(x) if table is None else _marginal(rbm, x, table) for x in states]
        )
    assert table is not None
    return table


def _summed(rbms: Sequence[Energy], table: Tensor, rows: Rows) -> tuple[Tensor, float, str]:
    chunks = (rows.take(chunk, table) for chunk in rows.slices(1024))
    return torch.cat([_marginal(rbms[0], v, table) for v in chunks]), 0.0, "exact"


def importance_weights(
    rbms: Sequence[Energy], v: Tensor, draws: int, generator: torch.Generator
) -> Tensor:
    """Return log p*(v, h) - log q(h | v) for draws of the upward pass, as (rows, draws)."""
    x, total = v[:, None], wide(v.new_zeros(()))
    for rbm in rbms[:-1]:
        field = _up(rbm, x)
        h = rbm.layers[1].sample(field.expand(-1, draws, -1), generator)
        log_p = _log_conditional(rbm, 0, x, _down(rbm, h))
        x, total = h, total + wide(log_p) - wide(_log_conditional(rbm, 1, h, field))
    return total - wide(rbms[-1].free_energy(x))


def _sampled(
    rbms: Sequence[Energy],
    bound: bool,
    generator: torch.Generator,
    progress: bool | None,
    rows: Rows,
) -> tuple[Tensor, float, str]:
    """Return each row's mean log weight or log mean weight, and the error of their average."""
    draws = max(_BOUND_DRAWS if bound else _IMPORTANCE_DRAWS, min(4096, _FEW_ROWS // len(rows)))
    values, variance, between_halves = [], 0.0, 0.0
    with bar(progress, "Scoring rows", len(rows), "rows") as shown:
        for chunk in rows.slices(draws * max(max(rbm.sizes) for rbm in rbms)):
            log_weights = importance_weights(rbms, rows.take(chunk, rbms[0].like), draws, generator)
            if bound:
                values.append(log_weights.mean(1))
                variance += float(log_weights.var(1).sum()) / draws
            else:
                run = Weights(log_weights)
                values.append(run.log_mean)
                variance += float(run.stderr.square().sum())
                # Very uneven weights hide their own variance, but show it between two halves.
                first, second = (Weights(half).log_mean for half in log_weights.chunk(2, 1))
                between_halves += float((first - second).square().sum()) / 4
            shown.update(len(log_weights))
    error = math.sqrt(max(variance, between_halves)) / len(rows)
    return torch.cat(values), error, "estimated bound"


def log_likelihood(
    model: Model,
    rows: Rows,
    method: str,
    top: Scorer,
    effort: Effort,
    generator: torch.Generator,
    progress: bool | None,
) -> Estimate:
    """Score a DBN, given a scorer of its top RBM."""
    rbms = energies(model.machines)
    cost = _exact_cost(rbms, len(rows))
    if method == "exact" and max(cost, exact.cost(rbms[-1])) > exact.LIMIT:
        raise refusal(
            "An exact sum over this DBN's hidden layers would visit too many states.", APPROXIMATE
        )
    log_z = top.log_partition(method if method in {"exact", "ais"} else "auto")
    states = rows.spread(32, rbms[0].like)
    for rbm in rbms[:-1]:
        states = rbm.layers[1].sample(_up(rbm, states), generator)
    top.cross_check(Encoded(states, Schema(rbms[-1].layers[0])), log_z)
    if method == "exact" or (method == "auto" and cost <= effort.exact_cost):
        rbms = [rbm.to(torch.float64) for rbm in rbms]
        numerators = partial(_summed, rbms, _first_hidden_table(rbms))
    else:
        numerators = partial(_sampled, rbms, method in {"auto", "bound"}, generator, progress)
    found = likelihood(rows, *joined(rows, numerators), log_z)
    return replace(found, reliable=found.reliable and not top.doubts)

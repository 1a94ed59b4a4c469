"""The pseudo-log-likelihood of rows: Σᵢ log p(vᵢ | the other observed cells), over observed i."""

import math
import zlib
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from harmonium._backends.base import Engine
from harmonium._data.rows import CHUNK_CELLS, Rows
from harmonium._inference import missing_cells
from harmonium._inference.flips import Flips, is_binary
from harmonium._models.energy import Energy
from harmonium._sampling.starts import completed

_CHAINS = 64  # for each row that is not enumerated
_ROW_COST = 1 << 21  # up to which a row's score is exact
_PRODUCTS = 32  # of a matrix product, that cost as much as one unit in one enumerated state


def log_conditionals(energy: Energy, engine: Engine, v: Tensor) -> Tensor:
    """Return the score of each complete row. ``energy`` and ``v`` are in float64."""
    return _terms(energy, engine, v).sum(1)


def with_missing(energy: Energy, engine: Engine, rows: Rows) -> tuple[Tensor, float | None]:
    """Return the scores of rows that all have gaps, and the error of their sum; None if exact."""
    like, left = energy.like, np.ones(len(rows), bool)
    scores = like.new_empty(len(rows))
    # Each state of each unit takes one sum, and a product with the weights.
    sums = sum(site.count for site in energy.layers[0].sites)
    budget = _ROW_COST // sums - sum(W.numel() for W in energy.weights.values()) // _PRODUCTS
    if budget > 0:
        enumeration, step = _Enumeration(energy), max(1, CHUNK_CELLS // sums // sum(energy.sizes))
        for group in missing_cells.patterns(rows.missing()):
            if missing_cells.row_cost(energy, rows.take(group[:1], like)[0]) <= budget:
                for index in np.split(group, range(step, len(group), step)):
                    scores[index], left[index] = enumeration.scores(rows.take(index, like)), False
    errors: defaultdict[float, float] = defaultdict(float)
    for row in np.flatnonzero(left):
        score, error = _sampled(energy, engine, rows.take(slice(row, row + 1), like)[0])
        scores[row] = score
        errors[score] += error  # equal rows err alike
    return scores, math.hypot(*errors.values()) if errors else None


def _terms(energy: Energy, engine: Engine, v: Tensor) -> Tensor:
    """Return log p(vᵢ | the rest), spread over the slots."""
    if is_binary(energy):
        return logsigmoid(-Flips(engine.energy, v.to(engine.energy.like), engine.name).gains.to(v))
    field = energy.field(0, [v])
    return v * field - energy.layers[0].log_partition(field)


class _Enumeration:
    """Exact scores: each is the weight of the observed cells, over its sum across one of them."""

    def __init__(self, energy: Energy) -> None:
        units, like = energy.layers[0], energy.like
        counts = np.array([site.count for site in units.sites])
        self._energy, self._unit = energy, units.slots.unit
        # The states of each unit, padded to one length. A unit with none to list is summed out.
        self._listed = counts > 1
        index = torch.arange(int(counts.max()), device=like.device)
        self._states = torch.cat([site.listed(index % site.count) for site in units.sites], 1)
        self._owner, self._state = np.nonzero(np.arange(len(index)) < counts[:, None])

    def scores(self, v: Tensor) -> Tensor:
        """Score rows that have their NaN in the same cells."""
        energy, seen = self._energy, np.unique(self._unit[~v[0].isnan().cpu().numpy()])
        total = len(seen) * missing_cells.log_sum(energy, v)
        for unit in seen[~self._listed[seen]]:
            slots = v.new_tensor(self._unit == unit).bool()
            total -= missing_cells.log_sum(energy, v.masked_fill(slots, torch.nan))
        if len(listed := seen[self._listed[seen]]):
            kept = np.isin(self._owner, listed)
            owner, state = self._owner[kept], self._state[kept]
            slots = v.new_tensor(owner[:, None] == self._unit).bool()
            others = self._states[state].to(v).where(slots, v[:, None]).flatten(0, 1)
            weights = v.new_full((len(v), len(listed), len(self._states)), -torch.inf)
            found = missing_cells.log_sum(energy, others).view(len(v), -1)
            found += (energy.layers[0].log_measure(self._states[state].to(v)) * slots).sum(1)
            weights[:, np.searchsorted(listed, owner), state] = found
            total -= weights.logsumexp(2).sum(1)
        return total


def _sampled(energy: Energy, engine: Engine, row: Tensor) -> tuple[float, float]:
    """Return one row's score and its standard error, from chains that the row itself seeds.

    1 / p(vᵢ | the other observed cells) is the mean of 1 / p(vᵢ | all others) over the gaps'
    posterior. Mean field would let a cell predict itself through the gaps, and score far too high.
    """
    like, held = engine.energy.like, ~row.isnan()
    content = row.nan_to_num(torch.pi).add(0.0).cpu().numpy().tobytes()  # one NaN, and one zero
    generator = torch.Generator(like.device).manual_seed(zlib.crc32(content))
    drawn = completed(engine, row.to(like).repeat(_CHAINS, 1), generator)[0].to(row)
    terms = _terms(energy, engine, row.where(held, drawn))
    unit = torch.tensor(energy.layers[0].slots.unit, device=row.device)
    surprises = row.new_zeros(_CHAINS, energy.layers[0].n).index_add_(1, unit, -terms)
    surprises = surprises[:, unit[held].unique()]
    score = (math.log(_CHAINS) - surprises.logsumexp(0)).sum()
    return float(score), float(surprises.softmax(0).sum(1).std()) * math.sqrt(_CHAINS)

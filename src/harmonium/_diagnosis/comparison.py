"""Whether a model's draws differ from rows of data by more than chance.

Counts are compared by likelihood ratio (G) tests, which stay valid for rare events where a normal
approximation would not. A difference must also be large enough to matter. The data may have NaN.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from harmonium._units.base import Units

LEAST_GAP = 0.1  # in standard deviations, correlations or shares
_FALSE_ALARMS = 1e-4  # the chance that noise passes one family of tests
_PAIRED = 1024  # features


class Features:
    """What is compared of a layer: a 0 or 1 for each slot of two values, and other quantities."""

    def __init__(self, units: Units) -> None:
        slots, self.slots = units.slots, np.flatnonzero(~units.slots.precision)
        self.column, self.level, self.real, self._low, self._high = (
            torch.from_numpy(each[self.slots])
            for each in (slots.unit, slots.level, ~slots.two_valued, slots.low, slots.high)
        )
        self.two_state = (self.level < 0) & ~self.real
        self.shifted = ~self.real & ((self._low != 0) | (self._high != 1))

    def of(self, states: Tensor) -> Tensor:
        x = states[:, self.slots] if self.real.any() else states
        if not self.shifted.any():
            return x
        return torch.where(self.shifted, (x - self._low) / (self._high - self._low), x)


def limit(tests: int) -> float:
    """Return the G that none of these tests reaches by chance: P(G > t) is about exp(-t / 2)."""
    return 2 * math.log(max(1, tests) / _FALSE_ALARMS)


def association(both: Tensor, first: Tensor, second: Tensor, n: Tensor) -> Tensor:
    """Return G for two events being independent, from how often they happened in ``n`` cases."""
    cells = both, first - both, second - both, n - first - second + both
    margins = first, n - first, second, n - second
    return 2 * (sum((x.xlogy(x) for x in cells), n.xlogy(n)) - sum(x.xlogy(x) for x in margins))


def _shift(a: Tensor, b: Tensor) -> Tensor:
    """Return what stands for G where two samples of real values may have the same mean.

    It is Chernoff's bound for rows that are dealt at random to the two, so it allows for any tails.
    """
    x = torch.cat([a, b]).double()
    share, x = _counts(a) / _counts(x), (x - x.nanmean(0)).nan_to_num(0)
    total = x[: len(a)].sum(0)
    normal = total / (share * (1 - share) * x.square().sum(0))  # the best tilt for normal values
    bounds = [
        tilt * total - (softplus(tilt * x + share.logit()) + (1 - share).log()).sum(0)
        for tilt in (normal * factor for factor in (2, 1, 1 / 2, 1 / 4, 1 / 16))
    ]
    return 2 * torch.stack(bounds).amax(0).nan_to_num(0)


def _counts(x: Tensor) -> Tensor:
    return len(x) - x.isnan().sum(0, dtype=torch.int32).double()


def deviation(x: Tensor) -> Tensor:
    """Return the standard deviation of each column's observed cells."""
    return (x - x.nanmean(0)).square().nanmean(0).sqrt()


def missing_as_in(x: Tensor, other: Tensor) -> Tensor:
    """Return rows that also lack the cells that the ``other`` rows lack, taken in turn."""
    return x.masked_fill(other.isnan()[torch.arange(len(x)) % len(other)], torch.nan)


class Differences(NamedTuple):
    """Some statistics, on the data and on the draws."""

    tested: int = 0  # columns, or pairs of them
    wrong: int = 0  # how many differ beyond doubt
    worst: tuple[int, ...] = ()  # the features of the clearest difference
    values: tuple[float, float] = 0.0, 0.0  # and its two values
    error: float = 0.0  # the root mean square of the differences
    noise: float = 0.0  # what chance alone would make of that


def _differences(
    values: tuple[Tensor, Tensor],
    variance: Tensor,
    evidence: Tensor,
    tests: Tensor,
    columns: Tensor,
    scale: Tensor | float = 1.0,
) -> Differences:
    """Summarise ``tests``: rows of features, which belong to numbered ``columns`` or pairs.

    ``evidence`` is G, or zero where a difference is too small to matter.
    """
    difference = (values[0] - values[1]) / scale
    if not (seen := ~difference.isnan()).any():
        return Differences()
    evidence = evidence.where(seen, -torch.inf)
    worst = evidence.argmax()
    return Differences(
        tested=len(columns[seen].unique_consecutive()),
        wrong=len(columns[evidence > limit(len(evidence))].unique_consecutive()),
        worst=tuple(tests[worst].tolist()),
        values=(float(values[0][worst]), float(values[1][worst])),
        error=float(difference[seen].square().mean().sqrt()),
        noise=float(variance[seen].mean().sqrt()),
    )


def means(features: Features, data: Tensor, draws: Tensor) -> Differences:
    """Compare the mean of each feature. Errors in real ones are in standard deviations."""
    n, m, a, b = _counts(data), _counts(draws), data.nansum(0).double(), draws.nansum(0).double()
    variance = (a + b) * (n + m - a - b) / (n + m) ** 2
    evidence, scale, real = association(a, a + b, n, n + m), torch.ones_like(a), features.real
    least = LEAST_GAP * variance.sqrt()
    if real.any():
        spread = deviation(torch.cat([data[:, real], draws[:, real]]).double())
        scale[real] = spread.clamp(min=1)  # the model's own scale serves for a constant column
        variance[real], least[real] = (spread / scale[real]) ** 2, LEAST_GAP * scale[real]
        evidence[real] = _shift(data[:, real], draws[:, real])
    evidence *= (a / n - b / m).abs() > least
    tests = torch.arange(len(a))[:, None]
    return _differences(
        (a / n, b / m), variance * (1 / n + 1 / m), evidence, tests, features.column, scale
    )


def spreads(features: Features, data: Tensor, draws: Tensor) -> Differences:
    """Compare the standard deviation of each real feature that varies in the data."""
    real = features.real.nonzero()[:, 0]
    a, b = data[:, real].double(), draws[:, real].double()
    centre, values = torch.cat([a, b]).nanmean(0), (deviation(a), deviation(b))
    matters = ((values[0] - values[1]).abs() > LEAST_GAP * values[0]) & (values[0] > 0)
    evidence = _shift((a - centre).square(), (b - centre).square()) * matters
    return _differences(values, torch.zeros_like(evidence), evidence, real[:, None], real)


def totals(data: Tensor, draws: Tensor) -> Differences:
    """Compare the number of ones in a row, which shows an error that is spread over all columns."""
    centre, usual = (data.nansum(0) + draws.sum(0)) / (_counts(data) + len(draws)), data.nansum(1)
    a, b = (
        (x - centre.to(x)).nansum(1, keepdim=True).double()
        for x in (data, missing_as_in(draws, data))
    )
    gap = float(b.mean() - a.mean())
    matters = abs(gap) > LEAST_GAP * float(torch.cat([a, b]).std())
    wrong = matters and float(_shift(a, b)) > limit(1)
    return Differences(1, wrong, (), (float(usual.mean()), float(usual.mean()) + gap))


def _pair_sums(x: Tensor, i: Tensor, j: Tensor) -> Tensor:
    """Return Σxy, Σx, Σy, Σ1, Σx² and Σy² over the rows that have both features of each pair."""
    seen, x = ~x.isnan(), x.nan_to_num(0).double()
    if seen.all():
        count = x.new_full(i.shape, len(x))
        sums, squares = (y.sum(0)[:, None].expand(-1, x.shape[1]) for y in (x, x.square()))
    else:
        mask = seen.double()
        count, sums, squares = (mask.T @ mask)[i, j], x.T @ mask, x.square().T @ mask
    return torch.stack(
        [(x.T @ x)[i, j], sums[i, j], sums[j, i], count, squares[i, j], squares[j, i]]
    )


def _pearson(sums: Tensor) -> tuple[Tensor, Tensor]:
    """Return each correlation, and its variance as for independent columns."""
    xy, x, y, _, xx, yy = sums / sums[3]
    varies = (xx - x * x > 1e-12 * xx) & (yy - y * y > 1e-12 * yy)
    r = (xy - x * y) / ((xx - x * x) * (yy - y * y)).sqrt()
    # A constant column has a correlation of exactly zero; a pair that is never seen has none.
    return r.where(varies | (sums[3] == 0), 0), varies / sums[3]


def correlations(features: Features, data: Tensor, draws: Tensor) -> Differences:
    """Compare the correlation of each two features, among those that vary most in the data."""
    share = data.nanmean(0)
    variance = torch.where(features.real, 1, share * (1 - share)).nan_to_num(-1)
    kept = variance.argsort(descending=True, stable=True)[:_PAIRED].sort()[0]
    pairs, column = torch.triu_indices(len(kept), len(kept), 1), features.column[kept]
    columns = column[pairs[0]] * len(variance) + column[pairs[1]]
    order = columns.argsort(stable=True)
    order = order[(column[pairs[0]] != column[pairs[1]])[order]]
    (i, j), data, draws = pairs[:, order], data[:, kept], draws[:, kept]
    a, b = _pair_sums(data, i, j), _pair_sums(draws, i, j)
    (r, noise), (s, more_noise) = _pearson(a), _pearson(b)
    if (real := features.real[kept]).any():
        # Whether a real value is above the median is an event, whatever the tails are.
        median = torch.cat([data, draws]).nanmedian(0).values
        a, b = (
            _pair_sums(torch.where(real & ~x.isnan(), x > median, x), i, j) for x in (data, draws)
        )
    # G for the pair's whole table, less that for each of its columns: wrong means do not count.
    evidence = association(*a[:4]) + association(*b[:4]) - association(*(a + b)[:4])
    evidence *= (r - s).abs() > LEAST_GAP
    tests = torch.stack([kept[i], kept[j]], 1)
    return _differences((r, s), noise + more_noise, evidence, tests, columns[order])


def selective(data: Tensor) -> bool:
    """Return whether a cell's being missing goes with the values of the others in its row."""
    missing = data.isnan()
    if not missing.any():
        return False
    missing = missing[
        :, missing.float().var(0, correction=0).argsort(descending=True)[:_PAIRED]
    ].float()
    missing, x = missing - missing.mean(0), (data - data.nanmean(0)).nan_to_num(0)
    evidence = (missing.T @ x).square() / (missing.square().T @ x.square())
    return bool(((evidence > limit(evidence.numel())) & (deviation(data) > 1e-4)).any())

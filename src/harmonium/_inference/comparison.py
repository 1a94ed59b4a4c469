"""Whether a model's draws differ from rows of data by more than chance.

Counts are compared by likelihood ratio (G) tests, which stay valid for rare events where a normal
approximation would not. A difference must also be large enough to matter.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_FALSE_ALARMS = 1e-4  # the chance that noise passes one family of tests
_LEAST_GAP = 0.1  # in standard deviations, correlations or shares
_PAIRED_COLUMNS = 1024
_QUERIES = 1024  # rows that stand in for new ones
_CLOSER = 3  # a copy is over this many times closer to its original than to any other row


def _limit(tests: int) -> float:
    """Return the G that none of these tests reaches by chance: P(G > t) is about exp(-t / 2)."""
    return 2 * math.log(max(1, tests) / _FALSE_ALARMS)


def _association(both: Tensor, first: Tensor, second: Tensor | int, n: int) -> Tensor:
    """Return G for two events being independent, from how often they happened in ``n`` cases."""
    other = torch.as_tensor(second).to(both)
    cells = both, first - both, other - both, n - first - other + both
    margins = first, n - first, other, n - other
    total = both.new_tensor(n * math.log(n))
    return 2 * (sum((x.xlogy(x) for x in cells), total) - sum(x.xlogy(x) for x in margins))


class Gaps(NamedTuple):
    """Some statistics, on the data and on the draws."""

    error: float  # the root mean square of the differences
    noise: float  # what chance alone would make of that
    tested: int
    wrong: int  # how many differ beyond doubt
    worst: tuple[int, ...]  # the columns of the clearest of those
    values: tuple[float, float]  # and its two values


def _gaps(
    values: tuple[Tensor, Tensor], variance: Tensor, evidence: Tensor, columns: Tensor
) -> Gaps:
    """Summarise the tests; ``evidence`` is G, or zero where a difference is too small to matter."""
    if not len(evidence):
        return Gaps(0.0, 0.0, 0, 0, (), (0.0, 0.0))
    worst = evidence.argmax()
    return Gaps(
        error=float((values[0] - values[1]).square().mean().sqrt()),
        noise=float(variance.mean().sqrt()),
        tested=len(evidence),
        wrong=int((evidence > _limit(len(evidence))).sum()),
        worst=tuple(columns[worst].tolist()),
        values=(float(values[0][worst]), float(values[1][worst])),
    )


def means(data: Tensor, draws: Tensor) -> Gaps:
    """Compare the mean of each column."""
    n, m, a, b = len(data), len(draws), data.sum(0).double(), draws.sum(0).double()
    variance = (a + b) * (n + m - a - b) / (n + m) ** 2
    matters = (a / n - b / m).abs() > _LEAST_GAP * variance.sqrt()
    evidence = _association(a, a + b, n, n + m) * matters
    return _gaps(
        (a / n, b / m), variance * (1 / n + 1 / m), evidence, torch.arange(len(a))[:, None]
    )


def activity(data: Tensor, draws: Tensor) -> Gaps:
    """Compare the number of ones in a row, which shows an error that is spread over all columns."""
    a, b = data.sum(1).double(), draws.sum(1).double()
    gap, variance = a.mean() - b.mean(), torch.cat([a, b]).var()[None]
    noise = variance * (1 / len(a) + 1 / len(b))
    evidence = torch.where(gap.abs() > _LEAST_GAP * variance.sqrt(), gap**2 / noise, 0)
    return _gaps((a.mean()[None], b.mean()[None]), noise, evidence, torch.empty(1, 0))


def correlations(data: Tensor, draws: Tensor) -> Gaps:
    """Compare the correlation of each two columns, among those that vary most in the data."""
    share = data.mean(0)
    kept = (share * (1 - share)).argsort(descending=True, stable=True)[:_PAIRED_COLUMNS].sort()[0]
    i, j = torch.triu_indices(len(kept), len(kept), 1)
    n, m = len(data), len(draws)
    a, b = (x.T @ x for x in (data[:, kept].double(), draws[:, kept].double()))

    def counts(products: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return products[i, j], products[i, i], products[j, j]

    def varies(products: Tensor, rows: int) -> Tensor:
        column = (products.diagonal() > 0) & (products.diagonal() < rows)
        return (column[i] & column[j]).double()

    def pearson(both: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return (both - x * y) / (x * (1 - x) * y * (1 - y)).sqrt().clamp(min=1e-12)

    values = pearson(*counts(a / n)), pearson(*counts(b / m))
    # G for the pair's whole table, less that for each of its columns: wrong means do not count.
    evidence = _association(*counts(a), n) + _association(*counts(b), m)
    evidence -= _association(*counts(a + b), n + m)
    evidence *= (values[0] - values[1]).abs() > _LEAST_GAP
    # As for independent columns; one that is constant has a correlation of exactly zero.
    variance = varies(a, n) / n + varies(b, m) / m
    return _gaps(values, variance, evidence, torch.stack([kept[i], kept[j]], 1))


class Copies(NamedTuple):
    drawn: float  # the share of the draws that copy a row
    natural: float  # the share of new rows of data that seem to
    excessive: bool


def _copied(rows: Tensor, originals: Tensor, itself: Tensor | None = None) -> int:
    """Count the rows that are far closer to one of the distinct ``originals`` than to the rest.

    ``itself`` marks the originals that each row may not be compared with.
    """
    count, ones = 0, originals.sum(1)
    for first in range(0, len(rows), _QUERIES):
        x = rows[first : first + _QUERIES]
        distances = torch.addmm(x.sum(1, keepdim=True) + ones, x, originals.T, alpha=-2)
        if itself is not None:
            distances.masked_fill_(itself[first : first + _QUERIES], torch.inf)
        # Where there is no second original, a row of coin flips stands in for it.
        far = distances.new_full((len(x), 2), x.shape[1] / 2)
        nearest, second = torch.cat([distances, far], 1).topk(2, largest=False).values.T
        count += int((_CLOSER * nearest < second).sum())
    return count


def copies(data: Tensor, draws: Tensor, held_out: Tensor | None) -> Copies:
    """Compare how often the draws repeat rows of ``data``, nearly or exactly, with new rows.

    Without rows that were ``held_out``, rows of the data are left out one at a time.
    """
    originals, which, repeats = data.unique(dim=0, return_inverse=True, return_counts=True)
    new, itself = (data if held_out is None else held_out)[:_QUERIES], None
    if held_out is None:
        itself = (which[:_QUERIES, None] == torch.arange(len(originals))) & (repeats == 1)
    a, b = _copied(draws, originals), _copied(new, originals, itself)
    n, m = len(draws), len(new)
    counts = torch.tensor([a, a + b], dtype=torch.float64)
    evidence = _association(counts[0], counts[1], n, n + m)
    return Copies(a / n, b / m, a / n - b / m > _LEAST_GAP and float(evidence) > _limit(1))

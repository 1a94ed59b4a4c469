"""Whether a model's draws repeat its training rows more often than new rows would."""

from typing import NamedTuple

import torch
from torch import Tensor

from harmonium._diagnosis.comparison import (
    LEAST_GAP,
    Features,
    association,
    deviation,
    limit,
    missing_as_in,
)

_QUERIES = 1024  # rows that stand in for new ones
_CLOSER = 3  # a copy is over this many times closer to its original than to any other row


class Copies(NamedTuple):
    drawn: float  # the share of the draws that copy a row
    natural: float  # the share of new rows of data that seem to
    excessive: bool


def _distances(features: Features, x: Tensor, y: Tensor) -> Tensor:
    """Return the squared distance of each two rows, per column that both have."""
    weights = torch.where(features.level < 0, 1.0, 0.5)  # a change of category moves two features
    firsts = features.level <= 0
    if not (x.isnan().any() or y.isnan().any()):
        squares = (x.square() @ weights)[:, None] + y.square() @ weights
        return (
            torch.addmm(squares, x * weights, y.T, alpha=-2).clamp_(min=0).double() / firsts.sum()
        )
    has_x, has_y, x, y = (
        1 - x.isnan().float(),
        1 - y.isnan().float(),
        x.nan_to_num(),
        y.nan_to_num(),
    )
    total = (x.square() * weights) @ has_y.T + (has_x * weights) @ y.square().T
    total = total.addmm_(x * weights, y.T, alpha=-2).clamp_(min=0).double()
    return (total / ((has_x * firsts) @ has_y.T)).nan_to_num_(torch.inf)


def _copied(features: Features, rows: Tensor, originals: Tensor, itself: Tensor | None) -> int:
    """Count the rows that are far closer to one of the distinct ``originals`` than to the rest.

    ``itself`` marks the originals that each row may not be compared with.
    """
    count = 0
    for first in range(0, len(rows), _QUERIES):
        distances = _distances(features, rows[first : first + _QUERIES], originals)
        if itself is not None:
            distances.masked_fill_(itself[first : first + _QUERIES], torch.inf)
        # Where there is no second original, a row of coin flips stands in for it.
        far = distances.new_full((len(distances), 2), 1 / 2)
        nearest, second = torch.cat([distances, far], 1).topk(2, largest=False).values.T
        count += int((_CLOSER * nearest < second * (1 - 1e-9)).sum())
    return count


def copies(features: Features, data: Tensor, draws: Tensor, held_out: Tensor | None) -> Copies:
    """Compare how often the draws repeat rows of ``data``, nearly or exactly, with new rows.

    Without rows that were ``held_out``, rows of the data are left out one at a time.
    """
    cells = (~data.isnan() & (features.level <= 0)).sum(1, dtype=torch.int32)
    # A row that is half empty is near to too many others.
    data = data[(2 * cells > cells.median()) | (cells == cells.max())]
    new = (data if held_out is None else held_out)[:_QUERIES]
    if features.real.any():
        # At a standard deviation of ½, two strangers are as far apart as two coin flips.
        centre, spread = data.nanmean(0) * features.real, deviation(data)
        scale = torch.where(features.real, 2 * spread.where(spread > 1e-4, torch.inf), 1)
        data, draws, new = ((x - centre) / scale for x in (data, draws, new))
    marked = data.nan_to_num(torch.inf)  # NaN equals nothing
    originals, which, repeats = marked.unique(dim=0, return_inverse=True, return_counts=True)
    originals, itself = originals.masked_fill_(originals.isinf(), torch.nan), None
    if held_out is None:
        itself = (which[:_QUERIES, None] == torch.arange(len(originals))) & (repeats == 1)
    a = _copied(features, missing_as_in(draws, new), originals, None)
    b, n, m = _copied(features, new, originals, itself), len(draws), len(new)
    evidence = float(association(*torch.tensor([a, a + b, n, n + m], dtype=torch.float64)))
    return Copies(a / n, b / m, a / n - b / m > LEAST_GAP and evidence > limit(1))

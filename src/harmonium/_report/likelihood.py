"""The model's log-likelihood beside that of independent columns, on the same rows and cells."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

import harmonium as hm
from harmonium._data.rows import Array, Rows
from harmonium._inference.estimate import Estimate
from harmonium._models.base import Model
from harmonium._report.subset import LIKE, some_rows

_MOST_ROWS = 10_000
_MOST_SAMPLED, _FEWEST_SAMPLED = 2000, 128  # where each row needs chains or draws of its own
_SAMPLED_WORK = 1 << 26  # rows × couplings
_SAME = 1e-6  # means, as float32 stores them
_CONSTANT = 1e-9  # a variance, in the standardised units
_SMOOTHINGS = 10.0 ** -np.arange(1, 6.5, 0.5)


@dataclass(frozen=True)
class Score:
    model: Estimate
    baseline: Estimate
    gain: float
    gain_stderr: float  # from the sampling and from the choice of rows; infinite for one row
    rows: int
    stored: bool  # whether the baseline has the means of the model's own training rows
    trained: bool  # whether the scored rows have those very means, and so are those rows
    # Where columns are real: the gain over the same cells in shuffled rows, and its error.
    dependence: tuple[float, float] | None = None

    @property
    def digits(self) -> int:
        """How many decimals the figures deserve."""
        if not 0 < self.gain_stderr < math.inf:
            return 3
        return min(4, max(0, 1 - math.floor(math.log10(self.gain_stderr))))

    @property
    def shown_gain(self) -> float:
        """The difference of the two figures as they are printed, so that it can be checked."""
        return round(self.model.value, self.digits) - round(self.baseline.value, self.digits)


def _independent(rows: Rows, mean: Tensor, bias: Tensor) -> NDArray[np.float64]:
    """Score the observed cells of each row, as independent columns with this mean.

    The number of rows behind the mean may be unknown, so it gets the smoothing that scores best.
    That errs in favour of the baseline. A constant real column could have any density, so it gets
    the variance in the model's visible ``bias``.
    """
    units = rows.schema.units
    v = rows.take(slice(None), LIKE)
    seen, v = ~v.isnan(), v.nan_to_num(0)
    mean = mean.to(v).where(~mean.isnan(), units.mean(units.rest(v)))
    squares = torch.from_numpy(np.flatnonzero(units.slots.precision))
    still = squares[mean[squares] - mean[squares - 1].square() < _CONSTANT]
    mean[still] = mean[still - 1].square() - 0.5 / bias.detach().cpu().to(v)[still]
    totals, counts = v.sum(0), seen.sum(0).to(v)
    field = max(
        (units.field_for(mean, float(smoothing)) for smoothing in _SMOOTHINGS),
        key=lambda field: float(totals @ field - counts @ units.log_partition(field)),
    )
    return (v @ field - seen.to(v) @ units.log_partition(field) + rows.log_measure()).numpy()


def _affordable(model: Model, rows: Rows) -> int:
    if not model.directed and model.machines[0].as_energy().factorises and not rows.has_missing:
        return _MOST_ROWS
    work = sum(values.numel() for values in model.parameters())
    return int(np.clip(_SAMPLED_WORK // work, _FEWEST_SAMPLED, _MOST_SAMPLED))


def _stderr(values: NDArray[np.float64]) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.inf


def _shuffled(rows: Rows, random: np.random.Generator) -> Array:
    """Return rows with the same gaps, in which each column's other cells have changed places."""
    order = np.tile(np.arange(len(rows))[:, None], rows.width)
    for column, seen in zip(order.T, ~np.isnan(rows.values(slice(None))).T, strict=True):
        column[seen] = random.permutation(column[seen])
    source, names = rows.source, rows.columns
    if not isinstance(source, pd.DataFrame):
        cells = source.toarray() if scipy.sparse.issparse(source) else np.asarray(source)
        return np.take_along_axis(cells, order, 0)
    titles = list(map(str, source.columns))
    places = map(titles.index, names) if names and {*names} <= {*titles} else range(rows.width)
    frame = source.copy()
    for place, column in zip(places, order.T, strict=True):
        frame.isetitem(place, source.iloc[column, place].array)
    return frame


def score(
    model: Model,
    data: Rows,
    scored: Rows,
    weights: NDArray[np.float64] | None,
    seed: int,
    backend: str,
) -> Score:
    """Score some of the ``scored`` rows. Where a model stores no means, ``data`` gives them.

    The ``weights`` of the scored rows serve only to recognise the training rows.
    """
    X = some_rows(scored, _affordable(model, scored), np.random.default_rng(seed))
    bottom = model.machines[0]
    stored = bottom.known_moments()
    base = data.source if model.machines[-1].known_moments() is None else None
    estimate = hm.log_likelihood(model, X, base=base, seed=seed, backend=backend)
    mean = stored[0].cpu().to(LIKE) if stored else data.mean()
    rows, ours = model.encode(X, missing=True), np.asarray(estimate.per_row, np.float64)
    each = _independent(rows, mean, bottom.like)
    gains, dependence = ours - each, None
    # A model beats a normal baseline by learning that a column is skewed, and nothing more.
    if not rows.schema.units.slots.two_valued.all() and rows.width > 1:
        apart = _shuffled(rows, np.random.default_rng(seed))
        theirs = hm.log_likelihood(model, apart, base=base, seed=seed, backend=backend).per_row
        dependence = float((ours - theirs).mean()), _stderr(ours - theirs)
    return Score(
        model=estimate,
        baseline=Estimate(value=float(each.mean()), per_row=each, row_stderr=_stderr(each)),
        gain=float(gains.mean()),
        gain_stderr=math.hypot(_stderr(gains), estimate.stderr),
        rows=len(each),
        stored=stored is not None,
        trained=bool(stored) and not ((scored.mean(weights) - mean).abs() > _SAME).any(),
        dependence=dependence,
    )

"""A visitor's own model: its dreams, a row to edit, and the completions of that row."""

import math
import re
import sys
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import harmonium as hm
from harmonium._data.labels import levels, restored
from harmonium._lab.experiments.library import Opened
from harmonium._lab.experiments.tiny import Floats, new_seed
from harmonium._models.dbn import Model, undirected

CHAINS, DRAWS = 24, 6
SWEEPS = 300  # of a fresh chain
STRIDE = 5  # sweeps between two frames of a dream
_LEAST_SIDE = 3


class Pixels(NamedTuple):
    """The side of a model's pictures, and each column's value for paper and for ink."""

    side: int
    paper: Floats
    ink: Floats

    def shades(self, rows: Floats) -> Floats:
        """Return square pictures, with 0 for paper and 1 for ink."""
        return ((rows - self.paper) / (self.ink - self.paper)).reshape(-1, self.side, self.side)


def _labelled(model: Model, *kinds: type) -> list[bool]:
    """Return which columns have labels of these kinds."""
    return [any(isinstance(x, kinds) for x in c.labels or ()) for c in model._schema.columns]


def _pixels(model: Model, rows: Floats) -> Pixels | None:
    """Return the pixels, if the columns are alike and make a square of two-state or real units."""
    units, side = model.layers[0], math.isqrt(model.layers[0].n)
    alike = len({re.sub(r"\d+", "", name) for name in model.columns or ()}) <= 1
    if side**2 != units.n or side < _LEAST_SIDE or not alike or any(_labelled(model, str)):
        return None
    if isinstance(units, hm.Gaussian):
        low, high = np.quantile(rows, [0.01, 0.99])
        return Pixels(side, np.full(units.n, low), np.full(units.n, max(high, low + 1e-6)))
    if isinstance(units, hm.Bernoulli | hm.Spin):
        ends = [column.labels or levels(units.sites[0]) for column in model._schema.columns]
        return Pixels(side, *np.array(ends, float).T)
    return None


class Comparison(NamedTuple):
    """The means of each hidden layer, found in two ways, and the bound that each way reaches."""

    upward: list[Floats]
    settled: list[Floats]
    bounds: tuple[float, float]
    passes: int


def _compared(model: Model, row: Any) -> Comparison:
    # A layer at zero sends nothing down.
    states = [row, *(np.zeros((1, units.n)) for units in model.layers[1:])]
    for layer in range(1, len(states)):
        states[layer] = model.conditional_mean(layer, states)
    means, bounds = hm.mean_field(model, row, start=states[1:])
    upward, settled = ([mean[0] for mean in each] for each in (states[1:], means))
    return Comparison(upward, settled, (bounds[0, 0], bounds[-1, 0]), len(bounds) - 1)


class Studio:
    """Rows are numbers, as `trajectory` gives them, with NaN in the erased cells.

    Attributes
    ----------
    pixels : Pixels or None
        None if the rows are better shown as a table.
    refusal : str or None
        Why the model cannot complete a row.
    expected : array or None
        The mean shade of each pixel, given those that are not erased.
    """

    def __init__(self, opened: Opened, seed: int | None = None) -> None:
        self.name, self.model = opened
        self._rng, self._taken = np.random.default_rng(seed), 0
        self.columns = self.model.columns or [f"x{i + 1}" for i in range(self.model.layers[0].n)]
        self.wake()
        self.dream(SWEEPS // STRIDE - 1)
        self.pixels = _pixels(self.model, self.dreams)
        self._completed: Floats = np.empty(0)
        self.expected: Floats | None = None
        self.draws: Any = None  # completions, as `sample` gives them
        self.comparison: Comparison | None = None
        self.refusal: str | None = None
        try:
            undirected(self.model, "Completing a row", "Open an RBM, a BM or a DBM for this.")
        except TypeError as error:
            self.refusal = str(error)
        self.take_dream()

    @property
    def comparable(self) -> bool:
        hidden = self.model.layers[1:]
        binary = all(isinstance(units, hm.Bernoulli) for units in hidden)
        return isinstance(self.model, hm.DBM) and len(hidden) > 1 and binary

    def wake(self) -> None:
        """Start new chains."""
        self._frames = hm.trajectory(
            self.model, CHAINS, sweeps=sys.maxsize, every=STRIDE, seed=new_seed(self._rng)
        )
        self.sweeps = 0
        self.dream()

    def dream(self, frames: int = 1) -> None:
        for _ in range(frames):
            self.dreams: Floats = next(self._frames)[0].astype(float)
        self.sweeps += frames * STRIDE

    def take_dream(self) -> None:
        """Edit the state of the next chain, less its lower half or every other column."""
        self._whole = self.dreams[self._taken % CHAINS]
        self._taken += 1
        place = np.arange(len(self._whole))
        gaps = place // self.pixels.side >= self.pixels.side / 2 if self.pixels else place % 2
        self.row = np.where(gaps, np.nan, self._whole)
        self.complete()

    def toggle(self, column: int) -> None:
        """Erase a cell, or put its value back."""
        self.row[column] = self._whole[column] if np.isnan(self.row[column]) else np.nan

    def clear(self) -> None:
        self.row = np.full_like(self.row, np.nan)

    def paint(self, start: Floats, end: Floats, shade: float) -> None:
        """Draw a line between two points (x, y) of the unit square. A shade of NaN erases."""
        assert self.pixels is not None
        side, paper, ink = self.pixels
        points = np.linspace(start, end, 2 * side)
        x, y = (points[((points >= 0) & (points < 1)).all(1)] * side).astype(int).T
        reach = range(-(side // 20), side // 20 + 1)  # one pixel wide at 8, and three at 28
        for dx, dy in ((dx, dy) for dx in reach for dy in reach):
            cells = (y + dy).clip(0, side - 1) * side + (x + dx).clip(0, side - 1)
            self.row[cells] = paper[cells] + shade * (ink - paper)[cells]

    def complete(self) -> None:
        """Fill in the row, unless that is done: quick strokes queue up behind a slow model."""
        if self.refusal or np.array_equal(self.row, self._completed, equal_nan=True):
            return
        row = self._completed = self.row.copy()  # the visitor may be drawing already
        how: dict[str, Any] = {"sweeps": SWEEPS, "seed": new_seed(self._rng), "progress": False}
        if self.pixels:
            real = isinstance(self.model.layers[0], hm.Gaussian)
            means = hm.impute(
                self.model, row[None], output="mode" if real else "probability", **how
            )
            shades = self.pixels.shades(means) if real else means.reshape(1, self.pixels.side, -1)
            known = self.pixels.shades(row)
            self.expected = np.where(np.isnan(known), shades, known)[0]
        self.draws = hm.sample(self.model, DRAWS, given=self.table(row[None]), **how)
        if self.comparable:
            self.comparison = _compared(self.model, self.draws[:1])

    def table(self, rows: Floats) -> Any:
        """Return rows in the user's labels: the very array, unless some are words."""
        worded, schema = _labelled(self.model, str, bool), self.model._schema
        if self.pixels or not any(worded):
            return rows
        each = zip(rows.T, schema.units.sites, schema.columns, worded, strict=True)
        cells = [restored(x, site, column) if words else x for x, site, column, words in each]
        return pd.DataFrame(dict(zip(schema.names or range(len(cells)), cells, strict=True)))

"""Rows as square pictures."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harmonium._lab.experiments.columns import Cells, Column
from harmonium._lab.experiments.tiny import Floats

_PIXEL = re.compile(r"(pixel|pix|px)[\W_\d]*|\d+x\d+|r\d+_?c\d+", re.IGNORECASE)


class Pixels(NamedTuple):
    """The side of a model's pictures, and each column's value for paper and for ink."""

    side: int
    paper: Floats
    ink: Floats

    def shades(self, rows: Cells) -> Floats:
        """Return square pictures, with 0 for paper and 1 for ink."""
        shades: Floats = (rows.astype(float) - self.paper) / (self.ink - self.paper)
        return shades.reshape(-1, self.side, self.side)

    def paint(self, row: Cells, start: Floats, end: Floats, shade: float) -> None:
        """Draw a line between two points (x, y) of the unit square. A shade of NaN erases."""
        side, paper, ink = self
        points = np.linspace(start, end, 2 * side)
        x, y = (points[((points >= 0) & (points < 1)).all(1)] * side).astype(int).T
        reach = range(-(side // 20), side // 20 + 1)  # one pixel wide at 8, and three at 28
        for dx, dy in ((dx, dy) for dx in reach for dy in reach):
            cells = (y + dy).clip(0, side - 1) * side + (x + dx).clip(0, side - 1)
            row[cells] = paper[cells] + shade * (ink - paper)[cells]


def pixels_of(columns: Sequence[Column], rows: Cells) -> Pixels | None:
    """Return the pixels, if the columns make a square and are all two-state or all real."""
    n, side = len(columns), math.isqrt(len(columns))
    worded = any(isinstance(choice, str) for column in columns for choice in column.choices)
    if side**2 != n or side < 3 or worded:
        return None
    states = {len(column.choices) for column in columns}
    if states == {0}:
        low, high = np.quantile(rows.astype(float), [0.01, 0.99])
        return Pixels(side, np.full(n, low), np.full(n, max(high, low + 1e-6)))
    if states == {2}:
        return Pixels(side, *np.array([column.choices for column in columns], float).T)
    return None


def look_like_pixels(names: Sequence[str] | None, side: int) -> bool:
    """Return whether a square of columns is more likely a picture than, say, a questionnaire."""
    return side > 3 if names is None else all(map(_PIXEL.fullmatch, names))

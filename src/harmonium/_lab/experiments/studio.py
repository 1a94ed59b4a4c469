"""A visitor's own model: its dreams, a row to edit, and the completions of that row."""

import sys
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import harmonium as hm
from harmonium._lab.experiments.columns import Cells, columns_of
from harmonium._lab.experiments.comparison import Comparison, comparable, compared
from harmonium._lab.experiments.doubts import collected
from harmonium._lab.experiments.library import Opened
from harmonium._lab.experiments.pixels import look_like_pixels, pixels_of
from harmonium._lab.experiments.tiny import new_seed

CHAINS, DRAWS = 24, 6
AVERAGED = 200  # draws behind the mean of a picture
STRIDE = 5  # sweeps between two frames of a dream


class Completion(NamedTuple):
    """What `sample` drew for a row, and what it warned of."""

    given: Cells
    draws: Cells
    doubts: list[str]
    comparison: Comparison | None


class Studio:
    """Rows are in the user's own labels, with NaN in the free cells.

    Attributes
    ----------
    pixels : Pixels or None
        None if the rows make no picture.
    pictured : bool
        Whether they are shown as pictures.
    doubts : list of str
        What `sample` warned of, when it drew the first dreams.
    """

    def __init__(self, opened: Opened, seed: int | None = None) -> None:
        self.name, self.model = opened
        self._rng, self._taken = np.random.default_rng(seed), 0
        self.columns = columns_of(self.model)
        self.wake()
        self.pixels = pixels_of(self.columns, self.dreams)
        self.pictured = bool(self.pixels and look_like_pixels(self.model.columns, self.pixels.side))
        self.completion: Completion | None = None
        self.take_dream()
        self.complete()

    @property
    def directed(self) -> bool:
        return isinstance(self.model, hm.DBN) and len(self.model.rbms) > 1

    @property
    def current(self) -> bool:
        """Whether the completion is that of the row as it stands."""
        if self.completion is None:
            return False
        given = self.completion.given
        return bool(((given == self.row) | (pd.isna(given) & pd.isna(self.row))).all())

    def _sample(self, n: int, given: Any = None) -> tuple[Any, list[str]]:
        with collected() as doubts:
            rows = hm.sample(self.model, n, given=given, seed=new_seed(self._rng), progress=False)
        return rows, doubts

    def wake(self) -> None:
        """Start new chains from samples, since Gibbs alone may not find the modes' true shares."""
        start, self.doubts = self._sample(CHAINS)
        seed = new_seed(self._rng)
        self._frames = hm.trajectory(
            self.model, CHAINS, sweeps=sys.maxsize, every=STRIDE, start=start, seed=seed
        )
        self.dreams: Cells = np.array(start, object)
        self.sweeps = 0

    def dream(self) -> None:
        self.dreams = np.array(self.model.labelled(next(self._frames)[0]), object)
        self.sweeps += STRIDE

    def take_dream(self) -> None:
        """Edit the state of the next chain, less its lower half or every other column."""
        chain, place = self._taken % CHAINS, np.arange(len(self.columns))
        self._taken += 1
        # Through text, so that a number is given with the digits that are shown.
        each = zip(self.columns, self.dreams.T.tolist(), strict=True)
        row = np.array([c.value(c.texts(values)[chain]) for c, values in each], object)
        side = self.pixels.side if self.pixels and self.pictured else 0
        row[place // side >= side / 2 if side else place % 2 == 1] = np.nan
        self.row: Cells = row

    def clear(self) -> None:
        self.row = np.full_like(self.row, np.nan)

    def complete(self, again: bool = False) -> None:
        """Fill in the row, unless that is done: quick edits queue up behind a slow model."""
        if self.directed or (self.current and not again):
            return
        row = self.row.copy()  # the visitor may be editing it already
        given = pd.DataFrame([row.tolist()], columns=self.model.columns)
        draws, doubts = self._sample(AVERAGED if self.pixels else DRAWS, given)
        comparison = compared(self.model, draws[:1]) if comparable(self.model) else None
        self.completion = Completion(row, np.array(draws, object), doubts, comparison)

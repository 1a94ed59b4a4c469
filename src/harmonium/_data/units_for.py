"""The visible units that suit a table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from harmonium._data.columns.guess import EMPTY, PROBABILITIES, Guess, imposed, inferred
from harmonium._data.columns.labels import column_for
from harmonium._data.columns.neighbours import with_neighbours
from harmonium._data.schema import Column, Schema
from harmonium._data.table import BLOCK_CELLS, names_of, some, table_of, whole_columns
from harmonium._data.target_sequence import target_of
from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._errors import one_of, refusal, say, term
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.categorical import MOST_STATES, Categorical
from harmonium._units.gaussian import Gaussian
from harmonium._units.mixed import joined
from harmonium._units.spin import Spin

KINDS = ("binary", "spin", "categorical", "real", "ignore")

_SHOWN = 40


class TableUnits(list[Units]):
    """A table's units in the order of its columns. Printing it shows how each was read.

    ``left_out`` gives the reason for each column that has no unit.
    """

    schema: Schema
    left_out: dict[str, str]
    readings: list[tuple[str, str]]  # each modelled column, and how it was read

    def __str__(self) -> str:
        lines = []
        for reading, run in groupby(self.readings, lambda pair: pair[1]):
            names = [name for name, _ in run]
            many = f"{names[0]} … {names[-1]} ({len(names):,})"
            lines += [(name, reading) for name in (names if len(names) < 4 else [many])]
        if len(lines) > _SHOWN:
            rest = Counter(reading.split(":")[0].split(" (")[0] for _, reading in self.readings)
            tally = ", ".join(f"{count:,} {kind}" for kind, count in rest.items())
            lines[_SHOWN:] = [("…", f"in all: {tally}")]
        lines += [(name, f"left out ({reason})") for name, reason in self.left_out.items()]
        width = min(32, max(len(name) for name, _ in lines))
        return say("\n").join(f"{name:{width}}  " + reading for name, reading in lines)


def _reading(guess: Guess) -> str:
    detail = f": {some(guess.labels)}" if guess.labels else ": whole numbers" * guess.whole
    return guess.kind + detail + (" (" + guess.note + ")" if guess.note else "")


def _asked(kinds: Any, names: tuple[str, ...] | None, width: int) -> list[str | None]:
    """Return the kind that the user gave for each column."""
    if isinstance(kinds, str):
        one_of("kinds", kinds, KINDS)
        return [kinds] * width
    if not isinstance(kinds, Mapping | None):
        raise TypeError(f"kinds must be a kind, or a dict of columns and kinds, not {kinds!r:.60}.")
    asked: list[str | None] = [None] * width
    places = {name: place for place, name in enumerate(names or map(str, range(width)))}
    for column, kind in (kinds or {}).items():
        one_of(f"The kind of column {column!r}", kind, KINDS)
        if str(column) in places:
            asked[places[str(column)]] = kind
        elif isinstance(column, int | np.integer) and -width <= column < width:
            asked[column] = kind
        else:
            named = f"one of {some(names, 12)}, or " if names else ""
            raise ValueError(
                f"kinds names the column {column!r}, which X lacks. Give {named}a position from 0 "
                f"to {width - 1}."
            )
    return asked


def _only_bits(table: Any) -> bool:
    if not isinstance(table, np.ndarray) or table.dtype.kind not in "biuf":
        return False
    step = max(1, BLOCK_CELLS // table.shape[1])
    blocks = (table[start : start + step] for start in range(0, len(table), step))
    return all(((x == 0) | (x == 1) | (x != x)).all() for x in blocks)


def _sparse_guess(table: Any, kind: str | None) -> Guess:
    """Return one kind for all columns: each on its own has too few entries to judge by."""
    values = table.data[table.data == table.data]
    if table.nnz < table.shape[0] * table.shape[1]:
        values = np.append(values, np.zeros(1, values.dtype))
    cells = pd.Series(values.view(np.uint8) if values.dtype == bool else values, copy=False)
    guess = imposed(cells, kind, term("X")) if kind else inferred(cells, None, term("X"))
    return PROBABILITIES if guess.extremes is not None else guess


def _guesses(
    table: Any,
    names: tuple[str, ...] | None,
    asked: list[str | None],
    places: Sequence[str],
    ranks: Ranks,
) -> list[Guess]:
    if scipy.sparse.issparse(table):
        common = {}
        for kind in dict.fromkeys(asked):
            chosen = np.array([word == kind for word in asked])
            common[kind] = _sparse_guess(table if chosen.all() else table[:, chosen], kind)
        return [common[kind] for kind in asked]
    if {*asked} <= {None, "binary"} and all(ranks.gathered(_only_bits(table))):
        return [Guess("binary", (0, 1))] * len(asked)
    own = {
        i: imposed(cells, kind, places[i])
        if (kind := asked[i])
        else inferred(cells, names[i] if names else None, places[i])
        for i, cells in whole_columns(table, ranks)
    }
    guesses = {i: guess for found in ranks.gathered(own) for i, guess in found.items()}
    return with_neighbours([guesses[i] for i in range(len(asked))], names, asked)


def _unit(guess: Guess, where: str) -> tuple[Units, Guess]:
    """Return a column's unit, and its reading with a label for every state."""
    if guess.kind == "real":
        return Gaussian(1), guess
    count = len(guess.labels)
    if guess.kind == "categorical":
        if not count:
            raise refusal(where + " is empty, so its categories are unknown.", "Leave it out.")
        if count > MOST_STATES:
            problem = where + f" has {count:,} categories, and the limit is {MOST_STATES:,}."
            kind = say("{set the column's kind to 'ignore' (or 'real',} for measurements)")
            raise refusal(problem, "Merge the rare ones, or " + kind + ".")
        return Categorical(1, count), guess
    site = Spin(1) if guess.kind == "spin" else Bernoulli(1)
    if count < 2:
        for pair in (site.levels, (0, 1), (-1, 1)):
            if {*guess.labels} <= {*pair}:
                return site, replace(guess, labels=pair)
    if count != 2:
        values = f"{count:,} different value{'s' * (count > 1)} ({some(guess.labels)})"
        remedy = say("Correct the cells, or {set its kind to 'categorical' or 'real'}.")
        raise refusal(where + f" has {values}, but a {guess.kind} column has two.", remedy)
    return site, guess


def units_for(X: Any, *, kinds: str | Mapping[Any, str] | None = None) -> TableUnits:
    """Return the visible units that suit a table, with the names and labels of its columns.

    Parameters
    ----------
    X : data frame, array, tensor or sparse matrix
    kinds : str or dict, optional
        "binary", "spin", "categorical", "real" or "ignore": one for all columns, or a dict from
        the names or positions of some. The others are inferred: columns that name people or
        accounts are left out, and the rare values of free text share the label "(other)".
        "categorical" keeps every value.

    Returns
    -------
    list of units
        To be given to a model as its visible layer. Print it to see how each column was read.
        Its ``left_out`` maps the identifier, date, free-text and empty columns of a frame to the
        reason. An array's columns are matched by position, so none is left out.

    Examples
    --------
    >>> import harmonium as hm, pandas as pd
    >>> X = pd.DataFrame({"id": [1, 2, 3], "smokes": ["yes", "no", "?"], "kg": [61.5, 80.2, 74]})
    >>> units = hm.units_for(X)
    >>> units
    [Bernoulli(n=1), Gaussian(n=1)]
    >>> print(units)
    smokes  binary: 'no', 'yes' ('?' read as missing)
    kg      real
    id      left out (an identifier, by its name)
    """
    return shared_units(X, kinds, ALONE)


def shared_units(X: Any, kinds: str | Mapping[Any, str] | None, ranks: Ranks) -> TableUnits:
    """Return the units for a table of which each rank has some rows."""
    table = table_of(X)
    names, width = names_of(table), table.shape[1]
    asked = _asked(kinds, names, width)
    whose, end = term("X"), "" if names else " (counting from 0)"
    places = [f"Column {name!r} of " + whose + end for name in names or range(width)]
    guesses = _guesses(table, names, asked, places, ranks)
    framed = isinstance(table, pd.DataFrame)
    if not framed:
        guesses = [Guess("binary") if guess == EMPTY else guess for guess in guesses]
    titles = names or tuple(map(str, range(width)))
    units = TableUnits()
    units.left_out = {t: g.note for t, g in zip(titles, guesses, strict=True) if g.kind == "ignore"}
    if units.left_out and not framed:
        title, reason = next(iter(units.left_out.items()))
        raise refusal(
            places[int(title)] + f" would be left out ({reason}), but an array's columns are "
            "matched by position.",
            "Drop the column, set its kind, or give a data frame.",
        )
    kept = [i for i, guess in enumerate(guesses) if guess.kind != "ignore"]
    if not kept:
        reasons = "; ".join(f"{t!r} ({why})" for t, why in list(units.left_out.items())[:6])
        problem = say("Every column of {X} is left out: {}.", reasons)
        raise refusal(problem, term("Set the kinds of some."))
    sites, final = zip(*(_unit(guesses[i], places[i]) for i in kept), strict=True)
    coding = tuple(
        column_for(guess.labels, site, guess.pooled) if guess.labels else Column(whole=guess.whole)
        for site, guess in zip(sites, final, strict=True)
    )
    titles = tuple(titles[i] for i in kept)
    named = titles if names or units.left_out else None
    units.schema = Schema(joined(sites), named, coding, target_of(X))
    units.readings = list(zip(titles, map(_reading, final), strict=True))
    units.extend(units.schema.units.blocks)
    return units

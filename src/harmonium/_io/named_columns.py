"""Columns that a user names, such as weights, groups and labels."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.columns.labels import quantities
from harmonium._data.columns.spelling import folded, is_missing, number, states_of
from harmonium._data.sites import Sites
from harmonium._data.table import distinct, names_of, some
from harmonium._errors import message_of, refusal, say, term


def titles(table: Any) -> list[str]:
    """Return what the columns are called: their names, or else their positions from 0."""
    return list(names_of(table) or map(str, range(table.shape[1])))


def matches(name: str, among: list[str]) -> list[int]:
    if name in among:
        return [among.index(name)]
    return [place for place, other in enumerate(among) if folded(other) == folded(name)]


def place(name: str, among: list[str], argument: str, owner: object, sites: Sites | None) -> int:
    """Return where the column or the site is that an argument names, forgiving case and spaces."""
    if sites:
        try:
            return sites.place(name)
        except ValueError as error:
            raise refusal(term(argument) + ": " + message_of(error)) from None
    if len(found := matches(name, among)) == 1:
        return found[0]
    counted = among == list(map(str, range(len(among))))
    choice = f"a position from 0 to {len(among) - 1}" if counted else f"one of {some(among, 12)}"
    raise refusal(f"{owner} has no column {name!r}.", say("Give {} {}.", term(argument), choice))


def _classes_in(cells: "pd.Series[Any]", task: str) -> list[str] | None:
    """Return one spelling for each class. A few words among quantities are more likely mistakes."""
    if cells.dtype.kind in "iuf" or task == "regression":
        return None
    seen = distinct(cells, term("labels")).observed()
    words = sum(isinstance(x, bool) or number(x) is None for x in seen.cells)
    codes = all(isinstance(x, str) and x.isdecimal() for x in seen.cells)  # such as 007
    allowed = 0 if task == "classification" else len(seen.cells) // 10
    return list(map(str, seen.labels())) if codes or words > allowed else None


def labels_in(cells: "pd.Series[Any]", task: str, like: Any) -> tuple[Any, NDArray[np.bool_]]:
    """Return the labels that are there, spelled ``like`` some others, and which rows have one."""
    if like is None:
        classes = _classes_in(cells, task)
    else:
        classes = pd.unique(like).tolist() if like.dtype.kind in "OU" else None
    if classes is not None:
        seen = distinct(cells, term("labels"))
        found = [
            classes[state] if state is not None else None if is_missing(cell) else str(cell)
            for cell, state in zip(seen.cells, states_of(seen.cells, classes), strict=True)
        ]
        y = np.array([*found, None], object)[seen.codes]
        return y[known := ~pd.isna(y)].astype(str), known
    y = quantities(cells, term("labels"))
    y = y[known := ~np.isnan(y)]
    whole = (np.abs(y) < 2**53).all() and (y == y.round()).all()
    return y.astype(np.int64) if whole else y, known

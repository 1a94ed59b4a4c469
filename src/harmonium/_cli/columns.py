"""Columns that the user names: weights, groups and labels, in the table or in a file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._cli.files import Reader
from harmonium._cli.shares import Part
from harmonium._data.columns.labels import quantities as quantities
from harmonium._data.columns.spelling import folded, is_missing, number, states_of
from harmonium._data.table import distinct, names_of, some
from harmonium._io.formats import source_of
from harmonium._io.tables import is_table


def titles(table: Any) -> list[str]:
    """Return what the columns are called: their names, or else their positions from 0."""
    return list(names_of(table) or map(str, range(table.shape[1])))


def matches(name: str, among: list[str]) -> list[int]:
    if name in among:
        return [among.index(name)]
    return [place for place, other in enumerate(among) if folded(other) == folded(name)]


def place(name: str, among: list[str], flag: str, path: Path) -> int:
    """Return where a column is, forgiving case and stray spaces."""
    if len(found := matches(name, among)) == 1:
        return found[0]
    counted = among == list(map(str, range(len(among))))
    choice = f"a position from 0 to {len(among) - 1}" if counted else f"one of {some(among, 12)}"
    raise ValueError(f"{path} has no column {name!r}. Give {flag} {choice}.")


def names(source: str | None) -> list[str]:
    """Return the column that a COLUMN|FILE option names, unless it names a file."""
    if source is None:
        return []
    path = source_of(source)[0]
    return [] if is_table(path) or path.is_file() else [source]


def framed(table: Any, flag: str, path: Path) -> pd.DataFrame:
    if hasattr(table, "toarray"):
        raise ValueError(f"{path} is a sparse matrix, so {flag} cannot pick a column of it.")
    return table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, copy=False)


def read(
    source: str, table: Any, reader: Reader, flag: str, path: Path, part: Part | None = None
) -> "pd.Series[Any]":
    """Return a value for each row of the table, or of the file of which it is a ``part``."""
    if not names(source):
        return reader.column(source, part.rows if part else table.shape[0])
    cells = framed(table, flag, path).iloc[:, place(source, titles(table), flag, path)]
    return part.whole(cells) if part else cells


def without(table: Any, aside: Iterable[str], model: Any, path: Path) -> Any:
    """Return the table for a model: one that has no names takes all columns that are not aside."""
    places = {place(name, titles(table), "--ignore", path) for name in aside}
    if model.columns and (names_of(table) or {*model.columns} <= {*titles(table)}):
        if shared := {titles(table)[j] for j in places} & {*model.columns}:
            raise ValueError(f"{min(shared)!r} is one of the model's columns, so it must stay in.")
        return table
    if not places:
        return table
    frame = framed(table, "--ignore", path)
    rest = frame.iloc[:, [j for j in range(frame.shape[1]) if j not in places]]
    return rest if names_of(table) else rest.set_axis(pd.RangeIndex(rest.shape[1]), axis=1)


def are_words(cells: "pd.Series[Any]", task: str) -> bool:
    """Return whether labels are text. A few words among quantities are more likely mistakes."""
    if cells.dtype.kind in "iuf" or task == "regression":
        return False
    seen = distinct(cells, "--labels").observed().cells
    words = sum(isinstance(x, bool) or number(x) is None for x in seen)
    codes = all(isinstance(x, str) and x.isdecimal() for x in seen)  # such as 007
    return codes or words > (0 if task == "classification" else len(seen) // 10)


def classes_in(cells: "pd.Series[Any]") -> list[Any]:
    """Return one spelling for each class, as the text that it is."""
    return [str(label) for label in distinct(cells, "--labels").observed().labels()]


def labels(
    cells: "pd.Series[Any]", classes: list[Any] | None, flag: str
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the labels that are there, as ``classes`` spells them, and which rows have one."""
    if classes is not None:
        seen = distinct(cells, flag)
        found = [
            classes[state] if state is not None else None if is_missing(cell) else str(cell)
            for cell, state in zip(seen.cells, states_of(seen.cells, classes), strict=True)
        ]
        y = np.array([*found, None], object)[seen.codes]
        known = ~pd.isna(y)
        return y[known].astype(str), known
    y = quantities(cells, flag)
    known = ~np.isnan(y)
    y = y[known]
    whole = (np.abs(y) < 2**53).all() and (y == y.round()).all()
    return y.astype(np.int64) if whole else y, known

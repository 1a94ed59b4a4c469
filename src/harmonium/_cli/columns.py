"""Weights and labels: a value for each row, from a column of the table or from a file."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harmonium._files.cells import TRUTH, folded, has_decimal_comma, value
from harmonium._files.tables import is_table, read_column, source_of


def names(source: str | None) -> list[str]:
    """Return the column that a COLUMN|FILE option names, unless it names a file."""
    if source is None:
        return []
    path = source_of(source)[0]
    return [] if is_table(path) or path.is_file() else [source]


def read(source: str, table: Any, encoding: str | None) -> NDArray[Any]:
    if names(source):
        return np.asarray(table[source], object)
    return read_column(source, table.shape[0], encoding)


def _values(cells: NDArray[Any]) -> list[float | None]:
    decimal = "," if any(map(has_decimal_comma, cells)) else "."
    return [value(cell, decimal) for cell in cells]


def quantities(cells: NDArray[Any], flag: str) -> NDArray[Any]:
    """Return cells as numbers, with NaN for the missing ones."""
    if cells.dtype.kind in "biuf":
        return cells
    found = _values(cells)
    if None in found:
        row = found.index(None)
        raise ValueError(
            f"{flag} holds {str(cells[row])!r} in row {row + 1}, which is not a plain number. "
            "Write one there, without units or thousands separators."
        )
    return np.array(found)


def are_words(cells: NDArray[Any], task: str) -> bool:
    """Return whether labels are text. A few words among quantities are more likely mistakes."""
    if cells.dtype.kind in "biuf" or task == "regression":
        return False
    distinct = np.unique(cells)
    found = zip(distinct, _values(distinct), strict=True)
    words = sum(x is None or folded(cell) in TRUTH for cell, x in found)
    return words > (0 if task == "classification" else len(distinct) // 10)


def labels(cells: NDArray[Any], words: bool, flag: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the labels that are there, and which rows have one."""
    if words:
        cells = cells.astype(str)
        # Beside "mild" and "severe", "none" is a class.
        found = [folded(cell) == "none" or not math.isnan(value(cell) or 0) for cell in cells]
        return cells[found], np.array(found)
    y = quantities(cells, flag)
    known = ~np.isnan(y)
    y = y[known]
    whole = y.dtype.kind == "f" and (np.abs(y) < 2**53).all() and (y == y.round()).all()
    return y.astype(np.int64) if whole else y, known

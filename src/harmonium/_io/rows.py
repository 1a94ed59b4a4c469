"""A table's rows, as they are written to text or to a sheet."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from harmonium._data.columns.spelling import answers_beside
from harmonium._io.numbers import format_numbers

_BLOCK_CELLS = 1 << 18
_SIGNED = r"\s*(-\d{1,3}(\s\d{3})+[.,\d]*|[+-]([\d.,]+([eE][+-]?\d+)?)?)\s*\Z"
# Apostrophes are matched too, so that a cell which really starts with one comes back intact.
_FORMULA = re.compile(rf"(?!{_SIGNED})'*\s*[=+\-@]")


def escape(text: str) -> str:
    """Return text in a form that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(cell: str) -> str:
    """Undo `escape`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def format_cell(cell: Any, decimal: str | None) -> Any:
    """Return a cell, None if missing: for text with this decimal mark, or else for a sheet."""
    if isinstance(cell, str):
        return escape(cell) if decimal else cell
    if isinstance(cell, float | np.number):
        return format_numbers(np.array([cell]), decimal)[0]
    if pd.isna(cell) is True:
        return None
    return escape(str(cell)) if decimal and not isinstance(cell, int) else cell


def with_plain_gaps(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame with N/A in the gaps of columns where NA would be read as North America."""
    frame = frame.copy(deep=False)
    for j in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes]).tolist():
        cells = frame.iloc[:, j].astype(object)
        if cells.hasnans and "na" in answers_beside({x for x in cells if isinstance(x, str)}):
            frame.isetitem(j, cells.fillna("N/A").array)
    return frame


def header_of(frame: pd.DataFrame) -> list[str] | None:
    named = not isinstance(frame.index, pd.RangeIndex)
    if not named and frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        return None
    return [""] * named + list(map(str, frame.columns))


def rows_of(frame: pd.DataFrame, decimal: str | None) -> Iterator[list[Any]]:
    """Yield the rows, with cells as from `format_cell`."""
    # DataFrame.to_csv pays for each column every few rows, which is far too slow on wide tables.
    dtypes, step = frame.dtypes.tolist(), max(16, _BLOCK_CELLS // frame.shape[1])
    places = {dtype: np.flatnonzero([dtype == other for other in dtypes]) for dtype in {*dtypes}}
    parts = {dtype: frame.iloc[:, where] for dtype, where in places.items()}
    named = not isinstance(frame.index, pd.RangeIndex)
    each = np.frompyfunc(lambda cell: format_cell(cell, decimal), 1, 1)
    for start in range(0, len(frame), step):
        names = frame.index[start : start + step]
        cells = np.empty((len(names), named + len(dtypes)), object)
        if named:
            cells[:, 0] = [format_cell(name, decimal) for name in names]
        for dtype, part in parts.items():
            block = part.iloc[start : start + step]
            if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
                cells[:, named + places[dtype]] = format_numbers(block.to_numpy(), decimal)
            else:
                cells[:, named + places[dtype]] = each(block.to_numpy(object))
        yield from cells.tolist()

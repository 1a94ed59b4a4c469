"""A table's rows, as they are written to text or to a sheet."""

import csv
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._files.cells import escape, is_number

_BLOCK_CELLS = 1 << 18


def _numbers(X: NDArray[Any], mark: str | None) -> NDArray[Any]:
    """Return whole numbers as integers, and fractions in the fewest exact digits."""
    if X.dtype.kind != "f":
        return X.astype(object)
    whole, gaps = (np.rint(X) == X) & (np.abs(X) < 2.0**53), np.isnan(X)
    cells = np.where(whole, X, 0).astype(np.int64).astype(object)
    if len(digits := X[~whole].astype(str)):
        cells[~whole] = (
            digits.astype(float) if mark is None else np.strings.replace(digits, ".", mark)
        )
    cells[gaps] = None
    return cells


def _other(cell: Any, mark: str | None) -> Any:
    if isinstance(cell, str):
        return cell if mark is None else escape(cell)
    if isinstance(cell, float | np.number):
        return _numbers(np.array([cell]), mark)[0]
    if pd.isna(cell) is True:
        return None
    return cell if mark is None or isinstance(cell, int) else escape(str(cell))


def header_of(frame: pd.DataFrame) -> list[str] | None:
    named = not isinstance(frame.index, pd.RangeIndex)
    if not named and frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        return None
    return [""] * named + list(map(str, frame.columns))


def rows_of(frame: pd.DataFrame, mark: str | None) -> Iterator[list[Any]]:
    """Yield the cells, None if missing: for text with this decimal mark, or else for a sheet."""
    # DataFrame.to_csv pays for each column every few rows, which is far too slow on wide tables.
    dtypes, step = frame.dtypes.tolist(), max(16, _BLOCK_CELLS // frame.shape[1])
    places = {dtype: np.flatnonzero([dtype == other for other in dtypes]) for dtype in {*dtypes}}
    parts = {dtype: frame.iloc[:, where] for dtype, where in places.items()}
    named = not isinstance(frame.index, pd.RangeIndex)
    other = np.frompyfunc(lambda cell: _other(cell, mark), 1, 1)
    for start in range(0, len(frame), step):
        names = frame.index[start : start + step]
        cells = np.empty((len(names), named + len(dtypes)), object)
        if named:
            cells[:, 0] = [_other(name, mark) for name in names]
        for dtype, part in parts.items():
            block = part.iloc[start : start + step]
            plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
            found = _numbers(block.to_numpy(), mark) if plain else other(block.to_numpy(object))
            cells[:, named + places[dtype]] = found
        yield from cells.tolist()


def write_delimited(file: IO[str], frame: pd.DataFrame, delimiter: str, mark: str) -> None:
    """Write a table so that it reads back the same."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    if names := header_of(frame):
        # Quotes tell a header from a row of data, a comment or another delimiter.
        plain = not any(is_number(x) or x[:1] == "#" or {*x} & {*"\t;|,"} for x in names)
        quoted = csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
        (writer if plain else quoted).writerow(map(escape, names))
    gaps = (None, "") if delimiter == " " else (None,)
    for row in rows_of(frame, mark):
        writer.writerow(["NA" if cell in gaps else cell for cell in row])

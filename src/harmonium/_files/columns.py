"""From a file's cells to columns: numbers where all cells are numbers, and else the text."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harmonium._data.spelling import MISSING, PADDED, is_missing, number
from harmonium._files.cells import is_number, readings, unescape
from harmonium._files.grid import Grid

_MARKS = ("point", "comma")
_LOOK = 200  # different cells that tell words from numbers
_FEW = 20
_GAPS = pa.array(MISSING)
_TWO_READINGS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    **{pa.type_for_alias(f"int{n}"): pd.api.types.pandas_dtype(f"Int{n}") for n in (8, 16, 32, 64)},
    pa.uint64(): pd.UInt64Dtype(),
}


@dataclass
class _Doubtful:
    """A column in which some cell, such as 1,234, has two readings."""

    cells: list[str]
    codes: NDArray[Any]
    first: int  # of those cells
    mixed: bool  # other cells of it use both marks


def narrowed(X: NDArray[Any]) -> NDArray[Any]:
    """Return the same values in a small type that holds them exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in np.uint8, np.int8, np.int32:
            if np.array_equal(small := X.astype(dtype), X):
                return small
        single = X.astype(np.float32)
    # Only whole numbers, so that a fraction is written back with the digits it came with.
    whole = X.dtype.kind == "f" and np.array_equal(np.rint(single), X, equal_nan=True)
    return single if whole and not (np.abs(single) >= 2**24).any() else X


def natural(column: pa.ChunkedArray) -> Any:
    """Return a column in the type that pandas has for it, with no integer turned into a float."""
    mapper = _NULLABLE.get if column.null_count else None
    cells = column.to_pandas(types_mapper=mapper)
    return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def _distinct(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[Any]]:
    coded = column.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()


def _text(cells: list[str], escaped: bool) -> NDArray[Any]:
    return np.array([(unescape(cell) if escaped else cell) or None for cell in cells], object)


def verbatim(column: pa.ChunkedArray, escaped: bool) -> Any:
    if not _is_text(column):
        return natural(column)
    cells, codes = _distinct(column)
    found = np.array([unescape(x) if escaped else x for x in cells.to_pylist()], object)[codes]
    return np.where(column.is_null().to_numpy(), np.array(None), found)


def _plain_numbers(cells: pa.Array) -> tuple[NDArray[np.float64], bool] | None:
    """Return the numbers, and whether one has a point, unless some cell needs a closer look."""
    cells = pc.utf8_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        known = pc.if_else(pc.is_in(cells, _GAPS), "nan", cells)
        values = known.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not pc.any(pc.match_substring(known, ".")).as_py():
            digits = pc.and_(pc.starts_with(known, "0"), pc.greater(pc.binary_length(known), 1))
            codes = pc.any(digits).as_py() or (np.abs(values) >= 2**53).any()
            return None if codes else (values, False)
        pointed = known.filter(pc.match_substring(known, "."))
        if not pc.all(pc.match_substring_regex(pointed, _TWO_READINGS)).as_py():
            return values, True
    return None


class _Typist:
    """Types the columns of one file, and keeps what they show of its decimal mark."""

    def __init__(self, grid: Grid, decimal: str | None, narrow: bool) -> None:
        self._grid, self._decimal, self._narrow = grid, decimal, narrow
        self.marks: set[str] = set()

    def column(self, column: pa.ChunkedArray) -> Any:
        if pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
            column = column.cast(pa.string())
        if not _is_text(column):
            if self._narrow and pa.types.is_integer(column.type):
                values = column.to_numpy()
                if not (column.null_count and (np.abs(values) >= 2**53).any()):
                    return narrowed(values)
            return natural(column)
        found, codes = _distinct(column)
        if (plain := _plain_numbers(found)) and not (plain[1] and self._decimal == "comma"):
            self.marks |= {"point"} if plain[1] else set()
            return narrowed(plain[0])[codes]
        cells = found.to_pylist()
        seen = [cell for cell in cells if not is_missing(cell)]
        numbers = sum(map(is_number, seen[:_LOOK]))
        labels = len(seen) <= min(_FEW, len(codes) // 2)  # which repeat
        if numbers < (len(seen) if labels else len(seen[:_LOOK]) / 2):
            return _text(cells, bool(self._grid.delimiter))[codes]
        pairs = list(map(readings, cells))
        own = {_MARKS[point is None] for point, comma in pairs if [point, comma].count(None) == 1}
        if all(map(is_number, seen)):
            self.marks |= own
        twofold = [i for i, pair in enumerate(pairs) if None not in pair and pair[0] != pair[1]]
        if self._decimal or len(own) == 1 or not twofold:
            return self._read(cells, self._decimal or min(own, default="point"))[codes]
        return _Doubtful(cells, codes, twofold[0], bool(own))

    def settled(self, column: _Doubtful, place: int) -> NDArray[Any]:
        """Read a column by the decimal mark of the others."""
        marks, grid = self.marks, self._grid
        if not marks and grid.delimiter != ";" and "," not in "".join(column.cells):
            marks = {"point"}
        if len(marks) == 1 and not column.mixed:
            return self._read(column.cells, *marks).take(column.codes)
        row, cell = int(np.argmax(column.codes == column.first)), column.cells[column.first]
        where = f"row {row + 1}" if grid.lines is None else f"line {grid.lines[row]}"
        name = repr(grid.names[place]) if grid.names else f"{place} (counting from 0)"
        raise ValueError(
            f"{where}, column {name} holds {cell!r}, in which the mark could part decimals or "
            "thousands. Give --decimal point or --decimal comma to settle it."
        )

    def _read(self, cells: list[str], mark: str) -> NDArray[Any]:
        """Return the numbers in cells. Words, and codes such as 007, keep a column text."""
        values = [self._number(cell, mark) for cell in cells]
        known = [x for x in values if x is not None and x == x]
        whole = all(x.is_integer() for x in known)
        codes = whole and (
            any(map(PADDED.match, cells)) or max(map(abs, known), default=0) >= 2**53
        )
        if None not in values and not codes:
            return narrowed(np.array(values, np.float64))
        text = _text(cells, bool(self._grid.delimiter))
        for i, (cell, x) in enumerate(zip(cells, values, strict=True)):
            if x is not None and x == x and not codes and number(cell) != x:
                text[i] = x  # so that only the words are found at fault
        return text

    def _number(self, cell: str, mark: str) -> float | None:
        if is_missing(cell):
            return math.nan
        first, second = readings(cell)[:: 1 if mark == "point" else -1]
        # A lone mark that can only part decimals does so, unless the user has said otherwise.
        return second if first is None and self._decimal != "point" else first


def typed(grid: Grid, decimal: str | None, narrow: bool) -> tuple[list[Any], str]:
    """Return the columns of a grid, and its decimal mark."""
    typist = _Typist(grid, decimal, narrow)
    found = [typist.column(column) for column in grid.columns]
    found = [typist.settled(x, j) if isinstance(x, _Doubtful) else x for j, x in enumerate(found)]
    return found, decimal or ("comma" if typist.marks == {"comma"} else "point")

"""From a file's cells to columns: numbers where all cells are numbers, and else the text."""

import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from harmonium._data.columns.spelling import NONE, PADDED, is_missing, number
from harmonium._data.table import some
from harmonium._errors import refusal, say
from harmonium._io.grid import Grid
from harmonium._io.numbers import is_number, narrowed, parse_number, parse_plain, readings
from harmonium._io.rows import unescape

WIDE = 1024  # columns, from which a table is handled in blocks of them

_MARKS = ("point", "comma")
_LOOK = 200  # different cells that tell words from numbers
_FEW = 20
# #REF!, #DIV/0! and #NAME?, in any of Excel's languages, and LibreOffice's Err:502.
_ERROR = re.compile(r"\s*(#[¡¿]?[A-ZÄÖÜ/0]{3,}[!?]|#NV|#N/[BD]|#GETTING_DATA|Err:5\d\d)\s*")
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    **{pa.type_for_alias(f"int{n}"): pd.api.types.pandas_dtype(f"Int{n}") for n in (8, 16, 32, 64)},
    pa.uint64(): pd.UInt64Dtype(),
}


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _distinct(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[Any]]:
    coded = column.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()


def _from_typed(column: pa.ChunkedArray) -> Any:
    """Return a column in the type that pandas has for it, with no integer rounded to a float."""
    if pa.types.is_integer(column.type):
        values = column.to_numpy()
        if not (column.null_count and (np.abs(values) >= 2**53).any()):
            return narrowed(values)
    cells = column.to_pandas(types_mapper=_NULLABLE.get if column.null_count else None)
    return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array


def _none_may_be_zero(cells: list[str]) -> bool:
    if not any(cell.strip().lower() == NONE for cell in cells):
        return False
    counts = {cell.strip() for cell in cells if not is_missing(cell)}
    return "1" in counts and "0" not in counts and all(map(str.isdecimal, counts))


@dataclass
class _Ambiguous:
    """A column in which some cell, such as 1,234, has two readings."""

    cells: list[str]
    codes: NDArray[Any]
    first: int  # of those cells
    mixed: bool  # other cells of it use both marks


class _Parser:
    """Parses the columns of one file, and keeps what they show of its decimal mark."""

    def __init__(self, grid: Grid, decimal: str | None) -> None:
        self._grid, self._decimal = grid, decimal
        self.marks: set[str] = set()
        self.errors: dict[int, str] = {}  #: a spreadsheet's error, for each column that has one
        self.counts: list[int] = []  #: the columns in which None may stand for 0

    def columns(self) -> Iterator[Any]:
        columns, place = iter(self._grid.columns), 0
        # Text is in memory already, where other formats read their columns a few at a time.
        while block := list(islice(columns, WIDE if self._grid.delimiter else 1)):
            whole = self._whole_numbers(block) if len(block) == WIDE else None
            yield from (
                map(self._column, block, range(place, place + WIDE)) if whole is None else whole
            )
            place += len(block)

    def _whole_numbers(self, block: list[pa.ChunkedArray]) -> NDArray[Any] | None:
        """Parse many columns as one, if they hold only small whole numbers, as a genome's do."""
        cells, codes = _distinct(pa.chunked_array([x for column in block for x in column.chunks]))
        if len(cells) > _LOOK or not (plain := parse_plain(cells)) or plain[1]:
            return None
        return narrowed(plain[0]).take(codes).reshape(len(block), -1)

    def _column(self, column: pa.ChunkedArray, place: int) -> Any:
        if not (is_text(column.type) or pa.types.is_null(column.type)):
            return _from_typed(column)
        found, codes = _distinct(column)
        if len(found) <= _LOOK and _none_may_be_zero(found.to_pylist()):
            self.counts.append(place)
        if (plain := parse_plain(found)) and not (plain[1] and self._decimal == "comma"):
            self.marks |= {"point"} if plain[1] else set()
            return narrowed(plain[0])[codes]
        cells = found.to_pylist()
        for i, cell in enumerate(cells):
            if _ERROR.fullmatch(cell):
                cells[i], self.errors[place] = "", cell
        seen = [cell for cell in cells if not is_missing(cell)]
        numbers = sum(map(is_number, seen[:_LOOK]))
        labels = len(seen) <= min(_FEW, len(codes) // 2)  # which repeat
        if numbers < (len(seen) if labels else len(seen[:_LOOK]) / 2):
            return self._text(cells)[codes]
        pairs = list(map(readings, cells))
        own = {_MARKS[point is None] for point, comma in pairs if [point, comma].count(None) == 1}
        if all(map(is_number, seen)):
            self.marks |= own
        twofold = [i for i, pair in enumerate(pairs) if None not in pair and pair[0] != pair[1]]
        if self._decimal or len(own) == 1 or not twofold:
            return self._numbers(cells, self._decimal or min(own, default="point"))[codes]
        return _Ambiguous(cells, codes, twofold[0], bool(own))

    def settled(self, column: _Ambiguous, place: int) -> NDArray[Any]:
        """Read a column by the decimal mark of the others."""
        marks, grid = self.marks, self._grid
        if not marks and grid.delimiter != ";" and "," not in "".join(column.cells):
            marks = {"point"}
        if len(marks) == 1 and not column.mixed:
            return self._numbers(column.cells, *marks).take(column.codes)
        row, cell = int(np.argmax(column.codes == column.first)), column.cells[column.first]
        where = f"line {grid.lines[row]}" if len(grid.lines) else f"row {row + 1}"
        name = repr(grid.names[place]) if grid.names else f"{place} (counting from 0)"
        raise refusal(
            f"{where}, column {name} holds {cell!r}, in which the mark could part decimals or "
            "thousands.",
            say("Give {decimal='point'} or {decimal='comma'} to settle it."),
        )

    def _text(self, cells: list[str]) -> NDArray[Any]:
        escaped = self._grid.delimiter
        return np.array([(unescape(cell) if escaped else cell) or None for cell in cells], object)

    def _numbers(self, cells: list[str], mark: str) -> NDArray[Any]:
        """Return the numbers in cells. Words, and codes such as 007, keep a column text."""
        values = [parse_number(cell, mark, self._decimal == "point") for cell in cells]
        known = [x for x in values if x is not None and x == x]
        whole = all(x.is_integer() for x in known)
        codes = whole and (
            any(map(PADDED.match, cells)) or max(map(abs, known), default=0) >= 2**53
        )
        if None not in values and not codes:
            return narrowed(np.array(values, np.float64))
        text = self._text(cells)
        for i, (cell, x) in enumerate(zip(cells, values, strict=True)):
            if x is not None and x == x and not codes and number(cell) != x:
                text[i] = x  # so that only the words are found at fault
        return text


def parse_columns(grid: Grid, decimal: str | None) -> tuple[list[Any], str]:
    """Return the columns of a grid, and its decimal mark."""
    parser = _Parser(grid, decimal)
    found = list(parser.columns())
    found = [parser.settled(x, j) if isinstance(x, _Ambiguous) else x for j, x in enumerate(found)]

    def named(places: Collection[int]) -> str:
        names = [grid.names[j] if grid.names else j for j in places]
        return f"column{'s' * (len(names) > 1)} {some(names)}"

    if errors := parser.errors:
        first = errors[min(errors)].strip()
        problem = f"errors such as {first} were read as missing cells, in {named(errors)}."
        warnings.warn(problem, stacklevel=2)
    if parser.counts:
        warnings.warn(
            f"None was read as missing in {named(parser.counts)}, where the numbers start at 1. "
            "Write 0 if it means zero, or NA if the cell is missing.",
            stacklevel=2,
        )
    return found, decimal or ("comma" if parser.marks == {"comma"} else "point")

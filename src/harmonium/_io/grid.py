"""The cells of a table as its file has them, without what surrounds the table."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harmonium._io.layout import FIRST_ROWS, Layout, names_rows

ROW_NAMES = ("", "Unnamed: 0", "__index_level_0__")  # as R and pandas head them

_TOTAL = re.compile(r"(grand |column )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
# These could be labels too, so they count only beside one of the above.
_SUMMARY = re.compile(r"(s\.?d\.?|se|std|st(d|andard)\.? ?dev\w*|median|min|max|n|count):?", re.I)
_NOTE = re.compile(r"((data )?sources?|notes?|quelle) ?:.*|[*†©].*\s.*", re.IGNORECASE | re.DOTALL)
_MOST_FOOTERS = 12


@dataclass
class Grid:
    """Columns whose text is yet to be read as numbers or labels, and where they are in a file."""

    names: list[str] | None
    columns: Iterable[pa.ChunkedArray]
    row_names: Any = None  #: a pandas index, or what makes one
    lines: Sequence[int] | NDArray[np.int64] = ()  #: each row's line in the file, from 1
    places: Sequence[int] = ()  #: each column's place in the file, from 0
    empty: Sequence[int] = ()  #: the lines that could be rows of missing cells, and were skipped
    delimiter: str | None = None
    decimal: str = "point"
    shared: bool = False  #: whether these are only one rank's rows


def _rows_like(table: pa.Table, cells: Iterable[str]) -> NDArray[np.int64]:
    rows = np.arange(len(table))
    for column, cell in zip(table.itercolumns(), cells, strict=True):
        if not len(rows):
            break
        rows = rows[pc.equal(pc.utf8_trim_whitespace(column.take(rows)), cell).to_numpy()]
    return rows


def _is_empty(column: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.equal(pc.utf8_trim_whitespace(column), "")).as_py())


def _footers(table: pa.Table, rows: NDArray[np.int64], first: int) -> dict[int, str]:
    """Return the last of some rows that start with Total, Source: or the like, and what each is."""
    column, found = table.column(first), {}
    for row in rows[2:][: -_MOST_FOOTERS - 1 : -1].tolist():
        cell = column[row].as_py()
        if pc.sum(pc.equal(column, cell)).as_py() > 1:
            break
        if _TOTAL.fullmatch(cell.strip()) or _SUMMARY.fullmatch(cell.strip()):
            found[row] = "a row of totals"
        elif _NOTE.fullmatch(cell.strip()) and not any(
            other[row].as_py().strip() for other in table.columns[first + 1 :]
        ):
            found[row] = "a note"
        else:
            break
    sure = any(_TOTAL.fullmatch(column[row].as_py().strip()) for row in found)
    return {row: kind for row, kind in reversed(found.items()) if sure or kind == "a note"}


def trimmed(table: pa.Table, lines: NDArray[np.int64], layout: Layout, width: int | None) -> Grid:
    """Return the table within the rows from ``layout.start`` on.

    Without names, empty outer columns are kept only if they make up the ``width`` expected.
    """
    names, kept = layout.names, np.ones(len(table), bool)
    kept[_rows_like(table, [""] * layout.width)] = False
    if names and layout.width > 1 and not all(map(str.isdecimal, filter(None, names))):
        kept[_rows_like(table, names)] = False  # files that were joined repeat the header
    if layout.width > 1:
        for row, kind in _footers(table, np.flatnonzero(kept), layout.used.start).items():
            warnings.warn(f"line {lines[row]} was skipped as {kind}.", stacklevel=2)
            kept[row] = False
    rows = np.flatnonzero(kept)
    table = table.slice(0, len(rows)) if kept[: len(rows)].all() else table.take(rows)

    places, row_names = list(range(layout.width)), None
    if names is None and width != layout.width:
        filled = [j for j in places if j in layout.used or not _is_empty(table.column(j))]
        places = places[filled[0] : filled[-1] + 1]
    elif names is not None:
        places = [j for j in places if names[j] or not _is_empty(table.column(j))]
        first = table.column(places[0]).slice(0, FIRST_ROWS).to_pylist()
        named_rows = names[places[0]] in ROW_NAMES and len(places) > 1 and names_rows(first)
        if nameless := [j for j in places[named_rows:] if not names[j]]:
            raise ValueError(f"column {nameless[0] + 1} has no name. Name it or remove it.")
        if named_rows:
            row_names = table.column(places.pop(0)).to_pylist()
        names = [names[j] for j in places]
    return Grid(names, [table.column(j) for j in places], row_names, lines[rows], places)

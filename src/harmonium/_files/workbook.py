"""Excel's .xlsx files, in and out."""

import datetime
import warnings
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from harmonium._data.spelling import folded
from harmonium._data.table import some
from harmonium._files.cells import escape, readings
from harmonium._files.grid import Grid, trimmed
from harmonium._files.layout import FIRST_ROWS, Row, find_layout

MOST_ROWS, MOST_COLUMNS = 2**20 - 1, 2**14  # under the header

_TIMES = (datetime.date, datetime.time, datetime.timedelta)


def read_sheet(
    file: IO[bytes],
    sheet: str | None,
    header: bool | None,
    known: Collection[str],
    width: int | None,
) -> Grid:
    """Return the cells of one sheet. A formula gives the result that was saved with it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions, which are not needed
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                rows = list(_filled_rows(_chosen(book, sheet)))
    except (KeyError, ParseError, OSError) as error:
        raise EOFError from error
    cells = np.full((len(rows), max((len(row) for _, row in rows), default=0)), None, object)
    for i, (_, row) in enumerate(rows):
        cells[i, : len(row)] = row
    lines = np.array([line for line, _ in rows], np.int64)
    first = [
        Row(int(line), [_text(x).strip() for x in row], all(isinstance(x, str | None) for x in row))
        for line, row in zip(lines, cells[:FIRST_ROWS], strict=False)
    ]
    layout = find_layout(first, header, known)
    body = lines >= layout.start
    text = [pa.array(map(_text, column), pa.string()) for column in cells[body].T]
    table = pa.table(text, list(map(str, range(len(text)))))
    grid, places = trimmed(table, lines[body], layout, width)
    return replace(grid, originals=cells[np.isin(lines, np.asarray(grid.lines))][:, places])


def _filled_rows(sheet: Any) -> Iterable[tuple[int, tuple[Any, ...]]]:
    sheet.reset_dimensions()  # some programs record them wrongly
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if filled := [j for j, cell in enumerate(row) if cell is not None and str(cell).strip()]:
            yield line, row[: filled[-1] + 1]


def _chosen(book: Any, name: str | None) -> Any:
    titles = some([sheet.title for sheet in book.worksheets], 12)
    if name is not None:
        for sheet in book.worksheets:
            if folded(sheet.title) == folded(name):
                return sheet
        raise ValueError(f"there is no sheet {name!r}. Give --sheet with one of {titles}.")
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    widths = [[len(row) for _, row in islice(_filled_rows(x), FIRST_ROWS)] for x in visible]
    # A sheet of notes has one cell in a row.
    found = [x for x, rows in zip(visible, widths, strict=True) if sum(n > 1 for n in rows) > 1]
    found = found or [x for x, rows in zip(visible, widths, strict=True) if rows] or visible[:1]
    if len(found) != 1:
        raise ValueError(f"{len(found)} sheets hold tables. Give --sheet with one of {titles}.")
    return found[0]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        point, comma = readings(text)
        return text if comma in (None, point) else f"{text}0"  # 1.2340 has only one reading
    if isinstance(cell, bool):
        return str(cell).upper()
    return "" if cell is None else str(cell)


def write_sheet(file: IO[bytes], rows: Iterable[list[Any]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if isinstance(value, _TIMES) and getattr(value, "tzinfo", None) is None:
            return value.to_pydatetime(warn=False) if isinstance(value, pd.Timestamp) else value
        # A sheet keeps 15 digits, which would cut a long identifier short.
        exact = isinstance(value, int) and abs(value) < 10**15
        if value is None or exact or (isinstance(value, float) and np.isfinite(value)):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        text.data_type = "s"  # openpyxl takes what starts with = for a formula
        if escape(str(value)) != str(value):
            text.quotePrefix = True  # and Excel would, once the cell is edited
        return text

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(file)

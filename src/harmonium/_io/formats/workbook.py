"""Excel's .xlsx files."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
from openpyxl.utils.datetime import from_excel

from harmonium._data.columns.spelling import folded, is_missing
from harmonium._data.table import some
from harmonium._errors import refusal, say
from harmonium._io import sheet_xml
from harmonium._io.compression import creating, suffixes, write_archive
from harmonium._io.formats import Changes, Format, Source, register
from harmonium._io.grid import Grid, trimmed
from harmonium._io.layout import FIRST_ROWS, Row, find_layout
from harmonium._io.limits import check_archive, check_shape
from harmonium._io.numbers import readings
from harmonium._io.rows import escape, header_of, rows_of

_MOST_ROWS, _MOST_COLUMNS = 2**20 - 1, 2**14  # under the header
_TIMES = (datetime.date, datetime.time, datetime.timedelta)
# The built-in date formats of East Asian and Thai Excel, which openpyxl takes for numbers.
_LOCAL_DATES = {*range(27, 37), *range(50, 59), *range(71, 79), 81}
_LAST_DAY = 2_958_465  # 9999-12-31, as a serial number


@contextmanager
def _opened(file: IO[bytes], name: str | None) -> Iterator[Any]:
    """Yield a sheet, in which a formula gives the result that was saved with it."""
    check_archive(file)
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            book: Any = openpyxl.load_workbook(file, read_only=True, data_only=True)
            styles = enumerate(book._cell_styles)
            book._date_formats = {*book._date_formats} | {
                i for i, style in styles if style.numFmtId in _LOCAL_DATES
            }
            with closing(book):
                yield _chosen(book, name)
    except (KeyError, ParseError, OSError) as error:
        raise EOFError from error


def read(source: Source) -> Grid:
    with source.open() as file, _opened(file, source.part) as sheet:
        rows, epoch = list(_filled_rows(sheet)), sheet.parent.epoch
        unsaved = sheet_xml.unsaved_formula(sheet.parent._archive.read(sheet._worksheet_path))
    if unsaved:
        warnings.warn(
            f"formulas without a saved result, such as {unsaved}, were read as missing cells. "
            "Open the workbook in a spreadsheet and save it to get their values.",
            stacklevel=2,
        )
    shape = len(rows), max((len(row) for _, row in rows), default=0)
    check_shape(*shape, 24)
    cells = np.full(shape, None, object)
    for i, (_, row) in enumerate(rows):
        cells[i, : len(row)] = row
    lines = np.array([line for line, _ in rows], np.int64)
    first = [
        Row(int(line), [_text(x).strip() for x in row], all(isinstance(x, str | None) for x in row))
        for line, row in zip(lines, cells[:FIRST_ROWS], strict=False)
    ]
    layout = find_layout(first, source.header, source.names)
    body = lines >= layout.start
    text = [pa.array(map(_text, column), pa.string()) for column in cells[body].T]
    table = pa.table(text, list(map(str, range(len(text)))))
    grid = trimmed(table, lines[body], layout, source.width)
    top = lines[~body].max() + 1 if layout.names else layout.start
    grid.empty = (
        np.setdiff1d(np.arange(top, grid.lines[-1]), lines).tolist() if len(grid.lines) else []
    )
    cells = cells[np.isin(lines, grid.lines)]
    columns = zip(grid.places, grid.columns, strict=True)
    return replace(grid, columns=[_dates(cells[:, j], epoch) or text for j, text in columns])


def _dates(cells: NDArray[Any], epoch: datetime.datetime) -> pa.ChunkedArray | None:
    """Return a column of dates, if it is one. Some may have lost their format, and be numbers."""
    if not (dated := sum(isinstance(x, datetime.datetime) for x in cells)):
        return None
    cells = np.array([None if x is None or is_missing(x) else x for x in cells], object)
    serial = [type(x) in (int, float) and 1 <= x <= _LAST_DAY for x in cells]
    if dated + sum(serial) < pd.notna(cells).sum() or dated < sum(serial):
        return None
    cells[serial] = [from_excel(x, epoch) for x in cells[serial]]
    return pa.chunked_array([pa.array(cells, pa.timestamp("us"))])


def _filled_rows(sheet: Any) -> Iterable[tuple[int, tuple[Any, ...]]]:
    sheet.reset_dimensions()  # some programs record them wrongly
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if filled := [j for j, cell in enumerate(row) if cell is not None and str(cell).strip()]:
            yield line, row[: filled[-1] + 1]


def _chosen(book: Any, name: str | None) -> Any:
    remedy = say(
        "Give {sheet=} with one of {}.", some([sheet.title for sheet in book.worksheets], 12)
    )
    if name is not None:
        for sheet in book.worksheets:
            if folded(sheet.title) == folded(name):
                return sheet
        raise refusal(f"there is no sheet {name!r}.", remedy)
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    widths = [[len(row) for _, row in islice(_filled_rows(x), FIRST_ROWS)] for x in visible]
    # A sheet of notes has one cell in a row.
    found = [x for x, rows in zip(visible, widths, strict=True) if sum(n > 1 for n in rows) > 1]
    found = found or [x for x, rows in zip(visible, widths, strict=True) if rows] or visible[:1]
    if len(found) != 1:
        raise refusal(f"{len(found)} sheets hold tables.", remedy)
    return found[0]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        point, comma = readings(text)
        return text if comma in (None, point) else f"{text}0"  # 1.2340 has only one reading
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


def check(path: Path, shape: tuple[int, int]) -> None:
    if suffixes(path)[0] == ".xlsm":
        raise ValueError(f"{path} is the name of a workbook with macros. End it in .xlsx.")
    if shape[0] > _MOST_ROWS or shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"{path} would have {shape[0]:,} rows of {shape[1]:,} columns, and a sheet holds "
            f"{_MOST_ROWS:,} of {_MOST_COLUMNS:,}. End it in .parquet or .csv."
        )


def write(table: Any, path: Path) -> None:
    frame, book = pd.DataFrame(table, copy=False), openpyxl.Workbook(write_only=True)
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

    with creating(path) as file:
        for row in chain(filter(None, [header_of(frame)]), rows_of(frame, None)):
            # A row with nothing in it would not be read.
            filled = any(value is not None for value in row)
            sheet.append([cell(value if filled else "NA") for value in row])
        sheet.close()
        book.save(content := io.BytesIO())  # after a failed write, openpyxl leaves its archive open
        file.write(content.getbuffer())


def edit(source: Source, grid: Grid, copies: Sequence[Changes], path: Path) -> int | None:
    """Change cells in the sheet's XML, since openpyxl would drop saved results, charts and more."""
    if len(copies) > 1:  # rows with formulas cannot be repeated
        return None
    with source.open() as file:
        with _opened(file, source.part) as sheet:
            part = sheet._worksheet_path
        with zipfile.ZipFile(file) as archive:
            parts = {info.filename: archive.read(info) for info in archive.infolist()}
    suffix = ".xlsm" if b"macroEnabled.main" in parts["[Content_Types].xml"] else ".xlsx"
    if suffixes(path)[0] != suffix:
        raise ValueError(f"Excel would not open {path} under that name. End it in {suffix}.")
    parts[part], formulas = sheet_xml.edited(parts[part], grid, copies[0])
    if copies[0] and any(re.search(sheet_xml.FORMULA, x) for x in parts.values()):
        for name in (name for name in parts if name.endswith("workbook.xml")):
            parts[name] = sheet_xml.recalculating(parts[name])
    write_archive(parts, path)
    return formulas


_SIGNATURE = rb"(?s)PK\x03\x04.{26}(\[Content_Types\]\.xml|_rels/|docProps/|xl/|customXml/)"
register(Format("workbook", (".xlsx", ".xlsm"), _SIGNATURE, read, write, check, edit))

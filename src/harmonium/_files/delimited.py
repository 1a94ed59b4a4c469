"""Reading delimited text. Its first lines show the layout, and Arrow parses it."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from harmonium._files.cells import is_number, unescape
from harmonium._files.grid import Grid, trimmed
from harmonium._files.layout import FIRST_ROWS, Layout, Row, find_layout, shown

SPACES = " "

# In a tie, commas come late because they may be decimal marks, and spaces last as mere padding.
_DELIMITERS = ("\t", ";", "|", ",", SPACES)
_TOKEN = re.compile(r'(?:"[^"]*")+|\S+')
_PADDED_QUOTE = re.compile(r'("[^"]*")|(?<=[\t;|,]) +(?=")')
_COMMENT = re.compile(r"\s*#(?! of )[\s#]")  # but not a first column named "# of children"
_END = "#"  # a last line, which a quote that is left open would swallow
_BLOCK = 1 << 24  # bytes


def read_delimited(
    file: Iterable[str],
    *,
    header: bool | None,
    decimal: str | None,
    known: Collection[str],
    width: int | None,
    spaced: bool,
) -> Grid:
    """Return the cells of a text file. ``spaced`` lets spaces alone part cells that are words."""
    lines = iter(file)
    head = _first_lines(lines)
    comments = list(takewhile(lambda line: _COMMENT.match(line) or not line.strip(), head))
    sample = ["\n"] * len(comments) + head[len(comments) :]
    delimiter = _delimiter(sample, decimal, spaced)
    layout = find_layout(_rows(sample, delimiter), header, known)
    if layout.names is None and header is not False:
        layout = replace(layout, names=_commented_names(comments, delimiter, layout.width))
    body: Iterable[str] = chain(head[layout.start - 1 :], lines)
    # Elsewhere a line that starts with "# " could be a label, or go on with a quoted cell.
    if is_number(head[layout.start - 1].split(delimiter)[0] or "0") and '"' not in "".join(head):
        body = ("\n" if _COMMENT.match(line) else line for line in body)
    grid = trimmed(*_parsed(body, delimiter, layout), layout, width)[0]
    names = grid.names and [unescape(name) for name in grid.names]
    return replace(grid, names=names, delimiter=delimiter)


def _first_lines(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    while sum(bool(x.strip()) and not _COMMENT.match(x) for x in head) < FIRST_ROWS:
        if not (more := list(islice(lines, max(FIRST_ROWS, len(head))))):
            break
        head += more
    if head and "\0" in head[0]:
        raise UnicodeError
    return head


def _regular(line: str, delimiter: str) -> str:
    """Return a line with one delimiter between cells, and no padding before a quote."""
    line = line.replace("\0", "").replace("\x1a", "")  # fixed-width and DOS programs leave these
    if delimiter == SPACES:
        return " ".join(_TOKEN.findall(line) if '"' in line else line.split()) + "\n"
    return _PADDED_QUOTE.sub(r"\1", line) if ' "' in line else line


def _rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Return the rows that have anything in them."""
    reader = csv.reader((_regular(line, delimiter) for line in lines), delimiter=delimiter)
    rows, start = [], 0
    with suppress(csv.Error):  # a field of over 128 kB, which a wrong delimiter gives
        for cells in reader:
            quoted = lines[start].count('"') >= 2 * len(cells) and "," not in "".join(cells)
            rows.append(Row(start + 1, [cell.strip() for cell in cells], quoted))
            start = reader.line_num
    return [row for row in rows if any(row.cells)]


def _delimiter(lines: Sequence[str], decimal: str | None, spaced: bool) -> str:
    """Return the delimiter that gives the most rows one width, and then the most numbers."""
    scores: dict[str, tuple[int, int]] = {}
    for delimiter in _DELIMITERS:
        rows = _rows(lines, delimiter)
        later = [row.cells for row in rows[len(rows) // 2 :]]
        widths = Counter(len(cells) for cells in later if len(cells) > 1)
        numbers = [is_number(cell) and cell[-1] != "," for cells in later for cell in cells]
        if delimiter == SPACES:  # words in one cell have spaces between them too
            possible = all(numbers) if scores else spaced or any(numbers)
        else:
            possible = not (delimiter == "," and decimal == "comma" and '"' not in "".join(lines))
        if possible and 2 * widths.total() > len(later):
            usual = widths.most_common(1)[0][0]
            scores[delimiter] = sum(len(row.cells) == usual for row in rows), sum(numbers)
    best = max(scores, key=scores.__getitem__, default="\t")
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    halves = rest and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in rest)
    if best == "," and halves and "," not in first and not (decimal or is_number(first)):
        raise ValueError(
            f"the lines under {first!r:.40} could be one number each, or two cells. Give --decimal "
            "comma or --decimal point to settle it."
        )
    return best


def _commented_names(comments: Sequence[str], delimiter: str, width: int) -> list[str] | None:
    """Return the names in a header that is written as a comment, as numpy.savetxt does."""
    last = [line.lstrip("# ") for line in comments if line.strip()][-1:]
    for row in _rows(last, delimiter):
        if len({*row.cells}) == len(row.cells) == width > 1:
            return row.cells
    return None


def _content(lines: Iterable[str], delimiter: str, start: int) -> tuple[memoryview, int]:
    """Return the lines as Arrow takes them, and the size of the longest."""
    content, longest, bare, lost = io.BytesIO(), 0, None, None
    for number, line in enumerate(lines, start):
        line = _regular(line, delimiter)
        longest = max(longest, content.write(line.encode()))
        if line.strip(f" \n{delimiter}"):
            lost = bare
        elif delimiter != SPACES and delimiter in line:
            bare = bare or number
    if lost:
        warnings.warn(
            f"rows with nothing in them, the first at line {lost}, were skipped. "
            "To keep a row whose cells are all missing, write NA in it.",
            stacklevel=2,
        )
    content.write(f"\n{_END}\n".encode())
    return content.getbuffer(), longest


def _parsed(
    lines: Iterable[str], delimiter: str, layout: Layout
) -> tuple[pa.Table, NDArray[np.int64]]:
    """Return the rows as text, and the line of each."""
    content, longest = _content(lines, delimiter, layout.start)
    names = list(map(str, range(layout.width)))
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[layout.start + row.number - 1] = row.text
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=max(_BLOCK, 2 * longest), column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise ValueError('a cell opens a quote (") that is not closed. Remove it.') from error
    last = layout.start + len(table) + len(odd) - 1
    numbers = np.setdiff1d(np.arange(layout.start, last), list(odd), assume_unique=True)
    if (odd.pop(last) if last in odd else table.column(0)[-1].as_py()) != _END:
        raise ValueError(f'line {last} opens a quote (") that is not closed. Remove it.')
    table = table.slice(0, len(numbers))
    if not (mended := dict(_mended(odd, delimiter, layout))):
        return table, numbers
    rows = pa.table([pa.array(cells) for cells in zip(*mended.values(), strict=True)], names)
    numbers = np.append(numbers, list(mended))
    return pa.concat_tables([table, rows]).take(np.argsort(numbers)), np.sort(numbers)


def _mended(odd: dict[int, str], delimiter: str, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that differ from the rest only in the delimiters at their end."""
    for line, text in odd.items():
        cells = next(csv.reader([text], delimiter=delimiter), [])
        if not "".join(cells).strip() or re.match(r"\s*#(?![A-Z]/|[A-Z/0]+[!?])", text):
            continue  # a comment, but not #N/A or #DIV/0!
        if len(cells) < layout.used.stop or "".join(cells[layout.width :]).strip():
            remedy = (
                "Write NA in a cell that is missing"
                if len(cells) < layout.width
                else f"Put quotes around a cell that has {delimiter!r} in it"
            )
            raise ValueError(
                f"{shown(Row(line, cells))} has {len(cells)} cell{'s' * (len(cells) != 1)} but "
                f"the table has {layout.width} columns. {remedy}, or remove the line."
            )
        yield line, (cells + [""] * layout.width)[: layout.width]

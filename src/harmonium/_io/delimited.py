"""Reading delimited text. Its first lines show the layout, and Arrow parses it."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from harmonium._errors import refusal, say
from harmonium._io import limits
from harmonium._io.formats import Source
from harmonium._io.grid import Grid, trimmed
from harmonium._io.layout import FIRST_ROWS, Layout, Row, find_layout, is_row_of, shown
from harmonium._io.numbers import is_number
from harmonium._io.rows import unescape

SPACES = " "
Odd = dict[int, str]  # the rows with another number of cells than the table

# In a tie, commas come late because they may be decimal marks, and spaces last as mere padding.
_DELIMITERS = ("\t", ";", "|", ",", SPACES)
TOKEN = re.compile(r'(?:"[^"]*")+|\S+')
_PADDED_QUOTE = re.compile(r'("[^"]*")|(?<=[\t;|,]) +(?=")')
_COMMENT = re.compile(r"\s*#(?! of )[\s#]")  # but not a first column named "# of children"
_END = "#"  # a last line, which a quote that is left open would swallow
_BLOCK = 1 << 24  # bytes
_WIDE = 20_000  # columns
_SAMPLE, _FEWEST_ROWS = 1 << 21, 12  # characters, and rows, that show the layout


def read_delimited(file: IO[str], source: Source, spaced: bool) -> Grid:
    """Return the cells of a text file. ``spaced`` lets spaces alone part cells that are words."""
    lines = _limited_lines(file)
    head = _first_lines(lines)
    comments = list(takewhile(lambda line: _COMMENT.match(line) or not line.strip(), head))
    comments = comments if len(comments) < len(head) or len(head) < 3 else []
    delimiter = _delimiter(_below(comments, head), source.decimal, spaced)
    rows = _rows(_below(comments, head), delimiter)
    if not rows and max(map(len, head), default=0) > csv.field_size_limit():
        raise ValueError(
            f"its first row has a cell of over {csv.field_size_limit():,} characters, which is the "
            "limit. Put commas, tabs or spaces between the cells."
        )
    for row in reversed(_rows(comments, delimiter) if rows else []):
        if not is_row_of(row, rows):
            break
        rows, comments = [row, *rows], comments[: row.line - 1]
    layout = find_layout(rows, source.header, source.names)
    if layout.names is None and source.header is not False:
        layout = replace(layout, names=_commented_names(comments, delimiter, layout.width))
    body: Iterable[str] = chain(head[layout.start - 1 :], lines)
    # Elsewhere a line that starts with "# " could be a label, or go on with a quoted cell.
    first = head[layout.start - 1].split(delimiter, 1)[0]
    if is_number(first or "0") and not any('"' in line for line in head):
        body = _without_comments(body, delimiter, layout)
    above = range(layout.start - 1, 0, -1)
    empty = [*takewhile(lambda n: _is_empty_row(head[n - 1], delimiter, layout.width), above)][::-1]
    grid = trimmed(*_parsed(body, delimiter, layout, empty), layout, source.width)
    names, row_names = (x and list(map(unescape, x)) for x in (grid.names, grid.row_names))
    return replace(grid, names=names, row_names=row_names, empty=empty, delimiter=delimiter)


def _limited_lines(file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, limits.LONGEST_LINE + 1), ""), 1):
        if len(line) > limits.MOST_COLUMNS:
            if len(line) > limits.LONGEST_LINE:
                raise ValueError(
                    f"line {number} is longer than the limit of {limits.LONGEST_LINE:,} "
                    "characters. Give one row for each case, each on its own line."
                )
            bare = re.sub("  +", " ", re.sub(r'"[^"]*"', "", line)).strip()
            limits.check_shape(1, max(map(bare.count, _DELIMITERS)) + 1)
        yield line


def _first_lines(lines: Iterator[str]) -> list[str]:
    """Return enough lines to show the layout, which are few if they are long."""
    head, rows, size = [], 0, 0
    for line in lines:
        head.append(line)
        rows, size = rows + bool(line.strip() and not _COMMENT.match(line)), size + len(line)
        if rows >= (FIRST_ROWS if size < _SAMPLE else _FEWEST_ROWS):
            break
    if head and "\0" in head[0]:
        raise UnicodeError
    return head


def _below(comments: list[str], head: list[str]) -> list[str]:
    return ["\n"] * len(comments) + head[len(comments) :]


def _without_comments(lines: Iterable[str], delimiter: str, layout: Layout) -> Iterator[str]:
    said = False
    for number, line in enumerate(lines, layout.start):
        if _COMMENT.match(line):
            cells = regular(line.lstrip("# "), delimiter).split(delimiter)
            if not said and len(cells) == layout.width and is_number(cells[0]):
                said = True
                warnings.warn(
                    f"rows that start with #, the first at line {number}, were skipped as "
                    "comments. To keep one, put its first cell in quotes.",
                    stacklevel=2,
                )
            line = "\n"
        yield line


def regular(line: str, delimiter: str) -> str:
    """Return a line with one delimiter between cells, and no padding before a quote."""
    line = line.replace("\0", "").replace("\x1a", "")  # fixed-width and DOS programs leave these
    if delimiter == SPACES:
        return " ".join(TOKEN.findall(line) if '"' in line else line.split()) + "\n"
    return _PADDED_QUOTE.sub(r"\1", line) if ' "' in line else line


def _rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Return the rows that have anything in them."""
    reader = csv.reader((regular(line, delimiter) for line in lines), delimiter=delimiter)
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
    for delimiter in (x for x in _DELIMITERS if x == SPACES or any(x in line for line in lines)):
        rows = _rows(lines, delimiter)
        later = [row.cells for row in rows[len(rows) // 2 :]]
        widths = Counter(len(cells) for cells in later if len(cells) > 1)
        numbers = [is_number(cell) and cell[-1] != "," for cells in later for cell in cells[:999]]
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
        raise refusal(
            f"the lines under {first!r:.40} could be one number each, or two cells.",
            say("Give {decimal='comma'} or {decimal='point'} to settle it."),
        )
    return best


def _commented_names(comments: Sequence[str], delimiter: str, width: int) -> list[str] | None:
    """Return the names in a header that is written as a comment, as numpy.savetxt does."""
    last = [line.lstrip("# ") for line in comments if line.strip()][-1:]
    for row in _rows(last, delimiter):
        if len({*row.cells}) == len(row.cells) == width > 1:
            return row.cells
    return None


def _is_empty_row(line: str, delimiter: str, width: int) -> bool:
    """Return whether a line has cells, all empty. In a table of one column, a blank line has."""
    marked = width == 1 or '"' in line or (delimiter != SPACES and delimiter in line)
    return marked and not line.strip(f' "\r\n{delimiter}')


def _content(
    lines: Iterable[str], delimiter: str, layout: Layout, empty: list[int]
) -> tuple[memoryview, int, int]:
    """Return the lines as Arrow takes them, the size of the longest, and the last one's number.

    The numbers of the empty rows are added to ``empty``, but for blank lines at the end.
    """
    content, longest, number, blank = io.BytesIO(), 0, layout.start, []
    for number, line in enumerate(lines, layout.start):
        line = regular(line, delimiter)
        longest = max(longest, content.write(line.encode()))
        if _is_empty_row(line, delimiter, layout.width):
            blank.append(number)
        if blank and line != "\n":
            empty += blank
            blank.clear()
    content.write(("\n" * (not line.endswith("\n")) + f"{_END}\n").encode())
    return content.getbuffer(), longest, number


def _split(content: memoryview, delimiter: str, width: int, longest: int) -> tuple[pa.Table, Odd]:
    """Return the rows that have ``width`` cells, and the text of the others."""
    names, odd = list(map(str, range(width))), {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    # Arrow pays for each column in each block, so a block holds many rows.
    block = max(_BLOCK, 2 * longest, min(1 << 30, 2000 * width))
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ), odd
    except pa.ArrowInvalid as error:
        raise ValueError('a cell opens a quote (") that is not closed. Remove it.') from error


def _split_wide(content: memoryview, delimiter: str, width: int) -> tuple[pa.Table, Odd] | None:
    """Do the same a line at a time, if each is a row. Arrow's parser takes 8 kB for each column."""
    rows, odd = [], {}
    for number, match in enumerate(re.finditer(rb"(.*)\n", content)):
        if (line := match[1].decode()).count('"') % 2:
            return None
        if '"' in line:
            cells = pa.array(next(csv.reader([line], delimiter=delimiter)))
        else:
            cells = pc.split_pattern([line], delimiter).values
        if len(cells) == width:
            rows.append(cells)
        else:
            odd[number] = line
    columns, n, step = [], len(rows), 256
    for start in range(0, width if rows else 0, step):
        block = pa.concat_arrays([row[start : start + step] for row in rows])
        block = block.take(np.arange(len(block)).reshape(n, -1).T.ravel())
        columns += [block.slice(at, n) for at in range(0, len(block), n)]
    return (pa.table(columns, list(map(str, range(width)))), odd) if rows else None


def _parsed(
    lines: Iterable[str], delimiter: str, layout: Layout, empty: list[int]
) -> tuple[pa.Table, NDArray[np.int64]]:
    """Return the rows as text, and the line of each."""
    content, longest, last_line = _content(lines, delimiter, layout, empty)
    wide = layout.width >= _WIDE and _split_wide(content, delimiter, layout.width)
    table, odd = wide or _split(content, delimiter, layout.width, longest)
    odd = {layout.start + row: text for row, text in odd.items()}
    last = layout.start + len(table) + len(odd) - 1
    numbers = np.setdiff1d(np.arange(layout.start, last), list(odd), assume_unique=True)
    if (odd.pop(last) if last in odd else table.column(0)[-1].as_py()) != _END:
        raise ValueError(f'line {last} opens a quote (") that is not closed. Remove it.')
    table = table.slice(0, len(numbers))
    if last <= last_line:  # some cells hold line breaks, so rows and lines count differently
        breaks = np.zeros(last + 1, np.int64)
        breaks[numbers + 1] = sum(pc.count_substring(x, "\n").to_numpy() for x in table.columns)
        breaks[[row + 1 for row in odd]] = [text.count("\n") for text in odd.values()]
        line_of = np.arange(last + 1) + breaks.cumsum()
        numbers, odd = line_of[numbers], {int(line_of[row]): text for row, text in odd.items()}
    if not (mended := dict(_mended(odd, delimiter, layout))):
        return table, numbers
    columns = [pa.array(cells) for cells in zip(*mended.values(), strict=True)]
    rows = pa.table(columns, table.column_names)
    numbers = np.append(numbers, list(mended))
    return pa.concat_tables([table, rows]).take(np.argsort(numbers)), np.sort(numbers)


def _mended(odd: Odd, delimiter: str, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that differ from the rest only in the delimiters at their end."""
    for line, text in odd.items():
        cells = next(csv.reader([text], delimiter=delimiter), [])
        if not "".join(cells).strip() or re.match(r"\s*#(?![A-Z]/|[A-Z/0]+[!?])|```", text):
            continue  # Markdown's fence or a comment, but not #N/A or #DIV/0!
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

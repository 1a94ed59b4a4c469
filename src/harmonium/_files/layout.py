"""Working out, from its first lines, where the table is in a file of delimited text."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from harmonium._files.cells import TRUTH, has_decimal_comma, unescape, value

WHITESPACE = " "
MOST_LINES_IN_A_CELL = 100

# Commas come late because they may be decimal marks, and spaces last because they may be padding.
_DELIMITERS = ("\t", ";", "|", ",")
_QUOTED = re.compile(r'"[^"]*"')
_OPEN_QUOTE = re.compile(r'(^|[\t;|,]) *"')
_BLANK = re.compile(r'[\s;|,"\x1a]*')
_COMMENT = re.compile(r"\s*#(?![A-Z]/[A-Z]|[A-Z/0]+[!?])")  # but not #N/A or #DIV/0!
_ROW_NAMES = ("", "Unnamed: 0")


class Line(NamedTuple):
    """One row of text, and the number of the line in the file at which it starts."""

    number: int
    text: str

    @property
    def is_blank(self) -> bool:
        return _BLANK.fullmatch(self.text) is not None

    @property
    def is_comment(self) -> bool:
        return _COMMENT.match(self.text) is not None

    def cells(self, delimiter: str) -> list[str]:
        text = self.text.replace("\t", " ").strip() if delimiter == WHITESPACE else self.text
        if '"' in text:
            row = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        else:
            row = text.split(None if delimiter == WHITESPACE else delimiter)
        return [cell.strip() for cell in row]

    def width(self, delimiter: str) -> int:
        if delimiter == WHITESPACE or '"' in self.text:
            return len(self.cells(delimiter))
        return self.text.count(delimiter) + 1


@dataclass(frozen=True)
class Layout:
    """How the rows of one file are to be read."""

    delimiter: str
    decimal: str
    start: int  #: the line number of the first row of data, or of a blank line before it
    width: int  #: cells in a row
    used: range  #: columns that are not mere margin, as far as the first lines show
    names: list[str] | None  #: one for each of the ``width`` columns; "" where there is none
    row_names: bool  #: whether the first column names the rows


def lines_of(file: Iterable[str]) -> Iterator[Line]:
    """Yield the rows of a text file, keeping a quoted line break inside its row."""
    numbered = enumerate(file, start=1)
    for number, text in numbered:
        if "\0" in text:
            raise UnicodeError
        if text.count('"') % 2 and _OPEN_QUOTE.search(_QUOTED.sub("_", text)):
            for _, more in islice(numbered, MOST_LINES_IN_A_CELL):
                text += more
                if more.count('"') % 2:
                    break
            else:
                raise ValueError(f'line {number} opens a quote (") that is not closed. Remove it.')
        yield Line(number, text.rstrip("\n"))


def find_layout(first_lines: Sequence[Line], header: bool | None) -> Layout:
    """Return the layout that the first lines of a file show. ``header`` overrules the guess."""
    lines = [line for line in first_lines if not (line.is_blank or line.is_comment)]
    if not lines:
        raise ValueError("there are no rows. Give a file with one row for each case.")
    # Titles and the header come first, so the later lines are the typical ones.
    later = len(lines) // 2
    delimiter = find_delimiter(lines[later:])
    rows = [line.cells(delimiter) for line in lines]
    width = Counter(map(len, rows[later:])).most_common(1)[0][0]
    used = _used(rows[later:], width)

    top = 0
    while top + 1 < len(rows) and _is_title(rows[top], rows[top + 1], len(used)):
        top += 1
    first, start = rows[top], lines[top].number
    body = rows[top + 1 :]
    asked = header is not None
    if header is None:
        header = _is_header(lines[top], first, body, lines[top + 1 :])

    names: list[str] | None = None
    if header:
        names, start = first, start + 1
    else:
        body = rows[top:]
        comments = [line for line in first_lines if line.is_comment and line.number < start]
        if comments and not asked:
            names = _commented_names(comments[-1], delimiter, width)
    used = _used(body, width)
    row_names = False
    if names is not None:
        names, row_names = _align([unescape(name) for name in names], body, width, used)
        width = len(names)
        used = _used([names, *body], width)
    commas = any(has_decimal_comma(cell) for row in body for cell in row)
    return Layout(delimiter, "," if commas else ".", start, width, used, names, row_names)


def find_delimiter(lines: Sequence[Line]) -> str:
    """Return the delimiter of some typical lines."""
    texts = [_QUOTED.sub("_", line.text) for line in lines]
    tabs = {text.count("\t") for text in texts}
    if len(tabs) > 1 and len({len(text.split()) for text in texts}) == 1:
        texts = [text.replace("\t", " ") for text in texts]  # aligned by eye, with both
    for delimiter in _DELIMITERS:
        # A tab at either end of a line may be padding.
        if 2 * sum(delimiter in text.strip() for text in texts) >= len(texts):
            return delimiter
    return "\t" if any("\t" in text and " " not in text for text in texts) else WHITESPACE


def _used(rows: Iterable[list[str]], width: int) -> range:
    """Return the columns from the first to the last that holds anything."""
    filled = {column for row in rows for column, cell in enumerate(row[:width]) if cell}
    return range(min(filled), max(filled) + 1) if filled else range(width)


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell]


def _is_word(cell: str) -> bool:
    return value(cell) is None and value(cell, ",") is None


def _is_title(row: list[str], below: list[str], columns: int) -> bool:
    """Return whether a row is text that does not span the table."""
    row, below = _filled(row), _filled(below)
    if not any(map(_is_word, row)):
        return False
    if 2 * sum(map(_is_word, below)) > len(below) and len(row) != len(below):
        return len(row) < len(below) or len(row) > columns
    return len(row) < columns and len(row) <= max(1, columns // 2)


def _is_header(line: Line, row: list[str], body: list[list[str]], below: Sequence[Line]) -> bool:
    cells = _filled(row)
    seen = {cell.lower() for other in body for cell in other}
    # Over columns of digits, "y" and "n" are names.
    truths_are_names = bool(body) and seen.isdisjoint(TRUTH)
    words = [c for c in cells if _is_word(c) or (truths_are_names and c.lower() in TRUTH)]
    if 2 * len(words) >= len(cells):
        return True
    if not body or len(set(cells)) < len(cells):
        return False
    # Names are quoted when the rows are not, unless a decimal comma explains the quotes.
    quoted = line.text.count('"') >= 2 * len(row) and not any("," in cell for cell in cells)
    if quoted and not any(other.text.endswith('"') for other in below):
        return True

    numbers = [cell for cell in cells if cell not in words]
    if not all(cell.isdecimal() for cell in numbers):
        return False
    counting = numbers == [str(n) for n in range(len(numbers))]
    if counting and not row[0] and all(other[0] for other in body):
        return True
    # Years, positions or column numbers stand out over values that go no higher than 1.
    rest = {cell for other in body for cell in other[not row[0] :]}
    if max(map(float, numbers)) > 1 and not any(abs(value(cell) or 0) > 1 for cell in rest):
        return True
    if counting and len(row) > 1:
        if len(row) > 9:
            return True
        warnings.warn(
            f"line {line.number} ({line.text.strip()}) could be data or column numbers, and was "
            "read as data. Give --header or --no-header to settle it.",
            stacklevel=2,
        )
    return False


def _commented_names(comment: Line, delimiter: str, width: int) -> list[str] | None:
    """Return the names in a header that is written as a comment, as numpy.savetxt does."""
    text = comment.text.lstrip().removeprefix("#").lstrip(" ")
    names = Line(comment.number, text).cells(delimiter)
    return names if len(names) == width > 1 and len(set(names)) == width else None


def _align(
    names: list[str], body: list[list[str]], width: int, used: range
) -> tuple[list[str], bool]:
    """Return a name for each column, and whether the first column holds the names of the rows."""
    labels = [row[0] for row in body]
    named_rows = all(labels) and (
        any(_is_word(label) or (value(label) or 0) > 1 for label in labels)
        or labels in (["0"], ["1"], ["0", "1"])
    )
    if named_rows and len(names) == width - 1 and used.stop == width and names[-1]:
        names = ["", *names]  # R leaves out the corner cell.
    while names and not names[-1]:
        names = names[:-1]
    if len(names) < used.stop:
        raise ValueError(
            f"the header has {len(names)} names but the rows have {used.stop} cells. "
            "Name every column, or remove that line if it is a title."
        )
    row_names = bool(names) and named_rows and names[0] in _ROW_NAMES
    return (["", *names[1:]] if row_names else names), row_names

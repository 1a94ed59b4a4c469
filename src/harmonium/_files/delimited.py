"""Reading and writing tables of numbers as delimited text."""

import csv
import io
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._files.cells import escape, folded, thousands_mark, unescape, value
from harmonium._files.layout import WHITESPACE, Layout, Line, find_delimiter, find_layout, lines_of

# The layout is judged on this many rows. The rest are parsed a block at a time, since pandas
# spends eight bytes on a cell that we keep in one.
_FIRST_ROWS = 100
_BLOCK_CELLS = 2**21
_BLOCK_ROWS = 256

Names = dict[int, str]  # of columns, by their place in the file


def read_delimited(
    file: TextIO, *, header: bool | None, columns: Sequence[str] | int | None, text: Sequence[str]
) -> NDArray[Any] | pd.DataFrame:
    """Return the table in a text file: a frame if it has column names, else an array."""
    lines = lines_of(file)
    first: list[Line] = []
    rows = 0
    for line in lines:
        first.append(line)
        rows += not (line.is_blank or line.is_comment)
        if rows == _FIRST_ROWS:
            break
    layout = find_layout(first, header)
    numeric, verbatim = _roles(layout, columns, text)

    body = _body(chain(first, lines), layout)
    blocks, texts = [], []
    as_text = [0] * layout.row_names + list(verbatim)
    while block := list(islice(body, max(_BLOCK_ROWS, _BLOCK_CELLS // layout.width))):
        frame = _parse(block, layout, as_text)
        texts.append(frame[as_text].fillna("").map(unescape))
        blocks.append(narrowed(_numbers(frame[list(numeric)], block, layout)))
    if not blocks:
        raise ValueError(
            "there is a header but no rows of numbers. Cells must be separated by commas, "
            "tabs, semicolons or spaces."
        )
    X, cells = np.concatenate(blocks), pd.concat(texts, ignore_index=True)

    if layout.names is None:
        expected = len(columns) if isinstance(columns, Sequence) else columns
        return X if X.shape[1] == expected else _without_margins(X, layout.used)
    X, numeric = _without_nameless(X, numeric)
    # pandas numbers the columns and rows that have no names.
    if _are_places(list(numeric.values()), columns) and not verbatim:
        return X
    table = pd.DataFrame(X, columns=list(numeric), copy=False)
    names = dict(sorted((numeric | verbatim).items()))
    if verbatim:
        table = pd.concat([table, cells[list(verbatim)]], axis=1)[list(names)]
    table.columns = pd.Index(list(names.values()))
    if layout.row_names and not _is_counting(row_names := list(cells[0])):
        table.index = pd.Index(row_names)
    return table


def read_cells(file: TextIO) -> list[str]:
    """Return the cells of a text file that has one column, its name included if it has one."""
    lines = [line for line in lines_of(file) if not (line.is_blank or line.is_comment)]
    delimiter = find_delimiter(lines[:_FIRST_ROWS])
    cells = []
    for line in lines:
        row = [cell for cell in line.cells(delimiter.replace(WHITESPACE, "\t")) if cell]
        if len(row) > 1:
            raise ValueError(
                f"line {line.number} ({_shown(line.text)}) has {len(row)} cells. Give a file with "
                "one value on each line, and decimal points in numbers."
            )
        cells.append(unescape(row[0]))
    return cells


def write_delimited(file: TextIO, table: NDArray[Any] | pd.DataFrame, delimiter: str) -> None:
    """Write a table so that `read_delimited` gives it back."""
    # DataFrame.to_csv pays for each column every few rows, which is far too slow on wide tables.
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    if not isinstance(table, pd.DataFrame):
        writer.writerows(_rows(table))
        return
    if not isinstance(table.index, pd.RangeIndex):
        table = pd.concat([table.index.to_series().astype(str).rename(""), table], axis=1)
    names = [escape(str(name)) for name in table.columns]
    # Quotes tell a header from a row of data, a comment or another delimiter.
    plain = delimiter != WHITESPACE and all(n.isidentifier() and value(n) is None for n in names)
    quoting = csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
    (writer if plain else quoting).writerow(names)

    numeric = np.array([dtype.kind in "biuf" for dtype in table.dtypes])
    places, empty = np.flatnonzero(~numeric).tolist(), "NA" * (delimiter == WHITESPACE)
    texts = table.loc[:, ~numeric].to_numpy(object).tolist()
    for row, cells in zip(_rows(table.loc[:, numeric].to_numpy()), texts, strict=True):
        for place, cell in zip(places, cells, strict=True):
            row.insert(place, (escape(cell) if value(cell) is None else cell) or empty)
        writer.writerow(row)


def _rows(X: NDArray[Any]) -> Iterator[list[Any]]:
    """Yield each row's cells: whole numbers as integers, fractions in the fewest exact digits."""
    step = max(1, _BLOCK_CELLS // 8 // max(1, X.shape[1]))
    for start in range(0, len(X), step):
        block = X[start : start + step]
        if block.dtype.kind not in "iu":
            x = block if block.dtype.kind == "f" else block.astype(float)
            whole = (np.rint(x) == x) & (np.abs(x) < 2.0**53)
            block = np.where(whole, x, 0).astype(np.int64).astype(object)
            block[~whole] = x[~whole].astype(str)
            block[np.isnan(x)] = "NA"
        yield from block.tolist()


def _are_places(names: list[str], wanted: Sequence[str] | int | None) -> bool:
    """Return whether a header only counts the columns. A model's own names may be numbers too."""
    return _is_counting(names) and not (isinstance(wanted, Sequence) and {*wanted} <= {*names})


def _roles(
    layout: Layout, wanted: Sequence[str] | int | None, text: Sequence[str]
) -> tuple[Names, Names]:
    """Return the columns to read as numbers, and those to keep as text."""
    names = dict(enumerate(layout.names or [""] * layout.width))
    if layout.row_names:
        del names[0]
    for name, count in Counter(filter(None, names.values())).items():
        if count > 1:
            raise ValueError(
                f"{count} columns are named {_shown(name)}. Give each a name of its own."
            )
    verbatim = _matched(names, text, "the columns")
    numeric = {j: name for j, name in names.items() if j not in verbatim}
    if isinstance(wanted, Sequence) and not _are_places(list(names.values()), wanted):
        numeric = _matched(numeric, wanted, "the model's columns")
        verbatim = {j: name for j, name in (names | verbatim).items() if name and j not in numeric}
    if not numeric:
        raise ValueError("no columns are left for the model. Keep at least one.")
    return numeric, verbatim


def _matched(names: Names, wanted: Sequence[str], what: str) -> Names:
    """Return the places of the wanted columns, forgiving case and stray spaces."""
    exact = {name: j for j, name in names.items() if name}
    loose = {folded(name): exact[name] for name in sorted(exact.keys() - set(wanted))}
    found = {name: exact[name] if name in exact else loose.pop(folded(name), -1) for name in wanted}
    if missing := [name for name, j in found.items() if j < 0]:
        header = f", which has {listed(list(exact))}" if exact else ": there is none"
        raise ValueError(
            f"{what} {listed(missing)} are not in the header{header}. Add or rename them."
        )
    return dict(sorted((j, name) for name, j in found.items()))


def _body(lines: Iterable[Line], layout: Layout) -> Iterator[Line]:
    """Yield the rows of data, each of the table's width; pandas would pad a short one silently."""
    empty_row, warned = None, False
    for line in lines:
        if line.number < layout.start:
            continue
        if line.is_blank:
            if line.text.strip(" \x1a") and not empty_row:
                empty_row = line.number
            continue
        fits = line.width(layout.delimiter) == layout.width
        # A row's name may start with the mark of a comment.
        if line.is_comment and not (fits and layout.row_names):
            continue
        if empty_row and not warned:
            warnings.warn(
                f"rows with nothing in them, the first at line {empty_row}, were skipped. "
                "To keep a row whose cells are all missing, write NA in it.",
                stacklevel=2,
            )
            warned = True
        yield line if fits else _fitted(line, layout)


def _fitted(line: Line, layout: Layout) -> Line:
    """Return a row that differs from the rest only in trailing delimiters, at their width."""
    cells = line.cells(layout.delimiter)
    if len(cells) < layout.used.stop or any(cells[layout.width :]):
        raise ValueError(
            f"line {line.number} ({_shown(line.text)}) has {len(cells)} "
            f"cell{'s' * (len(cells) != 1)} but the table has {layout.width} columns. "
            "Write NA in a cell that is missing, or remove the line."
        )
    text = io.StringIO()
    cells = (cells + [""] * layout.width)[: layout.width]
    csv.writer(text, delimiter=layout.delimiter, lineterminator="").writerow(cells)
    return Line(line.number, text.getvalue())


def _parse(block: list[Line], layout: Layout, as_text: list[int]) -> pd.DataFrame:
    spaced = layout.delimiter == WHITESPACE
    return pd.read_csv(
        io.StringIO("\n".join(line.text for line in block)),
        sep=r"\s+" if spaced else layout.delimiter,
        header=None,
        decimal="." if layout.delimiter == "," else layout.decimal,
        dtype=dict.fromkeys(as_text, str),
        na_values=[""],  # "NA" must survive in text, so `_numbers` reads it
        keep_default_na=False,
        skipinitialspace=True,
        low_memory=False,
    )


def _numbers(frame: pd.DataFrame, block: list[Line], layout: Layout) -> NDArray[np.float64]:
    """Return a block as numbers, reading the words and oddly written cells that pandas left."""
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    if numeric.all():
        X = frame.to_numpy(float)
    else:
        X = np.empty(frame.shape)
        X[:, numeric] = frame.loc[:, numeric].to_numpy(float)
        codes, cells = pd.factorize(frame.loc[:, ~numeric].to_numpy(object).ravel())
        values = [value(str(cell), layout.decimal) for cell in cells]
        # Infinity marks what cannot be read, and the code of a missing cell is -1.
        meanings = np.array([math.inf if x is None else x for x in values] + [math.nan])
        X[:, ~numeric] = meanings[codes].reshape(len(X), -1)
    for row, column in np.argwhere(np.isinf(X))[:1]:
        raise ValueError(_not_a_number(block[row], int(frame.columns[column]), layout))
    return X


def _not_a_number(line: Line, column: int, layout: Layout) -> str:
    cell = line.cells(layout.delimiter)[column]
    name = f" ({_shown(layout.names[column])})" if layout.names else ""
    where = f"line {line.number}, column {column + 1}{name} holds {_shown(cell)}"
    if mark := thousands_mark(cell):
        return (
            f"{where}, where {mark!r} could mark decimals or thousands. "
            "Save the file with decimal points and no thousands separators."
        )
    remedy = "Write a number, true/false, yes/no or NA there, or remove the row or column."
    if layout.names is None and line.number == layout.start:
        remedy += " If that line names the columns, give --header."
    elif layout.names and line.number == layout.start:
        remedy += " A new model can leave a column out with --ignore."
    return f"{where}, which is not a finite number. {remedy}"


def _shown(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(_shown, names[:5])) + more


def narrowed(X: NDArray[Any]) -> NDArray[Any]:
    """Return the same values in the smallest type that holds them exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        if np.array_equal(small := X.astype(np.uint8), X):
            return small
        single = X.astype(np.float32)
    return single if np.array_equal(single, X, equal_nan=True) else X


def _without_margins(X: NDArray[Any], used: range) -> NDArray[Any]:
    """Drop the empty columns that a spreadsheet or a trailing delimiter leaves at the sides."""
    margins = [j for j in range(X.shape[1]) if j not in used]
    kept = [used.start, used.stop - 1, *(j for j in margins if not np.isnan(X[:, j]).all())]
    return narrowed(X[:, min(kept) : max(kept) + 1]) if margins else X


def _without_nameless(X: NDArray[Any], names: Names) -> tuple[NDArray[Any], Names]:
    """Drop the columns that have neither a name nor a value."""
    if all(names.values()):
        return X, names
    for values, (j, name) in zip(X.T, names.items(), strict=True):
        if not name and not np.isnan(values).all():
            raise ValueError(f"column {j + 1} has no name. Name it or remove it.")
    kept = [bool(name) for name in names.values()]
    return narrowed(X[:, kept]), {j: name for j, name in names.items() if name}


def _is_counting(names: list[str]) -> bool:
    return all(name == str(n) for n, name in enumerate(filter(None, names)))

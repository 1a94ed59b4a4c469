"""Table files, by extension: text, Parquet, Excel, arrays, sparse matrices and alignments.

The command line is the only caller, so remedies are given as its flags.
"""

import codecs
import csv
import io
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from harmonium._data.spelling import folded
from harmonium._files import arrays, workbook
from harmonium._files.alignments import (
    check_alignment_output,
    is_alignment,
    read_alignment,
    write_alignment,
)
from harmonium._files.atomic import check_writable, replacing
from harmonium._files.cells import is_number
from harmonium._files.columns import typed, verbatim
from harmonium._files.compression import DAMAGED, suffixes, unpacked
from harmonium._files.delimited import read_delimited
from harmonium._files.grid import Grid
from harmonium._files.layout import is_counting
from harmonium._files.parquet import read_parquet, write_parquet
from harmonium._files.rows import header_of, rows_of, write_delimited
from harmonium._ranks import ALONE, Ranks

Table: TypeAlias = NDArray[Any] | pd.DataFrame | sparse.sparray | sparse.spmatrix
Source: TypeAlias = str | os.PathLike[str]

_DELIMITERS = {".csv": ",", ".data": ",", ".tsv": "\t", ".tab": "\t", ".txt": " ", ".dat": " "}
_PARQUET = (".parquet", ".pq", ".parq")
_SHEETS = (".xlsx", ".xlsm")
_BINARY = (*arrays.ARRAYS, *_PARQUET, *_SHEETS)
_OTHER_FORMATS = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".feather", ".arrow", ".json", ".jsonl", ".h5", ".mat"),
    *(".sav", ".dta", ".rds", ".sas7bdat", ".pkl", ".pickle", ".pt", ".safetensors", ".tar", ".7z"),
)
_FORMATS = ".csv, .tsv, .txt (each also as .gz), .parquet, .xlsx, .npy or .npz"
_LARGE = 1 << 24  # cells, from which columns are not copied into one block
_WIDE = 1024  # columns, from which they are all the same


def source_of(path: Source) -> tuple[Path, str | None]:
    """Split ``FILE.npz:NAME`` or ``FILE.xlsx:NAME`` into the file and its array or sheet."""
    match = re.fullmatch(r"(.+\.(?:npz|xls[xm])):(.+)", os.fspath(path), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match else (Path(path), None)


def is_array(path: Path) -> bool:
    return path.suffix.lower() in arrays.ARRAYS


def is_table(path: Path) -> bool:
    suffix, packing = suffixes(path)
    return bool(packing) or suffix in {*_BINARY, ".csv", ".tsv", ".txt"} or is_alignment(path)


def format_of(path: Path) -> str:
    suffix = suffixes(path)[0]
    formats = {"array": arrays.ARRAYS, "parquet": _PARQUET, "sheet": _SHEETS}
    found = (name for name, endings in formats.items() if suffix in endings)
    return "alignment" if is_alignment(path) else next(found, "text")


@dataclass(frozen=True)
class Contents:
    """A table, and what is needed to write it back as it was."""

    table: Table
    original: pd.DataFrame | None = None  #: the same rows and columns, as the file has them
    delimiter: str | None = None
    decimal: str = "point"
    shared: bool = False  #: whether these are only one rank's rows


def read_table(source: Source, **options: Any) -> Table:
    """Return the table in a file, one row for each case. The options are those of `read`."""
    return read(source, **options).table


def read(
    source: Source,
    *,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    columns: Sequence[str] | int | None = None,
    alphabet: str | None = None,
    original: bool = False,
    ranks: Ranks = ALONE,
) -> Contents:
    """Read a file. It gives a frame if it has names or words, and otherwise a matrix.

    Parameters
    ----------
    source
        A file, ``FILE.npz:ARRAY`` or ``FILE.xlsx:SHEET``. A .npy file is memory-mapped.
    header
        Whether text or a sheet has a row of column names. By default that is judged.
    encoding
        The encoding of text that is not UTF-8.
    sheet
        Which sheet of a workbook, if several hold tables.
    decimal : {"point", "comma"}, optional
    columns
        The names of a model's columns, or their number. Names that differ from them only in case
        or spacing are replaced by them. A table without names keeps its empty outer columns only
        if they make up the number.
    alphabet
        That of an alignment.
    original
        Whether to keep the cells as the file has them too.
    ranks
        Among which to share the rows of a mapped matrix or of Parquet. Other files are read whole.
    """
    path, key = source_of(source)
    if is_alignment(path):
        return Contents(read_alignment(path, alphabet))
    known = columns if isinstance(columns, Sequence) else ()
    width = columns if isinstance(columns, int) else len(known) or None
    suffix, packing = suffixes(path)
    with _blaming(path):
        if suffix in _OTHER_FORMATS or (packing and suffix in _BINARY):
            raise ValueError(
                f"tables are not read from {suffix}{packing} files. Save it as {_FORMATS}."
            )
        if suffix in arrays.ARRAYS:
            array = arrays.checked(arrays.read_array(path, key))
            if array.dtype.kind in "biuf":
                shared = isinstance(array, np.memmap) and len(array) >= ranks.size > 1
                return Contents(array[ranks.share(len(array))] if shared else array, shared=shared)
            grid = _from_records(array)
        elif suffix in _PARQUET:
            grid = read_parquet(path, ranks)
        elif suffix in _SHEETS:
            with path.open("rb") as file:
                grid = workbook.read_sheet(file, key or sheet, header, known, width)
        else:
            with _opened(path, encoding) as text:
                spaced = _DELIMITERS.get(suffix, " ") == " " or suffix == ".data"
                grid = read_delimited(
                    text, header=header, decimal=decimal, known=known, width=width, spaced=spaced
                )
        return _contents(grid, known, decimal, original)


def _from_records(array: NDArray[Any]) -> Grid:
    names = array.dtype.names
    columns = [array[name] for name in names] if names else array.T
    found = (
        np.array(x, str if x.dtype.kind == "S" else x.dtype.newbyteorder("=")) for x in columns
    )
    return Grid(list(names) if names else None, (pa.chunked_array([x]) for x in found))


def _contents(grid: Grid, known: Sequence[str], decimal: str | None, original: bool) -> Contents:
    own, columns, escaped = grid.names, iter(grid.columns), bool(grid.delimiter)
    for name, count in Counter(own).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r:.60}. Give each its own name.")
    index = None
    if own and not own[0]:
        own, index = own[1:], pd.Index(verbatim(next(columns), escaped))
    grid = replace(grid, names=own, columns=list(columns) if original else columns)
    found, decimal = typed(grid, decimal, narrow=not original)
    # pandas numbers what has no names, but a model's own names may be numbers too.
    row_names = None if index is None or is_counting(map(str, index)) else index
    unnamed = not own or (is_counting(own) and not (known and {*known} <= {*own}))
    numeric = all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in found)
    table: Table
    if unnamed and numeric and row_names is None:
        table = np.ascontiguousarray(np.array(found).T)
    else:
        table = _frame(found, None if unnamed else _respelled(own or [], known), row_names)
    if not original:
        return Contents(table, decimal=decimal, shared=grid.shared)
    if grid.originals is None:
        cells = [verbatim(column, escaped) for column in grid.columns]
    else:
        cells = list(grid.originals.T)[-len(found) :]
    return Contents(table, _frame(cells, own, index), grid.delimiter, decimal)


def _frame(columns: list[Any], names: list[str] | None, index: Any) -> pd.DataFrame:
    # A Series keeps pandas from making a string of its own of each cell.
    cells = (pd.Series(x, dtype=object, copy=False) if x.dtype == object else x for x in columns)
    small = len(columns) * len(columns[0]) < _LARGE or len(columns) >= _WIDE
    frame = pd.DataFrame(dict(enumerate(cells)), copy=small)
    frame.columns = pd.Index(names) if names else pd.RangeIndex(len(columns))
    frame.index = frame.index if index is None else index
    return frame


def _respelled(names: list[str], known: Sequence[str]) -> list[str]:
    """Return the names, with those that are known but for case and spacing spelled as known."""
    absent = {folded(name): name for name in {*known} - {*names}}
    exact = {*known}
    return [name if name in exact else absent.pop(folded(name), name) for name in names]


def read_column(source: Source, rows: int, **options: Any) -> "pd.Series[Any]":
    """Return the ``rows`` values in a file with one column, which may have a name above it."""
    path, key = source_of(source)
    if is_array(path):
        with _blaming(path):
            values = arrays.read_array(path, key)
            table = values[:, None] if values.ndim == 1 else arrays.checked(values)
    else:
        table = read_table(source, **options | {"header": False})
        if len(table) == rows + 1:
            # A name is a word that comes once, over as many values as there are rows.
            first, *rest = np.asarray(table, object)[:, 0]
            if isinstance(first, str) and not is_number(first) and first not in rest:
                table = read_table(source, **options | {"header": True})
    if table.shape != (rows, 1):
        raise ValueError(
            f"{path}: it has {table.shape[0]:,} rows of {table.shape[1]:,} cells. Give one value "
            f"for each of the {rows:,} rows{', or --decimal comma' * (table.shape == (rows, 2))}."
        )
    return pd.DataFrame(table.toarray() if sparse.issparse(table) else table).iloc[:, 0]


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Put the file's name into errors and warnings."""
    suffix = "".join(suffixes(path))
    damaged = f"{path}: the file is cut off, damaged or not a {suffix} file. Save it again."
    try:
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("always")
            yield
    except (*DAMAGED, pa.ArrowException) as error:
        raise ValueError(damaged) from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error
    except OSError as error:
        if not error.strerror:  # which comes from a decompressor, and not from the system
            raise ValueError(damaged) from error
        raise type(error)(f"Cannot read {path}: {error.strerror.lower()}.") from error
    for doubt in doubts:
        warnings.warn(f"{path}: {doubt.message}", doubt.category, stacklevel=4)


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    encoding = encoding or "utf-8"
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    with path.open("rb") as file, unpacked(file, path, "r") as content:
        try:
            with io.TextIOWrapper(content, codec) as text:
                yield text
        except UnicodeError as error:
            raise ValueError(
                f"this is not text in the {encoding} encoding. If it is text, name its encoding: "
                "--encoding cp1252 for Excel's CSV, --encoding utf-16 for its Unicode text. "
                f"Otherwise save it as {_FORMATS}."
            ) from error


def check_table_output(path: Source, shape: tuple[int, int] = (0, 0)) -> None:
    """Raise what `write_table` would for this path, so that it comes before any long work."""
    check_writable(path)
    suffix, packing = suffixes(Path(path))
    if is_alignment(path):
        check_alignment_output(path)
    elif suffix not in _DELIMITERS and (packing or suffix not in _BINARY or suffix == ".xlsm"):
        raise ValueError(f"Cannot tell which format to write {path} in. End it in {_FORMATS}.")
    if suffix == ".xlsx" and (shape[0] > workbook.MOST_ROWS or shape[1] > workbook.MOST_COLUMNS):
        raise ValueError(
            f"{path} would have {shape[0]:,} rows of {shape[1]:,} columns, and a sheet holds "
            f"{workbook.MOST_ROWS:,} of {workbook.MOST_COLUMNS:,}. End it in .parquet or .csv."
        )


def write_table(
    path: Source,
    table: NDArray[Any] | pd.DataFrame,
    delimiter: str | None = None,
    decimal: str = "point",
) -> None:
    """Write a table, atomically, in the format that the extension names.

    Arrays carry no names of columns or rows. ``delimiter`` and ``decimal`` are for text.
    """
    path = Path(path)
    check_table_output(path, (table.shape[0], table.shape[1]))
    frame, suffix = pd.DataFrame(table, copy=False), suffixes(path)[0]
    if is_alignment(path):
        write_alignment(frame, path)
        return
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix in arrays.ARRAYS:
            arrays.write_array(file, path, table)
        elif suffix in _PARQUET:
            write_parquet(file, frame)
        elif suffix in _SHEETS:
            workbook.write_sheet(
                file, chain(filter(None, [header_of(frame)]), rows_of(frame, None))
            )
        else:
            mark = "," if decimal == "comma" else "."
            with (
                unpacked(file, path, "w") as content,
                io.TextIOWrapper(content, "utf-8", newline="") as text,
            ):
                write_delimited(text, frame, delimiter or _DELIMITERS[suffix], mark)

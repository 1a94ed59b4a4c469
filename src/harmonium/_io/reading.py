"""Reading a table from a file of any format."""

import csv
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from harmonium._data.alphabets import alphabet_of
from harmonium._data.cells import by_name, names_for
from harmonium._data.columns.spelling import folded
from harmonium._data.schema import Schema
from harmonium._data.sites import by_columns
from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._errors import about, message_of, one_of, refusal, say
from harmonium._io import formats
from harmonium._io.columns import WIDE, parse_columns
from harmonium._io.compression import DAMAGED, damaged, suffixes
from harmonium._io.formats import FilePath, Format, Source, Table, detect, source_of
from harmonium._io.grid import Grid
from harmonium._io.layout import is_counting
from harmonium._io.limits import check_shape
from harmonium._io.numbers import is_number

_LARGE = 1 << 24  # cells, from which the columns of a narrow table are not copied into one block


@dataclass(frozen=True)
class Contents:
    """A table, and where it came from."""

    table: Table
    source: Source
    format: Format
    grid: Grid  #: without its cells


def read_table(
    path: FilePath,
    *,
    model: Any = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    alphabet: str | None = None,
) -> Table:
    """Read a table with one row for each case, as the command line does.

    Parameters
    ----------
    path : path
        Delimited text, Parquet, a workbook, NumPy arrays, Matrix Market or an alignment, which
        may be compressed. ``FILE.npz:NAME`` picks an array.
    model : RBM, BM, DBM, DBN or Predictor, optional
        The model that the table is for. Its names help to find the header, and replace names
        that differ from them only in case or spacing.
    header : bool, optional
        Whether text or a sheet has a row of column names. By default that is judged.
    encoding : str, optional
        The encoding of text that is not UTF-8.
    sheet : str, optional
        Which sheet of a workbook, if several hold tables.
    decimal : {"point", "comma"}, optional
        The decimal mark, where a number such as 1,234 has two readings.
    alphabet : {"protein", "dna", "rna"}, optional
        That of an alignment.

    Returns
    -------
    data frame, array or sparse matrix of shape (rows, columns)
        A frame if there are names or words. Whole numbers come in the smallest type that holds
        them, so widen them before doing arithmetic. A .npy file is memory-mapped.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import harmonium as hm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("Survey of 2024\\npet;kg\\ncat;4,5\\ndog;31,25\\n")
    ...     hm.read_table(path).to_dict("list")
    {'pet': ['cat', 'dog'], 'kg': [4.5, 31.25]}
    """
    return read(source_for(path, model, header, encoding, sheet, decimal, alphabet)).table


def source_for(
    path: FilePath,
    model: Any = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    alphabet: str | None = None,
    ranks: Ranks = ALONE,
) -> Source:
    if decimal is not None:
        one_of("decimal", decimal, ("point", "comma"))
    file, part = source_of(path)
    source = Source(file, part or sheet, header, encoding, decimal, alphabet, ranks=ranks)
    if model is None:
        return source
    alphabet = alphabet or alphabet_of(model.schema.columns[0].labels)
    known: dict[str, Any] = {"names": model.columns or (), "width": model.layers[0].n}
    return replace(source, alphabet=alphabet, schema=model.schema, **known)


def read(source: Source, warn: bool = True) -> Contents:
    with _naming(source.path):
        form = detect(source)
        found = form.read(source)
        if isinstance(found, Grid):
            if warn:
                _report_empty_rows(found, source)
            columns, decimal = parse_columns(found, source.decimal)
            grid = replace(found, columns=(), decimal=decimal)
            table = _table(columns, grid, source.names)
            table = table if source.schema is None else by_columns(table, source.schema)
            return Contents(table, source, form, grid)
        check_shape(*found.shape)
    if form.name == "alignment" and source.width:
        _check_sites(found.shape[1], source)
    shared = isinstance(found, np.memmap) and len(found) >= source.ranks.size > 1
    table = found[source.ranks.share(len(found))] if shared else found
    return Contents(table, source, form, Grid(None, (), shared=shared))


def read_share(path: FilePath, model: Any, ranks: Ranks, **options: Any) -> tuple[Any, Ranks, str]:
    """Return this rank's rows of a table, the ranks among which they are shared, and the format."""
    found = read(source_for(path, model, ranks=ranks, **options))
    table, ranks = found.table, ranks if found.grid.shared else ALONE
    own = isinstance(table, pd.DataFrame), found.grid.decimal
    frames, marks = zip(*ranks.gathered(own), strict=True)
    if len({*marks}) > 1:
        problem = f"Only some rows of {path} have decimal commas."
        raise refusal(problem, say("Give {decimal='comma'}."))
    framed = any(frames) and isinstance(table, np.ndarray)
    return pd.DataFrame(table, copy=False) if framed else table, ranks, found.format.name


def _report_empty_rows(grid: Grid, source: Source) -> None:
    """Empty rows space a table out, or are cases. For a model, its results then lack a row."""
    parted = grid.delimiter and len(grid.lines)
    within = [line for line in grid.empty if parted and grid.lines[0] < line < grid.lines[-1]]
    if lines := grid.empty if source.schema else within:
        warnings.warn(
            f"rows with nothing in them, the first at line {lines[0]}, were skipped. "
            "To keep a row whose cells are all missing, write NA in it.",
            stacklevel=2,
        )


def _check_sites(found: int, source: Source) -> None:
    # A model may have left out some sites of its alignment.
    sites = max([source.width or 0, *(int(name) for name in source.names if name.isdecimal())])
    if found != sites:
        raise ValueError(
            f"{source.path} has {found:,} sites, but the model has {sites:,}. "
            "Align its sequences to those that the model was trained on."
        )


def is_table(path: Path) -> bool:
    """Return whether a name is that of a table."""
    (suffix, packing), form = suffixes(path), formats.by_name(path)
    # Columns and models are named like this too.
    known = packing or (form and not form.refused)
    return bool(known) and suffix + packing not in (".data", ".dat", ".tab")


def _table(columns: list[Any], grid: Grid, known: Sequence[str]) -> Table:
    names, index = grid.names, grid.row_names
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r:.60}. Give each its own name.")
    # pandas numbers what has no names, but a model's own names may be numbers too.
    if index is not None and is_counting(map(str, index)):
        index = None
    if names and is_counting(names) and not (known and {*known} <= {*names}):
        names = None
    dtypes = {x.dtype for x in columns}
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    if numeric and not names and index is None:
        return np.ascontiguousarray(np.array(columns).T)
    if numeric and len(dtypes) == 1 and len(columns) >= WIDE:
        frame = pd.DataFrame(np.array(columns).T, copy=False)
    else:
        # A Series keeps pandas from making a string of its own of each cell.
        cells = (
            pd.Series(x, dtype=object, copy=False) if x.dtype == object else x for x in columns
        )
        small = len(columns) * len(columns[0]) < _LARGE or len(columns) >= WIDE
        frame = pd.DataFrame(dict(enumerate(cells)), copy=small)
    frame.columns = pd.Index(_respelled(names, known)) if names else pd.RangeIndex(len(columns))
    frame.index = frame.index if index is None else index
    return frame


def _respelled(names: list[str], known: Sequence[str]) -> list[str]:
    """Return the names, with those that are known but for case and spacing spelled as known."""
    exact = {*known}
    if not (absent := {folded(name): name for name in exact - {*names}}):
        return names
    return [name if name in exact else absent.pop(folded(name), name) for name in names]


def columns_for(schema: Schema, table: Table, path: FilePath) -> Any:
    """Return the columns of a table that a model has."""
    # A model that left out some columns of a table without names knows the rest by position.
    placed = schema.names and all(map(str.isdecimal, schema.names))
    if placed and isinstance(table, np.ndarray) and table.shape[1] > schema.units.n:
        table = pd.DataFrame(table, copy=False)
    if not isinstance(table, pd.DataFrame):
        return table
    frame, names = by_name(table, str(path), names_for(table, schema))
    # Positions become text, lest the next reader take 0, 1, 2… for no names.
    return frame.set_axis(pd.Index(names), axis=1) if names and names != (*frame,) else frame


def read_column(path: FilePath, rows: int, **options: Any) -> "pd.Series[Any]":
    """Return the ``rows`` values in a file with one column, which may have a name above it."""
    source = replace(source_for(path, **options), part=source_of(path)[1], header=False, width=1)
    found = read(source, warn=False)
    table: Any = found.table
    first, *rest = table.iloc[:, 0] if isinstance(table, pd.DataFrame) else [None]
    # A name is a word that comes once, over as many values as there are rows.
    named = isinstance(first, str) and not is_number(first) and first not in rest
    if named and rows + 1 in (len(table), len(table) + len(found.grid.empty)):
        table = (found := read(replace(source, header=True), warn=False)).table
    elif named and len(table) == rows and 4 * len({*rest}) < rows:
        warnings.warn(
            f"{source.path}: {first!r:.40} comes once, at the top, and was read as a value. If it "
            "is the column's name, a value is lacking: write NA for one that is missing.",
            stacklevel=2,
        )
    if found.grid.empty and table.shape[0] + len(found.grid.empty) == rows:
        lines = np.asarray(found.grid.lines)
        table = pd.DataFrame(table).set_axis(lines).reindex(np.union1d(lines, found.grid.empty))
        table = table.reset_index(drop=True)
    if table.shape != (rows, 1):
        other = say(", or {decimal='comma'}") if table.shape == (rows, 2) else ""
        raise refusal(
            f"{source.path}: it has {table.shape[0]:,} rows of {table.shape[1]:,} cells.",
            f"Give one value for each of the {rows:,} rows" + other + ".",
        )
    return pd.DataFrame(table.toarray() if sparse.issparse(table) else table).iloc[:, 0]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file's name into errors and warnings."""
    suffix = "".join(suffixes(path))
    try:
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("always")
            yield
    except MemoryError as error:
        raise MemoryError(about(path, message_of(error) or "it does not fit in memory.")) from error
    except (*DAMAGED, pa.ArrowException) as error:
        raise damaged(path, suffix) from error
    except (ValueError, csv.Error) as error:
        raise ValueError(about(path, error)) from error
    except OSError as error:
        if not error.strerror:  # which comes from a decompressor, and not from the system
            raise damaged(path, suffix) from error
        raise type(error)(f"Cannot read {path}: {error.strerror.lower()}.") from error
    for doubt in doubts:
        warnings.warn(about(path, doubt.message), doubt.category, stacklevel=5)

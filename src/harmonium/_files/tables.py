"""Table files, by extension: NumPy's formats, SciPy's sparse one, and delimited text.

The command line is the only caller, so remedies are given as its flags.
"""

import codecs
import csv
import gzip
import io
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from harmonium._files.atomic import check_writable, replacing
from harmonium._files.cells import value
from harmonium._files.delimited import listed, read_cells, read_delimited, write_delimited

Table: TypeAlias = NDArray[Any] | pd.DataFrame | sparse.sparray | sparse.spmatrix

_ARRAYS = (".npy", ".npz")
_DELIMITERS = {".csv": ",", ".data": ",", ".tsv": "\t", ".tab": "\t", ".txt": " ", ".dat": " "}
_OTHER_FORMATS = (
    *(".xlsx", ".xls", ".ods", ".parquet", ".feather", ".json", ".h5", ".mat"),
    *(".pkl", ".pickle", ".pt", ".safetensors", ".zip", ".bz2", ".xz", ".zst"),
)
_DAMAGED = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)
_FORMATS = ".csv, .tsv, .txt (each also as .gz), .npy or .npz"


def source_of(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split ``FILE.npz:NAME`` into the file and the name of one of its arrays."""
    match = re.fullmatch(r"(.+\.npz):(.+)", os.fspath(path), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match else (Path(path), None)


def read_table(
    source: str | os.PathLike[str],
    *,
    header: bool | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | int | None = None,
    text: Sequence[str] = (),
) -> Table:
    """Return the table in a file, one row for each case. Missing cells are NaN.

    Parameters
    ----------
    source
        A .npy file (which is memory-mapped), a .npz file, ``FILE.npz:NAME``, or delimited text,
        which may be gzipped. Text with column names gives a frame.
    header
        Whether text has a line of column names. By default that is judged from the lines.
    encoding
        The encoding of text that is not UTF-8.
    columns
        The names of a model's columns, or their number. Text with a header is matched to the
        names, and its other columns are kept as text. Text without one keeps its empty outer
        columns only if they make up the number.
    text
        Columns that must be there, and are kept as text.
    """
    path, key = source_of(source)
    with _blaming(path):
        if not is_array(path):
            with _opened(path, encoding) as file:
                return read_delimited(file, header=header, columns=columns, text=text)
        if text:
            raise ValueError(f"an array has no column names, so there is no {text[0]!r} in it.")
        return _as_table(_read_array(path, key))


def read_column(source: str | os.PathLike[str], rows: int, encoding: str | None) -> NDArray[Any]:
    """Return the ``rows`` values in a file with one column. Text gives strings."""
    path, key = source_of(source)
    with _blaming(path):
        if is_array(path):
            values = np.asarray(_read_array(path, key))
            values = values[:, 0] if values.shape[1:] == (1,) else values
        else:
            with _opened(path, encoding) as file:
                cells = read_cells(file)
            # A name is a word that comes once, over as many values as there are rows.
            named = len(cells) == rows + 1 and value(cells[0]) is None and cells[0] not in cells[1:]
            values = np.array(cells[named:], object)
        if values.shape != (rows,):
            raise ValueError(
                f"its values have shape {values.shape}. Give one for each of the {rows:,} rows."
            )
        return values


def is_array(path: Path) -> bool:
    return path.suffix.lower() in _ARRAYS


def is_table(path: Path) -> bool:
    return path.suffix.lower() in {*_ARRAYS, ".csv", ".tsv", ".txt", ".gz"}


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Put the file's name into errors and warnings."""
    try:
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("always")
            yield
    except _DAMAGED as error:
        raise ValueError(
            f"{path}: the file is cut off, damaged or not a {path.suffix} file. Save it again."
        ) from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error
    except OSError as error:
        raise type(error)(
            f"Cannot read {path}: {(error.strerror or str(error)).lower()}."
        ) from error
    for doubt in doubts:
        warnings.warn(f"{path}: {doubt.message}", doubt.category, stacklevel=4)


def check_table_output(path: str | os.PathLike[str]) -> None:
    """Raise what `write_table` would for this path, so that it comes before any long work."""
    check_writable(path)
    _output_format(Path(path))


def write_table(path: str | os.PathLike[str], table: NDArray[Any] | pd.DataFrame) -> None:
    """Write a table, atomically, in the format that the extension names.

    A frame's column names and row names are kept in text, and left out of .npy and .npz.
    """
    suffix, gzipped = _output_format(Path(path))
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix == ".npy":
            np.save(file, np.asarray(table), allow_pickle=False)
        elif suffix == ".npz":
            np.savez_compressed(file, X=np.asarray(table))
        else:
            # With no name or time in it, the same table gives the same bytes.
            raw = gzip.GzipFile("", "wb", 6, file, mtime=0) if gzipped else file
            with io.TextIOWrapper(raw, encoding="utf-8", newline="") as text:
                write_delimited(text, table, _DELIMITERS[suffix])


def _output_format(path: Path) -> tuple[str, bool]:
    gzipped = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if gzipped else path).suffix.lower()
    if suffix not in _DELIMITERS and (gzipped or suffix not in _ARRAYS):
        raise ValueError(f"Cannot tell which format to write {path} in. End it in {_FORMATS}.")
    return suffix, gzipped


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"tables are not read from {suffix} files. Save it as {_FORMATS}.")
    encoding = encoding or "utf-8"
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    with (gzip.open if suffix == ".gz" else open)(path, "rt", encoding=codec) as file:
        try:
            yield file
        except UnicodeError as error:
            raise ValueError(
                f"this is not text in the {encoding} encoding. If it is text, name its encoding: "
                "--encoding cp1252 for Excel's CSV, --encoding utf-16 for its Unicode text. "
                f"Otherwise save it as {_FORMATS}."
            ) from error


def _read_array(path: Path, key: str | None) -> Any:
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            file.seek(0)
            return _from_archive(file, key)
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise ValueError(
            "this is not a whole NumPy file of numbers: it is cut off, of another kind, or holds "
            "Python objects, which are never loaded. Save X.astype(float) with numpy.save."
        ) from error


def _from_archive(file: io.BufferedReader, key: str | None) -> Any:
    with np.load(file, allow_pickle=False) as archive:
        keys = archive.files
        if {"format", "shape", "data"} <= set(keys):
            file.seek(0)
            return sparse.load_npz(file)
        if len(keys) == 1 and key is None:
            key = keys[0]
        if key not in keys:
            fault = f"there is no array {key!r}" if key else f"there are {len(keys)} arrays"
            raise ValueError(f"{fault}. Write {file.name}:NAME, with one of {listed(keys)}.")
        try:
            return np.asarray(archive[key])
        except ValueError as error:
            raise ValueError(
                f"array {key!r} is damaged or holds Python objects, which are never loaded. "
                "Save it as X.astype(float)."
            ) from error


def _as_table(array: Any) -> Table:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the array holds {array.dtype}, not real numbers. Convert it first.")
    if array.ndim != 2:
        raise ValueError(
            f"the array has shape {array.shape}, but a table has one row for each case. "
            "Save X.reshape(len(X), -1), or X[None] for a single row."
        )
    if 0 in array.shape:
        raise ValueError(f"the array has shape {array.shape}. Give at least one row and column.")
    return array

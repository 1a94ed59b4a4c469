"""NumPy's .npy and .npz files, and SciPy's sparse matrices."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from harmonium._data.table import some
from harmonium._io.compression import creating, suffixes, write_archive
from harmonium._io.formats import Changes, Format, Source, Table, register
from harmonium._io.grid import Grid
from harmonium._io.limits import check_archive, check_shape
from harmonium._io.rows import with_plain_gaps


def read(source: Source) -> Grid | Table:
    with source.open() as file:
        array = _load(file, source)
    # A vector is one column only where one is expected.
    vector = array.ndim == 1 == source.width and not array.dtype.names
    array = checked(array[:, None] if vector else array)
    if array.dtype.kind in "biuf":
        return array
    names = array.dtype.names
    check_shape(len(array), len(names or array.T))
    columns = [array[name] for name in names] if names else array.T
    found = (
        np.array(x, str if x.dtype.kind == "S" else x.dtype.newbyteorder("=")) for x in columns
    )
    return Grid(list(names) if names else None, (pa.chunked_array([x]) for x in found))


def _load(file: IO[bytes], source: Source) -> Any:
    if file.read(2) == b"PK":
        check_archive(file)
        return _from_archive(file, source)
    file.seek(0)
    try:
        if isinstance(file, io.BytesIO):
            return np.load(file, allow_pickle=False)
        return np.load(source.path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise ValueError(
            "this is not a whole NumPy file of numbers: it is cut off, of another kind, or holds "
            "Python objects, which are never loaded. Save X.astype(float) with numpy.save."
        ) from error


def _from_archive(file: IO[bytes], source: Source) -> Any:
    file.seek(0)
    with np.load(file, allow_pickle=False) as archive:
        keys, key = archive.files, source.part
        if {"format", "shape", "data"} <= set(keys):
            file.seek(0)
            return sparse.load_npz(file)
        if len(keys) == 1 and key is None:
            key = keys[0]
        if key not in keys:
            fault = f"there is no array {key!r}" if key else f"there are {len(keys)} arrays"
            raise ValueError(f"{fault}. Write {source.path}:NAME, with one of {some(keys)}.")
        try:
            return np.asarray(archive[key])
        except ValueError as error:
            raise ValueError(
                f"array {key!r} is damaged or holds Python objects, which are never loaded. "
                "Save it as X.astype(float)."
            ) from error


def checked(array: Any) -> Any:
    """Return an array that has the shape of a table, or of records."""
    if array.dtype.kind not in "biufSU" and not array.dtype.names:
        raise ValueError(f"the array holds {array.dtype}, not real numbers. Convert it first.")
    if array.ndim != (1 if array.dtype.names else 2):
        raise ValueError(
            f"the array has shape {array.shape}, but a table has one row for each case. "
            "Save X.reshape(len(X), -1), or X[None] for a single row."
        )
    if 0 in array.shape:
        raise ValueError(f"the array has shape {array.shape}. Give at least one row and column.")
    return array


def _as_array(table: Any) -> NDArray[Any]:
    """Return the cells without their names. If any is a word, all are text."""
    if isinstance(table, pd.DataFrame):
        numeric = all(dtype.kind in "biuf" for dtype in table.dtypes)
        mixed = len({*table.dtypes}) > 1 or not isinstance(table.dtypes.iloc[0], np.dtype)
        if not numeric:
            table = with_plain_gaps(table).to_numpy(object, na_value="NA")
        else:
            table = table.to_numpy(float, na_value=np.nan) if mixed else table.to_numpy()
    return np.asarray(table, str if table.dtype == object else None)


def as_sparse(table: Any, path: Path) -> Any:
    if not sparse.issparse(table) and (table := _as_array(table)).dtype.kind not in "biuf":
        raise ValueError(f"{path} cannot hold words. End its name in .csv or .parquet.")
    return sparse.csr_array(table)


def write(table: Any, path: Path) -> None:
    suffix, packing = suffixes(path)
    with creating(path) as file:
        if suffix == ".npy":
            array = table.toarray() if sparse.issparse(table) else _as_array(table)
            np.save(file, array, allow_pickle=False)
        elif sparse.issparse(table) or path.name.lower().endswith(f".sparse.npz{packing}"):
            sparse.save_npz(file, as_sparse(table, path))
        else:
            np.savez_compressed(file, X=_as_array(table))


def edit(source: Source, _grid: Grid, copies: Sequence[Changes], path: Path) -> int | None:
    """Keep the name of a matrix in an archive, and the other arrays."""
    with source.open() as file:
        if file.read(2) != b"PK" or suffixes(path)[0] != ".npz":
            return None
        with zipfile.ZipFile(file) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        matrix = _from_archive(file, source)
    if sparse.issparse(matrix) or matrix.dtype.kind != "f" or ".sparse." in path.name.lower():
        return None
    tables = np.stack([matrix] * len(copies))
    for table, changes in zip(tables, copies, strict=True):
        for j, new in changes.items():
            if new.dtype.kind not in "biuf":  # labels that are words
                return None
            table[new.index, j] = new
    np.save(content := io.BytesIO(), np.concatenate(tables))
    parts[f"{source.part}.npy" if source.part else min(parts)] = content.getvalue()
    write_archive(parts, path)
    return 0


_SIGNATURE = rb"(?s)\x93NUMPY|PK\x03\x04.{26}[^\0]{1,200}?\.npy"
register(Format("array", (".npy", ".npz"), _SIGNATURE, read, write, edit=edit, named_columns=False))

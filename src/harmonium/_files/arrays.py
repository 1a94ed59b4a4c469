"""NumPy's .npy and .npz files, and SciPy's sparse matrices."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from harmonium._data.table import some

ARRAYS = (".npy", ".npz", ".mtx")


def read_array(path: Path, key: str | None) -> Any:
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            file.seek(0)
            return _from_archive(file, key)
    if path.suffix.lower() == ".mtx":
        matrix = scipy.io.mmread(path)
        return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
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
            raise ValueError(f"{fault}. Write {file.name}:NAME, with one of {some(keys)}.")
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


def write_array(file: IO[bytes], path: Path, table: Any) -> None:
    """Write the cells without their names. If any is a word, all are written as text."""
    if isinstance(table, pd.DataFrame):
        numeric = all(dtype.kind in "biuf" for dtype in table.dtypes)
        mixed = len({*table.dtypes}) > 1 or not isinstance(table.dtypes.iloc[0], np.dtype)
        if not numeric:
            table = table.to_numpy(object, na_value="NA")
        else:
            table = table.to_numpy(float, na_value=np.nan) if mixed else table.to_numpy()
    table = table.astype(str) if table.dtype == object else table
    if path.name.lower().endswith((".mtx", ".sparse.npz")):
        if table.dtype.kind not in "biuf":
            raise ValueError(f"{path} cannot hold words. End its name in .csv or .parquet.")
        write = scipy.io.mmwrite if path.suffix.lower() == ".mtx" else sparse.save_npz
        write(file, sparse.csr_array(table))
    elif path.suffix.lower() == ".npy":
        np.save(file, table, allow_pickle=False)
    else:
        np.savez_compressed(file, X=table)

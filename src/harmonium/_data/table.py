"""Any container of rows, seen a column at a time."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from harmonium._data.labels import some

BLOCK_CELLS = 1 << 22


def _from_tensor(X: Tensor) -> Any:
    X = X.detach().cpu()
    X = X.float() if X.dtype == torch.bfloat16 else X
    if X.layout == torch.strided:
        return X.numpy()
    X = X.to_sparse_coo().coalesce()
    return scipy.sparse.coo_array((X.values().numpy(), tuple(X.indices().numpy())), X.shape)


def table_of(X: Any) -> Any:
    """Return a data frame, a two-dimensional array or a CSR matrix, sharing memory if possible."""
    if X is None or isinstance(X, str | os.PathLike | dict):
        remedy = "Use pd.DataFrame(X)." if isinstance(X, dict) else "Read the table first."
        raise TypeError(
            f"X must be an array, tensor, sparse matrix or frame, not {X!r:.60}. {remedy}"
        )
    if hasattr(X, "column_names"):  # Arrow
        X = X.to_pandas()
    elif isinstance(getattr(X, "columns", None), list):  # Polars, which converts only with Arrow
        X = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns}, copy=False)
    elif isinstance(X, Tensor):
        X = _from_tensor(X)
    elif isinstance(X, np.ma.MaskedArray):
        X = X.astype(np.result_type(X, np.float32) if X.dtype.kind in "biuf" else object)
        X = X.filled(np.nan)
    elif isinstance(X, np.ndarray) and X.dtype.names:
        X = pd.DataFrame(X)
    if not (isinstance(X, pd.DataFrame) or scipy.sparse.issparse(X)):
        # NumPy would turn the numbers and the NaN in a list with strings into text.
        X = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X must have at least one row and one column, but its shape is {X.shape}. Give one "
            "row for each case, all of the same length."
        )
    if scipy.sparse.issparse(X):
        X = scipy.sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def names_of(table: Any) -> tuple[str, ...] | None:
    """Return the names of the columns. A frame's 0, 1, 2… are no names."""
    if not isinstance(table, pd.DataFrame) or table.columns.equals(pd.RangeIndex(table.shape[1])):
        return None
    names = tuple(map(str, table.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X repeats the column names {some(repeated)}. Rename them.")
    return names


def columns_of(table: Any) -> Iterator["pd.Series[Any]"]:
    """Yield the columns of a frame or a dense array."""
    if isinstance(table, pd.DataFrame):
        yield from (cells for _, cells in table.items())
        return
    dtype = {"S": object, "U": object, "T": object}.get(
        table.dtype.kind, table.dtype.newbyteorder("=")
    )
    step = max(1, BLOCK_CELLS // len(table))
    for start in range(0, table.shape[1], step):
        for cells in np.array(table[:, start : start + step].T, dtype, order="C"):
            yield pd.Series(cells, dtype=cells.dtype, copy=False)

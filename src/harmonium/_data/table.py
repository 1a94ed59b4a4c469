"""Any container of rows, seen a column at a time."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.columns.spelling import answers_beside, as_label, is_missing, labels_among
from harmonium._data.schema import Label
from harmonium._distributed.ranks import Ranks
from harmonium._errors import refusal, row_at, say

BLOCK_CELLS = 1 << 22


def _from_tensor(X: Tensor) -> Any:
    X = X.detach().cpu()
    X = X.float() if X.dtype == torch.bfloat16 else X
    if X.layout == torch.strided:
        return X.numpy()
    X = X.to_sparse_coo().coalesce()
    return scipy.sparse.coo_array((X.values().numpy(), tuple(X.indices().numpy())), X.shape)


def refuse_dicts(X: Any, name: str) -> None:
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        raise TypeError(
            f"{name} must be an array, tensor or frame, not {X!r:.60}. Use pd.DataFrame({name})."
        )


def table_of(X: Any) -> Any:
    """Return a data frame, a two-dimensional array or a CSR matrix, sharing memory if possible."""
    if X is None or isinstance(X, str | os.PathLike):
        raise TypeError(
            f"X must be an array, tensor or frame, not {X!r:.60}. Read the table first."
        )
    refuse_dicts(X, "X")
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
        raise refusal(
            say("{X} must have at least one row and one column, but its shape is {}.", X.shape),
            "Give one row for each case, all of the same length.",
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
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise refusal(say("{X} repeats the column names {}.", some(repeated)), "Rename them.")
    return names


def columns_of(table: Any) -> Iterator["pd.Series[Any]"]:
    """Yield the columns of a frame or a dense array."""
    if isinstance(table, pd.DataFrame):
        yield from (cells for _, cells in table.items())
        return
    dtype = object if table.dtype.kind in "SUT" else table.dtype.newbyteorder("=")
    step = max(1, BLOCK_CELLS // len(table))
    for start in range(0, table.shape[1], step):
        for cells in np.array(table[:, start : start + step].T, dtype, order="C"):
            yield pd.Series(cells, dtype=cells.dtype, copy=False)


def stacked(parts: Sequence["pd.Series[Any]"]) -> "pd.Series[Any]":
    """Return a column from its parts, each of which was read without knowing the others."""
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        return pd.Series(pd.api.types.union_categoricals(list(parts), ignore_order=True))
    if any(part.dtype == object for part in parts):  # a column with any word is text throughout
        parts = [
            x if x.dtype == object else x.map(lambda cell: str(as_label(cell)), na_action="ignore")
            for x in parts
        ]
    return pd.concat(parts, ignore_index=True)


def whole_columns(table: Any, ranks: Ranks) -> Iterator[tuple[int, "pd.Series[Any]"]]:
    """Yield this rank's share of the columns, numbered, with the rows of every rank's table."""
    columns = columns_of(table)
    step = ranks.size * max(1, BLOCK_CELLS // sum(ranks.gathered(len(table))))
    for first in range(0, table.shape[1], step):
        block = list(islice(columns, step))
        received = ranks.exchanged([block[rank :: ranks.size] for rank in range(ranks.size)])
        whole = map(stacked, zip(*received, strict=True))
        yield from zip(count(first + ranks.rank, ranks.size), whole, strict=False)


def some(labels: Sequence[object], most: int = 6) -> str:
    rest = len(labels) - most
    return ", ".join(f"{label!r:.40}" for label in labels[:most]) + (
        f" and {rest:,} more" if rest > 0 else ""
    )


class Distinct(NamedTuple):
    """A column's different cells, so that each is looked at once."""

    cells: list[Label]
    codes: NDArray[np.intp]  # each row's place in ``cells``, or -1 for NaN

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.cells) + 1)[1:]

    def cite(self, index: int) -> str:
        row = row_at(np.argmax(self.codes == index))
        return f"{self.cells[index]!r:.60} in " + row + " (counting from 1)"

    def observed(self) -> "Distinct":
        """Return these cells with the marks of missing ones turned to NaN."""
        if not any(map(is_missing, self.cells)):
            return self
        answers = answers_beside(self.cells)
        kept = [index for index, cell in enumerate(self.cells) if not is_missing(cell, answers)]
        places = np.full(len(self.cells) + 1, -1)
        places[kept] = np.arange(len(kept))
        return Distinct([self.cells[index] for index in kept], places[self.codes])

    def labels(self) -> tuple[Label, ...]:
        return labels_among(self.cells, self.counts.tolist())


def distinct(cells: "pd.Series[Any]", where: str) -> Distinct:
    try:
        codes, found = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise TypeError(
            where + " holds lists or other containers. Give one number or label in each cell."
        ) from None
    return Distinct([as_label(cell) for cell in found.tolist()], codes)


def numbers(cells: "pd.Series[Any]") -> NDArray[Any] | None:
    """Return the cells if their dtype is numeric or bool, with NaN for the missing ones."""
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = pd.Series(np.asarray(cells), copy=False)
    if cells.dtype.kind not in "biuf":
        return None
    if isinstance(cells.dtype, np.dtype):
        return cells.to_numpy()
    dtype = cells.dtype.numpy_dtype  # type: ignore[attr-defined]
    if not cells.hasnans:
        return cells.to_numpy(dtype)
    return cells.to_numpy(np.result_type(dtype, np.float32), na_value=np.nan)


def are_whole(values: NDArray[Any]) -> bool:
    """Return whether numbers are whole by nature, and not for being too large to have fractions."""
    if values.dtype.kind != "f":
        return True
    if any((np.rint(x) != x)[x == x].any() for x in (values[:64], values)):
        return False
    return float(np.fmax.reduce(np.abs(values), initial=0)) < 2**53


def declared(cells: "pd.Series[Any]") -> tuple[Label, ...] | None:
    """Return the labels that a column's dtype lays down, if it does."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        labels = map(as_label, cells.dtype.categories)
        return tuple(label for label in labels if str(label).strip())
    return (False, True) if cells.dtype.kind == "b" else None

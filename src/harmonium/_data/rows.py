"""A user's rows, checked once and then read a chunk at a time."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = Any  # an array, tensor, sparse matrix, data frame or nested list

CHUNK_CELLS = 1 << 20


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" * (len(names) > 5))


def _is_zero(value: object) -> bool:
    return not pd.isna(value) and value == 0


def _from_frame(
    frame: pd.DataFrame, name: str, wanted: Sequence[str] | None
) -> tuple[Array, tuple[str, ...] | None]:
    """Return a frame's cells, in the order of the ``wanted`` names, and its names if it has any."""
    names, labels = None, tuple(map(str, frame.columns))
    # 0, 1, 2… are no names, unless the model's own names are such numbers.
    if not frame.columns.equals(pd.RangeIndex(len(labels))) or (wanted and {*wanted} <= {*labels}):
        names = labels
        if repeated := [label for label, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{name} repeats the column names {_some(repeated)}. Rename them.")
        if wanted is not None:
            position = {label: index for index, label in enumerate(names)}
            if absent := [label for label in wanted if label not in position]:
                raise ValueError(
                    f"{name} lacks the model's columns {_some(absent)}. Columns are matched by "
                    "name: add or rename them, or give the rows without names."
                )
            frame, names = frame.iloc[:, [position[label] for label in wanted]], tuple(wanted)
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in frame.dtypes):
        return frame.to_numpy(np.result_type(bool, *set(frame.dtypes))), names
    if all(isinstance(kind, pd.SparseDtype) and _is_zero(kind.fill_value) for kind in frame.dtypes):
        return cast("Any", frame.sparse).to_coo(), names
    cells = np.empty(frame.shape)
    for index, (label, column) in enumerate(frame.items()):
        try:
            cells[:, index] = column.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {label!r} of {name} is not numeric ({error}). "
                "Code it as 0 and 1, or drop it."
            ) from None
    return cells, names


def _framed(source: Array, named: bool) -> Array:
    """Return anything that has column names as a data frame, so that they are not ignored."""
    if isinstance(source, pd.Series):
        is_row = named and not isinstance(source.index, pd.RangeIndex)
        return source.to_frame().T.infer_objects() if is_row else source
    names = getattr(source, "column_names", getattr(source, "columns", None))  # Arrow, Polars
    if isinstance(names, list):
        return pd.DataFrame({name: np.asarray(source[name]) for name in names})
    return source


def to_numpy(values: Array, name: str) -> NDArray[Any]:
    """Return dense numbers as an array, without a copy where that is possible."""
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    try:
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
        if array.dtype == object:  # pandas' NA has no value as a float
            array = np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}. Convert it first.")
    return array


class Rows:
    """Rows of binary cells, left in the form they came in and converted a chunk at a time.

    ``fractions`` admits values between 0 and 1, and ``missing`` admits NaN. One row may be given
    as a vector.
    """

    def __init__(
        self,
        source: Array,
        width: int | None,
        columns: Sequence[str] | None = None,
        *,
        name: str = "X",
        fractions: bool = False,
        missing: bool = False,
    ) -> None:
        if source is None or isinstance(source, str | os.PathLike):
            given = "None." if source is None else f"the path {source!r:.80}. Read the file first."
            raise TypeError(f"{name} must be an array, tensor, sparse matrix or frame, not {given}")
        source = _framed(source, bool(columns))
        self.name, self.source = name, source
        self.columns: tuple[str, ...] | None = None
        cells: Any = source
        if isinstance(source, pd.DataFrame):
            cells, self.columns = _from_frame(source, name, columns)
        elif isinstance(source, Tensor) and source.layout != torch.strided:
            entries = source.detach().cpu().to_sparse_coo().coalesce()
            data = to_numpy(entries.values(), name), tuple(entries.indices().numpy())
            cells = scipy.sparse.coo_array(data, shape=source.shape)
        if scipy.sparse.issparse(cells):
            cells = scipy.sparse.csr_array(cells.reshape(1, -1) if cells.ndim == 1 else cells)
            if not cells.has_canonical_format:
                cells = cells.copy()
                cells.sum_duplicates()
            to_numpy(cells.data, name)
        else:
            cells = to_numpy(cells, name)
        self._cells = cells[None] if cells.ndim == 1 and len(cells) else cells
        self._check_shape(width)
        self.has_fractions = False
        for chunk in self.slices():
            self._check_values(chunk, fractions, missing)

    def __len__(self) -> int:
        return int(self._cells.shape[0])

    @property
    def width(self) -> int:
        return int(self._cells.shape[1])

    def _check_shape(self, width: int | None) -> None:
        shape = self._cells.shape
        if shape[:1] == (0,):
            raise ValueError(f"{self.name} has no rows. Give at least one.")
        if len(shape) != 2:
            raise ValueError(
                f"{self.name} must have one row for each case, but its shape is {shape}. "
                "Flatten each case, as in X.reshape(len(X), -1)."
            )
        if width is not None and shape[1] != width:
            remedy = "Transpose it." if shape[0] == width else "Give one column for each unit."
            raise ValueError(
                f"{self.name} has {shape[1]} columns, but the model has {width} units there. "
                f"{remedy}"
            )

    def _values(self, chunk: slice) -> NDArray[Any]:
        block = self._cells[chunk]
        values: NDArray[Any] = block.data if scipy.sparse.issparse(block) else block
        return values

    def _check_values(self, chunk: slice, fractions: bool, missing: bool) -> None:
        values = self._values(chunk)
        if np.count_nonzero(values == 0) + np.count_nonzero(values == 1) == values.size:
            return
        if values.dtype.kind == "f":
            if not missing and np.isnan(values).any():
                place = self._first(chunk, np.isnan)
                raise ValueError(
                    f"{self.name} has a missing value (NaN) in {place}. Drop the incomplete rows, "
                    "or fill them in with a model trained on the others (impute)."
                )
            if np.isinf(values).any():
                place = self._first(chunk, np.isinf)
                raise ValueError(f"{self.name} has an infinite value in {place}. Fix or drop it.")
        if ((values < 0) | (values > 1)).any():
            raise ValueError(self._range_error(chunk))
        if ((values > 0) & (values < 1)).any():
            self.has_fractions = True
            if not fractions:
                place = self._first(chunk, lambda x: (x > 0) & (x < 1))
                raise ValueError(
                    f"{self.name} has a value between 0 and 1 in {place}, which a Bernoulli unit "
                    "cannot take. Binarise it first: threshold (X > 0.5), or draw each cell with "
                    "its value as the probability."
                )

    def _first(self, chunk: slice, test: Any) -> str:
        row, column = np.argwhere(test(self._dense(chunk)))[0]
        label = repr(self.columns[column]) if self.columns else column + 1
        return f"row {chunk.start + row + 1}, column {label} (counting from 1)"

    def _range_error(self, chunk: slice) -> str:
        low, high = (0.0, 0.0) if scipy.sparse.issparse(self._cells) else (np.inf, -np.inf)
        for values in map(self._values, self.slices()):
            if values.size:
                low = np.fmin(low, np.fmin.reduce(values, axis=None))
                high = np.fmax(high, np.fmax.reduce(values, axis=None))
        remedy = "Scale the values into that range, or threshold them."
        if (low, high) == (-1, 1):
            remedy = "For values of ±1, use (X + 1) / 2."
        elif low >= 0 and 127 < high <= 255:
            remedy = "For grey values, divide by 255 or threshold them (X > 127)."
        place = self._first(chunk, lambda x: (x < 0) | (x > 1))
        return (
            f"{self.name} has values from {low:g} to {high:g}, but Bernoulli units take values "
            f"from 0 to 1. The first outside is in {place}. {remedy}"
        )

    def _dense(self, index: slice | NDArray[np.int64]) -> NDArray[Any]:
        block = self._cells[index]
        dense: NDArray[Any] = block.toarray() if scipy.sparse.issparse(block) else block
        return dense

    def slices(self, width: int = 1) -> Iterator[slice]:
        """Cut the rows into chunks that stay small when each row grows to ``width`` cells."""
        step = max(1, CHUNK_CELLS // max(self.width, width))
        return (slice(start, min(start + step, len(self))) for start in range(0, len(self), step))

    def take(self, index: slice | NDArray[np.int64], like: Tensor) -> Tensor:
        """Return some rows with the dtype and device of ``like``."""
        # NumPy converts, since PyTorch would wake its own threads beside those of the kernels.
        dtype = np.float64 if like.dtype == torch.float64 else np.float32
        return torch.from_numpy(np.array(self._dense(index), dtype, order="C")).to(like.device)

    def spread(self, count: int, like: Tensor) -> Tensor:
        """Return at most ``count`` rows, evenly spaced."""
        index = np.linspace(0, len(self) - 1, min(count, len(self))).astype(np.int64)
        return self.take(index, like)

    def mean(self, weights: NDArray[np.float64] | None = None) -> Tensor:
        sums = np.zeros(self.width)
        # A chunk has too few rows for a count to be rounded in float32, which is quicker.
        dtype = np.float64 if self.has_fractions else np.float32
        for chunk in self.slices():
            block = self._cells[chunk]
            if weights is None:
                sums += block.astype(dtype, copy=False).sum(0)
            else:
                sums += weights[chunk] @ block
        return torch.from_numpy(sums / (len(self) if weights is None else weights.sum()))

    def digest(self) -> bytes:
        """Return a hash of the cells in float32, whatever the form that they came in."""
        places, values = hashlib.sha256(), hashlib.sha256()
        for chunk in self.slices():
            block = self._cells[chunk]
            if scipy.sparse.issparse(block):
                entries = block.tocoo()
                kept = entries.data != 0
                found = np.ravel_multi_index(entries.coords, block.shape)[kept]
            else:
                found = np.flatnonzero(kept := block != 0)
            places.update((found + chunk.start * self.width).astype("<i8").data)
            if self.has_fractions:
                values.update(self._values(chunk)[kept].astype("<f4").data)
        return places.digest() + values.digest()

    def give_back(self, result: Tensor) -> Array:
        """Return a result as a tensor if these rows came as one, and otherwise as an array."""
        if isinstance(self.source, Tensor):
            return result.to(self.source.device)
        return result.detach().cpu().numpy()

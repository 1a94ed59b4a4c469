"""Any container of rows, turned into the values of a model's units with as few copies as can be."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.columns.labels import coded, holds_positions, learned
from harmonium._data.schema import Column, Schema
from harmonium._data.sites import given_name
from harmonium._data.table import refuse_dicts, some
from harmonium._data.target_sequence import target_of
from harmonium._errors import doubt, refusal, term

Array = Any  # an array, tensor, sparse matrix, data frame or nested list
Index = slice | NDArray[np.int64]

_LARGE = 1 << 24  # cells, from which a frame is left in its columns
_WIDE = 1024  # columns, from which gathering a batch from each would be too slow


@dataclass(frozen=True)
class ByColumn:
    """A matrix whose columns lie apart."""

    columns: Sequence[NDArray[Any]]
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def __getitem__(self, index: Index) -> NDArray[Any]:
        return np.array([column[index] for column in self.columns]).T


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
        raise refusal(term(name) + f" must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise refusal(
            term(name) + f" must hold real numbers, not {array.dtype}.", "Convert it first."
        )
    return array


def by_name(
    frame: pd.DataFrame, name: str, wanted: Sequence[str] | None
) -> tuple[pd.DataFrame, tuple[str, ...] | None]:
    """Return a frame's ``wanted`` columns, in that order, and its names if it has any."""
    labels = tuple(map(str, frame.columns))
    # 0, 1, 2… are no names, unless the model's own names are such numbers.
    if frame.columns.equals(pd.RangeIndex(len(labels))) and not (wanted and {*wanted} <= {*labels}):
        return frame, None
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise refusal(name + f" repeats the column names {some(repeated)}.", "Rename them.")
    if wanted is None or tuple(wanted) == labels:
        return frame, labels
    position = {label: index for index, label in enumerate(labels)}
    if absent := [label for label in wanted if label not in position]:
        raise refusal(
            name + f" lacks the model's columns {some(absent)}.",
            "Columns are matched by name: add or rename them, or give the rows without names.",
        )
    if frame.size < _LARGE:
        return frame.iloc[:, [position[label] for label in wanted]], tuple(wanted)
    picked = {label: frame.iloc[:, position[label]] for label in wanted}
    return pd.DataFrame(picked, copy=False), tuple(wanted)


def check_shape(shape: tuple[int, ...], width: int | None, name: str) -> None:
    if shape[:1] == (0,):
        raise refusal(name + " has no rows.", "Give at least one.")
    if len(shape) != 2:
        raise refusal(
            name + f" must have one row for each case, but its shape is {shape}.",
            "Flatten each case, as in X.reshape(len(X), -1).",
        )
    if width is not None and shape[1] != width:
        remedy = "Transpose it." if shape[0] == width else "Give one column for each unit."
        raise refusal(
            name + f" has {shape[1]} columns, but the model has {width} units there.", remedy
        )


def _is_zero(value: object) -> bool:
    return not pd.isna(value) and value == 0


def names_for(frame: pd.DataFrame, schema: Schema) -> tuple[str, ...] | None:
    """Return a model's names. Without any, it takes the labels 2, 0, 1 as positions reordered."""
    places = tuple(map(str, range(schema.units.n)))
    labels = tuple(map(str, frame.columns))
    return schema.names or (places if labels != places and {*labels} == {*places} else None)


def _warn_of_positions(frame: pd.DataFrame, coding: Sequence[Column], name: str) -> None:
    each = zip(frame.items(), coding, strict=True)
    if found := {label: x.labels for (label, cells), x in each if holds_positions(cells, x)}:
        label, labels = next(iter(found.items()))
        doubt(
            name + f" has numbers in {some([*found])}, where the model has words. They are read "
            f"as positions among its labels, from 0: in {label!r}, {some(labels or ())}.",
            "If they mean something else, write the labels.",
            stacklevel=8,
        )


def _from_frame(
    frame: pd.DataFrame, schema: Schema, name: str, learn: bool, lenient: bool
) -> tuple[Any, Schema]:
    if learn and schema.target is None:
        schema = replace(schema, target=target_of(frame))
    frame, names = by_name(frame, name, schema.names if learn else names_for(frame, schema))
    check_shape(frame.shape, schema.units.n, name)
    schema, dtypes = replace(schema, names=schema.names or names), set(frame.dtypes)
    sparse = all(isinstance(kind, pd.SparseDtype) and _is_zero(kind.fill_value) for kind in dtypes)
    if sparse and not schema.labelled:
        return cast("Any", frame.sparse).to_coo(), schema
    apart = frame.size >= _LARGE and frame.shape[1] < _WIDE
    numeric = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in dtypes)
    if numeric and schema.units.width == schema.units.n and not (schema.labelled or apart):
        return frame.to_numpy(np.result_type(bool, *dtypes)), schema
    columns, coding = [], list(schema.columns)
    for index, ((_, cells), site) in enumerate(zip(frame.items(), schema.units.sites, strict=True)):
        where = f"Column {repr(names[index]) if names else index + 1} of " + name
        if learn:
            coding[index] = learned(cells, site, where, names[index] if names else None)
        columns.append(coded(cells, site, coding[index], where, lenient))
    if names:
        _warn_of_positions(frame, coding, name)
    if any(column != Column() for column in coding):
        schema = replace(schema, coding=tuple(coding))
    return ByColumn(columns) if apart else ByColumn(columns)[:], schema


def _from_cells(cells: Mapping[Any, Any], schema: Schema, name: str) -> pd.DataFrame:
    """Return the rows in which only some columns, by name or position, have values."""
    names, frame = schema.names or tuple(map(str, range(schema.units.n))), {}
    for key, values in ((given_name(key, schema), x) for key, x in cells.items()):
        by_position = isinstance(key, int | np.integer) and 0 <= key < len(names)
        if str(key) not in names and not by_position:
            lacking = f" names the column {key!r}, which the model lacks. It has {some(names, 12)}."
            raise refusal(name + lacking)
        label = str(key) if str(key) in names else names[key]
        frame[label] = np.asarray(values, object) if np.ndim(values) else values
    if len(lengths := {len(values) for values in frame.values() if np.ndim(values)}) > 1:
        raise ValueError(
            f"The columns of {name} have different lengths: {sorted(lengths)}. Give each one "
            "value, or one for each row."
        )
    rows = pd.RangeIndex(max(lengths, default=1))
    return pd.DataFrame(frame, rows).reindex(columns=names).infer_objects()


def framed(source: Array, schema: Schema, name: str) -> Array:
    """Return anything that has column names as a data frame, so that they are not ignored."""
    if source is None or isinstance(source, str | os.PathLike):
        given = "None." if source is None else f"the path {source!r:.80}. Read the file first."
        raise TypeError(f"{name} must be an array, tensor, sparse matrix or frame, not {given}")
    if isinstance(source, Mapping) and name == "given":
        return _from_cells(source, schema, name)
    refuse_dicts(source, name)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return pd.DataFrame(source)
    if isinstance(source, pd.Series):
        is_row = schema.names and not isinstance(source.index, pd.RangeIndex)
        return source.to_frame().T.infer_objects() if is_row else source
    if hasattr(source, "column_names"):  # Arrow
        return source.to_pandas()
    if isinstance(names := getattr(source, "columns", None), list):  # Polars
        return pd.DataFrame({label: np.asarray(source[label]) for label in names}, copy=False)
    return source


def as_frame(source: Array, name: str) -> pd.DataFrame:
    if isinstance(source, Tensor | np.ma.MaskedArray):
        source = to_numpy(source, name)
    cells = source.toarray() if scipy.sparse.issparse(source) else source
    # NumPy would turn the numbers and the NaN in a list with strings into text.
    cells = np.asarray(cells, object if isinstance(cells, list | tuple) else None)
    cells = cells[None] if cells.ndim == 1 and len(cells) else cells
    check_shape(cells.shape, None, name)
    return pd.DataFrame(cells, copy=False).infer_objects()


def as_written(source: Array, schema: Schema, name: str) -> pd.DataFrame:
    """Return the source's own cells, with a column for each unit."""
    frame = source if isinstance(source, pd.DataFrame) else as_frame(source, name)
    return by_name(frame, name, schema.names)[0]


def has_text(source: Array) -> bool:
    if isinstance(source, list | tuple | np.ndarray | pd.Series):
        with suppress(ValueError):  # ragged rows, of which `to_numpy` has more to say
            cells = np.asarray(source)
            return cells.dtype.kind in "UT" or (
                cells.dtype == object and any(isinstance(cell, str) for cell in cells.flat)
            )
    return False


def cells_of(
    source: Array, schema: Schema, name: str, learn: bool, lenient: bool = False
) -> tuple[Any, Schema]:
    """Return a matrix of values, and the schema with what it has learnt from the source.

    The matrix is an array, a CSR matrix or `ByColumn`. One row may be given as a vector.
    """
    cells = source
    if isinstance(source, Tensor) and source.layout != torch.strided:
        entries = source.detach().cpu().to_sparse_coo().coalesce()
        data = to_numpy(entries.values(), name), tuple(entries.indices().numpy())
        cells = scipy.sparse.coo_array(data, shape=source.shape)
    if not isinstance(cells, pd.DataFrame) and (schema.labelled or has_text(cells)):
        cells = as_frame(cells, name)
    if isinstance(cells, pd.DataFrame):
        cells, schema = _from_frame(cells, schema, name, learn, lenient)
    if scipy.sparse.issparse(cells):
        cells = scipy.sparse.csr_array(cells.reshape(1, -1) if cells.ndim == 1 else cells)
        if not cells.has_canonical_format:
            cells = cells.copy()
            cells.sum_duplicates()
        to_numpy(cells.data, name)
    elif not isinstance(cells, ByColumn):
        cells = to_numpy(cells, name)
    cells = cells[None] if cells.ndim == 1 and len(cells) else cells
    check_shape(cells.shape, schema.units.n, name)
    return cells, schema

"""The values of units, given back in a user's labels and containers."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.cells import as_frame, as_written, has_text
from harmonium._data.columns.labels import filled, restored
from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Column, Schema


def _has_text(column: Column) -> bool:
    return any(isinstance(label, str) for label in column.labels or ())


def as_numbers(values: Tensor, schema: Schema) -> Tensor:
    """Return values with numeric labels restored. Text labels stay codes."""
    if not schema.labelled:
        return values
    cells = values.cpu().double().numpy().copy()
    for index, (site, column) in enumerate(zip(schema.units.sites, schema.columns, strict=True)):
        if column.labels and not _has_text(column):
            cells[:, index] = restored(cells[:, index], site, column)
    return torch.from_numpy(cells).to(values.device)


def as_table(values: Tensor, schema: Schema) -> Array:
    """Return a frame if the columns have names or text labels, and otherwise an array."""
    if schema.names is None and not any(map(_has_text, schema.coding or ())):
        return as_numbers(values, schema).cpu().numpy()
    each = zip(values.cpu().numpy().T, schema.units.sites, schema.columns, strict=True)
    frame = pd.DataFrame({index: restored(*column) for index, column in enumerate(each)})
    return frame.set_axis(pd.Index(schema.names or range(frame.shape[1])), axis=1)


def _completed_frame(
    frame: pd.DataFrame, rows: Rows, values: NDArray[Any], chances: bool
) -> pd.DataFrame:
    schema, unseen = rows.schema, rows.unseen()
    frame, places = frame.copy(), {str(label): i for i, label in enumerate(frame.columns)}
    named = schema.names is not None and {*schema.names} <= {*places}
    for index, (site, column) in enumerate(zip(schema.units.sites, schema.columns, strict=True)):
        place = places[schema.names[index]] if named and schema.names else index
        cells = frame.iloc[:, place]
        if not chances:
            frame.isetitem(place, filled(cells, values[:, index], site, column).array)
        elif not np.isnan(values[:, index]).all():
            new, kept = values[:, index], unseen[:, index]
            frame.isetitem(place, np.where(kept, cells, new) if kept.any() else new)
    return frame


def completed(rows: Rows, values: Tensor, chances: bool) -> Array:
    """Return the source of some rows with its gaps filled from ``values``.

    With ``chances``, the values are probabilities, and NaN in the columns that are to stay.
    """
    source, schema = rows.source, rows.schema
    if isinstance(source, pd.DataFrame):
        return _completed_frame(source, rows, values.cpu().numpy(), chances)
    if has_text(source):
        frame = _completed_frame(as_frame(source, rows.name), rows, values.cpu().numpy(), chances)
        return frame.to_numpy(object).reshape(np.shape(source))
    if chances:
        known = torch.from_numpy(np.array(rows.values(slice(None)), np.float64)).to(values)
        # A column with gaps is replaced whole, so any code may stand in them.
        values = torch.where(values.isnan(), as_numbers(known.nan_to_num(0), schema), values)
    else:
        values = as_numbers(values, schema)
    if rows.has_unseen:
        written = as_written(source, schema, rows.name).to_numpy(np.float64, na_value=np.nan)
        values = torch.from_numpy(np.where(rows.unseen(), written, values.cpu().numpy()))
    return rows.give_back(values[0] if np.ndim(source) == 1 else values)

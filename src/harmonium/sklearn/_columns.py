"""Reading a table's columns so that a model of some rows can take the others.

`units_for` makes categories of a few whole numbers, and cannot read any that it has not seen. An
estimator sees only its training fold, so here numbers stay numbers.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from harmonium._data.cells import names_for
from harmonium._data.columns.guess import PROBABILITIES
from harmonium._data.rows import Array
from harmonium._data.schema import Schema
from harmonium._data.units_for import TableUnits, units_for
from harmonium._data.unseen import are_counts
from harmonium._errors import ReliabilityWarning
from harmonium.sklearn._lenient import ROUNDING


def numeric(table: Array) -> NDArray[np.bool_]:
    """Return which columns have a dtype of numbers or booleans."""
    if not isinstance(table, pd.DataFrame):
        return np.ones(table.shape[1], bool)
    return np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], bool)


def _floats(cells: Array) -> NDArray[Any]:
    if isinstance(cells, pd.Series | pd.DataFrame):
        return cells.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(cells)


def _suits_two_states(cells: NDArray[Any], fractions: bool) -> bool:
    x = cells[cells == cells]
    bits = (x >= 0) & (x <= 1) if fractions else (x == 0) | (x == 1)
    return bool(bits.all() or (np.abs(x) == 1).all())


def units_of(table: Array, kinds: Any, fractions: bool) -> TableUnits:
    """Do as `units_for`, but make real all numbers that are not bits, spins or allowed greys."""
    units = units_for(table, kinds=kinds)
    if isinstance(kinds, str):
        return units
    framed = isinstance(table, pd.DataFrame)
    titles = [str(title) for title in (table.columns if framed else range(table.shape[1]))]
    if scipy.sparse.issparse(table):
        entries = np.append(table.data, [0] * (table.nnz < table.shape[0] * table.shape[1]))
        real = set() if _suits_two_states(entries, fractions) else set(titles)
    else:
        cells, places = table.iloc if framed else table, np.flatnonzero(numeric(table))
        real = {titles[i] for i in places if not _suits_two_states(_floats(cells[:, i]), fractions)}
    # A dark pixel is known by its neighbours, which have no say once their kind is given.
    known = set()
    for (title, reading), is_real in zip(
        units.readings, units.schema.units.standardised, strict=True
    ):
        if is_real:
            known.add(title)
        elif real and not fractions and PROBABILITIES.note in reading:
            real.add(title)
    real -= {*units.left_out}
    if real <= known:
        return units
    return units_for(table, kinds=dict.fromkeys(real | known, "real") | dict(kinds or {}))


def _binary_places(table: Array, schema: Schema) -> NDArray[np.int64]:
    """Return where the table has numbers for units that take 0 and 1."""
    binary = plain_bits(schema)
    names = names_for(table, schema) if isinstance(table, pd.DataFrame) else None
    if names and {*names} <= {*map(str, table.columns)}:
        binary = table.columns.astype(str).isin(np.array(names)[binary])
    elif len(binary) < table.shape[1]:  # some columns were left out
        return np.arange(0)
    return np.flatnonzero(binary & numeric(table))


def plain_bits(schema: Schema) -> NDArray[np.bool_]:
    """Return which of a model's columns hold 0 and 1 themselves, and not labels for them."""
    unlabelled = np.array([column.labels is None for column in schema.columns])
    return np.asarray(schema.units.probabilities & unlabelled, bool)


def conformed(table: Array, schema: Schema, fractions: bool) -> Array:
    """Return the table, or a copy in which each binary column has the nearest values it may."""
    places, sparse = _binary_places(table, schema), scipy.sparse.issparse(table)
    if sparse:
        entries = np.isin(table.indices, places)
        x = table.data[entries]
    elif isinstance(table, pd.DataFrame):
        x = _floats(table.iloc[:, places])
    else:
        x = table if len(places) == table.shape[1] else table[:, places]
    wrong = np.isfinite(x) & ((x < 0) | (x > 1) if fractions else (x != 0) & (x != 1))
    if not wrong.any() or are_counts(x[wrong], schema).all():  # which are then unobserved
        return table
    nearest = np.where(wrong, x.clip(0, 1) if fractions else x.clip(0, 1).round(), x)
    table = table.copy()
    if np.abs(nearest[wrong] - x[wrong]).max() > ROUNDING:
        warnings.warn(
            f"X has values from {x[wrong].min():g} to {x[wrong].max():g} in binary columns, which "
            "are read as the nearer of 0 and 1. If those columns hold counts or measurements, "
            "fit with kinds='real', or with a dict that names them.",
            ReliabilityWarning,
            stacklevel=4,
        )
    if sparse:
        table.data[entries] = nearest
    elif isinstance(table, pd.DataFrame):
        for column in np.flatnonzero(wrong.any(0)):
            table.isetitem(places[column], nearest[:, column])
    else:
        table[:, places] = nearest
    return table

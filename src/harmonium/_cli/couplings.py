"""Ising couplings and fields, as tables."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import sparray, spmatrix

from harmonium._cli.columns import quantities
from harmonium._cli.files import Reader
from harmonium._data.columns.spelling import as_label
from harmonium._data.table import names_of
from harmonium._errors import require_memory

Floats = NDArray[np.float64]
Names = tuple[str, ...] | None


def _finite(cells: "pd.Series[Any]", where: str, blank: float = np.nan) -> Floats:
    values = quantities(cells, where).astype(np.float64)
    values[np.isnan(values)] = blank
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise ValueError(f"{where} has no finite number in row {row + 1}. Write one there.")
    return values


def fields(reader: Reader, source: str, spins: int) -> Floats:
    return _finite(reader.column(source, spins), source)


def from_matrix(reader: Reader, path: Path) -> tuple[Floats, Names]:
    """Return a square table, in which an empty cell is 0, and the names of its spins."""
    table = None
    if reader.header is None:  # a row of couplings can look like the numbers of the columns
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            table = replace(reader, header=False).table(path)
    if not (isinstance(table, np.ndarray) and table.shape[0] == table.shape[1]):
        table = reader.table(path)
    frame = pd.DataFrame(table.toarray() if isinstance(table, sparray | spmatrix) else table)
    if frame.shape[1] == len(frame) + 1 and frame.dtypes.iloc[0].kind == "O":
        frame = frame.set_index(frame.columns[0])
    if frame.shape[1] != len(frame):
        raise ValueError(
            f"{path} has {len(frame):,} rows of {frame.shape[1]:,} columns, but a matrix of "
            "couplings is square. If its rows are i, j, J, give --edges."
        )
    names = names_of(frame)
    if names and not isinstance(frame.index, pd.RangeIndex):
        rows = [str(name).strip() for name in frame.index]
        frame = frame.set_axis(rows).loc[list(names)] if sorted(rows) == sorted(names) else frame
    J = [_finite(cells, f"Column {name!r} of {path}", 0) for name, cells in frame.items()]
    return np.array(J).T, names


def from_edges(table: Any, path: Path) -> tuple[Floats, Floats, Names]:
    """Return h and J from rows i, j, J. Spins keep their names, unless they count from 0."""
    if {"i", "j", "J"} <= {*(names_of(table) or ())}:
        table = table[["i", "j", "J"]]
    if table.shape[1] != 3 or hasattr(table, "toarray"):
        raise ValueError(f"{path} must have the three columns i, j, J. Or leave out --edges.")
    frame = pd.DataFrame(table)
    values = _finite(frame.iloc[:, 2], f"The third column of {path}")
    ends = frame.iloc[:, :2].to_numpy(object)
    for row in np.flatnonzero(pd.isna(ends).any(axis=1))[:1]:
        raise ValueError(f"{path} lacks a spin in row {row + 1}. Name both ends of each coupling.")
    for end in ends.ravel():
        if isinstance(end, int | float) and (end < 0 or end % 1):
            raise ValueError(f"{path} has {end} for a spin. Put the columns in the order i, j, J.")
    spelled = np.array([str(as_label(end)).strip() for end in ends.ravel()])
    names = pd.unique(spelled).tolist()
    names = sorted(names, key=int) if all(map(str.isdecimal, names)) else names
    require_memory(32 * len(names) ** 2, f"A model of {len(names):,} spins", "Use fewer.")
    i, j = np.sort(pd.Index(names).get_indexer(pd.Index(spelled)).reshape(-1, 2)).T
    J = np.zeros((len(names), len(names)))
    J[i, j] = values
    for row in np.flatnonzero(J[i, j] != values)[:1]:
        raise ValueError(
            f"{path} gives {names[i[row]]}, {names[j[row]]} one value in row {row + 1} and another "
            "later. Give each pair once, or the same value in both directions."
        )
    counting = names == list(map(str, range(len(names))))
    return J.diagonal().copy(), np.triu(J, 1), None if counting else tuple(names)


def spin_names(model: Any) -> list[str] | None:
    """Return the names of all units, if the visible ones have any."""
    if not model.columns:
        return None
    hidden = [
        f"h{i}.{j + 1}" for i, units in enumerate(model.layers[1:], 1) for j in range(units.n)
    ]
    return [*model.columns, *hidden]

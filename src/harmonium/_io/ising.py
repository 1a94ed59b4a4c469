"""``hm.read_ising`` and ``hm.write_ising``."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from harmonium._data.columns.labels import quantities
from harmonium._data.columns.spelling import as_label
from harmonium._data.table import names_of
from harmonium._errors import refusal, require_memory, say
from harmonium._io.formats import FilePath
from harmonium._io.numbers import readings
from harmonium._io.reading import read_column, read_table
from harmonium._io.writing import write_table
from harmonium._models.base import Model, undirected
from harmonium._models.bm import BM, MOST_DENSE
from harmonium._models.ising import ising_form

Floats = NDArray[np.float64]
Names = tuple[str, ...] | None


def read_ising(
    path: FilePath, *, fields: FilePath | float | None = None, edges: bool = False, **reading: Any
) -> BM:
    """Return the model of `BM.from_ising` for a file of couplings J.

    It is a square table or, with ``edges``, rows i, j, J, in which a row i, i is a field. For a
    square table, ``fields`` is a file of them or one number. ``reading`` is as for `read_table`.
    Over more than 1,024 spins, edges or a sparse matrix give a sparse J, and so the model's graph.

    Examples
    --------
    >>> import harmonium as hm, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hm.write_ising(hm.BM.from_ising(0.5, [[0, 1], [1, 0]]), f"{folder}/J.csv")
    ...     hm.read_ising(f"{folder}/J.csv", edges=True).to_ising()[0].tolist()
    [0.5, 0.5]
    """
    h: Any
    if not edges:
        J, names = _from_matrix(path, reading)
        h = next((x for x in readings(str(fields or 0)) if x is not None), None)
        if h is None:
            h = _finite(read_column(str(fields), J.shape[0], **reading), str(fields))
    elif fields is None:
        h, J, names = _from_edges(read_table(path, **reading), path)
    else:
        problem = say("{fields} is not for {edges}, which has the fields as rows i, i, h.")
        raise refusal(problem, "Leave it out.")
    # A small graph, or one that joins every pair, is served better by the dense kernels.
    if scipy.sparse.issparse(J) and ((n := J.shape[0]) <= MOST_DENSE or _is_complete(J, n)):
        J = J.toarray()
    model = BM.from_ising(h, J)
    model.columns = names
    return model


def write_ising(model: Model, path: FilePath, *, fields: FilePath | None = None) -> None:
    """Write a model of two-state units as the rows i, j, J of `read_ising`, which has an example.

    Given a file for the ``fields``, write J as a square table. Hidden units come last.
    """
    h, J = ising_form(undirected(model, "An Ising model").as_energy())
    hidden = (f"h{i}.{j + 1}" for i, x in enumerate(model.layers[1:], 1) for j in range(x.n))
    names = model.columns and [*model.columns, *hidden]
    if fields:
        if names and scipy.sparse.issparse(J):
            require_memory(8 * len(h) ** 2, f"Writing {path}", "Write rows i, j, J instead.")
            J = J.toarray()
        write_table(pd.DataFrame(J, columns=names) if names else J, path)
        write_table(pd.DataFrame({"h": h}) if names else h[:, None], fields)
        return
    spins = np.array(names or range(len(h)))
    (i, j), own = (upper := scipy.sparse.triu(J).tocoo()).coords, np.arange(len(h))
    i, j, J = np.r_[own, i], np.r_[own, j], np.r_[h, upper.data]
    rows = pd.DataFrame({"i": spins[i], "j": spins[j], "J": J})
    write_table(rows.iloc[np.lexsort((j, i))].reset_index(drop=True), path)


def _is_complete(J: Any, n: int) -> bool:
    return bool(scipy.sparse.triu(abs(J) + abs(J.T), 1).nnz == n * (n - 1) // 2)


def _finite(cells: "pd.Series[Any]", where: str, blank: float = np.nan) -> Floats:
    values = quantities(cells, where).astype(np.float64)
    values[np.isnan(values)] = blank
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise ValueError(f"{where} has no finite number in row {row + 1}. Write one there.")
    return values


def _from_matrix(path: FilePath, reading: dict[str, Any]) -> tuple[Any, Names]:
    """Return a square table, in which an empty cell is 0, and the names of its spins."""
    table: Any = None
    if reading.get("header") is None:  # a row of couplings can look like the numbers of the columns
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            bare: dict[str, Any] = reading | {"header": False}
            table = read_table(path, **bare)
    if not (isinstance(table, np.ndarray) and table.shape[0] == table.shape[1]):
        table = read_table(path, **reading)
    height, width = table.shape
    frame = pd.DataFrame(None if scipy.sparse.issparse(table) else table)
    if len(frame) and width == height + 1 and frame.dtypes.iloc[0].kind == "O":
        frame, width = frame.set_index(frame.columns[0]), height
    if width != height:
        raise refusal(
            f"{path} has {height:,} rows of {width:,} columns, but a matrix of couplings is "
            "square.",
            say("If its rows are i, j, J, give {edges}."),
        )
    if scipy.sparse.issparse(table):
        return table.astype(np.float64), None
    names = names_of(frame)
    if names and not isinstance(frame.index, pd.RangeIndex):
        rows = [str(name).strip() for name in frame.index]
        frame = frame.set_axis(rows).loc[list(names)] if sorted(rows) == sorted(names) else frame
    J = [_finite(cells, f"Column {name!r} of {path}", 0) for name, cells in frame.items()]
    return np.array(J).T, names


def _from_edges(table: Any, path: FilePath) -> tuple[Floats, Any, Names]:
    """Return h and J from rows i, j, J. Spins keep their names, unless they count from 0."""
    if {"i", "j", "J"} <= {*(names_of(table) or ())}:
        table = table[["i", "j", "J"]]
    if table.shape[1] != 3 or hasattr(table, "toarray"):
        raise refusal(f"{path} must have the three columns i, j, J.", say("Or leave out {edges}."))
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
    i, j = np.sort(pd.Index(names).get_indexer(pd.Index(spelled)).reshape(-1, 2)).T
    last = pd.Series(np.arange(len(i))).groupby([i, j]).transform("max").to_numpy()
    for row in np.flatnonzero(values[last] != values)[:1]:
        raise ValueError(
            f"{path} gives {names[i[row]]}, {names[j[row]]} one value in row {row + 1} and another "
            "later. Give each pair once, or the same value in both directions."
        )
    counting = names == list(map(str, range(len(names))))
    once = np.unique(last)
    J = scipy.sparse.csr_array((values[once], (i[once], j[once])), shape=(len(names),) * 2)
    return J.diagonal(), scipy.sparse.triu(J, 1), None if counting else tuple(names)

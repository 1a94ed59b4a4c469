"""Setting rows aside."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.columns.spelling import NONE, answers_beside, as_label, is_missing, key
from harmonium._data.table import some, table_of
from harmonium._errors import real, refusal, term, whole

_GROUPS, _WITHOUT = term("groups"), term("split without groups.")


def _group_numbers(groups: Any, rows: int) -> NDArray[np.intp]:
    """Return the number of each row's group. A row without a group is one of its own."""
    groups = groups.cpu() if isinstance(groups, Tensor) else groups
    cells = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if cells.shape not in ((rows,), (rows, 1)):
        raise refusal(
            _GROUPS + f" has shape {cells.shape}, but there are {rows} rows.",
            "Give a column's name, or one value for each row.",
        )
    codes, found = pd.factorize(cells.ravel())
    if found.dtype.kind in "OSUT":
        answers = {NONE, *answers_beside(labels := list(map(as_label, found)))}
        keys = [None if is_missing(cell, answers) else key(cell) for cell in labels]
        codes = np.append(pd.factorize(np.array(keys, object))[0], -1)[codes]
    alone = codes < 0
    if alone.all():
        raise refusal(_GROUPS + " is missing in every row.", "Fill it in, or " + _WITHOUT)
    codes[alone] = codes.max() + 1 + np.arange(alone.sum())
    return codes


def held_out(rows: int, share: float, groups: Any, seed: int | None) -> NDArray[np.bool_]:
    """Return which rows to set aside: about ``share`` of them, but never none or all."""
    if not real("share", share, positive=True) < 1:
        raise refusal(
            term("share") + f" must be below 1, as in 0.1 for a tenth of the rows, not {share}."
        )
    if rows < 2:
        raise ValueError(f"A split needs at least two rows, not {rows}.")
    group = np.arange(rows) if groups is None else _group_numbers(groups, rows)
    sizes = np.bincount(group)
    if len(sizes) < 2:
        problem = "All rows are in one group, so none can be held out."
        raise refusal(problem, "Group by something finer, or " + _WITHOUT)
    generator = np.random.default_rng(None if seed is None else whole("seed", seed, least=0))
    order, wanted = generator.permutation(len(sizes)), share * rows
    # A group that would overshoot by more than holding out nothing falls short comes last.
    order = order[np.argsort(np.maximum(sizes[order], 2 * wanted), kind="stable")]
    count = np.abs(np.cumsum(sizes[order[:-1]]) - wanted).argmin() + 1
    chosen = np.zeros(len(sizes), bool)
    chosen[order[:count]] = True
    return chosen[group]


def groups_in(X: Any, groups: Any) -> Any:
    """Return a value for each row, given those or the name of a column."""
    if isinstance(groups, str | int):
        names = list(getattr(X, "column_names", getattr(X, "columns", ())))
        if names.count(groups) != 1:
            has = f" has the columns {some(names)}." if names else " has no column names."
            raise refusal(
                _GROUPS
                + f" must name exactly one column, but it is {groups!r} and "
                + term("X")
                + has,
                "Correct the name, or give one value for each row.",
            )
        groups = X[groups]
    elif isinstance(groups, pd.Series) and isinstance(X, pd.DataFrame | pd.Series):
        shuffled = len(groups) == len(X) and not groups.index.equals(X.index)
        if shuffled and groups.index.isin(X.index).all():
            raise ValueError(
                "groups has the index of X in another order. Give groups.loc[X.index] to match "
                "them by index, or groups.to_numpy() to match them by position."
            )
    return groups


def taken(X: Any, rows: NDArray[np.intp]) -> Any:
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.take(rows)
    if isinstance(X, Tensor):
        index = torch.from_numpy(rows).to(X.device)
        if X.layout == torch.strided:
            return X[index]
        return X.to_sparse_coo().index_select(0, index).to_sparse(layout=X.layout)
    if scipy.sparse.issparse(X):
        return X.tocsr()[rows].asformat(X.format)
    if isinstance(X, list | tuple):
        return type(X)(X[row] for row in rows)
    return X.take(rows) if hasattr(X, "column_names") else X[rows]


def split(
    X: Any, share: float = 0.1, *, groups: Any = None, seed: int | None = None
) -> tuple[Any, Any]:
    """Return the rows of a table in two parts, chosen at random: to train on, and held out.

    Parameters
    ----------
    X : array, tensor, sparse matrix or data frame
        Both parts are of the same type, and keep the order of the rows.
    share : float
        The share of the rows to hold out. With groups it is met as nearly as they allow.
    groups : a column's name, or one value for each row, optional
        The rows of a group, such as one person's, stay together. A row whose group is missing
        is a group of its own.
    seed : int, optional

    Examples
    --------
    >>> import harmonium as hm, pandas as pd
    >>> visits = pd.DataFrame({"person": [*"aabbccdd"], "fever": [0, 1, 1, 1, 0, 0, 1, 0]})
    >>> train, held_out = hm.split(visits, 0.25, groups="person", seed=0)
    >>> len(train), len(held_out), held_out["person"].nunique()
    (6, 2, 1)
    """
    if not (hasattr(X, "shape") or isinstance(X, list | tuple)):
        table_of(X)  # which says what is wrong with it
    groups = groups_in(X, groups)
    held = held_out(len(X) if isinstance(X, list | tuple) else X.shape[0], share, groups, seed)
    return taken(X, np.flatnonzero(~held)), taken(X, np.flatnonzero(held))

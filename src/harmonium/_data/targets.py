"""What a network is to predict: classes or quantities, and their coding for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.cells import Array, by_name, to_numpy
from harmonium._data.table import some
from harmonium._errors import one_of, refusal, row_at, say, term

_Y = term("y")
_FEW = 20  # whole numbers that count up no further than this are taken for classes


@dataclass(frozen=True)
class Targets:
    """The labels of the classes or, for quantities, the mean and scale of each."""

    columns: list[str] | None
    labels: list[Any] | None = None
    mean: list[float] | None = None
    scale: list[float] | None = None
    flat: bool = True  # y came as a vector

    @property
    def width(self) -> int:
        return len(self.labels or self.mean or ())

    @property
    def classes(self) -> NDArray[Any] | None:
        if self.labels is None:
            return None
        return np.array(self.labels, object if len(set(map(type, self.labels))) > 1 else None)

    def encode(self, y: Array, rows: int, name: str) -> Tensor:
        """Return class numbers, or standardised quantities in float64."""
        if isinstance(y, pd.DataFrame) and self.labels is None:
            y = by_name(y, name, self.columns)[0]
        table = _table(y, rows, name)
        if self.labels is not None:
            labels = _column(table, name).astype(object)
            codes = pd.Index(self.labels, dtype=object).get_indexer(pd.Index(labels, dtype=object))
            if (codes < 0).any():
                new = some(list(pd.unique(labels[codes < 0])))
                problem = say("{} has labels that {y lacks}: {}.", name, new)
                raise refusal(problem, say("Drop those rows, or {give y some} of each."))
            return torch.from_numpy(codes.astype(np.int64))
        values = _quantities(table, name)
        if values.shape[1] != self.width:
            raise refusal(
                name + f" has {values.shape[1]} columns, but " + _Y + f" has {self.width}."
            )
        return torch.from_numpy((values - np.array(self.mean)) / np.array(self.scale))


def _table(y: Array, rows: int, name: str) -> NDArray[Any]:
    """Return the targets as a vector or a matrix, complete and with one row for each case."""
    if isinstance(y, Tensor | np.ma.MaskedArray):
        y = to_numpy(y, name)
    # NumPy would turn the numbers and the NaN in a list of strings into text.
    dense = y.toarray() if scipy.sparse.issparse(y) else y
    table = np.asarray(dense, object if isinstance(y, list | tuple) else None)
    if table.ndim not in {1, 2} or len(table) != rows or not table.size:
        raise refusal(
            name + f" has shape {table.shape}, but there are {rows} rows.",
            "Give one label, number or row of numbers for each.",
        )
    if (missing := pd.isna(table)).any():
        raise refusal(
            name + " has a missing value in " + _first(missing),
            say("Fine-tune on the rows that have targets; the others serve for {fit}."),
        )
    if table.dtype == object:
        return pd.Series(table.ravel()).infer_objects().to_numpy().reshape(table.shape)
    return table


def _first(cells: NDArray[np.bool_]) -> str:
    return row_at(np.argwhere(cells)[0, 0]) + " (counting from 1)."


def _column(table: NDArray[Any], name: str) -> NDArray[Any]:
    if table.size != len(table):
        problem = f" has {table.shape[1]} columns, but classification takes one label for each row."
        raise refusal(name + problem, say("For one-hot rows, give {y.argmax(1)}."))
    return table.ravel()


def _quantities(table: NDArray[Any], name: str) -> NDArray[np.float64]:
    values = to_numpy(table, name).astype(np.float64).reshape(len(table), -1)
    if not np.isfinite(values).all():
        raise refusal(name + " is not finite in " + _first(~np.isfinite(values)), "Fix or drop it.")
    return values


def _is_classification(table: NDArray[Any]) -> bool:
    if table.dtype.kind not in "iuf":
        return True
    values = np.unique(_quantities(table, _Y))
    if (values != values.round()).any():
        return False
    counts_up = values[0] in {0, 1} and values[-1] - values[0] == len(values) - 1 < _FEW
    if table.size == len(table) and (len(values) <= 2 or counts_up):
        return True
    raise refusal(
        _Y + f" holds {len(values)} different whole numbers, from {values[0]:g} to {values[-1]:g}, "
        "which could be classes or quantities.",
        say("Give {task='classification'}{, with one label for each row,} or {task='regression'}."),
    )


def targets_for(y: Array, rows: int, task: str) -> Targets:
    """Return the coding that suits ``y``."""
    one_of("task", task, ("auto", "classification", "regression"))
    table, columns = _table(y, rows, _Y), None
    frame = y.to_frame() if isinstance(y, pd.Series) else y
    named = isinstance(frame, pd.DataFrame)
    if named and not frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        columns = list(map(str, frame.columns))
    categorical = named and all(isinstance(kind, pd.CategoricalDtype) for kind in frame.dtypes)
    if task == "regression" or (task == "auto" and not (categorical or _is_classification(table))):
        values = _quantities(table, _Y)
        peak = np.abs(values).max(0, initial=1e-300)  # squares of the values might overflow
        mean, scale = (values / peak).mean(0) * peak, (values / peak).std(0) * peak
        scale = np.where(scale > 0, scale, 1.0)
        return Targets(columns, None, mean.tolist(), scale.tolist(), table.ndim == 1)
    column = _column(table, _Y)
    if column.dtype.kind in "OUbiuf":
        distinct = pd.factorize(column, sort=True)[1].tolist()
        labels = [label.item() if isinstance(label, np.generic) else label for label in distinct]
    else:
        labels = [column[0]]
    if foreign := [label for label in labels if not isinstance(label, str | int | float)]:
        raise TypeError(f"Labels must be strings or numbers, not {foreign[0]!r}. Convert y to str.")
    if len(labels) < 2:
        raise refusal(_Y + f" has only the class {labels[0]!r}.", "Give rows of two or more.")
    return Targets(columns, labels)

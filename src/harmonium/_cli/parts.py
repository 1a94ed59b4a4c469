"""Which rows are trained on, and how much each counts."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import harmonium as hm
from harmonium._cli import columns
from harmonium._cli.files import Reader, columns_for
from harmonium._cli.options import chosen, refuse
from harmonium._cli.shares import Part
from harmonium._data.shares import counting_from
from harmonium._io.reading import is_alignment

_IDENTITY = 0.8
_LONG = 1000  # rows for each column


def identity_for(
    data: Path,
    weights: str | None,
    wanted: bool | None,
    identity: float | None,
    alphabet: str | None,
    target: str | None = None,
) -> float | None:
    """Return the identity by which sequences are to be weighted, if they are."""
    if not is_alignment(data):
        unused = chosen(identity=identity, alphabet=alphabet, sequence_weights=wanted or None)
        refuse("is for an alignment", **unused, target=target)
    elif weights:
        refuse("has no effect beside --weights", identity=identity, sequence_weights=wanted or None)
    elif wanted is False:
        refuse("has no effect beside --no-sequence-weights", identity=identity)
    else:
        return _IDENTITY if identity is None else identity
    return None


def weights_in(
    source: str, table: Any, reader: Reader, path: Path, part: Part | None = None
) -> NDArray[Any]:
    cells = columns.read(source, table, reader, "--weights", path, part)
    weights = columns.quantities(cells, f"--weights {source}")
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(
            f"--weights {source} has no weight of 0 or more in row {row + 1}. Write one there."
        )
    return weights


def weighted_rows(
    reader: Reader, path: Path, model: Any, weights: str | None, identity: float | None
) -> tuple[Any, Any]:
    """Return a model's columns of a table, and the weights that `train` gave its rows."""
    table = reader.table(path, model)
    X = columns_for(model, columns.without(table, columns.names(weights), model, path), path)
    if weights:
        return X, weights_in(weights, table, reader, path)
    return X, None if identity is None else hm.sequence_weights(X, identity)


def split(
    model: Any,
    X: Any,
    part: Part,
    share: float | None,
    groups: "pd.Series[Any] | None",
    seed: int | None,
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return which rows to train on and which to hold out: the same again for --resume."""
    with counting_from(part.span.start):  # while a bad cell has the row it has in the file
        model.encode(X, fractions=True, missing=True)
    parts = hm.split(np.arange(part.rows), **chosen(share=share), groups=groups, seed=seed or 0)
    if groups is not None and groups.is_unique:
        warnings.warn("No two rows are of the same --group, so it has no effect.", stacklevel=2)
    return parts


def divided(X: Any, *parts: NDArray[np.intp]) -> list[Any]:
    """Return some parts of a table. A long frame is emptied, so that it is never held twice."""
    if not isinstance(X, pd.DataFrame) or len(X) < _LONG * X.shape[1]:
        return [taken(X, rows) for rows in parts]
    names, pieces = X.columns, []
    for name in names:
        cells = X.pop(name)
        pieces.append([cells.take(rows).reset_index(drop=True) for rows in parts])
    return [
        pd.DataFrame(dict(zip(names, part, strict=True)), copy=False)
        for part in zip(*pieces, strict=True)
    ]


def taken(X: Any, rows: NDArray[np.intp]) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.take(rows)
    return (X.tocsr() if hasattr(X, "tocsr") else X)[rows]

"""The part of a user's table that the report looks at."""

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray

from harmonium._data.results import as_table
from harmonium._data.rows import Array, Rows

LIKE = torch.zeros((), dtype=torch.float64, device="cpu")

_CELLS, _FEWEST = 1 << 23, 128


def some_rows(
    rows: Rows,
    most: int,
    random: np.random.Generator,
    weights: NDArray[np.float64] | None = None,
) -> Array:
    """Return random readable rows in their order, with any probabilities drawn; fewer if wide."""
    count = min(len(rows.readable()), most, max(_FEWEST, _CELLS // rows.schema.units.width))
    read = np.flatnonzero(~rows.unread())
    chances = None if weights is None else weights[read] / weights[read].sum()
    index = np.sort(random.choice(read, count, replace=weights is not None, p=chances))
    if rows.has_fractions:
        values = np.array(rows.values(index), np.float64)
        drawn = rows.schema.values(rows.drawn(rows.take(index, LIKE), random).nan_to_num(0))
        grey = (values > 0) & (values < 1) & rows.schema.units.probabilities
        return as_table(torch.from_numpy(np.where(grey, drawn.numpy(), values)), rows.schema)
    source = rows.source
    if scipy.sparse.issparse(source):
        return source.tocsr()[index]
    return source.iloc[index] if hasattr(source, "iloc") else np.atleast_2d(source)[index]

"""Cells that hold a label or a count which their unit lacks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmonium._data.schema import Label, Schema
from harmonium._errors import advice

UNSEEN = -np.inf  # stands for such a label, or a word, among a column's values

_LARGEST_COUNT = 10  # in a column of bits; beyond it lie grey values
_TELLING = 10  # cells, below which even a table that is mostly unseen may be the right one
_STRAY = 0.02  # of the cells, up to which other whole numbers among bits are slips
_NAMED = 8


class Tally(NamedTuple):
    """One column's unseen cells."""

    title: str
    cells: int
    first: Label


def are_counts(x: NDArray[Any], schema: Schema) -> NDArray[np.bool_]:
    """Return which values are counts, in a table whose column held only 0 and 1 in training."""
    table = schema.names is not None or schema.labelled or not schema.units.two_state.all()
    return np.isin(x, range(2, _LARGEST_COUNT + 1)) & table


def unseen_among(x: NDArray[Any], wrong: NDArray[np.bool_], schema: Schema) -> NDArray[np.bool_]:
    """Return which ``wrong`` values are new labels or counts, and not another way to code bits."""
    new = ~schema.units.two_state | are_counts(x, schema)
    if schema.names and np.count_nonzero(wrong & ~new) <= _STRAY * x.size:
        new |= x == x.round()
    return np.asarray(wrong & ((np.isfinite(x) & new) | (x == UNSEEN)))


def is_another_table(unseen: NDArray[np.int64], read: int) -> bool:
    """Judge by the unseen cells of each column, and the number of cells that could be read."""
    return bool(np.count_nonzero(unseen) > 1 and unseen.sum() >= max(_TELLING, read / 4))


def warning(name: str, columns: list[Tally], rows: int) -> str:
    cells = sum(column.cells for column in columns)
    each = [f"{x.cells:,} in column {x.title} (such as {x.first!r:.40})" for x in columns[:_NAMED]]
    if len(columns) > _NAMED:
        each.append(f"others in {len(columns) - _NAMED:,} more columns")
    return advice(
        name + f" has {cells:,} cell{'s' * (cells > 1)} with a label or count that was not seen in "
        f"training: {', '.join(each)}. Such cells count as unobserved and stay as they are, and a "
        f"likelihood leaves out the {f'{rows:,} rows' if rows > 1 else 'row'} that they are in.",
        "Correct them, or train a new model on rows that have them.",
    )

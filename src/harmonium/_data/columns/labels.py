"""Between the cells of one column and the values of its unit."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.columns.free_text import pooled
from harmonium._data.columns.personal import why_personal
from harmonium._data.columns.spelling import (
    NONE,
    are_truths,
    are_words,
    as_label,
    is_missing,
    number,
    states_of,
    truth,
)
from harmonium._data.schema import Column, Label
from harmonium._data.table import are_whole, declared, distinct, numbers, some
from harmonium._data.unseen import UNSEEN
from harmonium._errors import refusal, say, term
from harmonium._units.base import Units
from harmonium._units.gaussian import Gaussian

_BUILD = term("Build the model on hm.units_for(X)")
_DTYPE = term(", or give the column a pandas categorical dtype that lists one label for each state")


def _indicates(site: Units) -> bool:
    """Return whether a unit's values are mere codes, for which any others would do."""
    return bool(site.slots.level[0] >= 0)


def column_for(labels: tuple[Label, ...], site: Units, pools: bool = False) -> Column:
    """Return the coding for these labels, which is none where they are the unit's own values."""
    own = labels == site.levels and type(labels[0]) is int
    return Column(None if own else labels, pooled=pools)


def learned(cells: "pd.Series[Any]", site: Units, where: str, name: str | None = None) -> Column:
    """Return the coding of a column for a unit that the user chose."""
    if not site.is_finite:
        values = coded(cells, site, Column(), where)
        return Column(whole=are_whole(values) and not pd.isna(values).all())
    labels, states = declared(cells), len(site.levels)
    if labels is None:
        # Other numbers in a two-state unit are more often a mistake than labels.
        if cells.dtype.kind in "iuf" and not _indicates(site):
            return Column()
        labels = distinct(cells, where).observed().labels()
        if all(type(label) in (int, float) for label in labels):
            fits = len(labels) == states and all(type(label) is int for label in labels)
            return column_for(labels, site) if fits and _indicates(site) else Column()
    elif not _indicates(site) and all(type(x) is int and x in site.levels for x in labels):
        return Column()
    kept = pooled(labels, distinct(cells, where), name)
    if (reason := why_personal(labels, name)) or (kept and len(kept) != states):
        raise refusal(
            where + f" seems to be personal ({reason or 'free text'}), and the model would store "
            "its cells and draw them.",
            _BUILD + say(", which keeps them out unless {kinds=} makes the column 'categorical'."),
        )
    if kept:
        return column_for(kept, site, pools=True)
    if len(labels) != states:
        raise refusal(
            where + f" has {len(labels):,} label{'s' * (len(labels) != 1)} ({some(labels)}), but "
            f"its unit has {states} states.",
            _BUILD + _DTYPE + ".",
        )
    return column_for(labels, site)


def _takes_codes(labels: tuple[Label, ...]) -> bool:
    """Return whether a number in a cell is the unit's own value, since it can be no label."""
    return all(isinstance(label, bool) or number(label) is None for label in labels)


def holds_positions(cells: "pd.Series[Any]", column: Column) -> bool:
    """Return whether numbers stand for words by nothing but the order of the labels."""
    labels = column.labels
    if cells.dtype.kind not in "iuf" or not labels or not _takes_codes(labels):
        return False
    return not are_truths(labels) and bool(cells.notna().any())


def _meanings(cells: list[Label], site: Units, column: Column) -> list[Any]:
    """Return the unit's value for each cell: NaN if it is missing, None if it has no meaning."""
    found: list[Any]
    if (labels := column.labels) is None:
        found = list(map(number, cells))
        if site.two_state.all():
            words = [i for i, cell in enumerate(cells) if found[i] is None or cell is False]
            if are_truths(cells[i] for i in words if not is_missing(cells[i])):
                for i in words:
                    found[i] = None if (bit := truth(cells[i])) is None else site.levels[bit]
    else:
        # Among words, a number is one more label and not the position of another.
        worded = any(isinstance(cell, str) and not is_missing(cell, [NONE]) for cell in cells)
        codes = _takes_codes(labels) and (not worded or are_truths(labels))
        values = site.levels
        found = [
            cell if codes and type(cell) in (int, float) else None if at is None else values[at]
            for cell, at in zip(cells, states_of(cells, labels), strict=True)
        ]
    answers, other = [NONE] * are_words(labels or ()), site.levels[-1] if column.pooled else None
    return [
        value if value is not None else np.nan if is_missing(cell, answers) else other
        for cell, value in zip(cells, found, strict=True)
    ]


def _as_they_are(cells: "pd.Series[Any]", site: Units, column: Column) -> NDArray[Any] | None:
    """Return the cells if they are numbers that need no translation."""
    if cells.dtype.kind == "b":
        plain = column.labels in (None, (False, True)) and site.levels[:1] != (-1,)
    else:
        plain = column.labels is None or _takes_codes(column.labels)
    return numbers(cells) if plain else None


def coded(
    cells: "pd.Series[Any]", site: Units, column: Column, where: str, lenient: bool = False
) -> NDArray[Any]:
    """Return the unit's value in each row, with NaN where the cell is missing.

    A label that the unit lacks is an error or, if ``lenient``, the value `UNSEEN`.
    """
    if (values := _as_they_are(cells, site, column)) is not None:
        return values
    seen = distinct(cells, where)
    meanings = _meanings(seen.cells, site, column)
    if lenient:
        meanings = [UNSEEN if value is None else value for value in meanings]
    if None in meanings:
        cell = seen.cite(meanings.index(None))
        if column.labels is None:
            raise refusal(
                say("{} has {}, {but the model takes numbers there}.", where, cell),
                "Correct the cell, or leave it empty to mark it as missing.",
            )
        raise refusal(
            say("{} has the label {}, which was not seen in training.", where, cell),
            f"The model knows {some(column.labels, 12)}. Correct the cell, leave it empty to mark "
            "it as missing, or make new units and train on rows that have this label.",
        )
    table = np.array(meanings + [np.nan] * bool((seen.codes < 0).any()), np.float64)
    if site.is_finite and np.isin(table[table == table], site.levels).all():
        compact = np.min_scalar_type(-len(site.levels))
        return table.astype(np.float32 if np.isnan(table).any() else compact)[seen.codes]
    return table[seen.codes]


def quantities(cells: "pd.Series[Any]", where: str) -> NDArray[Any]:
    """Return cells as numbers, with NaN for the missing ones."""
    return coded(cells, Gaussian(1), Column(), where)


def restored(values: NDArray[Any], site: Units, column: Column) -> NDArray[Any]:
    """Return the cells that stand for some values of a unit."""
    missing = pd.isna(values)
    if column.labels is not None:
        kinds = set(map(type, column.labels))
        typed = not missing.any() and kinds in ({bool}, {int}, {float}, {int, float})
        table = np.array(column.labels) if typed else np.array([*column.labels, None], object)
        return table[np.searchsorted(site.levels, values)]  # NaN sorts last
    if not site.is_finite and not column.whole:
        return values
    values = np.rint(values) if column.whole else values
    return values.astype(np.int64) if are_whole(values) and not missing.any() else values


def _filled_numbers(
    cells: "pd.Series[Any]", missing: NDArray[np.bool_], new: NDArray[Any]
) -> "pd.Series[Any]":
    out = cells.astype(getattr(cells.dtype, "subtype", cells.dtype)).copy()  # dense, if sparse
    dtype: Any = cells.dtype
    held = np.dtype(getattr(out.dtype, "numpy_dtype", out.dtype))  # type: ignore[arg-type]
    if held.kind == "f" or np.array_equal(new.astype(held), new):
        new = new.astype(held)
    else:
        out = out.astype(dtype := "Int64" if are_whole(new) else "Float64")
    out.iloc[np.flatnonzero(missing)] = new
    return out.astype(dtype)


def filled(
    cells: "pd.Series[Any]", values: NDArray[Any], site: Units, column: Column
) -> "pd.Series[Any]":
    """Return the cells with each missing one replaced by its row's entry in ``values``."""
    if (known := numbers(cells)) is None:
        return _filled_labels(cells, values, site, column)
    if not (missing := pd.isna(known)).any():
        return cells
    if missing.all() and not all(type(label) in (int, float) for label in column.labels or ()):
        # An empty column's dtype says nothing of how the user writes it.
        return pd.Series(restored(values, site, column), cells.index, name=cells.name)
    if cells.dtype.kind == "b" and len(site.levels) == 2 and are_truths(column.labels or [True]):
        column = Column(tuple(bool(truth(label)) for label in column.labels or (False, True)))
    elif _as_they_are(cells, site, column) is not None:
        column = Column(whole=column.whole)
    elif column.labels:
        column = Column(
            tuple(label if (x := number(label)) is None else x for label in column.labels)
        )
    new = pd.Series(restored(values[missing], site, column)).infer_objects()
    if new.dtype.kind in "biuf":
        return _filled_numbers(cells, missing, new.to_numpy())
    return _filled_labels(cells, values, site, column)


def _filled_labels(
    cells: "pd.Series[Any]", values: NDArray[Any], site: Units, column: Column
) -> "pd.Series[Any]":
    seen = distinct(cells, "The column")
    meanings = _meanings(seen.cells, site, column)
    rows = np.flatnonzero(np.array([value != value for value in meanings] + [True])[seen.codes])
    if not len(rows):
        return cells
    values = values[rows]
    new = restored(values, site, column).astype(object)
    if meanings and site.is_finite:
        # The column's own commonest spelling comes before the model's.
        by_count = np.argsort(seen.counts, kind="stable").tolist()
        for value, index in {meanings[index]: index for index in by_count}.items():
            # A pooled cell is another row's own text.
            if value is not None and not (column.pooled and value == site.levels[-1]):
                new[values == value] = seen.cells[index]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        own = {as_label(category): category for category in cells.dtype.categories}
        cells = cells.cat.add_categories([cell for cell in pd.unique(new) if cell not in own])
        new[:] = [own.get(cell, cell) for cell in new]
    elif cells.dtype != object and pd.api.types.is_string_dtype(cells.dtype):
        new = new.astype(str)
    else:
        cells = cells.astype(object)
    out = cells.copy()
    out.iloc[rows] = new
    return out

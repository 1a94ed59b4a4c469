"""Between the cells of one column and the values of its unit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.schema import Column, Label
from harmonium._data.spelling import (
    are_truths,
    are_words,
    as_label,
    is_missing,
    labels_among,
    number,
    states_of,
    truth,
)
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.categorical import Categorical
from harmonium._units.gaussian import Gaussian
from harmonium._units.spin import Spin


def some(labels: Sequence[object], most: int = 6) -> str:
    rest = len(labels) - most
    return ", ".join(f"{label!r:.40}" for label in labels[:most]) + (
        f" and {rest:,} more" if rest > 0 else ""
    )


class Distinct(NamedTuple):
    """A column's different cells, so that each is looked at once."""

    cells: list[Label]
    codes: NDArray[np.intp]  # each row's place in ``cells``, or -1 for NaN

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.cells) + 1)[1:]

    def cite(self, index: int) -> str:
        row = np.argmax(self.codes == index) + 1
        return f"{self.cells[index]!r:.60} in row {row} (counting from 1)"

    def observed(self) -> "Distinct":
        """Return these cells with the marks of missing ones turned to NaN."""
        words = are_words([cell for cell in self.cells if not is_missing(cell)])
        kept = [index for index, cell in enumerate(self.cells) if not is_missing(cell, words)]
        places = np.full(len(self.cells) + 1, -1)
        places[kept] = np.arange(len(kept))
        return Distinct([self.cells[index] for index in kept], places[self.codes])

    def labels(self) -> tuple[Label, ...]:
        return labels_among(self.cells, self.counts.tolist())


def distinct(cells: "pd.Series[Any]", where: str) -> Distinct:
    try:
        codes, found = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"{where} holds lists or other containers. Give one number or label in each cell."
        ) from None
    return Distinct([as_label(cell) for cell in found.tolist()], codes)


def numbers(cells: "pd.Series[Any]") -> NDArray[Any] | None:
    """Return the cells if their dtype is numeric or bool, with NaN for the missing ones."""
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    if cells.dtype.kind not in "biuf":
        return None
    if isinstance(cells.dtype, np.dtype):
        return cells.to_numpy()
    dtype = cells.dtype.numpy_dtype  # type: ignore[attr-defined]
    if not cells.hasnans:
        return cells.to_numpy(dtype)
    return cells.to_numpy(np.result_type(dtype, np.float32), na_value=np.nan)


def are_whole(values: NDArray[Any]) -> bool:
    """Return whether numbers are whole by nature, and not for being too large to have fractions."""
    if values.dtype.kind != "f":
        return True
    return not any(((x != np.rint(x)) & (x == x)).any() for x in (values[:64], values)) and bool(
        np.fmax.reduce(np.abs(values), initial=0).item() < 2**53
    )


def declared(cells: "pd.Series[Any]") -> tuple[Label, ...] | None:
    """Return the labels that a column's dtype lays down, if it does."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        labels = map(as_label, cells.dtype.categories)
        return tuple(label for label in labels if str(label).strip())
    return (False, True) if cells.dtype.kind == "b" else None


def levels(site: Units) -> tuple[int, ...]:
    """Return the values of a discrete unit, in the order of its labels."""
    if isinstance(site, Categorical):
        return tuple(range(site.width))
    return (-1, 1) if isinstance(site, Spin) else (0, 1)


def column_for(labels: tuple[Label, ...], site: Units) -> Column:
    """Return the coding for these labels, which is none where they are the unit's own values."""
    return Column(None if labels == levels(site) and type(labels[0]) is int else labels)


def learned(cells: "pd.Series[Any]", site: Units, where: str) -> Column:
    """Return the coding of a column for a unit that the user chose."""
    if isinstance(site, Gaussian):
        values = coded(cells, site, Column(), where)
        return Column(whole=are_whole(values) and not pd.isna(values).all())
    labels, states = declared(cells), len(levels(site))
    if labels is None:
        # Other numbers in a two-state unit are more often a mistake than labels; the caller says so.
        if cells.dtype.kind in "iuf" and not isinstance(site, Categorical):
            return Column()
        labels = distinct(cells, where).observed().labels()
        if all(type(label) in (int, float) for label in labels):
            fits = len(labels) == states and all(type(label) is int for label in labels)
            return column_for(labels, site) if fits and isinstance(site, Categorical) else Column()
    if len(labels) != states:
        raise ValueError(
            f"{where} has {len(labels):,} label{'s' * (len(labels) != 1)} ({some(labels)}), but its "
            f"unit has {states} states. Build the model on hm.units_for(X), or give the column a "
            "pandas categorical dtype that lists one label for each state."
        )
    return column_for(labels, site)


def _takes_codes(labels: tuple[Label, ...]) -> bool:
    """Return whether a number in a cell is the unit's own value, since it can be no label."""
    return all(isinstance(label, bool) or number(label) is None for label in labels)


def _meanings(cells: list[Label], site: Units, labels: tuple[Label, ...] | None) -> list[Any]:
    """Return the unit's value for each cell: NaN if it is missing, None if it has no meaning."""
    found: list[Any]
    if labels is None:
        found = list(map(number, cells))
        if isinstance(site, Bernoulli | Spin):
            words = [i for i, cell in enumerate(cells) if found[i] is None or cell is False]
            if are_truths(cells[i] for i in words if not is_missing(cells[i])):
                for i in words:
                    found[i] = None if (bit := truth(cells[i])) is None else levels(site)[bit]
    else:
        values, codes = levels(site), _takes_codes(labels)
        found = [
            cell if codes and type(cell) in (int, float) else None if at is None else values[at]
            for cell, at in zip(cells, states_of(cells, labels), strict=True)
        ]
    among_words = are_words(labels or ())
    return [
        np.nan if value is None and is_missing(cell, among_words) else value
        for cell, value in zip(cells, found, strict=True)
    ]


def _as_they_are(cells: "pd.Series[Any]", site: Units, column: Column) -> NDArray[Any] | None:
    """Return the cells if they are numbers that need no translation."""
    if cells.dtype.kind == "b":
        plain = column.labels in (None, (False, True)) and not isinstance(site, Spin)
    else:
        plain = column.labels is None or _takes_codes(column.labels)
    return numbers(cells) if plain else None


def coded(cells: "pd.Series[Any]", site: Units, column: Column, where: str) -> NDArray[Any]:
    """Return the unit's value in each row, with NaN where the cell is missing."""
    if (values := _as_they_are(cells, site, column)) is not None:
        return values
    seen = distinct(cells, where)
    meanings = _meanings(seen.cells, site, column.labels)
    if None in meanings:
        cell = seen.cite(meanings.index(None))
        if column.labels is None:
            raise ValueError(
                f"{where} has {cell}, but the model takes numbers there. Correct the cell, or "
                "leave it empty to mark it as missing."
            )
        raise ValueError(
            f"{where} has the label {cell}, which was not seen in training. The model knows "
            f"{some(column.labels, 12)}. Correct the cell, leave it empty to mark it as missing, "
            "or train on rows that have this label."
        )
    table = np.array(meanings + [np.nan] * bool((seen.codes < 0).any()), np.float64)
    if not isinstance(site, Gaussian) and np.isin(table[table == table], levels(site)).all():
        compact = np.min_scalar_type(-len(levels(site)))
        return table.astype(np.float32 if np.isnan(table).any() else compact)[seen.codes]
    return table[seen.codes]


def restored(values: NDArray[Any], site: Units, column: Column) -> NDArray[Any]:
    """Return the cells that stand for some values of a unit."""
    gaps = pd.isna(values)
    if column.labels is not None:
        kinds = set(map(type, column.labels))
        typed = not gaps.any() and kinds in ({bool}, {int}, {float}, {int, float})
        table = np.array(column.labels) if typed else np.array([*column.labels, None], object)
        return table[np.searchsorted(levels(site), values)]  # NaN sorts last
    if isinstance(site, Gaussian) and not column.whole:
        return values
    values = np.rint(values) if column.whole else values
    return values.astype(np.int64) if are_whole(values) and not gaps.any() else values


def _filled_numbers(
    cells: "pd.Series[Any]", gaps: NDArray[np.bool_], new: NDArray[Any]
) -> "pd.Series[Any]":
    if cells.dtype.kind != "f":
        held = getattr(cells.dtype, "numpy_dtype", np.int64)
        if not np.array_equal(new.astype(held), new):
            cells = cells.astype("Int64" if are_whole(new) else "Float64")
    dense = isinstance(cells.dtype, pd.SparseDtype)
    out = cells.sparse.to_dense() if dense else cells.copy()
    out.iloc[np.flatnonzero(gaps)] = pd.array(
        new.astype(getattr(out.dtype, "numpy_dtype", out.dtype)), out.dtype
    )
    return out.astype(cells.dtype)


def filled(
    cells: "pd.Series[Any]", values: NDArray[Any], site: Units, column: Column
) -> "pd.Series[Any]":
    """Return the cells with each missing one replaced by its row's entry in ``values``."""
    if (known := numbers(cells)) is not None:
        if not (gaps := pd.isna(known)).any():
            return cells
        if column.labels is not None and gaps.all():  # an empty column's dtype says nothing
            return pd.Series(restored(values, site, column), cells.index, name=cells.name)
        if _as_they_are(cells, site, column) is not None:
            column = Column(whole=column.whole)
        new = restored(values[gaps], site, column)
        if new.dtype == object and cells.dtype.kind == "b":
            new = np.array([truth(label) for label in new])
        elif new.dtype == object:
            new = np.array([label if (x := number(label)) is None else x for label in new], object)
            new = pd.Series(new).infer_objects().to_numpy()
        if new.dtype != object:
            return _filled_numbers(cells, gaps, new)
        cells = cells.astype(object)
    return _filled_labels(cells, values, site, column)


def _filled_labels(
    cells: "pd.Series[Any]", values: NDArray[Any], site: Units, column: Column
) -> "pd.Series[Any]":
    seen = distinct(cells, "The column")
    meanings = _meanings(seen.cells, site, column.labels)
    rows = np.flatnonzero(np.array([value != value for value in meanings] + [True])[seen.codes])
    if not len(rows):
        return cells
    new = restored(values[rows], site, column).astype(object)
    if not isinstance(site, Gaussian):
        # The column's own commonest spelling comes before the model's.
        firsts = np.unique(seen.codes, return_index=True)[1][-len(meanings) :]
        for index in np.argsort(seen.counts, kind="stable"):
            new[values[rows] == meanings[index]] = cells.iloc[firsts[index]]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        own = {as_label(category): category for category in cells.dtype.categories}
        new[:] = [own.get(as_label(cell), cell) for cell in new]
        cells = cells.cat.add_categories(
            [cell for cell in pd.unique(new) if as_label(cell) not in own]
        )
    elif cells.dtype != object and pd.api.types.is_string_dtype(cells.dtype):
        new = new.astype(str)
    else:
        cells = cells.astype(object)
    out = cells.copy()
    out.iloc[rows] = new
    return out

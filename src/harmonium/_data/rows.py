"""A user's rows, checked once and then read a chunk at a time."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from copy import copy
from typing import Any, Literal, Self, TypeVar

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.cells import Array as Array
from harmonium._data.cells import Index, as_written, cells_of, framed
from harmonium._data.cells import to_numpy as to_numpy
from harmonium._data.columns.spelling import as_label
from harmonium._data.faults import fault
from harmonium._data.schema import Schema
from harmonium._data.unseen import UNSEEN, Tally, is_another_table, unseen_among, warning
from harmonium._devices import uploaded
from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._errors import ReliabilityWarning, doubt, refusal, row_at, say, term

T = TypeVar("T")

CHUNK_CELLS = 1 << 20

_STILL = 1e-3  # the scale of a constant column, as a share of its value
_FAR = 1e15  # standard deviations, beyond which sums of squares may overflow in float32


def scattered(n: int) -> NDArray[np.float64]:
    """Return a fixed point in each of ``n`` equal parts of (0, 1).

    Even steps could fall in with a period of the rows, and miss a whole class of them.
    """
    return (np.arange(n) + np.random.default_rng(0).uniform(1e-6, 1 - 1e-6, n)) / n


class Rows:
    """Rows that are left in the form they came in, and turned into states a chunk at a time.

    ``fractions`` admits values between 0 and 1 for Bernoulli units, and ``missing`` admits NaN.
    With ``learn``, the schema takes on the labels of the rows, unless it has a coding already.

    With ``missing``, a label or a count that its unit lacks is unobserved too, and is counted in
    one warning, unless ``unseen`` says to "ignore" it or to "raise" an error. Summing out such a
    cell would raise its row's likelihood, so whatever scores rows takes the `readable` ones.
    """

    _index: NDArray[np.int64] | None = None  # of the rows that count, if not all do
    name: str
    ranks: Ranks = ALONE  # among which the rows are shared
    _left: int | None = None  # a column that never varied in training, and has another value
    _unseen: Any = None  # a sparse mask of the source's cells, if any are unseen

    def __init__(
        self,
        source: Array,
        schema: Schema,
        *,
        name: str = "X",
        fractions: bool = False,
        missing: bool = False,
        learn: bool = False,
        unseen: Literal["warn", "ignore", "raise"] = "warn",
    ) -> None:
        self.name = name = term(name)
        self.source = framed(source, schema, name)
        learn = learn and not schema.coding
        lenient = missing and not learn and unseen != "raise"
        self._cells, self.schema = cells_of(self.source, schema, name, learn, lenient)
        self._binary = bool(schema.units.probabilities.all())
        self.has_fractions = self.has_missing = False
        with suppress(ValueError) if lenient else nullcontext():
            self._check(fractions, missing)
            lenient = False  # only rows with a fault pay for a second look
        if lenient:
            if not self._set_aside_unseen():  # so name the first such cell as it was written
                self._cells, self._unseen = cells_of(self.source, schema, name, learn)[0], None
            self._check(fractions, missing)
        if self.has_unseen and unseen == "warn":
            self.warn_of_unseen()
        if self.schema.constant.any():
            self._check_constants()

    def __len__(self) -> int:
        return int(self._cells.shape[0]) if self._index is None else len(self._index)

    @property
    def width(self) -> int:
        return self.schema.units.n

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names

    @property
    def own(self) -> tuple["Rows", slice]:
        """This rank's share of the rows, and where it lies among them."""
        return self, slice(0, len(self))

    @property
    def fewest(self) -> int:
        """The number of rows in the smallest share."""
        return len(self)

    def by_rank(self, function: Callable[["Rows", slice], T]) -> list[T]:
        """Return what a function gives for the `own` rows of each rank that has any."""
        return [function(*self.own)]

    def only(self, index: NDArray[np.int64]) -> Self:
        """Return some of the rows, without a copy."""
        rows = copy(self)
        rows._index = index if self._index is None else self._index[index]
        rows.has_missing = self.has_missing and bool(rows.missing().any())
        return rows

    @property
    def has_unseen(self) -> bool:
        return self._unseen is not None

    def unseen(self) -> NDArray[np.bool_]:
        """Return which cells hold a label or a count their unit lacks. They are `missing`."""
        if self._unseen is None:
            return np.zeros((len(self), self.width), bool)
        return np.asarray(self._own_unseen().toarray())

    def unread(self) -> NDArray[np.bool_]:
        """Return which rows have an `unseen` cell, or a new value in a column that never varied.

        Where all the rest have such a value they count, and are marked by `leaves_a_constant`.
        """
        unseen, away = np.concatenate(self.by_rank(lambda rows, _: rows._faults()), 1)
        return np.asarray(unseen if (unseen | away).all() else unseen | away)

    def _faults(self) -> NDArray[np.bool_]:
        faults = np.zeros((2, len(self)), bool)
        if self._unseen is not None:
            faults[0] = np.diff(self._own_unseen().indptr)
        for chunk in self.slices() if self.leaves_a_constant else ():
            faults[1, chunk] = self._away(chunk).any(1)
        return faults

    def readable(self) -> "Rows":
        """Return the rows that are not `unread`. `Estimate._among` puts their scores in place."""
        if not (unread := self.unread()).any():
            return self
        if unread.all():
            raise refusal(
                self.name + " has a label or count that was not seen in training in every row, so "
                "none can be scored.",
                "Correct those cells, or leave them empty.",
            )
        return self._without(unread)

    def _without(self, unread: NDArray[np.bool_]) -> "Rows":
        rows = self.only(np.flatnonzero(~unread))
        rows._unseen = None
        rows._left = self._left if rows._faults().any() else None
        return rows

    def _own_unseen(self) -> Any:
        return self._unseen if self._index is None else self._unseen[self._index]

    def _set_aside_unseen(self) -> bool:
        """Make the unseen cells unobserved. Return False if so many are that the table is wrong."""
        places, read = [], 0
        for chunk in self.slices():
            x = self.values(chunk).astype(np.float64, copy=False)
            allowed = self.schema.units.allows(x)
            read += int(allowed.sum())
            if (wrong := ~allowed & ~np.isnan(x)).any():
                found = np.flatnonzero(unseen_among(x, wrong, self.schema))
                places.append(found + chunk.start * self.width)
        if not sum(map(len, places)):
            return True
        rows, columns = np.divmod(np.concatenate(places), self.width)
        marks = np.ones(len(rows), bool), (rows, columns)
        self._unseen = scipy.sparse.csr_array(marks, shape=(len(self), self.width))
        return not is_another_table(np.bincount(columns), read)

    def _tallies(self) -> dict[int, Tally]:
        if self._unseen is None:
            return {}
        rows, columns = self._own_unseen().nonzero()
        rows = rows if self._index is None else self._index[rows]
        found, written = {}, None
        each = np.unique(columns, return_index=True, return_counts=True)
        for column, first, count in zip(*(x.tolist() for x in each), strict=True):
            if (cell := self._cells[rows[[first]]][0, column]) == UNSEEN:
                if written is None:
                    written = as_written(self.source, self.schema, self.name)
                cell = written.iat[rows[first], column]
            found[column] = Tally(self._title(column), count, as_label(cell))
        return found

    def warn_of_unseen(self) -> None:
        columns: dict[int, Tally] = {}
        for tallies in self.by_rank(lambda rows, _: rows._tallies()):
            for column, tally in tallies.items():
                before = columns.get(column, tally._replace(cells=0))
                columns[column] = before._replace(cells=before.cells + tally.cells)
        words = warning(self.name, [columns[j] for j in sorted(columns)], int(self.unread().sum()))
        warnings.warn(words, ReliabilityWarning, stacklevel=6)

    def rescale(self, schema: Schema) -> None:
        """Take on the shifts and scales that `standardise` found in other rows."""
        self.schema = schema
        if schema.constant.any():
            self._check_constants()

    def nonzero(self, chunk: slice) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Return the flat places and the values of a chunk's cells that are not zero."""
        block = self._block(chunk)
        if scipy.sparse.issparse(block):
            entries = block.tocoo()
            kept = entries.data != 0
            return np.ravel_multi_index(entries.coords, block.shape)[kept], entries.data[kept]
        return np.flatnonzero(kept := block != 0), block[kept]

    def _block(self, index: Index) -> Any:
        index = index if self._index is None else self._index[index]
        block = self._cells[index]
        if self._unseen is None:
            return block
        block = block.toarray() if scipy.sparse.issparse(block) else block
        return np.where(self._unseen[index].toarray(), np.nan, block)

    def _entries(self, chunk: slice) -> NDArray[Any]:
        """Return the cells, but for the zeros that a sparse matrix leaves out."""
        block = self._block(chunk)
        values: NDArray[Any] = block.data if scipy.sparse.issparse(block) else block
        return values

    def values(self, index: Index) -> NDArray[Any]:
        """Return the value of each unit in some rows: in the user's units, or an integer code."""
        block = self._block(index)
        dense: NDArray[Any] = block.toarray() if scipy.sparse.issparse(block) else block
        return dense

    def _check(self, fractions: bool, missing: bool) -> None:
        for chunk in self.slices():
            self._check_values(chunk, fractions, missing)

    def _check_values(self, chunk: slice, fractions: bool, missing: bool) -> None:
        units = self.schema.units
        if self._binary:
            x = self._entries(chunk)
            if np.count_nonzero(x == 0) + np.count_nonzero(x == 1) == x.size:
                return
        x = self.values(chunk)
        x = x if x.dtype.kind == "f" else x.astype(np.float64)
        blank, between = np.isnan(x), (x > 0) & (x < 1) & units.probabilities
        self.has_missing |= bool(blank.any())
        self.has_fractions |= bool(between.any())
        allowed = units.allows(x) | (blank & missing)
        # A value out of range says more than a fraction does.
        for wrong in ~(allowed | between), between & (not fractions):
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                place = f", column {self._title(column)} (counting from 1)"
                site, coding = units.sites[column], self.schema.columns[column]
                extremes = self._extremes(np.array([type(x) is type(site) for x in units.sites]))
                words = fault(
                    x[row, column], row_at(chunk.start + row) + place, site, coding, extremes
                )
                raise ValueError(self.name + " " + words)

    def _away(self, chunk: slice) -> NDArray[np.bool_]:
        # Drawn values scatter about the constant by up to its scale.
        away = np.abs(self.values(chunk) - self.schema.shift) > 5 * self.schema.scale
        return np.asarray(away & self.schema.constant)

    def _check_constants(self) -> None:
        for chunk in self.slices():
            for column in np.flatnonzero(self._away(chunk).any(0))[:1]:
                self._leave_constant(int(column))
                return

    def _leave_constant(self, column: int) -> None:
        self._left, value = column, self.schema.shift[column]
        always = f"Column {self._title(column)} was always {value:g} in training, so the other"
        problem = say("{} values that {} has there count as {:g}.", always, self.name, value)
        problem += " A likelihood leaves their rows out, unless no others remain."
        doubt(problem, "Train on rows in which it varies, or leave it out.", stacklevel=3)

    @property
    def leaves_a_constant(self) -> bool:
        return self._left is not None

    def _title(self, column: int) -> str:
        return repr(self.columns[column]) if self.columns else str(column + 1)

    def _extremes(self, columns: NDArray[np.bool_]) -> tuple[float, float]:
        low, high = np.inf, -np.inf
        for x in (self.values(chunk)[:, columns] for chunk in self.slices()):
            low = np.fmin(low, np.fmin.reduce(x, axis=None))
            high = np.fmax(high, np.fmax.reduce(x, axis=None))
        return low, high

    def slices(self, width: int = 1) -> Iterator[slice]:
        """Cut the rows into chunks that stay small when each row grows to ``width`` cells."""
        step = max(1, CHUNK_CELLS // max(self.schema.units.width, width, 1))
        return (slice(start, min(start + step, len(self))) for start in range(0, len(self), step))

    def _states(self, index: Index, dtype: type[np.floating[Any]]) -> NDArray[Any]:
        values = self.schema.standardised(cells := self.values(index))
        if self.schema.scaled and (far := np.abs(values) > _FAR).any():
            row, column = np.argwhere(far)[0]
            raise refusal(
                self.name + f" has {cells[row, column]:g} in column {self._title(column)}, too far "
                "from the model's scale to compute with.",
                "If it marks a missing cell, use NaN.",
            )
        return np.ascontiguousarray(
            self.schema.units.statistics(np.array(values, dtype, order="C"))
        )

    def take(self, index: Index, like: Tensor) -> Tensor:
        """Return the states of some rows, with the dtype and device of ``like``."""
        # NumPy converts, since PyTorch would wake its own threads beside those of the kernels.
        dtype = np.float64 if like.dtype == torch.float64 else np.float32
        return uploaded(torch.from_numpy(self._states(index, dtype)), like.device)

    def spread(self, count: int, like: Tensor) -> Tensor:
        """Return at most ``count`` rows, from all over."""
        index = (scattered(min(count, len(self))) * len(self)).astype(np.int64)
        return self.take(index, like)

    def drawn(self, v: Tensor, random: np.random.Generator) -> Tensor:
        """Return states in which the probabilities of Bernoulli units are drawn."""
        x = v.cpu().numpy()
        draws = (random.random(x.shape, np.float32) < x).astype(x.dtype)
        if self.has_missing or not self._binary:
            units = self.schema.units
            draws = np.where(units.probabilities[units.slots.unit] & ~np.isnan(x), draws, x)
        return torch.from_numpy(draws).to(v)

    def missing(self) -> NDArray[np.uint8]:
        """Return which cells of each row are missing, eight to a byte."""
        return np.concatenate([np.packbits(np.isnan(self.values(c)), 1) for c in self.slices()])

    def log_measure(self) -> Tensor:
        """Return what each row's log-likelihood has beyond the model's log weight less log Z.

        That is the units' base measure, and the Jacobian of their scales, over the observed cells.
        """
        units, terms = self.schema.units, -np.log(self.schema.scale)
        total = torch.full((len(self),), terms.sum(), dtype=torch.float64)
        for chunk in self.slices():
            if self.has_missing and terms.any():
                total[chunk] -= torch.from_numpy(np.isnan(self.values(chunk)) @ terms)
            if any(block.has_measure for block in units.blocks):
                total[chunk] += units.log_measure(self.take(chunk, total)).nansum(1)
        return total

    def standardise(self) -> None:
        """Take the shift and the scale of each real-valued column from these rows."""
        if not (real := self.schema.units.standardised).any():
            return

        def chunks(rows: Rows) -> Iterator[NDArray[np.float64]]:
            return (rows.values(chunk)[:, real].astype(np.float64) for chunk in rows.slices())

        def totals(rows: Rows, _span: slice) -> list[NDArray[np.float64]]:
            count, total, peak = np.zeros((3, real.sum()))
            for x in chunks(rows):
                count, total = count + (x == x).sum(0), total + np.nansum(x, 0)
                peak = np.fmax(peak, np.fmax.reduce(np.abs(x)))
            return [count, total, peak]

        def squares(rows: Rows, _span: slice) -> Any:
            # The peak keeps the squares from overflowing or vanishing.
            return sum(np.nansum(((x - mean) / peak) ** 2, 0) for x in chunks(rows))

        each = np.array(self.by_rank(totals))
        count, total, peak = each[:, 0].sum(0), each[:, 1].sum(0), each[:, 2].max(0)
        still, count = np.where(count > 0, _STILL, 1), count.clip(min=1)
        peak = np.where(peak > 0, peak, 1)
        mean = total / count
        spread = np.sqrt(sum(self.by_rank(squares)) / count)
        varies = spread > 1e-14
        scale = peak * np.where(varies, spread, still)
        self.schema = self.schema.rescaled(mean, scale, ~varies & (still < 1))

    def mean(self, weights: NDArray[np.float64] | None = None) -> Tensor:
        """Return the mean of each slot, over the rows that have it; NaN if none has."""
        each = self.by_rank(lambda rows, at: rows._sums(None if weights is None else weights[at]))
        sums, total = np.sum(each, 0)
        return torch.from_numpy(sums) / torch.from_numpy(total)

    def _sums(self, weights: NDArray[np.float64] | None) -> list[NDArray[np.float64]]:
        sums, total = np.zeros((2, self.schema.units.width))
        # A chunk has too few rows for a count to be rounded in float32, which is quicker.
        dtype = np.float64 if self.has_fractions or not self._binary else np.float32
        for chunk in self.slices():
            bits = self._binary and not self.has_missing
            block = self._block(chunk) if bits else self._states(chunk, dtype)
            each = np.ones(block.shape[0], dtype) if weights is None else weights[chunk]
            if self.has_missing:
                total += (each[:, None] * (block == block)).sum(0)
                block = np.nan_to_num(block)
            else:
                total += each.sum()
            sums += block.astype(dtype, copy=False).sum(0) if weights is None else each @ block
        return [sums, total]

    def give_back(self, result: Tensor) -> Array:
        """Return a result as a tensor if these rows came as one, and otherwise as an array."""
        if isinstance(self.source, Tensor):
            narrow = self.source.is_mps and result.dtype == torch.float64
            return (result.float() if narrow else result).to(self.source.device)
        return result.detach().cpu().numpy()


class Encoded(Rows):
    """States that the library has made itself, as rows."""

    def __init__(self, v: Tensor, schema: Schema) -> None:
        self.name, self.source, self.schema = term("X"), v, schema
        self._cells, self._binary, self.has_fractions = v.cpu().numpy(), False, False
        self.has_missing = bool(v.isnan().any())

    def values(self, index: Index) -> NDArray[Any]:
        states = torch.from_numpy(self._block(index))
        blank = states.isnan()[:, self.schema.units.slots.firsts]
        return self.schema.values(states).masked_fill(blank, torch.nan).numpy()

    def _states(self, index: Index, dtype: type[np.floating[Any]]) -> NDArray[Any]:
        return np.array(self._block(index), dtype)

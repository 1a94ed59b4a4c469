"""Rows of which each rank of a process group reads only its share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.cells import Array, Index
from harmonium._data.hashes import checksum
from harmonium._data.rows import Rows
from harmonium._data.schema import Schema
from harmonium._distributed.ranks import Ranks
from harmonium._errors import Row, refusal, rewording, row_at, term

T = TypeVar("T")

_COMPARED = 64  # first rows, by which ranks notice that they were given different tables


@dataclass(frozen=True)
class Share:
    """This rank's run of the rows of a table that no rank holds whole."""

    table: Any
    span: slice
    shape: tuple[int, int]  # of the whole table

    @classmethod
    def of(cls, table: Any, ranks: Ranks) -> "Share":
        counts = ranks.gathered(table.shape[0])
        start = sum(counts[: ranks.rank])
        return cls(table, slice(start, start + table.shape[0]), (sum(counts), table.shape[1]))


def counting_from(start: int) -> AbstractContextManager[None]:
    """Make an error about a share of a table give the row's number in the whole."""
    return rewording(lambda part: row_at(start + part.value) if isinstance(part, Row) else None)


class Shared(Rows):
    """All ranks' rows. Every rank must ask them the same questions, in the same order."""

    def __init__(self, own: Rows | None, source: Array, name: str, ranks: Ranks) -> None:
        self._own, self.source, self.name, self.ranks = own, source, term(name), ranks
        told = ranks.gathered(
            own and (len(own), own.schema, own.has_fractions, own.has_missing, own._left)
        )
        counts = [facts[0] if facts else 0 for facts in told]
        self._length, start = sum(counts), sum(counts[: ranks.rank])
        self._span, self._fewest = slice(start, start + counts[ranks.rank]), min(counts)
        _, schemas, fractions, missing, left = zip(*filter(None, told), strict=True)
        if any(schema != schemas[0] for schema in schemas):
            raise refusal(
                self.name + " has other labels in one rank's share than in another's, and the "
                "model knows none.",
                "Train a new model, which takes them from all rows.",
            )
        self.schema, self.has_fractions, self.has_missing = schemas[0], any(fractions), any(missing)
        self._binary = False  # as `_block` is dense, and of any type
        self._left = own._left if own else None
        if self._left is None and (columns := [x for x in left if x is not None]):
            self._leave_constant(columns[0])  # so that rank 0 warns too

    def __len__(self) -> int:
        return self._length

    @property
    def own(self) -> tuple[Rows, slice]:
        assert self._own is not None
        self._own.schema = self.schema
        return self._own, self._span

    @property
    def fewest(self) -> int:
        return self._fewest

    def by_rank(self, function: Callable[[Rows, slice], T]) -> list[T]:
        found = self.ranks.gathered([function(*self.own)] if self._own else [])
        return [answer for answers in found for answer in answers]

    def _block(self, index: Index) -> Any:
        wanted = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index

        def held(rows: Rows, span: slice) -> Any:
            places = np.flatnonzero((wanted >= span.start) & (wanted < span.stop))
            return places, np.array(rows.values(wanted[places] - span.start))

        places, blocks = zip(*self.by_rank(held), strict=True)
        return np.concatenate(blocks)[np.argsort(np.concatenate(places))]

    @property
    def has_unseen(self) -> bool:
        return any(self.by_rank(lambda rows, _: rows.has_unseen))

    def _without(self, unread: NDArray[np.bool_]) -> Rows:
        own = None if (mine := unread[self._span]).all() else self.own[0]._without(mine)
        return Shared(own, self.source, self.name, self.ranks)

    def log_measure(self) -> Tensor:
        return torch.cat(self.by_rank(lambda rows, _: rows.log_measure()))


def _is_matrix(source: Array) -> bool:
    """Return whether these are plain numbers, which have no labels to learn and may be a file."""
    if isinstance(source, Tensor):
        return source.layout == torch.strided and source.ndim == 2 and len(source) > 0
    numbers = isinstance(source, np.ndarray) and source.dtype.kind in "biuf"
    return numbers and source.ndim == 2 and len(source) > 0


def shared_rows(source: Array, schema: Schema, ranks: Ranks, name: str, **allowed: bool) -> Rows:
    """Return the rows of a table that every rank was given, or of which each has a `Share`."""
    if ranks.size == 1:
        return Rows(source, schema, name=name, unseen="warn", **allowed)
    rows = _shared(source, schema, ranks, name, **allowed)
    if rows.has_unseen:
        rows.warn_of_unseen()
    return rows


def _shared(source: Array, schema: Schema, ranks: Ranks, name: str, **allowed: bool) -> Shared:
    def checked(table: Array, start: int = 0) -> Rows:
        with counting_from(start):
            return Rows(table, schema, name=name, unseen="ignore", **allowed)

    if isinstance(source, Share):
        own = checked(source.table, source.span.start) if source.table.shape[0] else None
        return Shared(own, source, name, ranks)
    whole = None if _is_matrix(source) else checked(source)
    n = len(whole or source)
    span, some = ranks.share(n), np.arange(min(n, _COMPARED))
    if span.start == span.stop:
        own = None
    elif whole:
        own = whole.only(np.arange(span.start, span.stop))
    else:
        own = checked(source[span], span.start)
    ranks.meet()  # a bad cell is reported by the rank that has it, with its row
    digest = checksum(whole.only(some) if whole else checked(source[some]))
    table = f"{n:,} rows (digest {digest:016x})"
    ranks.require_same(f"Harmonium, with the whole of {name}", {name: table})
    return Shared(own, source, name, ranks)

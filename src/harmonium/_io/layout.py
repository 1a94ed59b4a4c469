"""Working out, from its first rows, where the table is in a text file or a sheet."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from harmonium._data.columns.spelling import folded, is_missing, truth
from harmonium._errors import advice, refusal, say
from harmonium._io.numbers import is_number, readings

FIRST_ROWS = 100
_JUDGES = 200  # columns that have a say on the header
_YEARS = range(1900, 2101)


class Row(NamedTuple):
    line: int  # at which it starts, from 1
    cells: list[str]  # without the spaces around them
    quoted: bool = False  # every cell is marked as text


@dataclass(frozen=True)
class Layout:
    start: int  #: the line of the first row of data
    width: int  #: cells in a row
    used: range  #: columns that are not mere margin, as far as the first rows show
    names: list[str] | None  #: one for each of the ``width`` columns; "" where there is none


class _Column:
    """What a column's cells are like, so that a name stands out from them."""

    def __init__(self, cells: list[str], typical: list[str]) -> None:
        typical = [cell for cell in typical if not is_missing(cell)]
        self.numeric = 2 * sum(map(is_number, typical)) > len(typical)
        self.counts = Counter(map(folded, cells))
        self._truths = all(truth(cell) is not None for cell in typical)
        self._shapes = {_shape(cell) for cell in typical}
        repeats = self._truths or 2 * len(self.counts) <= len(cells) + 1
        self._regular = bool(typical) and (repeats or all("0" in x for x in self._shapes))

    def vote(self, cell: str) -> int:
        """Return 1 if a cell looks like the column's name, -1 if like its data, and else 0."""
        if not cell:
            return 0
        if is_missing(cell):
            return -1
        if self.numeric:
            return -1 if is_number(cell) else 1
        answer = self._truths and truth(cell) is not None
        if answer or self.counts[folded(cell)] > 1 or _shape(cell) in self._shapes:
            return -1
        return 1 if self._regular else -is_number(cell)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", folded(cell))


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _is_word(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell))


def _used(rows: Iterable[Row], width: int) -> range:
    """Return the columns from the first to the last that holds anything."""
    ends: list[int] = []
    for row in rows:
        places = range(min(width, len(row.cells)))
        for order in places, reversed(places):
            ends += islice((j for j in order if row.cells[j]), 1)
    return range(min(ends), max(ends) + 1) if ends else range(width)


def shown(row: Row) -> str:
    text = ", ".join(_filled(row)[:20])
    return f"line {row.line} ({text if len(text) <= 40 else text[:37] + '...'!r})"


class _Sample:
    """The first rows. Titles and the header come first, so the later ones are typical."""

    def __init__(self, rows: Sequence[Row]) -> None:
        typical = rows[len(rows) // 2 :]
        self.width = Counter(len(row.cells) for row in reversed(typical)).most_common(1)[0][0]
        self.used = _used(typical, self.width)
        self.columns = [
            _Column(*(_down(part, j) for part in (rows, typical if len(rows) > 1 else ())))
            for j in range(min(self.width, _JUDGES))
        ]

    def votes(self, row: Row) -> list[int]:
        cells = [""] * (len(row.cells) == self.width - 1 == self.used.stop - 1) + row.cells
        return [column.vote(cell) for column, cell in zip(self.columns, cells, strict=False)]

    def has_a_label(self, row: Row) -> bool:
        """Return whether a word in a row comes again further down its column."""
        pairs = zip(self.columns, row.cells, strict=False)
        return any(_is_word(cell) and column.counts[folded(cell)] > 2 for column, cell in pairs)

    def has_a_word_over_numbers(self, row: Row) -> bool:
        pairs = zip(self.columns, row.cells, strict=False)
        return any(_is_word(cell) and column.numeric for column, cell in pairs)

    def fits(self, row: Row) -> bool:
        return len(row.cells) >= self.used.stop and not any(row.cells[self.width :])

    def spans(self, row: Row) -> bool:
        """Return whether a row has cells enough to be the header. Its corner may be empty."""
        wide = 2 * len(_filled(row)) > len(self.used)
        cornered = not row.cells[0] and all(row.cells[1:])
        return (wide or cornered) and not any(row.cells[2 * self.width :])

    def is_data(self, row: Row) -> bool:
        votes = self.votes(row)
        if not any(map(_is_word, _filled(row))):
            return sum(votes) <= 0 or not self.spans(row)
        explained = votes.count(-1) == len(_filled(row))
        return explained or (sum(votes) < 0 and self.fits(row) and self.spans(row))

    def is_second_header(self, row: Row) -> bool:
        """Return whether a row has no data, but units over the numbers, or questions over all."""
        votes = self.votes(row)
        words = sum(vote for vote, c in zip(votes, self.columns, strict=False) if c.numeric)
        phrases = sum(" " in cell for cell in row.cells)
        units = words > 1 or (
            words == 1 and all(x[0] + x[-1] in ("()", "[]") for x in _filled(row))
        )
        return -1 not in votes and (units or (sum(votes) > 1 and 2 * phrases > len(self.used)))


def _down(rows: Iterable[Row], j: int) -> list[str]:
    return [row.cells[j] for row in rows if j < len(row.cells)]


def find_layout(rows: Sequence[Row], header: bool | None, known: Collection[str]) -> Layout:
    """Return the layout that the first rows with anything in them show.

    ``header`` overrules the guess, and ``known`` are names that a header is expected to have.
    """
    if not rows:
        raise ValueError("there are no rows. Give a file with one row for each case.")
    sample = _Sample(rows)
    top = None if header is False else _header(rows, sample, header, known)
    if top is None:
        start = 0
        while start + 1 < len(rows) and _is_title(rows[start], sample):
            if sample.fits(rows[start]) and not sample.has_a_word_over_numbers(rows[start]):
                warnings.warn(f"{shown(rows[start])} was skipped as a title.", stacklevel=2)
            start += 1
        return Layout(rows[start].line, sample.width, _used(rows[start:], sample.width), None)

    skipped = list(takewhile(sample.is_second_header, rows[top + 1 : -1]))
    for row in skipped:
        warnings.warn(f"{shown(row)} was skipped as a second line of the header.", stacklevel=2)
    if not (body := rows[top + 1 + len(skipped) :]):
        remedy = say("If that line is data, give {header=False}.")
        raise refusal("there is a header but no rows under it.", remedy)
    names = _aligned(rows[top], body, sample.width)
    return Layout(body[0].line, len(names), _used([Row(0, names), *body], len(names)), names)


def is_row_of(row: Row, body: Sequence[Row]) -> bool:
    """Return whether a line that starts like a comment is one of the rows, as "# 1,soup" may be."""
    sample = _Sample(body)
    if len(row.cells) != sample.width or sample.columns[0].numeric:
        return False
    votes = sample.votes(row)
    return votes[0] < 0 or sum(votes[1:]) < 0 or is_number(row.cells[0].lstrip("#"))


def _is_title(row: Row, sample: _Sample) -> bool:
    return not sample.is_data(row) and (
        not sample.fits(row) or len(_filled(row)) == 1 < len(sample.used)
    )


def _header(
    rows: Sequence[Row], sample: _Sample, asked: bool | None, known: Collection[str]
) -> int | None:
    """Return which of the rows names the columns, if one does."""
    lead = len(list(takewhile(lambda row: not sample.is_data(row), rows)))
    if words := {folded(name) for name in known if _is_word(name)}:
        for i, row in enumerate(rows[: lead + 1]):
            if 2 * len(words & {*map(folded, row.cells)}) > min(len(words), len(sample.used)):
                return i
    if lead < len(rows) and _has_numbers_for_names(rows[lead], rows[lead + 1 :], sample):
        return lead

    def merit(i: int) -> tuple[bool, int, bool]:
        row, apart = rows[i], i + 1 < len(rows) and rows[i + 1].line > rows[i].line + 1
        return not any(row.cells[sample.width :]), len({*_filled(row)}), not apart

    found = [i for i in range(lead) if sample.spans(rows[i]) and sum(sample.votes(rows[i])) >= 0]
    if found:
        # Below a row that could be the header, only one that is unlike data can take its place.
        later = [i for i in found[1:] if min(votes := sample.votes(rows[i])) >= 0 < max(votes)]
        top = max([found[0], *later], key=merit)
        clear = sum(sample.votes(rows[top])) > 0 and not sample.has_a_label(rows[top])
        if not (asked or clear or len(rows) == 1):
            _doubt(rows[top], "data or the names of the columns", "names")
        return top
    if asked:
        return min(lead, len(rows) - 1)
    if lead + 1 < len(rows) and _may_number_the_columns(rows[lead], sample):
        _doubt(rows[lead], "data or column numbers", "data")
    return None


def _may_number_the_columns(row: Row, sample: _Sample) -> bool:
    """Return whether a row is 0, 1, 2 and so on, or has words unlike data and then 1, 2."""
    rest = [cell for cell, vote in zip(row.cells, sample.votes(row), strict=False) if vote < 1]
    after_names = 1 < len(rest) < len(row.cells) and is_counting(["0", *rest])
    return len(row.cells) > 1 and (after_names or is_counting(row.cells))


def _doubt(row: Row, choice: str, taken: str) -> None:
    remedy = say("Give {header=True} or {header=False} to settle it.")
    problem = f"{shown(row)} could be {choice}, and was read as {taken}."
    warnings.warn(advice(problem, remedy), stacklevel=2)


def is_counting(names: Iterable[str]) -> bool:
    return all(name == str(n) for n, name in enumerate(filter(None, names)))


def _has_numbers_for_names(row: Row, body: Sequence[Row], sample: _Sample) -> bool:
    """Return whether a row that looks like data is years, positions or the like."""
    cells = _filled(row)
    if not body or len({*cells}) < len(cells) or not sample.spans(row):
        return False
    if row.quoted and not any(other.quoted for other in body):
        return True
    places = [j for j, cell in enumerate(row.cells) if cell.isdecimal() and len(cell) < 16]
    numbers, votes = [int(row.cells[j]) for j in places], sample.votes(row)
    steps = {b - a for a, b in pairwise(numbers)}
    alike = any(vote < 0 and j not in places for j, vote in enumerate(votes))
    if not numbers or alike or min(steps, default=1) < 1:
        return False
    below = {readings(cell)[0] or 0 for j in places for cell in _down(body, j)}
    cornered = not row.cells[0] and all(other.cells[0] for other in body)
    return (
        (len(steps) == 1 and (len(numbers) >= 10 or (len(numbers) > 2 and 1 in votes)))
        or (cornered and sample.used.start == 0 and is_counting(row.cells))
        or (len(numbers) > 1 and numbers[-1] > 1 >= max(map(abs, below), default=0))
        or (all(n in _YEARS for n in numbers) and not any(x in _YEARS for x in below))
    )


def _aligned(header: Row, body: Sequence[Row], width: int) -> list[str]:
    """Return a name for each column."""
    names = [unicodedata.normalize("NFC", name) for name in header.cells]
    used = _used(body, width)
    if len(names) == width - 1 == used.stop - 1 and names[-1] and names_rows(_down(body, 0)):
        names = ["", *names]  # R leaves out the corner cell.
    while names and not names[-1]:
        names.pop()
    if len(names) > width or len(header.cells) + (names[:1] == [""]) < used.stop:
        raise ValueError(
            f"the header, {shown(header)}, has {len(names)} names but the rows have {width} "
            "cells. Give each column one name, or remove that line if it is a title."
        )
    return names + [""] * (width - len(names))


def names_rows(cells: Sequence[str]) -> bool:
    """Return whether the first cells of a column that has no name could be the rows' names."""
    return all(cells) and (not {*cells} <= {"0", "1"} or len({*cells}) == len(cells))

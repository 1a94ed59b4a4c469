"""What the sites of an alignment are called: C33 by the target's residue, or else col5."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.alphabets import GAP, alphabet_of
from harmonium._data.schema import Schema
from harmonium._data.target_sequence import TargetSequence, target_of

_NAME = re.compile(r"(col|[a-z])?(\d{1,15})")


class Sites:
    """Some of an alignment's ``columns``, counted from 1, and the target's residues in them."""

    def __init__(self, columns: Sequence[int], target: TargetSequence | None) -> None:
        self.columns, self.target = list(columns), target
        self.numbers: list[int | None] = [None] * len(columns)
        self.letters: list[str | None] = [None] * len(columns)
        self._places = self.columns
        if target:
            places, numbers = target.places, target.numbers
            self._places = [places[column - 1] for column in columns]
            self.numbers = [numbers[place] for place in self._places]
            self.letters = [target.aligned[place] for place in self._places]
        # A column's count is never shown bare, as it would be taken for a residue's number.
        self.labels = tuple(
            f"col{column}" if number is None else f"{letter}{number}"
            for column, number, letter in zip(columns, self.numbers, self.letters, strict=True)
        )

    @property
    def numbered(self) -> bool:
        return self.target is not None and self.target.start is not None

    def separations(self) -> NDArray[np.int64]:
        """Return how many residues apart each two sites are. To a gap, columns count too."""
        known = np.array([number is not None for number in self.numbers])
        numbers, places = np.array([n or 0 for n in self.numbers]), np.array(self._places)
        apart = np.where(
            known[:, None] & known, numbers[:, None] - numbers, places[:, None] - places
        )
        return np.asarray(np.abs(apart))

    def place(self, name: str) -> int:
        """Return which site a user means by C33, 33 or col5."""
        found = _NAME.fullmatch(name.strip().lower())
        if found and (found[1] == "col" or not (found[1] or self.numbered)):
            if int(found[2]) in self.columns:
                return self.columns.index(int(found[2]))
        elif found and int(found[2]) in self.numbers:
            place = self.numbers.index(int(found[2]))
            if found[1] and found[1].upper() != self.letters[place]:
                raise ValueError(
                    f"{name} is not the target's residue: it has {self.labels[place]} there. "
                    "Check the numbering."
                )
            return place
        known = f"residues {ranges(n for n in self.numbers if n is not None)} of the target"
        known = known if self.numbered else f"columns {ranges(self.columns)}"
        raise ValueError(f"There is no site {name!r}. The sites are {known}.")

    def summary(self) -> str:
        """Say how the sites are numbered."""
        columns = f"named by their columns, as {self.labels[0]}"
        if self.target is None:
            return f"none is stored, so sites are {columns}"
        if not self.numbered:
            return (
                f"{self.target.name} has {len(self.target.residues):,} residues, which its range "
                f"does not fit, so sites are {columns}. Correct the range to number them."
            )
        residues = ranges(number for number in self.numbers if number is not None)
        text = f"{self.target.name}; the sites are its residues {residues or 'nowhere'}"
        if gaps := [label for label, x in zip(self.labels, self.letters, strict=True) if x == GAP]:
            text += f", and {len(gaps):,} where it has a gap, named by column, as {gaps[0]}"
        return text


def ranges(numbers: Iterable[int], most: int = 12) -> str:
    """Return numbers as in "24-28, 57"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and abs(number - runs[-1][1]) == 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    if len(texts) > most:
        texts[most - 1 : -1] = ["…"]
    return ", ".join(texts)


def is_alignment(schema: Schema) -> bool:
    return all(alphabet_of(labels) for labels in {column.labels for column in schema.columns})


def _sites(names: Sequence[Any], target: TargetSequence | None) -> Sites | None:
    """Return the sites, unless the columns have other names than `read_alignment` gave them."""
    if not (len(names) and all(isinstance(x, str) and x.isdecimal() for x in names)):
        return None
    columns = list(map(int, names))
    if min(columns) < 1 or (target and max(columns) > len(target.places)):
        return None
    return Sites(columns, target)


def sites_of(schema: Schema) -> Sites | None:
    """Return a model's sites, if its columns are those of an alignment."""
    aligned = schema.target or is_alignment(schema)
    return _sites(schema.names or (), schema.target) if aligned else None


def sites_in(table: Any) -> Sites | None:
    """Return the sites of a frame from `read_alignment`."""
    return _sites(table.columns, target) if (target := target_of(table)) else None


def titled(schema: Schema) -> Schema:
    """Return a schema whose columns have the names that users are shown."""
    return replace(schema, names=sites.labels) if (sites := sites_of(schema)) else schema


def by_columns(table: Any, schema: Schema) -> Any:
    """Return a table that is headed by sites under the names that a model has for them.

    Bare numbers are residues, as in options, unless they are all the model's own column names.
    """
    if not isinstance(table, pd.DataFrame) or isinstance(table.columns, pd.RangeIndex):
        return table
    if {*(schema.names or ())} <= {*map(str, table.columns)} or not (sites := sites_of(schema)):
        return table
    whole = Sites(range(1, len(sites.target.places) + 1), sites.target) if sites.target else sites
    named = (title for title in table.columns if _NAME.fullmatch(str(title).strip().lower()))
    return table.rename(columns={x: str(whole.columns[whole.place(str(x))]) for x in named})


def given_name(key: Any, schema: Schema) -> Any:
    """Return a model's name for a key such as "C33". A number with two meanings is refused."""
    name = str(key).strip().lower()
    if not (_NAME.fullmatch(name) and (sites := sites_of(schema))):
        return key
    if not name.isdecimal():
        return str(sites.columns[sites.place(name)])
    number = int(name)
    residue = dict(zip(sites.columns, sites.numbers, strict=True)).get(number)
    if sites.target and number in sites.target.numbers and residue != number:
        raise ValueError(
            f"{key!r} could be a residue or a column. Give the residue with its letter, as in "
            f"{sites.labels[0]!r}, or write 'col{number}'."
        )
    return key


def with_target(schema: Schema, target: TargetSequence | None) -> Schema:
    """Give a schema that has no target that of an alignment with the same columns."""
    if schema.target or not target or not _sites(schema.names or (), target):
        return schema
    return replace(schema, target=target)

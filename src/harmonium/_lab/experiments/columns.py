"""A model's columns as text: what a visitor reads in a cell, and what they may type there."""

import csv
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._lab.experiments.library import Model

Cells = NDArray[np.object_]  # in the user's own labels, with NaN in the free ones


def _number(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        return math.nan


def apart(values: Sequence[float]) -> list[str]:
    """Write numbers with four digits, or with enough to show their spread and tell them apart."""
    size, spread = max(map(abs, values)), max(values) - min(values)
    if all(float(x).is_integer() for x in values) and size < 1e15:
        return [f"{x:z.0f}" for x in values]
    power = math.floor(math.log10(size))
    least = max(3, power + 1 - math.floor(math.log10(spread or size)))
    for digits in range(min(least, 16), 17):  # after the first
        spec = f"z.{max(0, digits - power)}f" if -5 < power < 15 else f".{digits}e"
        texts = [format(x, spec) for x in values]
        if len({*texts}) == len({*values}):
            break
    return texts


class Column(NamedTuple):
    name: str
    choices: tuple[Any, ...]  # none if it takes any number

    def text(self, value: Any) -> str:
        """Write one value in full."""
        if pd.isna(value):
            return ""
        if value in self.choices:
            return str(self.choices[self.choices.index(value)])
        return str(value).removesuffix(".0")

    def texts(self, values: Sequence[Any]) -> list[str]:
        """Write values that are to be read side by side."""
        return [*map(self.text, values)] if self.choices else apart(values)

    def value(self, text: str) -> Any:
        """Return the value that some typed text stands for: NaN if there is none."""
        spellings = [*map(str, self.choices)]
        if text in spellings:
            return self.choices[spellings.index(text)]
        text, number = text.strip(), _number(text)
        for choice, spelling in zip(self.choices, spellings, strict=True):
            if spelling.strip().casefold() == text.casefold() or choice == number:
                return choice
        if text.casefold() in {"", "?", "na", "nan"}:
            return math.nan
        if self.choices:
            known = ", ".join(spellings[:12]) + ", …" * (len(spellings) > 12)
            raise ValueError(f"{self.name} has no value {text!r}. Its values are {known}.")
        if not math.isfinite(number):
            raise ValueError(f"{self.name} takes a number such as -1234.5, not {text!r}.")
        return number


def columns_of(model: Model) -> list[Column]:
    names = model.columns or [f"x{i + 1}" for i in range(model.layers[0].n)]
    return [Column(name, own or ()) for name, own in zip(names, model.labels, strict=True)]


def typed_row(line: str, columns: Sequence[Column]) -> Cells:
    """Return the cells in a line of a CSV file or a spreadsheet, or in a sequence of letters."""
    ways = [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in "\t;,"]
    if len(widest := max(ways, key=len)) == 1 and all(column.choices for column in columns):
        ways += [line.split(), [*line.strip()]]
    texts = next((way for way in ways if len(way) == len(columns)), None)
    if texts is None:
        raise ValueError(
            f"The model has {len(columns):,} columns, and that row has {len(widest):,}. Put commas "
            "between the cells, and leave the free ones empty."
        )
    return np.array([c.value(text) for c, text in zip(columns, texts, strict=True)], object)

"""What columns reveal about each other. One that lacks a state by chance follows its like."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harmonium._data.columns.guess import EMPTY, PROBABILITIES, Guess, discrete
from harmonium._data.columns.spelling import ordered
from harmonium._data.schema import Label
from harmonium._errors import say

_WIDE = 16  # so many like columns are pixels, sites or markers rather than separate questions
_CODES = frozenset(range(32))


def _numeric(guesses: Sequence[Guess]) -> bool:
    return all(type(label) is int for guess in guesses for label in guess.labels)


def _union(guesses: Sequence[Guess]) -> set[Label]:
    return {label for guess in guesses for label in guess.labels}


def _all_real(family: list[Guess]) -> bool:
    """Return whether the columns with few values are quantities like the rest: dark pixels, say."""
    reals = [guess for guess in family if guess.kind == "real"]
    if not reals or not _numeric(family):
        return False
    counts = all(guess.whole for guess in reals) and 2 * len(reals) > len(family) >= _WIDE
    return counts or all(len(guess.labels) < 2 for guess in family)


def _shared_states(family: list[Guess], told: bool) -> tuple[Label, ...] | None:
    """Return the states of all these columns, if those that lack some seem to do so by chance."""
    union, wide = _union(family), len(family) >= _WIDE
    if len({type(label) for guess in family for label in guess.labels}) != 1:
        return None
    full = [guess.labels for guess in family if len(guess.labels) == len(union)]
    if full and (
        all(len(guess.labels) in (1, len(union)) for guess in family)
        or 4 * len(full) >= 3 * len(family)
        or (wide and union == {0, 1, 2} and 10 * len(full) >= len(family))  # genotypes
    ):
        return full[0]
    letters = all(isinstance(label, str) and re.fullmatch("[A-Z-]", label) for label in union)
    return ordered(union) if wide and (letters or (told and union <= _CODES)) else None


def _reconciled(family: list[Guess], kind: str | None) -> list[Guess]:
    if _all_real([guess for guess in family if guess != EMPTY]):
        whole = all(guess.whole for guess in family if guess.kind == "real")
        return [g if g.kind == "real" else Guess("real", whole=whole) for g in family]
    labels = _shared_states([guess for guess in family if guess.labels], kind == "categorical")
    if labels is None or (kind in ("binary", "spin") and len(labels) != 2):
        return family
    common = Guess(kind, labels) if kind else discrete(labels)
    return [
        g if g.kind == "real" else replace(common, note="" if g == EMPTY else g.note)
        for g in family
    ]


def _of_fractions(guesses: list[Guess]) -> list[Guess]:
    """Read a table within [0, 1]. Grey images are wide, and much of them is black or white."""
    extremes = [guess.extremes for guess in guesses if guess.extremes is not None]
    if len(extremes) >= _WIDE and np.mean(extremes) >= 0.25:
        return [PROBABILITIES] * len(guesses)
    note = say("if these fractions are probabilities, {set the kind to 'binary'}")
    return [g if g.extremes is None else replace(g, note=note) for g in guesses]


def with_neighbours(
    guesses: list[Guess], names: Sequence[str] | None, asked: Sequence[str | None]
) -> list[Guess]:
    """Return the guesses, revised among columns whose names differ only in their digits."""
    places = [
        i
        for i, guess in enumerate(guesses)
        if not guess.settled and (guess.kind != "ignore" or (guess == EMPTY and not names))
    ]
    revised = [guesses[i] for i in places]
    union, reals = _union(revised), [guess for guess in revised if guess.kind == "real"]
    bounded = all(guess.extremes is not None for guess in reals) and union <= {0, 1}
    if reals and bounded and _numeric(revised) and not any(asked[i] for i in places):
        revised = _of_fractions(revised)
    spins_or_genotypes = union <= {-1, 1} or (union <= {0, 1, 2} and len(places) >= _WIDE)
    alike = not names or (spins_or_genotypes and _numeric(revised) and not reals)
    families: defaultdict[tuple[str, str | None], dict[int, Guess]] = defaultdict(dict)
    for i, guess in zip(places, revised, strict=True):
        stem = re.sub(r"\d+", "0", names[i]) if names and not alike else ""
        families[stem, asked[i]][i] = guess
    result = list(guesses)
    for (_, kind), family in families.items():
        for i, guess in zip(family, _reconciled([*family.values()], kind), strict=True):
            result[i] = guess
    return result

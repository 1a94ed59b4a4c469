"""Which cells mean the same thing, however they were typed."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from harmonium._data.schema import Label

MISSING = ("", "?", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None")
NONE = "none"

_REGIONS = {"EU", "EUR", "EMEA", "APAC", "APJ", "LATAM"}
_CONTINENTS = {"AF", "AN", "AP", "AS", "ASIA", "ANZ", "LA", "ME", "MEA", "OC", "OCE", "ROW", "SA"}
_NORTH_AMERICA = {"AM", "AMER", "AMERICAS", "NAM", "NORAM", "NORTH AMERICA", "US", "USA"}
_PAIRS = (("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("off", "on"))
_TRUTH = {word: bit for pair in _PAIRS for bit, word in enumerate(pair)}
# A letter counts only beside its own family: T and N may be tumour and normal.
_FAMILIES: tuple[set[str | float], ...] = (
    {"no", "yes", "n", "y"},
    {"false", "true", "f", "t"},
    {"no", "yes", "false", "true", "off", "on", 0, 1},
)
_HETEROZYGOTE = re.compile(r"(?=(?i:([a-z])\1)+$)(?:..)*(?:[A-Z][a-z]|[a-z][A-Z])")  # Aa, AABb
_HAPLOTYPE = re.compile(r"[a-z][A-Z]")  # aB, which nobody types for AB
_FULL_STOP = re.compile(r"(?<=[^\W\d]{2})\.$")  # after a word, and not in 0/. or A.
PADDED = re.compile(r"\s*0\d")


def spaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def folded(text: str) -> str:
    """Return text without the differences of case, width and spacing that people overlook."""
    return spaced(text).casefold()


_MARKS = frozenset(map(folded, MISSING))


def as_label(cell: Any) -> Label:
    """Return a cell as something that JSON can hold."""
    if type(cell) is str:
        return cell
    if isinstance(cell, np.number | np.bool_ | np.str_):
        cell = cell.item()
    if isinstance(cell, float | Decimal):
        return int(cell) if float(cell).is_integer() else float(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell if isinstance(cell, str | int) else str(cell)


def number(label: Label) -> int | float | None:
    """Return the number that a label is or spells."""
    if not isinstance(label, str):
        return label
    try:
        value = float(label.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    if "_" in label or math.isnan(value):
        return None
    # Long codes would collide as floats.
    return int(label) if label.isdecimal() and value < 1e30 else value


def key(label: Label) -> str | float:
    """Return what is left of a label when its spelling is set aside."""
    if isinstance(label, bool):
        return str(label).lower()
    if (value := number(label)) is not None:
        return value
    text = spaced(str(label))
    return text if _HETEROZYGOTE.match(text) else _FULL_STOP.sub("", text).casefold()


def truth(label: Label) -> int | None:
    """Return 1 for any way of saying yes, and 0 for no."""
    found = key(label)
    return _TRUTH.get(found) if isinstance(found, str) else {0.0: 0, 1.0: 1}.get(found)


def are_truths(labels: Iterable[Label]) -> bool:
    """Return whether these are the answers to a yes-or-no question, and not just numbers."""
    keys = set()
    for label in labels:
        if truth(label) is None:
            return False
        keys.add(key(label))
    if keys <= {0, 1} or keys in ({"f"}, {"t"}):  # a lone F is as likely to be female
        return False
    return {"y", "n"} <= keys or any(keys <= family for family in _FAMILIES)


def are_words(labels: Sequence[Label]) -> bool:
    return any(number(label) is None for label in labels) and not are_truths(labels)


def is_missing(label: Label, answers: Collection[str] = ()) -> bool:
    """Return whether a cell marks a gap, and is none of these `answers_beside` its column."""
    if not isinstance(label, str) or len(label.strip()) > 4:
        return False
    return (text := folded(label)) in _MARKS and text not in answers


def answers_beside(cells: Iterable[Label]) -> tuple[str, ...]:
    """Return the marks of gaps that are labels here: "none" beside "mild", and "NA" beside "EU"."""
    labels = [cell for cell in cells if not is_missing(cell)]
    if not are_words(labels):
        return ()
    codes = {str(label).strip().upper() for label in labels}
    regions = codes & _REGIONS and 2 * len(codes & (_REGIONS | _CONTINENTS)) > len(codes)
    return (NONE, "na") if regions and not codes & _NORTH_AMERICA else (NONE,)


def _opposite(label: Label) -> Label:
    if not isinstance(label, str):
        return not label
    word = next(b if key(label) == a else a for a, b in _PAIRS if key(label) in (a, b))
    return word.upper() if label.isupper() else word.title() if label.istitle() else word


def ordered(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Return numbers by size, and then words by the alphabet."""

    def rank(label: Label) -> tuple[bool, float, str, str]:
        value = number(label)
        return value is None, value or 0, folded(str(label)), str(label)

    return tuple(sorted(labels, key=rank))


def _are_alleles(seen: Sequence[Label]) -> bool:
    texts = [spaced(str(label)) for label in seen]
    return any(_HETEROZYGOTE.match(text) or _HAPLOTYPE.fullmatch(text) for text in texts)


def _other_spellings(keys: Iterable[Any]) -> dict[Any, str]:
    """Return y for yes and n for no, where both answers occur and no other letter does."""
    found, letters = {*keys}, {"yes": "y", "no": "n"}
    if any(isinstance(x, str) and len(x) == 1 for x in found - {"y", "n"}):
        return {}
    return letters if all(found & {*pair} for pair in letters.items()) else {}


def labels_among(seen: Sequence[Label], counts: Sequence[int]) -> tuple[Label, ...]:
    """Return one label for each meaning among these cells, in its commonest spelling."""
    keys: list[Any] = list(map(key, seen))
    if answers := are_truths(seen):
        seen, counts = zip(
            *(x for x in zip(seen, counts, strict=True) if key(x[0]) in _TRUTH), strict=True
        )
        keys = list(map(truth, seen))
    elif not are_words(seen):
        if not any(PADDED.match(str(label)) for label in seen):  # 007 is a code
            seen = [as_label(number(label)) for label in seen]
    elif len({*keys}) == 1 or _are_alleles(seen):
        # Case is all that tells A from a.
        keys = [spaced(label) if isinstance(label, str) else label for label in seen]
    else:
        letters = _other_spellings(keys)
        keys = [letters.get(found, found) for found in keys]
    spellings: defaultdict[Any, Counter[Label]] = defaultdict(Counter)
    for found, label, count in zip(keys, seen, counts, strict=True):
        spellings[found][" ".join(label.split()) if isinstance(label, str) else label] += count
    best = {
        found: max(reversed(ordered(tally)), key=tally.__getitem__)
        for found, tally in spellings.items()
    }
    if answers:
        no = best[0] if 0 in best else _opposite(best[1])
        return no, best[1] if 1 in best and are_truths([no, best[1]]) else _opposite(no)
    return ordered(best.values())


def states_of(cells: Iterable[Label], labels: Sequence[Label]) -> list[int | None]:
    """Return the position among ``labels`` of each cell: by its spelling, or else its meaning."""
    answers = len(labels) == 2 and are_truths(labels)
    meaning = truth if answers else key
    exact = {label: state for state, label in enumerate(labels) if isinstance(label, str)}
    exact = {spaced(label): state for label, state in exact.items()} | exact
    loose: dict[Any, int | None] = {}
    for state, found in enumerate(map(meaning, labels)):
        loose[found] = None if found in loose else state
    for word, letter in _other_spellings(loose).items():
        loose.setdefault(letter, loose.setdefault(word, loose.get(letter)))
    if any(_HETEROZYGOTE.match(label) for label in exact):
        loose = {found: state for found, state in loose.items() if not isinstance(found, str)}

    values = {(type(label), label): state for state, label in enumerate(labels)}

    def state_of(cell: Label) -> int | None:
        if not isinstance(cell, str):
            return values.get((type(cell), cell), loose.get(meaning(cell), loose.get(cell)))
        return exact.get(cell, exact.get(spaced(cell), loose.get(meaning(cell))))

    return list(map(state_of, cells))

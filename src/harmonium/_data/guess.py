"""What one column holds, judged by its name and its cells."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.labels import Distinct, are_whole, coded, declared, distinct, numbers, some
from harmonium._data.schema import Column, Label
from harmonium._data.spelling import are_truths, as_label, number
from harmonium._units.categorical import MOST_STATES
from harmonium._units.gaussian import Gaussian

FEW = 10  # whole numbers with no more distinct values than this are categories
_MANY = 20  # and text with no more is, however seldom it repeats

_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|identifier|mrn)|id .*|unnamed \d+|index|row|record"
    r"|(subject|patient|participant|person|respondent|customer|user)( ?(id|no|nr|num|number))?"
)
_SERIAL_NAME = re.compile(r"(.* )?(no|nr|number|key|code|serial|sample|case|phone)")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|dob)|date .*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|utc|[+-]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-(0\d|1[012])"
    rf"|(\w+, )?(\d\d?[ -]{_MONTH}|{_MONTH}( \d\d?,?)?)[ -]\d\d(\d\d)?)([ t]{_TIME})?|{_TIME}",
    re.IGNORECASE,
)
_DRESSED = re.compile(r"[<>~≤≥$€£]? ?[+-]?\d+([.,' ]\d+)*( ?[%$€£]| [^\W\d]{1,5}|[kmc]?[gml])?")


@dataclass(frozen=True)
class Guess:
    kind: str  # binary, spin, categorical, real or ignore
    labels: tuple[Label, ...] = ()
    whole: bool = False
    note: str = ""  # for an ignored column, the reason
    settled: bool = False  # by the dtype or the user, so that its neighbours have no say
    extremes: float | None = None  # for fractions within [0, 1], the share that are 0 or 1


EMPTY = Guess("ignore", note="empty")


def discrete(labels: tuple[Label, ...]) -> Guess:
    """Return the kind that suits these labels."""
    if all(type(label) is int for label in labels):
        if {*labels} <= {0, 1}:
            return Guess("binary", labels)
        if {*labels} <= {-1, 1}:
            return Guess("spin", labels)
    return Guess("binary" if len(labels) == 2 else "categorical", labels)


def _words(name: str | None) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name or ""))).lower()


def _few_values(values: NDArray[Any], most: int) -> tuple[Label, ...] | None:
    if len(values) > 2000 and len(np.unique(values[: 2 * most + 100])) > most:
        return None
    found = pd.unique(values.astype(np.float32) if values.dtype == np.float16 else values)
    return tuple(map(as_label, np.sort(found).tolist())) if len(found) <= most else None


def _numbering(values: NDArray[Any], name: str) -> str | None:
    """Return why whole numbers are no measurements, if they are not."""
    words, rows = _words(name), len(values)
    if _ID_NAME.fullmatch(words):
        return "an identifier, by its name"
    if _DATE_NAME.fullmatch(words):
        return "a date or time, by its name"
    # Measurements that crowd so narrow a range would repeat.
    span = int(values.max()) - int(values.min()) + 1
    counts = rows <= span <= 1.5 * rows if rows >= _MANY else rows == span >= FEW
    if (counts or _SERIAL_NAME.fullmatch(words)) and pd.Index(values.astype(np.int64)).is_unique:
        return "an identifier: it numbers the rows"
    return None


def _from_numbers(values: NDArray[Any], name: str | None) -> Guess:
    if values.dtype.kind == "f" and (gaps := np.isnan(values)).any():
        values = values[~gaps]
    if not len(values):
        return EMPTY
    if not are_whole(values):
        if values.min() < 0 or values.max() > 1:
            return Guess("real")
        return Guess("real", extremes=float(np.mean((values == 0) | (values == 1))))
    labels = _few_values(values, FEW)
    repeats = labels is not None and 2 * len(labels) <= len(values)
    if labels and (repeats or {*labels} <= {-1, 0, 1}):
        return discrete(labels)
    if name is not None and (reason := _numbering(values, name)):
        return Guess("ignore", note=reason)
    if labels and max(abs(int(label)) for label in labels) < FEW:
        return discrete(labels)
    return Guess("real", whole=True)


def _unmodelled(seen: Distinct, name: str | None) -> str | None:
    """Return why text is no set of categories, if it is not."""
    kinds, rows = len(seen.cells), int(seen.counts.sum())
    sample = [str(cell).strip() for cell in seen.cells[:200]]
    if np.mean([bool(_DATE.fullmatch(text)) for text in sample]) > 0.8:
        return "a date or time"
    if _ID_NAME.fullmatch(_words(name)) and (kinds > FEW or kinds == rows):
        return "an identifier, by its name"
    words, varied = np.mean([len(text.split()) for text in sample]), 2 * kinds > rows
    if words >= 4 and (varied or kinds > MOST_STATES):
        return "free text"
    if (varied and kinds > _MANY) or kinds == rows >= FEW:
        return "free text" if words > 2 else "an identifier: its cells seldom repeat"
    return None


def _refuse_spoilt(seen: Distinct, values: NDArray[np.float64], where: str) -> None:
    """Refuse what was meant for a column of numbers. ``values`` is NaN for the other cells."""
    words, counts = np.isnan(values), seen.counts
    strays, rows = counts[words].sum(), counts.sum()
    if 2 * strays < rows:
        measured = _from_numbers(values[~words].repeat(counts[~words]), None).kind == "real"
        spoilt = measured or strays <= max(1, rows / 20)
    else:
        dressed = [bool(_DRESSED.fullmatch(str(cell).strip())) for cell in seen.cells[:200]]
        spoilt = len(dressed) > FEW and np.mean(dressed) > 0.9
    if spoilt:
        raise ValueError(
            f"{where} seems to hold numbers, but has {seen.cite(int(words.argmax()))}"
            f"{f' and {strays - 1:,} more such cells' if strays > 1 else ''}. Write plain numbers "
            "with a decimal point, or leave such cells empty; or set the column's kind to "
            "'categorical' or 'ignore'."
        )


def _from_text(cells: "pd.Series[Any]", name: str | None, where: str) -> Guess:
    everything = distinct(cells, where)
    seen = everything.observed()
    if not seen.cells:
        return EMPTY
    if are_truths(seen.cells):
        guess = discrete(seen.labels())
    else:
        values = np.array([number(cell) for cell in seen.cells], np.float64)
        if not np.isnan(values).any():
            guess = _from_numbers(values[seen.codes[seen.codes >= 0]], name)
            guess = discrete(seen.labels()) if guess.labels else guess
        else:
            reason = _unmodelled(seen, name)
            if not (reason or "").endswith(("name", "time")):
                _refuse_spoilt(seen, values, where)
            guess = Guess("ignore", note=reason) if reason else discrete(seen.labels())
    if guess.kind == "ignore":
        return guess
    notes = []
    kept = set(seen.cells)
    if marks := [cell for cell in everything.cells if cell not in kept]:
        notes.append(f"{some(marks, 3)} read as missing")
    if 0 < len(guess.labels) < len(seen.cells):
        notes.append(f"{len(seen.cells)} spellings merged")
    return replace(guess, note="; ".join(notes))


def inferred(cells: "pd.Series[Any]", name: str | None, where: str) -> Guess:
    """Return what a column seems to hold. Only one with a name is taken for an identifier."""
    if cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype):
        return Guess("ignore", note="a date or time")
    if cells.dtype.kind == "c":
        raise TypeError(f"{where} holds complex numbers. Give their two parts as two columns.")
    if (labels := declared(cells)) is not None:
        if not labels:
            return EMPTY
        if len(labels) > FEW and _ID_NAME.fullmatch(_words(name)):
            return Guess("ignore", note="an identifier, by its name")
        return replace(discrete(labels), settled=True)
    values = numbers(cells)
    return _from_text(cells, name, where) if values is None else _from_numbers(values, name)


def imposed(cells: "pd.Series[Any]", kind: str, where: str) -> Guess:
    """Return a column's coding for the kind that the user asked for."""
    if kind == "ignore":
        return Guess(kind, note="as asked", settled=True)
    if kind == "real":
        reals = coded(cells, Gaussian(1), Column(), where)
        return Guess(kind, whole=are_whole(reals) and not pd.isna(reals).all(), settled=True)
    if (labels := declared(cells)) is not None:
        return Guess(kind, labels, settled=True)
    if (values := numbers(cells)) is None:
        labels = distinct(cells, where).observed().labels()
    else:
        values = values[values == values]
        if kind == "binary" and not are_whole(values) and 0 <= values.min() <= values.max() <= 1:
            return Guess(kind, (0, 1), note="fractions read as probabilities", settled=True)
        labels = tuple(map(as_label, np.unique(values).tolist()))
    return Guess(kind, labels, settled=kind != "categorical")

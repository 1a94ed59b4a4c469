"""What one column holds, judged by its name and its cells."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.columns.free_text import OTHER, pooled
from harmonium._data.columns.labels import quantities
from harmonium._data.columns.personal import names_things, numbers_accounts, why_personal, words_of
from harmonium._data.columns.spelling import (
    PADDED,
    are_truths,
    are_words,
    as_label,
    number,
    states_of,
)
from harmonium._data.schema import Label
from harmonium._data.table import Distinct, are_whole, declared, distinct, numbers, some
from harmonium._errors import refusal, term
from harmonium._units.categorical import MOST_STATES

FEW = 11  # whole numbers with no more distinct values than this are categories
_MANY = 20  # and text with no more is, however seldom it repeats

_CASE_NAME = re.compile(
    r"id|(subject|patient|participant|person|respondent|customer|user|record)"
    r"( ?(id|no|nr|num|number))?"
)
_ID_NAME = re.compile(
    r"(.* )?((case|study|sample|row|subj|resp|hh|[psu])?id|uuid|guid|identifier|mrn)"
    r"|id .*|unnamed \d+|index|row"
)
_SERIAL_NAME = re.compile(r"(.* )?(no|nr|number|key|code|serial|sample|case|phone)")
_CODE_NAME = re.compile(r"(?!.*\bof code)(.* )?(zip|plz|fips|naics|(zip|post|pin)?code)( ?\d)?")
_DATE_NAME = re.compile(
    r"(?!.*\b(to date|since|until|days|months|years|age)\b)"  # amounts that are counted from one
    r"((.* )?(date|datetime|timestamp|dob)|date .*)"
)
_EVENT_NAME = re.compile(
    r"(.* )?(born|birthday|joined|hired|created|updated|modified|expires|expiry|\w+ed (at|on))"
)
_SERIAL_DAYS = 7_306, 62_093  # 1920 to 2069, as a spreadsheet counts days
_OPEN_ENDED = re.compile(r"\d+ ?\+|[<>≤≥]=? ?\d+|\d+ or (more|less|fewer|over|under)", re.I)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|utc|[+-]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-(0\d|1[012])"
    rf"|(\w+, )?(\d\d?[ -]{_MONTH}|{_MONTH}( \d\d?,?)?)[ -]\d\d(\d\d)?)([ t]{_TIME})?|{_TIME}",
    re.IGNORECASE,
)
_NO_QUANTITY = re.compile(r"0\d|\+\d{9}")
_DRESSED = re.compile(r"[<>~≤≥$€£]? ?[+-]?\d+([.,' ]\d+)*( ?[%$€£]| [^\W\d]{1,5}|[kmc]?[gml])?")


@dataclass(frozen=True)
class Guess:
    kind: str  # binary, spin, categorical, real or ignore
    labels: tuple[Label, ...] = ()
    whole: bool = False
    note: str = ""  # for an ignored column, the reason
    settled: bool = False  # by its dtype or its kind, so that its neighbours have no say
    extremes: float | None = None  # for fractions within [0, 1], the share that are 0 or 1
    pooled: bool = False  # as in `Column`


EMPTY = Guess("ignore", note="empty")
PROBABILITIES = Guess("binary", (0, 1), note="fractions read as probabilities")
_DATES = Guess("ignore", note="a date or time")
_NAMED = Guess("ignore", note="an identifier, by its name")
_FREE_TEXT = Guess("ignore", note="free text")
_SELDOM = Guess("ignore", note="an identifier or free text: its cells seldom repeat")


def discrete(labels: tuple[Label, ...]) -> Guess:
    """Return the kind that suits these labels."""
    if all(type(label) is int for label in labels):
        if {*labels} <= {0, 1}:
            return Guess("binary", labels)
        if {*labels} <= {-1, 1}:
            return Guess("spin", labels)
    return Guess("binary" if len(labels) == 2 else "categorical", labels)


def _few_values(values: NDArray[Any], most: int) -> tuple[Label, ...] | None:
    if len(values) > 2000 and len(np.unique(values[: 2 * most + 100])) > most:
        return None
    found = pd.unique(values.astype(np.float32) if values.dtype == np.float16 else values)
    return tuple(map(as_label, np.sort(found).tolist())) if len(found) <= most else None


def _named_identifier(name: str | None, kinds: int, rows: int) -> bool:
    """A clinic_id with a few values is a category; a patient_id is none, however few they are."""
    words = words_of(name)
    if _CASE_NAME.fullmatch(words):
        return kinds > (FEW if words == "subject" else 2) or kinds == rows
    return bool(_ID_NAME.fullmatch(words)) and (kinds > FEW or kinds == rows)


def _numbers_the_rows(values: NDArray[Any], name: str) -> bool:
    # Measurements that crowd so narrow a range would repeat.
    span, rows = int(values.max()) - int(values.min()) + 1, len(values)
    crowded = rows <= span <= 1.5 * rows if rows >= _MANY else rows == span >= FEW
    suspect = crowded or bool(_SERIAL_NAME.fullmatch(words_of(name)))
    return suspect and pd.Index(values.astype(np.int64)).is_unique


def _from_numbers(values: NDArray[Any], name: str | None) -> Guess:
    if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
        values = values[~missing]
    if not len(values):
        return EMPTY
    whole = are_whole(values)
    labels = _few_values(values, FEW) if whole else None
    kinds = len(labels) if labels else FEW + 1
    if (whole or float(values.min()) >= 2**53) and _named_identifier(name, kinds, len(values)):
        return _NAMED
    if whole and name and numbers_accounts(name, float(values.min()), float(values.max())):
        return Guess("ignore", note="an identifier: the numbers of phones or accounts")
    if labels and (2 * kinds <= len(values) or {*labels} <= {-1, 0, 1}):
        return discrete(labels)
    if _DATE_NAME.fullmatch(words_of(name)):
        return Guess("ignore", note="a date or time, by its name")
    serial = _SERIAL_DAYS[0] <= float(values.min()) and float(values.max()) <= _SERIAL_DAYS[1]
    if serial and _EVENT_NAME.fullmatch(words_of(name)):
        return Guess("ignore", note="a date, as a spreadsheet's serial number")
    if whole and name is not None and _numbers_the_rows(values, name):
        return Guess("ignore", note="an identifier: it numbers the rows")
    if whole and _CODE_NAME.fullmatch(words_of(name)):
        codes = _few_values(values, min(MOST_STATES, max(_MANY, len(values) // 2)))
        return discrete(codes) if codes else _SELDOM
    # Too few rows to repeat: small numbers are codes, and larger ones are measurements.
    if labels and max(abs(int(label)) for label in labels) < FEW:
        return discrete(labels)
    if whole or values.min() < 0 or values.max() > 1:
        return Guess("real", whole=whole)
    return Guess("real", extremes=float(np.mean((values == 0) | (values == 1))))


def _refuse_spoilt(seen: Distinct, values: NDArray[np.float64], where: str) -> None:
    """Refuse what was meant for a column of numbers. ``values`` is NaN for the other cells."""
    words, counts = np.isnan(values), seen.counts
    strays, rows = int(counts[words].sum()), int(counts.sum())
    if 2 * strays < rows:
        measured = _from_numbers(values[~words].repeat(counts[~words]), None).kind == "real"
        texts = (str(cell).strip() for cell, word in zip(seen.cells, words, strict=True) if word)
        scale = all(map(_OPEN_ENDED.fullmatch, texts))  # 0, 1, 2, 3, 4+
        spoilt = measured or (strays <= max(1, rows / 20) and not scale)
    else:
        dressed = [bool(_DRESSED.fullmatch(str(cell).strip())) for cell in seen.cells[:200]]
        spoilt = len(dressed) > FEW and sum(dressed) > 0.9 * len(dressed)
    if spoilt:
        more = f" and {strays - 1:,} more such cells." if strays > 1 else "."
        raise refusal(
            where + " seems to hold numbers, but has " + seen.cite(int(words.argmax())) + more,
            "Write plain numbers with a decimal point, or leave such cells empty; or "
            + term("set the column's kind to 'categorical' or 'ignore'."),
        )


def _from_words(seen: Distinct, name: str | None, where: str) -> Guess:
    if are_truths(seen.cells):
        return discrete(seen.labels())
    kinds, rows = len(seen.cells), int(seen.counts.sum())
    sample = [str(cell).strip() for cell in seen.cells[:200]]
    if np.mean([bool(_DATE.fullmatch(text)) for text in sample]) > 0.8:
        return _DATES
    values = np.array([number(cell) for cell in seen.cells], np.float64)
    written = np.isnan(values).any() or any(map(_NO_QUANTITY.match, sample))
    if written and (reason := why_personal(seen.cells, name)):
        return Guess("ignore", note=reason)
    if not np.isnan(values).any():
        guess = _from_numbers(values[seen.codes[seen.codes >= 0]], name)
        if guess.whole and any(PADDED.match(text) for text in sample):  # 02134 is a code
            return _from_codes(seen, sample, name)
        return discrete(seen.labels()) if guess.labels else guess
    if _named_identifier(name, kinds, rows):
        return _NAMED
    _refuse_spoilt(seen, values, where)
    return _from_codes(seen, sample, name)


def _without_free_text(labels: tuple[Label, ...], seen: Distinct, name: str | None) -> Guess:
    if (kept := pooled(labels, seen, name)) is None:
        return discrete(labels)
    if kept == (OTHER,):
        return _FREE_TEXT
    count = len({*labels} - {*kept})
    note = f"{count:,} rare or personal value{'s' * (count > 1)} pooled as {OTHER!r}"
    return replace(discrete(kept), note=note, settled=True, pooled=True)


def _from_categories(labels: tuple[Label, ...], seen: Distinct, name: str | None) -> Guess:
    """Take the labels that a dtype lists. Any text may be stored so, to save space."""
    if _named_identifier(name, len(labels), len(seen.codes)):
        return _NAMED
    if reason := why_personal(labels, name):
        return Guess("ignore", note=reason)
    words = sum(isinstance(cell, str) and len(cell) > 2 for cell in seen.cells)
    if words > max(_MANY, seen.counts.sum() / 2) and not names_things(name):
        return _SELDOM
    return replace(_without_free_text(labels, seen, name), settled=True) if labels else EMPTY


def _from_codes(seen: Distinct, sample: list[str], name: str | None) -> Guess:
    """Return categories, unless the cells repeat too seldom for that."""
    kinds, rows = len(seen.cells), int(seen.counts.sum())
    words, varied = np.mean([len(text.split()) for text in sample]), 2 * kinds > rows
    if words >= 4 and varied:
        return _FREE_TEXT
    if (varied and kinds > _MANY) or kinds == rows >= FEW:
        return _SELDOM
    guess = _without_free_text(seen.labels(), seen, name)
    return _FREE_TEXT if words >= 4 and len(guess.labels) > MOST_STATES else guess


def _liberties(everything: Distinct, seen: Distinct, labels: tuple[Label, ...]) -> str:
    """Say which cells were not read as they were written."""
    kept, notes = set(seen.cells), []
    if marks := [cell for cell in everything.cells if cell not in kept and str(cell).strip()]:
        notes.append(f"{some(marks, 3)} read as missing")
    if 0 < len(labels) < len(seen.cells) and are_words(labels):
        for cell, state in zip(seen.cells, states_of(seen.cells, labels), strict=True):
            if state is not None and str(cell).strip() != str(labels[state]):
                notes.append(f"{cell!r} as {labels[state]!r}")
    return "; ".join(notes[:3] + ["…"] * (len(notes) > 3))


def inferred(cells: "pd.Series[Any]", name: str | None, where: str) -> Guess:
    """Return what a column seems to hold. Numbers without a name are never an identifier."""
    if cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype):
        return _DATES
    if cells.dtype.kind == "c":
        raise TypeError(where + " holds complex numbers. Give their two parts as two columns.")
    if (labels := declared(cells)) is not None:
        return _from_categories(labels, distinct(cells, where), name)
    if (values := numbers(cells)) is not None:
        return _from_numbers(values, name)
    everything = distinct(cells, where)
    seen = everything.observed()
    guess = _from_words(seen, name, where) if seen.cells else EMPTY
    if guess.kind == "ignore":
        return guess
    notes = guess.note, _liberties(everything, seen, guess.labels)
    return replace(guess, note="; ".join(filter(None, notes)))


def imposed(cells: "pd.Series[Any]", kind: str, where: str) -> Guess:
    """Return a column's coding for the kind that the user asked for."""
    if kind == "ignore":
        return Guess(kind, note="as asked", settled=True)
    if kind == "real":
        reals = quantities(cells, where)
        return Guess(kind, whole=are_whole(reals) and not pd.isna(reals).all(), settled=True)
    if (labels := declared(cells)) is not None:
        return Guess(kind, labels, settled=True)
    if (values := numbers(cells)) is None:
        labels = distinct(cells, where).observed().labels()
    else:
        values = values[values == values]
        if kind == "binary" and not are_whole(values) and 0 <= values.min() <= values.max() <= 1:
            return replace(PROBABILITIES, settled=True)
        labels = tuple(map(as_label, np.unique(values).tolist()))
    return Guess(kind, labels)

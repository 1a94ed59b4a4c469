"""Free text among a column's labels: what few rows say is pooled, so that no model stores it."""

import re
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from harmonium._data.columns.personal import names_things, shape_of, words_of
from harmonium._data.columns.spelling import key, states_of
from harmonium._data.schema import Label
from harmonium._data.table import Distinct

OTHER = "(other)"

_COMMON = 5, 20  # rows that make a value common: a hundredth of them, within these bounds
_MANY = 11
_TEXT_NAME = re.compile(
    r"(.* )?((note|comment|remark|message|memo|instruction|complaint|suggestion|observation)s?"
    r"|feedback|review|(free ?)?text|specify|bemerkung|kommentar|commentaire|comentario)( \d+)?"
)
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")  # Chinese has no spaces


def _length(texts: Sequence[str]) -> float:
    return fmean(len(_WORD.findall(text)) for text in texts) if texts else 0.0


def _are_titles(texts: Sequence[str]) -> bool:
    """Return whether most words have a capital, as in the names of places and products."""
    words = [word for text in texts for word in text.split() if word[0].isalpha()]
    return sum(word.istitle() for word in words) > 0.65 * len(words)


def _is_free(rare: list[str], counts: list[int], common: list[str], name: str | None) -> bool:
    """Tell remarks from the rare members of a category, which are like its common ones."""
    length, ones = _length(rare), counts.count(1)
    if _TEXT_NAME.fullmatch(words_of(name)):
        return length > 1 or len(rare) > _MANY or ones >= 3
    if names_things(name):
        return False
    # The tail of a category thins out, with values that come twice or three times.
    if ones > max(_MANY, 10 * (len(rare) - ones), 2 * len(common)) and common:
        return True
    if length < 2 or _are_titles(rare):
        return False
    # Nor does it set in right after the first few values, as remarks do beside "none" or a blank.
    if len(common) <= 3 and len(rare) > 2 * _MANY:
        return True
    if length < 3:
        return False
    one_offs = ones >= max(3, 0.7 * len(rare))
    if common and length >= 1.5 * _length(common):
        return one_offs or len(rare) > _MANY or length >= 7
    return (one_offs and ones >= len(common)) or (length >= 7 and len(rare) > _MANY + len(common))


def pooled(labels: tuple[Label, ...], seen: Distinct, name: str | None) -> tuple[Label, ...] | None:
    """Return the labels that may be stored and then `OTHER`, or None if all may."""
    texts = [label if isinstance(label, str) else "" for label in labels]
    if max(map(len, texts), default=0) < 3:
        return None
    counts = [0] * len(labels)
    for state, count in zip(states_of(seen.cells, labels), seen.counts.tolist(), strict=True):
        if state is not None:
            counts[state] += count
    least = np.clip(sum(counts) // 100, *_COMMON)
    rare = [i for i, count in enumerate(counts) if count < least]
    common = [text for text, count in zip(texts, counts, strict=True) if count >= least]
    # A category that no row holds may be another table's one-off.
    tail = [texts[i] for i in rare], [max(counts[i], 1) for i in rare]
    hidden = {*rare} if rare and _is_free(*tail, common, name) else set()
    hidden |= {i for i, text in enumerate(texts) if i not in hidden and shape_of(text)}
    if not hidden:
        return None
    return *(x for i, x in enumerate(labels) if i not in hidden and key(x) != OTHER), OTHER

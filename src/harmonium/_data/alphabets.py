"""The letters of proteins, DNA and RNA, and the frames that hold aligned sequences."""

import string
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._errors import refusal, say

GAP = "-"
ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "dna": "-ACGT", "rna": "-ACGU"}

_UNSURE_BASES = "RYSWKMBDHVNX"
_UNSURE = {"protein": "BJZXUO*?", "dna": _UNSURE_BASES + "*?", "rna": _UNSURE_BASES + "*?"}
_MISSING, _FOREIGN = -1, -2


def alphabet_of(labels: Iterable[object] | None) -> str | None:
    """Return the name of the alphabet that has exactly these letters, if one has."""
    found = set(() if labels is None else labels)
    return next((name for name, letters in ALPHABETS.items() if found == set(letters)), None)


def characters(sequences: Sequence[str]) -> NDArray[np.uint8]:
    """Return the ASCII codes of sequences of one length, with 0 for any other character."""
    text = "".join(sequences)
    if not text.isascii():
        text = text.translate({ord(sign): 0 for sign in set(text) if not sign.isascii()})
    return np.frombuffer(text.encode(), np.uint8).reshape(len(sequences), -1)


def _likeliest(text: str) -> str:
    def count(letters: Iterable[str]) -> int:
        return sum(map(text.count, letters))

    # Letters that are no code for a base speak for a protein, unless they are a few stray ones.
    least = 0.9 if count("EFILPQ") else 0.6
    if count("ACGTUN") <= least * count(string.ascii_uppercase):
        return "protein"
    return "rna" if count("U") > count("T") else "dna"


def framed(names: Sequence[str], sequences: Sequence[str], alphabet: str | None) -> pd.DataFrame:
    """Return sequences of one length as a frame with a categorical column for each site."""
    alphabet = alphabet or _likeliest("".join(sequences).upper())
    letters = ALPHABETS[alphabet]
    meanings = dict.fromkeys(_UNSURE[alphabet], _MISSING) | dict.fromkeys(".~_", 0)
    meanings |= {letter: code for code, letter in enumerate(letters)}
    if alphabet != "protein":
        meanings["T"] = meanings["U"] = len(letters) - 1
    table = np.array([meanings.get(chr(sign).upper(), _FOREIGN) for sign in range(128)], np.int8)
    codes = table[characters(sequences)]
    if codes.min() == _FOREIGN:
        row, site = divmod(int(codes.argmin()), codes.shape[1])
        sign = sequences[row][site]
        other = say(", or {give alphabet='protein'}") if sign in string.ascii_letters else ""
        raise refusal(
            f"sequence {names[row]!r} has {sign!r} in aligned column {site + 1}, which is not in "
            f"the {alphabet} alphabet.",
            "Write X for an unknown letter and - for a gap" + other + ".",
        )
    dtype = pd.CategoricalDtype(list(letters))
    columns = {
        str(site): pd.Categorical.from_codes(column, dtype=dtype)
        for site, column in enumerate(codes.T.copy(), 1)
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="name"))


def spelled(frame: pd.DataFrame) -> list[str]:
    """Return each row of a frame of letters as text, with X or N for a missing one."""
    signs = np.zeros(frame.shape, np.uint8)
    seen: set[str] = set()
    for site, (name, cells) in enumerate(frame.items()):
        column = pd.Categorical(cells)
        labels = column.categories.tolist()
        for label in labels:
            if not (isinstance(label, str) and label in {GAP, *string.ascii_letters}):
                raise ValueError(
                    f"Column {name!r} holds {label!r}, but an alignment has one letter or - in "
                    "each cell. Leave the column out, or write a table."
                )
        signs[:, site] = np.array([*map(ord, labels), 0], np.uint8)[column.codes]
        seen.update(label.upper() for label in labels)
    signs[signs == 0] = ord("N" if seen <= {*ALPHABETS["dna"], "U"} else "X")
    return [row.tobytes().decode() for row in signs]

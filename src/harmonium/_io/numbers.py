"""Numbers as files spell them, with a decimal point or comma: reading them and writing them."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harmonium._data.columns.spelling import MISSING, is_missing, spaced

_DIGITS = (
    r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?(e[+-]?\d+)?"
)
_NUMBER = re.compile(_DIGITS, re.IGNORECASE)
_OWED = re.compile(r"\((.*[.,].*)\)|(.*[.,].*)-")  # accountants' negative amounts
_SWAPPED = str.maketrans(".,", ",.")
_GROUPING = str.maketrans("", "", ", '’")
_TWO_READINGS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_MISSING = pa.array(MISSING)
_LONGEST = 400  # characters; the largest float has 309 digits


@lru_cache(1 << 12)
def readings(cell: str) -> tuple[float | None, float | None]:
    """Return the number in a cell if a point marks decimals, and the one if a comma does."""
    if len(cell.strip()) > _LONGEST:
        return None, None
    text = spaced(cell).replace("\N{MINUS SIGN}", "-")
    if owed := _OWED.fullmatch(text):
        text = f"-{owed[1] or owed[2]}"
    point, comma = (
        float(form.translate(_GROUPING)) if _NUMBER.fullmatch(form) else None
        for form in (text, text.translate(_SWAPPED))
    )
    return point, comma


def is_number(cell: str) -> bool:
    return readings(cell) != (None, None)


def parse_number(cell: str, decimal: str, strict: bool = False) -> float | None:
    """Return a cell's number, NaN if it is missing, and None if it is a word.

    Unless ``strict``, the other mark parts decimals in a cell where it can do nothing else.
    """
    if is_missing(cell):
        return math.nan
    first, second = readings(cell)[:: 1 if decimal == "point" else -1]
    return second if first is None and not strict else first


def parse_plain(cells: pa.Array) -> tuple[NDArray[np.float64], bool] | None:
    """Return the numbers, and whether one has a point, unless some cell needs a closer look."""
    cells = pc.utf8_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        known = pc.if_else(pc.is_in(cells, _MISSING), "nan", cells)
        values = known.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not pc.any(pc.match_substring(known, ".")).as_py():
            digits = pc.and_(pc.starts_with(known, "0"), pc.greater(pc.binary_length(known), 1))
            codes = pc.any(digits).as_py() or (np.abs(values) >= 2**53).any()
            return None if codes else (values, False)
        pointed = known.filter(pc.match_substring(known, "."))
        if not pc.all(pc.match_substring_regex(pointed, _TWO_READINGS)).as_py():
            return values, True
    return None


def narrowed(X: NDArray[Any]) -> NDArray[Any]:
    """Return the same values in a small type that holds them exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in np.uint8, np.int8, np.int32:
            if np.array_equal(small := X.astype(dtype), X):
                return small
        single = X.astype(np.float32)
    # Only whole numbers, so that a fraction is written back with the digits it came with.
    whole = X.dtype.kind == "f" and np.array_equal(np.rint(single), X, equal_nan=True)
    return single if whole and not (np.abs(single) >= 2**24).any() else X


def format_numbers(X: NDArray[Any], decimal: str | None) -> NDArray[Any]:
    """Return whole numbers as integers, NaN as None, and fractions in the fewest exact digits.

    Those are text with a ``decimal`` mark, and otherwise floats.
    """
    if X.dtype.kind != "f":
        return X.astype(object)
    whole = (np.rint(X) == X) & (np.abs(X) < 2.0**53)
    cells = np.where(whole, X, 0).astype(np.int64).astype(object)
    if len(digits := X[~whole].astype(str)):
        mark = "," if decimal == "comma" else "."
        cells[~whole] = np.strings.replace(digits, ".", mark) if decimal else digits.astype(float)
    cells[np.isnan(X)] = None
    return cells

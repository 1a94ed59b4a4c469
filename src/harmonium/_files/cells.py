"""What the text in a table's cell means."""

import re
from functools import lru_cache

from harmonium._data.spelling import spaced

_DIGITS = (
    r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?(e[+-]?\d+)?"
)
_NUMBER = re.compile(_DIGITS, re.IGNORECASE)
_OWED = re.compile(r"\((.*[.,].*)\)|(.*[.,].*)-")  # accountants' negative amounts
_SWAPPED = str.maketrans(".,", ",.")
_GROUPING = str.maketrans("", "", ", '’")
_SIGNED = r"\s*(-\d{1,3}(\s\d{3})+[.,\d]*|[+-]([\d.,]+([eE][+-]?\d+)?)?)\s*\Z"
# Apostrophes are matched too, so that a cell which really starts with one comes back intact.
_FORMULA = re.compile(rf"(?!{_SIGNED})'*\s*[=+\-@]")


@lru_cache(1 << 12)
def readings(cell: str) -> tuple[float | None, float | None]:
    """Return the number in a cell if a point marks decimals, and the one if a comma does."""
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


def escape(text: str) -> str:
    """Return text in a form that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(cell: str) -> str:
    """Undo `escape`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

"""What the text in a table's cell means."""

import math
import re
import unicodedata

MISSING = ("", "?", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None")
TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n"), 0.0),
}

_WORDS = TRUTH | {word.lower(): math.nan for word in MISSING}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+|\.)?|[.,]\d+)(e[+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# Apostrophes are matched too, so that a name which really starts with one comes back intact.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def value(cell: str, decimal: str = ".") -> float | None:
    """Return the number in a cell: NaN if it is missing, None if it is anything else.

    Either decimal mark is read, but only ``decimal`` where it could be grouping thousands.
    """
    text = folded(cell).replace("\N{MINUS SIGN}", "-")
    if text in _WORDS:
        return _WORDS[text]
    if not _NUMBER.fullmatch(text) or thousands_mark(text) not in (None, decimal):
        return None
    return float(text.replace(",", "."))


def folded(text: str) -> str:
    """Return text without the differences of case, width and spacing that people overlook."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def thousands_mark(cell: str) -> str | None:
    """Return the mark in a number such as 1,234, which has two readings."""
    match = _THOUSANDS.fullmatch(cell.strip())
    return match[1] if match else None


def has_decimal_comma(cell: str) -> bool:
    """Return whether a cell is a number whose comma can only be a decimal mark."""
    return "," in cell and value(cell) is not None


def escape(name: str) -> str:
    """Return a name in a form that a spreadsheet will not run as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def unescape(cell: str) -> str:
    """Return the name in a cell, undoing `escape`."""
    name = unicodedata.normalize("NFC", cell.strip())
    return name[1:] if name.startswith("'") and _FORMULA.match(name) else name

"""Changing cells in the XML of a worksheet, and no other byte of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import column_index_from_string, get_column_letter

from harmonium._io.formats import Changes
from harmonium._io.grid import Grid
from harmonium._io.rows import format_cell

FORMULA = rb"<(?:\w+:)?f[\s/>]"

_ELEMENT = r"(?s)<((?:\w+:)?){0}((?:\s[^>]*?)?)(?:/>|>(.*?)</\1{0}>)"  # prefix, attributes, content
_ROW, _CELL = (re.compile(_ELEMENT.format(tag)) for tag in ("row", "c"))
_UNSAVED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def unsaved_formula(sheet: bytes) -> str | None:
    """Return the first cell that has a formula and no result, as programs but no spreadsheet do."""
    found = _UNSAVED.search(sheet) if b"<f" in sheet else None
    return found[1].decode() if found else None


def recalculating(workbook: bytes) -> bytes:
    """Ask for formulas to be worked out on opening, as some may depend on the new cells."""
    pattern = rb"""(<(?:\w+:)?calcPr\b)([^>]*?)(?:\sfullCalcOnLoad=["']\w+["']([^>]*?))?(\s*/?>)"""
    return re.sub(pattern, rb'\1\2 fullCalcOnLoad="1"\3\4', workbook)


def _attribute(element: re.Match[str], name: str) -> str:
    found = re.search(rf"""\s{name}\s*=\s*["']([^"']*)""", element[2])
    return found[1] if found else ""


def _numbered(elements: Iterator[re.Match[str]]) -> dict[int, re.Match[str]]:
    """Return rows or cells by their numbers. One that gives none follows the one before."""
    found, number = {}, 0
    for element in elements:
        place = _attribute(element, "r")
        letters = place.rstrip("0123456789")
        number = column_index_from_string(letters) if letters else int(place or number + 1)
        found[number] = element
    return found


def edited(sheet: bytes, grid: Grid, changes: Changes) -> tuple[bytes, int]:
    """Return a sheet with new cells, and how many were left out because a formula is there."""
    xml, by_line = sheet.decode(), defaultdict[int, dict[int, Any]](dict)
    for j, new in changes.items():
        for i, value in zip(new.index, new.to_numpy(), strict=True):
            by_line[grid.lines[i]][grid.places[j] + 1] = value
    rows = _numbered(_ROW.finditer(xml))

    def cells_in(line: int) -> dict[int, re.Match[str]]:
        return _numbered(_CELL.finditer(xml, *rows[line].span(3)))

    styles, types = defaultdict[int, Counter[str]](Counter), defaultdict[int, set[str]](set)
    for line in grid.lines:
        for column, cell in cells_in(line).items():
            styles[column][_attribute(cell, "s")] += 1
            types[column] |= {_attribute(cell, "t") or "n"} if cell[3] else set()

    pieces, at, formulas = [], 0, 0
    for line, values in sorted(by_line.items()):
        cells = cells_in(line)
        for column, value in sorted(values.items()):
            if old := cells.get(column):
                if re.search(FORMULA, old[0].encode()):
                    formulas += 1
                    continue
                (start, end), style = old.span(), _attribute(old, "s")
            else:  # a new cell looks like the rest of its column
                ends = (cell.end() for other, cell in cells.items() if other < column)
                start = end = max(ends, default=rows[line].start(3))
                style = max(styles[column], key=styles[column].__getitem__, default="")
            attributes = f'r="{get_column_letter(column)}{line}"' + f' s="{style}"' * bool(style)
            cell_xml = _cell(value, attributes, types[column])
            pieces += [xml[at:start], re.sub("<(/?)", rf"<\g<1>{rows[line][1]}", cell_xml)]
            at = end
    return "".join([*pieces, xml[at:]]).encode(), formulas


def _cell(value: Any, attributes: str, types: set[str]) -> str:
    """Return a cell's XML. A label is stored as a number or a truth where its column has those."""
    text = str(format_cell(value, None))
    if isinstance(value, bool | np.bool_) or ("b" in types and text in ("TRUE", "FALSE")):
        return f'<c {attributes} t="b"><v>{int(text.upper() == "TRUE")}</v></c>'
    numeral = "n" in types and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", text)
    if numeral or not isinstance(value, str):
        return f"<c {attributes}><v>{text}</v></c>"
    text = escape(ILLEGAL_CHARACTERS_RE.sub("", text))
    return f'<c {attributes} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'

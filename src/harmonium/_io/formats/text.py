"""Delimited text: CSV and its relatives."""

import codecs
import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from harmonium._errors import refusal, say, term
from harmonium._io.compression import creating, suffixes
from harmonium._io.delimited import SPACES, TOKEN, read_delimited, regular
from harmonium._io.formats import USUAL, Changes, Format, Source, register
from harmonium._io.grid import Grid
from harmonium._io.numbers import is_number
from harmonium._io.rows import escape, format_cell, header_of, rows_of, with_plain_gaps

_DELIMITERS = {".csv": ",", ".data": ",", ".tsv": "\t", ".tab": "\t", ".txt": " ", ".dat": " "}
_LINE_END = re.compile(r"\r\n?|\n")
_PADDING = " \t\xa0\0\x1a"


def _codec(source: Source) -> str:
    try:
        return codecs.lookup(source.encoding or "utf-8").name.removesuffix("-sig")
    except LookupError:
        unknown = term("encoding", source.encoding) + " is unknown."
        raise refusal(unknown, "Try cp1252 or utf-16.") from None


def read(source: Source) -> Grid:
    codec, spaced = _codec(source), suffixes(source.path)[0] not in (".csv", ".tsv", ".tab")
    try:
        with (
            source.open() as file,
            io.TextIOWrapper(file, "utf-8-sig" if codec == "utf-8" else codec) as text,
        ):
            return read_delimited(text, source, spaced)
    except UnicodeError as error:
        how = say("{encoding='cp1252'} for Excel's CSV, {encoding='utf-16'} for its Unicode text")
        raise refusal(
            f"this is not text in the {source.encoding or codec} encoding.",
            "If it is text, name its encoding: " + how + f". Otherwise save it as {USUAL}.",
        ) from error


def write(table: Any, path: Path) -> None:
    """Write a table so that it reads back the same."""
    frame = with_plain_gaps(pd.DataFrame(table, copy=False))
    delimiter = _DELIMITERS[suffixes(path)[0]]
    with creating(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        style: dict[str, Any] = {"delimiter": delimiter, "lineterminator": "\n"}
        if names := header_of(frame):
            # Quotes tell a header from a row of data, a comment or another delimiter.
            plain = not any(is_number(x) or x[:1] == "#" or {*x} & {*"\t;|,"} for x in names)
            quoting: Any = csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL
            csv.writer(text, quoting=quoting, **style).writerow(map(escape, names))
        missing, rows = (None, "") if delimiter == SPACES else (None,), rows_of(frame, "point")
        csv.writer(text, **style).writerows(["NA" if x in missing else x for x in r] for r in rows)


def edit(source: Source, grid: Grid, copies: Sequence[Changes], path: Path) -> int:
    """Keep every other byte, unless the new name asks for another delimiter."""
    with source.open() as file:
        content, codec = file.read(), _codec(source)
    if codec in ("utf-16", "utf-32"):  # these would write this machine's byte order
        codec += "-le" if content.startswith(codecs.BOM_UTF16_LE) else "-be"
    text, own = content.decode(codec), str(grid.delimiter)
    starts = [int(text.startswith("\ufeff")), *(end.end() for end in _LINE_END.finditer(text))]
    starts = [starts[line - 1] for line in grid.lines]
    *_, (_, stop) = _spans(text, starts[-1], own)
    stop = end.start() if (end := _LINE_END.search(text, stop)) else len(text)
    newline = end[0] if (end := _LINE_END.search(text)) else "\n"
    tables = (_edited_rows(text, starts, stop, grid, changes) for changes in copies)
    text = text[: starts[0]] + newline.join(tables) + text[stop:]

    suffix = suffixes(path)[0]
    # A .csv file may have any delimiter that one can see.
    kept = suffix == suffixes(source.path)[0] or (suffix == ".csv" and not own.isspace())
    if not kept and _DELIMITERS[suffix] != own:
        text = _redelimited(text, own, _DELIMITERS[suffix], newline)
    try:
        content = text.encode(codec)
    except UnicodeEncodeError as error:
        raise ValueError(
            f"Cannot write {path}: the {codec} encoding has no {text[error.start]!r}, which is in "
            f"one of the model's labels. Save {source.path} as UTF-8."
        ) from error
    with creating(path) as file:
        file.write(content)
    return 0


def _spans(text: str, at: int, delimiter: str) -> Iterator[tuple[int, int]]:
    """Yield where each cell lies, of the row that starts at a position."""
    if delimiter == SPACES:
        end = _LINE_END.search(text, at)
        yield from (x.span() for x in TOKEN.finditer(text, at, end.start() if end else len(text)))
        return
    cell = re.compile(rf'(?: *(?:"[^"]*")+)?[^{delimiter}\r\n]*')
    while found := cell.match(text, at):
        yield found.span()
        if not text.startswith(delimiter, found.end()):
            return
        at = found.end() + 1


def _edited_rows(text: str, starts: list[int], stop: int, grid: Grid, changes: Changes) -> str:
    delimiter, by_row = str(grid.delimiter), defaultdict[Any, list[tuple[int, str]]](list)
    for j, new in sorted(changes.items()):
        for row, cell in zip(new.index, new.to_numpy(), strict=True):
            by_row[row].append((grid.places[j], str(format_cell(cell, grid.decimal))))
    pieces, at = [], starts[0]
    for row, cells in sorted(by_row.items()):
        spans = list(_spans(text, starts[row], delimiter))
        for place, cell in cells:
            lacking = place + 1 - len(spans)  # a row may stop short of its empty last cells
            spans += [(spans[-1][1],) * 2] * lacking
            start, end = spans[place]
            cell = _in_place_of(text[start:end], cell, delimiter)
            pieces += [text[at:start], delimiter * lacking, cell]
            at = end
    return "".join([*pieces, text[at:stop]])


def _in_place_of(old: str, new: str, delimiter: str) -> str:
    """Return a cell with the padding and the quotes of the one that it replaces."""
    core, new = old.strip(_PADDING), new.strip(_PADDING)
    if core.startswith('"') or new.startswith("#") or {*new} & {*f'"\r\n{delimiter}'}:
        new = '"' + new.replace('"', '""') + '"'
    return old.replace(core, new, 1) if core else old.rstrip("\0\x1a") + new


def _redelimited(text: str, old: str, new: str, newline: str) -> str:
    mark = "\ufeff" * text.startswith("\ufeff")
    lines, out = io.StringIO(text.removeprefix(mark), None), io.StringIO()
    rows = csv.reader((regular(line, old) for line in lines), delimiter=old)
    empty = "NA" if new == SPACES else ""
    writer = csv.writer(out, delimiter=new, lineterminator=newline)
    writer.writerows([x or empty for x in row] if any(row) else [] for row in rows)
    return mark + out.getvalue()


register(Format("text", tuple(_DELIMITERS), None, read, write, edit=edit))

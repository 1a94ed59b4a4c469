"""Alignments, as one of the formats of tables."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from harmonium._io.alignments import check_alignment_output, edited, read_alignment, write_alignment
from harmonium._io.compression import creating, suffixes
from harmonium._io.formats import Changes, Format, Source, register
from harmonium._io.grid import Grid

_SUFFIXES = (
    *(".fasta", ".fa", ".fas", ".fst", ".faa", ".fna", ".afa", ".mfa", ".a2m", ".a3m"),
    *(".sto", ".stk", ".sth", ".stockholm"),
)
# The line under the name must be a sequence and no word, since a label may be ">65".
_SIGNATURE = (
    rb"\s*# STOCKHOLM|(?:[#;].*\n|\r?\n)*+>.*\n\s*"
    rb"(?=.*[A-Z.-]{2}|[acgtun]{4}|[a-z]{20})[A-Za-z.*~-]+\s*(\n|\Z)"
)


def read(source: Source) -> pd.DataFrame:
    if source.piped is None:
        return read_alignment(source.path, source.alphabet)
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, source.path.name)).write_bytes(source.piped)
        return read_alignment(copy, source.alphabet)


def write(table: Any, path: Path) -> None:
    write_alignment(pd.DataFrame(table, copy=False), path)


def check(path: Path, _shape: tuple[int, int]) -> None:
    check_alignment_output(path)


def edit(source: Source, _grid: Grid, copies: Sequence[Changes], path: Path) -> int | None:
    """Keep insertions, case and annotations, unless the new name asks for another form."""
    if len(copies) > 1 or suffixes(path)[0] != suffixes(source.path)[0]:
        return None
    letters: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for site, cells in copies[0].items():
        for row, letter in zip(cells.index, cells, strict=True):
            letters[row][site] = letter
    with source.open() as file:
        text = file.read().decode(errors="surrogateescape")
    mark = "\ufeff" * text.startswith("\ufeff")
    with creating(path) as file:
        text = mark + edited(text.removeprefix(mark), source.path, letters)
        file.write(text.encode(errors="surrogateescape"))
    return 0


register(Format("alignment", _SUFFIXES, _SIGNATURE, read, write, check, edit))

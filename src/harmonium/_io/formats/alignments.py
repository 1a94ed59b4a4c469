"""Alignments, as one of the formats of tables."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from harmonium._io.alignments import check_alignment_output, read_alignment, write_alignment
from harmonium._io.formats import Format, Source, register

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


register(Format("alignment", _SUFFIXES, _SIGNATURE, read, write, check))

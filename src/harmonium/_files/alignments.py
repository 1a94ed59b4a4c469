"""Alignment files: FASTA, A2M, A3M and Stockholm in, and FASTA out."""

import gzip
import io
import os
import re
import string
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.alphabets import ALPHABETS, characters, framed, spelled
from harmonium._errors import one_of
from harmonium._files.atomic import check_writable, replacing

_CASED = (".a2m", ".a3m")
_STOCKHOLM = (".sto", ".stk", ".sth", ".stockholm")
_FASTA = (".fasta", ".fa", ".fas", ".fst", ".faa", ".fna", ".afa", ".mfa", *_CASED)
_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")
_ANNOTATION = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)\b")  # HH-suite stores these as sequences


def _suffix(path: str | os.PathLike[str]) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _gzipped(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".gz"


def is_alignment(path: str | os.PathLike[str]) -> bool:
    """Return whether a file's name is that of an alignment."""
    return _suffix(path) in {*_FASTA, *_STOCKHOLM}


def read_alignment(path: str | os.PathLike[str], alphabet: str | None = None) -> pd.DataFrame:
    """Read aligned sequences, without their insertions.

    Parameters
    ----------
    path : path
        FASTA, A2M, A3M or Stockholm, gzipped if the name ends in .gz.
    alphabet : {"protein", "dna", "rna"}, optional
        By default it is judged from the letters.

    Returns
    -------
    data frame of shape (sequences, sites)
        The index holds the names (in FASTA, the whole line after ``>``). The columns "1", "2", …
        are categoricals over the gap "-" and the whole alphabet. Ambiguous letters are missing.
    """
    if alphabet is not None:
        alphabet = alphabet.lower() if isinstance(alphabet, str) else alphabet
        one_of("alphabet", alphabet, ALPHABETS)
    try:
        # Only names can hold other characters than ASCII, so their encoding is no reason to stop.
        opener = gzip.open if _gzipped(path) else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read().lstrip()
        if text.startswith("# STOCKHOLM"):
            names, sequences = _stockholm(text)
        else:
            names, sequences = _fasta(text, cased=_suffix(path) in _CASED)
        if not sequences[0]:
            raise ValueError("its sequences have no aligned sites. Give a whole alignment.")
        return framed(names, sequences, alphabet)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{path}: the file is cut off, damaged or not a .gz file. Save it again."
        ) from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _fasta(text: str, cased: bool) -> tuple[list[str], list[str]]:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    # MMseqs2 ends each record of its databases with a NUL, which ColabFold's files keep.
    text = re.sub(r"(?m)^[#;].*|^[ \t]+", "", text.replace("\0", "")).lstrip()
    records = [
        (name.strip(), sequence)
        for name, sequence in SimpleFastaParser(io.StringIO(text))  # type: ignore[no-untyped-call]
        if not _ANNOTATION.match(name)
    ]
    if not records or not text.startswith(">"):
        raise ValueError(
            "it starts with neither a sequence ('>name') nor '# STOCKHOLM 1.0'. Save the "
            "alignment as FASTA, A2M, A3M or Stockholm, in plain text."
        )
    names, whole = [name for name, _ in records], [sequence for _, sequence in records]
    # A last * ends a sequence, unless the aligner gave it a column that others have letters in.
    ended = [sequence.removesuffix("*") for sequence in whole]
    plain = min(ended, whole, key=_odd_ones)
    matched = [sequence.translate(_INSERTIONS) for sequence in ended]
    if not any(sequence.lower() != sequence for sequence in matched):
        sequences = plain
    elif cased and any(sequence.upper() != sequence for sequence in ended):
        sequences = matched
    else:  # the reading that makes an alignment of it; in a tie, the one that the name suggests
        sequences = min((matched, plain) if cased else (plain, matched), key=_odd_ones)
    _require_one_length(names, sequences)
    return names, _without_insert_columns(plain) if sequences is plain else matched


def _stockholm(text: str) -> tuple[list[str], list[str]]:
    from Bio.AlignIO.StockholmIO import StockholmIterator

    # Of the annotations only RF matters, so a flaw in another is no reason to stop.
    text = re.sub(r"(?m)^#=(?!GC[ \t]+RF\s).*", "", text)
    # Biopython splits only at spaces, and would turn the dots of insert columns into gaps.
    text = re.sub(
        r"(?m)^([^#\s]\S*)[ \t]+(\S+)", lambda line: f"{line[1]} {line[2].replace('.', '~')}", text
    )
    ends = list(re.finditer(r"(?m)^//", text))
    if not ends:
        raise ValueError("the closing line // is missing, so it may be cut off. Save it again.")
    if re.search(r"(?m)^([^#\s]|# STOCKHOLM)", text[ends[0].end() + 1 :]):
        raise ValueError("it holds more than one alignment. Save each in a file of its own.")
    reader: Any = StockholmIterator(io.StringIO(text.expandtabs(1)))  # type: ignore[no-untyped-call]
    try:
        alignment = next(reader, None)
    except ValueError as error:
        read = getattr(reader, "sequences", {})  # Biopython does not say which one is ragged
        _require_one_length(list(read), list(read.values()))
        reason = " ".join(str(error).split())[:200]
        raise ValueError(f"it is not valid Stockholm ({reason}). Export it again.") from error
    if alignment is None:
        raise ValueError("it holds no sequences. Give a whole alignment.")
    names = [record.id for record in alignment]
    sequences = [str(record.seq).replace("~", ".") for record in alignment]
    if reference := alignment.column_annotations.get("reference_annotation"):
        return names, _at(sequences, np.array([sign not in ".-_~" for sign in reference]))
    return names, _without_insert_columns(sequences)


def _odd_ones(sequences: Sequence[str]) -> int:
    """Count the sequences whose length is not the commonest."""
    return len(sequences) - max(Counter(map(len, sequences)).values(), default=0)


def _require_one_length(names: Sequence[str], sequences: Sequence[str]) -> None:
    if _odd_ones(sequences):
        lengths = [len(sequence) for sequence in sequences]
        usual = Counter(lengths).most_common(1)[0][0]
        odd = next(row for row, length in enumerate(lengths) if length != usual)
        raise ValueError(
            f"sequence {odd + 1:,}, {names[odd]!r}, has {lengths[odd]:,} sites, but "
            f"{names[lengths.index(usual)]!r} has {usual:,}. Align the sequences first, with "
            "MAFFT or hmmalign for example, or remove that one."
        )


def _without_insert_columns(sequences: list[str]) -> list[str]:
    """Drop the columns of small letters and dots, if the case is what marks insertions.

    It is not where a column mixes the cases, as masked repeats do, where there are no capitals,
    or where no sequence lacks the small letters.
    """
    signs = characters(sequences)

    def columns_with(first: str, last: str) -> NDArray[np.bool_]:
        return np.asarray(((signs >= ord(first)) & (signs <= ord(last))).any(0))

    small, capital = columns_with("a", "z"), columns_with("A", "Z")
    if (small & capital).any() or not (capital.any() and (small & columns_with("-", ".")).any()):
        return sequences
    if not (signs == ord(".")).any():
        warnings.warn(
            f"The {small.sum():,} columns of small letters were dropped as insertions. If they are "
            "masked sites, save the alignment in capitals.",
            stacklevel=2,
        )
    return _at(sequences, ~small & (signs != ord(".")).any(0))


def _at(sequences: Sequence[str], kept: NDArray[np.bool_]) -> list[str]:
    flags = kept.tolist()
    return ["".join(compress(sequence, flags)) for sequence in sequences]


def check_alignment_output(path: str | os.PathLike[str]) -> None:
    """Raise what `write_alignment` would for this path, so that it comes before any long work."""
    if _suffix(path) in _STOCKHOLM:
        raise ValueError(f"Alignments are written as FASTA, not Stockholm. End {path} in .fasta.")
    check_writable(path)


def write_alignment(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write aligned sequences as FASTA, atomically; gzipped if the name ends in .gz.

    Parameters
    ----------
    frame : data frame of shape (sequences, sites)
        One letter or "-" in each cell, as from `read_alignment`, `sample` or `impute`. Missing
        cells become X, or N in DNA and RNA. The index gives the names.
    path : path
    """
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"frame must be a data frame of letters, not {type(frame).__name__}. A model fitted "
            "to the result of read_alignment samples such frames."
        )
    if frame.empty:
        raise ValueError(f"frame has shape {frame.shape}. Give at least one sequence and site.")
    check_alignment_output(path)
    names = (" ".join(str(name).splitlines()) for name in frame.index)
    records = (f">{name}\n{row}\n" for name, row in zip(names, spelled(frame), strict=True))
    content = "".join(records).encode()
    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(content, 6, mtime=0) if _gzipped(path) else content)

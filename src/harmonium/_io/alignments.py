"""Alignment files: FASTA, A2M, A3M and Stockholm in, and FASTA out."""

import io
import os
import re
import string
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.alphabets import ALPHABETS, GAP, characters, framed, spelled
from harmonium._data.sites import ranges
from harmonium._data.target_sequence import RANGE, TargetSequence
from harmonium._errors import about, one_of
from harmonium._io.atomic import check_writable, replacing
from harmonium._io.compression import DAMAGED, damaged, suffixes, unpacked
from harmonium._io.limits import check_shape

_CASED = (".a2m", ".a3m")
_STOCKHOLM = (".sto", ".stk", ".sth", ".stockholm")
_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")
_ANNOTATION = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)\b")  # HH-suite stores these as sequences
_CONSENSUS = re.compile(r"(\S*_consensus|Consensus)(?!\S)")
_SIGNS = re.compile(r"(?m)^[#;].*|([^\s\0]+)")  # of a sequence, but not of a comment within it
_GAPS = "-.~_"


class _Records(NamedTuple):
    names: list[str]
    rows: list[str]  # as the file has them
    kept: NDArray[np.bool_] | None  # which columns are sites; None if each letter's case says so
    passed: Sequence[str] = ()  # the records that are no sequences

    def sequences(self) -> list[str]:
        if self.kept is None:
            return [row.translate(_INSERTIONS) for row in self.rows]
        flags = self.kept.tolist()
        return self.rows if all(flags) else ["".join(compress(row, flags)) for row in self.rows]

    def target(self, name: str | None) -> TargetSequence:
        index = 0 if name is None else _named(self.names, self.rows, name)
        row = self.rows[index]
        kept = [not (x.islower() or x == ".") for x in row] if self.kept is None else self.kept
        signs = (
            GAP * bool(site) if sign in _GAPS else sign.upper() if site else sign.lower()
            for sign, site in zip(re.sub(rf"[^{_GAPS}A-Za-z]", "X", row), kept, strict=True)
        )
        stop = row.rstrip(_GAPS).endswith("*")
        return TargetSequence.of(self.names[index], "".join(signs), stop)

    def dropped(self) -> str:
        """Say what the file holds and the frame does not."""
        parts = []
        if self.kept is None:
            parts += ["the insertions, which are the small letters and dots"]
        elif len(columns := np.flatnonzero(~self.kept) + 1):
            count = f"{len(columns):,} of the file's {len(self.kept):,} columns"
            parts += [f"{count}, as insertions: {ranges(columns.tolist())}"]
        if self.passed:
            parts += [f"HH-suite's records {', '.join(dict.fromkeys(self.passed))}"]
        return "; ".join(parts)


def _named(titles: Sequence[str], rows: Sequence[str], name: str) -> int:
    """Return the record with this title, or first word, or that less its range, or accession."""
    words = [(title.split() or [""])[0] for title in titles]
    bare = [RANGE.sub("", word) for word in words]
    found = next(
        filter(
            None, ([i for i, x in enumerate(each) if x == name] for each in (titles, words, bare))
        ),
        [i for i, word in enumerate(bare) if name in word.split("|")],
    )
    if len({(words[i], rows[i]) for i in found}) != 1:
        example = f"one is {titles[found[0]]!r}" if found else f"its first is {titles[0]!r}"
        raise ValueError(
            f"it has {len(found) or 'no'} sequences named {name!r}. Give a name that comes once, "
            f"as the file has it; {example}."
        )
    return found[0]


def _suffix(path: str | os.PathLike[str]) -> str:
    return suffixes(Path(path))[0]


def read_alignment(
    path: str | os.PathLike[str], alphabet: str | None = None, *, target: str | None = None
) -> pd.DataFrame:
    """Read aligned sequences, without their insertions.

    Parameters
    ----------
    path : path
        FASTA, A2M, A3M or Stockholm, compressed if the name ends in .gz, .xz or the like.
    alphabet : {"protein", "dna", "rna"}, optional
        By default it is judged from the letters.
    target : str, optional
        The name of the sequence whose residues number the sites. By default the first.

    Returns
    -------
    data frame of shape (sequences, sites)
        The index holds the names (in FASTA, the whole line after ``>``). The columns "1", "2", …
        are categoricals over the gap "-" and the whole alphabet. Ambiguous letters are missing.
        ``attrs`` holds the "target", which a model fitted to the frame remembers, and says what
        was "dropped".
    """
    if alphabet is not None:
        alphabet = alphabet.lower() if isinstance(alphabet, str) else alphabet
        one_of("alphabet", alphabet, ALPHABETS)
    with _blaming(path):
        records = _records(Path(path))
        frame = framed(records.names, records.sequences(), alphabet)
        frame.attrs = {"target": asdict(records.target(target)), "dropped": records.dropped()}
        return frame


def read_sequence(path: Path, name: str | None, preferred: str | None = None) -> TargetSequence:
    """Return the named sequence of a file, or else the preferred one if it has it, or its first."""
    with _blaming(path):
        records = _records(path)
        if name is None and preferred:
            with suppress(ValueError):
                return records.target(preferred)
        return records.target(name)


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (*DAMAGED, OSError) as error:
        if getattr(error, "strerror", None):  # which comes from the system, not a decompressor
            raise
        raise damaged(path, Path(path).suffix) from error
    except ValueError as error:
        raise ValueError(about(path, error)) from error


def _records(path: Path) -> _Records:
    with (
        path.open("rb") as file,
        unpacked(file, path, "r") as content,
        # Only names can hold other characters than ASCII, so their encoding is no reason to stop.
        io.TextIOWrapper(content, "utf-8-sig", "replace") as stream,
    ):
        return _parsed(stream.read(), path)


def _parsed(text: str, path: Path) -> _Records:
    text, cased = text.lstrip(), _suffix(path) in _CASED
    records = _stockholm(text) if text.startswith("# STOCKHOLM") else _fasta(text, cased)
    if records.kept is not None and not records.kept.any():
        raise ValueError("its sequences have no aligned sites. Give a whole alignment.")
    return records


def _fasta(text: str, cased: bool) -> _Records:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    # MMseqs2 ends each record of its databases with a NUL, which ColabFold's files keep.
    text = re.sub(r"(?m)^[#;].*|^[ \t]+", "", text.replace("\0", "")).lstrip()
    parsed = SimpleFastaParser(io.StringIO(text))  # type: ignore[no-untyped-call]
    every = [(name.strip(), sequence) for name, sequence in parsed]
    check_shape(1, max((len(sequence) for _, sequence in every), default=0))
    records = [record for record in every if not _ANNOTATION.match(record[0])]
    if not records or not text.startswith(">"):
        raise ValueError(
            "it starts with neither a sequence ('>name') nor '# STOCKHOLM 1.0'. Save the "
            "alignment as FASTA, A2M, A3M or Stockholm, in plain text."
        )
    names, whole = [name for name, _ in records], [sequence for _, sequence in records]
    passed = [name.split()[0] for name, _ in every if _ANNOTATION.match(name)]
    if _has_consensus(names, from_hhsuite=cased or bool(passed)):
        passed, names, whole = [*passed, names[0].split()[0]], names[1:], whole[1:]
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
    if sequences is plain:
        return _Records(names, plain, _site_columns(plain), passed)
    return _Records(names, ended, _match_columns(ended), passed)


def _has_consensus(names: Sequence[str], from_hhsuite: bool) -> bool:
    """Return whether the first record is the consensus that HH-suite puts before the sequences.

    Where others are named so too, as genomes assembled from reads are, all are sequences.
    """
    first = _CONSENSUS.match(names[0])
    if not first or len(names) < 2 or any(map(_CONSENSUS.match, names[1:])):
        return False
    return from_hhsuite or names[1].split()[:1] == [first[1].removesuffix("_consensus")]


def _match_columns(rows: Sequence[str]) -> NDArray[np.bool_] | None:
    """Return the columns without small letters or dots, if the others have nothing else."""
    if _odd_ones(rows):
        return None
    signs = characters(rows)
    inserted = ((signs >= ord("a")) & (signs <= ord("z"))) | (signs == ord("."))
    return ~inserted[0] if (inserted == inserted[0]).all() else None


def _stockholm(text: str) -> _Records:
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
        return _Records(names, sequences, np.array([sign not in _GAPS for sign in reference]))
    return _Records(names, sequences, _site_columns(sequences))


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


def _site_columns(sequences: list[str]) -> NDArray[np.bool_]:
    """Return all columns but those of small letters and dots, if the case is what marks insertions.

    It is not where a column mixes the cases, as masked repeats do, where there are no capitals,
    or where no sequence lacks the small letters.
    """
    signs = characters(sequences)

    def columns_with(first: str, last: str) -> NDArray[np.bool_]:
        return np.asarray(((signs >= ord(first)) & (signs <= ord(last))).any(0))

    small, capital = columns_with("a", "z"), columns_with("A", "Z")
    if (small & capital).any() or not (capital.any() and (small & columns_with("-", ".")).any()):
        return np.ones_like(small)
    if not (signs == ord(".")).any():
        warnings.warn(
            f"The {small.sum():,} columns of small letters were dropped as insertions. If they are "
            "masked sites, save the alignment in capitals.",
            stacklevel=2,
        )
    return np.asarray(~small & (signs != ord(".")).any(0))


def _offsets(text: str, records: _Records) -> Iterator[list[int]]:
    """Yield where each sign of each record lies in the text that it was parsed from."""
    if text.lstrip().startswith("# STOCKHOLM"):
        spans = defaultdict(list)
        for line in re.finditer(r"(?m)^([^#\s]\S*)[ \t]+(\S+)", text):
            spans[line[1]].append(line.span(2))
        found = ([range(*span) for span in spans[name]] for name in records.names)
    else:
        bodies = re.finditer(r"(?m)^[ \t\0]*>(.*)((?:\n(?![ \t\0]*>).*)*)", text)
        own = (next(x for x in bodies if x[1].strip() == name) for name in records.names)
        found = ([range(*x.span(1)) for x in _SIGNS.finditer(text, *body.span(2))] for body in own)
    return ([*chain.from_iterable(each)] for each in found)


def edited(text: str, path: Path, letters: Mapping[int, Mapping[int, str]]) -> str:
    """Return an alignment's text with new ``letters``, by sequence and site, and all else kept."""
    with warnings.catch_warnings(action="ignore"):  # reading it has said all there is to say
        records, signs = _parsed(text, path), bytearray(text.encode("utf-32-le", "surrogatepass"))
    for index, (row, offsets) in enumerate(zip(records.rows, _offsets(text, records), strict=True)):
        if index in letters:
            kept = (
                [not (x.islower() or x == ".") for x in row]
                if records.kept is None
                else records.kept
            )
            sites = [*compress(offsets, kept)]
            for site, letter in letters[index].items():
                signs[4 * sites[site]] = ord(
                    letter.lower() if text[sites[site]].islower() else letter
                )
    return signs.decode("utf-32-le", "surrogatepass")


def check_alignment_output(path: str | os.PathLike[str]) -> None:
    """Raise what `write_alignment` would for this path, so that it comes before any long work."""
    if _suffix(path) in _STOCKHOLM:
        raise ValueError(f"Alignments are written as FASTA, not Stockholm. End {path} in .fasta.")
    check_writable(path)


def write_alignment(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write aligned sequences as FASTA, atomically; compressed as the name says.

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
    with (
        replacing(path) as temporary,
        temporary.open("wb") as file,
        unpacked(file, Path(path), "w") as stream,
    ):
        stream.write(content)

"""The formats of tables. Each module here calls `register`, and nothing else lists them."""

import codecs
import io
import os
import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from harmonium._data.schema import Schema
from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._io.compression import decompressing, suffixes, unpacked
from harmonium._io.grid import Grid

Table: TypeAlias = NDArray[Any] | pd.DataFrame | sparse.sparray | sparse.spmatrix
FilePath: TypeAlias = str | os.PathLike[str]
#: For some columns, by position, the new cells under the positions of their rows.
Changes: TypeAlias = "dict[int, pd.Series[Any]]"

USUAL = ".csv, .tsv, .txt, .parquet, .xlsx, .npy or .npz"

_HEAD = 1 << 14  # bytes in which a format announces itself


@dataclass(frozen=True)
class Source:
    """A file, and what the user has said about reading it."""

    path: Path
    part: str | None = None  #: a sheet or an array
    header: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    alphabet: str | None = None
    names: Sequence[str] = ()  #: of the columns that are expected
    width: int | None = None  #: and their number
    schema: Schema | None = None  #: the model's
    ranks: Ranks = ALONE  #: among which the rows are to be shared, if the format can

    @cached_property
    def piped(self) -> bytes | None:
        """All that a pipe holds, since it can be read only once."""
        return self.path.read_bytes() if self.path.is_fifo() else None

    def _raw(self) -> IO[bytes]:
        return self.path.open("rb") if self.piped is None else io.BytesIO(self.piped)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the content, in which one can seek. It is a `io.BytesIO` unless it lies on disk."""
        with self._raw() as file, unpacked(file, self.path, "r") as content:
            yield content

    def head(self) -> bytes:
        if self.path.is_dir():
            return b""
        with self._raw() as file, decompressing(file, self.path) as content:
            return content.read(_HEAD).removeprefix(codecs.BOM_UTF8)


@dataclass(frozen=True)
class Format:
    """How one kind of file is known, read and written.

    Compression, the file's name in errors and the parsing of text cells are done for it.
    """

    name: str
    suffixes: tuple[str, ...]
    signature: bytes | None  #: a regular expression for the first bytes
    #: Returns cells to be parsed, or a finished table. Raises EOFError if the file is damaged.
    read: Callable[[Source], Grid | Table]
    #: Writes a frame or a matrix, through `compression.creating`. Without it, none is written.
    write: Callable[[Any, Path], None] | None = None
    #: Raises what ``write`` would for a path and a shape, so that it comes before any long work.
    check: Callable[[Path, tuple[int, int]], None] | None = None
    #: Writes the source with only some cells changed, its rows once for each set of changes.
    #: Returns how many of the first set it left out, or None if a new table must be written.
    edit: Callable[[Source, Grid, Sequence[Changes], Path], int | None] | None = None
    named_columns: bool = True
    refused: bool = False


_FORMATS: dict[str, Format] = {}


def register(form: Format) -> None:
    _FORMATS[form.name] = form


@cache
def formats() -> dict[str, Format]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _FORMATS


def by_name(path: Path) -> Format | None:
    suffix = suffixes(path)[0]
    return next((form for form in formats().values() if suffix in form.suffixes), None)


def detect(source: Source) -> Format:
    """Return a file's format: by its first bytes, or else by its name, or else text."""
    if (named := by_name(source.path)) and named.refused and source.path.exists():
        return named
    head = source.head()
    for form in sorted(formats().values(), key=lambda form: form.refused):
        if form.signature and re.match(form.signature, head):
            return form
    return named or formats()["text"]


def source_of(path: FilePath) -> tuple[Path, str | None]:
    """Split ``FILE.npz:NAME`` or ``FILE.xlsx:NAME`` into the file and its array or sheet."""
    pattern = r"(.+\.(?:npz|xls[xm])(?:\.\w+)?):(.+)"
    match = re.fullmatch(pattern, os.fspath(path), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match else (Path(path), None)

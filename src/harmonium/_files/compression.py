"""Opening a file, compressed or not, as its last extension says."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

DAMAGED = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_STREAMS: dict[str, Callable[[IO[bytes], Any], Any]] = {
    # With no name or time in it, the same table gives the same bytes.
    ".gz": lambda file, mode: gzip.GzipFile("", f"{mode}b", 6, file, mtime=0),
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
    ".zst": lambda file, mode: (
        pa.CompressedInputStream if mode == "r" else pa.CompressedOutputStream
    )(file, "zstd"),
}


def suffixes(path: Path) -> tuple[str, str]:
    """Return the extension of the format, and that of the compression or ""."""
    last = path.suffix.lower()
    packed = last in {*_STREAMS, ".zip"}
    return (Path(path.stem).suffix.lower(), last) if packed else (last, "")


@contextmanager
def unpacked(file: IO[bytes], path: Path, mode: str) -> Iterator[IO[bytes]]:
    """Yield the content of an open file with this name, to read ("r") or to write ("w")."""
    packing = suffixes(path)[1]
    if packing == ".zip":
        with zipfile.ZipFile(file, "r" if mode == "r" else "w", zipfile.ZIP_DEFLATED) as archive:
            name = _only_file(archive) if mode == "r" else path.stem
            with archive.open(name, "r" if mode == "r" else "w", force_zip64=True) as member:
                yield member
    elif packing:
        with _STREAMS[packing](file, mode) as stream:
            yield stream
    else:
        yield file


def _only_file(archive: zipfile.ZipFile) -> str:
    # macOS adds hidden files of its own.
    files = [x for x in archive.infolist() if not (x.is_dir() or Path(x.filename).name[0] == ".")]
    if len(files) != 1 or files[0].flag_bits & 1:
        fault = "a password" if len(files) == 1 else f"{len(files)} files"
        raise ValueError(f"the archive has {fault}. Unpack it, and give the table itself.")
    return files[0].filename

"""Compression, for every format: known by the first bytes on reading, and by name on writing."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from harmonium._errors import about, refusal
from harmonium._io.atomic import replacing
from harmonium._io.limits import check_expansion

DAMAGED = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_BLOCK = 1 << 22  # bytes


def _zstd(file: IO[bytes], mode: str) -> Any:
    stream = pa.CompressedInputStream if mode == "r" else pa.CompressedOutputStream
    return stream(_Borrowed(file), "zstd")


#: For each extension, the first bytes of such a file and how to open one.
STREAMS: dict[str, tuple[bytes, Callable[[IO[bytes], Any], Any]]] = {
    # With no name or time in it, the same table gives the same bytes.
    ".gz": (rb"\x1f\x8b", lambda file, mode: gzip.GzipFile("", f"{mode}b", 6, file, mtime=0)),
    ".bz2": (rb"BZh\d1AY&SY", bz2.BZ2File),
    ".xz": (rb"\xfd7zXZ\0", lzma.LZMAFile),
    ".zst": (rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18", _zstd),
}
COMPRESSIONS = (*STREAMS, ".zip")


class _Borrowed(io.RawIOBase):
    """A stream that its user can neither close nor seek in, as Arrow and zipfile would."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    writable = readable

    def read(self, size: int = -1) -> bytes:
        return self._stream.read(size)

    def write(self, data: Any) -> int:
        self._stream.write(data)
        return memoryview(data).nbytes


def suffixes(path: Path) -> tuple[str, str]:
    """Return the extension of the format, and that of the compression or ""."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in COMPRESSIONS else (last, "")


@contextmanager
def decompressing(file: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream of the content of an open file, which is the file if it is not compressed."""
    head = file.read(10)
    file.seek(0)
    found = (suffix for suffix, (magic, _) in STREAMS.items() if re.match(magic, head))
    packing = next(found, suffixes(path)[1])
    if packing in STREAMS and not head.startswith(b"PK\3\4"):
        with STREAMS[packing][1](file, "r") as stream:
            yield stream
    elif (packing or head.startswith(b"PK\3\4")) and (name := _only_file(file, bool(packing))):
        with zipfile.ZipFile(file) as archive, archive.open(name) as member:
            yield member
    else:
        file.seek(0)
        yield file


def _only_file(file: IO[bytes], required: bool) -> str | None:
    """Return the file in a zip archive, unless that is a format itself, as .xlsx and .npz are."""
    with zipfile.ZipFile(file) as archive:
        # macOS adds hidden files of its own.
        files = [x for x in archive.infolist() if not re.search(r"(^|/)(\.[^/]*)?$", x.filename)]
    if not required and (len(files) != 1 or files[0].filename.endswith(".npy")):
        return None
    if len(files) != 1 or files[0].flag_bits & 1:
        fault = "a password" if len(files) == 1 else f"{len(files)} files"
        raise ValueError(f"the archive has {fault}. Unpack it, and give the table itself.")
    return files[0].filename


@contextmanager
def unpacked(file: IO[bytes], path: Path, mode: str) -> Iterator[IO[bytes]]:
    """Yield the content of an open file with this name, to read ("r") or to write ("w")."""
    packing = suffixes(path)[1]
    if mode == "r":
        with decompressing(file, path) as stream:
            yield file if stream is file else _expanded(stream, file)
    elif packing == ".zip":
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
            io.BufferedWriter(_Borrowed(member)) as content,
        ):
            yield content
    elif packing:
        with STREAMS[packing][1](file, "w") as out, io.BufferedWriter(_Borrowed(out)) as content:
            yield content
    else:
        yield file


def _expanded(stream: IO[bytes], file: IO[bytes]) -> IO[bytes]:
    """Unpack all before any is parsed, which is slow, so that the limit is met in seconds."""
    content = io.BytesIO()
    while content.write(stream.read(_BLOCK)):
        check_expansion(content.tell(), file.tell())
    content.seek(0)
    return content


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream that becomes the file, atomically, compressed as its name says."""
    with replacing(path) as new, new.open("wb") as file, unpacked(file, path, "w") as content:
        yield content


def write_archive(parts: dict[str, bytes], path: Path) -> None:
    """Write a file of a format that is a zip archive, as .xlsx and .npz are."""
    with creating(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def damaged(path: object, suffix: str) -> Exception:
    problem = f"the file is cut off, damaged or not a {suffix} file."
    return refusal(about(path, problem), "Save it again.")

"""The largest tables that are read. Each limit lies well above a genome's million columns."""

import zipfile
from typing import IO

from harmonium._errors import require_memory

MOST_COLUMNS = 5_000_000
LONGEST_LINE = 100_000_000  # characters
# Compressed content may come to this many bytes, or to this multiple of its compressed size.
EXPANDED_BYTES, EXPANDED_RATIO = 10**9, 500


def check_shape(rows: int, columns: int, cell_bytes: float = 0) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Give one row for each "
            "case, or fewer columns."
        )
    size = int(rows * columns * cell_bytes)
    require_memory(size, f"a table of {rows:,} rows and {columns:,} columns", "Give a part of it.")


def check_expansion(expanded: int, compressed: int) -> None:
    if expanded > max(EXPANDED_BYTES, EXPANDED_RATIO * compressed):
        raise ValueError(
            f"it expands to over {EXPANDED_BYTES / 1e9:g} GB and over {EXPANDED_RATIO} times its "
            "size, which is the limit. If it is a table, save it without compression."
        )
    require_memory(2 * expanded, "unpacking and reading it", "Give a part of it.")


def check_archive(file: IO[bytes]) -> None:
    """Refuse a zip archive by the sizes that it lists, beyond which `zipfile` reads nothing."""
    with zipfile.ZipFile(file) as archive:
        check_expansion(sum(x.file_size for x in archive.infolist()), file.seek(0, 2))
    file.seek(0)

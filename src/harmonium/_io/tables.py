"""What the commands ask about the names of table files."""

from pathlib import Path

from harmonium._io.compression import suffixes
from harmonium._io.formats import by_name


def format_of(path: Path) -> str | None:
    form = by_name(path)
    return form.name if form and not form.refused else None


def is_array(path: Path) -> bool:
    form = by_name(path)
    return bool(form and not form.named_columns)


def is_table(path: Path) -> bool:
    suffix, packing = suffixes(path)
    # Columns and models are named like this too.
    return bool(packing or format_of(path)) and suffix + packing not in (".data", ".dat", ".tab")

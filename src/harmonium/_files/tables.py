"""What the commands ask about the names of table files."""

from pathlib import Path
from typing import Any

from harmonium._files import writing
from harmonium._files.compression import suffixes
from harmonium._files.formats import by_name
from harmonium._files.formats import source_of as source_of
from harmonium._files.writing import check_table_output as check_table_output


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


def write_table(path: Path | str, table: Any) -> None:
    writing.write_table(table, path)

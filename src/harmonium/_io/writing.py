"""Writing a table to a file, in the format that its name gives."""

from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from harmonium._data.table import table_of
from harmonium._errors import require_memory
from harmonium._io.atomic import check_writable
from harmonium._io.formats import USUAL, FilePath, Format, by_name


def check_table_output(path: FilePath, shape: tuple[int, int] = (0, 0)) -> Format:
    """Return the format for a path, or raise what `write_table` would, before any long work."""
    check_writable(path)
    form = by_name(Path(path))
    if not (form and form.write):
        raise ValueError(f"Cannot tell which format to write {path} in. End it in {USUAL}.")
    if form.check:
        form.check(Path(path), shape)
    return form


def write_table(table: Any, path: FilePath) -> None:
    """Write a table, whole or not at all.

    Text that a spreadsheet would run as a formula is written so that it stays text.

    Parameters
    ----------
    table : data frame, array, tensor or sparse matrix of shape (rows, columns)
    path : path
        Its ending gives the format: .csv, .tsv, .txt, .parquet, .xlsx, .npy, .npz, .sparse.npz,
        .mtx or .fasta. Any may be followed by .gz, .bz2, .xz, .zst or .zip. Arrays and Matrix
        Market files carry no names.

    Examples
    --------
    >>> import tempfile
    >>> import harmonium as hm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hm.write_table([[0, 1, 1], [1, 0, 1]], f"{folder}/rows.csv.gz")
    ...     hm.read_table(f"{folder}/rows.csv.gz").tolist()
    [[0, 1, 1], [1, 0, 1]]
    """
    if not isinstance(table, pd.DataFrame):
        table = table_of(pd.DataFrame(table) if isinstance(table, list | pd.Series) else table)
    form = check_table_output(path, table.shape)
    if sparse.issparse(table) and form.named_columns:
        size = table.shape[0] * table.shape[1] * table.dtype.itemsize
        require_memory(size, f"Writing {path}", "End its name in .npz, which keeps it sparse.")
        table = table.toarray()
    assert form.write
    form.write(table, Path(path))

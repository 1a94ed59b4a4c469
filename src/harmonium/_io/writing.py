"""Writing a table to a file, in the format that its name gives."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._data.sites import Sites
from harmonium._data.table import table_of
from harmonium._distributed.ranks import present
from harmonium._errors import require_memory
from harmonium._io.atomic import check_writable
from harmonium._io.compression import creating, suffixes
from harmonium._io.formats import USUAL, FilePath, Format, by_name
from harmonium._io.numbers import narrowed
from harmonium._models.base import Model


def check_table_output(
    path: FilePath, shape: tuple[int, int] = (0, 0), model: Model | None = None
) -> Format:
    """Return the format for a path, or raise what `write_table` would, before any long work."""
    check_writable(path)
    form = by_name(Path(path))
    if not (form and form.write):
        raise ValueError(f"Cannot tell which format to write {path} in. End it in {USUAL}.")
    if form.check:
        form.check(Path(path), shape)
    labels = (label for own in (model.labels if model else ()) for label in own or [""])
    if form.name == "alignment" and not all(isinstance(x, str) and len(x) == 1 for x in labels):
        raise ValueError(
            f"{path} is the name of an alignment, but the model's cells are not single letters. "
            "End it in .csv."
        )
    return form


def headed(frame: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return a frame in which the columns of a model's alignment have the labels of their sites."""
    if not (model.sites and (target := model.sites.target)):
        return frame
    labels = Sites(range(1, len(target.places) + 1), target).labels
    return frame.rename(columns={str(j): label for j, label in enumerate(labels, 1)})


def write_table(table: Any, path: FilePath, *, model: Model | None = None) -> None:
    """Write a table, whole or not at all.

    Text that a spreadsheet would run as a formula is written so that it stays text.

    Parameters
    ----------
    table : data frame, array, tensor or sparse matrix of shape (rows, columns)
        Or a dict of arrays, for a .npz file.
    path : path
        Its ending gives the format: .csv, .tsv, .txt, .parquet, .xlsx, .npy, .npz, .sparse.npz,
        .mtx or .fasta. Any may be followed by .gz, .bz2, .xz, .zst or .zip. Arrays and Matrix
        Market files carry no names.
    model : RBM, BM, DBM or DBN, optional
        The model that drew these rows. Its sites head the columns, sequences are named sample_1,
        sample_2… and whole numbers get the smallest type that holds them.

    Examples
    --------
    >>> import tempfile
    >>> import harmonium as hm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hm.write_table([[0, 1, 1], [1, 0, 1]], f"{folder}/rows.csv.gz")
    ...     hm.read_table(f"{folder}/rows.csv.gz").tolist()
    [[0, 1, 1], [1, 0, 1]]
    """
    if present().rank:  # of a command that ranks share
        return
    if isinstance(table, Mapping) and suffixes(Path(path))[0] == ".npz":
        with creating(Path(path)) as file:
            np.savez(file, **table)
        return
    if not isinstance(table, pd.DataFrame):
        table = table_of(pd.DataFrame(table) if isinstance(table, list | pd.Series) else table)
    form = check_table_output(path, table.shape)
    if sparse.issparse(table) and (form.named_columns or suffixes(Path(path))[0] == ".npy"):
        size = table.shape[0] * table.shape[1] * table.dtype.itemsize
        require_memory(size, f"Writing {path}", "End its name in .npz, which keeps it sparse.")
        table = table.toarray()
    if model and form.name == "alignment":
        table = pd.DataFrame(table).set_axis([f"sample_{i + 1}" for i in range(len(table))])
    elif model and isinstance(table, pd.DataFrame):
        table = headed(table, model)
    elif model and isinstance(table, np.ndarray):
        table = narrowed(table)
    assert form.write
    form.write(table, Path(path))

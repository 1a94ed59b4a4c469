"""The files that a command reads and writes. This needs pandas, so it is imported late."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import harmonium as hm
from harmonium._distributed.ranks import present
from harmonium._io.atomic import check_writable
from harmonium._io.compression import creating, suffixes
from harmonium._io.formats import Table, source_of
from harmonium._io.numbers import narrowed
from harmonium._io.reading import columns_for as columns_for
from harmonium._io.reading import read_column
from harmonium._io.tables import format_of, is_table
from harmonium._io.writing import check_table_output


def check_output(path: Path | None, *others: Path | str | None, table: bool = True) -> None:
    """Refuse, before any long work, an output that cannot be written or is one of the others."""
    if path is None or present().rank:  # only rank 0 writes
        return
    for other in (source_of(name)[0] for name in others if name is not None):
        both = path.exists() and other.exists()
        if path.samefile(other) if both else path.resolve() == other.resolve():
            raise ValueError(f"Writing {path} would replace {other}. Choose another name.")
    if table and format_of(path) == "alignment":
        raise ValueError(
            f"{path} is the name of an alignment, but this is a table. End it in .csv."
        )
    (check_table_output if table else check_writable)(path)


def check_rows_output(path: Path, model: Any, rows: int) -> None:
    """Refuse a format that cannot hold so many of a model's rows, or such cells."""
    if present().rank:
        return
    check_table_output(path, (rows, model.layers[0].n))
    check_letters(path, model)


def check_letters(path: Path, model: Any) -> None:
    labels = (label for column in model.schema.columns for label in column.labels or [""])
    if format_of(path) == "alignment" and not all(
        isinstance(x, str) and len(x) == 1 for x in labels
    ):
        raise ValueError(
            f"{path} is the name of an alignment, but the model's cells are not single letters. "
            "End it in .csv."
        )


def check_model_output(path: Path, *others: Path | str | None) -> None:
    check_output(path, *others, table=False)
    if is_table(path):
        raise ValueError(f"{path} is the name of a table. End a model's name in .safetensors.")


def check_archive(path: Path, *others: Path | None) -> None:
    if suffixes(path)[0] != ".npz":
        raise ValueError(f"{path} is to hold several arrays. End its name in .npz.")
    check_output(path, *others)


def is_model(loaded: object) -> bool:
    return isinstance(loaded, hm.RBM | hm.BM | hm.DBM | hm.DBN)


def load_model(path: Path, device: str | None = None) -> Any:
    """Return the RBM, BM, DBM or DBN in a file."""
    model = hm.load(path, device=device)
    if not is_model(model):
        raise ValueError(
            f"{path} is a fine-tuned network, which only predicts. Give the model that it came "
            "from, or use `harmonium predict`."
        )
    return model


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with creating(path) as file:
        np.savez(file, **arrays)


@dataclass(frozen=True)
class Reader:
    """Reads tables as the user's options say."""

    header: bool | None
    encoding: str | None
    sheet: str | None = None
    decimal: str | None = None

    def table(self, path: Path, model: Any = None, alphabet: str | None = None) -> Table:
        """Return the whole table, with a model's columns spelled as it has them."""
        return hm.read_table(path, model=model, alphabet=alphabet, **asdict(self))

    def rows(self, path: Path | None, model: Any) -> Any:
        """Return a model's columns of a table."""
        return None if path is None else columns_for(model, self.table(path, model), path)

    def column(self, source: str, rows: int) -> "pd.Series[Any]":
        return read_column(source, rows, encoding=self.encoding, decimal=self.decimal)


def compact(table: Any) -> Any:
    """Return a matrix in a small type, as the files of arrays will have it."""
    return narrowed(table) if isinstance(table, np.ndarray) else table


def under_names(values: Any, names: list[str], source: Table) -> Any:
    """Return a result for each row of a table: under a header and its rows' names if it had any."""
    if not isinstance(source, pd.DataFrame):
        return values
    return pd.DataFrame(values, index=source.index, columns=names)

"""The files that a command reads and writes. This needs pandas, so it is imported late."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import harmonium as hm
from harmonium._data.alphabets import alphabet_of
from harmonium._data.cells import by_name
from harmonium._files.alignments import is_alignment
from harmonium._files.atomic import check_writable, replacing
from harmonium._files.columns import narrowed
from harmonium._files.tables import (
    Contents,
    Table,
    check_table_output,
    is_table,
    read,
    read_column,
    source_of,
)
from harmonium._ranks import ALONE, Ranks, present


def check_output(path: Path | None, *others: Path | str | None, table: bool = True) -> None:
    """Refuse, before any long work, an output that cannot be written or is one of the others."""
    if path is None or present().rank:  # only rank 0 writes
        return
    for other in (source_of(name)[0] for name in others if name is not None):
        both = path.exists() and other.exists()
        if path.samefile(other) if both else path.resolve() == other.resolve():
            raise ValueError(f"Writing {path} would replace {other}. Choose another name.")
    if table and is_alignment(path):
        raise ValueError(
            f"{path} is the name of an alignment, but this is a table. End it in .csv."
        )
    (check_table_output if table else check_writable)(path)


def check_rows_output(path: Path, model: Any, rows: int) -> None:
    """Refuse a format that cannot hold so many of a model's rows, or such cells."""
    if present().rank:
        return
    check_table_output(path, (rows, model.layers[0].n))
    labels = (label for column in model._schema.columns for label in column.labels or [""])
    if is_alignment(path) and not all(isinstance(x, str) and len(x) == 1 for x in labels):
        raise ValueError(
            f"{path} is the name of an alignment, but the model's cells are not single letters. "
            "End it in .csv."
        )


def check_model_output(path: Path, *others: Path | str | None) -> None:
    check_output(path, *others, table=False)
    if is_table(path):
        raise ValueError(f"{path} is the name of a table. End a model's name in .safetensors.")


def check_archive(path: Path, *others: Path | None) -> None:
    if path.suffix.lower() != ".npz":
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
    with replacing(path) as temporary, temporary.open("wb") as file:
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
        return self.contents(path, model, alphabet).table

    def contents(
        self,
        path: Path,
        model: Any,
        alphabet: str | None = None,
        original: bool = False,
        ranks: Ranks = ALONE,
    ) -> Contents:
        if model is None:
            return read(path, alphabet=alphabet, ranks=ranks, **asdict(self))
        names, width = model.columns, model.layers[0].n
        alphabet = alphabet_of(model._schema.columns[0].labels)
        found = read(
            path,
            columns=names or width,
            alphabet=alphabet,
            original=original,
            ranks=ranks,
            **asdict(self),
        )
        if not is_alignment(path):
            return found
        if found.table.shape[1] != _sites(model):
            raise ValueError(
                f"{path} has {found.table.shape[1]:,} sites, but the model has {_sites(model):,}. "
                "Align its sequences to those that the model was trained on."
            )
        return found

    def rows(self, path: Path | None, model: Any) -> Any:
        """Return a model's columns of a table."""
        return None if path is None else columns_for(model, self.table(path, model), path)

    def column(self, source: str, rows: int) -> "pd.Series[Any]":
        return read_column(source, rows, encoding=self.encoding, decimal=self.decimal)


def _sites(model: Any) -> int:
    """Return the length of a model's alignment, of which it may have left out some sites."""
    numbers = [int(name) for name in model.columns or () if name.isdecimal()]
    return max([model.layers[0].n, *numbers])


def columns_for(model: Any, table: Table, path: Path) -> Any:
    """Return the columns of a table that a model has."""
    # A model that left out some columns of a table without names knows the rest by position.
    placed = model.columns and all(map(str.isdecimal, model.columns))
    if placed and isinstance(table, np.ndarray) and table.shape[1] > len(model.columns):
        table = pd.DataFrame(table, copy=False)
    if not isinstance(table, pd.DataFrame):
        return table
    frame, names = by_name(table, str(path), model.columns)
    # Positions become text, lest the next reader take 0, 1, 2… for no names.
    return frame.set_axis(pd.Index(names), axis=1) if names and names != (*frame,) else frame


def compact(table: Any) -> Any:
    """Return a matrix in a small type, as the files of arrays will have it."""
    return narrowed(table) if isinstance(table, np.ndarray) else table


def under_names(values: Any, names: list[str], source: Table) -> Any:
    """Return a result for each row of a table: under a header and its rows' names if it had any."""
    if not isinstance(source, pd.DataFrame):
        return values
    return pd.DataFrame(values, index=source.index, columns=names)

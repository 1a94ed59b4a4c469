"""The files that a command reads and writes. This needs pandas, so it is imported late."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import harmonium as hm
from harmonium._files.atomic import check_writable, replacing
from harmonium._files.delimited import listed
from harmonium._files.tables import (
    Table,
    check_table_output,
    read_table,
    source_of,
)


def check_output(path: Path | None, *others: Path | str | None, table: bool = True) -> None:
    """Refuse, before any long work, an output that cannot be written or is one of the others."""
    if path is None:
        return
    for other in (source_of(name)[0] for name in others if name is not None):
        both = path.exists() and other.exists()
        if path.samefile(other) if both else path.resolve() == other.resolve():
            raise ValueError(f"Writing {path} would replace {other}. Choose another name.")
    (check_table_output if table else check_writable)(path)


def check_archive(path: Path, *others: Path | None) -> None:
    if path.suffix.lower() != ".npz":
        raise ValueError(f"{path} is to hold several arrays. End its name in .npz.")
    check_output(path, *others)


def is_model(loaded: object) -> bool:
    return isinstance(loaded, hm.RBM | hm.BM | hm.DBM | hm.DBN)


def load_model(path: Path) -> Any:
    """Return the RBM, BM, DBM or DBN in a file."""
    model = hm.load(path)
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

    def table(
        self, path: Path, columns: Sequence[str] | int | None = None, text: Sequence[str] = ()
    ) -> Table:
        """Return the whole table, with the columns that no model needs as text."""
        return read_table(
            path, header=self.header, encoding=self.encoding, columns=columns, text=text
        )

    def rows(self, path: Path | None, model: Any) -> Any:
        """Return a model's columns of a table."""
        if path is None:
            return None
        return numbers(self.table(path, columns_of(model)), path)


def columns_of(model: Any) -> Sequence[str] | int:
    columns: Sequence[str] | int = model.columns or model.layers[0].n
    return columns


def numbers(table: Table, path: Path, expected: Sequence[str] = ()) -> Any:
    """Return a table without its text, and warn of any column that was not expected to go."""
    if not isinstance(table, pd.DataFrame):
        return table
    text = [name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"]
    if extra := [str(name) for name in text if name not in expected]:
        warnings.warn(
            f"{path}: columns not in the model were left out: {listed(extra)}.", stacklevel=2
        )
    return table.drop(columns=text) if text else table


def under_names(values: Any, names: Sequence[str], source: Table) -> Any:
    """Return a result for each row of a table: under a header and its rows' names if it had any."""
    if not isinstance(source, pd.DataFrame):
        return values
    return pd.DataFrame(values, index=source.index, columns=list(names))

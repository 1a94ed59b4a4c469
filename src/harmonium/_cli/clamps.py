"""What ``sample --given`` holds fixed: cells by name, or a table of them."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from harmonium._cli import columns, files
from harmonium._data.columns.spelling import is_missing, states_of
from harmonium._data.table import names_of, some
from harmonium._io.formats import source_of
from harmonium._io.numbers import readings


def file_in(flags: Sequence[str]) -> Path | None:
    # Path.exists would raise for text too long to be the name of a file.
    paths = [x for x in flags if "=" not in x or os.path.exists(source_of(x)[0])]  # noqa: PTH110
    if paths and len(flags) > 1:
        raise ValueError(
            f"--given {paths[0]} is not COLUMN=VALUE. Give either one file, or only such pairs."
        )
    return Path(paths[0]) if paths else None


def from_file(path: Path, model: Any, reader: files.Reader) -> Any:
    """Return a table's rows. The model's columns that it lacks are free."""
    table: Any = reader.table(path, model)
    names, known = {*(names_of(table) or ())}, {*(model.columns or ())}
    if not (names & known and known - names):
        return files.columns_for(model, table, path)
    if unknown := sorted(names - known):
        warnings.warn(
            f"{path}: the model has no columns {some(unknown)}, so they clamp nothing.",
            stacklevel=2,
        )
    return table.reindex(columns=model.columns)


def from_flags(flags: Sequence[str], model: Any, path: Path, decimal: str | None) -> pd.DataFrame:
    """Return the one row that some COLUMN=VALUE pairs describe."""
    titles = list(model.columns or map(str, range(model.layers[0].n)))
    row: list[Any] = [None] * len(titles)
    for flag in flags:
        # A name or a label may have an = in it too, as in age=>=65.
        cuts = [i for i, sign in enumerate(flag) if sign == "="]
        cut = next((i for i in cuts if columns.matches(flag[:i], titles)), cuts[0])
        place = columns.place(flag[:cut], titles, "--given", path)
        if row[place] is not None:
            raise ValueError(f"--given names {titles[place]!r} twice. Give it one value.")
        row[place] = _cell(flag, flag[cut + 1 :], model.schema.columns[place].labels, decimal)
    return pd.DataFrame([row], columns=model.columns).infer_objects()


def _cell(flag: str, text: str, labels: Any, decimal: str | None) -> Any:
    if labels:
        if (state := states_of([text], labels)[0]) is None:
            raise ValueError(
                f"--given {flag}: that label was not seen in training. Give one of "
                f"{some(labels, 12)}."
            )
        return labels[state]
    if is_missing(text):
        raise ValueError(f"--given {flag} gives no value. Leave out a column that is to be free.")
    found = [x for x in readings(text) if x is not None]
    if len({*found}) > 1 and "," in text and not decimal:
        raise ValueError(
            f"In --given {flag}, the comma could part decimals or thousands. Write the number "
            "without one, or give --decimal."
        )
    return found[-(decimal == "comma")] if found else text

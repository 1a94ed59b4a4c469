"""``hm.read_clamps``."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from harmonium._data.alphabets import GAP
from harmonium._data.columns.spelling import is_missing, states_of
from harmonium._data.table import names_of, some
from harmonium._errors import refusal, say
from harmonium._io.formats import FilePath
from harmonium._io.named_columns import matches, place
from harmonium._io.numbers import readings
from harmonium._io.reading import columns_for, read_table
from harmonium._models.base import Model


def read_clamps(model: Model, given: FilePath | Sequence[str], **reading: Any) -> Any:
    """Return the ``given`` of `sample` from a file, or from a list of COLUMN=VALUE texts.

    The model's columns that are not named are free. A site is named as in C33, 33 or col5.
    ``reading`` is as for `read_table`.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.read_clamps(hm.RBM(3, 2), ["0=1", "2=0"]).to_numpy().tolist()
    [[1.0, None, 0.0]]
    """
    if isinstance(given, str | os.PathLike):
        table: Any = read_table(given, model=model, **reading)
        names, known = {*(names_of(table) or ())}, {*(model.columns or ())}
        if not (names & known and known - names):
            return columns_for(model.schema, table, given)
        if unknown := sorted(names - known):
            idle = f"{given}: the model has no columns {some(unknown)}, so they clamp nothing."
            warnings.warn(idle, stacklevel=2)
        return table.reindex(columns=model.columns)
    titles, sites = list(model.columns or map(str, range(model.layers[0].n))), model.sites
    row: list[Any] = [None] * len(titles)
    for pair in given:
        # A name or a label may have an = in it too, as in age=>=65.
        cuts = [i for i, sign in enumerate(pair) if sign == "="] or [len(pair)]
        cut = next((i for i in cuts if matches(pair[:i], titles)), cuts[0])
        j, text = place(pair[:cut], titles, "given", "The model", sites), pair[cut + 1 :]
        if row[j] is not None:
            name = sites.labels[j] if sites else repr(titles[j])
            raise refusal(say("{given} names {} twice.", name), "Give it one value.")
        where, labels = say("{given} {}", pair), model.schema.columns[j].labels
        if not labels:
            row[j] = _number(where, text, reading.get("decimal"))
        elif (
            state := states_of([GAP if sites and text == "gap" else text], labels)[0]
        ) is not None:
            row[j] = labels[state]
        elif sites:
            letters = "".join(map(str, labels))
            raise refusal(where + f": that is none of the site's letters, {letters}.")
        else:
            remedy = f"Give one of {some(labels, 12)}."
            raise refusal(where + ": that label was not seen in training.", remedy)
    return pd.DataFrame([row], columns=model.columns).infer_objects()


def _number(where: str, text: str, decimal: str | None) -> Any:
    if is_missing(text):
        raise refusal(where + " gives no value.", "Leave out a column that is to be free.")
    found = [x for x in readings(text) if x is not None]
    if len({*found}) > 1 and "," in text and not decimal:
        raise refusal(
            say("In {}, the comma could part decimals or thousands.", where),
            say("Write the number without one, or give {decimal}."),
        )
    return found[-(decimal == "comma")] if found else text

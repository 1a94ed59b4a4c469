"""The kinds of a table's columns: as options ask for them, and as a model has them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harmonium._cli import columns
from harmonium._data.schema import Schema
from harmonium._data.table import some
from harmonium._data.units_for import KINDS, TableUnits
from harmonium._units.description import spelled, spellings


def asked(
    flags: Sequence[str], aside: dict[str, list[str]], table: Any, path: Path
) -> dict[str, str]:
    """Return the kinds that --kind gives, after leaving out the columns that other options name."""
    titles, for_all, for_one = columns.titles(table), {}, {}
    for flag in flags:
        name, sign, kind = flag.rpartition("=")
        if (kind := kind.strip().lower()) not in KINDS:
            raise ValueError(
                f"--kind must be COLUMN=KIND, or a KIND for all columns, not {flag!r}. "
                f"The kinds are {', '.join(KINDS)}."
            )
        if sign:
            for_one[titles[columns.place(name, titles, "--kind", path)]] = kind
        else:
            for_all = dict.fromkeys(titles, kind)
    left_out = {
        titles[columns.place(name, titles, flag, path)]: "ignore"
        for flag, names in aside.items()
        for name in names
    }
    return for_all | left_out | for_one


def hidden_layers(sizes: Sequence[int], flag: str | None) -> list[Any]:
    """Return layers of the kinds that --hidden-kind gives."""
    kinds = (flag or "binary").lower().replace(" ", "").split(",")
    if len(kinds) not in (1, len(sizes)):
        raise ValueError(
            f"--hidden-kind lists {len(kinds)} kinds for {len(sizes)} hidden "
            f"layer{'s' * (len(sizes) != 1)}. Give one for all, or one for each."
        )
    layers = []
    for size, text in zip(sizes, kinds * len(sizes), strict=False):
        if (units := spelled(text, size)) is None:
            *most, last = spellings()
            raise ValueError(f"--hidden-kind must be {', '.join(most)} or {last}, not {text!r}.")
        layers.append(units)
    return layers


def of_layer(units: Any) -> str:
    return " and ".join(dict.fromkeys(str(block.name) for block in units.blocks))


def of_columns(schema: Schema) -> list[dict[str, Any]]:
    """Return each column's kind, with its labels or whether it holds whole numbers."""
    return [
        {"kind": site.name, "labels": column.labels or site.levels}
        if site.is_finite
        else {"kind": site.name, "whole": column.whole}
        for site, column in zip(schema.units.sites, schema.columns, strict=True)
    ]


def listing(schema: Schema) -> str:
    """Return a model's columns, as `hm.units_for` prints those of a table."""
    units = TableUnits()
    units.left_out = {}
    readings = (
        x["kind"] + (f": {some(x['labels'])}" if "labels" in x else ": whole numbers" * x["whole"])
        for x in of_columns(schema)
    )
    units.readings = list(
        zip(schema.names or map(str, range(schema.units.n)), readings, strict=True)
    )
    return str(units)

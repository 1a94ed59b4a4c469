"""The sites of an alignment, as options name them and as the commands show them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from harmonium._data.alphabets import GAP
from harmonium._data.columns.spelling import states_of
from harmonium._data.sites import Sites, ranges, sites_in, with_target
from harmonium._data.target_sequence import TargetSequence, target_of
from harmonium._data.units_for import TableUnits
from harmonium._errors import message_of
from harmonium._io.alignments import read_sequence
from harmonium._models.base import Model


def renumber(model: Model, target: TargetSequence | None) -> None:
    bottom = model.machines[0]
    bottom.schema = with_target(replace(bottom.schema, target=None), target)


def adopt(model: Model, table: Any) -> None:
    """Give a model that has no target that of its alignment."""
    renumber(model, model.schema.target or target_of(table))


def of_training(table: Any, path: Path, name: str | None, model: Any) -> Sites | None:
    """Give an alignment and its model one target: the named one, the model's, or the first."""
    if not target_of(table):
        return None
    stored = model.schema.target if model else None
    if target := stored if name is None else read_sequence(path, name):
        table.attrs["target"] = asdict(target)
    if model:
        renumber(model, target_of(table))
    return sites_in(table)


def facts(table: Any, sites: Sites | None) -> dict[str, str | None]:
    """Say how an alignment is numbered, and what was dropped from it."""
    if not (sites and sites.target):
        return {}
    each = zip(sites.target.numbers, sites.target.aligned, strict=True)
    lost = ranges(number for number, sign in each if sign.islower() and number is not None)
    return {
        "Target": sites.summary(),
        "Dropped": table.attrs.get("dropped") or None,
        "No site for": f"the target's residues {lost}" if lost else None,
    }


def listing(units: TableUnits, sites: Sites | None) -> str:
    """Return how the columns were read, under the names of their sites."""
    if sites:
        labels, units = dict(zip(map(str, sites.columns), sites.labels, strict=True)), copy(units)
        units.readings = [(labels[name], reading) for name, reading in units.readings]
        units.left_out = {labels[name]: reason for name, reason in units.left_out.items()}
    return str(units)


def _place(name: str, sites: Sites, flag: str) -> int:
    try:
        return sites.place(name)
    except ValueError as error:
        raise ValueError(f"{flag}: " + message_of(error)) from None


def column(name: str, sites: Sites, flag: str) -> str:
    """Return the frame's name for the site that an option names."""
    return str(sites.columns[_place(name, sites, flag)])


def kind(flag: str, sites: Sites) -> str:
    name, sign, rest = flag.rpartition("=")
    return f"{column(name, sites, '--kind')}={rest}" if sign else flag


def given(flags: Sequence[str], sites: Sites, model: Model) -> tuple[pd.DataFrame, str]:
    """Return the row that some SITE=LETTER pairs describe, and what they were taken to mean."""
    row: list[Any] = [None] * len(sites.columns)
    for flag in flags:
        name, _, text = flag.partition("=")
        place = _place(name, sites, "--given")
        letters = model.schema.columns[place].labels or ()
        if row[place] is not None:
            raise ValueError(f"--given names {sites.labels[place]} twice. Give it one value.")
        if (state := states_of([GAP if text == "gap" else text], letters)[0]) is None:
            known = "".join(map(str, letters))
            raise ValueError(f"--given {flag}: that is none of the site's letters, {known}.")
        row[place] = letters[state]
    held = (f"{label} = {x}" for label, x in zip(sites.labels, row, strict=True) if x is not None)
    return pd.DataFrame([row], columns=model.columns), ", ".join(held)


def table(
    sites: Sites, letters: str | None = None, record: TargetSequence | None = None
) -> pd.DataFrame:
    """Describe each site, and the ``letters`` of a sequence there if it is not the target."""
    cells: dict[str, Any] = {}
    if sites.numbered:
        cells["site"] = pd.array(sites.numbers, "Int64")
    if sites.target:
        cells["wild_type"] = sites.letters
    cells["column"] = sites.columns
    own = list((letters or "").upper().translate(str.maketrans(".~_", GAP * 3)))
    if own and own != sites.letters:
        if record and max(sites.columns) <= len(record.places):
            theirs = Sites(sites.columns, record)
            if theirs.numbered and theirs.letters == own:
                cells["sequence_site"] = pd.array(theirs.numbers, "Int64")
        cells["sequence_letter"] = own
    # A spreadsheet could take a bare - for the start of a formula.
    return pd.DataFrame(cells).replace(GAP, "gap")

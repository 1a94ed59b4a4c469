"""``hm.contact_table`` and ``hm.mutation_table``."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from harmonium._data.alphabets import GAP
from harmonium._data.sites import Sites, sites_of, with_target
from harmonium._data.target_sequence import TargetSequence
from harmonium._errors import refusal, rewording, say, whole
from harmonium._io.alignments import read_sequence
from harmonium._io.formats import FilePath
from harmonium._io.reading import is_table
from harmonium._models.base import Model
from harmonium._verbs.contacts import contacts, pairs_apart
from harmonium._verbs.mutations import aligned, mutations


def contact_table(model: Model, *, separation: int = 5, gaps: bool = False) -> pd.DataFrame:
    """Return the pairs at least ``separation`` residues apart, the highest of `contacts` first.

    The sites of an alignment come with their residue numbers, target letters and columns.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.contact_table(hm.BM(hm.Categorical(6, 3))).to_dict("records")
    [{'site_1': 1, 'site_2': 6, 'score': 0.0}]
    """
    scores = contacts(model, gaps=gaps)
    i, j = pairs_apart(model.schema, whole("separation", separation))
    if not len(i):
        count = f"{len(scores):,} site{'s' * (len(scores) != 1)}"
        problem = say("{model:The model} has {}, so no two are {} apart.", count, separation)
        raise refusal(problem, say("Lower {separation}."))
    each = pd.DataFrame({"site": model.columns or range(1, len(scores) + 1)})
    each = _described(sites) if (sites := model.sites) else each
    pairs = pd.DataFrame({f"{x}_{n}": each[x].array[k] for x in each for n, k in ((1, i), (2, j))})
    pairs.insert(2, "score", scores[i, j])
    return pairs.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def mutation_table(
    model: Model, sequence: FilePath | None = None, *, name: str | None = None
) -> pd.DataFrame:
    """Return `mutations` as a table to write, in which the first columns describe the sites.

    ``sequence`` is letters or an alignment file, of which ``name`` picks one: by default the
    model's target, or else the first. ``attrs`` says which "Sequence" and "Target" were used.

    Examples
    --------
    >>> import harmonium as hm, pandas as pd
    >>> model = hm.BM(hm.units_for(pd.DataFrame({"first": [*"ACG"]})))
    >>> hm.mutation_table(model, "C").columns.tolist()
    ['site', 'A', 'C', 'G']
    """
    schema, record, letters = model.schema, None, None if sequence is None else str(sequence)
    if letters and _is_file(letters):
        record = read_sequence(path := Path(letters), name, getattr(schema.target, "name", None))
        if not schema.target:
            schema = with_target(schema, record if name is None else read_sequence(path, None))
        name, letters = record.name, record.aligned
    elif name is not None:
        raise refusal(say("{name} is for a {sequence} that is a file."), "Leave it out.")
    called = f"{sequence}: sequence {name!r}" if record else None
    with rewording(lambda term: called if term.name == "sequence" else None):
        table = mutations(model, letters).rename(columns={GAP: "gap"}).reset_index()
    facts: dict[Any, Any] = {"Sequence": name}
    if sites := sites_of(schema):
        described = _described(sites, letters and aligned(letters, schema.units.n, sites), record)
        table = pd.concat([described, table.drop(columns="site")], axis=1)
        facts["Target"] = sites.summary()
        if sites.target and "sequence_letter" in described:
            facts["Sequence"] = (
                f"{name or 'as typed'}, which is not the target: the changes are from the letters "
                "under sequence_letter"
            )
    table.attrs = facts
    return table


def _is_file(text: str) -> bool:
    typed = re.fullmatch(r"[A-Za-z\s*?~.-]+", text) and not is_table(Path(text))
    # Path.is_file would raise for letters too many to be the name of a file.
    return not typed or os.path.isfile(text)  # noqa: PTH113


def _described(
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

"""``harmonium mutations``."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Argument

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, naming, show
from harmonium._cli.options import file, option, refuse


def mutations(
    model: options.Model,
    output: Annotated[Path, file("The table to write, such as a .csv file.", "--output", "-o")],
    sequence: Annotated[
        str | None,
        Argument(
            metavar="[SEQUENCE]",
            help="An alignment file, or the letters. By default the model's target.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        option("Which sequence of the file. By default the target, or the first.", metavar="TEXT"),
    ] = None,
    device: options.Device = "cpu",
) -> None:
    """Write the energy change of every single mutation. Positive means less likely."""
    import pandas as pd

    from harmonium._cli import files, sites
    from harmonium._data.sites import sites_of, with_target
    from harmonium._io.alignments import read_sequence
    from harmonium._io.tables import is_array
    from harmonium._verbs.mutations import aligned

    path = _file_in(sequence)
    if is_array(output):
        raise ValueError(f"{output} cannot hold the names of sites and letters. End it in .csv.")
    files.check_output(output, model, path)
    machine = files.load_model(model, device)
    schema, record = machine.schema, None
    if path:
        record = read_sequence(path, name, schema.target and schema.target.name)
        if not schema.target:
            schema = with_target(schema, record if name is None else read_sequence(path, None))
        name, sequence = record.name, record.aligned
    else:
        refuse("is for a SEQUENCE that is a file", name=name)
    with naming(sequence=path and f"{path}: sequence {name!r}"):
        changes = hm.mutations(machine, sequence)
    # A spreadsheet could take a bare - for the start of a formula.
    table = changes.rename(columns={"-": "gap"}).reset_index()
    facts = {"Sequence": name}
    if found := sites_of(schema):
        letters = aligned(sequence, schema.units.n, found) if sequence else None
        described = sites.table(found, letters, record)
        table = pd.concat([described, table.drop(columns="site")], axis=1)
        facts["Target"] = found.summary()
        if found.target and "sequence_letter" in described:
            facts["Sequence"] = (
                f"{name or 'as typed'}, which is not the target: the changes are from the letters "
                "under sequence_letter"
            )
    hm.write_table(table, output)
    written = f"{output}: {counted(len(changes), 'site')}, with a column for each letter"
    show({**facts, "Written to": written})


def _file_in(sequence: str | None) -> Path | None:
    from harmonium._io.alignments import is_alignment
    from harmonium._io.tables import is_table

    if sequence is None:
        return None
    path = Path(sequence)
    typed = re.fullmatch(r"[A-Za-z\s*?~.-]+", sequence) and not (
        is_alignment(path) or is_table(path)
    )
    # Path.is_file would raise for letters too many to be the name of a file.
    return None if typed and not os.path.isfile(sequence) else path  # noqa: PTH113

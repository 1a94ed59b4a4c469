"""``harmonium mutations``."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, naming, show
from harmonium._cli.options import file, option, refuse


def mutations(
    model: options.Model,
    sequence: Annotated[
        str, Argument(metavar="SEQUENCE", help="An alignment file, or the aligned letters.")
    ],
    output: Annotated[Path, file("The table to write, such as a .csv file.", "--output", "-o")],
    name: Annotated[
        str | None, option("Which sequence of the file. By default the first.", metavar="TEXT")
    ] = None,
    device: options.Device = "cpu",
) -> None:
    """Write the energy change of every single mutation. Positive means less likely."""
    from harmonium._cli import files
    from harmonium._files.tables import is_array, write_table

    # Path.is_file would raise for letters too many to be the name of a file.
    typed = re.fullmatch(r"[A-Za-z\s*?~-]+|[A-Z\s*?~.-]+", sequence)
    path = None if typed and not os.path.isfile(sequence) else Path(sequence)  # noqa: PTH113
    if is_array(output):
        raise ValueError(f"{output} cannot hold the names of sites and letters. End it in .csv.")
    files.check_output(output, model, path)
    machine = files.load_model(model, device)
    if path:
        name, sequence = _chosen(path, name, machine)
    else:
        refuse("is for a SEQUENCE that is a file", name=name)
    with naming(sequence=path and f"{path}: sequence {name!r}"):
        changes = hm.mutations(machine, sequence)
    # A spreadsheet could take a bare - for the start of a formula.
    write_table(output, changes.rename(columns={"-": "gap"}).reset_index())
    sites = counted(len(changes), "site")
    show({"Sequence": name, "Written to": f"{output}: {sites}, with a column for each letter"})


def _chosen(path: Path, name: str | None, model: Any) -> tuple[str, str]:
    """Return the name and the letters of one sequence in a file."""
    from harmonium._data.alphabets import alphabet_of, spelled
    from harmonium._models.dbn import machines

    X = hm.read_alignment(path, alphabet_of(machines(model)[0]._schema.columns[0].labels))
    rows = [0]
    if name is not None:
        rows = [row for row, title in enumerate(X.index) if title == name] or [
            row for row, title in enumerate(X.index) if title.split()[:1] == [name]
        ]
    found = set(spelled(X.iloc[rows])) if rows else set()
    if len(found) != 1:
        raise ValueError(
            f"{path} has {len(rows) or 'no'} sequences named {name!r}. Give --name a name that "
            f"comes once, as the file has it; its first is {X.index[0]!r}."
        )
    return X.index[rows[0]], found.pop()

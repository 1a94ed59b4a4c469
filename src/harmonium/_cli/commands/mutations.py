"""``harmonium mutations``."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import counted, show
from harmonium._cli.options import file, option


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
    if not hm.check_output(output, model, sequence).keeps_names:
        raise ValueError(f"{output} cannot hold the names of sites and letters. End it in .csv.")
    table = hm.mutation_table(files.load_model(model, device), sequence, name=name)
    facts, table.attrs = {str(label): fact for label, fact in table.attrs.items()}, {}
    hm.write_table(table, output)
    written = f"{output}: {counted(len(table), 'site')}, with a column for each letter"
    show({**facts, "Written to": written})

"""``harmonium contacts``."""

from pathlib import Path
from typing import Annotated

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import counted, naming, show
from harmonium._cli.options import count, file, option


def contacts(
    model: options.Model,
    output: options.TableOutput,
    separation: Annotated[int, count("List the pairs at least this many residues apart.")] = 5,
    gaps: Annotated[bool, option("Count the couplings of gaps too.", "--gaps")] = False,
    alignment: Annotated[
        Path | None, file("Numbers the sites by its first sequence, if the model has no target.")
    ] = None,
) -> None:
    """Rank the pairs of sites of a Potts model by their contact score."""
    keeps_names = hm.check_output(output, model, alignment).keeps_names
    machine = files.load_model(model)
    if alignment:
        if machine.sites and machine.sites.target:
            options.refuse("is for a model that stores no target", alignment=alignment)
        if sites := hm.Dataset(alignment, machine).sites:
            machine.sites = sites
    with naming(model=model):
        pairs = hm.contact_table(machine, separation=separation, gaps=gaps)
    if not keeps_names and machine.sites:
        pairs = pairs.iloc[:, :3].astype(float)
    elif not keeps_names and machine.columns:
        places = {name: j for j, name in enumerate(machine.columns, 1)}
        pairs = pairs.assign(site_1=pairs["site_1"].map(places), site_2=pairs["site_2"].map(places))
    hm.write_table(pairs, output)
    written = f"{output}: {counted(len(pairs), 'pair')}, the likeliest contacts first"
    show({"Target": machine.sites and machine.sites.summary(), "Written to": written})

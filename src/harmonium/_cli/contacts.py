"""``harmonium contacts``."""

from pathlib import Path
from typing import Annotated

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, show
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
    import pandas as pd

    from harmonium._cli import files, sites
    from harmonium._data.sites import sites_of
    from harmonium._io.tables import is_array
    from harmonium._verbs.contacts import pairs_apart

    files.check_output(output, model, alignment)
    machine = files.load_model(model)
    scores = hm.contacts(machine, gaps=gaps)
    if alignment:
        if machine.schema.target:
            options.refuse("is for a model that stores no target", alignment=alignment)
        sites.adopt(machine, files.Reader(None, None).table(alignment, machine))
    i, j = pairs_apart(machine.schema, separation)
    if not len(i):
        raise ValueError(
            f"{model} has {counted(len(scores), 'site')}, so no two are {separation} apart. "
            "Lower --separation."
        )
    found = sites_of(machine.schema)
    each = pd.DataFrame({"site": machine.columns or range(1, len(scores) + 1)})
    each = sites.table(found) if found else each
    both = {f"{name}_{n}": each[name].array[k] for name in each for n, k in ((1, i), (2, j))}
    pairs = pd.DataFrame(both)
    pairs.insert(2, "score", scores[i, j])
    if is_array(output):  # which holds only numbers
        pairs = (
            pairs.iloc[:, :3].astype(float) if found else pairs.assign(site_1=i + 1, site_2=j + 1)
        )
    hm.write_table(
        pairs.sort_values("score", ascending=False, kind="stable", ignore_index=True), output
    )
    written = f"{output}: {counted(len(pairs), 'pair')}, the likeliest contacts first"
    show({"Target": found and found.summary(), "Written to": written})

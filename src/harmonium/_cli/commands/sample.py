"""``harmonium sample``."""

from pathlib import Path
from typing import Annotated

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import counted, naming, show
from harmonium._cli.options import chosen, count, file, option
from harmonium._errors import require_memory


def sample(
    *,
    model: options.Model,
    output: options.RowsOutput,
    n: Annotated[
        int | None, count("Chains. By default 100, or one for each row that is given.", "-n")
    ] = None,
    given: Annotated[
        list[str] | None,
        option(
            "A cell to clamp, as in party=democrat or C33=A; may be repeated. Or a table of one "
            "row or N, with NA in the free cells.",
            metavar="COLUMN=VALUE|FILE",
        ),
    ] = None,
    start: Annotated[Path | None, file("Where the chains start: one row, or N.")] = None,
    chains: options.Chains,
    every: Annotated[
        int | None,
        count("Write the chains' rows after each N of the --sweeps, in turn."),
    ] = None,
    reading: options.Reading,
) -> None:
    """Draw rows from a model, each from a chain of its own."""
    import numpy as np

    pairs, sweeps = given or [], chains.sweeps or 0
    paths = [x for x in pairs if "=" not in x or files.is_file(x)]
    if paths and len(pairs) > 1:
        raise ValueError(
            f"--given {paths[0]} is not COLUMN=VALUE. Give either one file, or only such pairs."
        )
    hm.check_output(output, model, start, *paths, holds="anything")
    if every and sweeps < every:
        raise ValueError(f"--every {every} needs --sweeps, of {every} or more.")
    machine = files.load_model(model, chains.device)
    tables = chosen(start=files.rows(start, machine, reading))
    held = None
    if given:
        tables["given"] = hm.read_clamps(machine, paths[0] if paths else pairs, **vars(reading))
        if machine.sites and not paths:
            row = tables["given"].set_axis(machine.sites.labels, axis=1).iloc[0].dropna()
            held = ", ".join(f"{site} = {letter}" for site, letter in row.items())
    n = n or max((x.shape[0] for x in tables.values() if x.shape[0] > 1), default=100)
    rows = n * (sweeps // every if every else 1)
    hm.check_output(output, holds=(machine, rows))
    with naming(given=paths[0] if paths else "--given", start=start):
        if every:
            size = 16 * rows * machine.layers[0].n
            require_memory(size, "The trajectory", "Give a larger --every, or a smaller -n.")
            steps = hm.trajectory(machine, n, every=every, **tables, **chains.settings)
            X = machine.labelled(np.concatenate([states[0] for states in steps]))
        else:
            X = hm.sample(machine, n, **tables, **chains.settings)
    hm.write_table(X, output, model=machine)
    written = f"{output}: {counted(rows, 'row')}"
    show({"Given": held, "Swap rates": chains.swap_rates, "Written to": written})

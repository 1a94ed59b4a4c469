"""``harmonium sample``."""

from pathlib import Path
from typing import Annotated, Any

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, naming, show, swap_rates
from harmonium._cli.options import count, file, sampler_for


def sample(
    model: options.Model,
    output: options.TableOutput,
    n: Annotated[
        int | None, count("Chains. By default 100, or one for each row that is given.", "-n")
    ] = None,
    given: Annotated[
        Path | None, file("Cells to clamp, with NA in the free ones: one row, or N.")
    ] = None,
    start: Annotated[Path | None, file("Where the chains start: one row, or N.")] = None,
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    sweeps: options.Sweeps = None,
    every: Annotated[
        int | None,
        count("Write the chains' rows after each N of the --sweeps, in turn."),
    ] = None,
    sampler: options.Sampler = None,
    temperatures: options.Temperatures = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
) -> None:
    """Draw rows from a model, each from a chain of its own."""
    import numpy as np
    import pandas as pd

    from harmonium._cli import files
    from harmonium._errors import require_memory
    from harmonium._files.delimited import narrowed
    from harmonium._files.tables import write_table

    files.check_output(output, model, given, start)
    if every and (sweeps or 0) < every:
        raise ValueError(f"--every {every} needs --sweeps, of {every} or more.")
    machine, reader = files.load_model(model), files.Reader(header, encoding)
    tables = {"given": reader.rows(given, machine), "start": reader.rows(start, machine)}
    lengths = [table.shape[0] for table in tables.values() if table is not None]
    n = n or max((length for length in lengths if length > 1), default=100)
    walk = sampler_for(sampler, temperatures)
    settings: dict[str, Any] = {"sampler": walk, "seed": seed, "backend": backend, **tables}
    with naming(given=given, start=start):
        if every and sweeps:
            size = 8 * (sweeps // every) * n * machine.layers[0].n
            require_memory(size, "The trajectory", "Give a larger --every, or a smaller -n.")
            path = hm.trajectory(machine, n, sweeps=sweeps, every=every, **settings)
            X = np.concatenate([narrowed(states[0]) for states in path])
        else:
            X = narrowed(np.asarray(hm.sample(machine, n, sweeps=sweeps, **settings)))
    write_table(output, pd.DataFrame(X, columns=machine.columns) if machine.columns else X)
    show({"Swap rates": swap_rates(walk), "Written to": f"{output}: {counted(len(X), 'row')}"})

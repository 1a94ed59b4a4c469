"""``harmonium sample``."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, naming, show, swap_rates
from harmonium._cli.options import count, file, option, sampler_for


def sample(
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
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    device: options.Device = "cpu",
    sweeps: options.Sweeps = None,
    every: Annotated[
        int | None,
        count("Write the chains' rows after each N of the --sweeps, in turn."),
    ] = None,
    sampler: options.Sampler = None,
    temperatures: options.Temperatures = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Draw rows from a model, each from a chain of its own."""
    import pandas as pd

    from harmonium._cli import clamps, files, sites
    from harmonium._data.sites import sites_of
    from harmonium._distributed.ranks import present
    from harmonium._errors import require_memory
    from harmonium._io.tables import format_of

    given_file = clamps.file_in(given or [])
    files.check_output(output, model, given_file, start, table=False)
    if every and (sweeps or 0) < every:
        raise ValueError(f"--every {every} needs --sweeps, of {every} or more.")
    if every and present().rank:  # a trajectory is not shared
        return
    machine, reader = (
        files.load_model(model, device),
        files.Reader(header, encoding, sheet, decimal),
    )
    tables = {"given": None, "start": reader.rows(start, machine)}
    found, held = sites_of(machine.schema), None
    if given_file:
        tables["given"] = clamps.from_file(given_file, machine, reader)
    elif given and found:
        tables["given"], held = sites.given(given, found, machine)
    elif given:
        tables["given"] = clamps.from_flags(given, machine, model, decimal)
    lengths = [table.shape[0] for table in tables.values() if table is not None]
    n = n or max((length for length in lengths if length > 1), default=100)
    rows = n * (sweeps // every if every and sweeps else 1)
    files.check_rows_output(output, machine, rows)
    walk = sampler_for(sampler, temperatures)
    settings: dict[str, Any] = {"sampler": walk, "seed": seed, "backend": backend, **tables}
    with naming(given=given_file or "--given", start=start):
        if every and sweeps:
            size = 16 * rows * machine.layers[0].n
            require_memory(size, "The trajectory", "Give a larger --every, or a smaller -n.")
            X = _labelled(
                hm.trajectory(machine, n, sweeps=sweeps, every=every, **settings), machine
            )
        else:
            X = hm.sample(machine, n, sweeps=sweeps, **settings)
    if present().rank:
        return
    if format_of(output) == "alignment":
        X.index = pd.Index([f"sample_{row + 1}" for row in range(rows)])
    elif found and found.target:
        X.columns = pd.Index(found.labels)
    hm.write_table(files.compact(X), output)
    written = f"{output}: {counted(rows, 'row')}"
    show({"Given": held, "Swap rates": swap_rates(walk), "Written to": written})


def _labelled(trajectory: Iterable[list[Any]], model: Any) -> Any:
    """Return the visible rows of a trajectory as `hm.sample` would: its words come as codes."""
    import numpy as np
    import torch

    from harmonium._data.results import as_table

    schema = model.schema
    coding = tuple(
        column
        if any(isinstance(x, str) for x in column.labels or ())
        else replace(column, labels=None)
        for column in schema.columns
    )
    values = torch.from_numpy(np.concatenate([states[0] for states in trajectory]))
    return as_table(values, replace(schema, coding=coding))

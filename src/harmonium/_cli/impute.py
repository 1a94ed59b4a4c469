"""``harmonium impute``."""

from typing import Annotated, Literal

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, naming, show, swap_rates
from harmonium._cli.options import chosen, count, option, refuse, sampler_for


def impute(
    model: options.Model,
    data: options.Data,
    output: options.TableOutput,
    fill: Annotated[
        Literal["mode", "probability", "draws"],
        option(
            "Each cell's likelier value, its probability of being 1, or joint draws: several "
            "completed tables, one below another."
        ),
    ] = "mode",
    draws: Annotated[int | None, count("How many tables --fill draws gives: 5.")] = None,
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    sweeps: options.Sweeps = None,
    sampler: options.Sampler = None,
    temperatures: options.Temperatures = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
) -> None:
    """Fill in a table's missing cells, given the rest of their rows."""
    import numpy as np
    import pandas as pd
    from scipy import sparse

    from harmonium._cli import files
    from harmonium._files.delimited import narrowed
    from harmonium._files.tables import is_array, write_table

    files.check_output(output, model, data)
    if fill != "draws":
        refuse("is for --fill draws", draws=draws)
    machine, walk = files.load_model(model), sampler_for(sampler, temperatures)
    table = files.Reader(header, encoding).table(data, files.columns_of(machine))
    if isinstance(table, pd.DataFrame) and machine.columns and is_array(output):
        table = table[list(machine.columns)]  # without names, only the model's order has a meaning
    settings = chosen(draws=draws, sweeps=sweeps, sampler=walk, seed=seed, backend=backend)
    with naming(X=data):
        filled = hm.impute(machine, table, output=fill, **settings)
    tables = filled if fill == "draws" else [filled]
    if isinstance(table, pd.DataFrame) and not is_array(output):
        gaps = int(table.isna().to_numpy().sum())
        write_table(output, pd.concat(tables, ignore_index=isinstance(table.index, pd.RangeIndex)))
    else:
        gaps = int(
            np.isnan(sparse.csr_array(table).data if sparse.issparse(table) else table).sum().sum()
        )
        write_table(output, narrowed(np.concatenate(tables)))
    each = f", in each of {counted(len(tables), 'table')}" if fill == "draws" else ""
    written = f"{output}: {counted(gaps, 'cell')} filled in{each}"
    show({"Swap rates": swap_rates(walk), "Written to": written})

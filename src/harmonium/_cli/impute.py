"""``harmonium impute``."""

from typing import Annotated, Literal

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, naming, show, swap_rates
from harmonium._cli.options import chosen, count, option, refuse, sampler_for


def impute(
    model: options.Model,
    data: options.Data,
    output: options.RowsOutput,
    fill: Annotated[
        Literal["mode", "probability", "draws"],
        option(
            "Each cell's likeliest value or its mean, the probability of the second of two labels, "
            "or joint draws: several completed tables, one below another."
        ),
    ] = "mode",
    draws: Annotated[int | None, count("How many tables --fill draws gives: 5.")] = None,
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    device: options.Device = "cpu",
    sweeps: options.Sweeps = None,
    sampler: options.Sampler = None,
    temperatures: options.Temperatures = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Fill in a table's missing cells, given the rest of their rows."""
    from harmonium._cli import files

    files.check_output(output, model, data, table=False)
    if fill != "draws":
        refuse("is for --fill draws", draws=draws)
    machine, walk = files.load_model(model, device), sampler_for(sampler, temperatures)
    settings = chosen(draws=draws, sweeps=sweeps, sampler=walk, seed=seed, backend=backend)
    reading = chosen(header=header, encoding=encoding, sheet=sheet, decimal=decimal)
    files.check_letters(output, machine)
    with naming(X=data):
        cells = hm.impute_file(machine, data, output, output=fill, **reading, **settings)
    each = f", in each of {counted(draws or 5, 'table')}" if fill == "draws" else ""
    written = f"{output}: {counted(cells, 'cell')} filled in{each}"
    show({"Swap rates": swap_rates(walk), "Written to": written})

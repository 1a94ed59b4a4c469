"""``harmonium impute``."""

from typing import Annotated, Literal

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import counted, naming, show
from harmonium._cli.options import chosen, count, option, refuse


def impute(
    *,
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
    chains: options.Chains,
    reading: options.Reading,
) -> None:
    """Fill in a table's missing cells, given the rest of their rows."""
    hm.check_output(output, model, data, holds="anything")
    if fill != "draws":
        refuse("is for --fill draws", draws=draws)
    machine = files.load_model(model, chains.device)
    settings = chosen(output=fill, draws=draws, **vars(reading), **chains.settings)
    with naming(X=data):
        cells = hm.impute_file(machine, data, output, **settings)
    each = f", in each of {counted(draws or 5, 'table')}" if fill == "draws" else ""
    written = f"{output}: {counted(cells, 'cell')} filled in{each}"
    show({"Swap rates": chains.swap_rates, "Written to": written})

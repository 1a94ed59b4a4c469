"""``harmonium statistics``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import naming, show
from harmonium._cli.options import chosen, count, file, option, refuse


def statistics(
    *,
    model: options.Model,
    output: Annotated[Path, file("The .npz file to write.", "--output", "-o")],
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Rows to clamp. Without them, it runs free.")
    ] = None,
    posterior: Annotated[
        Literal["mean-field", "gibbs"] | None,
        option("How coupled hidden units are inferred from DATA: mean-field."),
    ] = None,
    n: Annotated[int | None, count("Chains: 4,096.", "-n")] = None,
    chains: options.Chains,
    reading: options.Reading,
) -> None:
    """Write the means and pair statistics of one phase of learning."""
    hm.check_output(output, model, data, holds="arrays")
    if data:
        sampling = chosen(sampler=chains.sampler, temperatures=chains.temperatures)
        refuse("is for the free phase, without DATA", **sampling)
    else:
        refuse("needs DATA", posterior=posterior)
    machine = files.load_model(model, chains.device)
    X, settings = files.rows(data, machine, reading), chosen(posterior=posterior, n=n)
    with naming(X=data):
        means, pairs = hm.statistics(machine, X, **settings, **chains.settings)
    arrays = {f"means_{layer}": mean for layer, mean in enumerate(means)}
    for (left, right), x in pairs.items():
        if hasattr(x, "tocoo"):
            arrays[f"edges_{left}_{right}"], x = x.tocoo().coords, x.tocoo().data
        arrays[f"pairs_{left}_{right}"] = x
    hm.write_table(arrays, output)
    show({"Swap rates": chains.swap_rates, "Written to": f"{output}: {', '.join(arrays)}"})

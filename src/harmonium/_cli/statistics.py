"""``harmonium statistics``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import naming, show, swap_rates
from harmonium._cli.options import chosen, count, file, option, refuse, sampler_for


def statistics(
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
    """Write the means and pair statistics of one phase of learning."""
    from harmonium._cli import files

    files.check_archive(output, model, data)
    if data:
        refuse("is for the free phase, without DATA", sampler=sampler, temperatures=temperatures)
    else:
        refuse("needs DATA", posterior=posterior)
    machine, walk = files.load_model(model, device), sampler_for(sampler, temperatures)
    X = files.Reader(header, encoding, sheet, decimal).rows(data, machine)
    settings = chosen(posterior=posterior, n=n, sweeps=sweeps, sampler=walk, seed=seed)
    with naming(X=data):
        means, pairs = hm.statistics(machine, X, backend=backend, **settings)
    arrays = {f"means_{layer}": mean for layer, mean in enumerate(means)}
    arrays |= {f"pairs_{left}_{right}": x for (left, right), x in pairs.items()}
    files.write_arrays(output, arrays)
    show({"Swap rates": swap_rates(walk), "Written to": f"{output}: {', '.join(arrays)}"})

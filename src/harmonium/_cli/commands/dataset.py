"""``harmonium dataset``."""

from typing import Annotated, Literal

from typer import Argument

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, show
from harmonium._cli.options import count


def dataset(
    name: Annotated[
        Literal["bars-and-stripes", "parity"],
        Argument(metavar="NAME", help="bars-and-stripes or parity."),
    ],
    output: options.TableOutput,
    size: Annotated[int, count("The side of an image, or the bits in a row.")] = 4,
    n: Annotated[int | None, count("Rows to draw. By default each pattern once.", "-n")] = None,
    seed: options.Seed = None,
) -> None:
    """Write a toy table whose distribution is known."""
    hm.check_output(output)
    X = (hm.parity if name == "parity" else hm.bars_and_stripes)(size, n, seed=seed)
    hm.write_table(X.astype("uint8"), output)
    show({"Written to": f"{output}: {counted(len(X), 'row')} of {counted(X.shape[1], 'column')}"})

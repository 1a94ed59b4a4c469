"""``harmonium ising``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import counted, naming, outline, show
from harmonium._cli.options import file, option, refuse


def ising(
    *,
    action: Annotated[
        Literal["import", "export"], Argument(metavar="import|export", help="Which way.")
    ],
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="The couplings J to import, or the model to export.")
    ],
    output: Annotated[Path, file("The model, or the couplings.", "--output", "-o")],
    fields: Annotated[
        str | None,
        option(
            "The fields h, one on each line. To import, one number for all spins will do: 0.",
            metavar="FILE",
        ),
    ] = None,
    edges: Annotated[
        bool,
        option("Couplings are rows i, j, J, and not a matrix. A row i, i is a field.", "--edges"),
    ] = False,
    reading: options.Reading,
) -> None:
    """Import or export the fields and couplings of an Ising model.

    The energy is -sum_i h_i s_i - sum_{i<j} J_ij s_i s_j, with each spin -1 or +1.
    """
    if action == "import":
        hm.check_output(output, source, fields, holds="model")
        with naming(J=source, h=fields):
            model = hm.read_ising(source, fields=fields, edges=edges, **vars(reading))
        hm.save(model, output)
        pairs = counted(int((model.to_ising()[1] != 0).sum()) // 2, "coupling")
        show({"Model": f"{outline(model)}, with {pairs}", "Written to": output})
        return
    refuse("is for import", **vars(reading))
    if edges:
        refuse("is not for --edges, which has the fields as rows i, i, h", fields=fields)
    elif not fields:
        raise ValueError("The fields need a place too. Give --fields FILE, or --edges.")
    hm.check_output(output, source)
    if fields:
        hm.check_output(fields, source, output)
    hm.write_ising(model := files.load_model(source), output, fields=fields)
    written = " and ".join(map(str, filter(None, (output, fields))))
    show({"Written to": f"{written}: {counted(sum(units.n for units in model.layers), 'spin')}"})

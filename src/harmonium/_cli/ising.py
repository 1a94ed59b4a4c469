"""``harmonium ising``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, naming, outline, show
from harmonium._cli.options import file, option, refuse


def ising(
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
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Import or export the fields and couplings of an Ising model.

    The energy is -sum_i h_i s_i - sum_{i<j} J_ij s_i s_j, with each spin -1 or +1.
    """
    from harmonium._cli import couplings, files
    from harmonium._io.numbers import readings

    if edges:
        refuse("is not for --edges, which has the fields as rows i, i, h", fields=fields)
    if action == "export":
        refuse("is for import", header=header, encoding=encoding, sheet=sheet, decimal=decimal)
        _export(source, output, fields, edges)
        return
    uniform = next((x for x in readings(fields or "0") if x is not None), None)
    files.check_model_output(output, source, fields if uniform is None else None)
    reader = files.Reader(header, encoding, sheet, decimal)
    h: Any
    if edges:
        h, J, names = couplings.from_edges(reader.table(source), source)
    else:
        J, names = couplings.from_matrix(reader, source)
        h = couplings.fields(reader, fields, len(J)) if fields and uniform is None else uniform
    with naming(J=source, h=fields):
        model = hm.BM.from_ising(h, J)
    model.columns = names
    hm.save(model, output)
    pairs = counted(int((model.to_ising()[1] != 0).sum()) // 2, "coupling")
    show({"Model": f"{outline(model)}, with {pairs}", "Written to": output})


def _export(source: Path, output: Path, fields: str | None, edges: bool) -> None:
    import numpy as np
    import pandas as pd
    import scipy.sparse

    from harmonium._cli import couplings, files
    from harmonium._models.base import undirected
    from harmonium._models.ising import ising_form

    if not (fields or edges):
        raise ValueError("The fields need a place too. Give --fields FILE, or --edges.")
    files.check_output(output, source)
    files.check_output(Path(fields) if fields else None, source, output)
    model = undirected(files.load_model(source), "An Ising model")
    h, J = ising_form(model.as_energy())
    names = couplings.spin_names(model)
    if fields:
        J = J if isinstance(J, np.ndarray) else J.toarray()
        hm.write_table(pd.DataFrame(J, columns=names) if names else J, output)
        hm.write_table(pd.DataFrame({"h": h}) if names else h[:, None], Path(fields))
    else:
        spins = np.array(names or range(len(h)))
        (i, j), own = (upper := scipy.sparse.triu(J).tocoo()).coords, np.arange(len(h))
        i, j, J = np.r_[own, i], np.r_[own, j], np.r_[h, upper.data]
        rows = pd.DataFrame({"i": spins[i], "j": spins[j], "J": J})
        hm.write_table(rows.iloc[np.lexsort((j, i))].reset_index(drop=True), output)
    written = " and ".join(map(str, filter(None, (output, fields))))
    show({"Written to": f"{written}: {counted(len(h), 'spin')}"})

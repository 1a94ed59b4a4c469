"""``harmonium evaluate``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import naming, show_json
from harmonium._cli.options import chosen, count, file, option, refuse


def evaluate(
    model: options.Model,
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Rows to score. Without them, log Z.")
    ] = None,
    method: Annotated[
        Literal["auto", "exact", "ais", "raise", "bound", "importance", "pseudo"],
        option(
            "auto is exact where that is quick. ais errs high and raise low. bound is variational, "
            "and importance a DBN's tighter bound. pseudo is the pseudo-likelihood."
        ),
    ] = "auto",
    per_row: Annotated[Path | None, file("Write each row's score to this table.")] = None,
    json: options.Json = False,
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    device: options.Device = "cpu",
    precision: Annotated[
        float | None, option("Run until the standard error is at most this.")
    ] = None,
    temperatures: Annotated[
        int | None, count("The length of the schedule. By default it adapts.", least=2)
    ] = None,
    chains: Annotated[int | None, count("By default 128.", least=2)] = None,
    base: Annotated[
        Path | None, file("Start from these rows' means, not the training rows'.")
    ] = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Print the mean log-likelihood of rows, with its error."""
    from harmonium._cli import files, shares
    from harmonium._distributed.ranks import present

    files.check_output(per_row, model, data, base)
    effort = chosen(precision=precision, temperatures=temperatures, chains=chains)
    if method in {"exact", "pseudo"}:
        refuse(f"has no effect on --method {method}", base=base, **effort)
    machine, reader = (
        files.load_model(model, device),
        files.Reader(header, encoding, sheet, decimal),
    )
    if method == "pseudo" and present().rank:  # it has no chains to share
        return
    X = reader.rows(data, machine) if method == "pseudo" else shares.rows(reader, data, machine)
    settings = effort | chosen(base=shares.rows(reader, base, machine), seed=seed, backend=backend)
    with naming(X=data, base=base):
        if data is None:
            refuse("needs DATA", per_row=per_row)
            if isinstance(machine, hm.DBN) or method not in {"auto", "exact", "ais"}:
                needy = "A DBN" if isinstance(machine, hm.DBN) else f"--method {method}"
                raise ValueError(f"{needy} needs rows to score. Give DATA after the model.")
            key, label = "log_partition", "log Z"
            estimate = hm.log_partition(machine, method=method, **settings)
        elif method == "pseudo":
            key, label = "pseudo_likelihood", ""
            estimate = hm.pseudo_likelihood(machine, X)
        else:
            key, label = "log_likelihood", "log-likelihood"
            estimate = hm.log_likelihood(machine, X, method=method, **settings)
    names = shares.outline(X) if per_row else None
    if per_row and not present().rank:
        hm.write_table(files.under_names(estimate.per_row[:, None], [key], names), per_row)
    if not json:
        print(f"{label} {estimate}".strip())
        return
    facts = {name: getattr(estimate, name) for name in ("stderr", "kind", "reliable", "ess")}
    if data:
        facts |= {"rows": X.shape[0] - estimate.left_out, "left_out": estimate.left_out}
        facts["row_stderr"] = estimate.row_stderr
    show_json({key: estimate.value, **facts})

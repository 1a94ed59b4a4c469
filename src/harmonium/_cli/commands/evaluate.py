"""``harmonium evaluate``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import naming, show_json
from harmonium._cli.options import chosen, count, file, option, refuse


def evaluate(
    *,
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
    reading: options.Reading,
) -> None:
    """Print the mean log-likelihood of rows, with its error."""
    if per_row:
        hm.check_output(per_row, model, data, base)
    effort = chosen(precision=precision, temperatures=temperatures, chains=chains)
    if method in {"exact", "pseudo"}:
        refuse(f"has no effect on --method {method}", base=base, **effort)
    machine = files.load_model(model, device)
    rows = files.read(data, machine, reading, shared=True) if data else None
    start = files.rows(base, machine, reading, shared=True)
    settings = effort | chosen(base=start, seed=seed, backend=backend)
    with naming(X=data, base=base):
        if rows is None:
            refuse("needs DATA", per_row=per_row)
            if isinstance(machine, hm.DBN) or method not in {"auto", "exact", "ais"}:
                needy = "A DBN" if isinstance(machine, hm.DBN) else f"--method {method}"
                raise ValueError(f"{needy} needs rows to score. Give DATA after the model.")
            key, label = "log_partition", "log Z"
            estimate = hm.log_partition(machine, method=method, **settings)
        elif method == "pseudo":
            key, label = "pseudo_likelihood", ""
            estimate = hm.pseudo_likelihood(machine, rows.X)
        else:
            key, label = "log_likelihood", "log-likelihood"
            estimate = hm.log_likelihood(machine, rows.X, method=method, **settings)
    if rows and per_row:
        hm.write_table(rows.by_row(estimate.per_row[:, None], [key]), per_row)
    if not json:
        print(f"{label} {estimate}".strip())
        return
    facts = {name: getattr(estimate, name) for name in ("stderr", "kind", "reliable", "ess")}
    if rows:
        facts |= {"rows": rows.X.shape[0] - estimate.left_out, "left_out": estimate.left_out}
        facts["row_stderr"] = estimate.row_stderr
    show_json({key: estimate.value, **facts})

"""``harmonium report``."""

import re
from pathlib import Path
from typing import Annotated, Literal

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import in_flags, naming, show
from harmonium._cli.options import chosen, count, file, option


def _shape(text: str) -> tuple[int, int] | Literal["auto"] | None:
    if (word := text.strip().lower()) in {"auto", "none"}:
        return "auto" if word == "auto" else None
    if not (sides := re.fullmatch(r"(\d+) *[x×*, ] *(\d+)", word)):
        raise ValueError(f"--shape must be like 28x28, or auto or none, not {text!r}.")
    return int(sides[1]), int(sides[2])


def report(
    *,
    model: options.Model,
    data: options.Data,
    output: Annotated[Path, file("The report, an .html file.", "--output", "-o")],
    valid: Annotated[Path | None, file("Held-out rows, to score and to judge overfitting.")] = None,
    shape: Annotated[
        str, option("The picture in each row, such as 28x20; or auto or none.", metavar="HxW")
    ] = "auto",
    n: Annotated[int | None, count("Fresh chains: 1,024.", "-n")] = None,
    chains: options.JudgedChains,
    weighting: options.Weighting,
    reading: options.Reading,
) -> None:
    """Write one HTML page that says whether a model is any good."""
    if output.suffix.lower() not in {".html", ".htm"}:
        raise ValueError(f"{output} is to hold a web page. End its name in .html.")
    picture = _shape(shape)
    hm.check_output(output, model, data, valid, weighting.weights, holds="anything")
    machine = files.load_model(model, chains.device)
    rows = files.read(data, machine, reading, **vars(weighting))
    settings = chosen(n=n, valid=files.rows(valid, machine, reading), sample_weight=rows.weights)
    if rows.sites:
        machine.sites = rows.sites
    names = chosen(model=model.name, data=data.name, valid=valid and valid.name)
    settings |= {"shape": picture, "names": names, "worded": in_flags}
    with naming(X=data, valid=valid):
        verdict = hm.report(machine, rows.X, output, **settings, **chains.settings)
    show({"Verdict": f"{verdict.headline}. {verdict.reason}", "Report": output})

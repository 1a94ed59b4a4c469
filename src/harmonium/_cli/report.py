"""``harmonium report``."""

import re
from pathlib import Path
from typing import Annotated, Literal

from harmonium._cli import options
from harmonium._cli.console import in_flags, naming, show
from harmonium._cli.options import chosen, count, file, option, sampler_for


def _shape(text: str) -> tuple[int, int] | Literal["auto"] | None:
    if (word := text.strip().lower()) in {"auto", "none"}:
        return "auto" if word == "auto" else None
    if not (sides := re.fullmatch(r"(\d+) *[x×*, ] *(\d+)", word)):
        raise ValueError(f"--shape must be like 28x28, or auto or none, not {text!r}.")
    return int(sides[1]), int(sides[2])


def report(
    model: options.Model,
    data: options.Data,
    output: Annotated[Path, file("The report, an .html file.", "--output", "-o")],
    valid: Annotated[Path | None, file("Held-out rows, to score and to judge overfitting.")] = None,
    shape: Annotated[
        str, option("The picture in each row, such as 28x20; or auto or none.", metavar="HxW")
    ] = "auto",
    n: Annotated[int | None, count("Fresh chains: 1,024.", "-n")] = None,
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    device: options.Device = "cpu",
    sweeps: options.Sweeps = None,
    sampler: Annotated[
        Literal["gibbs", "tempering"] | None, option("The sampler to judge: gibbs.")
    ] = None,
    temperatures: options.Temperatures = None,
    weights: options.Weights = None,
    identity: options.Identity = None,
    sequence_weights: options.SequenceWeights = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Write one HTML page that says whether a model is any good."""
    if output.suffix.lower() not in {".html", ".htm"}:
        raise ValueError(f"{output} is to hold a web page. End its name in .html.")
    picture = _shape(shape)

    from harmonium._cli import files, parts, sites
    from harmonium._io.atomic import replacing
    from harmonium._report.page import Settings, page

    files.check_output(output, model, data, valid, weights, table=False)
    machine, reader = (
        files.load_model(model, device),
        files.Reader(header, encoding, sheet, decimal),
    )
    identity = parts.identity_for(data, weights, sequence_weights, identity, None)
    X, sample_weight = parts.weighted_rows(reader, data, machine, weights, identity)
    sites.adopt(machine, X)
    held_out = reader.rows(valid, machine)
    walk = sampler_for(sampler, temperatures)
    given = chosen(n=n, sweeps=sweeps, sampler=walk, seed=seed, backend=backend)
    names = {"model": model.name, "data": data.name, "valid": valid.name if valid else None}
    with naming(X=data, valid=valid, sample_weight="--weights"):
        settings = Settings(shape=picture, **given)
        html, verdict = page(machine, X, held_out, sample_weight, settings, names, in_flags)
    with replacing(output) as temporary:
        temporary.write_text(html, encoding="utf-8", errors="replace")
    show({"Verdict": f"{verdict.headline}. {verdict.reason}", "Report": output})

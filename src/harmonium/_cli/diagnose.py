"""``harmonium diagnose``."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Literal

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import in_flags, naming, show, show_json, swap_rates
from harmonium._cli.options import chosen, count, file, option, sampler_for


def diagnose(
    model: options.Model,
    data: options.Data,
    valid: Annotated[Path | None, file("Held-out rows, to judge overfitting.")] = None,
    n: Annotated[int | None, count("Fresh chains: 1,024.", "-n")] = None,
    json: options.Json = False,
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
    """Judge a model's fit to its training rows, and its mixing."""
    from harmonium._cli import files, parts

    machine, reader = (
        files.load_model(model, device),
        files.Reader(header, encoding, sheet, decimal),
    )
    identity = parts.identity_for(data, weights, sequence_weights, identity, None)
    X, sample_weight = parts.weighted_rows(reader, data, machine, weights, identity)
    held_out = reader.rows(valid, machine)
    walk = sampler_for(sampler, temperatures)
    settings = chosen(n=n, sweeps=sweeps, sampler=walk, seed=seed, backend=backend)
    with naming(X=data, valid=valid, sample_weight="--weights"):
        found = hm.diagnose(machine, X, valid=held_out, sample_weight=sample_weight, **settings)
    findings = [replace(finding, remedy=in_flags(finding.remedy)) for finding in found.findings]
    found = replace(found, findings=findings)
    if json:
        facts = asdict(found)
        for finding in facts["findings"]:
            del finding["_slots"]
        show_json({"healthy": found.healthy, **facts})
    else:
        print(found)
        show({"Swap rates": swap_rates(walk)})

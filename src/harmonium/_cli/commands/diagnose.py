"""``harmonium diagnose``."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import in_flags, naming, show, show_json
from harmonium._cli.options import chosen, count, file


def diagnose(
    *,
    model: options.Model,
    data: options.Data,
    valid: Annotated[Path | None, file("Held-out rows, to judge overfitting.")] = None,
    n: Annotated[int | None, count("Fresh chains: 1,024.", "-n")] = None,
    json: options.Json = False,
    chains: options.JudgedChains,
    weighting: options.Weighting,
    reading: options.Reading,
) -> None:
    """Judge a model's fit to its training rows, and its mixing."""
    machine = files.load_model(model, chains.device)
    rows = files.read(data, machine, reading, **vars(weighting))
    settings = chosen(n=n, valid=files.rows(valid, machine, reading), sample_weight=rows.weights)
    with naming(X=data, valid=valid):
        found = hm.diagnose(machine, rows.X, **settings, **chains.settings)
    findings = [replace(finding, remedy=in_flags(finding.remedy)) for finding in found.findings]
    found = replace(found, findings=findings)
    if json:
        facts = asdict(found)
        for finding in facts["findings"]:
            del finding["_slots"]
        show_json({"healthy": found.healthy, **facts})
    else:
        print(found)
        show({"Swap rates": chains.swap_rates})

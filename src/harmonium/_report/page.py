"""Running the checks, and filling in the page."""

import math
import re
import secrets
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

import harmonium as hm
from harmonium import plot
from harmonium._data.alphabets import spelled
from harmonium._data.batches import checked_weights
from harmonium._data.results import as_table
from harmonium._data.rows import Array, Rows
from harmonium._data.sites import is_alignment, sites_of
from harmonium._errors import message_of
from harmonium._models.base import Model, checked
from harmonium._report.figures import Gallery, shape_of
from harmonium._report.likelihood import score
from harmonium._report.subset import some_rows
from harmonium._report.verdict import FAULTS, Verdict, verdict
from harmonium._sampling.base import Sampler
from harmonium._sampling.mixing import R_HAT_LIMIT
from harmonium.plot._text import figures
from harmonium.plot._tiles import Shape

_PLOTTED_ROWS = 4096
_SHEET_ROWS, _LISTED_ROWS, _LISTED_COLUMNS, _LISTED_SITES = 64, 8, 40, 400


@dataclass(frozen=True, kw_only=True)
class Settings:
    n: int = 1024
    sweeps: int | None = None
    sampler: Sampler | None = None
    shape: Shape = "auto"
    seed: int | None = None
    backend: str = "auto"


def _cells(column: "pd.Series[Any]") -> list[str]:
    texts = figures(column.tolist(), 4) if column.dtype.kind == "f" else map(str, column)
    return ["" if gap else text for text, gap in zip(texts, column.isna(), strict=True)]


def _listing(title: str, frame: pd.DataFrame, sequences: bool) -> dict[str, Any]:
    most = _LISTED_SITES if sequences else _LISTED_COLUMNS
    shown = frame.iloc[:_LISTED_ROWS, :most]
    listing = {"title": title, "shown": shown.shape[1], "width": frame.shape[1]}
    if sequences:
        return listing | {"sequences": spelled(shown)}
    names = [str(name + 1) if isinstance(name, int) else name for name in shown.columns]
    cells = list(zip(*(_cells(column) for _, column in shown.items()), strict=True))
    return listing | {"names": names, "rows": cells}


def _examples(gallery: Gallery, random: np.random.Generator) -> dict[str, Any]:
    """Show a few rows and samples: as text if they have labels or real values, else as pictures."""
    model, tables = gallery.model, []
    schema = gallery.schema
    for source in gallery.X, gallery.samples:
        rows = model.encode(source, missing=True)
        values = rows.values(random.permutation(len(rows))[:_SHEET_ROWS])
        tables.append(as_table(torch.from_numpy(np.array(values, np.float64)), schema))
    if gallery.shape or (schema.units.two_state.all() and not schema.labelled):
        return {"sheets": list(gallery.sheets(*tables)), "listings": []}
    listings = [
        _listing(title, pd.DataFrame(table), is_alignment(schema))
        for title, table in zip(("Data", "Samples"), tables, strict=True)
    ]
    return {"sheets": [], "listings": listings}


def _facts(model: Model, data: Rows) -> dict[str, Any]:
    kinds = Counter(site.name for site in model.layers[0].sites)
    cells = len(data) * data.width
    missing = int(np.bitwise_count(data.missing()).sum()) if data.has_missing else 0
    return {
        "kinds": ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()),
        "target": (sites := sites_of(data.schema)) and sites.summary(),
        "rows": len(data),
        "missing": missing / cells,
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harmonium._report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda x, spec=",": format(x, spec).replace("-", "−")
    environment.filters["split_flags"] = lambda text: re.split(r"(--[a-z][\w-]*)", text)
    environment.tests["finite"] = math.isfinite
    return environment.get_template("page.html")


def page(
    model: Model,
    X: Array,
    valid: Array,
    weights: NDArray[np.float64] | None,
    settings: Settings,
    files: dict[str, str | None],
    worded: Callable[[str], str],
) -> tuple[str, Verdict]:
    """Return the report and its verdict.

    ``files`` names the "model", the "data" and the "valid" rows, and ``worded`` puts a remedy in
    the reader's terms.
    """
    outline = f"{type(model).__name__} {'-'.join(str(units.n) for units in model.layers)}"
    model, seed = (
        checked(model),
        secrets.randbelow(10**6) if settings.seed is None else settings.seed,
    )
    data = model.encode(X, fractions=True, missing=True)
    scored = data
    if valid is not None:
        scored = Rows(valid, data.schema, name="valid", fractions=True, missing=True)
    random, scaled = np.random.default_rng(seed), checked_weights(weights, data)
    plotted = some_rows(data, _PLOTTED_ROWS, random, scaled)
    shape = shape_of(model.encode(plotted, missing=True), settings.shape)

    chains: dict[str, Any] = {
        "sampler": settings.sampler,
        "seed": seed,
        "backend": settings.backend,
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", hm.ReliabilityWarning)
        found = score(
            model, data, scored, scaled if valid is None else None, seed, settings.backend
        )
        diagnosis = hm.diagnose(
            model,
            X,
            valid=valid,
            sample_weight=weights,
            n=settings.n,
            sweeps=settings.sweeps,
            **chains,
        )
        # With the same seed, these are the chains that the diagnosis judged.
        samples = hm.sample(model, settings.n, sweeps=diagnosis.sweeps, **chains)
    answer = verdict(found, diagnosis.findings, valid is not None)
    gallery = Gallery(model, data.schema, plotted, samples, shape)
    mixing = partial(plot.mixing, model, sweeps=max(128, diagnosis.sweeps), **chains)
    html = _template().render(
        files=files,
        outline=outline,
        verdict=answer,
        score=found,
        scored=scored,
        doubts=[*dict.fromkeys(worded(message_of(each.message)) for each in caught)],
        diagnosis=diagnosis,
        findings=[(FAULTS[f.kind], f.problem, worded(f.remedy)) for f in diagnosis.findings],
        r_hat_limit=R_HAT_LIMIT,
        hidden=sum(units.n for units in model.layers[1:]),
        tempered=isinstance(settings.sampler, hm.ParallelTempering),
        weighted=weights is not None,
        real=data.schema.scaled,
        fit=list(gallery.fit(mixing, diagnosis.findings)),
        columns=list(gallery.columns()),
        parameters=list(gallery.parameters()),
        data=_facts(model, data),
        seed=seed,
        version=hm.__version__,
        **_examples(gallery, random),
    )
    return html, answer

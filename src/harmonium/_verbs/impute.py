"""``hm.impute``."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from harmonium._backends.choice import engine_for, generator_for
from harmonium._data.rows import Array, Rows
from harmonium._errors import one_of, require_memory, whole
from harmonium._models.dbn import Model, undirected
from harmonium._progress import bar
from harmonium._sampling.plan import PILOT_CLAMPS, Plan, Sampler, checked

_LOOKS = 32  # at each chain, after the burn-in


def _probabilities(plan: Plan, given: Tensor, each: int, sweeps: int) -> Tensor:
    """Average each cell's conditional mean, which is less noisy than its draws."""
    walk = plan.start(len(given) * each, given.repeat_interleave(each, 0), None)
    walk.advance(sweeps, plan.generator)
    energy, total = plan.engine.energy, torch.zeros_like(given)
    for _ in range(_LOOKS):
        walk.advance(max(1, sweeps // _LOOKS), plan.generator)
        states = walk.states
        means = energy.layers[0].mean(energy.field(0, states)).expand_as(states[0])
        total += means.unflatten(0, (-1, each)).mean(1)
    return total / _LOOKS


def _draws(plan: Plan, given: Tensor, each: int, sweeps: int) -> Tensor:
    walk = plan.start(len(given) * each, given.repeat_interleave(each, 0), None)
    walk.advance(sweeps, plan.generator)
    return walk.states[0].reshape(len(given), each, -1).transpose(0, 1)


def _in_its_form(rows: Rows, filled: Tensor) -> Array:
    if not isinstance(rows.source, pd.DataFrame):
        return rows.give_back(filled[0] if np.ndim(rows.source) == 1 else filled)
    frame, names = rows.source.copy(), [str(label) for label in rows.source.columns]
    position = {name: index for index, name in enumerate(names)}
    for name, values in zip(rows.columns or names, filled.cpu().numpy().T, strict=True):
        column = frame.iloc[:, position[name]]
        if column.hasnans:
            # A categorical column may lack the value that is filled in, so it learns its own.
            kind: Any = "category" if column.dtype == "category" else column.dtype
            keeps_type = np.isin(values, (0, 1)).all()
            cells = pd.Series(values)
            frame.isetitem(position[name], (cells.astype(kind) if keeps_type else cells).array)
    return frame


def impute(
    model: Model,
    X: Array,
    *,
    output: str = "mode",
    draws: int = 5,
    sweeps: int | None = None,
    sampler: Sampler | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    backend: str = "auto",
) -> Array:
    """Return a copy of ``X`` whose NaN cells are filled in, given the rest of their rows.

    Parameters
    ----------
    model : RBM, BM or DBM
    X : rows of 0, 1 and NaN
        A data frame comes back with its index and its other columns.
    output : {"mode", "probability", "draws"}
        Each cell's likelier value; its probability of being 1; or a list of completed tables,
        in each of which a row's cells are drawn jointly.
    draws : int
        How many tables "draws" gives.
    sweeps, sampler, seed, progress, backend
        As for `sample`.

    Examples
    --------
    >>> import harmonium as hm
    >>> twins = hm.BM.from_parameters(R=[[0, 8], [0, 0]], b=[-4, -4])
    >>> hm.impute(twins, [[1, float("nan")], [float("nan"), 0]], seed=0).tolist()
    [[1.0, 1.0], [0.0, 0.0]]
    """
    machine = undirected(model, "Imputation")
    one_of("output", output, ("mode", "probability", "draws"))
    tables = whole("draws", draws) if output == "draws" else 1
    sweeps = None if sweeps is None else whole("sweeps", sweeps)
    rows, like = machine._rows(X, missing=True), machine._biases[0]
    size = like.element_size() * (tables + 1) * len(rows) * rows.width
    require_memory(size, "The completed rows", "Impute fewer rows at a time.")
    checked(sampler)
    engine, generator = engine_for(machine._energy(), backend), generator_for(seed, like.device)
    known = rows.take(slice(None), like)
    filled = known.repeat(tables, 1, 1)
    incomplete = known.isnan().any(1).nonzero()[:, 0]
    if len(incomplete):
        # The rows with the most gaps are usually the slowest to mix, so the pilot spans them all.
        by_gaps = incomplete[known.isnan().sum(1)[incomplete].argsort(descending=True, stable=True)]
        pilot = by_gaps[:: -(-len(by_gaps) // PILOT_CLAMPS)]
        clamps = known[pilot].to(engine.energy.like)
        plan = Plan(engine, machine._known_moments(), sampler, clamps, generator)
        sweeps = sweeps or plan.burn_in()
        each = tables if output == "draws" else min(256, max(8, 8192 // len(incomplete)))
        with bar(progress, "Imputing", len(incomplete), "rows") as shown:
            for chunk in plan.chunks(len(incomplete), each):
                given = known[incomplete[chunk]]
                found = (_draws if output == "draws" else _probabilities)(plan, given, each, sweeps)
                found = found.round() if output == "mode" else found
                filled[:, incomplete[chunk]] = torch.where(given.isnan(), found.to(given), given)
                shown.update(len(given))
    results = [_in_its_form(rows, table) for table in filled]
    return results if output == "draws" else results[0]

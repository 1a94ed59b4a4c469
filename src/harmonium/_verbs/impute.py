"""``hm.impute``."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.choice import engine_for, generator_for
from harmonium._data.results import completed
from harmonium._data.rows import Array, Rows
from harmonium._devices import Device, placed, within_memory
from harmonium._errors import one_of, refusal, require_memory, say, whole
from harmonium._models.base import Model, undirected
from harmonium._progress import bar
from harmonium._sampling.base import Sampler, require_sampler
from harmonium._sampling.carried import plan_for
from harmonium._sampling.plan import PILOT_CLAMPS, Plan
from harmonium._units.base import Units

_FRAME = 16_000  # bytes that even the smallest table takes
_LOOKS = 32  # at each chain, after the burn-in


def _coarse(units: Units) -> dict[int, Units]:
    """Return, by their first slots, the blocks whose means do not tell each value's chance."""
    starts = accumulate((block.width for block in units.blocks), initial=0)
    blocks = zip(starts, units.blocks, strict=False)
    return {at: x for at, x in blocks if x.n * (len(x.levels) - 1) > x.width}


def _chances(block: Units, field: Tensor) -> Tensor:
    """Return each unit's probability of each of its values."""
    site = block.sites[0]
    states = site.listed(torch.arange(site.count, device=field.device)).to(field)
    logits = field[:, : block.width].unflatten(-1, (block.n, -1)) @ states.T
    return torch.softmax(logits + site.log_measure(states).sum(-1), -1)


def _means(plan: Plan, given: Tensor, each: int, sweeps: int) -> Tensor:
    """Average each slot's conditional mean, which is less noisy than its draws.

    A `_coarse` unit gets the state of its likeliest value instead.
    """
    state = plan.start(len(given) * each, given.repeat_interleave(each, 0), None)
    plan.step(state, sweeps)
    energy, total = plan.engine.energy, torch.zeros_like(given)
    coarse = _coarse(energy.layers[0])
    chances = {at: given.new_zeros(len(given), x.n, len(x.levels)) for at, x in coarse.items()}
    for _ in range(_LOOKS):
        plan.step(state, max(1, sweeps // _LOOKS))
        field = energy.field(0, states := state.states).expand_as(states[0])
        total += energy.layers[0].mean(field).unflatten(0, (-1, each)).mean(1)
        for at, block in coarse.items():
            chances[at] += _chances(block, field[:, at:]).unflatten(0, (-1, each)).mean(1)
    state.publish()
    total /= _LOOKS
    for at, block in coarse.items():
        total[:, at : at + block.width] = block.sites[0].listed(chances[at].argmax(-1)).flatten(1)
    return total


def _draws(plan: Plan, given: Tensor, each: int, sweeps: int) -> Tensor:
    state = plan.start(len(given) * each, given.repeat_interleave(each, 0), None)
    plan.step(state, sweeps)
    state.publish()
    return state.states[0].reshape(len(given), each, -1).transpose(0, 1)


def _as_chances(rows: Rows, values: Tensor, missing: Tensor) -> Tensor:
    """Return the probability of the upper state, in the columns that have gaps; else NaN."""
    slots = rows.schema.units.slots
    low, high = (values.new_tensor(x[slots.firsts]) for x in (slots.low, slots.high))
    return ((values - low) / (high - low)).masked_fill(~missing, torch.nan)


def _require_two_states(rows: Rows, missing: Tensor) -> None:
    for index in missing.nonzero()[:, 0].tolist():
        if (site := rows.schema.units.sites[index]).count != 2:
            name = repr(rows.columns[index]) if rows.columns else index + 1
            kind = f"{site.name} with {site.count} states" if site.is_finite else site.name
            raise refusal(
                f"Column {name} is {kind}, so no single probability describes its missing cells.",
                say("{Ask for the 'mode', or for 'draws'}."),
            )


@within_memory()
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
    device: Device = None,
) -> Array:
    """Return a copy of ``X`` whose missing cells are filled in, given the rest of their rows.

    Parameters
    ----------
    model : RBM, BM or DBM
    X : rows
        A data frame comes back with its index, its labels and its other columns. A label or a
        count that the model lacks is unobserved, and stays as it is.
    output : {"mode", "probability", "draws"}
        Each cell's likeliest value, or its mean if it is real; its probability of being in the
        upper of two states; or a list of completed tables, each with its rows drawn jointly.
        With "probability", the observed cells of a column that has gaps become 0 and 1.
    draws : int
        How many tables "draws" gives.
    sweeps, sampler, seed, progress, backend, device
        As for `sample`.

    Examples
    --------
    >>> import harmonium as hm
    >>> twins = hm.BM.from_parameters(R=[[0, 8], [0, 0]], b=[-4, -4])
    >>> hm.impute(twins, [[1, float("nan")], [float("nan"), 0]], seed=0).tolist()
    [[1.0, 1.0], [0.0, 0.0]]
    """
    machine = placed(undirected(model, "Imputation"), device)
    one_of("output", output, ("mode", "probability", "draws"))
    tables = whole("draws", draws) if output == "draws" else 1
    sweeps = None if sweeps is None else whole("sweeps", sweeps)
    rows, like = machine.encode(X, missing=True), machine.like
    size = (tables + 1) * (16 * len(rows) * rows.width + _FRAME)
    require_memory(size, "The completed rows", "Impute fewer rows at a time, or take fewer draws.")
    require_sampler(sampler)
    engine, generator = engine_for(machine.as_energy(), backend), generator_for(seed, like.device)
    schema, cells = rows.schema, np.array(rows.values(slice(None)), np.float64)
    known = torch.from_numpy(cells).to(schema.dtype(like))
    filled, missing = known.repeat(tables, 1, 1), known.isnan() & torch.from_numpy(~rows.unseen())
    if output == "probability":
        _require_two_states(rows, missing.any(0))
    counts = missing.sum(1).numpy()
    if len(incomplete := np.flatnonzero(counts)):
        # The rows with the most gaps are usually the slowest to mix, so the pilot spans them all.
        by_gaps = incomplete[np.argsort(-counts[incomplete], kind="stable")]
        clamps = rows.take(by_gaps[:: -(-len(by_gaps) // PILOT_CLAMPS)], engine.energy.like)
        plan = plan_for(machine, engine, sampler, clamps, generator)
        sweeps = sweeps or plan.burn_in()
        each = tables if output == "draws" else min(256, max(8, 8192 // len(incomplete)))
        last_slots = np.flatnonzero(np.diff(schema.units.slots.unit, append=rows.width))
        with bar(progress, "Imputing", len(incomplete), "rows") as shown:
            size = max([1, *(len(x.levels) for x in _coarse(schema.units).values())])
            for index in (incomplete[part] for part in plan.chunks(len(incomplete), each * size)):
                given = rows.take(index, like)
                x = (_draws if output == "draws" else _means)(plan, given, each, sweeps).cpu()
                x = (
                    x[:, last_slots]
                    if output == "probability"
                    else schema.rounded(schema.values(x))
                )
                filled[:, index] = torch.where(missing[index], x.to(known), known[index])
                shown.update(len(given))
    if output == "probability":
        filled = _as_chances(rows, filled, missing.any(0))
    results = [completed(rows, table, output == "probability") for table in filled]
    return results if output == "draws" else results[0]

"""``hm.diagnose``: each check, when it counts as a fault, and the words for it."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from harmonium._data.rows import CHUNK_CELLS, Array, Rows
from harmonium._deep.belief import _log_weights, upward
from harmonium._errors import whole
from harmonium._inference import comparison, meanfield
from harmonium._inference.diagnosis import Diagnosis as Diagnosis
from harmonium._inference.diagnosis import Finding
from harmonium._models.dbn import DBN, Model, checked, machines
from harmonium._sampling.mixing import R_HAT_LIMIT, Mixing
from harmonium._sampling.plan import Sampler
from harmonium._sampling.tempering import ParallelTempering
from harmonium._verbs.sample import Request, sample

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 4096, 256, 1 << 24  # how much of the data is examined
_MEAN_FIELD_ROWS = 1024
_STUCK = 0.02  # a unit is dead if its mean stays below this, and saturated if it stays this near 1
_MANY_STUCK = 0.05  # of a layer
_LARGE_GAP = 0.05  # of the entropy of independent columns
_LISTABLE = 20  # columns, up to which the training rows may well be all the rows that there are


def _examined(rows: Rows, generator: torch.Generator) -> Tensor:
    """Return some of the rows in random order, with any probabilities in them drawn."""
    count = min(len(rows), _MOST_ROWS, max(_FEWEST_ROWS, _CELLS // rows.width))
    random = np.random.default_rng(
        int(torch.randint(1 << 62, (), generator=generator, device=generator.device))
    )
    v = rows.take(
        random.choice(len(rows), count, replace=False), torch.zeros((), dtype=torch.float32)
    )
    return v.gt_(torch.from_numpy(random.random(v.shape, np.float32))) if rows.has_fractions else v


def _explained(
    model: Model, v: Tensor, generator: torch.Generator
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """Return log p* of some rows, or a bound on it, and each hidden unit's least and most mean."""
    energies = [machine._energy().to(torch.float64) for machine in machines(model)]
    v = v if energies[0].factorises else v[:_MEAN_FIELD_ROWS]
    scores, ranges = [], []
    for chunk in v.split(max(1, CHUNK_CELLS // sum(units.n for units in model.layers))):
        x = chunk.to(energies[0].like)
        if isinstance(model, DBN):
            means = upward(energies, x)
            scores.append(_log_weights(energies, x, 1, generator)[:, 0])
        else:
            means = meanfield.posterior(energies[0], x, model._known_moments())
            scores.append(energies[0].bound(means))
        ranges.append([torch.stack([h.amin(0), h.amax(0)]) for h in means[1:]])
    layers = [torch.cat(parts) for parts in zip(*ranges, strict=True)]
    return torch.cat(scores), [h.amin(0) for h in layers], [h.amax(0) for h in layers]


def _mixing(mixing: Mixing, sampler: Sampler | None) -> Iterator[Finding]:
    if mixing.mixed:
        return
    name, remedy = "Gibbs sampling", "Sample and diagnose with sampler=hm.ParallelTempering()"
    if isinstance(sampler, ParallelTempering):
        name, remedy = "Parallel tempering", "Use more temperatures and more sweeps"
    evidence = f"chains from different starts still disagree (split R-hat {mixing.r_hat:.3g})"
    if mixing.r_hat < R_HAT_LIMIT:
        evidence = "too few replicas have crossed the ladder"
    yield Finding(
        "mixing",
        f"{name} does not mix: after {mixing.sweeps:,} sweeps, {evidence}. Samples may show the "
        "modes in the wrong shares.",
        f"{remedy}, or train with a larger l2 penalty.",
    )


def _moments(
    means: comparison.Gaps,
    activity: comparison.Gaps,
    pairs: comparison.Gaps,
    names: tuple[str, ...] | None,
    mixed: bool,
) -> Iterator[Finding]:
    def worst(gaps: comparison.Gaps) -> str:
        return " and ".join(repr(names[i]) if names else str(i + 1) for i in gaps.worst)

    def values(gaps: comparison.Gaps) -> str:
        return f"{gaps.values[1]:.3g} against {gaps.values[0]:.3g} in the data"

    counting = "" if names else " (counting from 1)"
    train = "Train" if mixed else "Poor mixing may be the cause; if it is not, train"
    if means.wrong or activity.wrong:
        problem = f"Fresh samples have the wrong number of ones in a row: {values(activity)}."
        if means.wrong:
            problem = (
                f"Fresh samples have the wrong mean in {means.wrong:,} of {means.tested:,} "
                f"columns. The clearest is column {worst(means)}{counting}: {values(means)}."
            )
        remedy = f"{train} for more steps, with hm.PCD and a larger k or with tempering."
        yield Finding("means", problem, remedy)
    if pairs.wrong:
        yield Finding(
            "correlations",
            f"Fresh samples have the wrong correlation in {pairs.wrong:,} of {pairs.tested:,} "
            f"pairs of columns. The clearest is {worst(pairs)}{counting}: {values(pairs)}.",
            f"{train} for more steps, with more hidden units, a smaller penalty, or "
            "visible couplings (hm.BM).",
        )


def _stuck(dead: list[Tensor], saturated: list[Tensor]) -> Iterator[Finding]:
    def many(layers: list[Tensor]) -> str:
        return " and ".join(
            f"{int(stuck.sum()):,} of the {len(stuck):,} units in hidden layer {layer}"
            for layer, stuck in enumerate(layers, 1)
            if stuck.any() and stuck.sum() >= _MANY_STUCK * len(stuck)
        )

    remedy = "Train a new model with centring and a lower learning rate, or use fewer units."
    if units := many(dead):
        yield Finding("dead", f"Dead units learn nothing: no row turns on {units}.", remedy)
    if units := many(saturated):
        problem = f"Saturated units only act as biases: no row turns off {units}."
        yield Finding("saturated", problem, remedy)


def _gap(train: Tensor, valid: Tensor) -> tuple[float, float]:
    """Return the difference of two mean scores, in which log Z cancels, and its standard error."""
    # A few rows cannot measure their own spread, so they borrow that of all rows.
    pooled = torch.cat([train, valid]).var()
    variance = sum(float((x.var() if len(x) >= 30 else pooled) / len(x)) for x in (train, valid))
    return float(train.mean() - valid.mean()), math.sqrt(variance)


def _overfitting(gap: float, stderr: float, entropy: float) -> Iterator[Finding]:
    if gap > max(4 * stderr, _LARGE_GAP * entropy):
        yield Finding(
            "overfitting",
            f"The model overfits: it scores its training rows {gap:.3g} nats higher than the "
            "validation rows.",
            "Give valid= to fit, so that it keeps the best model, and try a larger l2 penalty, "
            "fewer hidden units or more rows.",
        )


def _copying(copies: comparison.Copies) -> Iterator[Finding]:
    if copies.excessive:
        yield Finding(
            "copying",
            f"The model copies its training rows: {copies.drawn:.0%} of fresh samples repeat one, "
            f"nearly or exactly, where {copies.natural:.0%} of held-out rows do.",
            "Unless the training rows are all that can occur, use a larger l2 penalty, fewer "
            "hidden units or more rows, and do not release these samples as synthetic data.",
        )


def diagnose(
    model: Model,
    X: Array,
    *,
    valid: Array = None,
    n: int = 1024,
    sweeps: int | None = None,
    sampler: Sampler | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    backend: str = "auto",
) -> Diagnosis:
    """Judge a model's fit and mixing on fresh chains, which have never seen the data.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : rows
        The training rows. Up to 4,096 are examined, chosen at random; fewer if they are very wide.
    valid : rows, optional
        Held-out rows. Overfitting is judged only with them, and so is copying in up to 20 columns.
    n : int
        Fresh chains. More of them show smaller faults.
    sweeps : int, optional
        How long they run. By default, as long as pilot chains take to mix, within `sample`'s caps.
    sampler : Gibbs or ParallelTempering, default ``Gibbs()``
        The sampler to judge.
    seed, progress, backend
        As for `sample`.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.diagnose(hm.RBM(3, 2), [[0, 1, 1], [1, 1, 0]] * 100, seed=0).verdict
    'Needs attention: means, correlations.'
    """
    model = checked(model)
    rows = model._rows(X, fractions=True)
    names = model.columns or rows.columns
    held_out = None if valid is None else Rows(valid, rows.schema, name="valid", fractions=True)
    sweeps = None if sweeps is None else whole("sweeps", sweeps, least=0)
    pilot = Request(model, n, None, None, sampler, seed, backend)
    mixing, generator = pilot.plan.mixing()[0], pilot.generator
    sweeps = mixing.sweeps if sweeps is None else sweeps
    drawn = sample(
        model, n, sweeps=sweeps, sampler=sampler, seed=seed, progress=progress, backend=backend
    )
    draws = torch.from_numpy(np.array(drawn, np.float32))
    data = _examined(rows, generator)
    new = None if held_out is None else _examined(held_out, generator)

    means, pairs = comparison.means(data, draws), comparison.correlations(data, draws)
    scores, least, most = _explained(model, data, generator)
    if len(data) < _FEWEST_ROWS:  # so few rows could miss a live unit by chance
        _, least, most = _explained(model, torch.cat([data, draws]), generator)
    dead, saturated = [h < _STUCK for h in most], [h > 1 - _STUCK for h in least]
    findings = [
        *_mixing(mixing, sampler),
        *_moments(means, comparison.activity(data, draws), pairs, names, mixing.mixed),
        *_stuck(dead, saturated),
    ]
    gap = stderr = copies = None
    if new is not None:
        gap, stderr = _gap(scores, _explained(model, new, generator)[0])
        findings += _overfitting(gap, stderr, float(model.layers[0].entropy(data.mean(0)).sum()))
    if new is not None or rows.width > _LISTABLE:
        copies = comparison.copies(data, draws, new)
        findings += _copying(copies)
    return Diagnosis(
        findings=findings,
        chains=len(draws),
        sweeps=sweeps,
        r_hat=mixing.r_hat,
        autocorrelation_time=mixing.autocorrelation_time,
        mean_error=means.error,
        mean_noise=means.noise,
        correlation_error=pairs.error,
        correlation_noise=pairs.noise,
        dead=[stuck.nonzero()[:, 0].tolist() for stuck in dead],
        saturated=[stuck.nonzero()[:, 0].tolist() for stuck in saturated],
        gap=gap,
        gap_stderr=stderr,
        copies=None if copies is None else copies.drawn,
        natural_copies=None if copies is None else copies.natural,
    )

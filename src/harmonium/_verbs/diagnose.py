"""``hm.diagnose``."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._backends.choice import engine_for
from harmonium._data.batches import checked_weights
from harmonium._data.rows import CHUNK_CELLS, Array, Rows, to_numpy
from harmonium._data.sites import with_target
from harmonium._data.table import are_whole
from harmonium._data.target_sequence import target_of
from harmonium._devices import Device, placed, within_memory
from harmonium._diagnosis import comparison, findings
from harmonium._diagnosis.comparison import Features
from harmonium._diagnosis.copies import copies
from harmonium._diagnosis.diagnosis import Diagnosis as Diagnosis
from harmonium._distributed.ranks import alone
from harmonium._errors import whole
from harmonium._inference import directed, mean_field
from harmonium._inference.directed import upward
from harmonium._models.base import Model, checked
from harmonium._models.energy import observed
from harmonium._sampling.base import Sampler
from harmonium._sampling.starts import completed
from harmonium._units.base import Units
from harmonium._verbs.sample import Request, sample

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 4096, 256, 1 << 24  # how much of the data is examined
_MEAN_FIELD_ROWS = 1024
_STUCK = 0.02  # the most that the chance of another state can be, in a unit that is stuck
_STILL = 0.1  # the range of a dead quantity's mean, in its standard deviations
_LISTABLE = 1 << 20  # states, up to which the training rows may well be all that there are
_FILLING = 100  # sweeps that draw the missing cells
_LIKE = torch.zeros((), dtype=torch.float32, device="cpu")


def _repeats(sample_weight: Array, rows: Rows) -> NDArray[np.float64] | None:
    """Return how many rows each is worth: whole weights count, and of others the largest is one."""
    if (scaled := checked_weights(sample_weight, rows)) is None:
        return None
    given = to_numpy(sample_weight, "sample_weight")
    return given.astype(np.float64) if are_whole(given) else scaled


def _examined(
    rows: Rows, random: np.random.Generator, repeats: NDArray[np.float64] | None = None
) -> Tensor:
    """Return some of the rows in random order, with any probabilities in them drawn."""
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _CELLS // rows.schema.units.width))
    if repeats is None:
        index = random.choice(len(rows), min(len(rows), most), replace=False)
    else:
        # Evenly spaced points take no row more often than it is worth, so noise is as it seems.
        order = random.permutation(len(rows))
        ends = np.cumsum(repeats[order])
        count = min(int(ends[-1]), most)
        points = (random.permutation(count) + random.random()) * (ends[-1] / count)
        index = order[np.searchsorted(ends[:-1], points, side="right")]
    v = rows.take(index, _LIKE)
    return rows.drawn(v, random) if rows.has_fractions else v


def _activity(units: Units, h: Tensor) -> Tensor:
    """Return the chance of each state, or a quantity's mean in its standard deviations."""
    features, h = Features(units), h.cpu()
    x = features.of(h).clone()
    x[:, features.real] /= features.of(units.variance(h))[:, features.real].sqrt()
    return x


def _stuck(units: Units, activity: Tensor) -> tuple[Tensor, Tensor]:
    """Return which units are dead, and which saturated."""
    features, least, most = Features(units), activity.amin(0), activity.amax(0)
    dead = torch.where(features.real, most - least < _STILL, features.two_state & (most < _STUCK))
    saturated, every = ~features.real & (least > 1 - _STUCK), torch.arange(units.n)
    return torch.isin(every, features.column[dead]), torch.isin(every, features.column[saturated])


def _explained(model: Model, v: Tensor, generator: torch.Generator) -> tuple[Tensor, list[Tensor]]:
    """Return log p* of some rows, or a bound on it, and the extremes of each hidden layer."""
    energies = [machine.as_energy().to(torch.float64) for machine in model.machines]
    # The draws are made where the generator is, which is not always where float64 is.
    drawing = (
        energies
        if energies[0].like.device == generator.device
        else directed.energies(model.machines)
    )
    v = v if energies[0].factorises and observed(v) is None else v[:_MEAN_FIELD_ROWS]
    scores, ranges = [], []
    for chunk in v.split(max(1, CHUNK_CELLS // sum(units.width for units in model.layers))):
        x = chunk.to(energies[0].like)
        if model.directed:
            scores.append(
                directed.importance_weights(drawing, x.to(drawing[0].like), 1, generator)[:, 0]
            )
            means = upward(energies, mean_field.posterior(energies[0], x, None)[0])
        else:
            means = mean_field.posterior(energies[0], x, model.machines[0].known_moments())
            scores.append(energies[0].bound(means, observed(x)))
        hidden = map(_activity, model.layers[1:], means[1:])
        ranges.append([torch.stack([h.amin(0), h.amax(0)]) for h in hidden])
    return torch.cat(scores).cpu(), [torch.cat(parts) for parts in zip(*ranges, strict=True)]


def _filled(model: Model, v: Tensor, generator: torch.Generator, backend: str) -> Tensor:
    """Draw the missing cells given the others; for a DBN, in its lowest RBM."""
    engine = engine_for(model.machines[0].as_energy(), backend)
    return completed(engine, v.to(engine.energy.like), generator, _FILLING)[0].to(v)


def _equally_complete(train: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Give each set of rows the other's gaps too, if it has clearly more or fewer."""
    if comparison.totals(train.isnan().float(), valid.isnan().float()).wrong:
        return comparison.missing_as_in(train, valid), comparison.missing_as_in(valid, train)
    return train, valid


def _gap(train: Tensor, valid: Tensor) -> tuple[float, float]:
    """Return the difference of two mean scores, in which log Z cancels, and its standard error."""
    # A few rows cannot measure their own spread, so they borrow that of all rows.
    pooled = torch.cat([train, valid]).var()
    variance = sum(float((x.var() if len(x) >= 30 else pooled) / len(x)) for x in (train, valid))
    return float(train.mean() - valid.mean()), math.sqrt(variance)


def _entropy(units: Units, v: Tensor) -> float:
    """Return the entropy of a row's observed cells if independent, with real ones standardised."""
    real = torch.from_numpy(units.standardised[units.slots.unit])
    means = torch.where(real, units.mean(units.rest(v)), v.nanmean(0))
    return float((units.entropy(means) * (~v.isnan()).float().mean(0)).nansum())


@alone()
@within_memory()
def diagnose(
    model: Model,
    X: Array,
    *,
    valid: Array = None,
    sample_weight: Array = None,
    n: int = 1024,
    sweeps: int | None = None,
    sampler: Sampler | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    backend: str = "auto",
    device: Device = None,
) -> Diagnosis:
    """Judge a model's fit and mixing on fresh chains, which have never seen the data.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : rows
        The training rows. Up to 4,096 are examined, chosen at random; fewer if they are very wide.
        Cells may be missing.
    valid : rows, optional
        Held-out rows. Overfitting is judged only with them, and so is copying where there are
        at most 2²⁰ possible rows.
    sample_weight : array, optional
        The weights that ``X`` was fitted with. Whole numbers count repeats of a row.
    n : int
        Fresh chains. More of them show smaller faults.
    sweeps : int, optional
        How long they run. By default, as long as pilot chains take to mix, within `sample`'s caps.
    sampler : Gibbs or ParallelTempering, optional
        The sampler to judge. By default it is Gibbs, from the modes that the model carries, if
        any; mixing is then measured within them.
    seed, progress, backend, device
        As for `sample`.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.diagnose(hm.RBM(3, 2), [[0, 1, 1], [1, 1, 0]] * 100, seed=0).verdict
    'Needs attention: means, correlations.'
    """
    model = placed(checked(model), device)
    rows, units, held_out = model.encode(X, fractions=True, missing=True), model.layers[0], None
    if valid is not None:
        held_out = Rows(valid, rows.schema, name="valid", fractions=True, missing=True)
    repeats = _repeats(sample_weight, rows)
    sweeps = None if sweeps is None else whole("sweeps", sweeps, least=0)
    pilot = Request(model, n, None, None, sampler, seed, backend)
    mixing, generator = pilot.plan.mixing()[0], pilot.generator
    sweeps = mixing.sweeps if sweeps is None else sweeps
    drawn = sample(
        model, n, sweeps=sweeps, sampler=sampler, seed=seed, progress=progress, backend=backend
    )
    random = np.random.default_rng(
        int(torch.randint(1 << 62, (), generator=generator, device=generator.device))
    )
    v, fresh = _examined(rows, random, repeats), model.encode(drawn).take(slice(None), _LIKE)
    new = None if held_out is None else _examined(held_out, random)

    features = Features(units)
    data, draws = features.of(v), features.of(fresh)
    # Where the gaps depend on the other cells, even the true model differs from the observed ones.
    filled = comparison.selective(data)
    seen = features.of(_filled(model, v, generator, backend)) if filled else data
    means = comparison.means(features, seen, draws)
    pairs = comparison.correlations(features, seen, draws)
    totals = comparison.totals(seen[:, features.two_state], draws[:, features.two_state])
    schema, hidden = with_target(rows.schema, target_of(X)), any(h.n for h in model.layers[1:])
    moments = findings.Moments(schema, features, mixed=mixing.mixed, filled=filled, hidden=hidden)

    few = len(v) < _FEWEST_ROWS  # so few rows could miss a live unit by chance
    scores, activities = _explained(model, torch.cat([fresh, v]) if few else v, generator)
    stuck = list(map(_stuck, model.layers[1:], activities))
    dead, saturated = [layer[0] for layer in stuck], [layer[1] for layer in stuck]
    found = [
        *findings.of_mixing(mixing, sampler),
        *moments.of_means(means, totals),
        *moments.of_spreads(comparison.spreads(features, seen, draws)),
        *moments.of_pairs(pairs, coupled=(0, 0) in model.machines[0].pairs),
        *findings.of_stuck(dead, saturated),
    ]
    gap = stderr = copied = None
    if new is not None:
        # The held-out rows have no weights, so the training rows go without theirs.
        train = v if repeats is None else _examined(rows, random, np.sign(repeats))
        train, others = _equally_complete(train, new)
        scores = _explained(model, train, generator)[0] if few or train is not v else scores
        gap, stderr = _gap(scores, _explained(model, others, generator)[0])
        found += findings.of_overfitting(gap, stderr, _entropy(units, train), hidden)
    strangers = None if new is None or repeats is not None else features.of(new)
    if strangers is not None or not units.finite.all() or units.count > _LISTABLE:
        copied = copies(features, data, draws, strangers)
        found += findings.of_copying(copied, hidden)
    return Diagnosis(
        findings=found,
        chains=len(draws),
        sweeps=sweeps,
        r_hat=mixing.r_hat,
        autocorrelation_time=mixing.autocorrelation_time,
        mean_error=means.error,
        mean_noise=means.noise,
        correlation_error=pairs.error,
        correlation_noise=pairs.noise,
        dead=[layer.nonzero()[:, 0].tolist() for layer in dead],
        saturated=[layer.nonzero()[:, 0].tolist() for layer in saturated],
        gap=gap,
        gap_stderr=stderr,
        copies=None if copied is None else copied.drawn,
        natural_copies=None if copied is None else copied.natural,
    )

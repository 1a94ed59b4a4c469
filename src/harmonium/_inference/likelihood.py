"""Log-likelihoods: log Σₕ exp(-E(v, h)) for each row, minus log Z, with checks on both."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.choice import engine_for
from harmonium._data.rows import Rows
from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._errors import more_than, say
from harmonium._inference import exact, mean_field, missing_cells
from harmonium._inference.ais import Annealer, Run, Schedule, Weights
from harmonium._inference.estimate import Estimate, Kind
from harmonium._inference.mixture_ais import annealer_from
from harmonium._models.energy import Energy, States, observed
from harmonium._models.equilibrium import Equilibrium, Measures
from harmonium._models.mixture import Mixture
from harmonium._progress import bar
from harmonium._sampling.starts import (
    base_for,
    broadened,
    clamped,
    completed,
    dispersed,
    fitted_base,
)

_PRECISION = 0.02  # the standard error that AIS aims at by default
_FIRST_STEPS = 1024
_DEFAULT_STEPS = 1 << 17
_DEFAULT_WORK = 2.5e12  # temperatures × chains × couplings at which the default gives up
_MOST_STEPS = 1 << 21  # where a requested precision gives up
_LEAST_ESS = 0.2  # as a share of the chains
_GAP = 1.0  # nats by which annealing from the data may exceed annealing from the base
_CHECK_CHAINS = 32
_KINDS: list[list[Kind]] = [["exact", "bound"], ["estimate", "estimated bound"]]
_ROW_CHAINS = 8
_ROW_STARTS = 8  # of mean field, in search of a posterior's modes
_NEGLIGIBLE = 8.0  # nats below the best mode
_ROW_SMOOTHING = 0.1  # mean field is too sure of itself


@dataclass(frozen=True)
class Effort:
    """How hard to work. With neither ``temperatures`` nor ``precision``, AIS chooses."""

    chains: int = 128
    temperatures: int | None = None
    precision: float | None = None
    exact_cost: int = exact.QUICK  # the dearest exact sum that "auto" prefers to AIS
    row_steps: int = 1024  # the longest schedule for one row, where temperatures are given
    carried: float = 0.05  # the largest error with which "auto" takes a model's own log Z


def knowing(found: Equilibrium | None) -> dict[str, Any]:
    """Return the arguments that tell a `Scorer` what a model carries."""
    return {} if found is None else {"modes": found.modes, "measures": found.measures}


class Scorer:
    """Scores one model. What speaks against its results gathers in ``doubts``.

    It anneals from the ``modes`` if there are several, and may take log Z from the ``measures``.
    The ``ranks`` share the chains for log Z; each needs a generator with a seed of its own.
    """

    def __init__(
        self,
        energy: Energy,
        moments: States | None,
        effort: Effort,
        backend: str,
        generator: torch.Generator,
        progress: bool | None,
        ranks: Ranks = ALONE,
        *,
        modes: Mixture | None = None,
        measures: Measures | None = None,
    ) -> None:
        self._modes, self._measures = modes, measures
        self._engine, self._energy = engine_for(energy, backend), energy.to(torch.float64)
        self._moments, self._effort, self._ranks = moments, effort, ranks
        self._generator, self._progress = generator, progress
        self._schedule: Schedule | None = None
        self.doubts: list[str] = []

    @cached_property
    def _annealer(self) -> Annealer:
        if self._modes is not None and len(self._modes) > 1:
            rest = self._generator, self._progress, self._ranks
            return annealer_from(self._engine, self._modes, *rest)
        base = fitted_base(self._engine, self._moments, self._generator)
        base = broadened(self._energy, base, self._effort.temperatures)
        self._ranks.align(base)
        return Annealer(self._engine, base, self._generator, self._progress, self._ranks)

    def _enumerates(self, method: str, rows: int | None = None) -> bool:
        if method == "exact":
            exact.require_feasible(self._energy, rows)
        cheap = exact.cost(self._energy, rows) <= self._effort.exact_cost
        return method == "exact" or (method in {"auto", "bound"} and cheap)

    def _anneal(self) -> tuple[Run, Schedule]:
        effort = self._effort
        if effort.temperatures is not None:
            return self._annealer.fixed(effort.temperatures - 1, effort.chains)
        most = _MOST_STEPS
        if effort.precision is None:
            work = effort.chains * (1 + sum(W.numel() for W in self._energy.weights.values()))
            most = min(_DEFAULT_STEPS, max(8 * _FIRST_STEPS, int(_DEFAULT_WORK / work)))
        variance = min(0.5, effort.chains * (effort.precision or _PRECISION) ** 2)
        return self._annealer.until(variance, effort.chains, _FIRST_STEPS, most)

    def log_partition(self, method: str) -> Estimate:
        if self._enumerates(method):
            return Estimate(value=float(exact.log_sum(self._energy)))
        known, effort = self._measures, self._effort
        known = known if known and known.ess >= _LEAST_ESS * effort.chains else None
        if (
            known
            and method in {"auto", "bound"}
            and known.stderr <= min(effort.precision or 1, effort.carried)
        ):
            steps = max(_FIRST_STEPS, int(known.work) // (2 * effort.chains))
            self._schedule = self._annealer.even(steps)
            return Estimate(value=known.log_z, stderr=known.stderr, kind="estimate", ess=known.ess)
        run, self._schedule = self._anneal()
        chains, precision = self._effort.chains, self._effort.precision
        ess, stderr = float(run.ess), float(run.stderr)
        if ess < max(_LEAST_ESS * chains, 10):
            more = more_than(self._schedule.steps + 1, "temperatures")
            self.doubts.append(
                f"AIS rests on few chains (effective sample size {ess:.1f} of {chains}), so log Z "
                "is probably too low and the likelihood too high. "
                + say("Use {}, more {chains}, or a {precision}.", more)
            )
        elif precision is not None and stderr > precision:
            self.doubts.append(
                f"AIS stopped at {self._schedule.steps + 1:,} temperatures with a standard error "
                f"of {stderr:.2g}, short of {precision:g}. " + say("Use more {chains}.")
            )
        value = float(run.log_mean)
        return Estimate(
            value=value, stderr=stderr, kind="estimate", reliable=not self.doubts, ess=ess
        )

    def _clamped(self, v: Tensor) -> Annealer:
        """Return an annealer whose base, row by row, lies midway between the posterior's modes."""
        energy = self._engine.energy
        v = v.to(energy.like)
        starts = dispersed(energy, _ROW_STARTS * len(v), self._generator)
        repeated = v.repeat(_ROW_STARTS, 1)
        chains = clamped(self._engine, repeated, observed(repeated), starts).chains
        chains.relax(10)
        # A base at one fixed point of mean field would shut out the others.
        modes = [
            torch.cat([usual, others]).unflatten(0, (1 + _ROW_STARTS, len(v)))
            for usual, others in zip(
                mean_field.posterior(energy, v, self._moments), chains.states, strict=True
            )
        ]
        bounds = energy.bound(modes, observed(v))
        matters = (bounds >= bounds.amax(0) - _NEGLIGIBLE)[..., None]
        means = [
            (x.where(matters, torch.inf).amin(0) + x.where(matters, -torch.inf).amax(0)) / 2
            for x in modes
        ]
        return Annealer(self._engine, base_for(energy, means, _ROW_SMOOTHING), self._generator)

    def _clamped_ais(self, rows: Rows) -> tuple[Tensor, float]:
        """Estimate each row's sum over its unobserved units, and the error of their mean."""
        like, effort = self._energy.like, self._effort
        chains = min(effort.chains, max(_ROW_CHAINS, 4096 // len(rows)))
        if effort.temperatures is None:
            v = rows.spread(32, like)
            # A row's estimate is low by about half its squared error, however many rows there are.
            variance = chains * min(0.01, len(rows) * (effort.precision or _PRECISION) ** 2 / 4)
            _, schedule = self._clamped(v).until(min(0.5, variance), chains, 64, 4096, v)
        else:
            schedule = Schedule.even(min(effort.temperatures - 1, effort.row_steps))
        runs = []
        with bar(self._progress, "Annealing rows", len(rows), "rows") as shown:
            for chunk in rows.slices(chains * (sum(self._energy.sizes) + 64)):
                v = rows.take(chunk, like)
                runs.append(self._clamped(v).forward(schedule, chains, v))
                shown.update(len(v))
        run = Weights(torch.cat([run.log_weights for run in runs]))
        if float(run.ess.mean()) < chains / 2:
            self.doubts.append(
                "The sums over the unobserved units have uneven weights, so the likelihood of each "
                "row is probably too low. Leave the number of temperatures to the default."
            )
        return run.log_mean.to(like), float(run.stderr.norm()) / len(rows)

    def _bounds(self, rows: Rows) -> Tensor:
        energy, bounds = self._energy, []
        for chunk in rows.slices(sum(energy.sizes)):
            v = rows.take(chunk, energy.like)
            bounds.append(energy.bound(mean_field.posterior(energy, v, self._moments), observed(v)))
        return torch.cat(bounds)

    def _with_missing(self, rows: Rows, method: str) -> tuple[Tensor, float, str]:
        """Do as `_numerators`, and sum over the missing cells too: exactly where they are few."""
        energy, budget, missing = self._energy, self._effort.exact_cost, rows.missing()
        values, left = energy.like.new_empty(len(rows)), np.array(missing.any(1))
        parts = []
        if len(complete := np.flatnonzero(~left)):
            parts.append((complete, *self._numerators(rows.only(complete), method)))
        groups = missing_cells.patterns(missing)
        if method == "exact" or (
            method != "ais" and len(groups) * missing_cells.OVERHEAD <= budget
        ):
            costs = [
                missing_cells.row_cost(energy, rows.take(g[:1], energy.like)[0]) for g in groups
            ]
            if method == "exact":
                total = sum(cost * len(group) for cost, group in zip(costs, groups, strict=True))
                exact.require_affordable(total, "every way to fill the missing cells")
            for cost, group in zip(costs, groups, strict=True):
                if method == "exact" or cost * len(rows) <= budget:
                    for index in np.array_split(group, -(-len(group) // 256)):
                        values[index] = missing_cells.log_sum(energy, rows.take(index, energy.like))
                    left[group] = False
        if len(rest := np.flatnonzero(left)):
            if method == "bound" and not energy.factorises:
                parts.append((rest, self._bounds(rows.only(rest)), 0.0, "bound"))
            else:
                parts.append((rest, *self._clamped_ais(rows.only(rest)), "estimate"))
        for index, found, _, _ in parts:
            values[index] = found
        error = math.hypot(*(len(index) * error for index, _, error, _ in parts)) / len(rows)
        return values, error, " ".join(kind for *_, kind in parts)

    def _numerators(self, rows: Rows, method: str) -> tuple[Tensor, float, str]:
        """Return log Σₕ exp(-E(v, h)) for each row, the error of their mean, and their kind."""
        if rows.has_missing:
            return self._with_missing(rows, method)
        energy = self._energy
        chunks = (rows.take(chunk, energy.like) for chunk in rows.slices(sum(energy.sizes)))
        if energy.factorises:
            return torch.cat([-energy.free_energy(v) for v in chunks]), 0.0, "exact"
        if method == "bound":
            return self._bounds(rows), 0.0, "bound"
        if self._enumerates("auto" if method == "raise" else method, len(rows)):
            # Few rows and many hidden states at a time, as each step multiplies its rows afresh.
            chunks = (rows.take(c, energy.like) for c in rows.slices(256 * sum(energy.sizes)))
            return torch.cat([exact.log_sum(energy, v) for v in chunks]), 0.0, "exact"
        return *self._clamped_ais(rows), "estimate"

    def _from_data(self, rows: Rows, count: int, chains: int) -> tuple[float, float]:
        """Return RAISE's stand-in for log Z over some of the rows, and its standard error.

        Each row's chains melt from that row (Burda, Grosse and Salakhutdinov 2015). Rows that
        are left out keep their own numerators, which makes this a control variate.
        """
        assert self._schedule is not None
        v = rows.spread(count, self._engine.energy.like)
        each = max(1, chains // len(v))
        states = completed(self._engine, v.repeat_interleave(each, 0), self._generator, sweeps=200)
        run = self._annealer.reverse(self._schedule, states, len(v))
        values = -run.log_mean
        if len(v) == len(rows) and each > 1:
            return float(values.mean()), float(run.stderr.norm()) / len(v)
        return float(values.mean()), float(values.std()) / math.sqrt(len(v))

    def cross_check(self, rows: Rows, log_z: Estimate) -> None:
        """Look for a mode that holds data and that AIS missed, which its error cannot show."""
        if log_z.kind != "estimate" or not log_z.reliable:
            return
        value, _ = self._from_data(rows, _CHECK_CHAINS, _CHECK_CHAINS)
        # The noise is judged from the forward run. A mode that holds a few of the rows would
        # widen the backward run's own error enough to hide itself.
        noise = log_z.stderr * math.sqrt(1 + self._effort.chains / _CHECK_CHAINS)
        if value - log_z.value > _GAP + 2 * noise:
            self.doubts.append(
                f"Annealing backwards from the rows gives a likelihood {value - log_z.value:.1f} "
                "nats lower, so AIS may have missed a mode. "
                + say("Report {method} {='raise'} beside it, or use more {temperatures}.")
            )

    def log_likelihood(self, rows: Rows, method: str, *, cross_check: bool = True) -> Estimate:
        if method == "exact" and not self._energy.factorises:
            exact.require_feasible(self._energy, len(rows))
        log_z = self.log_partition(method)
        if method == "raise":
            self.doubts.clear()  # the forward run only chose the schedule
            value, stderr = self._from_data(rows, self._effort.chains, 2 * self._effort.chains)
            log_z = Estimate(value=value, stderr=stderr, kind="estimated bound")
        elif cross_check:
            self.cross_check(rows, log_z)
        numerators = joined(rows, lambda own: self._numerators(own, method))
        self.doubts = [*dict.fromkeys(chain.from_iterable(self._ranks.gathered(self.doubts)))]
        found = likelihood(rows, *numerators, log_z)
        return replace(found, reliable=found.reliable and not self.doubts)


def joined(
    rows: Rows, numerators: Callable[[Rows], tuple[Tensor, float, str]]
) -> tuple[Tensor, float, str]:
    """Return what `likelihood` takes for all rows, of which each rank scores its own."""

    def part(own: Rows, _span: slice) -> tuple[Tensor, float, str]:
        values, error, kind = numerators(own)
        return values.cpu(), error * (len(own) / len(rows)), kind

    values, errors, kinds = zip(*rows.by_rank(part), strict=True)
    return torch.cat(values), math.hypot(*errors), " ".join(kinds)


def likelihood(
    rows: Rows, numerators: Tensor, error: float, kind: str, log_z: Estimate
) -> Estimate:
    """Join each row's log p*(v), whose mean has this ``error`` and ``kind``, with log Z."""
    per_row = numerators + rows.log_measure().to(numerators) - log_z.value
    kinds = {kind, log_z.kind}
    sampled, bounded = any("estimate" in k for k in kinds), any("bound" in k for k in kinds)
    return Estimate(
        reliable=not rows.leaves_a_constant,
        value=float(per_row.mean()),
        stderr=math.hypot(log_z.stderr, error),
        kind=_KINDS[sampled][bounded],
        ess=log_z.ess,
        per_row=rows.give_back(per_row),
        row_stderr=float(per_row.std()) / math.sqrt(len(rows)) if len(rows) > 1 else math.nan,
    )

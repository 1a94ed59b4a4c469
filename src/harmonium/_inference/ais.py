"""Annealed importance sampling (Neal 2001), forwards and in reverse, for every machine."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._models.energy import States, observed
from harmonium._progress import bar
from harmonium._sampling.base import State
from harmonium._sampling.defaults import default_move
from harmonium._sampling.starts import clamped, independent
from harmonium._sampling.tempering import respaced

_SEGMENTS = 32


@dataclass(frozen=True)
class Schedule:
    """``steps`` changes of temperature, shared equally among the gaps between the ``knots``."""

    steps: int
    knots: Tensor

    @classmethod
    def even(cls, steps: int) -> "Schedule":
        return cls(steps, torch.linspace(0, 1, _SEGMENTS + 1, dtype=torch.float64))

    def betas(self) -> Tensor:
        return respaced(self.knots, torch.ones(_SEGMENTS), self.steps + 1)

    def adapted(self, variances: Tensor) -> "Schedule":
        """Crowd the temperatures where the weights spread, which minimises their total variance."""
        spread = variances.sqrt()
        costs = spread + spread.mean() / 2 + 1e-12  # a short run cannot be believed entirely
        return replace(self, knots=respaced(self.knots, costs, _SEGMENTS + 1))


@dataclass(frozen=True)
class Weights:
    """Log weights of shape (rows, chains). The mean weight of a row estimates its sum."""

    log_weights: Tensor

    @property
    def log_mean(self) -> Tensor:
        return self.log_weights.logsumexp(1) - math.log(self.log_weights.shape[1])

    @property
    def variance(self) -> float:
        return float(self.log_weights.var(1).mean())

    @property
    def ess(self) -> Tensor:
        return 1 / self.log_weights.softmax(1).square().sum(1)

    @property
    def stderr(self) -> Tensor:
        """The standard error of ``log_mean``, to first order."""
        chains = self.log_weights.shape[1]
        return ((chains / self.ess - 1).clamp(min=0) / (chains - 1)).sqrt()


@dataclass(frozen=True)
class Run(Weights):
    variances: Tensor  # what each segment of the schedule added to the log weights' variance
    ended: State  # this rank's chains


@dataclass(frozen=True)
class Annealer:
    """Anneals between independent units with the fields ``base`` and the engine's model.

    The ranks share the chains, and each gets the weights of all: on the CPU, in float64.
    """

    engine: Engine
    base: States
    generator: torch.Generator
    progress: bool | None = False
    ranks: Ranks = ALONE

    def even(self, steps: int) -> Schedule:
        return Schedule.even(steps)

    def _started(self, count: int) -> State:
        states = independent(self.engine.energy, self.base, count, self.generator)
        return State(self.engine, states, None, self.base)

    def _melting(self, states: States) -> State:
        return State(self.engine, states, None, self.base)

    def _anneal(self, state: State, betas: Tensor) -> Tensor:
        return default_move(self.engine.energy).anneal(state, betas, self.generator)

    def _own(self, count: int) -> tuple[Tensor, int]:
        """Return the numbers of the chains to run, at least one, and how many of them count."""
        share = self.ranks.share(count)
        index = torch.arange(count, device=self.engine.energy.like.device)
        return index[share] if share.start < share.stop else index[:1], share.stop - share.start

    def _log_base(self, v: Tensor | None) -> Tensor:
        """Return the base's log partition function, with the observed cells of ``v`` clamped."""
        layers, fields = self.engine.energy.layers, [x.cpu().double() for x in self.base]
        terms = [units.log_partition(field) for units, field in zip(layers, fields, strict=True)]
        if v is not None:
            v = v.cpu()
            terms[0] = torch.where(v.isnan(), terms[0], v * fields[0])
        return sum((term.sum(-1) for term in terms[1:]), terms[0].sum(-1))

    def _follow(self, state: State, kept: int, betas: Tensor, rows: int, start: Tensor) -> Run:
        steps, gains = len(betas) - 1, []
        cuts = [steps * segment // _SEGMENTS for segment in range(_SEGMENTS + 1)]
        with bar(self.progress, "Annealing", steps, "temperatures") as shown:
            for first, last in pairwise(cuts):
                gains.append(self._anneal(state, betas[first : last + 1])[:kept])
                shown.update(last - first)
        each = self.ranks.joined(torch.stack(gains).cpu().double(), 1).unflatten(1, (rows, -1))
        variances = each.var(2).mean(1) if each.shape[2] > 1 else torch.zeros(_SEGMENTS)
        return Run(each.sum(0) + start.view(rows, -1), variances, state)

    def forward(self, schedule: Schedule, chains: int, v: Tensor | None = None) -> Run:
        """Estimate Z or, for each row of ``v``, Σₕ exp(-E(v, h)); the base may then go by row."""
        energy, rows = self.engine.energy, 1 if v is None else len(v)
        own, kept = self._own(rows * chains)
        if v is None:
            state = self._started(len(own))
        else:
            base = [field.expand(rows, -1)[own // chains] for field in self.base]
            states = independent(energy, base, len(own), self.generator)
            each = v.to(energy.like)[own // chains]
            state = clamped(self.engine, each, observed(each), states, base)
        return self._follow(state, kept, schedule.betas(), rows, self._log_base(v))

    def reverse(self, schedule: Schedule, states: States, rows: int) -> Run:
        """Melt ``states`` into the base. For true samples, the mean weight estimates 1 / Z."""
        own, kept = self._own(len(states[0]))
        state = self._melting([x[own] for x in states])
        start = -self._log_base(None).expand(rows)
        return self._follow(state, kept, schedule.betas().flip(0), rows, start)

    def fixed(self, steps: int, chains: int, v: Tensor | None = None) -> tuple[Run, Schedule]:
        """Run exactly ``steps`` temperatures, which a short pilot places if there are enough."""
        schedule = self.even(steps)
        if steps >= 32 * _SEGMENTS:
            pilot = self.forward(self.even(steps // 32), chains, v)
            schedule = schedule.adapted(pilot.variances)
        return self.forward(schedule, chains, v), schedule

    def until(
        self, variance: float, chains: int, first: int, most: int, v: Tensor | None = None
    ) -> tuple[Run, Schedule]:
        """Lengthen the schedule until the log weights' variance is this low, or to ``most``."""
        schedule = self.even(first)
        while True:
            run = self.forward(schedule, chains, v)
            # Rare heavy weights show in the standard error before they show in the variance.
            seen = max(run.variance, chains * float(run.stderr.square().mean()))
            if seen <= variance or schedule.steps >= most:
                return run, schedule
            # The variance falls as 1 / steps once the chains keep up with the schedule.
            steps = math.ceil(schedule.steps * min(8, max(2, 1.4 * seen / variance)))
            schedule = replace(
                schedule.adapted(run.variances), steps=most if 1.5 * steps > most else steps
            )

"""Measuring a model's modes: where they lie, and how much of the probability each holds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._inference.ais import Run, Schedule
from harmonium._inference.mixture_ais import Components, annealer_from
from harmonium._models.energy import States
from harmonium._models.mixture import Mixture
from harmonium._sampling.base import State
from harmonium._sampling.defaults import default_move
from harmonium._sampling.modes import WINDOW, modes_of, watched
from harmonium._sampling.starts import base_for, broadened, completed, independent


def scouted(
    engine: Engine, v: Tensor, moments: States, most: int, generator: torch.Generator
) -> tuple[Mixture, State]:
    """Return up to ``most`` modes, and the chains that found them.

    Most start at the rows ``v``. The others are annealed, to find modes that hold no data.
    """
    energy, move = engine.energy, default_move(engine.energy)
    base = broadened(energy, base_for(energy, moments))
    cooled = State(engine, independent(energy, base, len(v) // 4, generator), None, base)
    move.anneal(cooled, torch.linspace(0, 1, WINDOW + 1, dtype=torch.float64), generator)
    starts = zip(completed(engine, v, generator), cooled.states, strict=True)
    state = State(engine, [torch.cat(both) for both in starts], None)
    move.step(state, WINDOW // 2, generator)
    return modes_of(state, watched(move, state, generator), most, generator), state


def labels_of(modes: Mixture, v: Tensor) -> Tensor:
    """Return the likeliest mode of each visible state."""
    return modes.odds(v).argmax(1)


@dataclass(frozen=True, eq=False)
class Weighing:
    """The end of a run of AIS: weighted states, each of which counts for one mode."""

    run: Run
    schedule: Schedule
    log_weights: Tensor
    labels: Tensor
    count: int  # of modes

    @property
    def log_z(self) -> float:
        return float(self.log_weights.logsumexp(0)) - math.log(len(self.labels))

    @property
    def ess(self) -> float:
        return 1 / float(self.log_weights.softmax(0).square().sum())

    @cached_property
    def _members(self) -> Tensor:
        return self.labels[:, None] == torch.arange(self.count)

    @cached_property
    def _by_mode(self) -> Tensor:
        return self.log_weights[:, None].where(self._members, -torch.inf)

    @property
    def log_shares(self) -> Tensor:
        """Minus infinity for a mode in which no chain ended."""
        return self._by_mode.logsumexp(0) - self.log_weights.logsumexp(0)

    def _variance(self, terms: Tensor) -> Tensor:
        """Return that of the sum of each column. Each component had a fixed number of chains."""
        ended = self.run.ended
        first = ended.first if isinstance(ended, Components) else torch.zeros_like(self.labels)
        sums = terms.new_zeros(self.count, terms.shape[1]).index_add_(0, first, terms)
        counts = first.bincount(minlength=self.count)[first, None]
        return ((terms - sums[first] / counts).square() * counts / (counts - 1).clamp(min=1)).sum(0)

    @property
    def stderr(self) -> float:
        return float(self._variance(self.log_weights.softmax(0)[:, None]).sqrt())

    @property
    def errors(self) -> Tensor:
        """The standard error of the log of each mode's weight."""
        return self._variance(self._by_mode.softmax(0).nan_to_num()).sqrt()

    @property
    def share_errors(self) -> Tensor:
        terms = self.log_weights.softmax(0)[:, None] * (
            self._members.double() - self.log_shares.exp()
        )
        return self._variance(terms).sqrt()

    @property
    def spread(self) -> float:
        """The variance of the log weights within a mode, on average by the modes' shares."""
        counts = self._members.sum(0).clamp(min=1)
        means = self.log_weights @ self._members.double() / counts
        squares = (self.log_weights - means[self.labels]).square() @ self._members.double()
        return float(self.log_shares.exp() @ (squares / counts))

    def tilted(self, gains: Tensor) -> "Weighing":
        """Return that of a model that gives the states so much more log weight."""
        return replace(self, log_weights=self.log_weights + gains)


def weighed(
    engine: Engine,
    modes: Mixture,
    chains: int,
    steps: int,
    generator: torch.Generator,
    pilot: Weighing | None = None,
) -> Weighing:
    """Anneal from the modes. Small ones get more than their share of the chains."""
    effort = modes.shares.sqrt()
    annealer = annealer_from(engine, replace(modes, shares=effort / effort.sum()), generator)
    schedule = annealer.even(steps)
    if pilot is not None:
        schedule = replace(pilot.schedule.adapted(pilot.run.variances), steps=steps)
    run = annealer.forward(schedule, chains)
    return Weighing(
        run, schedule, run.log_weights[0], labels_of(modes, run.ended.states[0]), len(modes)
    )

"""Training and scoring the candidates of a search, all on the same rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium._errors import DivergenceError
from harmonium._inference.estimate import Estimate
from harmonium._inference.likelihood import Effort, Scorer
from harmonium._models.bm import BM
from harmonium._models.machine import Machine
from harmonium._models.rbm import RBM
from harmonium._progress import Bar
from harmonium._training.checkpoint import Checkpoint
from harmonium._training.feed import Feed
from harmonium._training.history import History
from harmonium._training.loop import Course
from harmonium._training.search import Candidate, Trial
from harmonium._training.settings import Wishes, default_penalties
from harmonium._training.watch import log_probability, validation_rows
from harmonium._units.gaussian import Gaussian

# A step's milliseconds on one core, as fitted to timings. A clock would make results differ
# from run to run.
_PER_STEP, _PER_SLOT, _PER_WEIGHT, _PER_FLIPPED_WEIGHT = 0.9, 4.4e-3, 1.1e-5, 1.7e-4
_BUDGET = 380_000
_RETRY = 4  # times the temperatures, for an estimate that fails its checks


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    model: Machine
    history: History
    score: Estimate


class Trials:
    """Keeps a line for each trial in ``table``, but only the ``best`` model."""

    def __init__(
        self, feed: Feed, effort: float, seed: int, backend: str, like: Tensor, shown: Bar
    ) -> None:
        self._feed, self._effort, self._seed = feed, effort, seed
        self._backend, self._like, self._shown = backend, like, shown
        self._units = units = feed.rows.schema.units
        self._generator = torch.Generator(like.device).manual_seed(seed)
        energy = RBM(units, 0).to(like)._energy()
        self._valid = validation_rows(feed, energy, self._generator)
        mean = feed.mean(like, self._generator)
        mean = mean.where(~mean.isnan(), units.mean(units.rest(like)))
        # A draw changes a Gaussian unit every time.
        real, p = units.are(Gaussian), mean.cpu().numpy().clip(0, 1)
        self._flips = float(np.where(real, 1, 2 * p * (1 - p)).sum())
        self.couplable = units.n > 1 and not real.all()
        field = units.field_for(mean, 1 / (len(feed.rows) + 1))
        score = log_probability(units, self._valid.take(slice(None), like), field)
        self.independent = score + float(self._valid.log_jacobian().mean())
        self.table: list[dict[str, Any]] = []
        self.best: Outcome | None = None

    def cost(self, candidate: Candidate) -> float:
        """Return the share of the budget that one step takes."""
        width = self._units.width
        reach = candidate.hidden + candidate.coupled * width
        sweeps = _PER_SLOT * (width + reach) + _PER_FLIPPED_WEIGHT * self._flips * reach
        # Missing cells are drawn by as many sweeps again, and real columns jump or are tempered.
        rounds = 1 + self._feed.rows.has_missing + bool(self._feed.rows.schema.real.any())
        step = rounds * (_PER_STEP + sweeps) + _PER_WEIGHT * width * reach
        return step / (_BUDGET * self._effort)

    def _scored(self, model: Machine, steps: int) -> Estimate:
        for temperatures in max(1000, 2 * steps), _RETRY * max(1000, 2 * steps):
            effort = Effort(
                64, temperatures, exact_cost=1 << 26, row_steps=32 + temperatures // 100
            )
            energy, moments = model._energy(), model._known_moments()
            scorer = Scorer(energy, moments, effort, self._backend, self._generator, False)
            if (score := scorer.log_likelihood(self._valid, "auto")).reliable:
                break
        return score

    def run(self, candidate: Candidate, steps: int) -> Trial:
        units, hidden = self._units, candidate.hidden
        model = (
            BM(units, hidden, hidden_couplings=False) if candidate.coupled else RBM(units, hidden)
        )
        model.to(self._like)._schema = self._feed.rows.schema
        penalties = default_penalties(model._energy(), len(self._feed.rows))
        l1, l2 = (3.0**candidate.penalty * penalty for penalty in penalties)
        wishes = Wishes(None, steps, None, "adam", None, "cosine", l1, l2, True, self._backend)
        feed, share = replace(self._feed, valid=None), 100 * self.cost(candidate) * steps
        start, every = self._shown.n, max(100, steps // 20)

        def advance(_model: Machine, history: History) -> None:
            self._shown.update(
                min(100, round(start + share * history.steps[-1] / steps)) - self._shown.n
            )

        nowhere = Checkpoint(model, None, None, False)
        try:
            course = Course(model, feed, self._seed, nowhere, [advance], every, False)
            history = course.train(model, feed, wishes)
        except DivergenceError:
            trial = Trial(candidate, steps, -math.inf, 0.0, False)
        else:
            score = self._scored(model, steps)
            trial = Trial(candidate, steps, score.value, score.stderr, score.reliable)
            if self.best is None or trial.merit > self.best.trial.merit:
                self.best = Outcome(trial, model, history, score)
                self._shown.set_postfix_str(f"validation {score.value:.3f}", refresh=False)
        line = {"family": type(model).__name__, "hidden": hidden, "l1": l1, "l2": l2}
        self.table.append(line | dict(zip(trial._fields[1:], trial[1:], strict=True)))
        return trial

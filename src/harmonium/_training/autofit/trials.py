"""Training and scoring the candidates of a search, all on the same rows."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium._errors import DivergenceError
from harmonium._inference.estimate import Estimate
from harmonium._inference.likelihood import Effort, Scorer, knowing
from harmonium._models.bm import BM
from harmonium._models.machine import Machine
from harmonium._models.rbm import RBM
from harmonium._progress import Bar
from harmonium._training.autofit.search import Candidate, Trial
from harmonium._training.checkpoint import Checkpoint
from harmonium._training.data import TrainingData
from harmonium._training.history import History
from harmonium._training.loop import TrainingRun
from harmonium._training.methods.pcd import PCD
from harmonium._training.monitor import log_probability
from harmonium._training.settings import Options, default_penalties, default_rate, times

# A step's milliseconds on one core, as fitted to timings. A clock would make results differ
# from run to run.
_PER_STEP, _PER_SLOT, _PER_WEIGHT, _PER_FLIPPED_WEIGHT = 0.9, 4.4e-3, 1.1e-5, 1.7e-4
_BUDGET = 330_000
_PER_BLOCK = 0.03
_HASTE = 3  # times the default rate, as the search itself guards against overfitting
_LONG = 12_000  # steps, beyond which there is less need to hurry
_MOST_TEMPERATURES = 100_000
_CARRIED = 0.2  # the largest error of a model's own log Z with which it is scored
_WRECKED = 0.05  # of the score of independent units, by which a hurried run may trail them
_RETRIES = 1, 4, 16  # times the temperatures, for an estimate that fails its checks


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    model: RBM | BM
    history: History
    score: Estimate


class Trials:
    """Keeps a line for each trial in ``table``, but only the ``best`` model."""

    def __init__(
        self, data: TrainingData, effort: float, seed: int, backend: str, like: Tensor, shown: Bar
    ) -> None:
        self._data, self._effort, self._seed = data, effort, seed
        self._backend, self._like, self._shown = backend, like, shown
        self._units = units = data.rows.schema.units
        self._generator = torch.Generator(like.device).manual_seed(seed)
        energy = RBM(units, 0).to(like).as_energy()
        self._valid = data.validation_rows(energy, self._generator)
        mean = data.mean(like, self._generator)
        mean = mean.where(~mean.isnan(), units.mean(units.rest(like)))
        # A draw changes a slot of many values nearly every time.
        p = mean.cpu().numpy().clip(0, 1)
        self._flips = float(np.where(units.slots.two_valued, 2 * p * (1 - p), 1).sum())
        self.couplable = units.n > 1 and bool(units.finite.any())
        field = units.field_for(mean, 1 / (len(data.rows) + 1))
        score = log_probability(units, self._valid.take(slice(None), like), field)
        self.independent = score + float(self._valid.log_measure().mean())
        self._spent, self._blocks = 0.0, data.blocks(like, seed)
        self.table: dict[Trial, dict[str, Any]] = {}
        self.best: Outcome | None = None

    def cost(self, candidate: Candidate) -> float:
        """Return the share of the budget that one step takes."""
        width = self._units.width
        reach = candidate.hidden + candidate.coupled * width
        sweeps = _PER_SLOT * (width + reach) + _PER_FLIPPED_WEIGHT * self._flips * reach
        sweeps += _PER_BLOCK * len(self._blocks.ends) if self._blocks else 0
        # Missing cells are drawn by as many sweeps again, and real columns jump or are tempered.
        rounds = 1 + self._data.rows.has_missing + (not self._units.finite.all())
        step = rounds * (_PER_STEP + sweeps) + _PER_WEIGHT * width * reach
        return step / (_BUDGET * self._effort)

    def _scored(self, model: Machine, steps: int) -> Estimate:
        energy, moments = model.as_energy(), model.known_moments()
        known = knowing(model.equilibrium)
        for longer in _RETRIES:
            temperatures = min(_MOST_TEMPERATURES, longer * max(1000, 2 * steps))
            effort = Effort(64, temperatures, exact_cost=1 << 26, row_steps=32 * longer)
            effort = replace(effort, carried=_CARRIED * (longer == 1))
            scorer = Scorer(energy, moments, effort, self._backend, self._generator, False, **known)
            score = scorer.log_likelihood(self._valid, "auto")
            # AIS errs high, so a model that loses even so needs no second look.
            loses = self.best and self.best.score.reliable and score.value < self.best.score.value
            if score.reliable or loses or temperatures == _MOST_TEMPERATURES:
                break
        return score

    def _trained(self, candidate: Candidate, steps: int, boost: float) -> tuple[RBM | BM, History]:
        model: RBM | BM = RBM(self._units, candidate.hidden)
        if candidate.coupled:
            model = BM(self._units, candidate.hidden, hidden_couplings=False)
        model.to(self._like).schema = self._data.rows.schema
        model.blocks = self._blocks
        energy, data = model.as_energy(), replace(self._data, valid=None)
        l1, l2 = (times(3**candidate.penalty, x) for x in default_penalties(energy, len(data.rows)))
        rate = boost * default_rate(energy, "adam", PCD())
        options = Options(None, steps, None, "adam", rate, "cosine", l1, l2, True, self._backend)

        def advance(_model: Machine, history: History) -> None:
            done = self._spent + self.cost(candidate) * history.steps[-1]
            self._shown.update(max(0, min(99, int(100 * done)) - self._shown.n))

        nowhere = Checkpoint(model, None, None, False)
        run = TrainingRun(model, data, self._seed, nowhere, [advance], max(200, steps // 20), False)
        return model, run.train(model, data, options)

    def run(self, candidate: Candidate, steps: int) -> Trial:
        for earlier in self.table:  # on a small budget, two rounds may have the same steps
            if earlier[:2] == (candidate, steps):
                return earlier
        trial, settings = Trial(candidate, steps, -math.inf, 0.0, False), {}
        haste = 1 if candidate.calm else max(1, _HASTE * min(1, _LONG / steps) ** 0.5)
        for boost in dict.fromkeys([haste, 1]):
            with suppress(DivergenceError):
                model, history = self._trained(candidate, steps, boost)
                score, settings = self._scored(model, steps), history.settings
                if boost > 1 and score.value < self.independent - _WRECKED * abs(self.independent):
                    continue
                trial = Trial(candidate, steps, score.value, score.stderr, score.reliable)
                if self.best is None or trial.merit > self.best.trial.merit:
                    self.best = Outcome(trial, model, history, score)
                    self._shown.set_postfix_str(f"validation {score.value:.3f}", refresh=False)
                break
        self._spent += self.cost(candidate) * steps
        self.table[trial] = (
            {"family": "BM" if candidate.coupled else "RBM", "hidden": candidate.hidden}
            | {"penalty": 3.0**candidate.penalty, "learning_rate": settings.get("learning_rate")}
            | dict(zip(trial._fields[1:], trial[1:], strict=True))
        )
        return trial

"""How long to train: the first plan is doubled while held-out rows gain, and cut once they lose.

Progress is judged by how well each cell is predicted from the rest of its row. Unlike the
likelihood, that needs no log Z, and does not swing with the shares of modes that are yet to settle.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from harmonium._inference.prediction import prediction_scores
from harmonium._models.stored import Tensors
from harmonium._training.data import TrainingData
from harmonium._training.monitor import log_probability
from harmonium._training.settings import times
from harmonium._training.trainer import Trainer

_FEWEST_ROWS = 500  # with fewer, none can be spared
_HELD_OUT, _LEAST_HELD, _CELLS = 0.1, 256, 1 << 18
_GAIN = 0.006  # of the entropy of independent units, that is worth twice the steps
_MOST_DOUBLINGS = 3
_SHARED = 0.7  # of the training rows' gain; with less, a longer run lowers the likelihood
_KEPT = 0.2  # of the training rows' gain; held-out rows that get less show overfitting
_STRICTER = 3, 9  # times the default penalties, at each look that shows it; at most, after a loss


class Length:
    """Looks at a run after a tenth, a fifth and two fifths of its plan, and may change the plan.

    Without validation rows, it keeps some rows out of training until the length is settled.
    It leaves alone the settings that the user has ``chosen``.
    """

    def __init__(
        self, trainer: Trainer, data: TrainingData, seed: int, chosen: Collection[str]
    ) -> None:
        self._trainer, self._data, self._seed, energy = trainer, data, seed + 3, trainer.energy
        self.next_look = trainer.settings.steps // 10  # zero once the length is settled
        self._doublings, self._before = 0, torch.zeros(2, 0)
        self._penalties = [name for name in ("l1", "l2") if name not in chosen]
        like, units = energy.like, energy.layers[0]
        generator = torch.Generator(like.device).manual_seed(self._seed)
        count, self._spared = max(_LEAST_HELD, _CELLS // max(1, units.width)), data
        if data.valid is not None:
            held = data.valid.spread(count, like)
        else:
            size = min(count, int(_HELD_OUT * len(data.rows)))
            index = np.sort(np.random.default_rng(seed).choice(len(data.rows), size, replace=False))
            weights = np.ones(len(data.rows)) if data.weights is None else data.weights.copy()
            weights[index] = 0
            self._spared = replace(data, weights=weights) if weights.any() else data
            held = data.rows.take(index, like)
        both = data.lifted(held, generator), self._spared.some(len(held), like, generator)
        self._rows = data.drawn(torch.cat(both), units, generator)
        field = units.field_for(trainer.moments[: units.width], 1e-3)
        self._least_gain = _GAIN * abs(log_probability(units, self._rows, field))
        trainer.use(self._spared)

    @staticmethod
    def suits(data: TrainingData, batch_size: int) -> bool:
        return data.valid is not None or len(data.rows) >= max(_FEWEST_ROWS, batch_size + 1)

    def look(self) -> None:
        trainer, data, before = self._trainer, self._data, self._before
        generator = torch.Generator(self._rows.device).manual_seed(self._seed)
        moments = trainer.moments.split(trainer.energy.sizes)
        scores = prediction_scores(trainer.engine, self._rows, moments, generator)
        self._before = data.rows.ranks.first(scores.cpu().double().view(2, -1))
        self.next_look = 2 * trainer.step * (3 * trainer.step < trainer.settings.steps)
        if before.shape[1] > 1:
            gains = self._before - before
            held_out, own = gains.mean(1).tolist()
            self._judge(held_out, own, float(gains.std()) / math.sqrt(gains.shape[1]))
        if not self.next_look:
            trainer.use(data)

    def _judge(self, held_out: float, own: float, stderr: float) -> None:
        """Act on what the held-out rows and the training rows have gained since the last look."""
        trainer, settings, data = self._trainer, self._trainer.settings, self._data
        may_double = not self.next_look and self._doublings < _MOST_DOUBLINGS
        # A weight may count a row's repeats, and then a held-out row is stranger than a new one.
        alike = data.weights is None or data.valid is not None
        if (
            alike
            and held_out < _KEPT * own
            and min(own, own - held_out) > max(3 * stderr, self._least_gain)
        ):
            lost, (least, most) = held_out < -2 * stderr, _STRICTER
            factor = min(most, max(least, lost * own / (self._least_gain + 1e-9)))
            trainer.plan(**{x: times(factor, getattr(settings, x)) for x in self._penalties})
            self._doublings = _MOST_DOUBLINGS
            if lost:
                self.next_look = 0
                trainer.plan(steps=min(settings.steps, 2 * trainer.step))
        elif held_out > max(2 * stderr, self._least_gain, _SHARED * own) and may_double:
            self.next_look, self._doublings = 2 * trainer.step, self._doublings + 1
            trainer.plan(steps=2 * settings.steps)

    def saved(self) -> Tensors:
        return {"position": torch.tensor([self.next_look, self._doublings]), "scores": self._before}

    def restore(self, saved: Tensors) -> None:
        """Go on from a checkpoint. One that has nothing of this kind has a settled length."""
        self.next_look = 0
        if saved:
            self.next_look, self._doublings = saved["position"].tolist()
            self._before = saved["scores"]
        self._trainer.use(self._spared if self.next_look else self._data)

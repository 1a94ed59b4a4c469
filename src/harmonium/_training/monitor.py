"""Watching a run: whether it has diverged, and how it scores on validation rows.

Neither draws from the trainer's generator, so watching does not change the course of training.
"""

import math

import numpy as np
import torch
from torch import Tensor

from harmonium._distributed.ranks import apart
from harmonium._errors import DivergenceError, advice, refusal, say
from harmonium._inference import exact
from harmonium._inference.estimate import Estimate
from harmonium._inference.likelihood import Effort, Scorer, knowing
from harmonium._inference.mean_field import first_guess, iterate
from harmonium._models.energy import observed
from harmonium._models.machine import Machine
from harmonium._training.data import TrainingData
from harmonium._training.history import History
from harmonium._training.settings import Settings, default_rate
from harmonium._training.trainer import Trainer
from harmonium._units.base import Units

# The reconstruction loss that is allowed: a multiple of the usual one, plus some nats for the sake
# of small models. A run may recover from a bad patch, but not once it has ended.
_ALLOWED_UNDER_WAY, _ALLOWED_AT_END = (3, 10), (1.5, 2)
_STUMBLE = 1.1, 2  # from which a run that can is rolled back
# Before this step a high rate may still settle; long after, dead units can hide the damage.
LOWER = say("Lower {learning_rate:the learning rate}")
FIRST_CHECK = 100
_PROBE_ROWS = 256
_BOLD = 10  # times the default rate, from which a run is not rolled back, and is scored at its end
_LEAST_GAIN, _MOST_LOSS = 0.02, 0.5  # against independent units, as shares of their score


def log_probability(units: Units, v: Tensor, field: Tensor) -> float:
    """Return the mean log-probability of the observed cells, as independent units."""
    return float((v * field - units.log_partition(field)).where(~v.isnan(), 0).sum(-1).mean())


class Alarm:
    """Tells a run that has diverged by how badly it reconstructs some of its own rows."""

    def __init__(self, trainer: Trainer, data: TrainingData, settings: Settings, seed: int) -> None:
        self._trainer, self._rate = trainer, settings.learning_rate
        units, like = trainer.energy.layers[0], trainer.energy.like
        generator = torch.Generator(like.device).manual_seed(seed + 1)
        self._rows = data.some(min(_PROBE_ROWS, len(data.rows)), like, generator)
        field = units.field_for(trainer.moments[: units.width], 1e-6)
        independent = -log_probability(units, self._rows, field)
        self.usual = max(independent, self.reconstruction())
        self._default = default_rate(trainer.energy, settings.optimizer, settings.method)
        self.bold = self._rate >= _BOLD * self._default

    def reconstruction(self) -> float:
        energy, v = self._trainer.energy, self._rows
        means = first_guess(energy, v, self._trainer.moments.split(energy.sizes))
        held = observed(v)
        for _ in iterate(energy, means, 1 if energy.factorises and held is None else 5, 0.0, held):
            pass
        return -log_probability(energy.layers[0], v, energy.field(0, means))

    def _exceeds(self, loss: float, times: float, plus: float) -> bool:
        return not loss <= self.usual + (times - 1) * abs(self.usual) + plus

    def stumbled(self, loss: float) -> bool:
        return self._exceeds(loss, *_STUMBLE)

    def diverged(self, loss: float) -> bool:
        ended = self._trainer.step >= self._trainer.settings.steps
        return self._exceeds(loss, *(_ALLOWED_AT_END if ended else _ALLOWED_UNDER_WAY))

    def check(self, loss: float | None = None, slowdowns: int = 0) -> None:
        """Stop a run that has run away, and name a rate below any that it has tried."""
        if self.diverged(self.reconstruction() if loss is None else loss):
            lower = min(self._rate / 2**slowdowns / 10, self._default)
            raise refusal(
                f"Training had diverged by step {self._trainer.step:,}: the model reconstructs its "
                "own rows far worse than it did at the start.",
                LOWER + f" from {self._rate:g} to {lower:.2g} or less.",
                DivergenceError,
            )


def quick_effort(steps: int) -> Effort:
    # Twenty of these runs cost about a sixth of default training.
    temperatures = min(10_000, max(500, steps // 3))
    return Effort(chains=64, temperatures=temperatures, exact_cost=1 << 25, row_steps=32)


def doubts(
    machine: Machine, data: TrainingData, settings: Settings, seed: int, step: int
) -> list[str]:
    """Say if a bold rate has left a model no better than independent units.

    The alarm cannot see that: dead units reconstruct as well as independent ones do, and a model
    that has lost its chains may reconstruct very well.
    """
    energy, moments = machine.as_energy(), machine.known_moments()
    usual = default_rate(energy, settings.optimizer, settings.method)
    if settings.learning_rate < _BOLD * usual or moments is None:
        return []
    if not any(W.numel() for W in energy.weights.values()):
        return []
    generator = torch.Generator(energy.like.device).manual_seed(seed + 1)
    units = energy.layers[0]
    rows = data.scored(data.some(_PROBE_ROWS, energy.like, generator), units, generator)
    scorer = Scorer(
        energy, moments, quick_effort(settings.steps), settings.backend, generator, False
    )
    score = scorer.log_likelihood(rows, "bound", cross_check=False).value
    field = units.field_for(moments[0], 1 / (len(data.rows) + 1))
    independent = log_probability(units, rows.take(slice(None), field), field)
    # A short run need not have learnt anything.
    least_gain = (_LEAST_GAIN if step >= FIRST_CHECK else -_MOST_LOSS) * abs(independent)
    independent += float(rows.log_measure().mean())
    if score > independent + least_gain:
        return []
    problem = (
        f"Training ended hardly better than independent units, or worse: about {score:.1f} nats "
        f"per training row against {independent:.1f}."
    )
    remedy = f" from {settings.learning_rate:g}, or leave it to the default of {usual:.2g}."
    return [advice(problem, LOWER + remedy)]


class Validator:
    def __init__(self, trainer: Trainer, data: TrainingData, seed: int) -> None:
        energy, self._trainer, self._seed = trainer.energy, trainer, seed
        self._generator = torch.Generator(energy.like.device).manual_seed(seed + 1)
        assert data.valid is not None
        self._rows = data.validation_rows(energy, self._generator)
        self._ranks, self._method = data.valid.ranks, "bound"
        if not (energy.factorises or trainer.settings.method.is_variational):
            # The bound would fall as the upper layers come into use.
            count = min(_PROBE_ROWS, len(self._rows))
            self._rows, self._method = (
                self._rows.only(np.arange(count) * len(self._rows) // count),
                "auto",
            )

    def score(self, machine: Machine | None = None) -> Estimate:
        """Score the model in training or, if given, the one that it has been settled into."""
        trainer, generator = self._trainer, self._generator
        energy, moments = trainer.energy, trainer.moments.split(trainer.energy.sizes)
        effort = quick_effort(trainer.settings.steps)
        generator.manual_seed(self._seed + 1 + trainer.step)
        known = {}
        if machine is not None:
            energy, known = machine.as_energy(), knowing(machine.equilibrium)
        elif exact.cost(energy) > effort.exact_cost and (balance := trainer.balance(generator)):
            known = {"modes": self._ranks.first(balance.look(roughly=True))}
        apart(generator, self._ranks)
        rest = trainer.backend, generator, False, self._ranks
        scorer = Scorer(energy, moments, effort, *rest, **known)
        found = scorer.log_likelihood(self._rows, self._method, cross_check=False)
        return self._ranks.first(Estimate(value=found.value, stderr=found.stderr, kind=found.kind))


def clearly_below(score: tuple[float, float], other: tuple[float, float]) -> bool:
    """Compare two values, each with its standard error."""
    return not score[0] >= other[0] - 2 * math.hypot(score[1], other[1])


def best_step(history: History) -> int | None:
    """Prefer the latest model, which has the least noise, unless an earlier one clearly beat it."""
    scores = list(zip(history.valid, history.valid_stderr, strict=True))
    for last in reversed(range(len(scores))):
        if not any(clearly_below(scores[last], earlier) for earlier in scores[:last]):
            return history.steps[last]
    return None

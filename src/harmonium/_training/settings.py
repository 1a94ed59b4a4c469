"""The settings of a run, and defaults that suit the model and the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harmonium._errors import one_of, real, whole
from harmonium._models.energy import Energy, Pair
from harmonium._training.methods.base import Method
from harmonium._training.methods.pcd import PCD
from harmonium._units.base import Units

# The momentum, and the memory of the squared gradient.
OPTIMISERS = {"adam": (0.9, 0.999), "rmsprop": (0.0, 0.99), "sgd": (0.0, 0.0)}
# The share of the learning rate, by the share of the run that is over.
SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "cosine": lambda done: (1 + np.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "constant": lambda _: 1.0,
}
# One number for all couplings, or one for those within a layer and one for those between layers.
Penalty = float | tuple[float, float]


@dataclass(frozen=True)
class Settings:
    method: Method
    steps: int
    batch_size: int
    optimizer: str
    learning_rate: float
    schedule: str
    l1: Penalty
    l2: Penalty
    centering: bool
    backend: str
    momentum: float


@dataclass(frozen=True)
class Options:
    """The settings that a user gave; None leaves the choice to `settle`."""

    method: Method | None
    steps: int | None
    batch_size: int | None
    optimizer: str
    learning_rate: float | None
    schedule: str
    l1: Penalty | None
    l2: Penalty | None
    centering: bool
    backend: str

    def __post_init__(self) -> None:
        if self.method is not None and not isinstance(self.method, Method):
            raise TypeError(
                "method must be hm.PCD(), hm.CD(), hm.RatioMatching() or hm.PseudoLikelihood(), "
                f"not {self.method!r}."
            )
        one_of("optimizer", self.optimizer, OPTIMISERS)
        one_of("schedule", self.schedule, SCHEDULES)

    def settle(self, energy: Energy, rows: int) -> Settings:
        method = (self.method or PCD()).suited(energy)
        batch_size = whole("batch_size", 256 if self.batch_size is None else self.batch_size)
        steps, rate = self.steps, self.learning_rate
        states = _states(energy.layers[0])
        if steps is None:
            # Without hidden units the likelihood is concave, and a step on many states is dear.
            passes = 200 if energy.hidden else round(200 / math.sqrt(states))
            steps = min(20_000, max(2_000, passes * rows // min(batch_size, rows)))
        if rate is None:
            rate = default_rate(energy, self.optimizer, method)
        l1, l2 = default_penalties(energy, rows)
        return Settings(
            method=method,
            steps=whole("steps", steps),
            batch_size=batch_size,
            optimizer=self.optimizer,
            learning_rate=real("learning_rate", rate, positive=True),
            schedule=self.schedule,
            l1=_penalty("l1", l1 if self.l1 is None else self.l1),
            l2=_penalty("l2", l2 if self.l2 is None else self.l2),
            centering=bool(self.centering),
            backend=self.backend,
            momentum=0.0 if _swings(energy, method) else OPTIMISERS[self.optimizer][0],
        )


def _states(units: Units) -> float:
    """Return the geometric mean of the units' strengths."""
    return math.exp(np.log(units.strength).mean()) if units.n else 1.0


def _swings(energy: Energy, method: Method) -> bool:
    """Return whether to go without momentum. Variances need it, and their chains keep up."""
    return method.lags and all(units.finite.all() for units in energy.layers)


def _penalty(name: str, value: object) -> Penalty:
    if isinstance(value, tuple | list) and len(value) == 2:
        return real(name, value[0]), real(name, value[1])
    return real(name, value)


def times(factor: float, penalty: Penalty) -> Penalty:
    if isinstance(penalty, tuple):
        return factor * penalty[0], factor * penalty[1]
    return factor * penalty


def penalty_on(pair: Pair, penalty: Penalty) -> float:
    return penalty[pair[0] != pair[1]] if isinstance(penalty, tuple) else penalty


def default_penalties(energy: Energy, rows: int) -> tuple[Penalty, Penalty]:
    """Return l1 and l2. They are priors on the weights, so they fade as the rows grow."""
    states = _states(energy.layers[0])
    strength = min(1.0, energy.layers[0].n * states / 100) / (rows + 1000)
    if not energy.coupled(0, 0):
        return 0.0, 5 * strength
    l1, l2 = 7 * strength, math.sqrt(states) * strength
    # Few columns act on each other directly, but a hidden unit draws on many.
    return ((l1, 2 * strength), (l2, 3 * strength)) if energy.hidden else (l1, l2)


def default_rate(energy: Energy, optimizer: str, method: Method) -> float:
    """Adam moves every weight about equally, so a unit with more inputs needs smaller steps."""
    units = sum(layer.n * _states(layer) for layer in energy.layers)
    # Couplings between visible units grow large, to rule out combinations that never occur.
    rate = (0.2 if energy.coupled(0, 0) else 0.1) / math.sqrt(units)
    rate = min(0.1, max(rate * (2 if _swings(energy, method) and energy.hidden else 1), 1 / units))
    return rate * (10 if optimizer == "sgd" else 1)

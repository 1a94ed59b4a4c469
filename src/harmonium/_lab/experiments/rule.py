"""The local learning rule, in a Boltzmann machine of five units."""

from itertools import combinations

import numpy as np

import harmonium as hm
from harmonium._lab.experiments.questions import TRENDS, Answer, Question, trend
from harmonium._lab.experiments.tiny import (
    BACKEND,
    Floats,
    all_states,
    counts,
    distribution,
    new_seed,
)

NAMES = ("v₁", "v₂", "v₃", "v₄", "h")
STATES = all_states(4)
PAIRS = list(combinations(range(len(NAMES)), 2))
RATE = 1.0
_CHAINS, _SWEEPS = 2000, 12
# Noisy copies of 1100 and 0011. Every state occurs, so that no weight runs off to infinity.
ROWS = STATES.repeat([2, 4, 4, 24, 5, 1, 1, 3, 5, 1, 1, 3, 34, 5, 5, 2], 0)
SHARES = counts(ROWS) / len(ROWS)


class Learner:
    """Each matrix has a pair's figure above its diagonal, and a single unit's on it.

    Attributes
    ----------
    weights : array
    positive, negative : array or None
        The co-activities with the data clamped and in the free machine, once they are measured.
    exact : array
        The model's probability of each of ``STATES``.
    scores : list of float
        The exact log-likelihood, at the start and after each update.
    """

    positive: Floats | None
    negative: Floats | None

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)
        self.restart()

    def restart(self) -> None:
        weights = np.zeros((len(NAMES),) * 2)
        weights[:-1, -1] = 0.4, 0.4, -0.4, -0.4  # from zero, h would have no reason to choose
        self.scores: list[float] = []
        self._adopt(weights)

    @property
    def phase(self) -> int:
        """What `step` does next: 0 clamps the data, 1 runs free, and 2 updates."""
        return (self.positive is not None) + (self.negative is not None)

    def step(self) -> None:
        if self.positive is None:
            self.positive = self._measured(ROWS)
        elif self.negative is None:
            self.negative = self._measured(None)
        else:
            self._adopt(self.weights + RATE * (self.positive - self.negative))

    def run(self, updates: int) -> None:
        """Make some updates, and measure both phases after the last."""
        goal = len(self.scores) + updates
        while len(self.scores) < goal or self.phase < 2:
            self.step()

    def _measured(self, X: Floats | None) -> Floats:
        means, pairs = hm.statistics(
            self.model, X, n=_CHAINS, sweeps=_SWEEPS, seed=new_seed(self._rng), backend=BACKEND
        )
        found = np.triu(np.block([[pairs[0, 0], pairs[0, 1]], [np.zeros(4), means[1]]]))
        # To the digits that are shown, so that a reader can check every sum. The noise is larger.
        return found.round(3)

    def _adopt(self, weights: Floats) -> None:
        biases, J = weights.diagonal(), np.triu(weights, 1)
        self.model = hm.BM.from_parameters(R=J[:4, :4], W=J[:4, 4:], b=biases[:4], c=biases[4:])
        self.weights, self.exact = weights, distribution(self.model)
        self.scores.append(float(SHARES @ np.log(self.exact)))
        self.positive = self.negative = None


def phases(updates: int) -> tuple[Floats, Floats]:
    """Return the positive and the negative phase after some updates."""
    learner = Learner(seed=0)
    learner.run(updates)
    assert learner.positive is not None
    assert learner.negative is not None
    return learner.positive, learner.negative


def _first_update() -> Answer:
    data, model = (phase[0, 2] for phase in phases(0))
    return Answer(
        trend(model, data, 0.02),
        f"They are on together in {data:.1%} of the rows, and {model:.1%} of the time in the free "
        "machine, and the weight moves by the difference.",
    )


def _difference() -> Answer:
    early, late = (np.abs(np.subtract(*phases(updates))).max() for updates in (0, 40))
    return Answer(
        trend(early, late, 0.02),
        f"It is {early:.3f} at first, and {late:.3f} after 40 updates. Learning stops where the "
        "free machine has the co-activities of the data; sampling noise is what remains.",
    )


QUESTIONS = [
    Question(
        "v₁ and v₃ are seldom on together in the data. What does the first update do to their "
        "weight?",
        TRENDS,
        _first_update,
    ),
    Question(
        "As learning goes on, what happens to the largest difference between the two phases?",
        TRENDS,
        _difference,
    ),
]

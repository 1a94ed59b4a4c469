"""Two hidden units that compete to explain one input."""

from typing import NamedTuple

import numpy as np

import harmonium as hm
from harmonium._lab.experiments.questions import TRENDS, Answer, Question, trend
from harmonium._lab.experiments.tiny import Floats, all_states

STATES = all_states(2)
OUTCOMES = ("Only h₁ is on", "Only h₂ is on", "Both are on", "Neither is on", "Both are undecided")
_V = np.ones((1, 1))
_TRACED = 60  # updates that `settle` takes one by one, before it goes to the end
_STILL = 1e-5


class Setting(NamedTuple):
    """The posterior energy is -d (h₁ + h₂) + a h₁ h₂. The means start at ``m1`` and ``m2``."""

    d: float = 2.0
    a: float = 5.0
    m1: float = 0.6
    m2: float = 0.4


class Rivals:
    """Mean field, one unit at a time.

    Attributes
    ----------
    exact : array
        The posterior probability of each of ``STATES``.
    log_sum : float
        log Σₕ exp(-E), which the bound is a bound on.
    path, bounds : list
        The two means and their bound, at the start and after each update.
    proposals : array
        What an update would make of each mean.
    """

    def __init__(self, setting: Setting) -> None:
        self.restart(setting)

    def restart(self, setting: Setting) -> None:
        d, a, *start = self.setting = setting
        W, S = np.full((1, 2), d, float), np.array([[0.0, -a], [0.0, 0.0]])
        self.model = hm.BM.from_parameters(b=np.zeros(1), W=W, S=S, c=np.zeros(2))
        weight = np.exp(-self.model.energy(_V, STATES))
        self.exact, self.log_sum = weight / weight.sum(), float(np.log(weight.sum()))
        self.path: list[Floats] = []
        self.bounds: list[float] = []
        self._move(np.array(start, float))

    @property
    def means(self) -> Floats:
        return self.path[-1]

    @property
    def due(self) -> int:
        """The unit to be updated next."""
        return (len(self.path) - 1) % 2

    @property
    def factorial(self) -> Floats:
        q: Floats = np.where(STATES, self.means, 1 - self.means).prod(1)
        return q

    @property
    def gap(self) -> float:
        """KL(q ‖ p), which only rounding could make negative."""
        return max(0.0, self.log_sum - self.bounds[-1])

    @property
    def settled(self) -> bool:
        return bool(np.abs(self.proposals - self.means).max() < _STILL)

    @property
    def outcome(self) -> str:
        first, second, both, neither, undecided = OUTCOMES
        m1, m2 = self.means
        if max(abs(m1 - 0.5), abs(m2 - 0.5)) < 0.05:
            return undecided
        return (both if m2 > 0.5 else first) if m1 > 0.5 else second if m2 > 0.5 else neither

    def step(self) -> None:
        self._move(np.where(np.arange(2) == self.due, self.proposals, self.means))

    def settle(self) -> None:
        for _ in range(_TRACED + self.due):
            if self.settled:
                return
            self.step()
        self._move(hm.mean_field(self.model, _V, start=[self.means]).means[0][0])

    def landscape(self, side: int) -> Floats:
        """Return the bound on a grid, with the first mean along the rows."""
        axis = (np.arange(side) + 0.5) / side
        return self._bounds(np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)).reshape(side, -1)

    def _bounds(self, means: Floats) -> Floats:
        v = _V.repeat(len(means), 0)
        bounds: Floats = hm.mean_field(self.model, v, start=[means], iterations=0).bounds[0]
        return bounds

    def _move(self, means: Floats) -> None:
        self.proposals = self.model.conditional_mean(1, [_V, means])[0]
        self.bounds.append(float(self._bounds(means[None])[0]))
        self.path.append(means)


def _settled(setting: Setting) -> Rivals:
    rivals = Rivals(setting)
    rivals.settle()
    return rivals


def _ends(setting: Setting, moral: str) -> Answer:
    rivals = _settled(setting)
    (m1, m2), (p1, p2) = rivals.means, rivals.exact @ STATES
    return Answer(
        rivals.outcome,
        f"The means settle at {m1:.3f} and {m2:.3f}; the exact ones are {p1:.3f} and {p2:.3f}. "
        + moral,
    )


def _gap() -> Answer:
    rivalry, peace = (_settled(Setting(a=a)).gap for a in (5, 0))
    return Answer(
        trend(rivalry, peace, 1e-3),
        f"The gap is {rivalry:.3f} nats at a = 5, and {peace:.3f} at a = 0. Without the coupling "
        "the posterior is factorial itself, so mean field can match it.",
    )


QUESTIONS = [
    Question(
        "Keep d = 2 and a = 5, but start from the means 0.4 and 0.6. Where does mean field end?",
        OUTCOMES[:3],
        lambda: _ends(
            Setting(m1=0.4, m2=0.6),
            "The posterior has two equal modes, and the start decides which one mean field keeps.",
        ),
    ),
    Question(
        "Start from 0.6 and 0.4 again, and lower the alignment to a = 1. Where does it end?",
        OUTCOMES[:3],
        lambda: _ends(Setting(a=1), "Units that explain different things need not compete."),
    ),
    Question(
        "Lower a from 5 to 0. What happens to the gap that is left below the exact value?",
        TRENDS,
        _gap,
    ),
]

"""Two hidden units that compete to explain one input."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

import harmonium as hm
from harmonium._lab.experiments.questions import TRENDS, Answer, Question, trend
from harmonium._lab.experiments.tiny import Floats, all_states

STATES = all_states(2)
OUTCOMES = {
    ("on", "off"): "Only h₁ is on",
    ("off", "on"): "Only h₂ is on",
    ("on", "on"): "Both are on",
    ("off", "off"): "Neither is on",
    ("undecided", "undecided"): "Both are undecided",
}
RUN = 400  # the most updates that `settle` makes
_V = np.ones((1, 1))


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
    path : list
        The two means, at the start and after each update.
    proposals : array
        What an update would make of each mean.
    balance : float
        The fixed point at which both means are equal.
    peaks : array
        The stable fixed points. Where there are two, the balance is the saddle between them.
    """

    def __init__(self, setting: Setting) -> None:
        self.restart(setting)

    def restart(self, setting: Setting) -> None:
        d, a, *start = self.setting = setting
        W, S = np.full((1, 2), d, float), np.array([[0.0, -a], [0.0, 0.0]])
        self.model = hm.BM.from_parameters(b=np.zeros(1), W=W, S=S, c=np.zeros(2))
        weight = np.exp(-self.model.energy(_V, STATES))
        self.exact, self.log_sum = weight / weight.sum(), float(np.log(weight.sum()))
        self.balance = float(brentq(lambda m: self._reply(m) - m, 0, 1, xtol=1e-14))
        self.peaks = self._peaks()
        # The first update overwrites one start, so it takes the one that says less. Then the
        # higher start wins, whichever unit has it.
        self._first = int(np.argmin(np.abs(np.subtract(start, self.balance))))
        self.path: list[Floats] = []
        self._move(np.array(start, float))

    def _reply(self, other: float) -> float:
        return float(self.model.conditional_mean(1, [_V, np.full(2, other)])[0, 0])

    def _peaks(self) -> Floats:
        m = self.balance
        if self.setting.a * m * (1 - m) < 1 + 1e-9:  # an update shrinks a step off the balance
            return np.array([[m, m]])
        low = brentq(lambda x: self._reply(self._reply(x)) - x, 0, m - 1e-5)
        return np.array([[self._reply(low), low], [low, self._reply(low)]])

    @property
    def bounds(self) -> Floats:
        return self._bounds(np.array(self.path))

    @property
    def means(self) -> Floats:
        return self.path[-1]

    @property
    def updates(self) -> int:
        return len(self.path) - 1

    @property
    def due(self) -> int:
        """The unit to be updated next."""
        return (self._first + self.updates) % 2

    @property
    def factorial(self) -> Floats:
        q: Floats = np.where(STATES, self.means, 1 - self.means).prod(1)
        return q

    @property
    def gap(self) -> float:
        """KL(q ‖ p), which only rounding could make negative."""
        return max(0.0, self.log_sum - float(self.bounds[-1]))

    @property
    def peak(self) -> Floats:
        """The nearest stable fixed point."""
        peak: Floats = self.peaks[np.abs(self.peaks - self.means).sum(1).argmin()]
        return peak

    @property
    def on_saddle(self) -> bool:
        return len(self.peaks) > 1 and bool(np.abs(self.means - self.balance).max() < 1e-9)

    @property
    def settled(self) -> bool:
        """Whether the means are at a fixed point. Small steps do not show that: it may be far."""
        same_digits = (self.means.round(3) == self.peak.round(3)).all()
        return self.on_saddle or bool(same_digits and np.abs(self.means - self.peak).max() < 1e-4)

    @property
    def outcome(self) -> str:
        h1, h2 = ("on" if m > 2 / 3 else "off" if m < 1 / 3 else "undecided" for m in self.means)
        return OUTCOMES.get((h1, h2), f"h₁ is {h1}, and h₂ is {h2}")

    def step(self) -> None:
        self._move(np.where(np.arange(2) == self.due, self.proposals, self.means))

    def settle(self) -> None:
        for _ in range(RUN):
            if not self.settled:
                self.step()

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
        [*OUTCOMES.values()][:3],
        lambda: _ends(
            Setting(m1=0.4, m2=0.6),
            "The posterior has two equal modes, and mean field keeps that of the higher start.",
        ),
    ),
    Question(
        "Start from 0.6 and 0.4 again, and lower the alignment to a = 1. Where does it end?",
        [*OUTCOMES.values()][:3],
        lambda: _ends(Setting(a=1), "Units that explain different things need not compete."),
    ),
    Question(
        "Lower a from 5 to 0. What happens to the gap that is left below the exact value?",
        TRENDS,
        _gap,
    ),
]

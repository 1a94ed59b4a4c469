"""One Gibbs chain in an RBM that is small enough to enumerate."""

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
    spelt,
)

# h₁ likes the left pair, h₃ the right pair, and h₂ the middle one.
_W = np.array([[1.6, -0.6, -1.2], [1.4, 0.8, -1.0], [-1.0, 0.8, 1.4], [-1.2, -0.6, 1.6]])
_B = np.array([0.0, -0.5, -0.7, 0.0])
_C = np.array([-0.3, -0.4, -0.4])
STATES = all_states(4)
RECENT = 60  # visible states that a chain remembers
_START = np.array([1.0, 1.0, 0.0, 0.0])


def rbm(strength: float) -> hm.RBM:
    return hm.RBM.from_parameters(W=strength * _W, b=strength * _B, c=strength * _C)


def total_variation(p: Floats, q: Floats) -> float:
    return float(np.abs(p - q).sum() / 2)


class Chain:
    """A chain that moves one block at a time, and counts the visible states that it visits.

    Attributes
    ----------
    due : {0, 1}
        The layer to be drawn next.
    chances : array
        The probability that each unit of that layer comes on.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)
        self.restart(1.0)

    def restart(self, strength: float) -> None:
        self.strength, self.model = strength, rbm(strength)
        self.parameters, self.exact = self.model.to_parameters(), distribution(self.model)
        self.visits, self.recent = np.zeros(len(STATES)), STATES[:0]
        self._move(_START, np.zeros(len(_C)), due=1)

    @property
    def sweeps(self) -> int:
        return int(self.visits.sum())

    @property
    def shares(self) -> Floats:
        return self.visits / max(self.sweeps, 1)

    @property
    def distance(self) -> float:
        return total_variation(self.shares, self.exact)

    def flip(self, unit: int) -> None:
        """Flip a visible unit by hand. That is no visit."""
        self._move(np.where(np.arange(len(self.v)) == unit, 1 - self.v, self.v), self.h, due=1)

    def step(self) -> None:
        """Draw the block that is due."""
        if self.due:
            # A sweep goes from v to h to v. Its second half is held back for the next step.
            self._next, h = self._sweeps(1)
            self._move(self.v, h, due=0)
        else:
            self._visit(self._next, self.h)

    def run(self, sweeps: int) -> None:
        """Run whole sweeps. One that is half done counts among them."""
        if not self.due:
            self.step()
            sweeps -= 1
        if sweeps:
            self._visit(*self._sweeps(sweeps))

    def _sweeps(self, n: int) -> tuple[Floats, Floats]:
        """Return the next ``n`` visible states, and the hidden one that led to the last."""
        seed = new_seed(self._rng)
        walk = [*hm.trajectory(self.model, 1, sweeps=n, start=self.v, seed=seed, backend=BACKEND)]
        return np.concatenate([v for v, _ in walk]), walk[-1][1][0]

    def _visit(self, rows: Floats, h: Floats) -> None:
        self.visits = self.visits + counts(rows)
        self.recent = np.concatenate([self.recent, rows])[-RECENT:]
        self._move(rows[-1], h, due=1)

    def _move(self, v: Floats, h: Floats, due: int) -> None:
        chances = self.model.conditional_mean(due, [v, h])[0]
        self.v, self.h, self.due, self.chances = v, h, due, chances


def _neighbour() -> Answer:
    # From the energies, since conditional_mean would assume the answer.
    h = all_states(3)
    weight = np.exp(-rbm(1.0).energy(_START, h))
    off, on = (np.average(h[h[:, 0] == x, 1], weights=weight[h[:, 0] == x]) for x in (0, 1))
    return Answer(
        trend(off, on, 1e-6),
        f"Summing over the energies gives P(h₂ = 1) = {off:.3f} with h₁ off, and {on:.3f} with h₁ "
        "on. No edge joins two hidden units, so given v they can all be drawn at once.",
    )


_RIVALS = ("0000", "0011", "1100", "1111")


def _favourite() -> Answer:
    chain = Chain(seed=0)
    chain.run(2000)
    places = [int(state, 2) for state in _RIVALS]
    best = max(places, key=lambda place: chain.shares[place])
    found = ", ".join(f"{spelt(STATES[i])} in {chain.shares[i]:.1%}" for i in places)
    return Answer(
        spelt(STATES[best]),
        f"A chain of 2,000 sweeps was at {found}. The winner's exact probability is "
        f"{chain.exact[best]:.1%}: time spent in a state estimates its probability.",
    )


def _mean_distance(strength: float, chains: int = 64, sweeps: int = 200) -> float:
    model = rbm(strength)
    walk = hm.trajectory(model, chains, sweeps=sweeps, start=_START, seed=0, backend=BACKEND)
    runs, exact = np.stack([v for v, _ in walk], 1), distribution(model)
    return float(np.mean([total_variation(counts(run) / sweeps, exact) for run in runs]))


def _stronger() -> Answer:
    weak, strong = _mean_distance(1.0), _mean_distance(4.0)
    return Answer(
        trend(weak, strong, 0.02),
        f"Over 64 chains the distance averaged {weak:.3f} at strength 1, and {strong:.3f} at "
        "strength 4. Strong weights dig deep valleys, and a chain seldom crosses between them.",
    )


QUESTIONS = [
    Question(
        "Hold v at 1100, and switch h₁ on. What happens to the probability that h₂ is on?",
        TRENDS,
        _neighbour,
    ),
    Question("At strength 1, which of these does a long chain visit most?", _RIVALS, _favourite),
    Question(
        "Raise the strength from 1 to 4. What happens to the distance after 200 sweeps?",
        TRENDS,
        _stronger,
    ),
]

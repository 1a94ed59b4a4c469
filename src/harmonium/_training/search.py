"""Which models to try, and for how long. It knows only their costs and their scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

_SIZES = (0, 4, 12, 32, 96, 256, 768)  # of the hidden layer
_PENALTIES = range(-4, 5)  # powers of three
# For each round: one trial's share of the budget, and its most steps at an effort of 1.
_ROUNDS = ((0.03, 1500), (0.08, 4000), (0.35, 16_000))
_MOST_SCOUTS = 13
_FINALISTS = 3
_LEAST_STEPS = 100
_HOPELESS = 0.1  # of the leader's gain over independent units, by which a family may trail


@dataclass(frozen=True)
class Candidate:
    coupled: bool  # whether the visible units are
    hidden: int
    penalty: int  # the default penalties are multiplied by three to this power


class Trial(NamedTuple):
    candidate: Candidate
    steps: int
    score: float  # on the validation rows; minus infinity if training diverged
    stderr: float
    reliable: bool

    @property
    def merit(self) -> tuple[bool, float]:
        """AIS errs high, so a doubtful score ranks below all others, and a noisy one loses some."""
        return self.reliable, self.score - 2 * self.stderr


def _best(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.merit)


def _neighbours(candidate: Candidate) -> Iterator[Candidate]:
    size = _SIZES.index(candidate.hidden)
    for step in 1, -1:
        if candidate.penalty + step in _PENALTIES:
            yield replace(candidate, penalty=candidate.penalty + step)
        if (not candidate.coupled) <= size + step < len(_SIZES):
            yield replace(candidate, hidden=_SIZES[size + step])


def _size_near(units: float) -> int:
    return min(_SIZES[1:], key=lambda size: max(size / units, units / size))


@dataclass
class Search:
    """Climbs through sizes and penalties on short runs, and gives longer ones to the best."""

    run: Callable[[Candidate, int], Trial]
    cost: Callable[[Candidate], float]  # of one step, as a share of the budget
    effort: float
    independent: float  # the score of independent units

    def _steps(self, candidate: Candidate, turn: int) -> int:
        share, most = _ROUNDS[turn]
        return round(min(share / self.cost(candidate), most * self.effort))

    def _tried(self, candidate: Candidate, turn: int) -> Trial:
        return self.run(candidate, max(_LEAST_STEPS, self._steps(candidate, turn)))

    def _affordable(self, candidate: Candidate) -> bool:
        return self.cost(candidate) * _LEAST_STEPS * min(1, self.effort) <= _ROUNDS[0][0]

    def _next(self, trials: list[Trial]) -> Candidate | None:
        """Return an untried neighbour of a family's best, taking the families by turns."""
        leader, seen = _best(trials), {trial.candidate for trial in trials}
        options = []
        for coupled in False, True:
            if not (family := [t for t in trials if t.candidate.coupled == coupled]):
                continue
            best = _best(family)
            behind = (leader.score - best.score) / max(leader.score - self.independent, 1e-9)
            if best is not leader and (behind > _HOPELESS or len(family) > _MOST_SCOUTS // 3):
                continue
            fresh = (c for c in _neighbours(best.candidate) if c not in seen)
            options += [(len(family), c) for c in fresh if self._affordable(c)][:1]
        return min(options, key=lambda option: option[0])[1] if options else None

    def trials(self, columns: int, couplable: bool) -> list[Trial]:
        size = _size_near(min(2 * columns, 96))
        while size > _SIZES[1] and not self._affordable(Candidate(False, size, 0)):
            size = _SIZES[_SIZES.index(size) - 1]
        scouts = [self._tried(Candidate(False, size, 0), 0)]
        rival = Candidate(True, _size_near(min(columns, 32)), 0)
        if couplable and self._affordable(rival):
            scouts.append(self._tried(rival, 0))
        while len(scouts) < _MOST_SCOUTS and (candidate := self._next(scouts)):
            scouts.append(self._tried(candidate, 0))

        # A short run flatters small models and weak penalties, so a longer one looks past both.
        ranked = [t.candidate for t in sorted(scouts, key=lambda t: t.merit, reverse=True)]
        stronger, larger = [*_neighbours(ranked[0]), *ranked][:2]
        chosen = [ranked[0], *filter(self._affordable, [stronger, larger]), *ranked[1:]]
        finalists = [self._tried(c, 1) for c in list(dict.fromkeys(chosen))[:_FINALISTS]]
        return [*scouts, *finalists, self._tried(_best(finalists).candidate, 2)]

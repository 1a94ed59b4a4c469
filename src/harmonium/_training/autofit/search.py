"""Which models to try, and for how long. It knows only their costs and their scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

_SIZES = (0, 4, 12, 32, 96, 256, 768)  # of the hidden layer
_MOST_PENALTY = 4  # powers of three, either way
# For each round: one trial's share of the budget, and its most steps at an effort of 1.
_ROUNDS = ((0.02, 1200), (0.09, 4000), (0.22, 12_000))
_ROWS = 30_000  # beyond which those steps grow with the rows
_MOST_SCOUTS = 12
_DEAREST_SCOUT, _SCOUTING = 0.06, 0.28  # shares of the budget: for one of them, and for all
_FINALISTS = 3
_LEAST_STEPS = 100
_HOPELESS = 0.1  # of the leader's gain over independent units, by which a family may trail


@dataclass(frozen=True)
class Candidate:
    coupled: bool  # whether the visible units are
    hidden: int
    penalty: float  # the default penalties are multiplied by three to this power
    calm: bool = False  # it does not hurry, as its chains could not keep up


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


def _resized(candidate: Candidate, step: int) -> list[Candidate]:
    size = _SIZES.index(candidate.hidden) + step
    possible = (not candidate.coupled) <= size < len(_SIZES)
    return [replace(candidate, hidden=_SIZES[size])] if possible else []


def _moves(family: list[Trial]) -> Iterator[Candidate]:
    """Yield the best one's neighbours, but no size or penalty that its family has tried."""
    best, tried = _best(family).candidate, [trial.candidate for trial in family]
    if not any(candidate.calm for candidate in tried):
        yield replace(best, calm=True)
    for step in 1, -1:
        penalty = best.penalty + step
        if abs(penalty) <= _MOST_PENALTY and all(c.penalty != penalty for c in tried):
            yield replace(best, penalty=penalty)
    for step in 1, -1:
        yield from (c for c in _resized(best, step) if all(c.hidden != t.hidden for t in tried))


def _stricter(candidate: Candidate) -> Candidate:
    return replace(candidate, penalty=candidate.penalty + 0.5)


def _refined(scouts: list[Trial], longer: Trial) -> Candidate:
    """Return the best one, with a penalty halfway to the better of those on either side.

    A short run cannot overfit, so if a ``longer`` one of it did worse, the penalty rises.
    """
    best = _best(scouts).candidate
    if longer.merit < _best(scouts).merit:
        return _stricter(best)
    beside = [
        trial
        for trial in scouts
        if trial.candidate.coupled == best.coupled
        and abs(trial.candidate.penalty - best.penalty) == 1
    ]
    toward = _best(beside).candidate.penalty if beside else best.penalty + 1
    return replace(best, penalty=(best.penalty + toward) / 2)


def _combined(finalists: list[Trial]) -> Candidate:
    """Return the best one, with the finer penalty if that helped the first of them."""
    (first, refined, *_), best = finalists, _best(finalists).candidate
    alike = (best.coupled, best.penalty) == (first.candidate.coupled, first.candidate.penalty)
    helped = alike and refined.merit > first.merit
    return replace(best, penalty=refined.candidate.penalty) if helped else best


def _size_near(units: float) -> int:
    return min(_SIZES[1:], key=lambda size: max(size / units, units / size))


@dataclass
class Search:
    """Climbs through sizes and penalties on short runs, and gives longer ones to the best."""

    run: Callable[[Candidate, int], Trial]
    cost: Callable[[Candidate], float]  # of one step, as a share of the budget
    effort: float
    independent: float  # the score of independent units
    rows: int = 0

    def _steps(self, candidate: Candidate, turn: int) -> int:
        share, most = _ROUNDS[turn]
        return round(
            min(share / self.cost(candidate), most * self.effort * max(1, self.rows / _ROWS))
        )

    def _tried(self, candidate: Candidate, turn: int) -> Trial:
        return self.run(candidate, max(_LEAST_STEPS, self._steps(candidate, turn)))

    def _affordable(self, candidate: Candidate) -> bool:
        """On very wide rows every model is dear, and then a larger one adds little to that."""
        most = _DEAREST_SCOUT / (_LEAST_STEPS * min(1, self.effort))
        return self.cost(candidate) <= max(most, 2 * self.cost(Candidate(False, _SIZES[1], 0)))

    def _has_room(self, scouts: list[Trial]) -> bool:
        spent = min(1, self.effort) * sum(self.cost(t.candidate) * t.steps for t in scouts)
        return len(scouts) < _MOST_SCOUTS and spent < _SCOUTING

    def _next(self, trials: list[Trial]) -> Candidate | None:
        """Return a move in one of the families that can still win, taking them by turns."""
        leader, options = _best(trials), []
        margin = _HOPELESS * max(leader.score - self.independent, 0)
        for coupled in {trial.candidate.coupled for trial in trials}:
            family = [trial for trial in trials if trial.candidate.coupled == coupled]
            # A family's first run may just have hurried too much.
            if leader in family or len(family) == 1 or _best(family).score >= leader.score - margin:
                options += [(len(family), c) for c in _moves(family) if self._affordable(c)][:1]
        return min(options, key=lambda option: option[0])[1] if options else None

    def trials(self, columns: int, couplable: bool) -> list[Trial]:
        size = _size_near(min(2 * columns, 96))
        while size > _SIZES[1] and not self._affordable(Candidate(False, size, 0)):
            size = _SIZES[_SIZES.index(size) - 1]
        scouts = [self._tried(Candidate(False, size, 0), 0)]
        rival = Candidate(True, _size_near(min(columns, 32)), 0)
        if couplable and self._affordable(rival):
            scouts.append(self._tried(rival, 0))
        while self._has_room(scouts) and (candidate := self._next(scouts)):
            scouts.append(self._tried(candidate, 0))

        ranked = [t.candidate for t in sorted(scouts, key=lambda t: t.merit, reverse=True)]
        rivals = [candidate for candidate in ranked if candidate.coupled != ranked[0].coupled]
        # A short run flatters small models, so a longer one looks past the best.
        larger = filter(self._affordable, _resized(ranked[0], 1))
        finalists = [self._tried(ranked[0], 1)]
        refined = _refined(scouts, finalists[0])
        chosen = [ranked[0], refined, *{*ranked[1:3]} & {*rivals[:1]}, *larger, *ranked]
        finalists += [self._tried(c, 1) for c in list(dict.fromkeys(chosen))[1:_FINALISTS]]
        long = self._tried(_combined(finalists), 2)
        last = self._tried(self._last([*scouts, *finalists], long), 2)
        return [*scouts, *finalists, long, last]

    def _last(self, earlier: list[Trial], long: Trial) -> Candidate:
        """If the long run paid, try a larger model; if not, or if that is too dear, rein it in."""
        larger = [c for c in _resized(long.candidate, 1) if self._affordable(c)]
        paid = long.merit > _best(earlier).merit
        return larger[0] if paid and larger else _stricter(long.candidate)

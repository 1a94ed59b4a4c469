"""A DBN that grows on the digits, one layer at a time."""

from typing import NamedTuple

import numpy as np

import harmonium as hm
from harmonium._data.digits import SIDE, digits
from harmonium._lab.experiments.digits import fit_briefly
from harmonium._lab.experiments.questions import Answer, Question
from harmonium._lab.experiments.tiny import Floats

SIZES = (SIDE**2, 24, 64, 32)
SHOWN = 24  # samples of each stage


class Stage(NamedTuple):
    samples: Floats
    score: hm.Estimate  # of the held-out digits
    moved: float  # the largest change that this stage made to a parameter of a lower RBM


def _flat(rbms: list[hm.RBM]) -> Floats:
    return np.array([x for rbm in rbms for part in rbm.to_parameters().values() for x in part.flat])


class Stack:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.model = hm.DBN(SIZES[0], SIZES[1:2])
        self.stages: list[Stage] = []

    @property
    def complete(self) -> bool:
        return len(self.stages) == len(SIZES) - 1

    def grow(self, steps: int = 1000) -> None:
        if self.complete:
            return
        if len(self.model.rbms) == len(self.stages):
            self.model.add_layer(SIZES[len(self.stages) + 1])
        before = _flat(self.model.rbms[:-1])
        fit_briefly(self.model, steps)
        moved = float(np.abs(_flat(self.model.rbms[:-1]) - before).max(initial=0))
        samples = hm.sample(self.model, SHOWN, sweeps=1000, seed=0, progress=False)
        score = hm.log_likelihood(
            self.model,
            digits().test,
            method="importance" if self.stages else "ais",
            temperatures=1000,
            seed=0,
            progress=False,
        )
        self.stages.append(Stage(samples, score, moved))


_FATES = ("They adapt to the new layer", "They stay exactly as they were")


def _frozen() -> Answer:
    stack = Stack()
    stack.grow(200)
    stack.grow(200)
    moved = stack.stages[-1].moved
    return Answer(
        _FATES[moved == 0],
        f"Over 200 updates of a second RBM, the largest change in the first was {moved:g}. Greedy "
        "training uses the lower layers only to turn digits into rows for the new one.",
    )


QUESTIONS = [
    Question(
        "While a DBN's second RBM learns, what do the first one's weights do?", _FATES, _frozen
    )
]

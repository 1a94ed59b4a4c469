"""A DBN that grows on the digits, one layer at a time."""

from typing import NamedTuple

import numpy as np

import harmonium as hm
from harmonium._lab.experiments.digits import SIDE, digits, fit_briefly
from harmonium._lab.experiments.doubts import collected
from harmonium._lab.experiments.questions import Answer, Question
from harmonium._lab.experiments.tiny import Floats

SIZES = (SIDE**2, 24, 64, 32)
SHOWN = 24  # samples of each stage


class Stage(NamedTuple):
    samples: Floats
    score: hm.Estimate  # of the held-out digits
    moved: float  # the largest change that this stage made to a parameter of a lower RBM
    doubts: list[str]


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

    def train(self, steps: int) -> float:
        """Train the top RBM, and return the largest change to a parameter of a lower one."""
        before = _flat(self.model.rbms[:-1])
        fit_briefly(self.model, steps)
        return float(np.abs(_flat(self.model.rbms[:-1]) - before).max(initial=0))

    def grow(self, steps: int = 1000) -> None:
        if self.complete:
            return
        if len(self.model.rbms) == len(self.stages):
            self.model.add_layer(SIZES[len(self.stages) + 1])
        with collected() as doubts:
            moved = self.train(steps)
            samples = hm.sample(self.model, SHOWN, seed=0, progress=False)
            score = hm.log_likelihood(
                self.model,
                digits().test,
                method="importance" if self.stages else "ais",
                temperatures=1000,
                seed=0,
                progress=False,
            )
        self.stages.append(Stage(samples, score, moved, doubts))


_FATES = ("They adapt to the new layer", "They stay exactly as they were")


def _frozen() -> Answer:
    stack = Stack()
    stack.train(200)
    stack.model.add_layer(SIZES[2])
    moved = stack.train(200)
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

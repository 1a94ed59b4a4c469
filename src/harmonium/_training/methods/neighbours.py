"""Methods that compare each row with its neighbours one flip away, and so run no chains."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._errors import say, term
from harmonium._inference.flips import Flips, require_closed_form
from harmonium._models.energy import Energy
from harmonium._training.methods.base import Context, Gradient, Method, Objective


@dataclass(frozen=True)
class FlipMethod(Method):
    @abstractmethod
    def slopes(self, gains: Tensor) -> Tensor:
        """Return the derivative of a row's objective by the gain in log p under each flip."""

    def suited(self, energy: Energy) -> Self:
        remedy = say("Train it with {hm.PCD()}")
        if not energy.factorises:
            remedy += say(", or use an RBM, a DBN or {hidden_couplings=False}")
        require_closed_form(energy, term("this method", words=f"hm.{self!r}"), remedy + ".")
        return self

    def objective(self, context: Context) -> Objective:
        return _Neighbours(self, context.engine)


class _Neighbours(Objective):
    def __init__(self, method: FlipMethod, engine: Engine) -> None:
        self._method, self._engine = method, engine

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        flips = Flips(self._engine.energy, v, self._engine.name)
        biases, couplings = flips.gradient(weights[:, None] * self._method.slopes(flips.gains))
        return Gradient(biases, couplings, weights @ torch.cat(flips.means, 1))

"""Ratio matching."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from harmonium._errors import refusal, say
from harmonium._inference.flips import is_binary
from harmonium._models.energy import Energy
from harmonium._training.methods.neighbours import FlipMethod


@dataclass(frozen=True)
class RatioMatching(FlipMethod):
    """Minimise Σᵢ (1 - p(vᵢ | the other visible units))², over every unit (Hyvärinen 2007).

    It is for binary models, costs as much as `PseudoLikelihood`, and gives less weight to outlying
    rows.
    """

    def suited(self, energy: Energy) -> Self:
        if not is_binary(energy):
            raise refusal(
                say("{hm.RatioMatching()} needs visible units of two states, Bernoulli or Spin."),
                say("Train this model with {hm.PCD()}."),
            )
        return super().suited(energy)

    def slopes(self, gains: Tensor) -> Tensor:
        return -2 * gains.sigmoid().square() * (-gains).sigmoid()

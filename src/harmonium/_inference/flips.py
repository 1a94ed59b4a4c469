"""How the free energy changes when one visible unit flips. It needs no partition function."""

import torch
from torch import Tensor

from harmonium._backends.responses import Response, response
from harmonium._errors import refusal
from harmonium._models.energy import Energy, Pair
from harmonium._units.base import beside


def require_closed_form(energy: Energy, job: str, remedy: str) -> None:
    if not energy.factorises:
        coupled = "but this model's hidden units are coupled to each other."
        raise refusal(job + f" needs a free energy in closed form, {coupled}", remedy)
    if len(energy.layers) > 1 and not is_binary(energy):
        needs = "with hidden units it needs visible ones of two states, Bernoulli or Spin."
        raise refusal(job + f" flips one unit at a time, so {needs}", remedy)


def is_binary(energy: Energy) -> bool:
    return bool(energy.layers[0].two_state.all())


class Flips:
    """Every single flip of some binary rows, under a machine that factorises.

    Attributes
    ----------
    gains : tensor of shape (rows, visible units)
        log p(v with unit i flipped) - log p(v), which is F(v) - F(v with unit i flipped).
    means : list of tensors
        v, and the means of the hidden layers given v.
    """

    def __init__(self, energy: Energy, v: Tensor, backend: str) -> None:
        self._energy, self.means = energy, [v]
        self._signs = beside(v, energy.layers[0].slots.low + energy.layers[0].slots.high) - 2 * v
        self.gains = self._signs * energy.field(0, [v], without=energy.hidden)
        self._responses: dict[int, Response] = {}
        for layer in energy.hidden:
            units, field = energy.layers[layer], energy.field(layer, [v])
            self.means.append(units.mean(field))
            layers, W = (energy.layers[0], units), energy.weights[0, layer]
            self._responses[layer] = response(layers, W, self._signs, field, backend)
            self.gains += self._responses[layer].changes()

    def gradient(self, slopes: Tensor) -> tuple[Tensor, dict[Pair, Tensor]]:
        """Return the derivatives of Σ slopes × gains, by the biases and by the couplings."""
        v, signed = self.means[0], self._signs * slopes
        biases, couplings = [signed.sum(0)], {}
        if self._energy.coupled(0, 0):
            couplings[0, 0] = self._energy.couplings[0, 0].both_ways(v, signed)
        for layer, hidden in self._responses.items():
            by_row, by_unit = hidden.flipped_sums(slopes)
            by_field = by_row - slopes.sum(1, keepdim=True) * self.means[layer]
            biases.append(by_field.sum(0))
            couplings[0, layer] = by_unit.addmm(v.T, by_field)
        return torch.cat(biases), couplings

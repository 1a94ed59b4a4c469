"""Learning the variance of Gaussian units.

A step on the bias of x² could make the precision negative, and would move the unit's mean. So the
optimiser steps on log precision, which scales the unit's biases and couplings together.
"""

import math

import numpy as np
import torch
from torch import Tensor

from harmonium._models.energy import Energy
from harmonium._training.objective import Gradient

# σ stays above a hundredth of its column's spread, or repeated values would drive it to zero.
MOST_PRECISION = 1e4


class Precisions:
    def __init__(self, energy: Energy) -> None:
        self._energy = energy
        square = np.concatenate([units.slots.square for units in energy.layers])
        self._squares = torch.from_numpy(np.flatnonzero(square)).to(energy.like.device)
        self._real = [bool(units.slots.square.any()) for units in energy.layers]

    def __bool__(self) -> bool:
        return any(self._real)

    def redirect(self, gradient: Gradient) -> None:
        """Put the derivative by log precision in the place of that by the bias of x²."""
        terms = torch.cat(self._energy.biases) * gradient.biases
        layers = terms.split(self._energy.sizes)
        for (left, right), W in self._energy.couplings.items():
            if self._real[left] or self._real[right]:
                products = W * gradient.couplings[left, right]
                layers[left].add_(products.sum(1))
                if left != right:
                    layers[right].add_(products.sum(0))
        gradient.biases[self._squares] = terms[self._squares] + terms[self._squares - 1]

    def apply(self, change: Tensor) -> None:
        """Scale the couplings by a step on log precision, and turn it into one on the biases."""
        biases, squares = torch.cat(self._energy.biases), self._squares
        room = math.log(MOST_PRECISION / 2) - torch.log1p(-biases[squares] - 1)
        growth = torch.zeros_like(biases)
        growth[squares] = growth[squares - 1] = change[squares].minimum(room).expm1()
        change[squares] = 0
        change.addcmul_(growth, biases)
        factors = (1 + growth).split(self._energy.sizes)
        for (left, right), W in self._energy.couplings.items():
            if self._real[left]:
                W.mul_(factors[left][:, None])
            if self._real[right]:
                W.mul_(factors[right])

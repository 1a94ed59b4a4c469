"""Learning the variance of Gaussian units.

A step on the bias of x² could make the precision negative, and would move the unit's mean. So the
optimiser steps on log precision, which scales the unit's biases and couplings together.

Alone, that would shift the shares of well-separated clusters by many nats in each step. So the
units that it drives keep their thresholds: each one's mean field is scaled too, by the share of
its input's variance that comes from this unit.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from harmonium._models.energy import Energy
from harmonium._training.methods.base import Gradient

# σ stays above a hundredth of its column's spread, or repeated values would drive it to zero.
MOST_PRECISION = 1e4


class Precisions:
    def __init__(self, energy: Energy) -> None:
        self._energy = energy
        square = np.concatenate([units.slots.precision for units in energy.layers])
        self._squares = torch.from_numpy(np.flatnonzero(square)).to(energy.like.device)
        self._real = [bool(units.slots.precision.any()) for units in energy.layers]
        # By (real layer, driven layer): how each driven bias moves with each log precision.
        self._shifts: dict[tuple[int, int], Tensor] = {}

    def __bool__(self) -> bool:
        return any(self._real)

    def _outputs(self) -> Iterator[tuple[int, int, Tensor]]:
        """Yield each layer with Gaussian units, a layer that it drives, and their couplings."""
        for (left, right), W in self._energy.weights.items():
            if self._real[left]:
                yield left, right, W
            if self._real[right] and left != right:
                yield right, left, W.T

    def redirect(self, gradient: Gradient, moments: Tensor) -> None:
        """Put the derivative by log precision in the place of that by the bias of x²."""
        energy, squares = self._energy, self._squares
        biases = torch.cat(energy.biases)
        variance = torch.zeros_like(biases)
        variance[squares - 1] = -0.5 / biases[squares]
        terms = biases * gradient.biases
        own, variances, means, by_bias = (
            x.split(energy.sizes) for x in (terms, variance, moments, gradient.biases)
        )
        for real, driven, W in self._outputs():
            pair = min(real, driven), max(real, driven)
            by_weight = gradient.couplings[pair] if real <= driven else gradient.couplings[pair].T
            spread = variances[real][:, None] * W
            scale = energy.field(driven, means) / (1 + (spread * W).sum(0))
            shifts = self._shifts[real, driven] = (spread * scale - means[real][:, None]) * W
            own[real].add_((W * by_weight + shifts * by_bias[driven]).sum(1))
        gradient.biases[squares] = terms[squares] + terms[squares - 1]

    def apply(self, change: Tensor) -> None:
        """Scale the couplings by a step on log precision, and turn it into one on the biases."""
        sizes, biases, squares = self._energy.sizes, torch.cat(self._energy.biases), self._squares
        room = math.log(MOST_PRECISION / 2) - torch.log1p(-biases[squares] - 1)
        growth = torch.zeros_like(biases)
        growth[squares] = growth[squares - 1] = change[squares].minimum(room).expm1()
        change.index_fill_(0, squares, 0)  # assigning a number would wait for a GPU
        change.addcmul_(growth, biases)
        growths, changes = growth.split(sizes), change.split(sizes)
        for real, driven, W in self._outputs():
            changes[driven].add_((growths[real][:, None] * self._shifts[real, driven]).sum(0))
            W.mul_(1 + growths[real][:, None])
            if real == driven:
                W.mul_(1 + growths[real])

"""The optimiser, with centring (Montavon and Müller 2012) as a reparameterisation around its step.

Centred, the energy couples x - μ in place of x. The step is taken on the centred parameters and
mapped back, so the model itself always stays uncentred.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._backends.base import Centre, Engine
from harmonium._backends.cpu.kernels.learning import Rule
from harmonium._backends.reference import optimiser_step
from harmonium._models.energy import Pair
from harmonium._training.methods.base import Gradient
from harmonium._training.precision import Precisions
from harmonium._training.settings import OPTIMISERS, SCHEDULES, Settings, penalty_on

# Gradients below this are not scaled up: they belong to units that are almost never on.
_EPSILON = 1e-6


def allowed(engine: Engine, masks: Mapping[Pair, Tensor]) -> dict[Pair, Tensor]:
    """Return 1 for each coupling that may change and 0 for the rest, where any is fixed."""
    found = {}
    for pair, W in engine.energy.weights.items():
        has_diagonal = pair[0] == pair[1] and W.ndim == 2
        if pair in masks or has_diagonal:
            mask = torch.ones_like(W) * masks.get(pair, 1)
            found[pair] = mask.fill_diagonal_(0) if has_diagonal else mask
    return found


class Optimiser:
    def __init__(self, engine: Engine, masks: Mapping[Pair, Tensor], settings: Settings) -> None:
        self._engine, self.settings, energy = engine, settings, engine.energy
        self.masks, self._sizes = allowed(engine, masks), energy.sizes
        self._precisions = Precisions(energy)
        self.slowdowns = 0
        self._zeros = energy.like.new_zeros(sum(self._sizes))
        self._bias_memory = self._zeros.clone(), self._zeros.clone()
        self._memory = {
            pair: (torch.zeros_like(W), torch.zeros_like(W)) for pair, W in energy.weights.items()
        }

    def tensors(self) -> dict[str, Tensor]:
        """Return the tensors that it carries from step to step, not copies of them."""
        memories = {f"{left}_{right}": both for (left, right), both in self._memory.items()}
        return {
            f"{kind}/{name}": values
            for name, both in (memories | {"bias": self._bias_memory}).items()
            for kind, values in zip(("velocity", "square"), both, strict=True)
        }

    def memories(self, pair: Pair) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Return those of one matrix, and of the biases."""
        return self._memory[pair], self._bias_memory

    def offsets(self, moments: Tensor) -> Tensor:
        return moments if self.settings.centering else self._zeros

    def rules(self, step: int, count: int, pair: Pair) -> NDArray[np.float64]:
        """Return the fields of one matrix's rule, with a row for each of ``count`` steps."""
        return np.column_stack(np.broadcast_arrays(*self._rule(step + np.arange(count), pair)))

    def _rule(self, step: Any, pair: Pair | None = None) -> Rule:
        """Return the step for one matrix or, without a pair, for the biases."""
        settings = self.settings
        momentum, memory = settings.momentum, OPTIMISERS[settings.optimizer][1]
        rate = settings.learning_rate * SCHEDULES[settings.schedule](step / settings.steps)
        if self.slowdowns:
            # A lower rate alone does not stop the swings that momentum can cause.
            momentum, rate = 0.0, rate / 2**self.slowdowns
        # Both running averages start at zero, and these shares of them have been filled.
        first, second = 1 - momentum ** (step + 1), (1 - memory ** (step + 1)) ** 0.5
        rate *= second / first
        l1, l2 = (penalty_on(pair, x) if pair else 0.0 for x in (settings.l1, settings.l2))
        return Rule(rate, momentum, memory, _EPSILON * second, l1 * first, l2)

    def step(self, step: int, gradient: Gradient, moments: Tensor) -> None:
        if self._precisions:
            self._precisions.redirect(gradient, moments)
        offsets = self.offsets(moments).split_with_sizes(self._sizes)
        centres = list(map(Centre, offsets, gradient.biases.split_with_sizes(self._sizes)))
        change = optimiser_step(self._zeros, gradient.biases, self._bias_memory, self._rule(step))
        if self._precisions:
            self._precisions.apply(change)
        changes = change.split_with_sizes(self._sizes)
        for pair, g in gradient.couplings.items():
            left, right = pair
            sides = centres[left], centres[right]
            shifts = self._engine.ascend(
                pair, g, self._memory[pair], self.masks.get(pair), sides, self._rule(step, pair)
            )
            changes[left].sub_(shifts[0])
            if left != right:
                changes[right].sub_(shifts[1])
        self._engine.shift_biases(change)

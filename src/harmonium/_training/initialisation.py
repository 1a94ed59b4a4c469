"""The parameters that training starts from."""

import torch
from torch import Tensor

from harmonium._devices import wide
from harmonium._models.energy import Energy
from harmonium._models.machine import Machine
from harmonium._units.base import Units

_FIRST_WEIGHTS = 4, 0.01  # their spread: this over a unit's inputs, and at least that
_NUDGE = 1e-6
_FIRST_ACTIVE = 20  # units of a hidden layer; sparse layers learn faster, and flip less


def sparse_field(units: Units, like: Tensor) -> Tensor:
    """Return the first biases of a hidden layer."""
    return units.quieted(units.rest(like), min(0.5, _FIRST_ACTIVE / max(units.n, 1)))


def initialised(model: Machine, mean: Tensor, rows: int, generator: torch.Generator) -> Energy:
    """Return a copy of the energy that is ready for training on rows with this ``mean``."""
    energy, masks = model.as_energy().to(mean.dtype, copy=True), model.masks()
    if fresh := model.is_new:
        energy.biases[0].copy_(energy.layers[0].field_for(mean, 1 / (rows + 1)))
        for layer in energy.hidden:
            energy.biases[layer].copy_(sparse_field(energy.layers[layer], mean))
    offsets = [mean, *(energy.layers[layer].mean(energy.biases[layer]) for layer in energy.hidden)]
    for (left, right), W in energy.weights.items():
        # Hidden units with no weights at all have no gradient, so even given ones need a nudge.
        if left != right and (idle := ~W.any(0)).any():
            noise = torch.empty_like(W).normal_(generator=generator) * masks.get((left, right), 1)
            spread = min(0.5, max(_FIRST_WEIGHTS[0] / max(len(W), 1), _FIRST_WEIGHTS[1]))
            noise *= idle * (spread if fresh else _NUDGE)
            W.add_(noise)
            noise = wide(noise)  # in float32, a product's last bits depend on PyTorch's threads
            energy.biases[left].sub_((noise @ wide(offsets[right])).to(W))
            energy.biases[right].sub_((wide(offsets[left]) @ noise).to(W))
    return energy

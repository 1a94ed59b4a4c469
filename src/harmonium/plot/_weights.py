"""A model's weights in a form that can be compared by eye."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from harmonium._models.base import Model
from harmonium._models.energy import Pair
from harmonium._units.base import Units
from harmonium.plot._canvas import Floats


def pairs(model: Model) -> list[Pair]:
    """Return the layers that are joined, the lowest first."""
    return sorted(
        (left + level, right + level)
        for level, machine in enumerate(model.machines)
        for left, right in machine.pairs
    )


def zero_sum(W: Floats, units: Units) -> Floats:
    """Shift the rows of each categorical unit to sum to zero, as only their differences matter."""
    if not (categorical := units.slots.level >= 0).any():
        return W
    states = np.bincount(units.slots.unit)
    means = (np.add.reduceat(W, units.slots.firsts) / states[:, None]).astype(W.dtype)
    shifted: Floats = W - means[units.slots.unit] * categorical[:, None]
    return shifted


def between_slots(model: Model, pair: Pair) -> Floats:
    """Return the couplings of two layers: R + Rᵀ within one, and for real values standardised."""
    level = pair[0] if len(model.machines) > 1 else 0
    with torch.no_grad():
        W = model.machines[level].as_energy().couplings[pair[0] - level, pair[1] - level].dense()
    left, right = (model.layers[layer] for layer in pair)
    return zero_sum(zero_sum(W.detach().cpu().numpy(), left).T, right).T


def between_units(model: Model, pair: Pair) -> tuple[Any, Any]:
    """Return one number for each two units, and which are norms: those of categorical units.

    Both matrices are sparse if the couplings are.
    """
    if pair in model.machines[0].graphs:
        W = model.machines[0].as_energy().couplings[pair].matrix()
        return W, csr_array(W.shape, dtype=bool)
    W, layers = between_slots(model, pair), [model.layers[layer] for layer in pair]
    left, right = (units.slots.firsts for units in layers)
    norms = (layers[0].slots.level[left, None] >= 0) | (layers[1].slots.level[right] >= 0)
    # The second slot of a real value, its square, has no couplings.
    weights = W[np.ix_(left, right)]
    if norms.any():
        weights[norms] = np.sqrt(np.add.reduceat(np.add.reduceat(W**2, left), right, 1))[norms]
    return weights, norms


def layer_name(model: Model, layer: int) -> str:
    if not layer:
        return "Visible"
    return f"Hidden {layer}" if len(model.layers) > 2 else "Hidden"

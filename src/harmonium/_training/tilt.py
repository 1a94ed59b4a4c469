"""The change of parameters that gives the modes other weights, and disturbs their insides least.

It is one step of natural gradient, in the directions that chains which stay in their modes miss.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._inference.survey import Weighing, labels_of
from harmonium._models.energy import Energy, Pair, States
from harmonium._models.mixture import Mixture

_PRIORITY = 2  # of the shares, over what is in the modes
_EXCESS = 0.1  # how much a mode's share counts, where it is far more than it should be
_FLOOR, _SHRINKAGE = 0.01, 0.3  # of the covariance within modes: its diagonal's least; added to it
_FEW = 4096  # couplings; a model with more has biases enough to tell its modes apart


def _movable(energy: Energy) -> list[Pair]:
    few = energy.is_dense and sum(W.numel() for W in energy.weights.values()) <= _FEW
    return list(energy.couplings) if few else []


def _statistics(energy: Energy, masks: Mapping[Pair, Tensor], states: States) -> Tensor:
    """Return what each of the parameters that may change multiplies in -E."""
    each = zip(states, energy.layers, strict=True)
    x = [state.cpu().double() * torch.from_numpy(units.slots.coupled) for state, units in each]
    products = []
    for i, j in _movable(energy):
        outer = x[i][:, :, None] * x[j][:, None] / (1 + (i == j))
        products.append((outer * masks[i, j].cpu() if (i, j) in masks else outer).flatten(1))
    return torch.cat([*x, *products], 1)


def tilt(
    engine: Engine,
    masks: Mapping[Pair, Tensor],
    modes: Mixture,
    states: States,
    found: Weighing,
    gaps: Tensor,
    refinements: int,
) -> Weighing:
    """Make the modes lighter by ``gaps``, and return what that makes of the weighing.

    ``states`` show the modes' insides. ``masks`` are 1 for the couplings that may change.
    """
    energy = engine.energy
    means, x, ends = (
        _statistics(energy, masks, each) for each in (modes.means, states, found.run.ended.states)
    )
    x = (x - means[labels_of(modes, states[0])]) / math.sqrt(len(x))
    aims = (found.log_shares - gaps).softmax(0)
    # A mode without data may lie between two others, where it cannot be emptied but at their cost.
    weights = aims.maximum(_EXCESS * found.log_shares.exp())
    means, gaps = (y - weights @ y / weights.sum() for y in (means, gaps))
    # The inverse of the covariance within modes, by Woodbury's identity.
    inverse = 1 / (_FLOOR + _SHRINKAGE * x.square().sum(0))
    scaled, plain = x * inverse, (means * inverse).T
    ways = plain - scaled.T @ torch.linalg.solve(scaled @ x.T + torch.eye(len(x)), x @ plain)
    response = means @ ways + torch.diag(1 / (_PRIORITY * weights + 1e-9))
    change = ways @ torch.linalg.solve(response, -gaps)
    for _ in range(refinements):
        shares = found.tilted(ends @ change).log_shares.exp()
        misses = (aims - shares) / (aims.maximum(shares) + 1e-9)
        change += ways @ torch.linalg.solve(response, misses)
    matrices = {pair: energy.weights[pair] for pair in _movable(energy)}
    sizes = [sum(energy.sizes), *(W.numel() for W in matrices.values())]
    biases, *parts = change.to(energy.like).split(sizes)
    for ((i, j), W), part in zip(matrices.items(), parts, strict=True):
        step = part.view_as(W)
        W.add_((step + step.T) / 2 if i == j else step)
    engine.reload()
    engine.shift_biases(biases)
    return found.tilted(ends @ change)

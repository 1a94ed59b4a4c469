"""The physicists' convention: E = -Σᵢ hᵢsᵢ - Σ_{i<j} Jᵢⱼsᵢsⱼ, over spins."""

import numpy as np
import torch

from harmonium._data.rows import Array
from harmonium._models.energy import Energy
from harmonium._models.parameters import Floats, parameter
from harmonium._units.mixed import joined


def couplings_for(J: Array) -> Floats:
    """Return the R of a Boltzmann machine that has these Ising couplings."""
    J = parameter(J, "J", None, None)
    J = parameter(J if J.dtype.kind == "f" else J.astype(np.float64), "J", len(J), len(J))
    if J.diagonal().any():
        raise ValueError("J must have a zero diagonal. Give the fields as h.")
    if not (np.triu(J).any() and np.tril(J).any()):
        return np.asarray((J + J.T) / 2)
    if not np.allclose(J, J.T, atol=1e-6 * np.abs(J).max()):
        raise ValueError(
            "J must be symmetric or triangular, so that each pair has one coupling. If each pair "
            "is counted in both directions, give J + J.T."
        )
    return np.asarray((J + J.T) / 4)


def ising_form(energy: Energy) -> tuple[Floats, Floats]:
    """Return h and J over the units of all layers."""
    units, energy = joined(energy.layers), energy.to(torch.float64)
    if not units.two_state.all():
        raise ValueError("Only a model of Bernoulli units and spins is an Ising model.")
    spans = np.split(np.arange(units.n), np.cumsum(energy.sizes))
    J = np.zeros((units.n, units.n))
    for (left, right), W in energy.couplings.items():
        J[np.ix_(spans[left], spans[right])] = W.cpu().numpy()
        J[np.ix_(spans[right], spans[left])] = W.cpu().numpy().T
    shift = (units.slots.low + units.slots.high) / 2  # x = shift + scale s
    scale = units.slots.high - shift
    return scale * (torch.cat(energy.biases).cpu().numpy() + J @ shift), J * np.outer(scale, scale)

"""The physicists' convention: E = -Σᵢ hᵢsᵢ - Σ_{i<j} Jᵢⱼsᵢsⱼ, over spins."""

from typing import Any

import numpy as np
import scipy.sparse
import torch

from harmonium._data.rows import Array
from harmonium._errors import refusal, say
from harmonium._models.energy import Energy
from harmonium._models.parameters import Floats, parameter, sparse_parameter
from harmonium._units.mixed import joined


def couplings_for(J: Array) -> Any:
    """Return the R of a Boltzmann machine that has these Ising couplings, as sparse as they are."""
    sparse = scipy.sparse.issparse(J)
    J = sparse_parameter(J, "J", J.shape[0]) if sparse else parameter(J, "J", None, None)
    J = J if J.dtype.kind == "f" else J.astype(np.float64)
    J = J if sparse else parameter(J, "J", len(J), len(J))
    if J.diagonal().any():
        raise refusal(say("{J} must have a zero diagonal."), say("Give the fields {as h}."))
    i, j = J.nonzero()
    if (i < j).all() or (i > j).all():
        return (J + J.T) / 2
    if abs(J - J.T).max() > 1e-5 * abs(J).max():
        raise refusal(
            say("{J} must be symmetric or triangular, so that each pair has one coupling."),
            say("If each pair is counted in both directions, {give J + J.T}."),
        )
    return (J + J.T) / 4


def ising_form(energy: Energy) -> tuple[Floats, Any]:
    """Return h and J over the units of all layers. J is sparse if any couplings are."""
    units, energy = joined(energy.layers), energy.to(torch.float64)
    if not units.two_state.all():
        raise ValueError("Only a model of Bernoulli units and spins is an Ising model.")
    blocks = [[scipy.sparse.csr_array((m, n)) for n in energy.sizes] for m in energy.sizes]
    for (left, right), W in energy.couplings.items():
        blocks[left][right], blocks[right][left] = (matrix := W.matrix()), matrix.T
    if energy.is_dense:
        J = np.block(
            [[x if isinstance(x, np.ndarray) else x.toarray() for x in row] for row in blocks]
        )
    else:
        J = scipy.sparse.block_array(blocks, format="csr")
    shift = (units.slots.low + units.slots.high) / 2  # x = shift + scale s
    scale = units.slots.high - shift
    h = scale * (torch.cat(energy.biases).cpu().numpy() + J @ shift)
    return h, J * scale[:, None] * scale

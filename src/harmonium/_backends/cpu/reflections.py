"""How an RBM's free energy changes when each visible value v in turn becomes 1 - v."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.cpu.kernels.products import Floats, aligned_zeros
from harmonium._backends.cpu.kernels.reflections import softplus_changes
from harmonium._backends.cpu.kernels.threads import share
from harmonium._backends.cpu.kernels.vector import LANES
from harmonium._models.energy import Energy

_ROWS = 16  # whose fields stay in cache while the weights stream past


def _padded(values: Tensor) -> Floats:
    out = aligned_zeros(len(values), -(-values.shape[1] // LANES) * LANES)
    out[:, : values.shape[1]] = values.numpy()
    return out


def reflection_gains(energy: Energy) -> Callable[[Tensor], Tensor]:
    """Return a function from rows of any real values to their `Flips.gains`, to about 1e-5."""
    W = _padded(energy.weights[0, 1])

    def gains(v: Tensor) -> Tensor:
        signs, out = 1 - 2 * v, np.empty(v.shape, np.float32)
        fields = _padded(energy.field(1, [v]))
        terms = signs.float().numpy(), fields, np.logaddexp(0, fields), W

        def task(first: int, last: int) -> None:
            for row in range(first, last, _ROWS):
                softplus_changes(out, row, min(row + _ROWS, last), *terms)

        share(task, len(v), len(v) * W.size)
        return signs * energy.biases[0] + torch.from_numpy(out)

    return gains

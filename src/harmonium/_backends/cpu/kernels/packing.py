"""Copying a weight matrix into the strips that the chain kernels read."""

import numpy as np

from harmonium._backends.cpu.kernels.jit import kernel
from harmonium._backends.cpu.kernels.learning import BLOCK
from harmonium._backends.cpu.kernels.products import Floats, address
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    absolute,
    load_first,
    maximum,
    store,
    transposed,
    zeros,
)


@kernel
def pack(
    weights: Floats,
    first: int,
    last: int,
    packed: Floats,
    forward: int,
    backward: int,
    padded_height: int,
    padded_width: int,
) -> float:
    """Copy blocks of the weights and of their transpose, and return the largest magnitude in them.

    The copies start at ``forward`` and ``backward``. Couplings within a layer, for which
    ``backward`` is negative, need no transpose, and are read a whole row at a time.
    """
    height, width = weights.shape
    square, peak = np.empty(LANES * LANES, np.float32), zeros(LANES)
    for top in range(first * BLOCK, min(last * BLOCK, padded_height), LANES):
        for column in range(0, padded_width, LANES):
            for row in range(top, top + LANES):
                line = zeros(LANES)
                if row < height:
                    line = load_first(weights, row * width + column, max(0, width - column))
                    peak, at = maximum(peak, absolute(line)), row * padded_width + column
                    if backward >= 0:
                        at = address(row, column, height, padded_width)
                    store(packed, forward + at, line)
                store(square, (row - top) * LANES, line)
            if backward >= 0:
                lines = transposed(square)
                for row in range(min(LANES, width - column)):
                    at = address(column + row, top, width, padded_height)
                    store(packed, backward + at, lines[row])
    store(square, 0, peak)
    return float(square[:LANES].max())

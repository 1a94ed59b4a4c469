"""Copying a weight matrix into the strips that the chain kernels read."""

import numpy as np

from harmonium._kernels import rounded
from harmonium._kernels.jit import kernel, part
from harmonium._kernels.learning import BLOCK
from harmonium._kernels.products import Floats, address
from harmonium._kernels.vector import (
    LANES,
    Vector,
    absolute,
    load_first,
    store,
    transposed,
    where,
    zeros,
)


@part
def _put(
    packed: Floats, place: tuple[int, int, int], row: int, column: int, line: Vector, bits: int
) -> None:
    origin, height, width = place
    if bits:
        rounded.put(packed, origin, row, column, height, line, bits)
    else:
        store(packed, origin + address(row, column, height, width), line)


@kernel
def pack(
    weights: Floats,
    first: int,
    last: int,
    packed: Floats,
    forward: tuple[int, int, int],
    backward: tuple[int, int, int],
    bits: int,
) -> float:
    """Copy blocks of the weights and of their transpose, and return the largest magnitude in them.

    Each of the two places is an origin, a height and a padded width. Couplings within a layer,
    whose second origin is negative, need no transpose, and are read a whole row at a time.
    """
    height, width = weights.shape
    square, peak = np.empty(LANES * LANES, np.float32), zeros(LANES)
    for top in range(first * BLOCK, min(last * BLOCK, backward[2]), LANES):
        for column in range(0, forward[2], LANES):
            for row in range(LANES):
                line = zeros(LANES)
                if top + row < height:
                    if column < width:
                        line = load_first(weights, (top + row) * width + column, width - column)
                    peak = where(absolute(line) > peak, absolute(line), peak)
                    if backward[0] >= 0:
                        _put(packed, forward, top + row, column, line, bits)
                    else:
                        store(packed, forward[0] + (top + row) * forward[2] + column, line)
                store(square, row * LANES, line)
            if backward[0] >= 0:
                lines = transposed(square)
                for row in range(min(LANES, width - column)):
                    _put(packed, backward, column + row, top, lines[row], bits)
    store(square, 0, peak)
    return float(square[:LANES].max())

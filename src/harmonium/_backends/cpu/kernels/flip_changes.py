"""The hidden units' answer to each single flip, for every row, visible unit and hidden unit.

Flipping vᵢ multiplies hidden unit j's partition function by qⱼ + pⱼ exp(±Wᵢⱼ), where p is its
mean and q = 1 - p. The exponentials are shared by all rows, and the two terms never cancel.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.elementary import log
from harmonium._backends.cpu.kernels.jit import kernel
from harmonium._backends.cpu.kernels.products import Floats
from harmonium._backends.cpu.kernels.vector import LANES, load, store, total, zeros

_ROWS = 4  # whose means stay in cache while the factors stream past


class Terms(NamedTuple):
    """The hidden axis is padded to whole vectors, with p = 0 and q = 1."""

    v: NDArray[np.uint8]  # (rows, visible)
    p: Floats  # (rows, hidden)
    q: Floats
    factors: Floats  # (visible, 2, hidden): exp(W) for a unit that is off, then exp(-W)


@kernel
def changes(out: Floats, first: int, last: int, terms: Terms, run: int) -> None:
    """Set out[n, i] to Σⱼ log(q + p exp(±W)) for some rows; ``run`` terms share a logarithm."""
    v, p, q, factors = terms
    pitch = p.shape[1]
    for block in range(first, last, _ROWS):
        for unit in range(v.shape[1]):
            for row in range(block, min(block + _ROWS, last)):
                at, side = row * pitch, (2 * unit + v[row, unit]) * pitch
                sums, start = zeros(LANES), 0
                while start < pitch:
                    product, stop = zeros(LANES) + 1, min(start + run * LANES, pitch)
                    for j in range(start, stop, LANES):
                        product *= load(q, at + j) + load(p, at + j) * load(factors, side + j)
                    sums, start = sums + log(product), stop
                out[row, unit] = total(sums)


@kernel
def flipped_sums(
    by_row: Floats, by_unit: Floats, first: int, last: int, terms: Terms, slopes: Floats
) -> None:
    """Add up slopes[n, i] p'[n, i, j], for the hidden units in some of the vectors.

    p' is the hidden mean after the flip. ``by_row`` sums over i; ``by_unit`` sums over n, with
    the sign of the flip.
    """
    v, p, q, factors = terms
    rows, pitch = p.shape
    for block in range(0, rows, _ROWS):
        for unit in range(v.shape[1]):
            for row in range(block, min(block + _ROWS, rows)):
                at, own, side = row * pitch, unit * pitch, (2 * unit + v[row, unit]) * pitch
                slope, sign = slopes[row, unit], np.float32(1 - 2 * np.int64(v[row, unit]))
                for j in range(first * LANES, last * LANES, LANES):
                    on = load(p, at + j) * load(factors, side + j)
                    term = slope * (on / (load(q, at + j) + on))
                    store(by_row, at + j, load(by_row, at + j) + term)
                    store(by_unit, own + j, load(by_unit, own + j) + sign * term)

"""Large matrices in fixed point, two entries to a word.

Products with large matrices wait on the cache more than on arithmetic, so half the bytes take
less time. They lie in strips of 64 columns, each with a last row of zeros. A row of a strip is 32
words: word j is entry j plus 2**16 times entry j + 32. Entries use only 14 bits, so that four rows
can be added before their halves have to be parted.
"""

import math

import numpy as np

from harmonium._backends.cpu.kernels.jit import kernel, part
from harmonium._backends.cpu.kernels.products import Floats
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    Vector,
    absolute,
    float_bits,
    from_bits,
    load,
    load_first,
    maximum,
    store,
    transposed,
    zeros,
)

COLUMNS = 64
WORDS = COLUMNS // 2
_WORTHWHILE = 1 << 16  # entries; a smaller matrix stays in cache as it is
_LEAST_BITS, _MOST_BITS = 10, 14  # after the binary point
_LARGEST = (1 << 13) - 1
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits of a float32
_ROUNDER_BITS = 0x4B400000


@kernel
def bits_for(height: int, width: int, peak: float) -> int:
    """Return the bits after the binary point that a matrix gets, or 0 if it stays in float32."""
    large = height * width >= _WORTHWHILE and min(height, width) >= COLUMNS
    if not (large and peak < _LARGEST >> _LEAST_BITS):
        return 0
    return min(_MOST_BITS, math.frexp(_LARGEST / max(peak, 0.25))[1] - 1)


@part
def _integers(line: Vector, scale: np.float32) -> Vector:
    return float_bits(line * scale + _ROUNDER) - _ROUNDER_BITS


@part
def _line(weights: Floats, row: int, column: int) -> Vector:
    """Return 16 entries of a row, with zeros beyond the matrix."""
    height, width = weights.shape
    if row < height and column + LANES <= width:
        return load(weights, row * width + column)
    return load_first(weights, row * width + column, max(0, width - column) * (row < height))


@kernel
def pack_rounded(
    weights: Floats, first: int, last: int, packed: Floats, forward: int, backward: int, bits: int
) -> float:
    """Do as `pack`. A block of rows is one strip of the transpose."""
    height, width = weights.shape
    scale, peak = np.float32(1 << bits), zeros(LANES)
    square = np.empty(LANES * LANES, np.float32)
    for strip in range(first, last):
        top = strip * COLUMNS
        bottom = top + COLUMNS if top + COLUMNS < height else height + 1
        for row in range(top, bottom):
            for left in range(0, width, COLUMNS):
                for lane in range(0, WORDS, LANES):
                    lower = _line(weights, row, left + lane)
                    upper = _line(weights, row, left + lane + WORDS)
                    peak = maximum(peak, maximum(absolute(lower), absolute(upper)))
                    words = _integers(lower, scale) + (_integers(upper, scale) << 16)
                    at = forward + left // 2 * (height + 1) + row * WORDS + lane
                    store(packed, at, from_bits(words))
        for column in range(0, width, LANES):
            for lane in range(0, WORDS, LANES):
                for row in range(LANES):
                    lower = _line(weights, top + lane + row, column)
                    upper = _line(weights, top + lane + row + WORDS, column)
                    words = _integers(lower, scale) + (_integers(upper, scale) << 16)
                    store(square, row * LANES, from_bits(words))
                lines = transposed(square)
                for row in range(min(LANES, width - column)):
                    at = backward + (strip * (width + 1) + column + row) * WORDS + lane
                    store(packed, at, lines[row])
        store(packed, backward + (strip * (width + 1) + width) * WORDS, zeros(WORDS))
    store(square, 0, peak)
    return float(square[:LANES].max())

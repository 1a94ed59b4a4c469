"""Large matrices in 16-bit fixed point, two entries to a word.

Products with large matrices wait on the cache more than on arithmetic, so half the bytes take
less time. They lie in strips of 64 columns. A row of a strip is 32 words: word j holds entry j
in its lower half and entry j + 32 in its upper half, each plus 2**15.
"""

import math

import numpy as np
from numpy.typing import NDArray

from harmonium._kernels.jit import kernel, part
from harmonium._kernels.products import Floats, Sparse
from harmonium._kernels.vector import (
    LANES,
    Vector,
    absolute,
    float_bits,
    from_bits,
    load,
    load_first,
    load_like,
    maximum,
    store,
    to_float,
    transposed,
    zeros,
)

_COLUMNS = 64
_WORDS = _COLUMNS // 2
_WORTHWHILE = 1 << 16  # entries; a smaller matrix stays in cache as it is
_LEAST_BITS, _MOST_BITS = 10, 14  # after the binary point
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits of a float32
_ROUNDER_BITS = 0x4B400000
_ZERO = 1 << 15


def bits_for(shape: tuple[int, ...], peak: float) -> int:
    """Return the bits after the binary point that a matrix gets, or 0 if it stays in float32."""
    if math.prod(shape) < _WORTHWHILE or min(shape) < _COLUMNS or not peak < 32767 >> _LEAST_BITS:
        return 0
    return min(_MOST_BITS, int(math.log2(32767 / max(peak, 1))))


@part
def _integers(line: Vector, scale: np.float32) -> Vector:
    return float_bits(line * scale + _ROUNDER) - (_ROUNDER_BITS - _ZERO)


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
        top = strip * _COLUMNS
        for row in range(top, min(top + _COLUMNS, height)):
            for left in range(0, width, _COLUMNS):
                for lane in range(0, _WORDS, LANES):
                    lower = _line(weights, row, left + lane)
                    upper = _line(weights, row, left + lane + _WORDS)
                    peak = maximum(peak, maximum(absolute(lower), absolute(upper)))
                    words = _integers(lower, scale) + (_integers(upper, scale) << 16)
                    at = forward + left // 2 * height + row * _WORDS + lane
                    store(packed, at, from_bits(words))
        for column in range(0, width, LANES):
            for lane in range(0, _WORDS, LANES):
                for row in range(LANES):
                    lower = _line(weights, top + lane + row, column)
                    upper = _line(weights, top + lane + row + _WORDS, column)
                    words = _integers(lower, scale) + (_integers(upper, scale) << 16)
                    store(square, row * LANES, from_bits(words))
                lines = transposed(square)
                for row in range(min(LANES, width - column)):
                    at = backward + (strip * width + column + row) * _WORDS + lane
                    store(packed, at, lines[row])
    store(square, 0, peak)
    return float(square[:LANES].max())


@part
def _sum_flips(
    sparse: Sparse, row: int, masks: NDArray[np.int32], offset: int, matrix: Floats, start: int
) -> tuple[Vector, Vector]:
    """Sum rows with signs of ±1, in integers. Inverting a word's bits negates both entries."""
    like = zeros(_WORDS)
    both, upper = float_bits(like), float_bits(like)
    for entry in range(np.uint64(sparse.ends[row]), np.uint64(sparse.ends[row + 1])):
        words = float_bits(load_like(matrix, start + sparse.index[entry] * _WORDS, like))
        words = words ^ masks[entry]
        both += words
        upper += words >> 16
    return to_float(both - (upper << 16) - offset), to_float(upper - offset)


@part
def _sum_scaled(sparse: Sparse, row: int, matrix: Floats, start: int) -> tuple[Vector, Vector]:
    both, lower = zeros(_WORDS), zeros(_WORDS)
    for entry in range(np.uint64(sparse.ends[row]), np.uint64(sparse.ends[row + 1])):
        words = float_bits(load_like(matrix, start + sparse.index[entry] * _WORDS, both))
        words = words - (_ZERO << 16 | _ZERO)
        both += sparse.value[entry] * to_float(words)
        lower += sparse.value[entry] * to_float(words << 16)
    return lower * 2.0**-16, (both - lower * 2.0**-16) * 2.0**-16


@kernel
def add_rounded_product(
    out: Floats,
    at: int,
    pitch: int,
    sparse: Sparse,
    rows: int,
    matrix: Floats,
    origin: int,
    width: int,
    height: int,
    bits: int,
) -> None:
    """Do as `add_product`, with a rounded matrix."""
    tail, unit = np.empty(_COLUMNS, np.float32), np.float32(2.0**-bits)
    masks = np.empty(sparse.ends[rows], np.int32)
    offsets = np.empty(rows, np.int64)  # what zeros would add up to; 0 for a row with fractions
    for row in range(rows):
        offset, fractions = 0, 0
        for entry in range(np.uint64(sparse.ends[row]), np.uint64(sparse.ends[row + 1])):
            masks[entry] = -1 if sparse.value[entry] < 0 else 0
            offset += _ZERO + masks[entry]
            fractions += abs(sparse.value[entry]) != 1
        offsets[row] = 0 if fractions or offset >> 30 else offset
    for column in range(0, width, _COLUMNS):
        start = origin + column // 2 * height
        for row in range(rows):
            if offsets[row]:
                lower, upper = _sum_flips(sparse, row, masks, offsets[row], matrix, start)
            else:
                lower, upper = _sum_scaled(sparse, row, matrix, start)
            to = at + row * pitch + column
            if column + _COLUMNS <= width:
                store(out, to, load_like(out, to, lower) + unit * lower)
                store(out, to + _WORDS, load_like(out, to + _WORDS, upper) + unit * upper)
            else:  # a last strip is 16 or 32 columns wide
                store(tail, 0, lower)
                for lane in range(0, width - column, LANES):
                    store(out, to + lane, load(out, to + lane) + unit * load(tail, lane))

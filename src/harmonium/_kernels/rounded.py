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
    float_bits,
    from_bits,
    load,
    load_like,
    store,
    to_float,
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
def put(
    packed: Floats, origin: int, row: int, column: int, height: int, line: Vector, bits: int
) -> None:
    """Store 16 entries of a row. The lower half of a strip's row must come before the upper."""
    at = origin + (column // _COLUMNS * height + row) * _WORDS + column % _WORDS
    integers = float_bits(line * (1 << bits) + _ROUNDER) - (_ROUNDER_BITS - _ZERO)
    if column % _COLUMNS >= _WORDS:
        integers = (integers << 16) + float_bits(load(packed, at))
    store(packed, at, from_bits(integers))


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

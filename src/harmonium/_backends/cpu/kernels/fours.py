"""Products of sparse rows with a rounded matrix, summed in integers four rows at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.jit import kernel, part
from harmonium._backends.cpu.kernels.products import Floats, Sparse
from harmonium._backends.cpu.kernels.rounded import COLUMNS, WORDS
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    Vector,
    count_bits,
    float_bits,
    load,
    load_like,
    lowest_bit,
    prefetch,
    store,
    to_float,
    zeros,
)

MOST_FLIPS = 1 << 15  # in one row, so that their sum fits a word
_ZERO = 1 << 15  # added to each half of a sum, so that neither borrows from the other
_BALANCED, _RISING, _SCALED = range(3)  # the kinds of sparse row


class Fours(NamedTuple):
    """Sparse rows of ±1, as offsets into a strip, padded to fours with that of the row of zeros.

    In a balanced row, rises and falls alternate.
    """

    offsets: NDArray[np.uint32]
    ends: NDArray[np.int64]
    kinds: NDArray[np.int64]


@kernel
def empty_fours(rows: int, entries: int) -> Fours:
    offsets = np.empty(2 * entries + 4 * rows + 16, np.uint32)
    return Fours(offsets, np.zeros(rows + 1, np.int64), np.empty(rows, np.int64))


@part
def _close(fours: Fours, row: int, rises: int, falls: int, height: int) -> None:
    """Pad a row, given where its next rise and its next fall would lie."""
    step = 1 if fours.kinds[row] == _RISING else 2
    fours.ends[row + 1] = end = (max(rises, falls - 1) + 3) & -4
    while rises < end:
        fours.offsets[np.uint64(rises)] = height * WORDS
        rises += step
    while step == 2 and falls < end:
        fours.offsets[np.uint64(falls)] = height * WORDS
        falls += 2


@part
def _group(fours: Fours, row: int, sparse: Sparse, height: int) -> None:
    first, last = np.uint64(sparse.ends[row]), np.uint64(sparse.ends[row + 1])
    start, rises, falls = fours.ends[row], 0, 0
    for entry in range(first, last):
        rises += sparse.value[entry] == 1
        falls += sparse.value[entry] == -1
    if not rises + falls == np.int64(last - first) < MOST_FLIPS:
        fours.kinds[row], fours.ends[row + 1] = _SCALED, start
    elif not falls:
        fours.kinds[row] = _RISING
        for entry in range(first, last):
            fours.offsets[np.uint64(start) + entry - first] = sparse.index[entry] * WORDS
        _close(fours, row, start + rises, start, height)
    else:
        fours.kinds[row], rises, falls = _BALANCED, start, start + 1
        for entry in range(first, last):
            down = int(sparse.value[entry] < 0)
            at = rises ^ ((rises ^ falls) & -down)  # a branch here could not be predicted
            fours.offsets[np.uint64(at)] = sparse.index[entry] * WORDS
            rises, falls = rises + 2 - 2 * down, falls + 2 * down
        _close(fours, row, rises, falls, height)


@part
def _list_bits(fours: Fours, at: int, step: int, bits: int, first: int) -> int:
    """List four at a time, needed or not, which spares most mispredicted branches."""
    end = at + step * count_bits(bits)
    while True:
        for _ in range(4):
            fours.offsets[np.uint64(at)] = (first + lowest_bit(bits)) * WORDS
            at, bits = at + step, bits & (bits - 1)
        if not bits:
            return int(end)


@part
def group_bits(
    fours: Fours, row: int, old: NDArray[np.int64], new: NDArray[np.int64], height: int
) -> None:
    """List the flips from the ``old`` bits to the ``new`` ones, and make the old the new."""
    words, falling = (height + 63) >> 6, 0
    for word in range(words):
        falling |= old[word] & ~new[word]
    fours.kinds[row], step = (_BALANCED, 2) if falling else (_RISING, 1)
    rises, falls = fours.ends[row], fours.ends[row] + 1
    for word in range(words):
        rises = _list_bits(fours, rises, step, new[word] & ~old[word], 64 * word)
        if falling:
            falls = _list_bits(fours, falls, 2, old[word] & ~new[word], 64 * word)
        old[word] = new[word]
    _close(fours, row, rises, falls, height)


@part
def _words(matrix: Floats, at: int) -> Vector:
    return float_bits(load_like(matrix, at, zeros(WORDS)))


@part
def _sum_fours(
    fours: Fours, row: int, rising: bool, matrix: Floats, start: int, following: int
) -> tuple[Vector, Vector]:
    """Sum rows in integers, and meanwhile fetch some of the ``following`` strip."""
    both, upper = float_bits(zeros(WORDS)), float_bits(zeros(WORDS))
    first, last = fours.ends[row], fours.ends[row + 1]
    for at in range(first, last, 4):
        words = _words(matrix, start + fours.offsets[np.uint64(at)]) + (_ZERO << 16 | _ZERO)
        words += _words(matrix, start + fours.offsets[np.uint64(at + 2)])
        second = _words(matrix, start + fours.offsets[np.uint64(at + 1)])
        fourth = _words(matrix, start + fours.offsets[np.uint64(at + 3)])
        words = words + second + fourth if rising else words - second - fourth
        both += words
        upper += words >> 16
        prefetch(matrix, following + 4 * min(at, (following - start) >> 2), 2)
    offset = (last - first) // 4 * _ZERO
    return to_float(both - (upper << 16) - offset), to_float(upper - offset)


@part
def _sum_scaled(sparse: Sparse, row: int, matrix: Floats, start: int) -> tuple[Vector, Vector]:
    both, lower = zeros(WORDS), zeros(WORDS)
    for entry in range(np.uint64(sparse.ends[row]), np.uint64(sparse.ends[row + 1])):
        words = _words(matrix, start + sparse.index[entry] * WORDS)
        both += sparse.value[entry] * to_float(words)
        lower += sparse.value[entry] * to_float(words << 16)
    return lower * 2.0**-16, (both - lower * 2.0**-16) * 2.0**-16


@kernel
def add_fours(
    out: Floats,
    at: int,
    pitch: int,
    fours: Fours,
    sparse: Sparse,
    rows: int,
    matrix: Floats,
    origin: int,
    width: int,
    height: int,
    bits: int,
) -> None:
    """Do as `add_product`. Only rows that are not all ±1 are read from ``sparse``."""
    tail, unit = np.empty(COLUMNS, np.float32), np.float32(2.0**-bits)
    for column in range(0, width, COLUMNS):
        start = origin + column // 2 * (height + 1)
        following = start + WORDS * (height + 1)
        for row in range(rows):
            to = at + row * pitch + column
            for lane in range(0, COLUMNS, LANES):
                prefetch(out, to + 2 * pitch + lane, 1)
            if fours.kinds[row] == _BALANCED:
                lower, upper = _sum_fours(fours, row, False, matrix, start, following)
            elif fours.kinds[row] == _RISING:
                lower, upper = _sum_fours(fours, row, True, matrix, start, following)
            else:
                lower, upper = _sum_scaled(sparse, row, matrix, start)
            if column + COLUMNS <= width:
                store(out, to, load_like(out, to, lower) + unit * lower)
                store(out, to + WORDS, load_like(out, to + WORDS, upper) + unit * upper)
            else:  # a last strip is 16 or 32 columns wide
                store(tail, 0, lower)
                for lane in range(0, width - column, LANES):
                    store(out, to + lane, load(out, to + lane) + unit * load(tail, lane))


@kernel
def grouped(sparse: Sparse, rows: int, height: int) -> Fours:
    fours = empty_fours(rows, sparse.ends[rows])
    for row in range(rows):
        _group(fours, row, sparse, height)
    return fours

"""Products of sparse rows with a dense matrix: the work that dominates sampling and learning.

A matrix is stored in strips of columns, ``[strip][row][column]``. One strip of an output row is
summed in registers, and many output rows use a strip while it is in cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.jit import FEATURES, kernel, part
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    Vector,
    absolute,
    lane_bits,
    load,
    load_like,
    lowest_bit,
    store,
    zeros,
)

Floats = NDArray[np.float32]

STRIP = 128 if "+avx512f" in FEATURES else 64  # as many columns as the registers can hold


def padded(size: int) -> int:
    """Round a width up to whole strips and one last strip whose width is a power of two."""
    rest = size % STRIP
    return size - rest + (max(LANES, 1 << (rest - 1).bit_length()) if rest else 0)


def aligned_zeros(*shape: int) -> Floats:
    """Return an array that starts on a cache line."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + LANES, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size].reshape(shape)


class Sparse(NamedTuple):
    """Sparse rows: row ``r`` holds the entries from ``ends[r]`` up to ``ends[r + 1]``."""

    index: NDArray[np.int32]  # type: ignore[assignment]
    value: Floats
    ends: NDArray[np.int64]


@kernel
def empty_rows(rows: int, width: int) -> Sparse:
    size = rows * width
    return Sparse(
        np.empty(size, np.int32), np.empty(size, np.float32), np.zeros(rows + 1, np.int64)
    )


@part
def list_row(sparse: Sparse, row: int, dense: Floats, at: int, width: int) -> None:
    """Append the entries of ``dense[at : at + width]`` that are not zero, as row ``row``."""
    found = sparse.ends[row]
    for word in range(0, width, 64):
        bits = 0
        for lane in range(0, min(64, width - word), LANES):
            bits |= lane_bits(absolute(load(dense, at + word + lane)) > 0) << lane
        while bits:
            unit = word + lowest_bit(bits)
            bits &= bits - 1
            sparse.index[np.uint64(found)] = unit
            sparse.value[np.uint64(found)] = dense.flat[np.uint64(at + unit)]
            found += 1
    sparse.ends[row + 1] = found


@part
def _add_strip(
    like: Vector,
    out: Floats,
    at: int,
    pitch: int,
    sparse: Sparse,
    rows: int,
    matrix: Floats,
    origin: int,
    step: int,
) -> None:
    for row in range(rows):
        sums = load_like(out, at + row * pitch, like)
        for entry in range(np.uint64(sparse.ends[row]), np.uint64(sparse.ends[row + 1])):
            weights = load_like(matrix, origin + sparse.index[entry] * step, like)
            sums += sparse.value[entry] * weights
        store(out, at + row * pitch, sums)


@kernel
def add_product(
    out: Floats,
    at: int,
    pitch: int,
    sparse: Sparse,
    rows: int,
    matrix: Floats,
    origin: int,
    width: int,
    height: int,
    matrix_pitch: int,
) -> None:
    """Add ``sparse[:rows] @ matrix`` to the rows of ``out`` that start at ``at``, ``pitch`` apart.

    The matrix starts at ``origin``. It is in strips if ``matrix_pitch`` is zero, else row-major.
    """
    for column in range(0, width, STRIP):
        lanes = min(STRIP, width - column)
        start = origin + (column if matrix_pitch else column * height)
        step = matrix_pitch if matrix_pitch else lanes
        if lanes == STRIP:
            _add_strip(zeros(STRIP), out, at + column, pitch, sparse, rows, matrix, start, step)
        elif lanes == 64:
            _add_strip(zeros(64), out, at + column, pitch, sparse, rows, matrix, start, step)
        elif lanes == 32:
            _add_strip(zeros(32), out, at + column, pitch, sparse, rows, matrix, start, step)
        else:
            _add_strip(zeros(16), out, at + column, pitch, sparse, rows, matrix, start, step)


@part
def address(row: int, column: int, height: int, width: int) -> int:
    """Return where an entry lies in a matrix stored in strips."""
    strip = column - column % STRIP
    return strip * height + row * min(STRIP, width - strip) + column - strip

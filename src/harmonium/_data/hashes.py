"""Hashes of numbers and of rows. Checkpoints store the latter, so it must never change."""

import numpy as np
from numpy.typing import NDArray

from harmonium._data.rows import Rows


def mixed(z: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble the bits of each number, one to one."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def checksum(rows: Rows) -> int:
    """Return a hash of the cells in float32, whatever the form that they came in.

    It is a sum over the cells, so that each rank need read only its own.
    """

    def part(own: Rows, span: slice) -> int:
        total = 0
        for chunk in own.slices():
            places, values = own.nonzero(chunk)
            bits = np.nan_to_num(values.astype("<f4"), nan=0).view("<u4")
            places = (places + (span.start + chunk.start) * rows.width).astype(np.uint64)
            total += int(mixed(places * np.uint64(0x9E3779B97F4A7C15) + bits).sum())
        return total

    return sum(rows.by_rank(part)) % 2**64

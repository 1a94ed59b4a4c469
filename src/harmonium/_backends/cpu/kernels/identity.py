"""Counting the sequences that resemble each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.jit import kernel

Codes = NDArray[np.unsignedinteger[Any]]  # 0 is a missing cell


@kernel
def count_similar(
    by_row: NDArray[np.int64],
    by_other: NDArray[np.int64],
    rows: Codes,
    others: Codes,
    identity: float,
    scratch: Codes,
) -> None:
    """Add one on both sides for each pair that agrees in a share of the sites that both have.

    ``others`` is transposed, so that one letter of a row meets a whole vector of them. The two
    rows of ``scratch`` have the narrowest type that can count the sites.
    """
    same, lacking = scratch[0], scratch[1]
    sites, width = others.shape
    holed = np.array([others[site].min() == 0 for site in range(sites)])
    for row in range(len(rows)):
        same[:] = 0
        lacking[:] = 0
        observed = 0
        for site in range(sites):
            letter, column = rows[row, site], others[site]
            if letter == 0:
                continue
            observed += 1
            for j in range(width):
                same[j] += column[j] == letter
            if holed[site]:
                for j in range(width):
                    lacking[j] += column[j] == 0
        found = 0
        for j in range(width):
            # The margin keeps 7 of 100 at an identity of 0.07, whose product rounds above 7.
            least = identity * (observed - np.int64(lacking[j])) - 1e-7
            similar = (same[j] > 0) & (same[j] >= least)
            by_other[j] += similar
            found += similar
        by_row[row] += found

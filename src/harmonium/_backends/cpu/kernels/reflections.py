"""The hidden units' answer when each visible value v in turn becomes 1 - v.

`flips` is quicker for 0 and 1, where the rows can share their exponentials.
"""

from harmonium._backends.cpu.kernels.elementary import exp, log
from harmonium._backends.cpu.kernels.jit import kernel
from harmonium._backends.cpu.kernels.products import Floats
from harmonium._backends.cpu.kernels.vector import LANES, absolute, load, total, where, zeros

_FACTORS = 64 * LANES  # a product of this many factors up to 2 cannot overflow its lanes


@kernel
def softplus_changes(
    out: Floats, first: int, last: int, signs: Floats, fields: Floats, before: Floats, W: Floats
) -> None:
    """Set out[n, i] to Σⱼ softplus(fields[n, j] + signs[n, i] W[i, j]) - before[n, j].

    The hidden axis is padded to whole vectors.
    """
    pitch = W.shape[1]
    for unit in range(len(W)):
        for row in range(first, last):
            sums, sign = zeros(LANES), signs[row, unit]
            for block in range(0, pitch, _FACTORS):
                product = zeros(LANES) + 1
                for j in range(block, min(block + _FACTORS, pitch), LANES):
                    field = load(fields, row * pitch + j) + sign * load(W, unit * pitch + j)
                    sums += where(field > 0, field, 0) - load(before, row * pitch + j)
                    product *= 1 + exp(0 - absolute(field))
                sums += log(product)
            out[row, unit] = total(sums)

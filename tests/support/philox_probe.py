"""A kernel that shows the random numbers of chains and slots that no test could allocate."""

import triton
import triton.language as tl

from harmonium._backends.gpu.kernels.elementary import uniform


@triton.jit
def probe(out, key, launch, chain, slot):
    rows = tl.arange(0, 16)
    u = uniform(key, launch, chain + rows.to(tl.int64), slot, 64)
    tl.store(out + rows[:, None] * 64 + tl.arange(0, 64)[None, :], u)

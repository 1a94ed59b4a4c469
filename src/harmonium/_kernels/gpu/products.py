"""Products of states and weights on the tensor cores, to about the precision of float32.

A matrix has a row of ``span`` weights for each slot. Drawn states are exact in float16 but weights
are not, so for those states each row is scaled and split into two float16 rows whose sum it is.
"""

import triton
import triton.language as tl


@triton.jit
def split(
    weights: tl.tensor,
    halves: tl.tensor,
    scales: tl.tensor,
    span: tl.tensor,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Write each row as scale × (high + low), which keeps 22 bits of each weight."""
    slots = tl.program_id(0).to(tl.int64) * UNITS + tl.arange(0, UNITS)
    rows, along = slots[:, None] * span, tl.arange(0, DEPTH)[None, :]
    peaks = tl.full((UNITS, DEPTH), 1.0, tl.float32)
    for k in range(0, span, DEPTH):
        peaks = tl.maximum(peaks, tl.abs(tl.load(weights + rows + k + along)))
    # A power of two, which puts the largest weight near the top of float16's range.
    exponent = tl.max(peaks, 1).to(tl.int32, bitcast=True) & 0x7F800000
    scale = exponent.to(tl.float32, bitcast=True) * (1 / 16384)
    tl.store(scales + slots, scale)
    for k in range(0, span, DEPTH):
        W = tl.div_rn(tl.load(weights + rows + k + along), scale[:, None])
        high = W.to(tl.float16)
        tl.store(halves + 2 * rows + k + along, high)
        tl.store(halves + 2 * rows + span + k + along, (W - high.to(tl.float32)).to(tl.float16))


@triton.jit
def product(
    source: tl.tensor,
    pitch: tl.tensor,
    weights: tl.tensor,
    scales: tl.tensor,
    span: tl.tensor,
    depth: tl.tensor,
    chains: tl.tensor,
    slots: tl.tensor,
) -> tl.tensor:
    """Return the input to some slots of some chains, from ``depth`` states at ``source``."""
    HALF: tl.constexpr = source.dtype.element_ty == tl.float16
    DEPTH: tl.constexpr = 64 if HALF else 32
    along = tl.arange(0, DEPTH)
    x = source + chains[:, None] * pitch + along[None, :]
    W = weights + slots.to(tl.int64)[None, :] * (2 * span if HALF else span) + along[:, None]
    total = tl.zeros((chains.shape[0], slots.shape[0]), tl.float32)
    for k in range(0, depth, DEPTH):
        states = tl.load(x + k)
        if HALF:
            total = tl.dot(states, tl.load(W + span + k), total)
            total = tl.dot(states, tl.load(W + k), total)
        else:  # the default, one pass of TF32, would keep 11 bits
            total = tl.dot(states, tl.load(W + k), total, input_precision="tf32x3")
    if HALF:
        total *= tl.load(scales + slots)[None, :]
    return total

"""Products on the tensor cores, to about the precision of float32.

The tensor cores take float16, so a float32 factor goes through them as two parts whose sum it is.
A matrix has a row of ``span`` weights for each slot, and each row is scaled and split beforehand.
"""

import triton
import triton.language as tl


@triton.jit
def parts(x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return a high and a low part in float16, which keep 22 bits."""
    high = x.to(tl.float16)
    return high, (x - high.to(tl.float32)).to(tl.float16)


@triton.jit
def split(
    weights: tl.tensor,
    halves: tl.tensor,
    scales: tl.tensor,
    span: tl.tensor,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Write each row as scale × (high + low)."""
    slots = tl.program_id(0).to(tl.int64) * UNITS + tl.arange(0, UNITS)
    rows, along = slots[:, None] * span, tl.arange(0, DEPTH)[None, :]
    peaks = tl.full((UNITS, DEPTH), 1.0, tl.float32)
    for k in range(0, span, DEPTH):
        W = tl.load(weights + rows + k + along, k + along < span, 0.0)
        peaks = tl.maximum(peaks, tl.abs(W))
    # A power of two, which puts the largest weight near the top of float16's range.
    exponent = tl.max(peaks, 1).to(tl.int32, bitcast=True) & 0x7F800000
    scale = exponent.to(tl.float32, bitcast=True) * (1 / 16384)
    tl.store(scales + slots, scale)
    for k in range(0, span, DEPTH):
        inside = k + along < span
        W = tl.load(weights + rows + k + along, inside, 0.0)
        high, low = parts(tl.div_rn(W, scale[:, None]))
        tl.store(halves + 2 * rows + k + along, high, inside)
        tl.store(halves + 2 * rows + span + k + along, low, inside)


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
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """Return the input to some slots of some chains, from ``depth`` states at ``source``."""
    along = tl.arange(0, DEPTH)
    x = source + chains[:, None] * pitch + along[None, :]
    W = weights + slots.to(tl.int64)[None, :] * (2 * span) + along[:, None]
    total = tl.zeros((chains.shape[0], slots.shape[0]), tl.float32)
    for k in range(0, depth, DEPTH):
        inside = (k + along < depth) | (DEPTH <= 64)  # layers are padded to multiples of 64
        states = tl.load(x + k, inside[None, :], 0.0)
        high = tl.load(W + k, inside[:, None], 0.0)
        if source.dtype.element_ty == tl.float32:  # only drawn states are exact in float16
            states, rest = parts(states)
            total = tl.dot(rest, high, total)
        total = tl.dot(states, tl.load(W + span + k, inside[:, None], 0.0), total)
        total = tl.dot(states, high, total)
    return total * tl.load(scales + slots)[None, :]

"""The training step: a batch's states, the statistics of both phases, and the centred update.

A step finds its batch and its rule by the number in ``position``, so one graph serves for all.
Vectors such as ``offsets`` hold the slots of all layers end to end, without padding.
"""

import triton
import triton.language as tl

from harmonium._backends.gpu.kernels.elementary import uniform
from harmonium._backends.gpu.kernels.products import parts

_BATCH_LAUNCH = tl.constexpr(1 << 30)  # beyond those of any sweep, which share its key
_LIFT = tl.constexpr(16384.0)  # keeps small factors clear of float16's underflow


@triton.jit(do_not_specialize=["size", "columns", "width"])
def take_batch(
    cells: tl.tensor,
    position: tl.tensor,
    size: tl.tensor,
    columns: tl.tensor,
    column_of: tl.tensor,
    levels: tl.tensor,
    width: tl.tensor,
    target: tl.tensor,
    pitch: tl.tensor,
    key: tl.tensor,
    CHAINS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """Turn cells into states: codes become one-hot, and probabilities are drawn."""
    chains = tl.program_id(0).to(tl.int64) * CHAINS + tl.arange(0, CHAINS)
    first = tl.program_id(1) * UNITS
    slots = first + tl.arange(0, UNITS)
    inside = (chains < size)[:, None] & (slots < width)[None, :]
    rows = cells + (tl.load(position) * size + chains[:, None]) * columns
    x = tl.load(rows + tl.load(column_of + slots, slots < width, 0)[None, :], inside, 0)
    x = x.to(tl.float32)
    level = tl.load(levels + slots, slots < width, 0)[None, :]
    launch = tl.full((1, 1), _BATCH_LAUNCH, tl.int32)
    drawn = (uniform(key, launch, chains, first, UNITS) < x).to(tl.float32)
    x = tl.where(level >= 0, (x == level).to(tl.float32), tl.where(x > 0, drawn, x))
    tl.store(target + chains[:, None] * pitch + slots[None, :], x, inside)


@triton.jit
def _means(
    states: tl.tensor, pitch: tl.tensor, weights: tl.tensor, count: tl.tensor, slots: tl.tensor
) -> tl.tensor:
    total = tl.zeros((256, slots.shape[0]), tl.float32)
    for first in range(0, count, 256):
        cases = first + tl.arange(0, 256).to(tl.int64)[:, None]
        x = tl.load(states + cases * pitch + slots[None, :], cases < count, 0.0)
        total += tl.load(weights + cases, cases < count, 0.0) * x
    return tl.sum(total, 0)


@triton.jit(do_not_specialize=["size", "chains", "visible", "total"])
def contrast_means(
    data: tl.tensor,
    up: tl.tensor,
    size: tl.tensor,
    free: tl.tensor,
    down: tl.tensor,
    chains: tl.tensor,
    pitch: tl.tensor,
    slot_of: tl.tensor,
    drift: tl.tensor,
    moments: tl.tensor,
    forgetting: tl.tensor,
    visible: tl.tensor,
    total: tl.tensor,
    UNITS: tl.constexpr,
) -> None:
    """Write the biases' gradient to ``drift``, and move the running means of the hidden units."""
    units = tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    inside = units < total
    slots = tl.load(slot_of + units, inside, 0)
    means = _means(data, pitch, up, size, slots)
    tl.store(drift + units, means - _means(free, pitch, down, chains, slots), inside)
    old = tl.load(moments + units, inside, 0.0)
    tl.store(moments + units, old + forgetting * (means - old), inside & (units >= visible))


@triton.jit
def _pair_means(
    states: tl.tensor,
    pitch: tl.tensor,
    weights: tl.tensor,
    count: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    CASES: tl.constexpr,
) -> tl.tensor:
    total = tl.zeros((left.shape[0], right.shape[0]), tl.float32)
    for first in range(0, count, CASES):
        cases = first + tl.arange(0, CASES).to(tl.int64)[:, None]
        rows, inside = states + cases * pitch, cases < count
        share = tl.load(weights + cases, inside, 0.0) * _LIFT
        a, a_rest = parts(share * tl.load(rows + left[None, :], inside, 0.0))
        b, b_rest = parts(tl.load(rows + right[None, :], inside, 0.0) * _LIFT)
        # The tensor cores round their sums down, which would add up over many cases.
        some = tl.dot(tl.trans(a), b_rest, tl.dot(tl.trans(a_rest), b))
        total += tl.dot(tl.trans(a), b, some) * (1 / (_LIFT * _LIFT))
    return total


@triton.jit
def _adam(
    gradient: tl.tensor, velocity: tl.tensor, square: tl.tensor, inside: tl.tensor, rule: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Update the optimiser's memory, and return the velocity and the rate of each entry.

    ``rule`` points to the fields of a `Rule`, in float64.
    """
    rate = tl.zeros_like(gradient) + tl.load(rule).to(tl.float32)
    v, s = tl.load(velocity, inside, 0.0), tl.load(square, inside, 0.0)
    tl.debug_barrier()  # several threads may read an entry that one of them is to overwrite
    v += (1 - tl.load(rule + 1)).to(tl.float32) * (gradient - v)
    tl.store(velocity, v, inside)
    memory = tl.load(rule + 2)
    if memory > 0:
        s += (1 - memory).to(tl.float32) * (gradient * gradient - s)
        tl.store(square, s, inside)
        rate /= tl.sqrt(s) + tl.load(rule + 3).to(tl.float32)
    return v, rate


@triton.jit(do_not_specialize=["size", "chains", "rule_pitch", "left", "right", "height", "total"])
def ascend(
    data: tl.tensor,
    up: tl.tensor,
    size: tl.tensor,
    free: tl.tensor,
    down: tl.tensor,
    chains: tl.tensor,
    pitch: tl.tensor,
    rules: tl.tensor,
    rule_pitch: tl.tensor,
    position: tl.tensor,
    offsets: tl.tensor,
    drift: tl.tensor,
    shifts: tl.tensor,
    total: tl.tensor,
    weights: tl.tensor,
    velocity: tl.tensor,
    square: tl.tensor,
    mask: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    left_slot: tl.tensor,
    right_slot: tl.tensor,
    left_rows: tl.tensor,
    left_span: tl.tensor,
    right_rows: tl.tensor,
    right_span: tl.tensor,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    CASES: tl.constexpr,
) -> None:
    """Step one tile of a matrix along its centred gradient.

    The two layers start at ``left`` and ``right`` in a vector, and at their slots in the states.
    Each gets the new weights in its rows, and in a row of ``shifts`` what they add to its mean
    fields. A layer that is coupled to itself has no ``right_rows``.
    """
    i = tl.program_id(0) * LEFT + tl.arange(0, LEFT)
    j = tl.program_id(1) * RIGHT + tl.arange(0, RIGHT)
    g = _pair_means(data, pitch, up, size, left_slot + i, right_slot + j, CASES)
    g -= _pair_means(free, pitch, down, chains, left_slot + i, right_slot + j, CASES)

    rows, columns = i.to(tl.int64)[:, None], j.to(tl.int64)[None, :]
    at, inside = rows * width + columns, (rows < height) & (columns < width)
    rule, old = rules + tl.load(position) * rule_pitch, tl.load(weights + at, inside, 0.0)
    left_offset = tl.load(offsets + left + rows, rows < height, 0.0)
    right_offset = tl.load(offsets + right + columns, columns < width, 0.0)
    g -= tl.load(rule + 5).to(tl.float32) * old
    g -= left_offset * tl.load(drift + right + columns, columns < width, 0.0)
    g -= right_offset * tl.load(drift + left + rows, rows < height, 0.0)
    g = tl.where(inside, g, 0.0)
    if mask is not None:
        g *= tl.load(mask + at, inside, 0.0)
    v, rate = _adam(g, velocity + at, square + at, inside, rule)
    new, shrinkage = old + rate * v, rate * tl.load(rule + 4).to(tl.float32)
    new -= tl.clamp(new, -shrinkage, shrinkage)

    tl.store(weights + at, new, inside)
    tl.store(left_rows + rows * left_span + columns, new, inside)
    shift = tl.sum((new - old) * right_offset, 1)
    tl.store(shifts + tl.program_id(1).to(tl.int64) * total + left + i, shift, i < height)
    if right_rows is not None:
        tl.store(right_rows + columns * right_span + rows, new, inside)
        shift = tl.sum((new - old) * left_offset, 0)
        tl.store(shifts + tl.program_id(0).to(tl.int64) * total + right + j, shift, j < width)


@triton.jit(do_not_specialize=["first", "width", "rule_pitch", "count", "total"])
def ascend_biases(
    bias: tl.tensor,
    first: tl.tensor,
    width: tl.tensor,
    velocity: tl.tensor,
    square: tl.tensor,
    drift: tl.tensor,
    rules: tl.tensor,
    rule_pitch: tl.tensor,
    position: tl.tensor,
    shifts: tl.tensor,
    count: tl.tensor,
    total: tl.tensor,
    UNITS: tl.constexpr,
) -> None:
    """Step the centred biases of one layer, and take off ``count`` rows of ``shifts``."""
    slots = tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    at, inside = first + slots, slots < width
    rule = rules + tl.load(position) * rule_pitch
    v, rate = _adam(tl.load(drift + at, inside, 0.0), velocity + at, square + at, inside, rule)
    change = rate * v
    for top in range(0, count, 32):
        rows = top + tl.arange(0, 32).to(tl.int64)[:, None]
        some = tl.load(shifts + rows * total + at[None, :], (rows < count) & inside[None, :], 0.0)
        change -= tl.sum(some, 0)
    tl.store(bias + slots, tl.load(bias + slots, inside, 0.0) + change, inside)

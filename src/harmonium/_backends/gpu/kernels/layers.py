"""A whole layer at once: a program takes one tile of chains and slots."""

import triton
import triton.language as tl

from harmonium._backends.gpu.kernels.elementary import sigmoid, softplus, uniform
from harmonium._backends.gpu.kernels.products import product


@triton.jit
def _add(gains: tl.tensor, chains: tl.tensor, terms: tl.tensor) -> None:
    """Add to the log weights. Each tile of slots has a row of them, so sums have a fixed order."""
    own = gains + tl.program_id(1).to(tl.int64) * tl.num_programs(0) * chains.shape[0] + chains
    tl.store(own, tl.load(own) + tl.sum(terms, 1).to(tl.float64))


@triton.jit(do_not_specialize=["size", "launch"])
def update(
    source: tl.tensor,
    target: tl.tensor,
    pitch: tl.tensor,
    weights: tl.tensor,
    scales: tl.tensor,
    span: tl.tensor,
    depth: tl.tensor,
    bias: tl.tensor,
    size: tl.tensor,
    base: tl.tensor,
    base_pitch: tl.tensor,
    beta: tl.tensor,
    held: tl.tensor,
    key: tl.tensor,
    launch: tl.tensor,
    before: tl.tensor,
    gains: tl.tensor,
    low: tl.tensor,
    WRITE: tl.constexpr,
    CHAINS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Draw independent units that are ``low`` or 1; without a ``key``, give them their means.

    ``gains`` get the change of the layer's log partition function from ``before`` to ``beta``.
    """
    chains = tl.program_id(0).to(tl.int64) * CHAINS + tl.arange(0, CHAINS)
    first = tl.program_id(1) * UNITS
    slots = first + tl.arange(0, UNITS)
    cells, gap = chains[:, None] * pitch + slots[None, :], 1 - low
    field = product(source, pitch, weights, scales, span, depth, chains, slots, DEPTH)
    field += tl.load(bias + slots, slots < size, 0.0)[None, :]
    if held is not None:
        free = tl.load(held + cells) == 0
    if base is not None:
        rest = tl.load(base + chains[:, None] * base_pitch + slots[None, :])
        pull, now = field - rest, tl.load(beta + chains)[:, None]
        field = rest + now * pull
        if gains is not None:
            then = tl.load(before + chains)[:, None]
            linear = (now - then) * pull
            terms = softplus(gap * field) - softplus(gap * (rest + then * pull)) + low * linear
            if held is not None:
                terms = tl.where(free, terms, tl.load(target + cells, ~free, 0.0) * linear)
            _add(gains, chains, terms)
    if WRITE:
        on = sigmoid(gap * field)
        if key is not None:
            on = (uniform(key, launch, chains, first, UNITS) < on).to(tl.float32)
        if held is not None:
            tl.store(target + cells, low + gap * on, free)
        else:
            tl.store(target + cells, low + gap * on)


@triton.jit(do_not_specialize=["size"])
def weigh(
    source: tl.tensor,
    target: tl.tensor,
    pitch: tl.tensor,
    weights: tl.tensor,
    scales: tl.tensor,
    span: tl.tensor,
    depth: tl.tensor,
    bias: tl.tensor,
    size: tl.tensor,
    base: tl.tensor,
    base_pitch: tl.tensor,
    beta: tl.tensor,
    before: tl.tensor,
    gains: tl.tensor,
    CHAINS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Add to ``gains`` what a layer that is not summed out gives, from ``before`` to ``beta``."""
    chains = tl.program_id(0).to(tl.int64) * CHAINS + tl.arange(0, CHAINS)
    slots = tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    # Each coupling is counted at both of its ends.
    pull = 0.5 * product(source, pitch, weights, scales, span, depth, chains, slots, DEPTH)
    pull += tl.load(bias + slots, slots < size, 0.0)[None, :]
    pull -= tl.load(base + chains[:, None] * base_pitch + slots[None, :])
    step = tl.load(beta + chains) - tl.load(before + chains)
    x = tl.load(target + chains[:, None] * pitch + slots[None, :])
    _add(gains, chains, step[:, None] * x * pull)

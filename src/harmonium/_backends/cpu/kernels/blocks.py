"""Metropolis moves between the patterns of blocks, with a binary hidden layer summed out."""

import math

import numpy as np

from harmonium._backends.cpu.kernels.chains import FACTORS
from harmonium._backends.cpu.kernels.elementary import (
    STREAM_WORDS,
    exp_minus,
    log,
    open_stream,
    seed_stream,
    uniform,
)
from harmonium._backends.cpu.kernels.jit import kernel, part
from harmonium._backends.cpu.kernels.layout import OWN, START, SUMMED, WIDTH, Ensemble, Graph, Kinds
from harmonium._backends.cpu.kernels.products import Floats
from harmonium._backends.cpu.kernels.redraw import row_of
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    absolute,
    load,
    load_first,
    store,
    total,
    where,
    zeros,
)
from harmonium._models.blocks import Blocks


@part
def _has(blocks: Blocks, block: int, state: Floats, pattern: int) -> bool:
    first = blocks.ends[block, 0]
    size = blocks.ends[block + 1, 0] - first
    at = blocks.ends[block, 1] + pattern * size
    for k in range(size):
        if (
            state[np.uint64(blocks.slots[np.uint64(first + k)])]
            != blocks.patterns[np.uint64(at + k)]
        ):
            return False
    return True


@part
def _present(blocks: Blocks, block: int, state: Floats) -> int:
    """Return which of its patterns a block has, or -1."""
    for pattern in range(blocks.ends[block + 1, 2] - blocks.ends[block, 2]):
        if _has(blocks, block, state, pattern):
            return pattern
    return -1


@part
def _proposed(blocks: Blocks, block: int, u: float) -> int:
    first, last = blocks.ends[block, 2], blocks.ends[block + 1, 2] - 1
    for pattern in range(first, last):
        u -= blocks.chances[pattern]
        if u < 0:
            return int(pattern - first)
    return int(last - first)


@part
def _summed(
    graph: Graph, chains: Ensemble, chain: int, beta: np.float32, push: Floats
) -> tuple[float, float]:
    """Return log Z of the hidden layer after a ``push``, and what its stale state makes of that."""
    start, width = graph.layers[1, START], graph.layers[1, WIDTH]
    at, base_at = chain * len(graph.bias) + start, row_of(chains.base, chain) + start
    sums, stale = zeros(LANES), zeros(LANES)
    for first in range(0, width, FACTORS):
        product = zeros(LANES) + 1
        for unit in range(first, min(first + FACTORS, width), LANES):
            field = load(chains.fields, at + unit) + load(push, unit)
            if len(chains.base):
                base = load(chains.base, base_at + unit)
                field = base + beta * (field - base)
            sums += where(field > 0, field, 0)
            product *= 1 + exp_minus(absolute(field))
            stale += load(chains.states, at + unit) * load(push, unit)
        sums += log(product)
    return float(total(sums)), float(total(stale))


@part
def _add_row(out: Floats, at: int, W: Floats, row: int, times: np.float32) -> None:
    width = W.shape[1]
    for unit in range(0, width, LANES):
        weights = load_first(W, row * width + unit, width - unit)
        store(out, at + unit, load(out, at + unit) + times * weights)


@kernel
def exchange(
    graph: Graph,
    chains: Ensemble,
    _kinds: Kinds | None,
    first: int,
    last: int,
    key: int,
    betas: Floats,
    blocks: Blocks,
    W: Floats,
    R: Floats,
) -> None:
    """Offer each block of each chain one pattern. ``W`` and ``R`` are empty if there is none."""
    pitch, count, hidden = len(graph.bias), len(blocks.ends) - 1, len(graph.layers) > 1
    sums = hidden and len(W) > 0 and graph.layers[1, SUMMED] > 0
    push = np.zeros(graph.layers[1, WIDTH] if hidden else 0, np.float32)
    noise, streams = np.empty(2 * count + LANES, np.float32), np.empty(STREAM_WORDS, np.uint32)
    moved, changes = np.empty(pitch, np.int64), np.empty(pitch, np.float32)
    for chain in range(first, last):
        seed_stream(streams, 0, key, chain)
        stream = open_stream(streams, 0)
        for k in range(0, 2 * count, LANES):
            u, stream = uniform(stream)
            store(noise, k, u)
        state, beta = chains.states[chain], betas[chain]
        push[:] = 0
        log_z = _summed(graph, chains, chain, beta, push)[0] if sums else 0.0
        for block in range(count):
            new = _proposed(blocks, block, noise[2 * block])
            old = -1 if _has(blocks, block, state, new) else _present(blocks, block, state)
            if old < 0:
                continue
            begin, at, chances = blocks.ends[block, 0], blocks.ends[block, 1], blocks.ends[block, 2]
            size, n, free = blocks.ends[block + 1, 0] - begin, 0, True
            gain, odds = 0.0, blocks.chances[chances + old] / blocks.chances[chances + new]
            for k in range(size):
                slot = blocks.slots[begin + k]
                change = blocks.patterns[at + new * size + k] - state[slot]
                if change != 0:
                    field = chains.fields[chain, slot]
                    for earlier in range(n if graph.layers[0, OWN] >= 0 else 0):
                        field += changes[earlier] * R[slot, moved[earlier]]
                    if len(chains.base):
                        base = chains.base.flat[row_of(chains.base, chain) + slot]
                        field = base + beta * (field - base)
                    if len(chains.free):
                        free &= chains.free.flat[row_of(chains.free, chain) + slot] > 0
                    gain += change * field
                    moved[n], changes[n], n = slot, change, n + 1
            if not free:
                continue
            push[:] = 0
            for k in range(n if len(W) else 0):
                _add_row(push, 0, W, moved[k], changes[k])
            after = 0.0
            if sums:
                after, stale = _summed(graph, chains, chain, beta, push)
                gain += after - log_z - beta * stale
            if noise[2 * block + 1] < odds * math.exp(gain):
                log_z = after
                for k in range(n):
                    state[moved[k]] += changes[k]
                    if len(R):
                        _add_row(chains.fields, chain * pitch, R, moved[k], changes[k])
                for unit in range(0, len(push), LANES):
                    place = chain * pitch + graph.layers[1, START] + unit
                    store(chains.fields, place, load(chains.fields, place) + load(push, unit))

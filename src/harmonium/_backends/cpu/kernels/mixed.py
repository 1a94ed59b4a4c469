"""Updates of layers that hold spins, categorical or Gaussian units.

Independent two-state units go a vector at a time. The others go unit by unit, each through all
the chains of a tile, so that a unit's couplings are fetched once for them all.
"""

import math

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.elementary import close_stream, exp, log, open_stream, uniform
from harmonium._backends.cpu.kernels.jit import kernel, part
from harmonium._backends.cpu.kernels.layout import (
    CATEGORICAL,
    GAUSSIAN,
    OWN,
    START,
    WIDTH,
    Ensemble,
    Graph,
    Kinds,
)
from harmonium._backends.cpu.kernels.products import Floats
from harmonium._backends.cpu.kernels.redraw import is_free, row_of
from harmonium._backends.cpu.kernels.vector import LANES, absolute, load, store, where


@part
def _is_held(chains: Ensemble, layer: int, chain: int, slot: int) -> bool:
    if layer or not len(chains.free):
        return False
    return bool(chains.free.flat[np.uint64(row_of(chains.free, chain) + slot)] == 0)


@part
def _field(chains: Ensemble, chain: int, slot: int, beta: np.float32) -> np.float32:
    field: np.float32 = chains.fields[np.uint64(chain), np.uint64(slot)]
    if len(chains.base) and beta != 1:
        base: np.float32 = chains.base.flat[np.uint64(row_of(chains.base, chain) + slot)]
        return base + beta * (field - base)
    return field


@part
def _noise(
    graph: Graph, kinds: Kinds, layer: int, streams: NDArray[np.uint32], row: int, out: Floats
) -> None:
    """Draw logistic noise for two-state units, Gumbel for categorical, and uniform for Gaussian."""
    stream, start = open_stream(streams, row), graph.layers[layer, START]
    for slot in range(0, graph.layers[layer, WIDTH], LANES):
        u, stream = uniform(stream)
        kind, log_u = load(kinds.slots, start + slot), log(u)
        noise = where(kind > 0, log_u, 0) - log(where(kind > 0, 1 - u, 0 - log_u))
        noise = where(kind < CATEGORICAL, u, noise)
        store(out, row * out.shape[1] + slot, where(absolute(kind) > 0, noise, 0))
    close_stream(streams, row, stream)


@part
def _two_states(
    graph: Graph,
    chains: Ensemble,
    kinds: Kinds,
    layer: int,
    chain: int,
    beta: np.float32,
    draws: bool,
    changes: Floats,
    to: int,
) -> None:
    """Update the Bernoulli units and the spins of a layer without couplings of its own."""
    start = graph.layers[layer, START]
    at, base_at = chain * len(graph.bias) + start, row_of(chains.base, chain) + start
    for slot in range(0, graph.layers[layer, WIDTH], LANES):
        gap, noise = load(kinds.slots, start + slot), load(changes, to + slot)
        field, old = load(chains.fields, at + slot), load(chains.states, at + slot)
        if len(chains.base):
            base = load(chains.base, base_at + slot)
            field = base + beta * (field - base)
        up = where(gap * field > noise, 1, 0) if draws else 1 / (1 + exp(0 - gap * field))
        new = where(gap > 0, gap * up + (1 - gap), old)
        if layer == 0 and len(chains.free):
            new = where(is_free(chains, chain, slot), new, old)
        store(chains.states, at + slot, new)
        store(changes, to + slot, where(gap < 0, noise, new - old))


@part
def _propose(
    chains: Ensemble,
    chain: int,
    first: int,
    size: int,
    kind: int,
    beta: np.float32,
    draws: bool,
    out: Floats,
    to: int,
) -> None:
    """Replace one unit's noise in ``out`` by its draw, or else by its mean."""
    values = out.flat
    if kind == GAUSSIAN:
        variance = -0.5 / _field(chains, chain, first + 1, beta)
        x = variance * _field(chains, chain, first, beta)
        if draws:  # Box and Muller
            radius = math.sqrt(-2 * variance * math.log(values[to]))
            x += radius * math.cos(np.float32(2 * math.pi) * values[to + 1])
        values[to], values[to + 1] = x, x * x + (0 if draws else variance)
    elif kind == CATEGORICAL:
        best, peak = 0, np.float32(-np.inf)
        for state in range(size):
            score = _field(chains, chain, first + state, beta)
            score += values[np.uint64(to + state)] if draws else np.float32(0)
            values[np.uint64(to + state)] = 0
            best, peak = state if score > peak else best, max(score, peak)
        values[to + best] = 1
        if not draws:
            total = np.float32(0)
            for state in range(size):
                values[to + state] = math.exp(_field(chains, chain, first + state, beta) - peak)
                total += values[to + state]
            for state in range(size):
                values[to + state] /= total
    else:
        odds = kind * _field(chains, chain, first, beta)
        up = 1.0 * (odds > values[to]) if draws else 1 / (1 + math.exp(-odds))
        values[to] = kind * up + 1 - kind


@part
def _add_rows(
    graph: Graph, chains: Ensemble, layer: int, at: int, i: int, a: float, j: int, b: float
) -> None:
    """Pass changes of a in slot i and b in slot j on to the fields of their own layer."""
    width, own, W = graph.layers[layer, WIDTH], graph.layers[layer, OWN], graph.weights
    for slot in range(0, width, LANES):
        field = load(chains.fields, at + slot) + a * load(W, own + i * width + slot)
        store(chains.fields, at + slot, field + b * load(W, own + j * width + slot))


@part
def _commit(
    graph: Graph, chains: Ensemble, layer: int, at: int, first: int, size: int, out: Floats, to: int
) -> None:
    """Take on one unit's new state, and leave its change in ``out``."""
    coupled, waiting, change = graph.layers[layer, OWN] >= 0, -1, np.float32(0)
    values, states = out.flat, chains.states.flat
    for slot in range(first, first + size):
        new = values[np.uint64(to + slot)]
        delta = new - states[np.uint64(at + slot)]
        states[np.uint64(at + slot)], values[np.uint64(to + slot)] = new, delta
        if coupled and delta != 0:  # in pairs, as a categorical unit leaves one state for another
            if waiting >= 0:
                _add_rows(graph, chains, layer, at, waiting, float(change), slot, float(delta))
            waiting, change = -1 if waiting >= 0 else slot, delta
    if waiting >= 0:
        _add_rows(graph, chains, layer, at, waiting, float(change), waiting, 0.0)


@kernel
def update_mixed(
    graph: Graph,
    chains: Ensemble,
    kinds: Kinds,
    layer: int,
    tile: int,
    betas: Floats,
    streams: NDArray[np.uint32],
    changes: Floats,
) -> None:
    """Redraw a layer of the chains from ``tile`` on, or without ``streams`` take its means.

    Each chain has one of ``betas``, and leaves what changed in its row of ``changes``.
    """
    draws, coupled = len(streams) > 0, graph.layers[layer, OWN] >= 0
    start, pitch, stride = graph.layers[layer, START], len(graph.bias), changes.shape[1]
    for row in range(len(betas)):
        if draws:
            _noise(graph, kinds, layer, streams, row, changes)
        else:
            changes[row] = 0
        if not coupled:
            beta, to = betas[row], row * stride
            _two_states(graph, chains, kinds, layer, tile + row, beta, draws, changes, to)
    for unit in range(kinds.ends[layer], kinds.ends[layer + 1]):
        kind, first, size = kinds.units[unit, 0], kinds.units[unit, 1], kinds.units[unit, 2]
        for row in range(len(betas) if coupled or kind < 0 else 0):
            chain, to = tile + row, row * stride
            if _is_held(chains, layer, chain, first):
                for slot in range(first, first + size):
                    changes[row, slot] = 0
                continue
            beta = betas[row]
            _propose(chains, chain, start + first, size, kind, beta, draws, changes, to + first)
            _commit(graph, chains, layer, chain * pitch + start, first, size, changes, to)
            if kind == GAUSSIAN:
                changes[row, first + 1] = 0  # the square has no couplings


@part
def _log_partition(
    chains: Ensemble, chain: int, first: int, size: int, kind: int, beta: float
) -> float:
    base, fields, at = chains.base.flat, chains.fields[chain], row_of(chains.base, chain)
    peak, total, linear = -math.inf, 0.0, 0.0
    for slot in range(first, first + size):
        field = base[at + slot] + np.float64(beta) * (np.float64(fields[slot]) - base[at + slot])
        if kind == GAUSSIAN:
            if slot > first:
                return float(-linear * linear / (4 * field) - 0.5 * math.log(-field))
            linear = field
        elif field > peak:
            total, peak = total * math.exp(peak - field) + 1, field
        else:
            total += math.exp(field - peak)
    return peak + math.log(total)


@part
def summed_gain(
    graph: Graph, chains: Ensemble, kinds: Kinds, layer: int, chain: int, beta: float, other: float
) -> float:
    """Return what log Z of a layer's free categorical and Gaussian units gains at ``other``."""
    gain, start = 0.0, graph.layers[layer, START]
    for unit in range(kinds.ends[layer], kinds.ends[layer + 1]):
        kind, first, size = kinds.units[unit, 0], kinds.units[unit, 1], kinds.units[unit, 2]
        if kind < 0 and not _is_held(chains, layer, chain, first):
            gain += _log_partition(chains, chain, start + first, size, kind, other)
            gain -= _log_partition(chains, chain, start + first, size, kind, beta)
    return gain

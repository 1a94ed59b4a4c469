"""Updates of one layer of one chain. Each leaves what changed in ``change``."""

import math

import numpy as np

from harmonium._backends.cpu.kernels.elementary import Stream, exp_minus, log, uniform
from harmonium._backends.cpu.kernels.jit import part
from harmonium._backends.cpu.kernels.layout import OWN, START, WIDTH, Ensemble, Graph
from harmonium._backends.cpu.kernels.products import Floats
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    Vector,
    absolute,
    lane_bits,
    load,
    lowest_bit,
    store,
    where,
)

# Mean field leaves a mean alone if it would move by less than this. That keeps the changes sparse,
# and skipping a coordinate cannot lower the bound.
TOLERANCE = 1e-3


@part
def row_of(array: Floats, chain: int) -> int:
    """Return where a chain's row starts in an array that may hold one row for all chains."""
    return int(chain * array.shape[1] if len(array) > 1 else 0)


@part
def is_free(chains: Ensemble, chain: int, unit: int) -> Vector:
    return load(chains.free, row_of(chains.free, chain) + unit) > 0


@part
def is_on(u: Vector, field: Vector) -> Vector:
    """Say where a uniform draw lies below the sigmoid of the field."""
    return u * exp_minus(field) + u < 1


@part
def draw(
    graph: Graph,
    chains: Ensemble,
    layer: int,
    chain: int,
    beta: float,
    stream: Stream,
    change: Floats,
) -> Stream:
    """Redraw a layer whose units are independent given the others."""
    start = graph.layers[layer, START]
    at, base_at = chain * len(graph.bias) + start, row_of(chains.base, chain) + start
    tempered, clamped = len(chains.base) > 0, layer == 0 and len(chains.free) > 0
    for unit in range(0, graph.layers[layer, WIDTH], LANES):  # apart, as registers are few
        u, stream = uniform(stream)
        store(change, unit, u)
    for unit in range(0, graph.layers[layer, WIDTH], LANES):
        field, old = load(chains.fields, at + unit), load(chains.states, at + unit)
        if tempered:
            base = load(chains.base, base_at + unit)
            field = base + beta * (field - base)
        new = where(is_on(load(change, unit), field), 1, 0)
        if clamped:
            new = where(is_free(chains, chain, unit), new, old)
        store(chains.states, at + unit, new)
        store(change, unit, new - old)
    return stream


@part
def average(
    graph: Graph, chains: Ensemble, layer: int, chain: int, tolerance: float, change: Floats
) -> None:
    """Set independent units to their conditional means."""
    at = chain * len(graph.bias) + graph.layers[layer, START]
    clamped = layer == 0 and len(chains.free) > 0
    for unit in range(0, graph.layers[layer, WIDTH], LANES):
        old = load(chains.states, at + unit)
        new = 1 / (1 + exp_minus(load(chains.fields, at + unit)))
        new = where(new < 1e-17, 0, new)  # exp saturates, and padding must stay exactly zero
        new = where(absolute(new - old) < tolerance, old, new)
        if clamped:
            new = where(is_free(chains, chain, unit), new, old)
        store(chains.states, at + unit, new)
        store(change, unit, new - old)


@part
def _set_site(
    graph: Graph, chains: Ensemble, layer: int, at: int, site: int, new: float, change: Floats
) -> None:
    """Set one unit, and pass the change on to the fields of its own layer."""
    states = chains.states
    delta = np.float32(new - states.flat[at + site])
    states.flat[at + site], change[site] = new, delta
    width = graph.layers[layer, WIDTH]
    row = graph.layers[layer, OWN] + site * width
    for unit in range(0, width, LANES):
        field = load(chains.fields, at + unit) + delta * load(graph.weights, row + unit)
        store(chains.fields, at + unit, field)


@part
def draw_sites(
    graph: Graph,
    chains: Ensemble,
    layer: int,
    chain: int,
    beta: float,
    stream: Stream,
    change: Floats,
) -> Stream:
    """Redraw coupled units one at a time, jumping from each flip to the next."""
    start = graph.layers[layer, START]
    at, base_at = chain * len(graph.bias) + start, row_of(chains.base, chain) + start
    for unit in range(0, graph.layers[layer, WIDTH], LANES):
        u, stream = uniform(stream)
        threshold = log(u / (1 - u))
        if len(chains.base):
            threshold = threshold - (1 - beta) * load(chains.base, base_at + unit)
        store(change, unit, threshold)
    for unit in range(0, graph.layers[layer, WIDTH], LANES):
        threshold, old = load(change, unit), load(chains.states, at + unit)
        store(change, unit, 0 * old)
        ahead = (1 << LANES) - 1
        if layer == 0 and len(chains.free):
            ahead = lane_bits(is_free(chains, chain, unit))
        # A start state may lie between 0 and 1, and then it changes whatever is drawn.
        above_zero, below_one = lane_bits(old > 0), lane_bits(old < 1)
        while True:
            on = lane_bits(beta * load(chains.fields, at + unit) > threshold)
            flips = ((on & below_one) | (~on & above_zero)) & ahead
            if not flips:
                break
            lane = lowest_bit(flips)
            _set_site(graph, chains, layer, at, unit + lane, float(on >> lane & 1), change)
            ahead &= -2 << lane
    return stream


@part
def average_sites(graph: Graph, chains: Ensemble, layer: int, chain: int, change: Floats) -> None:
    """Set coupled units to their conditional means, one at a time."""
    at = chain * len(graph.bias) + graph.layers[layer, START]
    clamped = layer == 0 and len(chains.free) > 0
    for site in range(graph.layers[layer, WIDTH]):
        change[site] = 0
        if clamped and chains.free.flat[row_of(chains.free, chain) + site] == 0:
            continue
        new = 1 / (1 + math.exp(-chains.fields.flat[at + site]))
        if abs(new - chains.states.flat[at + site]) >= TOLERANCE:
            _set_site(graph, chains, layer, at, site, new, change)

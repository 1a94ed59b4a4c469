"""A quicker `sweep` for the commonest large job: free Bernoulli layers between rounded matrices.

States are kept as bits, from which the flips are listed directly. The draws are those of `sweep`.
"""

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.chains import FACTORS
from harmonium._backends.cpu.kernels.elementary import (
    STREAM_WORDS,
    Stream,
    close_stream,
    exp_minus,
    log,
    open_stream,
    seed_stream,
    uniform,
)
from harmonium._backends.cpu.kernels.fours import MOST_FLIPS, add_fours, empty_fours, group_bits
from harmonium._backends.cpu.kernels.jit import kernel, part
from harmonium._backends.cpu.kernels.layout import SIZE, START, SUMMED, WIDTH, Ensemble, Graph
from harmonium._backends.cpu.kernels.products import Floats, empty_rows
from harmonium._backends.cpu.kernels.redraw import is_on, row_of
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    absolute,
    lane_bits,
    lanes_of,
    load,
    prefetch,
    store,
    total,
    where,
    zeros,
)

Words = NDArray[np.int64]

_TILE = 256


@part
def _read(graph: Graph, chains: Ensemble, first: int, bits: Words) -> bool:
    """Turn the states into bits, and say whether they all were 0 or 1."""
    others = 0
    for slot in range(len(bits)):
        for layer in range(len(graph.layers)):
            at = (first + slot) * len(graph.bias) + graph.layers[layer, START]
            for unit in range(0, graph.layers[layer, WIDTH], LANES):
                x = load(chains.states, at + unit)
                bits[slot, layer, unit >> 6] |= lane_bits(x > 0) << (unit & 63)
                others |= lane_bits(absolute(x * x - x) > 0)
    return not others


@part
def _write(graph: Graph, chains: Ensemble, first: int, bits: Words) -> None:
    for slot in range(len(bits)):
        for layer in range(len(graph.layers)):
            at = (first + slot) * len(graph.bias) + graph.layers[layer, START]
            for unit in range(0, graph.layers[layer, WIDTH], LANES):
                on = lanes_of(bits[slot, layer, unit >> 6] >> (unit & 63))
                store(chains.states, at + unit, where(on, 1, 0))


@part
def _gain(
    graph: Graph, chains: Ensemble, layer: int, chain: int, bits: Words, beta: float, other: float
) -> float:
    """Return one layer's part of `log_ratio`. All couplings reach a summed layer."""
    start, width = graph.layers[layer, START], graph.layers[layer, WIDTH]
    at, base_at = chain * len(graph.bias) + start, row_of(chains.base, chain) + start
    gain = zeros(LANES)
    if not graph.layers[layer, SUMMED]:
        for unit in range(0, width, LANES):
            rise = load(graph.bias, start + unit) - load(chains.base, base_at + unit)
            gain += where(lanes_of(bits[np.uint64(unit >> 6)] >> (unit & 63)), rise, 0)
        return float((other - beta) * total(gain))
    for block in range(0, width, FACTORS):
        above, below = zeros(LANES) + 1, zeros(LANES) + 1
        for unit in range(block, min(block + FACTORS, width), LANES):
            field, base = load(chains.fields, at + unit), load(chains.base, base_at + unit)
            new, old = base + other * (field - base), base + beta * (field - base)
            gain += where(new > 0, new, 0) - where(old > 0, old, 0)
            above *= 1 + exp_minus(absolute(new))
            below *= 1 + exp_minus(absolute(old))
        gain += log(above) - log(below)
    return float(total(gain))


@part
def _draw(
    graph: Graph, chains: Ensemble, layer: int, chain: int, beta: float, stream: Stream, new: Words
) -> Stream:
    pitch, start, width = len(graph.bias), graph.layers[layer, START], graph.layers[layer, WIDTH]
    at, base_at = chain * pitch + start, row_of(chains.base, chain) + start
    for word in range(0, width, 64):
        bits = 0
        for unit in range(word, min(word + 64, width), LANES):
            u, stream = uniform(stream)
            field = load(chains.fields, at + unit)
            prefetch(chains.fields, at + unit + pitch, 1)
            if len(chains.base):
                base = load(chains.base, base_at + unit)
                field = base + beta * (field - base)
            bits |= lane_bits(is_on(u, field)) << (unit - word)
        new[word >> 6] = bits
    return stream


@kernel
def sweep_bits(
    graph: Graph,
    chains: Ensemble,
    first: int,
    last: int,
    key: int,
    schedule: Floats,
    scale: Floats,
    log_weights: NDArray[np.float64],
) -> bool:
    """Do as `sweep`, or do nothing and return False: as when a state lies between 0 and 1."""
    pitch, slots = len(graph.bias), min(_TILE, last - first)
    if pitch >= MOST_FLIPS or not graph.links[:, 3].all():
        return False
    bits = np.zeros((last - first, len(graph.layers), pitch // 64 + 1), np.int64)
    if not _read(graph, chains, first, bits):
        return False
    new, streams = np.empty(bits.shape[2], np.int64), np.empty(slots * STREAM_WORDS, np.uint32)
    fours, unused = empty_fours(slots, slots * pitch), empty_rows(slots, min(0, pitch))
    for tile in range(first, last, _TILE):
        count = min(_TILE, last - tile)
        for slot in range(count):
            seed_stream(streams, slot, key, tile + slot)
        for step in range(1, len(schedule)):
            before, now = schedule[step - 1], schedule[step]
            for layer in graph.order:
                height = graph.layers[layer, SIZE]
                for slot in range(count):
                    chain, old = tile + slot, bits[tile + slot - first, layer]
                    if len(log_weights):
                        log_weights[chain] += _gain(graph, chains, layer, chain, old, before, now)
                    stream = open_stream(streams, slot)
                    stream = _draw(graph, chains, layer, chain, now * scale[chain], stream, new)
                    close_stream(streams, slot, stream)
                    group_bits(fours, slot, old, new, height)
                for link in range(len(graph.links)):
                    if graph.links[link, 0] == layer:
                        target, origin, places = graph.links[link, 1:]
                        at = tile * pitch + graph.layers[target, START]
                        matrix = graph.weights, origin, graph.layers[target, WIDTH], height, places
                        add_fours(chains.fields, at, pitch, fours, unused, count, *matrix)
    _write(graph, chains, first, bits)
    return True

"""Many steps of PCD on a Bernoulli RBM, in one call that any number of threads may join.

Each step calls the same kernels, in the same order, as one that is taken from Python. There,
getting to them takes as long as running them, and only one thread can do it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.bits import sweep_bits
from harmonium._backends.cpu.kernels.chains import refresh, sweep, take_means
from harmonium._backends.cpu.kernels.elementary import (
    STREAM_WORDS,
    open_stream,
    seed_stream,
    uniform,
)
from harmonium._backends.cpu.kernels.jit import kernel, part
from harmonium._backends.cpu.kernels.layout import START, WIDTH, Ensemble, Graph
from harmonium._backends.cpu.kernels.learning import BLOCK, Rule, Side, ascend, pair_sums, unit_sums
from harmonium._backends.cpu.kernels.packing import pack
from harmonium._backends.cpu.kernels.products import Floats
from harmonium._backends.cpu.kernels.rounded import bits_for, pack_rounded
from harmonium._backends.cpu.kernels.tickets import Counters, finish, take
from harmonium._backends.cpu.kernels.vector import LANES, load_first, store, where


class Steps(NamedTuple):
    batches: Floats  # steps × rows × units; a value between 0 and 1 is drawn
    keys: NDArray[np.int64]
    rules: NDArray[np.float64]  # the fields of a `Rule` for each step
    sweeps: int
    forgetting: float  # of the hidden units' running means


class Learner(NamedTuple):
    """What the steps change, beside the graph and the chains. Vectors are not padded."""

    weights: Floats
    memory: tuple[Floats, Floats]
    bias_memory: tuple[Floats, Floats]
    moments: Floats


class Scratch(NamedTuple):
    """What the phases of a step hand on to each other."""

    up: Floats  # the weight of each row
    down: Floats  # and of each chain, negated
    means: Floats
    drift: Floats  # the gradient of the biases, of which the two sides hold views
    left: Side
    right: Side
    peaks: Floats  # the largest weight in each block


@part
def _draw_rows(
    data: Ensemble, rows: Floats, first: int, last: int, key: int, streams: NDArray[np.uint32]
) -> None:
    units, pitch = rows.shape[1], data.states.shape[1]
    for row in range(first, last):
        seed_stream(streams, 0, key, -1 - row)  # no chain has that number
        stream = open_stream(streams, 0)
        for unit in range(0, units, LANES):
            u, stream = uniform(stream)
            x = load_first(rows, row * units + unit, units - unit)
            store(data.states, row * pitch + unit, where(x * x < x, where(u < x, 1, 0), x))


@part
def _step_biases(graph: Graph, learner: Learner, scratch: Scratch, rule: Rule) -> None:
    (velocity, square), (height, width) = learner.bias_memory, learner.weights.shape
    hidden, shifts = graph.layers[1, START], scratch.right.shift
    for unit in range(height + width):
        at = unit if unit < height else hidden + unit - height
        g = scratch.drift[at]
        velocity[unit] += (1 - rule.momentum) * (g - velocity[unit])
        rate = rule.rate
        if rule.memory:
            square[unit] += (1 - rule.memory) * (g * g - square[unit])
            rate /= math.sqrt(square[unit]) + rule.epsilon
        change = rate * velocity[unit]
        if unit < height:
            change -= scratch.left.shift[0, unit]
        for block in range(0 if unit < height else len(shifts)):
            change -= shifts[block, unit - height]
            shifts[block, unit - height] = 0
        graph.bias[at] += change


@part
def _pack(graph: Graph, W: Floats, first: int, last: int, large: bool | None) -> float:
    forward, backward, bits = graph.links[0, 2], graph.links[1, 2], graph.links[0, 3]
    if large is not None:  # noqa: SIM102, as Numba drops only a plain test for None
        if bits:
            return pack_rounded(W, first, last, graph.weights, forward, backward, bits)
    height, width = graph.layers[0, WIDTH], graph.layers[1, WIDTH]
    return pack(W, first, last, graph.weights, forward, backward, height, width)


@kernel
def persistent_steps(
    graph: Graph,
    data: Ensemble,
    free: Ensemble,
    steps: Steps,
    learner: Learner,
    scratch: Scratch,
    large: bool | None,
    parts: int,
    counters: Counters,
) -> None:
    """Take the steps, with the rows and the chains in ``parts``. Biases change in ``graph`` alone.

    ``large`` is None for a matrix that is never rounded, which spares compiling for that.
    """
    W, (velocity, square) = learner.weights, learner.memory
    left, right = scratch.left, scratch.right
    (height, width), size, chains = W.shape, len(data.states), len(free.states)
    blocks, hidden = len(scratch.peaks), graph.layers[1, START]
    zero, yes = min(0, size), size > 0  # for a literal, Numba would compile each kernel again
    schedule, scale = np.ones(steps.sweeps + 1, np.float32), np.ones(chains, np.float32)
    unweighted, unmasked = np.empty(0), np.empty((0, 0), np.float32)
    gradient = np.empty((BLOCK, graph.layers[1, WIDTH]), np.float32)
    streams = np.empty(STREAM_WORDS, np.uint32)
    cases = (data.states, scratch.up), (free.states, scratch.down)

    pieces = parts + 1 + blocks + 1
    phases = np.arange(pieces)
    for piece in range(pieces - 1):
        phases[piece] = 0 if piece < parts else min(piece, parts + 1)
    while True:
        ticket = take(counters, phases, len(steps.keys))
        if ticket < 0:
            return
        step, piece = divmod(ticket, pieces)
        key, fields = steps.keys[step], steps.rules[step]
        rule = Rule(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5])
        if piece < parts:
            first, last = chains * piece // parts, chains * (piece + 1) // parts
            refresh(graph, free, first, last, yes)
            swept = False
            if large is not None:
                swept = sweep_bits(graph, free, first, last, key, schedule, scale, unweighted)
            if not swept:
                sweep(graph, free, None, first, last, key, schedule, scale, unweighted)
            take_means(graph, free, None, first, last)
            first, last = size * piece // parts, size * (piece + 1) // parts
            _draw_rows(data, steps.batches[step], first, last, key, streams)
            refresh(graph, data, first, last, yes)
            take_means(graph, data, None, first, last)
        elif piece == parts:
            unit_sums(scratch.means, data.states, scratch.up)
            unit_sums(scratch.drift, free.states, scratch.down)
            for unit in range(len(graph.bias)):
                scratch.drift[unit] += scratch.means[unit]
            for unit in range(width):
                gap = scratch.means[hidden + unit] - learner.moments[height + unit]
                learner.moments[height + unit] += steps.forgetting * gap
        elif piece < pieces - 1:
            block = piece - parts - 1
            top = block * BLOCK
            pair_sums(gradient[: height - top], zero, zero + 1, top, hidden, cases)
            ascend(W, block, block + 1, gradient, velocity, square, unmasked, left, right, rule)
            scratch.peaks[block] = _pack(graph, W, block, block + 1, large)
        else:
            _step_biases(graph, learner, scratch, rule)
            if large is not None:
                bits = bits_for(height, width, float(scratch.peaks.max()))
                if bits != graph.links[0, 3]:
                    graph.links[0, 3] = graph.links[1, 3] = bits
                    _pack(graph, W, zero, blocks, large)
        finish(counters)

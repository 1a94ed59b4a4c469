"""The training step: pair statistics, and the centred update."""

from typing import NamedTuple

import numpy as np

from harmonium._backends.cpu.kernels.jit import kernel, part
from harmonium._backends.cpu.kernels.products import Floats, Sparse, add_product, empty_rows
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    Vector,
    absolute,
    lane_bits,
    load,
    load_first,
    lowest_bit,
    sqrt,
    store,
    store_first,
    total,
    where,
    zeros,
)

BLOCK = 64  # rows of a weight matrix in one piece of work
_CASES = 256  # cases whose strip of states stays in cache together
_NEGLIGIBLE = 1e-7


class Rule(NamedTuple):
    """One step of an optimiser of the Adam family."""

    rate: float
    momentum: float
    memory: float  # of the squared gradient; zero turns the scaling off
    epsilon: float
    l1: float
    l2: float


class Side(NamedTuple):
    """What centring needs to know about the layer on one side of a weight matrix."""

    offset: Floats
    gradient: Floats
    shift: Floats  # out: the change of the weights times the other side's offset


@part
def _list_columns(
    columns: Sparse, states: Floats, weights: Floats, at: int, width: int, first: int, last: int
) -> None:
    """List, for each of ``width`` units, the cases in which it is on, with their weights."""
    pitch, capacity = states.shape[1], last - first
    for unit in range(width):
        columns.ends[unit + 1] = unit * capacity
    for case in range(first, last):
        if weights[case] == 0:
            continue
        bits = 0
        for lane in range(0, width, LANES):
            bits |= (
                lane_bits(absolute(load(states, case * pitch + at + lane)) > _NEGLIGIBLE) << lane
            )
        if width < 64:
            bits &= (1 << width) - 1
        while bits:
            unit = lowest_bit(bits)
            bits &= bits - 1
            entry = np.uint64(columns.ends[unit + 1])
            columns.index[entry] = case
            columns.value[entry] = weights[case] * states[np.uint64(case), np.uint64(at + unit)]
            columns.ends[unit + 1] += 1
    found = 0
    for unit in range(width):
        for kept in range(np.uint64(unit * capacity), np.uint64(columns.ends[unit + 1])):
            columns.index[np.uint64(found)] = columns.index[kept]
            columns.value[np.uint64(found)] = columns.value[kept]
            found += 1
        columns.ends[unit + 1] = found


@kernel
def pair_sums(
    out: Floats,
    first: int,
    last: int,
    left: int,
    right: int,
    phases: tuple[tuple[Floats, Floats], ...],
) -> None:
    """Set blocks ``first`` to ``last`` of ``out`` to the weighted sum of outer products.

    Each phase is states and their weights. The two layers start at ``left`` and ``right``.
    """
    height, width = out.shape
    columns = empty_rows(BLOCK, _CASES)
    for top in range(first * BLOCK, min(last * BLOCK, height), BLOCK):
        rows = min(BLOCK, height - top)
        for at in range(top * width, (top + rows) * width, LANES):
            store(out, at, zeros(LANES))
        for states, weights in phases:
            cases, pitch = states.shape
            for case in range(0, cases, _CASES):
                stop = min(case + _CASES, cases)
                _list_columns(columns, states, weights, left + top, rows, case, stop)
                add_product(
                    out, top * width, width, columns, rows, states, right, width, cases, pitch
                )


@kernel
def unit_sums(out: Floats, states: Floats, weights: Floats) -> None:
    pitch = len(out)
    for unit in range(0, pitch, LANES):
        store(out, unit, zeros(LANES))
    for case in range(len(states)):
        for unit in range(0, pitch, LANES):
            store(out, unit, load(out, unit) + weights[case] * load(states, case * pitch + unit))


@part
def _stepped(rule: Rule, weight: Vector, velocity: Vector, square: Vector) -> Vector:
    rate = zeros(LANES) + rule.rate
    if rule.memory:
        rate = rate / (sqrt(square) + rule.epsilon)
    weight = weight + rate * velocity
    cut = rate * rule.l1
    return weight - where(weight > cut, cut, where(weight < 0 - cut, 0 - cut, weight))


@kernel
def ascend(
    weights: Floats,
    first: int,
    last: int,
    gradient: Floats,
    velocities: Floats,
    squares: Floats,
    mask: Floats,
    left: Side,
    right: Side,
    rule: Rule,
) -> None:
    """Take one centred step on blocks ``first`` to ``last`` of the weights.

    The gradient may be that of one block alone. ``right.shift`` has a row for each block, so that
    its sum does not depend on the threads.
    """
    height, width = weights.shape
    pitch = gradient.shape[1]
    for row in range(first * BLOCK, min(last * BLOCK, height)):
        offset, drift, shift = left.offset[row], left.gradient[row], zeros(LANES)
        source = row % len(gradient) * pitch
        for column in range(0, width, LANES):
            at, lanes = row * width + column, width - column
            offsets, old = load_first(right.offset, column, lanes), load_first(weights, at, lanes)
            g = load_first(gradient, source + column, lanes) - rule.l2 * old
            g = g - (offset * load_first(right.gradient, column, lanes) + drift * offsets)
            if len(mask):
                g = g * load_first(mask, at, lanes)
            velocity = load_first(velocities, at, lanes) * rule.momentum + g * (1 - rule.momentum)
            square = load_first(squares, at, lanes) * rule.memory + g * g * (1 - rule.memory)
            new = _stepped(rule, old, velocity, square)
            store_first(velocities, at, lanes, velocity)
            store_first(squares, at, lanes, square)
            store_first(weights, at, lanes, new)
            shift += (new - old) * offsets
            at = row // BLOCK * pitch + column
            store(right.shift, at, load(right.shift, at) + (new - old) * offset)
        left.shift[0, row] = total(shift)

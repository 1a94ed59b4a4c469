"""Flip-driven chains: each keeps the input to every unit, and adds one weight row for each flip.

A trained model flips few units in a sweep, so this is far less work than a matrix product.
Every kernel works on the chains ``first`` to ``last``, so that threads can share an ensemble.
"""

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.elementary import (
    STREAM_WORDS,
    close_stream,
    exp_minus,
    log,
    open_stream,
    seed_stream,
)
from harmonium._backends.cpu.kernels.fours import add_fours, grouped
from harmonium._backends.cpu.kernels.jit import kernel
from harmonium._backends.cpu.kernels.layout import (
    OWN,
    SIZE,
    START,
    SUMMED,
    WIDTH,
    Ensemble,
    Graph,
    Kinds,
)
from harmonium._backends.cpu.kernels.mixed import summed_gain, update_mixed
from harmonium._backends.cpu.kernels.products import (
    Floats,
    Sparse,
    add_product,
    empty_rows,
    list_row,
)
from harmonium._backends.cpu.kernels.redraw import (
    TOLERANCE,
    average,
    average_sites,
    draw,
    draw_sites,
    is_free,
    row_of,
)
from harmonium._backends.cpu.kernels.vector import LANES, absolute, load, store, total, where, zeros

TILE = 128  # chains that use one strip of weights while it is in cache
FACTORS = 64 * LANES  # a product of this many factors up to 2 cannot overflow its lanes


@kernel
def _push(
    graph: Graph, chains: Ensemble, layer: int, first: int, count: int, flips: Sparse, own: bool
) -> None:
    """Add a layer's changes to the fields of its neighbours, and if ``own`` to its own."""
    pitch = len(graph.bias)
    for link in range(len(graph.links)):
        source, target, origin = graph.links[link, 0], graph.links[link, 1], graph.links[link, 2]
        if source == layer and (own or target != layer) and not (chains.frozen and target == 0):
            at = first * pitch + graph.layers[target, START]
            width, height = graph.layers[target, WIDTH], graph.layers[source, SIZE]
            out, W, bits = chains.fields, graph.weights, graph.links[link, 3]
            if bits:
                fours = grouped(flips, count, height)
                add_fours(out, at, pitch, fours, flips, count, W, origin, width, height, bits)
            else:
                row_pitch = width if target == layer else 0
                add_product(out, at, pitch, flips, count, W, origin, width, height, row_pitch)


@kernel
def refresh(graph: Graph, chains: Ensemble, first: int, last: int, drop_summed: bool) -> None:
    """Compute the fields from the states.

    With ``drop_summed``, the hidden layers that the next update replaces are set to zero instead
    of being multiplied out.
    """
    pitch = len(graph.bias)
    flips = empty_rows(min(TILE, last - first), pitch)
    for tile in range(first, last, TILE):
        count = min(TILE, last - tile)
        for chain in range(tile, tile + count):
            for unit in range(0, pitch, LANES):
                store(chains.fields, chain * pitch + unit, load(graph.bias, unit))
        for layer in range(len(graph.layers)):
            start, width = graph.layers[layer, START], graph.layers[layer, WIDTH]
            for row in range(count):
                at = (tile + row) * pitch + start
                if drop_summed and layer > 0 and graph.layers[layer, SUMMED]:
                    for unit in range(0, width, LANES):
                        store(chains.states, at + unit, zeros(LANES))
                list_row(flips, row, chains.states, at, width)
            _push(graph, chains, layer, tile, count, flips, True)


@kernel
def log_ratio(
    graph: Graph, chains: Ensemble, kinds: Kinds | None, chain: int, beta: float, other: float
) -> float:
    """Return log p*(other) - log p*(beta) for one chain, with the summed layers summed out."""
    at, base_at = chain * len(graph.bias), row_of(chains.base, chain)
    # The energy of the whole state is a sum over units of x (bias + field) / 2. Taking x field
    # away for each summed unit leaves the energy of the other units alone.
    gain, summed, rest = zeros(LANES), zeros(LANES), 0.0
    for layer in range(len(graph.layers)):
        start = graph.layers[layer, START]
        stop = start + graph.layers[layer, WIDTH]
        if not graph.layers[layer, SUMMED]:
            for unit in range(start, stop, LANES):
                half = 0.5 * (load(graph.bias, unit) + load(chains.fields, at + unit))
                gain += load(chains.states, at + unit) * (half - load(chains.base, base_at + unit))
            continue
        if kinds is not None:
            rest += summed_gain(graph, chains, kinds, layer, chain, beta, other)
        for block in range(start, stop, FACTORS):
            # Softplus is max(f, 0) + log(1 + exp(-|f|)): multiply, and take one log for many units.
            above, below = zeros(LANES) + 1, zeros(LANES) + 1
            for unit in range(block, min(block + FACTORS, stop), LANES):
                x, field = load(chains.states, at + unit), load(chains.fields, at + unit)
                base = load(chains.base, base_at + unit)
                gain += 0.5 * x * (load(graph.bias, unit) - field)
                new, old = base + other * (field - base), base + beta * (field - base)
                if layer == 0 and len(chains.free):
                    free = is_free(chains, chain, unit)
                    gain += where(free, 0, x * (field - base))
                    new = where(free, new, old)
                if kinds is not None:  # a spin's log Z is softplus(2f) - f
                    gap = load(kinds.slots, unit)
                    summed += where(gap > 1, old - new, 0)
                    new, old = where(gap > 0, gap * new, 0), where(gap > 0, gap * old, 0)
                summed += where(new > 0, new, 0) - where(old > 0, old, 0)
                above *= 1 + exp_minus(absolute(new))
                below *= 1 + exp_minus(absolute(old))
            summed += log(above) - log(below)
    return float(total(summed + (other - beta) * gain)) + rest


@kernel
def log_ratios(
    graph: Graph,
    chains: Ensemble,
    kinds: Kinds | None,
    first: int,
    last: int,
    beta: Floats,
    other: Floats,
    out: NDArray[np.float64],
) -> None:
    for chain in range(first, last):
        out[chain] = log_ratio(graph, chains, kinds, chain, beta[chain], other[chain])


@kernel
def _step_mixed(
    graph: Graph,
    chains: Ensemble,
    kinds: Kinds,
    layer: int,
    tile: int,
    betas: Floats,
    streams: NDArray[np.uint32],
    flips: Sparse,
) -> None:
    changes = np.empty((len(betas), graph.layers[layer, WIDTH]), np.float32)
    update_mixed(graph, chains, kinds, layer, tile, betas, streams, changes)
    for row in range(len(betas) if len(graph.layers) > 1 else 0):
        list_row(flips, row, changes, row * changes.shape[1], changes.shape[1])


@kernel
def _average_mixed(
    graph: Graph, chains: Ensemble, kinds: Kinds, layer: int, tile: int, count: int, flips: Sparse
) -> None:
    betas, no_streams = np.ones(count, np.float32), np.empty(0, np.uint32)
    _step_mixed(graph, chains, kinds, layer, tile, betas, no_streams, flips)


@kernel
def sweep(
    graph: Graph,
    chains: Ensemble,
    kinds: Kinds | None,
    first: int,
    last: int,
    key: int,
    schedule: Floats,
    scale: Floats,
    log_weights: NDArray[np.float64],
) -> None:
    """Sweep once at each of ``schedule[1:]``, times the chain's own ``scale``.

    Unless ``log_weights`` is empty, each change of temperature adds its importance weight there.
    """
    pitch, slots = len(graph.bias), min(TILE, last - first)
    flips, change = empty_rows(slots, pitch), np.empty(pitch, np.float32)
    streams = np.empty(slots * STREAM_WORDS, np.uint32)
    for tile in range(first, last, TILE):
        count = min(TILE, last - tile)
        for slot in range(count):
            seed_stream(streams, slot, key, tile + slot)
        for step in range(1, len(schedule)):
            before, now = schedule[step - 1], schedule[step]
            for position in range(len(graph.order)):
                layer = graph.order[position]
                if layer == 0 and chains.frozen:
                    continue
                weighs, mixed = position == 0 and len(log_weights) > 0, False
                if kinds is not None:
                    mixed = kinds.ends[layer] < kinds.ends[layer + 1]
                    for chain in range(tile, tile + count * (weighs and mixed)):
                        log_weights[chain] += log_ratio(graph, chains, kinds, chain, before, now)
                    if mixed:
                        betas = now * scale[tile : tile + count]
                        _step_mixed(graph, chains, kinds, layer, tile, betas, streams, flips)
                for slot in range(0 if mixed else count):
                    chain, stream = tile + slot, open_stream(streams, slot)
                    if weighs:
                        log_weights[chain] += log_ratio(graph, chains, kinds, chain, before, now)
                    beta = now * scale[chain]
                    if graph.layers[layer, OWN] < 0:
                        stream = draw(graph, chains, layer, chain, beta, stream, change)
                    else:
                        stream = draw_sites(graph, chains, layer, chain, beta, stream, change)
                    close_stream(streams, slot, stream)
                    if len(graph.layers) > 1:
                        list_row(flips, slot, change, 0, graph.layers[layer, WIDTH])
                _push(graph, chains, layer, tile, count, flips, False)


@kernel
def relax(
    graph: Graph, chains: Ensemble, kinds: Kinds | None, first: int, last: int, iterations: int
) -> None:
    """Run mean field at beta = 1."""
    pitch = len(graph.bias)
    flips, change = empty_rows(min(TILE, last - first), pitch), np.empty(pitch, np.float32)
    for tile in range(first, last, TILE):
        count = min(TILE, last - tile)
        for _ in range(iterations):
            for layer in graph.order:
                if layer == 0 and chains.frozen:
                    continue
                mixed = False
                if kinds is not None:
                    mixed = kinds.ends[layer] < kinds.ends[layer + 1]
                    if mixed:
                        _average_mixed(graph, chains, kinds, layer, tile, count, flips)
                for slot in range(0 if mixed else count):
                    if graph.layers[layer, OWN] < 0:
                        average(graph, chains, layer, tile + slot, TOLERANCE, change)
                    else:
                        average_sites(graph, chains, layer, tile + slot, change)
                    list_row(flips, slot, change, 0, graph.layers[layer, WIDTH])
                _push(graph, chains, layer, tile, count, flips, False)


@kernel
def take_means(graph: Graph, chains: Ensemble, kinds: Kinds | None, first: int, last: int) -> None:
    """Replace the summed layers by their conditional means, which leaves the fields stale."""
    change = np.empty(len(graph.bias), np.float32)
    for layer in range(len(graph.layers)):
        if graph.layers[layer, SUMMED] and not (layer == 0 and chains.frozen):
            if kinds is not None:  # noqa: SIM102, as Numba drops only a plain test for None
                if kinds.ends[layer] < kinds.ends[layer + 1]:
                    flips = empty_rows(TILE, len(change))
                    for tile in range(first, last, TILE):
                        count = min(TILE, last - tile)
                        _average_mixed(graph, chains, kinds, layer, tile, count, flips)
                    continue
            for chain in range(first, last):
                average(graph, chains, layer, chain, 0.0, change)

"""Many small training steps in one call.

Each step calls the same kernels, in the same order, as `Trainer.advance`. For a small RBM, getting
to them from Python takes several times as long as running them.
"""

import numpy as np
from numpy.typing import NDArray

from harmonium._kernels.chains import refresh, sweep, take_means
from harmonium._kernels.jit import kernel
from harmonium._kernels.layout import START, WIDTH, Ensemble, Graph
from harmonium._kernels.learning import BLOCK, Rule, Side, ascend, pair_sums, unit_sums
from harmonium._kernels.packing import pack
from harmonium._kernels.products import Floats


@kernel
def persistent_steps(
    graph: Graph,
    data: Ensemble,
    free: Ensemble,
    batches: Floats,
    keys: NDArray[np.int64],
    weights: Floats,
    scratch: tuple[Floats, Floats, Floats],
    moments: Floats,
    forgetting: float,
    rule: Rule,
) -> None:
    """Take a centred step of plain PCD-1 on each batch, for a Bernoulli RBM packed in float32.

    The biases change in ``graph`` alone. ``scratch`` has room for the padded gradient, and for the
    optimiser's two memories.
    """
    (height, width), (gradient, velocity, square) = weights.shape, scratch
    size, chains, pitch = len(data.states), len(free.states), len(graph.bias)
    visible, hidden = graph.layers[0, START], graph.layers[1, START]
    origins = graph.links[0, 2], graph.links[1, 2]
    widths = graph.layers[0, WIDTH], graph.layers[1, WIDTH]
    # For a literal, Numba would compile each kernel a second time.
    zero, yes, blocks = min(0, size), size > 0, -(-height // BLOCK)

    schedule, scale, unweighted = np.ones(2, np.float32), np.ones(chains, np.float32), np.empty(0)
    up, down = np.full(size, 1 / size, np.float32), np.full(chains, -1 / chains, np.float32)
    means, drift = np.empty(pitch, np.float32), np.empty(pitch, np.float32)
    left = Side(moments[:height], drift[:height], np.empty((1, height), np.float32))
    right = Side(moments[height:], drift[hidden:], np.zeros((blocks, widths[1]), np.float32))
    unmasked = np.empty((0, 0), np.float32)

    for step in range(len(batches)):
        refresh(graph, free, zero, chains, yes)
        sweep(graph, free, None, zero, chains, keys[step], schedule, scale, unweighted)
        take_means(graph, free, None, zero, chains)
        for row in range(size):
            for unit in range(height):
                data.states[row, unit] = batches[step, row, unit]
        refresh(graph, data, zero, size, yes)
        take_means(graph, data, None, zero, size)

        unit_sums(means, data.states, up)
        unit_sums(drift, free.states, down)
        for unit in range(pitch):
            drift[unit] += means[unit]
        for unit in range(width):
            right.offset[unit] += forgetting * (means[hidden + unit] - right.offset[unit])
        pair_sums(gradient, zero, blocks, visible, hidden, ((data.states, up), (free.states, down)))

        ascend(weights, zero, blocks, gradient, velocity, square, unmasked, left, right, rule)
        pack(weights, zero, blocks, graph.weights, origins[0], origins[1], widths[0], widths[1])
        for unit in range(height):
            graph.bias[unit] += rule.rate * left.gradient[unit] - left.shift[0, unit]
        for unit in range(width):
            change = rule.rate * right.gradient[unit]
            for block in range(blocks):
                change -= right.shift[block, unit]
                right.shift[block, unit] = 0
            graph.bias[hidden + unit] += change

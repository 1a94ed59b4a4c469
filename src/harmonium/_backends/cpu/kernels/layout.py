"""The arrays that the chain kernels work on.

All layers of one chain lie side by side in one row, each padded to whole vectors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.products import Floats

START, WIDTH, SIZE, SUMMED, OWN = range(5)  # the columns of Graph.layers
PADDING_BIAS = -1e4  # keeps the units that only pad a layer switched off


class Graph(NamedTuple):
    layers: NDArray[np.int64]  # OWN: where the couplings within the layer start, or -1
    links: NDArray[np.int64]  # source layer, target layer, where their matrix starts, its bits
    order: NDArray[np.int64]  # the layers in the order of one sweep
    weights: Floats
    bias: Floats


class Ensemble(NamedTuple):
    states: Floats  # chains × units
    fields: Floats  # the input to each unit, at beta = 1
    base: Floats  # the fields at beta = 0: one row, a row for each chain, or none if not tempered
    free: Floats  # 0 in the clamped cells of the first layer: one row, one for each chain, or none
    frozen: bool  # the whole first layer is clamped, and nobody needs its fields


BERNOULLI, SPIN, CATEGORICAL, GAUSSIAN = 1, 2, -1, -2  # for two states, the gap between them


class Kinds(NamedTuple):
    """The units of a model that is not all Bernoulli, for which kernels are compiled apart."""

    slots: Floats  # the kind that each slot belongs to; 0 for padding
    units: NDArray[np.int64]  # kind, first slot in its layer, slots
    ends: NDArray[np.int64]  # each layer's range of those, which is empty if it is all Bernoulli

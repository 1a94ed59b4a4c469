"""A DBM's hidden means after one upward pass, and after mean field."""

from typing import Any, NamedTuple

import numpy as np

import harmonium as hm
from harmonium._lab.experiments.library import Model
from harmonium._lab.experiments.tiny import Floats


class Comparison(NamedTuple):
    """The means of each hidden layer, found in two ways, and the bound that each way reaches."""

    upward: list[Floats]
    settled: list[Floats]
    bounds: tuple[float, float]
    passes: int


def comparable(model: Model) -> bool:
    hidden = model.layers[1:]
    binary = all(isinstance(units, hm.Bernoulli) for units in hidden)
    return isinstance(model, hm.DBM) and len(hidden) > 1 and binary


def compared(model: Model, row: Any) -> Comparison:
    # A layer at zero sends nothing down.
    states = [row, *(np.zeros((1, units.n)) for units in model.layers[1:])]
    for layer in range(1, len(states)):
        states[layer] = model.conditional_mean(layer, states)
    means, bounds = hm.mean_field(model, row, start=states[1:])
    upward, settled = ([mean[0] for mean in each] for each in (states[1:], means))
    return Comparison(upward, settled, (bounds[0, 0], bounds[-1, 0]), len(bounds) - 1)

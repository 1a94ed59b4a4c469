"""The kinds of unit that the CPU kernels know."""

from collections.abc import Sequence

import numpy as np

from harmonium._kernels.layout import BERNOULLI, CATEGORICAL, GAUSSIAN, SPIN, Kinds
from harmonium._kernels.products import aligned_zeros
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.categorical import Categorical
from harmonium._units.gaussian import Gaussian
from harmonium._units.spin import Spin

_CODES = {Bernoulli: BERNOULLI, Spin: SPIN, Categorical: CATEGORICAL, Gaussian: GAUSSIAN}


def compiled(layers: Sequence[Units]) -> bool:
    # A subclass may draw in its own way, so the kernels take the exact types only.
    return all(type(block) in _CODES for units in layers for block in units.blocks)


def kinds_of(layers: Sequence[Units], spans: Sequence[slice], pitch: int) -> Kinds | None:
    if all(type(units) is Bernoulli for units in layers):
        return None
    slots, table, ends = aligned_zeros(pitch), [], [0]
    for units, span in zip(layers, spans, strict=True):
        codes = np.array([_CODES[type(site)] for site in units.sites], np.int64)
        slots[span] = codes[units.slots.unit]
        if type(units) is not Bernoulli:
            sizes = np.bincount(units.slots.unit, minlength=units.n)
            table += np.stack([codes, np.cumsum(sizes) - sizes, sizes], 1).tolist()
        ends.append(len(table))
    return Kinds(slots, np.array(table, np.int64).reshape(-1, 3), np.array(ends, np.int64))

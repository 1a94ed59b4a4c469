"""The kinds of unit that the CPU kernels know."""

from collections.abc import Sequence

import numpy as np

from harmonium._backends.cpu.kernels.layout import BERNOULLI, CATEGORICAL, GAUSSIAN, SPIN, Kinds
from harmonium._backends.cpu.kernels.products import aligned_zeros
from harmonium._units.base import Units

_CODES = {"bernoulli": BERNOULLI, "spin": SPIN, "categorical": CATEGORICAL, "gaussian": GAUSSIAN}


def compiled(layers: Sequence[Units]) -> bool:
    return all(block.kernel in _CODES for units in layers for block in units.blocks)


def kinds_of(layers: Sequence[Units], spans: Sequence[slice], pitch: int) -> Kinds | None:
    if all(units.kernel == "bernoulli" for units in layers):
        return None
    slots, table, ends = aligned_zeros(pitch), [], [0]
    for units, span in zip(layers, spans, strict=True):
        codes = np.array([_CODES[str(site.kernel)] for site in units.sites], np.int64)
        slots[span] = codes[units.slots.unit]
        if units.kernel != "bernoulli":
            sizes = np.bincount(units.slots.unit, minlength=units.n)
            table += np.stack([codes, np.cumsum(sizes) - sizes, sizes], 1).tolist()
        ends.append(len(table))
    return Kinds(slots, np.array(table, np.int64).reshape(-1, 3), np.array(ends, np.int64))

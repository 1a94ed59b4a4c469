"""Where each layer lies in a row of states, and its weights as the kernels read them."""

from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.gpu.kernels.products import split
from harmonium._backends.gpu.kernels.sites import ONE_HOT
from harmonium._models.energy import Energy
from harmonium._units.base import Units

TILE = 64  # slots. Layers are padded to whole tiles, and a site must fit in one.
LOWS: dict[str | None, float] = {"bernoulli": 0.0, "spin": -1.0, "categorical": ONE_HOT}
_SPLIT = 1, 1024  # the rows of one program, and their slots in one turn


def covered(layers: Collection[Units]) -> bool:
    """Say whether the kernels know these units."""
    sites = {site for units in layers for site in units.sites}
    return all(site.kernel in LOWS and site.width <= TILE for site in sites)


def padded(size: int, tile: int = TILE) -> int:
    return max(1, -(-size // tile)) * tile


class Sites(NamedTuple):
    """The first slot of each tile of whole sites; and for each slot, its site and its low value."""

    edges: Tensor
    sites: Tensor
    lows: Tensor

    @classmethod
    def of(cls, units: Units, device: torch.device) -> "Sites":
        edges, end = [0], 0
        for site in units.sites:
            if end + site.width > edges[-1] + TILE:
                edges.append(end)
            end += site.width
        lows = np.array([LOWS[site.kernel] for site in units.sites], np.float32)
        arrays = np.array([*edges, end], np.int32), units.slots.unit.astype(np.int32)
        return cls(*(torch.from_numpy(a).to(device) for a in (*arrays, lows[units.slots.unit])))


class Packing:
    """The odd layers lie first and then the even ones, so a layer's neighbours lie side by side.

    Each layer thus has one matrix, with a row for each of its slots, whatever it is coupled to.
    """

    def __init__(self, energy: Energy) -> None:
        self._energy, like, layers = energy, energy.like, range(len(energy.layers))
        self.widths = [padded(size) for size in energy.sizes]
        order = [*layers[1::2], *layers[::2]]
        *starts, self.pitch = accumulate((self.widths[layer] for layer in order), initial=0)
        self.starts = dict(zip(order, starts, strict=True))
        self.sources = [self.neighbours(layer) for layer in layers]
        shapes = [(self.widths[layer], padded(len(self.sources[layer]))) for layer in layers]
        self.weights = [like.new_zeros(shape) for shape in shapes]
        self.halves = [like.new_zeros(n, 2 * span, dtype=torch.float16) for n, span in shapes]
        self.scales = [like.new_ones(n) for n in self.widths]
        # The layers that go site by site: coupled ones, and those whose units differ or are Potts.
        self.scanned = {
            layer: Sites.of(units, like.device)
            for layer, units in enumerate(energy.layers)
            if units.n
            and (energy.coupled(layer, layer) or units.kernel not in ("bernoulli", "spin"))
        }
        self.stale = True

    def span(self, layer: int, origin: int = 0) -> slice:
        """Return the slots of a layer, without its padding."""
        first = self.starts[layer] - origin
        return slice(first, first + self._energy.sizes[layer])

    def neighbours(self, layer: int, without: Collection[int] = ()) -> range:
        """Return the slots of the layers coupled to this one, with their padding."""
        found = [i for i in self.starts if self._energy.coupled(layer, i) and i not in without]
        if not found:
            return range(0)
        return range(self.starts[found[0]], self.starts[found[-1]] + self.widths[found[-1]])

    def block(self, layer: int, other: int) -> Tensor:
        """Return the part of a layer's matrix that holds its couplings to another."""
        columns = self.span(other, self.sources[layer].start)
        return self.weights[layer][: self._energy.sizes[layer], columns]

    def split(self, layer: int) -> None:
        """Bring a layer's float16 parts up to date with its matrix."""
        W = self.weights[layer]
        split[len(W) // _SPLIT[0],](W, self.halves[layer], self.scales[layer], W.shape[1], *_SPLIT)

    def refresh(self) -> None:
        """Follow the couplings if they have changed: in place, as graphs hold these addresses."""
        if not self.stale:
            return
        for (left, right), W in self._energy.weights.items():
            for pair, block in {(right, left): W.T, (left, right): W}.items():
                self.block(*pair).copy_(block)
        for layer in range(len(self.weights)):
            self.split(layer)
        self.stale = False

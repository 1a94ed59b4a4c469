"""The buffers of a set of chains, and the kernel launches that move them."""

from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harmonium._backends.base import Clamp
from harmonium._backends.gpu.kernels.layers import update, weigh
from harmonium._backends.gpu.kernels.sites import scan
from harmonium._backends.gpu.packing import LOWS, TILE, Packing, padded
from harmonium._models.energy import Energy, States

PIECE = 16  # the most sweeps that share a key, and so a graph


class Tiles(NamedTuple):
    """What one program takes."""

    chains: int
    units: int
    depth: int  # float16 states in one turn of a product; of float32 it takes half as many
    warps: int
    stages: int  # of the product, whose loads are under way at once


def tiles_for(chains: int) -> tuple[Tiles, Tiles]:
    """Return the tiles for a whole layer, and for a scan.

    Few chains need small tiles to fill a device; many need large ones, to reuse the weights.
    """
    if chains <= 1024:
        return Tiles(16, 32, 128, 4, 4), Tiles(16, TILE, 64, 4, 5)
    return Tiles(128, 64, 64, 8, 3), Tiles(32, TILE, 64, 8, 3)


class Piece(NamedTuple):
    """Passes over some layers. If ``tempered``: up to `PIECE`, and pass t at ``betas[t + 1]``."""

    layers: tuple[int, ...]
    passes: int = 1
    draws: bool = False  # or else layers take their means
    half: bool = False  # whether it runs on the float16 states
    tempered: bool = False
    weighs: bool = False  # whether each pass first adds the step from ``betas[t]`` to the gains


def _shape(tiles: Tiles, piece: Piece) -> dict[str, int]:
    return {
        "CHAINS": tiles.chains,
        "UNITS": tiles.units,
        "DEPTH": tiles.depth if piece.half else tiles.depth // 2,
        "num_warps": tiles.warps,
        "num_stages": tiles.stages,
    }


class Ensemble:
    """Every tensor here keeps its address, so that a graph of launches stays valid."""

    def __init__(
        self, energy: Energy, packing: Packing, n: int, clamp: Clamp, base: States | None
    ) -> None:
        self._energy, self._packing = energy, packing
        self._tiles, self._scan_tiles = tiles_for(n)
        like, pitch = energy.like, packing.pitch
        rows = padded(n, max(self._tiles.chains, self._scan_tiles.chains))
        self.states = like.new_zeros(rows, pitch)
        self.halves = like.new_zeros(rows if clamp is None else 0, pitch, dtype=torch.float16)
        self.key = like.new_zeros(1, dtype=torch.int64)
        self.betas = like.new_zeros(PIECE + 1, rows)
        columns = 0 if base is None else max(packing.widths) // self._tiles.units
        self.gains = like.new_zeros(columns, rows, dtype=torch.float64)
        self._held: Tensor | None = None
        self._base: Tensor | None = None
        if isinstance(clamp, Tensor) or (clamp and base is not None):  # or else no kernel asks
            self._held = torch.zeros_like(self.states, dtype=torch.int8)
            self._held[:n, packing.span(0)] = clamp
        if base is not None:
            shared = all(len(torch.atleast_2d(field)) == 1 for field in base)
            fields = like.new_zeros(1 if shared else rows, pitch)
            for layer, field in enumerate(base):
                fields[:n, packing.span(layer)] = field
            self._base = fields.expand(rows, pitch)

    def launch(self, piece: Piece) -> None:
        summed, launches = self._energy.summed, count()
        for t in range(piece.passes):
            if piece.weighs:
                for layer in range(len(self._energy.layers)):
                    if layer not in summed:
                        self._weigh(piece, t, layer)
                    elif layer not in piece.layers:
                        self._update(piece, t, layer, 0)
            for layer in piece.layers:
                move = self._scan if layer in self._packing.scanned else self._update
                move(piece, t, layer, next(launches))

    def _field(self, piece: Piece, t: int, layer: int, sources: range) -> dict[str, Any]:
        """Return the arguments that give a layer its tempered field from some of its sources."""
        packing, start = self._packing, self._packing.starts[layer]
        states = self.halves if piece.half else self.states
        skipped = sources.start - packing.sources[layer].start if sources else 0
        base = self._base if piece.tempered else None
        return {
            "source": states[:, sources.start :],
            "target": states[:, start:],
            "pitch": packing.pitch,
            "weights": packing.halves[layer][:, skipped:],
            "scales": packing.scales[layer],
            "span": packing.weights[layer].shape[1],
            "depth": len(sources),
            "bias": self._energy.biases[layer],
            "size": self._energy.sizes[layer],
            "base": None if base is None else base[:, start:],
            "base_pitch": 0 if base is None else base.stride(0),
            "beta": None if base is None else self.betas[t + 1],
        }

    def _move(self, piece: Piece, t: int, layer: int, launch: int) -> dict[str, Any]:
        held = self._held if layer == 0 else None
        return self._field(piece, t, layer, self._packing.sources[layer]) | {
            "held": None if held is None else held[:, self._packing.starts[0] :],
            "key": self.key if piece.draws and layer in piece.layers else None,
            "launch": launch,
        }

    def _grid(self, layer: int) -> tuple[int, int]:
        tiles = self._tiles
        return len(self.states) // tiles.chains, self._packing.widths[layer] // tiles.units

    def _update(self, piece: Piece, t: int, layer: int, launch: int) -> None:
        update[self._grid(layer)](
            **self._move(piece, t, layer, launch),
            before=self.betas[t] if piece.weighs else None,
            gains=self.gains if piece.weighs and layer in self._energy.summed else None,
            low=LOWS[self._energy.layers[layer].kernel],
            WRITE=layer in piece.layers,
            **_shape(self._tiles, piece),
        )

    def _weigh(self, piece: Piece, t: int, layer: int) -> None:
        weigh[self._grid(layer)](
            **self._field(piece, t, layer, self._packing.neighbours(layer, self._energy.summed)),
            before=self.betas[t],
            gains=self.gains,
            **_shape(self._tiles, piece),
        )

    def _scan(self, piece: Piece, t: int, layer: int, launch: int) -> None:
        packing, coupled = self._packing, self._energy.coupled(layer, layer)
        table = packing.scanned[layer]
        tiles = len(table.edges) - 1
        scan[len(self.states) // self._scan_tiles.chains, 1 if coupled else tiles](
            **self._move(piece, t, layer, launch),
            **table._asdict(),
            within=packing.block(layer, layer) if coupled else None,
            tiles=tiles,
            POTTS=any(block.kernel == "categorical" for block in self._energy.layers[layer].blocks),
            **_shape(self._scan_tiles, piece),
        )

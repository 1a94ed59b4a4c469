"""Whole training steps in the kernels. A step costs the host one draw and one replay of a graph."""

from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from triton import cdiv

from harmonium._backends.base import Chains, Engine
from harmonium._backends.cpu.kernels.learning import Rule
from harmonium._backends.gpu.engine import TritonChains, TritonEngine
from harmonium._backends.gpu.kernels.learning import (
    ascend,
    ascend_biases,
    contrast_means,
    take_batch,
)
from harmonium._backends.gpu.launches import Ensemble, Piece
from harmonium._backends.gpu.packing import TILE
from harmonium._backends.gpu.replay import Replays, side_by_side
from harmonium._devices import uploaded
from harmonium._models.energy import Pair

Memory = tuple[Tensor, Tensor]

_STRETCH, _CELLS = 128, 1 << 22  # the most steps in one call, and the most cells in their batches
_ASCENT = {"LEFT": 64, "RIGHT": 64, "CASES": 64, "num_warps": 8, "num_stages": 2}
_ROWS = 16  # of the small tiles that vectors and batches are cut into


class GraphSteps:
    """PCD on ``chains``. It changes the engine, the optimiser's memories and the moments in place.

    A batch has ``size`` rows, whose posterior takes ``iterations`` of mean field unless it
    factorises. ``memories`` has, for each matrix, its own memory and that of the biases. The
    ``offsets`` of centring are the moments themselves, or zeros.
    """

    def __init__(
        self,
        engine: Engine,
        chains: Chains,
        sweeps: int,
        iterations: int,
        size: int,
        memories: Mapping[Pair, tuple[Memory, Memory]],
        masks: Mapping[Pair, Tensor],
        moments: Tensor,
        offsets: Tensor,
    ) -> None:
        assert isinstance(engine, TritonEngine)
        assert isinstance(chains, TritonChains)
        self._energy = energy = engine.energy
        self._packing = packing = engine.packing
        like, slots = energy.like, energy.layers[0].slots
        self._free, self._data = chains.ensemble, Ensemble(energy, packing, size, True, None)
        self._sweeps, self._iterations = sweeps, 0 if energy.factorises else iterations
        self._memories, self._masks = {pair: both[0] for pair, both in memories.items()}, masks
        self._bias_memory = next(iter(memories.values()))[1]
        self._moments, self._offsets, self._drift = moments, offsets, torch.zeros_like(moments)
        self._up, self._down = like.new_zeros(size), like.new_full((len(chains),), 1 / len(chains))
        self._firsts = [*accumulate(energy.sizes, initial=0)]

        places = [packing.starts[layer] + np.arange(n) for layer, n in enumerate(energy.sizes)]
        self._slot_of, self._column_of, self._levels = (
            uploaded(torch.from_numpy(x.astype(np.int32)), like.device)
            for x in (np.concatenate(places), slots.unit, slots.level)
        )
        # Each tile of each matrix has its own place, so that sums have a fixed order.
        tiles = cdiv(max(energy.sizes), min(_ASCENT["LEFT"], _ASCENT["RIGHT"]))
        self._shifts = like.new_zeros(len(energy.couplings), tiles, len(moments))

        columns = energy.layers[0].n
        self.most = max(1, min(_STRETCH, _CELLS // (size * columns)))  # steps in one call
        self._cells = like.new_zeros(self.most, size, columns)
        fields = len(energy.couplings) * len(Rule._fields)
        self._rules = like.new_zeros(self.most, fields, dtype=torch.float64)
        self._position = like.new_zeros(1, dtype=torch.int64)
        self._replays = Replays(like.device)

    def run(
        self,
        cells: NDArray[Any],
        weights: Tensor,
        rules: NDArray[np.float64],
        forgetting: float,
        generator: torch.Generator,
    ) -> None:
        """Take a step for each batch of ``cells``, which hold the units' values and codes.

        A row of ``rules`` has the fields of each matrix's rule, one matrix after another.
        """
        device = self._energy.like.device
        sent = cells.astype(np.float32 if cells.dtype.kind == "f" else np.int8, order="C")
        for target, x in (self._cells, sent), (self._rules, rules):
            target[: len(x)] = uploaded(torch.from_numpy(x), device)
        self._up.copy_(weights)
        self._position.fill_(-1)
        self._free.halves.copy_(self._free.states)
        step = partial(self._step, forgetting)
        with torch.cuda.device_of(self._energy.like):
            self._packing.refresh()
            for _ in cells:
                self._free.key.random_(generator=generator)
                self._replays.run(forgetting, step)

    def _step(self, forgetting: float) -> None:
        energy, device, total = self._energy, self._energy.like.device, len(self._moments)
        side_by_side([self._negative, self._positive], device)
        contrast_means[cdiv(total, _ROWS),](
            **self._phases(),
            slot_of=self._slot_of,
            drift=self._drift,
            moments=self._moments,
            forgetting=forgetting,
            visible=energy.sizes[0],
            total=total,
            UNITS=_ROWS,
            num_warps=8,
        )
        side_by_side([partial(self._ascend, *pair) for pair in enumerate(energy.couplings)], device)
        layers = range(len(energy.layers))
        jobs = self._packing.split, self._ascend_biases
        side_by_side([partial(job, layer) for job in jobs for layer in layers], device)

    def _negative(self) -> None:
        free = self._free
        free.launch(Piece(self._energy.order, self._sweeps, draws=True, half=True))
        free.states.copy_(free.halves)
        free.launch(Piece(self._energy.summed))

    def _positive(self) -> None:
        energy, data, packing, size = self._energy, self._data, self._packing, len(self._up)
        self._position.add_(1)
        take_batch[cdiv(size, _ROWS), packing.widths[0] // TILE](
            cells=self._cells,
            position=self._position,
            size=size,
            columns=energy.layers[0].n,
            column_of=self._column_of,
            levels=self._levels,
            width=energy.sizes[0],
            target=data.states[:, packing.starts[0] :],
            pitch=packing.pitch,
            key=self._free.key,
            CHAINS=_ROWS,
            UNITS=TILE,
        )
        if self._iterations:
            for layer in energy.hidden:
                data.states[:, packing.span(layer)] = self._moments.split(energy.sizes)[layer]
            data.launch(Piece(tuple(filter(None, energy.order)), self._iterations))
        data.launch(Piece(tuple(filter(None, energy.summed))))

    def _phases(self) -> dict[str, Any]:
        return {
            "data": self._data.states,
            "up": self._up,
            "size": len(self._up),
            "free": self._free.states,
            "down": self._down,
            "chains": len(self._down),
            "pitch": self._packing.pitch,
        }

    def _rule(self, number: int) -> dict[str, Any]:
        return {
            "rules": self._rules[:, number * len(Rule._fields) :],
            "rule_pitch": self._rules.stride(0),
            "position": self._position,
            "drift": self._drift,
            "total": len(self._drift),
        }

    def _ascend(self, number: int, pair: Pair) -> None:
        (left, right), packing, W = pair, self._packing, self._energy.weights[pair]
        left_rows, right_rows = packing.block(left, right), packing.block(right, left)
        ascend[cdiv(W.shape[0], _ASCENT["LEFT"]), cdiv(W.shape[1], _ASCENT["RIGHT"])](
            **self._phases(),
            **self._rule(number),
            offsets=self._offsets,
            shifts=self._shifts[number],
            weights=W,
            velocity=self._memories[pair][0],
            square=self._memories[pair][1],
            mask=self._masks.get(pair),
            height=W.shape[0],
            width=W.shape[1],
            left=self._firsts[left],
            right=self._firsts[right],
            left_slot=packing.starts[left],
            right_slot=packing.starts[right],
            left_rows=left_rows,
            left_span=left_rows.stride(0),
            right_rows=None if left == right else right_rows,
            right_span=right_rows.stride(0),
            **_ASCENT,
        )

    def _ascend_biases(self, layer: int) -> None:
        width = self._energy.sizes[layer]
        ascend_biases[cdiv(width, TILE),](
            **self._rule(0),  # rules differ only in their penalties
            bias=self._energy.biases[layer],
            first=self._firsts[layer],
            width=width,
            velocity=self._bias_memory[0],
            square=self._bias_memory[1],
            shifts=self._shifts,
            count=len(self._shifts.flatten(0, 1)),
            UNITS=TILE,
        )

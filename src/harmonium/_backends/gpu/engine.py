"""Chains run in the kernels. Outside `GraphSteps`, gradient and update stay with PyTorch."""

from dataclasses import replace
from functools import partial

import torch
import triton
from torch import Tensor

from harmonium._backends.base import Centre, Chains, Clamp, Engine
from harmonium._backends.cpu.kernels.learning import Rule
from harmonium._backends.gpu.launches import PIECE, Ensemble, Piece
from harmonium._backends.gpu.packing import Packing, covered
from harmonium._backends.gpu.replay import Replays
from harmonium._backends.reference import TorchChains, TorchEngine
from harmonium._errors import refusal, say
from harmonium._models.energy import Energy, Pair, States


def triton_engine(energy: Energy) -> Engine:
    """Return the kernels' engine, or PyTorch's for units that they do not know."""
    if not (energy.like.is_cuda or triton.knobs.runtime.interpret):
        raise refusal(
            say("{backend='triton'} runs on a CUDA device, not on '{}'.", energy.like.device.type),
            say("Give {device='cuda'}, or use {backend='auto'}."),
        )
    return (
        TritonEngine(energy) if covered(energy.layers) and energy.is_dense else TorchEngine(energy)
    )


class TritonEngine(TorchEngine):
    name = "triton"

    def __init__(self, energy: Energy) -> None:
        energy = energy.to(torch.float32)
        super().__init__(replace(energy, biases=tuple(b.contiguous() for b in energy.biases)))
        self.packing = Packing(self.energy)

    def reload(self) -> None:
        self.packing.stale = True

    def chains(self, states: States, clamp: Clamp = None, base: States | None = None) -> Chains:
        return TritonChains(self.energy, self.packing, states, clamp, base)

    def ascend(
        self,
        pair: Pair,
        gradient: Tensor,
        memory: tuple[Tensor, Tensor],
        mask: Tensor | None,
        centres: tuple[Centre, Centre],
        rule: Rule,
    ) -> tuple[Tensor, Tensor]:
        self.reload()
        return super().ascend(pair, gradient, memory, mask, centres, rule)


class TritonChains(TorchChains):
    def __init__(
        self, energy: Energy, packing: Packing, states: States, clamp: Clamp, base: States | None
    ) -> None:
        n = len(states[0])
        super().__init__(energy, [x[:0] for x in states], clamp, base)
        self._packing, self._replays = packing, Replays(energy.like.device)
        self.ensemble = Ensemble(energy, packing, n, clamp, self._base)
        self._states = [self.ensemble.states[:n, packing.span(i)] for i in range(len(states))]
        # The kernels sum out binary layers only.
        self._weighs = not any(layer in packing.scanned for layer in energy.summed)
        self.load(states)

    def _free(self, layers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(layer for layer in layers if layer or self._clamp is not True)

    def _run(self, piece: Piece) -> None:
        if not piece.layers and not piece.weighs:  # PyTorch warns of an empty graph
            return
        with torch.cuda.device_of(self._energy.like):  # Triton launches on the current device
            self._packing.refresh()
            self._replays.run(piece, partial(self.ensemble.launch, piece))

    def _sweeps(
        self, count: int, generator: torch.Generator, betas: Tensor | None, weighs: bool
    ) -> None:
        """Sweep at each of ``betas[1:]``, whose rows hold one value or one for each chain."""
        ensemble, order = self.ensemble, self._free(self._energy.order)

        def run(first: int, last: int, half: bool) -> None:
            for done in range(first, last, PIECE):
                passes = min(PIECE, last - done)
                # A graph has its launch numbers built in, so it is the key that renews its draws.
                ensemble.key.random_(generator=generator)
                if betas is not None:
                    ensemble.betas[: passes + 1, : len(self)] = betas[done : done + passes + 1]
                self._run(Piece(order, passes, True, half, betas is not None, weighs))

        # Only drawn states are exact in float16. Starts and clamps may be fractions, and to look
        # would be to wait for the device.
        if self._clamp is not None or count < 2:
            run(0, count, False)
        else:
            run(0, 1, False)
            ensemble.halves.copy_(ensemble.states)
            run(1, count, True)
            ensemble.states.copy_(ensemble.halves)

    def _gains(self) -> Tensor:
        """Take out the log weights that the kernels have added."""
        total = self.ensemble.gains.sum(0)[: len(self)]
        self.ensemble.gains.zero_()
        return total

    def sweep(
        self,
        count: int,
        generator: torch.Generator,
        beta: Tensor | None = None,
        *,
        means: bool = False,
    ) -> None:
        betas = None
        if beta is not None and self._base is not None:
            betas = self._here(beta).expand(count + 1, len(self))
        self._sweeps(count, generator, betas, False)
        if means:
            self.relax(0)

    def relax(self, iterations: int) -> None:
        for done in range(0, iterations, PIECE):
            self._run(Piece(self._free(self._energy.order), min(PIECE, iterations - done)))
        self._run(Piece(self._free(self._energy.summed)))

    def log_ratio(self, beta: Tensor, other: Tensor) -> Tensor:
        if not self._weighs:
            return super().log_ratio(beta, other)
        for row, values in enumerate((beta, other)):
            self.ensemble.betas[row, : len(self)] = self._here(values)
        self._run(Piece((), tempered=True, weighs=True))
        return self._gains()

    def anneal(self, schedule: Tensor, generator: torch.Generator) -> Tensor:
        if not self._weighs:
            return super().anneal(schedule, generator)
        self._sweeps(len(schedule) - 1, generator, self._here(schedule)[:, None], True)
        return self._gains()

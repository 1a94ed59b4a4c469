"""The Numba backend. It computes in float32, and sums log weights in float64.

Its hot paths touch large arrays through NumPy only: PyTorch would wake a second pool of threads.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.base import Centre, Chains, Clamp, Engine, Phase
from harmonium._backends.cpu.codes import kinds_of
from harmonium._backends.cpu.kernels import chains as kernels
from harmonium._backends.cpu.kernels import learning
from harmonium._backends.cpu.kernels.bits import sweep_bits
from harmonium._backends.cpu.kernels.blocks import exchange
from harmonium._backends.cpu.kernels.layout import PADDING_BIAS, Ensemble, Graph, Kinds
from harmonium._backends.cpu.kernels.learning import BLOCK, Rule, Side
from harmonium._backends.cpu.kernels.packing import pack
from harmonium._backends.cpu.kernels.products import Floats, aligned_zeros, padded
from harmonium._backends.cpu.kernels.rounded import bits_for, pack_rounded
from harmonium._backends.cpu.kernels.threads import share
from harmonium._models.energy import Energy, Pair, States

REFRESH = 256  # sweeps after which fields, which are only ever added to, are computed afresh
_NOTHING = np.empty((0, 0), np.float32)
_UNWEIGHTED = np.empty(0)


def _floats(values: Tensor) -> Floats:
    return np.ascontiguousarray(values.numpy(), np.float32)


def _blocks(rows: int) -> int:
    return -(-rows // BLOCK)


class NumbaEngine(Engine):
    name = "numba"

    def __init__(self, energy: Energy) -> None:
        super().__init__(energy.to(torch.float32))
        sizes = energy.sizes
        self.widths = [padded(size) for size in sizes]
        self._starts = [0, *accumulate(self.widths)]
        self.spans = [slice(at, at + size) for at, size in zip(self._starts, sizes, strict=False)]
        self.pitch, self._units = self._starts[-1], np.r_[tuple(self.spans)]
        self._biases = [bias.numpy() for bias in self.energy.biases]
        directed = sorted({*energy.couplings, *((right, left) for left, right in energy.couplings)})
        ends = [0, *accumulate(sizes[source] * self.widths[target] for source, target in directed)]
        self._origins = dict(zip(directed, ends, strict=False))
        layers = [
            (
                self._starts[i],
                self.widths[i],
                size,
                i in energy.summed,
                self._origins.get((i, i), -1),
            )
            for i, size in enumerate(sizes)
        ]
        links = [(*link, at, 0) for link, at in self._origins.items()]
        self.graph = Graph(
            layers=np.array(layers, np.int64),
            links=np.array(links, np.int64).reshape(-1, 4),
            order=np.array(energy.order, np.int64),
            weights=aligned_zeros(ends[-1]),
            bias=aligned_zeros(self.pitch),
        )
        self.graph.bias[:] = PADDING_BIAS
        self.kinds = kinds_of(energy.layers, self.spans, self.pitch)
        # At a typical share of flips.
        self.sweep_work = (2 if self.kinds is None else 6) * self.pitch + ends[-1] / 50
        self.version = 0  # counts the changes of the parameters
        self._links = {link: row for row, link in enumerate(self._origins)}
        self._gradients: dict[Pair, Floats] = {}
        self._rounded: tuple[Pair, int, Floats] = (0, 0), -1, _NOTHING
        self.reload()

    def reload(self) -> None:
        for pair in self.energy.couplings:
            self._repack(pair)
        self.graph.bias[self._units] = np.concatenate(self._biases)
        self.version += 1

    def shift_biases(self, change: Tensor) -> None:
        self.graph.bias[self._units] += change.numpy()
        for span, bias in zip(self.spans, self._biases, strict=True):
            bias[:] = self.graph.bias[span]
        self.version += 1

    def _share_rows(self, pair: Pair, task: Callable[[int, int], None], passes: float) -> None:
        height, width = self.energy.couplings[pair].values.shape
        share(task, _blocks(height), passes * height * width / 16)

    def _repack(self, pair: Pair, update: Callable[[int, int], None] | None = None) -> None:
        """Pack a matrix. Each thread may first give its rows an ``update``."""
        (left, right), W, peaks = pair, self.energy.couplings[pair].values.numpy(), []
        origins = self._origins[pair], self._origins[right, left] if left != right else -1
        place, widths = (self.graph.weights, *origins), (self.widths[left], self.widths[right])
        bits = self._bits(pair)

        def task(first: int, last: int) -> None:
            if update is not None:
                update(first, last)
            if bits:
                peaks.append(pack_rounded(W, first, last, *place, bits))
            else:
                peaks.append(pack(W, first, last, *place, *widths))

        self._share_rows(pair, task, 12 if update is None else 100)
        suited = 0 if left == right else bits_for(len(W), W.shape[1], max(peaks, default=0.0))
        if suited != bits:
            self.graph.links[[self._links[pair], self._links[right, left]], 3] = suited
            self._repack(pair)

    def _bits(self, pair: Pair) -> int:
        return int(self.graph.links[self._links[pair], 3])

    def as_run(self, pair: Pair) -> Floats:
        """Return a matrix as the chains see it, or an empty one if the model has none."""
        if pair not in self.energy.couplings:
            return _NOTHING
        W = self.energy.couplings[pair].values.numpy()
        if not (bits := self._bits(pair)):
            return W
        if self._rounded[:2] != (pair, self.version):
            self._rounded = pair, self.version, np.rint(W * 2**bits) / 2**bits
        return self._rounded[2]

    def rounding(self, states: States, clamp: Clamp) -> Tensor | float:
        """Return what the true couplings add to the log weight that the rounded ones give."""
        if not self.graph.links[:, 3].any():
            return 0.0
        true = self.energy.to(torch.float64)
        rounded = {
            pair: (W * 2**bits).round() / 2**bits if (bits := self._bits(pair)) else W
            for pair, W in true.weights.items()
        }
        x, held = [x.double() for x in states], None if clamp is None else torch.as_tensor(clamp)
        run = Energy.of(true.layers, true.biases, rounded)
        return true.log_weight(x, true.summed, held) - run.log_weight(x, true.summed, held)

    def chains(self, states: States, clamp: Clamp = None, base: States | None = None) -> Chains:
        return NumbaChains(self, states, clamp, base)

    def means(self, phase: Phase) -> Tensor:
        sums = np.empty(self.pitch, np.float32)
        learning.unit_sums(sums, _buffer(phase), _floats(phase.weights))
        return torch.from_numpy(sums[self._units])

    def contrast(self, positive: Phase, negative: Phase) -> dict[Pair, Tensor]:
        phases = (
            (_buffer(positive), _floats(positive.weights)),
            (_buffer(negative), -_floats(negative.weights)),
        )
        return {pair: self._pair_sums(pair, phases) for pair in self.energy.couplings}

    def _pair_sums(self, pair: Pair, phases: tuple[tuple[Floats, Floats], ...]) -> Tensor:
        (left, right), (height, width) = pair, self.energy.couplings[pair].values.shape
        if pair not in self._gradients:
            self._gradients[pair] = aligned_zeros(height, self.widths[right])
        out, starts = self._gradients[pair], (self._starts[left], self._starts[right])
        cases = sum(len(weights) for _, weights in phases)
        self._share_rows(
            pair, lambda a, b: learning.pair_sums(out, a, b, *starts, phases), cases / 2
        )
        return torch.from_numpy(out[:, :width])

    def ascend(
        self,
        pair: Pair,
        gradient: Tensor,
        memory: tuple[Tensor, Tensor],
        mask: Tensor | None,
        centres: tuple[Centre, Centre],
        rule: Rule,
    ) -> tuple[Tensor, Tensor]:
        W = self.energy.couplings[pair].values.numpy()
        height, width = W.shape
        g = self._gradients.get(pair)
        if g is None or g.ctypes.data != gradient.data_ptr():
            g = np.pad(_floats(gradient), ((0, 0), (0, self.widths[pair[1]] - width)))
        shapes = (1, height), (_blocks(height), g.shape[1])
        left, right = (
            Side(centre.offset.numpy(), centre.gradient.numpy(), np.zeros(shape, np.float32))
            for centre, shape in zip(centres, shapes, strict=True)
        )
        rest = memory[0].numpy(), memory[1].numpy(), _NOTHING if mask is None else mask.numpy()
        self._repack(pair, lambda a, b: learning.ascend(W, a, b, g, *rest, left, right, rule))
        self.version += 1
        return torch.from_numpy(left.shift[0]), torch.from_numpy(right.shift.sum(0)[:width])


def _buffer(phase: Phase) -> Floats:
    assert isinstance(phase.chains, NumbaChains)
    return phase.chains.ensemble.states


class NumbaChains(Chains):
    def __init__(
        self, engine: NumbaEngine, states: States, clamp: Clamp, base: States | None
    ) -> None:
        self._engine, self._clamp = engine, clamp
        count, fields, free = len(states[0]), _NOTHING, _NOTHING
        if base is not None:
            fields = aligned_zeros(
                max(len(torch.atleast_2d(field)) for field in base), engine.pitch
            )
            fields[:] = PADDING_BIAS
            for span, field in zip(engine.spans, base, strict=True):
                fields[:, span] = field.numpy()
        frozen = clamp is True and base is None
        if clamp is not None and not frozen:
            held = np.atleast_2d(np.asarray(clamp))
            free = aligned_zeros(len(held), engine.widths[0])
            free[:, engine.spans[0]] = ~held
        buffers = (aligned_zeros(count, engine.pitch) for _ in range(2))
        self.ensemble = Ensemble(next(buffers), next(buffers), fields, free, frozen)
        self._ones = np.ones(count, np.float32)
        self._version = self._age = -1
        self.load(states)

    def __len__(self) -> int:
        return len(self._ones)

    @property
    def states(self) -> list[Tensor]:
        return [
            torch.from_numpy(self.ensemble.states[:, span].copy()) for span in self._engine.spans
        ]

    def load(self, states: Sequence[Tensor | None]) -> None:
        for span, x in zip(self._engine.spans, states, strict=True):
            if x is not None:
                self.ensemble.states[:, span] = x.numpy()
        self._version = -1

    def _run(
        self, kernel: Callable[..., None] | None, *rest: object, sweeps: int, means: bool = False
    ) -> None:
        """Run a kernel on fresh fields; ``sweeps`` says how far it moves the chains."""
        graph, chains, kinds = self._engine.graph, self.ensemble, self._engine.kinds
        stale = self._version != self._engine.version or self._age >= REFRESH

        def task(first: int, last: int) -> None:
            if stale:
                kernels.refresh(graph, chains, first, last, sweeps > 0 or means)
            if kernel is not None:
                kernel(graph, chains, kinds, first, last, *rest)
            if means:
                kernels.take_means(graph, chains, kinds, first, last)

        share(task, len(self), len(self) * self._engine.sweep_work * (sweeps + stale + 0.3))
        self._age = sweeps + (0 if stale else self._age)
        self._version = -1 if means else self._engine.version

    def _sweep(self, graph: Graph, chains: Ensemble, kinds: Kinds | None, *rest: Any) -> None:
        rounded = len(graph.links) and graph.links[:, 3].all()  # or else it need not be compiled
        suits = rounded and kinds is None and self._clamp is None
        if not (suits and sweep_bits(graph, chains, *rest)):
            kernels.sweep(graph, chains, kinds, *rest)

    def _follow(
        self, schedule: Floats, scale: Floats, generator: torch.Generator, weigh: bool, means: bool
    ) -> Tensor:
        log_weights, count = np.zeros(len(self)) if weigh else _UNWEIGHTED, len(schedule) - 1
        for start in range(0, max(count, 1), REFRESH):
            piece = schedule[start : start + REFRESH + 1]
            key = int(torch.randint(1 << 62, (), generator=generator))
            last = start + REFRESH >= count
            rest = key, piece, scale, log_weights
            self._run(self._sweep, *rest, sweeps=len(piece) - 1, means=means and last)
        return torch.from_numpy(log_weights)

    def sweep(
        self,
        count: int,
        generator: torch.Generator,
        beta: Tensor | None = None,
        *,
        means: bool = False,
    ) -> None:
        scale = self._ones if beta is None else self._ones * _floats(beta)
        self._follow(np.ones(count + 1, np.float32), scale, generator, False, means)

    def anneal(self, schedule: Tensor, generator: torch.Generator) -> Tensor:
        # One more importance step, between the rounded model and the true one, keeps AIS unbiased.
        before = self._engine.rounding(self.states, self._clamp) if schedule[0] == 1 else 0.0
        gain = self._follow(_floats(schedule), self._ones, generator, True, False)
        after = self._engine.rounding(self.states, self._clamp) if schedule[-1] == 1 else 0.0
        return gain + after - before

    def exchange(self, generator: torch.Generator, beta: Tensor | None) -> bool:
        engine, energy = self._engine, self._engine.energy
        if any(energy.layers[layer].kernel != "bernoulli" for layer in {1} & {*energy.summed}):
            return False
        key = int(torch.randint(1 << 62, (), generator=generator))
        betas = self._ones if beta is None else self._ones * _floats(beta)
        matrices = engine.as_run((0, 1)), engine.as_run((0, 0))
        self._run(exchange, key, betas, energy.blocks, *matrices, sweeps=4)
        return True

    def relax(self, iterations: int) -> None:
        self._run(kernels.relax if iterations else None, iterations, sweeps=iterations, means=True)

    def log_ratio(self, beta: Tensor, other: Tensor) -> Tensor:
        out, betas = np.empty(len(self)), [self._ones * _floats(value) for value in (beta, other)]
        self._run(kernels.log_ratios, *betas, out, sweeps=0)
        return torch.from_numpy(out)

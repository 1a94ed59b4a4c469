"""One machine in training: its parameters, chains, optimiser and position."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._backends.choice import engine_for
from harmonium._backends.cpu.steps import FusedSteps, fuses
from harmonium._devices import wide
from harmonium._distributed.pool import Pool
from harmonium._distributed.streams import resume_stream, stream_of
from harmonium._errors import mention, refusal, require_memory, term
from harmonium._inference.mean_field import posterior
from harmonium._models.energy import Energy, Pair
from harmonium._models.machine import Machine
from harmonium._models.stored import Tensors, prefixed, under
from harmonium._sampling.starts import filled
from harmonium._training.balance import FAR, LEAST_WORK, Balance
from harmonium._training.data import TrainingData
from harmonium._training.initialisation import initialised
from harmonium._training.methods.base import Context, Gradient
from harmonium._training.optimiser import Optimiser, allowed
from harmonium._training.settings import Settings
from harmonium._training.strata import Strata

if TYPE_CHECKING:
    from harmonium._backends.gpu.steps import GraphSteps

# Changes a gradient in place, so that a step keeps some parameters equal.
Tie = Callable[[Gradient], None]

_EARLY, _LATE = (1, 2, 4, 8), (8, 4, 2, 1)  # verdicts after the start; before the end
_FORGETTING = 0.01  # of the hidden units' running means, in each step


def _check_shared(name: str, count: int, ranks: int) -> None:
    if count < ranks:
        raise refusal(term(name) + f" must be at least the number of ranks, {ranks}, not {count}.")


class Trainer:
    """Among several ranks, each has the same parameters, and a share of the rows and chains."""

    def __init__(
        self, model: Machine, data: TrainingData, settings: Settings, seed: int, tie: Tie | None
    ) -> None:
        like, sizes = model.like, [units.width for units in model.layers]
        self._ranks = ranks = data.rows.ranks
        _check_shared("batch_size", settings.batch_size, ranks.size)
        chains = (
            min(settings.batch_size, len(data.rows)) + settings.method.replicas()
        ) // ranks.size
        cells = 11 * sum(values.numel() for values in model.parameters())
        cells += 6 * chains * sum(size + 16 for size in sizes)  # the kernels pad each layer
        remedy = "Use fewer units, fewer chains or a smaller batch."
        require_memory(like.element_size() * cells, "Training " + mention(model), remedy)

        self.step, self._data, self._seed, self._tie = 0, data, seed, tie
        self._generator = generator = torch.Generator(like.device).manual_seed(seed)
        mean = data.mean(like, generator)
        mean = mean.where(~mean.isnan(), model.as_energy().at_rest()[0])
        energy = initialised(model, mean, len(data.rows), generator)
        if tie is not None:
            biases = torch.cat(energy.biases)
            tie(Gradient(biases, energy.weights, biases))
            energy = replace(energy, biases=biases.split(sizes))
        self._engine = engine_for(energy, settings.backend)
        self.backend, like = self._engine.name, self.energy.like

        probe = data.some(min(256, len(data.rows)), like, generator)
        hidden = posterior(energy.to(torch.float64), wide(probe), model.known_moments())[1:]
        self.moments = torch.cat([mean.to(like), *(h.mean(0).to(like) for h in hidden)])
        self._batches = data.batches(settings.batch_size, seed, like)
        self.settings = settings
        self._optimiser = Optimiser(self._engine, model.masks(), settings)
        self._pool = Pool(ranks) if ranks.size > 1 else None
        if ranks.size > 1:
            # Two kinds of processor need not draw or round alike.
            ranks.align([*self.energy.biases, *self.energy.weights.values(), self.moments])
            self._engine.reload()
            generator.manual_seed(ranks.own_seed(seed, 0))

        def some(n: int) -> Tensor:
            return data.some(n, like, generator)

        def share(chains: int) -> slice:
            _check_shared("chains", chains, ranks.size)
            return ranks.share(chains)

        context = Context(self._engine, self.moments, generator, some, share)
        self._objective = settings.method.objective(context)
        self._fused = self._fusion(model.masks())

    def _fusion(self, masks: Mapping[Pair, Tensor]) -> "FusedSteps | GraphSteps | None":
        plain, optimiser, engine = self._objective.persistent(), self._optimiser, self._engine
        if plain is None:
            return None
        if self._tie or self._pool or self._data.lifts or self._data.rows.has_missing:
            return None
        (chains, sweeps, iterations), size = plain, self._batches.size
        centring = self.moments, optimiser.offsets(self.moments)
        if engine.name == "triton" and self.energy.couplings and all(self.energy.sizes):
            from harmonium._backends.gpu.steps import GraphSteps

            memories = {pair: optimiser.memories(pair) for pair in self.energy.couplings}
            state = memories, allowed(engine, masks), *centring
            return GraphSteps(engine, chains, sweeps, iterations, size, *state)
        if masks or not fuses(engine, sweeps):
            return None
        return FusedSteps(engine, chains, sweeps, size, optimiser.memories((0, 1)), *centring)

    @property
    def engine(self) -> Engine:
        return self._engine

    @property
    def energy(self) -> Energy:
        return self._engine.energy

    def advance(
        self, signals: Callable[[], Sequence[bool]] = tuple, most: int = 1
    ) -> Sequence[bool]:
        """Take from one to ``most`` steps, and return which ``signals`` any rank has raised."""
        if self._fused is not None and self._objective.strata is None:
            take = self._batches.cells if self.backend == "triton" else self._batches.stretch
            batches: Any
            batches, weights = take(self.step, min(most, self._fused.most))
            count, pairs = len(batches), self.energy.couplings
            rules = np.hstack([self._optimiser.rules(self.step, count, pair) for pair in pairs])
            self._fused.run(batches, weights, rules, _FORGETTING, self._generator)
            self.step += count
            return signals()
        v, weights = self._batches.at(self.step, draw=True)
        v = self._data.lifted(v, self._generator)
        if self._data.rows.has_missing and not self._data.filled:  # stochastic EM
            v = filled(self._engine, v, self.moments.split(self.energy.sizes), self._generator)
        gradient = self._objective.gradient(v, weights)
        raised = signals()
        if self._pool is not None:
            parts = *gradient.couplings.values(), gradient.biases, gradient.means
            raised = self._pool.add_up([*parts, *self._objective.tallies()], raised)
        if self._tie is not None:
            self._tie(gradient)
        hidden = slice(self.energy.sizes[0], None)
        self.moments[hidden].lerp_(gradient.means[hidden], _FORGETTING)
        self._optimiser.step(self.step, gradient, self.moments)
        self.step += 1
        return raised

    def plan(self, **changes: Any) -> None:
        """Change the number of steps over which the schedule is spread, or the penalties."""
        self.settings = self._optimiser.settings = replace(self.settings, **changes)

    def use(self, data: TrainingData) -> None:
        """Take the batches from the same rows with other weights."""
        self._batches = data.batches(self.settings.batch_size, self._seed, self.energy.like)

    def balance(self, generator: torch.Generator, engine: Engine | None = None) -> Balance | None:
        """Return a way to balance the modes, if the method does and the run is long enough."""
        method = self.settings.method
        work = method.sweeps * (self.settings.steps if engine is None else self.step)
        if not (
            method.balances and work >= LEAST_WORK and any(map(len, self.energy.weights.values()))
        ):
            return None
        moments = self.moments.split(self.energy.sizes)
        return Balance(
            engine or self._engine, self._optimiser.masks, self._data, moments, work, generator
        )

    def _generator_apart(self) -> torch.Generator:
        return torch.Generator(self.energy.like.device).manual_seed(self._seed + 2 + self.step)

    def rebalance(self, verdicts: int, left: int) -> None:
        """At some verdicts, correct gross errors in the shares while the run can absorb that."""
        frozen = self._objective.strata is not None
        due = frozen or verdicts in _EARLY or left in _LATE
        if not due or (balance := self.balance(self._generator_apart())) is None:
            return
        modes, gap = self._ranks.first(balance.correct())
        self._ranks.align([*self.energy.biases, *self.energy.weights.values()])
        self._engine.reload()
        if gap > FAR or (frozen and len(modes) > 1):
            self._objective.stratify(Strata.of(modes))

    def settle(self, machine: Machine) -> None:
        """Give a machine that was trained here its modes' shares, and its equilibrium to carry."""
        engine = engine_for(machine.as_energy().to(self.energy.like.dtype, copy=True), self.backend)
        if (balance := self.balance(self._generator_apart(), engine)) is None:
            return
        found = self._ranks.first(balance.settle())
        self._ranks.align([*engine.energy.biases, *engine.energy.weights.values()])
        machine.adopt(engine.energy, torch.cat(machine.known_moments() or ()))
        machine.carry(found)

    def slow_down(self, times: int) -> None:
        """Go on without momentum, and with the learning rate halved so many times, if any."""
        self._optimiser.slowdowns = times

    def rejects(self) -> bool:
        """Return whether the method, on any rank, wants its latest steps taken back."""
        return any(self._ranks.gathered(self._objective.rejects()))

    def publish(self) -> None:
        self._objective.publish()

    def _tensors(self) -> Tensors:
        tensors = {f"bias/{layer}": bias for layer, bias in enumerate(self.energy.biases)}
        tensors |= {f"weight/{i}_{j}": W for (i, j), W in self.energy.weights.items()}
        return tensors | self._optimiser.tensors() | {"moments": self.moments}

    def saved(self) -> Tensors:
        position = {"step": torch.tensor(self.step)} | stream_of(self._generator, self._ranks)
        by_chain, common = self._objective.saved()
        method = {name: self._ranks.joined(x) for name, x in by_chain.items()} | common
        return self._tensors() | position | prefixed("method", method)

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for name, target in self._tensors().items():
            target.copy_(saved[name])
        self._engine.reload()
        self._objective.restore(under("method", saved))
        self.step = int(saved["step"])
        resume_stream(self._generator, saved, self._ranks, self._seed, self.step)

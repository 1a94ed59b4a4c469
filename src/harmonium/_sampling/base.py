"""The sampler protocol, which serves `sample`, PCD, AIS and imputation alike.

A sampler is immutable settings. All that changes or is learnt in a run lies in its `State`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harmonium._backends.base import Clamp, Engine, Phase
from harmonium._models.energy import Energy, States
from harmonium._models.mixture import Mixture
from harmonium._registry import Storable


class Target(NamedTuple):
    """What chains are to sample."""

    engine: Engine
    clamp: Clamp
    base: Callable[[], States]  # gives the fields at beta = 0, to a sampler that needs them


class Saved(NamedTuple):
    """All that is carried from one step to the next."""

    by_chain: dict[str, Tensor]  # with as many rows for each chain, chain after chain
    common: dict[str, Tensor]


class State:
    """Running chains. With a ``base``, they can run at other temperatures."""

    rows: Tensor | None = None  # of data, from which a move may make its proposals
    modes: Mixture | None = None  # likewise

    def __init__(
        self, engine: Engine, states: States, clamp: Clamp, base: States | None = None
    ) -> None:
        self.engine, self.clamp, self.base = engine, clamp, base
        self.chains = engine.chains(states, clamp, base)

    def rebase(self, base: States) -> None:
        self.base, self.chains = base, self.engine.chains(self.chains.states, self.clamp, base)

    def energy(self, beta: Tensor | None) -> Energy:
        """Return the energy that each chain has at its ``beta``."""
        energy = self.engine.energy
        if beta is None or self.base is None:
            return energy
        return energy.tempered([field.to(energy.like) for field in self.base], beta.to(energy.like))

    @property
    def states(self) -> list[Tensor]:
        """The draws from the model: a row for each chain that was started."""
        return self.chains.states

    @property
    def renewed(self) -> float:
        """The share of chains of which the sampler has no reason to think they hold their start."""
        return 1.0

    def phase(self, weight: float = 1.0) -> Phase:
        """Return the chains, with weights that sum to ``weight``."""
        count = len(self.chains)
        return Phase(self.chains, self.engine.energy.like.new_full((count,), weight / count))

    def adapt(self, target: Target) -> None:
        """Follow a model in training. Between two such calls, the sampler is exact."""

    def tallies(self, weight: float) -> Sequence[Tensor]:
        """Return what `adapt` goes by, scaled by the share of all chains that these are."""
        return ()

    def publish(self) -> None:
        """Make the diagnostics readable. That waits for a GPU."""

    def saved(self) -> Saved:
        return Saved({f"layer{layer}": x for layer, x in enumerate(self.chains.states)}, {})

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        """Take back both parts of what `saved` gave."""
        energy = self.engine.energy
        layers = range(len(energy.layers))
        self.chains.load([saved[f"layer{layer}"].to(energy.like.device) for layer in layers])


@dataclass(frozen=True)
class Sampler(Storable, ABC):
    """The settings of a way to draw from a model."""

    @property
    def title(self) -> str:
        """What messages call it."""
        return repr(self)

    @property
    def needs_rows(self) -> bool:
        """Whether it needs `State.rows`, which only training has."""
        return False

    def replicas(self, tuning: Any = None) -> int:
        """Return how many chains run for each one that is reported."""
        return 1

    def tune(self, pilot: Callable[[Any], State], generator: torch.Generator) -> Any:
        """Return a tuning for `init`, from the chains that ``pilot`` starts with a given one."""
        return None

    def init(self, target: Target, states: States, tuning: Any = None) -> State:
        """Start a chain at each row of ``states``."""
        return State(target.engine, states, target.clamp)

    @abstractmethod
    def step(
        self, state: State, sweeps: int, generator: torch.Generator, *, means: bool = False
    ) -> None:
        """Advance the chains. ``means`` is as in `Chains.sweep`."""


@dataclass(frozen=True)
class Move(Sampler):
    """A sampler that leaves each chain's distribution unchanged, at any temperature and clamp."""

    @abstractmethod
    def move(
        self, state: State, sweeps: int, generator: torch.Generator, beta: Tensor | None
    ) -> None:
        """Do as much as goes with so many sweeps, each chain at its own ``beta``.

        The summed layers may be stale, so they must be redrawn before they are used.
        """

    def step(
        self,
        state: State,
        sweeps: int,
        generator: torch.Generator,
        *,
        means: bool = False,
        beta: Tensor | None = None,
    ) -> None:
        self.move(state, sweeps, generator, beta)
        if means:
            state.chains.relax(0)

    def anneal(self, state: State, schedule: Tensor, generator: torch.Generator) -> Tensor:
        """Do as `Chains.anneal`, with this move after each sweep."""
        gains = []
        for before, now in pairwise(schedule):
            gains.append(state.chains.anneal(torch.stack([before, now]), generator))
            self.move(state, 1, generator, now)
        return sum(gains, state.chains.log_ratio(schedule[0], schedule[0]))


def require_sampler(sampler: object) -> None:
    if not isinstance(sampler, Sampler | None):
        raise TypeError(f"sampler must be hm.Gibbs() or hm.ParallelTempering(), not {sampler!r}.")

"""Gibbs sampling, and what every sampler has in common."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._backends.base import Clamp, Engine, Phase
from harmonium._models.energy import States
from harmonium._ranks import ALONE, Ranks


class Walk:
    """``n`` running Gibbs chains. Other samplers extend this."""

    def __init__(
        self, engine: Engine, states: States, clamp: Clamp, base: States | None = None
    ) -> None:
        self.chains = engine.chains(states, clamp, base)
        self._like = engine.energy.like

    @property
    def states(self) -> list[Tensor]:
        return self.chains.states

    @property
    def renewed(self) -> float:
        """The share of chains of which the sampler has no reason to think they hold their start."""
        return 1.0

    def advance(self, sweeps: int, generator: torch.Generator, *, means: bool = False) -> None:
        self.chains.sweep(sweeps, generator, means=means)

    def report(self) -> None:
        """Let the user's sampler show what it has measured."""

    def tune(self) -> None:
        """Adapt the sampler to what it has seen since it last did so."""

    def phase(self, worth: float = 1.0) -> Phase:
        """Return the chains, with weights that sum to ``worth``."""
        count = len(self.chains)
        return Phase(self.chains, self._like.new_full((count,), worth / count))

    def saved(self, ranks: Ranks = ALONE) -> dict[str, Tensor]:
        """Return the chains of all ranks, as if they were one walk's."""
        return {f"layer{layer}": ranks.joined(x) for layer, x in enumerate(self.chains.states)}

    def restore(self, saved: Mapping[str, Tensor], share: slice = slice(None)) -> None:
        """Take back a ``share`` of the chains that `saved` gave."""
        layers = range(len(self.chains.states))
        self.chains.load([saved[f"layer{layer}"][share].to(self._like.device) for layer in layers])


@dataclass(frozen=True)
class Gibbs:
    """Gibbs sampling: whole layers at once where their units are independent, else unit by unit.

    An RBM's sweep goes from v to h and back to v; a DBM's takes the odd layers, then the even ones.
    """

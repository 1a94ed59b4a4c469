"""What a backend must do: run chains of an energy, and take the heavy part of a training step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from harmonium._backends.cpu.kernels.learning import Rule
from harmonium._models.energy import Energy, Pair, States

# Which visible cells keep their values: none, all, or a mask with one row or one for each chain.
Clamp = Tensor | Literal[True] | None


class Chains(ABC):
    """Markov chains on one energy.

    Chains with a base can run at other temperatures: beta = 0 is the base and 1 the model.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def states(self) -> list[Tensor]:
        """A copy of the state of each layer."""

    @abstractmethod
    def load(self, states: Sequence[Tensor | None]) -> None:
        """Replace the states of the layers for which one is given."""

    @abstractmethod
    def sweep(
        self,
        count: int,
        generator: torch.Generator,
        beta: Tensor | None = None,
        *,
        means: bool = False,
    ) -> None:
        """Run Gibbs sweeps, each chain at its own ``beta``.

        With ``means``, the summed layers then take their conditional means at beta = 1. Those are
        better statistics than draws, and the next sweep replaces them before it uses them.
        """

    def exchange(self, generator: torch.Generator, beta: Tensor | None) -> bool:
        """Do as `moves.blocks.exchange` if there is a kernel for it, and say whether there was."""
        return False

    @abstractmethod
    def relax(self, iterations: int) -> None:
        """Run mean field from the present states, then update the summed layers once more."""

    @abstractmethod
    def log_ratio(self, beta: Tensor, other: Tensor) -> Tensor:
        """Return log p*(other) - log p*(beta), with the summed layers summed out.

        Log weights are float64, except on MPS, which has none.
        """

    @abstractmethod
    def anneal(self, schedule: Tensor, generator: torch.Generator) -> Tensor:
        """Sweep once at each of ``schedule[1:]``, and return the log weights that this adds."""


class Phase(NamedTuple):
    """Chains, and the weight of each in an average."""

    chains: Chains
    weights: Tensor


class Centre(NamedTuple):
    """The offsets of one layer, and the gradient of its biases."""

    offset: Tensor
    gradient: Tensor


class Engine(ABC):
    """Runs one energy. During training it owns the couplings, and changes them in place."""

    name: str

    def __init__(self, energy: Energy) -> None:
        self.energy = energy

    def reload(self) -> None:  # noqa: B027
        """Notice that the energy's tensors were overwritten."""

    def shift_biases(self, change: Tensor) -> None:
        """Add to the biases of all layers, which lie end to end in ``change``."""
        for bias, part in zip(self.energy.biases, change.split(self.energy.sizes), strict=True):
            bias.add_(part)

    @abstractmethod
    def chains(self, states: States, clamp: Clamp = None, base: States | None = None) -> Chains:
        """Start chains from a copy of ``states``."""

    @abstractmethod
    def means(self, phase: Phase) -> Tensor:
        """Return the mean of every unit, layer after layer."""

    @abstractmethod
    def contrast(self, positive: Phase, negative: Phase) -> dict[Pair, Tensor]:
        """Return the positive pair statistics minus the negative, valid until next asked."""

    @abstractmethod
    def ascend(
        self,
        pair: Pair,
        gradient: Tensor,
        memory: tuple[Tensor, Tensor],
        mask: Tensor | None,
        centres: tuple[Centre, Centre],
        rule: Rule,
    ) -> tuple[Tensor, Tensor]:
        """Step one matrix along its centred gradient, and update the optimiser's ``memory``.

        Returns what the step adds to the mean fields of the two layers: ΔW μ_right and μ_left ΔW.
        """

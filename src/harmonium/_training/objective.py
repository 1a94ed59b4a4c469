"""What the training loop asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from harmonium._backends.base import Chains, Engine
from harmonium._models.energy import Energy, Pair
from harmonium._ranks import Ranks


class Gradient(NamedTuple):
    """The direction of ascent, for the energy in its standard form and without centring.

    Vectors hold all layers end to end. Within a layer, entries (i, j) and (j, i) both hold the
    derivative by the one coupling that they share, and the diagonal is ignored.
    """

    biases: Tensor
    couplings: Mapping[Pair, Tensor]
    means: Tensor  # of every unit on the batch, for centring


class Context(NamedTuple):
    """What an objective may use. The engine's parameters and the moments change in place."""

    engine: Engine
    moments: Tensor  # the running mean of every unit on the data
    generator: torch.Generator
    rows: Callable[[int], Tensor]  # gives that many training rows, from those of all ranks
    ranks: Ranks


class Objective(ABC):
    """A method at work on one model."""

    @abstractmethod
    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        """Return the gradient for these rows, whose weights sum to one.

        Among several ranks, the weights and the gradient are this one's part of a sum.
        """

    def persistent(self) -> tuple[Chains, int] | None:
        """Return its chains and their sweeps in a step, if it is PCD by plain Gibbs sampling."""
        return None

    def tallies(self) -> Sequence[Tensor]:
        """Return this rank's part of what else the ranks sum in each step, in place."""
        return ()

    def report(self) -> None:  # noqa: B027
        """Let the user's settings show what has been measured."""

    def saved(self) -> dict[str, Tensor]:
        """Return all that the objective carries from one step to the next, on all ranks."""
        return {}

    def restore(self, saved: Mapping[str, Tensor]) -> None:  # noqa: B027
        """Take back what `saved` gave."""


class Method(ABC):
    """The settings of a way to train. Its ``repr`` identifies it in a checkpoint."""

    @abstractmethod
    def _objective(self, context: Context) -> Objective: ...

    def _check(self, energy: Energy) -> None:  # noqa: B027
        """Refuse a model that it cannot train."""

    def _chains(self) -> int:
        """Return how many chains it keeps beside those of the batch."""
        return 0

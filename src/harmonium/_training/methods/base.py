"""What the training loop asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from harmonium._backends.base import Chains, Engine
from harmonium._models.energy import Energy, Pair
from harmonium._registry import Storable
from harmonium._sampling.base import Saved
from harmonium._training.strata import Strata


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
    rows: Callable[[int], Tensor]  # gives that many rows from all over the data
    share: Callable[[int], slice]  # gives this process's part of so many chains


class Objective(ABC):
    """A method at work on one model."""

    strata: Strata | None = None

    @abstractmethod
    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        """Return the gradient for these rows: this process's part, by the sum of their weights."""

    def rejects(self) -> bool:
        """Return whether the steps since the last verdict are to be taken again, more slowly."""
        return False

    def persistent(self) -> tuple[Chains, int, int] | None:
        """For plain Gibbs PCD, return its chains, and a step's sweeps and mean-field passes."""
        return None

    def tallies(self) -> Sequence[Tensor]:
        """Return this process's part of what else is summed in each step, in place."""
        return ()

    def stratify(self, strata: Strata) -> None:  # noqa: B027
        """From now on, weigh the chains of each of these modes as the batch's rows."""

    def publish(self) -> None:  # noqa: B027
        """Make the sampler's diagnostics readable."""

    def saved(self) -> Saved:
        """Return all that it carries from one step to the next."""
        return Saved({}, {})

    def restore(self, saved: Mapping[str, Tensor]) -> None:  # noqa: B027
        """Take back its share of what `saved` gave in all processes."""


@dataclass(frozen=True)
class Method(Storable, ABC):
    """The settings of a way to train."""

    def suited(self, energy: Energy) -> Self:
        """Return the method with its open choices made, or refuse a model that it cannot train."""
        return self

    @abstractmethod
    def objective(self, context: Context) -> Objective: ...

    @property
    def lags(self) -> bool:
        """Whether its gradient trails the parameters. With momentum, the two then swing apart."""
        return False

    @property
    def balances(self) -> bool:
        """Whether the modes are given the data's shares."""
        return False

    @property
    def is_variational(self) -> bool:
        """Whether it raises the mean-field bound, where that differs from the likelihood."""
        return False

    @property
    def sweeps(self) -> int:
        """How many sweeps of one chain it spends on the model in a step."""
        return 0

    def replicas(self) -> int:
        """Return how many chains it keeps beside those of the batch."""
        return 0

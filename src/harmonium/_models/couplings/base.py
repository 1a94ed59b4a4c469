"""What algorithms may ask of a matrix of couplings."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from harmonium._units.base import Units

Places = slice | Tensor  # of some slots in their layer


@dataclass(frozen=True, eq=False)
class Couplings(ABC):
    """A matrix W, with a row for each slot of the left layer and a column for each of the right.

    Within a layer it is symmetric. ``values`` are its parameters, in a shape of its own. Gradients
    and an optimiser's memory have that shape too.
    """

    values: Tensor

    def with_values(self, values: Tensor) -> Self:
        return replace(self, values=values)

    @abstractmethod
    def rightward(self, x: Tensor) -> Tensor:
        """Return x W."""

    @abstractmethod
    def leftward(self, y: Tensor) -> Tensor:
        """Return y Wᵀ."""

    @abstractmethod
    def products(self, x: Tensor, y: Tensor) -> Tensor:
        """Return Σₙ xₙᵢ yₙⱼ, for the entry (i, j) of each value."""

    def both_ways(self, x: Tensor, y: Tensor) -> Tensor:
        """Return Σₙ xₙᵢ yₙⱼ + yₙᵢ xₙⱼ, within a layer."""
        return self.products(x, y) + self.products(y, x)

    @abstractmethod
    def turns(self, units: Units) -> Iterator[tuple[Units, Places]]:
        """Divide a layer that it couples to itself into groups whose units are not coupled."""

    @abstractmethod
    def into(self, turn: int, slots: Places, x: Tensor) -> Tensor:
        """Return the columns of x W that belong to one of the `turns`."""

    @abstractmethod
    def part(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_] | None = None) -> Tensor:
        """Return some of the rows and columns, dense."""

    @abstractmethod
    def matrix(self) -> Any:
        """Return it for NumPy: as an array, or as one of SciPy's sparse ones."""

    @abstractmethod
    def dense(self) -> Tensor: ...

    @abstractmethod
    def parameter(self) -> Tensor:
        """Return what a model keeps for the couplings within a layer."""

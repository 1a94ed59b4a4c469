"""Couplings that may join any two slots."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from harmonium._models.couplings.base import Couplings, Places
from harmonium._units.base import Units


@dataclass(frozen=True, eq=False)
class Dense(Couplings):
    """``values`` is the matrix itself, which is how the kernels read it."""

    def rightward(self, x: Tensor) -> Tensor:
        return x @ self.values

    def leftward(self, y: Tensor) -> Tensor:
        return y @ self.values.T

    def products(self, x: Tensor, y: Tensor) -> Tensor:
        return x.T @ y

    def both_ways(self, x: Tensor, y: Tensor) -> Tensor:
        return (products := x.T @ y) + products.T

    def turns(self, units: Units) -> Iterator[tuple[Units, Places]]:
        slots = slice(0, 0)
        for site in units.sites:
            yield site, (slots := slice(slots.stop, slots.stop + site.width))

    def into(self, turn: int, slots: Places, x: Tensor) -> Tensor:
        return x @ self.values[slots].T

    def part(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_] | None = None) -> Tensor:
        W = self.values[np.flatnonzero(rows)]
        return W if columns is None else W[:, np.flatnonzero(columns)]

    def matrix(self) -> Any:
        return self.values.detach().cpu().numpy()

    def dense(self) -> Tensor:
        return self.values

    def parameter(self) -> Tensor:
        return (self.values + self.values.T) / 4

"""What a model knows of a user's table: names, labels and scales."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from harmonium._units.base import Units
from harmonium._units.gaussian import Gaussian

Label = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """How the cells of one column stand for the values of its unit."""

    labels: tuple[Label, ...] | None = None  # of the states, lowest first; None if cells are values
    whole: bool = False  # a real-valued column that holds only whole numbers
    shift: float = 0.0  # a Gaussian unit holds (cell - shift) / scale
    scale: float = 1.0


@dataclass(frozen=True)
class Schema:
    """A layer's units, with the name and the coding of each if they are known."""

    units: Units
    names: tuple[str, ...] | None = None
    coding: tuple[Column, ...] | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.coding or (Column(),) * self.units.n

    @cached_property
    def labelled(self) -> bool:
        return any(column.labels is not None for column in self.coding or ())

    @cached_property
    def real(self) -> NDArray[np.bool_]:
        """Which columns are real-valued."""
        return np.array([isinstance(site, Gaussian) for site in self.units.sites], bool)

    @cached_property
    def shift(self) -> NDArray[np.float64]:
        return np.array([column.shift for column in self.columns])

    @cached_property
    def scale(self) -> NDArray[np.float64]:
        return np.array([column.scale for column in self.columns])

    @cached_property
    def plain(self) -> bool:
        """Whether a unit's state is its value."""
        return bool(self.units.slots.linear.all())

    def encode(self, values: Any) -> Any:
        """Return the states for an array or a tensor of values. NaN fills all slots of its unit."""
        if self.plain:
            return values
        as_array: Any = values.new_tensor if isinstance(values, Tensor) else np.asarray
        unit, linear, square, level = self.units.slots
        if self.real.any():
            values = (values - as_array(self.shift)) / as_array(self.scale)
        x = values[..., unit]
        indicators = (x == as_array(level)) & (as_array(level) >= 0)
        return x * (as_array(linear) + as_array(square) * x) + indicators

    def values(self, x: Tensor) -> Tensor:
        """Return the values in some states, or the likeliest ones: real ones in float64."""
        values = self.units.values(x)
        if not self.real.any():
            return values
        values = values.double()
        return values * values.new_tensor(self.scale) + values.new_tensor(self.shift)

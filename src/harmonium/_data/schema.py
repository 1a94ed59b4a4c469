"""What a model knows of a user's table: names, labels and scales."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.target_sequence import TargetSequence
from harmonium._devices import wide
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
    constant: bool = False  # a real-valued column that never varied in training
    pooled: bool = False  # free text, whose last label stands for every value that is not listed


@dataclass(frozen=True)
class Schema:
    """A layer's units, with the name and the coding of each if they are known."""

    units: Units
    names: tuple[str, ...] | None = None
    coding: tuple[Column, ...] | None = None
    target: TargetSequence | None = None  # if the columns are the sites of an alignment

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.coding or (Column(),) * self.units.n

    @cached_property
    def labelled(self) -> bool:
        return any(column.labels is not None for column in self.coding or ())

    @cached_property
    def real(self) -> NDArray[np.bool_]:
        """Which columns are real-valued."""
        return self.columns_of(Gaussian)

    def columns_of(self, kind: type[Units]) -> NDArray[np.bool_]:
        found = np.array([isinstance(block, kind) for block in self.units.blocks])
        return found.repeat([block.n for block in self.units.blocks])

    @cached_property
    def shift(self) -> NDArray[np.float64]:
        return np.array([column.shift for column in self.columns])

    @cached_property
    def scale(self) -> NDArray[np.float64]:
        return np.array([column.scale for column in self.columns])

    @cached_property
    def constant(self) -> NDArray[np.bool_]:
        return np.array([column.constant for column in self.columns])

    @cached_property
    def plain(self) -> bool:
        """Whether a unit's state is its value."""
        return bool(self.units.slots.linear.all())

    def rescaled(
        self, shift: NDArray[Any], scale: NDArray[Any], constant: NDArray[np.bool_] | None = None
    ) -> "Schema":
        """Return the schema with a new shift and scale for each real-valued column."""
        coding, real = list(self.columns), np.flatnonzero(self.real)
        flags = [False] * len(real) if constant is None else constant.tolist()
        for index, m, s, flag in zip(real, shift.tolist(), scale.tolist(), flags, strict=True):
            coding[index] = replace(coding[index], shift=float(m), scale=float(s), constant=flag)
        return replace(self, coding=tuple(coding))

    def standardised(self, values: Any) -> Any:
        """Return an array or a tensor of values on the scale of the units."""
        if not self.real.any():
            return values
        as_array: Any = values.new_tensor if isinstance(values, Tensor) else np.asarray
        # A constant column's weights are arbitrary, so another value would drive units at random.
        scale = np.where(self.constant, np.inf, self.scale)
        return (values - as_array(self.shift)) / as_array(scale)

    def expanded(self, values: Any) -> Any:
        """Return the states for standardised values. NaN fills all the slots of its unit."""
        if self.plain:
            return values
        unit, linear, square, level = self.units.slots
        x = values[..., unit]
        factors = np.array([linear, square, np.where(level < 0, np.nan, level)])
        a, b, c = x.new_tensor(factors) if isinstance(x, Tensor) else factors.astype(x.dtype)
        return x * (a + b * x) + (x == c)

    def means(self, x: Tensor) -> Tensor:
        """Return means as users see them: in their units, and without the squares."""
        if not self.real.any():
            return x
        unit, _, square, _ = self.units.slots
        shift, scale = (x.new_tensor(values[unit[~square]]) for values in (self.shift, self.scale))
        return x[..., np.flatnonzero(~square)] * scale + shift

    def rounded(self, values: Tensor) -> Tensor:
        whole = values.new_tensor([column.whole for column in self.columns]).bool()
        return torch.where(whole, values.round() + 0.0, values)  # never -0

    def values(self, x: Tensor) -> Tensor:
        """Return the values in some states, or the likeliest ones: real ones in float64."""
        values = self.units.values(x)
        if not self.real.any():
            return values
        values = wide(values)
        return values * values.new_tensor(self.scale) + values.new_tensor(self.shift)

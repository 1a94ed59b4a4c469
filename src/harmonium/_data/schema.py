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

Label = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """How the cells of one column stand for the values of its unit."""

    labels: tuple[Label, ...] | None = None  # of the states, lowest first; None if cells are values
    whole: bool = False  # a real-valued column that holds only whole numbers
    shift: float = 0.0  # a standardised unit holds (cell - shift) / scale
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
    def scaled(self) -> bool:
        """Whether any column has a shift and a scale."""
        return bool(self.units.standardised.any())

    def dtype(self, like: Tensor) -> torch.dtype:
        """Return the type of values in the user's units, which may be far from zero."""
        return torch.float64 if self.scaled else like.dtype

    @cached_property
    def shift(self) -> NDArray[np.float64]:
        return np.array([column.shift for column in self.columns])

    @cached_property
    def scale(self) -> NDArray[np.float64]:
        return np.array([column.scale for column in self.columns])

    @cached_property
    def constant(self) -> NDArray[np.bool_]:
        return np.array([column.constant for column in self.columns])

    def rescaled(
        self, shift: NDArray[Any], scale: NDArray[Any], constant: NDArray[np.bool_] | None = None
    ) -> "Schema":
        """Return the schema with a new shift and scale for each real-valued column."""
        coding, real = list(self.columns), np.flatnonzero(self.units.standardised)
        flags = [False] * len(real) if constant is None else constant.tolist()
        for index, m, s, flag in zip(real, shift.tolist(), scale.tolist(), flags, strict=True):
            coding[index] = replace(coding[index], shift=float(m), scale=float(s), constant=flag)
        return replace(self, coding=tuple(coding))

    def standardised(self, values: Any) -> Any:
        """Return an array or a tensor of values on the scale of the units."""
        if not self.scaled:
            return values
        as_array: Any = values.new_tensor if isinstance(values, Tensor) else np.asarray
        # A constant column's weights are arbitrary, so another value would drive units at random.
        scale = np.where(self.constant, np.inf, self.scale)
        return (values - as_array(self.shift)) / as_array(scale)

    def means(self, x: Tensor) -> Tensor:
        """Return means as users see them: in their units, and without the squares."""
        if len(shown := np.flatnonzero(~self.units.slots.precision)) == self.units.width:
            return x
        unit = self.units.slots.unit[shown]
        return x[..., shown] * x.new_tensor(self.scale[unit]) + x.new_tensor(self.shift[unit])

    def rounded(self, values: Tensor) -> Tensor:
        if not any(column.whole for column in self.coding or ()):
            return values
        whole = values.new_tensor([column.whole for column in self.columns]).bool()
        return torch.where(whole, values.round() + 0.0, values)  # never -0

    def values(self, x: Tensor) -> Tensor:
        """Return the values in some states, or the likeliest ones: real ones in float64."""
        values = self.units.values(x)
        if not self.scaled:
            return values
        values = wide(values)
        return values * values.new_tensor(self.scale) + values.new_tensor(self.shift)

"""Parameters as users give and get them, and as machines hold them.

Users have one row of weights for a Gaussian unit, in their own units, and a σ. A machine has two
slots for it, and works on standardised values.
"""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from harmonium._data.rows import Array, to_numpy
from harmonium._data.schema import Schema
from harmonium._errors import whole
from harmonium._models.energy import Pair
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.gaussian import Gaussian
from harmonium._units.mixed import joined

Layer = int | Units | Sequence[int | Units]
Floats = NDArray[Any]

_FAR = 1000  # standard deviations


class Parameters(NamedTuple):
    biases: Sequence[Floats]
    weights: Mapping[Pair, Floats]


def as_units(layer: Layer, name: str, least: int = 0) -> Units:
    if isinstance(layer, list | tuple):
        if name == "hidden" and len(layer) > 1 and all(isinstance(n, Integral) for n in layer):
            raise TypeError(
                f"hidden is one layer here, but {layer} lists {len(layer)}. Give one number, or "
                "stack layers in a DBM or a DBN."
            )
        layer = joined(as_units(block, name) for block in layer)
    if isinstance(layer, Units):
        whole(name, layer.n, least)
        return layer
    if not isinstance(layer, Integral):
        raise TypeError(f"{name} must be a number of units, or units, not {type(layer).__name__}.")
    return Bernoulli(whole(name, layer, least))


def as_argument(units: Units) -> Layer:
    return units if len(units.blocks) == 1 else list(units.blocks)


def parameter(values: Array, name: str, *shape: int | None) -> Floats:
    """Check a user's parameter against a shape, in which None stands for any length."""
    array = to_numpy(values.toarray() if scipy.sparse.issparse(values) else values, name)
    if array.ndim != len(shape) or any(
        n not in {None, m} for n, m in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        remedy = " Transpose it." if array.shape[::-1] == shape else ""
        raise ValueError(f"{name} must have shape ({wanted}), not {array.shape}.{remedy}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values. Parameters must be finite.")
    return array


def size(units: Units) -> int:
    """Return how many biases a user sees: one for each unit, or for each categorical state."""
    return int((~units.slots.square).sum())


def with_bias(layer: Layer | None, bias: Array, name: str) -> tuple[Layer, Floats]:
    """Return a layer, by default of Bernoulli units, and its checked biases."""
    vector = parameter(bias, name, None if layer is None else size(as_units(layer, "A layer")))
    return len(vector) if layer is None else layer, vector


def checked_sigma(sigma: Array, layers: Sequence[Units]) -> list[Floats]:
    """Return the standard deviations of each layer's Gaussian units."""
    ends = np.cumsum([units.slots.square.sum() for units in layers])
    if sigma is not None and not ends[-1]:
        raise ValueError("sigma is for Gaussian units. Name them, as in visible=hm.Gaussian(n).")
    if np.ndim(sigma) == 0:
        sigma = np.full(ends[-1], 1 if sigma is None else sigma)
    values = parameter(sigma, "sigma", int(ends[-1])).astype(np.float64)
    if (values <= 0).any():
        raise ValueError("sigma must hold a standard deviation above zero for each Gaussian unit.")
    return np.split(values, ends[:-1])


def _frame(schema: Schema) -> tuple[Floats, Floats]:
    """Return the shift and the scale of each row of weights that a user sees."""
    unit = schema.units.slots.unit[~schema.units.slots.square]
    return schema.shift[unit], schema.scale[unit]


def _carried(weights: Mapping[Pair, Floats], shifts: Sequence[Floats]) -> list[Floats]:
    """Return what the shifts of the Gaussian units add to the fields of each layer."""
    fields = [np.zeros(len(shift)) for shift in shifts]
    for (left, right), W in weights.items():
        fields[left] += W @ shifts[right]
        fields[right] += shifts[left] @ W
    return fields


def real_rows(units: Units) -> NDArray[np.bool_]:
    """Return which of the biases that a user sees belong to Gaussian units."""
    return units.are(Gaussian)[~units.slots.square]


def imported(given: Parameters, sigmas: Sequence[Floats], schemas: Sequence[Schema]) -> Parameters:
    """Return a machine's parameters, from a user's."""
    if not any(map(len, sigmas)):
        return given
    shifts, scales = zip(*map(_frame, schemas), strict=True)
    layers, carried = [schema.units for schema in schemas], _carried(given.weights, shifts)
    seen, biases, weights = [~units.slots.square for units in layers], [], {}
    for i, (units, b) in enumerate(zip(layers, given.biases, strict=True)):
        real, field, bias = real_rows(units), b + carried[i], np.empty(units.width)
        precision = (scales[i][real] / sigmas[i]) ** 2
        field[real] = precision * (b - shifts[i])[real] / scales[i][real]
        bias[seen[i]], bias[~seen[i]] = field, -precision / 2
        biases.append(bias)
    for (i, j), W in given.weights.items():
        both = np.outer(real_rows(layers[i]), real_rows(layers[j]))
        if (found := np.argwhere(both & (W != 0))).size:
            raise ValueError(
                f"The coupling {found[0].tolist()} of layers {i} and {j} joins Gaussian units, "
                "which could make Z infinite. Set it to zero; sigma gives the variances."
            )
        weights[i, j] = np.zeros((layers[i].width, layers[j].width))
        weights[i, j][np.ix_(seen[i], seen[j])] = W * np.outer(scales[i], scales[j])
    return Parameters(biases, weights)


def exported(held: Parameters, schemas: Sequence[Schema]) -> tuple[Parameters, Floats]:
    """Return a user's parameters and the σ of each Gaussian unit, from a machine's."""
    if not any(schema.real.any() for schema in schemas):
        return held, np.empty(0)
    shifts, scales = zip(*map(_frame, schemas), strict=True)
    seen = [~schema.units.slots.square for schema in schemas]
    weights = {
        (i, j): W[np.ix_(seen[i], seen[j])] / np.outer(scales[i], scales[j])
        for (i, j), W in held.weights.items()
    }
    biases, sigmas = [], []
    for i, carried in enumerate(_carried(weights, shifts)):
        real, b = real_rows(schemas[i].units), held.biases[i][seen[i]] - carried
        variance = -0.5 / held.biases[i][~seen[i]].astype(np.float64)
        b[real] = shifts[i][real] + scales[i][real] * variance * b[real]
        biases.append(b)
        sigmas.append(scales[i][real] * np.sqrt(variance))
    # Far from zero, float32 cannot hold the terms that cancel.
    far = any((np.abs(schema.shift) > _FAR * schema.scale).any() for schema in schemas)
    dtype = np.float64 if far else held.biases[0].dtype
    found = Parameters(
        [b.astype(dtype) for b in biases], {pair: W.astype(dtype) for pair, W in weights.items()}
    )
    return found, np.concatenate(sigmas).astype(dtype)

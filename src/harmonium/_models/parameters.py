"""Parameters as users give and get them, and as machines hold them.

Users have one row of weights for a Gaussian unit, in their own units, and a σ. A machine has two
slots for it, and works on standardised values.
"""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray

from harmonium._data.rows import Array, to_numpy
from harmonium._data.schema import Schema
from harmonium._errors import refusal, term, whole
from harmonium._models.energy import Pair
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli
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
        remedy = "Transpose it." if array.shape[::-1] == shape else ""
        raise refusal(term(name) + f" must have shape ({wanted}), not {array.shape}.", remedy)
    if not np.isfinite(array).all():
        raise refusal(term(name) + " holds NaN or infinite values.", "Parameters must be finite.")
    return array


def sparse_parameter(matrix: Any, name: str, n: int) -> Any:
    """Check a user's sparse matrix of couplings within a layer."""
    if matrix.shape != (n, n):
        raise refusal(term(name) + f" must have shape ({n}, {n}), not {matrix.shape}.")
    matrix = scipy.sparse.csr_array(matrix)
    parameter(matrix.data, name, None)
    # Sums of Booleans and of small integers would overflow.
    return matrix if matrix.dtype.kind == "f" else matrix.astype(np.int64)


def size(units: Units) -> int:
    """Return how many biases a user sees: one for each unit, or for each categorical state."""
    return int((~units.slots.precision).sum())


def features(layer: Layer) -> int:
    """Return how many rows of weights a user sees."""
    return int(as_units(layer, "A layer").slots.coupled.sum())


def with_bias(layer: Layer | None, bias: Array, name: str) -> tuple[Layer, Floats]:
    """Return a layer, by default of Bernoulli units, and its checked biases."""
    vector = parameter(bias, name, None if layer is None else size(as_units(layer, "A layer")))
    return len(vector) if layer is None else layer, vector


def written(biases: Sequence[Floats], sigma: Array, layers: Sequence[Units]) -> list[Floats]:
    """Return a user's parameters of each layer by slot: a bias, or the σ of a precision."""
    precision = np.concatenate([units.slots.precision for units in layers])
    if sigma is not None and not precision.any():
        raise ValueError("sigma is for Gaussian units. Name them, as in visible=hm.Gaussian(n).")
    if np.ndim(sigma) == 0:
        sigma = np.full(precision.sum(), 1 if sigma is None else sigma)
    if ((sigma := parameter(sigma, "sigma", int(precision.sum()))) <= 0).any():
        raise ValueError("sigma must hold a standard deviation above zero for each Gaussian unit.")
    values = np.empty(len(precision))
    values[precision], values[~precision] = sigma, np.concatenate(biases)
    return np.split(values, np.cumsum([units.width for units in layers[:-1]]))


def _frame(schema: Schema) -> tuple[Floats, Floats]:
    """Return the shift and the scale of the user's parameter in each slot."""
    slots = schema.units.slots
    return schema.shift[slots.unit] * ~slots.precision, schema.scale[slots.unit]


def _carried(weights: Mapping[Pair, Floats], schemas: Sequence[Schema]) -> list[Floats]:
    """Return what the shifts of standardised units add to the fields of each layer."""
    seen = [schema.units.slots.coupled for schema in schemas]
    shifts = [_frame(schema)[0][own] for schema, own in zip(schemas, seen, strict=True)]
    fields = [np.zeros(schema.units.width) for schema in schemas]
    for (left, right), W in weights.items():
        if shifts[left].any() or shifts[right].any():
            fields[left][seen[left]] += W @ shifts[right]
            fields[right][seen[right]] += shifts[left] @ W
    return fields


def _is_as_held(schemas: Sequence[Schema], pair: Pair) -> bool:
    return all(schemas[i].units.slots.coupled.all() and not schemas[i].scaled for i in pair)


def _block(schemas: Sequence[Schema], pair: Pair) -> tuple[Any, Floats]:
    """Return where a user's matrix lies in the machine's, and the scale of each entry."""
    seen = [schemas[i].units.slots.coupled for i in pair]
    left, right = (_frame(schemas[i])[1][own] for i, own in zip(pair, seen, strict=True))
    return np.ix_(*seen), np.outer(left, right)


def imported(given: Parameters, schemas: Sequence[Schema]) -> Parameters:
    """Return a machine's parameters from a user's, whose biases are `written`."""
    biases, weights = [], dict(given.weights)
    for schema, b, carried in zip(schemas, given.biases, _carried(weights, schemas), strict=True):
        shift, scale = _frame(schema)
        biases.append(schema.units.natural(torch.from_numpy((b - shift) / scale)).numpy() + carried)
    for pair, W in given.weights.items():
        if not _is_as_held(schemas, pair):
            place, scale = _block(schemas, pair)
            weights[pair] = np.zeros([schemas[i].units.width for i in pair])
            weights[pair][place] = W * scale
    return Parameters(biases, weights)


def exported(held: Parameters, schemas: Sequence[Schema]) -> tuple[Parameters, Floats]:
    """Return a user's parameters and every σ, from a machine's."""
    weights, biases, sigmas = dict(held.weights), [], []
    for pair, W in held.weights.items():
        if not _is_as_held(schemas, pair):
            place, scale = _block(schemas, pair)
            weights[pair] = W[place] / scale
    for schema, field, carried in zip(
        schemas, held.biases, _carried(weights, schemas), strict=True
    ):
        (shift, scale), precision = _frame(schema), schema.units.slots.precision
        own = schema.units.conventional(torch.from_numpy(field - carried)).numpy() * scale + shift
        biases.append(own[~precision])
        sigmas.append(own[precision])
    # Far from zero, float32 cannot hold the terms that cancel.
    far = any((np.abs(schema.shift) > _FAR * schema.scale).any() for schema in schemas)
    dtype = np.float64 if far else held.biases[0].dtype
    weights = {pair: W.astype(dtype, copy=False) for pair, W in weights.items()}
    found = Parameters([b.astype(dtype) for b in biases], weights)
    return found, np.concatenate(sigmas).astype(dtype)

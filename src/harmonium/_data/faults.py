"""The words for a cell that its unit cannot take."""

import numpy as np

from harmonium._data.schema import Column
from harmonium._data.table import some
from harmonium._units.base import Units
from harmonium._units.categorical import Categorical
from harmonium._units.spin import Spin

_INFER = "or let hm.units_for(X) choose the units."


def fault(
    value: float, place: str, site: Units, column: Column, extremes: tuple[float, float]
) -> str:
    """Say what is wrong with a value, given the ``extremes`` of the columns of its kind."""
    if np.isnan(value):
        return (
            f"has a missing value (NaN) in {place}, and this needs complete rows. Drop the "
            "incomplete ones, or fill them in first (impute)."
        )
    if np.isinf(value):
        return f"has an infinite value in {place}. Fix or drop it."
    if column.labels is not None and value == round(value):
        return (
            f"has {value:g} in {place}, which is neither a label of that column nor the code of "
            f"one. The model knows {some(column.labels, 12)}. Correct the cell, or leave it empty."
        )
    low, high = extremes
    if isinstance(site, Categorical):
        return (
            f"has {value:g} in {place}, but that unit takes the codes 0 to {site.width - 1}. "
            f"Correct the cell, {_INFER}"
        )
    if isinstance(site, Spin):
        remedy = "For 0 and 1, use 2 * X - 1," if extremes == (0, 1) else "Correct the cell,"
        return f"has {value:g} in {place}, but a spin is -1 or +1. {remedy} {_INFER}"
    if 0 < value < 1:
        return (
            f"has a value between 0 and 1 in {place}, which a Bernoulli unit cannot take. Binarise "
            "it first: threshold (X > 0.5), or draw each cell with its value as the probability."
        )
    remedy = f"Scale the values into that range, or threshold them, {_INFER}"
    if extremes == (-1, 1):
        remedy = "For values of ±1, use (X + 1) / 2, or hm.Spin units."
    elif low >= 0 and 127 < high <= 255:
        remedy = "For grey values, divide by 255 or threshold them (X > 127)."
    return (
        f"has values from {low:g} to {high:g}, but Bernoulli units take values from 0 to 1. The "
        f"first outside is in {place}. {remedy}"
    )

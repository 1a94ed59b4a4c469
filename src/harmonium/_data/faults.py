"""The words for a cell that its unit cannot take."""

import numpy as np

from harmonium._data.schema import Column
from harmonium._data.table import some
from harmonium._errors import advice, say
from harmonium._units.base import Units

_INFER = say(", or {let hm.units_for(X) choose the units}.")


def fault(
    value: float, place: str, site: Units, column: Column, extremes: tuple[float, float]
) -> str:
    """Say what is wrong with a value, given the ``extremes`` of the columns of its kind."""
    if np.isnan(value):
        return advice(
            say("has a missing value (NaN) in {}, and this needs complete rows.", place),
            say("Drop the incomplete ones, or fill them in first {(impute)}."),
        )
    if np.isinf(value):
        return advice(say("has an infinite value in {}.", place), "Fix or drop it.")
    if column.labels is not None and value == round(value):
        neither = ", which is neither a label of that column nor the code of one."
        known = f"The model knows {some(column.labels, 12)}. Correct the cell, or leave it empty."
        return advice(f"has {value:g} in " + place + neither, known)
    if site.takes_probabilities and 0 < value < 1:
        return advice(
            say("has a value between 0 and 1 in {}, which a Bernoulli unit cannot take.", place),
            "Binarise it first: threshold (X > 0.5), or draw each cell with its value as the "
            "probability.",
        )
    problem, remedy = site.refusal(value, place, extremes)
    return advice(problem, remedy + _INFER)

"""The restricted Boltzmann machine."""

from typing import Any, Self

from harmonium._data.rows import Array
from harmonium._models.machine import Layer, Machine, as_units, parameter


class RBM(Machine):
    """A restricted Boltzmann machine, with E(v, h) = -vᵀWh - bᵀv - cᵀh.

    Its parameters are zero until it is fitted.

    Parameters
    ----------
    visible, hidden : int or units
        An int means that many Bernoulli units.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.RBM(64, 32)
    RBM(Bernoulli(n=64), Bernoulli(n=32))
    """

    def __init__(self, visible: Layer, hidden: Layer) -> None:
        super().__init__([as_units(visible, "visible", 1), as_units(hidden, "hidden")], [(0, 1)])

    @classmethod
    def from_parameters(cls, *, W: Array, b: Array, c: Array) -> Self:
        """Build the model from ``W`` (visible × hidden) and the biases; they are copied.

        The model is in float64 if any of them is, and otherwise in float32.
        """
        b, c = parameter(b, "b", None), parameter(c, "c", None)
        return cls(len(b), len(c))._with([b, c], {(0, 1): parameter(W, "W", len(b), len(c))})

    def to_parameters(self) -> dict[str, Any]:
        """Return what ``from_parameters`` takes, as NumPy copies."""
        (b, c), weights = self._exported()
        return {"W": weights[0, 1], "b": b, "c": c}

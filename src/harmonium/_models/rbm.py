"""The restricted Boltzmann machine."""

from collections.abc import Sequence
from typing import Any, Self

from harmonium._data.rows import Array
from harmonium._devices import Device, moved
from harmonium._models.machine import Machine
from harmonium._models.parameters import Layer, as_units, features, parameter, with_bias
from harmonium._models.stored import Tensors
from harmonium._units.base import Units


class RBM(Machine, family="RBM"):
    """A restricted Boltzmann machine, with E(v, h) = -vᵀWh - bᵀv - cᵀh.

    Its parameters are zero until it is fitted.

    Parameters
    ----------
    visible, hidden : int, units, or a list of units
        An int means that many Bernoulli units.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, default "cpu"

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.RBM(64, 32)
    RBM(Bernoulli(n=64), Bernoulli(n=32))
    """

    def __init__(self, visible: Layer, hidden: Layer, *, device: Device = None) -> None:
        layers = [as_units(visible, "visible", 1), as_units(hidden, "hidden")]
        super().__init__(layers, [(0, 1)], visible)
        moved(self, device)

    @classmethod
    def _shaped(cls, layers: Sequence[Units], tensors: Tensors) -> Self:
        return cls(*layers)

    @classmethod
    def from_parameters(
        cls,
        *,
        W: Array,
        b: Array,
        c: Array,
        visible: Layer | None = None,
        hidden: Layer | None = None,
        sigma: Array = None,
        device: Device = None,
    ) -> Self:
        """Build the model from ``W`` (visible × hidden) and the biases; they are copied.

        ``visible`` and ``hidden`` are the units, by default Bernoulli. A categorical unit has a
        bias and a row of weights for each state. ``sigma`` has a standard deviation for each
        Gaussian unit, by default 1. The model is in float64 if any array is, else in float32.
        """
        (visible, b), (hidden, c) = with_bias(visible, b, "b"), with_bias(hidden, c, "c")
        weights = {(0, 1): parameter(W, "W", features(visible), features(hidden))}
        return moved(cls(visible, hidden).with_parameters([b, c], weights, sigma), device)

    def to_parameters(self) -> dict[str, Any]:
        """Return what ``from_parameters`` takes, as NumPy copies."""
        ((b, c), weights), kinds = self.exported()
        return {"W": weights[0, 1], "b": b, "c": c} | kinds

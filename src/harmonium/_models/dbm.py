"""The deep Boltzmann machine."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

from harmonium._data.rows import Array
from harmonium._devices import Device, moved
from harmonium._models.machine import Machine
from harmonium._models.mlp import Dropout, FeedForward
from harmonium._models.parameters import (
    Layer,
    as_argument,
    as_units,
    features,
    parameter,
    with_bias,
)
from harmonium._models.stored import Tensors
from harmonium._units.base import Units


def stacked(visible: Layer, hidden: Sequence[Layer]) -> list[Units]:
    """Return the layers of a deep model."""
    if not isinstance(hidden, list | tuple) or not hidden:
        raise TypeError(f"hidden must list the hidden layers, as in [500, 1000], not {hidden!r}.")
    return [as_units(visible, "visible", 1), *(as_units(layer, "hidden", 1) for layer in hidden)]


class DBM(Machine, family="DBM"):
    """A deep Boltzmann machine, with E = -vᵀW¹h¹ - h¹ᵀW²h² - … minus the bias terms.

    Parameters
    ----------
    visible : int or units
    hidden : list of int or units
        The hidden layers, from the bottom up.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, default "cpu"

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.DBM(64, [32, 16])
    DBM(Bernoulli(n=64), [Bernoulli(n=32), Bernoulli(n=16)])
    """

    pretrains = True

    def __init__(self, visible: Layer, hidden: Sequence[Layer], *, device: Device = None) -> None:
        layers = stacked(visible, hidden)
        super().__init__(layers, pairwise(range(len(layers))), visible)
        moved(self, device)

    def __repr__(self) -> str:
        return f"DBM({self.layers[0]}, {list(self.layers[1:])})"

    @classmethod
    def _shaped(cls, layers: Sequence[Units], tensors: Tensors) -> Self:
        return cls(layers[0], list(layers[1:]))

    @classmethod
    def from_parameters(
        cls,
        *,
        weights: Sequence[Array],
        biases: Sequence[Array],
        visible: Layer | None = None,
        hidden: Sequence[Layer] | None = None,
        sigma: Array = None,
        device: Device = None,
    ) -> Self:
        """Build the model from its weights (lower × upper layer) and biases, from the bottom up.

        They are copied. ``hidden`` lists the hidden layers; all else is as for an RBM.
        """
        if len(weights) < 1 or len(biases) != len(weights) + 1:
            raise ValueError(
                f"Give a bias for each layer and a matrix between each two, not {len(biases)} "
                f"biases and {len(weights)} matrices."
            )
        if hidden is not None and len(stacked(1, hidden)) != len(biases):
            raise ValueError(f"hidden must list {len(weights)} layers, one for each matrix.")
        kinds = [visible, *hidden] if hidden else [visible, *[None] * len(weights)]
        given = [with_bias(kinds[i], bias, f"biases[{i}]") for i, bias in enumerate(biases)]
        layers, vectors = zip(*given, strict=True)
        sizes = [features(layer) for layer in layers]
        matrices = {
            (i, i + 1): parameter(W, f"weights[{i}]", sizes[i], sizes[i + 1])
            for i, W in enumerate(weights)
        }
        return moved(cls(layers[0], layers[1:]).with_parameters(vectors, matrices, sigma), device)

    def to_parameters(self) -> dict[str, Any]:
        """Return what ``from_parameters`` takes, as NumPy copies."""
        (biases, weights), kinds = self.exported()
        if "hidden" in kinds:
            kinds["hidden"] = [as_argument(units) for units in self.layers[1:]]
        return {"weights": list(weights.values()), "biases": biases} | kinds

    def to_mlp(self, outputs: int | None = None, *, dropout: Dropout = 0.0) -> FeedForward:
        """Return a trainable network that starts at the mean-field fixed point, given plain rows.

        Each layer keeps its top-down input: the marginals of the layer above, which come from a
        frozen copy of this model. The arguments are those of `DBN.to_mlp`.
        """
        return FeedForward([self], outputs, dropout)

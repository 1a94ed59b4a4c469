"""The deep belief network."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, Self

from torch import nn

from harmonium._devices import Device, moved
from harmonium._models.base import Model
from harmonium._models.dbm import stacked
from harmonium._models.mlp import Dropout, FeedForward
from harmonium._models.parameters import Layer, as_units
from harmonium._models.rbm import RBM
from harmonium._models.stored import Description, Tensors, prefixed, under


class DBN(Model, family="DBN"):
    """A deep belief network: an RBM over the top two layers, and directed layers below it.

    Each lower RBM gives the model its p(lower | upper), and the upward pass its q(upper | lower).

    Parameters
    ----------
    visible : int or units
    hidden : list of int or units
        The hidden layers, from the bottom up.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, default "cpu"

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.DBN(64, [32]).add_layer(16)
    DBN(Bernoulli(n=64), [Bernoulli(n=32), Bernoulli(n=16)])
    """

    is_stack = True

    def __init__(self, visible: Layer, hidden: Sequence[Layer], *, device: Device = None) -> None:
        super().__init__()
        layers = stacked(visible, hidden)
        self._rbms = nn.ModuleList([RBM(visible, layers[1])])
        for units in layers[2:]:
            self.add_layer(units)
        moved(self, device)

    @property
    def rbms(self) -> list[RBM]:
        """The RBMs themselves, from the bottom up."""
        return [rbm for rbm in self._rbms if isinstance(rbm, RBM)]

    @property
    def machines(self) -> Sequence[RBM]:
        return self.rbms

    def description(self) -> Description:
        return {"class": self.family, "rbms": [rbm.description() for rbm in self.rbms]}

    def tensors(self) -> Tensors:
        each = (prefixed(f"rbm{index}", rbm.tensors()) for index, rbm in enumerate(self.rbms))
        return {name: x for own in each for name, x in own.items()}

    def carried(self) -> Tensors:
        each = (prefixed(f"rbm{index}", rbm.carried()) for index, rbm in enumerate(self.rbms))
        return {name: x for own in each for name, x in own.items()}

    @classmethod
    def from_stored(cls, description: Description, tensors: Tensors) -> Self:
        parts = enumerate(description["rbms"])
        return cls.from_rbms([RBM.from_stored(x, under(f"rbm{i}", tensors)) for i, x in parts])

    def __repr__(self) -> str:
        return f"DBN({self.layers[0]}, {list(self.layers[1:])})"

    @classmethod
    def from_rbms(cls, rbms: Sequence[RBM], *, device: Device = None) -> Self:
        """Stack copies of these RBMs, the first at the bottom; by default on its device."""
        if not isinstance(rbms, list | tuple) or {type(rbm) for rbm in rbms} != {RBM}:
            raise TypeError(f"rbms must be a list of one or more hm.RBM, not {rbms!r}.")
        for index, (lower, upper) in enumerate(pairwise(rbms)):
            if lower.layers[1] != upper.layers[0]:
                raise ValueError(
                    f"The hidden layer of rbms[{index}] is {lower.layers[1]}, but the visible "
                    f"layer of rbms[{index + 1}] is {upper.layers[0]}. They must be the same."
                )
        model = cls(rbms[0].layers[0], [rbm.layers[1] for rbm in rbms])
        model._rbms = nn.ModuleList(deepcopy(rbm).cpu() for rbm in rbms)
        for lower, upper in pairwise(model.rbms):
            upper.stand_on(lower.schemas[1])
        if any(p.dtype.itemsize == 8 for p in model.parameters()):
            model.double()
        return model.to(rbms[0].like.device) if device is None else moved(model, device)

    @classmethod
    def from_parameters(cls, *, rbms: Sequence[Mapping[str, Any]], device: Device = None) -> Self:
        """Build the model from what `RBM.from_parameters` takes, for each RBM."""
        return cls.from_rbms(
            [RBM.from_parameters(**parameters) for parameters in rbms], device=device
        )

    def to_parameters(self) -> dict[str, Any]:
        """Return what ``from_parameters`` takes, as NumPy copies."""
        return {"rbms": [rbm.to_parameters() for rbm in self.rbms]}

    def add_layer(self, hidden: Layer) -> Self:
        """Put a new layer on top. The next `fit` trains it, and leaves the trained ones frozen."""
        rbm = RBM(self.layers[-1], as_units(hidden, "hidden", 1))
        rbm.stand_on(self.schemas[-1])
        self._rbms.append(rbm.to(self.rbms[0].like))
        return self

    def to_mlp(self, outputs: int | None = None, *, dropout: Dropout = 0.0) -> FeedForward:
        """Return the upward pass as a trainable network, with copies of the weights.

        With ``outputs``, a linear layer of that width, at zero, follows the top hidden layer.
        ``dropout`` is the rate of the hidden layers, or a list with the visible layer's first.
        """
        return FeedForward(self.rbms, outputs, dropout)

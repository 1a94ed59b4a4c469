"""The deep belief network."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, NoReturn, Self

from torch import Tensor, nn

from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Schema
from harmonium._devices import Device, moved
from harmonium._models.dbm import stacked
from harmonium._models.machine import Machine
from harmonium._models.mlp import Dropout, FeedForward
from harmonium._models.parameters import Layer, as_units
from harmonium._models.rbm import RBM
from harmonium._units.base import Units


def _stand_on(lower: RBM, rbm: RBM) -> None:
    """Give an RBM's visible units the scales of the hidden ones below, and keep its energy."""
    rbm._standardises, below = False, lower._schemas[1]
    if below.scaled and below.columns != rbm._schema.columns:
        ((biases, weights), kinds), dtype = rbm._exported(), rbm._biases[0].dtype
        rbm._schema = below
        if not rbm._untouched:
            rbm._with(biases, weights, kinds["sigma"]).to(dtype)._moments.fill_(float("nan"))


class DBN(nn.Module):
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
    def layers(self) -> tuple[Units, ...]:
        return (self.rbms[0].layers[0], *(rbm.layers[1] for rbm in self.rbms))

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.rbms[0].columns

    @property
    def _schema(self) -> Schema:
        return self.rbms[0]._schema

    @property
    def _schemas(self) -> list[Schema]:
        return [self._schema, *(rbm._schemas[1] for rbm in self.rbms)]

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
            _stand_on(lower, upper)
        if any(p.dtype.itemsize == 8 for p in model.parameters()):
            model.double()
        return model.to(rbms[0]._biases[0].device) if device is None else moved(model, device)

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
        _stand_on(self.rbms[-1], rbm)
        self._rbms.append(rbm.to(self.rbms[0]._biases[0]))
        return self

    def to_mlp(self, outputs: int | None = None, *, dropout: Dropout = 0.0) -> FeedForward:
        """Return the upward pass as a trainable network, with copies of the weights.

        With ``outputs``, a linear layer of that width, at zero, follows the top hidden layer.
        ``dropout`` is the rate of the hidden layers, or a list with the visible layer's first.
        """
        return FeedForward(self.rbms, outputs, dropout)

    def energy(self, *_states: Array) -> NoReturn:
        """Refuse: a DBN has no energy function."""
        raise TypeError(
            "A DBN has directed layers, so it has no energy, free energy or Gibbs conditionals. "
            "Use log_likelihood or infer, ask one of its rbms, or train a DBM."
        )

    free_energy = conditional_mean = energy

    def _rows(self, X: Array, **allowed: Any) -> Rows:
        return self.rbms[0]._rows(X, **allowed)


Model = Machine | DBN


def machines(model: Model) -> Sequence[Machine]:
    """Return a DBN's RBMs from the bottom up, or any other model on its own."""
    return model.rbms if isinstance(model, DBN) else [model]


def _is_finite(values: Tensor) -> bool:
    # isfinite would take more memory than the values do.
    return not values.numel() or all(extreme.isfinite() for extreme in values.detach().aminmax())


def checked(model: object) -> Model:
    """Return the model or, for a DBN with one hidden layer, the RBM that it is."""
    if not isinstance(model, Model):
        remedy = " Open the file with hm.load." if isinstance(model, str) else ""
        raise TypeError(f"model must be an RBM, BM, DBM or DBN, not {model!r:.80}.{remedy}")
    if not all(_is_finite(values) for values in model.parameters()):
        raise ValueError("The model has NaN or infinite parameters. Load or fit it again.")
    return model.rbms[0] if isinstance(model, DBN) and len(model.rbms) == 1 else model


def undirected(model: object, job: str, remedy: str = "Train a DBM or an RBM for this.") -> Machine:
    """Return the model, if it has the energy function that ``job`` needs."""
    machine = checked(model)
    if isinstance(machine, DBN):
        raise TypeError(
            f"{job} needs an undirected model. A DBN's lower layers are directed, and passing up "
            f"and down through them does not follow its distribution. {remedy}"
        )
    return machine

"""Methods that compare each row with its neighbours one flip away, and so run no chains."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._inference.flips import Flips, is_binary, require_closed_form
from harmonium._models.energy import Energy
from harmonium._training.objective import Context, Gradient, Method, Objective


@dataclass(frozen=True)
class _Flipwise(Method):
    @abstractmethod
    def _slopes(self, gains: Tensor) -> Tensor:
        """Return the derivative of a row's objective by the gain in log p under each flip."""

    def _check(self, energy: Energy) -> None:
        remedy = "Train it with hm.PCD()"
        if not energy.factorises:
            remedy += ", or use an RBM, a DBN or hidden_couplings=False"
        require_closed_form(energy, f"hm.{self!r}", f"{remedy}.")

    def _objective(self, context: Context) -> Objective:
        return _Neighbours(self, context.engine)


@dataclass(frozen=True)
class PseudoLikelihood(_Flipwise):
    """Maximise Σᵢ log p(vᵢ | the other visible units), summed over every unit (Besag 1975).

    It suits binary models whose hidden units are not coupled to each other, and models of any
    kind that have none. It sees only the rows and their neighbours, so it cannot weigh one distant
    mode against another. Missing cells are drawn afresh for each batch, and then count as the
    others do.

    Examples
    --------
    >>> import harmonium as hm
    >>> model = hm.BM(2)
    >>> _ = hm.fit(model, [[0, 0], [1, 1]], method=hm.PseudoLikelihood(), steps=50)
    >>> bool(model.to_parameters()["R"][0, 1] > 0)
    True
    """

    def _slopes(self, gains: Tensor) -> Tensor:
        return -gains.sigmoid()

    def _objective(self, context: Context) -> Objective:
        if is_binary(context.engine.energy):
            return super()._objective(context)
        return _Conditionals(context.engine)


@dataclass(frozen=True)
class RatioMatching(_Flipwise):
    """Minimise Σᵢ (1 - p(vᵢ | the other visible units))², over every unit (Hyvärinen 2007).

    It is for binary models, costs as much as `PseudoLikelihood`, and gives less weight to outlying
    rows.
    """

    def _check(self, energy: Energy) -> None:
        if not is_binary(energy):
            raise ValueError(
                "hm.RatioMatching() needs visible units of two states, Bernoulli or Spin. Train "
                "this model with hm.PCD()."
            )
        super()._check(energy)

    def _slopes(self, gains: Tensor) -> Tensor:
        return -2 * gains.sigmoid().square() * (-gains).sigmoid()


class _Conditionals(Objective):
    """The pseudo-likelihood of a machine with no hidden units, whatever its kinds."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        energy = self._engine.energy
        residuals = weights[:, None] * (v - energy.layers[0].mean(energy.field(0, [v])))
        products = v.T @ residuals
        couplings = dict.fromkeys(energy.couplings, products + products.T)
        return Gradient(residuals.sum(0), couplings, weights @ v)


class _Neighbours(Objective):
    def __init__(self, method: _Flipwise, engine: Engine) -> None:
        self._method, self._engine = method, engine

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        flips = Flips(self._engine.energy, v, self._engine.name)
        biases, couplings = flips.gradient(weights[:, None] * self._method._slopes(flips.gains))
        return Gradient(biases, couplings, weights @ torch.cat(flips.means, 1))

"""Training by the pseudo-likelihood."""

from dataclasses import dataclass

from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._inference.flips import is_binary
from harmonium._training.methods.base import Context, Gradient, Objective
from harmonium._training.methods.neighbours import FlipMethod


@dataclass(frozen=True)
class PseudoLikelihood(FlipMethod):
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

    def slopes(self, gains: Tensor) -> Tensor:
        return -gains.sigmoid()

    def objective(self, context: Context) -> Objective:
        if is_binary(context.engine.energy):
            return super().objective(context)
        return _Conditionals(context.engine)


class _Conditionals(Objective):
    """The pseudo-likelihood of a machine with no hidden units, whatever its kinds."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        energy = self._engine.energy
        residuals = weights[:, None] * (v - energy.layers[0].mean(energy.field(0, [v])))
        couplings = {pair: W.both_ways(v, residuals) for pair, W in energy.couplings.items()}
        return Gradient(residuals.sum(0), couplings, weights @ v)

"""The local rule: pair statistics with the data clamped, minus those of the free-running model.

CD, PCD, tempered SML, variational SML and classic Boltzmann learning differ only in the
posterior of the first phase and the sampler of the second.
"""

from dataclasses import KW_ONLY, dataclass

from torch import Tensor

from harmonium._backends.base import Chains, Engine, Phase
from harmonium._errors import one_of, whole
from harmonium._training.methods.base import Context, Gradient, Method, Objective

POSTERIORS = ("mean-field", "gibbs")


@dataclass(frozen=True)
class LocalMethod(Method):
    k: int
    _: KW_ONLY
    posterior: str = "gibbs"
    iterations: int = 10

    def __post_init__(self) -> None:
        for name in "k", "iterations":
            object.__setattr__(self, name, whole(name, getattr(self, name)))
        one_of("posterior", self.posterior, POSTERIORS)

    @property
    def is_variational(self) -> bool:
        return self.posterior == "mean-field"


def blank(engine: Engine, n: int) -> list[Tensor]:
    return [engine.energy.like.new_zeros(n, size) for size in engine.energy.sizes]


class LocalRule(Objective):
    def __init__(self, method: LocalMethod, context: Context) -> None:
        self._method, self._engine, self._generator = method, context.engine, context.generator
        self._moments = context.moments.split(self._engine.energy.sizes)
        self._clamped: Chains | None = None

    def _positive(self, v: Tensor, weights: Tensor) -> Phase:
        if self._clamped is None:
            self._clamped = self._engine.chains(blank(self._engine, len(v)), clamp=True)
        chains = self._clamped
        if self._engine.energy.factorises:
            chains.load([v, *[None] * len(self._moments[1:])])
            chains.relax(0)
        else:
            chains.load([v, *self._moments[1:]])
            if self._method.posterior == "gibbs":
                chains.sweep(self._method.iterations, self._generator, means=True)
            else:
                chains.relax(self._method.iterations)
        return Phase(chains, weights)

    def _contrast(self, positive: Phase, negative: Phase) -> Gradient:
        means = self._engine.means(positive)
        couplings = self._engine.contrast(positive, negative)
        return Gradient(means - self._engine.means(negative), couplings, means)

"""Contrastive divergence."""

from dataclasses import dataclass

from torch import Tensor

from harmonium._backends.base import Chains, Phase
from harmonium._training.methods.base import Context, Gradient, Objective
from harmonium._training.methods.local_rule import LocalMethod, LocalRule, blank


@dataclass(frozen=True)
class CD(LocalMethod):
    """Contrastive divergence (Hinton 2002): chains start at the batch and run for ``k`` sweeps.

    It learns features quickly, but its gradient is biased: it cannot weigh distant modes.

    Parameters
    ----------
    k : int
    posterior, iterations
        As for `PCD`.
    """

    k: int = 1

    def objective(self, context: Context) -> Objective:
        return _Restarting(self, context)


class _Restarting(LocalRule):
    _free: Chains | None = None

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        positive = self._positive(v, weights)
        if self._free is None:
            self._free = self._engine.chains(blank(self._engine, len(v)))
        self._free.load(positive.chains.states)
        self._free.sweep(self._method.k, self._generator, means=True)
        return self._contrast(positive, Phase(self._free, weights))

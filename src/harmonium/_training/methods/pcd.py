"""Persistent contrastive divergence."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from harmonium._backends.base import Chains, Phase
from harmonium._errors import whole
from harmonium._models.energy import Energy
from harmonium._sampling.base import Sampler, Saved, Target, require_sampler
from harmonium._sampling.defaults import default_move, default_sampler
from harmonium._sampling.moves.gibbs import Gibbs
from harmonium._sampling.starts import base_for, broadened, completed
from harmonium._training.methods.base import Context, Gradient, Objective
from harmonium._training.methods.local_rule import LocalMethod, LocalRule
from harmonium._training.strata import Strata

_ADAPT_EVERY = 50  # steps
_PROPOSALS = 2048  # rows from all over the data, for chains whose batches come from a part of it
_TEMPERED = {"k": 3, "chains": 96}  # in place of the defaults, as each rung costs as much again


@dataclass(frozen=True)
class PCD(LocalMethod):
    """Persistent contrastive divergence, or stochastic maximum likelihood (Tieleman 2008).

    Parameters
    ----------
    k : int
        Sweeps between two updates.
    chains : int
        Chains that run on from update to update.
    sampler : Gibbs or ParallelTempering, optional
        Tempering crosses between modes, at the cost of a replica for each temperature. The default
        is Gibbs, with moves of the blocks of columns that are tied in the data. With real columns,
        an RBM's chains also jump between clusters, and other models are tempered, with 3 sweeps
        and 96 chains in place of the defaults. ``History.settings`` shows what ran.
    balance : bool
        Measure the shares of modes between which the chains cannot cross, and correct them to
        those of the data. The model then carries its modes and log Z, for sampling and scoring.
    posterior : {"gibbs", "mean-field"}
        How coupled hidden units are inferred from the data. Independent ones are exact. Mean field
        raises the bound, and to make that tight it gives up much of the upper layers.
    iterations : int
        Clamped sweeps, or passes of mean field.
    """

    k: int = 10
    chains: int = 256
    _: KW_ONLY
    sampler: Sampler | None = None
    balance: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "chains", whole("chains", self.chains))
        require_sampler(self.sampler)

    def suited(self, energy: Energy) -> Self:
        if self.sampler is not None:
            return self
        if (sampler := default_sampler(energy, training=True)).replicas() == 1:
            return replace(self, sampler=sampler)
        fewer: Any = {x: n for x, n in _TEMPERED.items() if getattr(self, x) == getattr(PCD, x)}
        return replace(self, sampler=sampler, **fewer)

    @property
    def lags(self) -> bool:
        return True

    @property
    def balances(self) -> bool:
        return self.balance

    @property
    def sweeps(self) -> int:
        return self.k * self.replicas()

    def objective(self, context: Context) -> Objective:
        return _Persistent(self, context)

    def replicas(self) -> int:
        return self.chains * (self.sampler or Gibbs()).replicas()


class _Persistent(LocalRule):
    def __init__(self, method: PCD, context: Context) -> None:
        super().__init__(method, context)
        engine, self._count, self._steps = context.engine, method.chains, 0
        # Checkpoints of format 1 store no sampler for chains that were not tempered.
        self._sampler = method.sampler or default_move(engine.energy, training=True)
        self._share = context.share(method.chains)
        states = completed(engine, context.rows(method.chains)[self._share], context.generator)
        self._weight = len(states[0]) / method.chains
        self._proposals = None
        if self._sampler.needs_rows and self._weight < 1:
            rows = context.rows(_PROPOSALS)
            self._proposals = rows.where(~rows.isnan(), self._moments[0])
        self._target = Target(engine, None, self._base)
        self._state = self._sampler.init(self._target, states)

    def _base(self) -> list[Tensor]:
        return broadened(self._engine.energy, base_for(self._engine.energy, self._moments))

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        state, rows = self._state, self._proposals
        if self._steps and self._steps % _ADAPT_EVERY == 0:
            state.adapt(self._target)
        self._steps += 1
        state.rows = v
        if rows is not None:
            size = (round(len(v) / self._weight),)
            state.rows = rows[
                torch.randint(len(rows), size, generator=self._generator, device=v.device)
            ]
        if self.strata is None:
            self._sampler.step(state, self._method.k, self._generator, means=True)
            return self._contrast(self._positive(v, weights), state.phase(self._weight))
        # Weighed before they move, so that chains which leave a mode count against that.
        positive = self._positive(v, weights)
        negative = Phase(state.chains, self.strata.weights(state.chains, positive))
        self._sampler.step(state, self._method.k, self._generator, means=True)
        return self._contrast(positive, negative)

    def persistent(self) -> tuple[Chains, int, int] | None:
        method = self._method
        draws = method.posterior == "gibbs" and not self._engine.energy.factorises
        plain = self._sampler == Gibbs() and not draws
        return (self._state.chains, method.k, method.iterations) if plain else None

    def stratify(self, strata: Strata) -> None:
        self.strata = strata if self._sampler.replicas() == 1 else None

    def publish(self) -> None:
        self._state.publish()

    def tallies(self) -> Sequence[Tensor]:
        return self._state.tallies(self._weight)

    def saved(self) -> Saved:
        by_chain, common = self._state.saved()
        common |= self.strata._asdict() if self.strata else {}
        return Saved(by_chain, common | {"steps": torch.tensor(self._steps)})

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        own = {
            name: saved[name].unflatten(0, (self._count, -1))[self._share].flatten(0, 1)
            for name in self._state.saved().by_chain
        }
        self._state.restore({**saved, **own})
        self._steps, self.strata = int(saved["steps"]), Strata.among(saved)

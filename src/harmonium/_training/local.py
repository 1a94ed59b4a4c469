"""The local rule: pair statistics with the data clamped, minus those of the free-running model.

CD, PCD, tempered SML, variational SML and classic Boltzmann learning differ only in the
posterior of the first phase and the sampler of the second.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor

from harmonium._backends.base import Chains, Engine, Phase
from harmonium._errors import one_of, whole
from harmonium._models.energy import Energy
from harmonium._sampling.gibbs import Walk
from harmonium._sampling.jumps import can_jump, jumped
from harmonium._sampling.plan import Sampler, checked
from harmonium._sampling.starts import base_for, broadened, completed
from harmonium._sampling.tempering import Ladders, ParallelTempering
from harmonium._training.objective import Context, Gradient, Method, Objective

POSTERIORS = ("mean-field", "gibbs")
_RUNGS = 8
_MOST_TEMPERED = 32  # real columns; with more, so few rungs would hardly ever swap
_TUNE_EVERY = 50  # steps
_PROPOSALS = 2048  # rows of all ranks that chains may jump to


@dataclass(frozen=True)
class _Local(Method):
    k: int
    _: KW_ONLY
    posterior: str = "mean-field"
    iterations: int = 10

    def __post_init__(self) -> None:
        for name in "k", "iterations":
            object.__setattr__(self, name, whole(name, getattr(self, name)))
        one_of("posterior", self.posterior, POSTERIORS)


@dataclass(frozen=True)
class CD(_Local):
    """Contrastive divergence (Hinton 2002): chains start at the batch and run for ``k`` sweeps.

    It learns features quickly, but its gradient is biased: `PCD` gives better likelihoods.

    Parameters
    ----------
    k : int
    posterior, iterations
        As for `PCD`.
    """

    k: int = 1

    def _objective(self, context: Context) -> Objective:
        return _Restarting(self, context)


@dataclass(frozen=True)
class PCD(_Local):
    """Persistent contrastive divergence, or stochastic maximum likelihood (Tieleman 2008).

    Parameters
    ----------
    k : int
        Sweeps between two updates.
    chains : int
        Chains that run on from update to update.
    sampler : Gibbs or ParallelTempering, optional
        Tempering crosses between modes, at the cost of a replica for each temperature. With none,
        chains use Gibbs, and those of an RBM with real columns also jump between clusters.
    posterior : {"mean-field", "gibbs"}
        How coupled hidden units are inferred from the data. Independent ones are exact.
    iterations : int
        Passes of mean field, or clamped sweeps.
    """

    k: int = 10
    chains: int = 256
    _: KW_ONLY
    sampler: Sampler | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "chains", whole("chains", self.chains))
        checked(self.sampler)

    def _objective(self, context: Context) -> Objective:
        return _Persistent(self, context)

    def _chains(self) -> int:
        if isinstance(self.sampler, ParallelTempering):
            return self.chains * (self.sampler.temperatures or _RUNGS)
        return self.chains


def default_method(energy: Energy) -> PCD:
    """Gibbs chains freeze in the clusters of real columns, so they must jump or be tempered."""
    real = int((~energy.layers[0].finite).sum())
    if 0 < real <= _MOST_TEMPERED and not can_jump(energy):
        return PCD(k=3, chains=96, sampler=ParallelTempering())
    return PCD()


def _blank(engine: Engine, n: int) -> list[Tensor]:
    return [engine.energy.like.new_zeros(n, size) for size in engine.energy.sizes]


class _LocalRule(Objective):
    def __init__(self, method: _Local, context: Context) -> None:
        self._method, self._engine, self._generator = method, context.engine, context.generator
        self._moments = context.moments.split(self._engine.energy.sizes)
        self._clamped: Chains | None = None

    def _positive(self, v: Tensor, weights: Tensor) -> Phase:
        if self._clamped is None:
            self._clamped = self._engine.chains(_blank(self._engine, len(v)), clamp=True)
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


class _Restarting(_LocalRule):
    _free: Chains | None = None

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        positive = self._positive(v, weights)
        if self._free is None:
            self._free = self._engine.chains(_blank(self._engine, len(v)))
        self._free.load(positive.chains.states)
        self._free.sweep(self._method.k, self._generator, means=True)
        return self._contrast(positive, Phase(self._free, weights))


class _Persistent(_LocalRule):
    def __init__(self, method: PCD, context: Context) -> None:
        super().__init__(method, context)
        engine, sampler = context.engine, method.sampler
        self._ranks, self._share = context.ranks, context.ranks.share(method.chains)
        if method.chains < self._ranks.size:
            raise ValueError(
                f"chains must be at least the number of ranks, {self._ranks.size}, not "
                f"{method.chains}."
            )
        states = completed(engine, context.rows(method.chains)[self._share], context.generator)
        self._worth = len(states[0]) / method.chains
        self._steps = 0
        real = not engine.energy.layers[0].finite.all()
        self._jumps = sampler is None and real and can_jump(engine.energy)
        self._proposals = None
        if self._jumps and self._ranks.size > 1:  # a rank's own rows may all be of one cluster
            rows = context.rows(_PROPOSALS)
            self._proposals = rows.where(~rows.isnan(), self._moments[0])
        if isinstance(sampler, ParallelTempering):
            betas = torch.linspace(0, 1, sampler.temperatures or _RUNGS)
            self._walk: Walk = Ladders(engine, states, None, self._base(), betas, sampler)
        else:
            self._walk = Walk(engine, states, None)

    def _targets(self, batch: Tensor) -> Tensor:
        if (rows := self._proposals) is None:
            return batch
        size = (len(batch) * self._ranks.size,)
        return rows[torch.randint(len(rows), size, generator=self._generator, device=rows.device)]

    def _base(self) -> list[Tensor]:
        return broadened(self._engine.energy, base_for(self._engine.energy, self._moments))

    def gradient(self, v: Tensor, weights: Tensor) -> Gradient:
        if isinstance(self._walk, Ladders) and self._steps and self._steps % _TUNE_EVERY == 0:
            self._walk.tune()
            self._walk.rebase(self._base())
        if self._jumps:
            chains, energy = self._walk.chains, self._engine.energy
            chains.load([jumped(energy, chains.states[0], self._targets(v), self._generator), None])
        self._steps += 1
        self._walk.advance(self._method.k, self._generator, means=True)
        return self._contrast(self._positive(v, weights), self._walk.phase(self._worth))

    def persistent(self) -> tuple[Chains, int] | None:
        plain = type(self._walk) is Walk and not self._jumps
        return (self._walk.chains, self._method.k) if plain else None

    def report(self) -> None:
        self._walk.report()

    def tallies(self) -> Sequence[Tensor]:
        return [self._walk.tallies(self._worth)] if isinstance(self._walk, Ladders) else []

    def saved(self) -> dict[str, Tensor]:
        return self._walk.saved(self._ranks) | {"steps": torch.tensor(self._steps)}

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        self._walk.restore(saved, self._share)
        self._steps = int(saved["steps"])

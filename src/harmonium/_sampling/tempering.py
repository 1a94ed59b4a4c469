"""Parallel tempering, with alternating swaps and an adaptive ladder (Syed et al. 2022)."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.base import Phase
from harmonium._errors import require_memory, whole
from harmonium._models.energy import States
from harmonium._sampling.base import Move, Sampler, Saved, State, Target
from harmonium._sampling.moves.gibbs import Gibbs

_UNTUNED, _FIRST_TRIED, _MOST = 8, 16, 64  # temperatures


class _Diagnostics(NamedTuple):
    betas: tuple[float, ...] = ()
    swap_rates: tuple[float, ...] = ()


# Those of each living sampler's last run, by its id. No run ever reads them.
_last_runs: dict[int, _Diagnostics] = {}


@dataclass(frozen=True)
class ParallelTempering(Sampler):
    """Chains at several temperatures that swap places, and so cross between modes.

    The temperatures run from independent units with the data's means (beta = 0) to the model
    (beta = 1), and move until all neighbours swap equally often.

    Parameters
    ----------
    temperatures : int, optional
        How many there are. By default ``sample`` measures how many the model needs, and ``fit``
        takes 8.
    """

    temperatures: int | None = None
    move: Move = field(default=Gibbs(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.temperatures is not None:
            count = whole("temperatures", self.temperatures, least=2)
            object.__setattr__(self, "temperatures", count)

    @property
    def betas(self) -> tuple[float, ...]:
        """The ladder of its last run."""
        return _last_runs.get(id(self), _Diagnostics()).betas

    @property
    def swap_rates(self) -> tuple[float, ...]:
        """The share of swaps that each pair of neighbours accepted in its last run."""
        return _last_runs.get(id(self), _Diagnostics()).swap_rates

    @property
    def title(self) -> str:
        return "Parallel tempering"

    @property
    def needs_rows(self) -> bool:
        return self.move.needs_rows

    def replicas(self, tuning: Tensor | None = None) -> int:
        return self.temperatures or _UNTUNED if tuning is None else len(tuning)

    def tune(self, pilot: Callable[[Tensor], State], generator: torch.Generator) -> Tensor:
        """Return a ladder. It then stays fixed, which keeps the sampler exact."""
        count = self.temperatures or _FIRST_TRIED
        require_memory(4 * count, f"A ladder of {count:,} temperatures", "Use fewer.")
        betas = torch.linspace(0, 1, count)
        for _ in range(3):
            ladders = pilot(betas)
            assert isinstance(ladders, Ladders)
            for sweeps in 8, 16:
                self.step(ladders, sweeps, generator)
                ladders.respace()
            self.step(ladders, 32, generator)
            rejected = 1.01 - ladders.swap_rates
            # Round trips are cheapest when about half of all swaps are rejected.
            enough = min(_MOST, 2 + math.ceil(2.5 * float(rejected.sum())))
            betas = respaced(ladders.betas, rejected, self.temperatures or enough)
        return betas

    def init(self, target: Target, states: States, tuning: Tensor | None = None) -> "Ladders":
        count = self.replicas(tuning)
        size = 24 * len(states[0]) * count * sum(n + 16 for n in target.engine.energy.sizes)
        require_memory(size, f"A ladder of {count:,} temperatures", "Use fewer.")
        betas = torch.linspace(0, 1, count) if tuning is None else tuning
        return Ladders(self, target, states, betas)

    def step(
        self, state: State, sweeps: int, generator: torch.Generator, *, means: bool = False
    ) -> None:
        assert isinstance(state, Ladders)
        for remaining in reversed(range(sweeps)):
            # The move comes last, as a swap leaves the summed layers stale.
            beta = state.swap(generator)
            self.move.step(state, 1, generator, means=means and not remaining, beta=beta)
        if state.betas.is_cpu:  # a GPU is asked only where the host waits for it anyway
            state.publish()


def respaced(betas: Tensor, costs: Tensor, count: int) -> Tensor:
    """Place ``count`` temperatures so that each gap takes an equal share of the gaps' costs."""
    cumulative = np.concatenate([[0], np.cumsum(costs.cpu().double().numpy())])
    placed = np.interp(np.linspace(0, cumulative[-1], count), cumulative, betas.cpu().numpy())
    return torch.from_numpy(placed).to(betas)


class Ladders(State):
    """A ladder of replicas for each chain. Replicas keep their states and swap temperatures."""

    def __init__(
        self, sampler: ParallelTempering, target: Target, states: States, betas: Tensor
    ) -> None:
        n, rungs, clamp, like = len(states[0]), len(betas), target.clamp, target.engine.energy.like
        if isinstance(clamp, Tensor) and len(clamp) > 1:
            clamp = clamp.repeat_interleave(rungs, 0)
        replicas = [x.repeat_interleave(rungs, 0) for x in states]
        super().__init__(target.engine, replicas, clamp, target.base())
        self.betas, self._sampler = betas.to(like, copy=True), sampler
        self._replica = torch.arange(n * rungs, device=like.device).view(n, rungs)  # on each rung
        self._visited_base = torch.zeros(n * rungs, dtype=torch.bool, device=like.device)
        self._swaps = like.new_zeros(2, rungs - 1)  # accepted, offered
        self._round = 0

    @property
    def states(self) -> list[Tensor]:
        return [x[self._replica[:, -1]] for x in self.chains.states]

    @property
    def renewed(self) -> float:
        """The share of cold replicas that have been at the base, where all memory is lost."""
        return float(self._visited_base[self._replica[:, -1]].float().mean())

    @property
    def swap_rates(self) -> Tensor:
        return self._swaps[0] / self._swaps[1].clamp(min=1)

    def _of_replicas(self, of_rungs: Tensor) -> Tensor:
        values = of_rungs.new_empty(self._replica.numel())
        values[self._replica] = of_rungs
        return values

    def swap(self, generator: torch.Generator) -> Tensor:
        """Offer every other pair of neighbours a swap, and return each replica's temperature."""
        first, rungs = self._round % 2, len(self.betas)
        lower, upper = slice(first, rungs - 1, 2), slice(first + 1, rungs, 2)
        offered = self.betas.clone()
        offered[lower], offered[upper] = self.betas[upper], self.betas[lower]
        gain = self.chains.log_ratio(self._of_replicas(self.betas), self._of_replicas(offered))
        hot, cold = self._replica[:, lower], self._replica[:, upper]
        # exp would go through MKL, whose threads then spin beside those of the kernels.
        chance = (gain[hot] + gain[cold]).clamp_(max=0).expm1_().add_(1)
        swap = torch.rand(chance.shape, generator=generator, device=chance.device) < chance
        hot, cold = torch.where(swap, cold, hot), torch.where(swap, hot, cold)
        self._replica[:, lower], self._replica[:, upper] = hot, cold
        self._swaps[0, lower] += chance.mean(0)
        self._swaps[1, lower] += 1
        self._round += 1
        self._visited_base.index_fill_(0, self._replica[:, 0], True)
        return self._of_replicas(self.betas)

    def publish(self) -> None:
        if (key := id(self._sampler)) not in _last_runs:
            weakref.finalize(self._sampler, _last_runs.pop, key, None)
        _last_runs[key] = _Diagnostics(tuple(self.betas.tolist()), tuple(self.swap_rates.tolist()))

    def respace(self) -> None:
        self.publish()
        self.betas = respaced(self.betas, 1.01 - self.swap_rates, len(self.betas))
        self._swaps.zero_()

    def adapt(self, target: Target) -> None:
        self.respace()
        self.rebase(target.base())

    def tallies(self, weight: float) -> Sequence[Tensor]:
        return [self._swaps.mul_(weight)]

    def phase(self, weight: float = 1.0) -> Phase:
        weights = torch.zeros_like(self.betas)
        weights[-1].fill_(weight / len(self._replica))
        return Phase(self.chains, self._of_replicas(weights))

    def saved(self) -> Saved:
        assert self.base is not None
        ladder = {"betas": self.betas, "swaps": self._swaps, "round": torch.tensor(self._round)}
        by_chain = super().saved().by_chain | {"replica": self._replica}
        return Saved(by_chain, ladder | {"base": torch.cat(list(self.base))})

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        super().restore(saved)
        n, rungs = self._replica.shape
        self.rebase(saved["base"].to(self.betas).split(self.engine.energy.sizes))
        self.betas.copy_(saved["betas"])
        # The replicas may have been numbered in other runs of chains.
        self._replica.copy_(torch.arange(n)[:, None] * rungs + saved["replica"] % rungs)
        self._swaps.copy_(saved["swaps"])
        self._round = int(saved["round"])

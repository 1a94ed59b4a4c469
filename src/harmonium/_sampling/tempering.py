"""Parallel tempering, with alternating swaps and an adaptive ladder (Syed et al. 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.base import Clamp, Engine, Phase
from harmonium._errors import whole
from harmonium._models.energy import States
from harmonium._ranks import ALONE, Ranks
from harmonium._sampling.gibbs import Walk


@dataclass
class ParallelTempering:
    """Gibbs chains at several temperatures that swap places, and so cross between modes.

    The temperatures run from independent units with the data's means (beta = 0) to the model
    (beta = 1), and move until all neighbours swap equally often.

    Parameters
    ----------
    temperatures : int, optional
        How many there are. By default ``sample`` measures how many the model needs, and ``fit``
        takes 8.

    Attributes
    ----------
    betas, swap_rates : tuple of float
        After use: the ladder, and the share of swaps that each pair of neighbours accepted.
    """

    temperatures: int | None = None
    betas: tuple[float, ...] = field(default=(), init=False, repr=False, compare=False)
    swap_rates: tuple[float, ...] = field(default=(), init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.temperatures is not None:
            self.temperatures = whole("temperatures", self.temperatures, least=2)


def respaced(betas: Tensor, costs: Tensor, count: int) -> Tensor:
    """Place ``count`` temperatures so that each gap takes an equal share of the gaps' costs."""
    cumulative = np.concatenate([[0], np.cumsum(costs.cpu().double().numpy())])
    placed = np.interp(np.linspace(0, cumulative[-1], count), cumulative, betas.cpu().numpy())
    return torch.from_numpy(placed).to(betas)


class Ladders(Walk):
    """``n`` ladders of replicas. Replicas keep their states and swap their temperatures."""

    def __init__(
        self,
        engine: Engine,
        states: States,
        clamp: Clamp,
        base: States,
        betas: Tensor,
        report: ParallelTempering,
    ) -> None:
        n, rungs = len(states[0]), len(betas)
        if isinstance(clamp, Tensor) and len(clamp) > 1:
            clamp = clamp.repeat_interleave(rungs, 0)
        super().__init__(engine, [x.repeat_interleave(rungs, 0) for x in states], clamp, base)
        self._engine, self._clamp, self._base = engine, clamp, base
        self.betas, self._report = betas.to(self._like), report
        device = self._like.device
        self._replica = torch.arange(n * rungs, device=device).view(n, rungs)  # on each rung
        self._visited_base = torch.zeros(n * rungs, dtype=torch.bool, device=device)
        self._swaps = self._like.new_zeros(2, rungs - 1)  # accepted, offered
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

    def _swap(self, generator: torch.Generator) -> None:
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

    def advance(self, sweeps: int, generator: torch.Generator, *, means: bool = False) -> None:
        for remaining in reversed(range(sweeps)):
            # The sweep comes last, as a swap leaves the summed layers stale.
            self._swap(generator)
            beta = self._of_replicas(self.betas)
            self.chains.sweep(1, generator, beta, means=means and not remaining)
            self._visited_base.index_fill_(0, self._replica[:, 0], True)
        if self._like.is_cpu:  # a GPU is asked only where the host waits for it anyway
            self.report()

    def report(self) -> None:
        self._report.betas = tuple(self.betas.tolist())
        self._report.swap_rates = tuple(self.swap_rates.tolist())

    def tune(self) -> None:
        self.report()
        self.betas = respaced(self.betas, 1.01 - self.swap_rates, len(self.betas))
        self._swaps.zero_()

    def rebase(self, base: States) -> None:
        """Follow a model whose moments have moved in training."""
        self._base = base
        self.chains = self._engine.chains(self.chains.states, self._clamp, base)

    def tallies(self, worth: float) -> Tensor:
        """Scale the counts of swaps, so that their sum over the ranks tunes all ladders alike."""
        return self._swaps.mul_(worth)

    def phase(self, worth: float = 1.0) -> Phase:
        weights = torch.zeros_like(self.betas)
        weights[-1].fill_(worth / len(self._replica))
        return Phase(self.chains, self._of_replicas(weights))

    def saved(self, ranks: Ranks = ALONE) -> dict[str, Tensor]:
        ladder = {"betas": self.betas, "replica": ranks.joined(self._replica), "swaps": self._swaps}
        ladder |= {"round": torch.tensor(self._round), "base": torch.cat(list(self._base))}
        return super().saved(ranks) | ladder

    def restore(self, saved: Mapping[str, Tensor], share: slice = slice(None)) -> None:
        (first, last, _), rungs = share.indices(len(saved["replica"])), len(self.betas)
        super().restore(saved, slice(first * rungs, last * rungs))
        self.rebase(saved["base"].to(self._like).split(self._engine.energy.sizes))
        self.betas.copy_(saved["betas"])
        # Each rank numbered its replicas from zero.
        firsts = torch.arange(last - first)[:, None] * rungs
        self._replica.copy_(firsts + saved["replica"][share] % rungs)
        self._swaps.copy_(saved["swaps"])
        self._round = int(saved["round"])

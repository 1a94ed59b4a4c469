"""Moves of whole blocks, between patterns that no single flip connects."""

from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._devices import constant
from harmonium._models.energy import Energy
from harmonium._sampling.base import State
from harmonium._sampling.moves.gibbs import Gibbs

_EVERY = 4  # sweeps
_MOST = 6  # blocks in a pass without a kernel, where each costs as much as a sweep


def exchange(state: State, generator: torch.Generator, beta: Tensor | None) -> None:
    """Offer each block in turn one of its patterns, by Metropolis-Hastings.

    A block that has none of its patterns stays as it is. The summed layers are summed out, since
    hidden units that stand for a pattern would hold it fast, and they are left stale.
    """
    blocks = state.engine.energy.blocks
    if blocks is None or state.clamp is True or state.chains.exchange(generator, beta):
        return
    energy, (v, *hidden) = state.energy(beta), state.chains.states

    def log_weight(v: Tensor) -> Tensor:
        measure = energy.layers[0].log_measure(v).sum(1)
        return energy.log_weight([v, *hidden], energy.summed) + measure

    weight = log_weight(v)
    each = list(blocks.each())
    if len(each) > _MOST:
        picks = torch.randperm(len(each), generator=generator, device=v.device)[:_MOST]
        each = [each[pick] for pick in picks.tolist()]
    for block in each:
        slots, patterns, chances = (constant(array, v.device) for array in block)
        u = torch.rand(2, len(v), 1, generator=generator, device=v.device)
        new = (chances.cumsum(0)[:-1] < u[0]).sum(1)
        before = (v[:, None, slots] == patterns).all(2).to(chances) @ chances  # zero if it has none
        proposed = v.index_copy(1, slots, patterns[new].to(v))
        other = log_weight(proposed)
        accept = u[1, :, 0].log() < other - weight + (before / chances[new]).log()
        if state.clamp is not None:
            accept &= ~((proposed != v) & state.clamp).any(1)
        v, weight = proposed.where(accept[:, None], v), other.where(accept, weight)
    state.chains.load([v, *[None] * len(hidden)])


@dataclass(frozen=True)
class WithBlocks(Gibbs):
    """Gibbs sweeps, with an `exchange` before every few."""

    @staticmethod
    def suits(energy: Energy) -> bool:
        return energy.blocks is not None and 0 not in energy.summed

    def step(
        self,
        state: State,
        sweeps: int,
        generator: torch.Generator,
        *,
        means: bool = False,
        beta: Tensor | None = None,
    ) -> None:
        for left in range(sweeps, 0, -_EVERY):
            exchange(state, generator, beta)
            state.chains.sweep(min(left, _EVERY), generator, beta, means=means and left <= _EVERY)

    def anneal(self, state: State, schedule: Tensor, generator: torch.Generator) -> Tensor:
        gains = []
        for first in range(0, max(1, len(schedule) - 1), _EVERY):
            piece = schedule[first : first + _EVERY + 1]
            if piece[0] < 1:  # where the kernels' rounding is still to be corrected for
                exchange(state, generator, piece[0])
            gains.append(state.chains.anneal(piece, generator))
        return sum(gains[1:], gains[0])

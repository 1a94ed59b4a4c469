"""Gibbs sampling, which the backends run."""

from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._sampling.base import Move, State


@dataclass(frozen=True)
class Gibbs(Move):
    """Gibbs sampling: whole layers at once where their units are independent, else unit by unit.

    An RBM's sweep goes from v to h and back to v; a DBM's takes the odd layers, then the even ones.
    """

    @property
    def title(self) -> str:
        return "Gibbs sampling"

    def move(
        self, state: State, sweeps: int, generator: torch.Generator, beta: Tensor | None
    ) -> None:
        self.step(state, sweeps, generator, beta=beta)

    def step(
        self,
        state: State,
        sweeps: int,
        generator: torch.Generator,
        *,
        means: bool = False,
        beta: Tensor | None = None,
    ) -> None:
        state.chains.sweep(sweeps, generator, beta, means=means)  # in one call of the kernels

    def anneal(self, state: State, schedule: Tensor, generator: torch.Generator) -> Tensor:
        return state.chains.anneal(schedule, generator)

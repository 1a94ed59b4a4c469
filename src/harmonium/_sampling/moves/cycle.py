"""Several moves as one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._sampling.base import Move, State


@dataclass(frozen=True)
class Cycle(Move):
    """Each of ``moves`` in turn."""

    moves: tuple[Move, ...]

    @property
    def needs_rows(self) -> bool:
        return any(move.needs_rows for move in self.moves)

    def move(
        self, state: State, sweeps: int, generator: torch.Generator, beta: Tensor | None
    ) -> None:
        for move in self.moves:
            move.move(state, sweeps, generator, beta)

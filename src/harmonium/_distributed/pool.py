"""What the ranks add up in a step, in one flat all-reduce."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from harmonium._distributed.ranks import Ranks

_LOOK_EVERY = 32  # steps between two readings of the signals from a GPU, each of which waits for it


def _copy(target: Tensor, source: Tensor) -> None:
    if target.is_cpu and source.is_cpu:
        np.copyto(target.numpy(), source.numpy())  # PyTorch would wake its threads
    else:
        target.copy_(source)


class Pool:
    """Sums tensors over the ranks. Signals, such as Ctrl-C, travel with them."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self._calls = ranks, 0
        self._flat = torch.empty(0)
        self._parts: list[Tensor] = []

    def add_up(self, tensors: Sequence[Tensor], signals: Sequence[bool]) -> list[bool]:
        """Sum the tensors in place, and return which signals some rank has raised.

        A signal may be heard some steps late, so it must stay raised until it is.
        """
        if not self._parts:
            like, sizes = tensors[0], [x.numel() for x in tensors]
            device = like.device if like.is_cuda else "cpu"
            self._flat = torch.empty(sum(sizes) + len(signals), dtype=like.dtype, device=device)
            *parts, self._signals = self._flat.split([*sizes, len(signals)])
            self._parts = [part.view(x.shape) for part, x in zip(parts, tensors, strict=True)]
        for part, x in zip(self._parts, tensors, strict=True):
            _copy(part, x)
        for index, raised in enumerate(signals):
            self._signals[index].fill_(raised)
        self._ranks.add_up(self._flat)
        for part, x in zip(self._parts, tensors, strict=True):
            _copy(x, part)
        self._calls += 1
        if not self._flat.is_cpu and self._calls % _LOOK_EVERY:
            return [False] * len(signals)
        return [count > 0 for count in self._signals.tolist()]

"""Blocks of visible units that change together, and the patterns between which each moves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Block = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # slots, patterns × slots, chances


class Blocks(NamedTuple):
    """Blocks end to end, as the kernels read them. They may overlap, and are no part of the law."""

    slots: NDArray[np.int64]
    patterns: NDArray[np.float32]  # for each block, a row of its slots' values for each pattern
    chances: NDArray[np.float32]  # with which each pattern of a block is proposed
    ends: NDArray[np.int64]  # where each block starts in those three, and where the last ends

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Blocks":
        sizes = [(0, 0, 0), *([part.size for part in block] for block in blocks)]
        kinds = zip(zip(*blocks, strict=True), (np.int64, np.float32, np.float32), strict=True)
        flat: Any = (np.concatenate(parts, None).astype(dtype) for parts, dtype in kinds)
        return cls(next(flat), next(flat), next(flat), np.cumsum(sizes, 0, np.int64))

    def each(self) -> Iterator[Block]:
        for first, last in zip(self.ends, self.ends[1:], strict=False):
            arrays: Any = zip((self.slots, self.patterns, self.chances), first, last, strict=True)
            slots, patterns, chances = (x[a:b] for x, a, b in arrays)
            yield slots, patterns.reshape(-1, len(slots)), chances

    def tensors(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in self._asdict().items()}

    @classmethod
    def from_stored(cls, tensors: Mapping[str, Tensor]) -> "Blocks":
        return cls(**{name: tensor.numpy() for name, tensor in tensors.items()})

"""Labelled rows as a network reads them, with their mean field computed once."""

import tempfile
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.rows import Rows
from harmonium._devices import uploaded
from harmonium._models.mlp import FeedForward
from harmonium._progress import bar

Index = NDArray[np.int64]

_MOST_HELD_OUT = 5000


def _means(network: FeedForward, rows: Rows, progress: bool | None) -> NDArray[np.float16]:
    """Return μ for every row and then, if cells are missing, the row with those filled.

    They lie in a nameless file, as they can be far larger than the rows.
    """
    if network.dbm is None and not rows.has_missing:
        return np.empty((len(rows), 0), np.float16)
    most = torch.finfo(torch.float16).max
    with tempfile.TemporaryFile() as file, bar(progress, "Mean field", len(rows), "rows") as shown:
        for chunk in rows.slices(sum(units.width for units in network.layers)):
            v = rows.take(chunk, network.like)
            filled = [v := network.filled(v)] if rows.has_missing else []
            means = torch.cat([*network.marginals(v), *filled], 1).clamp_(-most, most)
            file.write(means.half().cpu().numpy().tobytes())
            shown.update(len(v))
        file.flush()
        return np.memmap(file, np.float16, "c").reshape(len(rows), -1)


@dataclass(frozen=True)
class Examples:
    """Those of some rows that ``index`` lists, with their coded targets."""

    rows: Rows
    targets: Tensor
    means: NDArray[np.float16]
    index: Index

    @classmethod
    def of(cls, network: FeedForward, rows: Rows, targets: Tensor, progress: bool | None) -> Self:
        return cls(rows, targets, _means(network, rows, progress), np.arange(len(rows)))

    def only(self, index: Index) -> Self:
        return replace(self, index=index)

    def take(self, index: Index, network: FeedForward) -> tuple[Tensor, list[Tensor], Tensor]:
        """Return some rows, their marginals and their targets, ready for the network."""
        like, y = network.like, self.targets[torch.from_numpy(index)]
        sizes = [units.width for units in network.layers[2:]] if network.down else []
        means = uploaded(torch.from_numpy(self.means[index]), like.device).to(like)
        *marginals, filled = means.split([*sizes, means.shape[1] - sum(sizes)], 1)
        v = self.rows.take(index, like)
        y = uploaded(y.to(like.dtype) if y.is_floating_point() else y, like.device)
        return v.where(~v.isnan(), filled) if self.rows.has_missing else v, marginals, y


def hold_out(targets: Tensor, seed: int) -> tuple[Index, Index]:
    """Split off a tenth of the rows for validation. Every class keeps a row to train on."""
    order = np.random.default_rng(seed).permutation(len(targets))
    if not targets.is_floating_point():
        order = np.delete(order, np.unique(targets.numpy()[order], return_index=True)[1])
    held = np.sort(order[: min(len(targets) // 10, _MOST_HELD_OUT)])
    return np.delete(np.arange(len(targets)), held), held

"""Chains that stand for each mode in the share that it has in the batch.

Where chains cannot cross between modes, any difference between their shares and the batch's is a
force that nothing answers. It moves the modes' weights by hundreds of nats, and bends their shapes.
Weighted so, the gradient is that of the likelihood within each mode.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._backends.base import Chains, Phase
from harmonium._models.mixture import Mixture


class Strata(NamedTuple):
    """The log odds of the modes, as a linear function of a visible state."""

    slopes: Tensor
    intercepts: Tensor

    @classmethod
    def of(cls, modes: Mixture) -> "Strata":
        return cls(
            modes.fields[0].float().contiguous(), modes.odds(modes.fields[0][:1] * 0).float()
        )

    @classmethod
    def among(cls, saved: Mapping[str, Tensor]) -> "Strata | None":
        return cls(*(saved[name].cpu() for name in cls._fields)) if "slopes" in saved else None

    def _labels(self, v: Tensor) -> NDArray[np.int64]:
        # einsum uses no other thread, which would spin beside those of the kernels.
        odds = np.einsum("ni,ki->nk", v.cpu().numpy(), self.slopes.numpy())
        labels: NDArray[np.int64] = (odds + self.intercepts.numpy()).argmax(1)
        return labels

    def weights(self, chains: Chains, batch: Phase) -> Tensor:
        """Return each chain's weight. A mode that is short of chains gets some of the fullest's."""
        states, rows, count = chains.states, batch.chains.states, len(self.slopes)
        own, theirs = self._labels(states[0]), self._labels(rows[0])
        shares = np.bincount(theirs, batch.weights.cpu().numpy(), count)
        counts, due = np.bincount(own, minlength=count), len(own) * shares / (shares.sum() or 1)
        short = np.flatnonzero(counts < due / 2)
        for mode in short:
            for row in np.flatnonzero(theirs == mode)[: int(np.ceil(due[mode] / 2)) - counts[mode]]:
                if counts[fullest := (counts - due).argmax()] > 1:
                    own[chain := (own == fullest).argmax()] = mode
                    counts[[fullest, mode]] += -1, 1
                    for x, source in zip(states, rows, strict=True):
                        x[chain] = source[row]
        if len(short):
            chains.load(states)
        weights = shares[own] / counts[own] + shares[counts == 0].sum() / len(own)
        return torch.from_numpy(weights).to(batch.weights)

"""``hm.sequence_weights``."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.identity import Codes, count_similar
from harmonium._backends.cpu.kernels.threads import share
from harmonium._data.rows import Array, to_numpy
from harmonium._errors import real, refusal, say

_TILE = 2048  # sequences that stay in cache while the earlier ones stream past


def sequence_weights(X: Array, identity: float = 0.8) -> Array:
    """Return 1 / the number of sequences that resemble each one, itself included.

    As ``sample_weight`` in `fit`, they stop a much-sequenced clade from counting many times.
    Their sum is the effective number of sequences. The time grows with the square of the number
    of sequences, and the memory in proportion to it.

    Parameters
    ----------
    X : data frame, array or tensor of shape (sequences, sites)
        Letters or codes.
    identity : float
        Two sequences resemble each other if they agree in at least this share of the sites
        where neither is missing. A gap is a letter like any other.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.sequence_weights([list("ACDEF"), list("ACDEW"), list("WWWWW")]).tolist()
    [0.5, 0.5, 1.0]
    """
    if real("identity", identity, positive=True) > 1:
        raise refusal(say("{identity} must be at most 1, not {}.", identity), "Write 0.8 for 80%.")
    codes = _codes(X)
    counts = np.zeros(len(codes), np.int64)
    for start in range(0, len(codes), _TILE):
        _add_tile(counts, codes, start, float(identity))
    weights = 1 / counts.clip(min=1)  # a sequence with no letters does not even resemble itself
    if not isinstance(X, torch.Tensor):
        return weights
    return torch.from_numpy(weights).to(X.device, torch.float32 if X.is_mps else torch.float64)


def _codes(X: Array) -> Codes:
    """Number each column's letters from 1, with 0 for a missing one."""
    X = to_numpy(X, "X") if isinstance(X, torch.Tensor) else X
    if np.ndim(X) != 2 or 0 in np.shape(X):
        raise ValueError(
            "X must have a row for each sequence and a column for each site, as the result of "
            f"read_alignment has, but its shape is {np.shape(X)}."
        )
    columns = (pd.factorize(cells)[0] + 1 for _, cells in pd.DataFrame(X, copy=False).items())
    return np.stack([column.astype(np.min_scalar_type(column.max())) for column in columns], 1)


def _add_tile(counts: NDArray[np.int64], codes: Codes, start: int, identity: float) -> None:
    """Count the pairs whose later sequence lies in one tile."""
    tile = slice(start, start + _TILE)
    others = np.ascontiguousarray(codes[tile].T)
    sites, width = others.shape
    found = []

    def compare(first: int, last: int) -> None:
        by_other, scratch = (
            np.zeros(width, np.int64),
            np.empty((2, width), np.min_scalar_type(sites)),
        )
        count_similar(counts[first:last], by_other, codes[first:last], others, identity, scratch)
        found.append(by_other)

    share(compare, start, start * others.size / 32)
    counts[tile] += sum(found)
    # Within the tile each pair is met from both sides, so one side's count is enough.
    share(lambda first, last: compare(start + first, start + last), width, width * others.size / 32)

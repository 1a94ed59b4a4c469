"""What the experiments on models of a few units share."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

import harmonium as hm

Floats = NDArray[np.float64]

# At this size the kernels would save less than their first compilation costs.
BACKEND = "torch"


def all_states(n: int) -> Floats:
    """Return the states of ``n`` binary units, in the order of counting."""
    return np.array(list(product([0.0, 1.0], repeat=n)))


def spelt(state: Floats) -> str:
    return "".join(f"{x:.0f}" for x in state)


def counts(rows: Floats) -> Floats:
    """Return how often each of `all_states` is among the rows."""
    n = rows.shape[1]
    return np.bincount((rows @ 2 ** np.arange(n)[::-1]).astype(int), minlength=2**n).astype(float)


def distribution(model: hm.RBM | hm.BM) -> Floats:
    """Return the exact probability of each visible state."""
    score = hm.log_likelihood(model, all_states(model.layers[0].n), method="exact", backend=BACKEND)
    p: Floats = np.exp(score.per_row)
    return p


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))

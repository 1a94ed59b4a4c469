"""Small data and comparisons for the tests of training."""

import numpy as np
import torch

import harmonium as hm

MODELS = {
    "rbm": lambda: hm.RBM(8, 5),
    "bm": lambda: hm.BM(8, 3),
    "dbm": lambda: hm.DBM(8, [5, 4]),
    "dbn": lambda: hm.DBN(8, [5, 4]),
}


def clusters(rows=300, width=8, seed=0):
    """Return noisy copies of three patterns, which are the same for every seed."""
    rng = np.random.default_rng(seed)
    patterns = np.arange(width) * 3 // width == np.arange(3)[:, None]
    return (patterns[rng.integers(3, size=rows)] ^ (rng.random((rows, width)) < 0.05)).astype("u1")


def independent_score(X):
    """Return the log-likelihood per row of independent units that are fitted to X."""
    p = np.mean(X, axis=0)
    return (p * np.log(p) + (1 - p) * np.log(1 - p)).sum()


def assert_equal_models(model, other):
    assert (type(model), repr(model), model.columns) == (type(other), repr(other), other.columns)
    torch.testing.assert_close(
        model.state_dict(), other.state_dict(), rtol=0, atol=0, equal_nan=True
    )


def differ(model, other):
    pairs = zip(model.parameters(), other.parameters(), strict=True)
    return not all(torch.equal(a, b) for a, b in pairs)

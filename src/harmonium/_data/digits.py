"""The handwritten digits that come with scikit-learn, from Alpaydin and Kaynak by way of UCI."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

SIDE = 8


class Digits(NamedTuple):
    test: NDArray[np.uint8]
    valid: NDArray[np.uint8]
    train: NDArray[np.uint8]


def digits(seed: int = 0) -> Digits:
    """Return the 1,797 pictures in black and white, split at random.

    Examples
    --------
    >>> import harmonium as hm
    >>> [X.shape for X in hm.digits()]  # test, valid, train
    [(300, 64), (200, 64), (1297, 64)]
    """
    X = np.random.default_rng(seed).permutation(load_digits().data >= 8).astype(np.uint8)
    return Digits(*np.split(X, [300, 500]))

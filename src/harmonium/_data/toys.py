"""Small data sets whose distributions are known exactly."""

import numpy as np
from numpy.typing import NDArray

from harmonium._errors import refusal, require_memory, say, term, whole

_MOST_BITS = 20  # whose settings are all listed


def _checked_count(n: int | None, bits: int, width: int, name: str) -> int:
    """Return how many settings of the free bits to make: ``n``, or all of them."""
    if n is None and bits > _MOST_BITS:
        raise refusal(
            f"There are about 2^{bits} patterns, which is too many to list.",
            say("Lower {}, or give {n} to draw some of them.", term(name)),
        )
    count = 1 << bits if n is None else whole("n", n)
    require_memory(6 * count * width, f"Making {count:,} rows", say("Lower {n} or {}.", term(name)))
    return count


def _listed(bits: int) -> NDArray[np.bool_]:
    return np.indices((2,) * bits, np.uint8).reshape(bits, 1 << bits).T.astype(bool)


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole("seed", seed, least=0))


def parity(bits: int = 4, n: int | None = None, *, seed: int | None = None) -> NDArray[np.float32]:
    """Return rows with an even number of ones, which only hidden units can tell from noise.

    Parameters
    ----------
    bits : int
        The length of a row, at least 2.
    n : int, optional
        Draw this many rows, each pattern with the same chance. By default all 2^(bits - 1)
        patterns come once, for up to 21 bits.
    seed : int, optional

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.parity(3).astype(int).tolist()
    [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    """
    bits, generator = whole("bits", bits, least=2), _generator(seed)
    count = _checked_count(n, bits - 1, bits, "bits")
    free = (
        _listed(bits - 1)
        if n is None
        else generator.integers(2, size=(count, bits - 1), dtype=bool)
    )
    return np.hstack([free, np.logical_xor.reduce(free, 1, keepdims=True)], dtype=np.float32)


def bars_and_stripes(
    size: int = 4, n: int | None = None, *, seed: int | None = None
) -> NDArray[np.float32]:
    """Return square images, flattened, in which either all rows or all columns are of one colour.

    Parameters
    ----------
    size : int
        The side of an image.
    n : int, optional
        Draw this many images, each pattern with the same chance. By default all 2^(size + 1) - 2
        patterns come once, for a size of up to 19.
    seed : int, optional

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.bars_and_stripes(4).shape
    (30, 16)
    """
    size, generator = whole("size", size), _generator(seed)
    count = _checked_count(n, size + 1, size * size + size, "size")

    def distinct(codes: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A code is a direction and a colour for each line. Plain images keep one direction."""
        kept: NDArray[np.bool_] = codes[~codes[:, 0] | (codes[:, 1:] != codes[:, 1:2]).any(1)]
        return kept

    codes = distinct(_listed(size + 1)) if n is None else np.empty((0, size + 1), bool)
    while n is not None and len(codes) < count:
        drawn = generator.integers(2, size=(count - len(codes), size + 1), dtype=bool)
        codes = np.concatenate([codes, distinct(drawn)])
    images = np.where(codes[:, :1, None], codes[:, None, 1:], codes[:, 1:, None])
    return images.reshape(len(codes), -1).astype(np.float32)

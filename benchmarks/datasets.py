"""Loaders for the public data under the folder given as ``--data``."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

TWENTY = (
    "accidents", "ad", "baudio", "bbc", "bnetflix", "book", "c20ng", "cr52", "cwebkb", "dna",
    "jester", "kdd", "kosarek", "msnbc", "msweb", "nltcs", "plants", "pumsb_star", "tmovie",
    "tretail",
)  # fmt: skip


def mnist(
    folder: Path, split: Literal["train", "test"]
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the grey images (0 to 255) and labels of LeCun, Cortes and Burges."""
    with np.load(folder / "mnist" / "mnist.npz") as arrays:
        return arrays[f"x_{split}"], arrays[f"y_{split}"]


def binarized_mnist(folder: Path, split: Literal["train", "test"]) -> NDArray[np.uint8]:
    """Return the fixed binarisation of Salakhutdinov and Murray (2008).

    Its rows are in another order than those of `mnist`, and each image is transposed.
    """
    with np.load(folder / "mnist" / "binarized.npz") as arrays:
        rows: NDArray[np.uint8] = arrays[f"x_{split}"]
    return rows


def published_rbm(folder: Path) -> dict[str, NDArray[np.float32]]:
    """Return W, b and c of the CD25(500) RBM of Salakhutdinov and Murray (2008), as float32.

    Its pixels are in the order of `binarized_mnist`.
    """
    with np.load(folder / "mnist" / "rbm_cd25_500.npz") as arrays:
        return {name: arrays[name].astype(np.float32) for name in ("W", "b", "c")}


def twenty(folder: Path, name: str, split: Literal["train", "valid", "test"]) -> NDArray[np.uint8]:
    """Return one of the `TWENTY` sets of Lowd and Davis (2010) and Van Haaren and Davis (2012)."""
    return np.loadtxt(folder / "twenty" / f"{name}.{split}.data.gz", delimiter=",", dtype=np.uint8)

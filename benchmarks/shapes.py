"""Block Gibbs on models of other shapes, where the kernels must never lose to plain PyTorch."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

import datasets
import harmonium as hm
import plain
from timing import Entrant, race

# Visible units, hidden units, the bias of all, chains, sweeps. At a bias of 0 half of the units
# flip in each sweep, as in a fresh model, which is the worst case; at -3 about a tenth do.
SHAPES = {
    "small": (64, 32, 0, 512, 1000),
    "fresh": (784, 500, 0, 512, 50),
    "large": (4096, 2048, -3, 256, 20),
    "large and fresh": (4096, 2048, 0, 256, 20),
    "wide and sparse": (20_000, 128, -5, 256, 20),
}


def shapes(folder: Path, repeats: int) -> None:
    """Block Gibbs on other shapes, with random weights; and one chain of the published RBM."""
    rng = np.random.default_rng(0)
    for name, (visible, hidden, bias, chains, sweeps) in SHAPES.items():
        W = rng.normal(0, 0.01, (visible, hidden)).astype(np.float32)
        b, c = (np.full(n, bias, np.float32) for n in W.shape)
        _race(name, {"W": W, "b": b, "c": c}, chains, sweeps, repeats)
    _race("one chain", datasets.published_rbm(folder), 1, 5000, repeats)


def _race(
    name: str, parameters: dict[str, np.ndarray], chains: int, sweeps: int, repeats: int
) -> None:
    W, b, c = (torch.from_numpy(parameters[key]) for key in "Wbc")
    start, model = plain.draw(b.repeat(chains, 1)), hm.RBM.from_parameters(**parameters)
    ours = partial(hm.sample, model, chains, start=start.numpy(), sweeps=sweeps, seed=0)
    entrants = [
        Entrant("harmonium", ours, chains * sweeps),
        Entrant(
            "plain PyTorch", partial(plain.rbm_sweeps, W, b, c, start, sweeps), chains * sweeps, 1
        ),
    ]
    print(f" {name}: {len(b):,} x {len(c):,}, {chains} x {sweeps:,} sweeps")
    race(entrants, unit="chain-sweep", describe=lambda v: f"{v.mean():.1%} on", repeats=repeats)

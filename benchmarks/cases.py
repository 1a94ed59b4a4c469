"""The races: one job each, through Harmonium's public calls and through its rivals'.

The rivals get their data as float32, converted before the clock starts. Each case's
docstring is printed as the heading.
"""

import warnings
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

import datasets
import harmonium as hm
import peers
import plain
from timing import Entrant, race

CHAINS = 512
BATCH = 100


def sample(folder: Path, repeats: int, sweeps: int = 200) -> None:
    """Block Gibbs on the published 784x500 RBM, 512 chains x 200 sweeps."""
    parameters = datasets.published_rbm(folder)
    W, b, c = (parameters[name] for name in "Wbc")
    start = _start(datasets.binarized_mnist(folder, "train"))
    work = CHAINS * sweeps
    loop = partial(plain.rbm_sweeps, *map(_tensor, (W, b, c, start)), sweeps)
    entrants = [
        _our_sweeps(hm.RBM.from_parameters(**parameters), start, sweeps),
        Entrant("plain PyTorch", loop, work),
    ]
    for name, sampler in peers.SAMPLERS.items():
        try:
            entrants.append(Entrant(name, sampler(W, b, c, start.astype(np.float32), sweeps), work))
        except ModuleNotFoundError as error:
            print(f"  {name} skipped: {error}; see benchmarks/requirements.txt")
    race(entrants, unit="chain-sweep", describe=partial(_states, start), repeats=repeats)


def ais(folder: Path, repeats: int, chains: int = 128, temperatures: int = 2000) -> None:
    """AIS on the published RBM (log Z 451.28), 128 chains x 2,000 temperatures."""
    parameters = datasets.published_rbm(folder)
    X = datasets.binarized_mnist(folder, "train")
    model = hm.RBM.from_parameters(**parameters)
    size = {"chains": chains, "temperatures": temperatures}
    ours = partial(hm.log_partition, model, method="ais", base=X, seed=0, **size)
    loop = partial(
        plain.rbm_ais, *(_tensor(parameters[name]) for name in "Wbc"), _tensor(X), **size
    )
    entrants = [
        Entrant("harmonium", ours, chains * temperatures),
        Entrant("plain PyTorch", loop, chains * temperatures),
    ]
    # The schedule is short on purpose: this measures speed, and both estimates are rough.
    with warnings.catch_warnings(action="ignore", category=hm.ReliabilityWarning):
        race(entrants, unit="chain-sweep", describe=_log_z, repeats=repeats)


def pcd1(folder: Path, repeats: int, epochs: int = 2) -> None:
    """PCD-1 on a fresh 784x500 RBM, batch 100, 1,200 steps."""
    X = datasets.binarized_mnist(folder, "train")
    steps = epochs * len(X) // BATCH
    peer = partial(peers.sklearn_pcd, X.astype(np.float32), 500, batch_size=BATCH, epochs=epochs)
    entrants = [
        Entrant("harmonium", lambda: _fit(hm.RBM(784, 500), X, 1, steps).to_parameters(), steps),
        Entrant("scikit-learn", peer, steps),
    ]
    race(entrants, unit="step", describe=partial(_rbm_error, _start(X)), repeats=repeats)


def pcd25(folder: Path, repeats: int, steps: int = 600, plain_steps: int = 100) -> None:
    """PCD-25 on a fresh 784x500 RBM, batch 100, 600 steps."""
    X = datasets.binarized_mnist(folder, "train")
    loop = partial(plain.rbm_pcd, _tensor(X), 500, k=25, batch_size=BATCH, steps=plain_steps)
    entrants = [
        Entrant("harmonium", lambda: _fit(hm.RBM(784, 500), X, 25, steps).to_parameters(), steps),
        Entrant("plain PyTorch", loop, plain_steps),
    ]
    print(
        f"  The plain loop's steps all cost the same: it runs {plain_steps}; ratios are per step."
    )
    race(entrants, unit="step", describe=partial(_rbm_error, _start(X)), repeats=repeats)


def sites(folder: Path, repeats: int, sweeps: int = 200) -> None:
    """Site-wise Gibbs on a BM of the 200 most variable MNIST pixels, 512 chains x 200 sweeps."""
    X = datasets.binarized_mnist(folder, "train")
    means = X.mean(0)
    X = X.take(np.sort(np.argsort(means * (1 - means))[-200:]), axis=1)
    model = _fit(hm.BM(200), X, k=5, steps=1000)
    parameters, start = model.to_parameters(), _start(X)
    R, b, v = map(_tensor, (parameters["R"], parameters["b"], start))
    work = CHAINS * sweeps
    entrants = [
        _our_sweeps(model, start, sweeps),
        Entrant("plain PyTorch", partial(plain.site_sweeps, R, b, v, sweeps), work),
        Entrant("tuned PyTorch", partial(plain.tuned_site_sweeps, R, b, v, sweeps), work),
    ]
    race(entrants, unit="chain-sweep", describe=partial(_states, start), repeats=repeats)


def dbm_sweeps(folder: Path, repeats: int, sweeps: int = 100) -> None:
    """Two-block Gibbs on a briefly trained 784-500-1000 DBM, 512 chains x 100 sweeps."""
    model = _trained_dbm(folder)
    start = _start(datasets.binarized_mnist(folder, "train"))
    loop = partial(plain.dbm_sweeps, *_dbm_tensors(model.to_parameters()), _tensor(start), sweeps)
    entrants = [
        _our_sweeps(model, start, sweeps),
        Entrant("plain PyTorch", loop, CHAINS * sweeps),
    ]
    race(entrants, unit="chain-sweep", describe=partial(_states, start), repeats=repeats)


def dbm_step(folder: Path, repeats: int, steps: int = 100) -> None:
    """100 more steps on a 784-500-1000 DBM: 10 mean-field iterations, 5 sweeps, batch 100."""
    parameters = _trained_dbm(folder).to_parameters()
    X = datasets.binarized_mnist(folder, "train")

    def ours() -> Any:
        return _fit(hm.DBM.from_parameters(**parameters), X, 5, steps).to_parameters()

    settings = {"k": 5, "iterations": 10, "batch_size": BATCH, "steps": steps}
    loop = partial(plain.dbm_pcd, *_dbm_tensors(parameters), _tensor(X), **settings)
    entrants = [Entrant("harmonium", ours, steps), Entrant("plain PyTorch", loop, steps)]
    race(entrants, unit="step", describe=partial(_dbm_error, _start(X)), repeats=repeats)


def _fit(model: Any, X: NDArray[np.uint8], k: int, steps: int) -> Any:
    method = hm.PCD(k=k, chains=BATCH, posterior="mean-field", balance=False)  # as in the peers
    hm.fit(model, X, method=method, batch_size=BATCH, steps=steps, seed=0, progress=False)
    return model


@cache
def _trained_dbm(folder: Path) -> Any:
    return _fit(hm.DBM(784, [500, 1000]), datasets.binarized_mnist(folder, "train"), 5, 1000)


def _our_sweeps(model: Any, start: NDArray[np.uint8], sweeps: int) -> Entrant:
    run = partial(hm.sample, model, len(start), start=start, sweeps=sweeps, seed=0)
    return Entrant("harmonium", run, len(start) * sweeps)


def _start(X: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.random.default_rng(0).choice(X, CHAINS, replace=False)


def _tensor(array: ArrayLike) -> Tensor:
    return torch.from_numpy(np.asarray(array).astype(np.float32))


def _dbm_tensors(parameters: Mapping[str, Any]) -> tuple[list[Tensor], list[Tensor]]:
    return [*map(_tensor, parameters["weights"])], [*map(_tensor, parameters["biases"])]


def _states(start: NDArray[np.uint8], states: ArrayLike) -> str:
    v = np.asarray(states)
    return f"{v.mean():.1%} on, {(v != start).mean():.1%} changed"


def _log_z(estimate: Any) -> str:
    return f"log Z {float(estimate):.2f}"


def _rbm_error(rows: NDArray[np.uint8], parameters: Mapping[str, Any]) -> str:
    v, W, b, c = map(_tensor, (rows, *(parameters[name] for name in "Wbc")))
    return _reconstruction_error(v, torch.addmm(c, v, W).sigmoid(), W, b)


def _dbm_error(rows: NDArray[np.uint8], parameters: Mapping[str, Any]) -> str:
    weights, biases = _dbm_tensors(parameters)
    v, h1, _ = plain.dbm_mean_field(weights, biases, _tensor(rows), iterations=10)
    return _reconstruction_error(v, h1, weights[0], biases[0])


def _reconstruction_error(v: Tensor, h: Tensor, W: Tensor, b: Tensor) -> str:
    """Give a sign that training took place; it is no measure of a model's quality."""
    error = (torch.addmm(b, h, W.T).sigmoid() - v).square().sum(1).mean()
    return f"reconstruction error {error:.1f}"

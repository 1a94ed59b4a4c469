"""A Potts model of the Kunitz domain: its quality, and its speed beside adabmDCA.

Times are processor seconds, on one thread. Both libraries get the same sequence weights, and every
model is judged by the same fresh chains. Without adabmDCA only Harmonium's figures are printed.
"""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import harmonium as hm
from timing import hardware

STATES = 21
LEAST_R = 0.9  # fits are timed until their pair correlations reach this
FRESH_CHAINS, FRESH_SWEEPS = 10_000, 200


def timed(run: Callable[..., Any], *arguments: Any, **settings: Any) -> tuple[Any, float]:
    began = time.process_time()
    return run(*arguments, **settings), time.process_time() - began


def one_hot(codes: NDArray[Any]) -> NDArray[np.float32]:
    return np.eye(STATES, dtype=np.float32)[codes.astype(int)]


def connected(codes: NDArray[Any], weights: NDArray[Any] | None = None) -> NDArray[Any]:
    """Return f(a at i, b at j) - f(a at i) f(b at j), for all letters and all sites i < j."""
    x, site = one_hot(codes).reshape(len(codes), -1), np.arange(codes.shape[1]).repeat(STATES)
    return np.cov(x.T, aweights=weights, ddof=0, dtype=np.float32)[site[:, None] < site]


@dataclass(frozen=True)
class Family:
    X: pd.DataFrame
    weights: NDArray[np.float64]
    touching: NDArray[np.bool_]

    @property
    def codes(self) -> NDArray[Any]:
        return np.stack([cells.cat.codes for _, cells in self.X.items()], 1)

    def fit(self, steps: int | None, seed: int) -> hm.BM:
        model = hm.BM(hm.units_for(self.X))
        hm.fit(model, self.X, sample_weight=self.weights, steps=steps, seed=seed, progress=False)
        return model

    def r(self, parameters: dict[str, Any], seed: int) -> float:
        """Compare the family's pair correlations with those of chains from random sequences."""
        model = hm.BM.from_parameters(**parameters)
        start = np.random.default_rng(seed).integers(STATES, size=(FRESH_CHAINS, self.X.shape[1]))
        settings = {"start": start, "sweeps": FRESH_SWEEPS, "sampler": hm.Gibbs(), "seed": seed}
        fresh = hm.sample(model, FRESH_CHAINS, **settings)
        return np.corrcoef(connected(fresh), connected(self.codes, self.weights))[0, 1]

    def precision(self, model: hm.BM) -> float:
        """Return the share of contacts in the top pairs, one a site, that are over four apart."""
        pairs = np.triu_indices(len(self.touching), 5)
        best = np.argsort(-hm.contacts(model)[pairs])[: len(self.touching)]
        return self.touching[pairs][best].mean()


def kunitz(folder: Path) -> Family:
    """Return Pfam's alignment and the contact map, from Tubiana, Cocco and Monasson (2019)."""
    X = hm.read_alignment(folder / "proteins" / "Kunitz_domain_MSA.fasta.gz")
    touching = scipy.io.loadmat(folder / "proteins" / "contact_map14_extended.mat")["cm"] != 0
    return Family(X, hm.sequence_weights(X), touching)


def shortest_fit(family: Family, seed: int) -> float | None:
    """Return the time of the first fit that reaches the r, as the steps double."""
    for steps in (125 * 2**doublings for doublings in range(8)):
        model, seconds = timed(family.fit, steps, seed)
        r = family.r(model.to_parameters(), seed)
        print(f"  {f'Harmonium, {steps:,} steps':52}{seconds:7.1f} s  r {r:.3f}", flush=True)
        if r >= LEAST_R:
            return seconds
    return None


def sweeps(family: Family, model: hm.BM, chains: int = 1000, repeats: int = 3) -> None:
    import adabm

    parameters = model.to_parameters()
    plain, start = hm.BM.from_parameters(**parameters), family.codes[:chains]
    entrants = {"Harmonium, Gibbs": lambda n: hm.sample(plain, chains, start=start, sweeps=n)}
    for name in "metropolis", "gibbs":
        entrants[f"adabmDCA, {name.title()}"] = adabm.sampler(name, parameters, one_hot(start))
    print(f"Sweeps of {chains:,} chains, in microseconds for each chain and sweep")
    rounds = [[timed(run, 20)[1] for run in entrants.values()] for _ in range(repeats + 1)]
    medians = [statistics.median(times[1:]) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(entrants, medians, strict=True):
        ratio = seconds / medians[0]
        against = f"{ratio:7.1f}x" * name.startswith("adabm")
        print(f"  {name:24}{seconds / chains / 20 * 1e6:8.1f}{against}", flush=True)


def peer_fit(family: Family, ours: float, cap: float, seed: int, **settings: Any) -> None:
    import adabm

    parameters, steps, seconds = adabm.fit(family.X, family.weights, LEAST_R, cap, seed, settings)
    r = family.r(parameters, seed)
    label = f"adabmDCA, {', '.join(map(str, settings.values())) or 'defaults'}, {steps:,} steps"
    ratio = f"{'over ' * int(r < LEAST_R)}{seconds / ours:.1f}x"
    print(f"  {label:52}{seconds:7.1f} s  r {r:.3f}  {ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds proteins/")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--cap", type=float, default=4, help="adabmDCA's time, in multiples of our default fit's"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    family, seed = kunitz(arguments.data), arguments.seed
    print(hardware())
    print(f"{len(family.X):,} sequences, which weigh {family.weights.sum():,.0f}")

    family.fit(2, seed)  # compiles
    model, seconds = timed(family.fit, None, seed)
    r, precision = family.r(model.to_parameters(), seed), family.precision(model)
    print(f"The default fit takes {seconds:.1f} s")
    print(f"  pair correlations of fresh chains: r {r:.3f}")
    print(f"  contacts in the top pairs: {precision:.3f}")
    has_peer = importlib.util.find_spec("adabmDCA") is not None
    if has_peer:
        sweeps(family, model)
    print(f"Time to r {LEAST_R}")
    shortest = shortest_fit(family, seed)
    if has_peer and shortest:
        cap = arguments.cap * seconds
        peer_fit(family, shortest, cap, seed)
        # Its defaults are meant for a GPU, so it also gets settings that suit one core.
        peer_fit(family, shortest, cap, seed, sampler="gibbs", n_chains=500, learning_rate=0.1)


if __name__ == "__main__":
    main()

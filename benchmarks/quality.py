"""Held-out likelihoods. The test rows are read only with --test; otherwise the validation rows."""

import argparse
import time
from pathlib import Path
from typing import Any

import datasets
import harmonium as hm


def _fitted(folder: Path, name: str, split: Any, label: str, model: Any, **settings: Any) -> None:
    X, valid = (datasets.twenty(folder, name, part) for part in ("train", "valid"))
    began = time.perf_counter()
    hm.fit(model, X, valid=valid, seed=0, progress=False, **settings)
    seconds = time.perf_counter() - began
    estimate = hm.log_likelihood(model, datasets.twenty(folder, name, split), seed=0)
    print(f"  {name:10}{label:22}{seconds:5.0f} s  {estimate}", flush=True)


def published(folder: Path, split: str) -> None:
    """The published 784x500 RBM: log Z 451.28, and -86.34 on the test rows."""
    model = hm.RBM.from_parameters(**datasets.published_rbm(folder))
    # It was trained on all 60,000 images, so it has no validation rows.
    X = datasets.binarized_mnist(folder, "test" if split == "test" else "train")
    for method in "ais", "raise":
        began = time.perf_counter()
        estimate = hm.log_likelihood(model, X, method=method, seed=0)
        print(f"  {method:6}{time.perf_counter() - began:5.0f} s  {estimate}", flush=True)


def defaults(folder: Path, split: str) -> None:
    """Default settings, with validation rows."""
    _fitted(folder, "nltcs", split, "RBM(16, 32)", hm.RBM(16, 32))
    _fitted(folder, "jester", split, "RBM(100, 200)", hm.RBM(100, 200))
    _fitted(folder, "dna", split, "BM(180, 20), no S", hm.BM(180, 20, hidden_couplings=False))
    _fitted(folder, "accidents", split, "BM(111, 50), no S", hm.BM(111, 50, hidden_couplings=False))


def trainers(folder: Path, split: str) -> None:
    """RBM(69, 100) on plants, 4,000 steps by each method, with all else at its default."""
    methods = {
        "CD-1": hm.CD(),
        "CD-10": hm.CD(10),
        "SML (PCD-10)": hm.PCD(),
        "tempered SML": hm.PCD(k=5, chains=64, sampler=hm.ParallelTempering()),
        "ratio matching": hm.RatioMatching(),
        "pseudo-likelihood": hm.PseudoLikelihood(),
    }
    for label, method in methods.items():
        _fitted(folder, "plants", split, label, hm.RBM(69, 100), method=method, steps=4000)


def seeds(folder: Path, split: str) -> None:
    """RBM(69, 100) on plants, with nothing but the rows and a seed."""
    X, scored = (datasets.twenty(folder, "plants", part) for part in ("train", split))
    for seed in range(5):
        history = hm.fit(model := hm.RBM(69, 100), X, seed=seed, progress=False)
        print(f"  {history}  {hm.log_likelihood(model, scored, seed=0)}", flush=True)


CASES = {case.__name__: case for case in (published, defaults, trainers, seeds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds mnist/ and twenty/")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--test", action="store_true", help="score the test rows")
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"{name}: {CASES[name].__doc__}", flush=True)
        CASES[name](arguments.data, "test" if arguments.test else "valid")


if __name__ == "__main__":
    main()

"""Hide a fifth of a table's observed cells, and let each method restore them from the rest.

The house votes are from the Congressional Quarterly Almanac, by way of Schlimmer (1987) and UCI;
the wine and breast cancer tables come with scikit-learn. Every method has its default settings.
Masks for development are used unless --test is given.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

import harmonium as hm

HIDDEN_SHARE = 0.2


def votes(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(folder / "votes" / "house-votes-84.data", header=None, na_values="?")
    return table.add_prefix("vote").rename(columns={"vote0": "party"})


TABLES: dict[str, Callable[[Path], pd.DataFrame]] = {
    "votes": votes,
    "wine": lambda _: load_wine(as_frame=True).data,
    "cancer": lambda _: load_breast_cancer(as_frame=True).data,
}


def as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    return table.replace({"n": "0", "y": "1", "democrat": "0", "republican": "1"}).astype(float)


def by_harmonium(table: pd.DataFrame, hidden: int, seed: int) -> pd.DataFrame:
    model = hm.RBM(hm.units_for(table), hidden)
    hm.fit(model, table, seed=seed, progress=False)
    return as_numbers(hm.impute(model, table, seed=seed))


def by_scikit_learn(table: pd.DataFrame, imputer: KNNImputer) -> pd.DataFrame:
    """Standardise first, as distances between rows would otherwise hear only the widest column."""
    X = as_numbers(table)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        z = imputer.set_output(transform="pandas").fit_transform((X - X.mean()) / X.std())
    return z * X.std() + X.mean()


def scores(table: pd.DataFrame, hidden: int, seed: int) -> dict[str, float]:
    """Return each method's error on the same hidden cells."""
    truth = as_numbers(table)
    observed = np.flatnonzero(truth.notna())
    mask = np.zeros(table.shape, bool)
    count = round(HIDDEN_SHARE * len(observed))
    mask.flat[np.random.default_rng(seed).choice(observed, count, replace=False)] = True
    gappy = table.mask(mask)
    results = {
        f"Harmonium RBM, {hidden} hidden": by_harmonium(gappy, hidden, seed),
        "KNNImputer": by_scikit_learn(gappy, KNNImputer()),
        "IterativeImputer": by_scikit_learn(gappy, IterativeImputer(random_state=seed)),
        "column mean": by_scikit_learn(gappy, SimpleImputer()),
    }

    def error(filled: pd.DataFrame) -> float:
        if (truth.nunique() == 2).all():
            return float(((filled > 0.5) != truth).to_numpy()[mask].mean())
        return float(np.sqrt(np.mean(((filled - truth) / truth.std()).to_numpy()[mask] ** 2)))

    return {name: error(filled) for name, filled in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds votes/")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--masks", type=int, default=5)
    parser.add_argument("--hidden", type=int, default=32)
    parser.add_argument("--test", action="store_true", help="use the test masks")
    arguments = parser.parse_args()
    seeds = range(arguments.masks) if arguments.test else range(1000, 1000 + arguments.masks)
    for name in arguments.only:
        table = TABLES[name](arguments.data)
        errors = pd.DataFrame([scores(table, arguments.hidden, seed) for seed in seeds])
        measure = "share wrong" if name == "votes" else "RMSE in standard deviations"
        print(f"{name} {table.shape}: {measure}; excess over Harmonium ± its standard error")
        for method, values in errors.items():
            excess = values - errors.iloc[:, 0]
            versus = f"  {excess.mean():+.4f} ± {excess.sem():.4f}" if excess.any() else ""
            print(f"  {method:28}{values.mean():.4f}{versus}", flush=True)


if __name__ == "__main__":
    main()

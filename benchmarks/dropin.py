"""BernoulliRBM beside scikit-learn's, as the features of a logistic regression on the digits.

Both have their default settings but for the batch size. Each seed has its own split, with a third
of the rows held out. The digits come with scikit-learn, from Alpaydin and Kaynak by way of UCI.
"""

import argparse
import statistics
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import BernoulliRBM as Original
from sklearn.pipeline import make_pipeline

from harmonium.sklearn import BernoulliRBM
from timing import hardware, seconds, use_all_cores

KINDS = {"Harmonium": BernoulliRBM, "scikit-learn": Original}


def accuracy(kind: type, batch_size: int, seed: int, X: np.ndarray, y: np.ndarray) -> float:
    train, test, labels, truth = train_test_split(X, y, test_size=1 / 3, random_state=seed)
    rbm = kind(batch_size=batch_size, random_state=seed)
    pipeline = make_pipeline(rbm, LogisticRegression(max_iter=1000))
    return pipeline.fit(train, labels).score(test, truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    use_all_cores()
    print(hardware())
    X, y = load_digits(return_X_y=True)
    X = X / 16
    print(f"{'batch':>5}  {'':14}{'accuracy (range)':23}{'fit, float64':>14}{'fit, float32':>14}")
    for batch_size in 10, 100:
        # These come first, so that no timed fit compiles.
        scores = {n: [accuracy(k, batch_size, s, X, y) for s in seeds] for n, k in KINDS.items()}
        times: dict[str, list[list[float]]] = {name: [[], []] for name in KINDS}
        for seed in seeds:
            for name, kind in KINDS.items():
                for taken, rows in zip(times[name], (X, X.astype(np.float32)), strict=True):
                    rbm = kind(batch_size=batch_size, random_state=seed)
                    taken.append(seconds(partial(rbm.fit, rows)))
        medians = {name: list(map(statistics.median, both)) for name, both in times.items()}
        for name, found in scores.items():
            quality = f"{statistics.mean(found):.3f} ({min(found):.3f}-{max(found):.3f})"
            fits = "".join(f"{taken:12.3f} s" for taken in medians[name])
            print(f"{batch_size:5}  {name:14}{quality:23}{fits}")
        ratios = np.divide(medians["scikit-learn"], medians["Harmonium"])
        print(f"{'':7}{'ratio':37}" + "".join(f"{ratio:12.1f} x" for ratio in ratios))


if __name__ == "__main__":
    main()

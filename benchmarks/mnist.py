"""Train models on MNIST. A stopped run goes on where it was.

The first 55,000 grey training images are used, drawn afresh as binary pixels in each batch. The
last 5,000 are for validation. The test rows are read only with --test.
"""

import argparse
import resource
import time
from pathlib import Path
from typing import Any

import matplotlib.image
import numpy as np
from numpy.typing import NDArray

import datasets
import harmonium as hm

TRAINING_ROWS = 55_000
EPOCHS = 40


class Job:
    def __init__(self, data: Path, work: Path, test: bool) -> None:
        self.data, self.work, self.test = data, work, test
        images, labels = datasets.mnist(data, "train")
        self.grey, self.held_grey = np.split(images / np.float32(255), [TRAINING_ROWS])
        self.labels, self.held_labels = np.split(labels, [TRAINING_ROWS])
        noise = np.random.default_rng(0).random(self.held_grey.shape)
        self.valid = (noise < self.held_grey).astype(np.uint8)

    def fit(self, name: str, model: Any, steps: int, **settings: Any) -> Any:
        def log(_: Any, history: hm.History) -> None:
            print(f"{name}: step {history.steps[-1]:,}, {history.valid[-1]:.2f}", flush=True)

        path = self.work / f"{name}.safetensors"
        if path.exists():
            return hm.load(path)
        history = hm.fit(
            model,
            self.grey,
            valid=self.valid,
            steps=steps,
            batch_size=128,
            seed=0,
            checkpoint=self.work / f"{name}.checkpoint",
            resume=True,
            callbacks=[log],
            record_every=steps // 4,
            **settings,
        )
        hm.save(model, path)
        print(f"{name}: {history}; peak memory {peak_gigabytes():.2f} GB", flush=True)
        return model

    def score(self, name: str, model: Any, *methods: str) -> None:
        rows, split = self.valid, "validation"
        if self.test:  # the fixed binarisation holds each image transposed
            images = datasets.binarized_mnist(self.data, "test").reshape(-1, 28, 28)
            rows, split = images.transpose(0, 2, 1).reshape(-1, 784), "test"
        for method in methods:
            estimate = hm.log_likelihood(model, rows, method=method, seed=0)
            print(f"{name}, {split}, {method}: {estimate}", flush=True)

    def classify(self, name: str, model: Any) -> None:
        network = hm.fine_tune(
            model,
            self.grey,
            self.labels,
            valid=(self.held_grey, self.held_labels),
            epochs=EPOCHS,
            patience=EPOCHS,
            seed=0,
            checkpoint=self.work / f"{name}-classifier.checkpoint",
            resume=True,
        )
        splits = {"validation": (self.held_grey, self.held_labels)}
        if self.test:
            images, labels = datasets.mnist(self.data, "test")
            splits["test"] = images / np.float32(255), labels
        for split, (X, y) in splits.items():
            print(f"{name}, {split} error: {np.mean(network.predict(X) != y):.2%}", flush=True)
        print(f"{name}: peak memory {peak_gigabytes():.2f} GB", flush=True)

    def sheet(self, name: str, model: Any) -> None:
        """Draw 100 fresh chains after 20,000 sweeps."""
        images: NDArray[np.float32] = hm.sample(model, 100, sweeps=20_000, seed=0)
        picture = images.reshape(5, 20, 28, 28).transpose(0, 2, 1, 3).reshape(5 * 28, -1)
        matplotlib.image.imsave(self.work / f"{name}.png", picture, cmap="gray_r")


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def trained_dbn(job: Job) -> Any:
    method = hm.PCD(k=10, chains=128)
    rbm = job.fit("rbm", hm.RBM(784, 500), 40_000, method=method, learning_rate=5e-3, l2=5e-5)
    model = hm.DBN.from_rbms([rbm]).add_layer(2000)
    return job.fit("dbn", model, 20_000, method=method, learning_rate=1.5e-3, l2=5e-5)


def trained_dbm(job: Job) -> Any:
    method = hm.PCD(k=10, chains=128, posterior="mean-field", balance=False)
    settings = {"method": method, "learning_rate": 5e-3, "l2": 2e-5}
    return job.fit("dbm", hm.DBM(784, [500, 1000]), 40_000, pretrain=True, **settings)


def rbm(job: Job) -> None:
    settings = {"method": hm.PCD(balance=False), "learning_rate": 1e-2, "l2": 2.5e-5}
    job.score("RBM 500", job.fit("long-rbm", hm.RBM(784, 500), 60_000, **settings), "ais", "raise")


def bm(job: Job) -> None:
    settings = {"method": hm.PCD(k=10, chains=128), "learning_rate": 4e-3, "l2": 5e-5}
    model = hm.BM(784, 1000, hidden_couplings=False)
    model = job.fit("bm", model, 36_000, l1=(3e-5, 0), **settings)
    job.score("BM 1000", model, "ais", "raise")


def dbn(job: Job) -> None:
    model = trained_dbn(job)
    job.score("its first RBM", model.rbms[0], "ais")
    job.score("DBN 500-2000", model, "bound", "importance")
    job.sheet("dbn", model)


def dbm(job: Job) -> None:
    model = trained_dbm(job)
    job.score("DBM 500-1000", model, "bound")
    job.sheet("dbm", model)


def dbn_classifier(job: Job) -> None:
    job.classify("dbn", trained_dbn(job))
    job.classify("random", hm.DBN(784, [500, 2000]))


def dbm_classifier(job: Job) -> None:
    job.classify("dbm", trained_dbm(job))


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (rbm, bm, dbn, dbm, dbn_classifier, dbm_classifier)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds mnist/")
    parser.add_argument("--work", type=Path, default=Path("runs"), help="for models and pictures")
    parser.add_argument("--test", action="store_true", help="score the test rows")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    began = time.process_time()
    JOBS[arguments.job](Job(arguments.data, arguments.work, arguments.test))
    print(f"{(time.process_time() - began) / 60:.0f} processor minutes")


if __name__ == "__main__":
    main()

"""The shares of ten far-apart clusters of 200 bits, by `harmonium train` and `sample` alone."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHARES = np.array([40, 20, 12, 8, 6, 5, 4, 2, 2, 1]) / 100
BITS = 200


def drawn_by_commands(rows: NDArray[Any], n: int, seed: int) -> NDArray[np.float32]:
    """Train with no options, and draw ``n`` rows from the saved model in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        data, model, drawn = (Path(folder, x) for x in ("rows.npy", "model.safetensors", "new.npy"))
        np.save(data, rows.astype(np.uint8))
        for line in ("train", data, "-o", model), ("sample", model, "-n", n, "-o", drawn):
            began = time.perf_counter()
            command = [sys.executable, "-m", "harmonium", *map(str, line), f"--seed={seed}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"{line[0]}: {time.perf_counter() - began:.1f} s", flush=True)
        print(f"The model's file: {model.stat().st_size / 1e6:.2f} MB")
        return np.asarray(np.load(drawn), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--noise", type=float, default=0.05, help="the chance that a bit flips")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    centres = rng.random((len(SHARES), BITS)) < 0.5
    counts = (arguments.rows * SHARES).round().astype(int)
    labels = rng.permutation(np.arange(len(SHARES)).repeat(counts))
    rows = centres[labels] ^ (rng.random((len(labels), BITS)) < arguments.noise)
    drawn = drawn_by_commands(rows, 10_000, arguments.seed)
    apart = drawn @ ~centres.T + (1 - drawn) @ centres.T
    shares = np.bincount(apart.argmin(1), minlength=len(SHARES)) / len(drawn)
    print("Shares in %:", *(100 * shares).round(1))
    print(f"The largest error: {100 * abs(shares - SHARES).max():.2f} points")
    print(f"Bits that differ from the nearest centre: {apart.min(1).mean() / BITS:.2%}")


if __name__ == "__main__":
    main()

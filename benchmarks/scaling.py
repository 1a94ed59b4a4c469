"""How the time and memory of training grow with the rows, each size in a process of its own."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import datasets
import harmonium as hm
import timing

SHORT, LONG = 200, 1400


def rows(folder: Path, repeats: int) -> None:
    """PCD-1 at 784x500, batch 100, on MNIST once and ten times over."""
    # Fill the kernel cache here, or the compiler's memory would count against the first size.
    _fit(datasets.binarized_mnist(folder, "train"), SHORT)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rounds = [list(pool.map(partial(_measure, folder), (1, 10))) for _ in range(repeats)]
    small, large = (
        [statistics.median(figure) for figure in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    )

    print(f"  A step is timed from the difference between fits of {SHORT:,} and {LONG:,} steps.")
    print("  Memory is the peak of the whole process, libraries included, less the data.")
    print(f"  {'rows':>9}{'ms/step':>10}{'one-off s':>11}{'data MB':>9}{'MB beyond':>11}")
    for count, step, one_off, data, beyond in (small, large):
        print(f"  {count:9,.0f}{step * 1e3:10.3f}{one_off:11.3f}{data:9.0f}{beyond:11.0f}")
    print(
        f"  Ten times the rows: {large[1] / small[1]:.2f}x the time per step, "
        f"{large[4] - small[4]:+.0f} MB beyond the data"
    )


def _fit(X: NDArray[np.uint8], steps: int) -> None:
    model, method = hm.RBM(784, 500), hm.PCD(k=1, chains=100)
    hm.fit(model, X, method=method, batch_size=100, steps=steps, seed=0, progress=False)


def _measure(folder: Path, copies: int) -> tuple[int, float, float, float, float]:
    """Return the rows, seconds per step, one-off seconds, MB of data and peak MB beyond it."""
    timing.use_all_cores()
    X = np.tile(datasets.binarized_mnist(folder, "train"), (copies, 1))
    _fit(X[:1000], 20)
    short, long = (timing.seconds(partial(_fit, X, steps)) for steps in (SHORT, LONG))
    step = (long - short) / (LONG - SHORT)
    # getrusage would report the parent's peak, which survives fork and exec.
    peak = 1024 * int(timing.proc_field("/proc/self/status", "VmHWM").removesuffix("kB"))
    return len(X), step, short - SHORT * step, X.nbytes / 1e6, (peak - X.nbytes) / 1e6

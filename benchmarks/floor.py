"""The least time that a flip-driven sweep could take on one core, from the cost of its parts."""

import statistics
from functools import partial
from pathlib import Path

import numba
import numpy as np
import torch

import datasets
import harmonium as hm
from harmonium._backends.cpu.kernels.elementary import (
    STREAM_WORDS,
    open_stream,
    seed_stream,
    uniform,
)
from harmonium._backends.cpu.kernels.products import aligned_zeros
from harmonium._backends.cpu.kernels.redraw import is_on
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    float_bits,
    lane_bits,
    load,
    load_like,
    store,
    zeros,
)
from timing import seconds

CHAINS, SWEEPS = 256, 400
WEIGHT_BYTES = 2
STRIP_BYTES = 784 * 64 * WEIGHT_BYTES  # what the chains read again and again; it fits in L2


@numba.njit
def _read(buffer, passes, out):
    sums = float_bits(zeros(64))
    for _ in range(passes):
        for at in range(0, len(buffer), 64):
            sums += float_bits(load_like(buffer, at, zeros(64)))
        store(out, 0, sums)


@numba.njit
def _draw(fields, passes):
    streams, seen = np.empty(STREAM_WORDS, np.uint32), 0
    seed_stream(streams, 0, 1, 0)
    stream = open_stream(streams, 0)
    for _ in range(passes):
        for at in range(0, len(fields), LANES):
            u, stream = uniform(stream)
            seen ^= lane_bits(is_on(u, load(fields, at)))
    return seen


def floor(folder: Path, repeats: int) -> None:
    """A sweep of the published RBM on one thread, beside its weight bytes and its draws alone."""
    model = hm.RBM.from_parameters(**datasets.published_rbm(folder))
    start = datasets.binarized_mnist(folder, "train")[:CHAINS]
    frames = [*hm.trajectory(model, CHAINS, start=start, sweeps=SWEEPS, seed=0)]
    v, h = ((x[1:] != x[:-1]).sum(2).mean() for x in map(np.array, zip(*frames, strict=True)))
    read, count = WEIGHT_BYTES * (v * 500 + h * 784), CHAINS * SWEEPS
    jobs = (
        partial(_read, aligned_zeros(STRIP_BYTES // 4), count, np.empty(64, np.uint32)),
        partial(_draw, aligned_zeros(-(-(784 + 500) // LANES) * LANES), count),
        partial(hm.sample, model, CHAINS, start=start, sweeps=SWEEPS, seed=0),
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    rounds = [[seconds(job) / count * 1e6 for job in jobs] for _ in range(repeats + 1)][1:]
    torch.set_num_threads(threads)
    strip, draws, ours = map(statistics.median, zip(*rounds, strict=True))
    weights = strip * read / STRIP_BYTES
    print(f"  {v:.0f} visible and {h:.0f} hidden flips read {read / 1e3:.0f} kB of weights")
    print(f"  {weights:.2f} µs at {STRIP_BYTES / strip / 1e3:.0f} GB/s, {draws:.2f} µs of draws")
    print(f"  harmonium {ours:.2f} µs, {ours / (weights + draws):.2f} times that floor")

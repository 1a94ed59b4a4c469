"""Time two one-thread ranks against one, on loopback, and estimate how up to 64 would do.

The two entrants take turns in the same processes: rank 1 sleeps while rank 0 runs alone.
"""

import argparse
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
import torch.multiprocessing
from threadpoolctl import threadpool_limits

import datasets
import harmonium as hm
import timing

Job = Callable[[], object]

RANKS = (2, 4, 8, 16, 32, 64)
# What the estimate assumes of a network: bytes per second, and seconds for each message.
NETWORKS = {"10 Gbit/s": (1.25e9, 50e-6), "100 Gbit/s": (12.5e9, 10e-6)}
AIS_CHAINS = 128


def say(line: str = "") -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def alone(job: Job) -> Job:
    def run() -> None:
        if dist.get_rank() == 0:
            with hm.alone():
                job()

    return run


def times(jobs: list[Job], repeats: int) -> list[list[float]]:
    """Return the seconds of each job in each round, after one round that compiles and warms."""

    def seconds(job: Job) -> float:
        time.sleep(timing.PAUSE_SECONDS)
        dist.barrier()
        start = time.perf_counter()
        job()
        dist.barrier()
        return time.perf_counter() - start

    rounds = [list(map(seconds, jobs)) for _ in range(1 + repeats)]
    return list(map(list, zip(*rounds[1:], strict=True)))


def compare(job: Callable[[int], object], chains: int, repeats: int) -> list[float]:
    """Print the speed-up. Return one rank's seconds, those that ranks share, and a rank's own."""
    jobs = [alone(partial(job, chains)), partial(job, chains), alone(partial(job, chains // 2))]
    taken = times(jobs, repeats)
    one, two, half = map(statistics.median, taken)
    for name, each in zip(("one rank", "two ranks", "one, half the work"), taken, strict=True):
        say(f"  {name:20}{statistics.median(each):8.3f} s  ({min(each):.3f}-{max(each):.3f})")
    say(f"  speed-up {one / two:.2f}x")
    shared = min(one, max(0, 2 * (one - half)))
    return [one, shared, max(one - shared, two - shared / 2)]


def bytes_per_step(fit: Job) -> int:
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
        fit()
    return int(spy.call_args.args[0].nbytes)


def estimate(one: float, fixed: float, shared: float, size: int) -> None:
    """Print the speed-ups for a ring all-reduce that does not overlap with the computing."""

    def wire(ranks: int, bandwidth: float, latency: float) -> float:
        return 2 * (ranks - 1) * (latency + size / ranks / bandwidth)

    say(f"  {'ESTIMATE, for ranks:':44}" + "".join(f"{ranks:7}" for ranks in RANKS))
    for name, network in NETWORKS.items():
        same = (one / (fixed + shared / n + wire(n, *network)) for n in RANKS)
        more = (n * one / (fixed + shared + wire(n, *network)) for n in RANKS)
        for label, gains in ("the same chains in all", same), ("as many on each rank", more):
            say(f"  {name + ', ' + label:44}" + "".join(f"{gain:6.1f}x" for gain in gains))


def pcd25(X: Any, chains: int, steps: int, repeats: int) -> None:
    def fit(chains: int, steps: int = steps) -> None:
        method = hm.PCD(k=25, chains=chains, balance=False)
        hm.fit(
            hm.RBM(784, 500),
            X,
            method=method,
            batch_size=chains,
            steps=steps,
            seed=0,
            progress=False,
        )

    say(f"\nPCD-25 on a fresh 784x500 RBM: {chains} chains and rows a step, {steps:,} steps.")
    one, shared, own = (seconds / steps for seconds in compare(fit, chains, repeats))
    size = bytes_per_step(partial(fit, chains, 1))
    flat = torch.zeros(size // 4)
    sums = times([lambda: [dist.all_reduce(flat) for _ in range(100)]], repeats)[0]
    summing = statistics.median(sums) / 100
    fixed = max(one - shared, own - summing)
    say(
        f"  A step: {1e3 * shared:.2f} ms that ranks share, {1e3 * fixed:.2f} ms that each repeats,"
        f" and {size:,} bytes, summed in {1e3 * summing:.2f} ms on loopback."
    )
    estimate(one, fixed, shared, size)


def ais(folder: Path, X: Any, temperatures: int, repeats: int) -> None:
    model = hm.RBM.from_parameters(**datasets.published_rbm(folder))

    def anneal(chains: int) -> None:
        size: dict[str, Any] = {"chains": chains, "temperatures": temperatures}
        hm.log_partition(model, method="ais", base=X, seed=0, progress=False, **size)

    say(f"\nAIS on the published 784x500 RBM: {AIS_CHAINS} chains x {temperatures:,} temperatures.")
    one, shared, fixed = compare(anneal, AIS_CHAINS, repeats)
    say(f"  A run: {shared:.2f} s that ranks share, and {fixed:.2f} s that each repeats.")
    gains = (one / (fixed + shared / n) for n in RANKS)
    say(f"  {'ESTIMATE, for ranks:':44}" + "".join(f"{ranks:7}" for ranks in RANKS))
    say(f"  {'the same chains in all':44}" + "".join(f"{gain:6.1f}x" for gain in gains))


def run(rank: int, store: str, arguments: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    warnings.simplefilter("ignore", hm.ReliabilityWarning)  # the schedule is short on purpose
    dist.init_process_group("gloo", store, rank=rank, world_size=2)
    say(f"{timing.hardware()}; PyTorch {torch.__version__}")
    X = datasets.binarized_mnist(arguments.data, "train")
    for chains in arguments.chains:
        pcd25(X, chains, arguments.steps, arguments.repeats)
    ais(arguments.data, X, arguments.temperatures, arguments.repeats)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, metavar="FOLDER", help="the folder that holds mnist/"
    )
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="timed rounds (3)")
    parser.add_argument("--steps", type=int, default=300, metavar="N", help="of PCD (300)")
    parser.add_argument(
        "--chains", type=int, nargs="+", default=[256, 100], metavar="N", help="of PCD (256 100)"
    )
    parser.add_argument("--temperatures", type=int, default=10_000, metavar="N", help="(10,000)")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error(f"--repeats got {arguments.repeats}; give 1 or more")
    if not (arguments.data / "mnist").is_dir():
        parser.error(f"--data got {arguments.data}; give the folder that holds mnist/")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, (Path(folder, "store").as_uri(), arguments), nprocs=2)


if __name__ == "__main__":
    main()

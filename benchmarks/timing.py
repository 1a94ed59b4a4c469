"""Time Harmonium and its rivals in turn, and print the ratios."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

# OpenMP and BLAS workers spin for a while after their last job and would slow the next entrant.
PAUSE_SECONDS = 0.3


@dataclass(frozen=True)
class Entrant:
    """A call that does ``work`` units."""

    name: str
    run: Callable[[], Any]
    work: int


def use_all_cores() -> None:
    """Give PyTorch and BLAS one thread for each core that this process may use, as JAX takes."""
    cores = len(os.sched_getaffinity(0))
    torch.set_num_threads(cores)
    threadpool_limits(cores)


def proc_field(path: str, name: str) -> str:
    """Return the first value of ``name`` in a ``name: value`` file under /proc, if it has one."""
    fields = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in fields if key.strip() == name), "")


def hardware() -> str:
    """Describe the processor, the threads in use and the load that others put on them."""
    processor = proc_field("/proc/cpuinfo", "model name") or platform.machine()
    return (
        f"{processor} ({torch.backends.cpu.get_cpu_capability()}), "
        f"{torch.get_num_threads()} threads, load {os.getloadavg()[0]:.1f} at the start"
    )


def seconds(run: Callable[[], object]) -> float:
    """Return the wall time of one call, made once other pools have gone idle."""
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def race(
    entrants: Sequence[Entrant], *, unit: str, describe: Callable[[Any], str], repeats: int
) -> None:
    """Print each entrant's median time and its ratio, per unit of work, to the first one's.

    A first, untimed round compiles and warms. ``describe`` sums up what each entrant returned in
    it, so that a reader can see that all did the same job.
    """
    results = [describe(entrant.run()) for entrant in entrants]
    rounds = [[seconds(entrant.run) for entrant in entrants] for _ in range(repeats)]
    times = list(zip(*rounds, strict=True))
    ours = statistics.median(times[0]) / entrants[0].work

    print(f"  {'':16}{'median s':>9}{'range':>15}{'µs/' + unit:>17}{'ratio':>8}  result")
    for entrant, taken, result in zip(entrants, times, results, strict=True):
        median = statistics.median(taken)
        spread = f"{min(taken):.3f}-{max(taken):.3f}"
        each = median / entrant.work
        print(
            f"  {entrant.name:16}{median:9.3f}{spread:>15}{each * 1e6:17,.2f}{each / ours:7.2f}x"
            f"  {result}"
        )

"""One pool of threads for the kernels.

Numba's own pool would overwrite PyTorch's thread count, fix the multiprocessing start method and
die in forked children. Serial kernels that release the GIL avoid all three.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

# Waking a thread costs about as much as this many vector operations.
_WORTH_A_THREAD = 150_000


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="harmonium")


def _park_openmp() -> None:
    """Let PyTorch's OpenMP threads go: a forked child would wait for them for ever."""
    pause = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
    if pause is not None:
        pause(1)  # omp_pause_soft keeps the settings; the threads come back on demand


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_park_openmp, after_in_child=_new_pool)


def share(task: Callable[[int, int], None], items: int, work: float) -> None:
    """Run ``task(first, last)`` over ``range(items)`` on as many threads as PyTorch may use.

    ``work`` is a rough count of the vector operations in the whole job.
    """
    threads = max(1, min(torch.get_num_threads(), items, int(work / _WORTH_A_THREAD)))
    cuts = [items * thread // threads for thread in range(threads + 1)]
    others = [_pool.submit(task, cuts[i], cuts[i + 1]) for i in range(1, threads)]
    task(cuts[0], cuts[1])
    for other in others:
        other.result()

"""One pool of threads for the kernels.

Numba's own pool would overwrite PyTorch's thread count, fix the multiprocessing start method and
die in forked children. Serial kernels that release the GIL avoid all three. The standard executor
would refuse work once the main thread has ended.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread

import torch

Task = Callable[[int, int], None]

# Waking a thread costs about as much as this many vector operations.
_WORTH_A_THREAD = 150_000

_jobs: SimpleQueue[tuple[Future[None], Task, int, int]]
_workers: list[Thread]


def _new_pool() -> None:
    global _jobs, _workers
    _jobs, _workers = SimpleQueue(), []


def _run(future: Future[None], task: Task, first: int, last: int) -> None:
    if future.set_running_or_notify_cancel():
        try:
            task(first, last)
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)


def _serve() -> None:
    while True:
        _run(*_jobs.get())


def _park_openmp() -> None:
    """Let PyTorch's OpenMP threads go: a forked child would wait for them for ever."""
    pause = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
    if pause is not None:
        pause(1)  # omp_pause_soft keeps the settings; the threads come back on demand


def _in_child() -> None:
    _new_pool()
    # PyTorch rebuilds a pool of its own after a fork, and its new threads would race to do so.
    if (threads := torch.get_num_threads()) > 1:
        torch.set_num_threads(threads)


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_park_openmp, after_in_child=_in_child)


def share(task: Task, items: int, work: float) -> None:
    """Run ``task(first, last)`` over ``range(items)`` on as many threads as PyTorch may use.

    ``work`` is a rough count of the vector operations in the whole job.
    """
    threads = max(1, min(torch.get_num_threads(), items, int(work / _WORTH_A_THREAD)))
    while len(_workers) < threads - 1:
        worker = Thread(target=_serve, name="harmonium", daemon=True)
        worker.start()
        _workers.append(worker)
    # The caller has a head start, and should finish last, or it would have to be woken in turn.
    rest = items * (1 - min(0.2, 2 * _WORTH_A_THREAD / (work + 1)))
    cuts = [0, *(items - round(rest * later / threads) for later in reversed(range(threads)))]
    others = [(Future[None](), task, cuts[i], cuts[i + 1]) for i in range(1, threads)]
    for job in others:
        _jobs.put(job)
    task(cuts[0], cuts[1])
    for future, _, first, last in others:
        if future.cancel():  # no worker has got to it, as on a busy machine
            task(first, last)
        else:
            future.result()

"""Sharing many short phases of work among threads, without a return to Python between them.

Every piece of work has a number. A thread takes the next, waits until all the pieces of earlier
phases are done, and does it. None waits for a thread that has not begun, so any number may join.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from harmonium._kernels.jit import part
from harmonium._kernels.vector import call, intrinsic

Counters = NDArray[np.int64]

_TAKEN, _DONE = 0, 16  # in cache lines of their own
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def new_counters() -> Counters:
    return np.zeros(_DONE + 1, np.int64)


def abandon(counters: Counters) -> None:
    """Let the other threads run out, after one has failed."""
    counters[:] = 1 << 62


@intrinsic
def _fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [values[1]]), values[2], "seq_cst")

    return types.int64(counters, types.intp, types.int64), emit


@intrinsic
def _give_way(_: Any) -> Any:
    return types.int32(), lambda _c, builder, _s, _v: call(builder, _YIELD, ir.IntType(32), [])


@part
def take(counters: Counters) -> int:
    return int(_fetch_add(counters, _TAKEN, 1))


@part
def wait_for(counters: Counters, pieces: int) -> None:
    while _fetch_add(counters, _DONE, 0) < pieces:
        _give_way()  # on a busy machine, the thread that is awaited may need this core


@part
def finish(counters: Counters) -> None:
    _fetch_add(counters, _DONE, 1)

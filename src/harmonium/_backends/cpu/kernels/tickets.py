"""Sharing many short phases of work among threads, without a return to Python between them.

Every piece of work has a number, and a thread takes the next once all those of earlier phases are
done. A thread that waits holds nothing, so any number may join, and a slow one delays no other.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.jit import part
from harmonium._backends.cpu.kernels.vector import call, intrinsic

Counters = NDArray[np.int64]

_TAKEN, _DONE = 0, 16  # in cache lines of their own
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def new_counters() -> Counters:
    return np.zeros(_DONE + 1, np.int64)


def abandon(counters: Counters) -> None:
    """Let the other threads run out, after one has failed."""
    counters[:] = 1 << 62


def _place(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [values[1]])


@intrinsic
def _fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _place(context, builder, signature, values)
        return builder.atomic_rmw("add", place, values[2], "seq_cst")

    return types.int64(counters, types.intp, types.int64), emit


@intrinsic
def _exchange(_: Any, counters: Any, index: Any, old: Any, new: Any) -> Any:
    """Replace a counter if it still has its ``old`` value, and say whether it had."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _place(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(place, values[2], values[3], "seq_cst"), 1)

    return types.boolean(counters, types.intp, types.int64, types.int64), emit


@intrinsic
def _give_way(_: Any) -> Any:
    return types.int32(), lambda _c, builder, _s, _v: call(builder, _YIELD, ir.IntType(32), [])


@part
def take(counters: Counters, phases: NDArray[np.int64], rounds: int) -> int:
    """Return the number of the next piece, or -1 if none is left.

    For each piece of one round, ``phases`` has the first piece of its phase.
    """
    while True:
        ticket = int(_fetch_add(counters, _TAKEN, 0))
        if ticket >= rounds * len(phases):
            return -1
        piece = ticket % len(phases)
        if _fetch_add(counters, _DONE, 0) < ticket - piece + phases[piece]:
            _give_way()  # on a busy machine, the thread that is awaited may need this core
        elif _exchange(counters, _TAKEN, ticket, ticket + 1):
            return ticket


@part
def finish(counters: Counters) -> None:
    _fetch_add(counters, _DONE, 1)

"""CUDA graphs: a run of launches that comes again is replayed at the cost of one."""

from collections.abc import Callable, Hashable

import torch

Work = Callable[[], None]


def recorded(work: Work, device: torch.device) -> Work:
    """Return a call that repeats the launches of ``work``, which is not run now."""
    if device.type != "cuda":  # Triton's interpreter
        return work
    graph = torch.cuda.CUDAGraph()
    # torch.cuda.graph would wait for the device and empty its allocator. These launches allocate
    # nothing, and "relaxed" lets other threads, and the garbage collector, go on using CUDA.
    with torch.cuda.stream(torch.cuda.Stream(device)):
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            work()
        finally:
            graph.capture_end()
    return graph.replay


class Replays:
    """Runs work by name. Whatever differs between two runs of a name must lie in device memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._known: dict[Hashable, Work | None] = {}

    def run(self, name: Hashable, work: Work) -> None:
        if name in self._known:
            self._known[name] = work = self._known[name] or recorded(work, self._device)
        else:  # the first run compiles and loads the kernels, and may well be the only one
            self._known[name] = None
        work()

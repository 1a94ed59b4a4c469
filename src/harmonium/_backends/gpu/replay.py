"""CUDA graphs: a run of launches that comes again is replayed at the cost of one."""

from collections.abc import Callable, Hashable, Sequence
from threading import Lock

import torch

Work = Callable[[], None]

# PyTorch hands out its few streams in turn, so a thread could get one that another is recording.
_STREAMS = Lock()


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


def side_by_side(jobs: Sequence[Work], device: torch.device) -> None:
    """Launch jobs that do not depend on each other, so that the device may run them at once."""
    if device.type != "cuda":
        for job in jobs:
            job()
        return
    main, streams = torch.cuda.current_stream(device), [torch.cuda.Stream(device) for _ in jobs[1:]]
    for stream in streams:
        stream.wait_stream(main)
    for stream, job in zip([main, *streams], jobs, strict=False):
        with torch.cuda.stream(stream):
            job()
    for stream in streams:
        main.wait_stream(stream)


class Replays:
    """Runs work by name. Whatever differs between two runs of a name must lie in device memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._known: dict[Hashable, Work | None] = {}

    def run(self, name: Hashable, work: Work) -> None:
        if name not in self._known:
            self._known[name] = None
            with _STREAMS:
                work()  # the first run compiles and loads the kernels, and may well be the only one
            return
        if (replay := self._known[name]) is None:
            with _STREAMS:
                self._known[name] = replay = recorded(work, self._device)
        replay()

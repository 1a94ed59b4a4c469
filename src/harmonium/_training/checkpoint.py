"""A checkpoint: a model file that also holds all that is needed to go on training."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harmonium._errors import whole
from harmonium._files import container
from harmonium._files.atomic import check_writable
from harmonium._files.container import FilePath, Tensors, prefixed, under
from harmonium._files.model import packed
from harmonium._models.dbn import Model

_SECONDS = 60


class Checkpoint:
    """The checkpoint file of one call of `fit`; without a path it does nothing."""

    def __init__(
        self, model: Model, path: FilePath | None, every: int | None, resume: bool
    ) -> None:
        if path is None and (resume or every is not None):
            raise ValueError("resume and checkpoint_every need a file. Give checkpoint=PATH.")
        self._model, self.path = model, path
        self._every = None if every is None else whole("checkpoint_every", every)
        self._written = time.monotonic()
        self.notes: dict[str, Any] = {}
        self.tensors: Tensors = {}
        if path is not None:
            check_writable(path)
            if resume and Path(path).exists():
                header, tensors = container.read(path)
                if "training" not in header:
                    raise ValueError(
                        f"{os.fspath(path)} is a model, not a checkpoint. To train it further, "
                        "load it and fit it, with another file as the checkpoint."
                    )
                self.notes, self.tensors = header["training"], under("training", tensors)

    def require_same(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        if changes := [
            f"{k} was {before.get(k)} and is {now[k]}" for k in now if before.get(k) != now[k]
        ]:
            raise ValueError(
                f"{self.path} is the checkpoint of another run: {'; '.join(changes)}. Resume with "
                "the same data and settings, or start afresh."
            )

    def due(self, step: int) -> bool:
        if self._every is not None:
            return step % self._every == 0
        return self.path is not None and time.monotonic() - self._written >= _SECONDS

    def write(self, notes: Mapping[str, Any], tensors: Tensors) -> None:
        assert self.path is not None
        description, own = packed(self._model)
        header = {"model": description, "training": notes}
        container.write(self.path, header, own | prefixed("training", tensors))
        self._written = time.monotonic()


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Hold Ctrl-C back until the block ends, and yield a way to ask for it. A second one acts."""
    pressed = threading.Event()
    previous = signal.getsignal(signal.SIGINT)
    if (
        threading.current_thread() is not threading.main_thread()
        or previous is not signal.default_int_handler
    ):
        yield pressed.is_set
        return

    def hold(*_: object) -> None:
        signal.signal(signal.SIGINT, previous)
        pressed.set()

    signal.signal(signal.SIGINT, hold)
    try:
        yield pressed.is_set
    finally:
        signal.signal(signal.SIGINT, previous)
    if pressed.is_set():
        raise KeyboardInterrupt

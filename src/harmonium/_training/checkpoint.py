"""A checkpoint: a model file that also holds all that is needed to go on training."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._errors import refusal, say, term, whole
from harmonium._io import container
from harmonium._io.atomic import check_writable
from harmonium._io.container import FilePath
from harmonium._models.base import Model, unpacked
from harmonium._models.machine import Machine
from harmonium._models.stored import Tensors, prefixed, under

_SECONDS = 60


def assign(model: Model, source: Model) -> None:
    """Make a model equal to another of the same structure."""
    for machine, other in zip(model.machines, source.machines, strict=True):
        machine.assign(other)


def _same_structure(model: Model, stored: Model) -> bool:
    alike = model.family == stored.family and model.layers == stored.layers
    return alike and all(map(Machine.built_like, model.machines, stored.machines))


def _read(path: FilePath, resume: bool) -> tuple[dict[str, Any], Tensors] | None:
    check_writable(path)
    if not (resume and Path(path).exists()):
        return None
    header, tensors = container.read(path)
    if "training" not in header:
        raise refusal(
            f"{os.fspath(path)} is a model, not a checkpoint.",
            say("To train it further, {load it and fit it, with another file as the checkpoint}."),
        )
    return header, tensors


class Checkpoint:
    """The checkpoint file of one call of `fit`; without a path it does nothing.

    Only rank 0 reads or writes it, so the ranks need no common file system.
    """

    def __init__(
        self,
        model: Model,
        path: FilePath | None,
        every: int | None,
        resume: bool,
        ranks: Ranks = ALONE,
    ) -> None:
        if path is None and (resume or every is not None):
            raise refusal(
                say("{resume} and {checkpoint_every} need a file."), say("Give {checkpoint=PATH}.")
            )
        self._model, self.path, self._ranks = model, path, ranks
        self.every = None if every is None else whole("checkpoint_every", every)
        self._written = time.monotonic()
        self.notes: dict[str, Any] = {}
        self.tensors: Tensors = {}
        if path is None:
            return
        if found := ranks.first(_read(path, resume) if ranks.rank == 0 else None):
            self._stored = header, tensors = found
            self.notes, self.tensors = header["training"], under("training", tensors)

    def require_same(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        if changed := [name for name in now if before.get(name) != now[name]]:
            changes = (term(k) + f" was {before.get(k)} and is {now[k]}" for k in changed)
            self._refuse(say("; ").join(changes))

    def _refuse(self, change: str) -> NoReturn:
        problem = say("{} is the checkpoint of another run: {}.", self.path, change)
        raise refusal(problem, "Resume with the same model, data and settings, or start afresh.")

    def restore_model(self) -> None:
        """Give the model the stored parameters, which include a DBN's frozen layers."""
        stored = unpacked(self._stored[0]["model"], self._stored[1])
        if not _same_structure(self._model, stored):
            was, now = (f"{m!r} in {next(m.parameters()).dtype}" for m in (stored, self._model))
            self._refuse("the mask differs" if was == now else f"the model was {was} and is {now}")
        assign(self._model, stored)

    def falls_on(self, step: int) -> bool:
        return self.every is not None and step % self.every == 0

    def is_stale(self) -> bool:
        """Return whether it is time to write, where no number of steps says when."""
        timed = self.path is not None and self.every is None
        return timed and time.monotonic() - self._written >= _SECONDS

    def write(self, notes: Mapping[str, Any], tensors: Tensors) -> None:
        assert self.path is not None
        if self._ranks.rank == 0:
            header = {"model": self._model.description(), "training": notes}
            own = self._model.tensors() | self._model.carried()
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

"""A checkpoint: a model file that also holds all that is needed to go on training."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import torch

from harmonium._errors import whole
from harmonium._files import container
from harmonium._files.atomic import check_writable
from harmonium._files.container import FilePath, Tensors, prefixed, under
from harmonium._files.model import fill, machine_tensors, packed, unpacked
from harmonium._models.couplings.sparse import Graph
from harmonium._models.dbn import Model, machines
from harmonium._ranks import ALONE, Ranks

_SECONDS = 60


def assign(model: Model, source: Model) -> None:
    """Make a model equal to another of the same structure."""
    for machine, other in zip(machines(model), machines(source), strict=True):
        fill(machine, machine_tensors(other))
        machine._schemas, machine._given = list(other._schemas), other._given


def _edges(graph: Graph) -> bytes:
    return graph.edges.tobytes()


def _same_structure(model: Model, stored: Model) -> bool:
    return (
        isinstance(model, type(stored))
        and model.layers == stored.layers
        and all(
            a._pairs == b._pairs
            and a._biases[0].dtype == b._biases[0].dtype
            and [*map(_edges, a.graphs.values())] == [*map(_edges, b.graphs.values())]
            and a._masks().keys() == b._masks().keys()
            and all(torch.equal(mask.cpu(), b._masks()[p]) for p, mask in a._masks().items())
            for a, b in zip(machines(model), machines(stored), strict=True)
        )
    )


def _read(path: FilePath, resume: bool) -> tuple[dict[str, Any], Tensors] | None:
    check_writable(path)
    if not (resume and Path(path).exists()):
        return None
    header, tensors = container.read(path)
    if "training" not in header:
        raise ValueError(
            f"{os.fspath(path)} is a model, not a checkpoint. To train it further, "
            "load it and fit it, with another file as the checkpoint."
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
            raise ValueError("resume and checkpoint_every need a file. Give checkpoint=PATH.")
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
            self._refuse("; ".join(f"{k} was {before.get(k)} and is {now[k]}" for k in changed))

    def _refuse(self, change: str) -> NoReturn:
        raise ValueError(
            f"{self.path} is the checkpoint of another run: {change}. Resume with the same "
            "model, data and settings, or start afresh."
        )

    def restore_model(self) -> None:
        """Give the model the stored parameters, which include a DBN's frozen layers."""
        stored = unpacked(*self._stored)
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

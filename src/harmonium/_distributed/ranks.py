"""The processes that share one call, on ``torch.distributed``.

Harmonium talks over groups of its own, so that its messages cannot meet those of the program
around it. Everything but the sum of a training step is one kind of message, a value from each
rank, so a rank that fails can send its error in the place of whatever the others wait for.
"""

import logging
import math
import os
import threading
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from harmonium._errors import (
    DivergenceError,
    RankError,
    ReliabilityWarning,
    message_of,
    refusal,
    term,
)

T = TypeVar("T")

_TIMEOUT = 300.0  # seconds
_PATIENCE = 10.0  # seconds, after which a rank says what it is waiting for
_PASSED_ON = (ValueError, TypeError, OSError, MemoryError, DivergenceError)


def _rule(job: str) -> str:
    rule = f"In a process group, every rank must make the same call of {job}. To make it on one"
    return term("rule of ranks", words=f"{rule} rank only, put it inside `with hm.alone():`.")


def timeout() -> timedelta:
    """Return how long a rank waits for another."""
    text, seconds = os.environ.get("HARMONIUM_TIMEOUT", str(_TIMEOUT)), math.nan
    with suppress(ValueError):
        seconds = float(text)
    if not 0 < seconds < 1e9:
        raise ValueError(f"HARMONIUM_TIMEOUT must be a number of seconds above 0, not {text!r}.")
    return timedelta(seconds=seconds)


class Ranks:
    """One process on its own, as which a group of them can be treated too."""

    rank, size = 0, 1
    told = False  # whether all ranks know of the error that is being raised

    def share(self, n: int) -> slice:
        """Return this rank's part of ``n`` things. The parts differ by at most one."""
        return slice(-(-n * self.rank // self.size), -(-n * (self.rank + 1) // self.size))

    def own_seed(self, *entropy: int) -> int:
        """Return a seed that no other rank gets from the same numbers."""
        sequence = np.random.SeedSequence(entropy, spawn_key=(self.rank,))
        return int(sequence.generate_state(1, np.uint64)[0]) >> 1

    def gathered(self, value: T) -> list[T]:
        """Return every rank's value. Tensors in it must be on the CPU."""
        return [value]

    def first(self, value: T) -> T:
        """Return rank 0's value."""
        return value

    def exchanged(self, values: Sequence[T]) -> list[T]:
        """Send each rank one of the values, and return what each has sent to this one."""
        return list(values)

    def joined(self, x: Tensor, dim: int = 0) -> Tensor:
        """Return every rank's tensor, one after another."""
        return x if self.size == 1 else torch.cat(self.gathered(x.cpu().clone()), dim).to(x.device)

    def align(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite tensors with those of rank 0."""
        if self.size > 1:
            for x, first in zip(
                tensors, self.first([x.detach().cpu() for x in tensors]), strict=True
            ):
                x.detach().copy_(first)

    def meet(self) -> None:
        """Wait for the others, and raise the error of any that has failed."""
        self.gathered(None)

    def require_same(self, job: str, facts: Mapping[str, object]) -> None:
        """Refuse a call whose arguments differ between the ranks."""

    def add_up(self, x: Tensor) -> None:
        """Replace a tensor by its sum over the ranks, in one all-reduce."""

    def stepping(self) -> AbstractContextManager[None]:
        """Mark a block in which the others wait for a sum, and so cannot be told of an error."""
        return nullcontext()


ALONE = Ranks()


class _Group(Ranks):
    def __init__(self) -> None:
        self.rank, self.size, self.broken = dist.get_rank(), dist.get_world_size(), False
        self._timeout = timeout()
        # Held weakly, so that destroy_process_group closes their connections.
        self.world = weakref.ref(dist.group.WORLD)
        self._groups: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def _group(self, backend: str) -> Any:
        if backend not in self._groups:
            self._groups[backend] = dist.new_group(backend=backend, timeout=self._timeout)
        return self._groups[backend]

    @contextmanager
    def _talking(self, nccl: bool = False) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self.broken = True
            if nccl:
                raise RankError(
                    f"NCCL failed on rank {self.rank}. Each rank needs a GPU of its own, which "
                    + term("device", "cuda")
                    + f" gives under torchrun. It said: {' '.join(str(error).split())}"
                ) from error
            raise RankError(
                f"Rank {self.rank} has lost another rank, which has ended or was silent for "
                f"{self._timeout.total_seconds():g} seconds. Start all ranks again, and resume "
                "from the checkpoint if there is one. HARMONIUM_TIMEOUT sets the seconds."
            ) from error

    def _heard(self, value: Any) -> list[Any]:
        values: list[Any] = [None] * self.size
        with self._talking():
            dist.all_gather_object(values, value, self._group("gloo"))
        return values

    def gathered(self, value: T) -> list[T]:
        values = self._heard(value)
        for rank, failure in enumerate(values):
            if isinstance(failure, Exception):
                self.told = True
                raise type(failure)(message_of(failure) + f" (On rank {rank}.)")
        return values

    def first(self, value: T) -> T:
        self.meet()
        box = [value if self.rank == 0 else None]
        with self._talking():
            dist.broadcast_object_list(box, 0, self._group("gloo"))
        return value if self.rank == 0 else box[0]  # type: ignore[return-value]

    def exchanged(self, values: Sequence[T]) -> list[T]:
        self.meet()
        received: list[Any] = [None] * self.size
        with self._talking():
            for rank, value in enumerate(values):
                box = received if rank == self.rank else None
                dist.gather_object(value, box, rank, self._group("gloo"))
        return received

    def add_up(self, x: Tensor) -> None:
        with self._talking(x.is_cuda), torch.cuda.device(x.device) if x.is_cuda else nullcontext():
            dist.all_reduce(x, group=self._group("nccl" if x.is_cuda else "gloo"))

    @contextmanager
    def stepping(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.broken = True
            raise

    def greet(self, job: str) -> None:
        """Make sure that every rank has come to the same call."""
        waiting = f"Rank {self.rank} is waiting for the other ranks. " + _rule(job)
        notice = threading.Timer(_PATIENCE, logging.getLogger("harmonium").warning, [waiting])
        notice.start()
        try:
            self.require_same(job, {"the call": job})
        except RankError as error:
            if not self.broken:
                raise
            absent = f"Not all ranks came to join rank {self.rank}."
            raise refusal(absent, _rule(job), RankError) from error
        finally:
            notice.cancel()

    def require_same(self, job: str, facts: Mapping[str, object]) -> None:
        first, *others = self.gathered(facts)
        for rank, other in enumerate(others, 1):
            for name, value in first.items():
                if other.get(name) != value:
                    self.told = True
                    values = f"{value} on rank 0 and {other.get(name)} on rank {rank}"
                    values = f" is {value} on rank 0 and {other.get(name)} on rank {rank}."
                    raise refusal("The ranks disagree: " + term(name) + values, _rule(job))

    def tell(self, error: Exception) -> None:
        if self.broken or self.told:
            return
        kind = next((kind for kind in _PASSED_ON if isinstance(error, kind)), None)
        with suppress(RankError):
            self._heard(kind(message_of(error)) if kind else RankError(repr(error)))
        self.told = True


_present: ContextVar[Ranks | None] = ContextVar("ranks", default=None)
_known: list[_Group] = []  # of the program's present group, if a call has used it


def _of_the_program() -> Ranks:
    if not (dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1):
        return ALONE
    if not _known or _known[0].world() is not dist.group.WORLD:
        _known[:] = [_Group()]
    if _known[0].broken:
        raise RankError(
            "An earlier call left the ranks out of step. Start all of them again, or go on without "
            "the others inside `with hm.alone():`."
        )
    return _known[0]


def present() -> Ranks:
    """Return the ranks that share the call under way."""
    return _present.get() or ALONE


@contextmanager
def _among(ranks: Ranks) -> Iterator[None]:
    token = _present.set(ranks)
    try:
        yield
    finally:
        _present.reset(token)


@contextmanager
def alone() -> Iterator[None]:
    """Within this block, calls ignore the process group and run on the calling rank alone.

    In an initialised ``torch.distributed`` group, `fit`, `sample`, `log_partition` and
    `log_likelihood` otherwise share their work, and every rank must call them.

    Examples
    --------
    >>> import harmonium as hm
    >>> with hm.alone():
    ...     print(hm.log_partition(hm.RBM(6, 4)))
    6.9315 nats (exact)
    """
    with _among(ALONE):
        yield


@contextmanager
def together(job: str) -> Iterator[Ranks]:
    """Run a block on all ranks. If it fails on one, it raises on all, and only rank 0 warns."""
    ranks = _present.get() or _of_the_program()
    if not isinstance(ranks, _Group):
        yield ranks
        return
    ranks.told = False
    hush = warnings.catch_warnings(action="ignore", category=ReliabilityWarning)
    if _present.get() is None:
        ranks.greet(job)
    with _among(ranks), hush if ranks.rank else nullcontext():
        try:
            yield ranks
            ranks.meet()
        except Exception as error:
            ranks.tell(error)
            raise


def apart(generator: torch.Generator, ranks: Ranks) -> torch.Generator:
    """Give each of several ranks a stream of its own, from a generator that they seeded alike."""
    if ranks.size > 1:
        generator.manual_seed(ranks.own_seed(generator.initial_seed()))
    return generator

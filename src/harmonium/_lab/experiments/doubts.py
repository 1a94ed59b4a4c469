"""The library's warnings, each delivered to the visitor whose action raised it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# `catch_warnings(record=True)` is global to the process, and visitors share that.
_heard: ContextVar[list[str]] = ContextVar("heard")


@contextmanager
def relayed() -> Iterator[None]:
    """Let `collected` work, in any thread. Other warnings are shown as before."""
    show = warnings.showwarning

    def relay(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if (heard := _heard.get(None)) is None or not issubclass(category, UserWarning):
            show(message, category, *where)
        elif str(message) not in heard:
            heard.append(str(message))

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = relay  # type: ignore[assignment]
        yield


@contextmanager
def collected() -> Iterator[list[str]]:
    """Gather the warnings of this thread."""
    heard: list[str] = []
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)

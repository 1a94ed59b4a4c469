"""The library's own warning and error, and the checks that every verb shares."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from harmonium._memory import memory_limit


class ReliabilityWarning(UserWarning):
    """A result was returned, but there is evidence that it should not be trusted."""


class DivergenceError(RuntimeError):
    """Training has run away; the message says what to change."""


class RankError(RuntimeError):
    """Another process of the group has failed, ended or fallen silent."""


def whole(name: str, value: object, least: int = 1) -> int:
    """Return ``value`` as an int, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def real(name: str, value: object, *, positive: bool = False) -> float:
    """Return ``value`` as a finite float that is not negative, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        wanted = "above zero" if positive else "zero or more"
        raise ValueError(f"{name} must be finite and {wanted}, not {value}.")
    return number


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_memory(size: int, job: str, remedy: str) -> None:
    """Refuse a job of ``size`` bytes before the system would kill the process for it."""
    if size > (limit := memory_limit()):
        raise MemoryError(
            f"{job} needs about {size / 1e9:,.1f} GB, and this process can have "
            f"{limit / 1e9:,.1f} GB of memory. {remedy}"
        )

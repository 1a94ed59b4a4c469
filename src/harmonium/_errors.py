"""Errors and warnings, the messages that they carry, and the checks that every verb shares.

A `Message` reads as Python wording, and keeps what it refers to as objects. Another front end
words those in its own way with `reworded`; the text between them, a user's too, is never looked at.
"""

import math
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from numbers import Integral, Real
from string import Formatter
from typing import Any, LiteralString, NamedTuple, Self, SupportsIndex

from harmonium._memory import memory_limit


class ReliabilityWarning(UserWarning):
    """A result was returned, but there is evidence that it should not be trusted."""


class DivergenceError(RuntimeError):
    """Training has run away; the message says what to change."""


class RankError(RuntimeError):
    """Another process of the group has failed, ended or fallen silent."""


class Term(NamedTuple):
    """An argument, perhaps with a value, or anything else that Python has its own words for."""

    words: str
    name: str
    value: Any = None


class Row(Term):
    """A row of a table; the value is its index."""


class File(Term):
    """A file; the value is its path."""


Parts = tuple[str | Term, ...]


class Message(str):
    """A problem and its remedy. Join messages with ``+``: an f-string keeps only their words."""

    problem: Parts
    remedy: Parts

    def __new__(cls, problem: Parts, remedy: Parts = ()) -> Self:
        words = (part.words if isinstance(part, Term) else part for part in problem + remedy)
        self = super().__new__(cls, "".join(words))
        self.problem, self.remedy = problem, remedy
        return self

    def __getnewargs__(self) -> tuple[Parts, Parts]:  # type: ignore[override]
        return self.problem, self.remedy

    def __add__(self, other: str) -> "Message":
        more = message_of(other)
        if self.remedy:
            return Message(self.problem, self.remedy + more.problem + more.remedy)
        return Message(self.problem + more.problem, more.remedy)

    def __radd__(self, other: str) -> "Message":
        return message_of(other) + self

    def join(self, messages: Iterable[str]) -> "Message":
        each = (self.problem + x.problem + x.remedy for x in map(message_of, messages))
        return Message(tuple(chain.from_iterable(each))[len(self.problem) :])

    @property
    def argument(self) -> Term | None:
        """What the problem is about."""
        return next((part for part in self.problem if type(part) is Term), None)


def message_of(source: object) -> Message:
    """Return the message of an error, a warning or a string."""
    found = source.args[0] if isinstance(source, Exception) and source.args else source
    return found if isinstance(found, Message) else Message((str(source),))


def term(name: str, value: object = None, words: str | None = None) -> Message:
    """Refer to an argument, or to its setting ``name=value``. A message stays as it is."""
    words = words or (name if value is None else f"{name}={value!r}")
    return name if isinstance(name, Message) else Message((Term(words, name, value),))


def more_than(count: int, name: str) -> Message:
    return term(name, f"above {count}", f"more than {count:,} {name}")


def mention(model: object) -> Message:
    return term("this model", words=repr(model))


def row_at(index: SupportsIndex) -> Message:
    return Message((Row(f"row {int(index) + 1}", "", int(index)),))


def file_at(path: object) -> Message:
    return Message((File(str(path), "", path),))


def say(template: LiteralString, *values: object) -> Message:
    """Fill ``{}`` as `str.format` does. Other fields are terms, with any other words after a colon.

    >>> say("{} is low. Give {decimal='point'}, or {l2:a penalty}.", 0.5)
    "0.5 is low. Give decimal='point', or a penalty."
    """
    message, rest = Message(()), iter(values)
    for text, field, spec, _ in Formatter().parse(template):
        message += text
        if field:
            name, setting, written = field.partition("=")
            value = {"True": True, "False": False}.get(written, written.strip("'"))
            message += term(name, value if setting else None, spec or field.lstrip("="))
        elif field is not None:
            message += format(next(rest), spec) if spec else message_of(next(rest))
    return message


def reworded(source: object, word: Callable[[Term], str | None]) -> Message:
    """Return a message with ``word(term)`` in place of each term for which that is not None."""

    def each(parts: Parts) -> Parts:
        new = ((x, word(x) if isinstance(x, Term) else None) for x in parts)
        return tuple(y for x, to in new for y in ((x,) if to is None else message_of(to).problem))

    message = message_of(source)
    return Message(each(message.problem), each(message.remedy))


@contextmanager
def rewording(word: Callable[[Term], str | None]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if error.args and isinstance(error.args[0], Message):
            error.args = (reworded(error, word),)
        raise


def advice(problem: str, remedy: str) -> Message:
    return Message(message_of(problem + " " * bool(remedy)).problem, message_of(remedy).problem)


def about(path: object, source: object) -> Message:
    """Return a message that starts with a file's name, in place of any that it had."""
    message = message_of(source)
    problem = message.problem[2:] if isinstance(message.problem[0], File) else message.problem
    return file_at(path) + ": " + Message(problem, message.remedy)


def refusal(problem: str, remedy: str = "", kind: type[Exception] = ValueError) -> Exception:
    return kind(advice(problem, remedy))


def doubt(problem: str, remedy: str, stacklevel: int) -> None:
    warnings.warn(advice(problem, remedy), ReliabilityWarning, stacklevel=stacklevel + 1)


def whole(name: str, value: object, least: int = 1) -> int:
    """Return ``value`` as an int, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(term(name) + f" must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(term(name) + f" must be at least {least}, not {value}.")
    return int(value)


def real(name: str, value: object, *, positive: bool = False) -> float:
    """Return ``value`` as a finite float that is not negative, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(term(name) + f" must be a number, not {value!r}.")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        wanted = "above zero" if positive else "zero or more"
        raise ValueError(term(name) + f" must be finite and {wanted}, not {value}.")
    return number


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(term(name) + f" must be one of {listed}, not {value!r}.")


def require_memory(size: int, job: str, remedy: str) -> None:
    """Refuse a job of ``size`` bytes before the system would kill the process for it."""
    if size > (limit := memory_limit()):
        needs = job + f" needs about {size / 1e9:,.1f} GB, and this process can have"
        raise refusal(needs + f" {limit / 1e9:,.1f} GB of memory.", remedy, MemoryError)

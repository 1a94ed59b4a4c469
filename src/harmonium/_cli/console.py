"""What the commands print. Results go to standard output, and all else to standard error."""

import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show(facts: Mapping[str, object]) -> None:
    """Print labels and values in two columns, never wrapped, so that they can be searched."""
    width = max(map(len, facts))
    for label, fact in facts.items():
        print(f"{label:<{width}}  {fact}")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each warning as one line, without the place in the source that raised it."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        yield


@contextmanager
def naming(**files: Path | None) -> Iterator[None]:
    """Make an error about one of the library's arguments name the file that it came from."""
    try:
        yield
    except ValueError as error:
        argument = re.match(r"(\w+) (?=has|lacks|must|holds|repeats)", str(error))
        if argument and (path := files.get(argument[1])):
            raise ValueError(f"{path}{str(error).removeprefix(argument[1])}") from error
        raise

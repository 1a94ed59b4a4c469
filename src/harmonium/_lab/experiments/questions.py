"""Questions that are answered by running the experiment."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

TRENDS = ("It rises", "It stays about the same", "It falls")


class Answer(NamedTuple):
    option: str
    evidence: str


class Question(NamedTuple):
    prompt: str
    options: Sequence[str]
    solve: Callable[[], Answer]


def trend(before: float, after: float, tolerance: float) -> str:
    rises, stays, falls = TRENDS
    return stays if abs(after - before) <= tolerance else rises if after > before else falls

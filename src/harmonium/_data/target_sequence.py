"""The sequence by whose residues the sites of an alignment are numbered."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TargetSequence:
    name: str


def target_of(table: Any) -> TargetSequence | None:
    """Return the target that `read_alignment` left on a frame."""
    target = getattr(table, "attrs", {}).get("target")
    return target if isinstance(target, TargetSequence) else None

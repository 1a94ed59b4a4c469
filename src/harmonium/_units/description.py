"""Units as files store them, and as commands spell them."""

from dataclasses import asdict, fields
from typing import Any

from harmonium._units.base import KINDS, Units
from harmonium._units.mixed import joined


def described(units: Units) -> Any:
    """Return a layer as JSON can hold it."""
    if len(units.blocks) > 1:
        return [described(block) for block in units.blocks]
    if units.name is None:
        raise TypeError(f"A model file holds only registered kinds of unit, not {units!r}.")
    return {"kind": type(units).__name__, **asdict(units)}


def from_description(description: Any) -> Units:
    if isinstance(description, list):
        return joined(map(from_description, description))
    arguments, kinds = dict(description), {kind.__name__: kind for kind in KINDS.values()}
    if (name := arguments.pop("kind")) not in kinds:
        raise ValueError(f"The model has {name} units, which this Harmonium lacks. Upgrade it.")
    return kinds[name](**arguments)


def spellings() -> list[str]:
    """Return each kind with its arguments, as in ``categorical:STATES``."""
    return [
        ":".join([name, *(field.name.upper() for field in fields(kind)[1:])])
        for name, kind in sorted(KINDS.items())
    ]


def spelled(text: str, n: int) -> Units | None:
    """Return ``n`` units of a kind such as ``categorical:5``, if there is such a kind."""
    name, *arguments = text.split(":")
    known = name in KINDS and len(arguments) == len(fields(KINDS[name])) - 1
    if not (known and all(map(str.isdecimal, arguments))):
        return None
    return KINDS[name](n, *map(int, arguments))

"""How the members of an open folder make themselves known."""

from collections.abc import Iterable
from dataclasses import fields
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

SETTINGS: dict[str, type["Storable"]] = {}


def import_members(package: str, path: Iterable[str]) -> None:
    """Import every module of a package, so that each can register what it defines."""
    for module in iter_modules(path):
        import_module(f"{package}.{module.name}")


class Storable:
    """Settings in a frozen dataclass, which a checkpoint stores under the name of their class."""

    def __init_subclass__(cls) -> None:
        SETTINGS[cls.__name__] = cls


def to_json(setting: Any) -> Any:
    if isinstance(setting, tuple):
        return [to_json(part) for part in setting]
    if not isinstance(setting, Storable):
        return setting
    arguments = {f.name: to_json(getattr(setting, f.name)) for f in fields(setting)}  # type: ignore[arg-type]
    return {"class": type(setting).__name__, "arguments": arguments}


def from_json(stored: Any) -> Any:
    if isinstance(stored, list):
        return tuple(map(from_json, stored))
    if not isinstance(stored, dict):
        return stored
    return SETTINGS[stored["class"]](**{k: from_json(v) for k, v in stored["arguments"].items()})

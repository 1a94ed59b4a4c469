"""Kinds of unit: one file for each, all answering the same questions."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):  # each kind registers itself
    import_module(f"{__name__}.{_module.name}")

"""The layered machine, its energy, and the models that are built on it."""

from harmonium._registry import import_members

import_members(__name__, __path__)

"""Kinds of unit: one file for each, all answering the same questions."""

from harmonium._registry import import_members

import_members(__name__, __path__)

"""Markov moves: one file for each. They compose, and tempering wraps any of them."""

from harmonium._registry import import_members

import_members(__name__, __path__)

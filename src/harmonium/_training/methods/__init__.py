"""Ways to train: one file for each."""

from harmonium._registry import import_members

import_members(__name__, __path__)

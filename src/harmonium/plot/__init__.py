"""Pictures of models, of their samples and of their training, drawn with Matplotlib.

Each function draws on ``ax``, or else on a new pyplot figure, and returns the axes. Labels count
columns and units from 1.

Examples
--------
>>> import harmonium as hm
>>> from harmonium import plot
>>> from matplotlib.figure import Figure
>>> plot.graph(hm.DBN(6, [4, 3]), ax=Figure().subplots()).get_title()
'DBN 6-4-3'
"""

from harmonium.plot._comparisons import histogram, moments, pca
from harmonium.plot._couplings import contacts, couplings
from harmonium.plot._filters import filters
from harmonium.plot._graph import graph
from harmonium.plot._learning import learning_curve
from harmonium.plot._mixing import mixing
from harmonium.plot._samples import samples

__all__ = [
    "contacts",
    "couplings",
    "filters",
    "graph",
    "histogram",
    "learning_curve",
    "mixing",
    "moments",
    "pca",
    "samples",
]

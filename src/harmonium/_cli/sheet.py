"""The demo's picture."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from harmonium._files.atomic import replacing


def _tiled(rows: NDArray[Any]) -> NDArray[Any]:
    """Lay a square number of square pictures out in a square, with NaN between them."""
    across, side = map(math.isqrt, rows.shape)
    tiles = rows.astype(float).reshape(across, across, side, side)
    tiles = np.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    return tiles.swapaxes(1, 2).reshape(across * (side + 1), -1)[:-1, :-1]


def write_sheet(
    path: Path, data: NDArray[Any], samples: NDArray[Any], filters: NDArray[Any]
) -> None:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    limit = np.quantile(np.abs(filters), 0.995)
    panels = [
        ("Held-out data", data, "gray_r", 0, 1),
        ("Samples from fresh chains", samples, "gray_r", 0, 1),
        ("Filters (red positive, blue negative)", filters, "RdBu_r", -limit, limit),
    ]
    for axes, (title, rows, colours, low, high) in zip(figure.subplots(1, 3), panels, strict=True):
        shades = colormaps[colours].with_extremes(bad="0.85")
        axes.imshow(_tiled(rows), cmap=shades, vmin=low, vmax=high, interpolation="nearest")
        axes.set_title(title)
        axes.set_axis_off()
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)

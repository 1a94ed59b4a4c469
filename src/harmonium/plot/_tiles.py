"""Rows as small pictures, side by side."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.image import AxesImage

from harmonium._errors import whole
from harmonium.plot._canvas import GUIDE, Floats

Shape = tuple[int, int] | Literal["auto"] | None


def picture_shape(shape: Shape, cells: int, names: Sequence[str] | None) -> tuple[int, int] | None:
    """Return the height and the width of the picture in a row, or None if it holds none."""
    if shape is None:
        return None
    if isinstance(shape, str) and shape == "auto":
        side, stems = math.isqrt(cells), {re.sub(r"\d+", "", name) for name in names or ()}
        return (side, side) if side >= 3 and side**2 == cells and len(stems) <= 1 else None
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise TypeError(f"shape must be (height, width), 'auto' or None, not {shape!r}.")
    height, width = (whole("shape", side) for side in shape)
    if height * width != cells:
        raise ValueError(
            f"A shape of {height} by {width} has {height * width:,} pixels, but a row has "
            f"{cells:,} columns. Give the height and the width of one picture."
        )
    return height, width


def sheet(ax: Axes, rows: Floats, shape: tuple[int, int], blank: float, **style: Any) -> AxesImage:
    """Draw each row as a framed picture, in reading order, on a sheet that is about square."""
    height, width = shape
    across = min(len(rows), math.ceil(math.sqrt(len(rows) * height / width)))
    down = -(-len(rows) // across)
    tiles = np.pad(rows, [(0, down * across - len(rows)), (0, 0)], constant_values=blank)
    pixels = tiles.reshape(down, across, height, width).swapaxes(1, 2).reshape(down * height, -1)
    image = ax.imshow(pixels, interpolation="nearest", origin="upper", aspect="equal", **style)
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    frames = [(square + divmod(i, across)[::-1]) * (width, height) - 0.5 for i in range(len(rows))]
    for colour, thickness in ("white", 2.5), (GUIDE, 0.5):
        lines = PolyCollection(frames, facecolors="none", edgecolors=colour, linewidths=thickness)
        lines.set_clip_on(False)
        ax.add_collection(lines, autolim=False)
    ax.set_axis_off()
    return image

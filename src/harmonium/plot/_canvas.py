"""What all the plots share: axes, colours, and matrices with labelled cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.sparse import issparse

from harmonium.plot._text import LITERAL, legible

Floats = NDArray[np.floating[Any]]

DATA, MODEL, GUIDE, MISSING = "#2166ac", "#e66101", "#8c8c8c", "#fde08b"
SIGNED, UNSIGNED = "RdBu_r", "Purples"
MOST_LABELS = 48
_MOST_CELLS = 1024  # along one side of a matrix
_SMALLEST_TYPE = 4.5  # points


def axes(ax: Axes | None, width: float = 5.2, height: float = 4.2) -> Axes:
    """Return ``ax``, or else the axes of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot  # only now, as servers and reports must do without it

        return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def chart(ax: Axes, title: str, xlabel: str, ylabel: str) -> Axes:
    ax.set_title(title, **LITERAL)
    ax.set_xlabel(xlabel, **LITERAL)
    ax.set_ylabel(ylabel, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def key_above(ax: Axes) -> None:
    """Put the legend between the title and the axes, where it covers nothing."""
    key = ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 0.99), ncols=2, frameon=False, borderpad=0
    )
    for handle in filter(None, key.legend_handles):
        handle.set_alpha(1)
    ax.set_title(ax.get_title(), pad=22, **LITERAL)


def around_zero(values: Floats, share: float = 1.0) -> Normalize:
    """Return a scale with zero in the middle, which holds a share of the values."""
    sizes = np.abs(values[np.isfinite(values)])
    limit = float(np.quantile(sizes, share) or sizes.max() or 1) if sizes.size else 1.0
    return Normalize(-limit, limit)


def colour_bar(ax: Axes, drawn: ScalarMappable, label: str, largest: float = 0.0) -> None:
    """Draw a key, which has pointed ends if values of the ``largest`` size lie beyond it."""
    low, high = drawn.get_clim()
    extend = "neither" if largest <= high else "both" if low < 0 else "max"
    key = ax.figure.colorbar(drawn, ax=ax, label=label, shrink=0.8, aspect=25, extend=extend)
    key.ax.spines[:].set_visible(False)


def _pooled(values: Any, down: int, across: int) -> Floats:
    """Keep the entry of largest size in each block."""
    i, j = np.arange(0, values.shape[0], down), np.arange(0, values.shape[1], across)
    if issparse(values):
        (high, low), entries = np.zeros((2, len(i), len(j))), values.tocoo()
        np.maximum.at(high, blocks := (entries.row // down, entries.col // across), entries.data)
        np.minimum.at(low, blocks, entries.data)
    else:
        high, low = (f.reduceat(f.reduceat(values, i), j, 1) for f in (np.fmax, np.fmin))
    return np.where(high >= -low, high, low)


def matrix(ax: Axes, values: NDArray[Any], **style: Any) -> AxesImage:
    """Draw cells whose coordinates count from 1. A huge matrix keeps each block's extreme."""
    rows, columns = values.shape[:2]
    if values.ndim == 2:
        down, across = (-(-count // _MOST_CELLS) for count in (rows, columns))
        values = _pooled(values, down, across)
    extent = 0.5, columns + 0.5, rows + 0.5, 0.5
    # Nearest neighbours would drop whole rows of a matrix that has more of them than pixels.
    interpolation = "nearest" if max(rows, columns) <= 256 else "antialiased"
    style = {"aspect": "auto", "interpolation": interpolation, "origin": "upper"} | style
    ax.grid(False)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
    return ax.imshow(values, extent=extent, **style)


def _room(ax: Axes) -> Floats:
    """Return the width and the height of the axes, in points."""
    return np.array([side * 72 / ax.figure.dpi for side in ax.bbox.size])


def label_cells(ax: Axes, axis: Axis, labels: Sequence[object] | None, longest: int = 24) -> None:
    """Name the rows or the columns of a `matrix`: every one, or evenly spaced ones of very many."""
    if labels is None or all(str(label) == str(i) for i, label in enumerate(labels, 1)):
        return
    step = 1 if len(labels) <= MOST_LABELS else -(-len(labels) // 16)
    texts, across = legible(labels, longest)[::step], axis is ax.xaxis
    each = _room(ax)[0 if across else 1] / len(texts)
    size = float(np.clip(0.8 * each, _SMALLEST_TYPE, 9))
    turned = across and 0.7 * size * max(map(len, texts)) > each
    places = np.arange(1, len(labels) + 1, step)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    style = (slant if each > 1.6 * size else {"rotation": 90}) if turned else {}
    axis.set_ticks(places, texts, fontsize=size, **style, **LITERAL)


def write_cells(ax: Axes, image: AxesImage, texts: Mapping[tuple[int, int], str]) -> None:
    """Write in some cells of a `matrix`, by row and column from 0, if there is room."""
    _, right, bottom, _ = image.get_extent()
    width, height = _room(ax) / (right - 0.5, bottom - 0.5)
    size = min(9, 0.7 * height, 0.9 * width)
    if size < _SMALLEST_TYPE or not texts:
        return
    longest = max(4, int(width / (0.62 * min(size, 7))))
    shown = legible(texts.values(), longest)
    # What cannot be cut without misleading, such as a long number, is left out if it is too wide.
    shown = [text if 0.62 * _SMALLEST_TYPE * len(text) <= width else "" for text in shown]
    size = min(size, width / (0.62 * max(1, *map(len, shown))))
    dark = image.to_rgba(np.asarray(image.get_array()))[..., :3] @ (0.3, 0.6, 0.1) < 0.5
    style: dict[str, Any] = LITERAL | {
        "ha": "center",
        "va": "center_baseline",
        "fontsize": size,
        "in_layout": False,
    }
    for (row, column), text in zip(texts, shown, strict=True):
        colour = "white" if dark[row, column] else "black"
        ax.text(column + 1, row + 1, text, color=colour, **style)

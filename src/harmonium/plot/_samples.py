"""``plot.samples``."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgb

from harmonium._data.rows import Array
from harmonium._data.sites import sites_in, sites_of
from harmonium._data.table import distinct, names_of, numbers, table_of
from harmonium._distributed.ranks import alone
from harmonium._errors import whole
from harmonium._models.base import Model
from harmonium._verbs.sample import sample
from harmonium.plot._canvas import MISSING, Floats, axes, chart, label_cells, matrix, write_cells
from harmonium.plot._text import figures
from harmonium.plot._tiles import Shape, picture_shape, sheet

_PICTURES, _TABLE_ROWS = 64, 20
_WRITTEN_COLUMNS = 100  # beyond which no cell has room for its text


def _greys(values: Floats) -> dict[str, Any]:
    seen = values[np.isfinite(values)]
    low, high = (seen.min(), seen.max()) if seen.size else (0, 1)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    shades = colormaps["gray_r"].with_extremes(bad=MISSING)
    return {"cmap": shades, "norm": Normalize(low, high if high > low else low + 1)}


def _table(ax: Axes, frame: pd.DataFrame) -> None:
    """Shade each number by its place in its column's range, and give each label a colour."""
    colours = np.full((*frame.shape, 3), to_rgb(MISSING))
    texts: dict[tuple[int, int], str] = {}
    labels: dict[tuple[int, int], str] = {}
    for column, (name, cells) in enumerate(frame.items()):
        if (values := numbers(cells)) is None or cells.dtype.kind == "b":
            seen = distinct(cells, f"Column {name!r}")
            seen = seen if isinstance(cells.dtype, pd.CategoricalDtype) else seen.observed()
            codes = enumerate(seen.codes.tolist())
            labels |= {(row, column): str(seen.cells[code]) for row, code in codes if code >= 0}
        elif len(rows := np.flatnonzero(np.isfinite(values))):
            x = values[rows].astype(float)
            colours[rows, column] = (0.97 - 0.45 * (x - x.min()) / (np.ptp(x) or 1))[:, None]
            texts |= {
                (int(row), column): text
                for row, text in zip(rows, figures(x.tolist(), 3), strict=True)
            }
    # Yellow marks the missing cells, and greys the numbers.
    palette = np.delete(colormaps["tab20"](range(20))[:, :3], [2, 3, 14, 15, 16, 17], 0)
    palette = 0.45 + 0.55 * np.concatenate([palette[::2], palette[1::2], palette[::2] / 2])
    order = {label: index for index, label in enumerate(sorted(set(labels.values())))}
    for place, label in labels.items():
        colours[place] = palette[order[label] % len(palette)]
    image = matrix(ax, colours)
    if frame.shape[1] <= _WRITTEN_COLUMNS:
        write_cells(ax, image, texts | labels)


def samples(
    X: Array,
    *,
    n: int | None = None,
    shape: Shape = "auto",
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a sheet of rows: as pictures, as a table of labels, or as a raster.

    Missing cells are yellow.

    Parameters
    ----------
    X : rows, or a model
        Samples or data. From a model, rows are drawn with `harmonium.sample`. An array of shape
        (rows, height, width) holds pictures.
    n : int, optional
        How many of the first rows to show: by default 64, or 20 of a table.
    shape : (height, width), "auto" or None
        The picture in each row, which is read line by line. "auto" takes a square number of
        numeric columns for a square picture, unless their names differ in more than digits.
    seed : int, optional
        For the rows that a model draws.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    count, title = _PICTURES if n is None else whole("n", n), ""
    sites = sites_of(X.schema) if isinstance(X, Model) else sites_in(X)
    if isinstance(X, Model):
        with alone():
            X, title = sample(X, count, seed=seed), "Samples"
    if getattr(X, "ndim", 2) == 3:
        X, shape = X.reshape(len(X), -1), tuple(X.shape[1:]) if shape == "auto" else shape
    table = table_of(X)
    names, first = names_of(table), getattr(table, "iloc", table)[:count]
    frame = pd.DataFrame(first.toarray() if scipy.sparse.issparse(first) else first).infer_objects()
    values = None
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        values = frame.to_numpy(float, na_value=np.nan)
    elif shape not in ("auto", None):
        raise ValueError("X holds labels, and pictures need numbers. Leave shape out.")

    if values is not None and (picture := picture_shape(shape, frame.shape[1], names)):
        ax, greys = axes(ax, 5, 5), _greys(values)
        sheet(ax, values, picture, greys["norm"].vmin, **greys)
        ax.set_title(title)
        return ax
    ax = axes(ax, 7.5, 4.6)
    if values is not None and (names is None or len(np.unique(values[values == values])) <= 3):
        matrix(ax, values, **_greys(values))
    else:
        _table(ax, frame.iloc[: n or _TABLE_ROWS])
    label_cells(ax, ax.xaxis, sites.labels if sites else names)
    counted = not sites and all(map(str.isdecimal, names or ()))
    return chart(ax, title, "Column" * counted, "Row")

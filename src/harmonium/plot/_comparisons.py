"""Rows of data beside a model's samples: ``plot.moments``, ``plot.pca`` and ``plot.histogram``."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Schema
from harmonium._data.sites import sites_of, with_target
from harmonium._data.table import some
from harmonium._data.target_sequence import target_of
from harmonium._diagnosis.comparison import _pair_sums, _pearson, deviation, missing_as_in
from harmonium._distributed.ranks import alone
from harmonium._errors import whole
from harmonium._models.base import Model, checked
from harmonium._verbs.sample import sample
from harmonium.plot._canvas import DATA, GUIDE, MODEL, Floats, axes, chart, key_above
from harmonium.plot._text import LITERAL, column_names, legible, slot_names

_CHAINS = 1024
_MOST_ROWS, _FEWEST_ROWS, _CELLS = 4096, 256, 1 << 23
_PAIRED_SLOTS, _PROJECTED_ROWS = 256, 2000
_FEWEST_CASES = 5
_VECTOR_POINTS = 500  # beyond which a scatter is kept as pixels in an SVG or a PDF
_MOST_BARS = 24
_DISTINCT, _JITTER = 0.5, 0.06  # a share of the points, and of their standard deviation


def _both(model: Model, X: Array, samples: Array, seed: int | None) -> tuple[Rows, Rows]:
    data = checked(model).encode(X, fractions=True, missing=True)
    with alone():
        drawn = sample(model, _CHAINS, seed=seed) if samples is None else samples
    return data, Rows(drawn, data.schema, name="samples", fractions=True, missing=True)


def _states(rows: Rows, most: int = _MOST_ROWS) -> Tensor:
    """Return some of the rows, always the same, with any probabilities in them drawn."""
    random = np.random.default_rng(0)
    count = min(len(rows), most, max(_FEWEST_ROWS, _CELLS // rows.schema.units.width))
    index = np.sort(random.choice(len(rows), count, replace=False))
    v = rows.take(index, torch.zeros((), dtype=torch.float64, device="cpu"))
    return rows.drawn(v, random) if rows.has_fractions else v


def _pairs(
    data: Rows, draws: Rows, named: tuple[int, ...]
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Return correlations in the data and in the draws, and the two slots of each."""
    units, x, y = data.schema.units, _states(data), _states(draws)
    variance, count = deviation(x).nan_to_num(0).square().numpy(), min(len(x), len(y))
    # The correlations of a state that hardly occurs are noise, and would be the furthest off.
    least = np.where(units.slots.two_valued, min(_FEWEST_CASES / count, 0.05), 1e-20)
    kept = np.flatnonzero((variance > least) & ~units.slots.precision)
    kept = kept[np.argsort(-variance[kept], kind="stable")[:_PAIRED_SLOTS]]
    kept = np.union1d(kept, np.array(named, int))
    i, j = np.nonzero(units.slots.unit[kept, None] < units.slots.unit[kept])
    r, s = (
        _pearson(_pair_sums(rows[:, kept], torch.from_numpy(i), torch.from_numpy(j)))[0].numpy()
        for rows in (x, y)
    )
    return r, s, np.stack([kept[i], kept[j]], 1)


def _dots(count: int, size: float | None = None) -> dict[str, Any]:
    """Return a style in which this many points neither vanish nor merge."""
    return {
        "s": size or float(np.clip(900 / count**0.7, 3, 30)),
        "alpha": float(np.clip(6 / count**0.35, 0.3, 0.8)),
        "linewidths": 0,
        "rasterized": count > _VECTOR_POINTS,
    }


def moments(
    model: Model,
    X: Array,
    *,
    order: int = 1,
    samples: Array = None,
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the model's moments against the data's. A good model's lie on the diagonal.

    A categorical column has a point for each state, and a real one counts in standard deviations
    from its training mean. Missing cells are left out. The point furthest off is named.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : rows
    order : {1, 2}
        1 for means. 2 for the correlations among the 256 columns or states that vary most, on
        up to 4,096 rows. States that hardly occur are left out.
    samples : rows, optional
        The model's samples. By default 1,024 are drawn with `harmonium.sample`.
    seed : int, optional
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if whole("order", order) > 2:
        raise ValueError(f"order must be 1 (means) or 2 (correlations), not {order}.")
    return marked_moments(model, X, order=order, samples=samples, seed=seed, ax=ax)


def marked_moments(
    model: Model,
    X: Array,
    *,
    order: int,
    samples: Array,
    named: tuple[int, ...] = (),
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw `moments`, marking the slots that a finding ``named``, or the point furthest off."""
    data, draws = _both(model, X, samples, seed)
    if order == 1:
        slots = np.flatnonzero(~data.schema.units.slots.precision)[:, None]
        x, y = (rows.mean().numpy()[slots[:, 0]] for rows in (data, draws))
    else:
        x, y, slots = _pairs(data, draws, named)
    known = np.isfinite(x) & np.isfinite(y)
    x, y, slots = x[known], y[known], slots[known]

    ax, what = axes(ax, 4.6, 4.6), "Means" if order == 1 else "Correlations"
    chart(ax, what, "Data", "Model").set_box_aspect(1)
    if not len(x):
        ax.text(0.5, 0.5, "The data have none", ha="center", color=GUIDE, transform=ax.transAxes)
        return ax
    ax.scatter(x, y, color=DATA, **_dots(len(x)))
    # A close view of moments that are all near zero would make noise look like a fault.
    units = data.schema.units
    signed = order == 2 or (units.slots.low != 0).any()
    least = (-0.25, 0.25) if signed else (0, 0.1)
    low, high = min(x.min(), y.min(), least[0]), max(x.max(), y.max(), least[1])
    limits = low - 0.05 * (high - low), high + 0.05 * (high - low)
    ax.plot(limits, limits, color=GUIDE, linewidth=0.8, zorder=0)
    ax.set(xlim=limits, ylim=limits)
    ax.locator_params(nbins=6)
    marked = np.flatnonzero((slots == named).all(1)) if named else np.zeros(0, int)
    worst = marked[0] if len(marked) else np.abs(x - y).argmax()
    names = slot_names(with_target(data.schema, target_of(X)), slots[worst])
    names = [f"column {name}" if name[:1].isdigit() else name for name in names]
    above = y[worst] >= x[worst]
    ax.annotate(
        ("The clearest fault:\n" if len(marked) else "Furthest off:\n") + " and\n".join(names),
        (x[worst], y[worst]),
        (0.03, 0.97) if above else (0.97, 0.03),
        textcoords="axes fraction",
        ha="left" if above else "right",
        va="top" if above else "bottom",
        fontsize="small",
        arrowprops={"arrowstyle": "-", "color": GUIDE, "linewidth": 0.6},
        **LITERAL,
    )
    return ax


def pca(
    model: Model,
    X: Array,
    *,
    samples: Array = None,
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw data and samples on the data's first two principal components.

    A cluster of one colour is a mode that the model lacks or has invented. Up to 2,000 rows of
    each are shown. Columns count as in `moments`. A missing cell counts
    as its column's mean, so the samples are given the same gaps as the data. Where most points
    would hide one another, they are jittered.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : rows
    samples : rows, optional
        The model's samples. By default 1,024 are drawn with `harmonium.sample`.
    seed : int, optional
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    from sklearn.utils.extmath import randomized_svd  # slow to import, and needed only here

    data, draws = _both(model, X, samples, seed)
    seen = torch.from_numpy(~data.schema.units.slots.precision)
    real, drawn = (_states(rows, _PROJECTED_ROWS)[:, seen] for rows in (data, draws))
    mean = real.nanmean(0)
    x, y = ((v - mean).nan_to_num(0).numpy() for v in (real, missing_as_in(drawn, real)))
    _, lengths, directions = randomized_svd(x, 2, n_iter=8, random_state=0)
    absent = 2 - len(lengths)  # one row or one column has a single component
    directions = np.pad(directions, [(0, absent), (0, 0)])
    shares = np.pad(lengths, (0, absent)) ** 2 / (np.square(x).sum() or 1)

    points, title = np.concatenate([x, y]) @ directions.T, "Principal components"
    if len(np.unique(points.round(9), axis=0)) < _DISTINCT * len(points):
        points += np.random.default_rng(0).normal(0, _JITTER * (points.std() or 1), points.shape)
        title += ", jittered"

    ax = axes(ax, 5, 4.8)
    for rows, colour, label in (points[: len(x)], DATA, "Data"), (points[len(x) :], MODEL, "Model"):
        ax.scatter(rows[:, 0], rows[:, 1], color=colour, label=label, **_dots(len(rows), 12))
    labels = (f"Component {i} ({share:.0%} of the variance)" for i, share in enumerate(shares, 1))
    key_above(chart(ax, title, *labels))
    return ax


def _position(schema: Schema, column: str | int) -> int:
    names, count = schema.names or (), schema.units.n
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, str) and (sites := sites_of(schema)) and not column.isdecimal():
        return sites.place(column)
    if isinstance(column, int | np.integer) and 0 <= column < count:
        return int(column)
    known = f"one of {some(names, 12)}, or " if names else ""
    raise ValueError(f"column must be {known}a position from 0 to {count - 1}, not {column!r}.")


def _cells(rows: Rows, column: int) -> Floats:
    cells = np.concatenate([rows.values(c)[:, column].astype(float) for c in rows.slices()])
    return np.compress(~np.isnan(cells), cells)


def _densities(ax: Axes, cells: list[Floats], rounded: bool) -> None:
    pooled = np.concatenate(cells)
    count = int(np.clip(2 * min(map(len, cells)) ** (1 / 3), 8, 40))
    edges = np.histogram_bin_edges(pooled, count)
    if rounded:  # bins of unequal numbers of whole values would make a comb
        step = max(1, np.ceil(edges[1] - edges[0]))
        edges = np.arange(pooled.min() - 0.5, pooled.max() + step, step)
    data, drawn = (np.histogram(x, edges)[0] / max(1, len(x)) for x in cells)
    ax.stairs(data, edges, fill=True, color=DATA, alpha=0.45, label="Data")
    ax.stairs(drawn, edges, color=MODEL, linewidth=1.8, label="Model")
    # An offset in the corner would leave latitudes as 0.002, 0.004 and so on.
    ax.ticklabel_format(axis="x", useOffset=False)
    if np.ptp(edges) < 0.01 * np.abs(edges).max():
        ax.locator_params(axis="x", nbins=4)


def _shares(ax: Axes, cells: list[Floats], schema: Schema, column: int) -> None:
    values = np.array(schema.units.sites[column].levels)
    shares = np.zeros((2, len(values)))
    for share, x in zip(shares, cells, strict=True):
        # A probability between two states counts for both.
        place = np.interp(x, values, np.arange(len(values)))
        lower, size = place.astype(int), len(values) + 1
        counts = np.bincount(lower, 1 - place % 1, size) + np.bincount(lower + 1, place % 1, size)
        share[:] = counts[:-1] / max(1, len(x))
    kept = np.sort(np.argsort(-shares.max(0), kind="stable")[:_MOST_BARS])
    places, labels = np.arange(len(kept)), schema.columns[column].labels or values.tolist()
    ax.bar(places - 0.2, shares[0, kept], 0.4, color=DATA, label="Data")
    ax.bar(places + 0.2, shares[1, kept], 0.4, color=MODEL, label="Model")
    texts = np.array(legible(labels, 16), object)[kept].tolist()
    crowded = len(texts) * max(map(len, texts)) > 36
    ax.set_xticks(places, texts, rotation=90 * crowded, fontsize="small", **LITERAL)
    if len(kept) < len(values):
        ax.set_xlabel(f"The commonest {len(kept)} of {len(values):,} labels")


def histogram(
    model: Model,
    X: Array,
    column: str | int,
    *,
    samples: Array = None,
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the distribution of one column, in the data and in the model, in its own units.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : rows
        Missing cells are left out.
    column : str or int
        A name, a site such as "C33", or else a position from 0.
    samples : rows, optional
        The model's samples. By default 1,024 are drawn with `harmonium.sample`.
    seed : int, optional
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    data, draws = _both(model, X, samples, seed)
    schema = with_target(data.schema, target_of(X))
    index = _position(schema, column)
    cells, ax = [_cells(data, index), _cells(draws, index)], axes(ax, 5, 3.6)
    name = legible(column_names(schema), 36)[index]
    chart(ax, name if schema.names else f"Column {name}", "", "Share of rows")
    if not schema.units.finite[index]:
        _densities(ax, cells, schema.columns[index].whole)
    else:
        _shares(ax, cells, schema, index)
    key_above(ax)
    return ax

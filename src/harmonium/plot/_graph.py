"""``plot.graph``."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from numpy.typing import NDArray
from scipy.sparse import issparse

from harmonium._errors import whole
from harmonium._models.base import Model, checked
from harmonium._models.energy import Pair
from harmonium.plot._canvas import GUIDE, SIGNED, UNSIGNED, Floats, axes
from harmonium.plot._text import LITERAL, column_names, legible
from harmonium.plot._weights import between_units, layer_name, pairs

Indices = NDArray[np.int64]

_NODE = 15  # points across


def _structure(model: Model, pair: Pair) -> Any:
    """Return which units an unfitted model may join."""
    level = min(pair[0], len(model.directed))
    left, right = (model.layers[layer] for layer in pair)
    mask = model.machines[level].masks().get((pair[0] - level, pair[1] - level))
    if (graph := model.machines[level].graphs.get(pair)) is not None:
        return graph.pattern()
    allowed = np.full((left.n, right.n), mask is None)
    if mask is not None:
        i, j = np.nonzero(mask.cpu().numpy())
        allowed[left.slots.unit[i], right.slots.unit[j]] = True
    return allowed


def _strongest(model: Model, weights: dict[Pair, Floats], most: int) -> list[Indices]:
    strengths = [np.zeros(units.n) for units in model.layers]
    for (left, right), W in weights.items():
        strengths[left] += (W**2).sum(1)
        strengths[right] += (W**2).sum(0)
    return [np.sort(np.argsort(-strength, kind="stable")[:most]) for strength in strengths]


def _places(shown: list[Indices]) -> list[Floats]:
    """Return where the units lie: layer above layer or, if there is only one, in a ring."""
    if len(shown) == 1:
        angles = 2 * np.pi * np.arange(len(shown[0])) / len(shown[0])
        return [np.stack([np.sin(angles), np.cos(angles)], 1)]
    widest, places = max(map(len, shown)), []
    for layer, units in enumerate(shown):
        step = min(2 / widest, 1 / len(units))
        x = (np.arange(len(units)) - (len(units) - 1) / 2) * step
        places.append(np.stack([x, np.full(len(x), layer)], 1))
    return places


def _colour(weight: float, norm: bool) -> object:
    return colormaps[UNSIGNED](0.8) if norm else colormaps[SIGNED](0.9 if weight > 0 else 0.1)


def _edges(
    ax: Axes, model: Model, pair: Pair, W: Floats, norms: NDArray[np.bool_], places: list[Floats]
) -> None:
    """Draw the lines between two layers, the strongest on top."""
    left, right = pair
    W, fitted = np.triu(W, 1) if left == right else W, not _unfitted(model, pair)
    directed = 0 < right <= len(model.directed)
    bend = 0.0 if left != right or len(places) == 1 else 0.3 if left else -0.3
    i, j = np.nonzero(W)
    for edge in np.argsort(np.abs(W[i, j]), kind="stable"):
        weight = float(W[i[edge], j[edge]] / np.abs(W).max())
        size = abs(weight) if fitted else 0.5
        line = FancyArrowPatch(
            tuple(places[right][j[edge]]),
            tuple(places[left][i[edge]]),
            arrowstyle="-|>" if directed else "-",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=6 + 6 * size,
            shrinkA=_NODE / 2,
            shrinkB=_NODE / 2,
            color=_colour(weight, norms[i[edge], j[edge]]) if fitted else GUIDE,
            linewidth=0.2 + 2.2 * size**2,
            alpha=0.08 + 0.85 * size**1.5 if fitted else 1,
            in_layout=False,
            clip_on=False,
        )
        ax.add_artist(line)


def _unfitted(model: Model, pair: Pair) -> bool:
    return model.machines[min(pair[0], len(model.directed))].is_new


def _names(ax: Axes, names: list[str], places: Floats, ring: bool) -> None:
    turned = not ring and len(names) * max(map(len, names)) > 40
    for name, (x, y) in zip(names, places, strict=True):
        outwards = (x, y) if ring else (0, -1)
        ha = "center" if abs(outwards[0]) < 0.1 else "left" if x > 0 else "right"
        ha = "right" if turned else ha
        va = "center" if abs(outwards[1]) < 0.9 else "bottom" if outwards[1] > 0 else "top"
        ax.annotate(
            name,
            (x, y),
            (0.8 * _NODE * outwards[0], 0.8 * _NODE * outwards[1]),
            textcoords="offset points",
            ha=ha,
            va=va,
            rotation=40 * turned,
            rotation_mode="anchor",
            fontsize="small",
            **LITERAL,
        )


def graph(model: Model, *, n: int = 12, ax: Axes | None = None) -> Axes:
    """Draw the model's units and the couplings between them.

    Visible units are shaded. Lines are red if positive, blue if negative, purple at a
    categorical unit, and thicker the stronger they are among those of the same two layers.
    A DBN's directed layers have arrows. A model that was never fitted shows its structure in grey.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    n : int
        The most units to show of each layer: those with the strongest couplings. Up to 64.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    kind, model = type(model).__name__, checked(model)
    if whole("n", n) > 64:
        raise ValueError(f"n must be at most 64, not {n}. Use plot.couplings for more units.")
    found = {pair: between_units(model, pair) for pair in pairs(model)}
    for pair, (W, norms) in found.items():
        if _unfitted(model, pair):
            found[pair] = _structure(model, pair).astype(W.dtype), norms
    shown = _strongest(model, {pair: W for pair, (W, _) in found.items()}, n)
    places, ring = _places(shown), len(shown) == 1
    ax = axes(ax, 6.4, 5 if ring else 1.4 + 1.2 * len(shown))
    for pair, matrices in found.items():
        block = np.ix_(shown[pair[0]], shown[pair[1]])
        W, norms = (x[block].toarray() if issparse(x) else x[block] for x in matrices)
        _edges(ax, model, pair, W, norms, places)

    captions = []
    for layer, (units, where) in enumerate(zip(model.layers, places, strict=True)):
        shade = "white" if layer else "0.7"
        x, y = where.T
        ax.scatter(x, y, _NODE**2, shade, edgecolors="0.15", zorder=3, clip_on=False)
        count = f"{len(where)} of {units.n:,}" if len(where) < units.n else f"{units.n:,}"
        captions.append(f"{layer_name(model, layer)}\n{count} unit{'s' * (units.n > 1)}")
    names = legible(column_names(model.schema))
    _names(ax, [names[unit] for unit in shown[0]], places[0], ring)
    title = f"{kind} {'-'.join(str(units.n) for units in model.layers)}"
    ax.spines[:].set_visible(False)
    ax.grid(False)
    if ring:
        ax.set(xlim=(-1.25, 1.25), ylim=(-1.25, 1.25), aspect="equal", xticks=[], yticks=[])
        title += f" ({len(shown[0])} units shown)" * (len(shown[0]) < model.layers[0].n)
    else:
        below, above = (0.7 if (layer, layer) in found else 0.12 for layer in (0, len(shown) - 1))
        ax.set(xlim=(-0.52, 0.52), ylim=(-below, len(shown) - 1 + above), xticks=[])
        ax.set_yticks(range(len(shown)), captions)
        ax.tick_params(length=0)
    ax.set_title(title)
    return ax

"""``plot.couplings`` and ``plot.contacts``."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from harmonium._data.rows import Array
from harmonium._data.sites import titled
from harmonium._errors import whole
from harmonium._models.base import Model, checked
from harmonium._models.parameters import parameter
from harmonium._verbs.contacts import contacts as contact_scores
from harmonium._verbs.contacts import pairs_apart
from harmonium.plot import _canvas as canvas
from harmonium.plot._canvas import DATA, MODEL, SIGNED, UNSIGNED
from harmonium.plot._weights import between_units, layer_name, pairs


def couplings(
    model: Model, *, layers: tuple[int, int] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the couplings between two layers, or within one, with a cell for each two units.

    Within a layer they are R + Rᵀ or S + Sᵀ, which for spins is the J of `BM.from_ising`. Real
    columns count in standard deviations. If a layer has categorical units, a cell is the norm of
    the pair's couplings in the zero-sum gauge.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    layers : (int, int), optional
        The layer of the rows and that of the columns; 0 is the visible one. By default (0, 0) if
        the visible units are coupled, and otherwise (0, 1).
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = checked(model)
    if not (joined := pairs(model)):
        raise ValueError("This model has no couplings: its units are independent.")
    if layers is not None and (np.shape(layers) != (2,) or tuple(sorted(layers)) not in joined):
        raise ValueError(f"layers must be one of {', '.join(map(str, joined))}, not {layers!r}.")
    rows, columns = joined[0] if layers is None else layers
    W, norms = between_units(model, (min(rows, columns), max(rows, columns)))
    signed = not norms.sum()
    W = W if signed else np.abs(W)
    W, scale = W.T if rows > columns else W, canvas.around_zero(np.array([W.min(), W.max()]))
    ax = canvas.axes(ax, 6, 5)
    image = canvas.matrix(
        ax,
        W,
        cmap=SIGNED if signed else UNSIGNED,
        norm=scale if signed else Normalize(0, scale.vmax),
        aspect="equal" if rows == columns else "auto",
    )
    canvas.colour_bar(ax, image, "Coupling" if signed else "Norm of the couplings")
    for axis, layer in (ax.yaxis, rows), (ax.xaxis, columns):
        canvas.label_cells(ax, axis, None if layer else titled(model.schema).names)
    return canvas.chart(ax, "Couplings", layer_name(model, columns), layer_name(model, rows))


def contacts(
    model: Model,
    *,
    truth: Array = None,
    top: int | None = None,
    separation: int = 5,
    ax: Axes | None = None,
) -> Axes:
    """Draw a contact map: the scores of `harmonium.contacts` above, and the best pairs below.

    Parameters
    ----------
    model : BM with categorical units and no hidden ones
    truth : array of shape (sites, sites), optional
        Sites i and j touch if ``truth[i, j]`` or ``truth[j, i]`` is not zero. These pairs are
        grey, and the best pairs are marked as right or wrong.
    top : int, optional
        How many of the best pairs to mark; by default as many as there are sites. Only those with
        a score above zero count.
    separation : int
        Only sites this many residues apart or more are marked, as neighbours touch anyway.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    scores = contact_scores(model)
    sites = len(scores)
    i, j = pairs_apart(model.schema, whole("separation", separation))
    best = np.argsort(-scores[i, j], kind="stable")[: sites if top is None else whole("top", top)]
    best = best[scores[i, j][best] > 0]
    i, j, upper = i[best], j[best], ~np.tri(sites, dtype=bool)
    touch = None if truth is None else parameter(truth, "truth", sites, sites) != 0

    ax = canvas.axes(ax, 5.8, 5)
    # A few huge scores, as of neighbours, would leave the rest pale.
    limit = float((np.quantile(scores[i, j], 0.9) if len(i) else scores.max()) or 1)
    shown = np.where(upper, scores, np.nan)
    image = canvas.matrix(ax, shown, cmap=UNSIGNED, norm=Normalize(0, limit), aspect="equal")
    canvas.colour_bar(ax, image, "Score", float(scores.max()))
    dots: dict[str, Any] = {
        "s": float(np.clip((190 / sites) ** 2, 2, 60)),
        "linewidths": 1,
        "zorder": 3,
    }
    if touch is None:
        ax.scatter(i + 1, j + 1, color=DATA, label=f"Best {len(i)} pairs", **dots)
    else:
        touch |= touch.T
        known = np.where(touch & upper.T, 0.25, np.nan)
        canvas.matrix(ax, known, cmap="Greys", norm=Normalize(0, 1), aspect="equal")
        right = touch[i, j]
        for kept, colour, marker, word in (
            (right, DATA, "o", "right"),
            (~right, MODEL, "x", "wrong"),
        ):
            label = f"{kept.sum()} {word}"
            ax.scatter(i[kept] + 1, j[kept] + 1, color=colour, marker=marker, label=label, **dots)
    ax.axline((1, 1), slope=1, color=canvas.GUIDE, linewidth=0.5)
    for axis in ax.xaxis, ax.yaxis:
        canvas.label_cells(ax, axis, titled(model.schema).names)
    canvas.key_above(canvas.chart(ax, "Contacts", "Site", "Site"))
    return ax

"""``plot.filters``."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import NDArray

from harmonium._data.schema import Schema
from harmonium._data.sites import titled
from harmonium._errors import whole
from harmonium._models.base import Model, checked
from harmonium.plot import _canvas as canvas
from harmonium.plot._canvas import MOST_LABELS, SIGNED, Floats
from harmonium.plot._text import slot_names, state_name
from harmonium.plot._tiles import Shape, picture_shape, sheet
from harmonium.plot._weights import between_slots

_PICTURES, _LINES = 64, 20
_UNCLIPPED = 0.998  # of the pixels; a few huge weights would wash out the rest
_WRITTEN = 0.2  # the share of the cells, the strongest, that name their state


def _chosen(W: Floats, units: Sequence[int] | None, most: int) -> NDArray[np.int64]:
    if units is None:
        return np.argsort(-np.linalg.norm(W, axis=1), kind="stable")[:most]
    chosen = [whole("units", unit, least=0) for unit in np.ravel(units).tolist()]
    if not chosen or max(chosen) >= len(W):
        raise ValueError(f"units must list some of 0 to {len(W) - 1}, not {units!r:.60}.")
    return np.array(chosen)


def _favourites(ax: Axes, W: Floats, schema: Schema) -> None:
    """Draw a cell for each column: its weight or, if categorical, that of its favoured state."""
    units = schema.units
    starts, categorical = units.slots.firsts, units.slots.level >= 0
    slots = np.tile(starts, (len(W), 1))
    for column in np.flatnonzero(categorical[starts]):
        slots[:, column] += W[:, starts[column] :][:, : units.sites[column].width].argmax(1)
    values = np.take_along_axis(W, slots, 1)
    colours, scale = SIGNED, canvas.around_zero(values)
    if categorical.all():  # every column has a favourite, so weak ones fade out
        colours, scale = "Reds", Normalize(float(np.quantile(values, 0.25)), scale.vmax)
    image = canvas.matrix(ax, values, cmap=colours, norm=scale)
    canvas.colour_bar(ax, image, "Weight of the favoured state" if categorical.any() else "Weight")
    canvas.label_cells(ax, ax.xaxis, schema.names)
    strong = categorical[slots] & (values > np.quantile(np.abs(values), 1 - _WRITTEN))
    texts = {(i, j): state_name(schema, slots[i, j]) for i, j in np.argwhere(strong).tolist()}
    canvas.write_cells(ax, image, texts)


def filters(
    model: Model,
    *,
    layer: int = 1,
    units: Sequence[int] | None = None,
    shape: Shape = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw what each hidden unit responds to: its weights, red if positive and blue if negative.

    Each unit is a picture, or else a line with a cell for each column. A categorical column has
    a cell for each state, with weights that sum to zero. Where that makes over 48 cells, as in an
    alignment, it shows only the state that the unit favours. Real columns count in standard
    deviations.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    layer : int
        A higher layer is seen through the product of the weights below it.
    units : list of int, optional
        Which units, from 0. By default the strongest: 64 pictures, or 20 lines.
    shape : (height, width), "auto" or None
        As for `samples`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = checked(model)
    if len(model.layers) == 1:
        raise ValueError("This model has no hidden units, so no filters. Use plot.couplings.")
    if whole("layer", layer) >= len(model.layers):
        raise ValueError(f"layer must be from 1 to {len(model.layers) - 1}, not {layer}.")
    schema, W = titled(model.schema), between_slots(model, (0, 1)).T
    for above in range(1, layer):
        W = between_slots(model, (above, above + 1)).T @ W
    hidden = np.flatnonzero(model.layers[layer].slots.coupled)
    seen, W = np.flatnonzero(schema.units.slots.coupled), W[hidden]
    title = "Filters" if len(model.layers) == 2 else f"Filters of hidden layer {layer}"

    if len(seen) > schema.units.n and shape not in ("auto", None):
        raise ValueError("The model has categorical columns, which are no pixels. Leave shape out.")
    if len(seen) == schema.units.n and (picture := picture_shape(shape, len(seen), schema.names)):
        W = W[_chosen(W, units, _PICTURES)][:, seen]
        ax = canvas.axes(ax, 5.8, 5)
        image = sheet(ax, W, picture, 0, cmap=SIGNED, norm=canvas.around_zero(W, _UNCLIPPED))
        canvas.colour_bar(ax, image, "Weight", float(np.abs(W).max()))
        ax.set_title(title)
        return ax

    chosen = _chosen(W, units, _LINES)
    lines = slot_names(Schema(model.layers[layer]), hidden[chosen].tolist())
    ax, columns = canvas.axes(ax, 7.5, 4.8), "" if schema.names else "Column"
    if len(seen) > MOST_LABELS:
        _favourites(ax, W[chosen], schema)
        canvas.label_cells(ax, ax.yaxis, lines)
        return canvas.chart(ax, title, columns, "Hidden unit")
    W = W[chosen][:, seen].T  # so that the names read across
    image = canvas.matrix(ax, W, cmap=SIGNED, norm=canvas.around_zero(W))
    canvas.colour_bar(ax, image, "Weight")
    canvas.label_cells(ax, ax.xaxis, lines)
    canvas.label_cells(ax, ax.yaxis, slot_names(schema, seen.tolist()), longest=44)
    return canvas.chart(ax, title, "Hidden unit", columns)

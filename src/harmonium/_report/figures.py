"""The plots that suit a model and its data."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harmonium import plot
from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Schema
from harmonium._data.sites import is_alignment
from harmonium._diagnosis.diagnosis import Finding
from harmonium._errors import refusal, say
from harmonium._models.base import Model
from harmonium.plot._comparisons import marked_moments
from harmonium.plot._tiles import Shape, picture_shape
from harmonium.plot._weights import pairs

_HALF, _LOW, _WIDE = (4.4, 4.2), (4.4, 3.1), (8.0, 4.6)  # inches
_HISTOGRAMS = 6
_LOCAL = 2  # how many times as strongly pixels go with the next line as with any other pixel
_STYLE = {
    "svg.fonttype": "none",  # text stays text, and the browser finds the glyphs
    "svg.hashsalt": "harmonium",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 11,
}


class Picture(NamedTuple):
    title: str
    caption: str
    source: str  # a data URL
    wide: bool


def _picture(
    draw: Callable[..., Axes], size: tuple[float, float], caption: str, title: str | None = None
) -> Picture:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, file = Figure(size, layout="constrained"), io.BytesIO()
        ax = draw(ax=figure.subplots())
        if title:
            ax.set_title(title)
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=200, metadata=blank)
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture(ax.get_title(), caption, source, size == _WIDE)


def shape_of(rows: Rows, shape: Shape) -> tuple[int, int] | None:
    """Return the shape of the pictures in the rows. A guess must be borne out by the data."""
    schema = rows.schema
    found = picture_shape(shape, rows.width, schema.names)
    worded = any(isinstance(x, str) for column in schema.columns for x in column.labels or ())
    if shape != "auto":
        if found and worded:
            raise refusal("The model's columns hold labels, not pixels.", say("Leave {shape} out."))
        return found
    if found is None or worded:
        return None
    x = np.array(rows.values(slice(min(len(rows), 1024))), np.float64)
    x = np.nan_to_num(x - np.nansum(x, 0) / (x == x).sum(0).clip(min=1))
    x /= np.linalg.norm(x, axis=0).clip(min=1e-12)
    below = (x[:, found[1] :] * x[:, : -found[1]]).sum(0).mean()
    anywhere = (np.square(x.sum(1)).sum() - np.square(x).sum()) / (rows.width * (rows.width - 1))
    return found if below > max(0.1, _LOCAL * anywhere) else None


@dataclass(frozen=True)
class Gallery:
    model: Model
    schema: Schema  # with the names in the rows, if the model has none
    X: Array
    samples: Array
    shape: tuple[int, int] | None

    def _compared(self, draw: Callable[..., Axes], *column: int, **settings: Any) -> Any:
        return partial(draw, self.model, self.X, *column, samples=self.samples, **settings)

    def sheets(self, data: Array, samples: Array) -> Iterator[Picture]:
        caption = "Random rows." if self.shape else "A line for each row, dark where it is high."
        if np.isnan(np.asarray(data, float)).any():
            caption += " Missing cells are yellow."
        for rows, title, words in (
            (data, "Data", caption),
            (samples, "Samples", "Each is the last state of a fresh chain of its own."),
        ):
            yield _picture(partial(plot.samples, rows, shape=self.shape), _HALF, words, title)

    def fit(self, mixing: Callable[..., Axes], findings: Sequence[Finding]) -> Iterator[Picture]:
        named = {finding.kind: finding._slots for finding in findings}
        means = self._compared(marked_moments, order=1, named=named.get("means", ()))
        joint = self._compared(marked_moments, order=2, named=named.get("correlations", ()))
        caption = "A point for each column or category. A good model's lie on the diagonal."
        if self.schema.scaled:
            caption += " Real columns count in standard deviations."
        yield _picture(means, _HALF, caption)
        if self.model.layers[0].n > 1:
            caption = "A point for each pair. Independent columns would give a level line at zero."
            yield _picture(joint, _HALF, caption)
            caption = "A cluster of one colour is a mode that the model lacks or has invented."
            yield _picture(self._compared(plot.pca), _HALF, caption)
        caption = "Six chains. Lines that cross have mixed; lines that keep apart have not."
        yield _picture(mixing, _HALF, caption, "Mixing")

    def columns(self) -> Iterator[Picture]:
        """Draw the real and the categorical columns whose samples are furthest from the data."""
        schema = self.schema
        wanted = np.flatnonzero(~schema.units.two_state)
        if self.shape or is_alignment(schema) or not len(wanted):
            return
        x, y = (
            self.model.encode(rows, missing=True).values(slice(None))[:, wanted].astype(float).T
            for rows in (self.X, self.samples)
        )
        distances = np.array(list(map(_distance, x, y)))
        for column in wanted[np.argsort(-distances, kind="stable")[:_HISTOGRAMS]].tolist():
            name: Any = schema.names[column] if schema.names else column
            yield _picture(self._compared(plot.histogram, name), _LOW, "")

    def parameters(self) -> Iterator[Picture]:
        model, joined = self.model, pairs(self.model)
        units = model.layers[0]
        pixels = None if (units.slots.level >= 0).any() else self.shape
        for layer in range(1, min(len(model.layers), 5)):
            caption = "What the strongest hidden units respond to: red for, blue against."
            if is_alignment(self.schema):
                caption = "For the strongest hidden units, the letter that each site favours."
            if layer > 1:
                caption = "The same for a higher layer, through the product of the weights."
            draw = partial(plot.filters, model, layer=layer, shape=pixels)
            yield _picture(draw, _HALF if pixels else _WIDE, caption)
        if joined == [(0, 0)] and is_alignment(self.schema):
            caption = "Above, the score of each pair of sites; below, the likeliest contacts."
            yield _picture(partial(plot.contacts, model), _HALF, caption)
        for layer in (left for left, right in joined if left == right):
            caption = f"The direct couplings among the {'hidden' if layer else 'visible'} units."
            named = not layer and model.columns and not is_alignment(self.schema)
            draw = partial(plot.couplings, model, layers=(layer, layer))
            yield _picture(draw, _WIDE if named else _HALF, caption)
        if joined and not is_alignment(self.schema):
            caption = "The most strongly coupled units. Red lines are positive, blue negative"
            caption += (
                ", and purple those of categories." if (units.slots.level >= 0).any() else "."
            )
            size = _WIDE if model.columns and not pixels else _HALF
            yield _picture(partial(plot.graph, model), size, caption)


def _distance(x: Any, y: Any) -> float:
    """Return the largest gap between the distribution functions of two samples."""
    x, y = np.sort(x[x == x]), np.sort(y)
    points = np.concatenate([x, y])
    shares = [np.searchsorted(each, points, "right") / max(1, len(each)) for each in (x, y)]
    return float(np.abs(shares[0] - shares[1]).max()) if len(x) else 0.0

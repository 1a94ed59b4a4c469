"""The card that compares a DBM's upward pass with mean field."""

import math
from collections.abc import Callable

import numpy as np
from markupsafe import Markup

from harmonium._lab import svg
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments.comparison import Comparison, comparable
from harmonium._lab.experiments.studio import Studio
from harmonium._lab.experiments.tiny import Floats
from harmonium._lab.frame import box, card, figure, text
from harmonium._lab.svg import tag


def _units(values: Floats, difference: bool = False) -> Markup:
    """Return a layer's means as a block of cells, about three times as wide as it is high."""
    height = max(1, round(math.sqrt(len(values) / 3)))
    grid = np.pad(values, (0, -len(values) % height), constant_values=np.nan).reshape(height, -1)
    source = svg.png(grid, svg.SIGNED, -0.5, 0.5) if difference else svg.png(grid, svg.TEAL)
    return tag("img", "pixels", src=source, alt="The means of a layer")


def _layers(found: Comparison) -> Markup:
    cells = [tag("span", "caption", x) for x in ["", "upward pass", "mean field", "difference"]]
    for layer, (upward, settled) in reversed([*enumerate(zip(*found[:2], strict=True), 1)]):
        cells.append(tag("span", "caption", f"layer {layer}"))
        cells += [_units(upward), _units(settled), _units(settled - upward, difference=True)]
    return tag("div", "layers", *cells)


def comparing(studio: Studio) -> Callable[[], None]:
    def draw() -> None:
        assert studio.completion is not None
        found = studio.completion.comparison
        assert found is not None
        layers.show(_layers(found))
        for shown, bound in zip(bounds, found.bounds, strict=True):
            shown.set_text(svg.plain(bound, 3))
        passes.set_text(f"{found.passes:,}")

    title = "The upward pass against mean field"
    if not comparable(studio.model):
        with card(title) as element:
            element.classes("whole")
            text("no-comparison").set_text(
                "This needs a DBM with two or more layers of binary hidden units, where a layer "
                "hears from above as well as from below. Try the DBM of the digits."
            )
        return lambda: None
    caption = (
        "The hidden means for the first draw. In one upward pass, as a DBN makes it, a layer hears "
        "only from below. Mean field goes on from there with input from above too, which raises "
        "the bound on log Σ exp(−E). Red units gained, and blue ones lost."
    )
    with card(title, caption) as element:
        element.classes("whole")
        layers = Drawing("layers")
        with box("figures"):
            bounds = [
                figure("bound of the upward pass, in nats", "upward-bound"),
                figure("bound of mean field", "settled-bound"),
            ]
            passes = figure("passes", "passes")
    return draw

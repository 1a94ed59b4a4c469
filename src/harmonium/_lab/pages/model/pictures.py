"""A model's rows as pictures, one of which can be drawn on."""

import math
from collections.abc import Callable

import numpy as np
from markupsafe import Markup
from nicegui import events, ui

from harmonium._lab import svg
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments.pixels import Pixels
from harmonium._lab.experiments.studio import AVERAGED, DRAWS, Studio
from harmonium._lab.frame import box

_BRUSHES = {"Ink": 1.0, "Paper": 0.0, "Erase": math.nan}
# A stroke is sent as segments between points of the unit square.
_STROKE = """(e) => {
  if (!(e.buttons & 1)) return;
  const pad = e.currentTarget, r = pad.getBoundingClientRect();
  const here = [(e.clientX - r.left) / r.width, (e.clientY - r.top) / r.height];
  if (e.type === "pointerdown") pad.setPointerCapture(e.pointerId), (pad.last = here);
  if (pad.hasPointerCapture(e.pointerId)) emit(pad.last, (pad.last = here));
}"""


class Pictures:
    hint = "Draw or erase on the left. Below are draws with your pixels held fixed."

    def __init__(self, studio: Studio, pixels: Pixels) -> None:
        self._studio, self._pixels = studio, pixels

    def dreams(self) -> Markup:
        return svg.gallery(self._pixels.shades(self._studio.dreams), "A dream")

    def editor(self, edited: Callable[[], object]) -> Callable[[], None]:
        studio, pixels = self._studio, self._pixels

        def draw() -> None:
            pad.show(svg.picture(pixels.shades(studio.row)[0], "Your picture"))
            if studio.completion:
                shades = pixels.shades(studio.completion.draws)
                expected.show(svg.picture(shades.mean(0), "The mean completion"))
                draws.show(svg.gallery(shades[:DRAWS], "A completion"))

        def stroke(event: events.GenericEventArguments) -> None:
            start, end = np.array(event.args, float)
            pixels.paint(studio.row, start, end, _BRUSHES[brush.value])
            pad.show(svg.picture(pixels.shades(studio.row)[0], "Your picture"))

        with box("pads"):
            brush = ui.toggle([*_BRUSHES], value="Erase").props("no-caps unelevated")
            pad, expected = Drawing("pad").classes("pad"), Drawing("expected").classes("drawn")
            ui.label("Yours. Amber is erased.").classes("caption")
            ui.label(f"The mean of {AVERAGED} draws.").classes("caption")
        draws = Drawing("draws").classes("drawn")
        for kind in ("pointerdown", "pointermove"):
            pad.on(kind, stroke, js_handler=_STROKE)
        pad.on("lostpointercapture", edited, [])
        return draw

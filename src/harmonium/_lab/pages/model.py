"""The page 'Your model'."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from nicegui import events, ui

from harmonium._lab import svg
from harmonium._lab.experiments.digits import demo_dbm, demo_rbm
from harmonium._lab.experiments.library import UPLOAD_LIMIT, Opened, uploaded
from harmonium._lab.experiments.studio import DRAWS, STRIDE, SWEEPS, Comparison, Studio
from harmonium._lab.experiments.tiny import Floats
from harmonium._lab.frame import Bench, Drawing, Player, box, button, card, figure, frame, text
from harmonium._lab.svg import tag

_LEAD = (
    "Open a model, and watch its chains wander through what it believes. Then fix some cells, and "
    "let it fill in the rest."
)
_LIMIT = f"{UPLOAD_LIMIT // 10**6} MB"
_TRAINING = "Training on the digits. The first run also compiles the kernels."
_BRUSHES = {"Ink": 1.0, "Paper": 0.0, "Erase": math.nan}
_COLUMNS = 24  # of a table
# A stroke is sent as segments between points of the unit square.
_STROKE = """(e) => {
  if (!(e.buttons & 1)) return;
  const pad = e.currentTarget, r = pad.getBoundingClientRect();
  const here = [(e.clientX - r.left) / r.width, (e.clientY - r.top) / r.height];
  if (e.type === "pointerdown") pad.setPointerCapture(e.pointerId), (pad.last = here);
  if (pad.hasPointerCapture(e.pointerId)) emit(pad.last, (pad.last = here));
}"""


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "?"
    if isinstance(value, float):
        return format(value, ".0f" if value.is_integer() or abs(value) >= 1000 else ".4g")
    return str(value)


def _cells(rows: Any) -> list[list[str]]:
    """Return the text of the columns that are shown, column by column."""
    return [[*map(_cell, x)] for _, x in pd.DataFrame(rows).iloc[:, :_COLUMNS].items()]


def _table(studio: Studio, rows: Any) -> Markup:
    lines = (
        tag("tr", "", tag("th", "", name), *(tag("td", "", x) for x in cells))
        for name, cells in zip(studio.columns, _cells(rows), strict=False)
    )
    return tag("div", "scroll", tag("table", "rows", *lines))


def _chips(studio: Studio) -> Markup:
    cells = zip(studio.columns, _cells(studio.table(studio.row[None])), studio.row, strict=False)
    chips = (
        tag("button", "erased" if np.isnan(x) else "", name, tag("b", "", shown), data_pick=index)
        for index, (name, (shown,), x) in enumerate(cells)
    )
    return tag("div", "chips", *chips)


def _rows(studio: Studio, rows: Any, description: str) -> Markup:
    if studio.pixels is None:
        return _table(studio, rows[:DRAWS])
    return svg.gallery(studio.pixels.shades(np.asarray(rows, float)), description)


def _summary(studio: Studio) -> str:
    sizes = "-".join(str(units.n) for units in studio.model.layers if units.n)
    if studio.pixels:
        shown = f"as pictures of {studio.pixels.side} × {studio.pixels.side}"
    else:
        shown = "as a table, since its columns make no square picture"
        shown += f" (the first {_COLUMNS} of them)" * (len(studio.columns) > _COLUMNS)
    return f"{studio.name}: {type(studio.model).__name__} {sizes}, shown {shown}."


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


def _dreaming(studio: Studio, bench: Bench) -> Callable[[], None]:
    def draw() -> None:
        dreams.show(_rows(studio, studio.table(studio.dreams), "A dream"))
        sweeps.set_text(f"{studio.sweeps:,}")

    with card("Dreams", f"Free-running Gibbs chains, seen every {STRIDE} sweeps."):
        dreams = Drawing("dreams")
        with box("controls"):
            Player("Dream", lambda: bench.run(studio.dream), main=True)
            button("New chains", lambda: bench.run(studio.wake))
        with box("figures"):
            sweeps = figure("sweeps", "sweeps")
    return draw


def _pad(studio: Studio, bench: Bench) -> Callable[[], None]:
    def draw() -> None:
        assert studio.pixels is not None
        pad.show(svg.picture(studio.pixels.shades(studio.row)[0], "Your picture"))
        if studio.expected is not None:
            expected.show(svg.picture(studio.expected, "The mean completion"))

    def stroke(event: events.GenericEventArguments) -> None:
        start, end = np.array(event.args, float)
        studio.paint(start, end, _BRUSHES[brush.value])
        draw()

    with box("pads"):
        pad, expected = Drawing("pad").classes("pad"), Drawing("expected")
        ui.label("Yours. Amber is erased.").classes("caption")
        ui.label("The model's mean.").classes("caption")
    for kind in ("pointerdown", "pointermove"):
        pad.on(kind, stroke, js_handler=_STROKE)
    pad.on("lostpointercapture", lambda: bench.run(studio.complete), [])
    brush = ui.toggle([*_BRUSHES], value="Erase").props("no-caps unelevated")
    return draw


def _completing(studio: Studio, bench: Bench) -> Callable[[], None]:
    def edit(change: Callable[..., None], *arguments: int) -> None:
        change(*arguments)
        studio.complete()

    def draw() -> None:
        draw_row()
        draws.show(_rows(studio, studio.draws, "A completion"))

    if studio.refusal:
        with card("Completion"):
            text("refusal").set_text(studio.refusal)
        return lambda: None
    hint = "Draw or erase on the left." if studio.pixels else "Click a cell to erase or restore it."
    with card("Completion", hint):
        if studio.pixels:
            draw_row = _pad(studio, bench)
        else:
            chips = Drawing("chips", lambda column: bench.run(edit, studio.toggle, column))

            def draw_row() -> None:
                chips.show(_chips(studio))

        with box("controls"):
            button("Take a dream", lambda: bench.run(studio.take_dream))
            button("Erase all", lambda: bench.run(edit, studio.clear))
        ui.label(f"Draws, each after {SWEEPS} sweeps with your cells clamped:").classes("caption")
        draws = Drawing("draws")
    return draw


def _comparing(studio: Studio) -> Callable[[], None]:
    def draw() -> None:
        assert studio.comparison is not None
        layers.show(_layers(studio.comparison))
        for shown, bound in zip(bounds, studio.comparison.bounds, strict=True):
            shown.set_text(svg.plain(bound))
        passes.set_text(f"{studio.comparison.passes:,}")

    title = "The upward pass against mean field"
    if not studio.comparable:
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
                figure("bound of the upward pass", "upward-bound"),
                figure("bound of mean field", "settled-bound"),
            ]
            passes = figure("passes", "passes")
    return draw


async def page(given: Opened | None) -> None:
    studio: Studio | None = None
    shown: Studio | None = None
    parts: list[Callable[[], None]] = []

    def draw() -> None:
        nonlocal shown
        if studio is not None and studio is not shown:
            shown = studio
            summary.set_text(_summary(studio))
            with cards.clear():
                parts[:] = _dreaming(studio, bench), _completing(studio, bench), _comparing(studio)
        for part in parts:
            part()

    def take(source: Callable[[], Opened]) -> None:
        nonlocal studio
        studio = Studio(source())

    async def start(source: Callable[[], Opened], doing: str = "Opening the model.") -> None:
        await bench.run(take, source, doing=doing)

    async def receive(event: events.UploadEventArguments) -> None:
        content = await event.file.read()
        upload.reset()
        await start(lambda: uploaded(event.file.name, content))

    def reject() -> None:
        bench.fail(f"That file is over {_LIMIT}. Open it with: harmonium lab FILE")

    with frame("/model", "Your model", _LEAD):
        bench = Bench(draw)
        with box("card"):
            upload = ui.upload(
                on_upload=receive, on_rejected=reject, max_file_size=UPLOAD_LIMIT, auto_upload=True
            ).classes("hidden")
            with box("controls"):
                button(
                    "The demo's RBM",
                    lambda: start(lambda: Opened("The demo's model", demo_rbm()), _TRAINING),
                    main=True,
                )
                button(
                    "A DBM of the digits",
                    lambda: start(lambda: Opened("The digits", demo_dbm()), _TRAINING),
                )
                pick = f"() => getElement({upload.id}).$refs.qRef.pickFiles()"
                button(f"Open a file (up to {_LIMIT})", None).on("click", js_handler=pick)
            summary = text("summary")
            summary.set_text("No model is open. A file stays on this computer.")
        cards = box("grid")
    if given:
        ui.timer(0, lambda: start(lambda: given), once=True)

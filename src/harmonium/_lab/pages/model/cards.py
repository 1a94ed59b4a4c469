"""The cards of an open model."""

from collections.abc import Callable

from harmonium._lab.bench import Bench, Player
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments.studio import STRIDE, Studio
from harmonium._lab.frame import box, button, card, doubts, text
from harmonium._lab.pages.model.comparison import comparing
from harmonium._lab.pages.model.pictures import Pictures
from harmonium._lab.pages.model.table import Table

_SAMPLING = "Sampling."


def _dreaming(studio: Studio, bench: Bench, view: Pictures | Table) -> Callable[[], None]:
    def draw() -> None:
        dreams.show(view.dreams())
        sweeps.set_text(f"{studio.sweeps:,} sweeps")
        warn(studio.doubts)

    with card("Dreams", f"Gibbs chains that start from samples, seen every {STRIDE} sweeps."):
        with box("controls"):
            Player("Dream", bench, studio.dream, main=True)
            button("New chains", lambda: bench.run(studio.wake, doing=_SAMPLING))
            sweeps = text("sweeps")
        warn, dreams = doubts("dream-doubts"), Drawing("dreams")
    return draw


def _completing(studio: Studio, bench: Bench, view: Pictures | Table) -> Callable[[], None]:
    def draw() -> None:
        draw_row()
        warn(studio.completion.doubts if studio.completion else [])
        element.classes(replace="card" if studio.current else "card stale")

    async def edited(change: Callable[[], None] | None = None, again: bool = False) -> None:
        if change:
            change()
        draw()
        await bench.run(studio.complete, again, doing=_SAMPLING)

    if studio.directed:
        with card("Completion"):
            text("refusal").set_text(
                "A DBN's lower layers are directed, so cells cannot be held fixed while it "
                "samples. Open an RBM, a BM or a DBM for this."
            )
        return lambda: None
    with card("Completion", view.hint, "completion") as element:
        with box("controls"):
            button("Draw again", lambda: edited(again=True), main=True)
            button("Take a dream", lambda: edited(studio.take_dream))
            button("Erase all", lambda: edited(studio.clear))
        warn, draw_row = doubts("doubts"), view.editor(lambda: edited())
    return draw


def cards(studio: Studio, bench: Bench) -> list[Callable[[], None]]:
    """Build the cards, and return the functions that redraw them."""
    pixels = studio.pixels if studio.pictured else None
    view = Pictures(studio, pixels) if pixels else Table(studio, bench)
    return [_dreaming(studio, bench, view), _completing(studio, bench, view), comparing(studio)]

"""The page 'Your model'."""

from collections.abc import Callable

from nicegui import events, ui

from harmonium._lab.bench import Bench
from harmonium._lab.experiments.digits import demo_dbm, demo_rbm
from harmonium._lab.experiments.library import LIMIT, TOO_LARGE, UPLOAD_LIMIT, Opened, uploaded
from harmonium._lab.experiments.studio import Studio
from harmonium._lab.frame import box, button, frame, text
from harmonium._lab.pages.model.cards import cards

_LEAD = "Open a model, and watch its chains. Then fix some cells, and let it fill in the rest."
_TRAINING = "Training on the digits. The first run also compiles the kernels."


def _summary(studio: Studio) -> str:
    sizes = "-".join(str(units.n) for units in studio.model.layers if units.n)
    shown = "a table"
    if studio.pixels and studio.pictured:
        shown = f"pictures of {studio.pixels.side} × {studio.pixels.side}"
    return f"{studio.name}: {type(studio.model).__name__} {sizes}, shown as {shown}."


async def page(given: Opened | None) -> None:
    studio: Studio | None = None
    shown: tuple[Studio, bool] | None = None
    parts: list[Callable[[], None]] = []

    def draw() -> None:
        nonlocal shown
        if studio is not None and shown != (studio, studio.pictured):
            shown = studio, studio.pictured
            summary.set_text(_summary(studio))
            switch.set_text("Show as a table" if studio.pictured else "Show as pictures")
            switch.set_visibility(studio.pixels is not None)
            with grid.clear().classes(replace="grid" if studio.pictured else "grid tables"):
                parts[:] = cards(studio, bench)
        for part in parts:
            part()

    def take(source: Callable[[], Opened]) -> None:
        nonlocal studio
        studio = Studio(source())

    def turn() -> None:
        assert studio is not None
        studio.pictured = not studio.pictured

    async def start(source: Callable[[], Opened], doing: str = "Opening the model.") -> None:
        await bench.run(take, source, doing=doing)

    async def receive(event: events.UploadEventArguments) -> None:
        content = await event.file.read()
        upload.reset()
        await start(lambda: uploaded(event.file.name, content))

    with frame("/model", "Your model", _LEAD):
        bench = Bench(draw)
        upload = ui.upload(
            on_upload=receive,
            on_rejected=lambda: bench.report(TOO_LARGE),
            max_file_size=UPLOAD_LIMIT,
            auto_upload=True,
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
            button(f"Open a model file (up to {LIMIT})", None).on("click", js_handler=pick)
            switch = button("", lambda: bench.run(turn))
            switch.set_visibility(False)
            summary = text("summary")
            summary.set_text("No model is open. A file stays on this computer.")
        grid = box("grid")
    if given:
        ui.timer(0, lambda: start(lambda: given), once=True)

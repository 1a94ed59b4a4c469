"""The element that shows what `svg` makes."""

from collections.abc import Callable

from markupsafe import Markup
from nicegui import ui


class Drawing(ui.element, component="drawing.js"):
    """Markup whose parts keep their focus and their clicks through a redraw.

    Pressing a part with ``data-pick`` gives its number to ``on_pick``. Changing a field with
    ``data-edit`` gives its number and its text to ``on_edit``.
    """

    def __init__(
        self,
        name: str,
        on_pick: Callable[[int], object] | None = None,
        on_edit: Callable[[int, str], object] | None = None,
    ) -> None:
        super().__init__()
        self.classes("drawing").props(f"data-name={name}").show()
        if on_pick:
            self.on("pick", lambda event: on_pick(event.args))
        if on_edit:
            self.on("edit", lambda event: on_edit(*event.args))

    def show(self, *parts: Markup) -> None:
        if (markup := str(Markup().join(parts))) != self.props.get("markup"):
            self.props["markup"] = markup

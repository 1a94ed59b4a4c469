"""What every page is made of: its frame, cards and controls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nicegui import html, ui

PAGES = {
    "/": "Block Gibbs",
    "/mean-field": "Mean field",
    "/learning": "Learning",
    "/model": "Your model",
}


@contextmanager
def frame(path: str, headline: str, lead: str) -> Iterator[None]:
    ui.colors(primary="#0b7285")
    with html.header().classes("top"):
        html.span("Harmonium lab").classes("brand")
        with html.nav():
            for target, title in PAGES.items():
                link = ui.link(title, target)
                if target == path:
                    link.props("aria-current=page")
    with box("sheet"):
        heading(headline, lead, "h1")
        yield


def box(classes: str, name: str = "") -> ui.element:
    """Return a container. Tests and styles find an element by its ``name``."""
    element = ui.element().classes(classes)
    return element.props(f"data-name={name}") if name else element


def heading(title: str, lead: str, level: str = "h2") -> None:
    with box("heading"):
        getattr(html, level)(title)
        ui.label(lead).classes("lead")


@contextmanager
def card(title: str, caption: str = "", name: str = "") -> Iterator[ui.element]:
    with box("card", name) as element:
        html.h3(title)
        if caption:
            ui.label(caption).classes("caption")
        yield element


def text(name: str, classes: str = "remark") -> ui.label:
    return ui.label().classes(classes).props(f"data-name={name}")


def figure(label: str, name: str) -> ui.label:
    """Return a large number, with a label under it."""
    with box("figure"):
        value = text(name, "value")
        ui.label(label).classes("caption")
    return value


def button(label: str, action: Callable[[], object] | None, main: bool = False) -> ui.button:
    return ui.button(label, on_click=action).props(f"no-caps {'unelevated' if main else 'outline'}")


def enable(control: ui.button, on: bool) -> None:
    """Mark a button as usable or not. One that was really disabled would drop the focus."""
    control.props["aria-disabled"] = "false" if on else "true"


def slider(
    label: str, name: str, span: Sequence[float], value: float, action: Callable[[], object]
) -> ui.slider:
    """Return a slider over ``span``, which is the least value, the greatest and the step."""
    with box("slider", name):
        ui.label(label)
        shown = ui.label(f"{value:g}").classes("reading")
        low, high, step = span
        control = ui.slider(min=low, max=high, step=step, value=value)
    control.props["aria-label"] = label
    control.on_value_change(lambda event: shown.set_text(f"{event.value:g}"))
    return control.on_value_change(action)


def doubts(name: str) -> Callable[[Sequence[str]], object]:
    """Return a function that shows the library's warnings here."""
    label = text(name, "doubts").props("role=status")
    return lambda heard: label.set_text("\n".join(f"Warning: {doubt}" for doubt in heard))

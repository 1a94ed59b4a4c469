"""What every page is made of: its frame, cards, controls and questions."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from markupsafe import Markup
from nicegui import html, run, ui

import harmonium as hm
from harmonium._lab.experiments.questions import Question

PAGES = {
    "/": "Block Gibbs",
    "/mean-field": "Mean field",
    "/learning": "Learning",
    "/model": "Your model",
}
_PICK = "(e) => { const n = e.target.closest('[data-pick]'); if (n) emit(+n.dataset.pick); }"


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


class Drawing(ui.html):
    """Markup from `svg`. A click on a part with ``data-pick`` gives its number to ``on_pick``."""

    def __init__(self, name: str, on_pick: Callable[[int], object] | None = None) -> None:
        super().__init__(sanitize=False)
        self.classes("drawing").props(f"data-name={name}")
        if on_pick:
            self.on("click", lambda event: on_pick(event.args), js_handler=_PICK)

    def show(self, *parts: Markup) -> None:
        self.content = str(Markup().join(parts))


def button(label: str, action: Callable[[], object] | None, main: bool = False) -> ui.button:
    return ui.button(label, on_click=action).props(f"no-caps {'unelevated' if main else 'outline'}")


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


class Bench:
    """Runs a visitor's actions in order, off the event loop, and redraws after each."""

    def __init__(self, draw: Callable[[], None]) -> None:
        self._draw, self._turn = draw, asyncio.Lock()
        self._status = text("status", "status").props("role=status")
        self._failure = text("failure", "failure").props("role=alert")

    async def run(self, work: Callable[..., object], *arguments: Any, doing: str = "") -> None:
        """Run one action. A long one says what it is ``doing``, and clears an old failure."""
        async with self._turn:
            if doing:
                self._status.set_text(doing)
                self._failure.set_text("")
            try:
                await run.io_bound(work, *arguments)
            except (ValueError, TypeError, MemoryError, hm.DivergenceError) as error:
                self.fail(str(error))
            if not self._status.is_deleted:  # the visitor may have left
                self._status.set_text("")
                self._draw()

    def fail(self, reason: str) -> None:
        self._failure.set_text(reason)


class Player:
    """A button that repeats an action until it is pressed again."""

    def __init__(self, label: str, action: Callable[[], object], main: bool = False) -> None:
        self._label, self._timer = label, ui.timer(0.2, action, active=False)
        self._button = button(label, lambda: self.play(not self._timer.active), main)
        ui.context.client.on_disconnect(lambda: self.play(False))

    def play(self, on: bool) -> None:
        if not self._button.is_deleted:  # as it is, once another model is open
            self._timer.active = on
            self._button.set_text("Pause" if on else self._label)


def _question(question: Question, name: str) -> None:
    async def guess(option: str) -> None:
        for each in buttons.values():
            each.disable()
        evidence.set_text("Running the experiment…")
        answer = await run.io_bound(question.solve)
        buttons[option].props("color=red-9 icon=close", remove="outline")
        buttons[answer.option].props("color=green-9 icon=check", remove="outline")
        verdict.set_text("Right." if option == answer.option else "Not so.")
        evidence.set_text(answer.evidence)

    with box("card question", name):
        ui.label(question.prompt).classes("prompt")
        with box("options"):
            buttons = {
                option: button(option, partial(guess, option)) for option in question.options
            }
        with box("answer").props("aria-live=polite"):
            verdict, evidence = text("verdict", "verdict"), text("evidence", "evidence")


def quiz(questions: Sequence[Question]) -> None:
    heading("Predict the outcome", "Choose first. The page then runs the experiment.")
    with box("grid three"):
        for number, question in enumerate(questions, 1):
            _question(question, f"question-{number}")

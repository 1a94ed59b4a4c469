"""Running a visitor's actions."""

import asyncio
from collections.abc import Callable
from typing import Any

from nicegui import run, ui

import harmonium as hm
from harmonium._lab.frame import button, text


class Bench:
    """Runs a visitor's actions in order, off the event loop, and redraws after each."""

    def __init__(self, draw: Callable[[], None]) -> None:
        self.draw, self._turn = draw, asyncio.Lock()
        self._status = text("status", "status").props("role=status")
        self._failure = text("failure", "failure").props("role=alert")

    async def run(self, work: Callable[..., object], *arguments: Any, doing: str = "") -> None:
        """Run an action of the visitor's. A long one says what it is ``doing``."""
        self.report("")
        await self.tick(work, *arguments, doing=doing)

    async def tick(self, work: Callable[..., object], *arguments: Any, doing: str = "") -> None:
        """Run an action that nobody pressed for, which must leave a failure there to be read."""
        async with self._turn:
            self._status.set_text(doing)
            try:
                await run.io_bound(work, *arguments)
            except (ValueError, TypeError, MemoryError, hm.DivergenceError) as error:
                self.report(str(error))
            if not self._status.is_deleted:  # the visitor may have left
                self._status.set_text("")
                self.draw()

    def report(self, failure: str) -> None:
        self._failure.set_text(failure)


class Player:
    """A button that repeats an action until it is pressed again."""

    def __init__(
        self, label: str, bench: Bench, work: Callable[[], object], main: bool = False
    ) -> None:
        self._label, self._timer = label, ui.timer(0.2, lambda: bench.tick(work), active=False)
        self._button = button(label, lambda: self.play(not self._timer.active), main)
        self._button.on_click(lambda: bench.report(""))
        ui.context.client.on_disconnect(lambda: self.play(False))

    def play(self, on: bool) -> None:
        if not self._button.is_deleted:  # as it is, once another model is open
            self._timer.active = on
            self._button.set_text("Pause" if on else self._label)

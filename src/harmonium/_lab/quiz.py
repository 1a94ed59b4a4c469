"""The questions at the end of a page."""

from collections.abc import Sequence
from functools import partial

from nicegui import run, ui

from harmonium._lab.experiments.questions import Question
from harmonium._lab.frame import box, button, enable, heading, text


def _question(question: Question, name: str) -> None:
    async def guess(option: str) -> None:
        if evidence.text:
            return
        for each in buttons.values():
            enable(each, False)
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

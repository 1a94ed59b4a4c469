"""A model's rows as a table, with a line for each column and a field to fill it in."""

from collections.abc import Callable, Iterable, Sequence

import pandas as pd
from markupsafe import Markup
from nicegui import ui

from harmonium._lab.bench import Bench
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments.columns import Column, typed_row
from harmonium._lab.experiments.studio import DRAWS, Studio
from harmonium._lab.frame import box, button, enable, text
from harmonium._lab.svg import tag

_PAGE = 12  # columns
_DREAMS = 3


def _table(titles: Sequence[str], lines: Iterable[Sequence[Markup]]) -> Markup:
    head = tag("tr", "", *(tag("th", "", title) for title in titles))
    body = tag("tbody", "", *(tag("tr", "", *line) for line in lines))
    return tag("div", "scroll", tag("table", "rows", tag("thead", "", head), body))


def _field(place: int, column: Column, shown: str) -> Markup:
    common = {"data_edit": place, "aria_label": column.name}
    if not column.choices:
        return tag("input", "", value=shown, placeholder="(free)", size=9, **common)
    options = (
        tag("option", "", x or "(free)", value=x, selected="" if x == shown else None)
        for x in ["", *map(str, column.choices)]
    )
    return tag("select", "" if shown else "free", *options, **common)


class Table:
    hint = "Type or choose the cells that you know. The amber ones are filled in by the model."

    def __init__(self, studio: Studio, bench: Bench) -> None:
        self._studio, self._bench = studio, bench
        self._places = [*range(len(studio.columns))][:_PAGE]
        if len(studio.columns) > _PAGE:
            self._pager()

    def _pager(self) -> None:
        page = 0

        def turn(to: int) -> None:
            nonlocal page
            self._bench.report("")
            sought, columns = (search.value or "").strip().casefold(), self._studio.columns
            found = [i for i, column in enumerate(columns) if sought in column.name.casefold()]
            last = max(0, len(found) - 1) // _PAGE
            page = min(max(to, 0), last)
            self._places = found[(first := page * _PAGE) :][:_PAGE]
            span = f"Columns {first + 1:,} to {first + len(self._places):,} of {len(found):,}"
            where.set_text(span if found else "No column has that in its name")
            enable(back, page > 0)
            enable(on, page < last)

        with box("controls whole"):
            back, on = (
                button("Previous", lambda: turn(page - 1)),
                button("Next", lambda: turn(page + 1)),
            )
            search = ui.input("Find a column", on_change=lambda: turn(0)).props("dense outlined")
            where = text("page")
        turn(0)
        for control in back, on:
            control.on_click(self._bench.draw)
        search.on_value_change(self._bench.draw)

    def dreams(self) -> Markup:
        def line(place: int) -> list[Markup]:
            column = self._studio.columns[place]
            texts = column.texts(self._studio.dreams[:, place].tolist())[:_DREAMS]
            return [tag("th", "", column.name), *(tag("td", "", x) for x in texts)]

        return _table(["", *(f"chain {i + 1}" for i in range(_DREAMS))], map(line, self._places))

    def _line(self, place: int) -> list[Markup]:
        studio, column = self._studio, self._studio.columns[place]
        assert studio.completion is not None
        given, draws = studio.completion.given[place], studio.completion.draws[:DRAWS, place]
        if pd.isna(given):
            cells = [tag("td", "drawn", tag("mark", "", x)) for x in column.texts(draws.tolist())]
        else:
            cells = [tag("td", "drawn", column.text(x)) for x in draws]
        field = _field(place, column, column.text(studio.row[place]))
        return [tag("th", "", column.name), tag("td", "", field), *cells]

    def editor(self, edited: Callable[[], object]) -> Callable[[], None]:
        studio = self._studio

        def draw() -> None:
            titles = ["", "yours", *(f"draw {i + 1}" for i in range(DRAWS))]
            table.show(_table(titles, map(self._line, self._places)))
            count.set_text(f"Given: {pd.notna(studio.row).sum():,} of {len(studio.row):,} cells")

        def edit(place: int | None, typed: str) -> object:
            try:
                if place is None:
                    studio.row = typed_row(typed, studio.columns)
                else:
                    studio.row[place] = studio.columns[place].value(typed)
            except ValueError as error:
                self._bench.report(str(error))
                return None
            return edited()

        with box("typed"):
            line = ui.input("Type or paste a whole row, and press Enter").props("dense outlined")
            line.on("keydown.enter", lambda: edit(None, line.value or ""), [])
            count = text("count", "caption")
        table = Drawing("draws", on_edit=edit)
        return draw

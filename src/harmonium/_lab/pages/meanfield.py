"""The page 'Mean field'."""

from functools import lru_cache

import numpy as np
from markupsafe import Markup
from nicegui import run

from harmonium._lab import svg
from harmonium._lab.experiments.meanfield import QUESTIONS, Rivals, Setting
from harmonium._lab.frame import (
    Bench,
    Drawing,
    box,
    button,
    card,
    figure,
    frame,
    quiz,
    slider,
    text,
)

_LEAD = (
    "Two hidden units can each explain one input, which drives both by d. The more their weights "
    "align, the more it costs to have both on: the posterior energy is −d(h₁ + h₂) + a·h₁h₂. Mean "
    "field pretends that they are independent, and seeks the best two means."
)
_SLIDERS = {
    "d": ("Drive d", (-2, 6, 0.5)),
    "a": ("Alignment a", (0, 10, 0.5)),
    "m1": ("Start of m₁", (0, 1, 0.05)),
    "m2": ("Start of m₂", (0, 1, 0.05)),
}
_STATES = ["neither", "only h₂", "only h₁", "both"]
_BANDS = 12


@lru_cache(maxsize=64)
def _relief(d: float, a: float) -> str:
    """Return the bound in bands, which are narrower near the top so that they show each peak."""
    bound = Rivals(Setting(d, a)).landscape(256)[::-1]
    depth = ((bound.max() - bound) / np.ptp(bound)) ** 0.4
    return svg.png(-np.floor(depth * _BANDS), svg.TEAL, -_BANDS, _BANDS / 4)


def _landscape(rivals: Rivals) -> Markup:
    left, top, side = 80, 8, 280
    m1, m2 = np.transpose(rivals.path)
    xs, ys = left + side * m1, top + side * (1 - m2)
    relief = _relief(rivals.setting.d, rivals.setting.a)
    parts = [svg.tag("image", href=relief, x=left, y=top, width=side, height=side)]
    for m in (0, 0.5, 1):
        parts.append(svg.label(left + side * m, top + side + 17, f"{m:g}", "tick"))
        parts.append(svg.label(left - 8, top + side * (1 - m) + 4, f"{m:g}", "tick end"))
    parts += [
        svg.label(left + side / 2, top + side + 35, "m₁"),
        svg.label(left - 46, top + side / 2 + 4, "m₂"),
        svg.tag("circle", "start", cx=xs[0], cy=ys[0], r=4),
        svg.tag("g", "over", *svg.trail(xs, ys)),
    ]
    return svg.canvas(330, "The bound for every pair of means, and the path of the updates", parts)


def _next(rivals: Rivals) -> str:
    if rivals.settled:
        return f"At a fixed point. {rivals.outcome}."
    (d, a, *_), due = rivals.setting, rivals.due
    own, other = "₁₂"[due], "₂₁"[due]
    return (
        f"Next, m{own} = σ(d − a·m{other}) = σ({svg.plain(d, 1)} − {a:g} × "
        f"{rivals.means[1 - due]:.3f}) = {rivals.proposals[due]:.3f}"
    )


async def page() -> None:
    rivals = await run.io_bound(Rivals, Setting())

    def draw() -> None:
        landscape.show(_landscape(rivals))
        formula.set_text(_next(rivals))
        step.set_text(f"Update m{'₁₂'[rivals.due]}")
        series = ("mean field", "exact")
        posterior.show(svg.histogram(_STATES, rivals.factorial, rivals.exact, series))
        trace.show(svg.ascent(rivals.bounds, rivals.log_sum, ("bound", "exact log Σ exp(−E)")))
        numbers = [*rivals.means, rivals.bounds[-1], rivals.log_sum, rivals.gap]
        for shown, number in zip([*means, *bounds], numbers, strict=True):
            shown.set_text(svg.plain(number, 3))

    def adjust() -> None:
        """Follow the sliders. A run that had ended is run to its end again."""
        setting = Setting(*(control.value or 0 for control in sliders))
        if setting != rivals.setting:
            ended = rivals.settled and len(rivals.path) > 1
            rivals.restart(setting)
            if ended:
                rivals.settle()
            _relief(setting.d, setting.a)  # here, as this is off the event loop

    with frame("/mean-field", "Mean field and explaining away", _LEAD):
        bench = Bench(draw)
        with box("card sliders"):
            sliders = [
                slider(label, f"set-{name}", span, value, lambda: bench.run(adjust))
                for (name, (label, span)), value in zip(_SLIDERS.items(), Setting(), strict=True)
            ]
        with box("grid"):
            with card("The climb", "Darker is a higher bound. Each update moves along one axis."):
                landscape, formula = Drawing("landscape"), text("formula", "formula")
                with box("controls"):
                    step = button("", lambda: bench.run(rivals.step), main=True)
                    button("Run to the end", lambda: bench.run(rivals.settle))
                    button("Reset", lambda: bench.run(lambda: rivals.restart(rivals.setting)))
                with box("figures"):
                    means = [figure("m₁, the mean of h₁", "m1"), figure("m₂, the mean of h₂", "m2")]
            with card("The answer", "The factorial posterior, beside the true one."):
                posterior, trace = Drawing("posterior"), Drawing("trace")
                with box("figures"):
                    bounds = [
                        figure("bound", "bound"),
                        figure("exact", "exact"),
                        figure("gap, KL(q ‖ p)", "gap"),
                    ]
        quiz(QUESTIONS)
    draw()

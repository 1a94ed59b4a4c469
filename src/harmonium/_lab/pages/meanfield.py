"""The page 'Mean field'."""

from functools import lru_cache

import numpy as np
from markupsafe import Markup
from nicegui import run

from harmonium._lab import svg
from harmonium._lab.bench import Bench
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments.meanfield import QUESTIONS, RUN, Rivals, Setting
from harmonium._lab.frame import box, button, card, figure, frame, slider, text
from harmonium._lab.quiz import quiz

_LEAD = (
    "Two hidden units can each explain one input, which drives both by d. The more their weights "
    "align, the more it costs to have both on: the posterior energy is −d(h₁ + h₂) + a·h₁h₂. Mean "
    "field pretends that they are independent, and seeks the best two means."
)
_CLIMB = (
    "Darker is a higher bound. An update overwrites one mean, and the first takes the one that "
    "starts nearer the middle fixed point."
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
    marks = [(first, second, "△", "stable") for first, second in rivals.peaks]
    if len(marks) > 1:
        marks.append((rivals.balance, rivals.balance, "×", "saddle, unstable"))
    for first, second, sign, words in marks:
        x, y = left + side * first, top + side * (1 - second)
        dx, dy, kind = (-12, 14, "end") if first > 0.6 else (12, -8, "begin")
        parts.append(svg.label(x, y + 5, sign, "fixed"))
        parts.append(svg.label(x + dx, np.clip(y + dy, top + 14, side), words, f"note {kind}"))
    parts += [
        svg.label(left + side / 2, top + side + 35, "m₁"),
        svg.label(left - 46, top + side / 2 + 4, "m₂"),
        svg.tag("circle", "start", cx=xs[0], cy=ys[0], r=4),
        svg.tag("g", "over", *svg.trail(xs, ys)),
    ]
    return svg.canvas(330, "The bound for every pair of means, and the path of the updates", parts)


def _next(rivals: Rivals) -> str:
    if rivals.on_saddle:
        return "On the saddle, an unstable fixed point. Move a start, and the means leave it."
    if rivals.settled:
        return f"At a stable fixed point. {rivals.outcome}."
    if rivals.updates >= RUN:
        return "Still creeping towards {:.3f} and {:.3f}: this peak is nearly flat.".format(
            *rivals.peak
        )
    (d, a, *_), due = rivals.setting, rivals.due
    own, other = "₁₂"[due], "₂₁"[due]
    return (
        f"Next, m{own} = σ(d − a·m{other}) = σ({svg.plain(d, 1)} − {a:g} × "
        f"{rivals.means[1 - due]:.3f}) ≈ {rivals.proposals[due]:.3f}"
    )


async def page() -> None:
    rivals = await run.io_bound(Rivals, Setting())

    def draw() -> None:
        landscape.show(_landscape(rivals))
        formula.set_text(_next(rivals))
        step.set_text(f"Update m{'₁₂'[rivals.due]}")
        series = ("mean field", "exact")
        posterior.show(svg.histogram(_STATES, rivals.factorial, rivals.exact, series, 150))
        climb = rivals.bounds.tolist()
        trace.show(svg.ascent(climb, rivals.log_sum, ("bound", "exact log Σ exp(−E)")))
        updates.set_text(f"{rivals.updates:,}")
        gap = svg.difference(rivals.log_sum, climb[-1], 3)
        numbers = [*rivals.means, climb[-1], rivals.log_sum, gap]
        for shown, number in zip([*means, *bounds], numbers, strict=True):
            shown.set_text(svg.plain(number, 3))

    def adjust() -> None:
        """Follow the sliders. A run that had ended is run to its end again."""
        setting = Setting(*(control.value or 0 for control in sliders))
        if setting != rivals.setting:
            ended = rivals.updates >= (1 if rivals.settled else RUN)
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
            with card("The climb", _CLIMB):
                with box("controls"):
                    step = button("", lambda: bench.run(rivals.step), main=True)
                    button("Run to the end", lambda: bench.run(rivals.settle))
                    button("Reset", lambda: bench.run(lambda: rivals.restart(rivals.setting)))
                formula, landscape = text("formula", "formula"), Drawing("landscape")
            with card("The factorial posterior, beside the true one"):
                with box("figures"):
                    means = [figure("mean m₁", "m1"), figure("mean m₂", "m2")]
                    updates = figure("updates", "updates")
                posterior, trace = Drawing("posterior"), Drawing("trace")
                with box("figures"):
                    bounds = [
                        figure("bound, in nats", "bound"),
                        figure("exact", "exact"),
                        figure("gap, KL(q ‖ p)", "gap"),
                    ]
        quiz(QUESTIONS)
    draw()

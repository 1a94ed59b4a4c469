"""The page 'Block Gibbs'."""

import numpy as np
from markupsafe import Markup
from nicegui import run

from harmonium._lab import svg
from harmonium._lab.bench import Bench, Player
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments.gibbs import QUESTIONS, RECENT, STATES, Chain
from harmonium._lab.experiments.tiny import spelt
from harmonium._lab.frame import box, button, card, figure, frame, slider, text
from harmonium._lab.quiz import quiz

_LEAD = (
    "In a restricted Boltzmann machine no edge joins two units of one layer. So given one layer, "
    "the units of the other are independent, and can all be drawn at once. Alternate the two "
    "blocks, and the chain visits each state as often as the model says it should."
)
_FORMULAS = (
    "Next, v given h: P(vᵢ = 1) = σ(bᵢ + Σⱼ Wᵢⱼ hⱼ)",
    "Next, h given v: P(hⱼ = 1) = σ(cⱼ + Σᵢ vᵢ Wᵢⱼ)",
)
_DIGITS = "₁₂₃₄"


def _graph(chain: Chain) -> Markup:
    units, notes = [], []
    layers = [("v", chain.v, chain.parameters["b"], 196), ("h", chain.h, chain.parameters["c"], 64)]
    for layer, (letter, state, biases, y) in enumerate(layers):
        outwards = -1 if layer else 1
        for i, (on, bias) in enumerate(zip(state, biases, strict=True)):
            x = svg.WIDTH / 2 + 104 * (i - (len(state) - 1) / 2)
            kind = f"{letter} {'on' if on else 'off'} {'due' * (layer == chain.due)}"
            units.append(svg.Unit(x, y, letter + _DIGITS[i], kind, None if layer else i))
            words = f"{'bc'[layer]} = {svg.plain(bias)}"
            notes.append(svg.label(x, y + 4 + 34 * outwards, words, "tick"))
            if layer == chain.due:
                chance = f"P = {chain.chances[i]:.3f}"
                notes.append(svg.label(x, y + 5 + 51 * outwards, chance, "chance"))
    W = chain.parameters["W"]
    edges = [(i, len(W) + j, weight, "") for (i, j), weight in np.ndenumerate(W)]
    key = svg.legend({"on": "on", "positive": "positive weight", "negative": "negative weight"})
    parts = [*svg.network(units, edges), *notes]
    return key + svg.canvas(260, "The RBM and its state", parts, role="group")


def _weights(chain: Chain) -> Markup:
    W = chain.parameters["W"]
    names = ["W", *(f"v{digit}" for digit in _DIGITS)]
    rows = [svg.tag("tr", "", *(svg.tag("th", "", name) for name in names))]
    for digit, weights in zip(_DIGITS, W.T, strict=False):
        kinds = np.select([weights > 0, weights < 0], ["positive", "negative"], "")
        cells = (svg.tag("td", kind, svg.signed(w)) for kind, w in zip(kinds, weights, strict=True))
        rows.append(svg.tag("tr", "", svg.tag("th", "", f"h{digit}"), *cells))
    return svg.tag("table", "pairs", *rows)


def _recent(chain: Chain) -> Markup:
    left = 36
    size = (svg.WIDTH - left) / RECENT
    parts = [svg.label(left - 6, 12 * i + 10, f"v{_DIGITS[i]}", "tick end") for i in range(4)]
    parts.append(svg.tag("rect", "blank", x=left, y=0, width=svg.WIDTH - left, height=48))
    for t, i in np.argwhere(chain.recent).tolist():
        parts.append(svg.tag("rect", "ink", x=left + t * size, y=12 * i, width=size - 1, height=11))
    parts.append(svg.label(svg.WIDTH, 64, f"the last {RECENT} sweeps →", "tick end"))
    return svg.canvas(68, "The latest visible states", parts)


async def page() -> None:
    chain = await run.io_bound(Chain)

    def draw() -> None:
        graph.show(_graph(chain))
        weights.show(_weights(chain))
        formula.set_text(_FORMULAS[chain.due])
        step.set_text(f"Draw the {('visible', 'hidden')[chain.due]} block")
        names = [*map(spelt, STATES)]
        visits.show(svg.histogram(names, chain.shares, chain.exact, ("visited", "exact"), 200))
        recent.show(_recent(chain))
        sweeps.set_text(f"{chain.sweeps:,}")
        distance.set_text(f"{chain.distance:.3f}" if chain.sweeps else "–")

    def restart() -> None:
        chain.restart(strength.value or 0)

    def hasten() -> None:
        chain.run(min(200, 1 + chain.sweeps // 10))

    async def flip(unit: int) -> None:
        player.play(False)  # or the next frame would undo it unseen
        await bench.run(chain.flip, unit)

    with frame("/", "Block Gibbs sampling", _LEAD):
        bench = Bench(draw)
        with box("grid"):
            with card("The chain", "Click a visible unit to flip it."):
                with box("controls"):
                    step = button("", lambda: bench.run(chain.step), main=True).classes("wide")
                    player = Player("Play", bench, hasten)
                    button("Run 1,000", lambda: bench.run(chain.run, 1000))
                    button("Reset", lambda: bench.run(restart))
                graph, formula = Drawing("graph", flip), text("formula", "formula")
                weights = Drawing("weights")
            with card("Where it has been", "The share of sweeps that ended in each visible state."):
                strength = slider(
                    "Strength of all parameters",
                    "strength",
                    (0, 4, 0.5),
                    1,
                    lambda: bench.run(restart),
                )
                visits, recent = Drawing("visits"), Drawing("recent")
                with box("figures"):
                    sweeps = figure("sweeps", "sweeps")
                    distance = figure("distance from exact (total variation)", "distance")
        quiz(QUESTIONS)
    draw()

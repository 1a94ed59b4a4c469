"""The second half of the page 'Learning': a DBN that grows."""

from typing import Any

from markupsafe import Markup

from harmonium._lab import svg
from harmonium._lab.bench import Bench
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments.digits import SIDE
from harmonium._lab.experiments.stack import SHOWN, SIZES, Stack, Stage
from harmonium._lab.experiments.tiny import Floats
from harmonium._lab.frame import box, button, card, enable, heading
from harmonium._lab.svg import tag

_DEEP = (
    "A deep belief network is built from the bottom up. Each new RBM learns, by the same rule, the "
    "hidden states that the frozen layers below it draw from the digits."
)
_SCORES = (
    "Scores are the log-likelihood of held-out digits, ± its sampling error. Higher is better."
)
_KINDS = {
    "exact": "",
    "estimate": ", estimated by sampling",
    "bound": ", a lower bound: the true figure is at least this",
    "estimated bound": ", an estimated bound: it is found by sampling, and errs on the low side",
}


def _tower(depth: int) -> Markup:
    """Return the DBN with ``depth`` hidden layers, and the layers to come in outline."""
    parts, middle = [], 150
    for layer, size in enumerate(SIZES):
        y, width = 226 - 72 * layer, 110 + 2.6 * size
        state = "later" if layer > depth else "top" if layer == depth and depth else "frozen"
        kind = state if layer else "data"
        parts.append(
            tag("rect", f"layer {kind}", x=middle - width / 2, y=y, width=width, height=30, rx=15)
        )
        name = f"layer {layer}: {size} units" if layer else f"{size} pixels"
        parts.append(svg.label(middle, y + 20, name, f"in-{kind}"))
        if 0 < layer <= depth:
            role = "the top RBM" if state == "top" else "frozen, directed"
            parts.append(svg.label(middle, y + 59, "↕" if state == "top" else "↓", "arrow"))
            parts.append(svg.label(middle + 18, y + 56, role, f"role begin {state}"))
    moved = tag("g", "", *parts, transform=f"translate({svg.WIDTH / 2 - middle} 0)")
    return svg.canvas(266, "The layers of the DBN", [moved])


def _sheet(title: str, rows: Floats, remark: str) -> Markup:
    words = tag("div", "caption", tag("b", "", title), " ", remark)
    return tag("div", "stage", words, svg.gallery(rows.reshape(-1, SIDE, SIDE), title))


def _stage(depth: int, stage: Stage) -> Markup:
    score = stage.score
    remark = f"{svg.plain(score.value)} ± {score.stderr:.2f} nats per digit{_KINDS[score.kind]}."
    if depth > 1:
        remark += f" Lower weights moved by {stage.moved:g}."
    sheet = _sheet(f"{depth} hidden layer{'s' * (depth > 1)}.", stage.samples, remark)
    return sheet + tag("div", "doubts", "\n".join(f"Warning: {doubt}" for doubt in stage.doubts))


def section(digits: Any) -> None:
    dbn, examples, training = Stack(), digits[:SHOWN], False

    def draw() -> None:
        depth = len(dbn.stages)
        tower.show(_tower(depth))
        stages = (_stage(depth, stage) for depth, stage in enumerate(dbn.stages, 1))
        samples.show(_sheet("The data.", examples, "8 × 8 handwritten digits."), *stages)
        grow.set_text("All layers are trained" if dbn.complete else f"Train layer {depth + 1}")
        enable(grow, not dbn.complete)

    async def train() -> None:
        nonlocal training
        if not training:
            training = True
            enable(grow, False)
            await bench.run(dbn.grow, doing="Training. The first run also compiles the kernels.")
            training = False

    heading("Growing a deep belief network", _DEEP)
    bench = Bench(draw)
    with box("grid"):
        with card("The stack", "To sample, run the top RBM, then pass down once."):
            with box("controls"):
                grow = button("", train, main=True).classes("wide")
                button("Start again", lambda: bench.run(dbn.restart))
            tower = Drawing("tower")
        with card("Samples after each stage", _SCORES):
            samples = Drawing("stages")
    draw()

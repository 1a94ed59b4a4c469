"""The page 'Learning'."""

from markupsafe import Markup
from nicegui import run
from scipy.stats import entropy

from harmonium._lab import svg
from harmonium._lab.bench import Bench
from harmonium._lab.drawing import Drawing
from harmonium._lab.experiments import rule, stack
from harmonium._lab.experiments.digits import digits
from harmonium._lab.experiments.rule import NAMES, PAIRS, RATE, Learner
from harmonium._lab.experiments.tiny import Floats, spelt
from harmonium._lab.frame import box, button, card, figure, frame, text
from harmonium._lab.pages import greedy
from harmonium._lab.quiz import quiz
from harmonium._lab.svg import tag

_LEAD = (
    "A weight learns from its own two units alone. It rises with how often they are on together "
    "while the data are clamped, and falls with how often they are when the machine runs free. "
    "The data here are noisy copies of 1100 and 0011."
)
_STEPS = ("1. Clamp the data", "2. Let it run free", "3. Update the weights")
_PLACES = [(70, 100), (125, 215), (295, 215), (350, 100), (210, 30)]
_ROWS = [*PAIRS, *((i, i) for i in range(len(NAMES)))]


def _named(i: int, j: int) -> str:
    return f"bias {NAMES[i]}" if i == j else f"{NAMES[i]} {NAMES[j]}"


def _graph(learner: Learner, chosen: tuple[int, int]) -> Markup:
    units = [
        svg.Unit(x, y, name, f"{'due' * (i in chosen)} {'on' * (learner.phase == 1 and i < 4)}")
        for i, (name, (x, y)) in enumerate(zip(NAMES, _PLACES, strict=True))
    ]
    edges = [(*pair, learner.weights[pair], "chosen" * (pair == chosen)) for pair in PAIRS]
    key = svg.legend(
        {"on": "clamped", "positive": "positive weight", "negative": "negative weight"}
    )
    return key + svg.canvas(245, "The machine and its weights", svg.network(units, edges))


def _meter(phase: Floats | None, pair: tuple[int, int], kind: str) -> Markup:
    if phase is None:
        return tag("td", "", "·")
    return tag("td", f"meter {kind}", f"{phase[pair]:.3f}", style=f"--share: {phase[pair]:.1%}")


def _table(learner: Learner, chosen: tuple[int, int]) -> Markup:
    data, model = learner.positive, learner.negative
    rows = [tag("tr", "", *(tag("th", "", x) for x in ["", "data", "free", "change", "weight"]))]
    for index, pair in enumerate(_ROWS):
        change = tag("td", "", "·")
        if data is not None and model is not None:
            by = float(RATE * (data[pair] - model[pair]))
            change = tag("td", "positive" * (by > 0) + "negative" * (by < 0), svg.signed(by, 3))
        cells = [
            tag("th", "", tag("button", "", _named(*pair))),
            _meter(data, pair, "truth"),
            _meter(model, pair, "found"),
            change,
            tag("td", "", svg.plain(learner.weights[pair], 3)),
        ]
        rows.append(tag("tr", "chosen" * (pair == chosen), *cells, data_pick=index))
    return tag("table", "pairs", *rows)


def _sum(learner: Learner, pair: tuple[int, int]) -> str:
    data, model = learner.positive, learner.negative
    start = f"{_named(*pair)}: change = "
    if data is None:
        return f"{start}data − free"
    if model is None:
        return f"{start}{data[pair]:.3f} − free"
    by = svg.signed(RATE * (data[pair] - model[pair]), 3)
    return f"{start}{data[pair]:.3f} − {model[pair]:.3f} = {by}"


def _local_rule(learner: Learner) -> None:
    chosen = PAIRS[0]

    def draw() -> None:
        graph.show(_graph(learner, chosen))
        table.show(_table(learner, chosen))
        formula.set_text(_sum(learner, chosen))
        step.set_text(_STEPS[learner.phase])
        names = [*map(spelt, rule.STATES)]
        fit.show(svg.histogram(names, learner.exact, rule.SHARES, ("model", "data"), 170))
        best = -float(entropy(rule.SHARES))
        trace.show(svg.ascent(learner.scores, best, ("log-likelihood", "the best possible")))
        updates.set_text(f"{len(learner.scores) - 1:,}")
        score.set_text(svg.plain(learner.scores[-1], 3))

    def choose(index: int) -> None:
        nonlocal chosen
        chosen = _ROWS[index]

    bench = Bench(draw)
    with box("grid"):
        with card("The machine", "Four visible units and a hidden one, all joined."):
            with box("controls"):
                step = button("", lambda: bench.run(learner.step), main=True).classes("wide")
                button("10 updates", lambda: bench.run(learner.run, 10))
                button("Reset", lambda: bench.run(learner.restart))
            graph, formula = Drawing("graph"), text("formula", "formula")
        with card("Pair by pair", "How often both units are on, in each phase. Click a row."):
            table = Drawing("pairs", lambda index: bench.run(choose, index))
        with card("What it has learnt", "The exact probability of each visible state."):
            fit = Drawing("fit")
        with card("The likelihood", "The rule follows its gradient."):
            trace = Drawing("trace")
            with box("figures"):
                updates, score = figure("updates", "updates"), figure("nats per row", "score")
    draw()


async def page() -> None:
    learner, data = await run.io_bound(Learner), await run.io_bound(digits)
    with frame("/learning", "Learning by a local rule", _LEAD):
        _local_rule(learner)
        greedy.section(data.train)
        quiz([*rule.QUESTIONS, *stack.QUESTIONS])

"""What the report and the plots show can be told apart, and agrees with itself."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import harmonium as hm
from harmonium import plot
from harmonium._inference.estimate import Estimate
from harmonium._report import figures, page
from harmonium._report.likelihood import Score
from harmonium._report.verdict import verdict
from harmonium.plot._text import legible

LONG = (
    "How satisfied were you, all things considered, on your most recent visit with the {} at our "
    "branch in town?"
)
LATITUDES = [-64.771, -64.7682, -64.765]


def blank():
    return Figure(figsize=(7, 5), dpi=40).subplots()


@pytest.mark.parametrize("values", [LATITUDES, [*LATITUDES, 12.5], [1.7e9 + 0.25, 1.7e9 + 1.5]])
def test_close_numbers_stay_apart(values):
    frame = pd.DataFrame({"x": values, "y": "a"})
    listed = [row[0] for row in page._listing("Data", frame, False)["rows"]]
    drawn = [text.get_text() for text in plot.samples(frame, ax=blank()).texts][: len(values)]
    for texts in listed, drawn:
        assert len({*texts}) == len(values)
        np.testing.assert_allclose(np.array(texts, float), values, atol=np.ptp(values) / 20)


def test_long_labels_keep_the_words_in_which_they_differ():
    words = ["staff", "stairs", "food"]
    for word, text in zip(words, legible(map(LONG.format, words)), strict=True):
        assert word in text
        assert len(text) <= 24
    X = pd.DataFrame({LONG.format(word): [0, 1, 0, 1] for word in words})
    model, other = hm.BM(hm.units_for(X)), X.assign(**{LONG.format("stairs"): 1})
    assert "stairs" in plot.moments(model, X, samples=other, ax=blank()).texts[0].get_text()
    assert "food" in plot.histogram(model, X, 2, samples=X, ax=blank()).get_title()


@pytest.fixture(scope="module")
def misfit():
    """An untrained BM, and rows in which a and b go together a little, and rare c and d fully."""
    rng = np.random.default_rng(0)
    a, c = rng.random(2000) < 0.5, rng.random(2000) < 0.01
    X = pd.DataFrame({"a": a, "b": a ^ (rng.random(2000) < 0.2), "c": c, "d": c}).astype(int)
    model = hm.BM.from_parameters(R=np.zeros((4, 4)), b=[0, 0, -4.6, -4.6])
    model.columns = list("abcd")
    return model, X, hm.diagnose(model, X, seed=0, backend="torch").findings


def test_a_model_without_hidden_units_is_not_told_to_have_more(misfit):
    _, X, (finding,) = misfit
    assert "hidden" not in finding.remedy
    rbm = hm.RBM.from_parameters(W=np.zeros((4, 1)), b=[0, 0, -4.6, -4.6], c=[0.0])
    assert "more hidden units" in hm.diagnose(rbm, X, seed=0, backend="torch").findings[0].remedy


def test_the_plot_marks_the_pair_that_the_finding_names(misfit, monkeypatch):
    model, X, findings = misfit
    samples = hm.sample(model, 1024, sweeps=2, seed=0, backend="torch")
    assert "'a' and 'b'" in findings[0].problem
    furthest = plot.moments(model, X, order=2, samples=samples, ax=blank()).texts[0].get_text()
    assert furthest.endswith("c and\nd")
    monkeypatch.setattr(figures, "_picture", lambda draw, *_: draw)
    draw = list(figures.Gallery(model, model.schema, X, samples, None).fit(None, findings))[1]
    assert draw(ax=blank()).texts[0].get_text() == "The clearest fault:\na and\nb"


def test_the_gain_is_the_difference_that_is_shown_and_a_bound_is_explained(misfit, monkeypatch):
    model, X, _ = misfit
    ours = Estimate(value=-1.004, kind="estimated bound", stderr=0.01, row_stderr=0.1)
    score = Score(ours, Estimate(value=-2.006, row_stderr=0.1), 1.002, 0.1, 2000, True, False)
    monkeypatch.setattr(page, "score", lambda *_: score)
    monkeypatch.setattr(
        figures, "_picture", lambda *_: SimpleNamespace(wide=0, source="", title="", caption="")
    )
    files = {"model": "m", "data": "d", "valid": None}
    html, answer = page.page(model, X, None, None, page.Settings(n=64, seed=0), files, str)
    assert re.findall("<strong>(.*)</strong>", html) == ["−1.00", "−2.01", "+1.01"]
    assert "by 1.01 nats" in answer.reason
    assert "nats per row, estimated lower bound" in html
    assert "estimated by sampling, so it is not guaranteed" in html
    unlinked = replace(score, dependence=(0.0, 0.1))
    assert "beats independent columns by" in verdict(unlinked, [], False).reason

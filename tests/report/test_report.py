import base64
import io
import itertools
import re
import shlex
from contextlib import redirect_stderr, redirect_stdout
from html import unescape
from html.parser import HTMLParser
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import norm

import harmonium as hm
from harmonium._cli import main
from harmonium._diagnosis.diagnosis import Fault, Finding
from harmonium._report import figures, likelihood
from harmonium._report.verdict import FAULTS, verdict

STATES = np.array(list(itertools.product([0, 1], repeat=4)))
W, B, C = (
    np.array([[3, -1], [3, 0.5], [-2, 1], [0, 3]]),
    np.array([-2, -1, 1, -2.0]),
    np.full(2, -1.0),
)
LOG_P = STATES @ B + np.logaddexp(0, STATES @ W + C).sum(1)
LOG_P -= logsumexp(LOG_P)
CHARTS = ["Means", "Correlations", "Principal components", "Mixing"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.html, self.tags = Path(path).read_text(encoding="utf-8"), []
        self.feed(self.html)
        body = self.html.partition("<body>")[2]
        self.text = " ".join(unescape(re.sub(r"<(?!/?code)[^>]*>", " ", body)).split())
        self.text = re.sub("</?code>", "", self.text)
        self.images = [attributes for tag, attributes in self.tags if tag == "img"]
        self.titles = [image["alt"].removesuffix(", jittered") for image in self.images]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def figure(self, name):
        found = re.search(f'id="{name}">.*?<strong>(.*?)</strong>', self.html)
        return float(found[1].replace("−", "-"))

    def drawn_text(self):
        files = (base64.b64decode(image["src"].partition(",")[2]) for image in self.images)
        return {text for file in files for text in ElementTree.fromstring(file).itertext()}


def attempt(line):
    out = io.StringIO()
    with redirect_stdout(out), redirect_stderr(out), pytest.raises(SystemExit) as stop:
        main(["report", *shlex.split(line)])
    return stop.value.code, out.getvalue()


def report(line):
    code, out = attempt(f"{line} -o r.html --seed 0 -n 256")
    assert code == 0, out
    page = Page("r.html")
    headline = re.search("<h1>(.*)</h1>", page.html)[1]
    assert page.text.startswith(headline)
    assert out.startswith(f"Verdict  {headline}")
    return page


def draw(n, seed):
    return np.random.default_rng(seed).choice(16, n, p=np.exp(LOG_P))


def score(model, X, valid=None):
    data, scored = (
        model.encode(rows, fractions=True, missing=True)
        for rows in (X, X if valid is None else valid)
    )
    return likelihood.score(model, data, scored, None, 0, "auto")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("train.csv", STATES[draw(600, 0)], "%d", ",")
    np.savetxt("test.csv", STATES[draw(400, 1)], "%d", ",")
    hm.save(hm.RBM.from_parameters(W=W, b=B, c=C), "rbm")


@pytest.fixture
def undrawn(monkeypatch):
    """Make every plot, but spare the time of laying it out and writing it."""
    monkeypatch.setattr(figures.Figure, "savefig", lambda *_, **__: None)


def test_the_true_model_is_good_and_the_file_stands_alone():
    page = report("rbm train.csv --valid test.csv")
    assert page.text.startswith("The model is good On held-out rows")
    p, held = STATES[draw(600, 0)].mean(0), draw(400, 1)
    baseline = np.log(np.where(STATES[held], p, 1 - p)).sum(1)
    gains = LOG_P[held] - baseline
    assert page.figure("model") == pytest.approx(LOG_P[held].mean(), abs=1e-3)
    # The baseline's smoothing can only help it.
    assert -1e-3 < page.figure("baseline") - baseline.mean() < 0.01
    assert page.figure("gain") == pytest.approx(
        page.figure("model") - page.figure("baseline"), abs=2e-3
    )
    error = float(re.search(r"± ([\d.]+) in all", page.text)[1])
    assert error == pytest.approx(gains.std() / 20, abs=2e-3)
    assert "It is fitted to train.csv." in page.text
    assert "flattered" not in page.text
    assert page.titles == [*CHARTS, "Data", "Samples", "Filters", "RBM 4-2"]

    links = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert all(link.startswith("data:") for link in links)
    assert not re.search(r"<script|url\(|@import|https?:", page.html)
    assert report("rbm train.csv --valid test.csv").html == page.html


def test_a_wrong_model_is_called_worse_and_gets_remedies(undrawn):
    hm.save(hm.RBM.from_parameters(W=-W, b=B, c=C), "wrong")
    page = report("wrong train.csv")
    assert page.text.startswith("The model is worse than independent columns")
    assert page.figure("gain") < -1
    assert "The diagnosis finds wrong means" in page.text
    assert "--method pcd" in page.text
    assert "its score is flattered" in page.text
    assert "the very rows that it is scored on" in page.text


def test_a_mixed_table_with_gaps_and_awkward_names():
    random = np.random.default_rng(0)
    names = ["<script>alert(1)</script>", "$x^^2$ & co", '体重"', "_{{ 7*7 }}"]
    labels = np.array(["<img src=x>", "$5-$9", "_rest"])
    values = random.random(150) < 0.5, labels[np.arange(150) % 3], random.normal(60, 9, 150)
    X = pd.DataFrame(dict(zip(names, [*values, random.random(150) < 0.2], strict=True)))
    X = X.mask(np.arange(600).reshape(150, 4) % 25 == 0)
    model = hm.BM(hm.units_for(X), 2)
    hm.fit(model, X, steps=3, seed=0, backend="torch")
    hm.save(model, "mixed")
    X.to_csv("a&b.csv", index=False)
    page = report("mixed 'a&b.csv' --sweeps 8 --backend torch")

    assert "150 rows, 4% of cells missing a&b.csv" in page.text
    assert "2 binary, 1 categorical, 1 real" in page.text
    assert page.figure("model") == pytest.approx(float(hm.log_likelihood(model, X)), abs=0.01)
    assert all(text in page.text for text in [*names, *labels])
    assert {*names[1:], *labels} <= page.drawn_text()
    assert {names[1], names[2], "Filters", "Couplings", "BM 4-2"} <= {*page.titles}
    assert "script" not in {tag for tag, _ in page.tags}
    assert all(image["src"].startswith("data:") for image in page.images)


def test_the_baseline_has_the_training_rows_statistics_and_skips_gaps():
    random = np.random.default_rng(1)
    X = pd.DataFrame({"ward": random.choice(list("abc"), 500, p=[0.6, 0.3, 0.1])})
    X["pulse"], X["spin"] = random.normal(70, 12, 500), random.choice([-1, 1, 1], 500)
    X = X.mask(random.random(X.shape) < 0.2)
    train, test = X[:300], X[300:].assign(pulse=X.pulse[300:] + 3)
    model = hm.RBM(hm.units_for(X), 2)
    hm.fit(model, train, steps=2, seed=0, backend="torch")
    found = score(model, test)
    expected = np.nan_to_num(norm.logpdf(test.pulse, train.pulse.mean(), train.pulse.std(ddof=0)))
    for name in "ward", "spin":
        expected += np.log(test[name].map(train[name].value_counts(normalize=True)).fillna(1))
    assert (found.stored, found.trained) == (True, False)
    assert 0 <= found.baseline.value - expected.mean() + 1e-4 < 0.01
    assert np.corrcoef(found.baseline.per_row, expected)[0, 1] > 0.999


def test_training_rows_are_recognised_even_if_given_as_held_out(undrawn):
    model = hm.RBM.from_parameters(W=W, b=B, c=C)
    hm.fit(model, STATES[draw(600, 0)], steps=1, seed=0, backend="torch")
    hm.save(model, "fitted")
    page = report("fitted train.csv --valid train.csv")
    assert page.text.startswith("The model fits its training rows well")
    assert "the column statistics of the model's own training rows" in page.text


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X, columns=["a", "b"])])
def test_columns_that_are_only_not_normal_are_not_taken_for_linked(linked, form):
    # Each column is near 0 or near 8, by a hidden unit of its own or by one for both.
    W = 8 * (np.ones((2, 1)) if linked else np.eye(2))
    model = hm.RBM.from_parameters(W=W, b=[0, 0], c=-(W**2).sum(0) / 2, visible=hm.Gaussian(2))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) + rng.integers(2, size=(300, W.shape[1])) @ W.T
    X[::9, 0] = np.nan
    found = score(model, form(X))
    assert found.gain > 1
    assert ("no link" in verdict(found, [], True).headline) != linked


def test_a_constant_real_column_favours_neither():
    X = np.array([[5.5, 0], [5.5, 1]] * 20)
    model = hm.BM.from_parameters(b=[5.5, 0], visible=[hm.Gaussian(1), 1], sigma=0.1)
    assert score(model, X).gain == pytest.approx(0, abs=1e-4)


def test_a_state_unseen_in_training_does_not_sink_the_baseline():
    found = score(hm.RBM(2, 1), [[0, 0]] * 100, [[0, 0]] * 49 + [[0, 1]])
    assert -0.13 < found.baseline.value < -0.098  # the latter is the best that any could do


def test_a_long_table_is_scored_in_part_and_probabilities_are_drawn():
    model = hm.RBM.from_parameters(W=W, b=B, c=C)
    found = score(model, sparse.csr_array(STATES[np.sort(draw(50_000, 2))]))
    assert found.rows == 10_000
    assert found.model.value == pytest.approx(LOG_P @ np.exp(LOG_P), abs=0.04)
    found = score(model, np.tile([0.25, 1, 0, 0], (4000, 1)))
    assert found.model.value == pytest.approx(0.75 * LOG_P[4] + 0.25 * LOG_P[12], abs=0.04)


@pytest.mark.parametrize("kind", ["DBM", "DBN"])
def test_deep_models_of_pictures(kind, undrawn):
    X, model = hm.bars_and_stripes(4, 200, seed=0), getattr(hm, kind)(16, [6, 3])
    hm.fit(model, X, steps=20, seed=0)
    hm.save(model, "deep")
    np.save("X.npy", X * 0.9)
    page = report("deep X.npy --shape 4x4")
    deep = ["Filters of hidden layer 1", "Filters of hidden layer 2", f"{kind} 16-6-3"]
    assert page.titles == [*CHARTS, "Data", "Samples", *deep]
    assert "Random rows." in page.text
    assert "drawn as 0 or 1" in page.text


def test_spins_that_do_not_mix(undrawn):
    hm.save(hm.BM.from_ising(0, 2 * (1 - np.eye(6))), "magnet")
    np.save("spins.npy", np.repeat([[1] * 6, [-1] * 6], 50, 0))
    page = report("magnet spins.npy --sweeps 8")
    assert page.text.startswith("The model has learned, but needs attention")
    assert page.figure("gain") == pytest.approx(5 * np.log(2), abs=1e-3)
    assert re.search("Slow mixing .* --sampler tempering", page.text)
    assert page.titles[-2:] == ["Couplings", "BM 6"]


def test_an_alignment_gets_contacts_and_is_weighted_as_in_training(undrawn):
    random = np.random.default_rng(0)
    sequences = ["".join(row) for row in random.choice(list("ACGT"), (150, 8))] + ["A" * 8] * 300
    Path("x.fasta").write_text("".join(f">s{i}\n{s}\n" for i, s in enumerate(sequences)))
    visible, b = hm.units_for(hm.read_alignment("x.fasta")), np.tile([-9.0, 0, 0, 0, 0], 8)
    hm.save(hm.BM.from_parameters(R=np.zeros((40, 40)), b=b, visible=visible), "potts")
    page = report("potts x.fasta")
    assert page.titles == [*CHARTS, "Contacts", "Couplings"]
    data, samples = (text.split() for text in re.findall("<pre>(.*?)</pre>", page.html, re.DOTALL))
    assert {*data} <= {*sequences}
    assert len({*data}) > 5
    assert [len(sequence) for sequence in samples] == [8] * 8
    assert "Wrong means" not in page.text
    assert "Wrong means" in report("potts x.fasta --no-sequence-weights").text


def test_an_unreliable_likelihood_is_said_in_the_page(undrawn, monkeypatch):
    def hasty(*arguments, **settings):
        return proper(*arguments, **settings, method="ais", chains=2, temperatures=2)

    proper = hm.log_likelihood
    monkeypatch.setitem(vars(hm), "log_likelihood", hasty)
    page = report("rbm train.csv")
    assert page.text.startswith("Cannot tell")
    assert "Doubts AIS rests on few chains" in page.text


def test_one_row(undrawn):
    Path("one.csv").write_text("1,1,0,0\n")
    page = report("rbm one.csv")
    assert page.text.startswith("Cannot tell from one row")
    assert page.figure("model") == pytest.approx(LOG_P[12], abs=1e-3)
    assert not re.search(r"\b(nan|inf)\b", page.text)


def test_pictures_are_guessed_only_where_the_data_bear_them_out():
    random, model = np.random.default_rng(0), hm.RBM(36, 1)
    blobs = random.normal(size=(300, 3, 3)).repeat(2, 1).repeat(2, 2).reshape(300, 36) > 0
    survey = random.normal(size=(300, 36)) + random.normal(size=(300, 1)) > 0
    assert figures.shape_of(model.encode(blobs), "auto") == (6, 6)
    assert figures.shape_of(model.encode(blobs), None) is None
    assert figures.shape_of(model.encode(survey), "auto") is None
    assert figures.shape_of(model.encode(survey), (4, 9)) == (4, 9)


@pytest.mark.parametrize(
    ("gain", "rows", "kind", "faults", "grade", "words"),
    [
        (0.21, 500, "exact", [], "good", "fits these rows well"),
        (0.21, 3, "exact", [], "poor", "not clearly better"),
        (0.19, 500, "exact", [], "poor", "not clearly better"),
        (-0.21, 500, "estimate", [], "poor", "worse"),
        (-5, 500, "estimated bound", [], "mixed", "not shown"),
        (5, 500, "exact", ["copying"], "mixed", "needs attention"),
    ],
)
def test_the_verdict_respects_errors_and_bounds(gain, rows, kind, faults, grade, words):
    model, baseline = hm.Estimate(value=gain, kind=kind), hm.Estimate(value=0)
    scored = likelihood.Score(model, baseline, gain, 0.1, rows, True, False)
    found = verdict(scored, [Finding(fault, "", "") for fault in faults], held_out=False)
    assert found.grade == grade
    assert words in found.headline


def test_every_fault_has_a_title():
    assert {*FAULTS} == {*get_args(Fault)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rbm train.csv -o train.csv", "End its name in .html"),
        ("rbm train.csv -o absent/r.html", "no folder"),
        ("rbm train.csv -o r.html --shape big", "like 28x28"),
        ("rbm train.csv -o r.html --shape 3x3", "9 pixels, but a row has 4"),
        ("rbm train.csv -o r.html --valid bad.csv", "bad.csv"),
        ("rbm train.csv -o r.html --identity 0.5", "is for an alignment"),
        ("train.csv train.csv -o r.html", "train.csv"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(line, message):
    Path("bad.csv").write_text("1,0,7,0\n0,0,1,1\n")
    code, out = attempt(line)
    assert (code, message in out) == (1, True), out
    assert not Path("r.html").exists()

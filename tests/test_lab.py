"""The lab's numbers and its command, without a browser."""

import itertools
import socket
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit

import harmonium as hm
from harmonium._cli import main
from harmonium._lab.experiments import gibbs, library, meanfield, questions, rule, stack
from harmonium._lab.experiments.library import Opened
from harmonium._lab.experiments.studio import Studio

RISES, STAYS, FALLS = questions.TRENDS


def states(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def test_each_block_is_drawn_with_the_chances_that_are_shown():
    """The hidden state must be the one that led to the next visible state, and not a fresh one."""
    chain = gibbs.Chain(seed=0)
    chain.restart(2.0)
    W, b, c = (chain.parameters[name] for name in "Wbc")
    seen = {0: [], 1: []}
    for _ in range(600):
        due, p = chain.due, chain.chances
        assert np.allclose(p, expit(c + chain.v @ W if due else b + W @ chain.h))
        chain.step()
        seen[due] += zip(p, chain.h if due else chain.v, strict=True)
    assert chain.sweeps == 300
    for pairs in seen.values():
        p, on = np.transpose(pairs)
        for band in (p < 0.2, p > 0.8):
            assert abs((on - p)[band].sum()) < 4 * np.sqrt((p * (1 - p))[band].sum())


def test_a_run_finishes_a_half_done_sweep_and_approaches_the_exact_distribution():
    chain = gibbs.Chain(seed=0)
    chain.step()
    chain.run(1)
    assert (chain.sweeps, chain.due) == (1, 1)
    chain.run(2999)
    W, b, c = (chain.parameters[name] for name in "Wbc")
    weight = np.exp(states(4) @ b) * (1 + np.exp(c + states(4) @ W)).prod(1)
    assert np.allclose(chain.exact, weight / weight.sum())
    assert chain.sweeps == 3000
    assert chain.distance == pytest.approx(abs(chain.visits / 3000 - chain.exact).sum() / 2)
    assert chain.distance < 0.06


@pytest.mark.parametrize(
    ("setting", "outcome"),
    [
        ((2, 5, 0.6, 0.4), "Only h₁ is on"),
        ((2, 5, 0.4, 0.6), "Only h₂ is on"),
        ((2, 1, 0.6, 0.4), "Both are on"),
        ((-2, 10, 1, 1), "Neither is on"),
        ((6, 10, 0, 1), "Only h₂ is on"),
        ((2, 4, 0.6, 0.4), "Both are undecided"),
    ],
)
def test_mean_field_climbs_to_a_fixed_point_below_the_exact_value(setting, outcome):
    d, a, *_ = setting
    rivals = meanfield.Rivals(meanfield.Setting(*setting))
    rivals.settle()
    m = np.array(rivals.path)
    assert np.allclose(rivals.bounds, d * m.sum(1) - a * m.prod(1) + (entr(m) + entr(1 - m)).sum(1))
    assert np.diff(rivals.bounds).min() > -1e-12
    assert np.allclose(m[-1], expit(d - a * m[-1, ::-1]), atol=1e-4)
    weight = np.exp([0, d, d, 2 * d - a])
    assert np.allclose(rivals.exact, weight / weight.sum())
    q = np.outer([1 - m[-1, 0], m[-1, 0]], [1 - m[-1, 1], m[-1, 1]]).ravel()
    assert np.allclose(rivals.factorial, q)
    assert rivals.gap == pytest.approx(q @ np.log(q / rivals.exact))
    assert (rivals.outcome, rivals.settled) == (outcome, True)


def test_the_phases_of_the_local_rule_match_enumeration():
    learner = rule.Learner(seed=0)
    learner.run(40)
    x = states(5)
    weight = np.exp(np.einsum("ni,ij,nj->n", x, learner.weights, x)).reshape(16, 2)
    data = (weight / weight.sum(1, keepdims=True) * rule.SHARES[:, None]).ravel()
    free = weight.ravel() / weight.sum()
    assert np.allclose(learner.positive, np.triu(x.T * data @ x))
    assert np.allclose(learner.negative, np.triu(x.T * free @ x), atol=0.045)
    assert learner.scores[-1] == pytest.approx(rule.SHARES @ np.log(weight.sum(1) / weight.sum()))
    assert learner.scores[0] + 0.5 < learner.scores[-1] > -entr(rule.SHARES).sum() - 0.03

    expected = learner.weights + learner.positive - learner.negative
    learner.step()
    assert np.allclose(learner.weights, expected)


@pytest.mark.parametrize(
    ("page", "answers"),
    [
        (gibbs, [STAYS, "1100", RISES]),
        (meanfield, ["Only h₂ is on", "Both are on", FALLS]),
        (rule, [FALLS, FALLS]),
        (stack, ["They stay exactly as they were"]),
    ],
)
def test_the_experiments_give_the_answers_of_the_theory(page, answers):
    for question, answer in zip(page.QUESTIONS, answers, strict=True):
        assert answer in question.options
        assert question.solve().option == answer


def test_an_answer_follows_its_experiment(monkeypatch):
    monkeypatch.setattr(gibbs, "_B", np.array([-1.0, -1.0, 0.5, 0.5]))
    assert gibbs.QUESTIONS[1].solve().option == "0011"
    monkeypatch.setattr(rule, "ROWS", np.array([[1.0, 0.0, 1.0, 0.0]]))
    assert rule.QUESTIONS[0].solve().option == RISES


def fitted(X, kind=hm.RBM, hidden=3, **kinds):
    model = kind(hm.units_for(X, **kinds), hidden)
    hm.fit(model, X, steps=5, seed=0)
    return Studio(Opened("model", model), seed=0)


BARS = hm.bars_and_stripes(4)


@pytest.mark.parametrize(
    ("X", "paper", "ink"),
    [
        (BARS, 0, 1),
        (2 * BARS - 1, -1, 1),
        (pd.DataFrame(BARS > 0).add_prefix("pixel"), 0, 1),
        (pd.DataFrame(255 * BARS.astype(int)).add_prefix("pixel"), 0, 255),
    ],
    ids=["binary", "spin", "boolean", "bytes"],
)
def test_pictures_are_painted_in_the_values_of_the_model(X, paper, ink):
    studio = fitted(X)
    assert {*studio.pixels.shades(studio.dreams).flat} == {0, 1}
    studio.clear()
    studio.paint([0.1, 0.1], [1.5, 0.1], 1.0)  # the stroke leaves the pad
    studio.paint([0.1, 0.9], [0.1, 0.9], 0.0)
    studio.paint([0.9, 0.1], [0.9, 0.1], np.nan)
    studio.complete()
    held = [0, 1, 2, 12]
    assert np.flatnonzero(~np.isnan(studio.row)).tolist() == held
    assert (np.asarray(studio.draws)[:, held] == [ink, ink, ink, paper]).all()
    assert studio.expected.flat[held].tolist() == [1, 1, 1, 0]
    assert (abs(np.delete(studio.expected, held) - 0.5) < 0.3).all()


def test_real_pictures_are_shaded_over_their_range():
    studio = fitted(np.random.default_rng(0).normal(100, 10, (200, 9)))
    assert np.allclose([studio.pixels.paper[0], studio.pixels.ink[0]], [77, 123], atol=8)
    assert np.allclose(studio.expected[2], 0.5, atol=0.2)


@pytest.mark.parametrize(
    "X",
    [
        BARS[:, :15],
        BARS[:, :4],
        pd.DataFrame(BARS, columns=[*"abcdefghijklmnop"]),
        pd.DataFrame(np.where(BARS, "yes", "no")).add_prefix("vote"),
        np.random.default_rng(0).integers(3, size=(50, 9)),
    ],
    ids=["oblong", "tiny", "named", "worded", "categorical"],
)
def test_other_rows_are_no_pictures(X):
    assert fitted(X).pixels is None


@pytest.mark.parametrize(("kind", "hidden"), [(hm.RBM, 3), (hm.BM, 0), (hm.DBM, [3, 2])])
def test_a_table_is_completed_in_its_own_labels(kind, hidden):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ward": rng.choice(["north", "south", "east"], 60)})
    X["smokes"], X["pulse"] = rng.choice(["yes", "no"], 60), rng.normal(70, 5, 60)
    X["stars"], X["fed"] = rng.choice([1, 3, 5], 60), rng.random(60) < 0.5
    studio = fitted(X, kind, hidden)
    whole = studio.table(studio.dreams).iloc[0]
    for column in range(5):
        studio.toggle(column)
    studio.complete()
    assert np.flatnonzero(studio.table(studio.row[None]).isna()).tolist() == [0, 2, 4]
    assert studio.table(studio.dreams)["fed"].dtype == studio.draws["fed"].dtype
    assert (studio.draws[["smokes", "stars"]] == whole[["smokes", "stars"]]).all(axis=None)
    assert {*studio.draws["ward"], whole["ward"]} <= {*X["ward"]}
    assert studio.draws["pulse"].nunique() == len(studio.draws)
    assert (studio.comparison is not None) == (kind is hm.DBM)


def test_the_upward_pass_hears_only_from_below_and_mean_field_from_both_sides():
    rng = np.random.default_rng(0)
    W1, W2, b, c1, c2 = (rng.normal(size=shape) for shape in [(9, 4), (4, 3), 9, 4, 3])
    model = hm.DBM.from_parameters(weights=[W1, W2], biases=[b, c1, c2])
    studio = Studio(Opened("model", model), seed=0)
    v, found = studio.draws[0], studio.comparison
    assert np.allclose(found.upward[0], expit(c1 + v @ W1))
    assert np.allclose(found.upward[1], expit(c2 + found.upward[0] @ W2))
    assert np.allclose(found.settled[0], expit(c1 + v @ W1 + W2 @ found.settled[1]), atol=1e-5)
    for (h1, h2), bound in zip([found.upward, found.settled], found.bounds, strict=True):
        entropy = sum((entr(h) + entr(1 - h)).sum() for h in (h1, h2))
        assert bound == pytest.approx(b @ v + (c1 + v @ W1) @ h1 + (c2 + h1 @ W2) @ h2 + entropy)
    assert found.bounds[1] > found.bounds[0] + 0.01


def test_a_fine_tuned_network_is_refused_by_name(tmp_path):
    model = hm.RBM(16, 3)
    hm.fit(model, BARS, steps=5, seed=0)
    hm.save(hm.fine_tune(model, BARS, BARS[:, 0] > 0, epochs=1, seed=0), tmp_path / "file")
    with pytest.raises(ValueError, match=r"^net\.safetensors is a fine-tuned network"):
        library.uploaded("net.safetensors", (tmp_path / "file").read_bytes())


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["lab", "--no-browser", *arguments])
    out, error = capsys.readouterr()
    assert (stop.value.code, out, error.count("\n")) == (1, "", 1)
    return error


def test_a_missing_extra_gives_the_install_command(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "nicegui", None)
    assert 'pip install ".[lab]"' in refusal(capsys)


def test_a_busy_port_gets_a_plain_message(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert refusal(capsys, "--port", str(port)).startswith(f"Error: Port {port} is in use.")


def test_a_bad_model_file_gets_a_plain_message(capsys, tmp_path):
    path = tmp_path / "notes.txt"
    assert "no such file" in refusal(capsys, str(path), "--port", "0")
    path.write_text("These are notes.")
    assert "notes.txt is not a Harmonium model" in refusal(capsys, str(path), "--port", "0")

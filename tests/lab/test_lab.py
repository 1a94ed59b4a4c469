"""The lab's numbers and its command, without a browser."""

import itertools
import socket
import sys

import numpy as np
import pytest
from scipy.special import entr, expit

from harmonium._cli import main
from harmonium._lab.experiments import gibbs, meanfield, questions, rule, stack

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
        ((2, 5, 1, 0.45), "Only h₁ is on"),
        ((2, 5, 0, 0.45), "Only h₂ is on"),
        ((1, 2, 0.6, 0.4), "Both are undecided"),
        ((3.5, 4.5, 0.6, 0.4), "h₁ is on, and h₂ is undecided"),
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


@pytest.mark.parametrize(("d", "a"), [(2, 5), (6, 10), (3, 5)])
def test_the_higher_start_wins(d, a):
    for m1, m2 in itertools.permutations([0, 0.3, 0.45, 0.5, 1], 2):
        rivals = meanfield.Rivals(meanfield.Setting(d, a, m1, m2))
        rivals.step()
        rivals.step()
        assert (rivals.peak[0] > rivals.peak[1]) == (m1 > m2)


def test_small_steps_are_no_fixed_point_and_every_update_counts():
    rivals = meanfield.Rivals(meanfield.Setting(2, 4, 0.6, 0.4))
    rivals.settle()
    assert (rivals.settled, rivals.updates) == (False, meanfield.RUN)
    assert np.allclose(rivals.peaks, [[0.5, 0.5]])
    m = np.array(rivals.path)
    updated = np.diff(m, axis=0) != 0
    assert (updated.sum(1) == 1).all()
    assert np.allclose(m[1:][updated], expit(2 - 4 * m[:-1, ::-1])[updated], rtol=0, atol=1e-12)


@pytest.mark.parametrize(("a", "saddle"), [(3, False), (4, False), (4.5, True), (10, True)])
def test_a_saddle_is_told_from_a_peak(a, saddle):
    rivals = meanfield.Rivals(meanfield.Setting(a / 2, a, 0.5, 0.5))
    assert (rivals.settled, rivals.on_saddle, len(rivals.peaks)) == (True, saddle, 1 + saddle)
    for m in rivals.peaks:
        assert np.allclose(m, expit(a / 2 - a * m[::-1]))
        assert a**2 * (m * (1 - m)).prod() <= 1 + 1e-9


def test_the_phases_of_the_local_rule_match_enumeration():
    learner = rule.Learner(seed=0)
    learner.run(40)
    x = states(5)
    weight = np.exp(np.einsum("ni,ij,nj->n", x, learner.weights, x)).reshape(16, 2)
    data = (weight / weight.sum(1, keepdims=True) * rule.SHARES[:, None]).ravel()
    free = weight.ravel() / weight.sum()
    assert np.allclose(learner.positive, np.triu(x.T * data @ x).round(3))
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

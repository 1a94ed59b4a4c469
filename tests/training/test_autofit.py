"""The search on made-up scores, and `autofit` on small data whose truth is known."""

import math

import numpy as np
import pandas as pd
import pytest

import harmonium as hm
from harmonium._errors import DivergenceError
from harmonium._training.autofit import trials
from harmonium._training.autofit.search import Candidate, Search, Trial
from tests.oracles.binary import Table, all_states, random_model
from tests.support.commands import attempt, run
from tests.support.runs import assert_equal_models

QUICK = {"effort": 0.02, "seed": 0}


def searched(score, cost=lambda _: 1e-5, reliable=lambda _: True, couplable=True):
    def trial(candidate, steps):
        return Trial(candidate, steps, score(candidate) - 100 / steps, 0.0, reliable(candidate))

    return Search(trial, cost, 1.0, -100.0).trials(50, couplable)


def peak(best):
    def score(c):
        size = abs(math.log((c.hidden + 1) / (best.hidden + 1)))
        misses = 20 * (c.coupled != best.coupled) + (c.calm != best.calm)
        return -50 - size - abs(c.penalty - best.penalty) - misses

    return score


@pytest.mark.parametrize(
    "best",
    [Candidate(False, 768, -1), Candidate(True, 0, 1, calm=True), Candidate(False, 32, 2.5)],
    ids=repr,
)
def test_the_search_climbs_to_the_best_and_drops_a_hopeless_family(best):
    tried = searched(peak(best))
    assert tried[-2].candidate == best
    assert tried[-1].steps == tried[-2].steps > 2 * max(trial.steps for trial in tried[:-2])
    assert sum(trial.candidate.coupled != best.coupled for trial in tried) == 2


def test_the_long_run_takes_both_changes_that_helped_in_longer_runs():
    def trial(candidate, steps):
        best = Candidate(False, 96, 0) if steps <= 1200 else Candidate(False, 256, 0.5)
        return Trial(candidate, steps, peak(best)(candidate) + candidate.penalty / 100, 0.0, True)

    tried = Search(trial, lambda _: 1e-5, 1.0, -100.0).trials(50, False)
    assert Candidate(False, 256, 0.5) not in [each.candidate for each in tried[:-2]]
    assert tried[-2].candidate == Candidate(False, 256, 0.5)


def test_the_penalty_rises_where_longer_runs_overfit():
    score = peak(Candidate(False, 96, -0.1))

    def trial(candidate, steps):
        overfit = (steps - 1200) / 200 / 9**candidate.penalty
        return Trial(candidate, steps, score(candidate) - overfit, 0, True)

    tried = Search(trial, lambda _: 1e-5, 1.0, -100.0).trials(50, False)
    assert [each.candidate.penalty for each in tried[-5:]] == [0, 0.5, 0, 0.5, 1]


def test_an_unreliable_score_does_not_win():
    tried = searched(lambda c: -50 + c.hidden / 100, reliable=lambda c: c.hidden <= 96)
    assert max(trial.candidate.hidden for trial in tried) > 96 == tried[-2].candidate.hidden


def test_the_search_keeps_to_its_budget():
    def cost(c):
        return 2e-6 * (c.hidden + 500 * c.coupled)

    tried = searched(lambda c: -50 + c.hidden / 100, cost)
    assert 0.5 < sum(cost(trial.candidate) * trial.steps for trial in tried) <= 1
    assert not any(trial.candidate.coupled for trial in tried)


def test_rows_on_which_every_model_is_dear_still_get_a_search():
    tried = searched(lambda c: -50 + c.hidden / 100, lambda c: 1e-3 + 3e-6 * c.hidden + c.coupled)
    assert tried[-2].candidate.hidden == 256


@pytest.fixture
def one_trial(monkeypatch):
    monkeypatch.setattr(Search, "trials", lambda self, *_: [self.run(Candidate(False, 4, 0), 100)])


def test_no_row_is_held_out_that_is_not_scored(one_trial, monkeypatch):
    trained, begin = [], trials.Trials.__init__
    monkeypatch.setattr(
        trials.Trials,
        "__init__",
        lambda self, data, *rest: trained.append(len(data.rows)) or begin(self, data, *rest),
    )
    X = np.random.default_rng(0).choice([0, 1, np.nan], (20_000, 3), p=[0.5, 0.49, 0.01])
    found = hm.autofit(X, **QUICK)
    assert (trained, len(found.score.per_row)) == ([19_000], 1000)
    assert "No BM was tried" in repr(found)


def test_a_column_that_varies_only_in_the_held_out_rows_makes_the_score_doubtful(one_trial):
    X = np.column_stack([np.arange(100) % 2, np.zeros(100)])
    X[hm.split(np.arange(100), 0.15, seed=0)[1][:3], 1] = 2.5
    with pytest.warns(hm.ReliabilityWarning, match="was always 0 in training"):
        found = hm.autofit(X, visible=[hm.Bernoulli(1), hm.Gaussian(1)], **QUICK)
    assert not found.score.reliable


def test_the_chosen_model_is_near_the_truth_and_its_score_is_right():
    truth = Table(random_model("bm-R", 6, scale=1))
    X, valid = (truth.draw(n, np.random.default_rng(n))[0] for n in (4000, 1000))
    found = hm.autofit(X, valid=valid, effort=0.04, seed=0)
    p = found.model.to_parameters()

    def log_weight(v):
        direct = v @ p["b"] + (v @ p.get("R", np.zeros((6, 6))) * v).sum(1)
        return direct + (np.logaddexp(0, p["c"] + v @ p["W"]).sum(1) if "W" in p else 0)

    exact = log_weight(valid).mean() - np.logaddexp.reduce(log_weight(all_states(6)))
    assert found.score.value == pytest.approx(exact, abs=1e-4)
    assert exact > truth.log_likelihood(valid).mean() - 0.03
    (chosen,) = found.trials[found.trials["chosen"]].itertuples()
    assert chosen.score == found.score.value == found.trials["score"].max()
    assert (chosen.family, chosen.steps) == (type(found.model).__name__, found.history.steps[-1])
    assert {*found.trials["family"]} == {"RBM", "BM"}


def people():
    rng = np.random.default_rng(0)
    smokes = rng.random(120) < 0.4
    X = pd.DataFrame({"home": np.arange(120) // 15, "smokes": np.where(smokes, "yes", "no")})
    X["cough"] = np.where(smokes ^ (rng.random(120) < 0.1), "often", "never")
    X["ward"] = rng.choice(["north", "south", "east"], 120)
    X.loc[::11, "cough"] = None
    return X


def test_groups_are_held_out_whole_and_the_command_agrees(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Search, "trials", lambda self, *_: [self.run(Candidate(True, 0, 0), 100)])
    X = people()
    found = hm.autofit(X, groups="home", **QUICK)
    assert found.model.columns == ("smokes", "cough", "ward")
    train, valid = (part.drop(columns="home") for part in hm.split(X, 0.15, groups="home", seed=0))
    assert found.score.value == pytest.approx(hm.log_likelihood(found.model, valid).value)
    assert_equal_models(found.model, hm.autofit(train, valid=valid, **QUICK).model)
    X.to_csv("people.csv", index=False)
    line = "train people.csv -o m --model auto --effort 0.02 --seed 0"
    assert "reliable" in run(f"{line} --group home").out
    assert_equal_models(hm.load("m"), found.model)
    assert "--steps is chosen by --model auto" in attempt(f"{line} --steps 5").err
    assert "--chains is chosen by --model auto" in attempt(f"{line} --chains 5").err
    assert "--effort is for --model auto" in attempt("train people.csv -o m --effort 2").err


def test_real_columns_get_an_rbm_and_a_density_in_their_own_units(monkeypatch):
    monkeypatch.setattr("harmonium._training.autofit.search._MOST_SCOUTS", 2)
    X, valid = np.random.default_rng(0).normal(500, 100, (2, 300, 2))
    found = hm.autofit(X, valid=valid, **QUICK)
    assert {*found.trials["family"]} == {"RBM"}
    assert found.score.value == pytest.approx(-math.log(2 * math.pi * math.e * 100**2), abs=0.2)


def test_a_run_that_diverges_is_tried_again_at_the_default_rate(one_trial, monkeypatch):
    monkeypatch.setattr(trials, "_HASTE", 1e5)
    monkeypatch.setattr("harmonium._training.autofit.search._LEAST_STEPS", 200)
    X = hm.bars_and_stripes(n=100, seed=0)
    assert hm.autofit(X, **QUICK).trials["learning_rate"].item() < 0.1
    monkeypatch.setattr(trials, "default_rate", lambda *_: 1e6)
    with pytest.raises(DivergenceError, match="Every model diverged"):
        hm.autofit(X, **QUICK)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"effort": 0}, "effort must be"),
        ({"valid": people(), "groups": "home"}, "groups is for choosing"),
        ({"groups": "house"}, "groups must name exactly one column"),
        ({"groups": "home", "visible": 3}, "visible must leave it out"),
        ({"groups": "home", "visible": hm.units_for(people())}, "visible must leave it out"),
        ({"X": people()[:1]}, "at least two rows"),
        ({"sample_weight": [1, 2]}, "one weight for each row"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        hm.autofit(**{"X": people()} | arguments)


def test_rows_of_no_weight_do_not_choose_the_model():
    rng = np.random.default_rng(0)
    alike, noise = rng.integers(2, size=(300, 1)).repeat(6, 1), rng.integers(2, size=(300, 6))
    selection = hm.autofit(np.r_[alike, noise], sample_weight=np.repeat([1, 0], 300), **QUICK)
    exact = hm.log_likelihood(selection.model, alike, method="exact").value
    assert exact > -1
    assert selection.score.value == pytest.approx(exact, abs=0.1)

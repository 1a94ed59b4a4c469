"""The length of a default run follows from held-out rows."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import harmonium as hm
from harmonium._training import trainer
from tests.oracles.binary import all_states
from tests.support.runs import assert_equal_models, clusters

LIGHT = {"method": hm.PCD(1, 32, balance=False), "batch_size": 64, "seed": 0}
SLOW = LIGHT | {"batch_size": 256, "learning_rate": 0.02}


def noise(n=600, width=60):
    return np.random.default_rng(0).random((n, width)) < 0.5


def slow_to_learn():
    """Return rows that all have two of ten units on."""
    return np.tile(all_states(10)[all_states(10).sum(1) == 2], (50, 1))


def test_a_run_that_still_gains_goes_on():
    settings, model, short = SLOW, hm.RBM(10, 16), hm.RBM(10, 16)
    history = hm.fit(model, X := slow_to_learn(), **settings)
    assert history.steps[-1] == history.settings["steps"] > 2000
    hm.fit(short, X, steps=2000, **settings)
    assert hm.log_likelihood(model, X).value > hm.log_likelihood(short, X).value + 0.1


def test_a_run_that_gains_mostly_on_its_own_rows_does_not_go_on():
    X = np.random.default_rng(0).permutation(load_digits().data > 7)[:1500]
    assert hm.fit(hm.RBM(64, 128), X, method=hm.PCD(balance=False), seed=0).steps[-1] == 2000


def test_a_run_that_has_levelled_off_keeps_its_plan():
    assert hm.fit(hm.RBM(8, 5), clusters(600), **LIGHT).steps[-1] == 2000


@pytest.mark.parametrize("visible", [hm.Bernoulli(60), hm.Categorical(60, 2)])
@pytest.mark.parametrize("valid", [None, noise(900)[600:]], ids=["own", "given"])
def test_a_run_that_overfits_is_cut_short_and_penalised(visible, valid):
    history = hm.fit(hm.RBM(visible, 100), noise(), valid=valid, **LIGHT)
    fixed = hm.fit(hm.RBM(visible, 100), noise(), steps=1, **LIGHT)
    assert history.steps[-1] < 2000
    assert np.all(np.divide(history.settings["l2"], fixed.settings["l2"]) > 2.9)


def test_a_penalty_that_was_given_stays():
    assert hm.fit(hm.RBM(60, 100), noise(), l2=1e-4, **LIGHT).settings["l2"] == 1e-4


def test_the_held_out_rows_are_trained_on_in_the_end(monkeypatch):
    use, seen = trainer.Trainer.use, []

    def spy(self, data):
        seen.append((self.step, len(data.rows) if data.weights is None else data.weights.sum()))
        use(self, data)

    monkeypatch.setattr(trainer.Trainer, "use", spy)
    hm.fit(hm.RBM(8, 5), clusters(600), **LIGHT)
    assert seen == [(0, 540), (800, 600)]


@pytest.mark.parametrize("stop", [300, 800, 1400])
def test_a_run_resumes_to_the_same_length(stop, tmp_path):
    settings, X = SLOW | {"record_every": 100}, slow_to_learn()
    whole = hm.fit(unbroken := hm.RBM(10, 16), X, **settings)
    ends = [lambda _, history: history.steps[-1] == stop]
    hm.fit(hm.RBM(10, 16), X, checkpoint=tmp_path / "run", callbacks=ends, **settings)
    history = hm.fit(resumed := hm.RBM(10, 16), X, checkpoint=tmp_path / "run", resume=True)
    assert history.steps == whole.steps
    assert_equal_models(resumed, unbroken)


def test_a_dbm_is_pretrained_without_being_told_its_steps():
    history = hm.fit(hm.DBM(8, [5, 4]), clusters(), pretrain=True, **LIGHT)
    assert [stage.steps[-1] for stage in (*history.stages, history)] == [500, 500, 2000]


def test_a_default_dbm_uses_its_top_layer():
    X, model = load_digits().data > 7, hm.DBM(64, [32, 16])
    hm.fit(model, X, steps=600, seed=0)
    assert hm.infer(model, X)[1].std(0).min() > 0.1

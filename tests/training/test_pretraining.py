"""Greedy training: of a DBN, and of the stack of RBMs that a DBM may start from."""

import copy
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit

import harmonium as hm
from harmonium._training.loop import TrainingRun
from harmonium._training.trainer import Trainer
from tests.oracles.binary import Table, all_states, assert_follows, random_model
from tests.support.runs import assert_equal_models, clusters, differ, independent_score

X = clusters()
QUICK = {"steps": 30, "batch_size": 32, "method": hm.PCD(1, 16), "seed": 0}


@pytest.fixture
def batches(monkeypatch):
    """Gather, for each stage, the rows that its method is shown at each step."""
    stages, start = [], Trainer.__init__

    def spying(self, *arguments):
        start(self, *arguments)
        stages.append(seen := [])
        gradient = self._objective.gradient
        self._objective.gradient = lambda v, *rest: (
            seen.append(v.numpy().copy()) or gradient(v, *rest)
        )

    monkeypatch.setattr(Trainer, "__init__", spying)
    return stages


@pytest.fixture
def stack(monkeypatch):
    """Gather the parameters that each stage ends with."""
    ends, train = [], TrainingRun.train

    def spying(self, machine, *arguments):
        history = train(self, machine, *arguments)
        ends.append(machine.to_parameters())
        return history

    monkeypatch.setattr(TrainingRun, "train", spying)
    return ends


def upward(rbm, lower):
    """Return q(h | v) for each of the ``lower`` rows and every h."""
    p, h = expit(rbm["c"] + lower @ rbm["W"])[:, None], all_states(len(rbm["c"]))
    return np.where(h, p, 1 - p).prod(-1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_new_layer_sees_fresh_draws_from_the_frozen_ones(depth, dtype, backend, batches):
    model = random_model(f"dbn-{depth}", 8, (4, 3), scale=1.0, dtype=dtype)
    lower = copy.deepcopy(model.rbms)
    history = hm.fit(model.add_layer(2), np.tile(X[0], (200, 1)), backend=backend, **QUICK)
    (seen,) = batches
    p, states = np.ones(1), X[:1]
    for rbm in lower:
        p, states = p @ upward(rbm.to_parameters(), states), all_states(rbm.layers[1].n)
    assert_follows(np.concatenate(seen), p)
    assert len({batch.tobytes() for batch in seen}) == len(seen) == 30
    assert history.stages == []
    for rbm, before in zip(model.rbms, lower, strict=False):
        assert_equal_models(rbm, before)
    assert model.rbms[-1].to_parameters()["W"].dtype == dtype
    assert model.rbms[-1].to_parameters()["W"].any()


def test_each_layer_takes_all_the_steps_and_sees_the_finished_layer_below(backend, batches):
    model = hm.DBN(8, [3, 2])
    history = hm.fit(model, X[:4], learning_rate=0.1, backend=backend, **QUICK | {"steps": 200})
    assert [stage.steps[-1] for stage in [*history.stages, history]] == [200, 200]
    below = upward(model.rbms[0].to_parameters(), X[:4])
    for row, p in enumerate(below):
        counts = np.stack(batches[1])[:, row].mean(0)
        np.testing.assert_allclose(counts, p @ all_states(3), atol=5 * 0.5 / 200**0.5)
    assert np.ptp(below @ all_states(3), axis=0).max() > 0.7


@pytest.mark.parametrize("method", [hm.CD(), hm.PCD(2, 64)], ids=["cd", "pcd"])
def test_a_dbn_learns(method, backend):
    model = hm.DBN(8, [6, 5, 4])
    hm.fit(model, X, method=method, steps=250, learning_rate=0.1, backend=backend, seed=0)
    found = hm.log_likelihood(model, X, method="exact")
    assert found.value > independent_score(X) + 1.5


def test_fitting_a_trained_dbn_again_trains_every_layer():
    model = hm.DBN(8, [5, 4])
    hm.fit(model, X, **QUICK)
    before = copy.deepcopy(model)
    assert len(hm.fit(model, X, **QUICK).stages) == 1
    assert all(map(differ, model.rbms, before.rbms))


def test_sample_weights_reach_the_upper_layers(batches):
    rbm = hm.RBM.from_parameters(W=60 * np.eye(8), b=np.zeros(8), c=np.full(8, -30.0))
    model = hm.DBN.from_rbms([rbm]).add_layer(2)
    hm.fit(model, X, sample_weight=X[:, 0], **QUICK)
    assert np.concatenate(batches[0])[:, 0].all()


@pytest.mark.parametrize("pretrain", [False, True])
def test_with_one_hidden_layer_both_are_the_rbm(pretrain, backend):
    rbm, dbn, dbm = hm.RBM(8, 5), hm.DBN(8, [5]), hm.DBM(8, [5])
    hm.fit(rbm, X, backend=backend, **QUICK)
    hm.fit(dbn, X, backend=backend, **QUICK)
    hm.fit(dbm, X, backend=backend, pretrain=pretrain, **QUICK)
    assert_equal_models(dbn.rbms[0], rbm)
    np.testing.assert_array_equal(Table(dbm).joint, Table(rbm).joint)


@pytest.mark.parametrize("dtype", ["float", "double"])
@pytest.mark.parametrize("hidden", [[5, 3], [5, 17, 3]], ids=str)
def test_pretraining_ties_the_end_layers_and_halves_the_rest(hidden, dtype, backend, stack):
    model, starts = getattr(hm.DBM(8, hidden), dtype)(), []
    settings = QUICK | {"steps": 40, "learning_rate": 0.05, "backend": backend, "pretrain": True}
    adopt = model.adopt
    model.adopt = lambda *found: adopt(*found) or starts.append(model.to_parameters())
    history = hm.fit(model, X, **settings)
    assert len(history.stages) == len(hidden)
    bottom, *middle, top, _ = stack

    def one_half(values, axis=0):
        first, second = np.split(values, 2, axis)
        np.testing.assert_allclose(first, second, atol=1e-5)
        assert np.abs(first).max() > 0.1
        return first

    weights = [one_half(bottom["W"]), *(rbm["W"] / 2 for rbm in middle), one_half(top["W"], 1)]
    rbms = [bottom, *middle, top]
    inner = [(lower["c"] + upper["b"]) / 2 for lower, upper in pairwise(rbms)]
    biases = [one_half(bottom["b"]), *inner, one_half(top["c"])]
    for ours, theirs in zip(
        starts[0]["weights"] + starts[0]["biases"], weights + biases, strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
        assert ours.dtype == theirs.dtype == (np.float32 if dtype == "float" else np.float64)


def test_pretraining_shows_the_rows_twice_and_then_draws_from_the_doubled_input(batches, stack):
    rows = np.tile(X[0], (100, 1))
    rows[50:] = X[1]
    settings = QUICK | {"batch_size": 100, "learning_rate": 0.05, "pretrain": True}
    hm.fit(hm.DBM(8, [3, 2]), rows, **settings)
    assert all(np.array_equal(batch, np.hstack([rows, rows])) for batch in batches[0])
    p = upward(stack[0], np.hstack([X[:1], X[:1]]))[0]
    assert_follows(np.concatenate([batch[:50] for batch in batches[1]]), p)


@pytest.mark.parametrize("hidden", [[5, 4], [4, 3, 3]], ids=str)
def test_a_pretrained_dbm_is_a_good_model(hidden):
    model = hm.DBM(8, hidden)
    settings = {"steps": 300, "learning_rate": 0.05, "method": hm.PCD(3, 64), "seed": 0}
    hm.fit(model, X, valid=X[:100], pretrain=True, **settings)
    assert Table(model).log_likelihood(X).mean() > independent_score(X) + 1.5


@pytest.mark.parametrize("model", [hm.RBM(8, 2), random_model("dbm-2", 8)], ids=["rbm", "trained"])
def test_pretraining_is_for_a_new_dbm(model):
    with pytest.raises(ValueError, match="pretrain is for a DBM that has no parameters yet"):
        hm.fit(model, X, pretrain=True)

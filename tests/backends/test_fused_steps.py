"""Fused steps against those taken from Python, which the gradient tests hold to enumeration."""

import numpy as np
import pytest
import torch

import harmonium as hm
from harmonium._backends.cpu import steps
from harmonium._training import trainer
from tests.support.runs import assert_equal_models

RNG = np.random.default_rng


def fitted(sizes, X, peak=None, **settings):
    W = RNG(0).normal(0, 0.1, sizes)
    W[-1, -1] = W[-1, -1] if peak is None else peak
    b, c = (RNG(n).normal(size=n) for n in sizes)
    model = hm.RBM.from_parameters(W=np.float32(W), b=np.float32(b), c=np.float32(c))
    hm.fit(model, X, **{"steps": 6, "seed": 0, "method": hm.PCD(2, 7), "batch_size": 5} | settings)
    return model, W


@pytest.fixture
def stretches(monkeypatch):
    """The number of steps in each fused call."""
    found, run = [], steps.FusedSteps.run
    monkeypatch.setattr(
        steps.FusedSteps, "run", lambda self, v, *rest: found.append(len(v)) or run(self, v, *rest)
    )
    return found


@pytest.mark.parametrize(
    ("sizes", "rows", "settings"),
    [
        ((1, 1), 23, {}),
        ((5, 3), 23, {"optimizer": "sgd", "schedule": "constant", "learning_rate": 0.5}),
        ((70, 150), 23, {"optimizer": "rmsprop", "l1": 0.02, "l2": 0.1, "learning_rate": 0.01}),
        ((17, 33), 300, {"batch_size": 270, "method": hm.PCD(1, 261), "centering": False}),
        ((9, 20), 3, {"sample_weight": [1, 5, 0.5], "schedule": "linear"}),
        ((9, 20), 23, {"sample_weight": range(23)}),
        ((257, 273), 23, {"optimizer": "sgd", "learning_rate": 0.1}),
        # The penalty shrinks the largest weight, so that the matrix is rounded anew.
        ((257, 273), 23, {"optimizer": "sgd", "learning_rate": 0.1, "l2": 3, "peak": 7.5}),
    ],
)
def test_fused_steps_are_those_taken_from_python(sizes, rows, settings, stretches, monkeypatch):
    X = RNG(0).random((rows, sizes[0])) < 0.4
    fused, before = fitted(sizes, X, **settings)
    assert stretches == [6]
    monkeypatch.setattr(trainer, "fuses", lambda *_: False)
    plain, _ = fitted(sizes, X, **settings)
    assert stretches == [6]
    torch.testing.assert_close(fused.state_dict(), plain.state_dict(), rtol=0, atol=1e-4)
    assert abs(fused.to_parameters()["W"] - before).max() > 1e-3


def test_neither_pauses_nor_threads_change_the_model(stretches, monkeypatch):
    monkeypatch.setattr(steps, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr("harmonium._backends.cpu.kernels.threads._WORTH_A_THREAD", 1)
    X = RNG(0).random((23, 130))
    whole, _ = fitted((130, 9), X, steps=50)
    torch.set_num_threads(9)  # more than there are rows in a batch, or chains
    try:
        paused, _ = fitted((130, 9), X, steps=50, record_every=15)
    finally:
        torch.set_num_threads(1)
    assert stretches == [50, 15, 15, 15, 5]
    assert_equal_models(whole, paused)


def test_probabilities_are_drawn_afresh_and_independently():
    p = np.linspace(0, 1, 19)
    model = hm.RBM(19, 30)
    hm.fit(model, np.tile(p, (64, 1)), steps=1500, l2=0, seed=0)
    v = hm.sample(model, 20_000, sweeps=50, seed=0)
    np.testing.assert_allclose(v.mean(0), p, atol=0.02)
    np.testing.assert_allclose(np.cov(v.T), np.diag(p * (1 - p)), atol=0.012)

"""Whole training steps in the GPU kernels, against the same steps in plain PyTorch."""

from importlib import import_module

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import harmonium as hm
from tests.backends.test_triton import device, pytestmark, use_tiles  # noqa: F401
from tests.oracles.mixed import built, random_parameters
from tests.support.runs import assert_equal_models, clusters
from tests.training.test_gradients import seen_gradient

SGD = {"optimizer": "sgd", "learning_rate": 0.1}
POTTS = [hm.Categorical(4, [21, 40, 2, 5]), hm.Spin(2), hm.Bernoulli(1)]


@pytest.fixture
def stretches(device, monkeypatch):  # noqa: F811
    """The number of steps in each call of the kernels."""
    if device == "cpu":
        use_tiles(monkeypatch, 128, 64, 128)
        monkeypatch.setattr("harmonium._backends.gpu.steps._ROWS", 128)
    steps = import_module("harmonium._backends.gpu.steps").GraphSteps
    found, run = [], steps.run
    monkeypatch.setattr(steps, "run", lambda s, v, *rest: found.append(len(v)) or run(s, v, *rest))
    return found


def pinned(graph, layers):
    """Return a model whose chains have no noise: biases fix every layer that is drawn."""
    parameters = random_parameters(graph, layers, scale=0.1, dtype=np.float32)
    model = built(graph, parameters)
    biases = parameters.get("biases") or [parameters["b"]]
    for bias, units in zip(biases[::2], model.layers[::2], strict=True):
        level, unit = units.slots.level, units.slots.unit
        bias[:] = np.where(np.where(level < 0, unit % 3 == 0, level == 1), 40, -40)
    return built(graph, parameters)


def rows_for(units, n):
    states = units.sample(torch.zeros(n, units.width), torch.Generator().manual_seed(0))
    return units.values(states).numpy()


@pytest.mark.parametrize(
    ("graph", "layers", "rows", "settings"),
    [
        ("rbm", [hm.Bernoulli(70), hm.Spin(67)], 23, {"l1": 0.02, "l2": 0.1}),
        ("rbm", [POTTS, hm.Categorical(2, 3)], 3, {"sample_weight": [1, 5, 0.5]}),
        ("rbm", [hm.Spin(3), hm.Bernoulli(2)], 300, {"batch_size": 270, "centering": False}),
        # The centred gradient of a pinned top layer is rounding, which only SGD does not magnify.
        ("dbm", [hm.Bernoulli(9), hm.Bernoulli(65), hm.Spin(5)], 23, SGD | {"l2": 0.2}),
        ("bm-R", [POTTS], 23, SGD),
        ("rbm", [hm.Bernoulli(1), hm.Bernoulli(1)], 23, {"optimizer": "rmsprop"}),
        ("bm-RW", [hm.Bernoulli(5), hm.Bernoulli(3)], 23, {"l1": (0.1, 0), "l2": (0, 0.5)}),
    ],
)
def test_steps_are_those_of_plain_pytorch(graph, layers, rows, settings, device, stretches):  # noqa: F811
    before, ours, plain = (pinned(graph, layers).to(device) for _ in range(3))
    X = rows_for(before.layers[0], rows)
    method = hm.PCD(1, 19, posterior="mean-field", iterations=2)
    settings = {"steps": 3, "method": method, "batch_size": 17, "learning_rate": 0.01} | settings
    hm.fit(ours, X, backend="triton", seed=0, **settings)
    hm.fit(plain, X, backend="torch", seed=0, **settings)
    assert stretches == [3]
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), rtol=0, atol=1e-4)
    for old, new in zip(before.parameters(), ours.parameters(), strict=True):
        assert (new - old).abs().max() > 1e-3


def test_pauses_do_not_change_the_model(device, stretches):  # noqa: F811
    whole, paused = (hm.RBM(8, 5).to(device) for _ in range(2))
    settings = {"steps": 4, "method": hm.PCD(1, 16), "batch_size": 16, "backend": "triton"}
    hm.fit(whole, clusters(), seed=0, **settings)
    hm.fit(paused, clusters(), seed=0, record_every=3, **settings)
    assert stretches == [4, 3, 1]
    assert_equal_models(whole, paused)


def test_probabilities_are_drawn_independently(device, stretches):  # noqa: F811
    """The chains are all off, so the gradient is the batch's own statistics."""
    p, n = np.linspace(0, 1, 5), 600
    model = hm.BM.from_parameters(R=np.zeros((5, 5)), b=np.full(5, -20.0)).to(device)
    settings = {"method": hm.PCD(1, 16), "backend": "triton", "seed": 0}
    means, pairs = seen_gradient(model, np.tile(p, (n, 1)), **settings)
    assert stretches == [1]
    assert_allclose(means, p, atol=4 * 0.5 / n**0.5)
    assert_allclose(pairs, np.outer(p, p) * (1 - np.eye(5)), atol=4 * 0.5 / n**0.5)
    assert_allclose(pairs * n, np.round(pairs * n), atol=0.01)  # counts, not products of fractions

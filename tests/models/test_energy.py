"""Energies and conditionals against the formulae."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import harmonium as hm
from tests.oracles.binary import MACHINES, Table, all_states, random_model

PRECISIONS = pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-12)])
COUPLED = ["bm-WS", "bm-RWS", "bm-masked", "dbm-2", "dbm-3"]


@PRECISIONS
@pytest.mark.parametrize("graph", MACHINES)
def test_energy(graph, dtype, error):
    model = random_model(graph, dtype=dtype)
    table = Table(model)
    energy = model.energy(*table.layers)
    assert energy.dtype == dtype
    assert_allclose(energy, -table.log_weight, atol=error)


@PRECISIONS
@pytest.mark.parametrize("graph", [graph for graph in MACHINES if graph not in COUPLED])
def test_free_energy(graph, dtype, error):
    model, v = random_model(graph, dtype=dtype), all_states(4)
    table = Table(model)
    assert_allclose(model.free_energy(v), -table.log_likelihood(v) - table.log_z, atol=error)


@pytest.mark.parametrize("graph", COUPLED)
def test_free_energy_is_refused_without_a_closed_form(graph):
    with pytest.raises(ValueError, match=r"no closed form.*log_likelihood"):
        random_model(graph).free_energy(all_states(4))


@PRECISIONS
@pytest.mark.parametrize("graph", MACHINES)
def test_conditional_mean(graph, dtype, error):
    model = random_model(graph, dtype=dtype)
    table = Table(model)
    means = [model.conditional_mean(layer, table.layers) for layer in range(len(table.sizes))]
    state, bit = np.arange(len(table.states))[:, None], 1 << np.arange(sum(table.sizes))[::-1]
    gain = table.log_weight[state | bit] - table.log_weight[state & ~bit]
    assert_allclose(np.hstack(means), expit(gain), atol=error)


def test_conditional_mean_needs_only_the_neighbours():
    model = random_model("dbm-2")
    v, h1, h2 = Table(model).layers
    assert_array_equal(
        model.conditional_mean(0, [None, h1, None]), model.conditional_mean(0, [v, h1, h2])
    )
    with pytest.raises(ValueError, match="a state for each"):
        model.conditional_mean(1, [v, None, None])


def test_any_square_r_and_s_give_the_written_energy():
    rng = np.random.default_rng(0)
    shapes = {"R": (3, 3), "W": (3, 2), "S": (2, 2), "b": 3, "c": 2}
    given = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    R, W, S, b, c = given.values()
    model = hm.BM.from_parameters(**given)
    for v in all_states(3):
        for h in all_states(2):
            expected = -v @ R @ v - v @ W @ h - h @ S @ h - b @ v - c @ h
            assert model.energy(v, h) == pytest.approx([expected])
    for name, values in model.to_parameters().items():
        assert_array_equal(values, given[name])


def test_deep_models_keep_the_parameters_that_they_were_given():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(3, 3)) for _ in range(11)]  # "10_11" sorts before "2_3"
    biases = [rng.normal(size=3) for _ in range(12)]
    found = hm.DBM.from_parameters(weights=weights, biases=biases).to_parameters()
    assert_array_equal(found["weights"], weights)
    assert_array_equal(found["biases"], biases)
    rbms = [{"W": W, "b": b, "c": c} for W, b, c in zip(weights, biases, biases[1:], strict=False)]
    np.testing.assert_equal(hm.DBN.from_parameters(rbms=rbms).to_parameters(), {"rbms": rbms})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"b": [0, np.nan]}, "b holds NaN"),
        ({"b": [0, 0], "R": [[0, np.inf], [0, 0]]}, "R holds NaN or infinite"),
        ({"b": [0, 0], "R": np.zeros((3, 3))}, r"R must have shape \(2, 2\)"),
        ({"b": [0, 0], "c": [0, 0, 0], "W": np.zeros((3, 2))}, "Transpose"),
        ({"b": [0, 0], "R": np.zeros((2, 2)), "mask": np.ones((3, 3))}, "mask must be square"),
        ({"b": [0, 0], "R": [[0, 1], [0, 0]], "mask": np.zeros((2, 2))}, "mask forbids"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        hm.BM.from_parameters(**parameters)


@pytest.mark.parametrize("kind", [hm.RBM, hm.BM])
def test_a_list_of_hidden_layers_is_not_merged_into_one(kind):
    with pytest.raises(TypeError, match=r"\[3, 2\] lists 2.*DBM"):
        kind(5, [3, 2])
    assert kind([hm.Bernoulli(3), 2], [4]).layers == (hm.Bernoulli(5), hm.Bernoulli(4))

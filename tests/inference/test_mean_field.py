"""Posterior means, the mean-field bound, and the two phases of the local rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp

import harmonium as hm
from tests.oracles.binary import MACHINES, Table, all_states, log_weight, random_model

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
COUPLED = ["bm-WS", "bm-RWS", "bm-masked", "dbm-2", "dbm-3"]
V = all_states(4)


@DTYPES
@pytest.mark.parametrize("graph", [graph for graph in MACHINES if graph not in COUPLED])
def test_independent_hidden_units_are_inferred_exactly(graph, dtype):
    model = random_model(graph, dtype=dtype)
    table, run = Table(model), hm.mean_field(model, V)
    for means in hm.infer(model, V), run.means:
        for mean, exact in zip(means, table.means(V)[1:], strict=True):
            assert mean.dtype == dtype
            assert_allclose(mean, exact, atol=1e-6)
    assert_allclose(run.bounds[-1], table.log_likelihood(V) + table.log_z, atol=1e-5)


@DTYPES
@pytest.mark.parametrize("graph", COUPLED)
def test_coupled_hidden_units_reach_a_fixed_point(graph, dtype):
    model = random_model(graph, dtype=dtype)
    table, means = Table(model), np.hstack(hm.infer(model, V)).astype(float)
    h, by_row = all_states(means.shape[1]), table.log_weight.reshape(16, -1)
    factors = np.where(h, means[:, None], 1 - means[:, None])
    for unit in range(h.shape[1]):
        others = np.delete(factors, unit, 2).prod(2)
        assert_allclose(means[:, unit], expit((others * by_row) @ (2 * h[:, unit] - 1)), atol=1e-5)


@pytest.mark.parametrize("damping", [0, 0.5, 0.9])
@pytest.mark.parametrize("graph", COUPLED)
def test_the_bound_never_falls(graph, damping):
    model, rng = random_model(graph, scale=3), np.random.default_rng(0)
    table, X = Table(model), np.tile(V, (10, 1))
    start = [rng.random((len(X), size)) for size in table.sizes[1:]]
    bounds = hm.mean_field(model, X, start=start, damping=damping).bounds
    assert np.diff(bounds, axis=0).min() > -1e-12
    assert (bounds[-1] > bounds[0]).all()
    assert (bounds[-1] <= table.log_likelihood(X) + table.log_z + 1e-12).all()


def test_damping_keeps_a_share_of_the_old_mean():
    model, start = random_model("rbm"), np.array([0.1, 0.5, 1.0])
    run = hm.mean_field(model, V, start=[start], iterations=1, damping=0.25)
    assert run.bounds.shape == (2, 16)
    assert_allclose(run.means[0], 0.25 * start + 0.75 * Table(model).means(V)[1])


@pytest.mark.parametrize("damping", [0, 0.5])
@pytest.mark.parametrize(("a", "expected"), [(5, [0.80, 0.12]), (1, [0.77, 0.77])])
def test_two_competing_units(a, expected, damping):
    bm = hm.BM.from_parameters(b=[0], W=[[0, 0]], S=[[0, -a], [0, 0]], c=[2, 2])
    dbm = hm.DBM.from_parameters(weights=[[[0]], [[-a]]], biases=[[0], [2], [2]])
    for model, start in (bm, [[0.6, 0.4]]), (dbm, [[0.6], [0.4]]):
        means = hm.mean_field(model, [[0]], start=start, damping=damping).means
        assert np.hstack(means)[0] == pytest.approx(expected, abs=0.01)


def test_mean_field_beats_one_upward_pass_when_the_upper_weights_are_strong():
    p = random_model("dbm-2", 4, (5, 4), scale=1).to_parameters()
    (W1, W2), (_, c1, c2) = p["weights"], p["biases"]
    model = hm.DBM.from_parameters(weights=[W1, 2 * W2], biases=p["biases"])
    exact, h1 = np.hstack(Table(model).means(V)[1:]), expit(c1 + V @ W1)
    upward = np.hstack([h1, expit(c2 + h1 @ (2 * W2))])
    assert abs(np.hstack(hm.infer(model, V)) - exact).mean() < abs(upward - exact).mean() / 2


def test_mean_field_starts_from_a_copy():
    start = [np.full((16, 3), 0.3)]
    hm.mean_field(random_model("bm-WS"), V, start=start)
    assert_array_equal(start[0], 0.3)


def assert_phase(found, table, joint, error):
    for mean, x in zip(found.means, table.layers, strict=True):
        assert_allclose(mean, joint @ x, atol=error)
    for (i, j), products in found.pairs.items():
        assert_allclose(products, (joint * table.layers[i].T) @ table.layers[j], atol=error)


@DTYPES
@pytest.mark.parametrize("graph", MACHINES)
def test_both_phases_agree_with_enumeration(graph, dtype, backend):
    model, X, n = random_model(graph, dtype=dtype), V[[1, 6, 6, 11]], 6000
    table, options = Table(model), {"n": n, "sweeps": 40, "seed": 0, "backend": backend}
    clamped, error = np.mean([table.given(row) for row in X], 0), 2.25 / n**0.5
    found = hm.statistics(model, X, posterior="gibbs", **options)
    assert_phase(found, table, clamped, error if graph in COUPLED else 1e-6)
    assert_phase(hm.statistics(model, **options), table, table.joint, error)


@pytest.mark.parametrize("graph", COUPLED)
def test_the_mean_field_phase_is_that_of_independent_units(graph):
    model = random_model(graph)
    table, means = Table(model), np.hstack([V, *hm.infer(model, V)])[:, None]
    q = np.where(table.states, means, 1 - means).prod(2).mean(0)
    assert_phase(hm.statistics(model, V), table, q, 1e-10)


def test_the_difference_of_the_phases_is_the_gradient():
    model, X = random_model("bm-RWS"), V[[1, 6, 6, 11]]
    table, options = Table(model), {"n": 40_000, "sweeps": 40, "seed": 0}
    data, free = (
        hm.statistics(model, X, posterior="gibbs", **options),
        hm.statistics(model, **options),
    )
    found = {name: data.means[i] - free.means[i] for i, name in enumerate("bc")}
    for name, pair in {"R": (0, 0), "W": (0, 1), "S": (1, 1)}.items():
        found[name] = data.pairs[pair] - free.pairs[pair]

    def score(name, cell, step):
        moved = table.parameters[name].copy()
        moved[cell] += step
        by_row = log_weight(table.parameters | {name: moved}, table.layers).reshape(16, -1)
        return logsumexp(by_row, 1)[[1, 6, 6, 11]].mean() - logsumexp(by_row)

    for name, gradient in found.items():
        for cell, value in np.ndenumerate(gradient):
            slope = (score(name, cell, 1e-5) - score(name, cell, -1e-5)) / 2e-5
            assert value == pytest.approx(slope, abs=0.016)

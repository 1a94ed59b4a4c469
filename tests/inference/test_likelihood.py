"""Partition functions and likelihoods of machines against enumeration."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import harmonium as hm
from harmonium._inference import likelihood
from tests.oracles.binary import MACHINES, Table, all_states, random_model

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
COUPLED = ["bm-WS", "bm-RWS", "bm-masked", "dbm-2", "dbm-3"]
V = all_states(4)


def assert_near(estimate, exact, most):
    assert estimate.stderr < most
    assert estimate.value == pytest.approx(exact, abs=4.5 * estimate.stderr + 1e-5)


def narrow_mode(n=40):
    """Return an RBM with a share e⁸ / (1 + e⁸) on the row of ones, and the rest spread evenly."""
    return hm.RBM.from_parameters(
        W=np.full((n, 1), 30.0), b=np.zeros(n), c=[n * math.log(2) + 8 - 30 * n]
    )


@DTYPES
@pytest.mark.parametrize("graph", MACHINES)
def test_exact_values(graph, dtype):
    model = random_model(graph, dtype=dtype)
    table, error = Table(model), 1e-11 if dtype is np.float64 else 1e-5
    log_z, found = hm.log_partition(model), hm.log_likelihood(model, V)
    expected = table.log_likelihood(V)
    assert float(log_z) == pytest.approx(table.log_z, abs=error)
    assert_allclose(found.per_row, expected, atol=error)
    assert found.value == pytest.approx(expected.mean(), abs=error)
    assert found.row_stderr == pytest.approx(expected.std(ddof=1) / 4, abs=error)
    for estimate in log_z, found, hm.log_likelihood(model, V, method="exact"):
        assert (estimate.kind, estimate.stderr, estimate.reliable) == ("exact", 0, True)


@pytest.mark.parametrize("graph", ["rbm", "bm-RW", "bm-WS", "dbm-2", "dbm-3"])
def test_exact_values_when_the_hidden_layers_are_the_wide_ones(graph):
    model = random_model(graph, 2, (4, 6, 2))
    found = hm.log_likelihood(model, all_states(2), method="exact")
    assert_allclose(found.per_row, Table(model).log_likelihood(all_states(2)), atol=1e-11)


def test_exact_sums_over_many_rows_and_hidden_states():
    model, X = random_model("bm-WS", 4, [9], scale=0.5), np.tile(V, (100, 1))
    assert_allclose(hm.log_likelihood(model, X).per_row, Table(model).log_likelihood(X))


@DTYPES
@pytest.mark.parametrize("temperatures", [3, 4])
@pytest.mark.parametrize("graph", MACHINES)
def test_ais_with_few_temperatures(graph, temperatures, dtype, backend):
    model = random_model(graph, dtype=dtype)
    # A base far from the model spreads the weights, and so exposes any averaging of their logs.
    options = {"base": [0.5] * 4, "chains": 30_000, "seed": 0, "backend": backend}
    found = hm.log_partition(model, method="ais", temperatures=temperatures, **options)
    assert found.kind == "estimate"
    assert_near(found, Table(model).log_z, 0.012)


def test_the_standard_error_matches_the_scatter_of_repeated_runs():
    model = random_model("dbm-2")
    table = Table(model)
    options = {"method": "ais", "base": V, "temperatures": 8, "chains": 256}
    runs = [hm.log_partition(model, seed=seed, **options) for seed in range(100)]
    z = np.array([(run.value - table.log_z) / run.stderr for run in runs])
    assert abs(z.mean()) < 0.45
    assert 0.7 < z.std() < 1.35
    assert runs[0].ess == pytest.approx(256 / (1 + 255 * runs[0].stderr ** 2))


@pytest.mark.parametrize("graph", MACHINES)
def test_default_ais_is_accurate_and_raises_no_alarm(graph):
    model = random_model(graph)
    found = hm.log_likelihood(model, V, method="ais", seed=0)
    assert (found.kind, found.reliable) == ("estimate", True)
    assert_near(found, Table(model).log_likelihood(V).mean(), 0.025)


def test_auto_turns_to_ais_for_a_large_model(backend):
    found = hm.log_partition(hm.RBM(60, 50), seed=0, backend=backend)
    assert found.kind == "estimate"
    assert_near(found, 110 * math.log(2), 0.02)


def test_ais_runs_on_to_a_requested_precision():
    model = random_model("bm-RWS")
    assert hm.log_partition(model, method="ais", seed=0).stderr > 0.0015
    found = hm.log_partition(model, method="ais", precision=0.0015, seed=0)
    assert_near(found, Table(model).log_z, 0.0015)


def test_a_precision_beyond_the_cap_warns(monkeypatch):
    monkeypatch.setattr(likelihood, "_MOST_STEPS", 4096)
    with pytest.warns(hm.ReliabilityWarning, match="short of 1e-06"):
        found = hm.log_partition(random_model("rbm"), method="ais", precision=1e-6, seed=0)
    assert not found.reliable


def test_uneven_weights_warn(backend):
    model = random_model("rbm", 60, [60], scale=1)
    with pytest.warns(hm.ReliabilityWarning, match="effective sample size") as caught:
        found = hm.log_partition(model, temperatures=3, seed=0, backend=backend)
    assert not found.reliable
    assert "NOT RELIABLE" in str(found)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("share", [1, 0.1])
def test_a_mode_that_ais_missed_is_found_from_the_rows(share):
    X = np.random.default_rng(0).integers(2, size=(30, 40))
    X[: round(30 * share)] = 1
    options = {"method": "ais", "base": [0.5] * 40, "seed": 0}
    blind = hm.log_partition(narrow_mode(), **options)
    assert blind.reliable
    assert blind.value < hm.log_partition(narrow_mode()).value - 7
    with pytest.warns(hm.ReliabilityWarning, match="missed a mode"):
        assert not hm.log_likelihood(narrow_mode(), X, **options).reliable


def test_a_base_from_the_data_finds_the_narrow_mode():
    found = hm.log_partition(narrow_mode(), method="ais", base=np.ones(40), seed=0)
    assert_near(found, 40 * math.log(2) + np.logaddexp(0, 8), 0.03)


@DTYPES
@pytest.mark.parametrize("graph", COUPLED)
def test_clamped_ais_with_few_temperatures(graph, dtype, backend):
    model = random_model(graph, dtype=dtype)
    table = Table(model)
    options = {"method": "ais", "temperatures": 4, "chains": 4000, "seed": 0, "backend": backend}
    found = hm.log_likelihood(model, V, **options)
    # The same seed gives the same log Z, which leaves the sums over the hidden states.
    sums = found.per_row + hm.log_partition(model, **options).value
    errors = sums - table.log_likelihood(V) - table.log_z
    assert 0 < abs(errors).max() < 0.15
    assert abs(errors.mean()) < 0.025


@pytest.mark.parametrize("tilt", [-0.1, 0.1])
def test_clamped_ais_counts_both_modes_of_a_posterior(tilt):
    S = np.triu(np.full((10, 10), 2.0), 1)
    model = hm.BM.from_parameters(b=[0], W=np.zeros((1, 10)), S=S, c=np.full(10, tilt - 9))
    found = hm.log_likelihood(model, [[0], [1]], method="ais", temperatures=1000, seed=0)
    assert_near(found, -math.log(2), 0.06)


def test_uneven_weights_under_the_clamp_warn():
    model, X = random_model("dbm-2", 4, (60, 60), scale=1), V[:4]
    with pytest.warns(hm.ReliabilityWarning) as caught:
        hm.log_likelihood(model, X, temperatures=2, seed=0)
    assert any("sums over the unobserved units" in str(warning.message) for warning in caught)


@DTYPES
@pytest.mark.parametrize("graph", ["rbm", "bm-R", "bm-WS", "bm-RWS", "dbm-3"])
def test_raise_estimates_a_distribution_however_short_the_schedule(graph, dtype, backend):
    # RAISE is unbiased for the probabilities of the annealing model, and those sum to 1.
    model, v = random_model(graph, 2, dtype=dtype), all_states(2)
    options = {"temperatures": 3, "chains": 1000, "base": [0.5] * 2, "backend": backend}
    found = [hm.log_likelihood(model, row, method="raise", seed=0, **options) for row in v]
    p, errors = np.exp([row.value for row in found]), np.array([row.stderr for row in found])
    assert p @ errors < 0.03
    assert p.sum() == pytest.approx(1, abs=4.5 * p @ errors)


@pytest.mark.parametrize("graph", MACHINES)
def test_raise_approaches_the_likelihood(graph):
    model = random_model(graph)
    table = Table(model)
    X = table.draw(300, np.random.default_rng(0))[0]
    found = hm.log_likelihood(model, X, method="raise", seed=0)
    assert found.kind == "estimated bound"
    assert_near(found, table.log_likelihood(X).mean(), 0.02)


def test_ais_errs_high_and_raise_low():
    model = random_model("rbm", 60, [8], scale=1)
    X = hm.sample(model, 128, sampler=hm.ParallelTempering(), seed=0)
    options = {"temperatures": 3, "base": [0.5] * 60, "seed": 0}
    with pytest.warns(hm.ReliabilityWarning):
        high = hm.log_likelihood(model, X, method="ais", **options)
    low = hm.log_likelihood(model, X, method="raise", **options)
    assert low.value + 1 < hm.log_likelihood(model, X).value < high.value - 1


@DTYPES
@pytest.mark.parametrize("graph", COUPLED)
def test_the_bound_is_the_likelihood_minus_the_divergence_of_mean_field(graph, dtype):
    model = random_model(graph, dtype=dtype)
    table, found = Table(model), hm.log_likelihood(model, V, method="bound")
    means = np.hstack(hm.infer(model, V)).astype(float)[:, None]
    q = np.where(all_states(means.shape[2]), means, 1 - means).prod(2)
    expected = (q * (np.log(table.joint.reshape(16, -1)) - np.log(q))).sum(1)
    assert (found.kind, found.stderr) == ("bound", 0)
    assert_allclose(found.per_row, expected, atol=1e-4)
    assert (found.per_row < table.log_likelihood(V)).all()


def test_a_bound_on_an_estimated_log_z_is_not_called_a_bound():
    found = hm.log_likelihood(hm.DBM(40, [40, 40]), np.eye(40), method="bound", seed=0)
    assert found.kind == "estimated bound"
    assert_near(found, -40 * math.log(2), 0.02)


def test_an_estimate_prints_the_digits_that_its_error_allows():
    assert str(hm.Estimate(value=1 / 3)) == "0.3333 nats (exact)"
    rough = hm.Estimate(value=451.2834, stderr=0.123, kind="estimate", ess=88.2)
    assert str(rough) == "451.28 ± 0.12 nats (estimate; effective sample size 88)"
    assert f"{rough:.1f}" == "451.3"
    scored = str(hm.log_likelihood(random_model("rbm"), V))
    assert "nats per row (exact; ± " in scored
    assert scored.endswith("from the choice of 16 rows)")


def test_a_negligible_mode_of_the_posterior_does_not_trap_the_backward_chains(backend):
    # With all 40 hidden units on the weight is e⁻⁴⁶⁰, yet no chain that gets there leaves.
    model = hm.BM.from_parameters(
        b=np.zeros(4), S=np.triu(np.full((40, 40), 3.0), 1), c=np.full(40, -70.0)
    )
    ((_, h),) = hm.trajectory(model, len(V), start=V, sweeps=1, seed=0, backend=backend)
    assert not h.any()
    if backend == "numba":
        for method in "ais", "raise":
            estimate = hm.log_likelihood(model, V, method=method, base=V, seed=0)
            assert estimate.value == pytest.approx(-4 * math.log(2), abs=0.1)

"""Missing cells in scoring, inference, imputation and training, against the oracle."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import harmonium as hm
from tests.oracles.mixed import (
    DBNS,
    MACHINES,
    built,
    case,
    oracle_of,
    random_parameters,
    visible_draws,
    with_gaps,
)

_ = np.nan
SOME = [
    "rbm mixed mixed",
    "rbm gaussian bernoulli",
    "bm-R categorical",
    "bm-RW spin mixed",
    "bm-WS mixed spin",
    "bm-RWS mixed gaussian",
    "dbm categorical bernoulli mixed",
]
some = pytest.mark.parametrize("name", SOME)


def incomplete(oracle):
    """Return up to eight rows with different gaps: none in the first, and all in the last."""
    X = with_gaps(visible_draws(oracle, 2 ** len(oracle.columns[0])))
    return X[np.unique(np.linspace(0, len(X) - 1, 8).round().astype(int))]


@pytest.mark.parametrize("name", MACHINES + DBNS)
def test_the_likelihood_is_that_of_the_observed_cells(name):
    model, oracle = case(name)
    X = incomplete(oracle)
    found = hm.log_likelihood(model, X)
    assert (found.kind, found.stderr) == ("exact", 0)
    assert_allclose(found.per_row, oracle.log_likelihood(X), atol=1e-9)
    assert found.per_row[-1] == pytest.approx(0, abs=1e-9)
    alone = [hm.log_likelihood(model, row, method="exact").value for row in X[[1, -1]]]
    assert_allclose(alone, found.per_row[[1, -1]], atol=1e-9)


@some
def test_ais_sums_out_the_missing_cells(name, backend):
    model, oracle = case(name, np.float32)
    X, base = incomplete(oracle), visible_draws(oracle, 200)
    options = {"base": base, "temperatures": 4, "chains": 4000, "seed": 0, "backend": backend}
    found, exact = hm.log_likelihood(model, X, method="ais", **options), oracle.log_likelihood(X)
    assert found.kind == "estimate"
    assert found.stderr < 0.04
    assert found.value == pytest.approx(exact.mean(), abs=4.5 * found.stderr + 1e-4)
    assert_allclose(found.per_row, exact, atol=0.25)


@pytest.mark.parametrize("method", ["ais", "bound"])
@pytest.mark.parametrize("name", ["rbm mixed mixed", "dbm gaussian spin gaussian", DBNS[-1]])
def test_a_row_with_nothing_observed_scores_zero_within_the_error(name, method):
    model, oracle = case(name)
    options = {"method": method, "temperatures": 32, "seed": 0}
    found = hm.log_likelihood(model, incomplete(oracle)[-1], **options)
    assert found.value <= 4 * found.stderr + 1e-9
    assert found.value >= -4 * found.stderr - ("bound" in found.kind) - 1e-9


@some
def test_the_bound_lies_below_the_likelihood_of_the_observed_cells(name):
    model, oracle = case(name)
    X = incomplete(oracle)
    slack = oracle.log_likelihood(X) - hm.log_likelihood(model, X, method="bound").per_row
    assert slack.min() > -1e-9
    assert slack.max() < 1


@pytest.mark.parametrize("name", DBNS)
def test_a_dbn_estimates_the_likelihood_of_the_observed_cells(name):
    model, oracle = case(name)
    X = incomplete(oracle)
    exact = oracle.log_likelihood(X)
    assert_allclose(hm.log_likelihood(model, X, method="importance", seed=0).per_row, exact, 0, 0.2)
    assert hm.log_likelihood(model, X, method="bound", seed=0).value < exact.mean()


def test_wide_rows_with_many_gaps_are_scored():
    visible = [hm.Spin(40), hm.Gaussian(20), hm.Categorical(6, 21)]
    parameters = random_parameters("rbm", [visible, 5], scale=0.25)
    model, oracle = built("rbm", parameters), oracle_of(parameters)
    hidden = oracle.columns[1]
    X = visible_draws(oracle, 4, listed=hidden)
    X[np.random.default_rng(0).random(X.shape) < 0.6] = np.nan
    exact, found = oracle.log_likelihood(X, hidden), hm.log_likelihood(model, X)
    assert found.kind == "exact"
    assert_allclose(found.per_row, exact, atol=1e-8)
    assert_allclose(hm.log_likelihood(model, X, method="ais", seed=0).per_row, exact, atol=0.2)
    means = [oracle.given(row, hidden).means[oracle.spans[1]] for row in X]
    assert_allclose(hm.infer(model, X)[0], means, atol=1e-8)


@pytest.mark.parametrize("name", [name for name in MACHINES if name.startswith(("rbm", "bm-RW "))])
def test_infer_gives_the_posterior_given_the_observed_cells(name):
    model, oracle = case(name)
    X, hidden = incomplete(oracle)[1:], slice(oracle.spans[0].stop, None)
    exact = np.array([oracle.given(row).means for row in X])
    found = np.hstack(hm.infer(model, X))
    assert_allclose((found - exact[:, hidden]) / oracle.sigma[hidden], 0, atol=1e-8)


@pytest.mark.parametrize(("graph", "hidden"), [("rbm", [60]), ("dbm", [5, hm.Spin(3)])])
def test_infer_turns_to_mean_field_where_a_sum_is_too_dear(graph, hidden):
    visible = [hm.Spin(30), hm.Gaussian(10), hm.Categorical(10, 4)]
    parameters = random_parameters(graph, [visible, *hidden], scale=0.15)
    model, oracle = built(graph, parameters), oracle_of(parameters)
    X = hm.sample(model, 3, sweeps=5, seed=0)
    f, gaps = oracle.features(X), np.random.default_rng(0).random(X.shape) < 0.8
    h = np.hstack(hm.infer(model, np.where(gaps, np.nan, X)))
    # At a fixed point, the missing cells have their means given h, and h has its own given those.
    f = np.hstack([f, h])
    means = oracle.conditional_means(f)
    for u in oracle.columns[0]:
        f[gaps[:, u], oracle.units[u].rows] = means[gaps[:, u], oracle.units[u].rows]
    assert_allclose(h, oracle.conditional_means(f)[:, oracle.spans[0].stop :], atol=1e-4)


@pytest.mark.parametrize("name", DBNS)
def test_a_dbn_starts_its_upward_pass_from_the_observed_cells(name):
    model, oracle = case(name)
    X, lower, top = incomplete(oracle), oracle.lower, oracle.top
    first, second = hm.infer(model, X)
    assert_allclose(first, [lower.given(row).means[lower.spans[1]] for row in X], atol=1e-8)
    expected = top.conditional_means(np.hstack([first, second]))[:, top.spans[1]]
    assert_allclose((second - expected) / top.sigma[top.spans[1]], 0, atol=1e-8)


@some
def test_impute_gives_the_likeliest_value_or_the_mean(name):
    model, oracle = case(name)
    X = incomplete(oracle)
    kept, filled = X.copy(), hm.impute(model, X, seed=0)
    assert_array_equal(X, kept)
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    for row, found in zip(X, filled, strict=True):
        exact = oracle.given(row)
        for u in np.flatnonzero(np.isnan(row)):
            values, _, rows = oracle.units[u]
            if values is None:
                assert abs(found[u] - exact.means[rows]) < oracle.sigma[rows] / 10
            else:
                chances = exact.p @ (exact.x[:, [u]] == values)
                assert chances[values == found[u]] > chances.max() - 0.05


@pytest.mark.parametrize("name", ["rbm spin categorical", "bm-RWS bernoulli spin", "bm-R mixed"])
def test_impute_gives_the_probability_of_the_upper_state(name, backend):
    model, oracle = case(name, np.float32)
    two_states = [len(u.values) == 2 if not u.real else False for u in oracle.units]
    V = visible_draws(oracle, 32)
    X = np.where(two_states[: V.shape[1]], with_gaps(V), V)[3::4]
    found = hm.impute(model, X, output="probability", seed=0, backend=backend)
    for row, cells in zip(X, found, strict=True):
        exact, gaps = oracle.given(row), np.isnan(row)
        assert_allclose(cells[gaps], exact.p @ (exact.x[:, : len(row)][:, gaps] == 1), atol=0.03)
        assert_array_equal(cells[~gaps], np.where(np.isnan(X).any(0), row == 1, row)[~gaps])


@pytest.mark.parametrize("name", ["rbm gaussian bernoulli", "bm-R categorical"])
def test_other_columns_have_no_probability(name):
    with pytest.raises(ValueError, match="probability"):
        hm.impute(case(name)[0], [[_, 0]], output="probability")


@some
def test_imputed_draws_follow_the_joint_posterior(name, backend):
    model, oracle = case(name, np.float32)
    rows = incomplete(oracle)[[-3, -2]]
    X = np.tile(rows, (1000, 1))
    tables = hm.impute(model, X, output="draws", draws=2, sweeps=30, seed=0, backend=backend)
    assert not np.array_equal(*tables)
    for table in tables:
        # A float32 model must not round the float64 cells that it was given.
        assert_array_equal(table[~np.isnan(X)], X[~np.isnan(X)])
    for group, row in enumerate(rows):
        oracle.given(row).assert_drawn(np.vstack(tables)[group::2])


def test_every_way_to_write_a_gap_means_the_same():
    model, oracle = case("rbm mixed mixed")
    X = incomplete(oracle)
    expected, gaps = oracle.log_likelihood(X), np.isnan(X)
    forms = [
        torch.from_numpy(X),
        np.where(gaps, None, X).tolist(),
        pd.DataFrame(np.where(gaps, pd.NA, X)),
        pd.DataFrame(X).convert_dtypes(),
    ]
    for form in forms:
        assert_allclose(hm.log_likelihood(model, form).per_row, expected, atol=1e-9)


def test_a_dbn_refuses_to_condition():
    model = case("dbn mixed bernoulli spin")[0]
    with pytest.raises(TypeError, match="undirected"):
        hm.impute(model, [[_] * 5])
    with pytest.raises(TypeError, match="undirected"):
        hm.sample(model, 1, given=[_, 0, _, _, _])


def survey(n, seed):
    """Return a group and answers that depend on it; and again with most of one group's gone."""
    rng = np.random.default_rng(seed)
    group = rng.random(n) < 0.5
    income = rng.normal(30_000 + 12_000 * group, 5000)
    party = np.where(rng.random(n) < 0.7, 2 * group, rng.integers(3, size=n))
    vote = np.where(rng.random(n) < 0.2 + 0.6 * group, 1, -1)
    X = np.column_stack([group, income, party, vote])
    gaps = rng.random(X.shape) < np.where(group, 0.7, 0.1)[:, None]
    gaps[:, 0] = False
    return X, np.where(gaps, np.nan, X)


SURVEY = [hm.Bernoulli(1), hm.Gaussian(1), hm.Categorical(1, 3), hm.Spin(1)]
FAMILIES = {
    "rbm": lambda: hm.RBM(SURVEY, 4),
    "bm": lambda: hm.BM(SURVEY),
    "dbm": lambda: hm.DBM(SURVEY, [4, 2]),
    "dbn": lambda: hm.DBN(SURVEY, [4, 2]),
}


def shortfall(family, X, method, backend="numba", **options):
    """Return the divergence, in nats, of a model that is fitted to these rows from the survey."""
    model, test = FAMILIES[family](), survey(4000, 1)[0]
    hm.fit(
        model, X, method=method, steps=400, learning_rate=0.05, seed=0, backend=backend, **options
    )
    group, income, party, vote = test.T
    z = (income - 30_000 - 12_000 * group) / 5000
    truth = np.exp(-(z**2) / 2) / (5000 * np.sqrt(2 * np.pi)) * 0.5
    truth *= (0.1 + 0.7 * (party == 2 * group)) * np.where((vote > 0) == group, 0.8, 0.2)
    return np.log(truth).mean() - hm.log_likelihood(model, test).value


@cache
def shortfall_without_gaps(family, method):
    return shortfall(family, survey(6000, 0)[0], method)


@pytest.mark.parametrize(
    ("family", "method", "backend"),
    [
        *((family, hm.PCD(k=3), "numba") for family in FAMILIES),
        ("rbm", hm.CD(k=10), "numba"),
        ("rbm", hm.PCD(k=3), "torch"),
    ],
    ids=[*FAMILIES, "cd", "torch"],
)
def test_training_recovers_the_truth_from_cells_that_are_missing_at_random(family, method, backend):
    X = survey(6000, 0)[1]
    assert shortfall(family, X, method, backend) < shortfall_without_gaps(family, method) + 0.04


def test_dropping_rows_or_filling_cells_would_not():
    X = survey(6000, 0)[1]
    assert shortfall("bm", X, hm.PCD(k=3)) < 0.02
    assert shortfall("bm", X[~np.isnan(X).any(1)], hm.PCD(k=3)) > 0.5
    constants = [0, np.nanmean(X[:, 1]), 0, -1]
    assert shortfall("bm", np.where(np.isnan(X), constants, X), hm.PCD(k=3)) > 0.5


def test_validation_rows_are_scored_on_their_observed_cells():
    model, (X, valid) = hm.RBM(SURVEY, 3), (survey(500, seed)[1] for seed in (0, 1))
    valid[0] = np.nan
    history = hm.fit(model, X, valid=valid, steps=50, seed=0)
    best = history.valid[history.steps.index(history.best_step)]
    exact = oracle_of(model.to_parameters()).log_likelihood(valid).mean()
    assert best == pytest.approx(exact, abs=1e-3)


def test_a_column_that_is_never_observed_leaves_the_others_right():
    X = survey(2000, 0)[1]
    X[:, 2] = np.nan
    model = hm.BM(SURVEY)
    hm.fit(model, X, steps=300, learning_rate=0.05, seed=0)
    means = oracle_of(model.to_parameters()).given().means
    assert_allclose(means[[0, -1]], [0.5, 0], atol=0.1)
    assert means[1] == pytest.approx(36_000, abs=700)

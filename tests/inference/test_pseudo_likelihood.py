"""Pseudo-likelihood with missing cells: the score against enumeration, and training by it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import harmonium as hm
from harmonium._inference import pseudo_likelihood
from tests.oracles.mixed import Oracle

MIXED = [hm.Gaussian(1), hm.Categorical(2, [3, 4]), hm.Spin(1), hm.Gaussian(1), hm.Bernoulli(1)]


def parameters(name):
    rng = np.random.default_rng(0)
    if name == "mixed":
        R, sigma = rng.normal(0, 0.25, (11, 11)), np.array([0.5, 2.0])
        R[np.ix_([0, 9], [0, 9])] = 0
        return {"R": R, "b": rng.normal(0, 0.5, 11), "visible": MIXED, "sigma": sigma}
    p = {"b": rng.normal(0, 0.5, 6), "R": np.triu(rng.normal(0, 0.7, (6, 6)), 1)}
    hidden = {"W": rng.normal(0, 1.5, (6, 3)), "c": rng.normal(0, 0.5, 3)}
    return {
        "rbm": {"b": p["b"]} | hidden,
        "spins": p | {"visible": hm.Spin(6)},
        "coupled": p | hidden,
    }[name]


def case(name, n):
    """Return a model, rows of its own with gaps, and their scores from marginal likelihoods."""
    p, rng = parameters(name), np.random.default_rng(1)
    oracle = Oracle(p)
    X = oracle.given().draw(n, rng)[:, :6]
    X[1:][rng.random((n - 1, 6)) < 0.35] = np.nan
    X[1] = np.nan

    def score(row):
        others = np.where(np.eye(6), np.nan, row)[~np.isnan(row)]
        return sum(oracle.given(row).log_sum - oracle.given(rest).log_sum for rest in others)

    return hm.BM.from_parameters(**p), X, np.array([score(row) for row in X], float)


every_model = pytest.mark.parametrize("name", ["rbm", "spins", "coupled", "mixed"])


@every_model
def test_the_score_sums_over_the_observed_cells_with_the_gaps_summed_out(name):
    model, X, expected = case(name, 20)
    found = hm.pseudo_likelihood(model, X)
    assert (found.kind, found.stderr) == ("exact", 0)
    assert_allclose(found.per_row, expected, atol=1e-9)


@pytest.mark.parametrize("backend", ["numba", "torch"])
@every_model
def test_chains_agree_with_enumeration_and_depend_on_the_row_alone(name, backend, monkeypatch):
    monkeypatch.setattr(pseudo_likelihood, "_ROW_COST", 0)
    model, X, expected = case(name, 30)
    found = hm.pseudo_likelihood(model, X, backend=backend)
    assert found.kind == "estimate"
    assert abs(found.value - expected.mean()) < 4 * found.stderr < 0.15
    assert np.abs(found.per_row - expected).mean() < 0.12
    again = hm.pseudo_likelihood(model, X[7:1:-1], backend=backend)
    assert_array_equal(again.per_row, found.per_row[7:1:-1])


def test_copies_of_a_row_do_not_shrink_the_error(monkeypatch):
    monkeypatch.setattr(pseudo_likelihood, "_ROW_COST", 0)
    model, row = hm.BM.from_parameters(**parameters("rbm")), [1, 0, np.nan, 1, np.nan, 0]
    one, four = (hm.pseudo_likelihood(model, [row] * n).stderr for n in (1, 4))
    assert four == pytest.approx(one)
    assert one > 0


def test_a_row_with_an_unseen_label_is_left_out_and_counted():
    X = pd.DataFrame({"plan": ["a", "b", "c", None] * 5, "paid": ["no", "yes", None, "no"] * 5})
    model = hm.BM(hm.units_for(X))
    hm.fit(model, X, valid=X, method=hm.PseudoLikelihood(), steps=20, seed=0)
    others = hm.pseudo_likelihood(model, X[1:])
    X.loc[0, "plan"] = "student"
    with pytest.warns(hm.ReliabilityWarning, match="column 'plan'") as said:
        found = hm.pseudo_likelihood(model, X)
    assert len(said) == found.left_out == 1
    assert "1 of 20 rows left out" in str(found)
    assert found.value == pytest.approx(others.value)
    assert_allclose(found.per_row, [np.nan, *others.per_row])


@pytest.mark.parametrize("method", [hm.PseudoLikelihood(), hm.RatioMatching()], ids=repr)
def test_training_recovers_the_couplings_from_cells_missing_at_random(method):
    p, rng = parameters("spins"), np.random.default_rng(2)
    p["R"] *= 0.6
    X = Oracle(p).given().draw(100_000, rng)
    gaps = rng.random(X.shape) < np.where(X[:, :1] > 0, 0.5, 0.15)  # it goes with the first cell
    gaps[:, 0] = False

    def couplings(rows):
        model = hm.BM(hm.Spin(6))
        options = {"steps": 400, "batch_size": 1024, "learning_rate": 0.03, "l2": 0, "seed": 0}
        hm.fit(model, rows, method=method, **options)
        return np.triu(model.to_ising()[1])

    found = couplings(np.where(gaps, np.nan, X))
    assert_allclose(found, p["R"], atol=0.04)
    assert (found * p["R"]).sum() / (p["R"] ** 2).sum() == pytest.approx(1, abs=0.02)
    assert np.abs(couplings(np.where(gaps, -1, X)) - p["R"]).max() > 0.3

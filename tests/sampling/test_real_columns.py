"""Real-valued data, trained with the defaults."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import harmonium as hm
from harmonium._backends.choice import engine_for
from harmonium._sampling.base import State
from harmonium._sampling.moves.jumps import Jump


def clusters(n, columns, distance, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, columns)) + distance * (np.arange(n) % 10 < 3)[:, None]


@pytest.mark.parametrize(
    "model",
    [hm.RBM(hm.Gaussian(2), 8), hm.DBM(hm.Gaussian(2), [6, 2])],
    ids=["jumps", "tempering"],
)
def test_two_clusters_have_the_right_shares_and_spread(model):
    hm.fit(model, clusters(1000, 2, 10), seed=0)
    fresh = hm.sample(model, 1000, sampler=hm.ParallelTempering(), sweeps=300, seed=0)
    upper = fresh.mean(1) > 5
    assert upper.mean() == pytest.approx(0.3, abs=0.06)
    for rows, centre in (fresh[upper], 10), (fresh[~upper], 0):
        assert rows.mean(0) == pytest.approx(centre, abs=0.4)
        assert rows.std(0) == pytest.approx(1, abs=0.2)


def test_annealing_finds_the_smaller_cluster():
    model = hm.RBM(hm.Gaussian(10), 8)
    hm.fit(model, clusters(1000, 10, 5), steps=1000, seed=0)
    estimate = hm.log_partition(model, method="ais", seed=0)
    # To miss it would cost -log 0.7 = 0.36 nats.
    assert estimate.value == pytest.approx(hm.log_partition(model, method="exact").value, abs=0.1)


def test_jumps_reach_the_exact_distribution_from_one_cluster():
    W, b, c = np.array([[6.0, 1.0]]), np.zeros(1), np.array([-23.0, -1.5])
    model = hm.RBM.from_parameters(W=W, b=b, c=c, visible=hm.Gaussian(1), sigma=np.ones(1))
    h = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    means = b + h @ W[0]
    shares = np.exp(h @ c + means**2 / 2)
    shares /= shares.sum()

    def slots(values):
        x = torch.tensor(values, dtype=torch.float64)
        return torch.stack([x, x * x], 1)

    energy, generator = model.as_energy().to(torch.float64), torch.Generator().manual_seed(0)
    v, rows = slots([0.0] * 20_000), slots([0.0, 1.0, -1.0, 6.0])  # not the model's shares
    state = State(engine_for(energy, "torch"), [v, torch.zeros_like(v)], None)
    state.rows = rows
    for _ in range(40):
        Jump().step(state, 1, generator)
    v = state.states[0]
    test = stats.kstest(v[:, 0].numpy(), lambda x: stats.norm.cdf(x[:, None] - means) @ shares)
    assert test.pvalue > 1e-6


def test_columns_of_any_scale_train_unscaled():
    rng = np.random.default_rng(0)
    scales, shifts = np.array([1e-3, 1, 1e4]), np.array([5, -2, 3e5])
    Z = rng.normal(size=(1500, 1)) + 0.6 * rng.normal(size=(1500, 3))
    X = pd.DataFrame(Z * scales + shifts, columns=["small", "unit", "large"])
    model = hm.RBM(hm.units_for(X), 8)
    hm.fit(model, X[:1000], steps=800, seed=0)

    truth = stats.multivariate_normal(cov=1 + 0.36 * np.eye(3)).logpdf(Z[1000:]).mean()
    assert hm.log_likelihood(model, X[1000:]).value == pytest.approx(
        truth - np.log(scales).sum(), abs=0.06
    )
    fresh = hm.sample(model, 4000, sweeps=200, seed=0)
    assert ((fresh.mean() - shifts) / scales).to_numpy() == pytest.approx(0, abs=0.15)
    assert (fresh.std() / scales).to_numpy() == pytest.approx(1.36**0.5, rel=0.1)
    assert fresh.corr().loc["small", "large"] == pytest.approx(1 / 1.36, abs=0.06)


@pytest.mark.parametrize("family", [hm.RBM, hm.BM])
def test_degenerate_columns_leave_everything_finite(family):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.full(200, 2.5), rng.integers(2, size=200), np.zeros(200)])
    model = family([hm.Gaussian(1), hm.Categorical(1, 3), hm.Bernoulli(1)], 3)
    hm.fit(model, X, steps=400, seed=0)
    arrays = [x for x in model.to_parameters().values() if isinstance(x, np.ndarray)]
    assert all(np.isfinite(x).all() for x in arrays)
    usual, unseen = hm.log_likelihood(model, [[2.5, 0, 0], [2.5, 2, 1]]).per_row
    assert -100 < unseen < usual - 5
    assert hm.sample(model, 50, sweeps=20, seed=0)[:, 0] == pytest.approx(2.5, abs=0.2)


def test_a_new_value_in_a_constant_column_warns_and_changes_no_answer(tmp_path):
    x = clusters(60, 1, 4)[:, 0]
    X = pd.DataFrame({"dose": 2.5, "x": x, "high": x > 2})
    model = hm.RBM(hm.units_for(X), 4)
    hm.fit(model, X, steps=100, seed=0)
    hm.save(model, tmp_path / "model")
    network = hm.fine_tune(model, X, X["high"], epochs=2, seed=0)
    answers = (
        lambda rows: hm.infer(hm.load(tmp_path / "model"), rows)[0],
        lambda rows: hm.impute(model, rows.assign(x=np.nan), sweeps=5, seed=0)["x"],
        network.predict_proba,
    )
    for answer in answers:
        with pytest.warns(hm.ReliabilityWarning, match="'dose' was always 2.5 in training"):
            found = answer(X.assign(dose=5))
        np.testing.assert_array_equal(found, answer(X))
    assert hm.log_likelihood(model, hm.sample(model, 200, sweeps=5, seed=0)).reliable
    with pytest.warns(hm.ReliabilityWarning):
        assert not hm.log_likelihood(model, X.assign(dose=5)).reliable
    with pytest.warns(hm.ReliabilityWarning, match="leaves their rows out"):
        found = hm.log_likelihood(model, X.assign(dose=[900, 900] + [2.5] * (len(X) - 2)))
    assert (found.left_out, found.reliable) == (2, True)
    assert found.value == pytest.approx(hm.log_likelihood(model, X[2:]).value)

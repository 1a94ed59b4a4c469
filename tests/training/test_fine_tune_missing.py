"""Fine-tuned networks on rows with missing cells."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import harmonium as hm
from harmonium._io import container
from harmonium.sklearn import BoltzmannClassifier, BoltzmannRegressor
from tests.support.commands import run

families = pytest.mark.parametrize("family", [hm.DBN, hm.DBM])


def hidden(X, share):
    return np.where(np.random.default_rng(3).random(X.shape) < share, np.nan, X)


def copies(n, seed):
    """Return rows that hold one bit in 12 noisy copies and another in 4, and the first copy."""
    rng = np.random.default_rng(seed)
    bits = rng.random((n, 2)) < [0.15, 0.5]
    X = bits.repeat([12, 4], 1) ^ (rng.random((n, 16)) < 0.03)
    return X.astype(float), X[:, 0]


@cache
def tuned(family):
    model, X = family(16, [8, 4]), copies(600, 0)[0]
    hm.fit(model, X, steps=300, learning_rate=0.05, seed=0)
    X = np.random.default_rng(0).permuted(X, axis=0)  # the network can rely on no other column
    return hm.fine_tune(model, X, X[:, 0] > 0, epochs=30, seed=0)


@families
def test_the_observed_cells_tell_more_than_column_means_do(family):
    X, y = copies(1000, 1)
    G, network = hidden(X, 0.5), tuned(family)
    G[:, 0] = np.nan
    assert network.predict(G)[y].mean() > 0.75  # a seventh of them are noise
    assert network.predict(G)[~y].mean() < 0.02
    assert network.predict(np.where(np.isnan(G), X.mean(0), G))[y].mean() < 0.65


@families
def test_a_rows_answer_is_its_own(family):
    X, network = copies(40, 1)[0], tuned(family)
    G = np.vstack([X[:10], hidden(X[10:], 0.4), np.full(16, np.nan)])
    p = network.predict_proba(G)
    assert np.isfinite(p).all()
    assert_allclose(p[:10], network.predict_proba(X[:10]), atol=1e-6)
    assert_allclose(p, np.vstack([network.predict_proba(row[None]) for row in G]), atol=1e-5)
    v = torch.tensor(G).float()
    assert_allclose(network(v).softmax(1).detach(), p, atol=1e-5)
    assert_allclose(network(v[20]).softmax(0).detach(), p[20], atol=1e-5)
    assert_array_equal(v.isnan(), np.isnan(G))


def test_a_gap_enters_at_the_fixed_point_of_the_model_as_it_was_before_training():
    rng = np.random.default_rng(0)
    W, b, c = rng.normal(0, 0.7, (7, 5)), rng.normal(size=7), rng.normal(size=5)
    network = hm.DBN.from_rbms([hm.RBM.from_parameters(W=W, b=b, c=c)]).to_mlp()
    G = hidden(rng.random((20, 7)), 0.4)
    v = np.nan_to_num(G)
    for _ in range(200):
        v = np.where(np.isnan(G), expit(b + expit(c + v @ W) @ W.T), G)
    network(torch.tensor(G)).sum().backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())
    with torch.no_grad():
        for parameter in network.parameters():
            parameter *= 2
        assert_allclose(network(torch.tensor(G)), expit(2 * (c + v @ W)), atol=1e-4)


@families
def test_an_untrained_model_learns_from_rows_with_gaps_at_their_column_means(family):
    (X, y), (others, z) = copies(400, 0), copies(200, 1)
    X, others = hidden(X, 0.2), hidden(others, 0.2)
    X[:, -1] = np.nan
    network = hm.fine_tune(family(16, [8, 4]), X, y, valid=(others, z), epochs=30, seed=0)
    assert network.history.valid_error[-1] == (network.predict(others) != z).mean() < 0.05
    filled = np.where(np.isnan(others), [*np.nanmean(X[:, :-1], 0), 0.5], others)
    assert_allclose(network.predict_proba(others), network.predict_proba(filled), atol=1e-5)


@families
def test_a_file_with_no_filler_takes_missing_cells(family, tmp_path):
    hm.save(tuned(family), path := tmp_path / "network")
    header, tensors = container.read(path)
    kept = {name: x for name, x in tensors.items() if not name.startswith("filler/")}
    container.write(path, {"model": header["model"]}, kept)
    (X, y), network = copies(500, 1), hm.load(path)
    assert_array_equal(network.predict_proba(X), tuned(family).predict_proba(X))
    assert (network.predict(hidden(X, 0.3)) == y).mean() > 0.93  # the commoner class has 0.84


def table(n):
    rng = np.random.default_rng(0)
    big = rng.random(n) < 0.5
    columns = {
        "size": rng.normal(100 + 50 * big, 5),
        "plan": np.where(big, "large", rng.choice(["small", "free"], n)),
        "paid": np.where(big, "yes", "no"),
    }
    return pd.DataFrame(columns).mask(rng.random((n, 3)) < 0.2), big


@pytest.mark.parametrize("family", ["dbn", "dbm"])
@pytest.mark.parametrize("estimator", [BoltzmannClassifier, BoltzmannRegressor])
def test_the_estimators_take_a_mixed_table_with_gaps(estimator, family):
    X, y = table(300)
    options = {"family": family, "steps": 100, "epochs": 40, "random_state": 0}
    fitted = estimator([8, 4], **options).fit(X, y)
    assert fitted.score(X, y) > 0.9
    new = X[:5].assign(plan=["student", *X.plan[1:5]])
    with pytest.warns(hm.ReliabilityWarning, match="column 'plan'") as said:
        answers = fitted.predict(new)
    assert len(said) == 1
    assert_array_equal(answers, fitted.predict(new.mask(new == "student")))


def test_the_commands_take_gaps_and_pass_over_an_unseen_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table(200)
    X, y = X.dropna(how="all"), y[X.notna().any(axis=1)]
    X.assign(big=y).to_csv("rows.csv", index=False)
    X.assign(plan=["student", *X.plan.iloc[1:]]).to_csv("new.csv", index=False)
    run("train rows.csv -o rbm --ignore big --hidden 8 --steps 100 --seed 0")
    run("finetune rbm rows.csv --labels big -o network --epochs 40 --seed 0")
    assert run("predict network new.csv -o answers.csv").err.count("student") == 1
    assert (pd.read_csv("answers.csv").prediction == y).mean() > 0.95
    run("train rows.csv -o bm --ignore big --model bm --hidden 0 --steps 20 --seed 0")
    facts = json.loads(run("evaluate bm new.csv --method pseudo --json").out)
    assert (facts["rows"], facts["left_out"], facts["kind"]) == (len(X) - 1, 1, "exact")


@pytest.mark.parametrize("trained", [True, False])
@families
def test_a_saved_network_fills_gaps_as_it_did(family, trained, tmp_path):
    X, y = copies(50, 1)
    network = tuned(family) if trained else hm.fine_tune(family(16, [8, 4]), X, y, epochs=5, seed=0)
    hm.save(network, path := tmp_path / "network")
    G = hidden(X, 0.3)
    assert_array_equal(hm.load(path).predict_proba(G), network.predict_proba(G))

import inspect
import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit, log_expit
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM as Original
from sklearn.pipeline import make_pipeline

import harmonium as hm
from harmonium.sklearn import BernoulliRBM
from tests.oracles.binary import Table, all_states, assert_follows, random_model

GREY, LABELS = load_digits(return_X_y=True)
GREY = GREY / 16
BITS = (GREY > 0.5).astype(float)
STATE = ("components_", "intercept_visible_", "intercept_hidden_", "h_samples_")


def written(W, b, c, **settings):
    rbm = BernoulliRBM(len(c), **settings)
    rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_ = W.T, b, c
    return rbm


def assert_same_state(one, other):
    for name in STATE:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)


def test_the_parameters_and_defaults_are_the_originals():
    def described(kind):
        return [(p.name, p.kind, p.default) for p in inspect.signature(kind).parameters.values()]

    assert described(BernoulliRBM) == described(Original)


@pytest.mark.parametrize("verb", ["fit", "partial_fit"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
def test_shapes_dtypes_and_names_are_the_originals(verb, dtype):
    X, found = BITS[:7].astype(dtype), []
    for kind in BernoulliRBM, Original:
        getattr(rbm := kind(5, n_iter=1, random_state=0), verb)(X)
        results = [getattr(rbm, name) for name in STATE]
        for other in X, X.astype(np.float32), scipy.sparse.csr_matrix(X):
            results += [rbm.transform(other), rbm.gibbs(other)]
        results += [rbm.gibbs(X[0]), rbm.score_samples(X.astype(np.float32))]
        found.append(([(x.shape, x.dtype) for x in results], list(rbm.get_feature_names_out())))
    assert found[0] == found[1]


def test_features_are_as_good_as_the_originals():
    def accuracy(kind, seed):
        pipeline = make_pipeline(kind(64, random_state=seed), LogisticRegression(max_iter=500))
        return pipeline.fit(GREY[:600], LABELS[:600]).score(GREY[600:], LABELS[600:])

    ours, theirs = ([accuracy(kind, s) for s in range(2)] for kind in (BernoulliRBM, Original))
    assert np.mean(ours) >= np.mean(theirs) > 0.6


@pytest.mark.parametrize("rows", [200, 201, 30])
def test_a_short_last_batch_does_not_bias_the_samples(rows):
    X = np.random.default_rng(0).random((rows, 20)) < 0.3
    rbm, v = BernoulliRBM(batch_size=100, random_state=0).fit(X), np.zeros((300, 20))
    for _ in range(10):
        v = rbm.gibbs(v)
    assert v.mean() == pytest.approx(X.mean(), abs=0.025)


@pytest.mark.parametrize("rows", [200, 10])
def test_partial_fit_is_as_good_as_fit_in_pieces_of_any_size(rows):
    X = np.random.default_rng(0).permutation(BITS)
    train, test = X[:1000], X[1000:]
    whole = BernoulliRBM(10, n_iter=7, random_state=0).fit(train)
    pieces = BernoulliRBM(10, random_state=0)
    for piece in np.split(train, 1000 // rows) * 7:
        assert pieces.partial_fit(piece) is pieces
    untrained = BernoulliRBM(10, n_iter=0, random_state=0).fit(train)
    a, b, base = (hm.log_likelihood(x.to_model(), test).value for x in (whole, pieces, untrained))
    assert b == pytest.approx(a, abs=0.5)
    assert b > base + 2
    assert pieces.transform(test).std(0).min() > 0.05


def test_a_stream_goes_on_the_same_from_a_pickle():
    rbm = BernoulliRBM(8, random_state=0).partial_fit(GREY[:50])
    copy = pickle.loads(pickle.dumps(rbm))
    for piece in GREY[50:100], GREY[100:103], GREY[103:140]:
        assert_same_state(rbm.partial_fit(piece), copy.partial_fit(piece))


def test_a_stream_follows_new_settings_and_fit_starts_afresh():
    rbm = BernoulliRBM(8, n_iter=1, random_state=0).partial_fit(BITS[:50])
    before = rbm.components_
    rbm.set_params(batch_size=25, learning_rate=1e-6).partial_fit(BITS[:50])
    assert rbm.h_samples_.shape == (25, 8)
    assert 0 < np.abs(rbm.components_ - before).max() < 1e-5
    assert_same_state(rbm.fit(BITS[:50]), BernoulliRBM(**rbm.get_params()).fit(BITS[:50]))


def test_what_is_written_to_the_attributes_is_the_model():
    rbm = BernoulliRBM(6, learning_rate=1e-5, random_state=0).partial_fit(BITS[:20])
    rng = np.random.default_rng(0)
    W, c = rng.normal(size=(6, 64)), rng.normal(size=6)
    rbm.components_[:], rbm.intercept_hidden_ = W, c
    rbm.intercept_visible_ += 100
    np.testing.assert_allclose(rbm.transform(GREY), expit(GREY @ W.T + c))
    assert rbm.gibbs(BITS[:3]).all()
    rbm.partial_fit(BITS[:20])
    np.testing.assert_allclose(rbm.components_, W, atol=1e-3)
    assert rbm.intercept_visible_.min() > 90


@pytest.mark.parametrize("state", [0, 1])
def test_the_chains_go_on_from_h_samples(state):
    rbm = written(np.full((8, 1), 20.0), np.full(8, -10.0), np.array([-80.0]), random_state=0)
    rbm.h_samples_ = np.full((10, 1), state)
    assert (rbm.partial_fit(np.eye(8)).h_samples_ == state).all()


def test_gibbs_is_one_exact_sweep():
    model = random_model("rbm")
    W, b, c = (model.to_parameters()[name] for name in "Wbc")
    start, h, v = np.array([1.0, 0, 1, 1]), all_states(3), all_states(4)

    def chances(states, field):
        return np.exp(log_expit((2 * states - 1) * field).sum(-1))

    expected = chances(h, start @ W + c) @ chances(v, (h @ W.T + b)[:, None])
    rbm = written(W, b, c, random_state=0)
    first, second = (rbm.gibbs(np.tile(start, (20_000, 1))) for _ in range(2))
    assert_follows(first, expected)
    assert (first != second).any()


def test_training_approaches_a_known_distribution():
    truth = Table(random_model("rbm", scale=2.5))
    X = truth.draw(2000, np.random.default_rng(0))[0]
    rbm = BernoulliRBM(6, batch_size=50, n_iter=100, learning_rate=0.2, random_state=0).fit(X)
    assert Table(rbm.to_model()).log_likelihood(X).mean() > truth.log_likelihood(X).mean() - 0.02


@pytest.mark.parametrize(("visible", "hidden"), [(7, 5), (67, 70), (5, 1100)])
@pytest.mark.parametrize("grey", [False, True])
def test_scores_are_the_sum_that_the_original_samples(visible, hidden, grey):
    rng = np.random.default_rng(0)
    W, b, c = (rng.normal(0, 0.5, shape) for shape in [(visible, hidden), visible, hidden])
    X = rng.random((37, visible))
    X = X if grey else X.round()

    def log_weight(v):
        return v @ b + np.logaddexp(0, v @ W + c).sum(-1)

    flipped = np.where(np.eye(visible), 1 - X[:, None], X[:, None])
    expected = log_expit(log_weight(X)[:, None] - log_weight(flipped)).sum(1)
    rbm = written(W, b, c, random_state=0)
    scores = rbm.score_samples(X)
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(rbm.score_samples(X[::-1])[::-1], scores, rtol=1e-9)
    np.testing.assert_allclose(rbm.score_samples(scipy.sparse.csr_array(X[5:6])), scores[5:6])
    draws = rbm.to_sklearn().score_samples(np.tile(X[0], (3000, 1)))
    assert draws.mean() == pytest.approx(scores[0], abs=4 * draws.std() / 3000**0.5)


def test_a_fitted_original_converts_to_ours_and_back():
    X = pd.DataFrame(GREY[:100]).add_prefix("pixel")
    original = Original(9, batch_size=20, n_iter=2, random_state=3).fit(X)
    ours = BernoulliRBM.from_sklearn(original)
    back = ours.to_sklearn()
    assert type(back) is Original
    for copy in ours, back:
        assert_same_state(copy, original)
        assert copy.get_params() == original.get_params()
        assert not np.shares_memory(copy.components_, original.components_)
        np.testing.assert_array_equal(copy.transform(X), original.transform(X))
        assert list(copy.get_feature_names_out()) == list(original.get_feature_names_out())
        copy.partial_fit(X[:20])
        assert 0 < np.abs(copy.components_ - original.components_).max() < 0.1
    assert ours.to_model().columns == tuple(X.columns)
    np.testing.assert_allclose(hm.infer(ours.to_model(), X)[0], ours.transform(X))


def test_an_unfitted_original_converts_to_an_unfitted_one():
    with pytest.raises(NotFittedError):
        BernoulliRBM.from_sklearn(Original()).to_sklearn().transform(BITS)
    with pytest.raises(TypeError, match=r"must be a sklearn\.neural_network\.BernoulliRBM"):
        BernoulliRBM.from_sklearn(LogisticRegression())


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_sparse_rows_give_the_same_model_as_dense_ones(form):
    X = GREY[:60]
    fits = (
        BernoulliRBM(8, n_iter=2, random_state=0).fit(rows)
        for rows in (X, scipy.sparse.coo_array(X).asformat(form))
    )
    assert_same_state(*fits)


def test_wide_sparse_rows_stay_sparse_and_give_varied_features():
    X = scipy.sparse.random_array((1000, 20_000), density=0.001, rng=np.random.default_rng(0))
    X = (X.multiply(np.arange(1000)[:, None] % 50 > 0) > 0).astype(float).tocsr()
    tracemalloc.start()
    features = BernoulliRBM(8, n_iter=2, random_state=0).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # against 80 MB for the dense rows, even in float32
    assert len(np.unique(features.round(4), axis=0)) > 950
    assert 0.05 < features.min() < features.max() < 0.95


@pytest.mark.parametrize(("X", "seen"), [(255 * GREY, "0 to 255"), (2 * BITS - 1, "-1 to 1")])
def test_values_out_of_range_warn_and_are_used_as_they_are(X, seen):
    rbm = BernoulliRBM(80, n_iter=1, random_state=0)
    for verb in rbm.fit, rbm.partial_fit, rbm.score_samples, rbm.transform:
        with pytest.warns(hm.ReliabilityWarning, match=f"from {seen}.*MinMaxScaler"):
            result = verb(X[:50])
    np.testing.assert_array_equal(result, rbm.to_sklearn().transform(X[:50]))
    assert np.isfinite(rbm.components_).all()


@pytest.mark.parametrize("value", [5, -2])
def test_training_does_not_clip_values_out_of_range(value):
    rbm = BernoulliRBM(3, learning_rate=1e-3, random_state=0).partial_fit(np.eye(2))
    before = rbm.intercept_visible_.copy()
    with pytest.warns(hm.ReliabilityWarning, match="used as they are"):
        rbm.partial_fit(np.full((10, 2), value))
    # The bias follows the rows' mean minus that of the chains, which lies between 0 and 1.
    assert (rbm.intercept_visible_ - before) / 1e-3 == pytest.approx(value - 0.5, abs=0.6)


def test_the_kept_trainer_carries_nothing_from_one_call_to_the_next():
    rbm = BernoulliRBM(3, random_state=0).partial_fit(BITS[:10])
    for memory in rbm._trainer._optimiser.tensors().values():
        memory[:] = np.nan
    assert np.isfinite(rbm.partial_fit(BITS[:10]).components_).all()


def test_a_rate_far_too_high_warns():
    with pytest.warns(hm.ReliabilityWarning, match="Lower the learning rate from 100"):
        BernoulliRBM(learning_rate=100, n_iter=1, random_state=0).fit(BITS)


def test_verbose_reports_each_pass_and_changes_nothing(capsys):
    loud, quiet = (
        BernoulliRBM(8, n_iter=3, verbose=verbose, random_state=0).fit(GREY[:55])
        for verbose in (1, 0)
    )
    line = r"\[BernoulliRBM\] Iteration (\d), pseudo-likelihood = (-[\d.]+), time = [\d.]+s"
    passes, scores = zip(*re.findall(line, capsys.readouterr().out), strict=True)
    assert passes == ("1", "2", "3")
    assert float(scores[-1]) == pytest.approx(loud.score_samples(GREY[:55]).mean(), abs=0.006)
    assert_same_state(loud, quiet)


@pytest.mark.parametrize(
    "setting", [{"n_components": 0}, {"learning_rate": 0}, {"batch_size": 0}, {"n_iter": -1}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        BernoulliRBM(**setting).fit(BITS)


def test_attributes_that_disagree_are_named():
    rbm = BernoulliRBM(4, n_iter=0).fit(BITS)
    rbm.components_ = rbm.components_.T
    with pytest.raises(ValueError, match=r"components_ has shape \(64, 4\)"):
        rbm.partial_fit(BITS)

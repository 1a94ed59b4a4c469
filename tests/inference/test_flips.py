"""Ratio matching, pseudo-likelihood and its score, against autograd of their formulae."""

import numpy as np
import pytest
import scipy.sparse
import torch
from scipy.special import expit
from torch.profiler import ProfilerActivity, profile

import harmonium as hm
from tests.oracles.binary import Table, all_states, index, random_model

CLOSED = ["rbm", "bm", "bm-R", "bm-RW", "dbm-1", "dbn-1"]
METHODS = [hm.PseudoLikelihood(), hm.RatioMatching()]
ONE_STEP = {
    "optimizer": "sgd",
    "schedule": "constant",
    "steps": 1,
}
ONE_STEP |= {"centering": False, "l1": 0, "l2": 0}

both_methods = pytest.mark.parametrize("method", METHODS, ids=repr)


def shallow(model):
    """Return b, and whichever of c, W and R the model has, with R holding each coupling once."""
    found = model.to_parameters()
    if "rbms" in found:
        found = found["rbms"][0]
    if "weights" in found:
        found = {"W": found["weights"][0], "b": found["biases"][0], "c": found["biases"][1]}
    found = {name: found[name].astype(float) for name in "bcWR" if name in found}
    if "R" in found:
        R = found["R"]
        found |= {"b": found["b"] + R.diagonal(), "R": np.triu(R + R.T, 1)}
    return found


def log_conditionals(p, v):
    """Return log p(vᵢ | the rest), from the free energies of v and of each of its neighbours."""

    def log_weight(x):
        total = x @ p["b"]
        if "R" in p:
            total = total + ((x @ p["R"].triu(1)) * x).sum(-1)
        if "W" in p:
            total = total + torch.logaddexp(torch.zeros(()), x @ p["W"] + p["c"]).sum(-1)
        return total

    own, others = log_weight(v)[:, None], log_weight((v[:, None] - torch.eye(v.shape[1])).abs())
    return own - torch.logaddexp(own, others)


def ascent(model, X, method, weights=None):
    p = {name: torch.tensor(x, requires_grad=True) for name, x in shallow(model).items()}
    terms = log_conditionals(p, torch.tensor(X, dtype=torch.float64))
    if isinstance(method, hm.RatioMatching):
        terms = -((1 - terms.exp()) ** 2)
    weights = np.ones(len(X)) if weights is None else weights
    (terms.sum(1) @ torch.tensor(weights / weights.sum())).backward()
    return {name: x.grad.numpy() for name, x in p.items()}


def assert_steps_by(expected, model, X, tolerance, rate=0.25, **settings):
    before = shallow(model)
    hm.fit(model, X, batch_size=len(X), seed=0, learning_rate=rate, **ONE_STEP, **settings)
    after = shallow(model)
    assert max(np.abs(g).max() for g in expected.values()) > 10 * tolerance
    for name, g in expected.items():
        step = (after[name] - before[name]) / rate
        np.testing.assert_allclose(step, g, atol=tolerance, err_msg=name)


def binary(rows, width, seed=0):
    return (np.random.default_rng(seed).random((rows, width)) < 0.4).astype(float)


@both_methods
@pytest.mark.parametrize("graph", CLOSED)
def test_a_step_follows_the_weighted_gradient(graph, method, backend):
    model, X = random_model(graph, 5), binary(11, 5)
    weights = np.arange(11.0)
    settings = {"method": method, "sample_weight": weights, "backend": backend}
    tolerance = 1e-5 if backend == "numba" else 1e-12
    assert_steps_by(ascent(model, X, method, weights), model, X, tolerance, **settings)


@pytest.mark.parametrize(
    ("rows", "visible", "hidden"),
    [(1, 1, 1), (3, 2, 16), (5, 17, 17), (9, 33, 131), (45, 90, 300), (3, 270, 260)],
)
def test_gradients_past_tails_and_chunks(rows, visible, hidden, backend):
    model, X = random_model("bm-RW", visible, [hidden], scale=0.4), binary(rows, visible)
    method = hm.PseudoLikelihood()
    assert_steps_by(ascent(model, X, method), model, X, 2e-4, 0.005, method=method, backend=backend)


def extreme(largest, dtype):
    """Return an RBM with weights near ±largest, most of whose hidden units are stuck on or off.

    The biases cancel those that are on, so the gains stay moderate while their terms are huge.
    """
    rng = np.random.default_rng(0)
    W = largest * rng.uniform(0.9, 1, (6, 40)) * rng.choice([-1, 1], (6, 1))
    W[5] = rng.normal(0, 0.2, 40)
    c = rng.choice([-1, 1], 40) * 8 * largest
    c[:3] = rng.normal(size=3)
    b = rng.normal(size=6) - W[:, c > largest].sum(1)
    return hm.RBM.from_parameters(W=W.astype(dtype), b=b.astype(dtype), c=c.astype(dtype))


@pytest.mark.parametrize("largest", [5, 29, 45, 200])
def test_large_weights_and_fields_do_not_overflow(largest, backend):
    model, X, method = extreme(largest, np.float32), all_states(6), hm.PseudoLikelihood()
    p = {name: torch.tensor(x) for name, x in shallow(model).items()}
    expected = log_conditionals(p, torch.tensor(X)).sum(1)
    scores = hm.pseudo_likelihood(model, X, backend=backend).per_row
    np.testing.assert_allclose(scores, expected, atol=2e-4 * largest)
    assert_steps_by(ascent(model, X, method), model, X, 5e-3, 1.0, method=method, backend=backend)


@both_methods
def test_a_mask_keeps_its_zeros(method, backend):
    mask = np.triu(binary(8, 8), 1).astype(bool)
    mask |= mask.T
    free = random_model("bm-RW", 5).to_parameters()
    kept = {"R": mask[:5, :5], "W": mask[:5, 5:]}
    masked = {name: x * kept.get(name, 1) for name, x in free.items()}
    model, X = hm.BM.from_parameters(**masked, mask=mask), binary(11, 5)
    expected = {name: g * kept.get(name, 1) for name, g in ascent(model, X, method).items()}
    assert_steps_by(expected, model, X, 1e-5, method=method, backend=backend)


@both_methods
def test_probabilities_are_drawn(method, backend):
    model, row, states = random_model("bm-RW"), np.array([0.2, 0.7, 1, 0.5]), all_states(4)
    chances = np.where(states == 1, row, 1 - row).prod(1)
    expected = ascent(model, states, method, chances)
    X = np.tile(row, (40_000, 1))
    assert_steps_by(expected, model, X, 0.015, method=method, backend=backend)


def test_the_result_is_the_same_at_any_thread_count():
    def trained(threads):
        model = random_model("rbm", 100, [300], scale=0.3, dtype=np.float32)
        torch.set_num_threads(threads)
        try:
            hm.fit(model, binary(256, 100), method=hm.RatioMatching(), steps=3, seed=0)
        finally:
            torch.set_num_threads(1)
        return model.to_parameters()

    np.testing.assert_equal(trained(3), trained(1))


def test_a_resumed_run_draws_the_same_rows(tmp_path):
    X = np.random.default_rng(0).random((50, 6))
    settings = {"method": hm.RatioMatching(), "steps": 20, "seed": 0, "record_every": 10}
    unbroken, resumed, path = hm.RBM(6, 3), hm.RBM(6, 3), tmp_path / "run"
    hm.fit(unbroken, X, **settings)
    assert hm.fit(hm.RBM(6, 3), X, checkpoint=path, callbacks=[lambda *_: 1], **settings).steps == [
        10
    ]
    hm.fit(resumed, X, checkpoint=path, resume=True, **settings)
    np.testing.assert_equal(resumed.to_parameters(), unbroken.to_parameters())


def test_no_tensor_holds_every_flip_of_a_batch():
    model, X = hm.RBM(784, 500), binary(64, 784)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as run:
        hm.fit(model, X, method=hm.RatioMatching(), steps=1, backend="torch")
    every_flip = 4 * 64 * 784 * 500
    assert 1e6 < max(event.self_cpu_memory_usage for event in run.events()) < every_flip / 10


@both_methods
def test_each_rbm_of_a_dbn_learns(method):
    X, model = hm.bars_and_stripes(3), hm.DBN(9, [12, 8])
    hm.fit(model, X, method=method, steps=400, learning_rate=0.05, seed=0)
    lower, upper = model.rbms
    h = np.random.default_rng(0).random((50, 14, 12)) < hm.infer(lower, X)[0]
    for rbm, rows in (lower, X), (upper, h.reshape(-1, 12)):
        mean = rows.mean(0)
        independent = np.log(np.where(rows, mean, 1 - mean)).sum(1).mean()
        assert float(hm.pseudo_likelihood(rbm, rows)) > independent + 1


@pytest.fixture(scope="module")
def planted():
    """Return couplings on 30 units, and rows that a Gibbs sampler written here drew from them."""
    rng = np.random.default_rng(0)
    J = np.triu(rng.normal(0, 1, (30, 30)) * (rng.random((30, 30)) < 0.3), 1)
    J += J.T
    b, X = -J.sum(1) / 2, binary(10_000, 30)
    for unit in np.tile(np.arange(30), 60):
        X[:, unit] = rng.random(len(X)) < expit(b[unit] + X @ J[unit])
    return J, X


@pytest.mark.parametrize("method", [None, *METHODS], ids=repr)
def test_planted_couplings_come_back(planted, method):
    (J, X), model, pairs = planted, hm.BM(30), np.triu_indices(30, 1)
    hm.fit(model, X, method=method, steps=1500, seed=0)
    R = model.to_parameters()["R"]
    found = (R + R.T)[pairs]
    assert np.corrcoef(found, J[pairs])[0, 1] > 0.95
    assert np.polyfit(J[pairs], found, 1)[0] == pytest.approx(1, abs=0.1)


@both_methods
@pytest.mark.parametrize("graph", ["bm-WS", "bm-RWS", "dbm-2"])
def test_coupled_hidden_units_are_refused(graph, method):
    model = random_model(graph)
    before = model.to_parameters()
    with pytest.raises(ValueError, match=rf"{type(method).__name__}.*coupled.*hm\.PCD"):
        hm.fit(model, binary(5, 4), method=method)
    np.testing.assert_equal(model.to_parameters(), before)


@pytest.mark.parametrize(("backend", "tolerance"), [("numba", 1e-5), ("auto", 1e-12)])
@pytest.mark.parametrize("graph", CLOSED)
def test_the_score_agrees_with_enumeration(graph, backend, tolerance):
    model, X = random_model(graph), all_states(4)
    p = Table(model).visible
    others = p[index(np.abs(X[:, None] - np.eye(4)))]
    expected = np.log(p[:, None] / (p[:, None] + others)).sum(1)
    score = hm.pseudo_likelihood(model, X, backend=backend)
    np.testing.assert_allclose(score.per_row, expected, atol=tolerance)
    assert float(score) == pytest.approx(expected.mean(), abs=tolerance)
    assert score.row_stderr == pytest.approx(expected.std(ddof=1) / 4, abs=tolerance)


def test_a_rows_score_does_not_depend_on_the_others():
    model = random_model("rbm", 300, [20], scale=0.3, dtype=np.float32)
    X = binary(4000, 300)  # more than one chunk
    scores = hm.pseudo_likelihood(model, X).per_row
    np.testing.assert_array_equal(hm.pseudo_likelihood(model, X).per_row, scores)
    backwards = hm.pseudo_likelihood(model, scipy.sparse.csr_array(X[::-1])).per_row
    np.testing.assert_allclose(backwards[::-1], scores, rtol=1e-6)
    alone = hm.pseudo_likelihood(model, torch.tensor(X[-1])).per_row
    torch.testing.assert_close(alone, torch.tensor(scores[-1:]), rtol=1e-6, atol=0)


def test_the_score_says_what_it_is(backend):
    score = hm.pseudo_likelihood(hm.RBM(3, 0), all_states(3), backend=backend)
    assert isinstance(score, hm.Estimate)
    assert float(score) == pytest.approx(-3 * np.log(2))
    assert all("pseudo-log-likelihood" in text for text in (str(score), repr(score), f"{score}"))


@pytest.mark.parametrize(
    ("graph", "row", "error", "message"),
    [
        ("bm-RWS", [0, 1, 1, 0], ValueError, "coupled.*log_likelihood"),
        ("dbm-2", [0, 1, 1, 0], ValueError, "coupled.*log_likelihood"),
        ("dbn-2", [0, 1, 1, 0], TypeError, "directed.*log_likelihood"),
        ("rbm", [0, 0.5, 1, 0], ValueError, "Binarise"),
        ("rbm", [0, 1, 1], ValueError, "3 columns"),
    ],
)
def test_the_score_refuses_with_the_reason(graph, row, error, message):
    with pytest.raises(error, match=message):
        hm.pseudo_likelihood(random_model(graph), row)

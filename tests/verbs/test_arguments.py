"""What all questions to a model share: seeds, types, edge cases and bad input."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal

import harmonium as hm
from tests.oracles.binary import GRAPHS, MACHINES, Table, all_states, assert_follows, random_model

V = all_states(4)
GAP = [1, np.nan, 0, 0]


def gaps(X):
    return np.where(np.indices(X.shape).sum(0) % 3, X, np.nan)


RANDOM = {
    "gibbs": lambda m, X, **k: hm.sample(m, len(X), given=gaps(X), **k),
    "tempering": lambda m, X, **k: hm.sample(
        m, 200, sweeps=9, sampler=hm.ParallelTempering(4), **k
    ),
    "impute": lambda m, X, **k: hm.impute(m, gaps(X), output="draws", draws=2, sweeps=9, **k),
    "ais": lambda m, X, **k: hm.log_likelihood(m, X[:8], temperatures=60, **k).per_row,
    "raise": lambda m, X, **k: (
        hm.log_likelihood(m, X[:8], method="raise", temperatures=60, **k).value
    ),
    "statistics": lambda m, X, **k: hm.statistics(m, n=300, sweeps=30, **k).pairs[0, 1],
}


@pytest.mark.parametrize("question", RANDOM)
def test_the_seed_decides_the_answer_at_any_number_of_threads(question):
    model = random_model("dbm-2", 70, (90, 40), scale=0.05, dtype=np.float32)
    X = np.random.default_rng(0).integers(2, size=(200, 70))
    state, answers = torch.get_rng_state(), []
    try:
        for threads, seed in (1, 1), (3, 1), (1, 1 + 2**32):
            torch.set_num_threads(threads)
            answers.append(RANDOM[question](model, X, seed=seed))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)
    assert_array_equal(answers[0], answers[1])
    assert not np.array_equal(answers[0], answers[2])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("graph", ["bm-RWS", "dbn-2"])
def test_only_a_seed_makes_draws_repeat(graph, backend):
    model, options = random_model(graph), {"sweeps": 3, "backend": backend}
    a, b, c, d = (hm.sample(model, 100, seed=seed, **options) for seed in (5, 5, None, None))
    assert_array_equal(a, b)
    assert not np.array_equal(c, d)


def answers(model, X):
    options = {"sweeps": 2, "seed": 0}
    return [
        model.conditional_mean(1, [X, None]),
        model.free_energy(X),
        hm.sample(model, len(V), given=X, **options),
        hm.sample(model, len(V), start=X, **options),
        *next(hm.trajectory(model, len(V), start=X, **options)),
        hm.impute(model, X),
        *hm.infer(model, X),
        hm.mean_field(model, X).bounds,
        hm.log_likelihood(model, X).per_row,
        hm.statistics(model, X).pairs[0, 1],
    ]


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (lambda X: torch.tensor(X, requires_grad=True), torch.Tensor),
        (lambda X: torch.tensor(X, dtype=torch.bool), torch.Tensor),
        (lambda X: np.asfortranarray(X, np.uint8), np.ndarray),
        (scipy.sparse.csr_array, np.ndarray),
        (np.ndarray.tolist, np.ndarray),
    ],
)
def test_tensors_give_tensors_and_all_else_gives_arrays(convert, kind):
    model = random_model("rbm")
    for found, expected in zip(answers(model, convert(V)), answers(model, V), strict=True):
        assert isinstance(found, kind)
        assert_array_equal(found, expected)


def test_a_model_whose_parameters_require_gradients_answers_alike():
    tracked = random_model("rbm").requires_grad_()
    for found, expected in zip(answers(tracked, V), answers(random_model("rbm"), V), strict=True):
        assert_array_equal(found, expected)


def test_named_columns_are_matched_by_name():
    model = random_model("rbm")
    model.columns = tuple("abcd")
    frame = pd.DataFrame(V, columns=list("abcd"))
    backwards = frame[list("dcba")]
    assert_allclose(hm.log_likelihood(model, backwards).per_row, Table(model).log_likelihood(V))
    pd.testing.assert_frame_equal(hm.sample(model, 16, given=backwards), frame.astype(int))


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_row_gets_the_same_answer_alone_or_in_another_order(graph):
    model, order = random_model(graph, scale=3, dtype=np.float32), np.arange(16) * 7 % 16

    def table(X):
        return np.column_stack([hm.log_likelihood(model, X).per_row, *hm.infer(model, X)])

    assert_allclose(table(V[order]), table(V)[order], rtol=1e-12)
    assert_allclose(np.vstack([table(row) for row in V[:4]]), table(V)[:4], rtol=1e-12)
    assert math.isnan(hm.log_likelihood(model, V[0]).row_stderr)


@pytest.mark.parametrize("sampler", [None, hm.ParallelTempering()], ids=["gibbs", "tempering"])
@pytest.mark.parametrize("graph", MACHINES)
def test_every_unit_clamped(graph, sampler, backend):
    found = hm.sample(random_model(graph), 16, given=V, sampler=sampler, seed=0, backend=backend)
    assert_array_equal(found, V)


@pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2"])
def test_a_fitted_model_starts_from_its_rows_and_still_follows_its_parameters(graph):
    model, X = random_model(graph), np.tile([[1, 0, 1, 0], [1, 0, 0, 1]], (20, 1))
    hm.fit(model, X, steps=5, seed=0)
    table = Table(model)
    assert_allclose(hm.sample(model, 4000, sweeps=0, seed=0).mean(0), X.mean(0), atol=0.05)
    for sampler in None, hm.ParallelTempering(3):
        assert_follows(hm.sample(model, 2000, sampler=sampler, seed=0), table.visible)
    found = hm.log_partition(model, method="ais", seed=0)
    assert found.value == pytest.approx(table.log_z, abs=4.5 * found.stderr)


def test_an_rbm_without_hidden_units(backend):
    model = hm.RBM.from_parameters(W=np.zeros((4, 0)), b=[-1, 0, 1, 2.0], c=[])
    table, options = Table(model), {"seed": 0, "backend": backend}
    for sampler in None, hm.ParallelTempering():
        assert_follows(hm.sample(model, 2000, sampler=sampler, **options), table.visible)
    assert hm.infer(model, V)[0].shape == (16, 0)
    assert_allclose(hm.log_likelihood(model, V).per_row, table.log_likelihood(V))
    found = hm.log_partition(model, method="ais", temperatures=20, **options)
    assert found.value == pytest.approx(table.log_z, abs=4.5 * found.stderr)


def test_huge_weights_give_finite_and_right_answers(backend):
    model = hm.RBM.from_parameters(W=[[1e3], [-1e3]], b=[-300, 200], c=[0]).float()
    table, options = Table(model), {"seed": 0, "backend": backend}
    assert_allclose(hm.log_likelihood(model, V[:4, 2:]).per_row, table.log_likelihood(V[:4, 2:]))
    assert_array_equal(hm.sample(model, 9, start=[1, 0], sweeps=3, **options), [[1, 0]] * 9)
    found = hm.log_partition(model, method="ais", base=[1, 0], temperatures=1000, **options)
    assert found.value == pytest.approx(table.log_z, abs=4.5 * found.stderr + 1e-3)


ROW_TAKERS = {
    "likelihood": hm.log_likelihood,
    "infer": hm.infer,
    "mean field": hm.mean_field,
    "impute": hm.impute,
    "statistics": hm.statistics,
    "given": lambda model, X: hm.sample(model, 1, given=X),
    "start": lambda model, X: hm.trajectory(model, 1, sweeps=1, start=X),
    "base": lambda model, X: hm.log_partition(model, base=X),
}


@pytest.mark.parametrize("question", ROW_TAKERS)
def test_bad_rows_are_refused_with_the_cause(question):
    for X, message in [
        (np.zeros((1, 5)), "5 columns, but the model has 4"),
        (np.zeros((0, 4)), "no rows"),
        ([[0, 255, 0, 0]], "from 0 to 255.*divide by 255"),
        ([[-1, 1, 1, 1]], "±1"),
        ([[0, np.inf, 0, 0]], "infinite value in row 1, column 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            ROW_TAKERS[question](random_model("rbm"), X)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: hm.sample(m, 0), ValueError, "n must be at least 1"),
        (lambda m: hm.sample(m, 2.5), TypeError, "n must be a whole number"),
        (lambda m: hm.sample(m, 10**13), MemoryError, "Draw fewer"),
        (lambda m: hm.sample(m, 2, sweeps=-1), ValueError, "sweeps"),
        (lambda m: hm.sample(m, 2, seed=-1), ValueError, "seed"),
        (lambda m: hm.sample(m, 2, sampler="gibbs"), TypeError, r"hm.Gibbs\(\)"),
        (lambda m: hm.sample(m, 2, sampler=hm.ParallelTempering(10**11)), MemoryError, "temperat"),
        (lambda m: hm.sample(m, 2, backend="jax"), ValueError, "backend must be one of"),
        (lambda m: hm.sample(m, 2, given=V), ValueError, "given has 16 rows, but n is 2"),
        (lambda m: hm.sample(m, 2, given=[0.5] * 4), ValueError, "given.*cannot take"),
        (lambda m: hm.sample(m, 2, start=GAP), ValueError, "start has a missing value"),
        (lambda m: hm.sample("model.hm", 2), TypeError, "hm.load"),
        (lambda m: hm.trajectory(m, 2, sweeps=2, every=0), ValueError, "every"),
        (lambda m: hm.trajectory(m, 10**12, sweeps=2), MemoryError, "chains"),
        (lambda m: hm.ParallelTempering(1), ValueError, "temperatures must be at least 2"),
        (lambda m: hm.log_likelihood(m, [0.5] * 4), ValueError, "Binarise"),
        (lambda m: m.free_energy(GAP), ValueError, "missing value"),
        (lambda m: hm.log_likelihood(m, V, method="importance"), ValueError, "method"),
        (lambda m: hm.log_partition(m, method="bound"), ValueError, "'exact', 'ais'"),
        (lambda m: hm.log_partition(m, chains=1), ValueError, "chains"),
        (lambda m: hm.log_partition(m, chains=10**12), MemoryError, "chains"),
        (lambda m: hm.log_partition(m, precision=0), ValueError, "precision"),
        (lambda m: hm.log_partition(m, precision=1, temperatures=9), ValueError, "not both"),
        (lambda m: hm.log_partition(hm.RBM(784, 500), method="exact"), ValueError, r"2\^500"),
        (lambda m: hm.log_likelihood(hm.BM(4, 60), V, method="exact"), ValueError, "'ais'"),
        (lambda m: hm.impute(m, GAP, output="mean"), ValueError, "output"),
        (lambda m: hm.impute(m, GAP, output="draws", draws=0), ValueError, "draws"),
        (lambda m: hm.impute(m, V, sampler="gibbs"), TypeError, "sampler"),
        (lambda m: hm.impute(m, V, backend="jax"), ValueError, "backend"),
        (lambda m: hm.mean_field(m, V, damping=1), ValueError, "damping"),
        (lambda m: hm.mean_field(m, V, start=[]), ValueError, "start must list 1"),
        (lambda m: hm.mean_field(m, V, start=0.5), TypeError, "start must list"),
        (lambda m: hm.mean_field(m, V, start=[np.ones((2, 3))]), ValueError, r"start\[0\]"),
        (lambda m: hm.statistics(m, V, posterior="exact"), ValueError, "posterior"),
        (lambda m: hm.statistics(m, V, n=0), ValueError, "n must be"),
        (lambda m: hm.statistics(m, V, sampler=hm.ParallelTempering()), ValueError, "sampler"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(random_model("rbm"))


@pytest.mark.parametrize("question", [hm.impute, hm.log_likelihood, lambda m, _: hm.sample(m, 1)])
def test_parameters_that_have_become_nan_are_refused(question):
    model = random_model("rbm")
    next(model.parameters())[0] = torch.nan
    with pytest.raises(ValueError, match="NaN or infinite parameters"):
        question(model, V)

"""A DBN's upward pass, likelihoods and refusals."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import harmonium as hm
from tests.oracles.binary import DBNS, Table, all_states, random_model

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
V = all_states(4)


def variational_bound(table):
    """Return Σₕ q(h | v) log(p(v, h) / q(h | v)) for every v, with the top layer summed out."""
    below_top, log_q = table.layers[:-1], 0
    for rbm, x, h in zip(table.parameters["rbms"], below_top, below_top[1:], strict=False):
        field = rbm["c"] + x @ rbm["W"]
        log_q = log_q + (h * field - np.logaddexp(0, field)).sum(1)
    shape = 2 ** table.sizes[0], -1, 2 ** table.sizes[-1]
    log_q, log_p = log_q.reshape(shape)[..., 0], np.log(table.joint.reshape(shape).sum(2))
    return (np.exp(log_q) * (log_p - log_q)).sum(1)


@DTYPES
@pytest.mark.parametrize("graph", DBNS)
def test_exact_likelihood(graph, dtype):
    model = random_model(graph, dtype=dtype)
    for method in "auto", "exact":
        found = hm.log_likelihood(model, V, method=method)
        assert (found.kind, found.stderr) == ("exact", 0)
        assert_allclose(found.per_row, Table(model).log_likelihood(V), atol=1e-10)


def test_exact_likelihood_over_several_chunks():
    model, X = random_model("dbn-2", 4, (11, 2), scale=0.5), np.tile(V, (70, 1))
    assert_allclose(hm.log_likelihood(model, X).per_row, Table(model).log_likelihood(X))


@DTYPES
@pytest.mark.parametrize("graph", DBNS[1:])
def test_the_bound_and_the_tighter_importance_estimate(graph, dtype):
    model = random_model(graph, scale=1, dtype=dtype)
    table = Table(model)
    bound = hm.log_likelihood(model, V, method="bound", seed=0)
    tight = hm.log_likelihood(model, V, method="importance", seed=0)
    assert bound.kind == tight.kind == "estimated bound"
    assert max(bound.stderr, tight.stderr) < 0.02
    assert bound.value == pytest.approx(variational_bound(table).mean(), abs=4.5 * bound.stderr)
    assert tight.value == pytest.approx(table.log_likelihood(V).mean(), abs=4.5 * tight.stderr)
    assert tight.value > bound.value + 10 * bound.stderr
    assert_allclose(bound.per_row, variational_bound(table), atol=0.2)


@pytest.mark.parametrize("method", ["bound", "importance"])
def test_the_error_of_one_row_matches_the_scatter_of_repeated_runs(method):
    model = random_model("dbn-2", scale=1)
    runs = [hm.log_likelihood(model, V[5], method=method, seed=seed) for seed in range(60)]
    ratios = np.array([run.stderr for run in runs]) / np.std([run.value for run in runs])
    assert ratios.min() > 0.5
    assert 0.7 < np.median(ratios) < 1.5


def test_ais_in_the_top_rbm(backend):
    model = random_model("dbn-3", scale=1)
    found = hm.log_likelihood(model, V, method="ais", temperatures=50, seed=0, backend=backend)
    assert found.ess > 64
    assert found.value == pytest.approx(
        Table(model).log_likelihood(V).mean(), abs=4.5 * found.stderr
    )


def test_a_large_dbn_gets_the_bound():
    found = hm.log_likelihood(hm.DBN(30, [40, 50]), np.eye(30), seed=0)
    assert found.kind == "estimated bound"
    assert found.value == pytest.approx(-30 * math.log(2), abs=4.5 * found.stderr + 1e-4)


@pytest.mark.parametrize("graph", DBNS)
def test_infer_is_the_upward_pass(graph):
    model, x = random_model(graph), V
    for rbm, mean in zip(model.to_parameters()["rbms"], hm.infer(model, V), strict=True):
        x = expit(rbm["c"] + x @ rbm["W"])
        assert_allclose(mean, x)


@pytest.mark.parametrize("graph", ["dbn-1", "dbm-1"])
def test_a_deep_model_with_one_hidden_layer_is_the_rbm(graph, backend):
    def answers(model):
        options, gaps = {"seed": 0, "backend": backend}, [[1, np.nan, np.nan, 0]]
        return [
            hm.sample(model, 50, given=gaps, **options),
            hm.impute(model, gaps, output="probability", sweeps=5, **options),
            hm.infer(model, V)[0],
            hm.log_partition(model).value,
            *(
                hm.log_likelihood(model, V, method=method, temperatures=20, **options).per_row
                for method in ("exact", "ais", "raise", "bound")
            ),
        ]

    for deep, shallow in zip(
        answers(random_model(graph)), answers(random_model("rbm")), strict=True
    ):
        assert_array_equal(deep, shallow)


@pytest.mark.parametrize(
    "question",
    [
        lambda dbn: hm.sample(dbn, 1, given=[1, np.nan, 0, 0]),
        lambda dbn: hm.trajectory(dbn, 1, sweeps=1, given=[1, np.nan, 0, 0]),
        lambda dbn: hm.impute(dbn, [1, np.nan, 0, 0]),
        lambda dbn: hm.log_partition(dbn),
        lambda dbn: hm.log_likelihood(dbn, V, method="raise"),
        lambda dbn: hm.mean_field(dbn, V),
        lambda dbn: hm.statistics(dbn, V),
        lambda dbn: dbn.free_energy(V),
    ],
)
def test_what_a_dbn_cannot_do_is_refused_with_the_reason(question):
    with pytest.raises(TypeError, match="directed"):
        question(random_model("dbn-2"))


@pytest.mark.parametrize("hidden", [[40, 2], [2, 40, 2], [29, 20_000]])
def test_an_exact_sum_that_is_too_large_is_refused(hidden):
    with pytest.raises(ValueError, match=r"too many states.*'importance'"):
        hm.log_likelihood(hm.DBN(4, hidden), V[0], method="exact")

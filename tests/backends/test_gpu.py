"""The public verbs on a model that was moved to a GPU, with and without the kernels."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import harmonium as hm
from tests.oracles.binary import Table, all_states, assert_follows, random_model
from tests.oracles.mixed import case, visible_draws
from tests.support.runs import MODELS, assert_equal_models, clusters, independent_score

pytestmark = pytest.mark.gpu
GRAPHS = pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2", "dbn-2"])


@pytest.fixture(params=["torch", "triton"])
def backend(request):
    if request.param == "triton":
        request.getfixturevalue("triton")
    return request.param


@GRAPHS
def test_samples_follow_the_model(graph, backend):
    table = Table(model := random_model(graph, dtype=np.float32))
    assert_follows(hm.sample(model.cuda(), 20_000, seed=0, backend=backend), table.visible)


@pytest.mark.parametrize("sampler", [hm.Gibbs, hm.ParallelTempering])
def test_conditional_samples_follow_their_clamp(sampler, backend):
    table, given = Table(model := random_model("dbm-2")), np.array([1, np.nan, np.nan, 0])
    v = hm.sample(model.cuda(), 5000, given=given, sampler=sampler(), seed=0, backend=backend)
    assert_follows(v, table.marginal(table.given(given)))


@pytest.mark.parametrize("name", ["bm-R categorical", "rbm categorical spin", "rbm mixed mixed"])
def test_other_kinds_of_unit(name, backend):
    model, oracle = case(name, scale=0.6)
    oracle.given().assert_drawn(hm.sample(model.cuda(), 10_000, seed=0, backend=backend))
    V = visible_draws(oracle, 5)
    found = hm.log_likelihood(model, V, method="ais", temperatures=300, seed=0, backend=backend)
    assert abs(found.value - oracle.log_likelihood(V).mean()) < 5 * found.stderr + 1e-3


@pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2"])
def test_ais_agrees_with_enumeration(graph, backend):
    table = Table(model := random_model(graph, dtype=np.float32))
    settings = {"temperatures": 1000, "chains": 2000, "seed": 0, "backend": backend}
    found = hm.log_partition(model.cuda(), method="ais", **settings)
    assert found.stderr < 0.01
    assert abs(found.value - table.log_z) < 5 * found.stderr


def test_ais_past_two_to_the_32_draws(backend):
    """Many copies of a small RBM side by side have a known log Z."""
    small, copies = random_model("rbm", scale=0.7, dtype=np.float32), 170
    W, b, c = (small.to_parameters()[name] for name in "Wbc")
    W = np.kron(np.eye(copies, dtype=np.float32), W)
    model = hm.RBM.from_parameters(W=W, b=np.tile(b, copies), c=np.tile(c, copies)).cuda()
    found = hm.log_partition(model, temperatures=4000, chains=1100, seed=0, backend=backend)
    assert found.stderr < 0.02
    assert abs(found.value - copies * Table(small).log_z) < 5 * found.stderr


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_learns_and_moves_to_the_cpu(kind, backend, tmp_path):
    X, model = clusters(), MODELS[kind]().cuda()
    hm.fit(model, X, steps=600, seed=0, backend=backend)
    assert next(model.parameters()).is_cuda
    hm.save(model, tmp_path / "model")
    assert_equal_models(hm.load(tmp_path / "model"), model.cpu())
    assert Table(model).log_likelihood(X).mean() > independent_score(X) + 1


def test_a_seed_fixes_a_run(backend):
    models = [hm.RBM(8, 5).cuda() for _ in range(2)]
    for model in models:
        hm.fit(model, clusters(), steps=20, seed=0, backend=backend)
    assert_equal_models(*models)


def test_tensors_come_back_on_their_device():
    table, V = Table(model := random_model("rbm")), all_states(4)
    [h] = hm.infer(model.cuda(), torch.from_numpy(V).cuda())
    assert h.is_cuda
    assert_allclose(h.cpu(), table.means(V)[1], atol=1e-9)


def test_imputed_cells_are_the_likeliest(backend):
    table, row = Table(model := random_model("bm-RWS")), np.array([[1, np.nan, np.nan, 0]])
    means = table.means(row)[0]
    assert abs(means - 0.5).min() > 0.1
    assert_allclose(hm.impute(model.cuda(), row, seed=0, backend=backend), means.round())

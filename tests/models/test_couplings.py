"""Sparse couplings give what dense ones do, at a cost that goes by the edges."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import harmonium as hm
from harmonium import plot
from tests.oracles.mixed import oracle_of, random_parameters, visible_draws, with_gaps
from tests.support.runs import assert_equal_models

GRAPH = np.array([[0, 1, 1, 0, 1], [0, 0, 1, 0, 0], [0, 0, 0, 0, 0], [0] * 5, [0, 1, 0, 0, 0]])
LAYERS = {
    "bits": [hm.Bernoulli(5)],
    "spins under bits": [hm.Spin(5), hm.Bernoulli(2)],
    "mixed": [[hm.Spin(2), hm.Binomial(2, 2), hm.Bernoulli(1)]],
}
layers = pytest.mark.parametrize("layers", LAYERS.values(), ids=LAYERS)


@pytest.fixture(autouse=True)
def _small_graphs_stay_sparse_too(monkeypatch):
    monkeypatch.setattr("harmonium._models.bm.MOST_DENSE", 0)


def case(layers):
    """Return a sparse model in which one unit has no edge, the same one dense, and their oracle."""
    parameters = random_parameters("bm-RW" if len(layers) > 1 else "bm-R", layers)
    parameters["R"] *= GRAPH
    sparse = hm.BM.from_parameters(**parameters | {"R": scipy.sparse.csr_array(parameters["R"])})
    return sparse, hm.BM.from_parameters(**parameters, mask=GRAPH), oracle_of(parameters)


def dense_parameters(model):
    return (found := model.to_parameters()) | {"R": found["R"].toarray()}


@layers
def test_scores_agree_with_enumeration(layers):
    model, dense, oracle = case(layers)
    V = with_gaps(visible_draws(oracle, 12))
    assert_allclose(hm.log_likelihood(model, V).per_row, oracle.log_likelihood(V), atol=1e-9)
    assert hm.log_partition(model).value == pytest.approx(oracle.given().log_sum)
    assert_allclose(*(hm.pseudo_likelihood(each, V).per_row for each in (model, dense)))
    found = hm.log_partition(model, method="ais", temperatures=4, chains=10_000, seed=0)
    assert found.value == pytest.approx(oracle.given().log_sum, abs=min(0.1, 4.5 * found.stderr))


@pytest.mark.parametrize("sampler", [hm.Gibbs(), hm.ParallelTempering(3)], ids=repr)
@layers
def test_samples_follow_the_model(layers, sampler):
    model, _, oracle = case(layers)
    for given in np.full(5, np.nan), np.array([np.nan, 1, np.nan, np.nan, np.nan]):
        drawn = hm.sample(model, 4000, given=given, sweeps=30, sampler=sampler, seed=0)
        oracle.given(given).assert_drawn(drawn)


def test_a_sweep_redraws_colour_after_colour():
    model, _, oracle = case(LAYERS["bits"])
    before, after = map(np.hstack, hm.trajectory(model, 6000, sweeps=2, seed=0))
    free = np.ones(before.shape, bool)
    assert oracle.sweep_p_value(before, after, [0, 3, 1, 2, 4], free) > 1e-6
    assert oracle.sweep_p_value(before, before, [0, 3, 1, 2, 4], free) < 1e-6


@pytest.mark.parametrize("method", [hm.PseudoLikelihood(), hm.PCD(2, 256)], ids=repr)
@layers
def test_training_follows_that_of_the_masked_dense_model(layers, method):
    model, dense, _ = case(layers)
    X = visible_draws(oracle_of(random_parameters("bm-R", layers[:1], seed=1)), 256)
    for each in model, dense:
        hm.fit(each, X, method=method, steps=200, seed=0, backend="torch")
    if method == hm.PseudoLikelihood():
        assert_allclose(dense_parameters(model)["R"], dense.to_parameters()["R"], atol=1e-6)
    assert_allclose(*(hm.log_likelihood(each, X).value for each in (model, dense)), atol=0.03)


def test_files_parameters_and_checkpoints_keep_the_graph(tmp_path):
    X, new = hm.parity(5), lambda graph: hm.BM(5, mask=scipy.sparse.coo_array(graph))
    assert hm.BM.from_parameters(**new(GRAPH).to_parameters()).to_parameters()["R"].nnz == 10
    settings = {"method": hm.PCD(1, 8), "schedule": "constant", "seed": 0}
    hm.fit(unbroken := new(GRAPH), X, steps=8, **settings)
    settings |= {"checkpoint": tmp_path / "run", "resume": True}
    for steps in 4, 8:
        hm.fit(new(GRAPH), X, steps=steps, **settings)
    assert_equal_models(loaded := hm.load(tmp_path / "run"), unbroken)
    assert (dense_parameters(loaded)["R"] != 0).tolist() == (GRAPH + GRAPH.T != 0).tolist()
    with pytest.raises(ValueError, match="the mask differs"):
        hm.fit(new(GRAPH[::-1, ::-1]), X, **settings)
    with pytest.raises(ValueError, match=r"R\[0, 3\] is not zero"):
        hm.BM.from_parameters(R=np.eye(5, k=3), b=np.zeros(5), mask=scipy.sparse.csr_array(GRAPH))
    assert plot.couplings(loaded).images


def test_a_lattice_keeps_each_edge_once(tmp_path):
    line, eye = scipy.sparse.eye_array(100, k=1), scipy.sparse.eye_array(100)
    J = 0.2 * (scipy.sparse.kron(line, eye) + scipy.sparse.kron(eye, line))
    model = hm.BM.from_ising(0, J)
    assert sum(values.numel() for values in model.parameters()) == 10_000 + 19_800
    hm.save(model, tmp_path / "lattice")
    assert (tmp_path / "lattice").stat().st_size < 1e6
    assert abs(hm.load(tmp_path / "lattice").to_ising()[1] - J - J.T).max() < 1e-12
    s = hm.sample(model, 8, sweeps=30, seed=0).reshape(8, 100, 100)
    # The series in t = tanh J for the correlation of neighbours begins t + 2t³ + 4t⁵.
    t = np.tanh(0.2)
    assert (s[:, 1:] * s[:, :-1]).mean() == pytest.approx(t + 2 * t**3 + 4 * t**5, abs=0.015)

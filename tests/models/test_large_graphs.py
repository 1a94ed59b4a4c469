"""Graphs above the size at which a model keeps them sparse, as users bring them."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import harmonium as hm
from harmonium import plot
from harmonium._models.base import unpacked
from harmonium._report.figures import Gallery
from tests.support.commands import run

N = 1030
CHAIN = sp.eye_array(N, k=1, format="csr")
BITS = np.random.default_rng(0).integers(0, 2, (6, N))
SPINS = 2 * BITS - 1


def quadratic(R, X):
    return ((X @ R) * X).sum(1)


@pytest.mark.parametrize(("dtype", "value"), [(bool, 1), (np.int8, 100), (np.uint8, 200)])
def test_narrow_couplings_do_not_overflow(dtype, value):
    A = (value * (CHAIN + CHAIN.T)).astype(dtype)
    for R in A, A.toarray():
        model = hm.BM.from_parameters(R=R, b=np.zeros(N), mask=CHAIN)
        assert model.energy(np.ones(N)) == -2 * value * (N - 1)
    assert hm.BM.from_ising(0, A).energy(np.ones(N)) == -value * (N - 1)


def test_a_state_dict_carries_the_graph():
    order = np.random.default_rng(1).permutation(N)
    rewired = sp.triu((CHAIN + CHAIN.T)[order][:, order])
    a, b = hm.BM.from_ising(0, CHAIN), hm.BM.from_ising(0, rewired)
    before = copy.deepcopy(b)
    b.load_state_dict(a.state_dict())
    assert_allclose(b.energy(SPINS), -quadratic(CHAIN, SPINS))
    assert_allclose(before.energy(SPINS), -quadratic(rewired, SPINS))
    with pytest.raises(RuntimeError, match="size mismatch"):
        b.load_state_dict(hm.BM.from_ising(0, sp.eye_array(N, k=2)).state_dict())


@pytest.mark.parametrize("mask", [CHAIN, None], ids=["mask", "no mask"])
@pytest.mark.parametrize(("units", "X"), [(hm.Bernoulli(N), BITS), (hm.Spin(N), SPINS)])
def test_the_diagonal_counts_as_in_the_formula(units, X, mask, tmp_path):
    R = CHAIN + sp.diags_array(np.linspace(0, 2, N))
    model = hm.BM.from_parameters(R=R, b=np.zeros(N), mask=mask, visible=units)
    hm.save(model, tmp_path / "m")
    for each in model, hm.load(tmp_path / "m"), hm.BM.from_parameters(**model.to_parameters()):
        assert each.graphs
        assert_allclose(each.energy(X), -quadratic(R, X))
    before = hm.pseudo_likelihood(model, X).value
    hm.fit(model, X, method=hm.PseudoLikelihood(), steps=1, learning_rate=1e-9, seed=0)
    assert hm.pseudo_likelihood(model, X).value == pytest.approx(before)


def test_a_file_needs_no_diagonal():
    model = hm.BM.from_ising(0, CHAIN)
    tensors = {name: x for name, x in model.tensors().items() if name != "diagonal/0_0"}
    assert_allclose(unpacked(model.description(), tensors).energy(SPINS), -quadratic(CHAIN, SPINS))


def test_what_the_dense_form_refuses_is_refused():
    with pytest.raises(ValueError, match="only True and False"):
        hm.BM(N, mask=CHAIN / 2)
    with pytest.raises(ValueError, match="joins a unit to itself"):
        hm.BM.from_parameters(R=sp.eye_array(N), b=np.zeros(N), visible=hm.Binomial(N, 2))


def test_a_graph_over_hidden_units_is_named_as_the_cause():
    with pytest.raises(MemoryError, match="sparse only among the visible units"):
        hm.BM(10**6, 2, mask=sp.eye_array(10**6 + 2, k=1))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def long_chain():
    """Couplings whose full matrix would take 320 GB: weak, but for a triangle."""
    J = sp.lil_array(0.01 * sp.eye_array(200_000, k=1))
    J[5, 6], J[6, 150_000], J[5, 150_000] = 1, -2, 0.5
    return hm.BM.from_ising(0, J)


@pytest.mark.usefixtures("folder")
def test_statistics_lie_on_the_edges():
    model, kept = hm.BM.from_ising(0, CHAIN / 2), (CHAIN + CHAIN.T).toarray() + np.eye(N)
    expected = SPINS.T @ SPINS / len(SPINS)
    assert_allclose(hm.statistics(model, SPINS).pairs[0, 0].toarray(), expected * kept)
    free = hm.statistics(model, n=64, sweeps=20, seed=0).pairs[0, 0]
    assert free.diagonal(1).mean() == pytest.approx(np.tanh(0.5), abs=0.02)
    hm.save(model, "m")
    np.save("X.npy", SPINS)
    run("statistics m X.npy -o s.npz")
    with np.load("s.npz") as found:
        assert len(found["pairs_0_0"]) == kept.sum()
        assert_allclose(found["pairs_0_0"], expected[tuple(found["edges_0_0"])])


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("how", ["J.csv --edges", "J.npz --fields h.csv", "J.mtx --fields h.csv"])
def test_an_export_comes_back_sparse(how):
    h, J = np.linspace(-1, 1, N), sp.diags_array(np.linspace(1, 2, N - 1), offsets=1)
    hm.save(hm.BM.from_ising(h, J), "m")
    run(f"ising export m -o {how}")
    assert "1,029 couplings" in run(f"ising import {how} -o copy").out
    fields, couplings = hm.load("copy").to_ising()
    assert_allclose(fields, h)
    assert_allclose(couplings.toarray(), (J + J.T).toarray())


@pytest.mark.usefixtures("folder")
def test_a_square_table_beyond_memory_is_refused(long_chain):
    for names in None, [f"s{i}" for i in range(200_000)]:
        long_chain.columns = names
        for path in "J.csv", "J.npy":
            with pytest.raises(MemoryError, match=f"Writing {path} needs about 320"):
                hm.write_ising(long_chain, path, fields="h.csv")


def test_plots_go_by_the_edges(long_chain):
    ax = plot.graph(long_chain, n=3, ax=Figure().subplots())
    assert (len(ax.patches), [text.get_text() for text in ax.texts]) == (3, ["6", "7", "150001"])
    assert len(plot.graph(hm.BM(N, mask=CHAIN), ax=Figure().subplots()).patches) == 11
    cells = plot.couplings(long_chain, ax=Figure().subplots()).images[0].get_array()
    far = 150_000 // 196
    assert cells[[0, 0, far, 9, 9], [0, far, 0, 9, 99]].tolist() == [1, -2, -2, 0.01, 0]


@pytest.mark.usefixtures("folder")
def test_a_sparse_file_is_a_sparse_mask():
    sp.save_npz("mask.npz", CHAIN)
    np.save("X.npy", np.vstack([BITS, 1 - BITS]))
    run("train X.npy --model bm --mask mask.npz --steps 2 -o m")
    assert hm.load("m").to_parameters()["R"].nnz == 2 * (N - 1)


def test_a_report_needs_no_full_matrix(monkeypatch):
    monkeypatch.delattr("harmonium._models.couplings.sparse.Sparse.dense")
    model = hm.BM.from_ising(0, CHAIN / 10)
    pictures = Gallery(model, model.schema, SPINS, SPINS, None).parameters()
    assert [each.title for each in pictures] == ["Couplings", "BM 1030 (12 units shown)"]

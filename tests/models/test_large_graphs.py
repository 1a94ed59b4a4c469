"""Graphs above the size at which a model keeps them sparse, as users bring them."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import harmonium as hm
from harmonium._models.base import unpacked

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

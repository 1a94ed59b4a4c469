"""The physicists' convention, in and out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import harmonium as hm
from tests.oracles.binary import all_states, random_model

RNG = np.random.default_rng(0)
FIELDS, UPPER = RNG.normal(size=5), np.triu(RNG.normal(size=(5, 5)), 1)


def energy(spins, h, J):
    pairs = ((i, j) for j in range(len(h)) for i in range(j))
    return -spins @ h - sum(J[i, j] * spins[:, i] * spins[:, j] for i, j in pairs)


@pytest.mark.parametrize("J", [UPPER, UPPER.T, UPPER + UPPER.T], ids=["upper", "lower", "both"])
def test_each_pair_is_counted_once(J):
    model, spins = hm.BM.from_ising(FIELDS, J), 2.0 * all_states(5) - 1
    expected = energy(spins, FIELDS, UPPER)
    assert_allclose(model.energy(spins), expected, atol=1e-12)
    assert_allclose(hm.log_likelihood(model, spins).per_row, log_softmax(-expected), atol=1e-12)
    h, back = model.to_ising()
    assert_allclose(h, FIELDS)
    assert_allclose(back, UPPER + UPPER.T)


def test_bernoulli_units_come_out_as_spins_of_the_same_distribution():
    model = random_model("bm-masked", dtype=np.float64)
    visible, hidden = (units.n for units in model.layers)
    x = all_states(visible + hidden)
    ours = model.energy(x[:, :visible], x[:, visible:])
    assert_allclose(log_softmax(-energy(2.0 * x - 1, *model.to_ising())), log_softmax(-ours))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hm.BM.from_ising(0, UPPER + 2 * UPPER.T), "symmetric or triangular"),
        (lambda: hm.BM.from_ising(0, np.eye(3)), "zero diagonal"),
        (lambda: hm.BM.from_ising([0, 0], UPPER), "h "),
        (lambda: hm.BM(hm.Categorical(2, 3)).to_ising(), "Bernoulli units and spins"),
    ],
)
def test_what_is_no_ising_model_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

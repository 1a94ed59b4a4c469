"""Parity and bars-and-stripes, and what they show about hidden units."""

import numpy as np
import pytest

import harmonium as hm
from tests.oracles.binary import Table, all_states, assert_follows, index


def even(bits):
    return all_states(bits).sum(1) % 2 == 0


def striped(size):
    images = all_states(size * size).reshape(-1, size, size)
    return (images == images[:, :1]).all((1, 2)) | (images == images[:, :, :1]).all((1, 2))


CASES = [
    *((hm.parity, bits, even) for bits in (2, 3, 6)),
    *((hm.bars_and_stripes, size, striped) for size in (1, 2, 3, 4)),
]
each_generator = pytest.mark.parametrize("make", [hm.parity, hm.bars_and_stripes])


@pytest.mark.parametrize(("make", "size", "belongs"), CASES)
def test_every_pattern_comes_once(make, size, belongs):
    np.testing.assert_array_equal(np.sort(index(make(size))), np.flatnonzero(belongs(size)))


@pytest.mark.parametrize(("make", "size", "belongs"), CASES)
def test_draws_are_uniform_over_the_patterns(make, size, belongs):
    rows = make(size, 10_000, seed=0)
    assert len(rows) == 10_000
    assert_follows(rows, belongs(size) / belongs(size).sum())


@each_generator
def test_the_seed_decides_the_draws(make):
    np.testing.assert_array_equal(make(100, 5, seed=1), make(100, 5, seed=1))
    assert (make(100, 5, seed=1) != make(100, 5, seed=2)).any()


@each_generator
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((40,), ValueError, "too many to list.*give n"),
        ((10**12,), ValueError, "too many to list"),
        ((4, 10**15), MemoryError, "Lower n"),
        ((10**14, 1), MemoryError, "Lower n or"),
        ((0,), ValueError, "at least"),
        ((4, 0), ValueError, "n must be at least 1"),
        ((2.5,), TypeError, "whole number"),
    ],
)
def test_absurd_sizes_are_refused(make, arguments, error, message):
    with pytest.raises(error, match=message):
        make(*arguments)


def divergence_from_parity(model):
    X = hm.parity(4)
    hm.fit(model, X, seed=0)
    return -np.log(len(X)) - Table(model).log_likelihood(X).mean()


def test_hidden_units_learn_parity():
    assert divergence_from_parity(hm.BM(4, 8)) < 0.05


def test_visible_couplings_alone_cannot_learn_parity():
    # Its means and pair statistics are those of noise, so the best such model is uniform.
    assert divergence_from_parity(hm.BM(4)) == pytest.approx(np.log(2), abs=0.01)

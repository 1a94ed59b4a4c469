import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from harmonium._data.batches import Batches, checked_weights, shuffled
from harmonium._data.rows import Rows
from harmonium._data.schema import Schema
from harmonium._units.bernoulli import Bernoulli


def batches(n, size, weights=None, seed=0):
    """Return batches of rows that spell their own numbers, and a way to read those."""
    rows = Rows(np.arange(n)[:, None] >> np.arange(17) & 1, Schema(Bernoulli(17)))
    made = Batches(rows, checked_weights(weights, rows), size, seed, torch.zeros(()))
    return lambda step: (made.at(step)[0].numpy() @ 2 ** np.arange(17)).astype(int)


@pytest.mark.parametrize("n", [2, 3, 16, 17, 201, 4096, 4097])
def test_each_pass_shows_every_row_once(n):
    passes = shuffled(np.arange(5 * n), n, seed=3).reshape(5, n)
    assert (np.sort(passes) == np.arange(n)).all()
    assert n < 16 or len({order.tobytes() for order in passes}) == 5


@pytest.mark.parametrize("n", [50, 1000])
def test_any_row_may_come_anywhere_and_after_any_other(n):
    orders = shuffled(np.arange(400 * n), n, seed=1).reshape(-1, n)
    assert chisquare(np.bincount(orders[:, 0] * 10 // n)).pvalue > 1e-6
    gaps = np.diff(orders).ravel() % n
    assert chisquare(np.bincount(gaps)[1:]).pvalue > 1e-6


@pytest.mark.parametrize(("n", "size"), [(201, 100), (40_000, 7000), (70_000, 40_000)])
def test_batches_are_full_and_run_on_into_the_next_pass(n, size):
    at, steps = batches(n, size), -(-2 * n // size)
    seen = np.stack([at(step) for step in range(steps)])
    assert seen.shape == (steps, size)
    assert (np.sort(seen.ravel()[: 2 * n].reshape(2, n)) == np.arange(n)).all()


@pytest.mark.parametrize("weights", [None, np.arange(500) % 7])
def test_a_batch_depends_on_the_seed_and_the_step_alone(weights):
    at = batches(500, 300, weights)
    in_order = [at(step) for step in range(250)]
    for step in 249, 0, 120:
        np.testing.assert_array_equal(batches(500, 300, weights)(step), in_order[step])
    assert (batches(500, 300, weights, seed=1)(0) != in_order[0]).any()


def test_weighted_rows_come_in_proportion():
    weights = np.array([0, 5, 0.1, 0, 1, 1, 30, 2, 0.5, 0])
    at = batches(10, 5, weights)
    counts = np.bincount(np.concatenate([at(step) for step in range(4000)]), minlength=10)
    assert not counts[weights == 0].any()
    np.testing.assert_allclose(counts / counts.sum(), weights / weights.sum(), atol=0.005)

"""Gibbs sampling against enumeration."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import harmonium as hm
from harmonium._backends.choice import engine_for
from tests.oracles.binary import (
    GRAPHS,
    MACHINES,
    Table,
    assert_follows,
    index,
    p_value,
    random_model,
)

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
_ = np.nan
CLAMPS = np.array([[1, _, _, 0], [_, 0, _, _], [_, _, _, _]])


def sweep_order(graph, sizes):
    """Return the units in the order of a sweep: layers that can be summed out come first."""
    special = {"bm-WS": [0, 1], "dbm-2": [1, 2, 0], "dbm-3": [1, 3, 2, 0]}
    units = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return np.concatenate([units[i] for i in special.get(graph, range(len(sizes))[::-1])])


def test_the_chi_square_check_sees_a_small_error():
    table = Table(random_model("rbm"))
    v, _ = table.draw(20_000, np.random.default_rng(0))
    assert_follows(v, table.visible)
    assert p_value(v, Table(random_model("rbm", scale=1.35)).visible) < 1e-6


@DTYPES
@pytest.mark.parametrize("graph", MACHINES)
def test_exact_draws_stay_exact(graph, dtype, backend):
    model, rng, n = random_model(graph, dtype=dtype), np.random.default_rng(1), 10_000
    table = Table(model)
    joints = [table.given(row) for row in CLAMPS]
    start = np.vstack([np.hstack(table.draw(n, rng, joint)) for joint in joints])
    # No public call starts hidden units from a given state.
    chains = engine_for(model.as_energy(), backend).chains(
        [torch.from_numpy(x) for x in table.split(start)],
        torch.from_numpy(~np.isnan(CLAMPS).repeat(n, 0)),
    )
    chains.sweep(3, torch.Generator().manual_seed(0))
    for rows, joint in zip(np.split(np.hstack(chains.states), 3), joints, strict=True):
        assert_follows(rows, joint)


@DTYPES
@pytest.mark.parametrize("clamped", [False, True])
@pytest.mark.parametrize("graph", MACHINES)
def test_one_sweep_follows_its_transition_row(graph, clamped, dtype, backend):
    model, n = random_model(graph, dtype=dtype), 24_000
    table, clamps = Table(model), CLAMPS[:2] if clamped else CLAMPS[2:]
    given = np.tile(clamps, (n // len(clamps), 1)) if clamped else None
    run = hm.trajectory(model, n, sweeps=2, given=given, seed=0, backend=backend)
    [(before, after)] = pairwise(map(np.hstack, run))
    for group, clamp in enumerate(clamps):
        source, target = index(before[group :: len(clamps)]), after[group :: len(clamps)]
        free = [u for u in sweep_order(graph, table.sizes) if u >= 4 or np.isnan(clamp[u])]
        for state in np.bincount(source).argsort()[-2:]:
            row = table.redraw(1.0 * (np.arange(len(table.joint)) == state), free)
            assert_follows(target[source == state], row)


@DTYPES
def test_one_sweep_of_an_rbm_leads_from_the_start_through_h_to_v(dtype, backend):
    model, start = random_model("rbm", dtype=dtype), np.array([0, 1, 1, 0])
    table = Table(model)
    v = hm.sample(model, 20_000, start=start, sweeps=1, seed=0, backend=backend)
    assert_follows(v, table.marginal(table.redraw(table.given(start), range(4))))
    assert_array_equal(hm.sample(model, 2, start=start, sweeps=0, backend=backend), [start] * 2)


@DTYPES
@pytest.mark.parametrize("graph", GRAPHS)
def test_default_samples_follow_the_model(graph, dtype, backend):
    model = random_model(graph, dtype=dtype)
    v = hm.sample(model, 4000, seed=0, backend=backend)
    assert v.dtype == dtype
    assert_follows(v, Table(model).visible)


@pytest.mark.parametrize("graph", MACHINES)
def test_conditional_samples_follow_the_clamp_of_their_row(graph, backend):
    model, given = random_model(graph, dtype=np.float32), np.tile(CLAMPS, (2000, 1))
    table = Table(model)
    v = hm.sample(model, len(given), given=given, seed=0, backend=backend)
    for group, clamp in enumerate(CLAMPS):
        assert_follows(v[group::3], table.marginal(table.given(clamp)))


@pytest.mark.parametrize("graph", ["dbm-3", "bm-RWS", "dbn-2", "dbn-3"])
def test_a_trajectory_holds_the_joint_state_of_all_layers(graph, backend):
    model = random_model(graph, dtype=np.float32)
    *_, last = hm.trajectory(model, 6000, sweeps=60, every=30, seed=0, backend=backend)
    assert_follows(np.hstack(last), Table(model).joint)


def test_a_trajectory_yields_copies_after_every_few_sweeps(backend):
    model = random_model("rbm")
    table, start = Table(model), np.array([1, 0, 0, 1])
    run = hm.trajectory(model, 20_000, sweeps=5, every=2, start=start, seed=0, backend=backend)
    frames, joint = list(run), table.given(start)
    assert len(frames) == 2
    for frame in frames:
        joint = table.redraw(joint, [4, 5, 6, 0, 1, 2, 3] * 2)
        assert_follows(np.hstack(frame), joint)


def test_a_clamp_overrides_the_start(backend):
    options = {"given": [1, _, 0, _], "start": [0, 0, 1, 1], "sweeps": 0, "backend": backend}
    assert_array_equal(hm.sample(random_model("dbm-2"), 1, **options), [[1, 0, 0, 1]])


@pytest.mark.parametrize("graph", ["rbm", "bm-R", "bm-RWS", "dbn-2"])
def test_a_start_between_0_and_1_leads_to_binary_states(graph, backend):
    v = hm.sample(random_model(graph), 200, start=[0.3] * 4, sweeps=1, seed=0, backend=backend)
    assert set(v.flat) == {0, 1}


def test_clamps_and_starts_stay_with_their_rows_across_chunks():
    rng, n = np.random.default_rng(0), 150_000
    given = np.where(rng.random((n, 4)) < 0.5, rng.integers(2, size=(n, 4)), np.nan)
    start = rng.integers(2, size=(n, 4))
    v = hm.sample(random_model("rbm"), n, given=given, start=start, sweeps=0)
    assert_array_equal(v, np.where(np.isnan(given), start, given))

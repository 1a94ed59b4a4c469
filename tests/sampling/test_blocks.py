"""Blocks of tied columns: that they are found, and that their moves are exact."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logsumexp, softmax

import harmonium as hm
from harmonium._backends.choice import engine_for
from harmonium._data.rows import Rows
from harmonium._models.blocks import Blocks
from harmonium._sampling.base import State
from harmonium._sampling.moves.blocks import WithBlocks, exchange
from harmonium._sampling.ties import blocks_in
from tests.oracles import mixed
from tests.oracles.binary import Table, all_states, assert_follows, index, random_model
from tests.support.outlines import BLOCKS, PARTS

N, GRAPHS = 20_000, ["rbm", "bm-R", "bm-RW", "bm-RWS", "bm-masked", "dbm-2", "dbm-3"]


def chains(model, states, backend, held=None, base=None):
    model.blocks = model.blocks or BLOCKS
    engine = engine_for(model.as_energy(), backend)
    return State(engine, [torch.as_tensor(x) for x in states], held, base)


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("clamped", [False, True])
@pytest.mark.parametrize("graph", GRAPHS)
def test_the_move_keeps_the_distribution_of_its_temperature_and_clamp(graph, clamped, backend):
    table, rng = Table(model := random_model(graph)), np.random.default_rng(0)
    base, row = rng.normal(size=sum(table.sizes)), np.array([np.nan, np.nan, 0, np.nan])
    joint = softmax(0.7 * table.log_weight + 0.3 * table.states @ base)
    joint *= table.given(row) > 0 if clamped else 1
    joint /= joint.sum()
    held = torch.from_numpy(~np.isnan(row)[None]) if clamped else None
    fields = [torch.from_numpy(x) for x in table.split(base)]
    state = chains(model, table.draw(N, rng, joint), backend, held, fields)
    before, beta = state.states[0], torch.full((N,), 0.7)
    exchange(state, generator := seeded(), beta)
    assert (state.states[0] != before).any(1).float().mean() > 0.02
    assert_follows(state.states[0], table.marginal(joint))
    WithBlocks().step(state, 1, generator, beta=beta)  # on the fields that the move has left
    assert_follows(np.hstack(state.states), joint)


@pytest.mark.parametrize("start", [[1, 1, 0, 0], [0, 0, 0, 0], [1, 0, 1, 0]])
@pytest.mark.parametrize("graph", ["rbm", "bm-R", "bm-RW", "bm-RWS", "dbm-2"])
def test_the_move_follows_its_transition_row(graph, start, backend):
    table, rows = Table(model := random_model(graph, scale=0.8)), all_states(4)
    hidden = [np.arange(size) % 2 * 1.0 for size in table.sizes[1:]]
    kept = np.ones(len(table.states), bool)  # the hidden layers that are not summed out
    for layer in {"bm-RWS": [1], "dbm-2": [2]}.get(graph, []):
        kept &= (table.layers[layer] == hidden[layer - 1]).all(1)
    p, law = table.marginal(table.joint * kept), np.eye(16)[index(start)]
    for slots, patterns, chances in PARTS:
        kernel = np.zeros((16, 16))
        for i, row in enumerate(rows):
            if row[slots].tolist() in patterns:
                own = chances[patterns.index(row[slots].tolist())]
                for pattern, chance in zip(patterns, chances, strict=True):
                    other = row.copy()
                    other[slots] = pattern
                    j = index(other)
                    kernel[i, j] += min(chance, own * p[j] / p[i])
        law = law @ (kernel + np.diag((1 - kernel.sum(1)).round(12)))
    state = chains(model, [np.tile(x, (N, 1)) * 1.0 for x in (start, *hidden)], backend)
    exchange(state, seeded(), None)
    if law.max() < 1:
        assert_follows(state.states[0], law)
    else:
        assert (state.states[0] == torch.tensor(start)).all()


def _has_blocks(name):
    graph, visible, *_ = name.split()
    return graph != "bm-WS" and visible != "gaussian"


@pytest.mark.parametrize("name", [*filter(_has_blocks, mixed.MACHINES)])
def test_the_move_is_exact_for_every_kind_of_unit(name, backend):
    model, oracle = mixed.case(name)
    units, law = model.layers[0], oracle.given()
    tied = np.flatnonzero(units.finite)[:2]
    x = law.draw(N // 2, np.random.default_rng(0))
    each = zip(model.schemas, oracle.columns, strict=True)
    states = [Rows(x[:, at], s).take(slice(None), model.like) for s, at in each]
    slots = np.flatnonzero(np.isin(units.slots.unit, tied))
    patterns = np.unique(states[0][:, slots].numpy(), axis=0)[:5]
    chances = np.arange(1, len(patterns) + 1)
    model.blocks = Blocks.of([(slots, patterns, chances / chances.sum())])
    backend = "torch" if "binomial" in name else backend
    exchange(state := chains(model, states, backend), seeded(), None)
    after = model.schema.values(state.states[0].double()).numpy()
    assert (after[:, tied] != x[:, tied]).any()
    law.assert_drawn(after)


def test_the_kernel_leaves_a_large_models_fields_as_a_refresh_would():
    rng = np.random.default_rng(0)
    shapes = {"R": (263, 263), "W": (263, 1031), "b": 263, "c": 1031}
    model = hm.BM.from_parameters(**{x: rng.normal(0, 0.05, n) for x, n in shapes.items()})
    model.blocks = Blocks.of([(np.array([0, 130, 262]), all_states(3), np.full(8, 1 / 8))])
    state = chains(model, [rng.integers(2, size=(50, n)) * 1.0 for n in (263, 1031)], "numba")
    before = state.states[0]
    exchange(state, seeded(), None)
    moved, fields = state.states, state.chains.ensemble.fields.copy()
    assert (moved[0] != before).any(1).sum() > 20
    state.chains.load(moved)
    state.chains.sweep(0, seeded())
    np.testing.assert_allclose(fields, state.chains.ensemble.fields, atol=2e-5)


@pytest.mark.parametrize("graph", GRAPHS)
def test_ais_with_blocks_is_unbiased(graph, backend):
    model = random_model(graph, scale=0.8)
    model.blocks, settings = BLOCKS, {"temperatures": 7, "chains": N, "backend": backend}
    found = hm.log_partition(model, method="ais", seed=0, **settings)
    assert found.value == pytest.approx(logsumexp(Table(model).log_weight), abs=4.5 * found.stderr)


def found_in(X, visible=None):
    model = hm.RBM(visible or X.shape[1], 1)
    units = model.layers[0]
    blocks = blocks_in(model.encode(X, missing=True).take(slice(None), model.like), units)
    each = blocks.each() if blocks else ()
    return {tuple(np.unique(units.slots.unit[x]).tolist()): len(p) for x, p, _ in each}


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_groups_and_twins_are_found_wherever_they_lie(gaps):
    rng = np.random.default_rng(0)
    X = (rng.random((1000, 20)) < 0.3).astype(float)
    X[:, 2:6] = np.eye(4)[rng.choice(4, 1000, p=[0.7, 0.2, 0.08, 0.02])]
    X[:, [1, 9, 17]] = np.eye(3)[rng.integers(3, size=1000)]
    X[:, 12], X[:, 19] = X[:, 0], 1 - X[:, 0]
    X[rng.random(X.shape) < gaps] = np.nan
    expected = {(2, 3, 4, 5): 4, (1, 9, 17): 3, (0, 12, 19): 2}
    assert expected.items() <= found_in(X).items()
    assert all(any({*x} <= {*y} for y in expected) for x in found_in(X))


def test_a_column_that_fixes_another_is_found_and_chance_is_not():
    rng = np.random.default_rng(0)
    town, other, real = rng.integers(30, size=400), rng.integers(30, size=400), rng.normal(size=400)
    visible = [hm.Categorical(3, [30, 30, 3]), hm.Gaussian(1), hm.Spin(1)]
    X = np.c_[town, other, town % 3, real, rng.choice([-1, 1], 400)]
    assert found_in(X, visible) == {(0, 2): 30}
    assert not found_in(rng.random((500, 200)) < rng.uniform(0.02, 0.5, 200))


def test_a_crowd_of_near_twins_makes_no_blocks():
    rng = np.random.default_rng(0)
    assert not found_in((rng.random((1000, 1)) < 0.5) ^ (rng.random((1000, 300)) < 0.02))


def test_a_heavy_row_counts_as_one():
    X = np.repeat([[0, 0, 0], [1, 1, 1], [1, 0, 1]], [300, 300, 1], 0)
    hm.fit(model := hm.BM(3), X, sample_weight=np.r_[np.ones(600), 6], steps=100, seed=0)
    assert [len(patterns) for _, patterns, _ in model.blocks.each()] == [2]


def test_a_pattern_that_few_rows_have_is_not_kept():
    X = np.repeat([[0, 0, 0], [1, 1, 1], [1, 0, 1]], [300, 300, 2], 0)
    assert found_in(X)[0, 1, 2] == 2


def test_columns_that_fix_each_other_get_their_shares_and_other_rows_a_score(tmp_path):
    shares = {"school": 0.55, "college": 0.25, "master": 0.15, "doctor": 0.05}
    level = np.repeat(np.arange(4), [round(400 * x) for x in shares.values()])
    X = pd.DataFrame({f"name{i}": np.array([*shares])[level] for i in range(4)})
    model = hm.BM(hm.units_for(X))
    hm.fit(model, X, steps=300, learning_rate=0.1, method=hm.PCD(balance=False), seed=0)
    hm.save(model, tmp_path / "model")
    model = hm.load(tmp_path / "model")
    drawn = hm.sample(model, 4000, seed=0)
    assert drawn["name0"].value_counts(normalize=True).to_dict() == pytest.approx(shares, abs=0.03)
    assert (drawn.nunique(axis=1) == 1).mean() > 0.97
    with pytest.warns(hm.ReliabilityWarning, match="had not mixed"):
        hm.sample(model, 10, sampler=hm.Gibbs(), seed=0)
    odd = X[:1].assign(name3="doctor")
    assert -40 < hm.log_likelihood(model, odd).value < -5
    filled = hm.impute(model, X.iloc[[-1, 0]].assign(name1=None, name2=None), seed=0)
    assert filled["name2"].tolist() == ["doctor", "school"]

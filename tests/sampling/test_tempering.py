"""Parallel tempering, and the choice of sampler and burn-in."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.special import softmax

import harmonium as hm
from harmonium._backends.choice import engine_for
from harmonium._sampling.base import Target
from harmonium._sampling.mixing import autocorrelation_time, split_r_hat
from tests.oracles.binary import MACHINES, Table, assert_follows, p_value, random_model

_ = np.nan
CLAMPS = np.array([[1, _, _, 0], [_, 0, _, _]])


def two_modes(kind="rbm"):
    """Return a model whose units are all on (share 0.82) or all off, with a high wall between."""
    tilt = np.append(np.full(6, 0.25), np.zeros(4))
    if kind == "bm":
        return hm.BM.from_parameters(R=np.triu(np.full((10, 10), 2.0), 1), b=tilt - 9)
    return hm.RBM.from_parameters(W=np.full((6, 4), 4.0), b=tilt[:6] - 8, c=np.full(4, -12.0))


def swap_rates(graph, sizes, joints):
    """Return the Metropolis rate between neighbouring rungs, with some layers summed out."""
    summed = {"bm": [0], "bm-WS": [0], "bm-R": [], "bm-RWS": [], "bm-masked": [], "dbm-3": [1, 3]}
    axes = tuple(summed.get(graph, [1]))
    marginals = [p.reshape([2**size for size in sizes]).sum(axes).ravel() for p in joints]
    return [np.minimum(np.outer(p, q), np.outer(q, p)).sum() for p, q in pairwise(marginals)]


def assert_right_shares(v, model, given=None):
    table = Table(model)
    p = table.joint if given is None else table.given(given)
    share = p @ (table.layers[0].mean(1) > 0.5)
    assert_follows(v.mean(1, keepdims=True) > 0.5, [1 - share, share])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("clamped", [False, True])
@pytest.mark.parametrize("graph", MACHINES)
def test_every_rung_keeps_its_own_distribution(graph, clamped, dtype, backend):
    model, rng, n = random_model(graph, dtype=dtype), np.random.default_rng(0), 4000
    table, betas = Table(model), np.array([0, 0.3, 0.6, 1])
    base = rng.normal(size=sum(table.sizes))
    clamps = CLAMPS if clamped else np.full((1, 4), np.nan)
    rungs = betas[:, None] * table.log_weight + (1 - betas[:, None]) * (table.states @ base)
    allowed = [table.given(clamp) > 0 for clamp in clamps]
    joints = [softmax(np.where(cells, rungs, -np.inf), 1) for cells in allowed]
    start = np.vstack(
        [np.stack([np.hstack(table.draw(n, rng, p)) for p in ps], 1) for ps in joints]
    )

    def layers(x):
        return [torch.from_numpy(part) for part in table.split(x)]

    # No public call starts each rung from its own distribution.
    held = torch.from_numpy(~np.isnan(clamps).repeat(n, 0)) if clamped else None
    target = Target(engine_for(model.as_energy(), backend), held, lambda: layers(base))
    sampler = hm.ParallelTempering()
    ladders = sampler.init(target, layers(start[:, 0]), torch.from_numpy(betas))
    ladders.chains.load(layers(start.reshape(-1, len(base))))
    sampler.step(ladders, 4, torch.Generator().manual_seed(0))
    # The sweeps hide much of a wrong swap from the states, but not from the rate.
    rates = np.mean([swap_rates(graph, table.sizes, ps) for ps in joints], 0)
    assert ladders.swap_rates.numpy() == pytest.approx(rates, abs=0.02)
    states = np.hstack(ladders.chains.states)[ladders._replica]
    for group, ps in zip(np.split(states, len(clamps)), joints, strict=True):
        for rung, p in enumerate(ps):
            assert_follows(group[:, rung], p)


@pytest.mark.parametrize("graph", ["rbm", "bm-WS", "bm-RWS", "dbm-2", "dbn-2"])
def test_tempered_samples_follow_the_model(graph, backend):
    model = random_model(graph, dtype=np.float32)
    v = hm.sample(model, 2000, sampler=hm.ParallelTempering(), seed=0, backend=backend)
    assert_follows(v, Table(model).visible)


def test_the_reported_swap_rate_is_the_true_one(backend):
    model, sampler = random_model("bm-R"), hm.ParallelTempering(2)
    table = Table(model)
    options = {"sweeps": 200, "sampler": sampler, "seed": 0, "backend": backend}
    hm.sample(model, 500, **options)
    means = 0.98 * table.joint @ table.states + 0.01
    log_base = table.states @ np.log(means) + (1 - table.states) @ np.log(1 - means)
    gain = table.log_weight - log_base
    chance = np.exp(np.minimum(gain[:, None] - gain, 0))
    assert sampler.betas == (0, 1)
    # The base comes from 256 pilot chains, so its means are only roughly the model's.
    assert sampler.swap_rates == pytest.approx([np.exp(log_base) @ chance @ table.joint], abs=0.04)


def test_the_ladder_moves_until_all_neighbours_swap_equally_often(backend):
    sampler = hm.ParallelTempering(6)
    hm.sample(two_modes(), 200, sweeps=100, sampler=sampler, seed=0, backend=backend)
    gaps = np.diff(sampler.betas)
    assert (len(sampler.betas), sampler.betas[0], sampler.betas[-1]) == (6, 0, 1)
    assert gaps.max() > 3 * gaps.min() > 0
    assert np.ptp(sampler.swap_rates) < 0.15


def test_a_harder_model_gets_a_longer_ladder():
    easy, hard = hm.ParallelTempering(), hm.ParallelTempering()
    hm.sample(random_model("rbm", scale=0.1), 50, sweeps=20, sampler=easy, seed=0)
    hm.sample(random_model("rbm", 100, [100], scale=1), 50, sweeps=20, sampler=hard, seed=0)
    assert len(hard.betas) > 2 * len(easy.betas)
    assert min(hard.swap_rates) > 0.3


@pytest.mark.parametrize("kind", ["rbm", "bm"])
def test_gibbs_cannot_cross_between_two_modes_and_says_so(kind):
    model = two_modes(kind)
    with pytest.warns(hm.ReliabilityWarning, match="R-hat.*ParallelTempering") as caught:
        v = hm.sample(model, 300, sampler=hm.Gibbs(), seed=0)
    assert p_value(v, Table(model).visible) < 1e-6
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("kind", ["rbm", "bm"])
def test_tempering_finds_the_shares_of_two_modes_from_inside_one(kind, backend):
    model = two_modes(kind)
    options = {"start": np.zeros(model.layers[0].n), "seed": 0, "backend": backend}
    assert_right_shares(hm.sample(model, 600, sampler=hm.ParallelTempering(), **options), model)


def test_the_default_turns_to_tempering(backend):
    assert_right_shares(hm.sample(two_modes(), 1000, seed=0, backend=backend), two_modes())


def test_one_slow_clamp_among_many_fast_ones_is_noticed():
    given = np.zeros((16, 10))
    given[:, :2] = np.nan
    given[5] = np.nan
    v = hm.sample(two_modes("bm"), 4800, given=given.repeat(300, 0), seed=0)
    assert_right_shares(v[1500:1800], two_modes("bm"))


def test_slow_hidden_units_are_noticed_when_the_visible_ones_hardly_show_them():
    slow = two_modes("bm").to_parameters()
    model = hm.BM.from_parameters(b=[0.0], W=np.full((1, 10), 0.05), S=slow["R"], c=slow["b"])
    table = Table(model)
    means = hm.statistics(model, n=2000, seed=0).means
    assert np.hstack(means) == pytest.approx(table.joint @ table.states, abs=0.05)


def test_a_start_in_a_trap_that_no_dispersed_chain_finds_is_noticed():
    pattern = np.arange(60) % 2
    W = 30.0 * (2 * pattern[:, None] - 1)
    model = hm.RBM.from_parameters(W=W, b=np.zeros(60), c=[-875.0])  # the trap's share is 6e-8
    hm.sample(model, 1, sampler=hm.Gibbs(), seed=0)
    with pytest.warns(hm.ReliabilityWarning, match="had not mixed"):
        hm.sample(model, 1, start=pattern, sampler=hm.Gibbs(), seed=0)


def test_a_ladder_that_is_too_short_warns():
    W = np.full((30, 30), 2.0)
    model = hm.RBM.from_parameters(W=W, b=-W.sum(1) / 2, c=-W.sum(0) / 2)
    with pytest.warns(hm.ReliabilityWarning, match="tempering had not mixed after 2,048.*temperat"):
        hm.sample(model, 1, sampler=hm.ParallelTempering(2), seed=0)


def test_the_burn_in_outlasts_a_slow_relaxation(backend):
    W = np.full((4, 4), 2.0)
    model = hm.RBM.from_parameters(W=W, b=0.2 - W.sum(1) / 2, c=-W.sum(0) / 2)
    options = {"start": [0] * 4, "sampler": hm.Gibbs(), "seed": 0, "backend": backend}
    assert p_value(hm.sample(model, 1000, sweeps=32, **options), Table(model).visible) < 1e-6
    assert_follows(hm.sample(model, 1000, **options), Table(model).visible)


def test_mixing_measures_on_an_autoregressive_series():
    trace = torch.randn(200, 1, 500, 1, generator=torch.Generator().manual_seed(0))
    for t in range(1, 200):
        trace[t] = 0.6 * trace[t - 1] + 0.8 * trace[t]
    assert float(autocorrelation_time(trace)) == pytest.approx(1.6 / 0.4, rel=0.1)
    assert float(split_r_hat(trace)) < 1.03
    trace[:, :, ::2] += 2  # adds a variance of 1 between the chains
    assert float(split_r_hat(trace)) == pytest.approx(2**0.5, abs=0.05)

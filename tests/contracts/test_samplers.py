"""Every registered move and method, alone, composed and tempered, against enumeration."""

import inspect
import pickle
from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax

import harmonium as hm
from harmonium._backends.choice import engine_for
from harmonium._inference import ais
from harmonium._registry import SETTINGS, from_json, to_json
from harmonium._sampling.base import Move, Sampler, State, Target
from harmonium._sampling.moves.blocks import WithBlocks
from harmonium._sampling.moves.cycle import Cycle
from harmonium._sampling.moves.jumps import Jump
from harmonium._sampling.moves.modes import ModeJump
from harmonium._training.methods.base import Method
from tests.oracles.binary import Table, all_states, assert_follows, random_model
from tests.support.outlines import BLOCKS, some_modes
from tests.support.runs import assert_equal_models, clusters, independent_score

MOVES = [hm.Gibbs(), Jump(), ModeJump(), WithBlocks(), Cycle((Jump(), hm.Gibbs()))]
SAMPLERS = [*MOVES, *(hm.ParallelTempering(3, move=move) for move in MOVES)]
METHODS = [hm.CD(), hm.PCD(2, 64), hm.PseudoLikelihood(), hm.RatioMatching()]
ROWS = torch.tensor([[1.0, 1, 1, 0], [1, 1, 1, 0], [0, 0, 1, 0]])  # not in the model's shares
CLAMP, N = np.array([np.nan, 1, np.nan, np.nan]), 20_000


@pytest.fixture(autouse=True)
def _proposals(request, monkeypatch):
    if {"move", "sampler"} & {*request.fixturenames}:
        monkeypatch.setattr(hm.RBM, "blocks", BLOCKS)
        monkeypatch.setattr(State, "modes", some_modes(random_model("rbm").layers))


def tensors(arrays):
    return [torch.from_numpy(x) for x in arrays]


def registered(base):
    own = (kind for kind in SETTINGS.values() if kind.__module__.startswith("harmonium"))
    public = (kind for kind in own if issubclass(kind, base) and not inspect.isabstract(kind))
    return set(public)


def test_all_that_is_registered_is_tested_here():
    assert registered(Move) == set(map(type, MOVES))
    assert registered(Sampler) == set(map(type, SAMPLERS))
    assert registered(Method) == set(map(type, METHODS))


@pytest.mark.parametrize("setting", SAMPLERS + METHODS, ids=repr)
def test_settings_are_immutable_and_can_be_stored(setting):
    assert from_json(to_json(setting)) == setting
    with pytest.raises(FrozenInstanceError):
        setting.k = setting.temperatures = setting.moves = 1


@pytest.mark.parametrize("clamped", [False, True])
@pytest.mark.parametrize("move", MOVES, ids=repr)
def test_a_move_keeps_the_distribution_of_its_temperature_and_clamp(move, clamped, backend):
    table, rng = Table(model := random_model("rbm")), np.random.default_rng(0)
    base = rng.normal(size=sum(table.sizes))
    joint = softmax(0.6 * table.log_weight + 0.4 * table.states @ base)
    joint *= table.given(CLAMP) > 0 if clamped else 1
    joint /= joint.sum()
    v, _ = table.draw(N, rng, joint)
    stale = np.zeros((N, table.sizes[1]))
    held = torch.from_numpy(~np.isnan(CLAMP)[None]) if clamped else None
    engine = engine_for(model.as_energy(), backend)
    state = State(engine, tensors([v, stale]), held, tensors(table.split(base)))
    state.rows = ROWS
    move.step(state, 1, torch.Generator().manual_seed(0), beta=torch.full((N,), 0.6))
    assert_follows(np.hstack(state.states), joint)


def test_a_jump_follows_its_transition_row():
    table, start = Table(model := random_model("rbm")), np.array([0.0, 1, 0, 1])
    joint = table.joint.reshape(2 ** table.sizes[0], -1)
    posterior = joint / joint.sum(1, keepdims=True)

    def of(v):
        return posterior[(all_states(4) == np.asarray(v)).all(1).argmax()]

    p, q = joint.sum(0), np.mean([of(row) for row in ROWS], 0)
    kernel = q * np.minimum(1, (p / q) / (p / q)[:, None])
    kernel += np.diag(1 - kernel.sum(1))
    states = tensors([np.tile(start, (N, 1)), np.zeros((N, table.sizes[1]))])
    state = State(engine_for(model.as_energy(), "torch"), states, None)
    state.rows = ROWS
    Jump().step(state, 1, torch.Generator().manual_seed(0))
    assert_follows(np.hstack(state.states), (joint / p * (of(start) @ kernel)).ravel())


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_a_sampler_leads_from_one_state_to_the_model(sampler, backend):
    table = Table(model := random_model("rbm"))
    zeros = [torch.zeros(4000, size) for size in table.sizes]
    target = Target(engine_for(model.as_energy(), backend), None, lambda: [x[0] for x in zeros])
    state, generator = sampler.init(target, zeros), torch.Generator().manual_seed(0)
    state.rows = torch.from_numpy(all_states(4))
    for _ in range(40):
        sampler.step(state, 1, generator)
    assert_follows(np.hstack(state.states), table.joint)


@pytest.mark.parametrize("move", MOVES, ids=repr)
def test_a_move_anneals(move, backend, monkeypatch):
    monkeypatch.setattr(ais, "default_move", lambda _: move)
    monkeypatch.setattr(State, "rows", ROWS)
    model = random_model("rbm", scale=0.8)
    found = hm.log_partition(model, method="ais", temperatures=4, chains=N, seed=0, backend=backend)
    assert found.stderr < 0.02
    assert found.value == pytest.approx(logsumexp(Table(model).log_weight), abs=4.5 * found.stderr)


@pytest.mark.parametrize("sampler", SAMPLERS[1:], ids=repr)
def test_a_sampler_serves_pcd_and_resumes(sampler, tmp_path, monkeypatch):
    monkeypatch.setattr(State, "modes", some_modes(hm.RBM(8, 4).layers))
    settings = {"method": hm.PCD(1, 32, sampler=sampler), "schedule": "constant", "seed": 0}
    hm.fit(unbroken := hm.RBM(8, 4), clusters(), steps=60, **settings)
    for steps in 30, 60:
        saving = {"checkpoint": tmp_path / "run", "resume": True}
        hm.fit(resumed := hm.RBM(8, 4), clusters(), steps=steps, **settings | saving)
    assert_equal_models(resumed, unbroken)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_a_method_learns(method):
    hm.fit(model := hm.RBM(8, 4), X := clusters(), method=method, steps=300, seed=0)
    assert Table(model).log_likelihood(X).mean() > independent_score(X) + 1


def test_use_leaves_a_sampler_as_it_was():
    sampler, model = hm.ParallelTempering(3), random_model("rbm")
    before, first = pickle.dumps(sampler), hm.sample(model, 50, sampler=sampler, seed=0)
    assert pickle.dumps(sampler) == before
    assert (len(sampler.swap_rates), hm.ParallelTempering(3).swap_rates) == (2, ())
    assert np.array_equal(hm.sample(model, 50, sampler=sampler, seed=0), first)


@pytest.mark.parametrize("family", [hm.RBM, hm.BM])
@pytest.mark.parametrize("real", [False, True])
def test_naming_a_default_changes_nothing(family, real):
    X, models = clusters(), []
    for method in None, hm.PCD(), hm.PCD(10, 256, posterior="gibbs", iterations=10, balance=True):
        models.append(family(hm.Gaussian(8) if real else 8, 3))
        history = hm.fit(models[-1], X, method=method, steps=3, seed=0)
        assert ("Tempering" in history.settings["method"]) == (real and family is hm.BM)
        assert_equal_models(models[0], models[-1])


def test_a_method_can_reject_its_steps():
    @dataclass(frozen=True)
    class Doubting(hm.CD):
        def objective(self, context):
            objective, verdicts = super().objective(context), iter([False, True])
            objective.rejects = lambda: next(verdicts, False)
            return objective

    history = hm.fit(hm.RBM(8, 3), clusters(), method=Doubting(), steps=300, seed=0)
    assert (history.rollbacks, history.steps) == ([200], [100, 200, 300])

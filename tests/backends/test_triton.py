"""The Triton kernels against enumeration: on a GPU if there is one, else in the interpreter."""

import copy
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from torch.utils._python_dispatch import TorchDispatchMode

import harmonium as hm
from harmonium._backends import choice
from harmonium._backends.choice import engine_for
from harmonium._sampling.base import Target
from harmonium._sampling.starts import independent
from tests.oracles.binary import Table, assert_follows, random_model
from tests.oracles.mixed import Oracle, built, case, random_parameters
from tests.sampling.test_gibbs import CLAMPS, sweep_order
from tests.support.runs import assert_equal_models, clusters
from tests.training.test_gradients import (
    X,
    assert_is_contrast,
    clamped,
    flat,
    seen_gradient,
    statistics,
)

MANY = 4096
# Triton 3.6's interpreter does this in every loop. NumPy refuses it from 2.4 on.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Conversion of an array with ndim::triton.runtime.interpreter"
)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, triton, monkeypatch):
    if triton.knobs.runtime.interpret != (request.param == "cpu"):
        pytest.skip(
            "A process either interprets its kernels or compiles them: see TRITON_INTERPRET."
        )
    if request.param == "cpu":  # the interpreter pays by the program
        monkeypatch.setattr("harmonium._backends.gpu.packing._SPLIT", (64, 64))
    return request.param


def use_tiles(monkeypatch, chains, units, scanned):
    from harmonium._backends.gpu import launches

    tiles = launches.Tiles(chains, units, 128, 4, 2), launches.Tiles(scanned, 64, 64, 4, 2)
    monkeypatch.setattr(launches, "tiles_for", lambda _: tiles)


@pytest.fixture
def many(device, monkeypatch):
    """Enough chains for statistics. The interpreter pays by the program, so one takes all."""
    if device == "cpu":
        use_tiles(monkeypatch, MANY, 64, MANY)
    return MANY if device == "cpu" else 16 * MANY


@pytest.fixture
def short_pieces(triton, monkeypatch):
    """Change the key, and so end a graph, after two sweeps."""
    monkeypatch.setattr("harmonium._backends.gpu.engine.PIECE", 2)


def kernels(model, device):
    engine = engine_for(copy.deepcopy(model).to(device).as_energy(), "triton")
    assert engine.name == "triton"
    return engine


def on(device, arrays):
    return [torch.as_tensor(x).to(device) for x in arrays]


def seeded(device, seed=0):
    return torch.Generator(device).manual_seed(seed)


def joint_state(chains):
    return torch.cat(chains.states, 1).cpu().numpy()


def random_base(sizes, *rows):
    rng = np.random.default_rng(5)
    return [torch.from_numpy(rng.normal(0, 0.7, (*rows, size))) for size in sizes]


# Against enumeration


@pytest.mark.parametrize(
    ("graph", "sweeps", "clamp"),
    [
        *((graph, 2, None) for graph in ["rbm", "bm-RWS", "dbm-3"]),  # the second is in float16
        *((graph, 1, CLAMPS[0]) for graph in ["rbm", "bm-masked", "bm-WS"]),
    ],
)
def test_sweeps_follow_their_transition_row(graph, sweeps, clamp, device, many):
    table = Table(model := random_model(graph))
    start = np.resize([1.0, 0, 1, 0, 1], sum(table.sizes))
    held = np.zeros(4, bool) if clamp is None else ~np.isnan(clamp)
    chains = kernels(model, device).chains(
        on(device, table.split(np.tile(start, (many, 1)))),
        None if clamp is None else torch.from_numpy(held[None]).to(device),
    )
    chains.sweep(sweeps, seeded(device))
    free = [u for u in sweep_order(graph, table.sizes) if u >= 4 or not held[u]]
    row = table.redraw(1.0 * (table.states == start).all(1), free * sweeps)
    assert_follows(joint_state(chains), row)


@pytest.mark.parametrize("graph", ["bm-RW", "dbm-2"])
def test_exact_draws_stay_exact_each_at_its_own_beta_and_clamp(graph, device, many):
    table, rng = Table(model := random_model(graph)), np.random.default_rng(1)
    base, betas, clamps = random_base(table.sizes), np.array([0.3, 1.0]), CLAMPS[[2, 1]]
    joints = [
        softmax(beta * table.log_weight + (1 - beta) * table.states @ np.hstack(base))
        * (table.given(clamp) > 0)
        for beta, clamp in zip(betas, clamps, strict=True)
    ]
    joints = [joint / joint.sum() for joint in joints]
    start = np.vstack([np.hstack(table.draw(many // 2, rng, joint)) for joint in joints])
    held, beta = on(device, (x.repeat(many // 2, 0) for x in (~np.isnan(clamps), betas)))
    chains = kernels(model, device).chains(on(device, table.split(start)), held, on(device, base))
    chains.sweep(2, seeded(device), beta)
    for rows, joint in zip(np.split(joint_state(chains), 2), joints, strict=True):
        assert_follows(rows, joint)


DISCRETE = [hm.Spin(1), hm.Categorical(1, 3), hm.Bernoulli(1), hm.Categorical(1, 2)]


@pytest.mark.parametrize(
    ("graph", "layers"),
    [
        ("rbm", [hm.Categorical(2, [4, 3]), hm.Spin(2)]),
        ("bm-R", [hm.Categorical(3, [4, 3, 2])]),
        ("bm-RWS", [DISCRETE, hm.Spin(2)]),
    ],
)
def test_each_kind_of_unit_is_redrawn_from_its_conditional(graph, layers, device, many):
    parameters = random_parameters(graph, layers)
    oracle, engine = Oracle(parameters), kernels(built(graph, parameters), device)
    exact = oracle.given()
    before = exact.draw(many, np.random.default_rng(0))
    chains = engine.chains(on(device, (oracle.features(before)[:, at] for at in oracle.spans)))
    chains.sweep(1, seeded(device))
    values = (units.values(x) for units, x in zip(engine.energy.layers, chains.states, strict=True))
    after = torch.cat([*values], 1).cpu().numpy()
    assert_array_equal(joint_state(chains), oracle.features(after))
    order, free = np.concatenate(oracle.columns[::-1]), np.ones(before.shape, bool)
    assert oracle.sweep_p_value(before, after, order, free) > 1e-6
    assert oracle.sweep_p_value(before, before, order, free) < 1e-6
    exact.assert_drawn(after)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("rbm bernoulli spin", []),
        ("dbm bernoulli spin bernoulli", [1, np.nan, 0]),
        ("bm-R spin", []),
        ("bm-RW spin categorical", []),  # the kernels do not sum out a Potts layer
        ("bm-WS spin bernoulli", [np.nan, -1, np.nan]),
    ],
)
def test_ais_with_three_steps_is_unbiased(name, row, device, many):
    model, oracle = case(name, scale=0.6)
    engine, generator = kernels(model, device), seeded(device)
    base = on(device, random_base(engine.energy.sizes))
    states, held = independent(engine.energy, base, many, generator), None
    terms = [u.log_partition(f) for u, f in zip(engine.energy.layers, base, strict=True)]
    if row:
        [v] = on(device, [[row]])
        held = ~v.isnan()
        states[0], terms[0] = v.where(held, states[0]), (v * base[0]).where(held, terms[0])
    gains = engine.chains(states, held, base).anneal(torch.tensor([0, 0.2, 0.7, 1]), generator)
    start = sum(float(term.sum()) for term in terms) + model.offset()
    weights = np.exp(gains.cpu().numpy() + start - oracle.given(np.array(row)).log_sum)
    error = weights.std() / many**0.5
    assert error < 0.04
    assert abs(weights.mean() - 1) < 4.5 * error


def test_tempering_draws_from_the_model(device, many):
    table, n = Table(model := random_model("rbm")), many // 2
    base, rng = random_base(table.sizes), np.random.default_rng(0)
    betas, states = torch.tensor([0.0, 1.0]), on(device, table.draw(n, rng))
    sampler = hm.ParallelTempering()
    ladders = sampler.init(
        Target(kernels(model, device), None, lambda: on(device, base)), states, betas
    )
    hot = table.draw(n, rng, softmax(table.states @ np.hstack(base)))
    both = (
        np.stack(pair, 1).reshape(many, -1) for pair in zip(hot, table.draw(n, rng), strict=True)
    )
    ladders.chains.load(on(device, both))
    sampler.step(ladders, 1, seeded(device))
    assert sampler.swap_rates[0] > 0.1
    assert_follows(torch.cat(ladders.states, 1).cpu().numpy(), table.joint)


def test_pcd_follows_the_likelihood_gradient(device, many):
    model = random_model("rbm", scale=0.8)
    table, method = Table(model), hm.PCD(6, many)
    seen = seen_gradient(model.to(device), X, method=method, backend="triton", seed=0)
    phases = [statistics(table.states, joint) for joint in (clamped(table), table.joint)]
    assert_is_contrast(seen, *phases, flat(model)[2], 5 * 0.5 / many**0.5)
    assert next(model.parameters()).dtype == torch.float64


# Past the tiles, against plain PyTorch in float64

LARGE = {
    "dbm": ("dbm", [hm.Bernoulli(70), hm.Spin(33), hm.Bernoulli(65)]),
    "bm": ("bm-RW", [hm.Spin(67), hm.Bernoulli(3)]),
    "potts": ("bm-RW", [[hm.Categorical(4, [21, 64, 1, 21]), hm.Spin(2)], hm.Bernoulli(5)]),
}


def both_backends(name, device, n, scale, clamp=None):
    """Return like chains in the kernels and in float64. They start from fractions."""
    graph, layers = LARGE[name]
    model = built(graph, random_parameters(graph, layers, scale=scale, dtype=np.float32))
    engine, exact = kernels(model, device), engine_for(model.as_energy().to(torch.float64), "torch")
    base = [field.float() for field in random_base(engine.energy.sizes, n)]
    x = [units.mean(field) for units, field in zip(model.layers, base, strict=True)]
    if clamp == "some":
        cells = torch.rand(n, model.layers[0].n, generator=seeded("cpu")) < 0.4
        clamp = cells[:, model.layers[0].slots.unit]
    here = clamp.to(device) if isinstance(clamp, torch.Tensor) else clamp
    return engine.chains(on(device, x), here, on(device, base)), exact.chains(x, clamp, base)


def sizes(device):
    """Numbers of chains that are past a tile and off its multiples; a GPU has two sizes of tile."""
    return [17] if device == "cpu" else [17, 1111]


@pytest.mark.parametrize(
    ("name", "clamp"), [("dbm", "some"), ("dbm", True), ("bm", None), ("potts", "some")]
)
def test_means_and_log_ratios_are_right_to_float32(name, clamp, device):
    for n in sizes(device):
        ours, exact = both_backends(name, device, n, 0.2, clamp)
        beta, other = torch.rand(2, n, generator=seeded("cpu"))
        assert_allclose(ours.log_ratio(beta, other).cpu(), exact.log_ratio(beta, other), atol=1e-4)
        for chains in ours, exact:
            chains.relax(1)
        assert_allclose(joint_state(ours), joint_state(exact), atol=2e-5)


@pytest.mark.parametrize("name", LARGE)
def test_frozen_chains_take_the_one_path_that_is_open(name, device, short_pieces):
    """Weights far past the range of float16 leave nothing to chance."""
    schedule = torch.tensor([0.1, 0.9, -0.4, 0.3, -1.0][: 5 if name == "dbm" else 3])
    for n in sizes(device):
        ours, exact = both_backends(name, device, n, 1e9)
        found, expected = (
            ours.anneal(schedule, seeded(device)),
            exact.anneal(schedule, seeded("cpu")),
        )
        # A field that all but cancels may be rounded to the other side.
        same = (joint_state(ours) == joint_state(exact)).all(1)
        assert same.mean() > 0.99
        assert_allclose(found.cpu()[same], expected[same], atol=1e-5 * float(expected.abs().max()))


def test_float16_states_meet_unrounded_weights(device):
    """Weights rounded to float16 would move these log weights by about 0.01."""
    (one, exact), (two, _) = (both_backends("dbm", device, 16, 0.5) for _ in range(2))
    schedule = torch.tensor([0, 0.25, 1])
    gain = two.anneal(schedule, seeded(device)) - one.anneal(schedule[:2], seeded(device))
    exact.load(one.states)
    assert_allclose(gain.cpu(), exact.log_ratio(*schedule[1:]), atol=3e-4)


def test_draws_do_not_depend_on_the_tiles(device, monkeypatch):
    found = []
    for shape in (16, 32, 16), (128, 64, 32):
        use_tiles(monkeypatch, *shape)
        ours, _ = both_backends("potts", device, 20, 0.2)
        ours.sweep(1, seeded(device))
        found.append(joint_state(ours))
    assert_array_equal(*found)


# Random numbers and graphs


@pytest.mark.parametrize(("family", "last"), [(hm.RBM, 4), (hm.BM, 1)])
def test_no_chains_slots_layers_or_sweeps_share_random_numbers(family, last, device, short_pieces):
    """Without weights, every draw is a fair coin. Each layer takes two tiles of a scan."""
    engine, rows = kernels(family(128, 128), device), []
    for sweeps in range(1, last + 1):  # the last sweep takes each place in a piece
        chains = engine.chains([torch.zeros(32 // last, 128, device=device)] * 2)
        chains.sweep(sweeps, seeded(device))
        rows += chains.states
    spins = 2 * torch.cat(rows).cpu().numpy() - 1
    for x in spins, spins.T:  # between rows, and between slots
        overlap = x @ x.T / x.shape[1] - np.eye(len(x))
        assert abs(overlap).max() < 5.5 / x.shape[1] ** 0.5


def test_random_numbers_do_not_repeat_past_two_to_the_32(device):
    from tests.support.philox_probe import probe

    far = 1 << 30  # any two of these multiply past 2³²
    places = [
        (1, 0, 0, 0),
        (1 + (1 << 32), 0, 0, 0),
        (1, far, 0, 0),
        (1, 0, far, 0),
        (1, 0, 0, far),
    ]
    blocks = [torch.empty(16, 64, device=device) for _ in places]
    for out, (key, *counters) in zip(blocks, places, strict=True):
        probe[1,](out, torch.tensor([key], device=device), *counters)
    assert all(((u > 0) & (u < 1)).all() for u in blocks)
    assert all(torch.isin(a, b).sum() < 5 for a, b in combinations(blocks, 2))


class OnlyViews(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function.is_view, f"{function} is not among the launches that a graph repeats."
        return function(*args, **kwargs or {})


def imitation(monkeypatch):
    """Return a stand-in for a CUDA graph: it keeps each launch's arguments, and repeats them."""
    from triton.runtime.interpreter import InterpretedFunction

    def recorded(work, _device):
        run, launches = InterpretedFunction.run, []
        with monkeypatch.context() as patch, OnlyViews():
            patch.setattr(InterpretedFunction, "run", lambda *a, **k: launches.append((a, k)))
            work()
        return lambda: [run(*arguments, **named) for arguments, named in launches]

    return recorded


def test_replays_see_new_keys_betas_states_and_parameters(device, short_pieces, monkeypatch):
    from harmonium._backends.gpu import replay

    use_tiles(monkeypatch, 16, 64, 16)

    def history():
        engine, generator = (
            kernels(random_model("rbm", 20, (10,), scale=0.5), device),
            seeded(device),
        )
        base = on(device, random_base(engine.energy.sizes))
        chains, seen = (
            engine.chains(independent(engine.energy, base, 16, generator), None, base),
            [],
        )
        for turn in range(3):  # run, recorded, replayed
            seen.append(chains.anneal(torch.tensor([0, 0.3, 0.6, 1]) / (1 + turn), generator))
            seen += chains.states
            engine.energy.weights[0, 1].mul_(-1.1)
            engine.reload()
            engine.shift_biases(torch.full((30,), 0.3, device=device))
            chains.load([1 - seen[-2], None])
        return seen

    record, graphs = replay.recorded if device == "cuda" else imitation(monkeypatch), []
    monkeypatch.setattr(replay, "recorded", lambda work, _: work)
    expected = history()
    monkeypatch.setattr(replay, "recorded", lambda *a: graphs.append(record(*a)) or graphs[-1])
    torch.testing.assert_close(history(), expected, rtol=0, atol=0)
    assert len(graphs) == 2


def test_chains_follow_the_steps_of_training(device):
    """With visible biases that pin the chains, steps have no noise and must equal PyTorch's."""
    parameters = random_model("dbm-1").to_parameters()
    parameters["biases"][0][:] = 60, -60, 60, -60
    found = []
    for backend in "triton", "torch":
        model = hm.DBM.from_parameters(**parameters).to(device)
        settings = {"steps": 3, "learning_rate": 0.3, "optimizer": "sgd", "seed": 0}
        history = hm.fit(model, X, method=hm.PCD(1, 4), backend=backend, **settings)
        assert history.settings["backend"] == backend
        found.append(flat(model)[1])
    assert_allclose(*found, atol=1e-4)


def test_a_resumed_run_equals_an_unbroken_one(device, tmp_path):
    def stop(*_):
        if (tmp_path / "run").exists():
            raise InterruptedError

    settings = {"steps": 3, "method": hm.PCD(2, 16), "seed": 0, "batch_size": 16, "record_every": 1}
    settings |= {"backend": "triton"}
    whole, broken, resumed = (hm.RBM(8, 5).to(device) for _ in range(3))
    hm.fit(whole, clusters(), **settings)
    settings |= {"checkpoint": tmp_path / "run", "checkpoint_every": 1}
    with pytest.raises(InterruptedError):
        hm.fit(broken, clusters(), callbacks=[stop], **settings)
    hm.fit(resumed, clusters(), resume=True, **settings)
    assert_equal_models(resumed, whole)


def exercise(engine, clamp, generator):
    """Return a call that makes every request of an engine's chains."""
    like = engine.energy.like
    base = [like.new_zeros(size) for size in engine.energy.sizes]
    states = [field.expand(5, -1) for field in base]
    held = like.new_ones(5, len(base[0]), dtype=torch.bool) if clamp == "some" else clamp
    beta = like.new_ones(5)

    def run():
        chains = engine.chains(states, held, base)
        for _ in range(3):
            chains.load(chains.states)
            chains.sweep(3, generator, beta, means=True)
            chains.relax(2)
            gains = chains.anneal(torch.linspace(0, 1, 4), generator) + chains.log_ratio(beta, beta)
        return gains

    return run


@pytest.mark.parametrize("clamp", [None, True, "some"])
def test_chains_read_nothing_back_from_their_device(clamp, triton, monkeypatch):
    """Tensors on PyTorch's meta device have no values, so any reading of one is an error."""
    from harmonium._backends.gpu.engine import TritonEngine
    from harmonium._backends.reference import TorchEngine

    monkeypatch.setattr(triton.KernelInterface, "__getitem__", lambda *_: lambda *_, **__: None)
    energy = random_model("bm-WS").as_energy()
    couplings = {pair: W.with_values(W.values.to("meta")) for pair, W in energy.couplings.items()}
    energy = replace(energy, biases=tuple(on("meta", energy.biases)), couplings=couplings)
    for engine in TritonEngine, TorchEngine:
        assert exercise(engine(energy), clamp, torch.Generator())().is_meta


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize("backend", ["triton", "torch"])
@pytest.mark.parametrize("clamp", [None, True, "some"])
def test_chains_never_wait_for_the_gpu(clamp, backend, triton):
    engine = engine_for(random_model("bm-WS").cuda().as_energy(), backend)
    run = exercise(engine, clamp, seeded("cuda"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        gains = run()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert gains.isfinite().all()


# What the kernels leave to others


@dataclass(frozen=True)
class Stubborn(hm.Bernoulli):
    def sample(self, field, generator):
        return torch.ones_like(field)


@pytest.mark.parametrize("units", [hm.Gaussian(2), hm.Categorical(1, 65), Stubborn(2)], ids=repr)
def test_other_units_run_in_plain_pytorch(units, device):
    model = hm.RBM(units, 2).to(device)
    drawn = (hm.sample(model, 9, sweeps=2, seed=0, backend=name) for name in ("triton", "torch"))
    assert_array_equal(*drawn)


def test_the_kernels_must_be_asked_for(device):
    assert hm.backend(hm.RBM(3, 2).to(device)) == {"cpu": "numba", "cuda": "torch"}[device]


def test_the_kernels_refuse_a_cpu(triton, monkeypatch):
    import_module("harmonium._backends.gpu.engine")  # kernels are defined by the variable's value
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(ValueError, match="runs on a CUDA device, not on 'cpu'"):
        hm.sample(hm.RBM(3, 2), 1, backend="triton")


def test_a_missing_triton_is_named(monkeypatch):
    monkeypatch.setattr(choice, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"needs Triton.*backend='auto'"):
        hm.sample(hm.RBM(3, 2), 1, backend="triton")


def test_the_kernels_compile_for_sm_80_and_sm_90(triton, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).parents[1] / "support/ahead_of_time.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert [*found] == ["80", "90"]
    for architecture, compiled in found.items():
        multiplying = {"update", "weigh", "scan", "ascend"}
        others = {"split", "take_batch", "contrast_means", "ascend_biases"}
        assert {kernel["name"] for kernel in compiled} == multiplying | others
        for kernel in compiled:
            assert kernel["target"] == architecture
            assert kernel["binary"] > 0
            assert kernel["shared"] <= 99 * 1024  # what sm_86 and sm_89 give a program
            if kernel["name"] in multiplying:
                # The interpreter cannot see these: the tensor cores, and all their passes.
                assert "f16" in kernel["products"]
                assert kernel["dots"] >= (2 if kernel["half"] else 3)

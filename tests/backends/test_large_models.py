"""Models that span the kernels' vectors, strips and tiles, and fill none of them exactly."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.linalg import block_diag
from scipy.special import expit, gammaln, logsumexp

import harmonium as hm
from harmonium._backends.choice import engine_for
from harmonium._backends.cpu.kernels.bits import sweep_bits
from tests.oracles.binary import Table, all_states, assert_follows, random_model


def side_by_side(graph, count):
    """Join small models into one, with its units shuffled. Also return where each visible went."""
    rng = np.random.default_rng(0)
    tables = [Table(random_model(graph, scale=1, seed=seed)) for seed in range(count)]
    orders = [rng.permutation(count * size) for size in tables[0].sizes]

    def joined(parts, *layers):
        whole = block_diag(*parts) if len(layers) == 2 else np.concatenate(parts)
        return whole[np.ix_(*(orders[layer] for layer in layers))].astype(np.float32)

    parts = {name: [table.parameters[name] for table in tables] for name in tables[0].parameters}
    if "weights" in parts:
        weights = [joined(W, i, i + 1) for i, W in enumerate(zip(*parts["weights"], strict=True))]
        biases = [joined(b, i) for i, b in enumerate(zip(*parts["biases"], strict=True))]
        model = hm.DBM.from_parameters(weights=weights, biases=biases)
    else:
        layers = {"R": (0, 0), "W": (0, 1), "S": (1, 1), "b": (0,), "c": (1,)}
        model = hm.BM.from_parameters(**{k: joined(x, *layers[k]) for k, x in parts.items()})
    return model, tables, orders[0].argsort().reshape(count, -1)


def dense(graph, sizes):
    """Return a model, and the biases and symmetric couplings of all its units."""
    model = random_model(graph, sizes[0], sizes[1:], scale=4 / max(sizes) ** 0.5, dtype=np.float32)
    p, ends = model.to_parameters(), np.cumsum([0, *sizes])
    blocks = {(i, i + 1): W for i, W in enumerate(p.get("weights", []))}
    blocks |= {pair: p[k] for k, pair in {"R": (0, 0), "W": (0, 1), "S": (1, 1)}.items() if k in p}
    J = np.zeros((ends[-1], ends[-1]))
    for (i, j), W in blocks.items():
        J[ends[i] : ends[i + 1], ends[j] : ends[j + 1]] = W
    bias = np.concatenate(p.get("biases") or [p["b"], p["c"]]) + J.diagonal()
    return model, bias, J + J.T - 2 * np.diag(J.diagonal())


@pytest.mark.parametrize(
    ("graph", "sizes", "order"),
    [
        ("rbm", (1, 17), (1, 0)),
        ("rbm", (16, 128), (1, 0)),
        ("rbm", (261, 65), (1, 0)),
        ("bm-RW", (129, 15), (1, 0)),
        ("bm-WS", (33, 145), (0, 1)),
        ("bm-RWS", (197, 70), (1, 0)),
        ("dbm-3", (67, 131, 19, 40), (1, 3, 2, 0)),
        ("bm-RW", (257, 273), (1, 0)),  # from here on, the kernels round the large matrices
        ("dbm-2", (70, 993, 65), (1, 2, 0)),
    ],
)
def test_every_unit_is_drawn_from_its_conditional(graph, sizes, order, backend):
    model, bias, J = dense(graph, sizes)
    rng, n = np.random.default_rng(0), 261
    given = np.where(rng.random((n, sizes[0])) < 0.3, rng.integers(2, size=(n, sizes[0])), np.nan)
    free = np.hstack([np.isnan(given), np.ones((n, sum(sizes[1:])), bool)])
    layer = np.repeat(range(len(sizes)), sizes)
    turn = np.argsort(order)[layer] * len(layer) + np.arange(len(layer))
    earlier = turn[:, None] < turn
    errors, variances = 0, 0
    start = rng.random(given.shape)
    start[::2] = start[::2].round()
    run = hm.trajectory(model, n, sweeps=12, given=given, start=start, seed=0, backend=backend)
    for before, after in pairwise(map(np.hstack, run)):
        assert (after == before)[~free].all()
        field = bias + after @ (J * earlier) + before @ (J * ~earlier)
        # A wrong field makes units side with the true one less often than they should.
        p, probes = expit(field), free * np.stack([np.ones_like(field), field])
        assert (free * (after - p) * np.sign(field)).min() > -1 + 1e-9
        errors, variances = errors + probes * (after - p), variances + probes**2 * p * (1 - p)
    for axes in 1, 2, (1, 2):  # by unit, by chain, and in all
        # Units that hardly ever flip are far from Gaussian, hence the constant.
        assert abs(errors.sum(axes) / np.sqrt(variances.sum(axes) + 30)).max() < 5


@pytest.mark.parametrize("peak", [0.4, 3, 6.99, 30.9])
@pytest.mark.parametrize("sizes", [(270, 260), (70, 1000), (257, 273), (289, 256), (1100, 64)])
def test_fields_of_large_matrices_are_exact_for_weights_that_need_no_rounding(sizes, peak):
    rng = np.random.default_rng(0)
    W = rng.normal(0, 0.1, sizes)
    W[[0, -1], [-1, 0]] = peak, -peak
    W, zeros = (W * 1024).round() / 1024, [np.zeros(size) for size in sizes]
    x = [rng.random((6, size)) for size in sizes]
    for rows in x:
        rows[0], rows[1], rows[2:4] = 0, 1, rows[2:4].round()
    # No public call shows the kernels' fields. With S the summed layer is v, and without it h.
    for S, layer, field in (None, 1, x[0] @ W), (np.diag(zeros[1]), 0, x[1] @ W.T):
        model = hm.BM.from_parameters(W=W, S=S, b=zeros[0], c=zeros[1])
        chains = engine_for(model.as_energy(), "numba").chains([*map(torch.from_numpy, x)])
        chains.relax(0)
        np.testing.assert_allclose(chains.states[layer], expit(field), atol=2e-5)


@pytest.mark.parametrize("peak", [0.49, 3.999, 6.99])
@pytest.mark.parametrize("sizes", [(257, 273), (1100, 64)])
def test_fields_follow_any_flips_when_every_weight_is_the_largest(sizes, peak):
    rng = np.random.default_rng(0)
    W = rng.choice([-1.0, 1.0], sizes) * round(peak * 1024 - 1) / 1024
    # Without these the fields would be so large that no unit flips.
    b, c = -W.sum(1) / 2, -W.sum(0) / 2
    engine = engine_for(hm.RBM.from_parameters(W=W, b=b, c=c).as_energy(), "numba")
    chains = engine.chains([torch.from_numpy(rng.random((9, n)).round()) for n in sizes])
    for _ in range(4):
        chains.sweep(1, torch.Generator().manual_seed(0))
        v, h = (x.numpy() for x in chains.states)
        fields = [chains.ensemble.fields[:, span] for span in engine.spans]
        np.testing.assert_array_equal(fields[0], b + h @ W.T)
        np.testing.assert_array_equal(fields[1], c + v @ W)


@pytest.mark.parametrize("fraction", [0, 0.5])
@pytest.mark.parametrize(
    ("graph", "sizes"), [("rbm", (257, 273)), ("rbm", (64, 1090)), ("dbm-3", (70, 993, 67, 1000))]
)
def test_chains_that_are_kept_as_bits_make_the_same_draws(graph, sizes, fraction, monkeypatch):
    engine, rng = engine_for(dense(graph, sizes)[0].as_energy(), "numba"), np.random.default_rng(0)
    states = [torch.from_numpy(rng.random((261, n)).round()) for n in sizes]
    states[0][0], states[0][1], states[0][-1, -1] = 0, 1, fraction
    base = [torch.from_numpy(rng.normal(size=n)) for n in sizes]
    taken = []

    def run(kernel):
        monkeypatch.setattr("harmonium._backends.cpu.engine.sweep_bits", kernel)
        generator = torch.Generator().manual_seed(0)
        plain, warm, annealed = (engine.chains(states, None, x) for x in (None, base, base))
        plain.sweep(3, generator)
        warm.sweep(3, generator, torch.linspace(0, 1, 261))
        weights = annealed.anneal(torch.tensor([0, 0.1, 0.5, 0.9]), generator)
        return weights, [x.ensemble[:2] for x in (plain, warm, annealed)]

    quick = run(lambda *arguments: taken.append(sweep_bits(*arguments)) or taken[-1])
    general = run(lambda *_: False)
    assert taken == [not fraction] * 3
    np.testing.assert_array_equal(quick[1], general[1])
    np.testing.assert_allclose(quick[0], general[0], atol=1e-3)


@pytest.mark.parametrize("method", ["ais", "raise"])
@pytest.mark.parametrize("depth", [1, 2])
def test_ais_makes_up_for_the_rounding_of_large_matrices(depth, method):
    # Every weight rounds to zero, which would take about 1.7 nats for each matrix from log Z.
    # The row is a typical one, as RAISE scores the annealing model, whose weights stay rounded.
    n, w, bias, on = 300, 0.4 * 2.0**-14, 2.0, 264
    weights, biases = [np.full((n, n), w)] * depth, [np.full(n, bias)] * (depth + 1)

    def log_sum(outer, held):
        """Sum over how many of ``outer`` free units beside the first hidden layer are on."""
        k = np.arange(outer + 1)
        ways = gammaln(outer + 1) - gammaln(k + 1) - gammaln(outer - k + 1)
        return logsumexp(ways + bias * (k + held) + n * np.logaddexp(0, bias + w * (k + held)))

    model, row = hm.DBM.from_parameters(weights=weights, biases=biases), np.arange(n) < on
    options = {"base": np.full(n, expit(bias)), "temperatures": 200, "seed": 0, "backend": "numba"}
    found = hm.log_likelihood(model, row, method=method, **options)
    exact = log_sum(n * (depth - 1), on) - log_sum(n * depth, 0)
    assert found.stderr < 0.05
    assert found.value == pytest.approx(exact, abs=4.5 * found.stderr)


def test_draws_are_independent_across_units_chains_and_long_runs(backend):
    run = hm.trajectory(hm.RBM(150, 150), 300, sweeps=514, every=257, seed=0, backend=backend)
    spins = 2 * np.array([np.hstack(frame) for frame in run]) - 1
    for rows in spins.reshape(600, 300), spins.transpose(0, 2, 1).reshape(600, 300):
        assert abs(np.triu(rows @ rows.T, 1)).max() < 6.5 * 300**0.5


@pytest.mark.parametrize("graph", ["bm-RWS", "dbm-3"])
def test_long_runs_keep_the_distribution(graph):
    model, tables, places = side_by_side(graph, 37)
    v = hm.sample(model, 700, sweeps=300, seed=0, backend="numba")
    for table, place in zip(tables, places, strict=True):
        assert_follows(v[:, place], table.visible)


@pytest.mark.parametrize("graph", ["rbm", "bm-WS", "bm-RWS", "dbm-3"])
def test_likelihoods_by_ais(graph):
    model, tables, places = side_by_side(graph, 37)
    X = np.empty((3, places.size))
    X[:, places] = np.stack([t.draw(3, np.random.default_rng(1))[0] for t in tables], 1)
    found = hm.log_likelihood(model, X, chains=150, temperatures=1000, seed=0, backend="numba")
    exact = sum(t.log_likelihood(X[:, place]) for t, place in zip(tables, places, strict=True))
    assert found.stderr < 0.05
    assert found.value == pytest.approx(exact.mean(), abs=4.5 * found.stderr)


def test_ais_over_more_summed_units_than_one_product_can_hold(backend):
    rng = np.random.default_rng(0)
    W, b, c = rng.normal(0, 0.02, (3, 2100)), np.zeros(3), rng.normal(0, 0.05, 2100)
    exact = np.logaddexp.reduce(np.logaddexp(0, c + all_states(3) @ W).sum(1))
    model = hm.RBM.from_parameters(W=W, b=b, c=c).float()
    options = {"chains": 64, "temperatures": 50, "base": [0.5] * 3, "backend": backend}
    found = hm.log_partition(model, method="ais", seed=0, **options)
    assert found.stderr < 0.05
    assert found.value == pytest.approx(exact, abs=4.5 * found.stderr)


def test_a_schedule_that_outlasts_many_refreshes_of_the_fields():
    model = random_model("bm-RWS")
    found = hm.log_partition(model, method="ais", temperatures=9001, seed=0, backend="numba")
    assert found.stderr < 0.005
    assert found.value == pytest.approx(Table(model).log_z, abs=4.5 * found.stderr)


@pytest.mark.parametrize(("graph", "count"), [("rbm", 6), ("bm-R", 4), ("dbm-3", 3)])
def test_exact_sums_that_take_several_chunks(graph, count):
    model, tables, _ = side_by_side(graph, count)
    found = hm.log_partition(model, method="exact")
    assert found.value == pytest.approx(sum(table.log_z for table in tables), abs=1e-5)

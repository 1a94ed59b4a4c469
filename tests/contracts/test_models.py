"""Every kind of unit in every model, sampler and backend, against enumeration and quadrature."""

from itertools import pairwise, permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import harmonium as hm
from tests.oracles.mixed import (
    DBNS,
    LAYERS,
    MACHINES,
    built,
    case,
    oracle_of,
    random_parameters,
    visible_draws,
    with_gaps,
)

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
machines = pytest.mark.parametrize("name", MACHINES)
models = pytest.mark.parametrize("name", MACHINES + DBNS)
COUPLED = [name for name in MACHINES if name.startswith(("bm-WS", "bm-RWS", "dbm"))]
FACTORISING = [name for name in MACHINES if name not in COUPLED]
WITHOUT_KERNELS = ("binomial",)
ERROR = {np.float32: 2e-4, np.float64: 1e-9}


@pytest.fixture(params=["numba", "torch"])
def backend(request):
    name = request.node.callspec.params.get("name", "")
    if request.param == "numba" and any(kind in name for kind in WITHOUT_KERNELS):
        pytest.skip("These units run in plain PyTorch only.")
    return request.param


def layers_of(oracle, x):
    return [x[:, columns] for columns in oracle.columns]


def assert_near(estimate, exact, most):
    assert estimate.stderr < most
    assert estimate.value == pytest.approx(exact, abs=4.5 * estimate.stderr + 1e-4)


def on_a_grid(oracle):
    """Return states that cover the model, and the log of each one's share of the integral."""
    axes, volume = [], 1.0
    for unit in oracle.units:
        # On a normal curve the trapezoid rule, with this step, is exact to 13 digits.
        step = 0.8 * oracle.sigma[unit.rows][0]
        axes.append(oracle.b[unit.rows] + step * np.arange(-14, 15) if unit.real else unit.values)
        volume *= step if unit.real else 1
    x = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))
    return x, oracle.log_weight(x) + np.log(volume)


# The oracle itself


@pytest.mark.parametrize(
    "name", ["bm-RW mixed bernoulli", "dbm spin gaussian categorical", DBNS[2]]
)
def test_the_oracle_agrees_with_quadrature(name):
    _, oracle = case(name)
    (x, log_w), exact = on_a_grid(oracle), oracle.given()
    assert exact.log_sum == pytest.approx(logsumexp(log_w), abs=1e-9)
    assert_allclose(exact.means, np.exp(log_w - exact.log_sum) @ oracle.features(x), 1e-8)


@pytest.mark.parametrize("name", ["rbm mixed mixed", "bm-RWS categorical categorical"])
def test_the_checks_of_samples_see_a_small_error(name):
    (_, oracle), (other, weaker) = case(name), case(name, scale=0.7)
    x = oracle.given().draw(4000, np.random.default_rng(0))
    oracle.given().assert_drawn(x)
    assert weaker.given().least_p_value(x) < 1e-7
    before, after = map(np.hstack, hm.trajectory(other, 4000, sweeps=2, seed=0))
    free = np.ones(before.shape, bool)
    assert is_a_sweep(weaker, before, after, free)
    assert not is_a_sweep(oracle, before, after, free)
    assert not is_a_sweep(weaker, before, before, free)


# Identities


@DTYPES
@machines
def test_energy_and_conditional_means(name, dtype):
    model, oracle = case(name, dtype)
    x = oracle.given().draw(20, np.random.default_rng(0))
    states, means = layers_of(oracle, x), oracle.conditional_means(oracle.features(x))
    assert_allclose(model.energy(*states), -oracle.log_weight(x), atol=ERROR[dtype], rtol=0)
    for layer, span in enumerate(oracle.spans):
        error = (model.conditional_mean(layer, states) - means[:, span]) / oracle.sigma[span]
        assert_allclose(error, 0, atol=ERROR[dtype])


@DTYPES
@pytest.mark.parametrize("name", FACTORISING)
def test_free_energy_and_posterior(name, dtype):
    model, oracle = case(name, dtype)
    V = visible_draws(oracle, 8)
    exact = [oracle.given(v) for v in V]
    assert_allclose(model.free_energy(V), [-v.log_sum for v in exact], atol=ERROR[dtype], rtol=0)
    for found, span in zip(hm.infer(model, V), oracle.spans[1:], strict=True):
        error = (found - [v.means[span] for v in exact]) / oracle.sigma[span]
        assert_allclose(error, 0, atol=ERROR[dtype])


@DTYPES
@models
def test_exact_partition_function_and_likelihood(name, dtype):
    model, oracle = case(name, dtype)
    V = visible_draws(oracle, 6)
    found = hm.log_likelihood(model, V)
    assert (found.kind, found.stderr) == ("exact", 0)
    assert_allclose(found.per_row, oracle.log_likelihood(V), atol=ERROR[dtype], rtol=0)
    log_z = hm.log_partition(model.rbms[-1] if name in DBNS else model)
    assert log_z.kind == "exact"
    assert log_z.value == pytest.approx(oracle.given().log_sum, abs=ERROR[dtype])


@pytest.mark.parametrize(
    "name", [name for name in MACHINES + DBNS if name.split()[1] == "gaussian"]
)
def test_a_density_integrates_to_one_in_the_users_units(name):
    model, oracle = case(name)
    step = 0.8 * oracle.sigma[:2]
    V = oracle.b[:2] + step * np.array(list(product(range(-14, 15), repeat=2)))
    assert np.exp(hm.log_likelihood(model, V).per_row).sum() * step.prod() == pytest.approx(1)


@pytest.mark.parametrize("name", COUPLED)
def test_the_bound_is_that_of_a_fixed_point_of_mean_field(name):
    model, oracle = case(name)
    V = visible_draws(oracle, 8)
    means, bounds = hm.mean_field(model, V)
    f, hidden = np.hstack([oracle.features(V), *means]), slice(oracle.spans[0].stop, None)
    assert_allclose(((oracle.conditional_means(f) - f) / oracle.sigma)[:, hidden], 0, atol=1e-4)
    assert_allclose(bounds[-1], oracle.bound(V, means), atol=1e-7)
    assert (np.diff(bounds, axis=0) > -1e-9).all()
    found = hm.log_likelihood(model, V, method="bound")
    assert_allclose(found.per_row, bounds[-1] - oracle.given().log_sum, atol=1e-6)
    assert (found.per_row < oracle.log_likelihood(V) + 1e-9).all()


@pytest.mark.parametrize("name", DBNS)
def test_a_dbn_is_bounded_by_its_upward_pass(name):
    model, oracle = case(name)
    V, lower = visible_draws(oracle, 4), oracle.lower
    expected = []
    for v in V:
        q = lower.given(v)
        joint = [oracle.given(x).log_sum for x in q.x]
        expected.append(q.p @ (joint - np.log(q.p)) - oracle.given().log_sum)
    assert_near(hm.log_likelihood(model, V, method="bound", seed=0), np.mean(expected), 0.03)
    tight = hm.log_likelihood(model, V, method="importance", seed=0)
    assert_near(tight, oracle.log_likelihood(V).mean(), 0.05)


@pytest.mark.parametrize("visible", ["spin", "categorical"])
def test_a_dbn_with_real_valued_parents(visible):
    model, oracle = case(f"dbn {visible} gaussian bernoulli")
    x, log_w = on_a_grid(oracle)
    V, which = np.unique(x[:, oracle.columns[0]], axis=0, return_inverse=True)
    p = np.bincount(which, np.exp(log_w - logsumexp(log_w)))
    drawn = hm.sample(model, 20_000, sweeps=30, seed=0)
    assert_allclose([(drawn == v).all(1).mean() for v in V], p, atol=0.015)
    found = hm.log_likelihood(model, V, seed=0)
    assert found.kind == "estimated bound"
    assert found.value < np.log(p).mean()


# Sampling


def is_a_sweep(oracle, before, after, free):
    """Return whether the layers were redrawn in some order, each from its first unit on."""
    assert_array_equal(after[~free], before[~free])
    orders = (np.concatenate(layers) for layers in permutations(oracle.columns[::-1]))
    return any(oracle.sweep_p_value(before, after, order, free) > 1e-6 for order in orders)


def assert_sweeps(model, oracle, V, n, backend):
    """Check single sweeps, with a different clamp in each of some rows and none in the others."""
    given = np.resize(with_gaps(V), (n, V.shape[1]))
    given[n // 2 :] = np.nan
    for clamps in given, None:
        run = hm.trajectory(model, n, sweeps=2, given=clamps, start=V[0], seed=0, backend=backend)
        before, after = (np.hstack(frame).astype(float) for frame in run)
        free = np.ones(before.shape, bool)
        if clamps is not None:
            free[:, : V.shape[1]] = np.isnan(given)
            assert_allclose(before[~free], given[~np.isnan(given)], rtol=1e-6)
        assert is_a_sweep(oracle, before, after, free)


@machines
def test_a_sweep_redraws_each_free_unit_from_its_conditional(name, backend):
    model, oracle = case(name, np.float32)
    assert_sweeps(model, oracle, visible_draws(oracle, 32), 6000, backend)


@pytest.mark.parametrize("name", FACTORISING)
def test_the_first_sweep_leads_from_the_start(name, backend):
    (model, oracle), n = case(name), 4000
    x = oracle.given().draw(1, np.random.default_rng(0))
    start = x[0, oracle.columns[0]]
    assert_allclose(hm.sample(model, 1, start=start, sweeps=0, backend=backend)[0], start, 1e-6)
    (frame,) = hm.trajectory(model, n, sweeps=1, start=start, seed=0, backend=backend)
    assert is_a_sweep(oracle, x.repeat(n, 0), np.hstack(frame), np.ones((n, x.shape[1]), bool))


@pytest.mark.parametrize(
    "sampler", [hm.Gibbs(), hm.ParallelTempering(3)], ids=["gibbs", "tempering"]
)
@models
def test_chains_keep_the_joint_distribution_under_the_clamp_of_their_row(name, sampler, backend):
    (model, oracle), rng, n = case(name, np.float32), np.random.default_rng(0), 2000
    clamps = np.tile(visible_draws(oracle, 1), (3, 1))
    clamps[0] = clamps[1, ::2] = clamps[2, 1::2] = np.nan
    exact = [oracle.given(clamp) for clamp in clamps[: 1 if name in DBNS else 3]]
    start = np.stack([mixture.draw(n, rng)[:, oracle.columns[0]] for mixture in exact], 1)
    options = {"start": np.vstack(start), "sampler": sampler, "seed": 0, "backend": backend}
    given = None if name in DBNS else np.tile(clamps, (n, 1))
    # Only the visible layer of the coldest chains can start from exact draws; the rest must settle.
    (frame,) = hm.trajectory(model, n * len(exact), sweeps=16, every=16, given=given, **options)
    for group, mixture in enumerate(exact):
        mixture.assert_drawn(np.hstack(frame)[group :: len(exact)])


@models
def test_default_samples_follow_the_model(name):
    model, oracle = case(name, np.float32)
    oracle.given().assert_drawn(hm.sample(model, 3000, seed=0))


# Annealing


@machines
def test_ais_with_few_temperatures(name, backend):
    model, oracle = case(name, np.float32)
    # A base from a weaker model spreads the weights, and so exposes any averaging of their logs.
    base = visible_draws(case(name, scale=0.6)[1], 200)
    options = {"base": base, "chains": 10_000, "seed": 0, "backend": backend}
    found = hm.log_partition(model, method="ais", temperatures=3 + len(name) % 2, **options)
    assert found.kind == "estimate"
    assert_near(found, oracle.given().log_sum, 0.02)


@pytest.mark.parametrize("name", COUPLED)
def test_clamped_ais_with_few_temperatures(name, backend):
    model, oracle = case(name, np.float32)
    V = visible_draws(oracle, 2)
    options = {"base": visible_draws(oracle, 200), "chains": 4000, "backend": backend}
    found = hm.log_likelihood(model, V, method="ais", temperatures=4, seed=0, **options)
    assert_near(found, oracle.log_likelihood(V).mean(), 0.03)


@machines
def test_raise_approaches_the_likelihood(name, backend):
    model, oracle = case(name, np.float32)
    V = visible_draws(oracle, 200)
    options = {"base": V, "temperatures": 24, "chains": 256, "seed": 0, "backend": backend}
    found = hm.log_likelihood(model, V, method="raise", **options)
    assert found.kind == "estimated bound"
    exact = hm.log_likelihood(model, V, method="exact").value  # which is checked above
    assert found.value == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(
    "name", ["rbm bernoulli gaussian", "rbm spin categorical", "bm-R categorical"]
)
def test_raise_estimates_a_distribution_however_short_the_schedule(name, backend):
    # RAISE is unbiased for the probabilities of the annealing model, and those sum to 1.
    model, oracle = case(name, np.float32)
    V = np.array(list(product(*(oracle.units[u].values for u in oracle.columns[0]))))
    options = {"temperatures": 3, "chains": 3000, "base": V, "seed": 0, "backend": backend}
    found = [hm.log_likelihood(model, v, method="raise", **options) for v in V]
    p, errors = np.exp([row.value for row in found]), np.array([row.stderr for row in found])
    assert p @ errors < 0.03
    assert p.sum() == pytest.approx(1, abs=4.5 * p @ errors)


# The gradient


def assert_phase(found, oracle, mixtures, error):
    """Compare statistics with exact ones, in units of the root mean square of each feature."""
    means = np.mean([mixture.means for mixture in mixtures], 0)
    products = np.mean([mixture.products for mixture in mixtures], 0)
    size = np.where(oracle.real, np.hypot(means, oracle.sigma), 1)
    assert_allclose((np.concatenate(found.means) - means) / oracle.sigma, 0, atol=2 * error)
    for left, right in oracle.pairs:
        block = oracle.spans[left], oracle.spans[right]
        if oracle.allowed[block].any():
            gaps = (found.pairs[left, right] - products[block]) / np.outer(size, size)[block]
            assert_allclose(gaps[oracle.allowed[block]], 0, atol=error)


@machines
def test_statistics_are_the_two_phases(name, backend):
    model, oracle = case(name)
    V, options = visible_draws(oracle, 4), {"n": 8000, "sweeps": 20, "seed": 0, "backend": backend}
    data = hm.statistics(model, V, posterior="gibbs", **options)
    assert_phase(data, oracle, [oracle.given(v) for v in V], 0.045 if name in COUPLED else 1e-9)
    assert_phase(hm.statistics(model, **options), oracle, [oracle.given()], 0.045)


@pytest.mark.parametrize("name", ["bm-RWS mixed mixed", "bm-RW mixed mixed"])
def test_the_phases_differ_by_the_gradient_of_the_likelihood(name):
    graph = name.split()[0]
    parameters = random_parameters(graph, LAYERS["mixed"])
    model, oracle = built(graph, parameters), oracle_of(parameters)
    V = visible_draws(case(name, seed=1)[1], 3)
    options = {"n": 60_000, "sweeps": 25, "seed": 0}
    data, free = (
        hm.statistics(model, V, posterior="gibbs", **options),
        hm.statistics(model, **options),
    )
    for matrix, pair in zip(graph[3:], oracle.pairs, strict=True):
        direction = parameters[matrix]  # it has the right scale in every entry
        up, down = (
            oracle_of(parameters | {matrix: direction * (1 + step)}).log_likelihood(V).mean()
            for step in (1e-5, -1e-5)
        )
        slope = ((data.pairs[pair] - free.pairs[pair]) * direction).sum()
        assert slope == pytest.approx((up - down) / 2e-5, abs=0.08)


# Parameters and files


@DTYPES
@models
def test_parameters_and_files_give_the_same_model_back(name, dtype, tmp_path):
    model, oracle = case(name, dtype)
    x, exported = oracle.given().draw(8, np.random.default_rng(0)), model.to_parameters()
    V, again = x[:, oracle.columns[0]], oracle_of(exported)
    assert_allclose(again.log_weight(x), oracle.log_weight(x), atol=ERROR[dtype], rtol=0)
    assert_allclose(again.sigma, oracle.sigma, ERROR[dtype])
    for part in exported.get("rbms", [exported]):
        assert (part["b"] if "b" in part else part["biases"][0]).dtype == dtype
    hm.save(model, tmp_path / "model.safetensors")
    loaded, rebuilt = hm.load(tmp_path / "model.safetensors"), built(name.split()[0], exported)
    assert (type(loaded), loaded.layers, rebuilt.layers) == (
        type(model),
        model.layers,
        model.layers,
    )
    assert_array_equal(oracle_of(loaded.to_parameters()).log_weight(x), again.log_weight(x))
    scores = [hm.log_likelihood(each, V).per_row for each in (model, loaded, rebuilt)]
    assert_array_equal(scores[1], scores[0])
    assert_allclose(scores[2], scores[0], atol=ERROR[dtype], rtol=0)


@models
def test_a_fitted_model_is_the_one_that_its_parameters_describe(name, backend, tmp_path):
    source, truth = case(name)
    graph, (visible, *hidden), V = name.split()[0], source.layers, visible_draws(truth, 200)
    if graph.startswith("bm"):
        couplings = {"visible_couplings": "R" in graph, "hidden_couplings": "S" in graph}
        model = hm.BM(visible, *hidden, **couplings)
    else:
        model = type(source)(visible, hidden[0] if graph == "rbm" else hidden)
    method = hm.PCD(k=1, chains=32)
    hm.fit(model, V, method=method, steps=10, learning_rate=0.05, seed=0, backend=backend)
    hm.save(model, tmp_path / "model.safetensors")
    oracle, model = oracle_of(model.to_parameters()), hm.load(tmp_path / "model.safetensors")
    assert_allclose(
        hm.log_likelihood(model, V[:3]).per_row, oracle.log_likelihood(V[:3]), atol=1e-3
    )
    if name in MACHINES:
        x = oracle.given().draw(3, np.random.default_rng(0))
        assert_allclose(model.energy(*layers_of(oracle, x)), -oracle.log_weight(x), atol=1e-3)
        assert hm.log_partition(model).value == pytest.approx(oracle.given().log_sum, abs=1e-3)


# Wide layers: past one vector and one tile of the kernels, and with units that straddle them

WIDE = {
    "spins": hm.Spin(131),
    "gaussians": hm.Gaussian(67),
    "bases": hm.Categorical(33, 4),
    "residues": hm.Categorical(7, 21),
    "ragged": hm.Categorical(9, [15, 2, 17, 33, 16, 32, 1, 5, 70]),
    "one-large": hm.Categorical(2, [3, 260]),
    "mixed": [
        *(hm.Bernoulli(13), hm.Categorical(1, 5), hm.Gaussian(9), hm.Spin(30)),
        *(hm.Categorical(2, [17, 40]), hm.Bernoulli(3), hm.Gaussian(1), hm.Spin(20)),
    ],
}
NARROW = [hm.Spin(1), hm.Categorical(1, 3)]
wide = pytest.mark.parametrize("layer", WIDE)
sides = pytest.mark.parametrize("side", ["visible", "hidden"])


def wide_rbm(layer, side, scale):
    """Return an RBM, its oracle, and the units of its narrow layer, which the oracle lists."""
    layers = [WIDE[layer], NARROW][:: 1 if side == "visible" else -1]
    parameters = random_parameters("rbm", layers, scale=scale, dtype=np.float32)
    oracle = oracle_of(parameters)
    return built("rbm", parameters), oracle, oracle.columns[side == "visible"]


@sides
@wide
def test_wide_layers_are_summed_and_annealed(layer, side, backend):
    model, oracle, narrow = wide_rbm(layer, side, 0.15)
    V, log_z = visible_draws(oracle, 200, listed=narrow), oracle.given((), narrow).log_sum
    found = hm.log_likelihood(model, V[:2], backend=backend)
    assert_allclose(found.per_row, oracle.log_likelihood(V[:2], narrow), atol=1e-3)
    options = {"base": V, "temperatures": 8, "chains": 1000, "seed": 0, "backend": backend}
    assert_near(hm.log_partition(model, method="ais", **options), log_z, 0.05)


@sides
@wide
def test_wide_layers_are_tempered(layer, side):
    model, oracle, narrow = wide_rbm(layer, side, 0.25)
    options = {"sampler": hm.ParallelTempering(3), "seed": 0, "backend": "numba"}
    (frame,) = hm.trajectory(model, 1500, sweeps=30, every=30, **options)
    pairs = [(u, narrow[0]) for u in range(len(oracle.units)) if u != narrow[0]]
    oracle.given((), narrow).assert_drawn(np.hstack(frame), pairs[::4])


@pytest.mark.parametrize(
    "name",
    [
        "rbm gaussians ragged",
        "rbm one-large spins",
        "rbm mixed mixed",
        "bm-R spins",
        "bm-R residues",
        "bm-RWS ragged bases",
        "bm-RWS mixed one-large",
        "dbm bases gaussians residues",
    ],
)
def test_a_sweep_of_wide_layers(name, backend):
    graph, *layers = name.split()
    layers = [WIDE[layer] for layer in layers]
    parameters = random_parameters(graph, layers, scale=0.25, dtype=np.float32)
    model, oracle = built(graph, parameters), oracle_of(parameters)
    assert_sweeps(model, oracle, hm.sample(model, 32, sweeps=2, seed=0), 1000, backend)


@pytest.mark.parametrize("layer", ["spins", "gaussians", "ragged", "mixed"])
def test_a_dbn_draws_a_wide_visible_layer(layer):
    parameters = random_parameters("dbn", [WIDE[layer], NARROW, 2], dtype=np.float32)
    model, oracle = built("dbn", parameters), oracle_of(parameters)
    exact = oracle.given((), oracle.columns[1])
    exact.assert_drawn(hm.sample(model, 2000, sweeps=20, seed=0), pairwise(oracle.columns[0]))

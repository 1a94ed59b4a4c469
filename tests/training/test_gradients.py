"""One step of plain gradient ascent shows `fit`'s gradient, which must agree with enumeration."""

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

import harmonium as hm
from harmonium._backends.choice import engine_for
from tests.oracles.binary import MACHINES, Table, all_states, random_model

PLAIN = {"optimizer": "sgd", "schedule": "constant", "centering": False, "l1": 0, "l2": 0}
X = all_states(4)[[1, 2, 2, 7, 7, 7, 12, 13, 14, 14]]
FACTORISING = ["rbm", "bm", "bm-R", "bm-RW", "dbm-1"]
COUPLED = [graph for graph in MACHINES if graph not in FACTORISING]
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
CHAINS = 10_000
# Five standard errors of the mean of that many values between 0 and 1.
NOISE = 5 * 0.5 / CHAINS**0.5


def flat(model):
    """Return a, J and J's free entries, with -E = a·x + x·Jx / 2 over all units together."""
    given = model.to_parameters()
    if "weights" in given:
        biases = given["biases"]
        blocks = {(i, i + 1): W for i, W in enumerate(given["weights"])}
    else:
        biases = [given[name] for name in "bc" if name in given]
        places = {"R": (0, 0), "W": (0, 1), "S": (1, 1)}
        blocks = {place: given[name] for name, place in places.items() if name in given}
    ends = np.cumsum([0, *map(len, biases)])
    J, free = np.zeros((2, ends[-1], ends[-1]))
    for (i, j), W in blocks.items():
        block = slice(ends[i], ends[i + 1]), slice(ends[j], ends[j + 1])
        J[block], free[block] = W, 1
    apart = 1 - np.eye(len(J))
    free = np.maximum(free, free.T) * apart * given.get("mask", 1)
    return np.concatenate(biases) + J.diagonal(), (J + J.T) * apart, free


def seen_gradient(model, rows, **settings):
    a, J, _ = flat(model)
    rate = 0.125
    hm.fit(model, rows, steps=1, learning_rate=rate, batch_size=len(rows), **PLAIN, **settings)
    new_a, new_J, _ = flat(model)
    return (new_a - a) / rate, (new_J - J) / rate


def statistics(states, weights):
    return weights @ states, (weights * states.T) @ states


def assert_is_contrast(seen, positive, negative, free, tolerance):
    np.testing.assert_allclose(seen[0], positive[0] - negative[0], atol=tolerance)
    np.testing.assert_allclose(seen[1], (positive[1] - negative[1]) * free, atol=tolerance)
    assert not seen[1][free == 0].any()


def clamped(table):
    """Return the joint distribution of the rows of X and their exact posteriors."""
    return np.mean([table.given(row) for row in X], axis=0)


def mean_field(model):
    """Return each row of X with its hidden means; the couplings must leave one fixed point."""
    a, J, _ = flat(model)
    x = np.hstack([X, np.full((len(X), len(a) - 4), 0.5)])
    for unit in [*range(4, len(a))] * 200:
        x[:, unit] = expit(a[unit] + x @ J[unit])
    return x


@DTYPES
@pytest.mark.parametrize("graph", MACHINES)
def test_pcd_follows_the_likelihood_gradient(graph, dtype, backend):
    model = random_model(graph, scale=1.0, dtype=dtype)
    table = Table(model)
    method = hm.PCD(25, CHAINS, posterior="gibbs", iterations=15)
    rows = X if graph in FACTORISING else np.tile(X, (CHAINS // len(X), 1))
    seen = seen_gradient(model, rows, method=method, backend=backend, seed=0)
    phases = [statistics(table.states, joint) for joint in (clamped(table), table.joint)]
    assert_is_contrast(seen, *phases, flat(model)[2], NOISE * (1 if rows is X else 2**0.5))
    assert next(model.parameters()).numpy().dtype == dtype


@pytest.mark.parametrize("graph", COUPLED)
def test_mean_field_gives_the_gradient_of_the_bound(graph, backend):
    model = random_model(graph, scale=1.0)
    table, means = Table(model), mean_field(model)
    method = hm.PCD(25, CHAINS, posterior="mean-field", iterations=50)
    seen = seen_gradient(model, X, method=method, backend=backend, seed=0)
    positive = statistics(means, np.full(len(X), 1 / len(X)))
    assert_is_contrast(seen, positive, statistics(table.states, table.joint), flat(model)[2], NOISE)


@pytest.mark.parametrize("graph", ["rbm", "bm-R", "bm-RWS", "bm-masked", "dbm-2", "dbm-3"])
def test_tempering_follows_the_likelihood_gradient(graph, backend):
    model = random_model(graph, scale=1.0, dtype=np.float32)
    table, sampler = Table(model), hm.ParallelTempering(3)
    method = hm.PCD(15, CHAINS, sampler=sampler, posterior="gibbs", iterations=15)
    rows = np.tile(X, (CHAINS // len(X), 1))
    seen = seen_gradient(model, rows, method=method, backend=backend, seed=0)
    phases = [statistics(table.states, joint) for joint in (clamped(table), table.joint)]
    assert_is_contrast(seen, *phases, flat(model)[2], NOISE * 2**0.5)
    assert len(sampler.swap_rates) == 2
    assert min(sampler.swap_rates) > 0


@pytest.mark.parametrize("graph", ["rbm", "bm-WS", "bm-RW", "dbm-2"])
def test_tempering_stays_right_from_step_to_step(graph, backend):
    """The rate is negligible, so each step sees the same model, also after the ladder has moved."""
    model, rate, path = random_model(graph, scale=1.0), 1e-4, []
    table, sampler = Table(model), hm.ParallelTempering(3)
    positive = mean_field(model).mean(0)
    settings = PLAIN | {"learning_rate": rate, "steps": 90, "record_every": 10, "backend": backend}
    callbacks = [lambda model, _: path.append(flat(model)[0])]
    method = hm.PCD(2, 500, sampler=sampler, posterior="mean-field", iterations=30)
    hm.fit(model, X, method=method, callbacks=callbacks, seed=0, **settings)
    seen = (path[-1] - path[0]) / (80 * rate)
    np.testing.assert_allclose(seen, positive - table.joint @ table.states, atol=NOISE)
    assert sampler.betas != (0, 0.5, 1)
    assert all(0.3 < share < 0.99 for share in sampler.swap_rates)


@pytest.mark.parametrize("graph", MACHINES)
def test_taking_means_leaves_the_kernels_padding_at_zero(graph):
    """Anything else there is taken for a unit, whose weights lie beyond the end of the matrix."""
    model = random_model(graph)
    engine = engine_for(model.as_energy(), "numba")
    chains = engine.chains([torch.zeros(3, units.n) for units in model.layers])
    chains.sweep(1, torch.Generator(), means=True)
    inside = sum(int(x.count_nonzero()) for x in chains.states)
    assert np.count_nonzero(chains.ensemble.states) == inside


# The units of one sweep, and those that are drawn once more to match the last visible state.
SWEEPS = {
    "rbm": ([4, 5, 6, 0, 1, 2, 3], [4, 5, 6]),
    "bm-R": ([0, 1, 2, 3], []),
    "bm-RW": ([4, 5, 6, 0, 1, 2, 3], [4, 5, 6]),
    "bm-RWS": ([4, 5, 6, 0, 1, 2, 3], []),
    "bm-masked": ([4, 5, 6, 0, 1, 2, 3], []),
    "dbm-2": ([4, 5, 6, 7, 8, 0, 1, 2, 3], [4, 5, 6]),
    "dbm-3": ([4, 5, 6, 9, 10, 7, 8, 0, 1, 2, 3], [4, 5, 6, 9, 10]),
}


@pytest.mark.parametrize(("k", "dtype"), [(1, np.float32), (3, np.float64)])
@pytest.mark.parametrize("graph", SWEEPS)
def test_cd_has_its_exact_expectation(graph, k, dtype, backend):
    model = random_model(graph, dtype=dtype)
    table, (sweep, last) = Table(model), SWEEPS[graph]
    method = hm.CD(k, posterior="gibbs", iterations=30)
    rows = np.tile(X, (2 * CHAINS // len(X), 1))
    seen = seen_gradient(model, rows, method=method, backend=backend, seed=0)
    start = clamped(table)
    phases = [statistics(table.states, p) for p in (start, table.redraw(start, sweep * k + last))]
    assert_is_contrast(seen, *phases, flat(model)[2], NOISE)


def test_persistent_chains_go_on_where_they_were(backend):
    """With a negligible rate, the gradient of step t has chains that have made t sweeps."""
    model = random_model("rbm", scale=3.0, seed=3)
    table, (sweep, last), rate = Table(model), SWEEPS["rbm"], 1e-3
    path = [flat(model)[0]]
    settings = PLAIN | {"learning_rate": rate, "steps": 3, "record_every": 1, "backend": backend}
    callbacks = [lambda model, _: path.append(flat(model)[0])]
    hm.fit(model, X, method=hm.PCD(1, CHAINS), callbacks=callbacks, seed=0, **settings)
    start = clamped(table)
    expected = [(start - table.redraw(start, sweep * t + last)) @ table.states for t in (1, 2, 3)]
    assert np.abs(expected[2] - expected[0]).max() > 3 * NOISE
    np.testing.assert_allclose(np.diff(path, axis=0) / rate, expected, atol=NOISE)


@pytest.mark.parametrize("graph", ["rbm", "bm-RW", "dbm-2"])
def test_weights_equal_repeated_rows(graph, backend):
    distinct, counts = np.unique(X, axis=0, return_counts=True)
    distinct, counts = np.vstack([distinct, np.ones(4)]), np.append(counts, 0)
    settings = {"method": hm.PCD(5, 100, posterior="mean-field"), "backend": backend, "seed": 0}
    repeated = seen_gradient(random_model(graph, scale=1.0), X, **settings)
    weighted = seen_gradient(
        random_model(graph, scale=1.0), distinct, sample_weight=1e307 * counts * 5, **settings
    )
    # The kernel's mean field stops a little short of its fixed point, and the two starts differ.
    tolerance = 1e-3 if (graph, backend) == ("dbm-2", "numba") else 1e-4
    for ours, theirs in zip(weighted, repeated, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


@pytest.mark.parametrize("method", [hm.CD(), hm.PCD(2, 64)], ids=repr)
@pytest.mark.parametrize("batch_size", [8, 16])
def test_weights_give_the_distribution_that_is_learnt(method, batch_size):
    target = Table(random_model("bm-R", scale=1.0)).visible
    model = hm.BM(4)
    settings = {"steps": 600, "learning_rate": 0.05, "l1": 0, "l2": 0, "seed": 0}
    hm.fit(
        model, all_states(4), sample_weight=target, method=method, batch_size=batch_size, **settings
    )
    assert target @ np.log(target / Table(model).visible) < 0.02 < target @ np.log(target * 16) / 10


# From here on the gradient has no noise. Visible biases of ±60 pin the chains to one known row.


def pinned(graph, visible, hidden, dtype):
    """Return a model whose chains all show one row, and that row."""
    parameters = random_model(graph, visible, hidden, scale=0.05, dtype=dtype).to_parameters()
    row = (np.arange(visible) % 3 == 0).astype(float)
    model = hm.RBM if graph == "rbm" else hm.BM
    return model.from_parameters(**parameters | {"b": (120 * row - 60).astype(dtype)}), row


def centred_ascent(model, rows, row, optimiser, shares, l2, centring):
    """Train with autograd and torch.optim on the parameters of E(x - μ), and return a and J."""
    a, J, free = map(torch.tensor, flat(model))
    n, rows, row = len(row), torch.tensor(rows), torch.tensor(row)[None]

    def completed(v, a, J):
        return torch.hstack([v, torch.sigmoid(a[n:] + v @ J[:n, n:])]).detach()

    bias, upper = torch.zeros_like(a, requires_grad=True), J.triu().requires_grad_()
    steps = optimiser([bias, upper])
    rate, means = steps.param_groups[0]["lr"], completed(rows, a, J).mean(0)
    for share in shares:
        data, chain = completed(rows, a, J), completed(row, a, J)
        means = 0.99 * means + 0.01 * data.mean(0)
        offset = means * centring
        bias.data = a + J @ offset
        x, W = torch.vstack([data, chain]) - offset, upper * free.triu()
        energy = -x @ bias - ((x @ W) * x).sum(1)
        steps.zero_grad()
        (energy[:-1].mean() - energy[-1] + l2 * (W**2).sum() / 2).backward()
        steps.param_groups[0]["lr"] = rate * share
        steps.step()
        J = (upper + upper.T).detach()
        a = bias.detach() - J @ offset
    return a.numpy(), J.numpy()


OPTIMISERS = {
    "sgd": lambda values: torch.optim.SGD(values, 0.02),
    "adam": lambda values: torch.optim.Adam(values, 0.02, eps=1e-6),
    "adam-plain": lambda values: torch.optim.Adam(values, 0.02, (0.0, 0.999), eps=1e-6),
}
DONE = np.arange(6) / 6
SCHEDULES = {"constant": np.ones(6), "linear": 1 - DONE, "cosine": np.cos(np.pi * DONE / 2) ** 2}


@DTYPES
@pytest.mark.parametrize("method", [hm.CD(), hm.PCD(1, 4)], ids=["CD", "PCD"])
@pytest.mark.parametrize("graph", ["rbm", "bm-RW"])
@pytest.mark.parametrize(
    ("optimizer", "schedule", "l2", "centring"),
    [
        ("adam", "cosine", 0.5, True),
        ("adam", "constant", 0.0, True),
        ("adam", "linear", 0.5, False),
        ("sgd", "linear", 0.5, True),
        ("sgd", "cosine", 0.0, False),
    ],
)
def test_steps_equal_torch_optim_on_centred_parameters(
    optimizer, schedule, l2, centring, graph, dtype, method, backend
):
    model, row = pinned(graph, 4, [3], dtype)
    lags = optimizer == "adam" and isinstance(method, hm.PCD)
    reference = OPTIMISERS[optimizer + "-plain" * lags], SCHEDULES[schedule], l2, centring
    a, J = centred_ascent(model, X, row, *reference)
    settings = {"optimizer": optimizer, "schedule": schedule, "l2": l2, "centering": centring}
    settings |= {"learning_rate": 0.02, "l1": 0, "steps": 6, "backend": backend}
    hm.fit(model, X, method=method, seed=0, **settings)
    tolerance = 1e-9 if (dtype, backend) == (np.float64, "torch") else 1e-4
    np.testing.assert_allclose(flat(model)[0], a, atol=tolerance)
    np.testing.assert_allclose(flat(model)[1], J, atol=tolerance)


def test_rmsprop_is_adam_without_momentum(backend):
    model, row = pinned("rbm", 4, [3], np.float64)

    def optimiser(values):
        return torch.optim.Adam(values, 0.02, betas=(0.0, 0.99), eps=1e-6)

    a, J = centred_ascent(model, X, row, optimiser, np.ones(6), 0.0, True)
    settings = {"optimizer": "rmsprop", "schedule": "constant", "learning_rate": 0.02, "steps": 6}
    hm.fit(model, X, method=hm.CD(), l1=0, l2=0, backend=backend, **settings)
    np.testing.assert_allclose(flat(model)[0], a, atol=1e-4)
    np.testing.assert_allclose(flat(model)[1], J, atol=1e-4)


@pytest.mark.parametrize("graph", ["rbm", "bm-RW"])
@pytest.mark.parametrize(
    ("visible", "hidden", "rows"),
    [
        (1, 1, 2),
        (15, 17, 31),
        (16, 64, 256),
        (65, 129, 257),
        (130, 63, 5),
        (193, 260, 600),
        (273, 257, 40),
        (70, 993, 40),
    ],
)
def test_the_kernels_take_the_same_steps_past_every_tail_and_tile(graph, visible, hidden, rows):
    data = np.random.default_rng(0).random((rows, visible)) < 0.3
    models = {name: pinned(graph, visible, [hidden], np.float32)[0] for name in ("numba", "torch")}
    start = flat(models["torch"])[1]
    settings = {"optimizer": "sgd", "learning_rate": 0.01, "l1": 0.02, "l2": 0.1, "steps": 3}
    for name, model in models.items():
        hm.fit(model, data, method=hm.PCD(1, 3), batch_size=rows, backend=name, **settings)
    (a, J, _), (a_torch, J_torch, _) = map(flat, models.values())
    assert np.abs(J - start).max() > 1e-4
    # The kernels compute fields from large matrices that are rounded to 14 bits.
    np.testing.assert_allclose(J, J_torch, atol=1e-6 if visible * hidden < 1 << 16 else 5e-6)
    np.testing.assert_allclose(a, a_torch, atol=5e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rmsprop"])
@pytest.mark.parametrize(("l1", "l2"), [(0.03, 0.0), (0.0, 0.2), (0.02, 0.05)])
def test_training_ends_at_the_maximum_of_the_penalised_likelihood(optimizer, l1, l2, backend):
    """There the gradient is l2 w + l1 sign w, or smaller than l1 where w is zero."""
    target, states = Table(random_model("bm-R", scale=1.0)).visible, all_states(4)
    model, rate = hm.BM(4), 2.0 if optimizer == "sgd" else 0.05
    settings = {"optimizer": optimizer, "learning_rate": rate, "l1": l1, "l2": l2, "seed": 0}
    method = hm.PCD(1, 1000)
    hm.fit(
        model, states, sample_weight=target, method=method, steps=250, backend=backend, **settings
    )
    _, J, free = flat(model)
    means, pairs = statistics(states, target - Table(model).visible)
    pull = (pairs - l2 * J) * free
    np.testing.assert_allclose(means, 0, atol=0.006)
    live = np.abs(J) > 0.02
    assert live.any()
    np.testing.assert_allclose(pull[live], l1 * np.sign(J[live]), atol=0.006)
    assert np.abs(pull).max() < l1 + 0.006


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_l1_gives_exact_zeros_and_spares_the_biases(optimizer, backend):
    model = random_model("bm-R", scale=0.2)
    settings = {"optimizer": optimizer, "learning_rate": 1.0 if optimizer == "sgd" else 0.1}
    hm.fit(model, X, l1=0.5, steps=150, method=hm.PCD(1), backend=backend, seed=0, **settings)
    a, J, _ = flat(model)
    assert not J.any()
    np.testing.assert_allclose(a, logit(X.mean(0)), atol=0.1)


@pytest.mark.parametrize(("penalised", "spared"), ["RW", "WR"])
def test_a_pair_of_penalties_is_for_within_layers_and_between(penalised, spared, backend, tmp_path):
    X, pair = all_states(4)[[0, 3, 12, 15]], [0.0, 0.0]
    pair[penalised == "W"] = 1.0
    settings = {"steps": 20, "method": hm.PCD(1, 16), "backend": backend, "seed": 0}
    settings |= {"checkpoint": tmp_path / "run", "resume": True, "learning_rate": 0.1}
    for name, most in ("l1", 0), ("l2", 0.2):
        for _ in range(2):  # the second time, the pair is compared with the checkpoint's
            model = random_model("bm-RW")
            hm.fit(model, X, **settings | {"l1": 0, "l2": 0, name: pair, "steps": 150})
        found = model.to_parameters()
        assert np.abs(found[penalised]).max() <= most < np.abs(found[spared]).max() - 0.5
        (tmp_path / "run").unlink()

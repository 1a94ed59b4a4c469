"""What algorithms ask of a unit, for each registered kind and for two that a user might write."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import binom, chisquare
from torch.special import log_ndtr, ndtr, ndtri

import harmonium as hm
from harmonium._units.base import KINDS, Slot, Slots, Units, beside
from harmonium._units.mixed import joined
from tests.oracles.mixed import (
    LAYERS,
    MACHINES,
    built,
    case,
    oracle_of,
    random_parameters,
    visible_draws,
)

FEATURES = np.array([[-1, 1], [-0.4, -1], [0.3, -0.6], [1, 0.8]])  # of each of four levels


@dataclass(frozen=True)
class Ordered(Units):
    """Each level has its own bias, and couplings see two features of it."""

    table = np.hstack([np.eye(4), FEATURES])
    levels = 0, 1, 2, 3

    def _logits(self, field):
        return field.unflatten(-1, (-1, 6)) @ beside(field, self.table).T

    def mean(self, field):
        return (self._logits(field).softmax(-1) @ beside(field, self.table)).flatten(-2)

    def sample(self, field, generator):
        logits = self._logits(field)
        noise = torch.empty_like(logits).exponential_(generator=generator).log()
        return self.statistics((logits - noise).argmax(-1).to(field))

    def log_partition(self, field):
        return self._logits(field).logsumexp(-1).repeat_interleave(6, -1) / 6

    def entropy(self, mean):
        p = mean * beside(mean, self.slots.level >= 0)
        return -p.xlogy(p)

    def variance(self, mean):
        p = mean.unflatten(-1, (-1, 6))[..., :4]
        return (p @ beside(mean, self.table**2)).flatten(-2) - mean**2

    def field_for(self, mean, smoothing):
        return (
            (mean * (1 - smoothing) + smoothing / 4)
            .log()
            .where(beside(mean, self.slots.level) >= 0, 0)
        )

    def statistics(self, values):
        rows = beside(values, self.table)
        x = sum((0 * values + (values == k))[..., None] * rows[k] for k in self.levels)
        return x.reshape(*values.shape[:-1], self.width)

    def values(self, x):
        return x.unflatten(-1, (-1, 6))[..., :4].argmax(-1).to(x)

    @property
    def width(self):
        return 6 * self.n

    @cached_property
    def slots(self):
        own = [Slot(level, coupled=False, low=0, high=1) for level in self.levels]
        return Slots.repeated(self.n, *own, Slot(), Slot())


@dataclass(frozen=True)
class Rectified(hm.Gaussian):
    """A normal law, cut off below zero."""

    is_standardised = False

    def _parts(self, field):
        centre, sigma = self.conventional(field).unflatten(-1, (-1, 2)).unbind(-1)
        return centre, sigma, centre / sigma

    @staticmethod
    def _moments(a):
        first = a + (-(a**2) / 2 - log_ndtr(a)).exp() / (2 * np.pi) ** 0.5
        return first, 1 + a * first

    def mean(self, field):
        _, sigma, a = self._parts(field)
        first, second = self._moments(a)
        return torch.stack([sigma * first, sigma**2 * second], -1).flatten(-2)

    def sample(self, field, generator):
        centre, sigma, a = self._parts(field)
        u = 1 - torch.empty_like(a).uniform_(generator=generator)
        return self.statistics((centre - sigma * ndtri(u * ndtr(a))).clamp(min=0))

    def log_partition(self, field):
        cut = log_ndtr(self._parts(field)[2]).repeat_interleave(2, -1) / 2
        return super().log_partition(field) + cut

    def field_for(self, mean, smoothing):
        mean = mean.lerp(self.mean(self.rest(mean)), smoothing)
        ratio, a = mean[..., ::2] ** 2 / mean[..., 1::2], torch.zeros_like(mean[..., ::2])
        for step in 4 * 0.5 ** np.arange(50):
            first, second = self._moments(a)
            a = a + step * (ratio - first**2 / second).sign()
        sigma = mean[..., ::2] / self._moments(a)[0]
        return self.natural(torch.stack([a * sigma, sigma], -1).flatten(-2))

    def entropy(self, mean):
        field = self.field_for(mean, 0)
        return self.log_partition(field) - field * mean

    def allows(self, values):
        return np.isfinite(values) & (values >= 0)


def as_units(layer):
    return joined(layer) if isinstance(layer, list) else layer


EVERY = {name: as_units(layers[1]) for name, layers in LAYERS.items()}
EVERY |= {"ordered": Ordered(2), "rectified": Rectified(2)}
every = pytest.mark.parametrize("units", EVERY.values(), ids=EVERY)


def some_field(units):
    noise = torch.from_numpy(np.random.default_rng(0).normal(0, 0.5, units.width))
    return units.rest(noise) + noise * beside(noise, ~units.slots.precision)


def test_every_registered_kind_is_in_every_family_of_the_contract_tests():
    for graph in {name.split()[0] for name in MACHINES}:
        models = [case(name)[0] for name in MACHINES if name.split()[0] == graph]
        seen = {type(block) for model in models for block in model.layers[0].blocks}
        assert seen == set(KINDS.values())


@every
def test_the_moments_are_the_derivatives_of_the_log_partition_function(units):
    field, shown = some_field(units), ~units.slots.precision

    def total(x):
        return units.log_partition(x).sum()

    assert_allclose(units.mean(field), torch.func.grad(total)(field), atol=1e-9)
    second = torch.autograd.functional.hessian(total, field).diagonal()
    assert_allclose(units.variance(units.mean(field))[shown], second[shown], atol=1e-9)


@every
def test_the_entropy_and_the_field_follow_from_the_mean(units):
    field = some_field(units)
    mean, log_z = units.mean(field), units.log_partition(field).sum()
    assert_allclose(units.entropy(mean).sum(), log_z - field @ mean, atol=1e-7)
    assert_allclose(units.mean(units.field_for(mean, 0)), mean, atol=1e-7)
    assert_allclose(units.natural(units.conventional(field)), field)


@every
def test_draws_are_the_states_of_allowed_values_with_the_right_mean(units):
    field = some_field(units)
    x = units.sample(field.expand(20_000, -1), torch.Generator().manual_seed(0))
    values = units.values(x)
    assert units.allows(values.numpy()).all()
    assert_allclose(units.statistics(values), x)
    assert_allclose(units.statistics(values.numpy()), x)
    assert ((x.mean(0) - units.mean(field)).abs() < 5 * x.std(0) / len(x) ** 0.5).all()
    values[:, 0] = torch.nan
    assert (units.statistics(values).isnan().numpy() == (units.slots.unit == 0)).all()


@every
def test_the_listed_states_sum_to_the_partition_function(units):
    field, x = some_field(units), units.listed(torch.arange(units.count)).double()
    finite = beside(x, units.finite[units.slots.unit])
    assert len(x.unique(dim=0)) == units.count
    found = ((x * field + units.log_measure(x)) @ finite).logsumexp(0)
    assert_allclose(found, units.log_partition(field) @ finite, atol=1e-6)


def test_the_pseudo_likelihood_of_counts_is_that_of_their_conditionals():
    assert hm.pseudo_likelihood(hm.BM(hm.Binomial(2, 2)), [0, 2]).value == pytest.approx(
        -4 * np.log(2)
    )
    model, oracle = case("bm-R binomial")
    V = visible_draws(oracle, 5)
    gapped = [np.where(np.arange(2) == u, np.nan, V) for u in range(2)]
    exact = sum(oracle.log_likelihood(V) - oracle.log_likelihood(rest) for rest in gapped)
    assert_allclose(hm.pseudo_likelihood(model, V).per_row, exact)


def test_the_pseudo_likelihood_of_counts_sums_out_their_gaps():
    parameters = random_parameters("bm-R", [hm.Binomial(3, 3)])
    model, oracle, _ = built("bm", parameters), oracle_of(parameters), np.nan
    whole, *rests = oracle.log_likelihood(np.array([[1, _, 2], [_, _, 2], [1, _, _]]))
    assert hm.pseudo_likelihood(model, [1, _, 2]).value == pytest.approx(2 * whole - sum(rests))


def test_what_cannot_serve_a_count_refuses_it():
    model = case("rbm binomial binomial")[0]
    with pytest.raises(ValueError, match="two states"):
        hm.fit(model, [[0, 3]], method=hm.RatioMatching())
    with pytest.raises(ValueError, match="Bernoulli units and spins"):
        case("bm-R binomial")[0].to_ising()
    with pytest.raises(ValueError, match="joins a unit to itself"):
        hm.BM.from_parameters(R=[[1.0]], b=[0.0], visible=hm.Binomial(1, 3))
    with pytest.raises(ValueError, match="have a kernel"):
        hm.sample(model, 1, backend="numba")
    with pytest.raises(ValueError, match="0 to 3"):
        model.energy([[0, 4]], [[0, 0]])


def test_the_changes_of_a_count_are_those_of_its_likelihood():
    model, oracle = case("rbm binomial binomial")
    scores = oracle.log_likelihood(np.array([[k, 1.0] for k in range(4)]))
    assert_allclose(hm.mutations(model, [2, 1]).iloc[0], scores[2] - scores, atol=1e-9)


def test_a_count_is_filled_with_the_likeliest_value_of_its_mixture():
    visible = [hm.Categorical(1, 3), hm.Binomial(2, 5), hm.Bernoulli(1)]
    W, b = [[0], [0], [0], [4.0], [0], [0]], [0, 0, 0, -2.0, -1.2, 0]
    model = hm.RBM.from_parameters(W=W, b=b, c=[-9.8], visible=visible)
    chances = hm.log_likelihood(model, [[2, count, 0, 1] for count in range(6)]).per_row
    assert chances.argmax() == 5
    assert hm.impute(model, [[2, np.nan, np.nan, 1]], seed=0).tolist() == [[2, 5, 1, 1]]


def test_counts_stored_as_categories_are_counts():
    X = pd.DataFrame({"n": pd.Categorical([1, 2, 4, 3])})
    hm.fit(model := hm.BM(hm.Binomial(1, 5)), X, steps=1)
    assert model.encode(X).values(slice(None))[:, 0].tolist() == [1, 2, 4, 3]


def test_chains_do_not_freeze_in_clusters_of_large_counts():
    rng = np.random.default_rng(1)
    chances = np.array([[0.6, 0.5, 0.2, 0.7, 0.4, 0.5], [0.4, 0.3, 0.3, 0.5, 0.5, 0.45]])
    X = rng.binomial(1000, chances[(rng.random(1000) > 0.3).astype(int)])
    truth = logsumexp(binom.logpmf(X[:, None], 1000, chances).sum(2), 1, [0.3, 0.7]).mean()
    independent = binom.logpmf(X, 1000, X.mean(0) / 1000).sum(1).mean()
    hm.fit(model := hm.RBM(hm.Binomial(6, 1000), 8), X, method=hm.PCD(2, 64), seed=0)
    assert hm.log_likelihood(model, X).value > independent + 0.8 * (truth - independent)


def test_the_defaults_learn_counts():
    rng = np.random.default_rng(0)
    chances = np.array([[0.2, 0.3, 0.6, 0.4], [0.4, 0.5, 0.4, 0.3]])
    X = rng.binomial(20, chances[rng.integers(2, size=2000)])
    truth = logsumexp(binom.logpmf(X[:, None], 20, chances).sum(2), 1).mean() - np.log(2)
    hm.fit(model := hm.RBM(hm.Binomial(4, 20), 3), X, method=hm.PCD(2, 64), steps=800, seed=0)
    assert hm.log_likelihood(model, X).value == pytest.approx(truth, abs=0.05)
    assert hm.diagnose(model, X, seed=0, sweeps=100).mean_error < 0.15


def test_ordered_units_under_rectified_ones_agree_with_quadrature(monkeypatch, tmp_path):
    rng = np.random.default_rng(1)
    R, W = (
        np.triu(rng.normal(0, 0.5, (4, 4)), 2) * (np.arange(4) < 2)[:, None],
        rng.normal(0, 0.5, (4, 1)),
    )
    b, c, sigma = rng.normal(0, 0.5, 12), np.array([0.3]), 0.8
    model = hm.BM.from_parameters(
        R=R, W=W, b=b, c=c, sigma=sigma, visible=Ordered(2), hidden=Rectified(1)
    )
    V = np.array([*product(range(4), repeat=2)])
    f, h = FEATURES[V].reshape(16, 4), (np.arange(20_000) + 0.5) / 2000
    own = Ordered.table[V].reshape(16, 12) @ b + ((f @ R) * f).sum(1)
    log_w = own + logsumexp((f @ W) * h - ((h - c) / sigma) ** 2 / 2, 1) - np.log(2000)
    assert_allclose(hm.log_likelihood(model, V).per_row, log_w - logsumexp(log_w), atol=1e-6)
    found = hm.log_partition(model, method="ais", temperatures=50, chains=2000, seed=0)
    assert found.value == pytest.approx(logsumexp(log_w), abs=5 * found.stderr)
    drawn = hm.sample(model, 4000, sweeps=20, seed=0)
    counts = np.bincount((drawn @ [4, 1]).astype(int), minlength=16)
    assert chisquare(counts, 4000 * softmax(log_w)).pvalue > 1e-6
    assert_allclose(model.to_parameters()["W"], W)

    fresh = hm.BM(Ordered(2), Rectified(1), hidden_couplings=False)
    hm.fit(fresh, drawn, method=hm.PCD(1, 128), steps=300, l1=0, seed=0)
    best = hm.log_likelihood(model, drawn).value
    assert hm.log_likelihood(fresh, drawn).value == pytest.approx(best, abs=0.02)

    with pytest.raises(TypeError, match="registered"):
        hm.save(model, tmp_path / "model")
    for kind in Ordered, Rectified:
        monkeypatch.setattr(kind, "name", kind.__name__)
        monkeypatch.setitem(KINDS, kind.__name__, kind)
    hm.save(model, tmp_path / "model")
    assert_allclose(hm.load(tmp_path / "model").free_energy(V), -log_w, atol=1e-6)

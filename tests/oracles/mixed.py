"""Exact answers for models with any kinds of unit, from the formulae and nothing in the product.

A state ``x`` holds the value of every unit, layer after layer. Its features φ(x) have one entry for
each row of a weight matrix: the value itself or, for a categorical unit, its one-hot code.
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.special import comb, logsumexp, softmax
from scipy.stats import binom, chi2, norm

import harmonium as hm

LAYERS = {  # of each kind: a visible layer and a hidden one
    "bernoulli": (hm.Bernoulli(3), hm.Bernoulli(2)),
    "spin": (hm.Spin(3), hm.Spin(2)),
    "gaussian": (hm.Gaussian(2), hm.Gaussian(2)),
    "categorical": (hm.Categorical(2, [4, 3]), hm.Categorical(2, [2, 3])),
    "binomial": (hm.Binomial(2, 3), [hm.Binomial(1, 2), hm.Binomial(1, 4)]),
    "mixed": (
        [hm.Gaussian(1), hm.Categorical(1, 3), hm.Spin(1), hm.Gaussian(1), hm.Bernoulli(1)],
        [hm.Spin(1), hm.Gaussian(1), hm.Categorical(1, 3)],
    ),
}
SIGMAS = [0.004, 250.0, 0.3, 17.0]
OFFSETS = [3.0, -2.0, 1.5]  # the bias of a Gaussian, in its standard deviations


class Unit(NamedTuple):
    values: np.ndarray | None  # None for a Gaussian
    codes: np.ndarray | None  # the features of each value
    rows: slice  # its place among the features

    @property
    def real(self):
        return self.values is None

    @property
    def counts(self):
        return not self.real and self.codes.shape[1] == 1 and len(self.values) > 2

    def log_ways(self, x):
        """Return the log of the number of ways in which a count can come about."""
        return np.log(comb(self.values[-1], x)) if self.counts else 0 * x


def units_in(layer):
    """Return the values and the features of each unit of a layer."""
    if isinstance(layer, list | tuple):
        return [unit for block in layer for unit in units_in(block)]
    layer = hm.Bernoulli(layer) if isinstance(layer, int) else layer
    if isinstance(layer, hm.Categorical):
        return [(np.arange(float(q)), np.eye(q)) for q in np.broadcast_to(layer.states, layer.n)]
    if isinstance(layer, hm.Gaussian):
        return [(None, None)] * layer.n
    if isinstance(layer, hm.Binomial):
        values = np.arange(layer.trials + 1.0)
    else:
        values = np.array({hm.Bernoulli: [0.0, 1.0], hm.Spin: [-1.0, 1.0]}[type(layer)])
    return [(values, values[:, None])] * layer.n


class Layout:
    """Where the units of some layers lie: ``columns`` in a state, ``spans`` among its features."""

    def __init__(self, layers):
        self.units, self.columns, self.spans, self.width = [], [], [], 0
        for layer in layers:
            first, start = len(self.units), self.width
            for values, codes in units_in(layer):
                end = self.width + (1 if codes is None else codes.shape[1])
                self.units.append(Unit(values, codes, slice(self.width, end)))
                self.width = end
            self.columns.append(range(first, len(self.units)))
            self.spans.append(slice(start, self.width))
        owner = np.repeat(np.arange(len(self.units)), [u[2].stop - u[2].start for u in self.units])
        self.real = np.array([unit.real for unit in self.units])[owner]
        self.same_unit = owner[:, None] == owner
        counts = np.array([unit.counts for unit in self.units])[owner]
        self.allowed = ~np.outer(self.real, self.real) & ~np.diag(counts)

    def features(self, x):
        x = np.asarray(x, float)
        return np.hstack([self.coded(u, x[:, u]) for u in range(x.shape[1])])

    def coded(self, u, values):
        unit = self.units[u]
        if unit.real:
            return values[:, None]
        matches = values[:, None] == unit.values
        assert matches.any(1).all(), f"Unit {u} has a value that it cannot take."
        return matches @ unit.codes


class Oracle(Layout):
    """The model that ``from_parameters`` is asked to build.

    -E = φᵀJφ + Σ bφ over the discrete units - Σ (x - b)² / 2σ² over the Gaussians.
    """

    def __init__(self, parameters):
        p = parameters
        if "biases" in p:
            biases = p["biases"]
            hidden = p.get("hidden", [len(c) for c in biases[1:]])
            matrices = {(i, i + 1): W for i, W in enumerate(p["weights"])}
        else:
            biases = [p[name] for name in "bc" if name in p]
            hidden = [p.get("hidden", len(c)) for c in biases[1:]]
            places = {"R": (0, 0), "W": (0, 1), "S": (1, 1)}
            matrices = {pair: p[name] for name, pair in places.items() if name in p}
        super().__init__([p.get("visible", len(biases[0])), *hidden])
        self.b, self.J = np.concatenate(biases).astype(float), np.zeros((self.width,) * 2)
        for (left, right), matrix in matrices.items():
            self.J[self.spans[left], self.spans[right]] = matrix
        assert not self.J[~self.allowed].any(), "Two Gaussian units are coupled."
        self.pairs, self.sigma = list(matrices), np.ones(self.width)
        self.sigma[self.real] = p.get("sigma", 1)

    def log_weight(self, x):
        """Return -E for each state."""
        f = self.features(x)
        own = np.where(self.real, -(((f - self.b) / self.sigma) ** 2) / 2, self.b * f)
        ways = sum(self.units[u].log_ways(x[:, u]) for u in range(x.shape[1]))
        return own.sum(1) + ((f @ self.J) * f).sum(1) + ways

    def conditional(self, u, f):
        """Return one unit's law given the others' features: its chances or, if real, its mean."""
        values, codes, rows = self.units[u]
        field = f @ np.where(self.same_unit[:, rows], 0, self.J[:, rows] + self.J[rows].T)
        if values is None:
            return self.b[rows] + self.sigma[rows] ** 2 * field
        alone = np.einsum("ki,ij,kj->k", codes, self.J[rows, rows], codes, optimize=True)
        return softmax((field + self.b[rows]) @ codes.T + alone + self.units[u].log_ways(values), 1)

    def mean_of(self, u, law):
        return law if self.units[u].real else law @ self.units[u].codes

    def conditional_means(self, f):
        units = range(len(self.units))
        return np.hstack([self.mean_of(u, self.conditional(u, f)) for u in units])

    def given(self, row=(), listed=None):
        return Mixture(self, row, listed)

    def log_likelihood(self, X, listed=None):
        """Return the log density of the observed cells of each row."""
        sums = [self.given(row, listed).log_sum for row in X]
        return np.array(sums) - self.given((), listed).log_sum

    def bound(self, v, means):
        """Return E[-E] plus the entropy, under independent hidden units with these means."""
        f = np.hstack([self.features(v), *means])
        total = ((f @ np.where(self.same_unit, 0, self.J)) * f).sum(1)
        for u, (values, codes, rows) in enumerate(self.units):
            m, b, sigma, hidden = f[:, rows], self.b[rows], self.sigma[rows], u >= v.shape[1]
            if values is None:
                # A hidden Gaussian's best variance is σ², which costs ½ and has this entropy.
                rest = hidden * (np.log(2 * np.pi * np.e * sigma**2) - 1) / 2
                total += (rest - ((m - b) / sigma) ** 2 / 2)[:, 0]
                continue
            upper = (m - values[0]) / (values[-1] - values[0])
            q = m if codes.shape[1] > 1 else np.hstack([1 - upper, upper])
            if self.units[u].counts:
                q = binom.pmf(values, values[-1], upper) if hidden else 1.0 * (values == m)
            alone = codes @ b + ((codes @ self.J[rows, rows]) * codes).sum(1)
            alone += self.units[u].log_ways(values)
            total += (q * (alone - np.log(np.maximum(q, 1e-300)))).sum(1)
        return total

    def sweep_p_value(self, before, after, order, free):
        """Test that each of the ``free`` cells was redrawn in turn from its conditional law.

        Each draw's surprise must be unrelated to everything that came before it. Freedman's
        inequality bounds the chance of the largest relation, however rare the states.
        """
        f = self.features(before)
        centre, spread = f.mean(0), f.std(0) + 1e-3 * self.sigma
        past = np.column_stack([((f - centre) / spread).clip(-2, 2), np.ones(len(f))])
        squares, exponents = past**2, []
        for u in order:
            rows, law = self.units[u].rows, self.conditional(u, f)
            if self.units[u].real:
                z = (after[:, [u]] - law) / self.sigma[rows]
                surprise, variance, step = np.hstack([z, z**2 - 1]), np.array([1, 2]), 4
            else:
                surprise = (after[:, [u]] == self.units[u].values) - law
                variance, step = law * (1 - law), 2 / 3
            total = abs((surprise * free[:, [u]]).T @ past)
            noise = (variance * free[:, [u]]).T @ squares
            exponents.extend((total**2 / (2 * (noise + step * total) + 1e-12)).flat)
            f[:, rows] = self.coded(u, after[:, u])
            past[:, rows] = ((f[:, rows] - centre[rows]) / spread[rows]).clip(-2, 2)
            squares[:, rows] = past[:, rows] ** 2
        return 2 * len(exponents) * np.exp(-max(exponents))


class BeliefOracle(Oracle):
    """A DBN of two RBMs: p(v | h¹) from the lower, and exp(-E(h¹, h²)) from the upper."""

    def __init__(self, parameters):
        lower, top = parameters["rbms"]
        self.lower, self.top = Oracle(lower), Oracle(top)
        v, h = (self.lower.sigma[span][self.lower.real[span]] for span in self.lower.spans)
        super().__init__(
            {
                "visible": lower.get("visible", len(lower["b"])),
                "hidden": [lower.get("hidden", len(lower["c"])), top.get("hidden", len(top["c"]))],
                "weights": [lower["W"], top["W"]],
                "biases": [lower["b"], top["b"], top["c"]],
                "sigma": np.concatenate([v, self.top.sigma[self.top.real]]),
            }
        )
        self.has_real_middle = len(h) > 0

    def log_weight(self, x):
        visible, middle, _ = self.columns
        f = self.lower.features(x[:, : middle.stop])
        below = sum(log_density(self.lower, u, self.lower.conditional(u, f), x) for u in visible)
        return below + self.top.log_weight(x[:, middle.start :])

    def given(self, row=(), listed=None):
        assert not self.has_real_middle, "A directed layer's parents have no closed form."
        return super().given(row, listed)


def log_density(oracle, u, law, x):
    unit = oracle.units[u]
    if unit.real:
        sigma = oracle.sigma[unit.rows]
        return -(((x[:, u] - law[:, 0]) / sigma) ** 2 + np.log(2 * np.pi * sigma**2)) / 2
    return np.log(law[x[:, [u]] == unit.values])


class Mixture:
    """All units given the observed cells of a row, as a mixture of independent units.

    There is one component for each state of the ``listed`` units, by default all discrete ones.

    Attributes
    ----------
    log_sum : the log of the integral of exp(-E) over everything that is not observed
    p : the share of each component
    x : the state of each component; ``laws`` holds the law of each unit that it leaves open
    """

    def __init__(self, oracle, row, listed):
        self.oracle, units = oracle, oracle.units
        free = [u for u in range(len(units)) if u >= len(row) or np.isnan(row[u])]
        listed = [u for u in free if not units[u].real and (listed is None or u in listed)]
        states = np.array(list(product(*(units[u].values for u in listed))))
        first = [oracle.b[unit.rows][0] if unit.real else unit.values[0] for unit in units]
        self.x = np.tile(first, (len(states), 1))
        self.x[:, : len(row)] = np.where(np.isnan(row), first[: len(row)], row)
        self.x[:, listed] = states
        f = oracle.features(self.x)
        self.laws = {u: oracle.conditional(u, f) for u in free if u not in listed}
        # Σ_y w(s, y) = w(s, y) / p(y | s), whichever y is taken.
        log_p = oracle.log_weight(self.x)
        log_p -= sum(log_density(oracle, u, law, self.x) for u, law in self.laws.items())
        self.log_sum, self.p = logsumexp(log_p), softmax(log_p)
        for u, law in self.laws.items():
            f[:, units[u].rows] = oracle.mean_of(u, law)
        self.means = self.p @ f
        # ⟨φφᵀ⟩. Within a unit it holds only for listed and observed ones.
        self.products = (f.T * self.p) @ f

    def draw(self, n, rng):
        """Return n exact, independent states."""
        components = rng.choice(len(self.p), n, p=self.p)
        x = self.x[components]
        for u, law in self.laws.items():
            values, _, rows = self.oracle.units[u]
            if values is None:
                x[:, u] = rng.normal(law[components, 0], self.oracle.sigma[rows])
            else:
                x[:, u] = values[(law[components].cumsum(1)[:, :-1] < rng.random((n, 1))).sum(1)]
        return x

    def _binned(self, u, values, bins):
        """Return the bin of each value, and the chance of each bin in each component."""
        unit = self.oracle.units[u]
        if not unit.real:
            fixed = self.x[:, [u]] == unit.values
            matches = values[:, None] == unit.values
            assert matches.any(1).all(), f"Unit {u} has a value that it cannot take."
            return matches.argmax(1), self.laws.get(u, fixed)
        if u not in self.laws:
            return (~np.isclose(values, self.x[0, u], 1e-6, 0)).astype(int), np.array([[1, 0]])
        means, sigma, centre = self.laws[u], self.oracle.sigma[unit.rows], self.means[unit.rows]
        spread = np.sqrt(self.p @ (means - centre) ** 2 + sigma**2)
        edges = centre + spread * np.linspace(-2, 2, bins + 1)[1:-1]
        below = norm.cdf(np.r_[-np.inf, edges, np.inf], means, sigma)
        return np.searchsorted(edges, values), np.diff(below)

    def p_value(self, x, units, bins):
        """Return the chi-square p-value of the joint table of some units in independent states."""
        cell, table = 0, self.p[:, None]
        for u in units:
            index, chances = self._binned(u, x[:, u], bins)
            cell = cell * chances.shape[1] + index
            table = (table[:, :, None] * chances[:, None]).reshape(len(table), -1)
        counts, expected = np.bincount(cell, minlength=table.shape[1]), len(x) * table.sum(0)
        if counts[expected == 0].any():
            return 0.0
        # The test holds only where counts are not small, so the rarest cells are pooled.
        order = np.argsort(expected)
        counts, expected = counts[order], expected[order]
        rare = max((expected < 10).sum(), np.searchsorted(expected.cumsum(), 10) + 1)
        counts, expected = (np.append(a[:rare].sum(), a[rare:]) for a in (counts, expected))
        return chi2.sf(((counts - expected) ** 2 / expected).sum(), max(1, len(counts) - 1))

    def least_p_value(self, x, groups=None):
        """Test each unit in ``x``, and each group of them: by default all pairs, and all as one."""
        x, units = np.asarray(x, float), range(x.shape[1])
        if groups is None:
            groups = [*((u, w) for u in units for w in units[:u]), units[-6:], units[:5]]
        tests = [self.p_value(x, [u], 12) for u in units]
        return min(tests + [self.p_value(x, group, 4) for group in groups])

    def assert_drawn(self, x, groups=None):
        value = self.least_p_value(x, groups)
        assert value > 1e-7, f"The states do not follow the distribution: p = {value:.1e}"


def oracle_of(parameters):
    return (BeliefOracle if "rbms" in parameters else Oracle)(parameters)


def random_parameters(graph, layers, *, scale=0.9, dtype=np.float64, seed=0):
    """Return what ``from_parameters`` takes. A BM is named after its matrices, as in "bm-RW"."""
    family, _, matrices = graph.partition("-")
    if family == "dbn":
        rbms = [
            random_parameters("rbm", pair, scale=scale, dtype=dtype, seed=seed + depth)
            for depth, pair in enumerate(pairwise(layers))
        ]
        return {"rbms": rbms}
    at, rng = Layout(layers), np.random.default_rng(seed)
    places = {"R": (0, 0), "W": (0, 1), "S": (1, 1)}
    pairs = [places[name] for name in matrices] or list(pairwise(range(len(layers))))
    sigma, centre = np.ones(at.width), np.zeros(at.width)
    sigma[at.real] = np.resize(SIGMAS, at.real.sum())
    centre[at.real] = np.resize(OFFSETS, at.real.sum()) * sigma[at.real]
    for unit in at.units:
        centre[unit.rows] += unit.values[-1] / 2 if unit.counts else 0
    # Spins, counts and Gaussians swing twice as far as bits, so their couplings are weaker.
    signed = [u.real or u.counts or u.values[0] < 0 for u in at.units for _ in np.r_[u.rows]]
    strength = np.where(signed, 0.65, 1.2) / sigma
    J = np.zeros((at.width,) * 2)
    for left, right in pairs:  # R and S are asymmetric, with diagonals, and count each pair twice
        block = J[at.spans[left], at.spans[right]]
        block[:] = rng.normal(0, scale * (0.7 if left == right else 1), block.shape)
    J *= at.allowed * np.outer(strength, strength)
    # The other biases cancel the Gaussians' offsets, which would otherwise pin their neighbours.
    b = np.where(at.real, centre, rng.normal(0, 0.5, at.width) - (J + J.T) @ centre)
    biases = [b[span].astype(dtype) for span in at.spans]
    weights = [J[at.spans[left], at.spans[right]].astype(dtype) for left, right in pairs]
    given = {"visible": layers[0]}
    if at.real.any():
        given["sigma"] = sigma[at.real].astype(dtype)
    if family == "dbm":
        return given | {"hidden": list(layers[1:]), "weights": weights, "biases": biases}
    given |= dict(zip("bc", biases, strict=False))
    given |= dict(zip(matrices or "W", weights, strict=True))
    return given | ({"hidden": layers[1]} if len(layers) > 1 else {})


def built(graph, parameters):
    family = {"rbm": hm.RBM, "bm": hm.BM, "dbm": hm.DBM, "dbn": hm.DBN}[graph.partition("-")[0]]
    return family.from_parameters(**parameters)


# In each family, every kind is visible once and hidden once. The kinds run from the bottom up.
MACHINES = [
    "rbm bernoulli gaussian",
    "rbm spin categorical",
    "rbm gaussian bernoulli",
    "rbm categorical spin",
    "rbm mixed mixed",
    "rbm binomial binomial",
    *(f"bm-R {kind}" for kind in LAYERS),
    "bm-RW bernoulli categorical",
    "bm-RW spin mixed",
    "bm-RW gaussian spin",
    "bm-RW categorical gaussian",
    "bm-RW mixed bernoulli",
    "bm-RW binomial binomial",
    "bm-WS binomial binomial",
    "bm-WS bernoulli mixed",
    "bm-WS spin gaussian",
    "bm-WS gaussian categorical",
    "bm-WS categorical bernoulli",
    "bm-WS mixed spin",
    "bm-RWS bernoulli spin",
    "bm-RWS spin bernoulli",
    "bm-RWS gaussian mixed",
    "bm-RWS categorical categorical",
    "bm-RWS mixed gaussian",
    "bm-RWS binomial binomial",
    "dbm binomial gaussian binomial",
    "dbm bernoulli mixed spin",
    "dbm spin gaussian categorical",
    "dbm gaussian spin gaussian",
    "dbm categorical bernoulli mixed",
    "dbm mixed categorical bernoulli",
]
DBNS = [
    "dbn bernoulli categorical gaussian",
    "dbn spin bernoulli mixed",
    "dbn gaussian spin categorical",
    "dbn categorical spin bernoulli",
    "dbn mixed bernoulli spin",
    "dbn binomial binomial binomial",
]


def case(name, dtype=np.float64, **options):
    """Return the model with this name and its oracle, both from the same parameters."""
    graph, *kinds = name.split()
    layers = [LAYERS[kind][depth > 0] for depth, kind in enumerate(kinds)]
    parameters = random_parameters(graph, layers, dtype=dtype, **options)
    return built(graph, parameters), oracle_of(parameters)


def visible_draws(oracle, n, seed=0, listed=None):
    x = oracle.given((), listed).draw(n, np.random.default_rng(seed))
    return x[:, oracle.columns[0]]


def with_gaps(X):
    """Return the rows with a different set of cells hidden in each; the first has none hidden."""
    patterns = np.arange(len(X))[:, None] >> np.arange(X.shape[1]) % 5 & 1
    return np.where(patterns, np.nan, X)

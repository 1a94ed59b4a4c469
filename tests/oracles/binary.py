"""Brute-force tables of small models, written from the formulae and from nothing in the product."""

from itertools import pairwise

import numpy as np
from scipy.special import expit, logsumexp
from scipy.stats import chi2

import harmonium as hm

# A BM is named after the matrices that it has; a deep model, after its number of hidden layers.
BMS = ["bm", "bm-R", "bm-RW", "bm-WS", "bm-RWS", "bm-masked"]
MACHINES = ["rbm", *BMS, "dbm-1", "dbm-2", "dbm-3"]
DBNS = ["dbn-1", "dbn-2", "dbn-3"]
GRAPHS = [*MACHINES, *DBNS]


def random_model(graph, visible=4, hidden=(3, 2, 2), *, scale=1.5, dtype=np.float64, seed=0):
    """Return a model with strong random couplings. Shallow models take the first hidden size."""
    rng = np.random.default_rng(seed)

    def normal(*shape, scale=scale):
        return rng.normal(0, scale, shape).astype(dtype)

    def rbm(n, m):
        return {"W": normal(n, m), "b": normal(n, scale=0.7), "c": normal(m, scale=0.7)}

    family, _, detail = graph.partition("-")
    if family == "rbm":
        return hm.RBM.from_parameters(**rbm(visible, hidden[0]))
    if family == "bm":
        n, m = visible, hidden[0]
        # Asymmetric, with diagonals. Each pair is counted twice, hence the smaller scale.
        R, S = normal(n, n, scale=0.7 * scale), normal(m, m, scale=0.7 * scale)
        given = rbm(n, m) | {"R": R, "S": S}
        if detail == "masked":
            mask = (np.indices((n + m, n + m)).sum(0) % 3 != 2) & ~np.eye(n + m, dtype=bool)
            masks = {"R": mask[:n, :n], "W": mask[:n, n:], "S": mask[n:, n:]}
            given |= {name: given[name] * keep for name, keep in masks.items()}
            return hm.BM.from_parameters(**given, mask=mask)
        names = ["b", *detail, *"c" * ("W" in detail)]
        return hm.BM.from_parameters(**{name: given[name] for name in names})
    sizes = [visible, *hidden[: int(detail)]]
    if family == "dbn":
        return hm.DBN.from_parameters(rbms=[rbm(*shape) for shape in pairwise(sizes)])
    weights = [normal(*shape) for shape in pairwise(sizes)]
    return hm.DBM.from_parameters(weights=weights, biases=[normal(n, scale=0.7) for n in sizes])


def all_states(n):
    """Return the 2ⁿ binary rows, in counting order."""
    return (np.arange(2**n)[:, None] >> np.arange(n)[::-1] & 1).astype(float)


def index(rows):
    """Return the place of each binary row in `all_states`."""
    rows = np.asarray(rows, float)
    assert np.isin(rows, (0, 1)).all()
    return (rows @ 2.0 ** np.arange(rows.shape[-1])[::-1]).astype(int)


def layer_sizes(parameters):
    if "rbms" in parameters:
        rbms = parameters["rbms"]
        return [len(rbms[0]["b"]), *(len(rbm["c"]) for rbm in rbms)]
    if "biases" in parameters:
        return [len(bias) for bias in parameters["biases"]]
    return [len(parameters[name]) for name in "bc" if name in parameters]


def log_weight(parameters, layers):
    """Return -E for each row of the layers' states; for a DBN, log p plus the top RBM's log Z."""
    layers = [np.asarray(x, float) for x in layers]

    def bilinear(x, W, y):
        return ((x @ W) * y).sum(-1)

    if "rbms" in parameters:
        *lower, top = parameters["rbms"]
        total = log_weight(top, layers[-2:])
        for rbm, (x, above) in zip(lower, pairwise(layers), strict=False):
            field = rbm["b"] + above @ rbm["W"].T
            total = total + (x * field - np.logaddexp(0, field)).sum(-1)
        return total
    if "biases" in parameters:
        total = sum(x @ bias for x, bias in zip(layers, parameters["biases"], strict=True))
        pairs = zip(parameters["weights"], pairwise(layers), strict=True)
        return total + sum(bilinear(x, W, y) for W, (x, y) in pairs)
    v, h = layers[0], layers[-1]
    total = v @ parameters["b"] + (h @ parameters["c"] if "c" in parameters else 0)
    for name, x, y in [("R", v, v), ("W", v, h), ("S", h, h)]:
        if name in parameters:
            total = total + bilinear(x, parameters[name], y)
    return total


class Table:
    """Every joint state of a model of up to about 20 units, and its probability.

    Attributes
    ----------
    states : (2ᴺ, N) array, the visible units first; ``layers`` is the same, split by layer
    log_weight, joint : (2ᴺ,) arrays
    log_z : float; for a DBN, that of its top RBM
    visible : the probability of each of ``all_states(sizes[0])``
    """

    def __init__(self, model):
        self.parameters = model.to_parameters()
        self.sizes = layer_sizes(self.parameters)
        self.states = all_states(sum(self.sizes))
        self.layers = self.split(self.states)
        self.log_weight = log_weight(self.parameters, self.layers)
        self.log_z = logsumexp(self.log_weight)
        self.joint = np.exp(self.log_weight - self.log_z)
        self.visible = self.marginal(self.joint)

    def split(self, states):
        return np.split(states, np.cumsum(self.sizes)[:-1], axis=-1)

    def marginal(self, joint):
        """Sum the hidden units out of a joint distribution."""
        return joint.reshape(2 ** self.sizes[0], -1).sum(1)

    def log_likelihood(self, X):
        """Return log p(v) for each row."""
        by_row = self.log_weight.reshape(2 ** self.sizes[0], -1)
        return logsumexp(by_row, axis=1)[index(X)] - self.log_z

    def given(self, row):
        """Return the joint distribution given the cells of one visible row that are not NaN."""
        agrees = ((self.layers[0] == row) | np.isnan(row)).all(1)
        log_weight = np.where(agrees, self.log_weight, -np.inf)
        return np.exp(log_weight - logsumexp(log_weight))

    def means(self, X):
        """Return, for each layer, the mean of its units given the observed cells of each row."""
        return self.split(np.array([self.given(row) for row in np.asarray(X)]) @ self.states)

    def draw(self, n, rng, joint=None):
        """Return n exact, independent draws, as one array for each layer."""
        p = self.joint if joint is None else joint
        return self.split(self.states[rng.choice(len(p), n, p=p)])

    def redraw(self, joint, units):
        """Return what a joint distribution becomes when these units are Gibbs-sampled in turn."""
        shape = (2,) * sum(self.sizes)
        p, log_weight = joint.reshape(shape), self.log_weight.reshape(shape)
        for unit in units:
            p = p.sum(unit, keepdims=True) * expit(log_weight - np.flip(log_weight, unit))
        return p.ravel()


def p_value(rows, p):
    """Return the chi-square p-value of independent binary rows, under ``p`` over `all_states`."""
    counts, expected = np.bincount(index(rows), minlength=len(p)), len(rows) * np.asarray(p)
    if counts[expected == 0].any():
        return 0.0
    # The test holds only where counts are not small, so the rarest states are pooled.
    order = np.argsort(expected)
    counts, expected = counts[order], expected[order]
    rare = max((expected < 10).sum(), np.searchsorted(expected.cumsum(), 10) + 1)
    counts, expected = (np.append(x[:rare].sum(), x[rare:]) for x in (counts, expected))
    assert len(counts) > 1, "Too few rows, or too few likely states, for a chi-square test."
    return chi2.sf(((counts - expected) ** 2 / expected).sum(), len(counts) - 1)


def assert_follows(rows, p):
    value = p_value(rows, p)
    assert value > 1e-6, f"The rows do not follow the distribution: p = {value:.1e}"

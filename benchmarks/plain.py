"""The baselines: float32 PyTorch loops as a careful user writes them, without autograd.

The trainers take uncentred SGD steps, the cheapest update there is.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import softplus


def draw(field: Tensor) -> Tensor:
    """Return ones with probability sigmoid(field), overwriting ``field``."""
    # Faster than torch.bernoulli, and comparing in place keeps the result float32.
    return torch.rand_like(field).lt_(field.sigmoid_())


def base_logits(X: Tensor) -> Tensor:
    """Return the biases of independent units with the smoothed means of ``X``."""
    return torch.logit((X.sum(0) + 1) / (len(X) + 2))


def rbm_sweeps(W: Tensor, b: Tensor, c: Tensor, v: Tensor, sweeps: int) -> Tensor:
    """Run block Gibbs from the rows of ``v``."""
    for _ in range(sweeps):
        h = draw(torch.addmm(c, v, W))
        v = draw(torch.addmm(b, h, W.T))
    return v


def rbm_ais(W: Tensor, b: Tensor, c: Tensor, X: Tensor, chains: int, temperatures: int) -> float:
    """Estimate log Z along evenly spaced temperatures, from independent units fitted to ``X``."""
    b0 = base_logits(X)
    shift = b - b0
    v = draw(b0.repeat(chains, 1))
    log_weights = W.new_zeros(chains, dtype=torch.float64)
    for previous, beta in pairwise(torch.linspace(0, 1, temperatures).tolist()):
        # One product serves the weight at both temperatures and the hidden draw.
        field = torch.addmm(c, v, W)
        tempered = beta * field
        log_weights += (softplus(tempered) - softplus(field.mul_(previous))).sum(1)
        log_weights += (beta - previous) * (v @ shift)
        v = draw(torch.addmm(b0 + beta * shift, draw(tempered), W.T, alpha=beta))
    log_z0 = float(softplus(b0).sum()) + len(c) * math.log(2)
    return log_z0 + float(log_weights.logsumexp(0)) - math.log(chains)


def rbm_pcd(
    X: Tensor, hidden: int, *, k: int, batch_size: int, steps: int, rate: float = 0.05
) -> dict[str, Tensor]:
    """Train a fresh RBM by PCD-k, with as many chains as a batch has rows."""
    W = 0.01 * torch.randn(X.shape[1], hidden, device=X.device)
    b, c = base_logits(X), X.new_zeros(hidden)
    v = _batch(X, batch_size)
    field = torch.addmm(c, v, W)
    for _ in range(steps):
        # The last field of a step gives its negative statistics and the next step's first draw.
        for _ in range(k):
            v = draw(torch.addmm(b, draw(field), W.T))
            field = torch.addmm(c, v, W)
        x = _batch(X, batch_size)
        _ascend([W], [b, c], [x, torch.addmm(c, x, W).sigmoid_()], [v, field.sigmoid()], rate)
    return {"W": W, "b": b, "c": c}


def site_sweeps(R: Tensor, b: Tensor, v: Tensor, sweeps: int) -> Tensor:
    """Run Gibbs one site at a time on E = -v'Rv - b'v, for all rows of ``v`` at once."""
    J, bias = _site_terms(R, b)
    v = v.clone()
    for _ in range(sweeps):
        for i in range(len(b)):
            v[:, i] = draw(torch.addmv(bias[i], v, J[i]))
    return v


def tuned_site_sweeps(R: Tensor, b: Tensor, v: Tensor, sweeps: int) -> Tensor:
    """Do as `site_sweeps` in two calls a site, with a sweep's noise drawn ahead as thresholds."""
    J, bias = _site_terms(R, b)
    sites = v.T.clone(memory_format=torch.contiguous_format)
    v, rows = sites.T, list(zip(J, sites, strict=True))
    for _ in range(sweeps):
        thresholds = torch.rand_like(sites).logit_().sub_(bias[:, None])
        for (couplings, site), threshold in zip(rows, thresholds, strict=True):
            torch.gt(torch.mv(v, couplings), threshold, out=site)
    return v


def potts_sweeps(J: Tensor, b: Tensor, x: Tensor, states: int, sweeps: int) -> Tensor:
    """Do as `site_sweeps` for one-hot rows and a symmetric J, and return the states' codes."""
    x = x.clone()
    sites = list(zip(J.split(states), b.split(states), x.split(states, 1), strict=True))
    for _ in range(sweeps):
        for couplings, bias, site in sites:
            field = torch.addmm(bias, x, couplings.T)
            field -= torch.empty_like(field).exponential_().log_()
            site.zero_().scatter_(1, field.argmax(1, keepdim=True), 1)
    return x.unflatten(1, (-1, states)).argmax(2)


def dbm_sweeps(
    weights: Sequence[Tensor], biases: Sequence[Tensor], v: Tensor, sweeps: int
) -> Tensor:
    """Run two-block Gibbs in a DBM with two hidden layers, from the rows of ``v``."""
    return _two_blocks(weights, biases, _upward(weights, biases, v), sweeps)[0]


def dbm_pcd(
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    X: Tensor,
    *,
    k: int,
    iterations: int,
    batch_size: int,
    steps: int,
    rate: float = 0.005,
) -> dict[str, list[Tensor]]:
    """Train a copy of a DBM by variational SML, with as many chains as a batch has rows."""
    weights, biases = [W.clone() for W in weights], [b.clone() for b in biases]
    chains = _upward(weights, biases, _batch(X, batch_size))
    for _ in range(steps):
        posterior = dbm_mean_field(weights, biases, _batch(X, batch_size), iterations)
        chains = _two_blocks(weights, biases, chains, k)
        _ascend(weights, biases, posterior, chains, rate)
    return {"weights": weights, "biases": biases}


def dbm_mean_field(
    weights: Sequence[Tensor], biases: Sequence[Tensor], v: Tensor, iterations: int
) -> list[Tensor]:
    """Return ``v`` and both layers' means; the first iteration is the upward pass."""
    (W1, W2), (_, c1, c2) = weights, biases
    bottom_up = torch.addmm(c1, v, W1)
    h1 = bottom_up.sigmoid()
    h2 = torch.addmm(c2, h1, W2).sigmoid_()
    for _ in range(iterations - 1):
        h1 = torch.addmm(bottom_up, h2, W2.T).sigmoid_()
        h2 = torch.addmm(c2, h1, W2).sigmoid_()
    return [v, h1, h2]


def _upward(weights: Sequence[Tensor], biases: Sequence[Tensor], v: Tensor) -> list[Tensor]:
    states = [v]
    for W, c in zip(weights, biases[1:], strict=True):
        states.append(draw(torch.addmm(c, states[-1], W)))
    return states


def _two_blocks(
    weights: Sequence[Tensor], biases: Sequence[Tensor], states: Sequence[Tensor], sweeps: int
) -> list[Tensor]:
    (W1, W2), (b, c1, c2), (v, h1, h2) = weights, biases, states
    for _ in range(sweeps):
        h1 = draw(torch.addmm(c1, v, W1).addmm_(h2, W2.T))
        v, h2 = draw(torch.addmm(b, h1, W1.T)), draw(torch.addmm(c2, h1, W2))
    return [v, h1, h2]


def _site_terms(R: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    # With 0/1 units the diagonal of R is a bias, and only R + R' matters.
    return (R + R.T).fill_diagonal_(0), b + R.diagonal()


def _batch(X: Tensor, size: int) -> Tensor:
    return X[torch.randint(len(X), (size,), device=X.device)]


def _ascend(
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    data: Sequence[Tensor],
    chains: Sequence[Tensor],
    rate: float,
) -> None:
    """Add the data's statistics to the parameters and subtract those of the chains."""
    for states, scale in ((data, rate / len(data[0])), (chains, -rate / len(chains[0]))):
        for W, (below, above) in zip(weights, pairwise(states), strict=True):
            W.addmm_(below.T, above, alpha=scale)
        for b, state in zip(biases, states, strict=True):
            b.add_(state.sum(0), alpha=scale)

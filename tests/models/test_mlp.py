"""``to_mlp``: the networks start where the generative models leave off."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.special import expit

import harmonium as hm


def random_model(kind, sizes, dtype=np.float64):
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 1.2, pair).astype(dtype) for pair in pairwise(sizes)]
    biases = [rng.normal(0, 1, n).astype(dtype) for n in sizes]
    if kind is hm.DBM:
        return hm.DBM.from_parameters(weights=weights, biases=biases), weights, biases
    rbms = [{"W": W, "b": -biases[i], "c": biases[i + 1]} for i, W in enumerate(weights)]
    return hm.DBN.from_parameters(rbms=rbms), weights, biases


ROWS = np.random.default_rng(1).random((30, 7))
DEPTHS = [[7, 5], [7, 5, 6], [7, 5, 6, 4], [7, 5, 6, 4, 3]]


@pytest.mark.parametrize("sizes", DEPTHS)
def test_a_dbns_network_is_its_upward_pass(sizes):
    model, weights, biases = random_model(hm.DBN, sizes)
    h = ROWS
    for W, c in zip(weights, biases[1:], strict=True):
        h = expit(h @ W + c)
    top = model.to_mlp()(torch.tensor(ROWS)).detach()
    np.testing.assert_allclose(top, h, atol=1e-12)
    np.testing.assert_allclose(top, hm.infer(model, ROWS)[-1], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", DEPTHS)
def test_a_dbms_network_starts_at_the_mean_field_fixed_point(sizes, dtype):
    model = random_model(hm.DBM, sizes, dtype)[0]
    v = torch.from_numpy(ROWS.astype(dtype))
    top = model.to_mlp()(v).detach()
    assert top.dtype == v.dtype
    np.testing.assert_allclose(top, hm.infer(model, v)[-1], atol=2e-4)
    np.testing.assert_allclose(model.to_mlp()(v[3]).detach(), top[3], atol=2e-4)


def test_a_dbms_marginals_stay_those_of_the_model_while_the_weights_move():
    model, (W1, W2), (_, c1, c2) = random_model(hm.DBM, [7, 5, 6])
    network, mu = model.to_mlp(), hm.infer(model, ROWS)[1]
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.requires_grad:
                parameter *= 2
    wanted = expit(2 * (expit(2 * (ROWS @ W1 + mu @ W2.T + c1)) @ W2 + c2))
    np.testing.assert_allclose(network(torch.tensor(ROWS)).detach(), wanted, atol=5e-4)


@pytest.mark.parametrize("kind", [hm.DBN, hm.DBM])
def test_an_ordinary_loop_trains_every_copy_and_leaves_the_model(kind):
    model = random_model(kind, [7, 5, 6, 4])[0]
    before, state = [p.clone() for p in model.parameters()], torch.get_rng_state()
    network = model.to_mlp(2)
    assert torch.equal(state, torch.get_rng_state())
    trainable = [p for p in network.parameters() if p.requires_grad]
    assert len(trainable) == 8 + 2 * (kind is hm.DBM)
    start = [p.detach().clone() for p in trainable]
    v, y = torch.tensor(ROWS), torch.tensor(ROWS[:, 0] > 0.5).long()
    optimiser = torch.optim.SGD(network.parameters(), 0.5)
    for _ in range(2):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(v), y).backward()
        optimiser.step()
    assert not any(map(torch.equal, start, trainable))
    assert all(map(torch.equal, before, model.parameters()))


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_dropout_leaves_out_its_share_and_keeps_the_mean(rate):
    network, v = hm.DBN(3, [7]).to_mlp(dropout=rate), torch.zeros(20_001, 3)
    torch.manual_seed(0)
    h = network(v).detach()
    np.testing.assert_allclose(h.unique(), [0, 0.5 / (1 - rate)], rtol=1e-6)
    np.testing.assert_allclose((h == 0).double().mean(0), rate, atol=0.018)  # five errors
    assert np.abs(np.corrcoef(h.T) - np.eye(7)).max() < 0.036
    assert (network.eval()(v) == 0.5).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dropout": 1}, "below 1"),
        ({"dropout": -0.1}, "zero or more"),
        ({"dropout": [0.1, 0.2]}, "2 rates, but the model has 3 layers"),
        ({"outputs": 0}, "outputs must be at least 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        hm.DBM(4, [3, 2]).to_mlp(**arguments)

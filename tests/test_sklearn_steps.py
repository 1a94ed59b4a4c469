"""The fused steps against the trainer's own, which the gradient tests hold to enumeration."""

import numpy as np
import pytest
import torch

import harmonium as hm
from harmonium._backends.steps import fuses
from harmonium._training.feed import Feed
from harmonium._training.online import OnlineTrainer, Shape


def started(shape, rows=23):
    rng = np.random.default_rng(0)
    n, m = shape.visible, shape.hidden
    model = hm.RBM.from_parameters(
        W=rng.normal(0, 0.3, (n, m)), b=rng.normal(size=n), c=rng.normal(size=m)
    )
    feed = Feed(model._rows(rng.random((rows, n)) < 0.4))
    moments, h = torch.tensor(rng.random(n + m)), torch.tensor(rng.random((shape.chains, m)))
    trainer = OnlineTrainer(shape)
    trainer.start(feed, model._energy(), moments, h.round(), seed=1)
    return trainer


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        (Shape(1, 1, 2, 2, 0.1), 23),
        (Shape(5, 3, 4, 7, 0.5), 23),
        (Shape(70, 150, 10, 10, 0.1), 23),
        (Shape(17, 33, 140, 140, 0.2), 300),
        (Shape(9, 20, 3, 10, 0.2), 3),
    ],
)
def test_a_fused_run_is_as_many_steps_of_the_trainer(shape, rows):
    fused, plain = started(shape, rows), started(shape, rows)
    assert fuses(fused._engine, shape.batch_size + shape.chains)
    before = fused.energy.couplings[0, 1].clone()
    fused.run(2)
    fused.run(4)
    for _ in range(6):
        plain.advance()
    found, expected = fused.saved(), plain.saved()
    for name in "weight/0_1", "bias/0", "bias/1", "moments", "method/layer0", "method/layer1":
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4, err_msg=name)
    assert fused.step == 6
    assert (found["weight/0_1"] - before).abs().max() > 1e-3


def test_rounded_weights_take_the_trainers_own_steps():
    shape = Shape(260, 256, 4, 4, 0.1)
    whole, stepwise = started(shape), started(shape)
    assert not fuses(whole._engine, 8)
    whole.run(3)
    for _ in range(3):
        stepwise.advance()
    assert torch.equal(whole.energy.couplings[0, 1], stepwise.energy.couplings[0, 1])

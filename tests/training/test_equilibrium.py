"""A plain fit gives far-apart modes their shares, and the model carries them."""

import copy
import warnings
from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import expit, logsumexp

import harmonium as hm
from harmonium._io import container
from harmonium._training import balance
from tests.oracles.binary import all_states
from tests.support.commands import run
from tests.support.runs import assert_equal_models

SHARES, BITS, STEPS = np.array([0.5, 0.25, 0.15, 0.1]), 100, 800
CENTRES = np.random.default_rng(0).random((4, BITS)) < 0.5


def rows(seed=1):
    modes = np.repeat(np.arange(4), (1000 * SHARES).round().astype(int))
    return CENTRES[modes] ^ (np.random.default_rng(seed).random((1000, BITS)) < 0.08)


def nearest(X, centres=CENTRES):
    return ((np.asarray(X, float)[:, None] - centres) ** 2).sum(2).argmin(1)


def shares(X, centres=CENTRES):
    return np.bincount(nearest(X, centres), minlength=4) / len(X)


def enumerated(model, given=None):
    """Return an RBM's log Z and its clusters' shares, from every hidden state."""
    p = model.to_parameters()
    h = all_states(len(p["c"]))
    fields = p["b"] + h @ p["W"].T
    terms = np.logaddexp(0, fields)
    if given is not None:
        terms = np.where(np.isnan(given), terms, given * fields)
    weights = h @ p["c"] + terms.sum(1)
    log_z = logsumexp(weights)
    return log_z, np.bincount(nearest(expit(fields)), np.exp(weights - log_z), 4)


@cache
def _fitted():
    hm.fit(model := hm.RBM(BITS, 16), rows(), steps=STEPS, seed=0)
    return model


@pytest.fixture
def model():
    return copy.deepcopy(_fitted())


def test_the_model_itself_has_the_datas_shares_and_plain_chains_do_not_give_them(model):
    assert enumerated(model)[1] == pytest.approx(SHARES, abs=0.02)
    hm.fit(plain := hm.RBM(BITS, 16), rows(), steps=STEPS, method=hm.PCD(balance=False), seed=0)
    assert abs(enumerated(plain)[1] - SHARES).max() > 0.2
    assert plain.equilibrium is None


def test_tight_clusters_keep_their_shapes_and_a_rare_one_its_share():
    rng, counts = np.random.default_rng(0), [1200, 500, 290, 10]
    X = CENTRES.repeat(counts, 0) ^ (rng.random((2000, BITS)) < 0.01)
    hm.fit(model := hm.RBM(BITS, 100), X, steps=1000, seed=0)
    drawn = hm.sample(model, 20_000, seed=0)
    assert shares(drawn) == pytest.approx(shares(X), rel=0.35)
    assert (drawn != CENTRES[nearest(drawn)]).mean() == pytest.approx(0.01, rel=0.3)
    truth = BITS * (0.01 * np.log(0.01) + 0.99 * np.log(0.99)) + shares(X) @ np.log(shares(X))
    assert hm.log_likelihood(model, X).value > truth - 1


def test_the_carried_log_z_is_right(model):
    known = model.equilibrium.measures
    assert known.stderr < 0.03
    assert known.log_z == pytest.approx(enumerated(model)[0], abs=4 * known.stderr)


@pytest.mark.parametrize("method", ["ais", "raise"])
def test_annealing_reaches_every_mode(model, method):
    found = hm.log_likelihood(model, rows(2), method=method, temperatures=1000, seed=0)
    assert found.value == pytest.approx(hm.log_likelihood(model, rows(2)).value, abs=0.15)


def test_a_saved_model_is_sampled_in_its_shares_by_independent_rows(model, tmp_path):
    hm.save(model, tmp_path / "model")
    run(f"sample {tmp_path}/model -n 10000 -o {tmp_path}/rows.npy --seed 0")
    drawn = np.load(tmp_path / "rows.npy")
    assert shares(drawn) == pytest.approx(enumerated(model)[1], abs=0.025)
    assert shares(drawn) == pytest.approx(SHARES, abs=0.02)
    # There are far more rows than carried states, and yet no two are nearer than strangers are.
    ours, real = drawn[nearest(drawn) == 3][:50].astype(float), rows()[-50:].astype(float)
    apart = [(abs(x[:, None] - x).sum(2) + BITS * np.eye(50)).min(1).mean() for x in (ours, real)]
    assert apart[0] > 0.9 * apart[1]
    assert len(np.unique(drawn, axis=0)) > 9900
    assert abs(np.corrcoef(nearest(drawn)[1:], nearest(drawn)[:-1])[0, 1]) < 0.04
    assert hm.describe(tmp_path / "model")["modes"][:4] == pytest.approx(SHARES, abs=0.02)


@pytest.mark.parametrize("cells", [1, 3])
def test_given_cells_move_the_shares_as_they_should(model, cells):
    given = np.full(BITS, np.nan)
    telling = np.flatnonzero(CENTRES[3] != CENTRES[0])[:cells]
    given[telling] = CENTRES[3, telling]
    drawn = hm.sample(model, 2000, given=given, seed=0)
    assert shares(drawn) == pytest.approx(enumerated(model, given)[1], abs=0.04)


def test_diagnose_finds_nothing_wrong_with_the_mixing(model):
    assert "mixing" not in hm.diagnose(model, rows(), seed=0).verdict
    assert (
        "mixing" in hm.diagnose(model, rows(), sampler=hm.Gibbs(), n=64, sweeps=1, seed=0).verdict
    )


def test_what_is_carried_goes_when_the_parameters_change(model, tmp_path):
    assert model.double().float().equilibrium is not None
    next(model.parameters())[0] += 0.5
    hm.save(model, tmp_path / "model")
    assert model.equilibrium is None
    assert not any("equilibrium" in name for name in container.read(tmp_path / "model")[1])
    hm.fit(model, rows()[500:], steps=STEPS, seed=0)
    assert shares(hm.sample(model, 4000, seed=0)) == pytest.approx(shares(rows()[500:]), abs=0.03)
    hm.fit(model, rows(), steps=5, seed=0)
    assert model.equilibrium is None


def test_it_holds_no_training_row_and_keeps_to_its_room(model, monkeypatch):
    noisy = {
        x.tobytes() for x in np.packbits(rows()[(rows() != CENTRES[nearest(rows())]).sum(1) > 4], 1)
    }
    assert not noisy & {x.tobytes() for x in model.equilibrium.states.numpy()}
    monkeypatch.setattr(balance, "_LEAST_ROOM", 0)
    hm.fit(model, rows(), steps=100, seed=0)
    assert model.equilibrium.has_modes
    carried = sum(x.nbytes for x in model.carried().values())
    assert carried < 1.8 * sum(x.nbytes for x in model.parameters())


def test_rows_that_a_model_has_learnt_by_heart_are_not_carried():
    X = np.random.default_rng(0).random((10, 60)) < 0.5
    hm.fit(model := hm.RBM(60, 30), X, steps=400, seed=0)
    assert hm.log_likelihood(model, X, method="raise", temperatures=500, seed=0).value > -15
    assert model.equilibrium is None


def test_a_period_in_the_rows_hides_no_cluster():
    X = np.tile(CENTRES[:2, :40], (16_384, 1))
    X = X ^ (np.random.default_rng(0).random(X.shape) < 0.08)
    hm.fit(model := hm.RBM(40, 8), X, steps=300, seed=0)
    drawn = hm.sample(model, 2000, seed=0)
    assert shares(drawn, CENTRES[:2, :40])[:2] == pytest.approx(0.5, abs=0.05)


def test_a_refit_that_is_rejected_leaves_what_was_carried(model):
    assert hm.fit(model, ~rows(), valid=rows(2), steps=100, seed=0).best_step == 0
    assert model.equilibrium.measures == _fitted().equilibrium.measures


def test_many_small_modes_get_their_shares():
    X = hm.bars_and_stripes(n=900, seed=2)
    hm.fit(model := hm.RBM(16, 32), X, seed=2)
    patterns, counts = np.unique(X, axis=0, return_counts=True)
    p = np.exp(hm.log_likelihood(model, patterns, method="exact").per_row)
    assert abs(p - counts / 900).sum() / 2 < 0.1


def test_a_stopped_run_resumes_to_the_same_model_and_equilibrium(model, tmp_path):
    settings, path = {"steps": STEPS, "seed": 0}, tmp_path / "checkpoint"
    stop = [lambda _, history: history.steps[-1] == 400]
    hm.fit(stopped := hm.RBM(BITS, 16), rows(), checkpoint=path, callbacks=stop, **settings)
    assert enumerated(stopped)[1] == pytest.approx(SHARES, abs=0.03)
    for _ in range(2):  # the second time there is nothing left to do
        hm.fit(resumed := hm.RBM(BITS, 16), rows(), checkpoint=path, resume=True)
        assert_equal_models(resumed, model)
        torch.testing.assert_close(resumed.carried(), model.carried(), rtol=0, atol=0)
    torch.testing.assert_close(hm.load(path).carried(), model.carried(), rtol=0, atol=0)


def test_validation_scores_are_right_whatever_the_shares():
    truths, model = [], hm.RBM(BITS, 19)  # too many for the validator to enumerate

    def exact(model, _):
        truths.append(hm.log_likelihood(model, rows(2), method="exact").value)

    settings = {"steps": STEPS, "record_every": 400, "callbacks": [exact], "seed": 0}
    history = hm.fit(model, rows(), valid=rows(2), **settings)
    assert history.valid == pytest.approx(truths, abs=0.7)
    assert history.best_step == STEPS


@pytest.mark.parametrize("kind", ["dbm", "dbn", "bm", "spin", "categorical", "real"])
def test_every_model_and_kind_of_unit_gets_the_shares(kind):
    X, centres, n = rows()[:, :60] * 1.0, CENTRES[:, :60] * 1.0, 60
    if kind == "spin":
        X, centres = 2 * X - 1, 2 * centres - 1
    elif kind == "real":
        X = centres[nearest(rows())] + np.random.default_rng(0).normal(0, 0.3, X.shape)
    visible = {"spin": hm.Spin(n), "categorical": hm.Categorical(n, 3), "real": hm.Gaussian(n)}
    others = {"dbm": hm.DBM(n, [16, 6]), "dbn": hm.DBN(n, [24, 12]), "bm": hm.BM(n)}
    model = others.get(kind) or hm.RBM(visible[kind], 16)
    hm.fit(model, X, steps=400, seed=0)
    assert shares(hm.sample(model, 4000, seed=0), centres) == pytest.approx(SHARES, abs=0.035)


def test_a_fit_that_ends_out_of_equilibrium_says_so_and_so_does_sample(monkeypatch):
    monkeypatch.setattr(balance.Balance, "_tilt", lambda _, found, *__: found)
    with pytest.warns(hm.ReliabilityWarning, match="Training ended out of equilibrium"):
        hm.fit(model := hm.RBM(BITS, 16), rows(), steps=300, seed=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        hm.sample(model, 10)
    assert "wrong shares" in str(caught[0].message)
    assert caught[0].filename == __file__


def test_a_model_with_one_mode_carries_its_log_z_and_no_states():
    rng = np.random.default_rng(0)
    X = rng.random((400, 30)) < expit(rng.normal(size=(400, 2)) @ rng.normal(0, 0.7, (2, 30)))
    hm.fit(model := hm.RBM(30, 30), X, steps=400, seed=0)
    assert not len(model.equilibrium.states)
    carried, fresh = (hm.log_partition(model, method=x, seed=0) for x in ("auto", "ais"))
    assert carried.value == hm.log_partition(model, seed=1).value
    assert carried.value != fresh.value
    assert carried.value == pytest.approx(
        fresh.value, abs=4 * np.hypot(carried.stderr, fresh.stderr)
    )

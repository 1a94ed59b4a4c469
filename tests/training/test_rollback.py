"""A run that stumbles recovers, and no fit hands back a worse model than it was given."""

import copy
import shutil

import numpy as np
import pytest

import harmonium as hm
from harmonium._training import checkpoint
from harmonium._training.optimiser import Optimiser
from tests.oracles.binary import Table
from tests.support.group import Group
from tests.support.runs import MODELS, assert_equal_models, clusters, differ

X = clusters()
RUN = {"steps": 300, "batch_size": 32, "method": hm.PCD(2, 16), "seed": 0}


def score(model, rows=X):
    return Table(model).log_likelihood(rows).mean()


def populations(n=600, width=400):
    """Return rows of two kinds, between which Gibbs chains hardly cross."""
    rng = np.random.default_rng(0)
    means = (rng.uniform(0.2, 0.8, width) + rng.normal(0, 0.25, (2, width))).clip(0.02, 0.98)
    return rng.random((n, width)) < means[(rng.random(n) < 0.27).astype(int)]


def test_a_run_whose_chains_swing_recovers(monkeypatch):
    monkeypatch.setattr(hm.PCD, "lags", False)  # which brings back the momentum that makes them
    rows, model = populations(), hm.RBM(400, 300)
    settings = {"steps": 2000, "method": hm.PCD(2, 32), "batch_size": 64, "learning_rate": 0.025}
    enough = [lambda _, history: history.steps[-1] == 300]
    history = hm.fit(model, rows, callbacks=enough, seed=0, **settings)
    assert (history.rollbacks, history.steps) == ([100], [100, 200, 300])
    p = rows.mean(0)
    independent = -(p * np.log(p) + (1 - p) * np.log1p(-p)).sum()
    assert max(history.reconstruction) < 0.95 * independent


def tripping(rule):
    """Make the steps from 130 on far too long, until the run has slowed down."""

    def tripped(self, step, pair=None):
        found = rule(self, step, pair)
        wild = (np.asarray(step) >= 130) & (self.slowdowns == 0)
        return found._replace(rate=found.rate * np.where(wild, 1e4, 1)[()])

    return tripped


@pytest.mark.parametrize("valid", [None, X[:50]], ids=["plain", "valid"])
def test_every_checkpoint_about_a_stumble_leads_to_the_unbroken_model(valid, tmp_path, monkeypatch):
    model, settings = hm.RBM(8, 5), RUN | {"valid": valid, "record_every": 60}
    calm, copies, write = copy.deepcopy(model), [], checkpoint.Checkpoint.write
    hm.fit(calm, X, **settings)
    monkeypatch.setattr(Optimiser, "_rule", tripping(Optimiser._rule))
    history = hm.fit(model, X, **settings)
    assert (history.rollbacks, history.steps) == ([200], [60, 120, 180, 240, 300])
    assert differ(model, calm)
    assert score(model) == pytest.approx(score(calm), abs=0.25)

    def keeping(self, *arguments):
        write(self, *arguments)
        copies.append(shutil.copy(self.path, tmp_path / f"copy{len(copies)}"))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "write", keeping)
        hm.fit(hm.RBM(8, 5), X, checkpoint=tmp_path / "run", checkpoint_every=62, **settings)
    assert len(copies) == 6  # step 124 twice, and step 186 only when it was sound
    for path in copies:
        resumed = hm.RBM(8, 5)
        again = hm.fit(resumed, X, checkpoint=path, resume=True, **settings)
        assert_equal_models(resumed, model)
        assert (again.rollbacks, again.valid) == (history.rollbacks, history.valid)


def stumbling_fit(path):
    Optimiser._rule = tripping(Optimiser._rule)  # the process ends with the test
    found = []
    for stop in None, 120, None:
        model = hm.RBM(8, 5)
        saving = {"checkpoint": path, "resume": True} if found else {}
        callbacks = [lambda _, history, stop=stop: history.steps[-1] == stop]
        history = hm.fit(model, X, record_every=60, callbacks=callbacks, **RUN | saving)
        found.append((history.rollbacks, model.to_parameters()["W"].tolist()))
    return found[0], found[2]


def test_ranks_roll_back_together_and_resume(tmp_path):
    with Group(2) as group:
        first, second = group.run(stumbling_fit, tmp_path / "run")
    assert first[0] == first[1] == second[0] == second[1]
    assert first[0][0] == [200]


@pytest.fixture(scope="module", params=["rbm", "dbm", "dbn"])
def trained(request):
    model = MODELS[request.param]()
    hm.fit(model, X, **RUN)
    return model


def test_a_continued_fit_keeps_its_start_unless_it_gains(trained, tmp_path):
    model, noise = copy.deepcopy(trained), np.random.default_rng(0).random((300, 8)) < 0.5
    settings = RUN | {"steps": 100, "checkpoint": tmp_path / "run", "resume": True}
    for _ in "unbroken", "resumed":
        history = hm.fit(model, noise, valid=X, **settings)
        assert (history.steps, history.best_step) == ([0, 100], 0)
        assert_equal_models(model, trained)
    assert hm.fit(model, noise, valid=noise, **RUN).best_step
    assert score(model, noise) > score(trained, noise) + 1


def test_a_dbn_is_judged_as_a_whole():
    """The lower RBM copies downwards, but is poor alone. Each RBM gains, and the DBN loses."""
    top, ones = hm.RBM(8, 5), np.ones(8, np.float32)
    hm.fit(top, X, **RUN)
    given = hm.DBN.from_rbms(
        [hm.RBM.from_parameters(W=np.diag(8 * ones), b=-4 * ones, c=ones), top]
    )
    unwatched, model, settings = copy.deepcopy(given), copy.deepcopy(given), RUN | {"steps": 30}
    hm.fit(unwatched, X, **settings)
    history = hm.fit(model, X, valid=X, **settings)
    assert all(stage.valid[-1] > stage.valid[0] for stage in [*history.stages, history])
    assert score(unwatched) < score(given) - 0.05
    assert history.best_step == 0
    assert_equal_models(model, given)


def test_a_continued_fit_that_fails_leaves_the_model_no_worse(trained):
    def crash(*_):
        raise ZeroDivisionError

    model, noise = copy.deepcopy(trained), np.random.default_rng(0).random((300, 8)) < 0.5
    with pytest.raises(ZeroDivisionError):
        hm.fit(model, noise, valid=X, callbacks=[crash], **RUN)
    assert_equal_models(model, trained)
    with pytest.raises(hm.DivergenceError, match="Lower the learning rate from 100 to"):
        hm.fit(model, X, learning_rate=100, **RUN)
    assert_equal_models(model, trained)

"""The verbs inside a process group, with real processes."""

import logging
import os
import pickle
import signal
import time
import warnings
from contextlib import nullcontext, redirect_stderr
from io import StringIO
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
import torch.distributed as dist

import harmonium as hm
from harmonium._data.batches import Batches
from harmonium._data.shares import shared_rows
from harmonium._distributed import ranks as protocol
from harmonium._distributed.ranks import together
from harmonium._errors import RankError
from harmonium._inference.ais import Annealer
from harmonium._io import container
from harmonium._models.stored import under
from harmonium._training.data import TrainingData
from harmonium._training.settings import Settings
from harmonium._training.trainer import Trainer
from harmonium.sklearn import BoltzmannDensity
from tests.oracles.binary import Table, all_states, assert_follows, random_model
from tests.support.group import Group
from tests.support.runs import MODELS, assert_equal_models, clusters, differ, independent_score
from tests.support.stand_in import standing_in

X = clusters(301)
PLAIN = {"optimizer": "sgd", "schedule": "constant", "learning_rate": 0.125}
TEMPERED = hm.PCD(2, 7, sampler=hm.ParallelTempering(3))


@pytest.fixture(scope="module")
def two():
    with Group(2) as group:
        yield group


@pytest.fixture(scope="module")
def three():
    with Group(3) as group:
        yield group


# PyTorch would send tensors through shared memory, where the ranks would all change the same ones.
def packed(value):
    return pickle.dumps(value)


def fitted(model, rows, **settings):
    """Return the model, its history, and its parameters at every record."""
    model, trail = pickle.loads(model), []

    def note(model, _history):
        trail.append(torch.cat([x.flatten() for x in model.parameters()]).numpy().tobytes())

    history = hm.fit(model, rows, callbacks=[note], **settings)
    return packed(model), history, trail


def fit_in(group, model, rows, **settings):
    models, histories, trails = zip(
        *group.run(fitted, packed(model), rows, **settings), strict=True
    )
    first, *others = map(pickle.loads, models)
    for other, trail in zip(others, trails[1:], strict=True):
        assert_equal_models(first, other)
        assert first.schemas == other.schemas
        assert trail == trails[0]
    return first, histories[0], trails[0]


def called(verb, model, *arguments, **settings):
    return verb(pickle.loads(model), *arguments, **settings)


def survey(rows=240):
    """Return a table that is sorted, so that each rank sees other labels, scales and gaps."""
    rng, late = np.random.default_rng(0), np.arange(rows) >= rows // 2
    table = pd.DataFrame(
        {
            "town": np.where(late, rng.choice(["b", "c"], rows), "a"),
            "kg": 60 + 30 * late + rng.normal(size=rows),
            "smokes": np.where(late ^ (rng.random(rows) < 0.1), "yes", "no"),
        }
    )
    table.loc[rows - 20 :, "kg"] = np.nan
    return table


GAPS = np.where((np.arange(301) > 250)[:, None] & (np.arange(8) < 2), np.nan, X)
RUNS = {
    "pcd": (hm.RBM(8, 5), X, {"method": hm.PCD(2, 7), "batch_size": 33}),
    "torch": (hm.RBM(8, 5).double(), X, {"backend": "torch", "method": hm.PCD(1, 7)}),
    "cd": (hm.BM(8, 3), scipy.sparse.csr_array(X), {"method": hm.CD()}),
    "flips": (hm.RBM(8, 5), torch.tensor(X).tolist(), {"method": hm.RatioMatching()}),
    "fractions": (hm.RBM(8, 5), np.where(np.isnan(GAPS), 0.5, X), {}),
    "tempered": (hm.RBM(8, 5), X, {"method": TEMPERED, "steps": 55}),
    "dbn": (hm.DBN(8, [5, 8]), GAPS, {"valid": X[:1]}),
    "dbm": (hm.DBM(8, [5, 4, 3]), X, {"pretrain": True, "valid": GAPS[-60:], "steps": 4}),
    "table": (hm.RBM([hm.Categorical(1, 3), hm.Gaussian(1), 1], 4), survey(), {}),
}


@pytest.mark.parametrize("run", RUNS)
def test_ranks_hold_identical_parameters_at_every_step(two, run):
    model, rows, settings = RUNS[run]
    _, history, trail = fit_in(two, model, rows, record_every=1, **{"steps": 8} | settings)
    assert len({*trail}) >= len(history.steps) > 3
    assert history.settings["ranks"] == 2


@pytest.mark.parametrize(
    ("graph", "method"),
    [
        ("rbm", hm.PCD(2, 7)),
        ("rbm", TEMPERED),
        ("bm", hm.PCD(2, 8)),
        ("dbm-2", hm.PCD(2, 7, posterior="mean-field")),
        ("rbm", hm.RatioMatching()),
        ("bm-R", hm.PseudoLikelihood()),
    ],
)
def test_the_reduced_gradient_is_that_of_one_process(three, graph, method, tmp_path, monkeypatch):
    rows, weights = all_states(4)[:11], np.r_[0:11.0] ** 2
    settings = PLAIN | {"steps": 1, "method": method, "sample_weight": weights, "seed": 0}
    model, path = random_model(graph), tmp_path / "step"
    shared = fit_in(three, model, rows, checkpoint=path, **settings)[0]
    assert differ(shared, model)
    chains = under("training/trainer/method", container.read(path)[1])

    def step(_sampler, state, *_, means=False):
        if means:  # as in a step of training, and not in starting the chains
            state.restore(chains)

    for sampler in hm.Gibbs, hm.ParallelTempering:  # whose chains arrive where the ranks' did
        monkeypatch.setattr(sampler, "step", step)
    monkeypatch.setattr("harmonium._training.trainer.fuses", lambda *_: False)
    hm.fit(model, rows, **settings)
    torch.testing.assert_close(shared.state_dict(), model.state_dict(), atol=1e-6, rtol=0)


def weight_of_each_row(weights):
    with together("a test") as ranks:
        rows = shared_rows(np.eye(11), hm.RBM(11, 1).schema, ranks, "X")
        batches = Batches(rows, weights, 5, 0, torch.zeros(()))
    step, total = 0, 0
    while step < 200_000:
        v, w = batches.stretch(step, 10_000)
        torch.testing.assert_close(batches.at(step + len(v) - 1), (v[-1], w))
        step, total = step + len(v), total + (w @ v).sum(0).numpy()
    return total / step, batches.size


@pytest.mark.parametrize("weights", [None, np.r_[1:12.0] ** 2, np.r_[0, 0, 0, 0, 1:8.0]])
def test_batches_from_uneven_shares_weigh_every_row_rightly(three, weights):
    seen, sizes = zip(*three.run(weight_of_each_row, weights), strict=True)
    wanted = np.ones(11) if weights is None else weights
    np.testing.assert_allclose(sum(seen), wanted / wanted.sum(), atol=0.005)
    np.testing.assert_allclose(sum(seen), wanted / wanted.sum(), rtol=0.05)  # the lightest too
    assert sizes == (2, 2, 1)
    assert np.count_nonzero(seen, 0).max() == 1


@pytest.mark.parametrize("family", MODELS)
def test_the_final_likelihood_is_that_of_one_process(two, family):
    rows = X[np.lexsort(X.T)]  # so that no rank sees all the clusters
    settings = {"steps": 400, "seed": 0, "method": hm.PCD(3, 64), "batch_size": 64}
    model = MODELS[family]()
    shared = fit_in(two, model, rows, **settings)[0]
    hm.fit(model, rows, **settings)
    ours, theirs = (hm.log_likelihood(x, rows, method="exact").value for x in (shared, model))
    assert ours == pytest.approx(theirs, abs=0.1)
    assert ours > independent_score(rows) + 1


def test_labels_scales_and_clusters_are_those_of_all_rows(two):
    model, table, _ = RUNS["table"]
    shared = fit_in(two, model, table, steps=600, seed=0)[0]
    town, kg, _ = shared.schema.columns
    assert town.labels == ("a", "b", "c")
    assert (kg.shift, kg.scale) == pytest.approx((table.kg.mean(), table.kg.std(ddof=0)))
    model = pickle.loads(packed(model))
    hm.fit(model, table, steps=600, seed=0)
    assert hm.log_likelihood(shared, table).value > hm.log_likelihood(model, table).value - 0.15


def messages(steps, method):
    names = "all_reduce", "all_gather_object", "broadcast_object_list", "gather_object"
    spies = {name: mock.Mock(wraps=getattr(dist, name)) for name in names}
    with mock.patch.multiple(dist, **spies):
        hm.fit(hm.DBM(8, [5, 4]), X, steps=steps, method=method)
    return np.array([spy.call_count for spy in spies.values()])


def test_a_step_is_one_all_reduce(two):
    short, long = (two.run(messages, steps, TEMPERED)[0] for steps in (10, 70))
    assert (long - short).tolist() == [60, 0, 0, 0]


def test_the_ranks_draw_different_chains_from_the_right_distribution(three):
    model = random_model("rbm")
    first, *others = three.run(called, hm.sample, packed(model), 6001, sweeps=50, seed=0)
    assert all(np.array_equal(first, other) for other in others)
    assert (first[:2000] != first[2001:4001]).any(1).mean() > 0.3
    assert_follows(first, Table(model).visible)


@pytest.mark.parametrize("n", [2, 7])
def test_each_chain_keeps_its_own_clamp(three, n):
    given = np.c_[all_states(3)[:n], np.full(n, np.nan)]
    first, _, last = three.run(called, hm.sample, packed(random_model("rbm")), n, given=given)
    assert np.array_equal(first, last)
    assert np.array_equal(first[:, :3], given[:, :3])


def annealed(model, chains):
    spy = mock.patch.object(Annealer, "_follow", autospec=True, side_effect=Annealer._follow)
    with spy as follow, warnings.catch_warnings(action="ignore"):
        found = called(hm.log_partition, model, method="ais", chains=chains, temperatures=4, seed=0)
    return found, len(follow.call_args.args[1].chains)


def test_ais_shares_its_chains_and_agrees_with_enumeration(three):
    model = random_model("rbm")
    found, chains = zip(*three.run(annealed, packed(model), 20_000), strict=True)
    assert chains == (6667, 6667, 6666)
    assert len({(x.value, x.stderr) for x in found}) == 1
    assert found[0].value == pytest.approx(Table(model).log_z, abs=5 * found[0].stderr)
    assert 6667 < found[0].ess <= 20_000
    assert three.run(annealed, packed(model), 2)[2][0].ess <= 2


@pytest.mark.parametrize(
    ("graph", "method", "rows"),
    [("dbm-2", "ais", 7), ("rbm", "raise", 7), ("rbm", "exact", 2), ("dbn-2", "ais", 7)],
)
def test_likelihoods_agree_with_one_process_row_by_row(three, graph, method, rows):
    model, v = random_model(graph), all_states(4)[3 : 3 + rows].astype(float)
    v[-1, 0] = np.nan
    settings = {"method": method, "seed": 0, "base": v, "temperatures": 300}
    first, _, last = three.run(called, hm.log_likelihood, packed(model), v, **settings)
    assert np.array_equal(first.per_row, last.per_row)
    exact = hm.log_likelihood(model, v, method="exact")
    np.testing.assert_allclose(first.per_row, exact.per_row, atol=1e-9 + 0.1 * (method != "exact"))
    assert (first.kind == "exact") == (method == "exact")


def noise():
    with redirect_stderr(StringIO()) as shown, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hm.log_partition(hm.RBM(3, 2), method="ais", chains=4, temperatures=3, progress=True)
    return bool(shown.getvalue()), [warning.filename for warning in caught]


def test_only_rank_0_shows_bars_and_warns(two):
    assert two.run(noise) == [(True, [__file__]), (False, [])]


def scored_beyond_a_constant(first):
    rows = np.c_[np.arange(200.0), np.ones(200)]
    hm.fit(model := hm.RBM(hm.Gaussian(2), 2), rows, steps=1)
    rows[first:, 1] = 2
    with warnings.catch_warnings(
        record=True, action="always", category=hm.ReliabilityWarning
    ) as caught:
        found = hm.log_likelihood(model, rows)
    return found.reliable, found.left_out, len({str(x.message) for x in caught})


@pytest.mark.parametrize(("first", "left_out"), [(199, 1), (100, 100), (0, 0)])
def test_a_doubt_about_another_ranks_rows_is_heard(two, first, left_out):
    found = two.run(scored_beyond_a_constant, first)
    assert found == [(first > 0, left_out, 1), (first > 0, left_out, 0)]


def in_own_folder(folder, *arguments, **settings):
    (own := folder / str(dist.get_rank())).mkdir(exist_ok=True)
    return fitted(*arguments, checkpoint=own / "run", **settings)


def test_only_rank_0_needs_the_checkpoint(two, tmp_path):
    two.run(in_own_folder, tmp_path, packed(hm.RBM(8, 5)), X, steps=5)
    found = two.run(in_own_folder, tmp_path, packed(hm.RBM(8, 5)), X, steps=7, resume=True)
    assert [history.steps for _, history, _ in found] == [[5, 7], [5, 7]]
    assert [*tmp_path.glob("*/*")] == [tmp_path / "0" / "run"]


def signalled(model, rows, number, at, **settings):
    """Fit, while the last rank sends itself a signal in the middle of a step."""
    add_up, steps = protocol._Group.add_up, iter(range(1, 1 << 30))

    def adding(ranks, x):
        if next(steps) == at and ranks.rank == ranks.size - 1:
            os.kill(os.getpid(), number)
        add_up(ranks, x)

    with mock.patch.object(protocol._Group, "add_up", adding):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return fitted(model, rows, **settings)


def step_in(path):
    return int(container.read(path)[1]["training/trainer/step"])


@pytest.mark.parametrize("run", ["tempered", "dbn", "table"])
def test_ctrl_c_on_one_rank_stops_all_and_they_resume_bit_for_bit(two, run, tmp_path):
    model, rows, settings = RUNS[run]
    settings, path = settings | {"steps": 30, "seed": 0}, tmp_path / "run"
    at = 45 if run == "dbn" else 15
    ends = two.attempt(
        signalled, packed(model), rows, signal.SIGINT, at, checkpoint=path, **settings
    )
    assert list(map(type, ends)) == [KeyboardInterrupt] * 2
    assert step_in(path) == 16  # the signal travels with the next step's sum
    resumed = fit_in(two, model, rows, checkpoint=path, resume=True, **settings)[0]
    assert_equal_models(resumed, fit_in(two, model, rows, **settings)[0])


def test_a_killed_rank_costs_only_the_steps_since_the_checkpoint(two, three, tmp_path):
    model, path = hm.RBM(8, 5), tmp_path / "run"
    settings = {"steps": 200, "seed": 0, "method": TEMPERED, "record_every": 10}
    saving = settings | {"checkpoint": path, "checkpoint_every": 50, "resume": True}
    with Group(2) as doomed:
        doomed.begin(signalled, packed(model), X, signal.SIGKILL, 137, **saving)
        error = doomed.outcome(0)
    assert isinstance(error, RankError)
    assert "resume from the checkpoint" in str(error)
    assert step_in(path) == 100
    left, unbroken = path.read_bytes(), fit_in(two, model, X, **settings)[0]
    assert_equal_models(fit_in(two, model, X, **saving)[0], unbroken)

    path.write_bytes(left)
    more, history, trail = fit_in(three, model, X, **saving)
    assert (len(history.steps), len(trail)) == (20, 10)
    path.write_bytes(left)
    assert hm.fit(model, X, **saving).settings["ranks"] == 1
    scores = [hm.log_likelihood(x, X).value for x in (unbroken, more, model)]
    assert np.ptp(scores) < 0.15


def test_another_number_of_ranks_takes_over_the_same_chains(two, three, tmp_path):
    settings = {"method": TEMPERED, "checkpoint": tmp_path / "run", "resume": True}
    hm.fit(hm.RBM(8, 5), X, steps=9, **settings)
    saved = under("training/trainer", container.read(tmp_path / "run")[1])
    before = under("method", saved)
    for group in three, two:
        after = pickle.loads(group.run(restored, saved)[0])
        assert torch.equal(after.pop("replica") % 3, before["replica"] % 3)
        assert all(torch.equal(x, before[name]) for name, x in after.items())
    changed = X ^ (np.arange(X.size) == X.size - 1).reshape(X.shape)
    for error in two.attempt(fitted, packed(hm.RBM(8, 5)), changed, steps=10, **settings):
        assert "is the checkpoint of another run: X was 301 rows" in str(error)


def restored(saved):
    with together("a test") as ranks:
        model = hm.RBM(8, 5)
        settings = Settings(TEMPERED, 9, 8, "adam", 0.1, "cosine", 0, 0, True, "auto", 0.0)
        trainer = Trainer(
            model, TrainingData(shared_rows(X, model.schema, ranks, "X")), settings, 0, None
        )
        trainer.restore(saved)
        return packed(under("method", trainer.saved()))


def test_a_rank_that_hangs_stops_the_others_within_the_time_out():
    with Group(2, HARMONIUM_TIMEOUT="4") as group:
        group.attempt(time.sleep, 0)
        group.begin(signalled, packed(hm.RBM(8, 5)), X, signal.SIGSTOP, 5, backend="torch")
        error = group.outcome(0)
    assert isinstance(error, RankError)
    assert "silent for 4 seconds" in str(error)


def on_rank_0():
    if dist.get_rank():
        return None
    with hm.alone():
        assert len(hm.sample(hm.RBM(3, 2), 5, sweeps=1, backend="torch")) == 5
    protocol._PATIENCE = 0.05
    logging.getLogger("harmonium").addHandler(logging.StreamHandler(said := StringIO()))
    with pytest.raises(RankError, match=r"same call of hm\.sample.*hm\.alone\(\)"):
        hm.sample(hm.RBM(3, 2), 5)
    return said.getvalue()


def test_a_call_on_one_rank_explains_itself():
    with Group(2, HARMONIUM_TIMEOUT="1") as group:
        assert group.run(on_rank_0)[0].startswith("Rank 0 is waiting for the other ranks.")


def on_gpus(name):
    """Fit on stand-ins, with Gloo in the place of NCCL."""
    backends, new_group = [], dist.new_group

    def recorded(backend, **settings):
        backends.append(backend)
        return new_group(backend="gloo", **settings)

    with (
        standing_in(name) as gpu,
        mock.patch.object(dist, "new_group", recorded),
        mock.patch("torch.cuda.device", nullcontext),
    ):
        settings = {"method": TEMPERED, "steps": 40, "valid": X[:2], "device": name}
        hm.fit(model := hm.RBM(8, 5), GAPS, **settings)
        hm.sample(model, 3, sweeps=1, device=name)
        with warnings.catch_warnings(action="ignore"):
            hm.log_likelihood(model, GAPS[-3:], method="ais", temperatures=3, device=name)
    return backends, gpu.waits["tolist in add_up"], model.to_parameters()["W"].tobytes()


def test_cuda_sums_with_nccl_and_reads_the_signals_only_now_and_then(two):
    first, second = two.run(on_gpus, "cuda")
    assert first == second
    assert (first[0][-1], first[1]) == ("nccl", 1)
    first, second = two.run(on_gpus, "mps")
    assert first == second
    assert first[0] == []


def unshared():
    if dist.get_rank():
        return None
    model = random_model("rbm")
    hm.diagnose(model, all_states(4), n=64, sweeps=5, seed=0)
    hm.impute(model, [0, 1, 1, np.nan], sweeps=5)
    BoltzmannDensity(2, steps=2).fit(X).sample(1)
    return hm.fine_tune(model, all_states(4), all_states(4)[:, 0], epochs=2).history.best_epoch


def scoring_in_a_callback():
    def score(model, _history):
        return dist.get_rank() == 1 and hm.log_likelihood(model, X).value < 0

    return hm.fit(hm.RBM(8, 5), X, steps=50, record_every=5, callbacks=[score]).steps


def test_other_verbs_and_callbacks_need_no_other_rank(two):
    assert two.run(unshared)[0] > 0
    assert two.run(scoring_in_a_callback) == [[5], [5]]


def fit_with(*by_rank):
    hm.fit(**{"model": hm.RBM(8, 5), "X": X, "steps": 3} | pickle.loads(by_rank[dist.get_rank()]))


def fail(_model, _history):
    raise KeyError("mine")


BAD = np.where((np.arange(301) == 290)[:, None], 7, X)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"X": BAD}, {"X": BAD}, "row 291, column 1"),
        ({"X": X[:150]}, {"X": X[150:300]}, "with the whole of X"),
        ({}, {"steps": 4}, "steps is 3 on rank 0 and 4 on rank 1"),
        ({}, {"model": hm.RBM(8, 6)}, "the model is RBM"),
        ({}, {"sample_weight": np.ones(301)}, "sample_weight is None on rank 0"),
        ({}, {"callbacks": [fail]}, "mine"),
        ({"checkpoint": "no/such/folder"}, {"checkpoint": "x"}, "there is no folder"),
        (*[{"X": X[:1]}] * 2, "Use fewer ranks"),
        (*[{"batch_size": 1}] * 2, "batch_size must be at least the number of ranks, 2"),
        (*[{"method": hm.PCD(chains=1)}] * 2, "chains must be at least the number of ranks, 2"),
        (*[{"learning_rate": 1e3, "steps": 100, "method": hm.CD()}] * 2, "diverged"),
    ],
)
def test_a_fault_on_any_rank_is_raised_on_all_and_they_can_go_on(two, first, second, words):
    for error in two.attempt(fit_with, packed(first), packed(second)):
        assert words in str(error)
    two.run(fit_with, packed({}), packed({}))

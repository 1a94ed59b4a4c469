"""A run that is stopped and resumed must equal an unbroken one, bit for bit."""

import copy
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harmonium as hm
from harmonium._training import checkpoint
from harmonium._training.settings import Options
from tests.oracles.binary import all_states, random_model
from tests.support.runs import MODELS, assert_equal_models, clusters, differ

X = clusters()
RUN = {"steps": 12, "batch_size": 32, "method": hm.PCD(2, 16), "seed": 0, "record_every": 4}
TEMPERED = {"method": hm.PCD(1, 8, sampler=hm.ParallelTempering(3)), "record_every": 35}
MASK = np.triu(np.ones((8, 8), bool), 3)


def grown():
    return random_model("dbn-1", 8, dtype=np.float32).add_layer(4).add_layer(3)


CASES = {
    "pcd": (MODELS["rbm"], {}),
    "cd": (MODELS["rbm"], {"method": hm.CD(2), "optimizer": "sgd"}),
    "pseudo-likelihood": (MODELS["rbm"], {"method": hm.PseudoLikelihood()}),
    "ratio matching": (MODELS["rbm"], {"method": hm.RatioMatching()}),
    "float64": (lambda: hm.RBM(8, 5).double(), {}),
    "fractions": (MODELS["dbn"], {"X": 0.1 + 0.8 * X}),
    "weights": (MODELS["rbm"], {"sample_weight": np.arange(300) % 4}),
    "tempering": (MODELS["rbm"], TEMPERED | {"steps": 105}),  # the ladder moves every 50 steps
    "bm": (lambda: hm.BM(8, 3, mask=MASK), {"method": hm.PCD(2, 16, posterior="gibbs")}),
    "given": (lambda: random_model("bm-RWS", 8), {}),
    "dbm": (MODELS["dbm"], {}),
    "pretrained": (lambda: hm.DBM(8, [5, 4, 3]), {"pretrain": True, "steps": 8}),
    "dbn": (MODELS["dbn"], {}),
    "dbn again": (lambda: random_model("dbn-2", 8), {}),
    "added layers": (grown, {}),
    "validation": (MODELS["rbm"], {"valid": all_states(8), "learning_rate": 0.2}),
}


class Crash(Exception):
    pass


def crash_at(record, error=Crash):
    """Return callbacks that fail at this record, counted from 1 over all stages."""
    records = iter(range(1, 10**6))

    def callback(*_):
        if next(records) == record:
            raise error

    return [callback]


def crashed(path, kind="rbm", record=2, data=X, **settings):
    model = MODELS[kind]()
    with pytest.raises(Crash):
        hm.fit(
            model,
            data,
            checkpoint=path,
            checkpoint_every=1,
            callbacks=crash_at(record),
            **RUN | settings,
        )
    return model


def unbroken(kind="rbm", **settings):
    model = MODELS[kind]()
    hm.fit(model, X, **RUN | settings)
    return model


def untimed(history):
    return asdict(replace(history, seconds=[], stages=[])), [*map(untimed, history.stages)]


def blank(model):
    """Return a model of the same structure with other parameters."""
    model = copy.deepcopy(model)
    for values in model.parameters():
        values.zero_()
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


@pytest.fixture
def written(monkeypatch, tmp_path):
    """Keep a copy of every checkpoint that is written."""
    copies, write = [], checkpoint.Checkpoint.write

    def keeping(self, *arguments):
        write(self, *arguments)
        copies.append(Path(shutil.copy(self.path, tmp_path / f"copy{len(copies)}")))

    monkeypatch.setattr(checkpoint.Checkpoint, "write", keeping)
    return copies


@pytest.mark.parametrize("case", CASES)
def test_every_checkpoint_leads_to_the_unbroken_model(case, backend, path, written):
    build, settings = CASES[case]
    settings, model = {"X": X, "backend": backend} | RUN | settings, build()
    every = settings["steps"] // 2 - 1
    history = hm.fit(model, checkpoint=path, checkpoint_every=every, **settings)
    assert_equal_models(hm.load(path), model)
    stops = list(written)
    assert differ(hm.load(stops[0]), model) or case == "validation"
    for turn, stop in enumerate(stops):
        resumed = [build(), hm.load(stop), blank(model)][turn % 3]
        again = hm.fit(resumed, checkpoint=stop, resume=True, **settings)
        assert_equal_models(resumed, model)
        assert untimed(again) == untimed(history)
    if case == "validation":
        assert history.best_step < history.steps[-1]


def test_a_large_run_is_resumed_with_its_rounded_weights_and_its_scores_by_ais(path, written):
    """The largest weight falls below 2, where the kernels move their fixed point."""
    data, rng = clusters(100, 270), np.random.default_rng(0)
    W = rng.normal(0, 0.01, (270, 260)).astype(np.float32)
    W[np.arange(40), np.arange(40)] = 2.02
    model = hm.RBM.from_parameters(W=W, b=np.zeros(270, np.float32), c=-W.sum(0) / 2)
    settings = RUN | {"valid": data[:10], "record_every": 6, "l2": 0.5, "learning_rate": 0.01}
    history = hm.fit(model, data, checkpoint=path, checkpoint_every=7, **settings)
    assert model.to_parameters()["W"].max() < 1.999
    assert min(history.valid_stderr) > 0
    resumed = hm.RBM(270, 260)
    again = hm.fit(resumed, data, checkpoint=written[0], resume=True, **settings)
    assert_equal_models(resumed, model)
    assert untimed(again) == untimed(history)


@pytest.mark.parametrize("kind", MODELS)
def test_a_run_may_be_broken_again_and_again(kind, path):
    model, breaks = MODELS[kind](), 0
    settings = RUN | {"checkpoint": path, "checkpoint_every": 3, "resume": True}
    while True:
        try:
            hm.fit(model, X, callbacks=crash_at(2), **settings)
            break
        except Crash:
            breaks += 1
    assert breaks >= 2
    assert_equal_models(model, unbroken(kind))


def test_a_stage_that_a_callback_ended_stays_ended(path):
    def enough(_, history):
        return not history.stages

    with pytest.raises(Crash):
        hm.fit(MODELS["dbn"](), X, checkpoint=path, callbacks=[enough, *crash_at(2)], **RUN)
    model = MODELS["dbn"]()
    history = hm.fit(model, X, checkpoint=path, resume=True, callbacks=[enough], **RUN)
    assert history.stages[0].steps == [4]
    assert_equal_models(model, unbroken("dbn", callbacks=[enough]))


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_is_resumed(path):
    """The kill comes from outside, at no chosen step and most likely while a file is written."""
    script = """
import sys
import harmonium as hm
from tests.support.runs import clusters

def report(model, history):
    if history.stages:
        print(flush=True)
    if history.stages and history.steps[-1] == 180:
        input()

hm.fit(hm.DBN(8, [5, 4]), clusters(), steps=200, batch_size=32, method=hm.PCD(2, 16), seed=0,
       record_every=60, callbacks=[report], checkpoint=sys.argv[1], checkpoint_every=2)
"""
    settings = {"steps": 200, "record_every": 60}
    expected = unbroken("dbn", **settings)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", script, path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as child:
        assert child.stdout.readline()
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert differ(hm.load(path), expected)
    model, records = MODELS["dbn"](), []
    callbacks = [lambda *_: records.append(1)]
    hm.fit(model, X, checkpoint=path, resume=True, callbacks=callbacks, **RUN | settings)
    assert 2 <= len(records) <= 4
    assert_equal_models(model, expected)


@pytest.fixture
def ctrl_c():
    """Give a way to press Ctrl-C, also where the tests were started with it ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda *_: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("kind", MODELS)
def test_ctrl_c_leaves_a_checkpoint(kind, path, ctrl_c):
    model = MODELS[kind]()
    with pytest.raises(KeyboardInterrupt):
        hm.fit(model, X, checkpoint=path, callbacks=[ctrl_c], **RUN)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_equal_models(hm.load(path), model)
    assert differ(model, unbroken(kind))
    hm.fit(model, X, checkpoint=path, resume=True, **RUN)
    assert_equal_models(model, unbroken(kind))


def test_ctrl_c_without_a_checkpoint_keeps_what_was_learnt(ctrl_c):
    model = MODELS["rbm"]()
    with pytest.raises(KeyboardInterrupt):
        hm.fit(model, X, callbacks=[ctrl_c], **RUN | {"schedule": "constant"})
    assert_equal_models(model, unbroken(steps=4, schedule="constant"))


def test_a_second_ctrl_c_acts_at_once(path, ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        hm.fit(MODELS["rbm"](), X, checkpoint=path, callbacks=[ctrl_c, ctrl_c, *crash_at(1)], **RUN)
    assert not path.exists()


def test_a_programs_own_handler_is_left_in_charge(ctrl_c):
    presses = []
    signal.signal(signal.SIGINT, lambda *_: presses.append(1))
    assert_equal_models(unbroken(callbacks=[ctrl_c]), unbroken())
    assert len(presses) == 3


def test_checkpoints_work_outside_the_main_thread(path):
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(unbroken, checkpoint=path).result()
    assert_equal_models(hm.load(path), model)


def test_by_default_a_checkpoint_is_written_every_minute(path, written, monkeypatch):
    now = [0]
    monkeypatch.setattr(checkpoint.time, "monotonic", lambda: now[0])

    def tick(*_):
        now[0] += 25

    unbroken(checkpoint=path, record_every=1, steps=9, callbacks=[tick])
    assert len(written) == 3


def test_a_finished_run_can_be_given_more_steps(path):
    model = unbroken(checkpoint=path, schedule="constant")
    longer = RUN | {"steps": 20, "schedule": "constant"}
    assert hm.fit(model, X, checkpoint=path, resume=True, **longer).steps == [4, 8, 12, 16, 20]
    assert_equal_models(model, unbroken(**longer))


def test_without_resume_an_old_checkpoint_is_replaced(path):
    crashed(path, "dbm", seed=5)
    assert_equal_models(unbroken(checkpoint=path), unbroken())
    assert_equal_models(hm.load(path), unbroken())


@pytest.mark.parametrize("kind", ["rbm", "dbn"])
def test_settings_that_are_left_out_come_from_the_checkpoint(kind, path):
    settings = TEMPERED | {"steps": 80, "learning_rate": np.float32(0.05), "l1": 0.01}
    crashed(path, kind, **settings)
    model = MODELS[kind]()
    hm.fit(model, X, checkpoint=path, resume=True)
    assert_equal_models(model, unbroken(kind, **settings))


def test_a_run_without_a_seed_is_resumed_as_it_would_have_gone_on(path, written):
    model, resumed = (
        unbroken("dbn", seed=None, checkpoint=path, checkpoint_every=5),
        MODELS["dbn"](),
    )
    hm.fit(resumed, X, checkpoint=written[0], resume=True)
    assert_equal_models(resumed, model)


def test_a_release_with_other_defaults_resumes_with_the_old_ones(path, monkeypatch):
    defaults = {"method": None, "batch_size": None}
    crashed(path, **defaults)
    expected, settle = unbroken(**defaults), Options.settle
    changed = {"method": hm.CD(), "batch_size": 7, "learning_rate": 0.3, "l1": 0.1, "l2": 0.1}
    monkeypatch.setattr(Options, "settle", lambda *given: replace(settle(*given), **changed))
    assert differ(unbroken(**defaults), expected)
    assert_equal_models(unbroken(checkpoint=path, resume=True, **defaults), expected)


OTHER_RUNS = [
    ({"X": X[:-1]}, "X was 300 rows .* and is 299 rows"),
    ({"X": X[[0, 1, 3, 2, *range(4, 300)]]}, "X was"),
    ({"X": X * 0.5}, "X was"),
    ({"valid": X}, "valid was none"),
    ({"sample_weight": np.arange(300)}, "sample_weight was none"),
    ({"seed": 1}, "seed was 0 and is 1"),
    ({"batch_size": 16}, "batch_size was 32 and is 16"),
    ({"method": hm.PCD(3, 16)}, r"method was PCD\(k=2.* and is PCD\(k=3"),
    ({"method": hm.CD(2)}, "method was PCD"),
    ({"learning_rate": 0.5}, "learning_rate was"),
    ({"optimizer": "sgd"}, "optimizer was adam and is sgd"),
    ({"centering": False}, "centering was True"),
    ({"backend": "torch"}, "backend was numba and is torch"),
    ({"pretrain": True}, r"layers was \[8, 5, 4\]"),
    ({"model": hm.DBM(8, [5, 3])}, r"the model was DBM.*n=4.* and is DBM.*n=3"),
    ({"model": hm.DBN(8, [5, 4])}, "the model was DBM.* and is DBN"),
    ({"model": hm.DBM(8, [5, 4]).double()}, "float32 and is .*float64"),
]


@pytest.mark.parametrize(("change", "message"), OTHER_RUNS)
def test_the_checkpoint_of_another_run_is_refused(change, message, path):
    crashed(path, "dbm", data=pd.DataFrame(X, columns=list("abcdefgh")))
    arguments = {"model": MODELS["dbm"](), "X": X, "checkpoint": path} | RUN | change
    before, content = copy.deepcopy(arguments["model"]), path.read_bytes()
    with pytest.raises(ValueError, match=f"checkpoint of another run: .*{message}.*start afresh"):
        hm.fit(**arguments, resume=True)
    assert_equal_models(arguments["model"], before)
    assert path.read_bytes() == content


def test_another_mask_is_refused(path):
    hm.fit(hm.BM(8, mask=MASK), X, checkpoint=path, **RUN)
    with pytest.raises(ValueError, match="the mask differs"):
        hm.fit(hm.BM(8, mask=np.triu(MASK, 4)), X, checkpoint=path, resume=True, **RUN)


def test_a_model_file_or_a_damaged_checkpoint_is_not_resumed(path):
    hm.save(unbroken(), path)
    with pytest.raises(ValueError, match="is a model, not a checkpoint"):
        unbroken(checkpoint=path, resume=True)
    unbroken(checkpoint=path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match="cut off"):
        unbroken(checkpoint=path, resume=True)


def test_fitting_and_fine_tuning_do_not_take_each_others_checkpoints(path):
    model = unbroken("dbn", checkpoint=path)
    with pytest.raises(ValueError, match="checkpoint of another run"):
        hm.fine_tune(model, X, X[:, 0], epochs=1, checkpoint=path, resume=True)
    hm.fine_tune(model, X, X[:, 0], epochs=1, checkpoint=path)
    with pytest.raises(ValueError, match="checkpoint of another run"):
        hm.fit(model, X, checkpoint=path, resume=True)

"""`fit` as its users meet it: awkward data, every form of input, and what it reports."""

import copy
import io
import random
import re
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from sklearn.datasets import load_digits

import harmonium as hm
from harmonium._training.settings import SCHEDULES
from tests.oracles.binary import Table, random_model
from tests.support.runs import MODELS, assert_equal_models, clusters, differ, independent_score

X = clusters()
NAMES = list("abcdefgh")
QUICK = {"steps": 10, "batch_size": 32, "method": hm.PCD(1, 16), "seed": 0}
LIGHT = hm.PCD(2, 64)
EVERY_MODEL = pytest.mark.parametrize("kind", MODELS)


@pytest.fixture(scope="module")
def digits():
    return (load_digits().data > 7).astype(np.uint8)


def fitted(data=X, kind="rbm", **settings):
    model = MODELS[kind]()
    hm.fit(model, data, **QUICK | settings)
    return model


def score(model, rows):
    return Table(model).log_likelihood(rows).mean()


# Awkward data


@pytest.mark.parametrize("kind", ["rbm", "dbm"])
def test_the_defaults_give_a_good_model(kind):
    model, test = MODELS[kind](), clusters(2000, seed=1)
    hm.fit(model, X, seed=0)
    truth = -np.log(3) + 8 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95))
    assert score(model, test) > truth - 0.25 > independent_score(test) + 1


@pytest.mark.parametrize("rows", [200, 201])
def test_a_last_batch_of_one_row_does_no_harm(rows, backend):
    data = np.random.default_rng(0).random((rows, 12)) < 0.3
    data[-1] = True
    model = hm.RBM(12, 4)
    hm.fit(model, data, batch_size=100, steps=300, method=LIGHT, backend=backend, seed=0)
    table = Table(model)
    assert (table.joint @ table.layers[0]).mean() == pytest.approx(data.mean(), abs=0.01)


def test_fitting_piece_by_piece_is_as_good_as_fitting_at_once(digits):
    train, test = digits[:1400], digits[1400:]
    whole, pieces = hm.RBM(64, 12), hm.RBM(64, 12)
    settings = {"method": LIGHT, "learning_rate": 1 / 76}
    hm.fit(whole, train, batch_size=10, steps=56 * 20, seed=0, **settings)
    for turn, piece in enumerate(np.split(train, 7) * 8):
        hm.fit(pieces, piece, batch_size=10, steps=20, seed=turn, **settings)
    at_once, by_piece = (hm.log_likelihood(model, test).value for model in (whole, pieces))
    assert by_piece > at_once - 0.5 > -22
    (features,) = hm.infer(pieces, test)
    assert features.std(0).min() > 0.2


def test_wide_sparse_rows_give_varied_features_and_stay_sparse():
    rng = np.random.default_rng(0)
    # Each of 900 rows has 22 words from one of ten topics; 100 rows are empty.
    words = rng.integers(100, size=(900, 22)) + 2000 * (np.arange(900) % 10)[:, None]
    places = np.arange(900).repeat(22), words.ravel()
    data = scipy.sparse.csr_array((np.ones(words.size, bool), places), shape=(1000, 20_000))
    model = hm.RBM(20_000, 16)
    settings = {"batch_size": 20, "method": hm.PCD(1, 20), "seed": 0}
    hm.fit(hm.RBM(20_000, 16), data[:2], steps=1, **settings)  # loads the kernels
    tracemalloc.start()
    try:
        hm.fit(model, data, steps=400, **settings)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60e6 < 4 * 1000 * 20_000
    (features,) = hm.infer(model, data)
    assert features.std(0).mean() > 0.1
    topics = features[:900].reshape(90, 10, 16)
    nearest = ((features[:900, None] - topics.mean(0)) ** 2).sum(-1).argmin(1)
    assert (nearest == np.arange(900) % 10).mean() > 0.9


def test_wide_sparse_rows_without_structure_give_varied_features():
    rng = np.random.default_rng(0)
    places = rng.integers(100, 1000, 20_000), rng.integers(20_000, size=20_000)
    data = scipy.sparse.csr_array((np.ones(20_000, bool), places), shape=(1000, 20_000))
    model = hm.RBM(20_000, 16)
    hm.fit(model, data, steps=400, method=hm.PCD(1, 64), batch_size=64, seed=0)
    (features,) = hm.infer(model, data)
    assert features.std(0).min() > 0.05
    assert np.abs(np.corrcoef(features.T) - np.eye(16)).max() < 0.5


@EVERY_MODEL
def test_constant_columns_leave_other_values_possible(kind, backend):
    data = X.copy()
    data[:, 0], data[:, 1] = 0, 1
    model = fitted(data, kind, steps=200, backend=backend)
    assert all(values.isfinite().all() for values in model.parameters())
    assert Table(model).log_likelihood(1 - data).min() > -50
    assert score(model, data) > independent_score(data[:, 2:]) - 0.1


@pytest.mark.parametrize("row", [X[0], np.zeros(8), np.ones((1, 8))], ids=["mixed", "off", "on"])
@EVERY_MODEL
def test_one_row_is_learnt(kind, row):
    model = fitted(row, kind, steps=300, learning_rate=0.05)
    assert score(model, np.atleast_2d(row)) > -1


@pytest.mark.parametrize(
    "model", [hm.RBM(8, 0), hm.BM(8, visible_couplings=False), hm.BM(8)], ids=repr
)
def test_no_hidden_units(model, backend):
    model = copy.deepcopy(model)
    history = hm.fit(model, X, valid=X, steps=200, method=LIGHT, backend=backend, seed=0)
    gain = score(model, X) - independent_score(X)
    assert gain > 1 if "R" in model.to_parameters() else abs(gain) < 0.01
    assert history.valid[-1] == pytest.approx(score(model, X), abs=1e-4)


def test_values_between_0_and_1_count_as_probabilities(backend):
    means, model = np.linspace(0.1, 0.9, 8), hm.RBM(8, 2)
    hm.fit(model, np.tile(means, (200, 1)), steps=200, method=LIGHT, backend=backend, seed=0)
    table = Table(model)
    np.testing.assert_allclose(table.joint @ table.layers[0], means, atol=0.02)


# The learning rate


@pytest.mark.parametrize(("optimizer", "rate"), [("adam", 10), ("sgd", 300), ("sgd", 1e37)])
@EVERY_MODEL
def test_a_rate_far_too_high_stops_soon_with_advice(kind, optimizer, rate, digits, backend):
    model = getattr(hm, kind.upper())(64, [16, 8] if kind in {"dbm", "dbn"} else 16)
    before, settings = copy.deepcopy(model), QUICK | {"steps": 10**6, "backend": backend}
    with pytest.raises(hm.DivergenceError, match=r"by step 100:.*Lower the learning rate"):
        hm.fit(model, digits, optimizer=optimizer, learning_rate=rate, **settings)
    assert_equal_models(model, before)


def test_a_short_run_that_ends_wrecked_is_not_passed_off(digits):
    with pytest.raises(hm.DivergenceError, match="by step 30:"):
        hm.fit(hm.RBM(64, 16), digits, learning_rate=10, **QUICK | {"steps": 30})
    with pytest.warns(hm.ReliabilityWarning, match="independent units, or worse"):
        hm.fit(hm.RBM(64, 16), digits, learning_rate=3.5, **QUICK | {"steps": 30})


@pytest.mark.parametrize("kind", ["rbm", "dbn"])
def test_a_high_rate_that_ends_below_independent_units_is_reported(kind, digits):
    model = hm.RBM(64, 14) if kind == "rbm" else hm.DBN(64, [14, 2])
    settings = QUICK | {"steps": 300, "schedule": "constant", "method": LIGHT, "batch_size": 256}
    with pytest.warns(hm.ReliabilityWarning, match="Lower the learning rate from 0.7,") as caught:
        hm.fit(model, digits, learning_rate=0.7, **settings)
    assert caught[0].filename == __file__
    quoted = re.search(r"about (\S+) nats .* against (\S+)\. ", str(caught[0].message))
    true = hm.log_likelihood(model if kind == "rbm" else model.rbms[0], digits).value
    independent = independent_score(digits[:, digits.any(0)])
    assert true < independent
    assert [*map(float, quoted.groups())] == pytest.approx([true, independent], rel=0.06)


def test_a_high_rate_that_ends_well_is_let_be(digits):
    model = hm.RBM(64, 14)
    hm.fit(model, digits, learning_rate=0.7, method=hm.CD(), steps=300, seed=0)
    assert hm.log_likelihood(model, digits).value > -20


@pytest.mark.parametrize(
    ("optimizer", "rate"), [("adam", None), ("adam", 0.1), ("rmsprop", None), ("sgd", 1.0)]
)
@pytest.mark.parametrize("data", ["digits", "noise", "rare", "parity"])
def test_sane_rates_raise_no_false_alarm(data, optimizer, rate, digits):
    rng = np.random.default_rng(0)
    rows = {
        "digits": digits,
        "noise": rng.random((500, 30)) < 0.5,
        "rare": rng.random((500, 30)) < 0.002,
        "parity": [row for row in np.ndindex(2, 2, 2, 2) if sum(row) % 2],
    }[data]
    width, settings = len(rows[0]), QUICK | {"steps": 150, "record_every": 15, "method": LIGHT}
    for model in hm.RBM(width, 16), hm.BM(width, 4), hm.DBM(width, [16, 8]):
        history = hm.fit(model, rows, optimizer=optimizer, learning_rate=rate, **settings)
        assert history.steps[-1] == 150


@pytest.mark.parametrize("valid", [False, True])
def test_the_last_good_checkpoint_survives_divergence(valid, digits, tmp_path, monkeypatch):
    monkeypatch.setitem(SCHEDULES, "constant", lambda done: np.where(done < 0.5, 1, 1e6))
    model, path, seen = hm.RBM(64, 8), tmp_path / "run", []
    settings = {"steps": 80, "record_every": 20, "checkpoint_every": 20, "schedule": "constant"}
    settings |= {"valid": digits if valid else None}
    callbacks = [lambda model, _: seen.append(copy.deepcopy(model))]
    with pytest.raises(hm.DivergenceError, match="by step 60") as caught:
        hm.fit(model, digits, checkpoint=path, callbacks=callbacks, **QUICK | settings)
    assert "default" not in str(caught.value)
    tried, advised = map(float, re.search(r"from (\S+) to (\S+) ", str(caught.value)).groups())
    assert advised < tried / 64
    assert_equal_models(model, seen[-1] if valid else hm.RBM(64, 8))
    assert_equal_models(hm.load(path), seen[-1])


# Forms of input


def mapped(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    return np.load(tmp_path / "rows.npy", mmap_mode="r")


def with_stored_zeros(_):
    matrix = scipy.sparse.csr_array(np.ones(X.shape))
    matrix.data[:] = X.ravel()
    return matrix


FORMS = {
    "bool": lambda _: X.astype(bool),
    "float16": lambda _: X.astype(np.float16),
    "big-endian": lambda _: X.astype(">f8"),
    "strided": lambda _: np.asfortranarray(X[::-1].astype(np.int64))[::-1],
    "lists": lambda _: X.tolist(),
    "mapped": mapped,
    "csr": lambda _: scipy.sparse.csr_matrix(X),
    "csc of bool": lambda _: scipy.sparse.csc_array(X.astype(bool)),
    "coo": lambda _: scipy.sparse.coo_array(X.astype(float)),
    "stored zeros": with_stored_zeros,
    "tensor": lambda _: torch.tensor(X, dtype=torch.float64, requires_grad=True),
    "bfloat16": lambda _: torch.tensor(X, dtype=torch.bfloat16),
    "sparse tensor": lambda _: torch.tensor(X).to_sparse(),
    "frame": lambda _: pd.DataFrame(X),
    "mixed frame": lambda _: pd.DataFrame(X).astype({0: bool, 1: "Int64", 2: "category"}),
    "sparse frame": lambda _: pd.DataFrame(X).astype(pd.SparseDtype(np.uint8, 0)),
}


@pytest.mark.parametrize("weights", [None, np.arange(300) % 3], ids=["plain", "weighted"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_rows_gives_the_same_model_and_checkpoint(form, weights, tmp_path):
    settings = {"sample_weight": weights, "checkpoint": tmp_path / "run"}
    data, expected = FORMS[form](tmp_path), fitted(**settings)
    assert_equal_models(fitted(data, resume=True, **settings), expected)
    assert_equal_models(fitted(data, **settings), expected)


@pytest.mark.parametrize("form", ["mapped", "sparse frame"])
def test_the_rows_are_never_converted_as_a_whole(form, tmp_path):
    data = np.zeros((200_000, 100), np.uint8)
    data[::50] = 1
    if form == "mapped":
        np.save(tmp_path / "rows.npy", data)
        data = np.load(tmp_path / "rows.npy", mmap_mode="r")
    else:
        data = pd.DataFrame.sparse.from_spmatrix(scipy.sparse.csc_array(data))
    fitted()  # loads the kernels
    tracemalloc.start()
    try:
        hm.fit(hm.RBM(100, 4), data, checkpoint=tmp_path / "run", **QUICK)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200_000 * 100


@EVERY_MODEL
def test_frames_are_matched_by_name(kind):
    frame = pd.DataFrame(X, columns=NAMES)
    shuffled = frame[NAMES[::-1]].assign(label="text")
    model, other = fitted(frame, kind, valid=frame), fitted(frame, kind, valid=shuffled)
    assert model.columns == tuple(NAMES)
    hm.fit(model, X, **QUICK)
    hm.fit(other, shuffled, **QUICK)
    assert_equal_models(model, other)
    with pytest.raises(ValueError, match="lacks the model's columns 'c'"):
        hm.fit(model, frame.drop(columns="c"))


@pytest.mark.parametrize("kept", [[7, 0, 5, 3, 1, 2, 4, 6], [1, 2, 3, 6]])
def test_columns_taken_from_a_numbered_frame_are_found_in_it_again(kept):
    frame, model = pd.DataFrame(X), hm.RBM(len(kept), 3)
    hm.fit(model, frame[kept], **QUICK)
    expected = Table(model).log_likelihood(X[:, kept])
    np.testing.assert_allclose(hm.log_likelihood(model, frame).per_row, expected, atol=1e-5)


class LikePolars:
    columns = NAMES[::-1]

    def __getitem__(self, name):
        return X[:, NAMES.index(name)]

    def __array__(self, *_, **__):
        return X[:, ::-1]


@pytest.mark.parametrize(
    "table", [pa.table(list(X.T[::-1].copy()), NAMES[::-1]), LikePolars()], ids=["Arrow", "Polars"]
)
def test_tables_of_other_libraries_are_matched_by_name(table):
    model = fitted(pd.DataFrame(X, columns=NAMES))
    expected = Table(model).log_likelihood(X)
    np.testing.assert_allclose(hm.log_likelihood(model, table).per_row, expected, atol=1e-5)
    assert fitted(table).columns == tuple(NAMES[::-1])


def test_a_mask_may_be_a_sparse_graph_and_holds_in_training(backend):
    ring = scipy.sparse.csr_array(np.roll(np.eye(8, dtype=bool), 1, axis=1))
    model = hm.BM(8, mask=ring)
    hm.fit(model, X, backend=backend, **QUICK | {"l1": 0})
    np.testing.assert_array_equal(model.to_parameters()["R"] != 0, (ring + ring.T).toarray())


def test_the_rows_and_weights_are_left_alone(backend):
    data, weights = X.astype(np.float32), np.linspace(1, 2, 300)
    fitted(data, "dbn", sample_weight=weights, batch_size=300, backend=backend)
    np.testing.assert_array_equal(data, X)
    np.testing.assert_array_equal(weights, np.linspace(1, 2, 300))


# Bad input


def altered(value):
    data = X.astype(float)
    data[4, 2] = value
    return data


def test_nan_and_masked_cells_are_missing_in_every_form():
    expected = fitted(altered(np.nan))
    assert differ(expected, fitted(altered(0)))
    for form in scipy.sparse.coo_array(altered(np.nan)), np.ma.masked_equal(altered(9), 9):
        assert_equal_models(fitted(form), expected)


REFUSED = [
    ({"X": X[:, :7]}, ValueError, "X has 7 columns, but the model has 8"),
    ({"X": X.T}, ValueError, "Transpose it"),
    ({"X": X.reshape(-1, 2, 4)}, ValueError, r"\(300, 2, 4\).*reshape"),
    ({"X": X[:0]}, ValueError, "X has no rows"),
    ({"X": []}, ValueError, "X has no rows"),
    ({"X": pd.DataFrame(columns=NAMES)}, ValueError, "X has no rows"),
    ({"X": X * 255}, ValueError, "from 0 to 255.*divide by 255"),
    ({"X": scipy.sparse.csr_array(X * 255)}, ValueError, "from 0 to 255.*divide by 255"),
    ({"X": 2.0 * X - 1}, ValueError, r"from -1 to 1.*\(X \+ 1\) / 2"),
    ({"X": altered(1.5)}, ValueError, "from 0 to 1.5.*row 5, column 3"),
    ({"X": altered(np.inf)}, ValueError, "infinite value in row 5, column 3"),
    ({"X": pd.DataFrame(altered(np.inf), columns=NAMES)}, ValueError, "row 5, column 'c'"),
    ({"X": scipy.sparse.coo_array(altered(np.inf))}, ValueError, "row 5, column 3"),
    ({"X": [[0, 1], [1]]}, ValueError, "rectangular"),
    ({"X": X + 0j}, ValueError, "real numbers, not complex128"),
    ({"X": "rows.csv"}, TypeError, "not the path 'rows.csv'.*Read the file"),
    ({"X": None}, TypeError, "not None"),
    ({"X": pd.DataFrame(X, columns=NAMES).assign(b="maybe")}, ValueError, "'b'"),
    ({"X": pd.DataFrame(X, columns=list("abcdefgg"))}, ValueError, "repeats the column names 'g'"),
    ({"valid": X[:, :3]}, ValueError, "valid has 3 columns"),
    ({"valid": X * 2}, ValueError, "valid has values from 0 to 2"),
    ({"sample_weight": np.ones(299)}, ValueError, r"\(299,\), but there are 300 rows"),
    ({"sample_weight": np.zeros(300)}, ValueError, "not zero everywhere"),
    ({"sample_weight": np.arange(300) - 1}, ValueError, "not negative"),
    ({"sample_weight": np.full(300, np.nan)}, ValueError, "must be finite"),
    ({"steps": 0}, ValueError, "steps must be at least 1, not 0"),
    ({"steps": 1e3}, TypeError, "steps must be a whole number, not 1000.0"),
    ({"batch_size": -1}, ValueError, "batch_size must be at least 1"),
    ({"learning_rate": 0}, ValueError, "learning_rate must be finite and above zero"),
    ({"learning_rate": "fast"}, TypeError, "learning_rate must be a number"),
    ({"l1": -1}, ValueError, "l1 must be finite and zero or more"),
    ({"l2": np.nan}, ValueError, "l2 must be finite"),
    ({"optimizer": "lbfgs"}, ValueError, "optimizer must be one of 'adam'"),
    ({"schedule": None}, ValueError, "schedule must be one of"),
    ({"backend": "jax"}, ValueError, "backend must be one of"),
    ({"method": "pcd"}, TypeError, r"method must be hm.PCD\(\)"),
    ({"method": hm.PCD(chains=10**13)}, MemoryError, "needs about .* GB.*fewer chains"),
    ({"seed": -1}, ValueError, "seed must be at least 0"),
    ({"record_every": 0}, ValueError, "record_every must be at least 1"),
    ({"callbacks": print}, TypeError, "callbacks must be a list"),
    ({"resume": True}, ValueError, "Give checkpoint=PATH"),
    ({"checkpoint": "no/such/folder/run"}, FileNotFoundError, "there is no folder"),
]


@pytest.mark.parametrize(("arguments", "error", "message"), REFUSED)
@pytest.mark.parametrize("kind", ["rbm", "dbn"])
def test_bad_input_is_named_and_leaves_the_model_new(kind, arguments, error, message):
    model = MODELS[kind]()
    with pytest.raises(error, match=message):
        hm.fit(model, **{"X": pd.DataFrame(X, columns=NAMES)} | arguments)
    assert_equal_models(model, MODELS[kind]())
    hm.fit(model, X, **QUICK)
    assert_equal_models(model, fitted(kind=kind))


@pytest.mark.parametrize("build", [hm.RBM, hm.BM, lambda n, m: hm.DBN(n, [m])])
def test_a_model_too_large_for_memory_is_refused(build):
    with pytest.raises(MemoryError, match="Use fewer units"):
        build(10**7, 10**7)


# What a run reports, and what it keeps


def test_history_records_the_run(backend):
    model, scores = MODELS["rbm"](), []
    history = hm.fit(
        model,
        X,
        valid=X[:50],
        record_every=40,
        callbacks=[lambda model, history: scores.append((history.steps[-1], score(model, X[:50])))],
        backend=backend,
        **QUICK | {"steps": 100},
    )
    assert history.steps == [step for step, _ in scores] == [40, 80, 100]
    np.testing.assert_allclose(history.valid, [value for _, value in scores], atol=1e-4)
    assert history.valid_stderr == [0, 0, 0]
    assert 0 < history.seconds[0] < history.seconds[1] < history.seconds[2]
    assert history.reconstruction[2] < history.reconstruction[0]
    assert history.settings["backend"] == backend
    assert history.settings["learning_rate"] > 0
    assert "100 steps" in repr(history)
    assert f"{max(history.valid):.3f} nats per row" in repr(history)


def test_validation_keeps_the_best_model(tmp_path, backend):
    # On noisier rows, the model gains by finding the clusters and loses by sharpening them.
    test = clusters(500, seed=1) ^ (np.random.default_rng(0).random((500, 8)) < 0.15)
    model, seen = hm.RBM(8, 8), []
    history = hm.fit(
        model,
        X,
        valid=test,
        callbacks=[lambda model, _: seen.append(copy.deepcopy(model))],
        checkpoint=tmp_path / "run",
        backend=backend,
        **QUICK | {"steps": 300, "record_every": 10, "learning_rate": 0.03},
    )
    scores = [score(each, test) for each in seen]
    best = int(np.argmax(scores))
    assert scores[best] > max(scores[0], scores[-1]) + 0.1
    assert history.best_step == history.steps[best]
    assert_equal_models(model, seen[best])
    assert_equal_models(hm.load(tmp_path / "run"), seen[best])


@pytest.mark.parametrize("kind", ["rbm", "dbm"])
def test_watching_does_not_change_the_course_of_training(kind, tmp_path, backend):
    model, seen = MODELS[kind](), []
    watching = {"valid": X[:20], "record_every": 3, "checkpoint": tmp_path / "run"}
    callbacks = [lambda model, _: seen.append(copy.deepcopy(model))]
    hm.fit(model, X, callbacks=callbacks, backend=backend, **QUICK, **watching)
    assert_equal_models(seen[-1], fitted(kind=kind, backend=backend))


def test_a_callback_can_end_the_run():
    calls = []
    callbacks = [lambda _, history: history.steps[-1] >= 4, lambda *_: calls.append(1)]
    history = hm.fit(MODELS["rbm"](), X, record_every=2, callbacks=callbacks, **QUICK)
    assert history.steps == [2, 4]
    assert len(calls) == 2


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_bar_shows_when_asked_for_and_is_otherwise_silent(capsys):
    fitted()
    assert capsys.readouterr() == ("", "")
    fitted(kind="dbn", valid=X, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert all(text in err for text in ["Layer 1", "Layer 2", "10/10", "validation -"])


@pytest.mark.parametrize(
    ("place", "progress", "shown"),
    [
        ("terminal", None, True),
        ("notebook", None, True),
        ("terminal", False, False),
        ("file", None, False),
    ],
)
def test_a_run_that_lasts_shows_a_bar_where_someone_watches(place, progress, shown, monkeypatch):
    stream, clock = Terminal() if place == "terminal" else io.StringIO(), iter(range(10**6))
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    fitted(progress=progress)
    assert ("10/10" in stream.getvalue()) == shown


@pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2", "dbn-2"])
def test_given_parameters_are_the_start(graph, backend):
    model = random_model(graph, 8)
    before = Table(model).joint
    hm.fit(model, X, learning_rate=1e-7, backend=backend, **QUICK)
    np.testing.assert_allclose(Table(model).joint, before, rtol=1e-3)


@pytest.mark.parametrize(
    "build", [*MODELS.values(), lambda: hm.DBN(8, [5, 9])], ids=[*MODELS, "mirrored"]
)
def test_parameters_that_require_gradients_change_nothing(build):
    model, plain = build().requires_grad_(), build()
    for each in model, plain:
        hm.fit(each, X, **QUICK)
    assert_equal_models(model, plain)
    settings = {"method": "ais", "base": X, "temperatures": 20, "seed": 0}
    found, expected = (hm.log_likelihood(each, X[:3], **settings) for each in (model, plain))
    assert found.value == expected.value


def test_given_zeros_are_a_start_too():
    model = hm.RBM.from_parameters(W=np.zeros((8, 4)), b=np.zeros(8), c=np.zeros(4))
    hm.fit(model, X, learning_rate=1e-7, **QUICK)
    np.testing.assert_allclose(Table(model).visible, 1 / 256, rtol=1e-3)
    hm.fit(model, X, steps=600, method=LIGHT, seed=0)
    assert score(model, X) > independent_score(X) + 1


@EVERY_MODEL
def test_a_second_fit_goes_on_from_the_first_even_after_a_save(kind, tmp_path):
    model = fitted(kind=kind, steps=100)
    before = score(model, X)
    hm.save(model, tmp_path / "model")
    loaded = hm.load(tmp_path / "model")
    for each in model, loaded:
        hm.fit(each, X, learning_rate=1e-6, **QUICK)
    assert score(model, X) == pytest.approx(before, abs=1e-3)
    assert_equal_models(model, loaded)


# Seeds


@EVERY_MODEL
def test_the_seed_alone_decides(kind, backend):
    def run(seed):
        return fitted(kind=kind, seed=seed, backend=backend)

    assert_equal_models(run(7), run(np.int64(7)))
    assert differ(run(7), run(8))
    assert differ(run(7), run(7 + 2**32))
    assert differ(run(None), run(None))


@pytest.mark.parametrize(
    ("build", "method"),
    [
        (lambda: hm.RBM(300, 270), hm.PCD(2, 150)),
        (lambda: hm.BM(260, 130), hm.CD()),
        (lambda: hm.DBM(300, [270, 140]), hm.PCD(2, 50, sampler=hm.ParallelTempering(3))),
        (lambda: hm.DBN(300, [270, 260]), hm.PCD(2, 150)),
    ],
    ids=list(MODELS),
)
def test_any_number_of_threads_gives_the_same_model(build, method):
    models, before = [build() for _ in range(3)], torch.get_num_threads()
    data = clusters(400, models[0].layers[0].n)
    try:
        for threads, model in zip((1, 2, 5), models, strict=True):
            torch.set_num_threads(threads)
            hm.fit(model, data, method=method, steps=4, batch_size=200, seed=0)
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert_equal_models(models[0], models[1])
    assert_equal_models(models[0], models[2])


@EVERY_MODEL
def test_global_generators_are_left_as_found(kind, backend):
    def states():
        numpy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist()

    before = states()
    fitted(kind=kind, seed=None, valid=X, backend=backend)
    assert states() == before


@pytest.mark.parametrize(
    ("method", "ran"),
    [
        (None, (3, 96)),
        (hm.PCD(k=10, chains=256), (3, 96)),
        (hm.PCD(k=3, chains=96), (3, 96)),
        (hm.PCD(k=20, chains=40), (20, 40)),
    ],
)
def test_tempering_by_default_keeps_the_sweeps_and_chains_that_were_asked_for(method, ran):
    X = np.random.default_rng(0).normal(size=(50, 3))
    words = hm.fit(hm.BM(hm.Gaussian(3), 2), X, method=method, steps=1).settings["method"]
    assert all(x in words for x in (f"k={ran[0]},", f"chains={ran[1]},", "ParallelTempering"))

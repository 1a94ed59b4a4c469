"""``hm.fine_tune`` and the networks that it returns."""

import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.datasets import load_digits

import harmonium as hm
from harmonium._data.rows import Rows
from harmonium._training.finetune import examples
from harmonium._training.finetune.tuner import Tuner

_digits = load_digits()
_order = np.random.default_rng(0).permutation(len(_digits.data))
X, Y = _digits.data[_order] / 16, _digits.target[_order]
TRAIN, TEST = slice(1300), slice(1300, None)
KINDS = [hm.DBN, hm.DBM]


@pytest.fixture(scope="module", params=KINDS)
def pretrained(request):
    model = request.param(64, [48, 32])
    hm.fit(model, X[TRAIN], method=hm.PCD(k=1, chains=64), steps=600, batch_size=64, seed=0)
    return model


def quick(y=Y[:60], rows=X[:60], kind=hm.DBN, **settings):
    return hm.fine_tune(kind(64, [12, 8]), rows, y, **{"epochs": 3, "seed": 0} | settings)


def same(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in pairs)


def test_defaults_classify_digits_and_leave_the_model(pretrained):
    before = [p.clone() for p in pretrained.parameters()]
    network = hm.fine_tune(pretrained, X[TRAIN], Y[TRAIN], seed=0)
    assert isinstance(network, torch.nn.Module)
    assert (network.predict(X[TEST]) == Y[TEST]).mean() > 0.96
    proba = network.predict_proba(X[TEST])
    np.testing.assert_allclose(proba.sum(1), 1, atol=1e-5)
    assert -np.log(proba[np.arange(len(proba)), Y[TEST]]).mean() < 0.2
    assert all(map(torch.equal, before, pretrained.parameters()))


def test_training_starts_from_the_models_weights(pretrained):
    network = hm.fine_tune(pretrained, X[:50], Y[:50], epochs=1, learning_rate=1e-9, seed=0).network
    network.output = torch.nn.Identity()
    top = network(torch.tensor(X[TEST]).float()).detach()
    np.testing.assert_allclose(top, hm.infer(pretrained, X[TEST])[-1], atol=1e-3)


@pytest.mark.parametrize("model", [hm.RBM(64, 40), hm.DBN(64, [40, 30, 20]), hm.DBM(64, [40] * 3)])
def test_an_untrained_model_gives_a_sound_baseline(model):
    network = hm.fine_tune(model, X[TRAIN], Y[TRAIN], epochs=40, seed=0)
    assert (network.predict(X[TEST]) == Y[TEST]).mean() > 0.93
    assert not any(p.any() for p in model.parameters())


def test_a_new_layer_is_random_above_the_trained_ones():
    W = np.random.default_rng(0).normal(size=(64, 9)).astype(np.float32)
    rbm = hm.RBM.from_parameters(W=W, b=W[:, 0], c=W[0])
    model = hm.DBN.from_rbms([rbm]).add_layer(5)
    lower, upper = hm.fine_tune(model, X[:50], Y[:50], epochs=1, learning_rate=1e-9).network.up
    np.testing.assert_allclose(lower.weight.detach().T, W, atol=1e-6)
    assert upper.weight.std() > 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_regression_answers_in_the_users_units(kind):
    rows = np.random.default_rng(0).random((900, 5))
    a, b, c = rows.T[:3]
    y = np.stack([1e-6 * np.sin(3 * a), 1e12 + 100 * b * c, np.full(900, 0.1)], 1)
    valid = rows[700:], y[700:]
    network = hm.fine_tune(kind(5, [24, 16]), rows[:700], y[:700], valid=valid, epochs=100, seed=0)
    misses = network.predict(rows[700:]) - y[700:]
    assert ((misses[:, :2] ** 2).mean(0) < 0.03 * y[:, :2].var(0)).all()
    assert not misses[:, 2].any()
    history = network.history
    rms = np.sqrt((misses**2).mean())
    assert history.valid_error[history.best_epoch - 1] == pytest.approx(rms, rel=0.01)
    direct = network(torch.tensor(rows).float()).detach()
    np.testing.assert_allclose(direct, network.predict(rows), rtol=1e-4, atol=1e-11)
    assert network.classes is None
    with pytest.raises(TypeError, match="Use predict"):
        network.predict_proba(rows)


@pytest.mark.parametrize("shape", [(60,), (60, 1)])
def test_quantities_come_back_in_the_shape_of_y(shape):
    assert quick((Y[:60] / 7).reshape(shape)).predict(X[:60]).shape == shape


@pytest.mark.parametrize(
    "labels",
    [["b", "a", "ç"], [True, False], [-1, 1], [2.0, 1.0, 3.0], [7, "seven"], [0.5, 1e9, -3.0]],
)
def test_any_labels_come_back_as_they_went_in(labels, tmp_path):
    rows = np.eye(len(labels))
    network = hm.fine_tune(
        hm.RBM(len(rows), 8), rows, labels, task="classification", epochs=60, seed=0
    )
    hm.save(network, tmp_path / "network")
    for each in network, hm.load(tmp_path / "network"):
        answers = each.predict(rows).tolist()
        assert answers == labels
        assert list(map(type, answers)) == list(map(type, labels))
        assert each.classes[each.predict_proba(rows).argmax(1)].tolist() == labels


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (Y[:60] % 3, [0, 1, 2]),
        (Y[:60, None] % 3 + 1.0, [1, 2, 3]),
        (pd.Series(Y[:60] % 3 * 10, dtype="category"), [0, 10, 20]),
        (pd.Series(Y[:60] % 3, dtype="Int64"), [0, 1, 2]),
        (pd.DataFrame({"label": ["y", "x"] * 30}), ["x", "y"]),
        (torch.tensor(Y[:60] > 4), [False, True]),
        ([0.5, 1] * 30, None),
        (pd.DataFrame({"a": [0.5, 1] * 30, "b": pd.array(Y[:60], dtype="Int64")}), None),
    ],
)
def test_the_task_is_read_from_y(y, classes):
    found = quick(y).classes
    assert (None if found is None else found.tolist()) == classes


def test_early_stopping_returns_the_weights_of_the_epoch_that_it_names():
    noisy = np.where(np.arange(150) % 3, Y[:150], np.roll(Y[:150], 1))
    network = hm.fine_tune(
        hm.RBM(64, 100), X[:150], noisy, valid=(X[TEST], Y[TEST]), dropout=0, epochs=500,
        patience=15, learning_rate=0.03, seed=0,
    )  # fmt: skip
    history, proba = network.history, network.predict_proba(X[TEST])
    assert len(history.loss) == history.best_epoch + 15 < 500
    loss = -np.log(proba[np.arange(len(proba)), Y[TEST]]).mean()
    assert loss == pytest.approx(history.valid_loss[history.best_epoch - 1], rel=1e-4)
    assert loss < min(history.valid_loss[-1], 1.1 * min(history.valid_loss))
    error = (network.predict(X[TEST]) != Y[TEST]).mean()
    assert error == pytest.approx(history.valid_error[history.best_epoch - 1])


def test_held_out_rows_are_not_trained_on():
    rows, y = np.eye(200), np.random.default_rng(0).integers(2, size=200)
    settings = {"epochs": 60, "patience": 60, "batch_size": 32, "learning_rate": 0.02, "seed": 0}
    history = hm.fine_tune(hm.RBM(200, 20), rows, y, **settings).history
    assert history.loss[-1] < 0.2
    assert history.valid_loss[-1] > 0.5
    network = hm.fine_tune(hm.RBM(200, 20), rows, y, valid=False, **settings)
    assert (network.predict(rows) == y).all()
    assert (network.history.valid_loss, network.history.best_epoch) == ([], 60)


def test_holding_out_leaves_every_class_a_row():
    codes = torch.tensor([*range(50), *[0] * 50])
    used, held = examples.hold_out(codes, 0)
    assert sorted([*used, *held]) == list(range(100))
    assert (len(held), len(codes[used].unique())) == (10, 50)


def test_dropout_acts_in_training_only():
    plain, thinned = (quick(dropout=rate, epochs=60, valid=False) for rate in (0, 0.6))
    assert thinned.history.loss[-1] > 1.2 * plain.history.loss[-1]
    np.testing.assert_array_equal(thinned.predict_proba(X), thinned.train().predict_proba(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_fixes_the_result_even_in_threads_and_global_generators_are_left(kind):
    state = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda seed: quick(kind=kind, seed=seed, dropout=0.3), [1, 1, 2]))
    assert same(runs[0], runs[1])
    assert not same(runs[0], runs[2])
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert same(runs[0], quick(kind=kind, seed=1, dropout=0.3))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, torch.tensor, pd.DataFrame])
def test_every_form_of_rows_gives_the_same_network(form):
    network, dense = quick(rows=form(X[:60]), kind=hm.DBM), quick(kind=hm.DBM)
    assert same(network, dense)
    answers = network.predict(form(X[:9]))
    assert isinstance(answers, torch.Tensor if form is torch.tensor else np.ndarray)
    np.testing.assert_array_equal(answers, dense.predict(X[:9]))


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(X[:60]).add_prefix("pixel")
    y = pd.DataFrame({"small": X[:60, 20], "large": 1e3 * X[:60, 28]})
    network = quick(y, frame, valid=(frame, y))
    assert network.target_columns == ("small", "large")
    assert network.history == quick(y, frame, valid=(frame.iloc[:, ::-1], y.iloc[:, ::-1])).history
    np.testing.assert_array_equal(network.predict(frame.iloc[:, ::-1]), network.predict(X[:60]))
    with pytest.raises(ValueError, match="lacks the model's columns 'pixel0'"):
        network.predict(frame.iloc[:, 1:])


def test_sparse_rows_are_never_dense_as_a_whole():
    rows = scipy.sparse.eye_array(3000, 10_000, format="csr")
    tracemalloc.start()
    try:
        hm.fine_tune(hm.DBM(10_000, [4, 3]), rows, np.arange(3000) % 2, epochs=1).predict(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3000 * 10_000 * 4 / 3


def test_the_stored_marginals_are_the_mean_field_fixed_point(monkeypatch):
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.6, shape) for shape in [(64, 20), (20, 17), (17, 9)]]
    model = hm.DBM.from_parameters(weights=weights, biases=[np.zeros(n) for n in (64, 20, 17, 9)])
    monkeypatch.setattr("harmonium._data.rows.CHUNK_CELLS", 110 * 70)
    network, index = model.to_mlp(), rng.permutation(200)
    stored = examples.Examples.of(
        network, Rows(X[:200], network.schema, fractions=True), torch.zeros(200), None
    )
    for mu, wanted in zip(
        stored.take(index, network)[1], hm.infer(model, X[index])[1:], strict=True
    ):
        np.testing.assert_allclose(mu, wanted, atol=1e-3)


@pytest.mark.parametrize("y", [Y[:60], X[:60, 20:22] * 1e9 + 0.3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_saved_network_is_the_same_network(pretrained, y, dtype, tmp_path):
    model = type(pretrained).from_parameters(**pretrained.to_parameters()).to(dtype)
    model = pretrained if dtype == torch.float32 else model
    network = hm.fine_tune(model, pd.DataFrame(X[:60]).add_prefix("p"), y, epochs=3, seed=0)
    hm.save(network, tmp_path / "network")
    loaded = hm.load(tmp_path / "network")
    assert same(loaded, network)
    assert {p.dtype for p in loaded.parameters()} == {dtype}
    assert (loaded.history, loaded.columns) == (network.history, network.columns)
    assert (loaded.network.dropout, loaded.training) == (network.network.dropout, False)
    np.testing.assert_array_equal(loaded.predict(X[TEST]), network.predict(X[TEST]))


def interrupted(monkeypatch, after, **settings):
    epoch = Tuner.epoch

    def pressing(self):
        if len(self._kept.history.loss) == after - 1:
            signal.raise_signal(signal.SIGINT)
        epoch(self)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Tuner, "epoch", pressing)
            with pytest.raises(KeyboardInterrupt):
                quick(**settings)
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("valid", [None, (X[TEST], (Y[TEST] + 1) % 10)])
def test_an_interrupted_run_resumes_to_the_same_network(kind, valid, monkeypatch, tmp_path):
    settings = {"kind": kind, "valid": valid, "epochs": 9, "dropout": 0.2, "batch_size": 16}
    file = {"checkpoint": tmp_path / "checkpoint", "resume": True}
    interrupted(monkeypatch, 4, **settings, **file)
    assert len(hm.load(file["checkpoint"]).history.loss) == 4
    unbroken = quick(**settings)
    for network in (
        quick(**settings, **file),
        quick(**settings, **file),
        hm.load(file["checkpoint"]),
    ):
        assert same(network, unbroken)
        assert network.history == unbroken.history


def test_a_run_without_a_seed_resumes_with_the_one_it_drew(monkeypatch, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    interrupted(monkeypatch, 1, kind=hm.DBM, seed=None, checkpoint=first)
    second.write_bytes(first.read_bytes())
    assert same(
        *(quick(kind=hm.DBM, seed=None, checkpoint=p, resume=True) for p in (first, second))
    )


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"epochs": 4}, "epochs"),
        ({"y": Y[:60][::-1]}, "y"),
        ({"rows": X[60:120]}, "X"),
        ({"kind": hm.DBM}, "model"),
        ({"valid": False}, "holding out"),
    ],
)
def test_the_checkpoint_of_another_run_is_refused(change, name, tmp_path):
    quick(checkpoint=tmp_path / "checkpoint")
    with pytest.raises(ValueError, match=f"another run: {name} was"):
        quick(checkpoint=tmp_path / "checkpoint", resume=True, **change)


def test_a_learning_rate_far_too_high_stops_with_advice():
    with pytest.raises(hm.DivergenceError, match="Lower the learning rate from 100 to 10"):
        quick(learning_rate=100, epochs=20)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": Y[:60] * 3}, ValueError, "from 0 to 27.*task='regression'"),
        ({"y": np.arange(60)}, ValueError, "could be classes or quantities"),
        ({"y": np.eye(10)[Y[:60]]}, ValueError, "one label for each row"),
        ({"y": np.eye(10)[Y[:60]], "task": "classification"}, ValueError, "argmax"),
        ({"y": Y[:59]}, ValueError, r"shape \(59,\), but there are 60 rows"),
        ({"y": ["a"] * 60}, ValueError, "only the class 'a'"),
        ({"y": ["a", "b", np.nan] * 20}, ValueError, "missing value in row 3"),
        ({"y": [0.5, np.inf] * 30}, ValueError, "not finite in row 2"),
        ({"y": ["a", "b"] * 30, "task": "regression"}, ValueError, "numbers"),
        ({"y": [b"a", b"b"] * 30}, TypeError, "strings or numbers"),
        ({"y": np.arange(60).astype("datetime64[ns]")}, TypeError, "strings or numbers"),
        ({"task": "ranking"}, ValueError, "task must be one of"),
        ({"rows": X[:60] * 255}, ValueError, "divide by 255"),
        ({"valid": X[:9]}, TypeError, r"valid must be a pair \(X, y\)"),
        ({"valid": (X[:2], [0, 11])}, ValueError, r"valid\[1\] has labels that y lacks: 11"),
        ({"valid": (X[:2, :9], [0, 1])}, ValueError, r"valid\[0\] has 9 columns"),
        ({"y": X[:60, 20], "valid": (X[:2], X[:2, :2])}, ValueError, "2 columns, but y has 1"),
        ({"epochs": 0}, ValueError, "epochs must be at least 1"),
        ({"patience": 0}, ValueError, "patience must be at least 1"),
        ({"resume": True}, ValueError, "checkpoint=PATH"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        quick(**arguments)


@pytest.mark.parametrize("model", [hm.BM(64, 8), hm.RBM(64, 0)])
def test_a_model_without_layers_to_pass_through_is_refused(model):
    with pytest.raises(TypeError, match="Give an RBM, a DBN or a DBM"):
        hm.fine_tune(model, X, Y)

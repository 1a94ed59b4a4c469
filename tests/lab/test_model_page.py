"""The numbers and the words of the lab's page 'Your model', without a browser."""

import shlex
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit

import harmonium as hm
from harmonium._lab.experiments import doubts, library, stack
from harmonium._lab.experiments.columns import Column, apart, typed_row
from harmonium._lab.experiments.library import Opened
from harmonium._lab.experiments.studio import Studio


def fitted(X, kind=hm.RBM, hidden=3, **kinds):
    model = kind(hm.units_for(X, **kinds), hidden)
    hm.fit(model, X, steps=5, seed=0)
    return Studio(Opened("model", model), seed=0)


BARS = hm.bars_and_stripes(4)


@pytest.mark.parametrize(
    ("X", "paper", "ink"),
    [
        (BARS, 0, 1),
        (2 * BARS - 1, -1, 1),
        (pd.DataFrame(BARS > 0).add_prefix("pixel"), 0, 1),
        (pd.DataFrame(255 * BARS.astype(int)).add_prefix("pixel"), 0, 255),
    ],
    ids=["binary", "spin", "boolean", "bytes"],
)
def test_pictures_are_painted_in_the_values_of_the_model(X, paper, ink):
    studio = fitted(X)
    assert studio.pictured
    assert {*studio.pixels.shades(studio.dreams).flat} == {0, 1}
    studio.clear()
    studio.pixels.paint(studio.row, [0.1, 0.1], [1.5, 0.1], 1.0)  # the stroke leaves the pad
    studio.pixels.paint(studio.row, [0.1, 0.9], [0.1, 0.9], 0.0)
    studio.pixels.paint(studio.row, [0.9, 0.1], [0.9, 0.1], np.nan)
    studio.complete()
    held = [0, 1, 2, 12]
    assert np.flatnonzero(~pd.isna(studio.row)).tolist() == held
    assert (studio.completion.draws[:, held] == [ink, ink, ink, paper]).all()
    expected = studio.pixels.shades(studio.completion.draws).mean(0)
    assert expected.flat[held].tolist() == [1, 1, 1, 0]
    assert (abs(np.delete(expected, held) - 0.5) < 0.3).all()


def test_real_pictures_are_shaded_over_their_range():
    studio = fitted(np.random.default_rng(0).normal(100, 10, (200, 9)))
    assert np.allclose([studio.pixels.paper[0], studio.pixels.ink[0]], [77, 123], atol=8)
    means = studio.pixels.shades(studio.completion.draws).mean(0).ravel()
    assert np.allclose(means[pd.isna(studio.row)], 0.5, atol=0.2)


@pytest.mark.parametrize(
    "X",
    [
        BARS[:, :15],
        BARS[:, :4],
        pd.DataFrame(np.where(BARS, "yes", "no")).add_prefix("vote"),
        np.random.default_rng(0).integers(3, size=(50, 9)),
    ],
    ids=["oblong", "tiny", "worded", "categorical"],
)
def test_other_rows_are_no_pictures(X):
    assert fitted(X).pixels is None


@pytest.mark.parametrize(
    ("names", "pictured"),
    [
        ([f"Q{i}" for i in range(1, 10)], False),
        ([f"item_{i}" for i in range(64)], False),
        ([*"abcdefghijklmnop"], False),
        ([f"pixel_{i // 3}_{i % 3}" for i in range(9)], True),
    ],
)
def test_named_columns_open_as_a_table_unless_they_are_called_pixels(names, pictured):
    model = hm.RBM(len(names), 2)
    model.columns = names
    assert Studio(Opened("model", model), seed=0).pictured == pictured


@pytest.mark.parametrize(("kind", "hidden"), [(hm.RBM, 3), (hm.BM, 0), (hm.DBM, [3, 2])])
def test_a_table_is_completed_in_its_own_labels(kind, hidden):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ward": rng.choice(["1", "2", "3+"], 60)})
    X["smokes"], X["pulse"] = rng.choice(["yes", "no"], 60), rng.normal(70, 5, 60)
    X["stars"], X["fed"] = rng.choice([1, 3, 5], 60), rng.random(60) < 0.5
    studio = fitted(X, kind, hidden)
    studio.row = typed_row(",YES,,3,", studio.columns)
    studio.complete()
    studio.dream()
    draws = pd.DataFrame(studio.completion.draws, columns=X.columns)
    assert (draws[["smokes", "stars"]] == ["yes", 3]).all(axis=None)
    assert draws["pulse"].nunique() == len(draws)
    for place, name in [(0, "ward"), (1, "smokes"), (3, "stars"), (4, "fed")]:
        column, written = studio.columns[place], {*map(str, X[name])}
        assert {*map(str, column.choices)} == written
        assert {*column.texts([*draws[name], *studio.dreams[:, place]])} <= written
    assert (studio.completion.comparison is not None) == (kind is hm.DBM)


def test_draws_and_dreams_have_the_exact_shares_of_clusters_that_gibbs_cannot_cross():
    patterns, shares = np.repeat(np.eye(3), 5, 1), np.array([0.9, 0.09, 0.01])
    # Hidden state k draws pattern k. The first cell says nothing of the cluster.
    W = np.vstack([np.zeros(3), 8 * patterns.T])
    b = np.array([0, *[-4.0] * 15])
    model = hm.RBM.from_parameters(W=W, b=b, c=np.log(shares), hidden=hm.Categorical(1, 3))
    studio = Studio(Opened("model", model), seed=0)
    studio.clear()
    studio.row[0] = 1
    studio.complete()

    def found(rows):
        clusters = (rows[:, 1:].astype(float) @ patterns.T).argmax(1)
        return np.bincount(clusters, minlength=3) / len(rows)

    assert found(hm.sample(model, 200, sweeps=300, seed=0))[2] > 10 * shares[2]  # plain Gibbs
    assert np.allclose(found(studio.completion.draws), shares, atol=0.06)
    studio.dream()
    assert found(studio.dreams)[0] > 0.7


def test_the_draws_are_those_of_sample_and_each_visitor_gets_their_own_warnings(monkeypatch):
    sample, calls, together = hm.sample, {}, threading.Barrier(2, timeout=200)

    def doubting(model, n, **options):
        together.wait()
        warnings.warn(f"{model.layers[0].n} units", hm.ReliabilityWarning, stacklevel=1)
        together.wait()
        calls[model] = options
        return sample(model, n, **options)

    monkeypatch.setattr(hm, "sample", doubting)
    with doubts.relayed(), ThreadPoolExecutor() as pool:
        studios = [*pool.map(lambda n: Studio(Opened("model", hm.RBM(n, 2))), [5, 7])]
    for studio, n in zip(studios, [5, 7], strict=True):
        assert studio.doubts == studio.completion.doubts == [f"{n} units"]
        expected = sample(studio.model, 6, given=[*studio.row], seed=calls[studio.model]["seed"])
        assert (studio.completion.draws == expected).all()
        assert {*calls[studio.model]} == {"given", "seed", "progress"}


def test_two_trainings_at_once_give_what_one_gives_alone():
    def trained(together):
        dbn = stack.Stack()
        together.wait()
        dbn.train(200)
        return dbn.model.rbms[0].to_parameters()["W"]

    alone = trained(threading.Barrier(1))
    with ThreadPoolExecutor() as pool:
        for W in pool.map(trained, [threading.Barrier(2, timeout=200)] * 2):
            assert np.array_equal(W, alone)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([-64.77123, -64.76511], ["-64.7712", "-64.7651"]),
        ([0.123456, 0.654321], ["0.1235", "0.6543"]),
        ([1.00001, 1.00002, 9.5], ["1.00001", "1.00002", "9.50000"]),
        ([1234567.25, 1234567.5], ["1234567.25", "1234567.50"]),
        ([1.23456e-9, 7e-9], ["1.235e-09", "7.000e-09"]),
        ([3.0, -0.0, 20240101], ["3", "0", "20240101"]),
        ([2.5, 2.5], ["2.500", "2.500"]),
    ],
)
def test_numbers_have_the_digits_that_tell_them_apart(values, texts):
    assert apart(values) == texts


COLUMNS = [Column("town", ("Bath, UK", "NA")), Column("lat", ()), Column("fed", (False, True))]


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ('"Bath, UK", -64.7712345, true', ["Bath, UK", "-64.7712345", "True"]),
        ("Bath, UK\t−2\t0", ["Bath, UK", "-2", "False"]),
        ("NA;NA;?", ["NA", "", ""]),
        (",,", ["", "", ""]),
    ],
)
def test_a_row_is_read_as_it_is_typed(line, cells):
    assert [*map(Column.text, COLUMNS, typed_row(line, COLUMNS))] == cells


def test_a_sequence_is_typed_without_commas():
    assert [*typed_row("Ca-", [Column("site", (*"-AC",))] * 3)] == [*"CA-"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("NA,1", "has 3 columns, and that row has 2"),
        ("", "has 3 columns, and that row has 0"),
        ("York,1,1", "town has no value 'York'. Its values are Bath, UK, NA"),
        ("NA;1,5;1", "lat takes a number such as -1234.5, not '1,5'"),
        ("NA,inf,1", "lat takes a number"),
    ],
)
def test_a_mistyped_row_is_refused_by_its_cause(line, words):
    with pytest.raises(ValueError, match=words):
        typed_row(line, COLUMNS)


def test_the_upward_pass_hears_only_from_below_and_mean_field_from_both_sides():
    rng = np.random.default_rng(0)
    W1, W2, b, c1, c2 = (rng.normal(size=shape) for shape in [(9, 4), (4, 3), 9, 4, 3])
    model = hm.DBM.from_parameters(weights=[W1, W2], biases=[b, c1, c2])
    studio = Studio(Opened("model", model), seed=0)
    v, found = studio.completion.draws[0].astype(float), studio.completion.comparison
    assert np.allclose(found.upward[0], expit(c1 + v @ W1))
    assert np.allclose(found.upward[1], expit(c2 + found.upward[0] @ W2))
    assert np.allclose(found.settled[0], expit(c1 + v @ W1 + W2 @ found.settled[1]), atol=1e-5)
    for (h1, h2), bound in zip([found.upward, found.settled], found.bounds, strict=True):
        entropy = sum((entr(h) + entr(1 - h)).sum() for h in (h1, h2))
        assert bound == pytest.approx(b @ v + (c1 + v @ W1) @ h1 + (c2 + h1 @ W2) @ h2 + entropy)
    assert found.bounds[1] > found.bounds[0] + 0.01


def test_a_fine_tuned_network_is_refused_by_name(tmp_path):
    model = hm.RBM(16, 3)
    hm.fit(model, BARS, steps=5, seed=0)
    hm.save(hm.fine_tune(model, BARS, BARS[:, 0] > 0, epochs=1, seed=0), tmp_path / "file")
    with pytest.raises(ValueError, match=r"^net\.safetensors is a fine-tuned network"):
        library.uploaded("net.safetensors", (tmp_path / "file").read_bytes())


@pytest.mark.parametrize("name", ["rows.csv", "Ann's $rows.xlsx", "-rows.fasta.gz"])
def test_a_file_of_data_gets_the_command_that_trains_on_it(name):
    with pytest.raises(ValueError, match="is not a Harmonium model") as error:
        library.uploaded(name, b"age,height\n1,2\n")
    program, verb, path, *rest = shlex.split(str(error.value).rpartition(": ")[2])
    assert (program, verb, rest) == ("harmonium", "train", ["-o", "model.safetensors"])
    assert path == ("./" if name[0] == "-" else "") + name


def test_one_byte_over_the_limit_is_refused():
    with pytest.raises(ValueError, match="over 64 MB"):
        library.uploaded("model.safetensors", bytes(64_000_001))

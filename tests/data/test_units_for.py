import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from sklearn.datasets import load_digits

import harmonium as hm

ROWS = 200


def draw(values, shape=ROWS):
    return np.random.default_rng(0).choice(values, shape)


def normal(shape=ROWS):
    return np.random.default_rng(1).normal(size=shape)


def beside_a_real(name, cells):
    return pd.DataFrame({name: cells, "other": normal(len(cells))})


@pytest.mark.parametrize(
    ("name", "cells", "site", "labels"),
    [
        ("a", draw([0.0, 1.0, np.nan]), hm.Bernoulli(1), None),
        ("a", np.ones(ROWS), hm.Bernoulli(1), None),
        ("a", draw([True, False]), hm.Bernoulli(1), (False, True)),
        ("a", draw([1, 2]), hm.Bernoulli(1), (1, 2)),
        ("a", draw(["1", "0", "?"]), hm.Bernoulli(1), None),
        ("patient", draw(["Yes", "no", "NA"]), hm.Bernoulli(1), ("no", "Yes")),
        ("a", ["yes", "no"] * (ROWS // 2 - 1) + ["Yes.", "no."], hm.Bernoulli(1), ("no", "yes")),
        ("a", ["yes."] * ROWS, hm.Bernoulli(1), ("no", "yes.")),
        ("a", draw([-1, 1]), hm.Spin(1), None),
        ("a", draw([0, 1, 2]), hm.Categorical(1, 3), None),
        ("a", draw([-1, 0, 1]), hm.Categorical(1, 3), (-1, 0, 1)),
        ("clinic_id", draw([1, 2, 3]), hm.Categorical(1, 3), (1, 2, 3)),
        ("a", draw(["1", "2", "3+"]), hm.Categorical(1, 3), ("1", "2", "3+")),
        ("a", [*"012" * 66, "3+", "3+"], hm.Categorical(1, 4), ("0", "1", "2", "3+")),
        ("pain", draw(11), hm.Categorical(1, 11), None),
        ("a", draw(["18-24", "25-64", "<18"]), hm.Categorical(1, 3), ("18-24", "25-64", "<18")),
        ("a", draw(["May", "June", "July"]), hm.Categorical(1, 3), ("July", "June", "May")),
        ("a", draw(["NA", "EU", "AS", "?"]), hm.Categorical(1, 3), ("AS", "EU", "NA")),
        ("a", draw(["NA", "EMEA", "APAC"]), hm.Categorical(1, 3), ("APAC", "EMEA", "NA")),
        ("a", draw(["NA", "EMEA", "APAC", "US"]), hm.Categorical(1, 3), ("APAC", "EMEA", "US")),
        ("a", draw(["NA", "AA", "AG", "GG"]), hm.Categorical(1, 3), ("AA", "AG", "GG")),
        ("zip_code", draw(30) + 94_100, hm.Categorical(1, 30), tuple(range(94_100, 94_130))),
        ("a", ["F"] * ROWS, hm.Categorical(1, 1), ("F",)),
        ("a", pd.Categorical([*"b" * ROWS], [*"cba"]), hm.Categorical(1, 3), ("c", "b", "a")),
        ("a", normal().astype(str), hm.Gaussian(1), None),
        ("a", normal().astype(np.float16), hm.Gaussian(1), None),
    ],
)
def test_a_columns_kind_is_inferred(name, cells, site, labels):
    schema = hm.units_for(beside_a_real(name, cells)).schema
    assert (schema.names, schema.units.sites[0]) == ((name, "other"), site)
    assert repr(schema.columns[0].labels) == repr(labels)
    assert not schema.columns[0].whole


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", 20_000 + np.arange(ROWS) ** 2),  # sorted, and no two the same
        ("paid", draw(np.arange(500)).astype(float)),
        ("sales_to_date", draw(np.arange(500))),
        ("days since visit date", draw(np.arange(500))),
        ("number of visits", draw(np.arange(30))),
        ("age", pd.array([23, 45, None, 31, 60], "Int64")),
    ],
)
def test_whole_measurements_are_real(name, cells):
    units = hm.units_for(beside_a_real(name, cells))
    assert units == [hm.Gaussian(2)]
    assert [column.whole for column in units.schema.columns] == [True, False]


DAYS = pd.date_range("2020-01-01", periods=ROWS)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("PassengerId", draw(10**6), "identifier"),
        ("patient", draw(["p1", "p2", "p3"]), "identifier"),
        ("caseid", draw(10**6), "identifier"),
        ("pid", draw(50), "identifier"),
        ("patient_id", draw(8), "identifier"),
        ("id", 1e17 + 64 * np.arange(ROWS), "identifier"),
        ("invoice no.", 37 * np.arange(ROWS), "identifier"),
        ("a", np.random.default_rng(0).permutation(240)[:ROWS] + 1000, "identifier"),
        ("a", [f"S-{i}" for i in range(ROWS)], "identifier"),
        ("a", [f"{37 * i:06}" for i in range(ROWS)], "identifier"),
        ("a", DAYS, "date"),
        ("a", DAYS.tz_localize("UTC"), "date"),
        ("a", DAYS.to_period("M"), "date"),
        ("a", DAYS.date, "date"),
        ("a", [datetime.time(9, i % 3) for i in range(ROWS)], "date"),
        *(
            ("a", draw(DAYS[:5].strftime(form)), "date")
            for form in (
                "%Y-%m-%dT%H:%M:%SZ",
                "%d.%m.%Y",
                "%m/%d/%y %H:%M",
                "%B %d, %Y",
                "%d-%b-%y",
            )
        ),
        ("visit_date", DAYS.strftime("%Y%m%d").astype(int), "date"),
        ("a", ["felt dizzy after the dose", "will ring back next week", *[""] * 198], "free text"),
        ("a", [np.nan] * ROWS, "empty"),
        ("a", draw(["", "NA", None]), "empty"),
    ],
)
def test_other_columns_are_left_out_with_the_reason(name, cells, reason):
    units = hm.units_for(beside_a_real(name, cells))
    assert (units, units.schema.names) == ([hm.Gaussian(1)], ("other",))
    assert reason in units.left_out[name]
    assert f"left out ({units.left_out[name]})" in str(units)


@pytest.mark.parametrize(
    ("cells", "cited"),
    [
        ([1.5, 2.5, "12 kg", 3.0], "'12 kg' in row 3"),
        ([*range(100), *["<5"] * 30], "'<5' in row 101 (counting from 1) and 29 more"),
        ([*"01" * 50, "l"], "'l' in row 101"),
        ([f"{i},5" for i in range(50)], "'0,5' in row 1"),
        ([f"${i},000" for i in range(50)], "'$0,000' in row 1"),
        ([f"{i % 15} kg" for i in range(50)], "'0 kg' in row 1"),
    ],
)
def test_spoilt_numbers_are_refused_unless_the_kind_is_given(cells, cited):
    X = beside_a_real("dose", cells)
    with pytest.raises(ValueError, match="Column 'dose' of X seems to hold numbers") as error:
        hm.units_for(X)
    assert cited in str(error.value)
    assert hm.units_for(X, kinds={"dose": "categorical"})[0] == hm.Categorical(1, len({*cells}))


def mapped(X, folder):
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode="r")


CONTAINERS = {
    "array": lambda X, _: X,
    "big-endian": lambda X, _: X.astype(">f4"),
    "list": lambda X, _: X.tolist(),
    "text": lambda X, _: X.astype(str),
    "objects": lambda X, _: X.astype(object),
    "masked": lambda X, _: np.ma.masked_equal(np.vstack([X, X[:1] * 0 + 99]), 99),
    "mapped": mapped,
    "tensor": lambda X, _: torch.tensor(X, dtype=torch.bfloat16, requires_grad=True),
    "sparse": lambda X, _: scipy.sparse.coo_matrix(X),
    "sparse tensor": lambda X, _: torch.tensor(X).to_sparse(),
    "frame": lambda X, _: pd.DataFrame(X),
    "named": lambda X, _: pd.DataFrame(X).add_prefix("rs"),
    "arrow": lambda X, _: pa.table({f"rs{i}": x for i, x in enumerate(X.T)}),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("values", "expected"),
    [((0, 1), hm.Bernoulli(8)), ((-1, 1), hm.Spin(8)), ((0, 1, 2), hm.Categorical(8, 3))],
)
def test_columns_that_lack_a_state_follow_their_neighbours(container, values, expected, tmp_path):
    X = draw(values, (40, 8))
    X[:, 0], X[:, 1] = 1, X[:, 1].clip(max=1)
    units = hm.units_for(CONTAINERS[container](X, tmp_path))
    assert units == [expected]
    assert not units.schema.labelled
    assert (units.schema.names is not None) == (container in ("named", "arrow"))


def test_only_like_columns_share_their_states():
    X = pd.DataFrame(draw([1, 2, 3, 4, 5], (ROWS, 6))).add_prefix("q")
    X["q0"], X["sex"] = X["q0"].clip(upper=4), draw([1, 2])
    assert hm.units_for(X) == [hm.Categorical(6, 5), hm.Bernoulli(1)]
    genotypes = np.random.default_rng(0).binomial(2, np.geomspace(0.001, 0.4, 26), (50, 26))
    named = pd.DataFrame(genotypes, columns=[*"abcdefghijklmnopqrstuvwxyz"])
    assert hm.units_for(named) == [hm.Categorical(26, 3)]
    letters = draw([*"ACGT-"], (4, 20))
    assert {c.labels for c in hm.units_for(letters).schema.columns} == {(*"-ACGT",)}
    assert hm.units_for(draw(21, (30, 20)), kinds="categorical") == [hm.Categorical(20, 21)]


def test_grey_images_are_probabilities_and_proportions_are_real():
    digits = load_digits().data
    assert hm.units_for(digits) == [hm.Gaussian(64)]
    assert hm.units_for(digits / 16) == [hm.Bernoulli(64)]
    assert "fractions read as probabilities" in str(hm.units_for(digits / 16))
    assert hm.units_for(digits / 16, kinds="real") == [hm.Gaussian(64)]
    shares = np.random.default_rng(0).random((50, 20))
    assert hm.units_for(shares) == [hm.Gaussian(20)]
    assert "set the kind to 'binary'" in str(hm.units_for(shares))
    assert hm.units_for(shares, kinds="binary") == [hm.Bernoulli(20)]


def test_a_sparse_matrix_too_large_to_be_dense():
    X = scipy.sparse.eye_array(2_000_000, 20_000)
    assert hm.units_for(X) == [hm.Bernoulli(20_000)]
    assert hm.units_for(1.5 * X, kinds={0: "binary"}) == [hm.Bernoulli(1), hm.Gaussian(19_999)]


def test_kinds_override_by_name_or_position():
    X = pd.DataFrame({"id": range(12), "a": [0, 1] * 6, "b": [1, 2, 3] * 4, "c": [0.5, 1] * 6})
    units = hm.units_for(X, kinds={"id": "categorical", 1: "spin", "b": "real", -1: "ignore"})
    assert units == [hm.Categorical(1, 12), hm.Spin(1), hm.Gaussian(1)]
    assert (units.schema.columns[1].labels, units.left_out) == ((0, 1), {"c": "as asked"})
    spins = hm.units_for([[1, 0], [1, 1]], kinds="spin")
    assert [column.labels for column in spins.schema.columns] == [(0, 1), (0, 1)]


def test_nothing_is_dropped_from_an_array_unnoticed():
    X = np.column_stack([np.arange(ROWS), normal(), np.full(ROWS, np.nan)])
    assert hm.units_for(X) == [hm.Gaussian(3)]
    X = np.column_stack([draw([*"ab"]), DAYS.astype(str)])
    with pytest.raises(ValueError, match=r"Column 1 of X .* \(a date or time\).* by position"):
        hm.units_for(X)
    assert hm.units_for(pd.DataFrame(X)).schema.names == ("0",)


def test_the_summary_shows_what_was_assumed_and_stays_short():
    X = pd.DataFrame({"sex": [*"MMmF"], "age": ["31", "NA", "58", "44"]})
    assert str(hm.units_for(X)).splitlines() == [
        "sex  binary: 'F', 'M' ('m' as 'M')",
        "age  real: whole numbers ('NA' read as missing)",
    ]
    assert str(hm.units_for(np.eye(784))) == "0 … 783 (784)  binary: 0, 1"
    X = np.tile(np.column_stack([draw([0, 1]), normal()]), 100)
    assert str(hm.units_for(X)).splitlines()[40].endswith("in all: 100 binary, 100 real")


TABLE = pd.DataFrame({"a": [*"xyz"], "b": [0, 1, 1]})


@pytest.mark.parametrize(
    ("X", "kinds", "message"),
    [
        (pd.DataFrame({"town": [f"t{i}" for i in range(1001)] * 3}), None, "'town'.* 1,001.*Merge"),
        (normal((2000, 1)), "categorical", "limit is 1,000"),
        (TABLE, {"c": "real"}, "'c', which X lacks. Give one of 'a', 'b'"),
        (TABLE, {2: "real"}, "position from 0 to 1"),
        (TABLE, {"a": "nominal"}, "one of 'binary'"),
        (TABLE, ["real"], "a dict"),
        (TABLE, {"a": "binary"}, "3 different values"),
        (TABLE, {"a": "real"}, "'x' in row 1"),
        (TABLE, "ignore", "Every column"),
        (TABLE[["a", "a"]], None, "repeats the column names 'a'"),
        (TABLE[:0], None, "at least one row"),
        ([[0, 1], [1]], None, "same length"),
        (np.eye(2) * 1j, None, "complex"),
        ("votes.csv", None, "Read the table first"),
    ],
)
def test_bad_input_is_refused(X, kinds, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hm.units_for(X, kinds=kinds)

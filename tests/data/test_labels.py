import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import harmonium as hm
from harmonium._data.columns.labels import coded, filled, learned, restored
from harmonium._data.schema import Column

BIT, SPIN, THREE, REAL = hm.Bernoulli(1), hm.Spin(1), hm.Categorical(1, 3), hm.Gaussian(1)
WHERE = "Column 'a' of X"
nan = np.nan


def series(cells, dtype=None):
    return pd.Series(cells, dtype=dtype, name="a")


@pytest.mark.parametrize(
    ("cells", "site", "labels", "values"),
    [
        (["Yes", " yes", "Yes ", "NO", "?"], BIT, ("NO", "Yes"), [1, 1, 1, 0, nan]),
        (["y", "yes", "yes", "N", "None"], BIT, ("N", "yes"), [1, 1, 1, 0, nan]),
        (["1", "1", "yes", "0"], BIT, ("no", "yes"), [1, 1, 1, 0]),
        (["y", "n", "TRUE", "TRUE"], BIT, ("n", "y"), [1, 0, 1, 1]),
        (["on", "off"], SPIN, ("off", "on"), [1, -1]),
        (["TRUE", "TRUE"], BIT, ("FALSE", "TRUE"), [1, 1]),
        (["n", None], BIT, ("n", "y"), [0, nan]),
        (["T", "N"], BIT, ("N", "T"), [1, 0]),
        ([True, None, True], BIT, (False, True), [1, nan, 1]),
        ([True, False], SPIN, (False, True), [1, -1]),
        (["m", "M", "M", "f"], BIT, ("f", "M"), [1, 1, 1, 0]),
        (["aa", "AA", " Aa", "Aa"], THREE, ("AA", "Aa", "aa"), [2, 0, 1, 1]),
        (["aa", "Aa", "other"], THREE, ("Aa", "aa", "other"), [1, 0, 2]),
        (["aB", "Ab", "other"], THREE, ("Ab", "aB", "other"), [1, 0, 2]),
        (["a", "A"], BIT, ("A", "a"), [1, 0]),
        (["mild", "None", "severe", "NA"], THREE, ("mild", "None", "severe"), [0, 1, 2, nan]),
        (["caf\xe9", "cafe\u0301", "caf\xe9", "tea\xa0"], BIT, ("caf\xe9", "tea"), [0, 0, 0, 1]),
        ([b"red", b"blue"], BIT, ("blue", "red"), [1, 0]),
        ([3, 1, 2], THREE, (1, 2, 3), [2, 0, 1]),
        ([2, "2", "2.0", 10.0, Decimal(1)], THREE, (1, 2, 10), [1, 1, 1, 2, 0]),
        (["10+", "2", "1"], THREE, ("1", "2", "10+"), [2, 1, 0]),
        (["01", "02", "03"], THREE, ("01", "02", "03"), [0, 1, 2]),
        (["1_1", "11"], BIT, ("11", "1_1"), [1, 0]),
        ([0, 2], THREE, None, [0, 2]),
        (["0", "1", ""], BIT, None, [0, 1, nan]),
        ([0, 255], BIT, None, [0, 255]),  # left for the range check
        (pd.Categorical(["NA", None], ["z", "NA", "None"]), THREE, ("z", "NA", "None"), [1, nan]),
        (pd.Categorical(["yes", "Yes"], ["yes", "Yes"]), BIT, ("yes", "Yes"), [0, 1]),
        (pd.cut([1, 7], [0, 5, 9]), BIT, ("(0, 5]", "(5, 9]"), [0, 1]),
        (["1.5", " 2", "−3e2", "n/a"], REAL, None, [1.5, 2, -300, nan]),
    ],
)
def test_cells_become_values_and_come_back(cells, site, labels, values):
    column = learned(series(cells), site, WHERE)
    assert json.dumps(column.labels) == json.dumps(labels)
    found = coded(series(cells), site, column, WHERE)
    assert_array_equal(found, values)
    assert_array_equal(coded(series(restored(found, site, column)), site, column, WHERE), values)


@pytest.mark.parametrize(
    ("labels", "cells", "values"),
    [
        (("n", "y"), ["YES", "false", True], [1, 0, 1]),
        (("yes", "no"), [True, False], [0, 1]),
        (("left", "right"), [1, 0, nan], [1, 0, nan]),
        (("left", "right"), ["Right", " LEFT"], [1, 0]),
        ((1, 2), ["2.0", "1"], [1, 0]),
        (("1", "2+"), [1.0], [0]),
        (None, ["Yes", "no", "1"], [1, 0, 1]),
    ],
)
def test_later_tables_may_be_spelt_differently(labels, cells, values):
    assert_array_equal(coded(series(cells), BIT, Column(labels), WHERE), values)


@pytest.mark.parametrize(
    ("labels", "cell"),
    [
        (("left", "right"), "up"),
        (("left", "right"), "none"),
        (("AA", "Aa"), "aa"),
        (("AA", "aa"), "Aa"),
        (("F", "M"), "false"),
        ((1, 2), 0),
        (("1", "2+"), 0),
    ],
)
def test_an_unseen_label_is_named(labels, cell):
    with pytest.raises(ValueError, match="not seen in training") as error:
        coded(series([labels[0], None, cell]), BIT, Column(labels), WHERE)
    for part in WHERE, f"{cell!r} in row 3", f"knows {labels[0]!r}, {labels[1]!r}", "train on":
        assert part in str(error.value)


def test_cells_that_do_not_suit_the_unit_are_refused():
    with pytest.raises(ValueError, match=r"'12 kg' in row 2 .* takes numbers"):
        learned(series(["3", "12 kg"]), REAL, WHERE)
    with pytest.raises(ValueError, match=r"3 labels \('a', 'b', 'c'\).* 2 states.*units_for"):
        learned(series([*"abc"]), BIT, WHERE)
    with pytest.raises(ValueError, match=r"1 label \('F'\)"):
        learned(series(["F"]), BIT, WHERE)
    with pytest.raises(TypeError, match="holds lists"):
        learned(series([[1], [2]]), BIT, WHERE)


def test_values_take_little_memory():
    cells = series([0.5, 2], "float32")
    assert np.shares_memory(coded(cells, REAL, Column(), WHERE), cells.to_numpy())
    assert coded(series([0, None], "Int8"), BIT, Column(), WHERE).dtype == np.float32
    assert coded(series(["b"]), BIT, Column(("a", "b")), WHERE).dtype == np.int8
    many = Column(tuple(range(1, 201)))
    assert coded(series([200]), hm.Categorical(1, 200), many, WHERE).tolist() == [199]


def test_restored_cells_have_the_users_types():
    values = np.array([1.0, 0.0], np.float32)
    assert restored(values, BIT, Column((False, True))).dtype == bool
    assert restored(values, BIT, Column()).dtype == np.int64
    assert restored(values, BIT, Column((7, "x"))).tolist() == ["x", 7]
    assert learned(series([3.0, nan]), REAL, WHERE).whole
    assert not learned(series([3.0] * 99 + [0.5]), REAL, WHERE).whole
    assert repr(restored(np.array([2.6, -0.2]), REAL, Column(whole=True)).tolist()) == "[3, 0]"


TEXT = pd.ArrowDtype(pa.string())


@pytest.mark.parametrize(
    ("cells", "dtype", "site", "column", "value", "expected", "widened"),
    [
        ([" YES", "?"], "str", BIT, Column(("no", "yes")), 0, "no", None),
        (["TRUE", None], object, BIT, Column(("no", "yes")), 1, "TRUE", None),
        (["a", None], TEXT, BIT, Column(("a", "b")), 1, "b", None),
        (["1.50", "NA"], "string", REAL, Column(), 2.5, "2.5", None),
        ([True, None], "boolean", SPIN, Column((False, True)), -1, False, None),
        ([True, None], "boolean", BIT, Column(("no", "yes")), 1, True, None),
        ([True, None], object, BIT, Column((False, True)), 0, False, None),
        ([0, None], "float32", BIT, Column(("no", "yes")), 1, 1, None),
        ([1, None], "float64", THREE, Column((1, 2, 5)), 2, 5, None),
        ([1, None], "float64", THREE, Column(("1", "2", "3+")), 1, 2, None),
        ([1, None], "float64", THREE, Column(("1", "2", "3+")), 2, "3+", object),
        ([0.1, None], "float32", REAL, Column(), 0.3, 0.3, None),
        ([1, None], "Sparse[float]", REAL, Column(), 0.3, 0.3, None),
        ([2**60 + 1, None], "Int64", REAL, Column(whole=True), 4.6, 5, None),
        ([1, None], "int8[pyarrow]", BIT, Column(), 0, 0, None),
        ([1, None], "UInt8", REAL, Column(whole=True), -2.0, -2, "Int64"),
        ([1, None], "Int64", REAL, Column(), 0.5, 0.5, "Float64"),
        (["b", None], pd.CategoricalDtype(["b", "a"], True), BIT, Column(("a", "b")), 0, "a", None),
        (["b", None], "category", BIT, Column(("a", "b")), 0, "a", pd.CategoricalDtype(["b", "a"])),
    ],
)
def test_only_the_gaps_are_filled(cells, dtype, site, column, value, expected, widened):
    before = pd.Series(cells, index=[5, 5], dtype=dtype, name="a")
    kept = before.copy()
    after = filled(before, np.array([value, value], float), site, column)
    wanted = pd.Series([cells[0], expected], [5, 5], widened or before.dtype, "a")
    pd.testing.assert_series_equal(after, wanted, check_exact=True)
    pd.testing.assert_series_equal(before, kept)


def test_an_empty_column_is_filled_with_labels():
    for dtype in float, object, "category":
        after = filled(series([nan, nan], dtype), np.array([1.0, 0.0]), BIT, Column(("a", "b")))
        assert after.tolist() == ["b", "a"]


WORDS = [*"aAyYnNtTfF01?", "Aa", "AA", "aa", "aB", "yes", "No", "TRUE", "none", "2.0", "02", " b"]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*WORDS, True, 0, 2, 2.5, None]), min_size=1, max_size=6))
def test_every_cell_seen_in_training_has_a_state_of_its_own_label(cells):
    cells = series([*cells, "b" if len(cells) % 3 == 0 else "n"], object)
    schema = hm.units_for(cells.to_frame(), kinds="categorical").schema
    site, column = schema.units, schema.columns[0]
    assert np.nanmax(coded(cells, site, column, WHERE)) < site.width
    assert coded(series(column.labels, object), site, column, WHERE).tolist() == [
        *range(site.width)
    ]

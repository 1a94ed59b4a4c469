"""Imputation against enumeration."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import harmonium as hm
from tests.oracles.binary import MACHINES, Table, assert_follows, random_model

_ = np.nan
X = np.array([[1, _, _, 0], [0, 1, 1, 0], [_, 0, _, _], [_, _, _, _], [0, 0, _, 1]])
TWINS = hm.BM.from_parameters(R=[[0, 12], [0, 0]], b=[-6, -6])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("graph", MACHINES)
def test_probabilities(graph, dtype, backend):
    model = random_model(graph, dtype=dtype)
    found = hm.impute(model, X, output="probability", sweeps=32, seed=0, backend=backend)
    assert_allclose(found, Table(model).means(X)[0], atol=0.04)
    assert_array_equal(found[~np.isnan(X)], X[~np.isnan(X)])


@pytest.mark.parametrize("graph", MACHINES)
def test_the_default_is_the_likelier_value(graph):
    model, rows = random_model(graph), X.copy()
    found, exact = hm.impute(model, rows, seed=0), Table(model).means(X)[0]
    clear = abs(exact - 0.5) > 0.04
    assert set(found.flat) == {0, 1}
    assert_array_equal(found[clear], exact.round()[clear])
    assert_array_equal(rows, X)


@pytest.mark.parametrize("sampler", [None, hm.ParallelTempering(3)], ids=["gibbs", "tempering"])
@pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2"])
def test_draws_fill_the_cells_of_a_row_jointly(graph, sampler, backend):
    model, options = random_model(graph), {"sampler": sampler, "seed": 0, "backend": backend}
    table = Table(model)
    draws = np.array(hm.impute(model, X, output="draws", draws=1000, sweeps=32, **options))
    assert draws.shape == (1000, *X.shape)
    assert (draws[:, 1] == X[1]).all()
    for row in 0, 2, 3:
        assert_follows(draws[:, row], table.marginal(table.given(X[row])))


def test_probabilities_across_modes_that_gibbs_cannot_leave():
    model = hm.BM.from_parameters(R=np.triu(np.full((10, 10), 2.0), 1), b=np.full(10, -8.85))
    row = np.array([[1, 0, *[_] * 8]])
    found = hm.impute(model, row, output="probability", seed=0)
    assert_allclose(found, Table(model).means(row)[0], atol=0.05)


def test_rows_keep_their_places_across_chunks():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(40_000, 1)).repeat(2, 1)
    gaps = rng.integers(3, size=(40_000, 1)) == [0, 1]
    assert_array_equal(hm.impute(TWINS, np.where(gaps, np.nan, truth), sweeps=1), truth)


def test_other_forms_of_rows():
    assert hm.impute(TWINS, [1, _]).tolist() == [1, 1]
    assert hm.impute(TWINS, [[1, pd.NA], [None, 0]]).tolist() == [[1, 1], [0, 0]]
    assert hm.impute(TWINS, pd.Series([True, None], dtype="boolean")).tolist() == [1, 1]
    assert hm.impute(TWINS, [[1, 0]]).tolist() == [[1, 0]]
    assert hm.impute(TWINS, np.ma.array([[1, 0]], mask=[[0, 1]])).tolist() == [[1, 1]]
    assert hm.impute(TWINS, scipy.sparse.csr_array([[_, 0], [1, _]])).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("dtype", ["float64", "float32", "Int8", "boolean", "object", "category"])
def test_a_frame_keeps_its_index_its_types_and_its_other_columns(dtype):
    model = hm.BM.from_parameters(R=[[0, -12], [0, 0]], b=[6, 6])  # exactly one of the two is on
    model.columns = ("a", "b")
    columns = {"note": ["x", None, "z"], "b": [1, _, _], "a": [_, 1, 0]}
    frame = pd.DataFrame(columns, index=[7, 7, 3]).astype({"a": dtype, "b": dtype})
    before, found = frame.copy(), hm.impute(model, frame, seed=0)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_series_equal(found["note"], frame["note"])
    assert list(found.columns) == ["note", "b", "a"]
    assert found[["a", "b"]].to_numpy(float).tolist() == [[0, 1], [1, 0], [0, 1]]
    assert [str(kind) for kind in found.dtypes[1:]] == [dtype, dtype]
    shares = hm.impute(model, frame, output="probability", seed=0)["b"].to_numpy(float)
    assert shares == pytest.approx([1, 1 / (1 + np.exp(6)), 1 / (1 + np.exp(-6))], abs=1e-6)
    draws = hm.impute(model, frame, output="draws", draws=2, seed=0)
    assert [table.isna().sum().tolist() for table in draws] == [[1, 0, 0]] * 2

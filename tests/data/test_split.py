import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import torch

import harmonium as hm
from harmonium._data.split import held_out

ROWS = np.arange(1, 21)[:, None] * np.ones((1, 2))


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (np.array, np.array),
        (np.ndarray.tolist, np.array),
        (pd.DataFrame, np.array),
        (torch.tensor, torch.Tensor.numpy),
        (lambda x: torch.tensor(x).to_sparse(), lambda x: x.to_dense().numpy()),
        (scipy.sparse.coo_matrix, lambda x: x.toarray()),
        (scipy.sparse.csc_array, lambda x: x.toarray()),
        (lambda x: pa.table({"a": x[:, 0], "b": x[:, 1]}), lambda x: x.to_pandas().to_numpy()),
    ],
)
def test_every_container_is_split_alike_and_keeps_its_type(wrap, unwrap):
    X, held = wrap(ROWS), held_out(20, 0.25, None, 3)
    train, test = hm.split(X, 0.25, seed=3)
    assert type(train) is type(test) is type(X)
    assert held.sum() == 5
    assert np.array_equal(unwrap(train), ROWS[~held])
    assert np.array_equal(unwrap(test), ROWS[held])


def test_groups_stay_together_however_they_are_typed():
    people = [f"p{i}" for i in range(50)]
    X = pd.DataFrame({"person": people + [f" {name.upper()}" for name in people], "x": 0})
    for groups in "person", X["person"], X["person"].tolist(), torch.arange(100) % 50:
        _, test = hm.split(X, 0.2, groups=groups, seed=0)
        assert len(test) == 20
        assert [*test.index[:10]] == [*(test.index[10:] - 50)]


def test_every_group_is_as_likely_to_be_held_out():
    groups = np.arange(20).repeat([1, 3] * 10)
    shares = np.mean([held_out(40, 0.25, groups, seed) for seed in range(600)], 0)
    assert np.abs(shares - 0.25).max() < 0.07


def test_a_row_without_a_group_is_a_group_of_its_own():
    held = held_out(22, 0.5, ["a", "a", *[None] * 10, *["?"] * 10], 0)
    assert held[0] == held[1]
    assert 0 < held[2:12].sum() < 10
    assert 0 < held[12:].sum() < 10


def test_neither_part_is_empty_and_one_huge_group_is_kept_for_training():
    assert held_out(3, 0.01, None, 0).sum() == 1
    assert held_out(3, 0.99, None, 0).sum() == 2
    groups = [0] * 90 + [*range(1, 11)]
    assert {held_out(100, 0.05, groups, seed).sum() for seed in range(20)} == {5}


FRAME = pd.DataFrame({"site": [*"aaa"], "x": [1, 2, 3]})


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (FRAME, {"groups": "site"}, "one group"),
        (FRAME, {"groups": "person"}, "'person' and X has the columns 'site', 'x'"),
        (ROWS, {"groups": "site"}, "no column names"),
        (FRAME, {"groups": [1, 2]}, r"shape \(2,\), but there are 3 rows"),
        (FRAME, {"groups": [None] * 3}, "missing in every row"),
        (FRAME, {"groups": FRAME["x"][::-1]}, "another order"),
        (FRAME, {"share": 20}, "below 1"),
        (FRAME, {"share": 0}, "above zero"),
        (FRAME[:1], {}, "two rows"),
        ("data.csv", {}, "Read the table first"),
    ],
)
def test_bad_input_is_refused(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hm.split(X, **options)

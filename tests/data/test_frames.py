"""Awkward frames, through every verb."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import harmonium as hm

N = 40
rng = np.random.default_rng(0)


def gappy(**columns):
    frame = pd.DataFrame(columns)
    return frame.mask(rng.random(frame.shape) < 0.2)


def typed(*dtypes):
    cells = (
        rng.integers(20, 90, N),
        rng.normal(size=N),
        rng.random(N) < 0.5,
        rng.choice([*"abc"], N),
    )
    return gappy(**dict(zip("ifbs", map(pd.array, cells, dtypes), strict=True)))


PLAIN = pd.DataFrame(
    {
        "bit": rng.integers(2, size=N),
        "kg": rng.normal(70, 5, N),
        "ward": rng.choice([*"abc"], N),
        "dose": rng.choice([1, 2, 5], N),
        "smokes": rng.choice(["yes", "no"], N),
        "age": rng.integers(20, 90, N),
    }
)
FRAMES = {
    "nullable": typed("UInt8", "Float32", "boolean", "string"),
    "arrow": typed("int64[pyarrow]", "double[pyarrow]", "bool[pyarrow]", "string[pyarrow]"),
    "categoricals": gappy(
        unused=pd.Categorical(rng.choice(["low", "high"], N), ["low", "mid", "high"], ordered=True),
        cut=pd.cut(rng.normal(size=N), 3),
        region=pd.Categorical(rng.choice(["NA", "EU"], N)),
        backwards=pd.Categorical(rng.integers(2, size=N), [1, 0]),
    ),
    "constant": gappy(zero=[0] * N, year=2024, real=2.5, word="a", true=True, empty=np.nan),
    "empty rows": PLAIN.reindex(range(N + 10)),
    "one row": PLAIN[:1],
    "far scales": gappy(large=rng.normal(1e12, 10, N), small=rng.normal(0, 1e-30, N)),
    "numbered": gappy(a=rng.normal(size=N), b=PLAIN.ward).set_axis([3, 0], axis=1),
}


def fitted(X, units=None):
    model = hm.RBM(units or hm.units_for(X), 2)
    hm.fit(model, X, steps=5, seed=0)
    return model


@pytest.fixture(scope="module")
def model():
    return fitted(PLAIN)


@pytest.mark.parametrize("X", FRAMES.values(), ids=FRAMES)
def test_a_frame_goes_through_every_verb(X, tmp_path):
    before, model = X.copy(), fitted(X)
    scores = hm.log_likelihood(model, X).per_row
    assert np.isfinite(scores).all()
    assert np.isfinite(hm.infer(model, X)[0]).all()
    assert hm.log_likelihood(model, X.iloc[0]).value == pytest.approx(scores[0])
    filled = hm.impute(model, X, sweeps=1, seed=0)
    pd.testing.assert_frame_equal(filled.mask(X.isna()), X, check_exact=True)
    assert filled.notna().all().sum() == len(model.columns)
    hm.save(model, tmp_path / "model")
    loaded = hm.load(tmp_path / "model")
    assert_array_equal(hm.log_likelihood(loaded, X).per_row, scores)
    assert np.isfinite(hm.log_likelihood(model, hm.sample(loaded, 50, sweeps=1, seed=0)).value)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.iloc[:, ::-1].assign(extra=1),
        lambda X: X.to_numpy().tolist(),
        lambda X: X.astype(str),
        lambda X: X.astype("category"),
        lambda X: X.assign(smokes=X.smokes == "yes", bit=X.bit == 1, dose=X.dose * 1.0),
        lambda X: X.iloc[:, ::-1].to_records(index=False),
        pa.Table.from_pandas,
    ],
)
def test_every_form_of_a_table_scores_the_same(model, form):
    expected = hm.log_likelihood(model, PLAIN).per_row
    assert_array_equal(hm.log_likelihood(model, form(PLAIN)).per_row, expected)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (PLAIN.map(lambda _: "d").assign(kg=1), ValueError, "of X has .*'d' in row 1"),
        (PLAIN.assign(smokes=-1), ValueError, "-1 in row 1, column 'smokes'.* knows 'no', 'yes'"),
        (PLAIN.assign(kg=9.97e36), ValueError, r"9.97e\+36 in column 'kg'.* use NaN"),
        (PLAIN.drop(columns="dose"), ValueError, "lacks the model's columns 'dose'"),
        (PLAIN[[*PLAIN, "kg"]], ValueError, "repeats the column names 'kg'"),
        (PLAIN.to_dict("list"), TypeError, r"pd.DataFrame\(X\)"),
        (PLAIN.to_dict("records"), TypeError, r"pd.DataFrame\(X\)"),
    ],
)
def test_a_bad_table_is_named(model, X, error, message):
    with pytest.raises(error, match=message):
        hm.log_likelihood(model, X)


def test_given_columns_must_be_equally_long(model):
    with pytest.raises(ValueError, match=r"different lengths: \[2, 3\]"):
        hm.sample(model, 3, given={"ward": ["a", "b"], "dose": [1, 2, 5]})


@pytest.mark.parametrize("columns", [[*PLAIN], ["bit", "dose", "kg"]])
def test_probabilities_leave_the_other_columns_of_an_array_as_they_are(columns):
    X = PLAIN[columns].to_numpy(copy=True)
    model = fitted(X)
    X[0, 0] = np.nan
    found = hm.impute(model, X, output="probability", sweeps=1, seed=0)
    assert 0 < found[0, 0] < 1
    assert_array_equal(found[:, 1:], X[:, 1:])


def test_a_real_column_that_is_never_observed_keeps_a_scale_of_one():
    model = fitted(PLAIN.assign(kg=np.nan), hm.units_for(PLAIN))
    assert hm.sample(model, 200, sweeps=1, seed=0).kg.std() == pytest.approx(1, abs=0.3)

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from joblib.externals.loky import get_reusable_executor
from scipy.stats import norm
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import harmonium as hm
from harmonium.sklearn import (
    BernoulliRBM,
    BoltzmannClassifier,
    BoltzmannDensity,
    BoltzmannImputer,
    BoltzmannRegressor,
    BoltzmannTransformer,
)
from tests.oracles.binary import Table, all_states, assert_follows, random_model

TOKEN = {"method": hm.PCD(1, 16), "steps": 3}
QUICK = {"method": hm.PCD(3, 64), "steps": 200, "batch_size": 64, "random_state": 0}
TRANSFORMERS = [BernoulliRBM(), BoltzmannTransformer(4, **TOKEN), BoltzmannImputer(4, **TOKEN)]
ESTIMATORS = [
    *TRANSFORMERS,
    BoltzmannDensity(4, **TOKEN),
    BoltzmannClassifier([8], epochs=10, tuning_rate=0.1, **TOKEN),
    BoltzmannRegressor([16], epochs=20, tuning_rate=0.05, **TOKEN),
]
any_range = pytest.mark.filterwarnings("ignore:X has values from:harmonium.ReliabilityWarning")


def name(estimator):
    return type(estimator).__name__


def patients(n=400, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.4
    columns = {
        "ward": np.where(ill, "acute", rng.choice(["north", "south"], n)),
        "cough": np.where(ill, "yes", "no"),
        "fever": ill.astype(int),
        "pulse": rng.normal(70 + 40 * ill, 4),
        "visits": rng.integers(0, 4, n),
    }
    return pd.DataFrame(columns, index=np.arange(n) + 1000), ill


@any_range
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name)
def test_every_check_of_scikit_learn_passes(estimator):
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    # scikit-learn skips this one itself, unless SciPy was imported with SCIPY_ARRAY_API=1.
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= {
        "check_array_api_input"
    }
    estimator_checks.check_dataframe_column_names_consistency(name(estimator), estimator)


@any_range
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=name)
def test_transformers_name_and_frame_their_output(estimator):
    for check in (
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ):
        check(name(estimator), estimator)


def test_a_search_in_two_processes_agrees_with_one():
    X, ill = patients(120)
    X.loc[::5, "pulse"] = np.nan
    pipeline = make_pipeline(
        BoltzmannImputer(4, random_state=0, **TOKEN),
        BoltzmannTransformer(4, random_state=0, **TOKEN),
        BernoulliRBM(4, random_state=0),
        BoltzmannClassifier([4], epochs=3, random_state=0, **TOKEN),
    ).set_output(transform="pandas")
    grid = {"bernoullirbm__n_components": [2, 5]}
    try:
        one, two = (
            GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, scoring="neg_log_loss").fit(X, ill)
            for jobs in (1, 2)
        )
    finally:
        get_reusable_executor().shutdown()
    scores = one.cv_results_["mean_test_score"]
    assert scores[0] != scores[1]
    np.testing.assert_allclose(two.cv_results_["mean_test_score"], scores, rtol=1e-5)
    copy = pickle.loads(pickle.dumps(two))
    np.testing.assert_array_equal(copy.predict_proba(X), two.predict_proba(X))


@pytest.mark.parametrize("family", ["rbm", "bm", "dbm"])
def test_the_density_scores_and_samples_its_own_distribution(family):
    X = Table(random_model("rbm")).draw(500, np.random.default_rng(0))[0]
    hidden = [3, 2] if family == "dbm" else 3
    density = BoltzmannDensity(hidden, family=family, **QUICK).fit(X)
    table, states = Table(density.model_), all_states(4)
    gaps = table.log_likelihood(states) - density.score_samples(states)
    assert -1e-5 < gaps.min() <= gaps.max() < (0.3 if family == "dbm" else 1e-5)
    assert density.log_partition_.value == pytest.approx(table.log_z, abs=1e-5)
    assert density.score(X) == pytest.approx(density.score_samples(X).mean())
    assert_follows(density.sample(3000, random_state=0), table.visible)
    if family != "dbm":
        marginal = np.log(table.visible[:4].sum())
        assert density.score([[0, 0, np.nan, np.nan]]) == pytest.approx(marginal, abs=1e-5)


def test_the_density_of_real_columns_is_in_their_own_units():
    X = np.random.default_rng(0).normal([5, 0], [0.001, 10_000], (1000, 2))
    expected = norm.logpdf(X, [5, 0], [0.001, 10_000]).sum(1).mean()
    density = BoltzmannDensity(2, **QUICK).fit(X)
    assert density.score(X) == pytest.approx(expected, abs=0.03)
    assert density.log_partition_.value == pytest.approx(hm.log_partition(density.model_).value)


def test_an_annealed_density_gives_a_row_one_score_in_any_company():
    X = load_digits().data[:300] > 8
    density = BoltzmannDensity(40, precision=0.05, **QUICK).fit(X)
    assert density.log_partition_.kind == "estimate"
    scores = density.score_samples(X)
    np.testing.assert_allclose(
        scores + density.model_.free_energy(X), -density.log_partition_.value, 1e-5
    )
    np.testing.assert_allclose(density.score_samples(X[::-3]), scores[::-3], rtol=1e-12)


def test_a_search_by_likelihood_prefers_hidden_units_to_none():
    search = GridSearchCV(BoltzmannDensity(**QUICK), {"hidden": [0, 4]}, cv=2).fit(patients()[0])
    scores = search.cv_results_["mean_test_score"]
    assert scores[1] > scores[0] + 1.5
    assert set(search.best_estimator_.sample(200, 0)["ward"]) == {"acute", "north", "south"}


@pytest.mark.parametrize(
    ("family", "hidden", "width"), [("rbm", 8, 8), ("dbn", [8, 6], 6), ("dbm", [8, 6], 14)]
)
def test_features_lead_back_to_the_rows(family, hidden, width):
    X, ill = patients()
    coder = BoltzmannTransformer(hidden, family=family, **QUICK).fit(X)
    features = coder.transform(X)
    assert features.shape == (400, len(coder.get_feature_names_out())) == (400, width)
    np.testing.assert_array_equal(features, np.hstack(hm.infer(coder.model_, X))[:, -width:])
    back = coder.inverse_transform(features)
    assert list(back.columns) == list(X.columns)
    assert (back["cough"] == X["cough"].to_numpy()).all()
    assert ((back["ward"] == "acute") == ill).all()
    assert 0 < np.abs(back["fever"] - ill).max() < 0.2
    assert np.abs(back["pulse"] - X["pulse"].to_numpy()).mean() < 5


def test_unscaled_columns_give_useful_features():
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(BoltzmannTransformer(16, **QUICK), LogisticRegression())
    assert pipeline.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_the_imputer_fills_labels_and_numbers_and_leaves_the_rest():
    truth, _ = patients()
    X = truth.copy()
    X.loc[::5, "cough"] = None
    X.loc[::7, "pulse"] = np.nan
    filled = BoltzmannImputer(8, **QUICK).fit_transform(X)
    pd.testing.assert_frame_equal(filled.drop(columns="pulse"), truth.drop(columns="pulse"))
    errors = (filled["pulse"] - truth["pulse"]).abs()
    assert errors[X["pulse"].notna()].max() == 0
    assert errors[X["pulse"].isna()].mean() < 5


def test_the_imputer_takes_codes_as_categories_when_told():
    X = np.tile([[0.0, 2], [2, 1], [1, 0]], (40, 1))
    imputer = BoltzmannImputer(6, kinds="categorical", **QUICK).fit(X)
    assert imputer.transform([[2, np.nan], [np.nan, 0]]).tolist() == [[2, 1], [1, 0]]


@pytest.mark.parametrize("family", ["dbn", "dbm"])
def test_the_predictors_learn_from_a_mixed_table(family):
    (X, ill), (test, test_ill) = patients(), patients(100, seed=1)
    settings = QUICK | {"steps": 50, "family": family, "epochs": 25}
    classifier = BoltzmannClassifier([12, 8], **settings).fit(X, np.where(ill, "ill", "well"))
    assert isinstance(classifier.model_, hm.DBN if family == "dbn" else hm.DBM)
    assert classifier.score(test, np.where(test_ill, "ill", "well")) == 1
    regressor = BoltzmannRegressor([12, 8], **settings).fit(X, np.c_[1e6 * ill, X["pulse"]])
    assert regressor.score(test, np.c_[1e6 * test_ill, test["pulse"]]) > 0.9


FORMS = {
    "array": np.array,
    "sparse": scipy.sparse.csr_array,
    "frame": lambda X: pd.DataFrame(X, columns=["a", "b"]),
    "labelled": lambda X: pd.DataFrame(X, columns=["a", "b"]).assign(c="yes"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_number_that_training_never_saw_is_taken(form):
    X = np.tile([[2.0, 3], [3, 2], [4, 0]], (10, 1))
    density = BoltzmannDensity(2, **TOKEN).fit(form(X))
    near, far = density.score_samples(form([[3.0, 1], [30, 1]]))
    assert near > far + 10


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_stray_value_in_a_binary_column_warns_and_counts_as_the_nearest(form):
    coder = BoltzmannTransformer(2, **TOKEN).fit(form(np.tile([[0.0, 1], [1, 0]], (10, 1))))
    X = form([[255.0, 0], [0.5, -1]])
    with pytest.warns(hm.ReliabilityWarning, match="from -1 to 255.*kinds='real'"):
        features = coder.transform(X)
    np.testing.assert_array_equal(features, coder.transform(form([[1.0, 0], [0.5, 0]])))
    assert (form([[255.0, 0], [0.5, -1]]) != X).sum().sum() == 0


@pytest.mark.parametrize("form", [FORMS[key] for key in ("array", "frame", "labelled")])
def test_the_imputer_gives_a_stray_value_back_as_it_came(form):
    imputer = BoltzmannImputer(3, **QUICK).fit(form(np.tile([[0.0, 0], [1, 1]], (10, 1))))
    with pytest.warns(hm.ReliabilityWarning, match="binary columns"):
        filled = imputer.transform(form([[70, np.nan], [np.nan, 0]]))
    assert np.asarray(filled)[:, :2].tolist() == [[70, 1], [0, 0]]


def test_an_identifier_is_not_made_a_measurement():
    X = pd.DataFrame({"patient_id": np.arange(40), "visits": np.arange(40) % 4})
    units = BoltzmannTransformer(2, **TOKEN).fit(X).units_
    assert (units, list(units.left_out)) == ([hm.Gaussian(1)], ["patient_id"])


def test_images_get_one_kind_of_unit():
    X = load_digits().data[:200]
    assert BoltzmannTransformer(2, **TOKEN).fit(X / 16).units_ == [hm.Bernoulli(64)]
    assert BoltzmannTransformer(2, **TOKEN).fit(X).units_ == [hm.Gaussian(64)]
    assert BoltzmannImputer(2, **TOKEN).fit(X / 16).units_ == [hm.Gaussian(64)]


def test_a_column_that_is_left_out_passes_through_the_imputer():
    X = patients(60)[0].assign(seen=pd.date_range("2020-01-01", periods=60))
    X.loc[1003, "pulse"] = np.nan
    imputer = BoltzmannImputer(2, kinds={"visits": "ignore"}, **TOKEN)
    filled = clone(imputer).set_output(transform="pandas").fit_transform(X)
    pd.testing.assert_frame_equal(filled.drop(columns="pulse"), X.drop(columns="pulse"))
    assert filled["pulse"].notna().all()
    assert set(imputer.fit(X).units_.left_out) == {"seen", "visits"}


def test_every_container_gives_the_same_features():
    X = patients(60)[0]
    coder = BoltzmannTransformer(3, random_state=0, **TOKEN)
    expected = coder.fit_transform(X)
    for same in X.to_numpy(), X.convert_dtypes(), pa.Table.from_pandas(X, preserve_index=False):
        np.testing.assert_array_equal(coder.fit_transform(same), expected)
    masked = np.ma.masked_equal(X[["pulse", "visits"]].to_numpy(), 3)
    expected = coder.fit_transform(masked.filled(np.nan))
    np.testing.assert_array_equal(coder.fit_transform(masked), expected)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (BoltzmannImputer(family="dbn"), "family must be one of 'rbm', 'bm', 'dbm', not 'dbn'"),
        (BoltzmannTransformer(-1), "hidden must be at least 0"),
        (BoltzmannDensity(precision=0), "precision must be"),
        (BoltzmannRegressor(tuning_rate=-1), "tuning_rate must be"),
    ],
)
def test_a_bad_setting_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit([[0, 1], [1, 0]], [0, 1])

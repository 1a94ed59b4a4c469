"""A label or a count that the model lacks is unobserved, passed through and counted."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import harmonium as hm
from harmonium.sklearn import BoltzmannDensity, BoltzmannImputer, BoltzmannTransformer

NAN = np.nan
NEW = pd.DataFrame(
    {
        "plan": ["basic", "student", "plus", "family", "plus"],
        "renewed": [None, "no", None, "yes", "maybe"],
        "cars": [1, 0, 3, NAN, 2],
        "pets": [0, 1, 1, 0, 2],
    }
)
UNSEEN = NEW.isin({"plan": ["student"], "renewed": ["maybe"], "cars": [3], "pets": [2]})


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    cars = rng.integers(3, size=200)
    plan = np.array(["basic", "plus", "family"])[cars]
    renewed = np.where(cars > 0, "yes", "no")
    return pd.DataFrame({"plan": plan, "renewed": renewed, "cars": cars, "pets": cars % 2})


@pytest.fixture(scope="module")
def model(table):
    model = hm.RBM(hm.units_for(table), 3)
    hm.fit(model, table, steps=100, seed=0)
    return model


def warned(call, *args, **settings):
    with pytest.warns(hm.ReliabilityWarning, match="not seen in training") as caught:
        result = call(*args, **settings)
    assert len(caught) == 1
    return result, str(caught[0].message)


def test_impute_fills_the_gaps_and_passes_the_unseen_through(model):
    filled, message = warned(hm.impute, model, NEW, seed=0)
    assert not filled.isna().any(axis=None)
    assert ((filled == NEW) | NEW.isna()).all(axis=None)
    assert "4 cells" in message
    assert "1 in column 'plan' (such as 'student')" in message
    assert "1 in column 'cars' (such as 3)" in message


def test_probabilities_pass_the_unseen_through(model):
    filled, _ = warned(hm.impute, model, NEW.drop(3), output="probability", seed=0)
    assert 0 < filled["renewed"][0] < 1
    assert [filled["renewed"][4], filled["plan"][1]] == ["maybe", "student"]


def test_features_are_those_of_a_gap(model):
    (found,), _ = warned(hm.infer, model, NEW)
    np.testing.assert_array_equal(found, hm.infer(model, NEW.mask(UNSEEN))[0])


def test_a_likelihood_scores_the_other_rows(model):
    found, _ = warned(hm.log_likelihood, model, NEW)
    others = hm.log_likelihood(model, NEW.iloc[[0, 3]])
    assert (found.value, found.row_stderr) == (others.value, others.row_stderr)
    np.testing.assert_array_equal(found.per_row, np.insert(others.per_row, [1, 1, 2], NAN))
    assert (found.left_out, others.left_out) == (3, 0)
    assert "choice of 2 rows; 3 of 5 rows left out" in str(found)
    with pytest.raises(ValueError, match="none can be scored"):
        warned(hm.log_likelihood, model, NEW.iloc[[1]])


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("container", [np.array, torch.tensor, scipy.sparse.csr_array])
def test_counts_in_arrays(container, first):
    model = hm.RBM(hm.units_for(np.tile([[0, 1], [1, 2], [2, 0]], (4, 1)) + first), 2)
    X = np.array([[1, 7], [NAN, 2], [1, 1]])
    filled, message = warned(hm.impute, model, container(X), seed=0)
    np.testing.assert_array_equal(np.asarray(filled)[X == X], X[X == X])
    assert "column 2 (such as 7)" in message
    found, _ = warned(hm.log_likelihood, model, container(X))
    np.testing.assert_allclose(found.per_row, [NAN, -np.log(3), -np.log(9)], rtol=1e-6)


def test_what_stays_an_error(model, table):
    with pytest.raises(ValueError, match="'student' in row 1"):
        hm.sample(model, 2, given={"plan": "student"})
    with pytest.raises(ValueError, match="takes the codes 0 to 2"):
        hm.sample(model, 2, given={"cars": 3})
    for values in 2 * table["pets"] - 1, 255 * table["pets"]:
        with pytest.raises(ValueError, match="Bernoulli units take values from 0 to 1"):
            hm.infer(model, table.assign(pets=values))
    with pytest.raises(ValueError, match="'red' in row 1"):
        hm.impute(model, table.assign(plan="red", renewed="wide", cars=9))
    with pytest.raises(ValueError, match="takes the codes 0 to 2"):
        hm.fit(hm.RBM(hm.Categorical(1, 3), 2), [[0], [5]])


def test_held_out_rows_stop_nothing(model, table):
    warned(hm.fit, hm.RBM(hm.units_for(table), 2), table, valid=NEW, steps=10, seed=0)
    warned(hm.diagnose, model, table, valid=NEW, n=64, sweeps=10, seed=0)


def test_the_estimators(table):
    settings = {"hidden": 3, "steps": 20, "random_state": 0, "kinds": {"cars": "categorical"}}
    new = NEW.assign(renewed=NEW["renewed"].replace("maybe", "no"))
    density = BoltzmannDensity(**settings).fit(table)
    score, message = warned(density.score, new)
    assert score == pytest.approx(density.score(new.iloc[[0, 3]]))
    assert "leaves out the 3 rows" in message
    assert np.isnan(warned(density.score_samples, new.iloc[[1]])[0]).all()
    filled, _ = warned(BoltzmannImputer(**settings).fit(table).transform, new)
    assert ((filled == new) | (new.isna() & filled.notna())).all(axis=None)
    coder = BoltzmannTransformer(**settings).fit(table)
    gaps = new.mask(UNSEEN.assign(renewed=False))
    np.testing.assert_allclose(warned(coder.transform, new)[0], coder.transform(gaps))


def test_a_number_among_words_is_a_new_label(model):
    X = NEW.iloc[[0, 3]].assign(plan=["basic", 1])
    found, message = warned(hm.log_likelihood, model, X)
    assert found.left_out == 1
    assert "column 'plan' (such as 1)" in message


def test_a_column_of_numbers_for_words_is_not_read_in_silence(model):
    X = NEW.iloc[[0, 3]]
    with pytest.warns(hm.ReliabilityWarning, match="positions .* 'basic', 'family', 'plus'"):
        (found,) = hm.infer(model, X.assign(plan=[0, 1]))
    np.testing.assert_array_equal(found, hm.infer(model, X)[0])


@pytest.mark.parametrize("label", [int, str])
def test_a_model_without_names_follows_reordered_number_labels(label):
    model = hm.RBM.from_parameters(W=np.zeros((3, 1)), b=[-9.0, 0, 9], c=[0])
    X = pd.DataFrame([[0, 1, 1], [NAN, 0, NAN]])
    moved = X[[2, 0, 1]].rename(columns=label)
    assert hm.log_likelihood(model, moved).value == hm.log_likelihood(model, X).value
    assert hm.impute(model, moved, seed=0).to_numpy().tolist() == [[1, 0, 1], [1, 0, 0]]


def test_a_letter_is_its_answer_beside_other_answers():
    X = pd.DataFrame({"a": ["yes", "yes", "Y", "N", "N", "no", "unsure"] * 3})
    model = hm.RBM(units := hm.units_for(X), 0)
    assert units.schema.columns[0].labels == ("N", "unsure", "yes")
    assert model.encode(X[:7]).values(slice(None))[:, 0].tolist() == [2, 2, 2, 0, 0, 0, 1]

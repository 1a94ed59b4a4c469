"""Personal text stays out of models and samples, and true categories keep their rare members."""

import uuid

import numpy as np
import pandas as pd
import pytest

import harmonium as hm
from harmonium.sklearn import BoltzmannDensity

N = 400
FIRST = ["Anna", "Tariq", "José", "Wanjiru", "Peter", "Oksana", "Emily", "Thabo"]
LAST = ["Smith", "Brandvold", "Müller", "Achterberg", "Oyelaran", "Quist", "Tanaka"]


def word(i):
    return "".join(np.random.default_rng(i).choice([*"bcdfgklmnprstvz"], 7))


def column(make, kinds=100):
    return [make(i % kinds) for i in range(N)]


def tailed(make, kinds=120):
    """Return members of a category, of which many come once."""
    shares = 1 / np.arange(1, kinds + 1) ** 1.2
    return [make(i) for i in np.random.default_rng(0).choice(kinds, N, p=shares / shares.sum())]


def remarks(make, every=4):
    return ["all fine" if i % every else make(i) for i in range(N)]


def sentence(i, words=5):
    return " ".join(word(10 * i + j) for j in range(words))


def table(name, cells, dtype=None):
    return pd.DataFrame({"paid": np.arange(N) % 4 == 0, name: pd.Series(cells, dtype=dtype)})


PEOPLE = [
    lambda i: f"{word(i)}@example.org",
    lambda i: f"Anna Quist <{word(i)}@example.org>",
    lambda i: f"+44 20 7946 {i:04}",
    lambda i: f"+4915112{i:06}",
    lambda i: f"(202) 555-{i:04}",
    lambda i: f"202-555-{i:04}",
    lambda i: f"0770090{i:04}",
    lambda i: f"DE89 3704 0044 0532 {i:04} 00",
    lambda i: f"GB29NWBK6016133192{i:04}",
    lambda i: f"https://example.org/{word(i)}",
    lambda i: f"192.0.2.{i}",
    lambda i: f"2001:db8::{i:x}",
    lambda i: str(uuid.uuid5(uuid.NAMESPACE_OID, word(i))),
    lambda i: f"{FIRST[i % 8]} {LAST[i % 7]}",
    lambda i: f"{LAST[i % 7].upper()}, {FIRST[i % 8]}",
    lambda i: f"Dr. {word(i).title()}",
    lambda i: f"{i + 1} {word(i).title()} Road, Leeds",
    lambda i: f"{word(i).title()}straße {i + 1}",
    lambda i: f"CUST-{i:04}",
]


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize("kinds", [5, 100])
@pytest.mark.parametrize("make", PEOPLE, ids=lambda make: make(1))
def test_cells_that_name_people_are_left_out(make, kinds, dtype):
    units = hm.units_for(table("x", column(make, kinds), dtype))
    assert units.left_out["x"].startswith("an identifier")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, column(word)) for name in ["name", "Customer", "createdBy", "billing_address"]),
        *((name, column(word, 4)) for name in ["surname", "First Name", "username"]),
        ("x", column(lambda i: f"KX{7919 * i:07}")),
        ("phone", column(lambda i: 2025550100 + 7 * i, 8)),
        ("account_number", column(lambda i: 40000 + 37 * i)),
    ],
)
def test_names_and_codes_are_left_out(name, cells):
    assert hm.units_for(table(name, cells)).left_out[name].startswith("an identifier")


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", tailed(lambda i: word(i).title())),
        ("x", tailed(lambda i: sentence(i, 1 + i % 4))),
        ("x", tailed(lambda i: sentence(i, 4).title())),
        ("x", tailed(lambda i: f"E{i % 90 + 10}.{i % 7}")),
        ("x", tailed(lambda i: f"{500 * i}-{500 * i + 499}", 8)),
        ("x", tailed(lambda i: f"3.4.{i}.1", 10)),
        ("x", ["Agree", "Disagree"] * 199 + ["Neither agree nor disagree", "I prefer not to say"]),
        ("x", ["Austin", "Charlotte", "San Jose", "New York", "Jackson"] * 79 + [*"ABCDE"]),
        ("product_name", tailed(lambda i: sentence(i, 5))),
        ("sku", tailed(lambda i: f"AB{10000 + i}")),
        ("city", remarks(lambda i: word(i).title())),
        ("contact", ["cellular", "telephone", "unknown", "e-mail"] * 100),
        ("x", ["Front Wheel Drive", "4 Wheel Drive"] * 200),
        ("customer", ["new", "returning"] * 200),
        ("email", ["yes", "no"] * 200),
    ],
)
def test_categories_keep_their_rare_members(name, cells, dtype):
    assert {*hm.units_for(table(name, cells, dtype)).schema.columns[1].labels} == {*cells}


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", remarks(sentence)),
        ("x", remarks(word)),
        ("x", remarks(lambda i: sentence(i // 16))),
        ("x", remarks(sentence, every=150)),
        ("x", remarks(lambda i: sentence(i, 9), every=N)),
        ("notes", remarks(lambda i: sentence(i, 2).title(), every=N)),
    ],
)
def test_rare_free_text_is_pooled(name, cells, dtype):
    units = hm.units_for(table(name, cells, dtype))
    assert units.schema.columns[1].labels == ("all fine", "(other)")
    assert "pooled as '(other)'" in str(units)


def test_an_address_among_categories_is_pooled_however_common():
    cells = ["shop", "web", "fair", "ask ann@example.org"] * 100
    labels = hm.units_for(table("x", cells)).schema.columns[1].labels
    assert labels == ("fair", "shop", "web", "(other)")


X = table("x", remarks(sentence)).assign(who=column(PEOPLE[0]))


def assert_private(path):
    stored = path.read_bytes()
    assert b"all fine" in stored
    assert not [x for x in {*X["x"], *X["who"]} - {"all fine"} if x.encode() in stored]


def test_a_model_neither_stores_nor_draws_them(tmp_path):
    model = hm.RBM(hm.units_for(X), 2)
    hm.fit(model, X, steps=600, seed=0, checkpoint=tmp_path / "checkpoint")
    hm.save(model, tmp_path / "model")
    hm.save(hm.fine_tune(model, X, X["paid"], epochs=1, seed=0), tmp_path / "network")
    hm.save(BoltzmannDensity(2, steps=5).fit(X).model_, tmp_path / "density")
    for path in tmp_path.iterdir():
        assert_private(path)
    model = hm.load(tmp_path / "model")
    shares = hm.sample(model, 2000, seed=0)["x"].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"all fine": 0.75, "(other)": 0.25}, abs=0.05)
    new = pd.DataFrame({"paid": True, "x": ["never said before", "(other)", None]})
    first, second, _ = hm.log_likelihood(model, new).per_row
    assert first == second
    for rows in new, new.drop(1), new.astype({"x": "category"}):
        assert [*hm.impute(model, rows, seed=0)["x"][[0, 2]]] == ["never said before", "(other)"]


def test_kinds_overrule():
    units = hm.units_for(X, kinds={"x": "categorical", "who": "categorical"})
    assert [{*c.labels} for c in units.schema.columns[1:]] == [{*X["x"]}, {*X["who"]}]


def test_units_made_by_hand(tmp_path):
    for name in "x", "who":
        with pytest.raises(ValueError, match=f"'{name}' of X seems to be personal"):
            hm.fit(hm.RBM(hm.Categorical(1, X[name].nunique()), 2), X[[name]], steps=1)
    hm.fit(hm.RBM(2, 2), X[["paid", "x"]], steps=1, checkpoint=tmp_path / "model")
    assert_private(tmp_path / "model")

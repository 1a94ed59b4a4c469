"""Empty rows, stray cells and unknown letters neither shift a table nor stop it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import harmonium as hm
from harmonium._io.reading import read_column
from tests.oracles.mixed import built, oracle_of, random_parameters

PETS = pd.DataFrame({"pet": ["cat", "dog"] * 30, "kg": np.arange(60.0) / 2, "old": [0, 0, 1] * 20})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("blank", [[0], [5], [5, 6], [11]])
@pytest.mark.parametrize("values", [["a", "b"] * 6, [1.5, 2.0] * 6])
def test_a_blank_in_a_file_of_labels_is_a_missing_label(values, blank):
    y = pd.Series(values, name="y").mask(np.isin(range(12), blank))
    y.to_csv("y.csv", index=False)
    assert read_column("y.csv", 12).dropna().to_dict() == y.dropna().to_dict()


def test_a_name_that_could_make_up_for_a_lost_label_is_pointed_out():
    Path("y.csv").write_text("y\n" + "a\nb\n" * 5 + "a\n\n")
    with pytest.warns(UserWarning, match="'y' comes once"):
        read_column("y.csv", 12)


@pytest.mark.parametrize(
    ("name", "row"), [("x.csv", 0), ("x.csv", 2), ("x.csv", 5), ("x.xlsx", 0), ("x.xlsx", 2)]
)
def test_no_empty_row_is_skipped_in_silence_for_a_model(name, row):
    X, model = PETS[:6].mask(pd.Series(np.arange(6) == row), axis=0), hm.BM(hm.units_for(PETS))
    (X.to_csv if name == "x.csv" else X.to_excel)(name, index=False)
    with pytest.warns(UserWarning, match=f"nothing in them, the first at line {row + 2},"):
        assert len(hm.read_table(name, model=model)) == 5
    hm.write_table(X, name)
    assert hm.read_table(name, model=model).kg.isna().equals(X.kg.isna())


@pytest.mark.parametrize(("column", "cell"), [("kg", "pending"), ("old", 11), ("old", -1)])
def test_a_stray_cell_is_unobserved_and_passes_through(column, cell):
    hm.fit(model := hm.BM(hm.units_for(PETS)), PETS, steps=2, backend="torch")
    X = PETS.astype({"kg": object})
    X.loc[3, column], X.loc[7, "pet"] = cell, None
    with pytest.warns(hm.ReliabilityWarning, match=f"1 in column '{column}' .such as {cell!r}"):
        filled = hm.impute(model, X, sweeps=2, backend="torch")
    assert filled.loc[7, "pet"] in {"cat", "dog"}
    assert filled.drop(7).equals(X.drop(7))
    with pytest.warns(hm.ReliabilityWarning):
        found = hm.log_likelihood(model, X)
    assert found.value == pytest.approx(hm.log_likelihood(model, X.drop(3)).value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.a2m", ">one/3-9 é\r\ncgAC\r\n?fT\r\n>two\r\n..AC?.T\r\n"),
        ("x.a3m", "#4\t1\n>ss_pred\nCCHH\n>one\ncgAC?fT\n; a remark\n>one\nAC?T"),
        ("x.fasta", "\ufeff>one\nAC?T\n\n>two\nAC?T\n"),
        ("x.sto", "# STOCKHOLM 1.0\n#=GF ID x\none AcC\ntwo A.C\n\none ?T\ntwo ?T\n//\n"),
    ],
)
def test_imputing_an_alignment_changes_the_unknown_letters_alone(name, text):
    Path("seen.fasta").write_text(">a\nACGT\n")
    units = hm.units_for(hm.read_alignment("seen.fasta", "dna"))
    model = hm.BM.from_parameters(b=np.tile([0, 0, 0, 9.0, 0], 4), visible=units)
    Path(name).write_bytes(text.replace("?", "N").encode())
    assert hm.impute_file(model, name, f"out{name}", sweeps=2, backend="torch") == 2
    assert Path(f"out{name}").read_bytes() == text.replace("?", "G").encode()


@pytest.mark.parametrize(("unknown", "error"), [(2, 1e-9), (5, 0.25)])
def test_mutations_sum_out_the_unknown_sites(unknown, error):
    parameters = random_parameters("bm-RW", [hm.Categorical(7, 4), 1], scale=0.3)
    row = np.r_[[np.nan] * unknown, [1.0] * (7 - unknown)]
    changes = hm.mutations(built("bm", parameters), row).to_numpy()
    sums = [oracle_of(parameters).given(np.r_[row[:-1], k]).log_sum for k in range(4)]
    assert_allclose(changes[-1], sums[1] - np.array(sums), atol=error)
    assert np.isnan(changes[:unknown]).all()


def test_a_sequence_past_the_limit_of_columns_is_refused(monkeypatch):
    monkeypatch.setattr("harmonium._io.limits.MOST_COLUMNS", 3)
    Path("x.fasta").write_text(">a\nACGT\n")
    with pytest.raises(ValueError, match="4 columns, and the limit is 3"):
        hm.read_alignment("x.fasta")


def repeated(cells):
    return np.resize(np.array(cells, object), 400)


FIRST, LAST = ["Priya", "Chinedu", "Thabo", "Tanvi", "Kofi"], ["Iyer", "Okafor", "Moyo", "Kale"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("col3", [f"{first} {last}" for first in FIRST for last in LAST]),
        ("col3", [f"{x} {y}" for x in ("Анна", "Олег") for y in ("Петрова", "Ильин", "Шевчук")]),
        ("col3", [x + y for x in "王李张" for y in ("伟", "秀英", "芳")]),
        ("col3", [f"{a}{b.lower()}{len(a * 7)}".lower() for a in FIRST for b in LAST]),
        ("col3", [f"CORP\\{x}" for x in FIRST]),
        ("col3", [447_700_900_000 + 37 * i for i in range(40)]),
        ("sold_to", [f"K{i}" for i in range(100, 140)]),
    ],
)
def test_people_and_accounts_are_left_out(name, cells):
    X = pd.DataFrame({name: repeated(cells), "pet": repeated(["cat", "dog"])}).infer_objects()
    assert "identifier" in hm.units_for(X).left_out[name]


@pytest.mark.parametrize("usual", [None, "none"])
def test_notes_that_come_twice_are_not_stored(usual):
    notes = [f"ring about order {i}" for i in range(50)] * 2
    X = pd.DataFrame({"col3": notes + [usual] * 400, "pet": ["cat", "dog"] * 250})
    hm.save(hm.BM(hm.units_for(X)), "model")
    assert b"ring about" not in Path("model").read_bytes()

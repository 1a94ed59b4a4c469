"""The library's calls for files, which the commands are made of."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch.distributed as dist

import harmonium as hm
from harmonium._cli.summary import training_facts
from tests.support.commands import run
from tests.support.group import Group

DRAW = "--sweeps 3 --seed 0 --backend torch"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_summary_of_training_mentions_rollbacks():
    assert "Rolled back" not in training_facts(hm.History([9], [1.0]), False)
    first = hm.History([9], [1.0], rollbacks=[300])
    history = hm.History([9], [1.0], stages=[first], rollbacks=[1200])
    assert "steps 300 and 1,200," in training_facts(history, True)["Rolled back"]


@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
def test_impute_fills_numbered_columns_that_are_in_another_order(name):
    hm.save(hm.BM.from_parameters(b=[30.0, -30.0, -30.0]), "m")
    Path("gaps.csv").write_text("2,0,1\nNA,0,1\n1,NA,1\n1,0,NA\n")
    run(f"impute m gaps.csv -o {name} --header {DRAW}")
    filled = (pd.read_csv if name == "f.csv" else pd.read_parquet)(name)
    assert filled.to_dict("list") == {"2": [0, 1, 1], "0": [0, 1, 0], "1": [1, 1, 0]}


def test_impute_heads_a_table_of_an_alignment_as_sample_does():
    Path("f.fasta").write_text(">a/24-26\nAC-U\n>b\nANGU\n>c\nUCGA\n")
    run("train f.fasta -o m --model bm --steps 2 --backend torch")
    run(f"impute m f.fasta -o f.csv {DRAW}")
    run(f"sample m -n 2 -o s.csv {DRAW}")
    filled = pd.read_csv("f.csv", index_col=0)
    assert [*filled] == [*pd.read_csv("s.csv")] == ["A24", "C25", "col3", "U26"]
    assert filled.loc["c"].tolist() == [*"UCGA"]
    assert hm.load("m").sites.numbers == [24, 25, None, 26]


def test_held_out_rows_count_by_their_weights():
    heavy = np.arange(400) % 2
    pd.DataFrame({"heavy": heavy, "w": 1 + 8 * heavy}).to_csv("w.csv", index=False)
    data = hm.Dataset("w.csv", weights="w", holdout=0.5)
    assert (data.weights == 1 + 8 * data.X["heavy"]).all()
    held = 200 - data.X["heavy"].sum()
    assert data.valid["heavy"].mean() == pytest.approx(9 * held / (8 * held + 200), abs=0.03)


def test_held_out_sequences_share_their_weight():
    rare = ["".join(row) for row in np.random.default_rng(0).choice([*"ACGU"], (40, 30))]
    Path("f.fasta").write_text(
        "".join(f">s{i}\n{x}\n" for i, x in enumerate(["A" * 30] * 60 + rare))
    )
    valid = hm.Dataset("f.fasta", holdout=0.5).valid
    assert 0 < (valid == "A").all(axis=1).sum() <= 4  # of 50 rows, of which about 30 were alike


def test_a_model_gives_its_labels_and_its_units():
    X = pd.DataFrame({"pet": ["cat", "dog", "eel"] * 4, "kg": np.arange(12) / 7})
    model = hm.RBM(hm.units_for(X), 2)
    assert (model.labels, model.sites) == ((("cat", "dog", "eel"), None), None)
    other = hm.DBM(model.visible_units, [2, 2])
    assert (other.columns, other.labels) == (model.columns, model.labels)
    assert model.labelled(np.array([[2, 0.5]])).to_dict("list") == {"pet": ["eel"], "kg": [0.5]}


def test_messages_are_in_the_words_of_python():
    Path("X.csv").write_text("a,b\n0,1\n1,0\n")
    with pytest.raises(ValueError, match=r"no column 'c'\. Give weights one of 'a', 'b'"):
        hm.Dataset("X.csv", weights="c")
    with pytest.raises(ValueError, match=r"^identity is for an alignment"):
        hm.Dataset("X.csv", identity=0.9)


def in_a_group(folder):
    os.chdir(folder)
    rank, data = dist.get_rank(), hm.Dataset("X.npy", shared=True)
    hm.fit(model := hm.RBM(data.units, 2), data.X, steps=2, seed=0, backend="torch")
    hm.save(model, f"model{rank}")
    hm.write_table([[0, 1]], f"table{rank}.csv")
    return len(data.X.table), len(hm.Dataset("X.npy").X)


def test_in_a_users_group_rows_are_shared_on_request_and_any_rank_writes(tmp_path):
    np.save("X.npy", hm.parity(4))
    with Group(2) as group:
        assert group.run(in_a_group, tmp_path) == [(4, 8), (4, 8)]
    assert {path.name for path in tmp_path.iterdir()} == {
        "X.npy",
        "model0",
        "model1",
        "table0.csv",
        "table1.csv",
    }

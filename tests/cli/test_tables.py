"""From a user's file to samples in the same form: mixed tables, alignments and Ising models."""

import datetime
import json
import lzma
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import harmonium as hm
from harmonium._verbs import dataset
from tests.support.commands import attempt, run

QUICK = "--hidden 3 --steps 2 --seed 0 --backend torch"
DRAW = "--sweeps 3 --seed 0 --backend torch"
MODELLED = ["party", "smokes", "ward", "pulse", "kg"]


def people(n=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"{i // 2:03d}" for i in range(n)]})
    X["seen"] = pd.date_range("2024-01-05", periods=n).strftime("%Y-%m-%d")
    X["party"] = rng.choice(["democrat", "republican"], n)
    X["smokes"] = np.where(X["party"] == "democrat", "yes", "no")
    X["ward"] = rng.choice(["north", "=south", ">=3, east"], n)
    X["pulse"] = rng.integers(50, 110, n)
    X["kg"] = rng.normal(70, 9, n).round(1)
    X["note"] = [f"said the usual thing {i} times" for i in range(n)]
    return X


def same(first, second):
    pairs = zip(first.parameters(), second.parameters(), strict=True)
    return first.schema == second.schema and all(np.array_equal(*pair) for pair in pairs)


def fitted(X, valid=None, units=None, **settings):
    model = hm.RBM(units or hm.units_for(X), 3)
    hm.fit(model, X, valid=valid, steps=2, seed=0, backend="torch", **settings)
    return model


@pytest.fixture(scope="module")
def model():
    return fitted(people())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    people().to_csv("people.csv", index=False)
    hm.save(model, "m")


def test_train_and_info_show_the_kinds():
    shown = run(f"train people.csv -o new {QUICK}").out
    for text in shown, run("info new").out:
        assert "party   binary: 'democrat', 'republican'\n" in text
        assert "pulse   real: whole numbers\n" in text
    assert "id      left out (an identifier" in shown
    assert "seen    left out (a date" in shown
    assert "note    left out (free text)" in shown
    facts = json.loads(run("info new --json --parameters p.npz").out)
    assert facts["columns"] == MODELLED
    assert facts["kinds"][1] == {"kind": "binary", "labels": ["no", "yes"]}


def test_every_way_of_saving_gives_the_librarys_model(model):
    X = people()
    X.to_parquet("X.parquet")
    X.to_csv("X.tsv.xz", sep="\t")
    X.assign(ward=X["ward"].str.replace("=s", "'=s")).to_csv("X.csv.zip", index=False)
    X.loc[:3, "smokes"] = [f" {x.upper()} " for x in X["smokes"][:4]]
    text = X.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("X.csv").write_bytes(f"\ufeffSurvey of 2024\r\n\r\n{text}\r\n;;;;;;;\r\n".encode())
    for name in "people.csv", "X.parquet", "X.tsv.xz", "X.csv.zip", "X.csv":
        assert not run(f"train {name} -o new {QUICK}").err
        assert same(hm.load("new"), model), name


def test_kinds_can_be_overridden():
    flags = "--kind Pulse=categorical --kind smokes=spin --kind kg=ignore --ignore ward"
    flags += " --model dbm --hidden 3,2 --hidden-kind spin,categorical:3"
    run(f"train people.csv -o new {QUICK} {flags}")
    new = hm.load("new")
    assert new.columns == ("party", "smokes", "pulse")
    states = people()["pulse"].nunique()
    assert new.layers[0].blocks == (hm.Bernoulli(1), hm.Spin(1), hm.Categorical(1, states))
    assert new.layers[1:] == (hm.Spin(3), hm.Categorical(2, 3))
    np.save("X.npy", hm.bars_and_stripes(2))
    run(f"train X.npy -o new --kind real --kind 1=ignore {QUICK}")
    assert hm.load("new").layers[0] == hm.Gaussian(3)
    assert json.loads(run("evaluate new X.npy --json").out)["rows"] == 6


@pytest.mark.parametrize("long", [1, 1000])
def test_rows_are_held_out_by_group(monkeypatch, long):
    monkeypatch.setattr(dataset, "_LONG", long)
    X, calls, fit = people().assign(w=np.arange(60)), [], hm.fit
    X.to_csv("w.csv", index=False)
    monkeypatch.setitem(vars(hm), "fit", lambda *a, **k: calls.append((a[1], k)) or fit(*a, **k))
    out = run(f"train w.csv -o new --holdout 0.2 --group id --weights w {QUICK}").out
    ((train, settings),) = calls
    assert "12 rows" in out
    assert list(train) == MODELLED
    kept = settings["sample_weight"]
    held = np.setdiff1d(X["w"], kept)
    assert train.to_dict("list") == X.loc[kept, MODELLED].to_dict("list")
    # Each held-out row comes as often as its weight is worth, to within one.
    rows = settings["valid"].merge(X, how="left")["w"]
    assert (len(rows), {*rows} <= {*held}) == (12, True)
    times = [(rows == w).sum() for w in held]
    np.testing.assert_allclose(times, 12 * held / held.sum(), atol=1)
    assert set(X["id"][kept]).isdisjoint(X["id"][held])
    assert "no effect" in run(f"train w.csv -o new --group seen {QUICK}").err


@pytest.mark.parametrize("name", ["s.csv", "s.xlsx", "s.parquet"])
def test_samples_have_the_users_headers_labels_and_whole_numbers(model, name):
    given = "--given Party=DEMOCRAT --given 'ward=>=3, east' --given kg=70,5"
    run(f"sample m -n 9 -o {name} {given} {DRAW}")
    read = {"s.csv": pd.read_csv, "s.xlsx": pd.read_excel, "s.parquet": pd.read_parquet}[name]
    cells = {"party": "democrat", "ward": ">=3, east", "kg": 70.5}
    expected = hm.sample(model, 9, given=cells, sweeps=3, seed=0, backend="torch")
    pd.testing.assert_frame_equal(read(name), expected)
    assert expected["pulse"].dtype.kind == "i"
    score = json.loads(run(f"evaluate m {name} --json").out)["log_likelihood"]
    assert score == pytest.approx(hm.log_likelihood(model, expected).value)


def test_a_given_file_needs_only_the_clamped_columns():
    Path("g.csv").write_text("ward\nnorth\n'=south\n")
    run(f"sample m --given g.csv -o s.csv --every 1 {DRAW}")
    drawn = pd.read_csv("s.csv")
    assert drawn["ward"].tolist() == ["north", "'=south"] * 3
    assert set(drawn["smokes"]) <= {"yes", "no"}
    Path("g.csv").write_text("ward,mass\nnorth,70\n")
    assert "no columns 'mass'" in run(f"sample m --given g.csv -o s.csv {DRAW}").err


def test_a_table_without_a_header_gives_samples_without_one():
    people()[MODELLED].to_csv("bare.csv", header=False, index=False)
    run(f"train bare.csv -o new {QUICK}")
    run(f"sample new -n 4 --given 0=republican -o s.csv {DRAW}")
    assert [line[:11] for line in Path("s.csv").read_text().splitlines()] == ["republican,"] * 4
    assert run("evaluate m bare.csv").out == run("evaluate m people.csv").out


def test_impute_leaves_observed_text_as_it_was_typed():
    lines = ["KG;id;Smokes;party;ward;pulse;cost", "70,50;007; YES;democrat;north;060; -1 000,10"]
    Path("gaps.csv").write_text("\n".join([*lines, "?;008;NA;democrat;north;;NA\n"]))
    assert "3 cells" in run(f"impute m gaps.csv -o f.csv {DRAW}").out
    *first, last = Path("f.csv").read_text().splitlines()
    kg, name, smokes, party, ward, pulse, cost = last.split(";")
    assert (first, name, party, ward, cost) == (lines, "008", "democrat", "north", "NA")
    assert 40 < float(kg.replace(",", ".")) < 100
    assert "," in kg
    assert smokes in (" YES", "no")
    assert 50 < int(pulse) < 110
    run(f"impute m gaps.csv -o f.parquet {DRAW}")
    assert pd.read_parquet("f.parquet").iloc[0, :2].tolist() == [70.5, "007"]


def test_impute_keeps_the_types_of_a_sheet_and_of_parquet():
    X = people()[2:6].assign(seen=datetime.datetime(2024, 1, 5), ward="north", n=[1, 2, 3, 2**40])
    X["pulse"] = pd.array([60, None, 70, 80])
    X["party"] = pd.Categorical(["democrat", None, "republican", "democrat"])
    X.to_excel("gaps.xlsx", index=False)
    X.to_parquet("gaps.parquet")
    run(f"impute m gaps.parquet -o f.parquet {DRAW}")
    filled = pd.read_parquet("f.parquet")
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.drop(index=3), X.drop(index=3), check_index_type=False)
    run(f"impute m gaps.xlsx -o f.xlsx {DRAW}")
    before, after = (list(openpyxl.load_workbook(x).active.values) for x in ("gaps.xlsx", "f.xlsx"))
    assert before[:2] + before[3:] == after[:2] + after[3:]
    assert after[2] == tuple(filled.loc[3])


def test_whole_numbers_in_text_stay_whole_in_parquet():
    X = people()[:4].assign(pulse=pd.array([60, None, 70, 80]))
    X.to_csv("gaps.csv", index=False)
    run(f"impute m gaps.csv -o f.parquet {DRAW}")
    filled = pd.read_parquet("f.parquet")
    assert (filled["pulse"].dtype.kind, filled["kg"].tolist()) == ("i", X["kg"].tolist())


def test_impute_fills_a_sparse_matrix():
    hm.save(hm.BM.from_parameters(R=[[0, 24], [0, 0]], b=[-12, -12]), "twins")
    sparse.save_npz("X.npz", sparse.csr_array([[1, np.nan], [np.nan, 0]]))
    run(f"impute twins X.npz -o f.sparse.npz {DRAW}")
    assert sparse.load_npz("f.sparse.npz").toarray().tolist() == [[1, 1], [0, 0]]


def test_the_other_commands_take_mixed_tables(model):
    X = people()
    X.loc[3, "kg"] = X.loc[4, "ward"] = None
    X[X.columns[::-1]].to_csv("gaps.csv", index=False)
    run("transform m gaps.csv -o h.csv")
    np.testing.assert_allclose(pd.read_csv("h.csv"), hm.infer(model, X)[0], atol=1e-6)
    run("statistics m people.csv -o s.npz")
    with np.load("s.npz") as found:
        np.testing.assert_allclose(found["means_0"][-2:], people()[["pulse", "kg"]].mean())
    assert "findings" in json.loads(run(f"diagnose m gaps.csv -n 50 --json {DRAW}").out)


def test_a_classifier_of_a_mixed_table_merges_the_spellings_of_its_labels():
    X = people()
    X["risk"] = X["smokes"].map({"yes": "High", "no": "Low"})
    X.loc[:5, "risk"] = [*X["risk"][:5].str.lower(), "?"]
    X.to_csv("l.csv", index=False)
    run("finetune m l.csv --labels Risk -o n --epochs 40 --learning-rate 0.1 --dropout 0 --seed 0")
    assert "0.00% wrong, on 59 rows" in run("predict n l.csv --labels risk -o p.csv").out
    assert pd.read_csv("p.csv")["prediction"].tolist()[6:] == X["risk"].tolist()[6:]


FAMILY = ">a one\nACGUAC\n>b\nACGUAC\n>c\nACGUAG\n>d\nUUN-CA\n"


@pytest.mark.parametrize(
    ("flags", "weights"),
    [("", [1, 1, 1, 3]), ("--identity 0.9", [1, 1, 2, 2]), ("--no-sequence-weights", None)],
)
def test_an_alignment_is_weighted_by_identity(flags, weights):
    Path("family.fasta").write_text(FAMILY)
    run(f"train family.fasta -o new {QUICK} {flags}")
    assert same(hm.load("new"), fitted(hm.read_alignment("family.fasta"), sample_weight=weights))
    Path("family.txt").write_bytes(lzma.compress(FAMILY.encode()))
    run(f"train family.txt -o other {QUICK} {flags}")
    assert same(hm.load("other"), hm.load("new"))


def test_diagnose_weights_an_alignment_as_train_does(monkeypatch):
    Path("family.fasta").write_text(FAMILY)
    hm.save(fitted(hm.read_alignment("family.fasta")), "potts")
    calls, diagnose = [], hm.diagnose
    monkeypatch.setitem(vars(hm), "diagnose", lambda *a, **k: calls.append(k) or diagnose(*a, **k))
    run(f"diagnose potts family.fasta -n 50 {DRAW}")
    np.testing.assert_allclose(calls[0]["sample_weight"], [1 / 3, 1 / 3, 1 / 3, 1])


def test_an_alignment_gives_a_potts_model_and_sequences():
    Path("family.a3m").write_text(FAMILY)
    run("train family.a3m -o potts --model bm --alphabet dna --steps 2 --backend torch")
    assert hm.load("potts").layers == (hm.Categorical(6, 5),)
    run(f"sample potts -n 3 --given 2=T -o new.fasta {DRAW}")
    new = hm.read_alignment("new.fasta", "dna")
    assert new["2"].to_dict() == {f"sample_{i}": "T" for i in (1, 2, 3)}
    run(f"impute potts family.a3m -o f.fasta {DRAW}")
    filled = Path("f.fasta").read_text()
    assert filled[-5] in "-ACGT"
    assert filled[:-5] + "N" + filled[-4:] == FAMILY.replace("U", "T")
    run("evaluate potts new.fasta --per-row rows.csv")
    assert pd.read_csv("rows.csv", index_col=0).index.tolist() == new.index.tolist()
    Path("long.fasta").write_text(">a\nACGTACG\n")
    assert "7 sites, but the model has 6" in attempt("evaluate potts long.fasta").err


H, J = np.array([0.5, 0, -1.234]), np.array([[0, 1, 2], [1, 0, 0], [2, 0, 0.0]])


@pytest.mark.parametrize(
    ("text", "flags", "names"),
    [
        ("0,1,2\n0,0,0\n0,0,0\n", "--fields h.txt", None),
        (",a,b,c\nc,2,,\na,,1,2\nb,1,,\n", "--fields h.txt", ("a", "b", "c")),
        ("0 1 1\n2 0 2\n0 0 0.5\n2 2 -1.234\n1 0 1\n", "--edges", None),
        ("J,i,j\n2,1,10\n1,1,2\n0.5,1,1\n-1.234,10,10\n", "--edges", ("1", "2", "10")),
    ],
)
def test_an_ising_model_goes_in_and_out(text, flags, names):
    Path("J.txt").write_text(text)
    np.savetxt("h.txt", H)
    assert "2 couplings" in run(f"ising import J.txt -o spins {flags}").out
    for layout in "--fields h2.csv", "--edges":
        model = hm.load("spins")
        np.testing.assert_equal(model.to_ising(), (H, J))
        assert model.columns == names
        run(f"ising export spins -o J2.csv {layout}")
        assert not run(f"ising import J2.csv -o spins {layout}").err
    np.testing.assert_equal(hm.load("spins").to_ising(), (H, J))


def test_one_field_serves_for_all_spins():
    np.save("J.npy", J)
    run("ising import J.npy --fields -0.5 -o spins")
    assert hm.load("spins").to_ising()[0].tolist() == [-0.5] * 3


HEAD = "party,smokes,ward,pulse,kg\n"
BAD_FILES = {
    "label.csv": HEAD + "democrat,no,north,60,70\ngreen,no,north,60,70\n",
    "lacks.csv": "party,smokes,ward,pulse,mass\ndemocrat,no,north,60,70\n",
    "twice.csv": "kg," + HEAD + "70,democrat,no,north,60,70\n",
    "ragged.csv": HEAD + "democrat,no,north,60\n" + "democrat,no,north,60,70\n" * 3,
    "dirty.csv": "a;kg\n" + "".join(f"{i % 2};7{i},5\n" for i in range(30)) + "1;ca. 80\n",
    "late.csv": "kg\n" + "".join(f"7{i}.5\n" for i in range(30)) + "inf\n",
    "many.csv": "town\n" + "".join(f"t{i % 1001}\n" for i in range(3003)),
    "ragged.fasta": ">a\nACDE\n>b\nACD\n>c\nACDE\n",
    "calls.txt": "##fileformat=VCFv4.2\n#CHROM\tPOS\n1\t5\n",
    "marks.csv": "a;b\n0;1\n1,234;1\n",
    "J.csv": "0,1\n2,0\n",
    "edges.csv": "1,2,0.5\n2,1,0.7\n",
}


@pytest.mark.parametrize(
    ("line", "messages"),
    [
        ("transform m lacks.csv -o h.csv", ["lacks.csv lacks the model's columns 'kg'", "rename"]),
        ("evaluate m twice.csv", ["twice.csv: 2 columns are named 'kg'"]),
        ("train ragged.csv -o n", ["ragged.csv: line 2", "Write NA"]),
        ("train dirty.csv -o n", ["'kg' of dirty.csv", "'ca. 80' in row 31", "--kind COLUMN="]),
        ("train late.csv -o n --holdout 0.5", ["late.csv has an infinite value in row 31"]),
        ("train many.csv -o n", ["'town' of many.csv has 1,001", "1,000", "--kind COLUMN=ignore"]),
        ("train marks.csv -o n", ["Give --decimal point or --decimal comma"]),
        ("train calls.txt -o n", ["calls.txt: this is a VCF file, which is not read"]),
        ("train ragged.fasta -o n", ["ragged.fasta: sequence 2, 'b'"]),
        ("train people.csv -o n --kind ward=binary", ["'ward' of people.csv has 3", "--kind"]),
        ("train people.csv -o n --kind ward=nominal", ["The kinds are binary, spin"]),
        ("train people.csv -o n --kind wart=real", ["no column 'wart'", "'ward'"]),
        ("train people.csv -o n --hidden-kind potts", ["categorical:STATES"]),
        ("train people.csv -o n --model bm --hidden-kind spin", ["needs new hidden units"]),
        ("train people.csv -o n --holdout 20", ["--holdout must be below 1"]),
        ("train people.csv -o n --holdout 0.1 --valid people.csv", ["--holdout is for"]),
        ("train people.csv -o n --identity 0.9", ["--identity is for an alignment"]),
        ("train people.csv -o n --from m --ignore kg", ["'kg' is one of the model's columns"]),
        ("sample m -o s.csv --given party=green", ["'democrat', 'republican'"]),
        ("sample m -o s.csv --given parti=democrat", ["no column 'parti'", "'party'"]),
        ("sample m -o s.csv --given kg=heavy", ["'kg' of --given has 'heavy'"]),
        ("sample m -o s.csv --given kg=1,234", ["decimals or thousands"]),
        ("sample m -o s.csv --given kg=", ["gives no value"]),
        ("sample m -o s.csv --given kg=1 --given KG=2", ["names 'kg' twice"]),
        ("sample m -o s.fasta", ["not single letters"]),
        ("sample m -o s.xlsx -n 2000000", ["a sheet holds"]),
        ("transform m people.csv -o h.fasta", ["End it in .csv"]),
        ("ising import J.csv -o n", ["J.csv must be symmetric or triangular"]),
        ("ising import edges.csv -o n", ["give --edges"]),
        ("ising import edges.csv -o n --edges", ["gives 1, 2 one value in row 1 and another"]),
        ("ising export m -o new.csv --edges", ["Only a model of Bernoulli units and spins"]),
    ],
)
def test_bad_input_names_the_file_the_place_and_the_remedy(line, messages):
    for name in BAD_FILES.keys() & line.split():
        Path(name).write_text(BAD_FILES[name])
    before = set(Path().iterdir())
    code, _, err = attempt(line)
    assert (code, err.count("\n")) == (1, 1)
    assert [message for message in messages if message not in err] == []
    assert "hm." not in err
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    "line",
    [
        "evaluate m label.csv",
        "train people.csv --valid label.csv -o n --steps 10",
        "impute m label.csv -o f.csv",
        "transform m label.csv -o h.csv",
    ],
)
def test_an_unseen_label_is_one_warning(line):
    Path("label.csv").write_text(BAD_FILES["label.csv"])
    code, _, err = attempt(line)
    assert (code, err.count("Warning:")) == (0, 1)
    assert "label.csv has 1 cell" in err
    assert "column 'party' (such as 'green')" in err


def test_scores_leave_out_a_row_with_an_unseen_label():
    Path("label.csv").write_text(BAD_FILES["label.csv"])
    Path("known.csv").write_text(BAD_FILES["label.csv"].rsplit("green")[0])
    files = "label.csv", "known.csv"
    new, known = (json.loads(attempt(f"evaluate m {x} --json").out) for x in files)
    assert new == known | {"left_out": 1}
    train = "train people.csv -o n --steps 10 --seed 0 --valid"
    new, known = (
        [line for line in attempt(f"{train} {x}").out.splitlines() if "nats" in line] for x in files
    )
    assert new == known != []
    assert attempt("report m people.csv --valid label.csv -o r.html -n 64 --sweeps 10").code == 0

"""Sites are called by the target's residue numbers, in every output."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import harmonium as hm
from harmonium import plot
from tests.support.commands import attempt, run

TARGET = "cgCGCfDKIC"
NUMBERS = [33, 34, 35, 37, 38, 39, 40]
LABELS = ["C33", "G34", "C35", "D37", "K38", "I39", "C40"]
FAMILY = f">sp|P1|X/31-40 wild\n{TARGET}\n>other/101-107\n..D-FeHHCG\n>third\nkhIIIlDLCG\n"
QUICK = "--steps 2 --backend torch --seed 0"
DRAW = "--sweeps 2 --backend torch --seed 0"


@pytest.fixture(autouse=True)
def trained(tmp_path, monkeypatch):
    """Write a family, its Potts model, and that model without a target. Return what train said."""
    monkeypatch.chdir(tmp_path)
    Path("f.a2m").write_text(FAMILY)
    said = run(f"train f.a2m -o potts --model bm {QUICK}").out
    old = hm.load("potts")
    old.schema = replace(old.schema, target=None)
    hm.save(old, "old")
    return said


def table(command):
    run(f"{command} -o out.csv")
    return pd.read_csv("out.csv")


def sites(text, name="x.fasta", **settings):
    Path(name).write_text(text)
    model = hm.BM(hm.units_for(hm.read_alignment(name, "protein", **settings)))
    changes = hm.mutations(model)
    return " ".join(changes.index), changes.attrs["wild_type"]


def test_headers_and_formats_give_the_residues():
    for header, expected in {
        "t": "1 2 col3 3",
        "t/8-10 1-3": "8 9 col3 10",
        "t/10-8": "10 9 col3 8",
        "chr1:8-10": "8 9 col3 10",
        "chr1:7-10(+)": "8 9 col3 10",
        "chr1:7-10(-)": "10 9 col3 8",
        "chr1:c10-8": "10 9 col3 8",
        "chr1:8-10/rc": "10 9 col3 8",
        "t/8-20": "col1 col2 col3 col4",
    }.items():
        assert sites(f">{header}\nMK-L*\n>u\nMKLV*\n") == (expected, "MK-L"), header
    a3m = ">t_consensus\nWWW\n>t/5-9\nmKg-aL\n>u/20-24\nMKvvL\n"
    assert sites(a3m, "x.a3m") == ("6 col2 9", "K-L")
    assert sites(a3m, "x.a3m", target="u") == ("20 21 24", "MKL")
    stockholm = "# STOCKHOLM 1.0\nt/5-8 MK-G.L\nu MKLVAL\n#=GC RF .xx..x\n//\n"
    assert sites(stockholm, "x.sto") == ("6 col2 8", "K-L")
    with pytest.raises(ValueError, match="2 sequences named 't'"):
        sites(">t/1-2\nMK\n>t/5-6\nML\n", target="t")


def test_train_and_info_say_how_sites_are_numbered(trained):
    assert "3 of the file's 10 columns, as insertions: 1-2, 6" in trained
    assert "the target's residues 31-32, 36" in trained
    for said in trained, run("info potts").out:
        assert "its residues 33-35, 37-40" in said
        assert "C33 … C40 (7)" in said
    assert json.loads(run("info potts --json").out)["sites"] == LABELS


def test_the_target_is_accepted_as_it_stands():
    model = hm.load("potts")
    expected = hm.mutations(model, hm.read_alignment("f.a2m").iloc[0])
    Path("alone.fasta").write_text(f">t\n{TARGET.upper()}\n")
    for text in TARGET, TARGET.upper(), "CGCDKIC", f"..{TARGET}", f"MSI{TARGET.upper()}W":
        pd.testing.assert_frame_equal(hm.mutations(model, text), expected)
    for source in "", "f.a2m", "f.a2m --name P1", f"..{TARGET}", "alone.fasta":
        found = table(f"mutations potts {source}")
        assert found.columns[:4].tolist() == ["site", "wild_type", "column", "gap"]
        assert (found.site.tolist(), "".join(found.wild_type)) == (NUMBERS, "CGCDKIC")
        np.testing.assert_allclose(found.iloc[:, 3:], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="10 letters, but the model has 7 sites"):
        hm.mutations(model, "W" * 10)


def test_bare_residues_as_many_as_the_sites_are_not_taken_for_aligned():
    Path("x.a3m").write_text(">t\nMkL-V\n>u\nMLEV\n")
    model = hm.BM(hm.units_for(hm.read_alignment("x.a3m")))
    hm.fit(model, hm.read_alignment("x.a3m"), steps=2, seed=0, backend="torch")
    pd.testing.assert_frame_equal(hm.mutations(model, "MKLV"), hm.mutations(model, "ML-V"))


def test_another_sequence_has_its_own_numbers_beside_the_targets():
    found = table("mutations potts f.a2m --name other")
    assert (found.site.tolist(), "".join(found.wild_type)) == (NUMBERS, "CGCDKIC")
    assert found.sequence_site.fillna(0).tolist() == [101, 0, 102, 104, 105, 106, 107]
    assert found.sequence_letter.tolist() == ["D", "gap", *"FHHCG"]
    assert [found.loc[row, x] for row, x in enumerate(found.sequence_letter)] == [0] * 7


def test_a_named_target_with_a_gap_and_an_ignored_site():
    said = run(f"train f.a2m -o m --model bm --target other --ignore 104 {QUICK}").out
    assert "H104" in next(line for line in said.splitlines() if "left out" in line)
    found = table("mutations m f.a2m")
    assert found.site.fillna(0).tolist() == [101, 0, 102, 105, 106, 107]
    assert found.wild_type.tolist() == ["D", "gap", *"FHCG"]
    assert found.column.tolist() == [1, 2, 3, 5, 6, 7]
    assert "no sequences named 'x'" in attempt("train f.a2m -o m --target x").err


def test_contacts_are_apart_by_residues():
    scores = hm.contacts(hm.load("potts"))
    for command in "contacts potts", "contacts old --alignment f.a2m":
        pairs = table(command)
        found = {*zip(pairs.site_1, pairs.site_2, strict=True)}
        assert found == {(a, b) for a in NUMBERS for b in NUMBERS if b - a >= 5}
        assert {*(pairs.wild_type_2 + pairs.site_2.astype(str))} == {"K38", "I39", "C40"}
        i, j = (np.searchsorted(NUMBERS, pairs[x]) for x in ("site_1", "site_2"))
        np.testing.assert_allclose(pairs.score, scores[i, j], rtol=1e-5)


def test_given_names_residues():
    line = f"sample potts -n 5 -o s.fasta {DRAW}"
    said = run(f"{line} --given 33=W --given D37=Y --given col7=-").out
    assert "C33 = W, D37 = Y, C40 = -" in said
    rows = Path("s.fasta").read_text().split()[1::2]
    assert {row[::3] for row in rows} == {"WY-"}
    for flag, message in {"36=A": "33-35, 37-40", "2=A": "no site '2'", "A33=W": "C33"}.items():
        assert message in attempt(f"{line} --given {flag}").err


@pytest.mark.parametrize(
    "text", ["C33,D37\nW,Y\n", "33,37\nW,Y\n", "1,2,3,4,5,6,7\nW,NA,NA,Y,NA,NA,NA\n"]
)
def test_a_given_table_names_residues_or_has_all_the_columns(text):
    Path("given.csv").write_text(text)
    run(f"sample potts -n 5 -o s.fasta --given given.csv {DRAW}")
    assert {row[:4:3] for row in Path("s.fasta").read_text().split()[1::2]} == {"WY"}


def test_a_table_of_samples_is_headed_by_sites_and_is_read_back():
    assert table(f"sample potts -n 5 {DRAW}").columns.tolist() == LABELS
    run(f"sample potts -n 5 -o s.fasta {DRAW}")
    a, b = (run(f"evaluate potts {x} --method pseudo --json").out for x in ("out.csv", "s.fasta"))
    assert json.loads(a) == json.loads(b)


def test_given_in_python_takes_sites_and_refuses_a_number_with_two_meanings():
    model = hm.load("potts")
    X = hm.sample(model, 3, given={"D37": "W", "2": "Y"}, sweeps=1, backend="torch")
    assert {*X["4"].astype(str) + X["2"].astype(str)} == {"WY"}
    with pytest.raises(ValueError, match="a residue or a column"):
        hm.sample(model, 3, given={"37": "W"})


def test_a_model_without_a_target_gives_no_residue_numbers_until_it_has_an_alignment():
    assert "site" not in table(f"mutations old {TARGET}")
    assert table("contacts old").columns.tolist() == ["column_1", "column_2", "score"]
    assert hm.mutations(hm.load("old"), TARGET).index[0] == "col1"
    assert "col1 … col7" in run("info old").out
    assert "stores no target" in attempt("mutations old -o x.csv").err
    for name in "", "--name other":
        assert table(f"mutations old f.a2m {name}").site.tolist() == NUMBERS
    run(f"train f.a2m --from old -o new {QUICK}")
    assert table("mutations new").site.tolist() == NUMBERS


def test_an_alignment_with_another_first_sequence_keeps_the_models_numbers():
    Path("g.a2m").write_text(FAMILY[FAMILY.index(">other") :])
    run(f"train g.a2m --from potts -o new --valid f.a2m {QUICK}")
    assert table("mutations new").site.tolist() == NUMBERS


def test_the_target_survives_parquet():
    hm.read_alignment("f.a2m").to_parquet("f.parquet")
    assert hm.mutations(hm.BM(hm.units_for(pd.read_parquet("f.parquet")))).index[0] == "33"


def test_plots_and_findings_name_residues():
    model, X = hm.load("potts"), hm.read_alignment("f.a2m")
    rbm = hm.RBM(hm.units_for(X), 2)
    for draw, shown in (
        (plot.contacts, model),
        (plot.couplings, model),
        (plot.filters, rbm),
        (plot.samples, X),
    ):
        ax = draw(shown, ax=Figure().subplots())
        assert [tick.get_text() for tick in ax.get_xticklabels()] == LABELS
    assert plot.histogram(model, X, "D37", samples=X, ax=Figure().subplots()).get_title() == "D37"
    wrong = X.iloc[[0, 1, 2] * 100].copy()
    wrong["4"] = "W"
    assert (
        "D37 = W"
        in plot.moments(model, wrong, samples=X, ax=Figure().subplots()).texts[0].get_text()
    )
    for each in model, hm.load("old"):
        found = hm.diagnose(each, wrong, n=256, seed=0, backend="torch")
        assert "the share of 'W' in site D37" in found.findings[0].problem


def test_a_model_is_trained_further_in_place(monkeypatch):
    before = Path("potts").read_bytes()
    run(f"train f.a2m --from potts -o other {QUICK}")
    fit = hm.fit

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(vars(hm), "fit", lambda *a, **k: fit(*a, **k, callbacks=[stop]))
        assert attempt(f"train f.a2m --from potts -o potts {QUICK}").code == 130
    assert "would replace" in attempt("train f.a2m --from potts -o m --checkpoint potts").err
    assert Path("potts").read_bytes() == before
    run(f"train f.a2m --from potts -o potts {QUICK}")
    assert before != Path("potts").read_bytes() == Path("other").read_bytes()

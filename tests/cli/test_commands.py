import io
import itertools
import json
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy import sparse
from scipy.special import expit, logsumexp

import harmonium as hm
from harmonium._cli import main
from tests.support.commands import attempt, run

NAMES = list("abcd")
X = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 0], [0, 0, 0, 1]] * 10, np.uint8)
STATES = np.array(list(itertools.product([0, 1], repeat=4)))
W, B, C = np.array([[2, -1], [1, 0.5], [-2, 1], [0, 3]]), np.array([0, -1, 1, -1.0]), np.ones(2)


def table(name):
    return np.loadtxt(name, delimiter=",", ndmin=2)


def log_weight(v):
    return v @ B + np.logaddexp(0, v @ W + C).sum(-1)


def same(first, second):
    pairs = zip(first.parameters(), second.parameters(), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Tables with and without names, a known RBM, and a BM in which a = b and c = d."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("X.csv", X, "%d", ",")
    pd.DataFrame(X, columns=NAMES).to_csv("named.csv", index=False)
    hm.save(hm.RBM.from_parameters(W=W, b=B, c=C), "rbm")
    twins = hm.BM.from_parameters(R=np.diag([24.0, 0, 24], 1), b=np.full(4, -12.0))
    twins.columns = tuple(NAMES)
    hm.save(twins, "twins")
    hm.save(hm.DBN(4, [3, 2]), "dbn")


@pytest.mark.parametrize(
    ("flags", "model", "settings"),
    [
        ("", lambda: hm.RBM(4, 16), {}),
        (
            "--hidden 3 --method cd -k 2 --optimizer sgd --learning-rate 0.3 --schedule linear "
            "--l1 0.01 --l2 0.02 --no-centering --batch-size 7 --backend torch",
            lambda: hm.RBM(4, 3),
            {"method": hm.CD(2), "optimizer": "sgd", "learning_rate": 0.3, "schedule": "linear"}
            | {"l1": 0.01, "l2": 0.02, "centering": False, "batch_size": 7, "backend": "torch"},
        ),
        (
            "--model bm --method pseudo-likelihood",
            lambda: hm.BM(4),
            {"method": hm.PseudoLikelihood()},
        ),
        (
            "--model bm --hidden 2 --no-hidden-couplings --method ratio-matching",
            lambda: hm.BM(4, 2, hidden_couplings=False),
            {"method": hm.RatioMatching()},
        ),
        (
            "--model bm --hidden 2 --no-visible-couplings --posterior gibbs --iterations 3",
            lambda: hm.BM(4, 2, visible_couplings=False),
            {"method": hm.PCD(posterior="gibbs", iterations=3)},
        ),
        (
            "--hidden 2 --k 3 --chains 9 --temperatures 3",
            lambda: hm.RBM(4, 2),
            {"method": hm.PCD(3, 9, sampler=hm.ParallelTempering(3))},
        ),
        ("--model dbm --hidden 3,2 --pretrain", lambda: hm.DBM(4, [3, 2]), {"pretrain": True}),
        ("--model dbn --valid X.csv", lambda: hm.DBN(4, [16, 16]), {"valid": X}),
        ("--from rbm", lambda: hm.load("rbm"), {}),
        ("--from rbm --add-layer 3", lambda: hm.DBN.from_rbms([hm.load("rbm")]).add_layer(3), {}),
    ],
)
def test_train_does_what_the_library_does(flags, model, settings):
    run(f"train X.csv -o m --steps 8 --seed 3 {flags}")
    expected = model()
    hm.fit(expected, X, steps=8, seed=3, **settings)
    assert repr(hm.load("m")) == repr(expected)
    assert same(hm.load("m"), expected)
    assert not list(Path().glob("*checkpoint*"))


def test_every_format_gives_the_same_model():
    np.save("X.npy", X)
    np.savez("X.npz", train=X, test=X[:3])
    sparse.save_npz("sparse.npz", sparse.csr_array(X))
    pd.DataFrame(X, columns=NAMES).assign(id="x").to_csv("X.tsv.gz", sep="\t", index=False)
    run("train X.csv -o m --steps 3 --seed 0")
    for data in "X.npy", "X.npz:train", "sparse.npz", "X.tsv.gz --ignore id":
        run(f"train {data} -o other --steps 3 --seed 0")
        assert same(hm.load("m"), hm.load("other"))


def test_weights_come_from_a_column_or_a_file():
    weights, expected = np.arange(40) / 4, hm.RBM(4, 16)
    hm.fit(expected, X, sample_weight=weights, steps=3, seed=0)
    frame = pd.DataFrame(X, columns=NAMES).assign(w=weights)
    frame.to_csv("w.csv", sep=";", decimal=",", index=False)
    np.save("w.npy", weights)
    np.savetxt("w.txt", weights)
    for flags in "w.csv --weights w", "X.csv --weights w.npy", "X.csv --weights w.txt":
        run(f"train {flags} -o m --steps 3 --seed 0")
        assert same(hm.load("m"), expected)


def test_a_mask_is_matched_by_name():
    Path("mask.csv").write_text("d,a,c,b\n0,1,0,0\n0,0,0,0\n0,0,0,0\n0,0,0,0\n")
    run("train named.csv -o m --model bm --mask mask.csv --steps 5")
    assert np.argwhere(hm.load("m").to_parameters()["R"]).tolist() == [[0, 3], [3, 0]]


@pytest.mark.parametrize(
    "command", ["train X.csv -o m --steps 5", "sample rbm -o s.csv --sweeps 9"]
)
def test_tempering_prints_its_swap_rates(command):
    line = next(x for x in run(f"{command} --temperatures 4").out.splitlines() if "Swap" in x)
    assert [0 < float(rate) <= 1 for rate in line.split()[2:]] == [True] * 3


def test_a_forgotten_resume_does_not_lose_the_checkpoint():
    run("train X.csv -o m --steps 4 --checkpoint m.checkpoint")
    before = Path("m.checkpoint").read_bytes()
    assert "m.checkpoint.old" in run("train X.csv -o m --steps 2").err
    assert Path("m.checkpoint.old").read_bytes() == before
    assert "starts afresh" in run("train X.csv -o m --steps 2 --resume").err


def test_evaluate_gives_the_likelihood_by_each_method():
    log_z = logsumexp(log_weight(STATES))
    exact = json.loads(run("evaluate rbm X.csv --json --per-row rows.csv").out)
    assert (exact["kind"], exact["stderr"], exact["rows"]) == ("exact", 0, 40)
    assert exact["log_likelihood"] == pytest.approx(log_weight(X).mean() - log_z)
    np.testing.assert_allclose(table("rows.csv")[:, 0], log_weight(X) - log_z)
    assert f"{log_z:.4f} nats (exact)" in run("evaluate rbm").out
    for flags, kind in [
        ("ais --precision 0.01", "estimate"),
        ("raise --temperatures 300 --base X.csv", "estimated bound"),
    ]:
        found = json.loads(run(f"evaluate rbm X.csv --json --seed 0 --method {flags}").out)
        assert found["kind"] == kind
        assert 0 < found["stderr"] < 0.02
        assert found["log_likelihood"] == pytest.approx(exact["log_likelihood"], abs=0.05)
    flipped = log_weight(X[:, None] ^ np.eye(4, dtype=int))
    pseudo = np.log(expit(log_weight(X)[:, None] - flipped)).sum(1).mean()
    found = json.loads(run("evaluate rbm X.csv --method pseudo --json").out)
    assert found["pseudo_likelihood"] == pytest.approx(pseudo)


@pytest.mark.parametrize("method", ["bound", "importance"])
def test_evaluate_scores_a_dbn(method):
    found = json.loads(run(f"evaluate dbn X.csv --json --method {method}").out)
    assert found["log_likelihood"] == pytest.approx(-4 * np.log(2))


def test_json_has_null_where_there_is_no_number():
    Path("one.csv").write_text("1,0,0,1\n")
    assert '"row_stderr": null' in run("evaluate rbm one.csv --json").out


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=NAMES).assign(note="fine")
    frame[["c", "note", "a", "d", "b"]].to_csv("mixed.csv", index=False)
    result = run("evaluate twins mixed.csv")
    assert result.out == run("evaluate twins X.csv").out
    assert not result.err


def test_samples_are_whole_numbers_from_the_model():
    run("sample rbm -n 4000 -o s.csv --sweeps 30 --seed 0")
    assert set(Path("s.csv").read_text()) == set("01,\n")
    p = np.exp(log_weight(STATES) - logsumexp(log_weight(STATES)))
    np.testing.assert_allclose(table("s.csv").mean(0), p @ STATES, atol=0.04)


def test_sample_obeys_given_start_and_every():
    Path("given.csv").write_text("d,c,b,a\n,0,,1\n1,NA,0,?\n")
    run("sample twins --given given.csv -o s.csv --sweeps 5 --seed 0")
    assert Path("s.csv").read_text() == "a,b,c,d\n1,1,0,0\n0,0,1,1\n"
    run("sample rbm --start X.csv --sweeps 0 --sampler gibbs -o s.npy")
    np.testing.assert_array_equal(np.load("s.npy"), X)
    run("sample rbm -n 3 --sweeps 10 --every 5 --seed 0 -o s.npy")
    path = hm.trajectory(hm.load("rbm"), 3, sweeps=10, every=5, seed=0)
    np.testing.assert_array_equal(np.load("s.npy"), np.concatenate([v for v, _ in path]))


def test_transform_writes_the_posterior_under_the_rows_names():
    pd.DataFrame(X[:2], ["=A1", "two"], NAMES).to_csv("rows.csv")
    run("transform rbm rows.csv -o h.csv")
    features = pd.read_csv("h.csv", index_col=0)
    assert (list(features.index), list(features)) == (["'=A1", "two"], ["h1", "h2"])
    np.testing.assert_allclose(features, expit(X[:2] @ W + C))
    run("transform rbm X.csv -o h.npy --damping 0.5 --bounds bounds.csv")
    assert table("bounds.csv").shape[1] > 5
    np.testing.assert_allclose(table("bounds.csv")[:, -1], log_weight(X), atol=1e-6)
    for flags, width in ("", 2), ("--layer 1", 3):
        run(f"transform dbn X.csv -o h.npy {flags}")
        assert np.load("h.npy").shape == (40, width)


def test_impute_changes_the_gaps_and_nothing_else():
    Path("gaps.csv").write_text("id,d,a,b,c,+note\n007,1,,0,NA,=1+1\n008,0,1,?,0,\n")
    filled = "007,1,0,0,1,=1+1\n008,0,1,1,0,\n"
    header = "id,d,a,b,c,+note\n"
    assert "3 cells" in run("impute twins gaps.csv -o f.csv --sweeps 4 --seed 0").out
    assert Path("f.csv").read_text() == header + filled
    run("impute twins gaps.csv -o f.csv --fill draws --draws 2 --sweeps 4 --seed 0")
    assert Path("f.csv").read_text() == header + 2 * filled
    run("impute twins gaps.csv -o f.npy --sweeps 4 --seed 0")
    assert np.load("f.npy").tolist() == [[0, 0, 1, 1], [1, 1, 0, 0]]


def test_impute_gives_probabilities():
    Path("gaps.csv").write_text("1,0,1,\n")
    run("impute rbm gaps.csv -o f.csv --fill probability --sweeps 10 --seed 0")
    p = expit(np.diff(log_weight(np.array([[1, 0, 1, 0], [1, 0, 1, 1]])))[0])
    assert Path("f.csv").read_text().startswith("1,0,1,0.")
    assert table("f.csv")[0, 3] == pytest.approx(p, abs=0.02)


def test_diagnose_gives_its_remedies_as_flags():
    found = json.loads(run("diagnose twins named.csv --valid X.csv -n 200 --json --seed 0").out)
    assert not found["healthy"]
    assert "--sampler tempering" in found["findings"][0]["remedy"]
    report = run("diagnose rbm X.csv -n 200 --seed 0").out
    assert report.startswith("Needs attention")
    assert "hm." not in report


def test_statistics_of_both_phases():
    run("statistics rbm X.csv -o data.npz")
    run("statistics rbm -o free.npz --sweeps 30 --seed 0")
    p = np.exp(log_weight(STATES) - logsumexp(log_weight(STATES)))
    with np.load("data.npz") as data, np.load("free.npz") as free:
        np.testing.assert_allclose(data["pairs_0_1"], X.T @ expit(X @ W + C) / 40)
        np.testing.assert_allclose(free["means_0"], p @ STATES, atol=0.04)


def test_info():
    facts = json.loads(run("info rbm --json --parameters p.npz").out)
    assert (facts["model"], facts["layers"], facts["checkpoint"]) == ("RBM", [4, 2], False)
    with np.load("p.npz") as arrays:
        np.testing.assert_array_equal(arrays["W"], W)
    assert "a … d (4)  binary: 0, 1" in run("info twins").out
    assert "DBN 4-3-2" in run("info dbn").out


def test_dataset():
    run("dataset parity --size 3 -o d.csv")
    assert Path("d.csv").read_text() == "0,0,0\n0,1,1\n1,0,1\n1,1,0\n"
    run("dataset bars-and-stripes -n 7 -o d.npy")
    assert np.load("d.npy").shape == (7, 16)


TUNE = "--epochs 60 --learning-rate 0.1 --dropout 0 --seed 0"


def test_a_classifier_answers_in_the_users_words():
    kinds = np.where(X[:, 0], "None", "=severe")
    pd.DataFrame(X, columns=NAMES).assign(kind=["", *kinds[1:]]).to_csv("l.csv", index=False)
    assert "1 row without" in run(f"finetune rbm l.csv --labels kind --valid l.csv -o n {TUNE}").err
    assert "0.00% wrong, on 39 rows" in run("predict n l.csv --labels kind -o p.csv").out
    assert Path("p.csv").read_text().split() == ["prediction", *["None", "'=severe"] * 20]
    run("predict n X.csv -o p.npy")
    assert np.load("p.npy")[:, 0].tolist() == kinds.tolist()
    run("predict n X.csv --probabilities -o p.csv")
    assert pd.read_csv("p.csv")["p(None)"].round().tolist() == X[:, 0].tolist()
    assert json.loads(run("info n --json").out)["classes"] == ["=severe", "None"]
    assert "harmonium predict" in attempt("sample n -o s.csv").err


def test_a_regressor_answers_in_the_users_units():
    y = 1000.5 + 200.0 * X[:, 0]
    np.savetxt("y.txt", y)
    run(f"finetune rbm X.csv --labels y.txt --valid X.csv --valid-labels y.txt -o n {TUNE}")
    assert "root mean square" in run("predict n X.csv --labels y.txt -o p.npy").out
    np.testing.assert_allclose(np.load("p.npy")[:, 0], y, atol=40)


BAD_FILES = {
    "wide.csv": "0,1,1,0,1\n1,1,0,0,0\n",
    "grey.csv": "0,255,17,0\n3,3,200,0\n",
    "half.csv": "0,0.5,1,0\n",
    "gap.csv": "0,1,,0\n1,1,0,0\n",
    "inf.csv": "0,1,inf,0\n1,1,0,0\n",
    "ids.csv": "id,a,b\nAl,0,1\nBo,1,1\n",
    "empty.csv": "",
    "ages.txt": "".join(f"{20 + i}\n" for i in range(40)),
    "typo.txt": "".join(f"{i}.5\n" for i in range(39)) + "4 kg\n",
}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv -o m", "absent.csv: no such file"),
        ("train empty.csv -o m", "empty.csv: there are no rows"),
        ("train grey.csv -o m --from rbm", "grey.csv has values from 0 to 255"),
        ("train inf.csv -o m", "inf.csv has an infinite value in row 1, column 3"),
        ("train ids.csv -o m --ignore name", "no column 'name'. Give --ignore one of 'id'"),
        ("train X.csv -o m --valid wide.csv", "wide.csv has 5 columns"),
        ("train X.csv -o absent/m", "there is no folder"),
        ("train X.csv -o ./X.csv", "would replace X.csv"),
        ("train X.csv -o named.csv", "the name of a table"),
        ("train X.csv -o m --checkpoint m", "would replace m"),
        ("train X.csv -o m --from rbm --checkpoint rbm", "would replace rbm"),
        ("train X.csv -o m --checkpoint rbm --resume", "give it as --from"),
        ("train X.csv -o m --hidden 3,2", "--model dbm or dbn"),
        ("train X.csv -o m --hidden many", "--hidden must be numbers"),
        ("train X.csv -o m --hidden 99999999999999", "Use fewer units"),
        ("train X.csv -o m --no-visible-couplings", "--visible-couplings is for --model bm"),
        ("train X.csv -o m --model bm --mask wide.csv", "wide.csv must be square"),
        ("train X.csv -o m --method cd --chains 4", "--chains is for --method pcd"),
        ("train X.csv -o m --pretrain", "--pretrain is for a DBM"),
        ("train X.csv -o m --from rbm --hidden 3", "--hidden is settled"),
        ("train X.csv -o m --from twins --add-layer 3", "for an RBM or a DBN"),
        ("train X.csv -o m --learning-rate nan", "--learning-rate must be finite"),
        ("train X.csv -o m --learning-rate 1e4 --steps 50 --seed 0", "Lower --learning-rate"),
        ("train X.csv -o m --weights typo.txt", "--weights typo.txt has '4 kg' in row 40"),
        ("evaluate absent X.csv", "absent: no such file"),
        ("evaluate X.csv rbm", "X.csv is not a Harmonium model"),
        ("evaluate rbm half.csv", "half.csv has a value between 0 and 1"),
        ("evaluate rbm X.csv --method importance", "--method must be one of"),
        ("evaluate dbn X.csv --method raise", "Use --method bound or importance"),
        ("evaluate dbn X.csv --method pseudo", "Use --method auto"),
        ("evaluate dbn", "Give DATA"),
        ("sample rbm -o s.xls", "End it in .csv"),
        ("sample rbm -o s.csv -n 3 --given X.csv", "X.csv has 40 rows, but -n is 3"),
        ("sample rbm -o s.csv -n 99999999999999", "Draw fewer"),
        ("sample rbm -o s.csv --every 2", "needs --sweeps"),
        ("impute dbn gap.csv -o f.csv", "Train a DBM or an RBM"),
        ("impute rbm gap.csv -o gap.csv", "would replace gap.csv"),
        ("transform twins X.csv -o h.csv", "no hidden units"),
        ("transform rbm X.csv -o h.csv --layer 2", "--layer must be at most 1"),
        ("finetune rbm X.csv --labels ages.txt -o n", "--task classification or --task regr"),
        ("finetune rbm X.csv --labels typo.txt -o n", "--labels has '4 kg' in row 40"),
        ("finetune rbm X.csv --labels ages.txt --valid X.csv -o n", "Give --valid-labels"),
        ("finetune twins named.csv --labels a -o n", "--ignore a"),
        ("predict rbm X.csv -o p.csv", "harmonium finetune"),
        ("dataset parity --size 99 -o d.csv", "Lower --size, or give -n"),
        ("demo --out X.csv", "is a file"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(line, message):
    for name, text in BAD_FILES.items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, out, err = attempt(line)
    assert (code, err.count("\n")) == (1, 1)
    assert not out or (line.startswith("train") and out.endswith("\n\n"))  # the columns' kinds
    assert err.startswith("Error: ")
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_result_is_printed_in_any_encoding():
    out = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    with redirect_stdout(out), pytest.raises(SystemExit, match="0"):
        main(["evaluate", "rbm", "X.csv"])
    assert b"from the choice of 40 rows" in out.buffer.getvalue()


def test_version(monkeypatch):
    monkeypatch.setitem(vars(hm), "__version__", "1.2.3")
    assert run("--version").out == "harmonium 1.2.3\n"


def test_the_demo_beats_independent_pixels():
    lines = run("demo --out new/demo --steps 150").out.splitlines()
    model, independent = (float(line.split("  ")[-1].split()[0]) for line in lines[1:3])
    train, test = table("new/demo/train.csv"), table("new/demo/test.csv")
    p = (train.sum(0) + 1) / (len(train) + 2)
    assert independent == pytest.approx(np.log(abs(1 - test - p)).sum(1).mean(), abs=0.01)
    assert model > independent + 3
    assert hm.load("new/demo/digits.safetensors").layers[0].n == 64
    assert imread("new/demo/digits.png")[..., 0].std() > 0.2

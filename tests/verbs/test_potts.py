"""Contact scores and the effects of mutations, against their definitions."""

import itertools
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import harmonium as hm
from harmonium._cli import main

STATES = [3, 2, 4, 3]
SPANS = [slice(end - q, end) for q, end in zip(STATES, np.cumsum(STATES), strict=True)]
WIDTH = sum(STATES)
DNA = "-ACGT"


def one_hot(codes):
    return np.concatenate([np.eye(q)[code] for q, code in zip(STATES, codes, strict=True)])


def potts(R):
    return hm.BM.from_parameters(R=R, b=np.zeros(WIDTH), visible=hm.Categorical(4, STATES))


def scores_of(R, spans, skipped=0):
    n, J = len(spans), R + R.T
    F = np.zeros((n, n))
    for i, j in itertools.permutations(range(n), 2):
        block = J[spans[i], spans[j]]
        block = block - block.mean(0) - block.mean(1)[:, None] + block.mean()
        F[i, j] = np.linalg.norm(block[skipped:, skipped:])
    scores = np.zeros((n, n))
    for i, j in itertools.permutations(range(n), 2):
        product = np.delete(F[i], i).mean() * np.delete(F[j], j).mean()
        scores[i, j] = F[i, j] - product / F[~np.eye(n, dtype=bool)].mean()
    return scores


def test_contact_scores_follow_their_formula_in_any_gauge():
    rng = np.random.default_rng(0)
    R = rng.normal(size=(WIDTH, WIDTH))
    np.testing.assert_allclose(hm.contacts(potts(R)), scores_of(R, SPANS), atol=1e-12)
    fields = rng.normal(size=(WIDTH, 4)).repeat(STATES, 1)  # each depends on one state alone
    np.testing.assert_allclose(hm.contacts(potts(R + fields)), scores_of(R, SPANS), atol=1e-12)
    assert not hm.contacts(potts(np.zeros_like(R))).any()


@pytest.mark.parametrize(
    "model",
    [
        lambda: hm.BM(4),
        lambda: hm.RBM(hm.Categorical(4, 3), 2),
        lambda: hm.BM(hm.Categorical(4, 3), 2),
        lambda: hm.BM(hm.Categorical(4, 3), visible_couplings=False),
    ],
)
def test_contacts_need_a_potts_model(model):
    with pytest.raises(ValueError, match="needs a Potts model"):
        hm.contacts(model())


LOG_PARTITIONS = {
    "bernoulli": (hm.Bernoulli(3), lambda f, c: np.logaddexp(0, f + c).sum()),
    "spin": (hm.Spin(3), lambda f, c: np.logaddexp(f + c, -f - c).sum()),
    "gaussian": (hm.Gaussian(3), lambda f, c: (c * f + f**2 / 2).sum()),
    "categorical": (hm.Categorical(1, 3), lambda f, c: logsumexp(f + c)),
}


@pytest.mark.parametrize("kind", [None, *LOG_PARTITIONS])
def test_mutations_are_differences_of_free_energy(kind):
    rng = np.random.default_rng(1)
    R, W, b, c = (rng.normal(size=shape) for shape in [(WIDTH, WIDTH), (WIDTH, 3), WIDTH, 3])
    hidden, summed = LOG_PARTITIONS.get(kind, (None, lambda f, c: 0))
    upper = {"W": W, "c": c, "hidden": hidden} if kind else {}
    model = hm.BM.from_parameters(R=R, b=b, visible=hm.Categorical(4, STATES), **upper)

    def free_energy(codes):
        v = one_hot(codes)
        return -(v @ R @ v + v @ b + summed(v @ W, c))

    wild, expected = [2, 0, 1, 1], np.full((4, 4), np.nan)
    for site, q in enumerate(STATES):
        for code in range(q):
            mutant = [*wild[:site], code, *wild[site + 1 :]]
            expected[site, code] = free_energy(mutant) - free_energy(wild)
    np.testing.assert_allclose(hm.mutations(model, wild), expected, atol=1e-12)


def test_mutations_in_a_mixed_layer_pass_over_real_columns():
    rng = np.random.default_rng(2)
    W, b, c = rng.normal(size=(3, 2)), rng.normal(size=3), rng.normal(size=2)
    visible = [hm.Bernoulli(1), hm.Gaussian(1), hm.Spin(1)]
    changes = hm.mutations(hm.RBM.from_parameters(W=W, b=b, c=c, visible=visible), [0, 0.7, 1])

    def free_energy(v):  # the Gaussian's own energy is the same throughout
        return -(b[0] * v[0] + b[2] * v[2] + np.logaddexp(0, v @ W + c).sum())

    wild = free_energy([0, 0.7, 1])
    assert changes.index.tolist() == [0, 2]
    assert changes.loc[0, 1] == pytest.approx(free_energy([1, 0.7, 1]) - wild)
    assert changes.loc[2, -1] == pytest.approx(free_energy([0, 0.7, -1]) - wild)


def test_mutations_need_a_closed_form():
    with pytest.raises(ValueError, match="no closed form"):
        hm.mutations(hm.DBM(3, [2, 2]), [0, 1, 0])


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """A folder with a family in which sites 1 and 7, and 3 and 8, pair; and its model."""
    folder, rng = tmp_path_factory.mktemp("family"), np.random.default_rng(3)
    codes = rng.integers(1, 5, size=(600, 9))
    codes[:, [6, 7]] = np.where(rng.random((600, 2)) < 0.9, 5 - codes[:, [0, 2]], codes[:, [6, 7]])
    codes[1::3, 3:5] = 0  # a run of gaps, which is no contact
    rows = ["".join(DNA[code] for code in row) for row in codes]
    (folder / "family.fa").write_text("".join(f">s{i} x\n{row}\n" for i, row in enumerate(rows)))
    X = hm.read_alignment(folder / "family.fa")
    model = hm.BM(hm.units_for(X))
    hm.fit(model, X, sample_weight=hm.sequence_weights(X), steps=300, seed=0)
    hm.save(model, folder / "potts.safetensors")
    return folder, X, model


def test_planted_pairs_come_first_and_gaps_do_not_count(family):
    _, _, model = family
    R, spans = model.to_parameters()["R"], [slice(i, i + 5) for i in range(0, 45, 5)]
    scores = hm.contacts(model)
    np.testing.assert_allclose(scores, scores_of(R, spans, skipped=1), atol=1e-5)
    np.testing.assert_allclose(hm.contacts(model, gaps=True), scores_of(R, spans), atol=1e-5)
    best = np.argsort(-np.triu(scores), axis=None)[:2]
    assert {divmod(int(index), 9) for index in best} == {(0, 6), (2, 7)}


def test_a_sequence_is_text_or_a_row(family):
    _, X, model = family
    text = "".join(X.iloc[0])
    changes = hm.mutations(model, text)
    assert changes.index.tolist() == X.columns.tolist()
    assert "".join(changes.columns) == DNA
    for same in X.iloc[0], X.iloc[:1, ::-1], list(text), f" {text.lower()}*\n":
        pd.testing.assert_frame_equal(hm.mutations(model, same), changes)
    mutant = X.iloc[:2].copy()
    mutant.iloc[1] = ["-", *text[1:]]
    wild, deleted = model.free_energy(mutant)
    assert changes.loc["1", "-"] == pytest.approx(deleted - wild, abs=1e-4)
    assert deleted > wild


@pytest.mark.parametrize(
    ("sequence", "message"),
    [
        ("ACGT", "4 letters, but the model has 9 sites"),
        ("ACGTACGTE", "'E' in aligned column 9"),
        ([list("ACGTACGTA")] * 2, "2 rows"),
    ],
)
def test_unfit_sequences_are_refused(family, sequence, message):
    with pytest.raises(ValueError, match=message):
        hm.mutations(family[2], sequence)


@pytest.fixture
def command(family, monkeypatch, capsys):
    monkeypatch.chdir(family[0])

    def run(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        errors = capsys.readouterr().err
        assert stop.value.code == code, errors
        return errors

    return run


def test_the_contacts_command(family, command):
    command("contacts potts.safetensors -o pairs.csv")
    pairs = pd.read_csv("pairs.csv")
    assert pairs.columns.tolist() == [
        *("site_1", "site_2", "score", "wild_type_1", "wild_type_2", "column_1", "column_2")
    ]
    assert len(pairs) == 4 + 3 + 2 + 1
    assert {*zip(pairs.site_1[:2], pairs.site_2[:2], strict=True)} == {(1, 7), (3, 8)}
    scores = hm.contacts(family[2])
    np.testing.assert_allclose(pairs.score, scores[pairs.site_1 - 1, pairs.site_2 - 1], rtol=1e-5)
    assert "Lower --separation" in command("contacts potts.safetensors -o x.csv --separation 9", 1)


def test_the_mutations_command(family, command):
    _, X, model = family
    typed = "".join(X.iloc[4])
    for source, row in ("family.fa", 0), ("family.fa --name s2", 2), (typed, 4):
        command(f"mutations potts.safetensors {source} -o changes.csv")
        written = pd.read_csv("changes.csv", index_col="site").iloc[:, -5:]
        assert written.columns.tolist() == ["gap", *"ACGT"]
        np.testing.assert_allclose(written, hm.mutations(model, X.iloc[row]), rtol=1e-5)
    (family[0] / "long.fa").write_text(">a\nACGTACGTAC\n")
    for source, message in {
        "long.fa": "long.fa: sequence 'a' has 10 letters",
        "family.fa --name s": "no sequences named 's'",
        "absent.fa": "absent.fa: no such file",
    }.items():
        assert message in command(f"mutations potts.safetensors {source} -o x.csv", 1)

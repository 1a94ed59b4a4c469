"""Reading and writing alignments, and weighting their sequences."""

import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
import torch

import harmonium as hm

PROTEIN = "-ACDEFGHIKLMNPQRSTVWY"
NAMES, CLEAN = ["one", "two", "three"], ["MK-LVE", "MRQL-E", "-KQIVD"]
FASTA = ">one\nMK-LVE\n>two\nMRQL-E\n>three\n-KQIVD\n"
A2M = ">one\nMK..-LVE.\n>two\nMRgsQL-E.\n>three\n-Ka.QIVDw\n"
A3M = ">one\nMK-LVE\n>two\nMRgsQL-E\n>three\n-KaQIVDw\n"


def stockholm(*lines):
    return "\n".join(["# STOCKHOLM 1.0", *lines, "//\n"])


@pytest.fixture
def read(tmp_path):
    def read(text, name="family.fasta", **settings):
        content = text if isinstance(text, bytes) else text.encode()
        (tmp_path / name).write_bytes(content)
        return hm.read_alignment(tmp_path / name, **settings)

    return read


def letters(frame):
    return ["".join("?" if pd.isna(cell) else cell for cell in row) for row in frame.to_numpy()]


SAVED = {
    "clean.fasta": FASTA,
    "windows.FA": "\ufeff" + FASTA.replace("\n", "\r\n"),
    "mac.fa": FASTA.replace("\n", "\r"),
    "wrapped.fa": "\n> one \nMK-\nLVE\n\n>two\nMRQ L-E \n;note\n>three\n  -KQI\nVD",
    "packed.fa.gz": gzip.compress(FASTA.encode()),
    "small.fasta": FASTA.lower(),
    "small.a2m": FASTA.lower(),
    "masked.fasta": ">one\nmk-LVE\n>two\nMRql-E\n>three\n-kqivd\n",
    "masked-in-all.fasta": ">one\nMK-LVe\n>two\nMRQL-e\n>three\n-KQIVd\n",
    "dots.fasta": FASTA.replace("-", "."),
    "stars.fasta": FASTA.replace("E\n", "E*\n").replace("D\n", "D*\n"),
    "one-star.fasta": FASTA.replace("D\n", "D*\n"),
    "family.a2m": A2M,
    "family.a3m": A3M,
    "a2m.fasta": A2M,
    "a3m.txt": A3M,
    "even.a3m": ">one\naMK-LVE\n>two\nMRgQL-E\n>three\n-KQIVDw\n",
    "subset.a2m": ">one\nMK.-LVE\n>two\nMR.QL-E\n>three\n-K.QIVD\n",
    "colabfold.a3m": "#6\t1\n" + A3M + "\0",
    "hhsuite.a3m": ">ss_pred PSIPRED\nCCHHHC\n>ss_conf\n987789\n>sa_dssp\nABCDEA\n" + A3M,
    "consensus.a3m": "#one\n>aa_pred\nMKALVE\n>family_consensus\nmkQlVx\n" + A3M,
    "consensus.fasta": ">one_consensus\nMKQLVX\n" + FASTA,
    "packed.a3m.xz": lzma.compress(A3M.encode()),
    "seed.sto": stockholm("#=GF ID x", "one MK.LVE", "two\tMRQL.E", "three  .KQIVD"),
    "small.sto": stockholm("one mk.lve", "two mrql-e", "three .kqivd"),
    "full.sto": stockholm("one MK..-LVE", "two MRgsQL-E", "three -Ka.QIVD").replace("\n", "\r\n"),
    "reference.sto": stockholm(
        *("one MK--", "two MRGS", "#=GR two PP 9*8*", "three -KA-", "#=GC RF xx.~", ""),
        *("one -LVE", "two ql-E", "three QIVD", "#=GC RF xxxx"),
    ),
    "stockholm.txt": stockholm("one MK-LVE", "two MRQL-E", "three -KQIVD"),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_they_are_saved_give_the_same_frame(read, name):
    X = read(SAVED[name], name)
    assert letters(X) == CLEAN
    assert X.index.tolist() == NAMES
    assert X.columns.tolist() == list("123456")
    assert {"".join(dtype.categories) for dtype in X.dtypes} == {PROTEIN}


def test_small_letters_among_dashes_are_insertions_but_could_be_masked_sites(read):
    with pytest.warns(UserWarning, match="3 columns of small letters were dropped.*capitals"):
        assert letters(read(A2M.replace(".", "-"), "dashes.fasta")) == CLEAN


def test_consensus_genomes_are_sequences(read):
    assert len(read(">a_consensus\nACGT\n>b_consensus\nACGA\n", "genomes.a2m")) == 2
    assert len(read(">clade_consensus\nACGT\n>b\nACGA\n")) == 2
    assert "x_consensus" in read(">x_consensus\nACGT\n>b\nACGA\n", "x.a3m").attrs["dropped"]


def test_a_site_of_gaps_stays_and_an_empty_insert_column_goes(read):
    assert letters(read(stockholm("a.1/2-9 M-.kE", "b M-..E"), "x.sto")) == ["M-E", "M-E"]
    assert read(stockholm("a.1/2-9 ME"), "x.sto").index.tolist() == ["a.1/2-9"]


@pytest.mark.parametrize(
    ("sequence", "given", "alphabet", "expected"),
    [
        ("MKXBZJUO*?-L", None, PROTEIN, "MK????????-L"),
        ("ACGTNRY-acgt", None, "-ACGT", "ACGT???-ACGT"),
        ("ACGUN-UUT", None, "-ACGU", "ACGU?-UUU"),
        ("ACGT", "RNA", "-ACGU", "ACGU"),
        ("ACGTN", "protein", PROTEIN, "ACGTN"),
        ("GAGAGAGAGLQ", None, PROTEIN, "GAGAGAGAGLQ"),
    ],
)
def test_alphabets_and_ambiguous_letters(read, sequence, given, alphabet, expected):
    X = read(f">a\n{sequence}\n", alphabet=given)
    assert letters(X) == [expected]
    assert "".join(X["1"].cat.categories) == alphabet


def test_a_stop_that_has_a_column_is_a_missing_letter(read):
    assert letters(read(">a\nMKL*\n>b\nMKLE\n")) == ["MKL?", "MKLE"]


REFUSED = {
    "ragged.fa": (">a\nMK\n>b\nMKLV\n>c\nMKLE\n", "1, 'a', has 2 sites, but 'b' has 4. Align"),
    "ragged.a3m": (A3M + ">four\nMKlllV\n", "'four', has 3 sites, but 'one' has 6"),
    "ragged.a2m": (A2M + ">four\nMKgsqLVE.\n", "'four', has 5 sites, but 'one' has 6"),
    "ragged-small.fa": (">a\nmkl\n>b\nmk\n>c\nmkv\n", "'b', has 2 sites"),
    "ragged.sto": (stockholm("a MKL", "b MK", "c MKV"), "'b', has 2 sites"),
    "bare.fa": (FASTA + ">four\n", "'four', has 0 sites"),
    "names.fa": (">a\n>b\n", "no aligned sites"),
    "digit.fa": (">a\nMKL\n>b\nM1L\n", "'b' has '1' in aligned column 2"),
    "dash.fa": (">a\nMKL\n>b\nMK–\n", "'b' has '–' in aligned column 3"),
    "stray.fa": (">a\n" + "ACGT" * 5 + "E\n", "'E' in aligned column 21.*alphabet='protein'"),
    "empty.fa": ("", "starts with neither"),
    "clustal.fa": ("CLUSTAL W\n\na MKL\n", "starts with neither"),
    "wide.fa": (FASTA.encode("utf-16"), "plain text"),
    "cut.fa.gz": (gzip.compress(FASTA.encode())[:-9], "cut off"),
    "cut.sto": ("# STOCKHOLM 1.0\na MKL\n", "// is missing"),
    "two.sto": (stockholm("a MKL") * 2, "more than one alignment"),
    "none.sto": (stockholm(), "no sequences"),
    "short-reference.sto": (stockholm("a MKL", "#=GC RF xx"), "RF length 2"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_files_are_refused_by_name(read, name):
    text, message = REFUSED[name]
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(text, name)


@pytest.mark.parametrize("name", ["out.fasta", "out.fa.gz"])
@pytest.mark.parametrize("text", [">a one\nMKX-\n>a one\nMNLV\n", ">é\nACGUN-\n"])
def test_what_is_read_is_written_back(read, tmp_path, text, name):
    hm.write_alignment(read(text), tmp_path / name)
    written = (tmp_path / name).read_bytes()
    assert (gzip.decompress(written) if name.endswith("gz") else written).decode() == text


def test_a_refused_frame_leaves_the_old_file(read, tmp_path):
    X, path = read(FASTA), tmp_path / "family.fasta"
    with pytest.raises(ValueError, match="Column 'id' holds 'ab'"):
        hm.write_alignment(X.assign(id="ab"), path)
    with pytest.raises(TypeError, match="frame of letters"):
        hm.write_alignment(np.zeros((2, 2)), path)
    with pytest.raises(ValueError, match="not Stockholm"):
        hm.write_alignment(X, tmp_path / "family.sto")
    assert path.read_text() == FASTA


def relatives(rows, sites, missing):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(7, sites))[rng.integers(7, size=rows)].astype(float)
    X = np.where(rng.random(X.shape) < 0.15, rng.integers(4, size=X.shape), X)
    return np.where(rng.random(X.shape) < missing, np.nan, X)


@pytest.mark.parametrize(
    ("rows", "sites", "missing"), [(2100, 10, 0.02), (70, 401, 0.0), (67, 35, 0.3), (1, 1, 0.0)]
)
@pytest.mark.parametrize("threads", [1, 3])
def test_weights_match_a_count_of_all_pairs(rows, sites, missing, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr("harmonium._backends.cpu.kernels.threads._WORTH_A_THREAD", 1)
    X = relatives(rows, sites, missing)
    known = (~np.isnan(X)).astype(float)
    same = sum((letter == X).astype(float) @ (letter == X).T for letter in range(4))
    expected = 1 / (5 * same >= 4 * known @ known.T).sum(1)
    assert rows == 1 or expected.min() < expected.max()
    np.testing.assert_array_equal(hm.sequence_weights(X), expected)


def test_the_threshold_counts_as_similar_whatever_the_rounding():
    X = [[0] * 100, [0] * 7 + [1] * 93]
    assert hm.sequence_weights(X, 0.07).tolist() == [0.5, 0.5]
    assert hm.sequence_weights(X, 0.071).tolist() == [1, 1]


def test_weights_of_frames_and_tensors(read):
    X = read(">a\nMK--E\n>b\nMKX-E\n>c\nMKLVE\n>d\nXXXXX\n")
    assert hm.sequence_weights(X, identity=1).tolist() == [0.5, 0.5, 1, 1]
    assert hm.sequence_weights(torch.ones(2, 3)).equal(torch.tensor([0.5, 0.5]).double())
    with pytest.raises(ValueError, match=r"Write 0\.8 for 80%"):
        hm.sequence_weights(X, 80)
    with pytest.raises(ValueError, match="a column for each site"):
        hm.sequence_weights(CLEAN)

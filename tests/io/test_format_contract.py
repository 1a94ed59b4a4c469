"""What every registered format does. A new format adds one line to ``SAMPLES`` or ``FOREIGN``."""

import bz2
import gzip
import io
import lzma
import os
import re
import threading
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import harmonium as hm
from harmonium._io import limits
from harmonium._io.compression import COMPRESSIONS
from harmonium._io.formats import by_name, formats

BITS = np.array([[0, 1, 1, 0], [1, 0, 1, 1], [0, 0, 1, 1]] * 40, np.uint8)
MIXED = pd.DataFrame({"pet": ["cat", "a, b", "Bär"], "kg": [4.5, np.nan, -1], "n": 2, "m": 3})
LETTERS = pd.DataFrame(map(list, ["ACDE", "AC-E", "WCDE"]), ["a", "b", "c"], [*"1234"])

SAMPLES = {
    ".csv": MIXED,
    ".parquet": MIXED,
    ".xlsx": MIXED,
    ".npy": BITS,
    ".npz": BITS,
    ".mtx": BITS,
    ".fasta": LETTERS,
}
FOREIGN = [
    ("VCF", b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\n1\t5\t.\tA\n"),
    ("VCF", b"#CHROM\tPOS\tID\tREF\n1\t5\t.\tA\n"),
    ("PLINK", b"l\x1b\x01\xff\xfe"),
    ("GFF", b"##gff-version 3\n"),
    ("GTF", b'#!build 38\n1\thavana\tgene\t11\t14\t.\t+\t.\tgene_id "g";\n'),
    ("SAM", b"@HD\tVN:1.6\n"),
    ("SAM", b"r1\t0\tchr1\t7\t30\t4M\t*\t0\t0\tACGT\t*\n"),
    ("PDB", b"ATOM      1  N   MET A   1      27.340  24.430   2.614  1.00  9.67           N\n"),
    ("mmCIF", b"data_1UBQ\n#\n_entry.id 1UBQ\n"),
    ("JSON", b'\xef\xbb\xbf[\n  {"a": 1, "b": 0}\n]'),
    ("JSON", b'{"a": 1, "b": 0}\n{"a": 0, "b": 0}\n'),
    ("JSON", b"[[0, 1], [1, 0]]"),
    ("HTML", b"<!DOCTYPE html>\n<p>404, not found</p>"),
    ("YAML", b"%YAML 1.2\n"),
    ("ARFF", b"% votes\n\n@RELATION votes\n"),
    ("LIBSVM", b"+1 3:1 7:0.25\n"),
    ("Office", b"\xd0\xcf\x11\xe0\xa1\xb1"),
    ("spreadsheet", {"mimetype": "application/vnd.oasis", "content.xml": ""}),
    ("document", b"%PDF-1.7\n"),
    ("picture", b"\x89PNG\r\n"),
    ("Arrow", b"ARROW1\0\0"),
    ("HDF5", b"\x89HDF\r\n"),
    ("MATLAB", b"MATLAB 5.0 MAT-file"),
    ("SQLite", b"SQLite format 3\0"),
    ("SPSS", b"$FL2@(#) IBM"),
    ("R data", b"RDX3\nX\n"),
    ("pickle", b"\x80\x04\x95"),
    ("tensors", b'\x10\0\0\0\0\0\0\0{"a":'),
    ("FASTQ", b"@r1\nACGT\n+\nIIII\n"),
    ("Clustal", b"CLUSTAL W (1.83)\n"),
    ("NEXUS", b"#NEXUS\n"),
    ("GenBank", b"LOCUS       AB000100   2992 bp\n"),
    ("HMM", b"HMMER3/f [3.1]\n"),
    ("archive", {"a.csv": "0,1\n", "b.csv": "0,1\n"}),
]


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return archive.read(*archive.namelist())


UNPACK = {
    "": bytes,
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda content: pa.input_stream(pa.py_buffer(content), "zstd").read(),
    ".zip": unzipped,
}


def cells(table):
    frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table).astype(object)
    return frame.where(frame.notna() & (frame != "NA"), None).to_dict("split")


@pytest.fixture(params=SAMPLES)
def suffix(request):
    return request.param


def test_every_format_has_a_sample(tmp_path):
    tested = {by_name(tmp_path / f"x{suffix}").name for suffix in SAMPLES}
    tested |= {name for name in formats() if any(word in name for word, _ in FOREIGN)}
    assert tested == {*formats()}
    assert {*UNPACK} == {"", *COMPRESSIONS}


@pytest.mark.parametrize("packing", UNPACK)
def test_a_table_comes_back_under_any_name(tmp_path, suffix, packing):
    hm.write_table(SAMPLES[suffix], path := tmp_path / f"x{suffix}{packing}")
    (tmp_path / f"plain{suffix}").write_bytes(UNPACK[packing](path.read_bytes()))
    (tmp_path / "download.txt").write_bytes(path.read_bytes())
    for name in path.name, f"plain{suffix}", "download.txt":
        assert cells(hm.read_table(tmp_path / name)) == cells(SAMPLES[suffix]), name


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_table_comes_through_a_pipe(tmp_path, suffix):
    hm.write_table(SAMPLES[suffix], path := tmp_path / f"x{suffix}")
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    assert cells(hm.read_table(pipe)) == cells(SAMPLES[suffix])


@pytest.mark.parametrize("packing", UNPACK)
def test_a_damaged_file_is_named(tmp_path, suffix, packing):
    hm.write_table(SAMPLES[suffix], path := tmp_path / f"x{suffix}{packing}")
    content = path.read_bytes()
    # Plain text that is cut off at the end of a row is a shorter table.
    cut = [] if suffix + packing in (".csv", ".fasta") else [content[: len(content) * 2 // 3]]
    for damaged in b"", b"\xf0\0\x9c" * 50, *cut:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: [^/]*$"):
            hm.read_table(path)


@pytest.mark.parametrize("packing", COMPRESSIONS)
def test_expanded_size_is_limited(tmp_path, monkeypatch, suffix, packing):
    hm.write_table(SAMPLES[suffix], path := tmp_path / f"x{suffix}{packing}")
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 10)
    assert hm.read_table(path).shape == SAMPLES[suffix].shape
    monkeypatch.setattr(limits, "EXPANDED_RATIO", 0)
    with pytest.raises(ValueError, match=f"{path.name}: it expands to over"):
        hm.read_table(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".npz"])
def test_expanded_size_is_limited_in_formats_that_are_archives(tmp_path, monkeypatch, suffix):
    hm.write_table(SAMPLES[suffix], path := tmp_path / f"x{suffix}")
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 10)
    monkeypatch.setattr(limits, "EXPANDED_RATIO", 1)
    with pytest.raises(ValueError, match=f"{path.name}: it expands to over"):
        hm.read_table(path)


def test_columns_are_limited(tmp_path, monkeypatch, suffix):
    hm.write_table(SAMPLES[suffix], path := tmp_path / f"x{suffix}")
    monkeypatch.setattr(limits, "MOST_COLUMNS", 4)
    assert hm.read_table(path).shape[1] == 4
    monkeypatch.setattr(limits, "MOST_COLUMNS", 3)
    with pytest.raises(ValueError, match=f"{path.name}: it has 4 columns, and the limit is 3"):
        hm.read_table(path)


def test_lines_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_COLUMNS", 10)
    monkeypatch.setattr(limits, "LONGEST_LINE", 20)
    (tmp_path / "x.csv").write_text("0,1\n" * 200 + "1" * 21)
    with pytest.raises(ValueError, match=r"x\.csv: line 201 is longer than the limit of 20"):
        hm.read_table(tmp_path / "x.csv")


@pytest.mark.parametrize("packing", ["", ".gz", ".zst", ".zip"])
def test_a_failed_write_is_named_and_keeps_the_old_file(tmp_path, suffix, packing):
    resource = pytest.importorskip("resource")
    (path := tmp_path / f"x{suffix}{packing}").write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, before[1]))
    try:
        with pytest.raises(OSError, match=f"^Cannot write {re.escape(str(path))}: "):
            hm.write_table(SAMPLES[suffix], path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("word", "content"), FOREIGN, ids=[word for word, _ in FOREIGN])
def test_a_foreign_format_is_refused_by_its_first_bytes(tmp_path, word, content):
    content = zipped(content) if isinstance(content, dict) else content
    for name, packed in ("x.csv", content), ("x", gzip.compress(content)):
        (tmp_path / name).write_bytes(packed)
        with pytest.raises(ValueError, match=f"{name}: this is .*{word}.*, which is not read"):
            hm.read_table(tmp_path / name)


def test_a_foreign_format_is_refused_by_its_name(tmp_path):
    for form in (form for form in formats().values() if form.refused):
        for suffix in form.suffixes:
            (path := tmp_path / f"x{suffix}.gz").write_bytes(gzip.compress(b"0,1\n1,1\n"))
            with pytest.raises(ValueError, match=f"this is {form.name}, which"):
                hm.read_table(path)


@pytest.mark.parametrize(
    "text",
    [
        ">50K\n<=50K\n>50K\n",
        ">65\nyoung\nold\n",
        "data_id,b\n1,2\n",
        "[kg],[m]\n1,2\n",
        "HEADER,ATOM\n1,2\n",
        "@ann,3\n@bea,4\n",
        "1 12:30 5\n2 14:45 6\n",
        "PK,PAR1\n1,2\n",
        "[1, 2],a\n[2, 3],b\n",
    ],
)
def test_a_table_that_only_resembles_another_format_is_text(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    assert len(hm.read_table(tmp_path / "x.csv", header=False)) == text.count("\n")

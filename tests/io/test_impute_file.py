"""Imputing a file changes its missing cells and nothing else."""

import datetime
import gzip
import re
import zipfile
from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import harmonium as hm
from harmonium._io.sheet_xml import recalculating

SETTINGS = {"sweeps": 4, "seed": 0, "backend": "torch"}


@pytest.fixture(scope="module")
def model():
    """A small dog goes with 1 and a "big, old" one with 2."""
    X = pd.DataFrame({"dog": ["big, old", "small"] * 8, "n": [2, 1] * 8})
    model = hm.BM(hm.units_for(X))
    hm.fit(model, X, steps=60, learning_rate=0.5, seed=0, backend="torch")
    return model


@pytest.fixture
def fill(tmp_path, model):
    def fill(content, source, target=None, **options):
        if content is not None:
            (tmp_path / source).write_bytes(content)
        target = tmp_path / (target or f"new-{source}")
        fill.count = hm.impute_file(model, tmp_path / source, target, **SETTINGS, **options)
        return target

    return fill


# Each {old|new} is a missing cell.
TEXTS = {
    "plain": 'dog,n\n{|small},1\n"big, old",{NA|2}\n{?|"big, old"},2',
    "titles": "Survey;;\r\n\r\n# by Jürgen\r\ndog;n;kg\r\nsmall;{|1};01,50\r\n\r\n"
    "dog;n;kg\r\n{n/a|big, old};2,0;1e3\r\n;;\r\n",
    "quotes": '"","dog","n","note"\n"a","small",{""|"1"},"two\nlines, ""x"""\n'
    '"b",{"NA"|"small"},1,"=1+1"\n"c","small",{NA|1},"\r\n!"\n',
    "padding": "\ufeffdog , n\n small ,  {?|1} \n  {NA|small}, 1\n\x1a",
    "old Mac": "n\tdog\r{|1}\tsmall\r# a remark\r2\t{|big, old}\r",
    "spaces": 'dog n\n"Al B"  small   {NA|1}\n"Cy"  {NA|"big, old"}   2\n',
    "no header": "small,{|1}\nsmall,1\nsmall,1\n{NA|small},1\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_text_keeps_every_other_byte(fill, text, encoding):
    text = text if encoding == "utf-8" else "\ufeff" + text.removeprefix("\ufeff")
    old, new = (re.sub(r"\{(.*?)\|(.*?)\}", x, text).encode(encoding) for x in (r"\1", r"\2"))
    with pytest.warns(UserWarning, match="line 9") if "\n;;" in text else nullcontext():
        assert fill(old, "x.csv", encoding=encoding.removesuffix("-be")).read_bytes() == new
    assert fill.count == text.count("{")


def test_text_keeps_its_cells_under_another_name(fill):
    old = b"dog;n;v\nsmall;;1.10\n;2;007\n"
    new = gzip.decompress(fill(old, "x.csv", "y.tsv.gz").read_bytes())
    assert new == b"dog\tn\tv\nsmall\t1\t1.10\nbig, old\t2\t007\n"
    assert fill(old, "x.own").read_bytes() == b"dog;n;v\nsmall;1;1.10\nbig, old;2;007\n"


def test_a_filled_label_is_never_a_formula(tmp_path):
    model = hm.BM(hm.units_for(pd.DataFrame({"a": ["=1+1", "=2+2"] * 2, "b": [0, 1] * 2})))
    frame = pd.DataFrame({"a": [None], "b": [1]})
    for path in tmp_path / "x.csv", tmp_path / "x.xlsx":
        hm.write_table(frame, path)
        assert hm.impute_file(model, path, path, **SETTINGS) == 1
    assert (tmp_path / "x.csv").read_text().startswith("a,b\n'=")
    cell = openpyxl.load_workbook(tmp_path / "x.xlsx").active["A2"]
    assert (cell.value[0], cell.data_type) == ("=", "s")


def test_draws_repeat_only_the_rows(fill):
    new = fill(b"Title\ndog,n,v\nsmall,1,1.10\nsmall,,07\n\n", "x.csv", output="draws", draws=2)
    rows = rb"small,1,1\.10\nsmall,[12],07\n"
    assert re.fullmatch(rb"Title\ndog,n,v\n" + rows * 2 + b"\n", new.read_bytes())


def test_the_gaps_that_are_left_are_reported(fill):
    text = b"dog,n,kg,pain,town\nsmall,,NA,None,Ely\nsmall,1,,mild,\n"
    with pytest.warns(UserWarning, match="3 missing cells were left, .* columns 'kg', 'town'"):
        assert fill(text, "x.csv").read_bytes() == text.replace(b"small,,", b"small,1,")
    assert fill.count == 1


def test_a_new_label_stays_and_is_not_counted(fill):
    with pytest.warns(UserWarning, match="Wolf"):
        new = fill(b"dog,n\n Wolf,2\nsmall,\n", "x.csv").read_bytes()
    assert (new, fill.count) == (b"dog,n\n Wolf,2\nsmall,1\n", 1)


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook(path, rows, change=lambda xml: xml):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Dogs")
    for row in ["Kennel"], ["dog", "n", "legs"], *rows:
        sheet.append(row)
    for cell in sheet["B"][2:]:
        cell.number_format = "0.00"
    book.save(path)
    parts = parts_of(path)
    xml = parts[SHEET].decode()
    parts[SHEET] = change(re.sub(r"</f><v ?(/>|></v>)", "</f><v>8</v>", xml))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


SHEET = "xl/worksheets/sheet2.xml"
DOGS = [["small", None, "=B3*4"], [None, 2, "=B4*4"], ["NA", 1, "=B5*4"], ["small", "#N/A", 4]]
WRITERS = {
    "as it is": lambda xml: xml,
    "without empty cells": lambda xml: re.sub(r"<c [^>]*/>", "", xml),
    "with a prefix": lambda xml: re.sub("<(/?)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "without row numbers": lambda xml: re.sub(r'<row r="\d+"', "<row", xml),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_a_workbook_keeps_formulas_results_formats_and_sheets(tmp_path, fill, writer):
    workbook(tmp_path / "x.xlsx", DOGS, writer)
    new = fill(None, "x.xlsx")
    assert fill.count == 4
    assert parts_of(new) | {SHEET: b""} == parts_of(tmp_path / "x.xlsx") | {SHEET: b""}
    sheet = openpyxl.load_workbook(new)["Dogs"]
    assert list(sheet.values)[2:] == [
        ("small", 1, "=B3*4"),
        ("big, old", 2, "=B4*4"),
        ("small", 1, "=B5*4"),
        ("small", 1, 4),
    ]
    assert {cell.number_format for cell in sheet["B"][2:]} == {"0.00"}
    saved = openpyxl.load_workbook(new, data_only=True)["Dogs"]["C"]
    assert [cell.value for cell in saved[2:]] == [8, 8, 8, 4]


def test_a_formula_is_never_filled_over(tmp_path, fill):
    rows = [["small", "=C3/4", 4], ["small", None, 4]]
    workbook(tmp_path / "x.xlsx", rows, lambda xml: xml.replace("<v>8</v>", "<v/>"))
    with (
        pytest.warns(UserWarning, match="without a saved result, such as B3"),
        pytest.warns(UserWarning, match="1 of the cells to fill hold a formula"),
    ):
        sheet = openpyxl.load_workbook(fill(None, "x.xlsx"))["Dogs"]
    assert (sheet["B3"].value, sheet["B4"].value, fill.count) == ("=C3/4", 1, 1)


def test_a_spreadsheet_is_asked_to_recalculate():
    for old in b'<calcPr calcId="1"/>', b'<calcPr calcId="1" fullCalcOnLoad="0"/>':
        assert recalculating(old) == b'<calcPr calcId="1" fullCalcOnLoad="1"/>'


@pytest.mark.parametrize("kind", [pa.int8(), pa.float32(), pa.decimal128(5, 2), pa.string()])
@pytest.mark.parametrize("coded", [False, True])
def test_parquet_keeps_types_metadata_and_codec(tmp_path, fill, kind, coded):
    def table(dogs, n):
        dogs = pa.array(dogs, pa.large_string())
        columns = {
            "n": pa.array(n, pa.string()).cast(kind),
            "until": [datetime.datetime(9999, 12, 31)] * 3,
            "seen": pa.array([1, 2, 3], pa.timestamp("ns")),
            "price": [Decimal("1.250")] * 3,
            "tags": [[1], [], [2, 3]],
            "dog": dogs.dictionary_encode() if coded else dogs,
        }
        return pa.table(columns, metadata={"owner": "kennel"})

    old = table(["small", None, "NA"], [None, "2", "1"])
    options = {"compression": "zstd", "row_group_size": 2, "use_deprecated_int96_timestamps": True}
    pq.write_table(old, tmp_path / "x.parquet", **options)
    before, after = pq.ParquetFile(tmp_path / "x.parquet"), pq.ParquetFile(fill(None, "x.parquet"))
    assert after.schema.equals(before.schema)
    assert after.schema_arrow.equals(before.schema_arrow)
    assert after.schema_arrow.metadata == {b"owner": b"kennel"}
    assert (after.num_row_groups, after.metadata.row_group(0).column(4).compression) == (2, "ZSTD")
    found = pq.read_table(tmp_path / "new-x.parquet", coerce_int96_timestamp_unit="us")
    expected = table(["small", "big, old", "small"], ["1", "2", "1"])
    assert found.drop(["seen"]).to_pydict() == expected.drop(["seen"]).to_pydict()
    assert after.read()["seen"].cast(pa.int64()).to_pylist() == [1, 2, 3]
    before.close(), after.close()


def test_probabilities_replace_a_typed_column(tmp_path, fill):
    frame = pd.DataFrame({"dog": pd.Categorical(["small", None]), "n": pd.array([None, 2])})
    frame.set_axis(pd.Index(["a", "b"], name="name")).to_parquet(tmp_path / "x.parquet")
    new = pd.read_parquet(fill(None, "x.parquet", output="probability"))
    np.testing.assert_allclose(new, [[1, 0], [0, 1]], atol=0.1)
    assert new.index.name == "name"


def test_an_array_keeps_its_type(tmp_path):
    twins = hm.BM.from_parameters(R=[[0, 24], [0, 0]], b=[-12, -12])
    np.save(path := tmp_path / "x.npy", np.array([[1, np.nan], [np.nan, 0]], np.float16))
    assert hm.impute_file(twins, path, path, **SETTINGS) == 2
    assert (np.load(path).tolist(), np.load(path).dtype) == ([[1, 1], [0, 0]], np.float16)


def test_an_archive_keeps_its_other_arrays(tmp_path):
    twins = hm.BM.from_parameters(R=[[0, 24], [0, 0]], b=[-12, -12])
    np.savez(path := tmp_path / "x.npz", rows=[[1, np.nan], [np.nan, 0]], ages=[3, 4])
    assert hm.impute_file(twins, f"{path}:rows", path, **SETTINGS) == 2
    with np.load(path) as new:
        assert {k: x.tolist() for k, x in new.items()} == {"rows": [[1, 1], [0, 0]], "ages": [3, 4]}

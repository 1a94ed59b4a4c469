"""No row or cell is dropped or reinterpreted in silence."""

import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import harmonium as hm
from harmonium._io import delimited


def read(folder, text, **options):
    (folder / "x.csv").write_text(text)
    return hm.read_table(folder / "x.csv", **options)


@pytest.mark.parametrize(
    "rows",
    [
        ["# 1,soup", "A,fish", "B,fish", "# 2,soup", "A,soup", "B,fish"],
        ["# 1,soup", "# 2,fish", "A,fish", "B,soup", "A,fish"],
        ["# 1,soup", "# 2,fish", "# 1,fish", "# 2,soup"],
        ["# 1", "A", "B", "A", "B"],
    ],
)
@pytest.mark.parametrize("above", ["", "# made today\n"])
def test_a_first_row_that_starts_like_a_comment_is_a_row(tmp_path, rows, above):
    table = read(tmp_path, above + "\n".join(rows), header=False)
    assert [",".join(row) for row in table.to_numpy()] == rows


def test_such_a_row_is_no_header(tmp_path):
    assert read(tmp_path, "# 1,soup\nA,fish\n# 2,soup\nA,soup\n" * 3).shape == (12, 2)


def test_rows_that_may_be_data_are_not_skipped_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="the first at line 3, were skipped as comments"):
        assert len(read(tmp_path, "a,b\n1,5\n# 2,6\n3,7\n")) == 2
    with pytest.warns(UserWarning, match=r"line 1 \('Al'\) was skipped as a title"):
        read(tmp_path, "Al,,\nBo,1,2\nCy,3,4\nDi,5,6\n", header=False)


def test_lines_are_counted_through_cells_with_line_breaks(tmp_path):
    with pytest.raises(ValueError, match=r"line 6 \('z'\) has 1 cell"):
        read(tmp_path, 'a,b\n"x\n\ny",1\nw,2\nz\nv,3\nu,4\n')


def test_a_wide_table_is_read_as_a_narrow_one(tmp_path):
    X = np.random.default_rng(0).integers(0, 3, (5, 2100)).astype(float)
    X[1, 7], X[2, 1500] = np.nan, 0.5
    hm.write_table(X, tmp_path / "x.csv")
    np.testing.assert_array_equal(hm.read_table(tmp_path / "x.csv"), X)


@pytest.mark.parametrize("note", ["x", '"x, ""y"""', '"x\ny"'])
def test_the_widest_tables_are_split_alike(tmp_path, monkeypatch, note):
    text = f"a,b,c\n1,{note},2\n\n3,,4,\n5,z,NA\n6,z,7"
    expected = read(tmp_path, text)
    monkeypatch.setattr(delimited, "_WIDE", 3)
    pd.testing.assert_frame_equal(read(tmp_path, text), expected)
    assert expected["a"].tolist() == [1, 3, 5, 6]
    with pytest.raises(ValueError, match=r"line [78] \('8, 9'\) has 2 cells"):
        read(tmp_path, f"{text}\n8,9")


def test_a_decimal_column_has_no_decimal_mark_to_guess(tmp_path):
    price = [Decimal("1.250"), Decimal("2.500"), None]
    pq.write_table(pa.table({"price": price, "kg": ["0,5", "1,5", "2,25"]}), tmp_path / "x.pq")
    expected = [[1.25, 0.5], [2.5, 1.5], [np.nan, 2.25]]
    np.testing.assert_array_equal(hm.read_table(tmp_path / "x.pq"), expected)


def test_a_dictionary_column_has_the_gaps_of_a_plain_one(tmp_path):
    words = ["yes", "NA", "no", "yes", "no", "?"]
    pq.write_table(pa.table({"a": words}), tmp_path / "plain.pq")
    pq.write_table(pa.table({"a": pa.array(words).dictionary_encode()}), tmp_path / "arrow.pq")
    pd.DataFrame({"a": pd.Categorical(words)}).to_parquet(tmp_path / "pandas.pq")
    for path in tmp_path.iterdir():
        assert hm.units_for(hm.read_table(path)).schema.columns[0].labels == ("no", "yes")


def test_an_int96_date_may_be_late(tmp_path):
    dates = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 12)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"until": dates}), tmp_path / "x.pq", **options)
    assert hm.read_table(tmp_path / "x.pq")["until"].tolist() == dates


@pytest.mark.parametrize("index", [["shop"], ["shop", "day"]])
def test_a_named_index_names_the_rows(tmp_path, index):
    frame = pd.DataFrame({"shop": [7, 7, 9], "day": [*"aba"], "sold": [1, 0, 1]}).set_index(index)
    frame.to_parquet(tmp_path / "x.pq")
    found = hm.read_table(tmp_path / "x.pq")
    assert found.to_dict("tight") == frame.to_dict("tight")


@pytest.mark.parametrize("name", ["x.xlsx", "x.csv"])
def test_a_spreadsheets_errors_are_missing_cells(tmp_path, name):
    frame = pd.DataFrame({"a": [1.5, "#REF!", "#DIV/0!", 2], "b": ["x", "#VALUE!", "#WERT!", "y"]})
    (frame.to_csv if name == "x.csv" else frame.to_excel)(tmp_path / name, index=False)
    with pytest.warns(UserWarning, match="#DIV/0! were read as missing cells, in columns 'a', 'b'"):
        found = hm.read_table(tmp_path / name, header=True)
    assert found.fillna(0).to_dict("list") == {"a": [1.5, 0, 0, 2], "b": ["x", 0, 0, "y"]}


def test_serial_numbers_that_are_dates_are_read_as_dates(tmp_path):
    book, days = openpyxl.Workbook(), [datetime.datetime(2024, 1, day) for day in (5, 6, 7)]
    sheet = book.active
    for row in ["mixed", "local", "n"], [days[0], 45296, 45296], [45297] * 3, [days[2], 45298, 1]:
        sheet.append(row)
    for cell in sheet["B"][1:]:
        cell.number_format = "General"
        cell._style.numFmtId = 31  # year, month and day, in Japanese or Chinese Excel
    book.save(tmp_path / "x.xlsx")
    found = hm.read_table(tmp_path / "x.xlsx").to_dict("list")
    assert found == {"mixed": days, "local": days, "n": [45296, 45297, 1]}


def test_bare_serial_numbers_under_the_name_of_an_event_are_dates():
    days = np.random.default_rng(0).integers(44_000, 45_000, 50)
    X = pd.DataFrame({"joined": days, "salary": days, "created": days % 90})
    assert hm.units_for(X).schema.names == ("salary", "created")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_north_america_and_a_gap_stay_apart(tmp_path, suffix):
    frame = pd.DataFrame({"region": ["NA", "EU", None, "AS"] * 5, "n": [0, 1] * 10})
    hm.write_table(frame, path := tmp_path / f"X{suffix}")
    model = hm.RBM(hm.units_for(table := hm.read_table(path)), 2)
    filled = hm.impute(model, table, sweeps=2, seed=0)["region"]
    assert list(filled[:2]) == ["NA", "EU"]
    assert {*filled} == {"AS", "EU", "NA"}
    assert np.isnan(model.encode(table, missing=True).values(slice(4))[:, 0]).tolist() == [
        0,
        0,
        1,
        0,
    ]


def test_none_beside_counts_from_one_is_named(tmp_path):
    (path := tmp_path / "X.csv").write_text("kids,pets\nNone,0\n1,None\n2,1\n")
    with pytest.warns(UserWarning, match="None was read as missing in column 'kids', where"):
        assert hm.read_table(path).isna().sum().tolist() == [1, 1]


def test_a_blank_line_within_one_column_is_named(tmp_path):
    (path := tmp_path / "X.csv").write_text("kg\n1.5\n\n2.5\n")
    with pytest.warns(UserWarning, match="the first at line 3, were skipped"):
        assert hm.read_table(path)["kg"].tolist() == [1.5, 2.5]

import csv
import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import harmonium as hm
from harmonium import read_table, write_table
from harmonium._io.reading import read_column
from harmonium._io.writing import check_table_output

NAN = np.nan
ROWS = [[0, 1, 1], [1, 0, 1], [0, 0, 1]]


def model_of(columns):
    if isinstance(columns, int):
        return hm.RBM(columns, 1)
    return hm.RBM(hm.units_for(pd.DataFrame(dict.fromkeys(columns, (0, 1, 1, 0)))), 1)


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", columns=None, **options):
        if columns:
            options["model"] = model_of(columns)
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **options)

    return read


WITHOUT_NAMES = {
    "commas": "0,1,1\n1,0,1\n0,0,1\n",
    "tabs": "0\t1\t1\n1\t0\t1\n0\t0\t1",
    "aligned": "  0   1 1\n  1\t  0 1 \n  0   0 1\n",
    "old Mac": "0,1,1\r1,0,1\r0,0,1\r",
    "mark and CRLF": "\ufeff0,1,1\r\n1,0,1\r\n0,0,1\r\n\x1a",
    "blank rows": "\n0,1,1\n\n  \n1,0,1\n0,0,1\n,,\n,,\n",
    "padding": " 0 , 1,1\xa0\n1,0 ,  1\n0,0,1 \n",
    "quotes": '"0","1","1"\n"1","0","1"\n"0","0","1"\n',
    "savetxt": "0.0e+00 1.0e+00 1.0e+00\n1.0e+00 0.0e+00 1.0e+00\n0.0e+00 0.0e+00 1.0e+00\n",
    "three decimals": "0,000;1,000;1,000\n1,000;0,000;1,000\n0,000;0,000;1,000\n",
    "trailing delimiter": "0,1,1,\n1,0,1\n0,0,1,\n",
    "margins": ",,,,\n,0,1,1,\n,1,0,1,\n,0,0,1,\n",
    "title": "Survey of 2024,,\n0,1,1\n1,0,1\n0,0,1\n",
    "comments": "# made today\n0,1,1\n# later, more, rows\n1,0,1\n0,0,1\n",
    "pandas' numbers": "0,1,2\n0,1,1\n1,0,1\n0,0,1\n",
    "pandas' numbers and index": ",0,1,2\n0,0,1,1\n1,1,0,1\n2,0,0,1\n",
}
WITH_NAMES = {
    "commas": "a,b,c\n0,1,1\n1,0,1\n0,0,1\n",
    "mark": "\ufeffa;b;c\r\n0;1;1\r\n1;0;1\r\n0;0;1\r\n",
    "padding": " a , b , c \n0, 1, 1\n1, 0, 1\n0, 0, 1\n",
    "Markdown's fence": "```csv\na,b,c\n0,1,1\n1,0,1\n0,0,1\n```\n",
    "Excel's hint": "sep=;\na;b;c\n0;1;1\n1;0;1\n0;0;1\n",
    "titles": 'Survey, 2024\n5" disks;;\n;;\na;b;c\n0;1;1\n1;0;1\n0;0;1\n',
    "long title": "A survey made in the spring\na b c\n0 1 1\n1 0 1\n0 0 1\n",
    "margins": ",Survey,,\n,a,b,c\n,0,1,1\n,1,0,1\n,0,0,1\n",
    "trailing delimiter in rows": "a,b,c\n0,1,1,\n1,0,1,\n0,0,1,\n",
    "trailing delimiter in header": "a,b,c,\n0,1,1\n1,0,1\n0,0,1\n",
    "savetxt": "# a b c\n0 1 1\n1 0 1\n0 0 1\n",
    "pandas' index": ",a,b,c\n0,0,1,1\n1,1,0,1\n2,0,0,1\n",
    "pandas' index, joined": ",a,b,c\n0,0,1,1\n7,1,0,1\n0,0,0,1\n",
    "pandas' index, saved again": "Unnamed: 0,a,b,c\n0,0,1,1\n1,1,0,1\n2,0,0,1\n",
    "R's write.csv": '"","a","b","c"\n"1",0,1,1\n"2",1,0,1\n"3",0,0,1\n',
    "R's write.table": '"a" "b" "c"\n"Al B" 0 1 1\n"Cy" 1 0 1\n"Di" 0 0 1\n',
}


@pytest.mark.parametrize("text", WITHOUT_NAMES.values(), ids=WITHOUT_NAMES)
def test_text_without_names_gives_the_same_bytes(read, text):
    X = read(text)
    assert isinstance(X, np.ndarray)
    assert X.dtype == np.uint8
    assert X.tolist() == ROWS


@pytest.mark.parametrize("text", WITH_NAMES.values(), ids=WITH_NAMES)
def test_text_with_names_gives_the_same_frame(read, text):
    frame = read(text)
    assert list(frame.columns) == ["a", "b", "c"]
    assert frame.to_numpy().dtype == np.uint8
    assert frame.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("y,n,x", ["y", "n", "x"]),
        ("2019,2020,2021", ["2019", "2020", "2021"]),
        ("1,2,3", ["1", "2", "3"]),
        ("# of kids,b,c", ["# of kids", "b", "c"]),
        ('"two\nlines","a,b;c",größe', ["two\nlines", "a,b;c", "größe"]),
    ],
)
def test_unusual_names(read, line, names):
    frame = read(f"{line}\n0,1,1\n1,0,1\n0,0,1\n")
    assert list(frame.columns) == names
    assert frame.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    "text", ["0.1,0.25\n1e-3,1\n", "0,1;0,25\n1,0E-03;1\n", '"0,1","0,25"\n"0,001",1\n']
)
def test_fractions_are_read_exactly(read, text):
    assert read(text).tolist() == [[0.1, 0.25], [0.001, 1]]


def test_missing_cells_are_nan(read):
    X = read("1,,0\nNA, ? ,n/a\n#N/A,nan,1\n")
    np.testing.assert_array_equal(X, [[1, NAN, 0], [NAN, NAN, NAN], [NAN, NAN, 1]])


def test_an_empty_last_column_is_kept_if_the_model_needs_it(read):
    np.testing.assert_array_equal(read("1,0,\n1,1,\n", columns=3), [[1, 0, NAN], [1, 1, NAN]])
    assert read("1,0,\n1,1,\n", columns=2).tolist() == [[1, 0], [1, 1]]


def test_a_row_of_bare_delimiters_is_not_lost_in_silence(read):
    with pytest.warns(UserWarning, match=r"table\.csv: .*line 2, were skipped"):
        assert read("1,1\n,\n0,0\n").tolist() == [[1, 1], [0, 0]]


def test_a_first_line_with_two_readings_is_reported_and_can_be_settled(read):
    text = "0,1\n1,1\n0,0\n"
    with pytest.warns(UserWarning, match="line 1 .* header=True or header=False"):
        assert len(read(text)) == 3
    assert len(read(text, header=False)) == 3
    assert read(text, header=True).tolist() == [[1, 1], [0, 0]]


def test_a_header_is_matched_to_the_models_columns(read):
    frame = read("B,note,a\n0,007,1\n1,NA,1\n", columns=["a", "b"])
    assert list(frame.columns) == ["b", "note", "a"]
    assert frame.to_dict("list") == {"b": [0, 1], "note": ["007", "NA"], "a": [1, 1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "header but no rows"),
        ("a,b,c\nx,1,y\n\nx,1\nz,2,y\nx,3,y\n", r"line 4 \('x, 1'\) has 2 cells"),
        ("a,b\nx,1\nSmith, J,2\nx,3\ny,4\n", "line 3 .* Put quotes around"),
        ("weight\n0,5\n1,25\n3,5\n", "decimal='comma' or decimal='point'"),
        ("0,1,1\n1,0\n0,0,1\n1,1,1\n", "line 2 .* has 2 cells but the table has 3"),
        ("0,1,1\n1,0,1,1\n0,0,1\n1,1,1\n", "line 2 .* has 4 cells but the table has 3"),
        ("a,b,c\n0,1,1,0\n1,0,1,1\n0,0,1,1\n", "header, line 1 .* has 3 names but the rows have 4"),
        (",b,c\n0,1,1\n1,0,1\n0,0,1\n", "column 1 has no name"),
        ("a,b,a\n0,1,1\n", "2 columns are named 'a'"),
        ("a;b\n0;1\n1,234;1\n", "line 3, column 'a' .* decimals or thousands.* decimal="),
        ("a;b\n987;1\n1.234;1\n", "line 3, column 'a' .* decimals or thousands"),
        ("a;b\n0,5;1\n0.5;1\n1.234;1\n", "line 4, column 'a' .* decimals or thousands"),
        ("a,b\n" + "0,x\n" * 200 + '0,"x\n1,y\n', "line 202 opens a quote"),
        ('a,b\n0,"1\n1,1\n', "line 2 opens a quote"),
        ("größe,b\n0,1\n".encode("cp1252"), "encoding='cp1252'"),
        ("a,b\n0,1\n".encode("utf-16"), "encoding='utf-16'"),
    ],
)
def test_bad_text_is_refused_by_file_line_and_column(read, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    frame = read("größe\tb\n0\t1\n".encode(encoding), encoding=encoding)
    assert frame.to_dict("list") == {"größe": [0], "b": [1]}


def test_later_rows_may_differ_from_the_first(read):
    text = "1;0\n" * 600
    np.testing.assert_array_equal(read(text + "0,1;?\n"), [[1, 0]] * 600 + [[0.1, NAN]])
    assert read(text + "1;x\n")[1].tolist() == ["0"] * 600 + ["x"]
    with pytest.raises(ValueError, match=r"line 601 .* has 3 cells"):
        read(text + "1;0;1\n")


def test_gzip(read):
    packed = gzip.compress(WITHOUT_NAMES["commas"].encode())
    assert read(packed, "table.data.gz").tolist() == ROWS
    with pytest.raises(ValueError, match="cut off"):
        read(packed[:-9], "table.data.gz")


def test_npy_is_memory_mapped(tmp_path):
    np.save(tmp_path / "X.npy", ROWS)
    X = read_table(tmp_path / "X.npy")
    assert isinstance(X, np.memmap)
    assert X.tolist() == ROWS


def test_npz_with_several_arrays_needs_a_key(tmp_path):
    path = tmp_path / "X.npz"
    np.savez(path, train=ROWS, test=ROWS[:1])
    assert read_table(f"{path}:test").tolist() == ROWS[:1]
    for source in (path, f"{path}:valid"):
        with pytest.raises(ValueError, match=r"X\.npz:NAME, with one of 'train', 'test'"):
            read_table(source)


@pytest.mark.parametrize("text", ["a b\nc\nc\n", 'label\r\n"a b"\r\n\r\nc\r\nc', "a b,\nc,\nc,\n"])
def test_a_column_has_a_name_only_if_it_has_a_line_to_spare(tmp_path, text):
    (tmp_path / "y.csv").write_text(text, newline="")
    assert read_column(tmp_path / "y.csv", 3).tolist() == ["a b", "c", "c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n3\n", "each of the 2 rows"),
        ("a\nb\na\n", "each of the 2"),
        ("0;a\n1;b\n", "2 cells"),
    ],
)
def test_a_column_of_another_shape_is_refused(tmp_path, text, message):
    (tmp_path / "y.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_column(tmp_path / "y.csv", 2)


@pytest.mark.parametrize("suffix", [".csv", ".txt"])
def test_text_columns_stay_text_and_come_back(tmp_path, suffix):
    frame = pd.DataFrame({"a": [1, 0, 1], "note": ["=A1", "-3", "x, y"], "b": [0, 0, 1]})
    write_table(frame, tmp_path / f"X{suffix}")
    assert "'=A1" in (tmp_path / f"X{suffix}").read_text()
    assert "'-3" not in (tmp_path / f"X{suffix}").read_text()
    assert read_table(tmp_path / f"X{suffix}").to_dict() == frame.to_dict()


def test_sparse_stays_sparse(tmp_path):
    sparse.save_npz(tmp_path / "X.npz", sparse.csr_array(np.array(ROWS)))
    assert read_table(tmp_path / "X.npz").toarray().tolist() == ROWS


@pytest.mark.parametrize(("name", "save"), [("X.npy", np.save), ("X.npz", np.savez)])
def test_bad_arrays_are_refused(tmp_path, name, save):
    path = tmp_path / name
    for array, message in [
        (np.array([[{}]]), "Python objects, which are never loaded"),
        (np.array([[1j]]), "not real numbers"),
        (np.zeros((2, 4, 4)), r"shape \(2, 4, 4\).*reshape"),
        (np.zeros((0, 4)), "at least one row"),
    ]:
        save(path, array)
        with pytest.raises(ValueError, match=message):
            read_table(path)
    save(path, np.ones((9, 9)))
    for length in (400, 0):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(ValueError, match="cut off"):
            read_table(path)


def test_a_missing_or_foreign_file_is_named(tmp_path, read):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv: no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(
        ValueError, match=r"book\.xls: this is an old .* Office file, which is not read"
    ):
        read(b"PK", "book.xls")
    for name in "x.xlsx", "x.parquet", "x.csv.bz2", "x.csv.xz", "x.csv.zst", "x.zip":
        with pytest.raises(ValueError, match=rf"{name}: the file is cut off, damaged or not a"):
            read("a,b\n0,1\n1,1\n" * 9, name)


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".txt", ".csv.gz", ".npy", ".npz", ".parquet"])
def test_an_array_comes_back_as_written(tmp_path, suffix):
    X = np.array([[1, 0.1, NAN], [NAN, NAN, NAN], [0, 1 / 3, 1e-30]])
    write_table(X, tmp_path / f"X{suffix}")
    np.testing.assert_array_equal(read_table(tmp_path / f"X{suffix}"), X)


def test_whole_numbers_stay_whole(tmp_path):
    frame = pd.DataFrame({"a": [1.0, 0.0], "b": [NAN, 1.0], "c": [0.5, 1.0], "d": [True, False]})
    write_table(frame, tmp_path / "X.csv")
    assert (tmp_path / "X.csv").read_text() == "a,b,c,d\n1,NA,0.5,True\n0,1,1,False\n"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt"])
@pytest.mark.parametrize(
    "names",
    [
        ["=1+1", "-dose", "@home"],
        ["'=x", "+x", "it's"],
        ["# of pets", 'a "b"', "c;d,e"],
        ["1", "NA", "0.5"],
    ],
)
def test_names_stay_text_and_come_back(tmp_path, names, suffix):
    path = tmp_path / f"X{suffix}"
    for index in (None, ["=A1", "#7", "Al B"]):
        frame = pd.DataFrame(np.array(ROWS, np.uint8), columns=names, index=index)
        write_table(frame, path)
        pd.testing.assert_frame_equal(read_table(path), frame)
        delimiter = {".csv": ",", ".tsv": "\t", ".txt": " "}[suffix]
        for row in csv.reader(path.read_text().splitlines(), delimiter=delimiter):
            assert not any(cell.startswith(tuple("=+-@")) for cell in row)


def test_an_unknown_output_format_is_refused_early(tmp_path):
    with pytest.raises(ValueError, match=r"End it in \.csv"):
        check_table_output(tmp_path / "X.xls")
    with pytest.raises(ValueError, match=r"a sheet holds 1,048,575"):
        check_table_output(tmp_path / "X.xlsx", (2**20, 3))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("wanted", [["2", "0", "1"], ["2", "1"]])
def test_numbered_columns_keep_their_names_for_a_model_that_has_them(read, wanted):
    table = read("0,1,2\n0,1,1\n1,0,1\n0,0,1\n", columns=wanted)
    np.testing.assert_array_equal(table[wanted], np.array(ROWS)[:, [*map(int, wanted)]])


PEOPLE = {
    "id": ["007", "008", "010", "011"],
    "ward": ["north", "Zürich, east", None, "north"],
    "kg": [61.5, NAN, 1074.25, -80.0],
    "steps": [1200, 900, 15000, 4],
}
SAVED = {
    "clean": 'id,ward,kg,steps\n007,north,61.5,1200\n008,"Zürich, east",,900\n010,,1074.25,15000\n'
    "011,north,-80,4\n",
    "German": "\ufeffid;ward;kg;steps\r\n007;north;61,5;1.200\r\n008;Zürich, east;NA;900\r\n"
    "010;;1.074,25;15.000\r\n011;north;-80;4\r\n",
    "French": "id;ward;kg;steps\n007;north;61,5;1\u202f200\n008;Zürich, east;?;900\n"
    "010;;1\xa0074,25;15 000\n011;north;\u221280;4\n",
    "accounts": 'id,ward,kg,steps\n007,north,61.50,"1,200"\n008,"Zürich, east",n/a,900\n'
    '010,,"1,074.25","15,000"\n011,north,(80.00),4\n',
    "titles": "Ward survey,,,\nExported,2024-01-05,,\nRows,4,,\n,,,\n,Patient,Measured,\n"
    'id,ward,kg,steps\n007,north,61.5,1200\n\n008,"Zürich, east",,900\n010,,1074.25,15000,\n'
    "id,ward,kg,steps\n011,north,-80,4\n,,,\n",
    "spaces": 'id ward kg steps\n007 north  61.5 1200\n008 "Zürich, east" NA 900\n'
    '010 "" 1074.25 15000\n011 north -80 4\n',
}


def is_people(frame):
    pd.testing.assert_frame_equal(frame, pd.DataFrame(PEOPLE, dtype=object), check_dtype=False)
    return [dtype.kind for dtype in frame.dtypes] == list("OOfi")


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_mixed_table_as_people_save_it(read, text):
    assert is_people(read(text))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (SAVED["clean"].replace("steps\n", "steps\n,,(kg),a day\n"), "line 2 .* of the header"),
        (SAVED["clean"].replace("steps\n", "steps\n,,[kg],\n"), "line 2 .* of the header"),
        (SAVED["clean"] + "Total,,1055.75,17104\n", "line 6 was skipped as a row of totals"),
        (SAVED["clean"] + "Mean,,263.9,4276\nSD,,12.5,80\n", "line [67] .* a row of totals"),
        (SAVED["clean"] + ",,,\nSource: Census 2024,,,\n", "line 7 was skipped as a note|line 6"),
    ],
)
def test_units_and_totals_are_skipped_with_a_warning(read, text, warning):
    with pytest.warns(UserWarning, match=warning):
        assert is_people(read(text))


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("\nrepublican,n,y\ndemocrat,?,y\ndemocrat,y,n\n", None, 3),
        ("party,tax,aid\nrepublican,n,y\ndemocrat,?,y\ndemocrat,y,n\n", "party tax aid", 3),
        ("Al,,,,3\nBo,1,2,3,4\nCy,2,3,4,5\n", None, 3),
        ("Real HG01_A 0 1\nReal HG01_B 1 1\nReal HG02_A 1 0\n", None, 3),
        ("land,2019,2020\nPeru,1.5,7\nChad,2.5,9\n", "land 2019 2020", 2),
        ("who,1,2,3\n11,4,5,1\n12,2,2,3\n", "who 1 2 3", 2),
        ("1,2,3\nA,C,-\nA,G,-\nA,C,T\nA,C,-\n", "1 2 3", 4),
        ("tags,n\na;b,1\nc;d,2\n", "tags n", 2),
        ("#,colour\n#1,#FF0000\n#2,#00FF00\n", "# colour", 2),
        ("town\nNew York\nSan Diego\nNew York\nNew York\n", "town", 4),
        ("1,2\n3,4\n5,6\n", None, 3),
    ],
)
def test_the_header_is_told_from_words_and_numbers(read, text, names, rows):
    table = pd.DataFrame(read(text))
    assert len(table) == rows
    assert list(table.columns) == (names.split() if names else list(range(table.shape[1])))


def test_a_line_of_questions_under_the_header_is_skipped_with_a_warning(read):
    text = "Q1,Q2\nDo you smoke?,Which party?\n" + "No,dem\nYes,rep\n" * 4
    with pytest.warns(UserWarning, match="line 2 .* of the header"):
        assert read(text).to_numpy().tolist() == [["No", "dem"], ["Yes", "rep"]] * 4


def test_a_last_row_that_only_looks_like_a_summary_stays(read):
    assert list(read("name,age\nAl,30\nBo,41\nCy,52\nMax,9\n")["age"]) == [30, 41, 52, 9]


@pytest.mark.parametrize(
    ("first", "rest", "taken"),
    [("party,1,2", "rep,3,1\ndem,2,3\n", "data"), ("green,Other,b", "rep,N,b\ndem,S,a\n", "names")],
)
def test_a_first_line_that_is_partly_like_the_data_is_reported(read, first, rest, taken):
    with pytest.warns(UserWarning, match=f"was read as {taken}. Give header=True"):
        read(f"{first}\n{rest * 5}")


def test_a_first_line_of_words_with_two_readings_is_reported(read):
    text = "red,cat\nblue,dog\ngreen,owl\n"
    with pytest.warns(UserWarning, match="was read as names. Give header=True or header=False"):
        assert len(read(text)) == 2
    assert len(read(text, header=False)) == 3
    assert len(read(text, columns=["Red", "cat"])) == 2


def test_the_decimal_mark_can_be_settled(read):
    text = "a;b\n1,234;1\n5;1.500\n"
    assert read(text, decimal="comma").to_numpy().tolist() == [[1.234, 1], [5, 1500]]
    assert read(text, decimal="point").to_numpy().tolist() == [[1234, 1], [5, 1.5]]
    assert read("w\n0,5\n1,25\n", decimal="comma")["w"].tolist() == [0.5, 1.25]
    assert read("a,b\n1.234,1\n5,2\n")["a"].tolist() == [1.234, 5]


def test_long_codes_keep_their_digits(read):
    codes = ["90071992547409931", "90071992547409932"]
    assert read(f"code,a\n{codes[0]},1\n{codes[1]},0\n")["code"].tolist() == codes


@pytest.mark.parametrize(
    "suffix",
    [".csv", ".tsv.gz", ".csv.bz2", ".csv.xz", ".csv.zst", ".csv.zip", ".xlsx", ".parquet"],
)
def test_a_mixed_table_comes_back_from_every_format(tmp_path, suffix):
    write_table(pd.DataFrame(PEOPLE), tmp_path / f"X{suffix}")
    assert is_people(read_table(tmp_path / f"X{suffix}").replace("NA", None))


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "X.zip", "w") as archive:
        archive.writestr("survey/people.csv", SAVED["German"])
        archive.writestr("__MACOSX/survey/._people.csv", b"\0\5")
    assert is_people(read_table(tmp_path / "X.zip"))
    with zipfile.ZipFile(tmp_path / "X.zip", "a") as archive:
        archive.writestr("README", "")
    with pytest.raises(ValueError, match="has 2 files"):
        read_table(tmp_path / "X.zip")


def test_the_sheet_with_the_table_is_found_or_asked_for(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "X.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("Wave 1")
    rows = pd.DataFrame(PEOPLE).replace(NAN, None).to_numpy().tolist()
    for row in ["Survey"], [], list(PEOPLE), *rows:
        sheet.append([None, *row])
    book.save(path)
    assert is_people(read_table(path))
    other = book.create_sheet("Wave 2")
    for row in ["a", "b", "c"], [1.234, "0,5", datetime.date(2024, 1, 5)], [2, "1,5", None]:
        other.append(row)
    book.save(path)
    for name in None, "Wave 3":
        with pytest.raises(ValueError, match="sheet= with one of 'Sheet', 'Wave 1', 'Wave 2'"):
            read_table(path, sheet=name)
    assert is_people(read_table(path, sheet="wave 1"))
    assert read_table(f"{path}:Wave 2").iloc[0].tolist() == [1.234, 0.5, pd.Timestamp("2024-01-05")]


def test_text_in_a_sheet_is_never_a_formula(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "#N/A", "@x"], "n": [1, 2, 10**17 + 1]})
    write_table(frame, tmp_path / "X.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "X.xlsx").active["A"]
    assert [(x.value, x.data_type) for x in cells] == [(x, "s") for x in ["=a", *frame["=a"]]]
    assert read_table(tmp_path / "X.xlsx").to_dict() == frame.astype(str).to_dict()


def test_parquet_keeps_its_types_and_may_be_a_folder(tmp_path):
    frame = pd.DataFrame(
        {"a.b": pd.Categorical(["SA", "EU"], ["SA", "EU", "AS"]), "n": pd.array([None, 2**60 + 1])},
        index=["x", "y"],
    )
    (tmp_path / "X.parquet").mkdir()
    frame.to_parquet(tmp_path / "X.parquet" / "part-0.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "X.parquet"), frame)


@pytest.mark.parametrize("name", ["X.sparse.npz", "X.mtx"])
def test_a_sparse_matrix_can_be_written(tmp_path, name):
    write_table(np.array(ROWS, np.uint8), tmp_path / name)
    assert read_table(tmp_path / name).toarray().tolist() == ROWS


def test_arrays_of_text_and_of_records(tmp_path):
    write_table(pd.DataFrame({"a": ["x", "y"], "b": [1.5, NAN]}), tmp_path / "X.npy")
    assert read_table(tmp_path / "X.npy").fillna(0).to_numpy().tolist() == [["x", 1.5], ["y", 0]]
    np.save(tmp_path / "X.npy", np.array([(b"x", 1.5)], [("a", "S1"), ("b", ">f8")]))
    assert read_table(tmp_path / "X.npy").to_dict("list") == {"a": ["x"], "b": [1.5]}

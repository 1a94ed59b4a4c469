import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from harmonium._files import delimited
from harmonium._files.tables import check_table_output, read_column, read_table, write_table

NAN = np.nan
ROWS = [[0, 1, 1], [1, 0, 1], [0, 0, 1]]


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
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
    "words": "No,TRUE,yes\nY, false,True\nn,F,t\n",
    "words among digits": "0,yes,1\n1,0,1\nFALSE,0,1\n",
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
    "R's write.table": '"a" "b" "c"\n"Al B" FALSE 1 1\n"Cy" TRUE 0 1\n"Di" FALSE 0 1\n',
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
    X = read("1,,0\nNA, ? ,n/a\n#N/A,nan,yes\n")
    np.testing.assert_array_equal(X, [[1, NAN, 0], [NAN, NAN, NAN], [NAN, NAN, 1]])


def test_an_empty_last_column_is_kept_if_the_model_needs_it(read):
    np.testing.assert_array_equal(read("1,0,\n1,1,\n", columns=3), [[1, 0, NAN], [1, 1, NAN]])
    assert read("1,0,\n1,1,\n", columns=2).tolist() == [[1, 0], [1, 1]]


def test_a_row_of_bare_delimiters_is_not_lost_in_silence(read):
    with pytest.warns(UserWarning, match=r"table\.csv: .*line 2, were skipped"):
        assert read("1,1\n,\n0,0\n").tolist() == [[1, 1], [0, 0]]


def test_a_first_line_with_two_readings_is_reported_and_can_be_settled(read):
    text = "0,1\n1,1\n0,0\n"
    with pytest.warns(UserWarning, match="line 1 .* --header or --no-header"):
        assert len(read(text)) == 3
    assert len(read(text, header=False)) == 3
    assert read(text, header=True).tolist() == [[1, 1], [0, 0]]


def test_a_header_is_matched_to_the_models_columns(read):
    frame = read("B,note,a\n0,007,1\n1,NA,1\n", columns=["a", "b"])
    assert list(frame.columns) == ["b", "note", "a"]
    assert frame.to_dict("list") == {"b": [0, 1], "note": ["007", "NA"], "a": [1, 1]}
    with pytest.raises(ValueError, match="columns 'b' are not in the header, which has 'a', 'c'"):
        read("a,c\n0,1\n", columns=["a", "b"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "header but no rows"),
        ("a,b\n\n0,1\n1,maybe\n", r"line 4, column 2 \('b'\) holds 'maybe'"),
        (",a,b\n0,0,1\n1,1,inf\n", r"line 3, column 3 \('b'\) holds 'inf'"),
        ("0,0,oops,1\n0,1,1,1\n", "line 1, column 3 holds 'oops'.*--header"),
        ("0,1,1\n#DIV/0!,0,1\n", "line 2, column 1 holds '#DIV/0!'"),
        ("a,b\nkg,cm\n0,1\n", "line 2, column 1 .* holds 'kg'"),
        ("0,1,1\n1,0\n0,0,1\n1,1,1\n", "line 2 .* has 2 cells but the table has 3"),
        ("0,1,1\n1,0,1,1\n0,0,1\n1,1,1\n", "line 2 .* has 4 cells but the table has 3"),
        ("a,b,c\n0,1,1,0\n1,0,1,1\n0,0,1,1\n", "header has 3 names but the rows have 4"),
        (",b,c\n0,1,1\n1,0,1\n0,0,1\n", "column 1 has no name"),
        ("a,b,a\n0,1,1\n", "2 columns are named 'a'"),
        ("a;b\n0;1\n1,234;1\n", "line 3, column 1 .* decimals or thousands"),
        ("a;b\n0,5;1\n1.234;1\n", "line 3, column 1 .* decimals or thousands"),
        ('a,b\n0,"1\n1,1\n', "line 2 opens a quote"),
        ("größe,b\n0,1\n".encode("cp1252"), "--encoding cp1252"),
        ("a,b\n0,1\n".encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_bad_text_is_refused_by_file_line_and_column(read, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    frame = read("größe\tb\n0\t1\n".encode(encoding), encoding=encoding)
    assert frame.to_dict("list") == {"größe": [0], "b": [1]}


def test_later_blocks_may_differ_from_the_first(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 1)
    text = "1;0\n" * 600
    X = read(text + "0,1;?\n")
    np.testing.assert_array_equal(X, [[1, 0]] * 600 + [[0.1, NAN]])
    with pytest.raises(ValueError, match="line 601, column 2 holds 'x'"):
        read(text + "1;x\n")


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
    assert read_column(tmp_path / "y.csv", 3, None).tolist() == ["a b", "c", "c"]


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
        read_column(tmp_path / "y.csv", 2, None)


@pytest.mark.parametrize("suffix", [".csv", ".txt"])
def test_text_columns_stay_text_and_come_back(tmp_path, suffix):
    frame = pd.DataFrame({"a": [1, 0, 1], "note": ["=A1", "-3", "x, y"], "b": [0, 0, 1]})
    write_table(tmp_path / f"X{suffix}", frame)
    assert "'=A1" in (tmp_path / f"X{suffix}").read_text()
    assert "'-3" not in (tmp_path / f"X{suffix}").read_text()
    assert read_table(tmp_path / f"X{suffix}", text=["note"]).to_dict() == frame.to_dict()


def test_sparse_stays_sparse(tmp_path):
    sparse.save_npz(tmp_path / "X.npz", sparse.csr_array(np.array(ROWS)))
    assert read_table(tmp_path / "X.npz").toarray().tolist() == ROWS


@pytest.mark.parametrize(("name", "save"), [("X.npy", np.save), ("X.npz", np.savez)])
def test_bad_arrays_are_refused(tmp_path, name, save):
    path = tmp_path / name
    for array, message in [
        (np.array([[{}]]), "Python objects, which are never loaded"),
        (np.array([["a"]]), "not real numbers"),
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
    with pytest.raises(ValueError, match=r"not read from \.xlsx files"):
        read(b"PK", "book.xlsx")


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".txt", ".csv.gz", ".npy", ".npz"])
def test_an_array_comes_back_as_written(tmp_path, suffix):
    X = np.array([[1, 0.1, NAN], [NAN, NAN, NAN], [0, 1 / 3, 1e-30]])
    write_table(tmp_path / f"X{suffix}", X)
    np.testing.assert_array_equal(read_table(tmp_path / f"X{suffix}"), X)


def test_whole_numbers_stay_whole(tmp_path):
    frame = pd.DataFrame({"a": [1.0, 0.0], "b": [NAN, 1.0], "c": [0.5, 1.0], "d": [True, False]})
    write_table(tmp_path / "X.csv", frame)
    assert (tmp_path / "X.csv").read_text() == "a,b,c,d\n1,NA,0.5,1\n0,1,1,0\n"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt"])
@pytest.mark.parametrize(
    "names",
    [
        ["=1+1", "-dose", "@home"],
        ["'=x", "+", "it's"],
        ["# of pets", 'a "b"', "c;d,e"],
        ["1", "NA", "0.5"],
    ],
)
def test_names_stay_text_and_come_back(tmp_path, names, suffix):
    path = tmp_path / f"X{suffix}"
    for index in (None, ["=A1", "#7", "Al B"]):
        frame = pd.DataFrame(np.array(ROWS, np.uint8), columns=names, index=index)
        write_table(path, frame)
        pd.testing.assert_frame_equal(read_table(path), frame)
        delimiter = {".csv": ",", ".tsv": "\t", ".txt": " "}[suffix]
        for row in csv.reader(path.read_text().splitlines(), delimiter=delimiter):
            assert not any(cell.startswith(tuple("=+-@")) for cell in row)


def test_an_unknown_output_format_is_refused_early(tmp_path):
    with pytest.raises(ValueError, match=r"End it in \.csv"):
        check_table_output(tmp_path / "X.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("wanted", [["2", "0", "1"], ["2", "1"]])
def test_numbered_columns_keep_their_names_for_a_model_that_has_them(read, wanted):
    table = read("0,1,2\n0,1,1\n1,0,1\n0,0,1\n", columns=wanted)
    np.testing.assert_array_equal(table[wanted], np.array(ROWS)[:, [*map(int, wanted)]])

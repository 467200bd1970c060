"""However a table is saved, it gives the same features and labels, or a clear error."""

import csv
import gzip
import io
import json
import tempfile
import zipfile
from contextlib import suppress
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from mklserve.data.limits import Limits
from mklserve.data.readers import splitting
from mklserve.errors import InvalidInputError, LimitExceededError, MKLServeError, UnavailableError
from mklserve.learn.arrays import dense
from tests.data.reading import encoded, labels_of, prepared, read

HEADER = ["petal size", "weight", "label"]
ROWS = [
    [1.5, 1200, "é"],
    [2.25, None, "b"],
    [-0.5, 30, "é"],
    [4.0, 41, "b"],
    [0.125, 7, "é"],
    [3.5, 19, "b"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def text(delimiter=",", missing="", header=HEADER, **options):
    buffer = io.StringIO()
    rows = [[missing if cell is None else cell for cell in row] for row in ROWS]
    csv.writer(buffer, delimiter=delimiter, **{"lineterminator": "\n", **options}).writerows(
        [header, *rows] if header else rows
    )
    return buffer.getvalue()


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(buffer):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("data")
    for row in (["Measurements 2024"], [], HEADER, *ROWS):
        sheet.append([None, *row])
    book.save(buffer)


def zipped(buffer, readme=False):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("../data.csv", text())
        if readme:
            archive.writestr("README.md", "# Petals")


def old_workbook(buffer):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([HEADER, *ROWS], 2):
        for column, cell in enumerate(cells, 1):
            sheet.write(row, column, cell)
    book.save(buffer)


ARFF = """% note
@RELATION r
@attribute 'petal size' real
@attribute weight numeric
@attribute label { é , b }
@data
"""
SAME_TABLE = {
    "clean": text(),
    "tabs": text("\t"),
    "semicolons and decimal commas": text(";").replace(".", ","),
    "thousands": text(";").replace(".", ",").replace("1200", "1.200"),
    "quoted thousands": text().replace("1200", '"1,200"'),
    "aligned": "\n".join(
        "".join(f"{'?' if c is None else c:>14}" for c in row) for row in [HEADER, *ROWS]
    ),
    "single spaces": text(" ", "NA"),
    "crlf": text(lineterminator="\r\n"),
    "carriage returns": text(lineterminator="\r"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "utf-16 without a mark": text().encode("utf-16-le"),
    "windows-1252": text().encode("cp1252"),
    "title": "Measurements, spring 2024\n\n" + text(),
    "padded title": "Measurements,,\n,,\n" + text(),
    "separator hint": "sep=;\n" + text(";"),
    "footnote": text() + "\nSource: our own lab\n",
    "empty rows": text().replace("\n", "\n\n,,\n"),
    "no header": text(header=None),
    "question marks": text(missing="?"),
    "stray spaces": text().replace(",", " , "),
    "trailing delimiters": text().replace("\n", ",\n"),
    "two files joined": text().replace("\n4.0", "\n" + ",".join(HEADER) + "\n4.0"),
    "unicode minus": text().replace("-", "−"),
    "R row names": '"petal size" "weight" "label"\n'
    + "".join(f'"{i}" {line}\n' for i, line in enumerate(text(" ", "NA", None).splitlines(), 1)),
    "gzip": gzip.compress(text().encode()),
    "zip": saved(zipped),
    "xlsx": saved(workbook),
    "xls": saved(old_workbook),
    "ods": saved(lambda b: FRAME.to_excel(b, engine="odf", index=False)),
    "doubled tabs": text("\t", "NA").replace("5\t", "5\t\t"),
    "one row with a doubled tab": text("\t").replace("4.0\t", "4.0\t\t"),
    "spaces before quotes": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "one trailing delimiter": text().replace("41,b", "41,b,"),
    "a row of units": text().replace("\n", "\ncm,g,\n", 1),
    "a heading over the header": "size,mass,\n" + text(),
    "totals and averages": text() + "10.875,1297,Total\n1.8125,259.4,Mean\n",
    "cBioPortal": "#Size\tWeight\tKind\n#NUMBER\tNUMBER\tSTRING\n" + text("\t"),
    "orange": text("\t", "?").replace("\n", "\nc\tcontinuous\té b\n\t\tclass\n", 1),
    "orange prefixes": text(header=["C#petal size", "C#weight", "cD#label"]),
    "keel": ARFF.replace("real", "real [-0.5, 4.0]").replace(
        "@data", "@inputs 'petal size', weight\n@outputs label\n@data"
    )
    + text(missing="<null>", header=None),
    "parquet": saved(FRAME.to_parquet),
    "gzipped parquet": gzip.compress(saved(FRAME.to_parquet)),
    "arff": ARFF + text(missing="?", header=None).replace("\n", " % why\n% more\n", 1),
    "json records": FRAME.to_json(orient="records", indent=2),
    "json columns": FRAME.to_json(),
    "json split": FRAME.to_json(orient="split"),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json with NaN": json.dumps(FRAME.to_dict("records")),
    "npz": saved(
        lambda b: np.savez(b, X=FRAME[HEADER[:2]].to_numpy(), y=FRAME["label"].to_numpy(str))
    ),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_the_same_table_however_it_is_saved(name):
    expected = [
        [size, np.nan if weight is None else weight, weight is None] for size, weight, _ in ROWS
    ]
    result = prepared(SAME_TABLE[name])
    np.testing.assert_array_equal(result.samples.features, expected)
    assert labels_of(result) == [row[2] for row in ROWS]
    schema = prepared(text()).schema
    if name != "npz":
        np.testing.assert_array_equal(
            encoded(schema, read(SAME_TABLE[name], schema=schema)), expected
        )


def test_libsvm_keeps_zeros_implicit_and_may_lack_the_last_features():
    result = prepared("# note\n+1 1:0.5 3:2\n-1 2:1 # why\n+1\n-1 qid:4 1:1 3:4\n")
    assert labels_of(result) == [1, -1, 1, -1]
    assert dense(result.samples.features).tolist() == [[0.5, 0, 2], [0, 1, 0], [0, 0, 0], [1, 0, 4]]
    assert dense(encoded(result.schema, read("0 1:7\n"))).tolist() == [[7, 0, 0]]
    assert dense(encoded(result.schema, read("3:1 9:5\n"))).tolist() == [[0, 0, 1]]


def test_skipping_a_row_of_empty_cells_is_reported():
    assert "lines 3." in read("a,b\n1,2\n,\n3,4\n,\n").notices[0].message


def test_sparse_arff():
    result = prepared(ARFF + "{0 2, 2 b}\n{1 5}\n{0 1, 1 1}\n")
    assert result.samples.features.tolist() == [[2, 0], [0, 5], [1, 1]]
    assert labels_of(result) == ["b", "é", "é"]


def test_a_stack_of_kernels():
    table = read(saved(lambda b: np.savez(b, K=np.ones((2, 3, 3)), y=[1, 2, 1], names=["a", "b"])))
    assert {name: gram.values.shape for name, gram in table.grams.items()} == {
        "a": (3, 3),
        "b": (3, 3),
    }


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("low,big,ok\nhigh,big,bad\nlow,small,ok\nhigh,small,bad\n", False),
        ("price,size,verdict\nhigh,big,bad\nlow,small,ok\nhigh,small,bad\nlow,big,ok\n", True),
        ("0,1,2,3\n.5,.1,.2,1\n.2,.3,.9,0\n", True),
        ("400,402,404,406,kind\n" + "1,5,3,2,a\n2,1,4,4,b\n" * 3, True),
        ("P1  0.4  0.2  cp\nP2  0.1  0.4  im\nP3  0.5  0.4  cp\n", False),
    ],
)
def test_headers_are_told_from_data(content, named):
    assert read(content).origin.named is named


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,c\n", "no data rows"),
        ("a,b,c\n1,2,x\n3,y\n5,6,x\n", "line 3 has 2 cells"),
        ("a,b,c\n1,2,x\n3,4,y\n5,6,x\n7", "line 5 has 1 cells"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,x\n', "Line 3 opens a quote"),
        ("a;c\n1,234;x\n2,500;y\n", "read.decimal"),
        ("a,c\n01/02/2024,x\n03/04/2024,y\n", "read.day_first"),
        ("a,c\n1,x\ninf,y\n", "Row 2 of column 'a' is infinite"),
        ("1 1:2\n2 1:3 1:4\n", "Line 2 is not LIBSVM"),
        ('{"a": 1, "c": 1}\n{"a": \n', "Line 2 is not valid JSON"),
        ('[{"a": [1], "c": 1}]', "holds a list"),
        (ARFF + "1,2\n", "Line 7"),
        (gzip.compress(b"a,b\n" * 99)[:-9], "cut short"),
        (b"\xd0\xcf\x11\xe0 old", "xls file is damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40), r"a picture \(image/png"),
        (b"%PDF-1.7\n", "a PDF"),
        (bytes(range(256)), "is binary"),
        ("1,3 1:2 2:1\n2 1:3 2:4\n", "multi-label LIBSVM: line 1"),
        ("2 1:3 2:4\n1,3 1:2 2:1\n", "multi-label LIBSVM: line 2"),
        (saved(partial(zipped, readme=True)), "zip archive of '../data.csv', 'README.md'"),
        ("ONE\thttp://a\tTP53\tMYC\nTWO\thttp://b\tEGFR\n", "Send it as gene_sets"),
        (saved(lambda b: np.savez(b, X=np.array([[{}]]))), "never opened"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 36 else "",
)
def test_what_cannot_be_read_says_why(content, message):
    with pytest.raises(InvalidInputError, match=message):
        prepared(content)


def test_options_settle_what_is_ambiguous():
    numbers, dates = "a;c\n1,234;x\n2,500;y\n", "a,c\n01/02/1970,x\n03/01/1970,y\n"
    assert prepared(numbers, read={"decimal": "."}).samples.features.ravel().tolist() == [
        1234,
        2500,
    ]
    schema = prepared(numbers, read={"decimal": ","}).schema
    assert encoded(schema, read("a;b\n7,500;0\n")).tolist() == [[7.5]]
    assert prepared(dates, read={"day_first": True}).samples.features.ravel().tolist() == [31, 2]
    assert labels_of(prepared("a,c\n1,NA\n2,EU\n", read={"missing": []})) == ["NA", "EU"]


@pytest.mark.parametrize(
    "name",
    ["clean", "xlsx", "ods", "parquet", "arff", "json lines", "json records", "npz", "orange"],
)
@pytest.mark.parametrize("limit", [{"max_rows": 4}, {"max_columns": 1}, {"max_cells": 8}])
def test_every_format_keeps_the_limits(name, limit):
    with pytest.raises(LimitExceededError, match=next(iter(limit)).upper()):
        read(SAME_TABLE[name], Limits(**limit))


@pytest.mark.parametrize(
    ("content", "setting"),
    [
        ("|" * 5000, "COLUMNS"),
        ("a,b\n" + "1,2\n" * 90 + "1,2" * 6_000_000, "COLUMNS"),
        ("1 " * 5000, "COLUMNS"),
        ("1 1:1 " + "2:1 " * 5000, "COLUMNS"),
        ("1 1:1 99999999999:1\n", "COLUMNS"),
        ("\n" * 70_000 + "a,b\n1,2\n", "ROWS"),
        ("[[0]," + "[0]," * 9000 + "oops", "ROWS"),
        ("[[0" + ",0" * 3_000_000 + "oops", "COLUMNS"),
        ('[{"a": "' + "a" * 9_000_000 + '"}]', "JSON_MB"),
    ],
    ids=range(9),
)
def test_too_much_is_refused_before_it_is_parsed(content, setting):
    with pytest.raises(LimitExceededError, match=f"MKLSERVE_MAX_{setting}"):
        read(content, Limits(max_json_mb=8, max_rows=1000, max_columns=1000))


def test_brackets_in_json_texts_count_as_no_rows():
    content = json.dumps([{"a": '\\"[' * 500_000}, {"a": "b"}])
    assert read(content, Limits(max_rows=1000, max_columns=1000)).n_rows == 2


@pytest.mark.parametrize("far", ["XFD1048576", "XFD5000"])
def test_a_sheet_with_one_far_cell_cannot_exhaust_the_memory(far):
    book = openpyxl.Workbook()
    book.active["A1"], book.active[far] = 1, 2
    with pytest.raises(LimitExceededError):
        read(saved(book.save), Limits(max_unpacked_mb=64))


def test_merged_cells_hold_for_all_their_rows():
    book = openpyxl.Workbook()
    for row in (["Survey"], ["kind", "size"], ["oak", 1.5], [None, 2.5], ["ash", 3.5], [None, 0.5]):
        book.active.append([None, *row])
    for cells in ("B1:C1", "B3:B4", "B5:B6"):
        book.active.merge_cells(cells)
    assert labels_of(prepared(saved(book.save), target="kind")) == ["oak", "oak", "ash", "ash"]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["grün", "weiß"]),
        ("cp1252", ["año", "µg °C €"]),
        ("cp1252", ["à", "côté"]),
        ("utf-8", ["дуб", "é"]),
    ],
)
def test_code_pages_are_recognised_however_late_they_show(encoding, words):
    content = "BMI,label\n" + "1.5,x\n" * 30_000 + "".join(f"2.5,{word}\n" for word in words) * 3
    table = read(content.encode(encoding))
    assert table.column(1).to_pylist()[-2:] == words
    assert any(each.fields.get("encoding") == encoding for each in table.notices) == (
        encoding != "utf-8"
    )


def test_a_header_may_look_like_a_signature():
    assert read("BMI,größe\n1,2\n").names == ["BMI", "größe"]


def test_two_header_rows_are_joined_if_neither_tells_the_columns_apart():
    content = "length,,width,,\nmean,sd,mean,sd,kind\n" + "1.5,2,3,4,a\n2.5,3,4,5,b\n" * 3
    assert read(content).names[:4] == ["length mean", "length sd", "width mean", "width sd"]


def test_only_a_row_that_sums_up_the_others_is_left_out():
    rows = "a,b,kind\n" + "".join(f"{row}.5,{row % 3 + 1},good\n" for row in range(12))
    assert read(rows + "72,24,Gesamt\n").n_rows == 12
    assert read(rows + "6,2,average\n").n_rows == 12
    assert read(rows + "1,3,average\n").n_rows == 13
    assert read(rows + "500,300,good\n").n_rows == 13
    assert read(rows.replace("\n", "\n72,24,Total\n", 1)).n_rows == 12
    assert read(rows.replace("\n", "\n3,2,Total\n", 1)).n_rows == 13


def test_a_row_of_units_may_have_the_unit_1():
    rows = "".join(f"{row}.5,{row}.1,0.{row},{'ab'[row % 2]}\n" for row in range(9))
    assert read("x,y,z,kind\nmm,mm,1,class\n" + rows).n_rows == 9


def test_another_code_page_is_read_once_it_is_named():
    words = ["樫", "楡", "トネリコ"] * 10
    content = "a,kind\n" + "".join(f"1.5,{word}\n" for word in words)
    assert "read.encoding" in read(content.encode("cp932")).notices[0].message
    assert read(content.encode("cp932"), encoding="cp932").column(1).to_pylist() == words


def test_quotes_and_line_breaks_survive_the_cuts_between_pieces(monkeypatch):
    monkeypatch.setattr(splitting, "_PIECE_CHARACTERS", 1)
    monkeypatch.setattr(splitting, "_FEWEST_PIECE_ROWS", 1)
    cells = [f'line {row}\n"of, {"many" * (row % 9)}"\nend' for row in range(50)]
    table = read(pd.DataFrame({"n": range(50), "note": cells}).to_csv(index=False))
    assert table.column(1).to_pylist() == cells
    assert table.file_rows.tolist() == list(range(2, 52))


def test_a_ragged_row_with_a_stray_quote_is_only_ragged():
    with pytest.raises(InvalidInputError, match="line 5 has 2 cells"):
        read('a,b,c\n1,2,x\n3,4,y\n5,6,x\n7, "y\n')


def test_a_delimiter_may_be_any_character():
    assert read('a§b\n1§"x§y"\n', delimiter="§").column(1).to_pylist() == ["x§y"]


def test_a_full_disk_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "r+b"))
    with pytest.raises(UnavailableError, match="No space left"):
        read(gzip.compress(b"a,b\n" * 9999))


def test_a_compression_bomb_is_refused():
    with pytest.raises(LimitExceededError, match="MAX_UNPACKED_MB"):
        read(gzip.compress(b"0" * 2**23), Limits(max_unpacked_mb=1))


WORDS = st.text(st.characters(categories=("L", "N", "P", "Zs")), max_size=8).map(
    lambda word: f"w{word}x"
)


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), WORDS), min_size=2, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_what_the_csv_module_writes_comes_back(rows, delimiter, encoding):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("size", "label"), *rows])
    table = read(buffer.getvalue().encode(encoding))
    assert [float(cell) for cell in table.column(0).to_pylist()] == [size for size, _ in rows]
    assert table.column(1).to_pylist() == [label for _, label in rows]


IN_PROCESS = [content for name, content in SAME_TABLE.items() if name not in ("xlsx", "xls", "ods")]


@given(st.sampled_from(IN_PROCESS), st.data())
def test_damaged_files_give_a_table_or_a_clear_error(content, data):
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=4))
    with suppress(MKLServeError):
        result = prepared(read(bytes(content), Limits(16, 16, 10**4, 10**4, 10**6)))
        assert result.samples.features.shape[0] == len(result.samples.labels)

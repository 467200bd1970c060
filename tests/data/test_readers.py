"""However a table is saved, it gives the same features and labels, or a clear error."""

import csv
import gzip
import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mklserve.data.limits import Limits
from mklserve.errors import InvalidInputError, LimitExceededError, MKLServeError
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


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("../data.csv", text())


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
    assert "lines 3." in read("a,b\n1,2\n,\n3,4\n,\n").notes[0]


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
        (b"\xd0\xcf\x11\xe0 old", "save it as .xlsx"),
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


@pytest.mark.parametrize("name", ["clean", "xlsx", "parquet", "arff", "json lines", "npz"])
@pytest.mark.parametrize("limit", [{"max_rows": 4}, {"max_columns": 1}, {"max_cells": 8}])
def test_every_format_keeps_the_limits(name, limit):
    with pytest.raises(LimitExceededError, match=next(iter(limit)).upper()):
        read(SAME_TABLE[name], Limits(**limit))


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


@given(st.sampled_from(list(SAME_TABLE.values())), st.data())
def test_damaged_files_give_a_table_or_a_clear_error(content, data):
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=4))
    with suppress(MKLServeError):
        result = prepared(read(bytes(content), Limits(16, 10**4, 10**4, 10**6)))
        assert result.samples.features.shape[0] == len(result.samples.labels)

"""What training decided about reading is applied at prediction. No row depends on another."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mklserve.data.tables.inline import from_frame, from_records, from_rows
from mklserve.errors import InvalidInputError
from tests.data.reading import NO_LIMITS, encoded, new_rows, prepared, read

COMMAS = "a;b;class\n1,5;2;x\n1.200,25;3;y\n"
POINTS = "a,b,class\n1.5,2,x\n3.25,3,y\n"


def column(schema, *cells, **options):
    records = from_records([{"a": cell, "b": 1} for cell in cells], NO_LIMITS)
    return encoded(schema, records, **options)[:, 0].tolist()


def test_the_decimal_mark_of_training_holds():
    schema = prepared(COMMAS).schema
    assert encoded(schema, "a;b\n2.500;1\n").tolist() == [[2500, 1]]
    assert encoded(schema, "a;b\n2.500;1\n3,5;1\n").tolist() == [[2500, 1], [3.5, 1]]
    assert encoded(schema, "2,500;1\n").tolist() == [[2.5, 1]]
    assert column(schema, "2.500", read={"decimal": "."}) == [2.5]


def test_a_row_may_show_that_it_uses_the_other_mark_but_its_neighbour_may_not():
    found = new_rows(prepared(COMMAS).schema, "a,b\n2.500,1.5\n2.500,1\n0.5,1\n")
    assert found.features[:, 0].tolist() == [2.5, 2500, 0.5]
    assert "Both decimal marks occur in 'a'" in found.warnings[0].message


def test_a_mark_that_nothing_settles_is_refused():
    with pytest.raises(InvalidInputError, match=r"Row 2 of column 'a' holds '1,234'.*read.decimal"):
        column(prepared(POINTS).schema, "3,5", "1,234")


@pytest.mark.parametrize(
    ("text", "options", "is_told"),
    [
        ("a;b\n1.270;4\n7;5\n", {}, True),
        ("a\tb\n4\t7\nNA\t12.500\n", {}, True),
        ("a;b\n1.270;4\n7;5\n", {"decimal": "."}, False),
        ("a,b\n1.270,4\n7,5\n", {}, False),
        ("a;b\n1.270;0.500\n7;5\n", {}, False),
        ("a;b\n1.270;4,5\n7;5\n", {}, False),
        ("a;b\n1.270;4\n0;5\n", {}, False),
    ],
)
def test_a_point_that_may_mark_thousands_is_pointed_out(text, options, is_told):
    assert ("point_in_doubt" in {told.code for told in read(text, **options).notices}) == is_told


def test_a_number_that_came_as_a_number_is_never_read_as_text():
    schema, book, buffer = prepared(COMMAS).schema, openpyxl.Workbook(), io.BytesIO()
    assert column(schema, 2.125, "3,5", True) == [2.125, 3.5, 1]
    for row in (["a", "b"], [2.125, 1], ["2.125", 1]):
        book.active.append(row)
    book.save(buffer)
    assert encoded(schema, buffer.getvalue())[:, 0].tolist() == [2.125, 2125]


def test_the_order_of_day_and_month_holds():
    schema = prepared("a,b,class\n13/01/1970,1,x\n01/02/1970,2,y\n").schema
    assert column(schema, "02/01/1970") == [1]
    assert column(schema, "02/01/1970", "01/31/1970", "1970-01-04") == [1, 30, 3]
    undecided = prepared("a,b,class\n1970-01-13,1,x\n1970-02-01,2,y\n").schema
    with pytest.raises(InvalidInputError, match=r"Row 2 .*read.day_first"):
        column(undecided, "13/01/1970", "02/01/1970")


@pytest.mark.parametrize(
    "rows",
    [
        "a,c\n-999,NA\nnone yet,none yet\n",
        from_records([{"a": -999, "c": "NA"}, {"a": "none yet", "c": "none yet"}], NO_LIMITS),
        from_frame(pd.DataFrame({"a": [-999.0, np.nan], "c": ["NA", "None Yet"]})),
        from_rows([["-999.0", "NA"], [-999, None]], None, NO_LIMITS),
    ],
)
def test_the_words_for_missing_hold_by_every_door(rows):
    training = "a,c,class\n1,NA,x\n-999,EU,y\n3,none yet,y\n"
    schema = prepared(training, read={"missing": ["none yet", "-999"]}).schema
    np.testing.assert_array_equal(
        encoded(schema, rows), [[np.nan, 1, 0, 1, 0], [np.nan, 1, 0, 0, 1]]
    )


def test_a_code_for_missing_holds_in_a_numeric_array():
    table = from_rows([[1], [-999], [3]], None, NO_LIMITS).with_role("target", "y", [0, 1, 0])
    schema = prepared(table, read={"missing": ["-999"]}).schema
    np.testing.assert_array_equal(
        encoded(schema, from_rows([[-999]], None, NO_LIMITS)), [[np.nan, 1]]
    )


def test_a_boolean_is_read_in_any_usual_spelling_or_else_reported():
    schema = prepared("a,b,class\nyes,1,x\nno,2,y\n").schema
    assert column(schema, "Y", "n", "T", "FALSE", 1, "0.0", True) == [1, 0, 1, 0, 1, 0, 1]
    assert (
        "'maybe' counts as missing" in new_rows(schema, "a,b\nmaybe,1\nyes,1\n").warnings[0].message
    )


def test_the_index_base_of_libsvm_holds():
    schema = prepared("0 0:1 1:3\n1 0:2 1:1\n").schema
    assert encoded(schema, "0 1:7\n").toarray().tolist() == [[0, 7]]
    with pytest.raises(InvalidInputError, match="seems to count its features from 1"):
        encoded(schema, "0 1:7 2:8\n")
    assert encoded(schema, "0 0:0 1:7 2:8\n").toarray().tolist() == [[0, 7]]


def test_held_out_rows_decide_nothing():
    """Only the last row has the category z, or shows what the comma is."""
    rows = "".join(f"{i % 7},000;{'pq'[i % 3 > 0]};{'xy'[i % 2]};1\n" for i in range(20))
    content = f"a;c;class;w\n{rows}1,5;z;x;0\n".replace("0,000", "7,000")
    with pytest.raises(InvalidInputError, match=r"read\.decimal"):
        prepared(content, weight_column="w")
    assert prepared(content, weight_column="w", read={"decimal": ","}).schema.columns[1].words == [
        "p",
        "q",
    ]


NUMBERS = ["2.500", "3,5", "1,234", "0.5", "7", "1.234.567", "12%", "NA", "tall", 2.125, 3, None]
DATES = ["02/03/2024", "13/01/2024", "01/13/2024", "2024-01-05", "soon", None]
WORDS = ["red", "RED", "new", 1, 1.0, "1", True, None]
TRUTHS = ["yes", "N", "maybe", True, 0, None]
ROWS = st.fixed_dictionaries(
    {
        n: st.sampled_from(v)
        for n, v in zip("abdct", (NUMBERS, NUMBERS, DATES, WORDS, TRUTHS), strict=True)
    }
)
SCHEMAS = [
    prepared(content).schema
    for content in (
        "a;b;d;c;t;class\n1,5;2;13/01/2024;red;yes;x\n2,5;3;14/01/2024;1;no;y\n",
        "a,b,d,c,t,class\n1.5,2,2024-01-13,red,yes,x\n,3,2024-01-14,1,no,y\n",
    )
]


@given(st.sampled_from(SCHEMAS), st.lists(ROWS, min_size=2, max_size=6))
def test_a_row_alone_equals_the_row_in_any_batch(schema, records):
    def outcomes(some):
        found = new_rows(schema, from_records(some, NO_LIMITS), on_error="skip")
        return [found.errors.get(i) or repr(row.tolist()) for i, row in enumerate(found.features)]

    assert outcomes(records) == [outcomes([record])[0] for record in records]
    assert outcomes(records[::-1]) == outcomes(records)[::-1]


def test_the_code_page_of_training_holds_unless_the_file_is_unicode():
    text = "tree,class\n" + "dąb,x\nwiąz,y\n" * 3
    result = prepared(text.encode("cp1250"), read={"encoding": "cp1250"})
    for encoding in ("cp1250", "utf-8"):
        found = encoded(result.schema, text.encode(encoding))
        np.testing.assert_array_equal(found, result.samples.features)

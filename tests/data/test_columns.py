"""Column types, identifiers, labels, and matching columns at prediction."""

import numpy as np
import pytest

from mklserve.data.tables.inline import from_columns, from_records, from_rows
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import dense
from mklserve.options import KernelSpec
from tests.data.reading import NO_LIMITS, encoded, labels_of, new_rows, prepared, read

N = 12
SIZES, LABELS = [(7 * row) % 5 + 0.5 for row in range(N)], ["a", "b"] * (N // 2)


def table(**columns):
    return from_columns({"size": SIZES, "label": LABELS, **columns}, NO_LIMITS)


def described(values, name="c", **options):
    return prepared(table(**{name: values}), **options).schema.columns[-1]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "2.5", "NA", "-"] * 3, "numeric"),
        (["10", "$1,200.50", "(3)", "1 000"] * 3, "numeric"),
        (["１２．５", "3"] * 6, "numeric"),
        (["2", "3", "4", "5more"] * 3, "categorical"),
        ([True, False, None] * 4, "boolean"),
        (["Yes", "no"] * 6, "boolean"),
        (["2024-01-31", "2023-05-01T10:00:00Z"] * 6, "date"),
        (["31/01/2024", "01/02/2024"] * 6, "date"),
        (["ACGT" * 4 + "A" * row for row in range(N)], "sequence"),
    ],
)
def test_types_are_detected(values, kind):
    assert (described(values).kind, described(values).left_out) == (kind, None)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", list(range(1, N + 1)), "identifier"),
        ("PassengerId", [(5 * row) % 13 for row in range(N)], "identifier"),
        ("", [str(100 - row) for row in range(N)], "identifier"),
        ("who", [f"person {row}" for row in range(N)], "identifier"),
        ("c", [3] * N, "constant"),
        ("c", [None] * N, "empty"),
        ("acid", [(5 * row) % 13 for row in range(N)], None),
        ("site_id", [1, 2, 3] * 4, None),
    ],
)
def test_useless_columns_are_left_out_unless_kept(name, values, reason):
    assert described(values, name).left_out == reason
    assert described(values, name, keep=[-1]).left_out is None
    assert any(
        each.code.endswith("left_out") for each in prepared(table(**{name: values})).warnings
    ) == bool(reason)


def test_a_slip_in_a_numeric_column_is_reported():
    result = prepared(table(c=[*map(str, SIZES[1:]), "12..5"]))
    assert np.isnan(result.samples.features[-1, 1])
    assert "'12..5'" in result.warnings[-1].message
    rows = from_records([{"size": 1, "c": "tall"}], NO_LIMITS)
    np.testing.assert_array_equal(encoded(result.schema, rows), [[1, np.nan, 1]])
    with pytest.raises(InvalidInputError, match="Row 1 of column 'c' holds 'tall'"):
        encoded(prepared(table(c=SIZES)).schema, rows)


def test_categories_unseen_missing_and_spelt_otherwise():
    schema = prepared(
        table(c=["red", "blue", None] * 4, code=[1, 2] * 6), types={"code": "categorical"}
    ).schema
    rows = [
        {"size": 0, "c": c, "code": code} for c, code in [("RED", 1.0), ("green", "2"), (None, 9)]
    ]
    assert encoded(schema, from_records(rows, NO_LIMITS)).tolist() == [
        [0, 0, 1, 0, 1, 0],
        [0, 0, 0, 0, 0, 1],
        [0, 0, 0, 1, 0, 0],
    ]


def test_kmer_features_give_the_normalised_spectrum_kernel():
    columns = {"s": ["ABAB", "BAAC"] * 6, "label": LABELS}
    result = prepared(
        from_columns(columns, NO_LIMITS), kernels=[KernelSpec(type="spectrum", columns="s", k=2)]
    )
    new = dense(encoded(result.schema, from_records([{"s": "ABZ"}], NO_LIMITS)))
    # ABAB has AB twice and BA once; BAAC has BA, AA and AC; ABZ has AB and the unseen BZ.
    features = dense(result.samples.features)
    assert features[0] @ features[1] == pytest.approx(1 / np.sqrt(5 * 3))
    assert features[0] @ new[0] == pytest.approx(2 / np.sqrt(5 * 2))


def test_prediction_matches_columns_by_name_or_position():
    schema = prepared(table(Id=list(range(N)), weight=SIZES[::-1])).schema
    assert encoded(schema, read("extra, WEIGHT ,Size\nx,2,1\n")).tolist() == [[1, 2]]
    assert encoded(schema, from_rows([[1, 99, 2]], None, NO_LIMITS)).tolist() == [[1, 2]]
    assert encoded(schema, read("1,a,99,2\n", schema=schema)).tolist() == [[1, 2]]
    with pytest.raises(InvalidInputError, match=r"lacks columns.*'weight'"):
        encoded(schema, read("size,other\n1,2\n"))
    with pytest.raises(InvalidInputError, match="has 2 columns but the model expects 3"):
        encoded(schema, from_rows([[1, 2]], None, NO_LIMITS))


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    "labels", [["β-cell", "01", 7, True, 1, "1"], [True, False], [1.5, 2], ["NA", "None"]]
)
def test_json_labels_come_back_exactly(labels):
    labels = labels * (N // len(labels))
    assert typed(labels_of(prepared(table(label=labels)))) == typed(labels)


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        ("7 -1", [7, -1]),
        ("01 1", ["01", "1"]),
        ("true false", [True, False]),
        ("None Mild", ["None", "Mild"]),
    ],
)
def test_file_labels_come_back_as_written(texts, labels):
    content = "x,label\n" + "".join(f"{row}.5,{text}\n" for row, text in enumerate(texts.split()))
    assert typed(labels_of(prepared(content))) == typed(labels)


def test_rows_without_a_label_are_reported():
    assert (
        "rows without a label: 1, 12"
        in prepared(table(label=[None, *LABELS[1:-1], ""])).warnings[1].message
    )


def test_a_continuous_target_is_refused():
    with pytest.raises(InvalidInputError, match="is continuous"):
        prepared(table(price=[row / 7 for row in range(N)]), target="price")


def test_the_guessed_target_is_reported():
    result = prepared(
        from_columns({"kind": LABELS, "a": SIZES, "b": [row / 7 for row in range(N)]}, NO_LIMITS)
    )
    assert "column 'kind' is the target" in result.warnings[0].message


def test_a_constant_last_column_is_not_taken_for_the_target():
    columns = {"a": SIZES, "kind": LABELS, "note": ["ok"] * N}
    assert prepared(from_columns(columns, NO_LIMITS)).schema.target == "kind"


def test_labels_that_look_alike_are_reported():
    assert prepared(table(label=["A", *LABELS[1:]])).warnings[1].code == "labels_merged"


def test_categories_that_look_alike_are_reported():
    colours = ["Red", *(["red", "blue"] * N)[1:N]]
    assert "separate categories: 'Red', 'red'" in prepared(table(c=colours)).warnings[1].message


def test_numbers_with_one_unit_are_numbers_and_another_unit_is_refused():
    result = prepared(table(c=[f"{row % 7}.5 kg/m2" for row in range(N)]))
    assert result.samples.features[:3, 1].tolist() == [0.5, 1.5, 2.5]
    assert encoded(result.schema, "size,c\n1,7kg/m2\n1,8\n")[:, 1].tolist() == [7, 8]
    with pytest.raises(InvalidInputError, match="holds '7 g/m2', but the column is numeric, in kg"):
        encoded(result.schema, "size,c\n1,7 g/m2\n")


def test_a_currency_is_a_unit():
    prices = [f"${row % 7}.50" for row in range(N)]
    schema = prepared(table(c=prices)).schema
    assert encoded(schema, "size,c\n1,$7\n1,8\n")[:, 1].tolist() == [7, 8]
    with pytest.raises(InvalidInputError, match=r"holds '¥7', but the column is numeric, in \$"):
        encoded(schema, "size,c\n1,¥7\n")
    with pytest.raises(InvalidInputError, match=r"mixes '\$', '¥'"):
        prepared(table(c=["¥900", *prices[1:]]))
    assert described(["¥900", *prices[1:]], types={"c": "numeric"}).kind == "numeric"


def test_subtotals_are_no_classes():
    rows = "a,kind\n1,oak\n2,oak\n3,oak Total\n4,elm\n1,elm\n5,elm Total\n"
    with pytest.raises(InvalidInputError, match="'elm Total', 'oak Total' are subtotals"):
        prepared(rows)


def test_mixed_units_are_reported_and_codes_stay_categories():
    mixed = [f"{row % 7} {'cm' if row % 2 else 'mm'}" for row in range(N)]
    assert "units that differ" in prepared(table(c=mixed)).warnings[1].message
    assert described(["1A", "2A", "3A"] * 4).kind == "categorical"


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "[Not Available]", "2", "[Unknown]"] * 3,
        [*(f"{row}.5" for row in range(5)), *["not done"] * 7],
    ],
)
def test_a_column_that_is_half_placeholders_stays_numeric_and_says_so(cells):
    result = prepared(table(c=cells))
    assert result.schema.columns[-1].kind == "numeric"
    assert "has words in" in result.warnings[1].message


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        ("1970-01-02 1:30:00", 25.5),
        ("1970-01-02 01:30:00 UTC", 25.5),
        ("1970-01-02 01:30 EST", 30.5),
        ("1970-01-02 01:30:00 +0100", 24.5),
        ("02JAN1970", 24),
        ("02JAN1970:01:30:00", 25.5),
        ("02/Jan/1970:01:30:00 +0100", 24.5),
        ("1970-01-02 01:30:00 Asia/Tokyo", 16.5),
        ("1970年1月2日", 24),
        ("2-Jan-70", 24),
        ("Friday, January 2, 1970 1:30 PM", 37.5),
        ("2.1.1970", 24),
        ("1970/1/2", 24),
        ("1970-02", 31 * 24),
    ],
)
def test_dates_in_the_usual_spellings(cell, hours):
    result = prepared(table(c=[cell, "1999-01-01"] * 6))
    assert result.schema.columns[1].kind == "date"
    assert result.samples.features[0, 1] == pytest.approx(hours / 24)


@pytest.mark.parametrize("cell", ["10-20-30", "1.2.30", "MARCH1", "SEPT9", "3 marks", "12 May"])
def test_what_only_looks_like_a_date_is_none(cell):
    assert described([cell, "1999-01-01"] * 6).kind == "categorical"


def test_the_cell_that_spoils_a_column_of_dates_is_named():
    cells = [*(f"2024-01-{day:02}" for day in range(1, N)), "soon"]
    assert "not read as dates, because of 'soon'" in prepared(table(c=cells)).warnings[1].message


def test_a_date_may_come_as_pandas_writes_it_but_not_in_seconds():
    schema = prepared(table(c=["2024-01-01", "2024-02-01"] * 6)).schema
    rows = [{"size": 1, "c": 1704110400000}, {"size": 1, "c": -86400000}]
    assert encoded(schema, from_records(rows, NO_LIMITS))[:, 1].tolist() == [19723.5, -1]
    with pytest.raises(InvalidInputError, match="must hold dates"):
        encoded(schema, from_records([{"size": 1, "c": 1704110400}], NO_LIMITS))


def test_a_label_that_means_missing_says_how_to_keep_it():
    content = "x,label\n1.5,NA\n2.5,EU\n3.5,AS\nNA,AS\n"
    assert "'NA' means a missing value. If it is a class" in prepared(content).warnings[2].message
    result = prepared(content, read={"missing": []})
    assert (labels_of(result), result.schema.columns[0].missing) == (["NA", "EU", "AS", "AS"], 1)


def test_a_row_of_units_without_a_label_is_left_out():
    result = prepared("size,label\nkg,\n1.5,a\n2.5,b\n")
    assert (result.samples.features.tolist(), labels_of(result)) == ([[1.5], [2.5]], ["a", "b"])


def test_a_column_that_gives_the_answer_away_is_reported():
    columns = {"region": [0, 0, 1, 1] * 30, "size": SIZES * 10, "label": list("abcd") * 30}
    assert (
        "'region' follows the target"
        in prepared(from_columns(columns, NO_LIMITS)).warnings[-1].message
    )


@pytest.mark.parametrize(
    ("training", "rows", "features"),
    [
        ("400,410,class\n1.5,2,0\n3,4.5,1\n", "410,400\n7,8\n", [[8, 7]]),
        ("a;class\n0,5;x\n1,5;y\n", 'a\n0,25\n""\n2,5\n', [[0.25], [np.nan], [2.5]]),
        ("city,class\nNew York,x\nOslo,y\n", "city\nNew York\nOslo\n", [[1, 0], [0, 1]]),
        ("p,x\nq,y\np,x\nq,y\n", "w\nq\np\n", [[0, 0], [0, 1], [1, 0]]),
        ("# a b class\n1.5 2 0.000000e+00\n3 4.5 1.000000e+00\n", "b,a\n7,8\n", [[8, 7]]),
        ('{"data": [[1, 2], [3, 5]], "target": [0, 1]}', "[[7, 8]]", [[7, 8]]),
        ('{"0": {"a": 1, "class": 0}, "1": {"a": 3, "class": 1}}', "a\n7\n", [[7]]),
        ("0 1:1 2:3\n1 1:2 2:1\n", "2:7\n1:8\n", [[0, 7], [8, 0]]),
    ],
)
def test_small_files_are_predicted_row_for_row(training, rows, features):
    schema = prepared(training).schema
    np.testing.assert_array_equal(dense(encoded(schema, read(rows, schema=schema))), features)


def test_coded_categories_match_across_spellings_and_unseen_ones_are_reported():
    schema = prepared("z,class\n1.0,a\n2.0,b\n", types={"z": "categorical"}).schema
    rows = from_rows([[2], [1.0], [9]], None, NO_LIMITS)
    assert encoded(schema, rows).tolist() == [[0, 1], [1, 0], [0, 0]]
    assert "does not know: '9'" in new_rows(schema, rows).warnings[0].message


def test_libsvm_files_must_count_from_the_same_index():
    with pytest.raises(InvalidInputError, match="from 0"):
        encoded(prepared("0 1:1 2:3\n1 1:2 2:1\n").schema, read("0 0:1 1:3\n"))

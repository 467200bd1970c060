"""Files as laboratories and their programs write them."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.io

from mklserve.data.limits import Limits
from mklserve.data.readers import read_table, read_view_file
from mklserve.data.tables.annotated import annotated_file
from mklserve.errors import InvalidInputError
from mklserve.options import ReadOptions
from tests.data.reading import prepared, read

WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)).round(2)).add_prefix("P")
WIDE = WIDE.assign(SampleID=[f"S{row}" for row in range(30)], outcome=["a", "b"] * 15)
LONG = WIDE.melt(["SampleID", "outcome"], var_name="Assay", value_name="NPX")
LONG = LONG.assign(LOD=LONG["Assay"].str[1])


def table(content):
    content = content if isinstance(content, bytes) else content.encode()
    return read_table(io.BytesIO(content), ReadOptions(), Limits())


def test_a_long_table_is_the_wide_one():
    long, wide = (prepared(frame.to_csv(index=False)) for frame in (LONG[:-1], WIDE))
    expected = wide.samples.features.copy()
    expected[-1, -1] = np.nan
    np.testing.assert_array_equal(long.samples.features[:, :4], expected)
    assert long.ids == wide.ids
    view = io.BytesIO(LONG.drop(columns="outcome").to_csv(index=False).encode())
    assert read_view_file(view, ReadOptions(), Limits()).n_rows == 30
    with pytest.raises(InvalidInputError, match="'S0' has 'P0' more than once"):
        table(pd.concat([LONG, LONG[:1]]).to_csv(index=False))


def test_a_long_table_is_predicted_by_sample(server):
    model = server.train(file=LONG.to_csv(index=False))
    one = LONG[LONG["SampleID"] == "S3"].drop(columns="outcome").to_csv(index=False)
    found = server.post("/predict", data={"model_id": model["id"]}, files={"file": one}).json()
    assert (found["ids"], len(found["predictions"])) == (["S3"], 1)


def test_each_sample_of_a_long_table_is_answered_or_skipped_by_itself(server):
    model = server.train(file=LONG.assign(age=LONG["SampleID"].str.len()).to_csv(index=False))
    rows = LONG.assign(age=2).drop(columns="outcome").astype(object)
    rows = rows[(rows["SampleID"] != "S0") | (rows["Assay"] != "P1")]
    rows.loc[1, "age"], rows.loc[2, "NPX"], rows.loc[3, "Assay"] = 3, "abc", "P1"
    rows.loc[4, "Assay"] = None

    def answered(some):
        return server.predict(
            model["id"], records=some.to_dict("records"), on_error="skip", scores=True
        )

    together, alone = answered(rows), answered(rows[rows["SampleID"] == "S0"])
    skipped = [
        each
        for each, label in zip(together["ids"], together["predictions"], strict=True)
        if not label
    ]
    assert skipped == ["S1", "S2", "S3", "S4"]
    np.testing.assert_allclose(alone["scores"][0], together["scores"][0])


def test_a_faulty_sample_of_a_long_view_file_is_skipped(server):
    long, sheet = LONG.drop(columns="outcome"), WIDE[["SampleID", "outcome"]].to_csv(index=False)

    def files(rows):
        return {"file": ("sheet.csv", sheet), "view_files": ("olink.csv", rows.to_csv(index=False))}

    model = server.post("/train?wait=60", files=files(long)).json()
    asked, twice = {"model_id": model["id"]}, pd.concat([long[::-1], long[3:4]])
    expected = server.post("/predict", data=asked, files=files(long)).json()["predictions"]
    assert server.post("/predict", data=asked, files=files(twice)).status_code == 422
    found = server.post("/predict", data=asked | {"on_error": "skip"}, files=files(twice)).json()
    assert found["predictions"] == [*expected[:3], None, *expected[4:]]
    assert "'S3' has 'P0' more than once" in found["errors"][0]["detail"]


def test_assays_that_the_model_does_not_read_are_never_spread_out():
    schema = prepared(LONG.to_csv(index=False)).schema
    others = pd.DataFrame({"SampleID": [f"T{n}" for n in range(500)], "NPX": 1.5})
    rows = pd.concat([LONG, others.assign(Assay="U" + others["SampleID"])])
    assert len(read(rows.to_csv(index=False), schema=schema).names) < 10


def test_new_rows_are_pivoted_as_in_training_whatever_they_look_like(server):
    """Its few results make `Result` no measurement in training, but would not in one sample."""
    long = LONG.assign(Result=np.arange(len(LONG)) // 30)[["Result", *LONG.columns]]
    stored = server.post("/datasets", files={"file": long.to_csv(index=False)}).json()
    pivot = {"sample": "SampleID", "assay": "Assay", "value": "NPX"}
    assert stored["plan"]["table"]["pivot"] == pivot
    model = server.train({"records": long.to_dict("records"), "target": "outcome"})
    assert model["n_rows"] == 30
    one, asked = long[long["SampleID"] == "S3"], {"model_id": model["id"], "scores": True}
    wide = server.post("/predict", json=asked | {"records": WIDE[3:4].to_dict("records")}).json()
    for reply in (
        server.post("/predict", json=asked | {"records": one.to_dict("records")}),
        server.post("/predict", data=asked, files={"file": one.to_csv(index=False)}),
    ):
        assert reply.json()["scores"] == wide["scores"]


def test_a_table_can_be_kept_long_and_its_stored_test_rows_follow(server):
    files = {"file": pd.concat([LONG, LONG]).to_csv(index=False)}
    assert "read.long" in server.post("/datasets", files=files).json()["detail"]
    tested = server.post("/datasets", files={"file": LONG.to_csv(index=False)}).json()["id"]
    spec = json.dumps({"read": {"long": False}, "holdout_dataset_id": tested, "nested": False})
    model = server.train(file=files["file"], spec=spec)
    assert server.get(f"/models/{model['id']}/report").json()["holdout"]["rows"] == len(LONG)
    assert server.delete(f"/datasets/{tested}?unless_used=true").status_code == 409


def test_a_long_table_forgives_letter_case_and_blanks_but_tells_of_a_slip():
    def read(frame):
        found = table(frame.to_csv(index=False))
        return {name: found.values(p) for p, name in enumerate(found.names)}, found.notices

    typed = LONG.assign(
        Assay=LONG["Assay"].mask(LONG["SampleID"] == "S5", LONG["Assay"].str.lower())
    )
    typed.loc[:20, "outcome"] = None
    assert read(typed)[0] == read(LONG)[0]
    assert {"P0", "p0"} <= read(LONG.replace({"Assay": {"P1": "p0"}}))[0].keys()
    typed.loc[0, "outcome"] = "b"
    assert [each.fields for each in read(typed)[1] if not each.routine] == [
        {"column": "outcome", "sample": "S0"}
    ]


@pytest.mark.parametrize("label", ["outcome", "arm"])
def test_a_slip_in_a_long_tables_label_leaves_no_other_column_to_be_the_target(label):
    slipped = LONG.assign(sex=np.tile(["f", "f", "m"], 40)).rename(columns={"outcome": label})
    slipped.loc[0, label] = "b"
    content = slipped.to_csv(index=False)
    for options in ({}, {"target": label.upper()}):
        with pytest.raises(InvalidInputError, match=f"'{label}'.* 'S0' differ"):
            prepared(content, **options)
    assert prepared(content, target="sex").classes == ["f", "m"]


def test_nor_does_a_label_that_varies_within_every_sample():
    varying = LONG.assign(sex=np.tile(["f", "f", "m"], 40), outcome=["a"] * 60 + ["b"] * 60)
    for options in ({}, {"target": "outcome"}):
        with pytest.raises(InvalidInputError, match=r"'outcome'.* a sample differ"):
            prepared(varying.to_csv(index=False), **options)
    unnamed = LONG.rename(columns={"outcome": "arm"})  # Its LOD varies too, and is no label.
    assert prepared(unnamed.to_csv(index=False)).classes == ["a", "b"]


def test_a_flag_on_a_few_rows_of_a_long_table_is_no_rival_to_a_named_label():
    flagged = LONG.assign(QC_Warning=["WARN"] + ["PASS"] * (len(LONG) - 1))
    assert prepared(flagged.to_csv(index=False)).classes == ["a", "b"]


def test_a_view_file_is_predicted_in_the_code_page_of_training(server):
    view = WIDE.drop(columns="outcome").rename(columns={"P0": "возраст"})
    files = {"view_files": ("v.csv", view.to_csv(index=False).encode("cp1251"))}
    sheet = {"file": WIDE[["SampleID", "outcome"]].to_csv(index=False)}
    spec = {"spec": '{"read": {"encoding": "cp1251"}}'}
    model = server.post("/train?wait=60", data=spec, files=files | sheet).json()
    found = server.post("/predict", data={"model_id": model["id"]}, files=files).json()
    assert len(found["predictions"]) == 30


def test_valid_utf8_is_itself_wherever_its_first_accent_lies():
    start = "BMI,town\n" + "21.5,Bern\n" * 13_000
    content = start + "1," + "x" * (2**17 - 1 - len(start) - 3) + "Zürich\n"
    assert content.encode()[2**17 - 1 : 2**17 + 1] == "ü".encode()
    for encoding in ("utf-8", "cp1252"):
        assert table(content.encode(encoding)).values(1)[-1].endswith("Zürich")


def test_qiime_comments_and_its_words_for_missing():
    rows = [f"s{row}\t{row}.5\t{'uv'[row % 2]}" for row in range(8)]
    top = ["sample-id\tph\tsite", "#q2:types\tnumeric\tcategorical"]
    top.append("#q2:missing\tblank\tINSDC:missing")
    found = table("\n".join([*top, *rows, "#s8\t1.5\tu", "s9\t2.5\tnot collected"]))
    assert (found.values(0)[-2:], found.values(2)[-2:], found.n_rows) == (
        ["s7", "s9"],
        ["v", None],
        9,
    )


def test_a_row_of_dashes_for_units_is_no_sample():
    assert table("id,note,a,b\n,,-,-\ns1,x,1.5,2\ns2,y,2.5,3\n").n_rows == 2


def test_a_target_is_guessed_only_where_that_is_safe():
    frame = WIDE[["P0"]].assign(STATUS=["on", "off"] * 15, unit=["x", "y", "z"] * 10)
    assert prepared(frame.to_csv(index=False)).schema.target == "STATUS"
    with pytest.raises(InvalidInputError, match="Any of 'unit', 'shift' could be the label"):
        prepared(frame.rename(columns={"STATUS": "shift"}).to_csv(index=False))


def test_a_point_that_may_mark_thousands_is_refused_in_a_new_upload(server):
    content = "size;label\n" + "1.270;a\n850;b\n2.100;a\n730;b\n" * 3
    for path in ("/train", "/datasets"):
        assert "read.decimal" in server.post(path, files={"file": content}).json()["detail"]


def test_parquet_keeps_ids_that_are_a_range():
    found = table(
        WIDE[["P0", "outcome"]].set_axis(pd.RangeIndex(101, 131, name="patient")).to_parquet()
    )
    assert found.values(found.id_position) == list(range(101, 131))


def test_rs_table_of_one_column():
    found = table('"group"\n"s1" "a"\n"s2" "b"\n"s3" "a"\n')
    assert (found.names[1], found.values(0)) == ("group", ["s1", "s2", "s3"])


def test_a_stack_of_kernels_from_matlab():
    values, file = WIDE.iloc[:, :4].to_numpy(), io.BytesIO()
    stack = np.dstack([values @ values.T, (values @ values.T + 1) ** 2])
    scipy.io.savemat(file, {"KH": stack, "Y": np.arange(30)[:, None] % 2})
    np.testing.assert_allclose(prepared(file.getvalue()).samples.features, np.hstack([*stack.T]))


def test_somascan():
    top = "^HEADER\n^TABLE_BEGIN\n\t\tSeqId\t1-2\t3-4\n\t\tTarget\tA\tB\nSampleId\tSex\t\t\t\n"
    found = table(top + "s1\tF\t\t1.5\t2.5\ns2\tM\t\t3.5\t4.5\n")
    assert found.names == ["SampleId", "Sex", "seq.1.2", "seq.3.4"]
    assert (found.values(3), list(found.annotations)) == (["2.5", "4.5"], [0, 1])


def test_the_measurement_of_a_long_table_is_never_guessed_among_several():
    counted = LONG.assign(Count=np.arange(120))[["SampleID", "outcome", "Assay", "Count", "NPX"]]
    assert table(counted.to_csv(index=False)).origin.pivot.value == "NPX"
    unclear = counted.rename(columns={"NPX": "result"}).to_csv(index=False)
    with pytest.raises(InvalidInputError, match=r"Name it in read\.value"):
        table(unclear)
    assert read(unclear, value="result").origin.pivot.value == "result"


def test_an_assay_in_two_units_is_refused():
    units = np.where(LONG["Assay"] == "P0", np.where(LONG.index % 2, "µmol/L", "umol/l"), "g/L")
    assert table(LONG.assign(Unit=units).to_csv(index=False)).n_rows == 30
    units[40:45] = "mg/dL"
    with pytest.raises(InvalidInputError, match="'P1' is given in 'g/L' and in 'mg/dL'"):
        table(LONG.assign(Unit=units).to_csv(index=False))


def test_a_label_that_varies_in_many_samples_is_not_passed_over():
    varying = LONG.rename(columns={"outcome": "sex"}).assign(stage=[*"abc"] * 13 + ["a"] * 81)
    with pytest.raises(InvalidInputError, match="'stage' may hold the labels"):
        prepared(varying.to_csv(index=False))


@pytest.mark.parametrize("heading", ["id", "sampleid", "sample-id"])
def test_qiime_metadata_without_directives(heading):
    found = table(f"{heading}\tsite\tph\ns1\tgut\t7\n#s2\tgut\t6\ns3\tskin\ns4\tskin\t5\n")
    assert found.values(0) == ["s1", "s3", "s4"]


@pytest.mark.parametrize("top", ["", "# Made in 2024\tby the lab\n\n"])
@pytest.mark.parametrize("heading", ["sample-id", "#SampleID"])
@pytest.mark.parametrize("n_notes", [0, 1])
def test_most_rows_of_qiime_metadata_may_end_early(top, heading, n_notes):
    rows = [f"s{row}\t{row}.5\tgut" + "\tmoved" * (row < n_notes) for row in range(8)]
    found = table(top + "\n".join([f"{heading}\tph\tsite\tnote", *rows]))
    assert (found.names[1:], found.values(2)) == (["ph", "site", "note"], ["gut"] * 8)


def test_a_stack_of_kernels_is_read_beside_a_matrix():
    rows, y, file = WIDE.iloc[:, :4].to_numpy(), np.arange(30) % 2, io.BytesIO()
    stack = np.dstack([rows @ rows.T, np.eye(30)])
    scipy.io.savemat(file, {"class_pred": 1 - y, "KH": stack, "X": rows, "Y": y})
    found = prepared(file.getvalue())
    assert ([*found.schema.grams], len(found.schema.used)) == (["KH1", "KH2"], 4)
    assert (found.samples.labels == y).all()
    assert {"precomputed", "rbf"} <= {kernel.type for kernel in found.plan.kernels}


def test_an_anndata_may_hold_any_name_and_dates():
    anndata = pytest.importorskip("anndata")
    dates = pd.to_datetime(["2024-01-02", None] * 15)
    obs = pd.DataFrame({"case/control": [*"ab"] * 15, "seen": dates}, index=WIDE["SampleID"].values)
    data = anndata.AnnData(WIDE.iloc[:, :4].to_numpy(), obs, layers={"a/b": np.ones((30, 4))})
    found = table(annotated_file(data).read())
    assert found.values(found.names.index("case/control"))[:2] == ["a", "b"]
    assert found.values(found.names.index("seen"))[:2] == ["2024-01-02", None]


def test_an_adat_file_whose_checksum_has_no_value():
    rows = ["\tSeqId\t1-2", "SampleId\t\t", "a\t\t5.5", "b\t\t6.5"]
    assert table("\r\n".join(["!Checksum", "^HEADER", "^TABLE_BEGIN", *rows])).n_rows == 2

"""A study is joined and read rightly, or refused with the reason; never wrongly in silence."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mklserve.data.readers import read_view_file
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import dense
from mklserve.model.predicting.reading import with_view_files
from mklserve.options import ReadOptions
from tests.data.reading import NO_LIMITS, labels_of, new_rows, prepared, read
from tests.data.test_exports import lines, study

N = 24
IDS, LABELS = [f"S-{row:02}" for row in range(1, N + 1)], ["ill", "well"] * (N // 2)
GENES = [f"ENSG0000010{gene:04}" for gene in range(6)]
VALUES = np.random.default_rng(0).permutation(N * 6).reshape(N, 6) + 1000.0
ORDER = np.random.default_rng(1).permutation(N)
SHEET = pd.DataFrame({"sample": IDS, "state": LABELS})
NUMBERED = SHEET.assign(sample=range(1, N + 1))
ASSAY = pd.DataFrame(VALUES, columns=GENES).astype(int)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_row_numbers(frame):
    return frame.set_axis(range(1, len(frame) + 1)).to_csv()


def matrix(headings=IDS, first="gene", genes=GENES, before=(), after=(), top=(), bottom=()):
    """Genes down and samples across. `before` and `after` are further columns, by heading."""
    before, after = dict(before), dict(after)
    rows = [
        [gene, *(c[g] for c in before.values()), *VALUES[ORDER, g], *(c[g] for c in after.values())]
        for g, gene in enumerate(genes)
    ]
    return lines([first, *before, *np.array(headings)[ORDER], *after], *top, *rows, *bottom)


def joined(*files, **options):
    files = [csv(file) if isinstance(file, pd.DataFrame) else file for file in files]
    return study(*files, **{"target": "state", **options})


def codes(found):
    return {notice.code for notice in found.warnings}


def is_right(result):
    used = [result.schema.names[position] for position in result.schema.used]
    features = dense(result.samples.features)[:, np.argsort(used)]
    rows = np.argsort(features[:, 0])[np.argsort(np.argsort(VALUES[:, 0]))]
    return np.array_equal(features[rows], VALUES) and [labels_of(result)[r] for r in rows] == LABELS


def predicted(schema, table=None, **views):
    files = {
        name: read_view_file(io.BytesIO(content.encode()), ReadOptions(), NO_LIMITS)
        for name, content in views.items()
    }
    sheet = None if table is None else read(table, schema=schema)
    return new_rows(schema, with_view_files(schema, sheet, files, NO_LIMITS))


BY_SAMPLE = ASSAY.assign(sample=IDS).iloc[ORDER]
BY_PATIENT = ASSAY.assign(patient=range(1, N + 1)).iloc[ORDER]
RIGHT = {
    "row numbers in both": (with_row_numbers(SHEET), with_row_numbers(BY_SAMPLE), set()),
    "numbered samples": (NUMBERED, with_row_numbers(BY_PATIENT), set()),
    "a counter called id": (
        SHEET.assign(id=range(N)),
        BY_SAMPLE.assign(id=range(N)),
        set(),
    ),
    "subjects in both": (
        SHEET.assign(donor=[f"D{row // 2}" for row in range(N)]),
        BY_SAMPLE.assign(donor=[f"D{row // 2}" for row in ORDER]),
        set(),
    ),
    "R's X": (NUMBERED, matrix([f"X{row}" for row in range(1, N + 1)]), {"ids_decorated"}),
    "R's dots": (SHEET, matrix([name.replace("-", ".") for name in IDS]), {"ids_decorated"}),
    "lost zeros": (NUMBERED, matrix([f"{row:03}" for row in range(1, N + 1)]), {"ids_decorated"}),
    "paths": (
        SHEET,
        "# Program: a counter\n"
        + matrix(
            [f"run{row % 3}/{name}.sorted.bam" for row, name in enumerate(IDS)],
            before={"Chr": ["chr1"] * 6, "Length": range(700, 706)},
        ),
        {"ids_decorated", "columns_describe_features"},
    ),
    "a header after #": (SHEET, "# From a biom file\n" + matrix(first="#OTU ID"), set()),
    "annotations at the end": (
        SHEET,
        matrix(after={"lineage": [f"k__{gene}" for gene in GENES], "score": range(6)}),
        {"columns_describe_features"},
    ),
    "counters": (SHEET, matrix(bottom=[["__no_feature", *range(N)]]), {"decoys_left_out"}),
    "decoys": (
        SHEET,
        matrix(
            [f"LFQ intensity {name}" for name in IDS],
            before={"Peptides 2+": range(6)},
            after={"Reverse": [""] * 6},
            bottom=[["P1", 1, *range(N), "+"], ["CON__P2", 1, *range(N), ""]],
        ),
        {"decoys_left_out", "ids_decorated"},
    ),
    "text rows": (
        SHEET,
        matrix(top=[["Class", *np.array(LABELS)[ORDER]]]),
        {"view_annotations_unread"},
    ),
}


@pytest.mark.parametrize("case", RIGHT)
def test_the_right_join_and_the_same_rows_at_prediction(case):
    sheet, view, told = RIGHT[case]
    result = joined(sheet, view, drop=["*donor"] * (case == "subjects in both"))
    assert is_right(result)
    assert told <= codes(result)
    view = csv(view) if isinstance(view, pd.DataFrame) else view
    assert np.array_equal(dense(predicted(result.schema, view0=view).features), VALUES[ORDER])


def test_the_columns_of_the_join_are_named():
    (told,) = joined(NUMBERED, BY_PATIENT).warnings
    assert told.fields["on"] == "column 'sample' with the file's column 'patient'"


REFUSED = {
    "row numbers and counts": (with_row_numbers(SHEET[["state"]]), matrix(), "no id in common"),
    "row numbers alone": (
        with_row_numbers(SHEET[["state"]]),
        with_row_numbers(ASSAY),
        "Row numbers are no ids",
    ),
    "a run order": (NUMBERED, ASSAY.assign(run_order=ORDER + 1).iloc[:, ::-1], "no id in common"),
    "a measurement": (
        SHEET.assign(age=ORDER + 30),
        ASSAY.assign(age=range(30, 30 + N), sample=[f"T{name}" for name in IDS]),
        "nearest pair is 'S-01' and 'TS-01'",
    ),
    "two joins": (
        SHEET.assign(partner=np.roll(IDS, 1)),
        matrix(),
        "two ways that differ: by column 'sample'.*column 'partner'",
    ),
    "two decorations": (
        SHEET,
        matrix([f"LFQ {name}" for name in IDS], after={f"iBAQ {name}": range(6) for name in IDS}),
        "fits both of 'LFQ S-.*'iBAQ S-",
    ),
    "Matrix Market": (SHEET, "%%MatrixMarket matrix coordinate\n2 2 1\n1 1 5\n", "read_10x_mtx"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_joined_for_sure_is_refused(case):
    *files, message = REFUSED[case]
    with pytest.raises(InvalidInputError, match=message):
        joined(*files)


def test_a_sample_in_the_first_column_does_not_name_the_features():
    names_last = pd.DataFrame(VALUES.T, columns=IDS).assign(gene=GENES)
    with pytest.raises(InvalidInputError, match="The first column, 'S-01', looks like a sample"):
        joined(SHEET, names_last)


def test_id_column_settles_it():
    assert is_right(joined(*REFUSED["two joins"][:2], id_column="sample"))
    assert is_right(joined(*REFUSED["row numbers alone"][:2], id_column=0))


@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.sampled_from([IDS, [*range(1, N + 1)]]))
def test_no_shuffle_and_no_row_numbers_change_a_join(random, ids):
    def saved(frame, may_turn=False):
        frame = frame.set_axis(range(1, N + 1)).sample(frac=1, random_state=random.randrange(99))
        frame = frame[random.sample(list(frame), frame.shape[1])]
        if may_turn and random.random() < 0.4:
            frame = frame.set_index(next(c for c in frame if c not in GENES)).T
            frame = frame.rename_axis("gene").reset_index()
        return random.choice([csv, with_row_numbers, pd.DataFrame.to_csv])(frame)

    views = [ASSAY[GENES[:3]].assign(sample=ids), ASSAY[GENES[3:]].assign(patient=ids)]
    files = [saved(view, True) for view in random.sample(views, 2)]
    assert is_right(joined(saved(SHEET.assign(sample=ids)), *files))


def test_a_feature_is_known_by_its_id_and_shown_by_its_symbol():
    symbols = ["TP53", "DUP", "MYC", "DUP", "", "KRAS"]
    content = matrix(before={"gene_name": symbols})
    schema = joined(SHEET, content).schema
    assert schema.names[1:] == ["TP53", "DUP", "MYC", "DUP.1", GENES[4], "KRAS"]
    header, *rows = content.splitlines(keepends=True)
    for new in ("".join([header, *rows[::-1]]), matrix(genes=[f"{gene}.7" for gene in GENES])):
        assert np.array_equal(predicted(schema, view0=new).features, VALUES[ORDER])


def test_features_that_differ_by_a_decoration_are_matched_with_a_notice():
    schema = joined(SHEET, matrix(genes=[f"{gene}.3" for gene in GENES])).schema
    assert "names_decorated" in codes(predicted(schema, view0=matrix()))
    one = lines(*zip(GENES, VALUES[0], strict=True), ["__no_feature", 9])
    for found in (predicted(schema, view0=one), predicted(schema, one)):
        assert np.array_equal(found.features, VALUES[:1])
    trained = prepared("CD4+,b c,y\n1,2,u\n2,1,v\n3,5,u\n", target="y").schema
    assert np.array_equal(new_rows(trained, "b.c,CD4.\n8,9\n").features, [[9, 8]])
    with pytest.raises(InvalidInputError, match=r"nearest to 'CD4\+' is 'CD4-'"):
        new_rows(trained, "b c,CD4-\n8,9\n")


@pytest.mark.parametrize("n_genes", [6, 1001])
def test_counts_with_a_point_for_thousands_draw_a_notice_and_the_model_keeps_the_mark(n_genes):
    counts = np.random.default_rng(0).integers(1, 3000, size=(n_genes, N))
    rows = [[f"gene{g}", *(f"{count:,}" for count in row)] for g, row in enumerate(counts)]
    file = lines(["gene", *IDS], *rows).replace(",", ".")
    assert "point_in_doubt" in codes(joined(SHEET, file))
    told = joined(SHEET, file, read={"decimal": ","})
    assert "point_in_doubt" not in codes(told)
    assert np.array_equal(dense(told.samples.features), counts.T)
    assert np.array_equal(dense(predicted(told.schema, view0=file).features), counts.T)


def test_text_rows_at_the_top_can_be_the_target():
    top = [[name, *np.array(LABELS)[ORDER]] for name in ("Label", *"abcde")]
    result = prepared(matrix(top=top), target="Label", read={"transpose": True})
    assert is_right(result)


def test_no_sample_is_dropped_from_a_prediction_unnoticed():
    first, second = ASSAY[GENES[:3]].assign(sample=IDS), ASSAY[GENES[3:]].assign(sample=IDS)
    schema = joined(SHEET, first, second).schema
    for found in (
        predicted(schema, csv(first[:8]), view1=csv(second)),
        predicted(schema, renamed=csv(first[:8]), view1=csv(second)),
    ):
        assert (len(found.features), found.absent["view0"].sum()) == (N, N - 8)
    assert "samples_not_predicted" in codes(predicted(schema, csv(SHEET[:8]), view1=csv(second)))


def test_a_row_of_types_is_used_and_is_no_sample():
    header, rows = ["#SampleID", "state", "site"], [[IDS[r], LABELS[r], r % 3] for r in range(N)]
    for content in (
        lines(header, ["#q2:types", "categorical", "categorical"], *rows),
        lines(["#Id", "State", "Site"], ["#STRING"] + ["STRING"] * 2, ["ID", *header[1:]], *rows),
    ):
        result = prepared(content, target="state")
        assert (labels_of(result), result.schema.columns[1].kind) == (LABELS, "categorical")


def test_a_split_is_no_feature():
    table = SHEET.assign(age=ORDER % 7, part=["Train"] * 18 + ["Test"] * 6, is_train=ORDER % 3 > 0)
    told = {notice.code: notice for notice in prepared(csv(table), target="state").warnings}
    assert told["split_left_out"].fields["columns"] == ["part", "is_train"]


def test_a_column_that_gives_the_label_away_is_found_in_few_rows_but_not_by_luck():
    assert "recoded_left_out" in codes(joined(SHEET[:20], matrix(top=[["coded", *ORDER % 2]])))
    bits = pd.DataFrame(np.random.default_rng(0).integers(2, size=(16, 4000))).add_prefix("b")
    lucky = bits.assign(b0=[0, 1] * 8, state=LABELS[:16])
    assert "recoded_left_out" not in codes(prepared(csv(lucky), target="state"))


def test_a_failed_formula_is_reported():
    assert "formulas_failed" in codes(prepared("a,y\n1.5,u\n#DIV/0!,v\n2.5,u\n0.5,v\n", target="y"))


PATIENTS = lines(
    ["#Patient", "State"],
    ["#STRING", "STRING"],
    ["PATIENT_ID", "state"],
    *([f"P{number}", LABELS[number]] for number in range(12)),
)
SAMPLES = lines(["PATIENT_ID", "SAMPLE_ID"], *([f"P{r % 12}", IDS[r]] for r in ORDER))


@pytest.mark.parametrize("files", [(PATIENTS, SAMPLES), (SAMPLES, PATIENTS)], ids=range(2))
def test_patients_are_joined_through_their_samples_and_are_the_groups(files):
    result = joined(*files, matrix(first="Hugo_Symbol"))
    assert is_right(result)
    assert [result.group_names[g] for g in result.samples.groups] == [f"P{r % 12}" for r in ORDER]


def test_a_geo_series_without_values_is_a_sample_sheet():
    def series(states):
        return lines(
            ["!Sample_title", *(f'"{name}"' for name in IDS)],
            ["!Sample_geo_accession", *(f'"GSM{row}"' for row in range(N))],
            ["!Sample_characteristics_ch1", *['"height: 5\'11""'] * N],
            ["!Sample_characteristics_ch1", *(f'"state: {state}"' for state in states)],
            ["!series_matrix_table_begin"],
            ['"ID_REF"', *(f'"GSM{row}"' for row in range(N))],
            ["!series_matrix_table_end"],
        )

    assert is_right(joined(series(LABELS), matrix()))
    assert is_right(joined(series(LABELS), matrix([f"GSM{row}" for row in range(N)])))
    with pytest.raises(InvalidInputError, match="has 23 cells for 24 samples"):
        joined(series(LABELS[1:]), matrix())

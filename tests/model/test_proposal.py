"""Each guess is right under both readings of its column."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mklserve
from mklserve import Client, MKLClassifier
from mklserve.data.columns import encoding
from mklserve.data.columns.leaks import may_follow_target
from mklserve.data.tables.inline import from_frame
from mklserve.model.training import features
from tests.data.reading import encoded, prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N = 120


def inspected(frame, **options):
    return prepared(frame.to_csv(index=False), target="label", **options)


def used(job):
    return [job.schema.names[position] for position in job.schema.used]


def doubtful(job):
    return {job.schema.names[position]: why for position, why in job.schema.doubtful.items()}


def noise(seed=0, rows=N):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)).round(2)).add_prefix("m")
    return frame.assign(label=rng.integers(2, size=rows))


def admissions(rows, seed):
    """Only the diagnosis tells the class, and nine times in ten."""
    rng, frame = np.random.default_rng(seed), noise(seed, rows).drop(columns="label")
    frame["DiagnosisID"] = codes = 100 + rng.integers(20, size=rows)
    return frame, (codes * 7 % 20 < 10) ^ (rng.random(rows) < 0.1)


@pytest.fixture(scope="module")
def model():
    return MKLClassifier().fit(*admissions(300, 0))


def test_a_known_code_gets_the_full_model_and_the_cautious_figure_comes_first(model):
    report, (rows, truth) = model.report(), admissions(300, 1)
    assert model.doubtful_ == ["DiagnosisID"]
    assert model.score(rows, truth) > 0.85
    assert report.cross_validation.accuracy < 0.62 < 0.85 < report.seen_before.accuracy
    assert report.headline.index("a new DiagnosisID") < report.headline.index("a known Diag")
    assert model.columns().columns[0].name == "DiagnosisID"


def test_a_new_blank_or_unsent_code_gets_the_model_without_it(model):
    (X, y), rows = admissions(300, 0), admissions(40, 1)[0]
    without = MKLClassifier(group_column="DiagnosisID").fit(X, y).predict_proba(rows)
    for changed in (
        rows.assign(DiagnosisID=777),
        rows.assign(DiagnosisID=np.nan),
        rows.drop(columns="DiagnosisID"),
    ):
        np.testing.assert_allclose(model.predict_proba(changed), without, atol=1e-9)
        assert model.answer(changed).warnings == []


def test_rows_of_both_models_are_answered_and_explained_as_they_are_alone(model, tmp_path):
    rows = admissions(6, 1)[0]
    rows.loc[[1, 4], "DiagnosisID"] = 777
    model.export(tmp_path / "m.npz")
    asked = {"scores": True, "probabilities": True, "contributions": True, "explain": 1}
    together = mklserve.load(tmp_path / "m.npz").answer(rows, **asked)
    alone = [model.answer(rows[row : row + 1], **asked) for row in range(6)]
    np.testing.assert_allclose(together.probabilities, [each.probabilities[0] for each in alone])
    np.testing.assert_allclose(together.contributions["all"], together.scores)
    assert together.reasons[0][0].column == "DiagnosisID"
    assert "DiagnosisID" not in [reason.column for reason in together.reasons[1]]
    assert together.notices[0].fields["rows"] == [2, 5]


def test_later_dates_are_answered_as_if_there_were_no_date():
    frame = noise(rows=240).assign(day=pd.date_range("2023-01-01", periods=240))
    y = frame.pop("label") * 0 + (frame["m0"] + 3 * np.sin(np.arange(240) / 30) > 0)
    later = frame.assign(day=frame["day"] + pd.Timedelta(days=400))
    model, without = (MKLClassifier(nested=False, drop=d).fit(frame, y) for d in (None, ["day"]))
    assert model.score(frame, y) > without.score(frame, y) + 0.1
    np.testing.assert_array_equal(model.predict(later), without.predict(later))


def test_rising_numbers_that_follow_the_label_do_not_raise_the_headline():
    steps = np.random.default_rng(0).integers(1, 900, 200)
    frame = noise(rows=200).drop(columns="label").assign(accession=np.cumsum(steps))
    report = MKLClassifier().fit(frame, np.arange(200) < 100).report()
    assert report.cross_validation.accuracy < 0.6


def test_a_doubtful_column_that_gains_nothing_is_not_read_and_alarms_nobody():
    frame = noise().assign(year=2000 + np.arange(N) * 7 % 20)
    model = MKLClassifier().fit(frame.drop(columns="label"), frame["m0"] > 0)
    assert (model.doubtful_, model.warnings_, model.report().seen_before) == (["year"], [], None)
    rows = frame.drop(columns="label")
    assert np.array_equal(model.class_scores(rows), model.class_scores(rows.assign(year=2005)))


@pytest.mark.parametrize("options", [{"keep": ["DiagnosisID"]}, {"as_given": True}])
def test_what_is_stated_is_not_doubted(options):
    X, y = admissions(N, 0)
    job = inspected(X.assign(label=y), **options)
    assert ("DiagnosisID" in used(job), doubtful(job), job.samples.tie) == (True, {}, None)


def test_as_given_uses_every_column_and_refuses_no_range(server):
    frame = noise().assign(patient_id=np.arange(N) // 4, copy=lambda rows: rows["label"], one=1)
    with Client(server.url) as client:
        model = client.train(frame, target="label", as_given=True, nested=False)
        assert model.columns == [name for name in frame if name != "label"]
        assert model.cv_design.tie is None
        assert len(client.predict(model, frame.assign(copy=frame["copy"] * 1e4)).predictions) == N


def test_the_preview_gives_each_role_with_its_reason(server):
    X, y = admissions(N, 0)
    content = X.assign(label=y, MRN=np.arange(N) * 13 % 127).to_csv(index=False)
    found = server.post("/datasets", files={"file": content}, data={"target": "label"}).json()
    reasons = {column["name"]: column["reason"] for column in found["columns"]}
    assert (found["doubtful"], found["dropped_columns"]) == (["DiagnosisID"], ["MRN"])
    assert [name for name, reason in reasons.items() if reason] == ["DiagnosisID", "MRN"]


@pytest.mark.parametrize("name", ["NO", "nO", "PID", "Index", "Temperature"])
@pytest.mark.parametrize("digits", [0, 1])
def test_a_measurement_is_an_ordinary_column_under_any_heading(name, digits):
    values = np.random.default_rng(0).gamma(9, 3, N).round(digits)
    job = inspected(noise().assign(**{name: values, "label": values + noise()["m1"] > 26}))
    assert (name in used(job), doubtful(job), job.samples.tie) == (True, {}, None)


def test_a_file_that_is_sorted_by_a_measurement_has_no_counter():
    incomes = np.sort(np.random.default_rng(0).normal(5e4, 1e4, N).round())
    assert doubtful(inspected(noise().assign(income=incomes))) == {}


def test_na_beside_blanks_is_a_category_of_its_own():
    schema = inspected(noise().assign(area=["NA", "", "EU"] * (N // 3))).schema
    rows = "m0,m1,m2,area\n0,0,0,NA\n0,0,0,\n0,0,0,null\n"
    assert encoded(schema, rows)[:, 3:].tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]


def test_one_padded_cell_changes_no_type_and_both_spellings_are_one_code():
    ages = ["07", *map(str, 10 + np.arange(N - 1) * 7 % 50)]
    schema = inspected(noise().assign(age=ages, area=["01002", "02134", "1002"] * (N // 3))).schema
    assert [column.kind for column in schema.columns[3:]] == ["numeric", "categorical"]
    padded, bare = encoded(schema, "m0,m1,m2,age,area\n0,0,0,07,02134\n0,0,0,7,2134\n")
    assert padded.tolist() == bare.tolist() == [0, 0, 0, 7, 0, 1, 2134]


def test_a_rare_999_is_learned_apart_from_blanks():
    frame, kind = noise(rows=400).drop(columns="label"), np.arange(400) % 25
    frame["price"] = np.select([kind == 0, kind == 1], [999, np.nan], 20 + kind)
    model = MKLClassifier(nested=False).fit(frame, (kind == 0) | ((kind > 1) & (frame["m0"] > 0)))
    assert (
        model.predict(frame[kind == 0]).mean() > 0.9 > 0.5 > model.predict(frame[kind == 1]).mean()
    )


def test_an_age_of_99_that_training_never_had_is_an_age():
    frame = noise().drop(columns="label").assign(age=18 + np.arange(N) * 7 % 38)
    model = MKLClassifier(nested=False).fit(frame, frame["age"] + 3 * frame["m0"] > 45)
    assert model.predict(frame[:3].assign(age=[98, 99, 100])).all()


@pytest.mark.parametrize("largest", [3000, 90_000])
def test_business_figures_are_no_counts(largest):
    rng = np.random.default_rng(0)
    tops = [largest, 2000, 2000, 200, 64, *[20] * 9, *[2] * 8]
    frame = pd.DataFrame(rng.integers(tops, size=(N, 22))).add_prefix("c")
    assert not inspected(frame.assign(label=np.arange(N) % 2)).schema.counts


def test_a_table_is_encoded_once(monkeypatch):
    calls = []
    monkeypatch.setattr(features, "encode", lambda *a: calls.append(a) or encoding.encode(*a))
    frame = noise().assign(who=[f"k{row // 4}" for row in range(N)], copy=noise()["label"])
    inspected(frame.assign(label=np.where(frame["label"], ["yes", "Yes"] * (N // 2), "no")))
    assert len(calls) == 1


def test_the_headings_are_not_copied_once_for_each_column():
    class Counted(list):
        copies = 0

        def __getitem__(self, at):
            Counted.copies += isinstance(at, slice)
            return super().__getitem__(at)

    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 300))).add_prefix("g")
    table = from_frame(wide.assign(label=np.arange(30) % 2))
    prepared(replace(table, names=Counted(table.names)), target="label")
    assert 0 < Counted.copies < 30


def test_on_few_rows_only_columns_that_repeat_are_searched_for_a_leak():
    labels, measured = np.arange(30) % 2, np.random.default_rng(0).normal(size=30)
    values = np.column_stack([measured, 5 * labels, np.arange(30) % 14, labels * measured])
    assert may_follow_target(values, labels).tolist() == [False, True, True, True]


COLUMNS = {
    "NO": lambda rng, label: rng.gamma(9, 3, N).round(1),
    "Index": lambda rng, label: rng.integers(6, size=N),
    "zip": lambda rng, label: rng.integers(90_000, 90_015, N),
    "DiagnosisID": lambda rng, label: rng.integers(25, size=N),
    "Type 2": lambda rng, label: rng.choice(["", "NA", *"abcdefghijkl"], N),
    "year": lambda rng, label: rng.integers(1990, 2020, N),
    "seen": lambda rng, label: pd.date_range("2021-01-01", periods=N),
    "accession": lambda rng, label: np.cumsum(rng.integers(1, 99, N)),
    "cage": lambda rng, label: [f"c{row // 4}" for row in range(N)],
    "site": lambda rng, label: np.full(N, "Oslo"),
    "note": lambda rng, label: np.full(N, ""),
    "status": lambda rng, label: np.where(label, "ill", "well"),
    "part": lambda rng, label: rng.choice(["train", "test"], N),
    "n": lambda rng, label: np.arange(N),
}


@st.composite
def tables(draw):
    seed, names = draw(st.integers(0, 999)), draw(st.sets(st.sampled_from([*COLUMNS]), min_size=2))
    # With the labels' own seed, a column of whole numbers would be the label in finer steps.
    rng, frame = np.random.default_rng([seed, 1]), noise(seed)
    if draw(st.booleans()):  # Four rows for each subject.
        frame.iloc[:, :3] += 3 * rng.normal(size=(N, 3))[np.arange(N) // 4]
    return frame.assign(**{name: COLUMNS[name](rng, frame["label"]) for name in sorted(names)})


quick = settings(max_examples=25, derandomize=True, deadline=None)


@quick
@given(tables())
def test_headings_do_not_decide_which_columns_are_used(frame):
    plain = {name: f"c{number}" for number, name in enumerate(frame) if name != "label"}
    assert used(inspected(frame.rename(columns=plain))) == [*map(plain.get, used(inspected(frame)))]


@quick
@given(tables())
def test_how_a_model_is_tested_never_changes_its_columns(frame):
    fixed = {"kernels": [{"type": "rbf"}], "algorithm": "conv-mkl", "params": {"alpha": 0.1}}
    usual = inspected(frame)
    for options in ({"split": "random"}, {"nested": True}, {"evaluate": False, **fixed}):
        other = inspected(frame, **options)
        assert (used(other), doubtful(other)) == (used(usual), doubtful(usual))


@quick
@given(tables())
def test_every_column_that_is_left_out_is_named(frame):
    job = prepared(from_frame(frame), target="label")
    said = " ".join(each.message for each in job.warnings if each.code.endswith("left_out"))
    assert all(repr(name) in said for name in {*frame} - {*used(job), "label"})

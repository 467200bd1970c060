"""With no options, the figure is what new subjects will get. Every label here is pure chance."""

import numpy as np
import pandas as pd
import pytest

from mklserve import ConvMKL, MKLClassifier
from mklserve.data.tables.inline import from_frame
from mklserve.errors import InvalidInputError
from mklserve.learn.splits import Splits
from tests.data.reading import prepared
from tests.model.studies import layers, replicates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RBF = [{"type": "rbf", "width": 0.5}]
X, Y, SUBJECTS = replicates(subjects=40, copies=4)
VISITS = pd.DataFrame(X).add_prefix("m").assign(label=Y)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def tie_of(frame, **options):
    tie = prepared(from_frame(frame), target="label", **options).samples.tie
    return tie and (tie.kind, tie.column)


def fitted(frame, **options):
    return ConvMKL(RBF, **options).fit(frame.drop(columns="label"), frame["label"])


def drifting(rows=200, seed=0):
    """Sensors and labels wander, each by itself."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)).cumsum(axis=0)).add_prefix("s")
    dates = pd.date_range("2023-01-01", periods=rows).strftime("%Y-%m-%d")
    return frame.assign(date=dates, label=np.repeat(rng.permutation(rows // 10) % 2, 10))


def oversampled():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 8))).add_prefix("m")
    frame["label"] = np.arange(120) < 20
    return pd.concat([frame, *[frame[:20]] * 4])


CASES = {
    "a named id": (VISITS.assign(MRN=7 * SUBJECTS + 1000), ("column", "MRN")),
    "an unnamed id": (
        shuffled(VISITS.assign(who=[f"{s}-AMJEO" for s in SUBJECTS])),
        ("column", "who"),
    ),
    "a stem": (
        shuffled(VISITS.assign(name=[f"rat{s}_{n % 4}" for n, s in enumerate(SUBJECTS)])),
        ("stem", "name"),
    ),
    "a measurement": (shuffled(VISITS.assign(age=np.sqrt(SUBJECTS * 17 % 41))), ("copies", "age")),
    "the order": (VISITS, ("order", None)),
    "near copies": (shuffled(VISITS), ("copies", None)),
    "exact copies": (shuffled(oversampled()), ("copies", None)),
    "a date": (shuffled(drifting()), ("time", "date")),
}


@pytest.mark.parametrize("case", CASES)
def test_a_tie_is_found_and_the_other_figure_stands_beside_it(case):
    frame, expected = CASES[case]
    report = fitted(frame).report()
    figures, tie = report.cross_validation, report.cross_validation.design.tie
    assert (tie.kind, tie.column) == expected
    assert figures.auc_interval[0] < 0.5
    assert report.seen_before.accuracy > 0.85
    assert report.seen_before.design.tie is None
    assert f"It is {report.seen_before.accuracy:.1%} " in report.headline
    at_random = fitted(frame, split="random").report()
    assert (at_random.cross_validation.design.tie, at_random.seen_before) == (None, None)
    assert at_random.cross_validation.accuracy > 0.85


@pytest.mark.parametrize("case", ["a named id", "a stem", "the order", "near copies"])
def test_no_subject_is_on_both_sides_of_a_holdout(case):
    frame = CASES[case][0]
    job = prepared(from_frame(frame), target="label", holdout=0.3)
    is_held = np.isin(np.arange(len(frame)), job.holdout.rows)
    subjects = SUBJECTS[frame.index]
    assert set(subjects[is_held]).isdisjoint(subjects[~is_held])


@pytest.mark.parametrize("split", ["auto", "random"])
@pytest.mark.parametrize("name", ["id", "patient_id", "EmployeeID", "Subject No", "mouse", "MRN"])
def test_a_column_of_subjects_is_never_a_feature_even_with_mixed_labels(name, split):
    frame = VISITS.assign(**{name: SUBJECTS, "label": np.arange(160) % 2})
    schema = prepared(from_frame(frame), target="label", split=split).schema
    assert name not in [schema.names[position] for position in schema.used]


def test_a_few_sites_are_a_feature_and_distinct_record_numbers_are_not():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=90), "label": np.arange(90) % 2})
    frame = frame.assign(site_id=np.arange(90) % 7, MRN=rng.permutation(90) * 13 + 400_000)
    job = prepared(from_frame(frame), target="label")
    assert [job.schema.names[position] for position in job.schema.used] == ["x", "site_id"]
    assert job.samples.tie is None


@pytest.mark.parametrize("seed", range(4))
def test_independent_rows_have_no_tie_however_they_are_sorted(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(300, 1)) + 0.2 * rng.normal(size=(300, 3))
    frame = pd.DataFrame(values.round(1)).add_prefix("x").assign(label=values[:, 0] > 0.3)
    grid = pd.DataFrame(np.indices((4, 4, 4, 3)).reshape(4, -1).T).add_prefix("c")
    bits = pd.DataFrame(rng.random((300, 5)) < 0.3).add_prefix("b").assign(label=np.arange(300) % 2)
    tables = frame, frame.sort_values("x1"), frame.sort_values("label"), bits
    assert [tie_of(each) for each in (*tables, grid.assign(label=grid["c0"] > 1))] == [None] * 5


@pytest.mark.parametrize("options", [{}, {"nested": False}, {"permutations": 2, "folds": 3}])
def test_with_a_time_column_no_fold_is_tested_on_earlier_rows(options, monkeypatch):
    frame = shuffled(drifting()).drop(columns="date")
    frame = frame.assign(year=2000 + frame.index // 20, patient_id=frame.index % 20)
    years, trains = frame["year"].to_numpy(), Splits.trains

    def checked(splits, fold):
        marked, tested = trains(splits, fold), years[splits.rows[splits.tests(fold)]]
        is_one_time = np.ptp(years[splits.rows[splits.may_train]]) == 0
        assert is_one_time or np.all(years[splits.rows[marked], None] < tested)
        return marked

    monkeypatch.setattr(Splits, "trains", checked)
    report = fitted(frame, time_column="year", **options).report()
    design = report.cross_validation.design
    assert (design.tie.kind, design.stratified, report.seen_before) == ("time", False, None)
    assert "on later rows (year)" in report.headline


def test_a_holdout_in_time_is_the_latest_rows_and_keeps_groups_whole():
    frame = drifting().assign(batch=(np.arange(200) + 3) // 10)
    job = prepared(
        from_frame(frame), target="label", time_column="date", group_column="batch", holdout=0.25
    )
    assert job.holdout.rows.tolist() == list(range(150, 200))
    assert job.ids == list(range(1, 148))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"date": 2020}, {}, "only one value"),
        ({"date": ["soon", "later"] * 100}, {}, "must hold dates or numbers, but has 'soon'"),
        ({"date": [None, *range(199)]}, {}, "empty or unreadable in rows 1\\."),
        ({"who": np.arange(200) % 5}, {"group_column": "who"}, "both later rows and new groups"),
    ],
)
def test_a_time_column_that_cannot_serve_is_refused(change, options, message):
    with pytest.raises(InvalidInputError, match=message):
        tie_of(drifting().assign(**change), time_column="date", **options)


def test_a_class_of_one_subject_is_said_and_does_not_fail():
    model = fitted(VISITS.assign(patient_id=SUBJECTS, label=SUBJECTS == 0))
    assert "class_in_one_group" in [each.code for each in model.notices_]
    assert model.report().cross_validation.auc is None


def test_an_order_that_was_only_found_leaves_the_labels_and_tempers_the_probabilities():
    frame = VISITS.drop(columns="label")
    found, at_random = fitted(VISITS), fitted(VISITS, split="random")
    assert found.params_ == at_random.params_
    new = frame + 0.1
    assert np.array_equal(found.predict(new), at_random.predict(new))
    assert found.predict_proba(new).max(1).mean() < at_random.predict_proba(new).max(1).mean() - 0.2


def test_the_target_recoded_is_left_out_also_with_gaps_unless_it_is_kept():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    frame = pd.DataFrame({"x": rng.normal(size=80), "label": y})
    frame["flag"] = np.where(rng.random(80) < 0.3, np.nan, y)
    frame["reason"] = np.where(y, rng.choice(["moved", "retired"], 80), "none")

    def read(**options):
        schema = prepared(from_frame(frame), target="label", **options).schema
        return [schema.names[position] for position in schema.used]

    assert (read(), read(keep=["flag"])) == (["x"], ["x", "flag"])


def test_the_headline_names_a_column_that_does_as_well_alone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 4)), columns=["a", "b", "c", "follow-up"])
    report = MKLClassifier(nested=False).fit(frame, frame["follow-up"] > 0.2).report()
    assert report.one_column.column == "follow-up"
    assert report.one_column.accuracy > 0.95
    assert "follow-up alone" in report.headline
    assert ConvMKL(RBF).fit(frame, frame.sum(axis=1) > 0).report().one_column is None


def test_a_column_that_decides_only_beside_another_ranks_with_it():
    """Records of those who stay are all dated at the end of their year."""
    rng = np.random.default_rng(0)
    year, leaves = rng.integers(10, size=400), rng.random(400) < 0.1
    frame = pd.DataFrame(rng.normal(size=(400, 4))).add_prefix("noise").assign(year=year)
    frame["recorded"] = year + np.where(leaves, rng.uniform(0.1, 0.8, 400), 1)
    model = MKLClassifier(nested=False, split="random").fit(frame, leaves)
    assert {column.name for column in model.columns(limit=2).columns} == {"year", "recorded"}


def test_kernels_that_only_memorise_get_no_importance_and_cost_nothing():
    labels, views = layers(600, shift=1.0)
    frame = views["rna"].join(views["noise"])
    narrow, wide = {"type": "rbf", "gamma": [3, 10]}, {"type": "rbf", "gamma": 0.02}
    fixed = ConvMKL([narrow, wide], alpha=0.01, evaluate=True).fit(frame[:200], labels[:200])
    *memorisers, useful = fixed.kernel_weights().kernels
    assert sum(kernel.weight for kernel in memorisers) > 0.3
    assert max(abs(kernel.importance) for kernel in memorisers) < 0.03 < useful.importance
    tuned, alone = (
        ConvMKL(kernels, nested=False).fit(frame[:200], labels[:200])
        for kernels in ([narrow, wide], [wide])
    )
    assert tuned.score(frame[200:], labels[200:]) >= alone.score(frame[200:], labels[200:]) - 0.01


def test_subjects_with_one_label_each_stay_out_and_tie_the_rows():
    X, y, subjects = replicates(subjects=30, copies=10)
    frame = pd.DataFrame(X).assign(cage=[f"c{number}" for number in subjects], label=y)
    found = prepared(from_frame(frame.sample(frac=1, random_state=0)), target="label")
    assert (found.samples.tie.kind, found.samples.tie.column) == ("column", "cage")
    assert [notice.code for notice in found.warnings] == ["tied_by_column", "recoded_left_out"]


def test_a_column_that_decides_together_with_another_ranks_first():
    """A record is closed on the year's last day, or on the day that its subject left. Given the
    median date, half the rows become far surer and half wrong, which must not cancel."""
    rng = np.random.default_rng(0)
    year, left = rng.integers(2006, 2016, size=500), rng.random(500) < 0.15
    frame = pd.DataFrame(rng.normal(size=(500, 3)) + left[:, None]).add_prefix("hint")
    frame = frame.assign(year=year, closed=year + np.where(left, rng.uniform(0, 0.7, 500), 1))
    model = ConvMKL([{"type": "linear"}], alpha=1e-5, evaluate=True, split="random").fit(
        frame, left
    )
    first, second, third, *_ = model.columns().columns
    assert {first.name, second.name} == {"year", "closed"}
    assert second.importance > 5 * third.importance

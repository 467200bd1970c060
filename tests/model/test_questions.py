"""A study's questions, on made-up studies whose answers are known."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from mklserve import ConvMKL, MKLClassifier
from mklserve.data.limits import Limits
from mklserve.data.tables.inline import from_frame
from mklserve.errors import ConflictError, InvalidInputError, LimitExceededError
from mklserve.learn.evaluation import permutations, questions
from mklserve.model.training.prepare import prepare
from mklserve.model.training.study import Study
from mklserve.options import FitOptions
from tests.data.reading import prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RBF = [{"type": "rbf", "width": 2}]
FIXED = {"kernels": RBF, "alpha": 0.003, "repeats": 1}


def codes(model):
    return [notice.code for notice in model.notices_]


def methods(model):
    return re.search(r'id="methods">(.*?)</p>', model.model_.report_html())[1]


def two_classes(n, seed=0, **shifts):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    return pd.DataFrame({name: shift * y + rng.normal(size=n) for name, shift in shifts.items()}), y


def verdicts(X, y, **options):
    model = ConvMKL(views={name: [name] for name in X}, **FIXED | options).fit(X, y)
    return {view.name: (view.verdict, view.enough_alone) for view in model.report().views}


def test_a_view_is_needed_only_if_nothing_else_says_the_same():
    X, y = two_classes(400, signal=8, noise=0, twin=8)
    once = verdicts(X[["signal", "noise"]], y)
    assert once == {"signal": ("needed", True), "noise": ("droppable", False)}
    twice = verdicts(X, y)
    assert twice["signal"] == twice["twin"] == ("droppable", True)


def test_an_optimistic_figure_and_a_model_that_learned_nothing_judge_no_view():
    X, y = two_classes(200, a=3, b=0)
    assert set(verdicts(X, y, repeats=None, alpha=None, nested=False).values()) == {(None, None)}
    assert set(verdicts(*two_classes(200, a=0, b=0)).values()) == {("undecided", None)}


def test_a_view_alone_is_as_good_as_a_model_of_its_own():
    """Beside a view that gives the label away, any setting will do, even one that ruins another."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["u", "v", "w"])
    y = X["u"] * X["v"] > 0
    X["giveaway"] = 8 * y + rng.normal(size=200)
    views = {"hard": ["u", "v", "w"], "easy": ["giveaway"]}
    whole, alone = (
        MKLClassifier(views=some, repeats=1, folds=3).fit(X, y).report()
        for some in (views, {"hard": views["hard"]})
    )
    assert alone.cross_validation.accuracy > 0.85
    assert whole.views[0].accuracy_alone == pytest.approx(alone.cross_validation.accuracy, abs=0.04)


def test_a_narrow_view_beside_a_wide_one_is_searched_as_if_alone():
    X = np.random.default_rng(0).normal(size=(160, 220))
    y, views = X[:, 0] * X[:, 1] > 0, {"narrow": [*range(12)], "wide": [*range(12, 220)]}
    whole, alone = (
        MKLClassifier(views=some, nested=True, repeats=1, folds=4).fit(X, y).report()
        for some in (views, {"narrow": views["narrow"]})
    )
    assert alone.cross_validation.accuracy > 0.8
    assert whole.views[0].accuracy_alone == pytest.approx(alone.cross_validation.accuracy, abs=0.03)


def sites(follows_site):
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=200)
    y = rng.random(200) < (0.15 + 0.7 * site if follows_site else 0.5)
    X = rng.normal(size=(200, 4)) + 2 * site[:, None] * [1, 1, 0, 0]
    X[:, 2:] += 0 if follows_site else 1.5 * y[:, None]
    return pd.DataFrame(X).add_prefix("x").assign(site=np.array(["north", "south"])[site]), y


def test_a_label_that_follows_the_site_is_confounded():
    X, y = sites(True)
    model = ConvMKL(covariates=["site"], folds=3, **FIXED).fit(X, y)
    report = model.report()
    assert "confounded" in codes(model)
    assert report.cross_validation.auc > 0.7
    assert report.covariates.auc_alone == pytest.approx(
        metrics.roc_auc_score(y, X["site"] == "south"), abs=0.04
    )
    assert report.covariates.gain_interval[0] < 0 < report.covariates.gain_interval[1]
    chances = np.array([row.probabilities[1] for row in model.out_of_fold().rows])
    by_site = [
        (metrics.roc_auc_score(y[own], chances[own]), y[own].sum() * np.mean(~y[own]))
        for own in (X["site"] == "north", X["site"] == "south")
    ]
    areas, weights = zip(*by_site, strict=True)
    assert report.covariates.within[0].auc == pytest.approx(np.average(areas, weights=weights))
    assert np.array_equal(model.predict(X.drop(columns="site")), model.predict(X))


def test_a_real_signal_beside_a_site_is_not():
    model = ConvMKL(covariates="site", folds=3, **FIXED).fit(*sites(False))
    assert "confounded" not in codes(model)
    assert model.report().covariates.gain_interval[0] > 0.2
    assert "The covariates (site) were not read by the model" in methods(model)


def test_a_panel_of_random_labels_is_at_chance():
    def accuracy(seed):
        X = np.random.default_rng(seed).normal(size=(60, 500))
        model = ConvMKL(panel=10, **FIXED).fit(X, np.arange(60) % 2)
        return model.report().cross_validation.accuracy

    assert np.mean([accuracy(seed) for seed in range(5)]) == pytest.approx(0.5, abs=0.08)


def test_a_panel_is_the_fewest_columns_that_do_and_needs_no_others():
    X, y = two_classes(200, a=2, b=2, c=2, **{f"noise{i}": 0 for i in range(60)})
    model = ConvMKL(panel=[1, 3, 20], folds=3, **FIXED).fit(X, y)
    assert [(p.size, p.chosen) for p in model.report().panels] == [(1, 0), (3, 1), (20, 0)]
    assert {c.name: c.stability for c in model.columns().columns} == {"a": 1, "b": 1, "c": 1}
    assert model.predict_proba(X[["c", "a", "b"]]) == pytest.approx(model.predict_proba(X))
    assert [column.name for column in model.model_.inputs().columns] == ["a", "b", "c"]


def test_permutations_tell_signal_from_chance_and_the_curve_rises():
    asked = {"permutations": 19, "folds": 2, **FIXED}
    X, y = two_classes(120, **{f"x{i}": 0.5 for i in range(20)})
    report = ConvMKL(**asked).fit(X, y).report()
    assert (report.permutation.count, report.permutation.p_value) == (19, 0.05)
    assert np.mean(report.permutation.shuffled_aucs) == pytest.approx(0.5, abs=0.05)
    X, y = two_classes(120, **{f"x{i}": 0.3 for i in range(100)})
    report = ConvMKL(learning_curve=True, **FIXED).fit(X, y).report()
    assert [point.rows for point in report.learning_curve] == pytest.approx([24, 48, 72, 96], abs=1)
    assert report.learning_curve[0].auc < report.learning_curve[-1].auc
    assert report.learning_curve[-1].accuracy == report.cross_validation.accuracy
    assert ConvMKL(**asked).fit(*two_classes(60, a=0)).report().permutation.p_value > 0.05


def test_groups_of_one_label_are_shuffled_whole_and_others_within():
    groups = np.repeat(np.arange(30), 4)
    labels = np.where(groups < 20, groups % 2, np.arange(120) % 4 == 0)
    found = permutations.shuffled(labels, groups, np.random.default_rng(0)).reshape(30, 4)
    assert sorted(found[:20].sum(axis=1)) == [0] * 10 + [4] * 10
    assert set(found[20:].sum(axis=1)) == {1}
    assert np.any(found[:20].ravel() != labels[:80])
    assert np.any(found[20:].ravel() != labels[80:])


def test_operating_points_are_points_of_the_roc_curve():
    model = ConvMKL(**FIXED).fit(*two_classes(300, a=1.5))
    chances = [row.probabilities[1] for row in model.out_of_fold().rows]
    alarms, recall, _ = metrics.roc_curve(np.arange(300) % 2, chances, drop_intermediate=False)
    point = model.report(specificity=0.9).cross_validation.operating_points[1]
    assert point.sensitivity == pytest.approx(recall[alarms <= 0.1 + 1e-9].max())
    assert point.specificity == pytest.approx(0.9)
    assert point.interval[0] < point.sensitivity < point.interval[1]


def test_versus_pairs_by_id_and_says_why_it_cannot():
    X, y = two_classes(200, strong=2.5, weak=0.7)
    X["id"] = [f"s{row}" for row in range(200)]
    strong = ConvMKL(**FIXED).fit(X[["id", "strong"]], y)
    weak = ConvMKL(**FIXED).fit(X[["id", "weak"]][:49:-1], y[:49:-1])
    right = [
        pd.Series({row.id: row.label == row.prediction for row in model.out_of_fold().rows})
        for model in (strong, weak)
    ]
    found = strong.versus(weak)
    assert found.rows == 150
    assert found.accuracy.difference == pytest.approx((1.0 * right[0] - right[1]).mean())
    assert found.auc.interval[0] > 0
    with pytest.raises(ConflictError, match="have different labels"):
        strong.versus(ConvMKL(**FIXED).fit(X[["id", "weak"]], 1 - y))
    with pytest.raises(ConflictError, match="only one of them has ids"):
        strong.versus(ConvMKL(**FIXED).fit(X[["weak"]], y))


def test_with_few_groups_signal_within_them_is_told_from_how_a_new_one_would_do():
    X, y = two_classes(240, a=1.5)
    groups = np.arange(240) // 80
    options = FIXED | {"kernels": [{"type": "rbf", "width": 30}]}
    model = ConvMKL(**options).fit(X.add(1.5 * groups, axis=0), y, groups=groups)
    assert {"signal_in_few_groups", "not_above_baseline"} & {*codes(model)} == {
        "signal_in_few_groups"
    }
    assert model.report().cross_validation.within_groups.interval[0] > 0.6


def test_the_methods_say_what_was_done():
    X, y = two_classes(60, a=2, b=1)
    X.loc[:6, "b"] = np.nan
    model = ConvMKL(views={"one": ["a"], "two": ["b"]}, folds=3, **FIXED | {"repeats": 2}).fit(X, y)
    assert model.report().cross_validation.design.model_dump() == {
        "kind": "nested",
        "folds": 3,
        "repeats": 2,
        "stratified": True,
        "grouped": False,
        "tie": None,
    }
    for fact in ("nested 3-fold", "repeated 2 times", "two for 7", "SHA-256"):
        assert fact in methods(model)


def test_a_time_budget_is_shared_by_all_the_searches(monkeypatch):
    X, y = two_classes(60, a=1)
    job = prepared(from_frame(X.assign(label=y)), repeats=2, time_budget=22)
    count = questions.training_count(job.options, job.samples)
    assert (count, questions.sharing_time(job.plan, count).options.time_budget) == (11, 2)
    clock = iter(range(0, 10**9, 3))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    tuning = MKLClassifier(repeats=2, time_budget=22).fit(X, y).report().tuning
    assert (len(tuning.trials), tuning.stopped_by_time_budget) == (1, True)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (60, {"covariates": ["label"]}, "is the target"),
        (60, {"covariates": ["age"]}, "'age' matches no column"),
        (60, {"panel": 3}, "3 cannot be picked from 2 columns"),
        (12, {"permutations": 10}, "at least 20 rows"),
        (30, {"learning_curve": True}, "at least 40 rows"),
        (60, {"panel": 1, "evaluate": False}, "needs folds"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(rows, options, message):
    X, y = two_classes(rows, a=1, b=1)
    with pytest.raises(InvalidInputError, match=message):
        prepared(from_frame(X.assign(label=y)), **options)


def test_so_are_too_many_fits_too_few_groups_and_a_panel_of_kernels():
    X, y = two_classes(60, a=1)
    table = from_frame(X.assign(label=y))
    with pytest.raises(LimitExceededError, match="tuned fits"):
        prepare(Study(table), FitOptions(permutations=50), Limits(max_fits=200))
    with pytest.raises(InvalidInputError, match="only 6 ways"):
        ConvMKL(permutations=99).fit(X, y, groups=np.arange(60) % 4)
    with pytest.raises(InvalidInputError, match="precomputed kernels have none"):
        ConvMKL("precomputed", panel=2).fit(np.eye(60), y)

"""The figures are true: of the served model, on rows and groups that it has not seen."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn import metrics
from sklearn.datasets import load_digits, load_iris, load_wine, make_classification
from sklearn.model_selection import GroupKFold, cross_validate

from mklserve import SMSDMKL, ConvMKL, MKLClassifier
from mklserve.data.tables.inline import from_frame
from mklserve.errors import InvalidInputError
from mklserve.learn import splits
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.measures import auc, mean_of
from mklserve.learn.held_out import HeldOut
from mklserve.learn.selection.folds import CrossValidation, FoldStore, Setting
from mklserve.learn.solvers.workspace import Candidate
from mklserve.model.evaluating.evaluation import evaluate_in_full
from mklserve.model.evaluating.operating import Aim
from mklserve.model.model import fit
from mklserve.model.state import Assessment
from mklserve.model.training.study import Study
from mklserve.options import FitOptions
from tests.data.reading import prepared
from tests.model.studies import FIXED, replicates

pytestmark = pytest.mark.filterwarnings("ignore:The model is not clearly better")

RBF = [{"type": "rbf", "width": 1}]
X, Y = load_iris(return_X_y=True)


def said(model, text):
    return any(text in warning for warning in model.warnings_)


def test_a_holdout_is_never_trained_on():
    """Narrow kernels learn any labels by heart, so a row that was trained on is right."""
    rng = np.random.default_rng(0)
    data, y = rng.normal(size=(200, 10)), np.arange(200) % 2
    model = ConvMKL([{"type": "rbf", "gamma": 2}], alpha=1e-4, holdout=0.5).fit(data, y)
    holdout = model.report().holdout
    assert holdout.accuracy < 0.65
    assert model.score(data, y) == pytest.approx((1 + holdout.accuracy) / 2)


def test_a_holdout_class_that_training_never_saw_counts_against_it():
    frame = pd.DataFrame(X).assign(label=Y)
    model = fit(Study(from_frame(frame[:100]), holdout=from_frame(frame[::5])), FitOptions(**FIXED))
    found, predicted = model.report().holdout, model.predict(frame[::5])
    assert found.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(Y[::5], predicted)
    )
    assert found.f1_macro == pytest.approx(metrics.f1_score(Y[::5], predicted, average="macro"))
    assert found.confusion == metrics.confusion_matrix(Y[::5], predicted).tolist()


def test_cross_validation_describes_a_low_rank_model_as_it_is_served():
    rng = np.random.default_rng(0)
    data = rng.uniform(0, 1, (5000, 2))
    y = (np.floor(8 * data).sum(axis=1) % 2).astype(int)
    model = ConvMKL([{"type": "rbf", "gamma": 30}], alpha=1e-4, evaluate=True, memory_mb=3)
    with pytest.warns(UserWarning, match="low-rank"):
        model.fit(data[:2000], y[:2000])
    report = model.report()
    assert report.cross_validation.accuracy == pytest.approx(
        model.score(data[2000:], y[2000:]), abs=0.04
    )
    assert "The served model is low-rank" in report.notes[-1]


def test_folds_on_a_sample_keep_each_rows_cost():
    """With one kernel μ is 1 / alpha, and on a third of the rows alpha has to be three times as
    large."""
    job = prepared(from_frame(pd.DataFrame(X).assign(label=Y)), kernels=RBF)
    rows = np.random.default_rng(0).permutation(150)[:50]
    drawn = splits.Splits.draw(job.samples, rows, 2, np.random.default_rng(0))
    folds = CrossValidation(FoldStore(job.samples, job.plan, rows), drawn)
    optimum = folds.run(Setting(Candidate("given", "l2-mkl", 0.5, 0, 2, 4 / 3)), [0], None)[0]
    assert optimum.mu == pytest.approx([1 / (0.5 * 150 / 50)])


def test_probabilities_are_calibrated_on_new_rows():
    data, y = make_classification(4600, 8, n_informative=5, n_classes=3, flip_y=0.2, random_state=0)
    model = ConvMKL(RBF).fit(data[:600], y[:600])
    chances, y = model.predict_proba(data[600:]), y[600:]
    assert chances.max(axis=1).mean() == pytest.approx(
        np.mean(chances.argmax(axis=1) == y), abs=0.05
    )
    for power in (0.7, 1.4):
        other = chances**power / np.sum(chances**power, axis=1, keepdims=True)
        assert metrics.log_loss(y, chances) < metrics.log_loss(y, other)
    sets = model.answer(data[600:], coverage=0.9).sets
    assert np.mean([label in kept for label, kept in zip(y, sets, strict=True)]) == pytest.approx(
        0.9, abs=0.03
    )


def test_curves_and_their_areas_match_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=60)
    chances = rng.dirichlet(np.ones(3), 60).round(1) + 0.3 * np.eye(3)[y]  # With ties.
    chances /= chances.sum(axis=1, keepdims=True)
    answers = HeldOut.of_one_split(y, None, chances[None], chances[None], stratified=False)
    found = evaluate_in_full(Assessment(answers), [0, 1, 2], 0.05, Aim())
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"))
    assert found.average_precision == pytest.approx(
        metrics.average_precision_score(np.eye(3)[y], chances)
    )
    assert found.log_loss == pytest.approx(metrics.log_loss(y, chances))
    assert found.baseline == np.bincount(y).max() / 60
    alarms, recall, _ = metrics.roc_curve(y == 1, chances[:, 1], drop_intermediate=False)
    points = {(p.false_positive_rate, p.true_positive_rate) for p in found.curves[1].roc}
    assert {(0, 0), (1, 1)} < points <= set(zip(alarms, recall, strict=True))
    bins = found.curves[1].calibration
    assert sum(b.frequency * b.rows for b in bins) == pytest.approx(np.sum(y == 1))
    assert sum(b.probability * b.rows for b in bins) == pytest.approx(chances[:, 1].sum())


@pytest.mark.parametrize("scoring", ["auc", "log_loss"])
def test_tuning_by_auc_or_log_loss_reports_that_score(scoring):
    report = ConvMKL(RBF, scoring=scoring, nested=False).fit(X[:, :2], Y).report()
    (chosen,) = (trial for trial in report.tuning.trials if trial.chosen)
    assert chosen.score == pytest.approx(getattr(report.cross_validation, scoring), abs=0.03)
    best = (max if scoring == "auc" else min)(trial.score for trial in report.tuning.trials)
    assert chosen.score == pytest.approx(best, abs=0.003)


def test_groups_are_kept_whole_in_the_folds_and_the_holdout():
    data, y, groups = replicates()
    model = MKLClassifier(repeats=1, holdout=0.25).fit(data, y, groups=groups)
    report = model.report()
    for found in (report.cross_validation, report.holdout):
        assert found.interval[0] < 0.5 < found.interval[1]
        assert (found.seen_by_tuning, {g.rows for g in found.by_group}) == (False, {3})
    assert said(model, "not clearly better than the baseline")
    folds = pd.DataFrame([row.model_dump() for row in model.out_of_fold().rows])
    assert set(folds.groupby("group")["fold"].nunique()) == {1}
    assert set(folds["group"]).isdisjoint(g.group for g in report.holdout.by_group)
    assert np.mean(folds["label"] == folds["prediction"]) == report.cross_validation.accuracy


@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_ordinary_tables_draw_no_warning(load):
    data, y = load(return_X_y=True)
    model = ConvMKL(RBF).fit(data[:400], y[:400])
    assert {notice.code for notice in model.notices_} <= {"constants_left_out"}


def test_with_groups_the_interval_counts_groups():
    groups, right = np.repeat(np.arange(20), 10), np.repeat(np.arange(20) < 14, 10)

    def rows(marks):
        return Dependence(groups).effective_rows(mean_of(1.0 * marks[None]), 200)

    assert rows(right) == pytest.approx(
        19 * (stats.t.ppf(0.975, 199) / stats.t.ppf(0.975, 19)) ** 2
    )
    assert rows(np.ones(200, bool)) == 20
    assert rows(np.arange(200) % 10 < 7) > 150
    differences = np.random.default_rng(0).integers(-1, 2, 2000)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    found = Dependence().of_difference(mean_of(differences[None]))
    assert found == pytest.approx(tuple(expected), abs=1e-4)


def test_the_variance_of_an_auc_is_the_jackknifes():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=150)
    chances = rng.dirichlet(np.ones(3), 150) + 0.2 * np.eye(3)[y]
    left_out = [
        metrics.roc_auc_score(np.eye(3)[np.delete(y, row)], np.delete(chances, row, 0))
        for row in range(150)
    ]
    influence = auc(chances[None], y).influence
    assert np.mean(influence**2) / 150 == pytest.approx(149 * np.var(left_out), rel=0.05)


def test_every_interval_from_folds_allows_for_their_overlap():
    found = ConvMKL(RBF).fit(X[:, :2], Y).report().cross_validation
    assert found.effective_rows < 0.9 * found.rows


@pytest.mark.filterwarnings("ignore")
def test_calibration_does_not_beat_chance_on_noise():
    def loss(seed):
        noise = np.random.default_rng(seed).normal(size=(40, 5))
        model = ConvMKL(RBF, alpha=0.01, evaluate=True).fit(noise, np.arange(40) % 4)
        return model.report().cross_validation.log_loss

    assert np.mean([loss(seed) for seed in range(12)]) > np.log(4)


@pytest.mark.parametrize("seed", range(5))
def test_grouped_folds_are_whole_and_stratified(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(60), rng.integers(1, 6, 60))
    labels = groups % 3
    counts = pd.crosstab(splits.assign_folds(labels, groups, 5, rng), [labels, groups])
    assert ((counts > 0).sum() == 1).all()
    by_class = counts.T.groupby(level=0).sum()
    assert (by_class.max(axis=1) - by_class.min(axis=1)).max() <= 4
    train, test = splits.hold_out(labels, groups, 0.3, rng)
    assert set(groups[train]).isdisjoint(groups[test])
    assert len(test) == pytest.approx(0.3 * len(groups), abs=3)


def test_a_weight_of_two_is_the_row_twice():
    weights = np.random.default_rng(0).integers(0, 4, 150)
    options = {"scale": "none", "alpha": 0.05, "beta": 0, "solver": "dual", "tol": 1e-6}
    kernels = [{"type": "rbf", "gamma": 0.5}, {"type": "linear"}]
    weighted = SMSDMKL(kernels, **options).fit(X, Y, sample_weight=weights)
    repeated = SMSDMKL(kernels, **options).fit(X.repeat(weights, axis=0), Y.repeat(weights))
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-4)
    assert weighted.class_scores(X) == pytest.approx(repeated.class_scores(X), abs=0.02)


def test_groups_and_weights_are_routed_by_scikit_learn():
    data, y, groups = replicates(30)
    with sklearn.config_context(enable_metadata_routing=True):
        model = ConvMKL(RBF).set_fit_request(groups=True, sample_weight=True)
        routed = {"groups": groups, "sample_weight": np.ones(90)}
        found = cross_validate(
            model.set_score_request(sample_weight=False),
            data,
            y,
            cv=GroupKFold(3),
            params=routed,
            return_estimator=True,
        )
    assert [fitted.report().cross_validation.groups for fitted in found["estimator"]] == [20] * 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sample_weight": np.r_[1, -1, np.ones(148)]}, "negative in rows 2"),
        ({"sample_weight": np.r_[np.nan, np.ones(149)]}, "missing or no number in rows 1"),
        ({"sample_weight": np.zeros(150)}, "all zero"),
        ({"sample_weight": 1.0 * (Y == 0)}, "Only one class"),
        ({"groups": np.zeros(150)}, "only 1 group"),
        ({"groups": [None, *range(149)]}, "empty in rows 1"),
        ({"groups": [1, 2]}, "groups has 2"),
    ],
)
def test_bad_groups_and_weights_name_their_cause(given, message):
    with pytest.raises(InvalidInputError, match=message):
        ConvMKL(RBF).fit(X, Y, **given)


def test_few_groups_and_a_class_in_one_group_are_reported():
    with pytest.warns(UserWarning, match="group") as caught:
        model = ConvMKL(RBF).fit(X, Y, groups=np.where(Y == 2, 9, np.arange(150) % 2))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "only 3 groups, fewer than the 5 folds" in messages
    assert "only one group each: 2." in messages
    assert model.report().tuning.folds == 3

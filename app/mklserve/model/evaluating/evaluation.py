"""How well scores did on rows that their model did not train on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation import intervals
from mklserve.learn.evaluation.intervals import USUAL_DELTA, Dependence
from mklserve.learn.evaluation.measures import accuracy, auc, auc_of
from mklserve.learn.evidence.calibration import log_loss
from mklserve.learn.evidence.scores import hard_confusion, score
from mklserve.learn.held_out import HeldOut
from mklserve.learn.solvers.objective import margins
from mklserve.model.evaluating.operating import operating_points
from mklserve.model.state import Assessment, Evidence
from mklserve.schemas import (
    CalibrationPoint,
    ClassCurves,
    ClassLabel,
    ClassResult,
    Design,
    Evaluation,
    GroupResult,
    Histogram,
    PrecisionPoint,
    RocPoint,
    Tie,
    WithinGroups,
)

_MOST_GROUPS_SHOWN = 50
_CURVE_POINTS = 1000  # For all the classes together.
_BINS = 10


def evaluate(assessment: Assessment, classes: Sequence[ClassLabel]) -> Evaluation:
    """Without the curves and the operating points, which only a report needs."""
    if assessment.recorded:
        return assessment.recorded
    answers, classes = assessment.answers, [*classes, *assessment.unseen]
    assert answers is not None
    labels, groups, scores = answers.labels, answers.groups, answers.scores
    (n_repeats, _, n_classes), dependence = scores.shape, Dependence.of(answers)
    pooled, is_known = np.tile(labels, n_repeats), labels < n_classes
    loss = None
    if answers.probabilities is not None:
        loss = log_loss(
            np.vstack([*answers.probabilities[:, is_known]]), pooled[pooled < n_classes]
        )
    basic = from_confusion(
        hard_confusion(pooled, scores.argmax(axis=2).ravel(), len(classes)) / n_repeats,
        len(labels),
        classes,
        assessment.seen_by_tuning,
        loss,
        histogram(margins(scores[0, is_known], labels[is_known])),
    )
    area = auc_of(answers)
    further: dict[str, object] = {
        "seen_by_training": assessment.seen_by_training,
        "optimistic": assessment.optimistic,
        "design": Design(
            kind=answers.kind,
            folds=len(np.unique(answers.folds[0])),
            repeats=n_repeats,
            stratified=answers.stratified,
            grouped=groups is not None,
            tie=Tie(kind=answers.tie.kind, column=answers.tie.column) if answers.tie else None,
        ),
        "effective_rows": dependence.effective_rows(accuracy(scores, labels), len(labels)),
        "auc": area and area.value,
        "auc_effective_rows": area and dependence.among(answers.taught).effective_rows(area),
    }
    if groups is not None:
        further["groups"] = count = len(np.unique(groups))
        if count <= _MOST_GROUPS_SHOWN:
            further |= _by_group(answers, groups, assessment.group_names)
    return at_confidence(basic.model_copy(update=further), USUAL_DELTA)


def evaluate_both(
    evidence: Evidence, classes: Sequence[ClassLabel]
) -> tuple[Evaluation | None, Evaluation | None]:
    """The figures of the cross-validation, and those of the holdout."""
    folds, holdout = evidence.cross_validation, evidence.holdout
    return evaluate(folds, classes) if folds else None, evaluate(
        holdout, classes
    ) if holdout else None


def evaluate_in_full(
    assessment: Assessment, classes: Sequence[ClassLabel], delta: float, specificity: float
) -> Evaluation:
    figures, answers = at_confidence(evaluate(assessment, classes), delta), assessment.answers
    if answers is None:
        return figures
    ranking, labels = answers.ranking[:, answers.taught], answers.labels[answers.taught]
    is_calibrated = answers.probabilities is not None
    if not assessment.recorded:
        figures.curves = _curves(ranking, labels, classes, is_calibrated)
        if figures.curves:
            figures.average_precision = float(
                np.mean([c.average_precision for c in figures.curves])
            )
    if is_calibrated:
        worth = (figures.effective_rows or figures.rows) / figures.rows
        figures.operating_points = operating_points(
            ranking, labels, classes, specificity, worth, delta
        )
    return figures


def from_confusion(
    matrix: Array,
    rows: int,
    classes: Sequence[ClassLabel],
    seen_by_tuning: bool,
    loss: float | None,
    margin_counts: Histogram,
) -> Evaluation:
    right, actual = float(np.trace(matrix)), matrix.sum(axis=1).round().astype(int)
    per_class = zip(classes, np.diag(matrix), actual, matrix.sum(axis=0), strict=True)
    return Evaluation(
        rows=rows,
        accuracy=right / rows,
        baseline=actual.max() / rows,
        interval=intervals.accuracy_interval(right, rows, USUAL_DELTA),
        lower_bound=intervals.accuracy_floor(right, rows, USUAL_DELTA),
        seen_by_tuning=seen_by_tuning,
        balanced_accuracy=score(matrix, "balanced_accuracy"),
        f1_macro=score(matrix, "f1_macro"),
        log_loss=loss,
        classes=[
            ClassResult(
                label=label,
                rows=count,
                precision=hits / answered if answered else None,
                recall=hits / count if count else None,
            )
            for label, hits, count, answered in per_class
        ],
        confusion=_in_whole_rows(matrix).tolist(),
        margins=margin_counts,
    )


def _in_whole_rows(matrix: Array) -> Array:
    """A mean over repeats, rounded so that each class keeps its number of rows."""
    ends = np.round(np.cumsum(matrix, axis=1) + 1e-9).astype(int)
    return np.asarray(np.diff(ends, axis=1, prepend=0))


def at_confidence(figures: Evaluation, delta: float) -> Evaluation:
    rows = figures.effective_rows or figures.rows
    right = figures.accuracy * rows
    bounds: dict[str, object] = {
        "interval": intervals.accuracy_interval(right, rows, delta),
        "lower_bound": intervals.accuracy_floor(right, rows, delta),
    }
    if figures.auc is not None and (trials := figures.auc_effective_rows):
        bounds["auc_interval"] = intervals.accuracy_interval(figures.auc * trials, trials, delta)
    return figures.model_copy(update=bounds)


def histogram(values: Array) -> Histogram:
    """About 30 bins, with an edge at 0 so that no bin mixes errors with right answers."""
    low, high = min(float(values.min()), 0), max(float(values.max()), 1)
    width = 2.0 ** np.ceil(np.log2((high - low) / 40))
    edges = np.arange(np.floor(low / width), np.floor(high / width) + 2) * width
    return Histogram(edges=edges.tolist(), counts=np.histogram(values, edges)[0].tolist())


def _curves(
    ranking: Array, labels: Array, classes: Sequence[ClassLabel], calibrated: bool
) -> list[ClassCurves]:
    """Of the classes that have rows on both sides."""
    present = np.unique(labels)
    points = int(np.clip(_CURVE_POINTS // max(len(present), 1), 10, 100))
    return [
        class_curves(classes[c], labels == c, ranking[:, :, c], calibrated, points)
        for c in present[present < ranking.shape[2]]
        if len(present) > 1
    ]


def _by_group(answers: HeldOut, groups: Array, names: Sequence[str]) -> dict[str, object]:
    """Each group's figures, and the AUC among rows of the same group."""
    labels, taught = answers.labels, answers.taught

    def of_group(group: int) -> GroupResult:
        rows = groups == group
        area = auc(answers.ranking[:, rows & taught], labels[rows & taught])
        return GroupResult(
            group=names[group],
            rows=rows.sum(),
            accuracy=accuracy(answers.scores[:, rows], labels[rows]).value,
            auc=area and area.value,
        )

    within = auc(answers.ranking[:, taught], labels[taught], groups[taught])
    among_rows = replace(Dependence.of(answers), groups=None)
    return {
        "by_group": [of_group(group) for group in np.unique(groups).tolist()],
        "within_groups": within
        and WithinGroups(auc=within.value, interval=among_rows.of_auc(within)),
    }


def class_curves(
    label: ClassLabel, is_positive: Array, ranking: Array, calibrated: bool, most_points: int
) -> ClassCurves:
    """`ranking` is repeats x rows, and holds probabilities if `calibrated`. The areas are exact;
    the points are thinned, and drawn from all repeats together."""
    from sklearn import metrics  # Slow to import, and predictions do without.

    area, mean_precision = (
        np.mean([measure(is_positive, each) for each in ranking])
        for measure in (metrics.roc_auc_score, metrics.average_precision_score)
    )
    n_repeats, is_positive, ranking = (
        len(ranking),
        np.tile(is_positive, len(ranking)),
        ranking.ravel(),
    )
    alarms, recall, _ = metrics.roc_curve(is_positive, ranking, drop_intermediate=False)
    precision = metrics.precision_recall_curve(is_positive, ranking)[0][::-1]
    along = np.searchsorted(recall + alarms, np.linspace(0, 2, most_points))
    shown = np.unique(np.minimum(along, len(recall) - 1))
    return ClassCurves(
        label=label,
        auc=area,
        average_precision=mean_precision,
        roc=[RocPoint(false_positive_rate=alarms[i], true_positive_rate=recall[i]) for i in shown],
        precision_recall=[PrecisionPoint(recall=recall[i], precision=precision[i]) for i in shown],
        calibration=_calibration(is_positive, ranking, n_repeats) if calibrated else [],
    )


def _calibration(
    is_positive: Array, probabilities: Array, n_repeats: int
) -> list[CalibrationPoint]:
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    rows, said, seen = (
        np.bincount(bins, weights) for weights in (None, probabilities, is_positive)
    )
    return [
        CalibrationPoint(
            probability=said[b] / rows[b],
            frequency=seen[b] / rows[b],
            rows=-(-rows[b] // n_repeats),
        )
        for b in np.flatnonzero(rows)
    ]

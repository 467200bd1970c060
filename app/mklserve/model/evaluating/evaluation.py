"""How well scores did on rows that their model did not train on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation import intervals
from mklserve.learn.evaluation.intervals import USUAL_DELTA, Dependence
from mklserve.learn.evaluation.measures import Estimate, accuracy, auc, auc_of, average_precision
from mklserve.learn.evaluation.survival import Risks, concordance
from mklserve.learn.evidence.calibration import log_loss
from mklserve.learn.evidence.scores import hard_confusion, score
from mklserve.learn.held_out import HeldOut
from mklserve.learn.solvers.objective import margins
from mklserve.model.evaluating.operating import Aim, operating_points
from mklserve.model.state import Assessment, Evidence
from mklserve.schemas import (
    CalibrationPoint,
    ClassCurves,
    ClassLabel,
    ClassResult,
    Design,
    Evaluation,
    EventKind,
    GroupResult,
    Histogram,
    PrecisionPoint,
    RiskThird,
    RocPoint,
    Survival,
    Tie,
    WithinGroups,
)

_MOST_GROUPS_SHOWN = 50
_CURVE_POINTS = 1000  # For all the classes together.
_BINS = 10
_TIME_STEPS = 40


def evaluate(assessment: Assessment, classes: Sequence[ClassLabel]) -> Evaluation:
    """Without the curves and the operating points, which only a report needs."""
    if assessment.recorded:
        return assessment.recorded
    answers, classes = assessment.answers, [*classes, *assessment.unseen]
    assert answers is not None
    labels, groups, scores = answers.labels, answers.groups, answers.scores
    (n_repeats, _, n_classes), dependence = scores.shape, Dependence.of(answers)
    pooled, is_known = np.tile(labels, n_repeats), labels < n_classes
    weights, loss = answers.weights, None
    pooled_weights = np.tile(weights, n_repeats)
    if answers.probabilities is not None:
        chances, known = np.vstack([*answers.probabilities[:, is_known]]), pooled < n_classes
        loss = log_loss(chances, pooled[known], pooled_weights[known])
    basic = from_confusion(
        hard_confusion(pooled, assessment.choices.ravel(), len(classes), pooled_weights)
        / n_repeats,
        len(labels),
        classes,
        assessment.seen_by_tuning,
        loss,
        histogram(margins(scores[0, is_known], labels[is_known])),
    )
    area = _auc_of_class(answers, n_classes - 1) if assessment.risks else auc_of(answers)
    right = accuracy(assessment.called, labels, weights)
    further: dict[str, object] = {
        "seen_by_training": assessment.seen_by_training,
        "optimistic": assessment.optimistic,
        "design": Design(
            kind=answers.kind,
            folds=len(np.unique(answers.folds[0])),
            repeats=n_repeats,
            stratified=answers.stratified,
            grouped=groups is not None,
            tie=Tie.model_validate(answers.tie, from_attributes=True) if answers.tie else None,
        ),
        "effective_rows": dependence.effective_rows(right, right.fewest),
        "average_precision": _precisions(answers, basic.classes),
        "survival": assessment.risks and _survival(assessment.risks, answers, classes),
        "auc": area and area.value,
        "auc_effective_rows": area and dependence.among(answers.taught).effective_rows(area),
    }
    if groups is not None:
        further["groups"] = count = len(np.unique(groups))
        if count <= _MOST_GROUPS_SHOWN:
            further |= _by_group(answers, groups, assessment.group_names)
    return at_confidence(basic.model_copy(update=further), USUAL_DELTA)


def _precisions(answers: HeldOut, results: Sequence[ClassResult]) -> float | None:
    """Gives each class its average precision, and returns the one for the whole."""
    rows = answers.taught
    labels, ranking, weights = answers.labels[rows], answers.ranking[:, rows], answers.weights[rows]
    found = []
    for number, result in enumerate(results[: ranking.shape[2]]):
        if 0 < np.sum(labels == number) < len(labels):
            own = average_precision(ranking[:, :, number], labels == number, weights)
            result.average_precision = own
            found.append((result.rows, own))
    return min(found)[1] if len(found) == 2 else fmean(own for _, own in found) if found else None


def _auc_of_class(answers: HeldOut, label: int) -> Estimate | None:
    """Against all the others. That of the last class, no event, is the AUC of any event."""
    rows = answers.taught
    chances = answers.ranking[:, rows, label]
    is_own = (answers.labels[rows] == label).astype(int)
    return auc(np.stack([-chances, chances], axis=2), is_own, weights=answers.weights[rows])


def _event_kinds(
    tested: Risks, answers: HeldOut, classes: Sequence[ClassLabel], times: Array
) -> Iterator[EventKind]:
    dependence = Dependence.of(answers).among(answers.taught)
    for label in range(answers.scores.shape[2] - 1):
        area = _auc_of_class(answers, label)
        yield EventKind(
            label=classes[label],
            auc=area and area.value,
            auc_interval=area and dependence.of_auc(area),
            incidence=tested.times.incidence(
                times, np.flatnonzero(answers.labels == label)
            ).tolist(),
        )


def _survival(tested: Risks, answers: HeldOut, classes: Sequence[ClassLabel]) -> Survival:
    in_folds = Dependence.of(answers).in_folds
    times, value, interval = np.linspace(0, tested.horizon, _TIME_STEPS + 1), None, None
    if found := concordance(tested):
        index, rows = found
        value, interval = index.value, Dependence(tested.groups, in_folds).among(rows).of_auc(index)
    parts = np.array_split(np.argsort(tested.risks, kind="stable"), 3)
    thirds = [
        RiskThird(
            name=name,
            risk=tested.risks[rows].mean(),
            incidence=tested.times.take(rows).incidence(times).tolist(),
            at_risk=tested.times.take(rows).at_risk(times).tolist(),
        )
        for name, rows in zip(("low", "middle", "high"), parts, strict=True)
        if len(rows)
    ]
    return Survival(
        horizon=tested.horizon,
        censored_early=np.sum(~tested.times.had_event & (tested.times.durations < tested.horizon)),
        c_index=value,
        c_index_interval=interval,
        times=times.tolist(),
        thirds=thirds,
        kinds=[*_event_kinds(tested, answers, classes, times)],
    )


def evaluate_both(
    evidence: Evidence, classes: Sequence[ClassLabel]
) -> tuple[Evaluation | None, Evaluation | None]:
    """The figures of the cross-validation, and those of the holdout."""
    folds, holdout = evidence.cross_validation, evidence.holdout
    return evaluate(folds, classes) if folds else None, evaluate(
        holdout, classes
    ) if holdout else None


def evaluate_in_full(
    assessment: Assessment, classes: Sequence[ClassLabel], delta: float, aim: Aim
) -> Evaluation:
    figures, answers = at_confidence(evaluate(assessment, classes), delta), assessment.answers
    if answers is None:
        return figures
    ranking, labels = answers.ranking[:, answers.taught], answers.labels[answers.taught]
    is_calibrated, weights = answers.probabilities is not None, answers.weights[answers.taught]
    if not assessment.recorded:
        figures.curves = _curves(ranking, labels, weights, classes, is_calibrated)
    if is_calibrated:
        worth = (figures.effective_rows or figures.rows) / figures.rows
        figures.operating_points = operating_points(
            ranking, labels, weights, classes, aim, worth, delta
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
    right, actual = min(float(np.trace(matrix)), rows), matrix.sum(axis=1).round().astype(int)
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
    ranking: Array, labels: Array, weights: Array, classes: Sequence[ClassLabel], calibrated: bool
) -> list[ClassCurves]:
    """Of the classes that have rows on both sides."""
    present = np.unique(labels)
    points = int(np.clip(_CURVE_POINTS // max(len(present), 1), 10, 100))
    return [
        class_curves(classes[c], labels == c, ranking[:, :, c], calibrated, points, weights)
        for c in present[present < ranking.shape[2]]
        if len(present) > 1
    ]


def _by_group(answers: HeldOut, groups: Array, names: Sequence[str]) -> dict[str, object]:
    """Each group's figures, and the AUC among rows of the same group."""
    labels, taught, weights = answers.labels, answers.taught, answers.weights

    def of_group(group: int) -> GroupResult:
        rows = groups == group
        area = auc(
            answers.ranking[:, rows & taught], labels[rows & taught], None, weights[rows & taught]
        )
        return GroupResult(
            group=names[group],
            rows=rows.sum(),
            accuracy=accuracy(answers.scores[:, rows], labels[rows], weights[rows]).value,
            auc=area and area.value,
        )

    within = auc(answers.ranking[:, taught], labels[taught], groups[taught], weights[taught])
    among_rows = replace(Dependence.of(answers), groups=None)
    return {
        "by_group": [of_group(group) for group in np.unique(groups).tolist()],
        "within_groups": within
        and WithinGroups(auc=within.value, interval=among_rows.of_auc(within)),
    }


def class_curves(
    label: ClassLabel,
    is_positive: Array,
    ranking: Array,
    calibrated: bool,
    most_points: int,
    weights: Array | None = None,
) -> ClassCurves:
    """`ranking` is repeats x rows, and holds probabilities if `calibrated`. The areas are exact;
    the points are thinned, and drawn from all repeats together."""
    from sklearn import metrics  # Slow to import, and predictions do without.

    area, mean_precision = (
        np.mean([measure(is_positive, each, sample_weight=weights) for each in ranking])
        for measure in (metrics.roc_auc_score, metrics.average_precision_score)
    )
    weights = np.ones(ranking.size) if weights is None else np.tile(weights, len(ranking))
    n_repeats, is_positive, ranking = (
        len(ranking),
        np.tile(is_positive, len(ranking)),
        ranking.ravel(),
    )
    alarms, recall, _ = metrics.roc_curve(
        is_positive, ranking, sample_weight=weights, drop_intermediate=False
    )
    precision = metrics.precision_recall_curve(is_positive, ranking, sample_weight=weights)[0][::-1]
    along = np.searchsorted(recall + alarms, np.linspace(0, 2, most_points))
    shown = np.unique(np.minimum(along, len(recall) - 1))
    return ClassCurves(
        label=label,
        auc=area,
        average_precision=mean_precision,
        roc=[RocPoint(false_positive_rate=alarms[i], true_positive_rate=recall[i]) for i in shown],
        precision_recall=[PrecisionPoint(recall=recall[i], precision=precision[i]) for i in shown],
        calibration=_calibration(is_positive, ranking, weights, n_repeats) if calibrated else [],
    )


def _calibration(
    is_positive: Array, probabilities: Array, weights: Array, n_repeats: int
) -> list[CalibrationPoint]:
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    rows, mass = np.bincount(bins), np.bincount(bins, weights)
    said, seen = (np.bincount(bins, weights * values) for values in (probabilities, is_positive))
    return [
        CalibrationPoint(
            probability=said[b] / mass[b],
            frequency=seen[b] / mass[b],
            rows=-(-rows[b] // n_repeats),
        )
        for b in np.flatnonzero(rows)
    ]

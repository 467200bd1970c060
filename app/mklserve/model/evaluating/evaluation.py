"""How well scores did on rows that their model did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation import intervals
from mklserve.learn.evaluation.intervals import USUAL_DELTA, Dependence
from mklserve.learn.evaluation.measures import accuracy, auc
from mklserve.learn.evidence.calibration import log_loss
from mklserve.learn.evidence.scores import hard_confusion, score
from mklserve.learn.solvers.objective import margins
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
    WithinGroups,
)

_MOST_GROUPS_SHOWN = 50
_CURVE_POINTS = 1000  # For all the classes together.
_BINS = 10


@dataclass(frozen=True)
class Tested:
    """Every figure is the mean over the repeats."""

    scores: Array  # repeats x rows x classes
    probabilities: Array | None
    labels: Array  # A class that training never saw has a number past the scores' last.
    groups: Array | None = None


def evaluate(
    tested: Tested,
    classes: Sequence[ClassLabel],
    group_names: Sequence[str],
    seen_by_tuning: bool,
    design: Design,
) -> Evaluation:
    labels, groups, scores, chances = (
        tested.labels,
        tested.groups,
        tested.scores,
        tested.probabilities,
    )
    n_repeats, _, n_classes = scores.shape
    ranking, pooled = scores if chances is None else chances, np.tile(labels, n_repeats)
    known, dependence = pooled < n_classes, Dependence(groups, design.folds > 1)
    right, area = accuracy(scores, labels), auc(ranking, labels)
    basic = from_confusion(
        hard_confusion(pooled, scores.argmax(axis=2).ravel(), len(classes)) / n_repeats,
        len(labels),
        classes,
        seen_by_tuning,
        None if chances is None else log_loss(np.vstack([*chances])[known], pooled[known]),
        histogram(margins(scores[0, labels < n_classes], labels[labels < n_classes])),
    )
    curves = _curves(ranking, labels, classes, chances is not None)
    are_few = groups is not None and len(np.unique(groups)) <= _MOST_GROUPS_SHOWN
    within = auc(ranking, labels, groups) if are_few else None
    further = {
        "design": design,
        "effective_rows": dependence.effective_rows(right, len(labels)),
        "groups": None if groups is None else len(np.unique(groups)),
        "by_group": _by_group(tested, ranking, group_names) if are_few else None,
        "within_groups": within
        and WithinGroups(
            auc=within.value, interval=replace(dependence, groups=None).of_auc(within)
        ),
        "curves": curves,
        "auc": area and area.value,
        "auc_effective_rows": area and dependence.effective_rows(area),
        "average_precision": float(np.mean([c.average_precision for c in curves]))
        if curves
        else None,
    }
    return at_confidence(basic.model_copy(update=further), USUAL_DELTA)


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


def at_confidence(found: Evaluation, delta: float) -> Evaluation:
    rows = found.effective_rows or found.rows
    right = found.accuracy * rows
    bounds: dict[str, object] = {
        "interval": intervals.accuracy_interval(right, rows, delta),
        "lower_bound": intervals.accuracy_floor(right, rows, delta),
    }
    if found.auc is not None and (trials := found.auc_effective_rows):
        bounds["auc_interval"] = intervals.accuracy_interval(found.auc * trials, trials, delta)
    return found.model_copy(update=bounds)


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
    points = int(np.clip(_CURVE_POINTS // len(present), 10, 100))
    return [
        class_curves(classes[c], labels == c, ranking[:, :, c], calibrated, points)
        for c in present[present < ranking.shape[2]]
        if len(present) > 1
    ]


def _by_group(tested: Tested, ranking: Array, names: Sequence[str]) -> list[GroupResult]:
    def of_group(group: int) -> GroupResult:
        rows = np.flatnonzero(tested.groups == group)
        right, area = (
            accuracy(tested.scores[:, rows], tested.labels[rows]),
            auc(ranking[:, rows], tested.labels[rows]),
        )
        return GroupResult(
            group=names[group],
            rows=len(rows),
            accuracy=right.value,
            auc=area.value if area else None,
        )

    assert tested.groups is not None
    return [of_group(group) for group in np.unique(tested.groups).tolist()]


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


def _calibration(is_positive: Array, chances: Array, n_repeats: int) -> list[CalibrationPoint]:
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    rows, said, seen = (np.bincount(bins, weights) for weights in (None, chances, is_positive))
    return [
        CalibrationPoint(
            probability=said[b] / rows[b],
            frequency=seen[b] / rows[b],
            rows=-(-rows[b] // n_repeats),
        )
        for b in np.flatnonzero(rows)
    ]

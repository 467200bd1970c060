"""How well scores did on rows that their model did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation import intervals
from mklserve.learn.evaluation.intervals import USUAL_DELTA
from mklserve.learn.evidence.calibration import log_loss
from mklserve.learn.evidence.scores import hard_confusion, score
from mklserve.learn.solvers.objective import margins
from mklserve.schemas import (
    CalibrationPoint,
    ClassCurves,
    ClassLabel,
    ClassResult,
    Evaluation,
    GroupResult,
    Histogram,
    PrecisionPoint,
    RocPoint,
)

_MOST_GROUPS_SHOWN = 50
_CURVE_POINTS = 1000  # For all the classes together.
_BINS = 10


@dataclass(frozen=True)
class Tested:
    scores: Array
    probabilities: Array | None
    labels: Array  # A class that training never saw has a number past the scores' last.
    groups: Array | None = None


def evaluate(
    tested: Tested,
    classes: Sequence[ClassLabel],
    group_names: Sequence[str],
    seen_by_tuning: bool,
    overlap: float = 1,
) -> Evaluation:
    """`overlap` is how much more the accuracy varies than it would on independent test rows."""
    labels, groups, chances = tested.labels, tested.groups, tested.probabilities
    predicted, known = tested.scores.argmax(axis=1), labels < tested.scores.shape[1]
    right, curves = predicted == labels, _curves(tested, classes)
    basic = from_confusion(
        hard_confusion(labels, predicted, len(classes)),
        len(labels),
        classes,
        seen_by_tuning,
        None if chances is None else log_loss(chances[known], labels[known]),
        histogram(margins(tested.scores[known], labels[known])),
    )
    further = {
        "effective_rows": intervals.effective_rows(right, groups) / overlap,
        "groups": None if groups is None else len(np.unique(groups)),
        "by_group": None if groups is None else _by_group(right, groups, group_names),
        "curves": curves,
        "auc": float(np.mean([c.auc for c in curves])) if curves else None,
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
    right, actual = int(np.trace(matrix)), matrix.sum(axis=1)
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
        confusion=matrix.tolist(),
        margins=margin_counts,
    )


def at_confidence(found: Evaluation, delta: float) -> Evaluation:
    rows = found.effective_rows or found.rows
    right = found.accuracy * rows
    bounds = {
        "interval": intervals.accuracy_interval(right, rows, delta),
        "lower_bound": intervals.accuracy_floor(right, rows, delta),
    }
    return found.model_copy(update=bounds)


def histogram(values: Array) -> Histogram:
    """About 30 bins, with an edge at 0 so that no bin mixes errors with right answers."""
    low, high = min(float(values.min()), 0), max(float(values.max()), 1)
    width = 2.0 ** np.ceil(np.log2((high - low) / 40))
    edges = np.arange(np.floor(low / width), np.floor(high / width) + 2) * width
    return Histogram(edges=edges.tolist(), counts=np.histogram(values, edges)[0].tolist())


def _curves(tested: Tested, classes: Sequence[ClassLabel]) -> list[ClassCurves]:
    """Of the classes that have rows on both sides."""
    scores, chances, present = tested.scores, tested.probabilities, np.unique(tested.labels)
    ranking = scores if chances is None else chances
    points = int(np.clip(_CURVE_POINTS // len(present), 10, 100))
    return [
        class_curves(classes[c], tested.labels == c, ranking[:, c], chances is not None, points)
        for c in present[present < scores.shape[1]]
        if len(present) > 1
    ]


def _by_group(right: Array, groups: Array, names: Sequence[str]) -> list[GroupResult] | None:
    rows, hits = np.bincount(groups), np.bincount(groups, right)
    if np.count_nonzero(rows) > _MOST_GROUPS_SHOWN:
        return None
    return [
        GroupResult(group=names[group], rows=rows[group], accuracy=hits[group] / rows[group])
        for group in np.flatnonzero(rows).tolist()
    ]


def class_curves(
    label: ClassLabel, is_positive: Array, ranking: Array, calibrated: bool, most_points: int
) -> ClassCurves:
    """`ranking` holds probabilities if `calibrated`. The areas are exact; the points are
    thinned."""
    from sklearn import metrics  # Slow to import, and predictions do without.

    alarms, recall, _ = metrics.roc_curve(is_positive, ranking, drop_intermediate=False)
    precision = metrics.precision_recall_curve(is_positive, ranking)[0][::-1]
    along = np.searchsorted(recall + alarms, np.linspace(0, 2, most_points))
    shown = np.unique(np.minimum(along, len(recall) - 1))
    return ClassCurves(
        label=label,
        auc=metrics.auc(alarms, recall),
        average_precision=metrics.average_precision_score(is_positive, ranking),
        roc=[RocPoint(false_positive_rate=alarms[i], true_positive_rate=recall[i]) for i in shown],
        precision_recall=[PrecisionPoint(recall=recall[i], precision=precision[i]) for i in shown],
        calibration=_calibration(is_positive, ranking) if calibrated else [],
    )


def _calibration(is_positive: Array, chances: Array) -> list[CalibrationPoint]:
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    rows, said, seen = (np.bincount(bins, weights) for weights in (None, chances, is_positive))
    return [
        CalibrationPoint(probability=said[b] / rows[b], frequency=seen[b] / rows[b], rows=rows[b])
        for b in np.flatnonzero(rows)
    ]

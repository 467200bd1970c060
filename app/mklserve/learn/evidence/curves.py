"""Each class's ROC, precision-recall and calibration curve, against all the other classes."""

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.scores import area_under_roc, ranked_counts
from mklserve.schemas import CalibrationPoint, ClassCurves, ClassLabel, PrecisionPoint, RocPoint

_BINS = 10


def class_curves(
    label: ClassLabel, is_positive: Array, ranking: Array, calibrated: bool, most_points: int
) -> ClassCurves:
    """`ranking` holds probabilities if `calibrated`. The areas are exact; the points are
    thinned."""
    true, false = ranked_counts(is_positive, ranking)
    recall, alarms = true / true[-1], false / false[-1]
    precision = np.append(1, true[1:] / (true + false)[1:])
    along = np.searchsorted(recall + alarms, np.linspace(0, 2, most_points))
    shown = np.unique(np.minimum(along, len(true) - 1))
    return ClassCurves(
        label=label,
        auc=area_under_roc(true, false),
        average_precision=float(np.diff(recall) @ precision[1:]),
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

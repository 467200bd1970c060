"""Each class's sensitivity at a given specificity."""

import math
from collections.abc import Sequence

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import accuracy_interval
from mklserve.schemas import ClassLabel, OperatingPoint

USUAL_SPECIFICITY = 0.95


def operating_points(
    probabilities: Array,
    labels: Array,
    classes: Sequence[ClassLabel],
    specificity: float,
    worth: float,
    delta: float,
) -> list[OperatingPoint]:
    """For each class that has rows on both sides. `worth` is what a row counts for."""
    return [
        _point(label, probabilities[:, :, c], labels == c, specificity, worth, delta)
        for c, label in enumerate(classes)
        if 0 < np.sum(labels == c) < len(labels)
    ]


def _point(
    label: ClassLabel, stated: Array, is_positive: Array, wanted: float, worth: float, delta: float
) -> OperatingPoint:
    """The interval joins the sampling error of the positive rows with that of the threshold (the
    method of variance estimates recovery, Zou and Donner, 2008)."""
    positives, negatives = stated[:, is_positive].ravel(), np.sort(stated[:, ~is_positive], None)

    def threshold(specificity: float) -> float:
        return float(negatives[max(math.ceil(specificity * len(negatives) - 1e-9), 1) - 1])

    def sensitivity(specificity: float) -> float:
        return float(np.mean(positives > threshold(specificity)))

    value, n_positive, n_negative = (
        sensitivity(wanted),
        worth * is_positive.sum(),
        worth * np.sum(~is_positive),
    )
    low, high = accuracy_interval(value * n_positive, n_positive, delta)
    loosest, strictest = accuracy_interval(wanted * n_negative, n_negative, delta)
    # Too few negative rows set no bound on how high the threshold should be.
    least = sensitivity(strictest) if wanted**n_negative < 0.5 else 0
    return OperatingPoint(
        label=label,
        specificity=np.mean(negatives <= threshold(wanted)),
        sensitivity=value,
        interval=(
            max(0, value - math.hypot(value - low, value - least)),
            min(1, value + math.hypot(high - value, sensitivity(loosest) - value)),
        ),
        threshold=threshold(wanted),
    )

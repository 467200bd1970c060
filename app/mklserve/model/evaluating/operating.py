"""Each class's sensitivity at a given specificity."""

import math
from collections.abc import Sequence

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import accuracy_interval
from mklserve.model.state import TestedRows
from mklserve.schemas import ClassLabel, Evaluation, OperatingPoint

USUAL_SPECIFICITY = 0.95


def with_operating_points(
    found: Evaluation,
    rows: TestedRows | None,
    classes: Sequence[ClassLabel],
    specificity: float,
    delta: float,
) -> Evaluation:
    if rows is None:
        return found
    worth = (found.effective_rows or found.rows) / found.rows
    points = [
        _point(label, rows.probabilities[:, :, c], rows.labels == c, specificity, worth, delta)
        for c, label in enumerate(classes)
        if 0 < np.sum(rows.labels == c) < len(rows.labels)
    ]
    return found.model_copy(update={"operating_points": points})


def _point(
    label: ClassLabel, chances: Array, is_positive: Array, wanted: float, worth: float, delta: float
) -> OperatingPoint:
    """`worth` is what a row counts for. The interval joins the luck of the positive rows with that
    of the threshold (the method of variance estimates recovery, Zou and Donner, 2008)."""
    positives, negatives = chances[:, is_positive].ravel(), np.sort(chances[:, ~is_positive], None)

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

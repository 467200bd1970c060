"""Confidence intervals for an accuracy, and for the difference of two on the same rows.

Rows of one group are not independent, so they count as fewer rows. Source: Korn and Graubard,
"Confidence intervals for proportions with small expected number of positive counts estimated from
survey data", Survey Methodology 1998.
"""

import numpy as np
from scipy.special import betaincinv, stdtrit

from mklserve.learn.arrays import Array

USUAL_DELTA = 0.05


def accuracy_interval(right: float, total: float, delta: float) -> tuple[float, float]:
    """Clopper and Pearson's exact interval, with probability delta / 2 beyond each end."""
    wrong = max(total - right, 0)
    return accuracy_floor(right, total, delta / 2), 1 - accuracy_floor(wrong, total, delta / 2)


def accuracy_floor(right: float, total: float, delta: float) -> float:
    """The exact one-sided bound: true accuracy is above it with probability 1 - delta."""
    return float(betaincinv(right, total - right + 1, delta)) if right else 0.0


def effective_rows(right: Array, groups: Array | None) -> float:
    """How many independent rows would measure the accuracy as precisely."""
    n_rows, accuracy = len(right), right.mean()
    if groups is None:
        return n_rows
    variance, n_groups = _variance_of_mean(right, groups)
    if n_groups < 2 or accuracy in (0, 1):  # Nothing shows how alike a group's rows are.
        return n_groups
    # The variance is itself estimated, and from few groups badly.
    doubt = (stdtrit(n_rows - 1, 0.975) / stdtrit(n_groups - 1, 0.975)) ** 2
    rows = min(n_rows, accuracy * (1 - accuracy) / max(variance, 1e-300))
    return float(max(1, rows * doubt))


def difference_interval(differences: Array, groups: Array | None) -> tuple[float, float]:
    """At 95%, for the mean of values that are -1, 0 or 1. Half a row of each sign is added to the
    variance (Agresti and Min, 2005), so that no difference seen is not none proved."""
    variance, units = _variance_of_mean(differences, groups)
    half = stdtrit(max(units - 1, 1), 0.975) * np.sqrt(variance + 1 / (len(differences) + 2) ** 2)
    mean = differences.mean()
    return float(max(mean - half, -1)), float(min(mean + half, 1))


def _variance_of_mean(values: Array, groups: Array | None) -> tuple[float, int]:
    totals = values - values.mean()
    if groups is not None:
        totals = np.bincount(np.unique(groups, return_inverse=True)[1], totals)
    units = len(totals)
    return float(totals @ totals * units / max(units - 1, 1) / len(values) ** 2), units

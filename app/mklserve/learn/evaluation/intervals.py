"""Confidence intervals for a measure, and for the difference of two on the same rows.

Rows of one group are not independent, so they count as fewer rows (Korn and Graubard, Survey
Methodology 1998). Nor are the rows of a cross-validation: each also trains the models that answer
the others (Nadeau and Bengio, 2003; Bates, Hastie and Tibshirani, 2023).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, stdtrit

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.measures import Estimate
from mklserve.learn.held_out import HeldOut

USUAL_DELTA = 0.05
Interval = tuple[float, float]

# Folds share their training rows, so a measure varies about twice as much in one draw of folds as
# on independent rows (Nadeau and Bengio, 2003). This share of the extra variance remains however
# often the folds are redrawn.
_LASTING_OVERLAP = 0.5


def accuracy_interval(right: float, total: float, delta: float) -> Interval:
    """Clopper and Pearson's exact interval, with probability delta / 2 beyond each end."""
    wrong = max(total - right, 0)
    return accuracy_floor(right, total, delta / 2), 1 - accuracy_floor(wrong, total, delta / 2)


def accuracy_floor(right: float, total: float, delta: float) -> float:
    """The exact one-sided bound: true accuracy is above it with probability 1 - delta."""
    return float(betaincinv(right, total - right + 1, delta)) if right else 0.0


@dataclass(frozen=True)
class Dependence:
    """The sources of dependence between the tested rows."""

    groups: Array | None = None
    in_folds: bool = False

    @classmethod
    def of(cls, held_out: HeldOut) -> "Dependence":
        return cls(held_out.groups, in_folds=bool(np.ptp(held_out.folds)))

    def among(self, rows: Array) -> "Dependence":
        return Dependence(None if self.groups is None else self.groups[rows], self.in_folds)

    def effective_rows(self, share: Estimate, most: float = np.inf) -> float:
        """How many independent trials would measure this share as precisely."""
        (variance, units), n_rows = self._variance(share), share.influence.shape[1]
        if self.groups is None and most <= n_rows:
            rows = most
        elif units < 2 or share.value in (0, 1) or not variance:  # Nothing shows how rows vary.
            rows = min(units, share.fewest)
        else:  # The variance is itself an estimate, and a poor one if there are few groups.
            doubt = (stdtrit(n_rows - 1, 0.975) / stdtrit(units - 1, 0.975)) ** 2
            rows = doubt * min(most, 4 * n_rows, share.value * (1 - share.value) / variance)
        return float(max(1, rows / self._inflation(share)))

    def of_accuracy(self, accuracy: Estimate) -> Interval:
        rows = self.effective_rows(accuracy, accuracy.fewest)
        return accuracy_interval(accuracy.value * rows, rows, USUAL_DELTA)

    def of_auc(self, auc: Estimate) -> Interval:
        rows = self.effective_rows(auc)
        return accuracy_interval(auc.value * rows, rows, USUAL_DELTA)

    def of_difference(self, difference: Estimate, step: float = 1) -> Interval:
        """One row that differs by `step` is added to the variance (Agresti and Min, 2005), so that
        the interval has a width even if the two models agree on every row."""
        variance, units = self._variance(difference)
        variance *= self._inflation(difference)
        variance += (step / (difference.influence.shape[1] + 2)) ** 2
        half = stdtrit(max(units - 1, 1), 0.975) * np.sqrt(variance)
        return float(max(difference.value - half, -1)), float(min(difference.value + half, 1))

    def _inflation(self, estimate: Estimate) -> float:
        """Repeats average out the noise in the predicted labels, but only part of that in the
        probabilities."""
        lasting = 0 if estimate.counts_errors else _LASTING_OVERLAP
        return 1 + self.in_folds * max(1 / len(estimate.influence), lasting)

    def _variance(self, estimate: Estimate) -> tuple[float, int]:
        """Of one repeat, since the others reuse its rows; and how many independent units it has."""
        totals = estimate.influence
        if self.groups is not None:
            group_of = np.unique(self.groups, return_inverse=True)[1]
            totals = np.array([np.bincount(group_of, each) for each in totals])
        units, n_rows = totals.shape[1], estimate.influence.shape[1]
        return float(np.mean(totals**2) * units**2 / max(units - 1, 1) / n_rows**2), units

"""Accuracy, the Brier score and the AUC, in a form that can be subtracted and given an interval.

`probabilities` are repeats x rows x classes, and a measure is its mean over the repeats.
"""

from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.held_out import HeldOut


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Array  # repeats x rows. The estimate errs about as the mean of a row of these does.
    fewest: int  # How many rows it rests on, at the least.
    counts_errors: bool = False

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Paired: both are of the same rows. Fewer repeats are taken in turn."""
        turns = np.arange(max(len(self.influence), len(other.influence)))
        ours, theirs = (each.influence[turns % len(each.influence)] for each in (self, other))
        fewest = min(self.fewest, other.fewest)
        return Estimate(self.value - other.value, ours - theirs, fewest, self.counts_errors)


def mean_of(values: Array) -> Estimate:
    deviations = values - values.mean(axis=1, keepdims=True)
    return Estimate(float(values.mean()), deviations, values.shape[1])


def accuracy(probabilities: Array, labels: Array) -> Estimate:
    return replace(mean_of(probabilities.argmax(axis=2) == labels), counts_errors=True)


def brier(probabilities: Array, labels: Array) -> Estimate:
    """Half the squared error of the probabilities, which for two classes is the usual score."""
    truth = labels[:, None] == np.arange(probabilities.shape[2])
    return mean_of(np.sum((probabilities - truth) ** 2, axis=2) / 2)


def auc(probabilities: Array, labels: Array, strata: Array | None = None) -> Estimate | None:
    """The mean over classes of each against the rest. With `strata`, only rows of one stratum are
    compared. None if no two such rows differ in class. The influence of a row is its placement
    value (DeLong, DeLong and Clarke-Pearson, 1988), and strata weigh as in van Elteren's test."""
    if not len(labels):
        return None
    strata = 0 * labels if strata is None else np.unique(strata, return_inverse=True)[1]
    sizes, areas, influences, fewest = np.bincount(strata), [], [], len(labels)
    for label in np.unique(labels[labels < probabilities.shape[2]]):
        is_positive = labels == label
        positives = np.bincount(strata, is_positive)
        weights = positives * (sizes - positives) / sizes
        if not weights.any():
            continue
        weights /= weights.sum()
        own_side = np.where(is_positive, positives[strata], (sizes - positives)[strata])
        other_side = np.maximum(sizes[strata] - own_side, 1)
        for ranking in probabilities[:, :, label]:
            passed = _below(ranking, strata) - _below(ranking, 2 * strata + is_positive)
            placements = np.where(is_positive, passed / other_side, 1 - passed / other_side)
            by_stratum = np.bincount(strata, placements * is_positive) / np.maximum(positives, 1)
            areas.append(weights @ by_stratum)
            influences.append((placements - by_stratum[strata]) * weights[strata] / own_side)
        compared = is_positive[weights[strata] > 0]
        fewest = min(fewest, 2 * compared.sum(), 2 * np.sum(~compared))
    if not areas:
        return None
    influence = np.reshape(influences, (-1, *probabilities.shape[:2])).mean(axis=0) * len(labels)
    return Estimate(float(np.clip(np.mean(areas), 0, 1)), influence, int(fewest))


def auc_of(held_out: HeldOut, probabilities: Array | None = None) -> Estimate | None:
    """The AUC of its own answers, or of a variant's, among the rows whose class was taught."""
    ranking = held_out.ranking if probabilities is None else probabilities
    return auc(ranking[:, held_out.taught], held_out.labels[held_out.taught])


def _below(values: Array, strata: Array) -> Array:
    """For each value, how many of its stratum are below it. Equal ones count a half."""
    starts = strata.astype(np.int64) * len(values)
    keys = starts + np.unique(values, return_inverse=True)[1]
    ordered = np.sort(keys)
    middles = (np.searchsorted(ordered, keys) + np.searchsorted(ordered, keys, "right")) / 2
    return np.asarray(middles - np.searchsorted(ordered, starts))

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
    # repeats x rows. The estimate's error is about the mean of one repeat's values.
    influence: Array
    fewest: int  # How many rows it rests on, at the least.
    counts_errors: bool = False

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Paired: both are of the same rows. Fewer repeats are taken in turn."""
        turns = np.arange(max(len(self.influence), len(other.influence)))
        ours, theirs = (each.influence[turns % len(each.influence)] for each in (self, other))
        fewest = min(self.fewest, other.fewest)
        return Estimate(self.value - other.value, ours - theirs, fewest, self.counts_errors)


def mean_of(values: Array, weights: Array | None = None) -> Estimate:
    """Unequal weights lower the effective sample size (Kish)."""
    shares = np.ones(values.shape[1]) if weights is None else weights / weights.mean()
    means = np.mean(values * shares, axis=1, keepdims=True)
    worth = round(len(shares) / np.mean(shares**2))
    return Estimate(float(means.mean()), (values - means) * shares, worth)


def accuracy(probabilities: Array, labels: Array, weights: Array | None = None) -> Estimate:
    return replace(mean_of(probabilities.argmax(axis=2) == labels, weights), counts_errors=True)


def brier(probabilities: Array, labels: Array, weights: Array | None = None) -> Estimate:
    """Half the squared error of the probabilities, which for two classes is the usual score."""
    truth = labels[:, None] == np.arange(probabilities.shape[2])
    return mean_of(np.sum((probabilities - truth) ** 2, axis=2) / 2, weights)


def average_precision(ranking: Array, is_positive: Array, weights: Array) -> float:
    """Of one class. `ranking` is repeats x rows."""

    def of_repeat(values: Array) -> float:
        places = np.unique(-values, return_inverse=True)[1]
        found, called = (np.bincount(places, w) for w in (weights * is_positive, weights))
        return float(found @ (found.cumsum() / called.cumsum()) / found.sum())

    return float(np.mean([*map(of_repeat, ranking)]))


def auc(
    probabilities: Array, labels: Array, strata: Array | None = None, weights: Array | None = None
) -> Estimate | None:
    """The mean over classes of each against the rest. With `strata`, only rows of one stratum are
    compared. None if no two such rows differ in class. The influence of a row is its placement
    value (DeLong, DeLong and Clarke-Pearson, 1988), and strata weigh as in van Elteren's test."""
    if not len(labels):
        return None
    strata = 0 * labels if strata is None else np.unique(strata, return_inverse=True)[1]
    counts = np.ones(len(labels)) if weights is None else weights
    sizes, areas, influences, fewest = np.bincount(strata, counts), [], [], len(labels)
    for label in np.unique(labels[labels < probabilities.shape[2]]):
        is_positive = labels == label
        positives, negatives = (
            np.bincount(strata, counts * m) for m in (is_positive, ~is_positive)
        )
        shares = positives * negatives / sizes
        if not shares.any():
            continue
        shares /= shares.sum()
        own_side = np.where(is_positive, positives[strata], negatives[strata])
        other_side = np.maximum(sizes[strata] - own_side, 1e-9)
        for ranking in probabilities[:, :, label]:
            passed = _below(ranking, strata, counts)
            passed -= _below(ranking, 2 * strata + is_positive, counts)
            placements = np.where(is_positive, passed / other_side, 1 - passed / other_side)
            totals = np.bincount(strata, placements * is_positive * counts)
            by_stratum = totals / np.maximum(positives, 1e-9)
            areas.append(shares @ by_stratum)
            influences.append(
                (placements - by_stratum[strata]) * shares[strata] * counts / own_side
            )
        compared = is_positive[shares[strata] > 0]
        fewest = min(fewest, 2 * compared.sum(), 2 * np.sum(~compared))
    if not areas:
        return None
    influence = np.reshape(influences, (-1, *probabilities.shape[:2])).mean(axis=0) * len(labels)
    return Estimate(float(np.clip(np.mean(areas), 0, 1)), influence, int(fewest))


def auc_of(held_out: HeldOut, probabilities: Array | None = None) -> Estimate | None:
    """The AUC of its own answers, or of a variant's, among the rows whose class was taught."""
    ranking = held_out.ranking if probabilities is None else probabilities
    rows = held_out.taught
    return auc(ranking[:, rows], held_out.labels[rows], weights=held_out.weights[rows])


def _below(values: Array, strata: Array, counts: Array) -> Array:
    """For each value, how many of its stratum are below it. Equal ones count a half."""
    starts = strata.astype(np.int64) * len(values)
    keys = starts + np.unique(values, return_inverse=True)[1]
    order = np.argsort(keys)
    ordered, before = keys[order], np.append(0, np.cumsum(counts[order]))
    middles = sum(before[np.searchsorted(ordered, keys, side)] for side in ("left", "right")) / 2
    return np.asarray(middles - before[np.searchsorted(ordered, starts)])

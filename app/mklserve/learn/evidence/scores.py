"""Measures of a classifier's quality."""

import math

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import fit_sharpness, log_loss, probabilities


def confusion(labels: Array, chances: Array) -> Array:
    """True classes down, predicted across, with each row spread over its `chances`."""
    matrix = np.zeros((chances.shape[1], chances.shape[1]))
    np.add.at(matrix, labels, chances)
    return matrix


def hard_confusion(
    labels: Array, predicted: Array, size: int, weights: Array | None = None
) -> Array:
    return np.bincount(labels * size + predicted, weights, size**2).reshape(size, size)


def score(matrix: Array, scoring: str) -> float:
    right, actual, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    present = actual > 0
    if scoring == "balanced_accuracy":
        return float(np.mean(right[present] / actual[present]))
    if scoring == "f1_macro":
        return float(np.mean(2 * right[present] / (actual + predicted)[present]))
    return float(right.sum() / actual.sum())


def ranked_counts(
    is_positive: Array, ranking: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """The true and the false positives at each distinct threshold, from the strictest down."""
    order = np.argsort(-ranking, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(ranking[order])), len(order) - 1)
    counts = np.ones(len(order)) if weights is None else weights[order]
    true, false = (
        np.cumsum(counts * kind)[ends] for kind in (is_positive[order], ~is_positive[order])
    )
    return np.append(0, true), np.append(0, false)


def area_under_roc(true: Array, false: Array) -> float:
    return float(np.trapezoid(true, false) / (true[-1] * false[-1]))


def _macro_auc(labels: Array, chances: Array, repeats: Array) -> float:
    counts = (ranked_counts(labels == c, chances[:, c], repeats) for c in np.unique(labels))
    return float(np.mean([area_under_roc(*pair) for pair in counts]))


def judge(
    scoring: str, scores: Array, labels: Array, repeats: Array, class_weights: Array
) -> tuple[float, float]:
    """The score by a `scoring` metric, and a merit between 0 and 1 to rank candidates by.

    A count of errors is too coarse to rank close candidates, so its merit counts each row by its
    calibrated probabilities."""
    weights = repeats * class_weights[labels]
    chances = probabilities(scores, fit_sharpness(scores, labels, weights))
    if scoring == "log_loss":
        loss = log_loss(chances, labels, weights)
        return loss, math.exp(-loss)
    if scoring == "auc":  # Often 1 for many candidates at once, which the probabilities tell apart.
        auc = _macro_auc(labels, chances, repeats)
        return auc, 0.99 * auc + 0.01 * math.exp(-log_loss(chances, labels, weights))
    weights = weights if scoring == "accuracy" else repeats
    hard = hard_confusion(labels, scores.argmax(axis=1), scores.shape[1], weights)
    return score(hard, scoring), score(confusion(labels, weights[:, None] * chances), scoring)

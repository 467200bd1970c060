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
    """scikit-learn's metrics take labels, and this matrix may hold fractions of rows."""
    right, actual, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    present = actual > 0
    if scoring == "balanced_accuracy":
        return float(np.mean(right[present] / actual[present]))
    if scoring == "f1_macro":
        return float(np.mean(2 * right[present] / (actual + predicted)[present]))
    return float(right.sum() / actual.sum())


def _macro_auc(labels: Array, chances: Array, repeats: Array) -> float:
    from sklearn.metrics import roc_auc_score  # Slow to import, and predictions do without.

    present = np.unique(labels)
    truth = labels[:, None] == present
    return float(roc_auc_score(truth, chances[:, present], sample_weight=repeats))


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

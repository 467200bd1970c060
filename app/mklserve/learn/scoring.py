"""Measures of a classifier's quality, all read off a confusion matrix."""

import numpy as np

from mklserve.learn.arrays import Array


def confusion(labels: Array, chances: Array) -> Array:
    """True classes down, predicted across. `chances` is one-hot, or probabilities for a soft
    count."""
    matrix = np.zeros((chances.shape[1], chances.shape[1]))
    np.add.at(matrix, labels, chances)
    return matrix


def hard_confusion(labels: Array, scores: Array) -> Array:
    n_classes = scores.shape[1]
    cells = np.bincount(labels * n_classes + scores.argmax(axis=1), minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes)


def score(matrix: Array, scoring: str) -> float:
    right, actual, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    present = actual > 0
    if scoring == "balanced_accuracy":
        return float(np.mean(right[present] / actual[present]))
    if scoring == "f1_macro":
        return float(np.mean(2 * right[present] / (actual + predicted)[present]))
    return float(right.sum() / actual.sum())

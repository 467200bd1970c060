"""Scores to probabilities, by a softmax that is fitted on out-of-fold scores.

The offsets are part of the scores and one sharpness serves all classes, so the most probable class
is always the predicted one.
"""

import math
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array


@dataclass(frozen=True)
class Calibration:
    sharpness: float
    offsets: Array
    own_chances: Array | None = None  # Sorted: what out-of-fold rows got for their own class.

    def least_chance(self, coverage: float) -> float:
        """Rows like the out-of-fold ones get at least this for their own class, with probability
        `coverage`. Source: Sadinle, Lei and Wasserman, JASA 2019."""
        assert self.own_chances is not None
        misses = math.floor((1 - coverage) * (len(self.own_chances) + 1) + 1e-9)
        return float(self.own_chances[misses - 1]) if misses else 0.0


def calibrate(scores: Array, labels: Array, repeats: Array) -> Calibration:
    sharpness, offsets = fit_sharpness(scores, labels, repeats), np.zeros(scores.shape[1])
    own = probabilities(scores + offsets, sharpness)[np.arange(len(labels)), labels]
    return Calibration(sharpness, offsets, np.sort(own))


def probabilities(scores: Array, sharpness: float) -> Array:
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit_sharpness(scores: Array, labels: Array, row_weights: Array | None = None) -> float:
    """Minimises the log loss. Like Platt, it doubts the labels by one row's worth, so that
    folds without an error do not yield certainty."""
    n_rows = len(labels)
    spread = float(scores.std())
    if not spread > 0:
        return 1.0
    doubt = 1 / (n_rows + 2)
    wanted = (1 - doubt) * scores[np.arange(n_rows), labels] + doubt * scores.mean(axis=1)
    low, high, sharpness = 1e-3 / spread, 1e4 / spread, 2 / spread
    for _ in range(40):  # Newton's method on a convex loss, kept inside a shrinking bracket.
        chances = probabilities(scores, sharpness)
        expected = np.sum(chances * scores, axis=1)
        slope = np.average(expected - wanted, weights=row_weights)
        curvature = np.average(
            np.sum(chances * scores**2, axis=1) - expected**2, weights=row_weights
        )
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        proposal = sharpness - slope / max(curvature, 1e-300)
        if abs(proposal - sharpness) < 1e-4 * sharpness:
            break
        sharpness = proposal if low < proposal < high else np.sqrt(low * high)
    return float(sharpness)


def log_loss(chances: Array, labels: Array, row_weights: Array | None = None) -> float:
    own = np.maximum(chances[np.arange(len(labels)), labels], 1e-15)
    return float(np.average(-np.log(own), weights=row_weights))

"""Scores to probabilities, by a softmax that is fitted on out-of-fold scores.

    P(c) ∝ exp(-sharpness_c * (the best score - the score of c))

The best class's exponent is 0 and no other's is above it, so the most probable class is always the
predicted one, even though each class has its own sharpness. That lets a rare class, whose score the
hinge loss never pushes far down, still be improbable. Offsets do move the label, and so are made
part of the scores. Like Platt, every fit doubts the labels by one row's worth, so that folds
without an error do not yield certainty.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled

Shifting = Literal["never", "if needed", "if helpful", "always"]

# Priors that keep small classes near the common values, in units of one row's log loss.
_SHARPNESS_RIDGE, _OFFSET_RIDGE = 15.0, 0.5
_MOST_STEPS, _LARGEST_LOG = 40, 12


@dataclass(frozen=True)
class Calibration:
    sharpness: Array  # One for each class.
    offsets: Array
    own_chances: Array | None = None  # Sorted: what out-of-fold rows got for their own class.

    def least_chance(self, coverage: float) -> float:
        """Rows like the out-of-fold ones get at least this for their own class, with probability
        `coverage`. Source: Sadinle, Lei and Wasserman, JASA 2019."""
        assert self.own_chances is not None
        misses = math.floor((1 - coverage) * (len(self.own_chances) + 1) + 1e-9)
        return float(self.own_chances[misses - 1]) if misses else 0.0


def calibrate(scores: Array, labels: Array, weights: Array, shifting: Shifting) -> Calibration:
    offsets = np.zeros(scores.shape[1])
    if shifting == "if needed":
        shifting = "if helpful" if _is_lopsided(scores, labels, weights) else "never"
    if shifting != "never":
        fitted = fit_offsets(scores, labels, weights)
        if shifting == "always" or _helps(fitted, scores, labels, weights):
            offsets = fitted
    sharpness = _class_sharpness(scores + offsets, labels, weights)
    own = probabilities(scores + offsets, sharpness)[np.arange(len(labels)), labels]
    return Calibration(sharpness, offsets, np.sort(own))


def fit_offsets(scores: Array, labels: Array, weights: Array) -> Array:
    sharpness = fit_sharpness(scores, labels, weights)
    values = _minimise(sharpness * scores, labels, weights, _OFFSET_RIDGE, adds=True)
    return np.asarray(values[1:] / (np.exp(values[0]) * sharpness))


def _is_lopsided(scores: Array, labels: Array, weights: Array) -> bool:
    """Whether the labels are worse than always answering the commonest class. The method has no
    intercept, so under a linear kernel a rare class gets about half of the rows."""
    right = weights @ (scores.argmax(axis=1) == labels)
    return bool(right < np.bincount(labels, weights).max())


def _helps(offsets: Array, scores: Array, labels: Array, weights: Array) -> bool:
    """Whether they lower the log loss by more than chance would (the BIC), and cost no accuracy."""

    def quality(values: Array) -> tuple[float, float]:
        chances = probabilities(values, fit_sharpness(values, labels, weights))
        return log_loss(chances, labels, weights), float(
            weights @ (values.argmax(axis=1) == labels)
        )

    (loss, right), (new_loss, new_right), n_rows = (
        quality(scores),
        quality(scores + offsets),
        len(labels),
    )
    return new_right >= right and loss - new_loss > (len(offsets) - 1) * math.log(n_rows) / (
        2 * n_rows
    )


def _class_sharpness(scores: Array, labels: Array, weights: Array) -> Array:
    common = fit_sharpness(scores, labels, weights)
    behind = common * (scores - scores.max(axis=1, keepdims=True))

    values = _minimise(behind, labels, weights, _SHARPNESS_RIDGE, adds=False)
    return np.asarray(common * np.exp(values[0] + values[1:]))


def _minimise(inputs: Array, labels: Array, weights: Array, ridge: float, adds: bool) -> Array:
    """The log loss, by Fisher scoring. The first value is the logarithm of a factor on all the
    inputs. Each class's own is added to its exponent if `adds`, and else to that logarithm."""
    given = (np.ascontiguousarray(inputs), labels.astype(np.int64), weights / weights.mean())
    values = np.zeros(1 + inputs.shape[1])
    loss, slopes, curvature = _loss_and_derivatives(*given, values, ridge, adds)
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(curvature, slopes)
        if step @ slopes < 1e-9 * (1 + loss):
            break
        step /= max(1, np.abs(step).max())
        for _ in range(_MOST_STEPS):
            tried = _loss_and_derivatives(*given, values - step, ridge, adds)
            if tried[0] < loss:
                break
            step /= 2
        values, (loss, slopes, curvature) = values - step, tried
        if abs(values[0]) >= _LARGEST_LOG:  # Scores that tell nothing would shrink without end.
            break
    return values


@compiled
def _loss_and_derivatives(
    inputs: Array, labels: Array, weights: Array, values: Array, ridge: float, adds: bool
) -> tuple[float, Array, Array]:
    n_rows, n_classes = inputs.shape
    doubt, factors, ones = 1 / (n_rows + 2), np.empty(n_classes), np.empty(n_classes)
    for c in range(n_classes):
        factors[c], ones[c] = np.exp(values[0] + (not adds) * values[1 + c]), 1
    loss, slopes, curvature = 0.0, np.zeros(len(values)), np.zeros((len(values), len(values)))
    scaled, exponents, chances = np.empty(n_classes), np.empty(n_classes), np.empty(n_classes)
    own = ones if adds else scaled  # Each exponent's slope by its class's value.
    for i in range(n_rows):
        highest, total, mean, weight = -np.inf, 0.0, 0.0, weights[i]
        for c in range(n_classes):
            scaled[c] = factors[c] * inputs[i, c]
            exponents[c] = scaled[c] + adds * values[1 + c]
            highest = max(highest, exponents[c])
        for c in range(n_classes):
            chances[c] = np.exp(exponents[c] - highest)
            total += chances[c]
        for c in range(n_classes):
            chances[c] /= total
            mean += chances[c] * scaled[c]
        loss += weight * (highest + np.log(total))
        for c in range(n_classes):
            wanted, mass = doubt / n_classes + (1 - doubt) * (c == labels[i]), weight * chances[c]
            loss -= weight * wanted * exponents[c]
            slopes[0] += (mass - weight * wanted) * scaled[c]
            slopes[1 + c] += (mass - weight * wanted) * own[c]
            curvature[0, 0] += mass * (scaled[c] - mean) ** 2
            curvature[0, 1 + c] += mass * own[c] * (scaled[c] - mean)
            curvature[1 + c, 1 + c] += mass * own[c] ** 2
            for other in range(n_classes if chances[c] > 1e-4 else 0):
                curvature[1 + c, 1 + other] -= mass * own[c] * chances[other] * own[other]
    curvature[0, 0] += 1e-6
    for c in range(1, len(values)):
        loss += ridge * values[c] ** 2 / 2
        slopes[c] += ridge * values[c]
        curvature[c, c] += ridge
        curvature[c, 0] = curvature[0, c]
    return loss, slopes, curvature


def probabilities(scores: Array, sharpness: Array | float) -> Array:
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit_sharpness(scores: Array, labels: Array, row_weights: Array | None = None) -> float:
    """The one sharpness for all classes that minimises the log loss."""
    spread = float(scores.std())
    if not spread > 0:
        return 1.0
    weights = np.ones(len(labels)) if row_weights is None else row_weights.astype(np.float64)
    return _sharpness(
        np.ascontiguousarray(scores, np.float64), labels.astype(np.int64), weights, spread
    )


@compiled
def _sharpness(scores: Array, labels: Array, weights: Array, spread: float) -> float:
    """Newton's method on a convex loss, kept inside a shrinking bracket."""
    (n_rows, n_classes), doubt = scores.shape, 1 / (len(scores) + 2)
    low, high, sharpness = 1e-3 / spread, 1e4 / spread, 2 / spread
    for _ in range(_MOST_STEPS):
        slope = curvature = 0.0
        for i in range(n_rows):
            best, total, first, second, behind = scores[i, 0], 0.0, 0.0, 0.0, 0.0
            for c in range(n_classes):
                best = max(best, scores[i, c])
            for c in range(n_classes):
                lag = scores[i, c] - best
                odds = np.exp(sharpness * lag)
                total, first, second = total + odds, first + odds * lag, second + odds * lag**2
                behind += lag / n_classes
            wanted = (1 - doubt) * (scores[i, labels[i]] - best) + doubt * behind
            slope += weights[i] * (first / total - wanted)
            curvature += weights[i] * (second / total - (first / total) ** 2)
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        proposal = sharpness - slope / max(curvature, 1e-300)
        if abs(proposal - sharpness) < 1e-4 * sharpness:
            break
        sharpness = proposal if low < proposal < high else np.sqrt(low * high)
    return sharpness


def log_loss(chances: Array, labels: Array, row_weights: Array | None = None) -> float:
    own = np.maximum(chances[np.arange(len(labels)), labels], 1e-15)
    return float(np.average(-np.log(own), weights=row_weights))

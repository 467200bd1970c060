"""Scores to probabilities, by a softmax that is fitted on out-of-fold scores.

    P(c) ∝ exp(-sharpness_c * (the best score - the score of c))

The best class's exponent is 0 and no other's is above it, so the most probable class is always the
predicted one, even though each class has its own sharpness. That lets a rare class, whose score the
hinge loss never pushes far down, still be improbable. Offsets do move the label, and so are made
part of the scores.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mklserve.learn.arrays import Array

Shifting = Literal["never", "if helpful", "always"]

# Priors that keep small classes near the common values, in units of one row's log loss.
_SHARPNESS_RIDGE, _OFFSET_RIDGE = 15.0, 0.5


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
    if shifting != "never":
        fitted = fit_offsets(scores, labels, weights)
        if shifting == "always" or _helps(fitted, scores, labels, weights):
            offsets = fitted
    sharpness = _class_sharpness(scores + offsets, labels, weights)
    own = probabilities(scores + offsets, sharpness)[np.arange(len(labels)), labels]
    return Calibration(sharpness, offsets, np.sort(own))


def fit_offsets(scores: Array, labels: Array, weights: Array) -> Array:
    sharpness = fit_sharpness(scores, labels, weights)
    scaled = sharpness * scores

    def model(values: Array) -> tuple[Array, Callable[[Array], Array]]:
        def back(slopes: Array) -> Array:
            return np.append(np.exp(values[0]) * np.sum(slopes * scaled), slopes.sum(axis=0))

        return np.exp(values[0]) * scaled + values[1:], back

    values = _minimise(model, labels, weights, scores.shape[1], _OFFSET_RIDGE)
    return np.asarray(values[1:] / (np.exp(values[0]) * sharpness))


def _helps(offsets: Array, scores: Array, labels: Array, weights: Array) -> bool:
    """Whether they lower the log loss by more than luck would (the BIC), and cost no accuracy."""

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

    def model(values: Array) -> tuple[Array, Callable[[Array], Array]]:
        exponents = np.exp(values[0] + values[1:]) * behind

        def back(slopes: Array) -> Array:
            by_class = np.sum(slopes * exponents, axis=0)
            return np.append(by_class.sum(), by_class)

        return exponents, back

    values = _minimise(model, labels, weights, scores.shape[1], _SHARPNESS_RIDGE)
    return np.asarray(common * np.exp(values[0] + values[1:]))


def _minimise(
    model: Callable[[Array], tuple[Array, Callable[[Array], Array]]],
    labels: Array,
    weights: Array,
    n_classes: int,
    ridge: float,
) -> Array:
    """The log loss, over one common value and one for each class. `model` gives the exponents, and
    the way back from the slopes by those to the slopes by the values."""
    from scipy.optimize import minimize  # Slow to import, and most predictions do without.

    doubt, weights = _doubt(len(labels)), (weights / weights.mean())[:, None]
    wanted = (1 - doubt) * (labels[:, None] == np.arange(n_classes)) + doubt / n_classes
    ridges = np.append(0, np.full(n_classes, ridge))

    def loss(values: Array) -> tuple[float, Array]:
        exponents, back = model(values)
        logs = exponents - exponents.max(axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
        value = ridges @ values**2 / 2 - np.sum(weights * wanted * logs)
        return value, back(weights * (np.exp(logs) - wanted)) + ridges * values

    start, bounds = np.zeros(1 + n_classes), [(-12, 12)] * (1 + n_classes)
    found = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}
    )
    return np.asarray(found.x)


def _doubt(n_rows: int) -> float:
    """Like Platt, doubt the labels by one row's worth, so that folds without an error do not yield
    certainty."""
    return 1 / (n_rows + 2)


def probabilities(scores: Array, sharpness: Array | float) -> Array:
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit_sharpness(scores: Array, labels: Array, row_weights: Array | None = None) -> float:
    """The one sharpness for all classes that minimises the log loss."""
    n_rows = len(labels)
    spread = float(scores.std())
    if not spread > 0:
        return 1.0
    doubt = _doubt(n_rows)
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

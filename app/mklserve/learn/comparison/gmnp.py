"""GMNP: the multi-class SVM with squared slacks and a regularised bias (Franc, 2005).

    minimise ½ Σ_c (‖w_c‖² + b_c²) + C Σ_i Σ_{c ≠ y_i} max(0, 1 - h(x_i, y_i) + h(x_i, c))²

Franc solves its dual as a generalised minimal norm problem. That dual has one variable ≥ 0 for each
row and wrong class, and no other constraint, so plain coordinate ascent reaches the same optimum.
It stops when no gradient entry exceeds `tol`.
"""

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled


def fit_gmnp(
    gram: Array,
    labels: Array,
    n_classes: int,
    cost: float,
    tol: float = 0.01,
    max_epochs: int = 100,
) -> Array:
    """Coefficients A for which the scores are (K + 1) A."""
    biased, rng = np.ascontiguousarray(gram + 1), np.random.default_rng(0)
    duals, scores = np.zeros((len(labels), n_classes)), np.zeros((n_classes, len(labels)))
    for _ in range(max_epochs):
        if (
            _epoch(biased, labels, 1 / (2 * cost), tol, rng.permutation(len(labels)), duals, scores)
            <= tol
        ):
            break
    coefficients = -duals
    coefficients[np.arange(len(labels)), labels] = duals.sum(axis=1)
    return coefficients


@compiled
def _epoch(
    gram: Array, labels: Array, ridge: float, tol: float, order: Array, duals: Array, scores: Array
) -> float:
    worst = 0.0
    for i in order:
        row, own = gram[i], scores[labels[i]]
        for c in range(len(scores)):
            rival = scores[c]
            slope = 1 - own[i] + rival[i] - ridge * duals[i, c]
            violation = abs(slope) if duals[i, c] > 0 else slope
            if c == labels[i] or violation <= tol:
                continue
            worst = max(worst, violation)
            step = max(slope / (2 * row[i] + ridge), -duals[i, c])
            duals[i, c] += step
            for j in range(len(row)):
                own[j] += step * row[j]
            for j in range(len(row)):
                rival[j] -= step * row[j]
    return worst

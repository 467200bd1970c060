"""Distances learned from the training labels. Each is a weight for every feature, or a matrix.

- `relevance` weighs a feature by how much a pilot model's scores move with it.
- `whitened` shrinks the directions in which rows of one class vary most.

Relevance is the diagonal of the average gradient outer product of Radhakrishnan, Beaglehole, Pandit
and Belkin, "Mechanism for feature learning in neural networks and backpropagation-free machine
learning models", Science 2024.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from mklserve.learn.arrays import Array
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.splits import stratified_order

_PILOT_ROWS = 600
_PILOT_ROUNDS = 2
_PILOT_WIDTH = 2.0  # Times the mean distance.
_PILOT_RIDGE = 0.05
_LEAST_RELEVANCE = 0.1  # Of the mean. The pilot sees few rows, so it may not silence a feature.
_MOST_PILOT_CLASSES = 32  # Random mixtures of more classes have the same mean gradient.
_WHITENING_ROWS = 20_000
_WHITENING_RIDGE = 0.05  # Times the mean variance.


def learn_metric(name: str, values: Array, labels: Array) -> Array:
    rng = np.random.default_rng(0)
    rows = stratified_order(labels, rng)[: _WHITENING_ROWS if name == "whitened" else _PILOT_ROWS]
    values, labels = values[rows], labels[rows]
    if name == "whitened":
        return _whitener(values, labels)
    targets = (labels[:, None] == np.unique(labels)).astype(float)
    if targets.shape[1] > _MOST_PILOT_CLASSES:
        targets = targets @ rng.standard_normal((targets.shape[1], _MOST_PILOT_CLASSES))
    targets -= targets.mean(axis=0)
    return _relevance(values, targets)


def _whitener(values: Array, labels: Array) -> Array:
    residuals = values.copy()
    for label in np.unique(labels):
        residuals[labels == label] -= values[labels == label].mean(axis=0)
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(values))
    # With few rows a feature the smallest variances are chance, so more of them are damped.
    ridge = max(_WHITENING_RIDGE, values.shape[1] / len(values)) * variances.mean()
    return np.asarray(
        directions / np.sqrt(np.maximum(variances, 0) + max(ridge, 1e-9 * values.var(), 1e-200))
    )


def _relevance(values: Array, targets: Array) -> Array:
    weights = np.ones(values.shape[1])
    for _ in range(_PILOT_ROUNDS):
        energy = weights**2 * sum(
            np.sum(g**2, axis=0) for g in _gradients(values * weights, targets)
        )
        if energy.any():
            weights = np.sqrt(energy / energy.mean() + _LEAST_RELEVANCE)
    return weights


def _gradients(values: Array, targets: Array) -> Iterator[Array]:
    """For each target, the gradient at every row of a kernel ridge regression, up to a factor."""
    distances = np.sqrt(measure_against("sqeuclidean", values)(values))
    width = _PILOT_WIDTH * distances.mean()
    if not width > 0:
        return
    gram = np.exp(distances / -width)
    # At its own centre the kernel has a cusp, and no gradient.
    slopes = np.divide(gram, distances, out=np.zeros_like(gram), where=distances > 1e-5 * width)
    gram[np.diag_indices_from(gram)] += _PILOT_RIDGE
    factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    for coefficients in linalg.cho_solve(factor, targets, check_finite=False).T:
        yield slopes @ (values * coefficients[:, None]) - values * (slopes @ coefficients)[:, None]

"""Distances learned from the training labels, on any number of features.

- `relevance` weighs a feature by how much a pilot model's scores move with it.
- `correlation` weighs it by the share of its variance that lies between the classes.
- `whitened` shrinks the directions in which rows of one class vary most.

Relevance is the diagonal of the average gradient outer product of Radhakrishnan, Beaglehole, Pandit
and Belkin, "Mechanism for feature learning in neural networks and backpropagation-free machine
learning models", Science 2024.
"""

import numpy as np
from scipy import linalg, sparse

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.parallel import spans
from mklserve.learn.splits import stratified_order

WIDEST_FULLY_WHITENED = 1000

_PILOT_ROWS = 600
_PILOT_ROUNDS = 3
_PILOT_WIDTH = 2.0  # Times the mean distance.
_PILOT_RIDGE = 0.05
_LEAST_RELEVANCE = 0.07  # Of the mean. The pilot sees few rows, so it may not silence a feature.
_FEATURES_AT_ONCE = 4096
_WHITENING_ROWS = 20_000
_WHITENING_RIDGE = 0.05  # Times the mean variance.
_RIDGE_STEPS = 10.0 ** -np.arange(8)
_DAMPED_DIRECTIONS = 16


def metric_rows(name: str, labels: Array, n_features: int) -> Array:
    """The sample that a metric is learned from."""
    is_cheap = name != "relevance" and n_features <= WIDEST_FULLY_WHITENED
    order = stratified_order(labels, np.random.default_rng(0))
    return order[: _WHITENING_ROWS if is_cheap else _PILOT_ROWS]


def whitener(values: Array, labels: Array) -> Array:
    """A square matrix to multiply rows by."""
    residuals = _within_classes(values, labels)
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(values))
    return np.asarray(
        directions / np.sqrt(np.maximum(variances, 0) + _ridge(residuals, values, labels))
    )


def damper(values: Array, labels: Array, count: int = _DAMPED_DIRECTIONS) -> Array:
    """For many features: a thin D, such that x - x D Dᵀ whitens the few strongest directions."""
    residuals = _within_classes(values, labels)
    variances, mixtures = np.linalg.eigh(residuals @ residuals.T / len(values))
    count = max(1, min(count, np.sum(variances > 1e-13 * variances[-1])))
    variances = np.maximum(variances[-count:], 1e-300)
    directions = residuals.T @ (mixtures[:, -count:] / np.sqrt(len(values) * variances))
    ridge = _ridge(residuals, values, labels)
    return np.asarray(directions * np.sqrt(1 - np.sqrt(ridge / (variances + ridge))))


def _within_classes(values: Array, labels: Array) -> Array:
    residuals = values.copy()
    for label in np.unique(labels):
        residuals[labels == label] -= values[labels == label].mean(axis=0)
    return residuals


def _ridge(residuals: Array, values: Array, labels: Array) -> float:
    """With few rows a feature the smallest variances are chance, so more of them are damped. But
    in a spectrum the classes may differ in just those, under a baseline that varies far more."""
    share = max(_WHITENING_RIDGE, values.shape[1] / len(values))
    usual = float(max(share * np.mean(residuals**2), 1e-9 * values.var(), 1e-200))
    ridges = usual * _RIDGE_STEPS
    errors = _left_out_errors(values[:_PILOT_ROWS], labels[:_PILOT_ROWS], ridges)
    excess = errors - errors[errors.mean(axis=1).argmin()]
    doubt = excess.std(axis=1) / np.sqrt(excess.shape[1])
    return float(ridges[np.argmax(excess.mean(axis=1) <= doubt)])


def _left_out_errors(values: Array, labels: Array, ridges: Array) -> Array:
    """Ridges x rows: the squared error of a ridge regression on the classes, for each row when it
    is left out. One eigendecomposition gives them all."""
    n_rows, centred = len(values), values - values.mean(axis=0)
    if values.shape[1] < n_rows:
        squares, directions = np.linalg.eigh(centred.T @ centred)
        scores = centred @ directions
    else:
        squares, basis = np.linalg.eigh(centred @ centred.T)
        scores = basis * np.sqrt(squares.clip(0))
    targets = (labels[:, None] == np.unique(labels)).astype(float)
    targets -= targets.mean(axis=0)
    inverses = 1 / (squares.clip(0) + n_rows * ridges[:, None])
    fitted = scores @ (inverses[:, :, None] * (scores.T @ targets))
    leverages = 1 / n_rows + inverses @ (scores**2).T
    return np.asarray(
        np.sum((targets - fitted) ** 2, axis=2) / np.maximum(1 - leverages, 1e-12) ** 2
    )


def correlation(values: Matrix, labels: Array) -> Array:
    """Each feature's squared correlation ratio with the label."""
    members = (labels == np.unique(labels)[:, None]).astype(float)
    counts, sums = members.sum(axis=1), members @ values
    level = sums.sum(axis=0) ** 2 / len(labels)
    between, total = (1 / counts) @ sums**2 - level, (values * values).sum(axis=0) - level
    return np.asarray(np.divide(between, total, out=np.zeros(len(total)), where=total > 0).clip(0))


def relevance(values: Matrix, labels: Array) -> Array:
    """A weight for each feature."""
    targets = (labels[:, None] == np.unique(labels)[int(len(np.unique(labels)) == 2) :]).astype(
        float
    )
    targets -= targets.mean(axis=0)
    weights = np.ones(values.shape[1])
    for _ in range(_PILOT_ROUNDS):
        weighted = (
            values @ sparse.diags_array(weights) if sparse.issparse(values) else values * weights
        )
        energy = weights**2 * _gradient_energy(weighted, targets)
        if energy.any():
            weights = np.sqrt(energy / energy[energy > 0].mean() + _LEAST_RELEVANCE)
    return weights


def _gradient_energy(values: Matrix, targets: Array) -> Array:
    """Each feature's squared gradient of a kernel ridge regression, summed over rows and targets,
    up to a factor."""
    n_rows, n_features = values.shape
    squared = measure_against("sqeuclidean", values)(values)
    if not (unit := float(squared.max())) > 0:
        return np.zeros(n_features)
    # Weights need only a few digits, and single precision halves the time. The distances are
    # measured in double, which alone tells a row's copies from its neighbours.
    distances = np.sqrt(np.divide(squared, unit, out=squared).astype(np.float32))
    width = _PILOT_WIDTH * float(distances.mean())
    distances /= width
    gram = np.exp(-distances)
    distances[distances <= 1e-5] = np.inf  # At its own centre the kernel has a cusp, and no slope.
    slopes = np.divide(gram, distances, out=distances)
    gram[np.diag_indices_from(gram)] += _PILOT_RIDGE
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = linalg.cho_solve(factor, targets.astype(np.float32), check_finite=False)
    totals = slopes @ coefficients
    centred = values if sparse.issparse(values) else values - values.mean(axis=0)
    values = (centred / (width * np.sqrt(unit))).astype(np.float32)

    # A target's gradients are B V, with B = slopes diag(coefficients) - diag(totals).
    if not sparse.issparse(values) and n_features * (targets.shape[1] - 1) < n_rows:
        gradients = (
            slopes @ (values * own[:, None]) - values * total[:, None]
            for own, total in zip(coefficients.T, totals.T, strict=True)
        )
        return np.asarray(sum(np.sum(gradient**2, axis=0) for gradient in gradients), np.float64)
    # With many features or classes it is quicker to sum Bᵀ B over the targets first.
    mixed = slopes * (coefficients @ totals.T)
    squares = (slopes @ slopes.T) * (coefficients @ coefficients.T) - mixed - mixed.T
    squares[np.diag_indices(n_rows)] += np.sum(totals**2, axis=1)
    values = values.tocsc() if sparse.issparse(values) else values
    blocks = (values[:, some] for some in spans(n_features, _FEATURES_AT_ONCE))
    energy: Array = np.concatenate([(block * (squares @ block)).sum(axis=0) for block in blocks])
    return energy.clip(min=0).astype(np.float64)


WEIGHTINGS = {"relevance": relevance, "correlation": correlation}

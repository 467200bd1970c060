"""What happens to a kernel's features before rows are compared: filling, scaling and a metric.

All of it is fitted on training rows alone, so each fold of a search fits its own.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.kernels.metric import learn_metric

WIDEST_DENSIFIED = 2000  # Narrower sparse input is treated exactly as its dense twin would be.
_QUANTILES = 33


@dataclass(frozen=True)
class Scaler:
    features: Array
    fill: Array
    shift: Array
    factor: Array
    keeps_sparse: bool = False
    quantiles: Array | None = None  # features x 2 x knots: values, and the ranks they map to.
    projection: Array | None = None

    def __call__(self, rows: Matrix) -> Matrix:
        return self.project(self.by_feature(rows))

    def by_feature(self, rows: Matrix) -> Matrix:
        """The steps that treat each feature by itself."""
        picked = rows[:, self.features]
        if self.keeps_sparse:
            picked = sparse.csr_array(picked, dtype=np.float64)
            picked.data = np.nan_to_num(picked.data) * self.factor[picked.indices]
            return picked
        values = dense(picked)
        values = np.where(np.isnan(values), self.fill, values)
        if self.quantiles is not None:
            for feature, (knots, ranks) in enumerate(self.quantiles):
                values[:, feature] = np.interp(values[:, feature], knots, ranks)
        values -= self.shift
        values *= self.factor
        return values

    def project(self, values: Matrix) -> Matrix:
        return values if self.projection is None else values @ self.projection

    def pull_back(self, values: Array) -> Array:
        """The transpose of `project`."""
        return values if self.projection is None else values @ self.projection.T

    @property
    def stretches(self) -> Array | float:
        """The squared length that `project` gives to a step of 1 in each feature."""
        return 1.0 if self.projection is None else np.sum(self.projection**2, axis=1)


def fit_scaler(rows: Matrix, features: Array, scale: str, indicators: Array) -> Scaler:
    """Fit on `rows`. Features marked in `indicators` are one-hot, and stay 0 or 1."""
    zeros, ones = np.zeros(len(features)), np.ones(len(features))
    if sparse.issparse(rows) and len(features) > WIDEST_DENSIFIED:
        unscaled = Scaler(features, zeros, zeros, ones, keeps_sparse=True)
        return replace(unscaled, factor=_sparse_factor(unscaled(rows), scale))

    scaler = Scaler(features, medians(dense(rows[:, features])), zeros, ones)
    if scale == "none":
        return scaler
    one_hot = indicators[features]
    if scale == "rank":
        scaler = replace(scaler, quantiles=_quantiles(scaler(rows), one_hot))
    values = scaler(rows)
    low, high = values.min(axis=0), values.max(axis=0)
    if scale == "minmax":
        shift, spread = (low + high) / 2, (high - low) / 2
    else:
        shift, spread = values.mean(axis=0), values.std(axis=0)
    shift[one_hot], spread[one_hot] = 0, 1
    # A feature that never varies here, such as a category that this fold lacks, is ignored.
    factor = np.divide(1, spread, out=zeros.copy(), where=(high > low) & (spread > 0))
    return replace(scaler, shift=shift, factor=factor)


def with_metric(scaler: Scaler, metric: str, rows: Matrix, labels: Array) -> Scaler:
    """Add a metric learned from the labels of the training rows."""
    learned = learn_metric(metric, scaler(rows), labels)
    if learned.ndim == 1:
        return replace(scaler, factor=scaler.factor * learned)
    return replace(scaler, projection=learned)


def medians(values: Array) -> Array:
    """Of each column's known values; 0 where it has none."""
    ordered = np.sort(values, axis=0)  # Missing values sort last.
    known = np.count_nonzero(~np.isnan(values), axis=0)
    features = np.arange(values.shape[1])
    lower, upper = ordered[(known - 1) // 2, features], ordered[known // 2, features]
    return np.asarray(np.nan_to_num((lower + upper) / 2))


def _quantiles(values: Array, one_hot: Array) -> Array:
    levels = np.linspace(0, 1, _QUANTILES)
    knots = np.sort(values, axis=0)[np.round(levels * (len(values) - 1)).astype(int)].T
    tied = knots[:, :, None] == knots[:, None, :]
    ranks = tied @ levels / tied.sum(axis=2)  # Equal values share their middle rank.
    knots[one_hot] = ranks[one_hot] = levels
    return np.stack([knots, ranks], axis=1)


def _sparse_factor(values: Matrix, scale: str) -> Array:
    """Scale without shifting, so that zeros stay zeros."""
    if scale == "none":
        return np.ones(values.shape[1])
    if scale == "standard":
        variance = values.multiply(values).mean(axis=0) - values.mean(axis=0) ** 2
        spread = np.sqrt(np.maximum(variance, 0))
    else:
        spread = abs(values).max(axis=0).toarray().ravel()
    return np.asarray(np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0))

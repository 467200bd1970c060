"""What happens to a kernel's features before rows are compared: filling, scaling and a metric.

All of it is fitted on training rows alone, so each fold of a search fits its own.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.compiled import compiled
from mklserve.learn.kernels import metric
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.kernels.measures import squared_norms
from mklserve.learn.kernels.signals import Transform, fit_transform

WIDEST_DENSIFIED = 2000  # Narrower sparse input is treated exactly as its dense twin would be.
_QUANTILES = 33
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Scaler:
    features: Array
    fill: Array
    shift: Array
    factor: Array
    keeps_sparse: bool = False
    quantiles: Array | None = None  # features x 2 x knots: values, and the ranks they map to.
    projection: Array | None = None
    damper: Array | None = None  # D, in place of the projection I - D Dᵀ.
    counts: bool = False  # Whether values are taken by their logarithm, and rows to unit length.
    floors: Array | None = None  # What is added before a logarithm; 0 where none is taken.
    transform: Transform | None = (
        None  # Of a signal. It comes first, and the rest is of its output.
    )

    def __call__(self, rows: Matrix) -> Matrix:
        return self.project(self.by_feature(rows))

    def by_feature(self, rows: Matrix) -> Matrix:
        """The steps that keep the features apart."""
        picked = rows[:, self.features]
        if self.transform:
            return self.in_place(self.transform(dense(picked)))
        if self.keeps_sparse:
            return self._of_sparse(sparse.csr_array(picked, dtype=np.float64))
        values = dense(picked)
        return self.in_place(np.where(np.isnan(values), self.fill, values))

    def in_place(self, values: Array) -> Array:
        """The rest of `by_feature`, for values that are selected already and have none missing."""
        if self.floors is not None:
            values = _logarithms(values, self.floors)
        if self.quantiles is not None:
            by_column = np.ascontiguousarray(values.T)
            _to_ranks(by_column, np.ascontiguousarray(self.quantiles))
            values = np.ascontiguousarray(by_column.T)
        values -= self.shift
        values *= self.factor
        return values

    def _of_sparse(self, picked: Matrix) -> Matrix:
        values = np.nan_to_num(picked.data)
        if self.floors is not None:
            values = _logarithms(values, self.floors[picked.indices])
        values = np.copysign(np.log1p(np.abs(values)), values) if self.counts else values
        picked.data = values * self.factor[picked.indices]
        if self.counts:
            lengths = np.sqrt(squared_norms(picked))
            picked.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(picked.indptr))
        return picked

    def project(self, values: Matrix) -> Matrix:
        if self.damper is not None:
            return values - (values @ self.damper) @ self.damper.T
        return values if self.projection is None else values @ self.projection

    def pull_back(self, values: Array) -> Array:
        """The transpose of `project`."""
        pulled: Array = (
            self.project(values) if self.projection is None else values @ self.projection.T
        )
        return pulled

    @property
    def mixes(self) -> bool:
        return self.projection is not None or self.damper is not None

    @property
    def stretches(self) -> Array | float:
        """The squared length that `project` gives to a step of 1 in each feature."""
        if self.damper is not None:
            squares = self.damper**2
            return np.asarray(1 - squares @ (2 - squares.sum(axis=0)))
        return 1.0 if self.projection is None else np.sum(self.projection**2, axis=1)


def fit_scaler(rows: Matrix, features: Array, scale: str, indicators: Array) -> Scaler:
    """Fit on `rows`. Features marked in `indicators` are one-hot, and stay 0 or 1."""
    zeros, ones = np.zeros(len(features)), np.ones(len(features))
    if scale == "tfidf" or (sparse.issparse(rows) and len(features) > WIDEST_DENSIFIED):
        unscaled = Scaler(features, zeros, zeros, ones, keeps_sparse=True)
        if scale == "log":
            values, least = unscaled(rows), np.full(len(features), np.inf)
            np.minimum.at(least, values.indices[values.data > 0], values.data[values.data > 0])
            return replace(unscaled, floors=np.nan_to_num(least, posinf=0) / 2)
        return replace(
            unscaled, factor=_sparse_factor(unscaled(rows), scale), counts=scale == "tfidf"
        )

    given = dense(rows[:, features])
    ordered = np.sort(given, axis=0)
    scaler = Scaler(features, _middles(ordered), zeros, ones)
    if scale == "none":
        return scaler
    one_hot = indicators[features]
    if scale == "rank":
        ordered = np.sort(scaler(rows), axis=0) if np.isnan(ordered[-1]).any() else ordered
        scaler = replace(scaler, quantiles=_quantiles(ordered, one_hot))
    if scale == "log":  # Half the least value seen stands for what was too small to detect.
        least = np.min(ordered, axis=0, where=ordered > 0, initial=np.inf)
        is_logged = np.isfinite(least) & (ordered[0] >= 0) & ~one_hot
        scaler = replace(scaler, floors=np.where(is_logged, least / 2, 0))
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


def fit_to_signal(
    rows: Array, known: Array | slice, labels: Array, kernel: Kernel, n_sensors: int
) -> tuple[Scaler, Array]:
    """Fit on the `known` ones of a signal's rows. The transform is slow, so all the rows are also
    returned, scaled. The scaler numbers the signal's columns from 0."""
    assert kernel.reads is not None
    transform = fit_transform(kernel.reads, rows[known], n_sensors)
    values = transform(rows)
    every, zeros = np.arange(values.shape[1]), np.zeros(values.shape[1])
    if kernel.scale == "standard":  # No value is missing, so no medians are needed.
        shift = values[known].mean(axis=0)
        spread = np.sqrt(squared_norms((values[known] - shift).T) / len(labels[known]))
        varies = spread > _ROUNDING * np.abs(shift)
        factor = np.divide(transform.emphasis(len(every)), spread, out=zeros.copy(), where=varies)
        scaler = Scaler(every, zeros, shift, factor)
    else:
        scaler = fit_scaler(values[known], every, kernel.scale, zeros > 0)
    if kernel.metric:
        scaler = with_metric(scaler, kernel.metric, values[known], labels[known], is_signal=True)
    return replace(scaler, transform=transform), scaler.project(scaler.in_place(values))


def with_metric(
    scaler: Scaler, name: str, rows: Matrix, labels: Array, is_signal: bool = False
) -> Scaler:
    """Add a metric learned from the labels of the training rows."""
    sample = metric.metric_rows(name, labels, len(scaler.features))
    values, labels = scaler(rows[sample]), labels[sample]
    if weigh := metric.WEIGHTINGS.get(name):
        return replace(scaler, factor=scaler.factor * weigh(values, labels))
    if is_signal and len(scaler.features) > len(values):  # The same distances, found sooner.
        return replace(scaler, damper=metric.damper(values, labels, len(values)))
    if len(scaler.features) > metric.WIDEST_FULLY_WHITENED:
        return replace(scaler, damper=metric.damper(values, labels))
    return replace(scaler, projection=metric.whitener(values, labels))


def medians(values: Array) -> Array:
    """Of each column's known values; 0 where it has none."""
    return _middles(np.sort(values, axis=0))


def _middles(ordered: Array) -> Array:
    known = np.count_nonzero(~np.isnan(ordered), axis=0)  # Missing values sort last.
    features = np.arange(ordered.shape[1])
    lower, upper = ordered[(known - 1) // 2, features], ordered[known // 2, features]
    return np.asarray(np.nan_to_num((lower + upper) / 2))


def _logarithms(values: Array, floors: Array) -> Array:
    """log(value + floor), but for a constant: zero stays zero."""
    logs = np.abs(values) / np.where(floors > 0, floors, np.inf)
    np.copysign(np.log1p(logs, out=logs), values, out=logs)
    np.copyto(logs, values, where=floors <= 0)
    return np.asarray(logs)


def _quantiles(ordered: Array, one_hot: Array) -> Array:
    levels = np.linspace(0, 1, _QUANTILES)
    knots = ordered[np.round(levels * (len(ordered) - 1)).astype(int)].T
    # Equal values share their middle rank.
    rises = np.diff(knots, axis=1) > 0
    firsts = np.maximum.accumulate(np.pad(rises, ((0, 0), (1, 0))) * levels, axis=1)
    lasts = (
        1
        - np.maximum.accumulate(np.pad(rises, ((0, 0), (0, 1)))[:, ::-1] * levels, axis=1)[:, ::-1]
    )
    ranks = (firsts + lasts) / 2
    # A value just above a tie, as a rare species is above its many zeros, is above all of them.
    ends = np.pad(~rises[:, :-1] & rises[:, 1:], ((0, 0), (1, 1)))
    knots, ranks = np.where(ends, np.nextafter(knots, np.inf), knots), np.where(ends, levels, ranks)
    knots[one_hot] = ranks[one_hot] = levels
    return np.stack([knots, ranks], axis=1)


def _sparse_factor(values: Matrix, scale: str) -> Array:
    """Scale without shifting, so that zeros stay zeros."""
    if scale == "none":
        return np.ones(values.shape[1])
    if scale == "tfidf":  # A term that one row alone has can only help to memorise it.
        having = np.bincount(values.indices[values.data != 0], minlength=values.shape[1])
        return np.asarray((1 + np.log((1 + values.shape[0]) / (1 + having))) * (having > 1))
    if scale == "standard":
        variance = values.multiply(values).mean(axis=0) - values.mean(axis=0) ** 2
        spread = np.sqrt(np.maximum(variance, 0))
    else:
        spread = abs(values).max(axis=0).toarray().ravel()
    return np.asarray(np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0))


@compiled
def _to_ranks(columns: Array, quantiles: Array) -> None:
    """Interpolate each value between its feature's knots, in place."""
    last, passed = quantiles.shape[2] - 1, np.empty(columns.shape[1], dtype=np.int64)
    for feature in range(len(columns)):
        values, knots, ranks = columns[feature], quantiles[feature, 0], quantiles[feature, 1]
        passed[:] = 0
        for knot in knots:
            for row in range(len(values)):  # Innermost, where it is vectorised.
                passed[row] += knot <= values[row]
        for row, above in enumerate(passed):
            if above == 0 or above > last:
                values[row] = ranks[min(above, last)]
            else:
                share = (values[row] - knots[above - 1]) / (knots[above] - knots[above - 1])
                values[row] = ranks[above - 1] + share * (ranks[above] - ranks[above - 1])

"""Whether a row is further from the training rows than 99% of out-of-fold rows were.

The distance is Euclidean on standardised columns, to the nearest of a sample of training rows. The
model's own distances would not do: on ranks, a value in the wrong unit is merely the largest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.compiled import compiled
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.kernels.scaling import Scaler, fit_scaler, medians
from mklserve.learn.parallel import map_threads, spans
from mklserve.learn.samples import Samples
from mklserve.learn.splits import assign_folds, stratified_order

_REFERENCE_ROWS = 500
_FOLDS = 5
_UNFAMILIAR_SHARE = 0.01
_BLOCK_ROWS = 2000

Gauge = Callable[[Matrix], Array]


@dataclass(frozen=True)
class Familiarity:
    reference: Matrix  # Unscaled training rows.
    fold_of: Array
    features: Array  # Those that distance is measured on.
    indicators: Array
    labels: Array | None = None
    groups: Array | None = None

    @classmethod
    def of(cls, samples: Samples, features: Array, seed: int) -> tuple["Familiarity", Array]:
        """Also gives the rows that it keeps."""
        rng = np.random.default_rng(seed)
        rows = np.arange(len(samples))
        if len(rows) > 20 * _REFERENCE_ROWS:
            rows = rng.choice(rows, 20 * _REFERENCE_ROWS, replace=False)
        rows = rows[stratified_order(samples.labels[rows], rng)[:_REFERENCE_ROWS]]
        fold_of = assign_folds(samples.labels[rows], samples.groups_of(rows), _FOLDS, rng)
        if not fold_of.any():
            fold_of = np.arange(len(rows)) % _FOLDS
        reference = samples.features[rows][:, : len(samples.indicators)]
        labels, groups = samples.labels[rows], samples.groups_of(rows)
        return cls(reference, fold_of, features, samples.indicators, labels, groups), rows

    def remoteness(self, rows: Matrix, hidden: tuple[int, ...] = ()) -> Array:
        """Above 1 for an unfamiliar row: its squared distance over the threshold. At most 1 for
        any other. The features of absent views are `hidden`."""
        return self._gauge(hidden)(rows)

    @cached_property
    def _gauge(self) -> Callable[[tuple[int, ...]], Gauge]:
        return lru_cache(maxsize=16)(self._make_gauge)

    def _make_gauge(self, hidden: tuple[int, ...]) -> Gauge:
        features = np.setdiff1d(self.features, hidden)
        if not len(features):
            return lambda rows: np.zeros(rows.shape[0])
        distances = [
            self._nearest(self.fold_of != fold, features, 0)(self.reference[self.fold_of == fold])
            for fold in np.unique(self.fold_of)
        ]
        ordered = np.sort(np.concatenate(distances))
        beyond = math.floor(_UNFAMILIAR_SHARE * (len(ordered) + 1))
        threshold = max(float(ordered[-max(1, beyond)]), 1e-9) * (1 + 1e-9)
        nearest = self._nearest(np.ones(len(ordered), dtype=bool), features, threshold)
        return lambda rows: nearest(rows) / threshold

    def _nearest(self, known: Array, features: Array, near_enough: float) -> Gauge:
        rows = self.reference[known]
        scaler = fit_scaler(rows, features, "standard", self.indicators)
        if scaler.keeps_sparse:
            return _sparse_gauge(fit_scaler(rows, features, "minmax", self.indicators), rows)
        # A column that never varied has no deviation, and is measured by its own size.
        factor = np.where(scaler.factor > 0, scaler.factor, 1 / np.maximum(abs(scaler.shift), 1))
        filled = dense(rows[:, features])
        reference = np.ascontiguousarray(np.where(np.isnan(filled), scaler.fill, filled) * factor)

        def gauge(new: Matrix) -> Array:
            values = np.require(dense(new), requirements=["C", "W"])
            return _first_near(values, features, scaler.fill, factor, reference, near_enough)

        def in_blocks(new: Matrix) -> Array:
            blocks = spans(new.shape[0], _BLOCK_ROWS)
            return np.concatenate(map_threads(lambda block: gauge(new[block]), blocks))

        return lambda new: gauge(new) if new.shape[0] <= _BLOCK_ROWS else in_blocks(new)


def typical_row(reference: Matrix) -> Array:
    return np.zeros(reference.shape[1]) if sparse.issparse(reference) else medians(reference)


def _sparse_gauge(scaler: Scaler, rows: Matrix) -> Gauge:
    measure = measure_against("sqeuclidean", scaler(rows))
    return lambda new: np.concatenate(
        [measure(scaler(new[block])).min(axis=1) for block in spans(new.shape[0], _BLOCK_ROWS)]
    )


@compiled
def _first_near(
    rows: Array, features: Array, fill: Array, factor: Array, reference: Array, near_enough: float
) -> Array:
    """The least squared distance; but the search ends at a row that is near enough, which for
    most rows is one of the first."""
    found, scaled = np.full(len(rows), np.inf), np.empty(len(features))
    for i in range(len(rows)):
        for j in range(len(features)):
            value = rows[i, features[j]]
            scaled[j] = (fill[j] if np.isnan(value) else value) * factor[j]
        for other in reference:
            distance = 0.0
            for j in range(len(scaled)):
                distance += (scaled[j] - other[j]) ** 2
            found[i] = min(found[i], distance)
            if distance <= near_enough:
                break
    return found

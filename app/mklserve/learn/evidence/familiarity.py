"""Whether a row is further from the training rows than 99% of out-of-fold rows were.

The distance is Euclidean on standardised columns, to the nearest of a sample of training rows. The
model's own distances would not do: on ranks, a value in the wrong unit is merely the largest.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.compiled import compiled
from mklserve.learn.kernels.measures import measure_against
from mklserve.learn.kernels.scaling import Scaler, fit_scaler, medians
from mklserve.learn.parallel import map_threads, spans
from mklserve.learn.samples import Samples
from mklserve.learn.splits import assign_folds, stratified_order

_REFERENCE_ROWS, _REFERENCE_CELLS = 500, 25_000_000
_FOLDS = 5
_UNFAMILIAR_SHARE = 0.01
_BLOCK_ROWS = 2000
_MOST_KEPT_THRESHOLDS = 1024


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
        count = int(np.clip(_REFERENCE_CELLS // len(samples.indicators), 50, _REFERENCE_ROWS))
        if sparse.issparse(samples.features):
            count = _REFERENCE_ROWS
        if len(rows) > 20 * _REFERENCE_ROWS:
            rows = rng.choice(rows, 20 * _REFERENCE_ROWS, replace=False)
        rows = rows[stratified_order(samples.labels[rows], rng)[:count]]
        fold_of = assign_folds(samples.labels[rows], samples.groups_of(rows), _FOLDS, rng)
        if not fold_of.any():
            fold_of = np.arange(len(rows)) % _FOLDS
        reference = samples.features[rows][:, : len(samples.indicators)]
        labels, groups = samples.labels[rows], samples.groups_of(rows)
        return cls(reference, fold_of, features, samples.indicators, labels, groups), rows

    def remoteness(self, rows: Matrix, hidden: Array | None = None) -> Array:
        """Above 1 for an unfamiliar row: its squared distance over the threshold. At most 1 for
        any other. `hidden` marks the features of absent views."""
        shown = np.ones(len(self.features), bool) if hidden is None else ~hidden[self.features]
        if not shown.any():
            return np.zeros(rows.shape[0])
        if (threshold := self._thresholds.get(key := np.packbits(shown).tobytes())) is None:
            if len(self._thresholds) >= _MOST_KEPT_THRESHOLDS:
                self._thresholds.clear()
            threshold = self._thresholds[key] = self._threshold(shown)
        return self._distances(rows, -1, shown, threshold) / threshold

    @cached_property
    def _thresholds(self) -> dict[bytes, float]:
        return {}

    def _threshold(self, shown: Array) -> float:
        """Only the few largest distances matter, so the search for the others ends early."""
        count = max(1, math.floor(_UNFAMILIAR_SHARE * (len(self.fold_of) + 1)))
        largest = np.zeros(count)
        for fold in list(self._scalers)[1:]:
            rows = self.reference[self.fold_of == fold]
            found = self._distances(rows, fold, shown, largest[0], count)
            largest = np.sort(np.append(largest, found))[-count:]
        return max(float(largest[0]), 1e-9) * (1 + 1e-9)

    @cached_property
    def _scalers(self) -> dict[int, Scaler]:
        """Each is fitted without one fold; that of -1, on all the rows."""

        def without(fold: int) -> Scaler:
            rows = self.reference[self.fold_of != fold]
            scaler = fit_scaler(rows, self.features, "standard", self.indicators)
            if scaler.keeps_sparse:
                return fit_scaler(rows, self.features, "minmax", self.indicators)
            # A column that never varied has no deviation, and is measured by its own size.
            by_size = 1 / np.maximum(abs(scaler.shift), 1)
            return replace(scaler, factor=np.where(scaler.factor > 0, scaler.factor, by_size))

        return {fold: without(fold) for fold in (-1, *np.unique(self.fold_of).tolist())}

    @cached_property
    def _known(self) -> Array:
        return np.ascontiguousarray(dense(self.reference[:, self.features]))

    def _distances(
        self, rows: Matrix, fold: int, shown: Array, near_enough: float, largest: int = 0
    ) -> Array:
        """To the nearest reference row outside `fold`."""
        scaler, others = self._scalers[fold], np.flatnonzero(self.fold_of != fold)
        factor, blocks = scaler.factor * shown, spans(rows.shape[0], _BLOCK_ROWS)
        if scaler.keeps_sparse:
            scaler = replace(scaler, factor=factor)
            measure = measure_against("sqeuclidean", scaler(self.reference[others]))
            return np.concatenate([measure(scaler(rows[block])).min(axis=1) for block in blocks])

        def of_block(block: slice) -> Array:
            values = np.ascontiguousarray(dense(rows[block][:, self.features]))
            return _first_near(
                values, self._known, others, scaler.fill, factor, near_enough, largest
            )

        return (
            of_block(blocks[0])
            if len(blocks) == 1
            else np.concatenate(map_threads(of_block, blocks))
        )


def typical_row(reference: Matrix) -> Array:
    return np.zeros(reference.shape[1]) if sparse.issparse(reference) else medians(reference)


@compiled
def _first_near(
    rows: Array,
    known: Array,
    others: Array,
    fill: Array,
    factor: Array,
    near_enough: float,
    largest: int,
) -> Array:
    """The least squared distance; but the search ends at a row that is near enough, which for most
    rows is one of the first. If only the `largest` few are wanted, any below those is."""
    found, row, leaders = np.full(len(rows), np.inf), np.empty(len(fill)), np.zeros(largest)
    for i in range(len(rows)):
        for j in range(len(row)):
            row[j] = fill[j] if np.isnan(rows[i, j]) else rows[i, j]
        for other in others:
            values, distance = known[other], 0.0
            for j in range(len(row)):
                distance += (
                    (row[j] - (fill[j] if np.isnan(values[j]) else values[j])) * factor[j]
                ) ** 2
            found[i] = min(found[i], distance)
            if distance <= near_enough:
                break
        if largest and found[i] > near_enough:
            leaders[leaders.argmin()] = found[i]
            near_enough = max(near_enough, leaders.min())
    return found

"""Labelled rows, as the learning core takes them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mklserve.learn.arrays import Absences, Array, Matrix, among


@dataclass(frozen=True)
class Samples:
    features: Matrix  # float64; NaN marks a missing value.
    labels: Array  # Class numbers, from 0.
    n_classes: int
    indicators: Array  # Which features are one-hot.
    class_weights: Array
    row_weights: Array | None = None
    groups: Array | None = None  # Group numbers. No split may part the rows of one group.
    absent: Absences = field(default_factory=dict)
    origins: Array | None = None  # Each row's own column in a precomputed kernel.
    owners: Array | None = None  # Each feature's column.

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Samples":
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            row_weights=None if self.row_weights is None else self.row_weights[rows],
            groups=self.groups_of(rows),
            absent=among(self.absent, rows),
            origins=self.origins_of(rows),
        )

    def groups_of(self, rows: Array) -> Array | None:
        return None if self.groups is None else self.groups[rows]

    def origins_of(self, rows: Array) -> Array:
        return rows if self.origins is None else self.origins[rows]

    def repeats(self, rows: Array) -> Array:
        """How many times each of these rows counts."""
        return np.ones(len(rows)) if self.row_weights is None else self.row_weights[rows]

    def weights(self, rows: Array) -> Array:
        return np.asarray(self.class_weights[self.labels[rows]] * self.repeats(rows))

    def bounds(self, rows: Array) -> Array:
        """Each of these rows' share of the loss, which bounds its dual coefficient."""
        return np.asarray(self.weights(rows) / self.repeats(rows).sum())

    def class_counts(self, rows: Array) -> Array:
        return np.bincount(self.labels[rows], self.repeats(rows), self.n_classes)

    def has(self, views: Iterable[str]) -> Array:
        """Views x rows: whether the row has the view."""
        none = np.zeros(len(self), dtype=bool)
        return ~np.array([self.absent.get(view, none) for view in views])

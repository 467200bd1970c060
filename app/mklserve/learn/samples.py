"""Labelled rows, as the learning core takes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mklserve.learn.arrays import Absences, Array, Matrix, among, part_of


@dataclass(frozen=True)
class Tie:
    """A dependence between rows, such as a shared subject or time. `Samples.groups` or `.times`
    says which rows."""

    kind: Literal["column", "stem", "copies", "time", "order"]
    column: str | None
    was_found: bool = False  # If not, the user named it.
    # Inferred groups are used for evaluation and calibration, but not for tuning: that gains
    # nothing on new subjects, and loses on known ones.
    binds_tuning: bool = True
    of_subjects: bool = True  # Whether its column is known to hold ids.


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
    times: Array | None = None  # No fold is tested on rows that are earlier than it trained on.
    tie: Tie | None = None
    censoring_weights: Array | None = None  # Part of `row_weights`; figures count these alone.
    marks: Sequence[int] = ()  # The features that say what a cell held in place of a number.
    folds: Array | None = None  # If the user gave them. A row in fold -1 is never tested.

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Samples":
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            row_weights=part_of(self.row_weights, rows),
            groups=self.groups_of(rows),
            absent=among(self.absent, rows),
            origins=self.origins_of(rows),
            folds=part_of(self.folds, rows),
            times=part_of(self.times, rows),
            censoring_weights=part_of(self.censoring_weights, rows),
        )

    def for_tuning(self) -> "Samples":
        return self.untied() if self.tie and not self.tie.binds_tuning else self

    def untied(self) -> "Samples":
        return replace(self, groups=None, times=None, tie=None)

    def groups_of(self, rows: Array) -> Array | None:
        return part_of(self.groups, rows)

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

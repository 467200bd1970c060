"""Labelled rows, as the learning core takes them."""

from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array, Matrix


@dataclass(frozen=True)
class Samples:
    features: Matrix  # float64; NaN marks a missing value.
    labels: Array  # Class numbers, from 0.
    n_classes: int
    indicators: Array  # Which features are one-hot.
    class_weights: Array

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Samples":
        return replace(self, features=self.features[rows], labels=self.labels[rows])

    def bounds(self, rows: Array) -> Array:
        """Each of these rows' share of the loss, which bounds its dual coefficient."""
        return np.asarray(self.class_weights[self.labels[rows]] / len(rows))


def stratified_order(labels: Array, rng: np.random.Generator) -> Array:
    """A shuffle in which every prefix has the classes in proportion, and each of them early."""
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        position[members] = (np.arange(len(members)) + rng.random()) / len(members)
        position[members[0]] = -rng.random()
    return np.argsort(position, kind="stable")


def stratified_folds(labels: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """A fold number for each row. A class smaller than `n_folds` is missing from some folds."""
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    folds = np.empty(len(labels), dtype=np.int64)
    folds[by_class] = np.arange(len(labels)) % n_folds
    return folds

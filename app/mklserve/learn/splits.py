"""Every division of rows: into folds, or into a part to train on and a part to test on.

None parts the rows of one group. Rows with times are tested after those that train, and any others
are stratified.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.samples import Samples

_FEWEST_SHARED_FOLDS = 3
_FIRST_PERIOD = 0.4  # Of the rows. With less, the first folds would say little of the whole model.


@dataclass(frozen=True)
class Splits:
    """One draw of folds. Each fold's rows are tested by a fit on the rows of the others."""

    rows: Array  # The samples that take part, in random order. The other arrays follow it.
    fold_of: Array
    may_train: Array
    may_test: Array
    groups: Array | None
    is_forward: bool = False  # Whether the folds are periods, which train only on earlier ones.

    @classmethod
    def draw(
        cls, samples: Samples, rows: Array, n_folds: int, rng: np.random.Generator
    ) -> "Splits":
        """Where the rows are all of one time or one group, there is no choice but to part it."""
        groups, everything = samples.groups_of(rows), np.ones(len(rows), dtype=bool)
        if samples.folds is not None and np.ptp(given := samples.folds[rows]) > 0:
            return cls(rows, given, everything, given >= 0, groups)
        if samples.times is not None:
            periods = assign_periods(samples.times[rows], n_folds)
            if (forward := cls(rows, periods, everything, everything, groups, True)).folds:
                return forward
        if groups is not None and np.ptp(groups) == 0:
            groups = None
        fold_of = assign_folds(samples.labels[rows], groups, n_folds, rng)
        return cls(rows, fold_of, everything, everything, groups)

    @cached_property
    def folds(self) -> list[int]:
        """Those that have rows to test, and rows to train on."""
        return [f for f in np.unique(self.fold_of[self.may_test]).tolist() if self.trains(f).any()]

    def trains(self, fold: int) -> Array:
        """Marks the `rows` that this fold's fit is trained on."""
        if not self.is_forward:
            return np.asarray(self.may_train & (self.fold_of != fold))
        earlier: Array = self.may_train & (self.fold_of < fold)
        if self.groups is not None:
            earlier &= ~np.isin(self.groups, self.groups[self.tests(fold)])
        return earlier

    def tests(self, fold: int) -> Array:
        return np.asarray(self.may_test & (self.fold_of == fold))

    @cached_property
    def tested(self) -> Array:
        """Marks the `rows` that some fold tests."""
        return np.asarray(self.may_test & np.isin(self.fold_of, self.folds))

    def only(self, folds: list[int]) -> "Splits":
        return replace(self, may_test=self.may_test & np.isin(self.fold_of, folds))

    def inside(
        self, fold: int, samples: Samples, n_folds: int, rng: np.random.Generator
    ) -> "Splits":
        """Folds of one fold's training rows, to tune on. They are the other folds, so that the fit
        without folds i and j serves both; but too few of those would leave a fit too few rows."""
        trains = self.trains(fold)
        shared = replace(self, may_train=trains, may_test=trains)
        if len(shared.folds) >= _FEWEST_SHARED_FOLDS:
            return shared
        fresh, fold_of = Splits.draw(samples, self.rows[trains], n_folds, rng), self.fold_of.copy()
        fold_of[trains] = fresh.fold_of
        return replace(shared, fold_of=fold_of, is_forward=fresh.is_forward)


def stratified_order(labels: Array, rng: np.random.Generator) -> Array:
    """A shuffle in which every prefix has the classes in proportion, and each of them early."""
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        position[members] = (np.arange(len(members)) + rng.random()) / len(members)
        position[members[0]] = -rng.random()
    return np.argsort(position, kind="stable")


def assign_folds(
    labels: Array, groups: Array | None, n_folds: int, rng: np.random.Generator
) -> Array:
    """A fold number for each row. With fewer rows or groups than `n_folds`, each is a fold."""
    if groups is not None:
        return _grouped_folds(labels, groups, n_folds, rng)
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    folds = np.empty(len(labels), dtype=np.int64)
    folds[by_class] = np.arange(len(labels)) % n_folds
    return folds


def assign_periods(times: Array, n_folds: int) -> Array:
    """-1 for the earliest rows, which only train, and then a fold for each later period."""
    _, which, counts = np.unique(times, return_inverse=True, return_counts=True)
    middles = (np.cumsum(counts) - counts / 2) / len(times)
    periods = np.floor((middles - _FIRST_PERIOD) / (1 - _FIRST_PERIOD) * n_folds).clip(min=-1)
    periods[-1], periods[0] = max(periods[-1], 0), -1
    return np.asarray(np.unique(periods, return_inverse=True)[1][which] - 1)


def hold_out_latest(times: Array, groups: Array | None, share: float) -> tuple[Array, Array]:
    """The rows to train on, and about `share` of the rows, all later, to test on."""
    distinct, counts = np.unique(times, return_counts=True)
    shares = 1 - np.cumsum(counts)[: max(1, len(counts) - 1)] / len(times)
    is_late = times > distinct[np.abs(shares - share).argmin()]
    trains = ~is_late if groups is None else ~is_late & ~np.isin(groups, groups[is_late])
    return np.flatnonzero(trains), np.flatnonzero(is_late)


def hold_out(
    labels: Array, groups: Array | None, share: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The rows to train on, and about `share` of the rows to test on; both in random order."""
    cut = len(labels) - round(share * len(labels))
    if groups is None:
        order = stratified_order(labels, rng)
        return order[:cut], order[cut:]
    group_of, counts = _class_counts(labels, groups)
    group_order = stratified_order(counts.argmax(axis=1), rng)
    order = np.lexsort((rng.random(len(labels)), np.argsort(group_order)[group_of]))
    ends = np.cumsum(counts.sum(axis=1)[group_order])[: max(1, len(counts) - 1)]
    cut = int(ends[np.abs(ends - cut).argmin()])
    return order[:cut], order[cut:]


def _class_counts(labels: Array, groups: Array) -> tuple[Array, Array]:
    group_of = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((group_of.max() + 1, labels.max() + 1), dtype=np.int32)
    np.add.at(counts, (group_of, labels), 1)
    return group_of, counts


def _grouped_folds(labels: Array, groups: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """Large groups first, each to the fold that has the least of its classes so far."""
    group_of, counts = _class_counts(labels, groups)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    filled = np.zeros((min(n_folds, len(counts)), counts.shape[1]))
    fold_of = np.empty(len(counts), dtype=np.int64)
    # The jitter lets seeds differ even where no two groups are of one size.
    for group in np.argsort(-shares.sum(axis=1) * rng.uniform(1, 2, len(counts))):
        fold_of[group] = np.lexsort((filled.sum(axis=1), filled @ shares[group]))[0]
        filled[fold_of[group]] += shares[group]
    return np.asarray(fold_of[group_of])

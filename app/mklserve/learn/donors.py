"""Answers for a row with a gap in a column that training nearly always had.

A median in the gap is a claim, and the model believes it. So the row is answered several times,
with the values of training rows that are like it, and the probabilities are averaged. This is
multiple imputation by predictive mean matching (Little, 1988), with a ridge regression.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.kernels.scaling import medians
from mklserve.learn.samples import Samples
from mklserve.learn.splits import stratified_order

_KEPT_ROWS, _DRAWS = 500, 20
_WIDEST = 500  # With more features, one missing value hardly changes a prediction.
# If this share of its training values is missing, the model has learned to handle that.
USUAL_GAPS = 0.05
# The second balances a donor's overall similarity against the predicted value.
_RIDGE, _LIKENESS = 0.05, 0.5
_FARTHEST = 5  # In deviations; an outlier should not choose the donors.


@dataclass(frozen=True)
class Donors:
    rows: Array  # Training rows, with their own missing values replaced by medians.
    owners: Array  # Each feature's column.
    is_filled: Array  # The features whose gaps are filled.
    is_category: Array  # A category's gap is a row of zeros.
    marks: Sequence[
        int
    ] = ()  # A cell that sets one of these features has no number, but is not missing.

    @classmethod
    def of(cls, samples: Samples, read: Array) -> "Donors | None":
        """`read` are the features that the model reads."""
        features, owners = samples.features, samples.owners
        is_table = isinstance(features, np.ndarray) and samples.origins is None
        if (
            owners is None
            or not is_table
            or not 1 < len(np.unique(owners)) <= len(owners) <= _WIDEST
        ):
            return None
        is_read = np.isin(np.arange(len(owners)), read)
        order = stratified_order(samples.labels, np.random.default_rng(0))
        rows = np.where(is_read, features[order[:_KEPT_ROWS]], 0)
        is_category = (np.bincount(owners, ~samples.indicators) == 0)[owners]
        is_category &= (np.bincount(owners) > 1)[owners] & ~np.isnan(rows).any(axis=0)
        donors = cls(rows, owners, is_read, is_category, samples.marks)
        is_rare = donors._gaps(rows).mean(axis=0) < USUAL_GAPS
        filled = np.where(np.isnan(rows), medians(rows), rows)
        return replace(donors, rows=filled, is_filled=is_read & is_rare)

    def _gaps(self, rows: Array) -> Array:
        """All the features of each column that a row has no value in."""
        shape = len(rows), self.owners.max() + 1
        lacks, is_set = np.zeros(shape, bool), np.zeros(shape, bool)
        for marks, cells in ((lacks, np.isnan(rows)), (is_set, (rows != 0) & self.is_category)):
            at, features = np.nonzero(cells)
            marks[at, self.owners[features]] = True
        for feature in self.marks:
            lacks[:, self.owners[feature]] &= rows[:, feature] == 0
        gaps = lacks[:, self.owners] | (self.is_category & ~is_set[:, self.owners])
        return np.asarray(gaps & self.is_filled)

    @cached_property
    def _standardised(self) -> tuple[Array, Array, Array]:
        """The means, the deviations, and the inverse of the rows' shrunken correlations."""
        means, deviations = self.rows.mean(axis=0), self.rows.std(axis=0)
        deviations[deviations == 0] = np.inf
        known = (self.rows - means) / deviations
        ridge = (_RIDGE + len(means) / len(known) / 4) * np.eye(len(means))
        return means, deviations, np.linalg.inv(known.T @ known / len(known) + ridge)

    def with_gaps(self, rows: Matrix) -> Array:
        """The numbers of the rows that need donors."""
        if not isinstance(rows, np.ndarray) or not (self.is_category.any() or np.isnan(rows).any()):
            return np.zeros(0, dtype=np.int64)
        return np.flatnonzero(self._gaps(rows).any(axis=1))

    def draws(self, rows: Array) -> Iterator[Array]:
        """Several copies of the rows, each with its missing values taken from another donor."""
        means, deviations, precision = self._standardised
        known, gaps = (self.rows - means) / deviations, self._gaps(rows)
        values = np.nan_to_num((rows - means) / deviations).clip(-_FARTHEST, _FARTHEST)
        chosen = np.empty((len(rows), min(_DRAWS, len(known))), dtype=np.int64)
        distinct, which = np.unique(gaps, axis=0, return_inverse=True)
        for number, lacking in enumerate(distinct):
            own, has = which.ravel() == number, ~lacking
            slopes = -np.linalg.solve(precision[lacking][:, lacking], precision[lacking][:, has]).T
            ours, theirs = (
                np.hstack(
                    [
                        part @ slopes / np.sqrt(lacking.sum()),
                        part * np.sqrt(_LIKENESS / max(has.sum(), 1)),
                    ]
                )
                for part in (values[own][:, has], known[:, has])
            )
            distances = np.sum(theirs**2, axis=1) - 2 * ours @ theirs.T
            chosen[own] = np.argsort(distances.round(9), axis=1, kind="stable")[
                :, : chosen.shape[1]
            ]
        return (np.where(gaps, self.rows[donor], rows) for donor in chosen.T)

"""Which fits answer for a row, given the views that it has.

No filling of an absent view comes near a model that was fitted without it. So a row with one view,
or with all but one, goes to the refit for just those. Any other row gets a blend of its views'
own refits. Each way has a calibration of its own.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Calibration, Shifting, calibrate
from mklserve.learn.selection.refits import Pattern

_FEWEST_ROWS = 30


@dataclass(frozen=True)
class Blend:
    shares: Mapping[Pattern, float]  # What each fit's scores are multiplied by.
    calibration: Calibration | None


@dataclass(frozen=True)
class Record:
    """The out-of-fold scores of each view alone, which blends are fitted on."""

    scores: Array  # views x rows x classes
    labels: Array
    has_view: Array  # views x rows
    weights: Array
    shifting: Shifting

    def rows_like(self, pattern: Pattern) -> Array:
        """Those that have all of these views; or, where they are few, any."""
        has = self.has_view[list(pattern)]
        for rows in (has.all(axis=0), has.any(axis=0)):
            if np.count_nonzero(rows) >= _FEWEST_ROWS:
                return np.asarray(rows)
        return np.ones(len(self.labels), dtype=bool)

    def calibrate(self, pattern: Pattern, scores: Array) -> Calibration:
        rows = self.rows_like(pattern)
        return calibrate(scores[rows], self.labels[rows], self.weights[rows], self.shifting)


@dataclass(frozen=True)
class Router:
    calibrations: Mapping[Pattern, Calibration | None]  # One entry for each refit.
    record: Record | None  # None if no folds were run.

    def blend(self, pattern: Pattern) -> Blend:
        if pattern in self.calibrations:
            return Blend({pattern: 1.0}, self.calibrations[pattern])
        return self._blends(pattern)

    @cached_property
    def _blends(self) -> Callable[[Pattern], Blend]:
        return lru_cache(maxsize=256)(self._fit_blend)

    def _fit_blend(self, pattern: Pattern) -> Blend:
        from scipy.optimize import nnls  # Slow to import, and rarely needed.

        shares, record = np.full(len(pattern), 1 / len(pattern)), self.record
        if record is None:
            return Blend({(view,): 1 / len(pattern) for view in pattern}, None)
        rows, alone = record.rows_like(pattern), record.scores[list(pattern)].astype(np.float64)
        inputs = alone[:, rows].reshape(len(pattern), -1)
        wanted = (record.labels[rows, None] == np.arange(alone.shape[2])) - 1 / alone.shape[2]
        fitted = nnls(inputs.T, wanted.ravel())[0]
        if fitted.any():  # Halfway to even shares, since few rows tell similar views apart badly.
            shares = (shares + fitted / fitted.sum()) / 2
        calibration = record.calibrate(pattern, np.tensordot(shares, alone, 1))
        return Blend({(v,): float(s) for v, s in zip(pattern, shares, strict=True)}, calibration)


def by_pattern(has_view: Array) -> Iterator[tuple[Pattern, Array]]:
    """Each distinct set of views that are present, and the rows that have just those."""
    distinct, which = np.unique(has_view, axis=1, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(which.ravel()))[:-1])
    for present, rows in zip(distinct.T, members, strict=True):
        yield tuple(np.flatnonzero(present).tolist()), rows

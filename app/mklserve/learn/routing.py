"""From the raw scores of fits to calibrated answers, for rows with any views.

No filling of an absent view comes near a model that was fitted without it. So a row with one view,
or with all but one, goes to the refit for just those. Any other row gets a blend of its views' own
refits. Each way has a calibration of its own. Served rows and held-out rows are routed alike.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Calibration, Shifting, calibrate, probabilities
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.selection.refits import Pattern

_FEWEST_ROWS = 30
_MOST_KEPT_BLENDS = 1024


class Blend(NamedTuple):
    shares: Mapping[Pattern, float]  # What each fit's scores are multiplied by.
    calibration: Calibration | None


class Route(NamedTuple):
    """The rows that have certain views."""

    pattern: Pattern
    rows: Array | slice
    calibration: Calibration | None


@dataclass(frozen=True)
class Scored:
    scores: Array
    routes: Sequence[Route]
    shares: Mapping[Pattern, Array]  # What each fit's scores are multiplied by, in each row.
    filled: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # Rows that had donors.
    fallback_shares: Mapping[Pattern, Array] = field(default_factory=dict)

    def placed(self, rows: Array, n_rows: int) -> "Scored":
        """As these `rows` among more, whose scores and shares are zero."""

        def spread(values: Array) -> Array:
            result = np.zeros((n_rows, *values.shape[1:]))
            result[rows] = values
            return result

        routes = [route._replace(rows=rows[route.rows]) for route in self.routes]
        shares = {pattern: spread(values) for pattern, values in self.shares.items()}
        return Scored(spread(self.scores), routes, shares, rows[self.filled])

    def probabilities(self) -> Array:
        result = np.empty(self.scores.shape)
        for _, rows, calibration in self.routes:
            assert calibration is not None
            result[rows] = probabilities(self.scores[rows], calibration.sharpness)
        return result

    def sets(self, coverage: float, choices: Array) -> Array:
        """Rows x classes: whether the class cannot be ruled out. The chosen one never is."""
        stated = self.probabilities()
        kept = choices[:, None] == np.arange(stated.shape[1])
        for _, rows, calibration in self.routes:
            assert calibration is not None
            kept[rows] |= stated[rows] >= calibration.least_chance(coverage)
        return np.asarray(kept)


@dataclass(frozen=True)
class CalibrationRows:
    """Out-of-fold rows. A router keeps them, to fit a blend when some row first needs it."""

    scores: Array  # views x rows x classes: those of the fit on each view alone.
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

    def calibrate(self, pattern: Pattern, scores: Array, shifting: Shifting) -> Calibration:
        rows = self.rows_like(pattern)
        return calibrate(scores[rows], self.labels[rows], self.weights[rows], shifting)

    def blend(self, pattern: Pattern) -> Blend:
        from scipy.optimize import nnls  # Slow to import, and rarely needed.

        rows, alone = self.rows_like(pattern), self.scores[list(pattern)].astype(np.float64)
        inputs = alone[:, rows].reshape(len(pattern), -1)
        wanted = (self.labels[rows, None] == np.arange(alone.shape[2])) - 1 / alone.shape[2]
        shares, fitted = np.full(len(pattern), 1 / len(pattern)), nnls(inputs.T, wanted.ravel())[0]
        # Shrunk halfway to equal weights, since few rows cannot rank similar views.
        if fitted.any():
            shares = (shares + fitted / fitted.sum()) / 2
        calibration = self.calibrate(pattern, np.einsum("v,vrc->rc", shares, alone), self.shifting)
        return Blend({(v,): float(s) for v, s in zip(pattern, shares, strict=True)}, calibration)


@dataclass(frozen=True)
class Router:
    # One entry for the fit on all views, which comes first, and one for each refit.
    calibrations: Mapping[Pattern, Calibration | None]  # None unless folds were run.
    class_counts: Array | None  # Of the training rows.
    record: CalibrationRows | None = None  # None without folds or without refits.

    @cached_property
    def all_views(self) -> Pattern:
        return next(iter(self.calibrations))

    @property
    def calibration(self) -> Calibration | None:
        return self.calibrations[self.all_views]

    def whole(self, scores: Array) -> Scored:
        """For rows that have every view, from their scores by the fit on all."""
        calibration, shares = self.calibration, {self.all_views: np.ones(len(scores))}
        scores = scores + calibration.offsets if calibration else scores
        return Scored(scores, [Route(self.all_views, slice(None), calibration)], shares)

    def route(
        self, has_view: Array, n_classes: int, scores_of: Callable[[Pattern, Array], Array]
    ) -> Scored:
        """`scores_of` gives one fit's raw scores for some of the rows."""
        n_rows, routes, shares = has_view.shape[1], [], dict[Pattern, Array]()
        scores = np.zeros((n_rows, n_classes))
        with single_threaded_blas():
            for pattern, rows in by_pattern(has_view):
                blend = self._blend(pattern)
                routes.append(Route(pattern, rows, blend.calibration))
                scores[rows] += blend.calibration.offsets if blend.calibration else 0
                for fit, share in blend.shares.items():
                    shares.setdefault(fit, np.zeros(n_rows))[rows] = share
        for fit, by_row in shares.items():
            rows = np.flatnonzero(by_row)
            scores[rows] += by_row[rows, None] * scores_of(fit, rows)
        return Scored(scores, routes, shares)

    def _blend(self, pattern: Pattern) -> Blend:
        if not pattern and self.class_counts is not None:
            return Blend({}, _priors(self.class_counts))
        if pattern in self.calibrations:
            return Blend({pattern: 1.0}, self.calibrations[pattern])
        if len(self.calibrations) == 1:  # Without refits, absent views are filled with medians.
            return Blend({self.all_views: 1.0}, self.calibration)
        if self.record is None:
            return Blend({(view,): 1 / len(pattern) for view in pattern}, None)
        if (blend := self._blends.get(pattern)) is None:
            if len(self._blends) >= _MOST_KEPT_BLENDS:
                self._blends.clear()
            blend = self._blends[pattern] = self.record.blend(pattern)
        return blend

    @cached_property
    def _blends(self) -> dict[Pattern, Blend]:
        return {}


def _priors(class_counts: Array) -> Calibration:
    """Turns scores of zero into the classes' shares."""
    priors = class_counts / class_counts.sum()
    of_true_class = np.sort(np.repeat(priors, np.ceil(1000 * priors).astype(int)))
    return Calibration(np.ones(len(priors)), np.log(np.maximum(priors, 1e-9)), of_true_class)


def by_pattern(has_view: Array) -> Iterator[tuple[Pattern, Array]]:
    """Each distinct set of views that are present, and the rows that have just those."""
    if (has_view == has_view[:, :1]).all():  # The usual case, in which sorting would dominate.
        yield tuple(np.flatnonzero(has_view[:, 0]).tolist()), np.arange(has_view.shape[1])
        return
    distinct, which = np.unique(has_view, axis=1, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(which.ravel()))[:-1])
    for present, rows in zip(distinct.T, members, strict=True):
        yield tuple(np.flatnonzero(present).tolist()), rows

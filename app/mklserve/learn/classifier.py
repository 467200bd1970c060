"""What training makes: from features to scores and probabilities, for rows with any views."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix
from mklserve.learn.evidence.calibration import Calibration, Shifting, calibrate, probabilities
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.patchwork import Scorer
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


@dataclass(frozen=True)
class Route:
    """The scoring function for the rows that have certain views."""

    terms: Sequence[tuple[float, Scorer]]
    calibration: Calibration | None
    views: Sequence[str]

    def scores(self, rows: Matrix) -> Array:
        if not self.terms:
            assert self.calibration is not None
            return np.tile(self.calibration.offsets, (rows.shape[0], 1))
        scores = sum(share * expansion.scores(rows) for share, expansion in self.terms)
        return np.asarray(scores + self.calibration.offsets if self.calibration else scores)


@dataclass(frozen=True)
class Scored:
    scores: Array
    routes: Sequence[tuple[Route, Array | slice]]  # Each with the rows that took it.

    def probabilities(self) -> Array:
        chances = np.empty(self.scores.shape)
        for route, rows in self.routes:
            assert route.calibration is not None
            chances[rows] = probabilities(self.scores[rows], route.calibration.sharpness)
        return chances

    def sets(self, coverage: float, choices: Array) -> Array:
        """Rows x classes: whether the class cannot be ruled out. The chosen one never is."""
        chances = self.probabilities()
        kept = choices[:, None] == np.arange(chances.shape[1])
        for route, rows in self.routes:
            assert route.calibration is not None
            kept[rows] |= chances[rows] >= route.calibration.least_chance(coverage)
        return np.asarray(kept)


@dataclass(frozen=True)
class Classifier:
    expansion: Scorer
    calibration: Calibration | None  # None unless folds were run.
    views: Sequence[str]
    class_counts: Array | None  # Of the training rows.
    refits: Mapping[Pattern, Expansion] = field(default_factory=dict)
    router: Router | None = None

    def judge(self, features: Matrix, absent: Absences = NONE_ABSENT) -> Scored:
        if not absent:
            route = Route([(1.0, self.expansion)], self.calibration, self.views)
            return Scored(route.scores(features), [(route, slice(None))])
        none = np.zeros(features.shape[0], dtype=bool)
        has_view = ~np.array([absent.get(view, none) for view in self.views])
        routes = [(self._route(pattern), rows) for pattern, rows in by_pattern(has_view)]
        scores = np.empty((features.shape[0], self.expansion.regions[0].coefficients.shape[1]))
        for route, rows in routes:
            scores[rows] = route.scores(features[rows])
        return Scored(scores, routes)

    def contributions(self, features: Matrix, verdict: Scored) -> dict[str, Array]:
        """Each view's part of the scores. The offsets are shared evenly, so the parts add up."""
        parts = {view: np.zeros(verdict.scores.shape) for view in self.views}
        for route, rows in verdict.routes:
            for share, expansion in route.terms:
                for view, scores in expansion.view_scores(features[rows]).items():
                    parts[view][rows] += share * scores
            if route.calibration:
                for view in (sharing := route.views or self.views):
                    parts[view][rows] += route.calibration.offsets / len(sharing)
        return parts

    def _route(self, pattern: Pattern) -> Route:
        present = [self.views[view] for view in pattern]
        if not pattern and self.class_counts is not None:
            priors = self.class_counts / self.class_counts.sum()
            own_chances = np.sort(np.repeat(priors, np.ceil(1000 * priors).astype(int)))
            return Route(
                [],
                Calibration(np.ones(len(priors)), np.log(np.maximum(priors, 1e-9)), own_chances),
                [],
            )
        if self.router is None or len(pattern) == len(self.views):
            return Route([(1.0, self.expansion)], self.calibration, present)
        blend = self.router.blend(pattern)
        terms = [(share, self.refits[refit]) for refit, share in blend.shares.items()]
        return Route(terms, blend.calibration, present)

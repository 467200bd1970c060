"""What training makes: from features to scores and probabilities, for rows with any views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix
from mklserve.learn.evidence.calibration import Calibration, probabilities
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.patchwork import Scorer
from mklserve.learn.routing import Router, by_pattern
from mklserve.learn.selection.refits import Pattern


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
class Verdict:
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

    def judge(self, features: Matrix, absent: Absences = NONE_ABSENT) -> Verdict:
        if not absent:
            route = Route([(1.0, self.expansion)], self.calibration, self.views)
            return Verdict(route.scores(features), [(route, slice(None))])
        none = np.zeros(features.shape[0], dtype=bool)
        has_view = ~np.array([absent.get(view, none) for view in self.views])
        routes = [(self._route(pattern), rows) for pattern, rows in by_pattern(has_view)]
        scores = np.empty((features.shape[0], self.expansion.regions[0].coefficients.shape[1]))
        for route, rows in routes:
            scores[rows] = route.scores(features[rows])
        return Verdict(scores, routes)

    def contributions(self, features: Matrix, verdict: Verdict) -> dict[str, Array]:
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

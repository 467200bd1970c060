"""What training makes: from features to scores and probabilities, for rows with any views.

No filling of an absent view comes near a model that was fitted without it. So a row with one view,
or with all but one, goes to the refit for just those. Any other row gets a blend of its views' own
refits. Each way has a calibration of its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix
from mklserve.learn.donors import Donors
from mklserve.learn.evidence.calibration import Calibration, Shifting, calibrate, probabilities
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.patchwork import Scorer
from mklserve.learn.parallel import single_threaded_blas, spans
from mklserve.learn.selection.refits import Pattern

_FEWEST_ROWS = 30
_MOST_KEPT_BLENDS = 1024
_FILLED_AT_ONCE = 2000


class Blend(NamedTuple):
    shares: Mapping[Pattern, float]  # What each fit's scores are multiplied by.
    calibration: Calibration | None


@dataclass(frozen=True)
class ScoresAlone:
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

    def blend(self, pattern: Pattern) -> Blend:
        from scipy.optimize import nnls  # Slow to import, and rarely needed.

        rows, alone = self.rows_like(pattern), self.scores[list(pattern)].astype(np.float64)
        inputs = alone[:, rows].reshape(len(pattern), -1)
        wanted = (self.labels[rows, None] == np.arange(alone.shape[2])) - 1 / alone.shape[2]
        shares, fitted = np.full(len(pattern), 1 / len(pattern)), nnls(inputs.T, wanted.ravel())[0]
        if fitted.any():  # Halfway to even shares, since few rows tell similar views apart badly.
            shares = (shares + fitted / fitted.sum()) / 2
        calibration = self.calibrate(pattern, np.einsum("v,vrc->rc", shares, alone))
        return Blend({(v,): float(s) for v, s in zip(pattern, shares, strict=True)}, calibration)


@dataclass(frozen=True)
class Router:
    calibrations: Mapping[Pattern, Calibration | None]  # One entry for each refit.
    record: ScoresAlone | None  # None if no folds were run.

    def blend(self, pattern: Pattern) -> Blend:
        if pattern in self.calibrations:
            return Blend({pattern: 1.0}, self.calibrations[pattern])
        if self.record is None:
            return Blend({(view,): 1 / len(pattern) for view in pattern}, None)
        if (found := self._blends.get(pattern)) is None:
            if len(self._blends) >= _MOST_KEPT_BLENDS:
                self._blends.clear()
            found = self._blends[pattern] = self.record.blend(pattern)
        return found

    @cached_property
    def _blends(self) -> dict[Pattern, Blend]:
        return {}


class Route(NamedTuple):
    """The rows that have certain views."""

    pattern: Pattern
    rows: Array | slice
    calibration: Calibration | None


class Term(NamedTuple):
    """A fit, and what its scores are multiplied by in each row."""

    scorer: Scorer
    shares: Array


def weighted_scores(terms: Sequence[Term], features: Matrix, n_classes: int) -> Array:
    scores = np.zeros((features.shape[0], n_classes))
    for scorer, shares in terms:
        if len(rows := np.flatnonzero(shares)):
            scores[rows] += shares[rows, None] * scorer.scores(features[rows])
    return scores


@dataclass(frozen=True)
class Scored:
    scores: Array
    routes: Sequence[Route]
    terms: Sequence[Term]
    filled: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # Rows that had donors.

    def probabilities(self) -> Array:
        chances = np.empty(self.scores.shape)
        for _, rows, calibration in self.routes:
            assert calibration is not None
            chances[rows] = probabilities(self.scores[rows], calibration.sharpness)
        return chances

    def sets(self, coverage: float, choices: Array) -> Array:
        """Rows x classes: whether the class cannot be ruled out. The chosen one never is."""
        chances = self.probabilities()
        kept = choices[:, None] == np.arange(chances.shape[1])
        for _, rows, calibration in self.routes:
            assert calibration is not None
            kept[rows] |= chances[rows] >= calibration.least_chance(coverage)
        return np.asarray(kept)


@dataclass(frozen=True)
class Classifier:
    expansion: Scorer
    calibration: Calibration | None  # None unless folds were run.
    views: Sequence[str]
    class_counts: Array | None  # Of the training rows.
    refits: Mapping[Pattern, Expansion] = field(default_factory=dict)
    router: Router | None = None
    donors: Donors | None = None

    @property
    def features_read(self) -> Array:
        read = [f.scaler.features for part in self.expansion.regions for f in part.families]
        return np.unique(np.concatenate(read))

    def score(self, features: Matrix, absent: Absences = NONE_ABSENT) -> Scored:
        scored = self._score(features, absent)
        if self.donors is None or not len(gapped := self._gapped(features, absent)):
            return scored
        assert self.calibration is not None
        with single_threaded_blas():
            for rows in (gapped[block] for block in spans(len(gapped), _FILLED_AT_ONCE)):
                draws = [
                    self._score(each, NONE_ABSENT) for each in self.donors.draws(features[rows])
                ]
                chances = np.mean([each.probabilities() for each in draws], axis=0)
                # The scores that give just these probabilities, at the level of the draws' own.
                behind = np.log(np.maximum(chances / chances.max(axis=1)[:, None], 1e-300))
                scores, level = (
                    behind / self.calibration.sharpness,
                    np.mean([each.scores for each in draws], (0, 2)),
                )
                scored.scores[rows] = scores + (level - scores.mean(axis=1))[:, None]
        return replace(scored, filled=gapped)

    def _gapped(self, features: Matrix, absent: Absences) -> Array:
        """A row that lacks a whole view has a fit of its own, and needs no donors."""
        assert self.donors is not None
        rows = self.donors.with_gaps(features)
        return (
            np.asarray(rows[~np.any([lacks[rows] for lacks in absent.values()], axis=0)])
            if absent
            else rows
        )

    def _score(self, features: Matrix, absent: Absences) -> Scored:
        n_rows, everything = features.shape[0], tuple(range(len(self.views)))
        if not absent:
            scores = self.expansion.scores(features)
            scores = scores + self.calibration.offsets if self.calibration else scores
            route = Route(everything, slice(None), self.calibration)
            return Scored(scores, [route], [Term(self.expansion, np.ones(n_rows))])
        has_view = ~np.array([absent.get(view, np.zeros(n_rows, bool)) for view in self.views])
        routes, shares = [], dict[Pattern, Array]()
        with single_threaded_blas():
            for pattern, rows in by_pattern(has_view):
                blend = self._blend(pattern, everything)
                routes.append(Route(pattern, rows, blend.calibration))
                for fit, share in blend.shares.items():
                    shares.setdefault(fit, np.zeros(n_rows))[rows] = share
        terms = [Term(self.refits.get(fit, self.expansion), own) for fit, own in shares.items()]
        scores = weighted_scores(terms, features, self.expansion.regions[0].coefficients.shape[1])
        for route in routes:
            scores[route.rows] += route.calibration.offsets if route.calibration else 0
        return Scored(scores, routes, terms)

    def contributions(self, features: Matrix, scored: Scored) -> dict[str, Array]:
        """Each view's part of the scores. The offsets are shared evenly, so the parts add up."""
        parts = np.zeros((len(self.views), *scored.scores.shape))
        for scorer, shares in scored.terms:
            rows = np.flatnonzero(shares)
            for view, scores in scorer.view_scores(features[rows]).items():
                parts[self.views.index(view), rows] += shares[rows, None] * scores
        for pattern, some, calibration in scored.routes:
            for number in (sharing := pattern or range(len(parts))) if calibration else ():
                parts[number, some] += calibration.offsets / len(sharing)  # type: ignore[union-attr]
        if len(filled := scored.filled):  # What the donors changed is shared evenly too.
            parts[:, filled] += (scored.scores[filled] - parts[:, filled].sum(axis=0)) / len(parts)
        return dict(zip(self.views, parts, strict=True))

    def _blend(self, pattern: Pattern, everything: Pattern) -> Blend:
        if not pattern and self.class_counts is not None:
            priors = self.class_counts / self.class_counts.sum()
            own_chances = np.sort(np.repeat(priors, np.ceil(1000 * priors).astype(int)))
            offsets = np.log(np.maximum(priors, 1e-9))
            return Blend({}, Calibration(np.ones(len(priors)), offsets, own_chances))
        if self.router is None or pattern == everything:
            return Blend({everything: 1.0}, self.calibration)
        return self.router.blend(pattern)


def by_pattern(has_view: Array) -> Iterator[tuple[Pattern, Array]]:
    """Each distinct set of views that are present, and the rows that have just those."""
    distinct, which = np.unique(has_view, axis=1, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(which.ravel()))[:-1])
    for present, rows in zip(distinct.T, members, strict=True):
        yield tuple(np.flatnonzero(present).tolist()), rows

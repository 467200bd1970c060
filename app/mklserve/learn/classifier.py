"""What training makes: from features to scores and probabilities, for rows with any views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix, among
from mklserve.learn.donors import Donors
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.patchwork import Scorer
from mklserve.learn.known import KnownValues
from mklserve.learn.parallel import single_threaded_blas, spans
from mklserve.learn.routing import Router, Scored
from mklserve.learn.selection.refits import Pattern

_FILLED_AT_ONCE = 2000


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


def features_read(scorer: Scorer) -> Array:
    read = [family.scaler.features for part in scorer.regions for family in part.families]
    return np.unique(np.concatenate(read))


@dataclass(frozen=True)
class Classifier:
    expansion: Scorer
    views: Sequence[str]
    router: Router
    refits: Mapping[Pattern, Expansion] = field(default_factory=dict)
    donors: Donors | None = None
    fallback: "Classifier | None" = None  # Without the doubtful columns, and with the same views.
    known: Sequence[
        KnownValues
    ] = ()  # The fallback, if any, answers a row that lacks one of these.

    @property
    def calibration(self) -> Calibration | None:
        """None unless folds were run."""
        return self.router.calibration

    @property
    def features_read(self) -> Array:
        return features_read(self.expansion)

    def terms(self, scored: Scored) -> list[Term]:
        own = [Term(self._fit(pattern), shares) for pattern, shares in scored.shares.items()]
        if self.fallback is None:
            return own
        return own + self.fallback.terms(replace(scored, shares=scored.fallback_shares))

    def _fit(self, pattern: Pattern) -> Scorer:
        return self.refits.get(pattern, self.expansion)

    def has_new_values(self, features: Matrix) -> Array:
        """Marks the rows that the fallback answers."""
        is_new = np.zeros(features.shape[0], dtype=bool)
        for values in self.known:
            is_new |= ~values.has(features)
        return is_new

    def score(self, features: Matrix, absent: Absences = NONE_ABSENT) -> Scored:
        if self.fallback is None or not (is_new := self.has_new_values(features)).any():
            return self._score_with_gaps(features, absent)
        new, known = np.flatnonzero(is_new), np.flatnonzero(~is_new)
        other = self.fallback.score(features[new], among(absent, new)).placed(new, len(is_new))
        if not len(known):
            return replace(other, shares={}, fallback_shares=other.shares)
        own = self._score_with_gaps(features[known], among(absent, known)).placed(
            known, len(is_new)
        )
        routes, filled = [*own.routes, *other.routes], np.append(own.filled, other.filled)
        return Scored(own.scores + other.scores, routes, own.shares, filled, other.shares)

    def _score_with_gaps(self, features: Matrix, absent: Absences) -> Scored:
        scored = self._score(features, absent)
        if self.donors is None:
            return scored
        gapped = self.donors.with_gaps(features)
        # A row that lacks a whole view is scored by a refit, and needs no imputation.
        for lacking in absent.values():
            gapped = gapped[~lacking[gapped]]
        if not len(gapped):
            return scored
        with single_threaded_blas():
            for rows in (gapped[block] for block in spans(len(gapped), _FILLED_AT_ONCE)):
                scored.scores[rows] = self._with_donors(self.donors, features[rows])
        return replace(scored, filled=gapped)

    def _with_donors(self, donors: Donors, features: Array) -> Array:
        """Scores whose probabilities are the mean over the imputed copies of each row."""
        assert self.calibration is not None
        draws = [self._score(filled, NONE_ABSENT) for filled in donors.draws(features)]
        mean = np.mean([draw.probabilities() for draw in draws], axis=0)
        behind = np.log(np.maximum(mean / mean.max(axis=1)[:, None], 1e-300))
        scores = behind / self.calibration.sharpness
        level = np.mean([draw.scores for draw in draws], axis=(0, 2))
        return np.asarray(scores + (level - scores.mean(axis=1))[:, None])

    def _score(self, features: Matrix, absent: Absences) -> Scored:
        if not absent:
            return self.router.whole(self.expansion.scores(features))
        none = np.zeros(features.shape[0], dtype=bool)
        has_view = ~np.array([absent.get(view, none) for view in self.views])
        n_classes = self.expansion.regions[0].coefficients.shape[1]
        return self.router.route(
            has_view, n_classes, lambda pattern, rows: self._fit(pattern).scores(features[rows])
        )

    def contributions(self, features: Matrix, scored: Scored) -> dict[str, Array]:
        """Each view's part of the scores. The offsets are shared evenly, so the parts add up."""
        parts = np.zeros((len(self.views), *scored.scores.shape))
        for scorer, shares in self.terms(scored):
            rows = np.flatnonzero(shares)
            for view, scores in scorer.view_scores(features[rows]).items():
                parts[self.views.index(view), rows] += shares[rows, None] * scores
        for pattern, some, calibration in scored.routes:
            if calibration:
                sharing = pattern or self.router.all_views
                for number in sharing:
                    parts[number, some] += calibration.offsets / len(sharing)
        if len(filled := scored.filled):  # What the donors changed is shared evenly too.
            parts[:, filled] += (scored.scores[filled] - parts[:, filled].sum(axis=0)) / len(parts)
        return dict(zip(self.views, parts, strict=True))

"""What is known before the final fit: the chosen candidate, and what the folds say of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mklserve.learn.arrays import Array, among
from mklserve.learn.classifier import Router, ScoresAlone, by_pattern
from mklserve.learn.evaluation import intervals
from mklserve.learn.evaluation.intervals import USUAL_DELTA
from mklserve.learn.evidence.calibration import Calibration, calibrate, probabilities
from mklserve.learn.evidence.effects import contrasts, feature_effects
from mklserve.learn.evidence.familiarity import typical_row
from mklserve.learn.evidence.importance import view_importance
from mklserve.learn.parallel import map_threads, spans
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import TOLERANCE, CrossValidation, Fold
from mklserve.learn.selection.plan import Plan, evaluates, tunes
from mklserve.learn.selection.refits import Pattern, Refitter, without
from mklserve.learn.selection.search import Search, SearchRecord, Trial, fixed_candidate, shifting
from mklserve.learn.solvers.workspace import Candidate, Optimum

_EXPLAINED_ROWS = 500
_EXPLAINED_ENTRIES = 2_000_000  # Rows times features, at once.
Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class OutOfFold:
    rows: Array
    fold_of: Array
    scores: Array
    probabilities: Array


class Assessment:
    def __init__(
        self,
        samples: Samples,
        plan: Plan,
        folds: CrossValidation,
        best: Trial,
        refitter: Refitter | None,
    ) -> None:
        self._samples, self._folds, self._best, self._views = samples, folds, best, plan.views
        self._seed = plan.options.params.seed
        self._has_view = samples.has(self._views)
        self._scores = folds.scores(best.optima)
        self._refit_scores: dict[Pattern, Array] = {}
        self.router: Router | None = None
        weights = samples.weights(folds.rows)
        shifts = shifting(best.candidate, plan.options, samples.groups)
        if refitter is None:
            self.calibration = calibrate(self._scores, folds.labels, weights, shifts)
            return
        self._refit_scores = self._refit(refitter, plan.kernel_sets[best.candidate.kernel_set])
        alone = np.array([self._refit_scores[(v,)] for v in range(len(self._views))], np.float32)
        record = ScoresAlone(alone, folds.labels, self._has_view[:, folds.rows], weights, shifts)
        self.calibration = record.calibrate(tuple(range(len(self._views))), self._scores)
        calibrations = {p: record.calibrate(p, scores) for p, scores in self._refit_scores.items()}
        self.router = Router(calibrations, record)

    def _refit(self, refitter: Refitter, members: Sequence[int]) -> dict[Pattern, Array]:
        def in_fold(pair: tuple[Fold, Optimum]) -> dict[Pattern, Optimum]:
            fold, full = pair
            has_view = self._has_view[:, fold.train]
            return refitter.run(
                fold.workspace, self._folds.kernels, members, full, has_view, TOLERANCE
            )

        found = map_threads(in_fold, zip(self._folds.folds, self._best.optima, strict=True))
        return {p: self._folds.scores([optima[p] for optima in found]) for p in found[0]}

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """Each row is answered as the served model would answer it, by the views that it has."""
        scores, chances = self._answers(self._has_view[:, self._folds.rows])
        return OutOfFold(self._folds.rows, self._folds.fold_of, scores, chances)

    def _answers(self, has_view: Array) -> tuple[Array, Array]:
        scores, chances = np.empty(self._scores.shape), np.empty(self._scores.shape)
        for pattern, rows in by_pattern(has_view):
            found: Array = self._scores[rows]
            calibration: Calibration | None = self.calibration
            if not pattern:
                found = np.tile(
                    np.bincount(self._folds.labels, minlength=found.shape[1]), (len(rows), 1)
                )
            elif self.router and len(pattern) < len(self._views):
                blend = self.router.blend(pattern)
                parts = [share * self._refit_scores[p][rows] for p, share in blend.shares.items()]
                found, calibration = np.sum(parts, axis=0), blend.calibration
            assert calibration is not None
            scores[rows] = found + calibration.offsets
            chances[rows] = probabilities(scores[rows], calibration.sharpness)
        return scores, chances

    def views(self, runners_up: Sequence[Trial]) -> dict[str, dict[str, Any]]:
        folds, views = self._folds, self._views
        if len(views) == 1:
            parts, rivals = self._scores[None], []
        else:
            parts, *rivals = (folds.view_scores(t.optima, views) for t in (self._best, *runners_up))
        parts = parts + self.calibration.offsets / len(views)
        rivals = [scores + self.calibration.offsets / len(views) for scores in rivals]
        rng = np.random.default_rng(self._seed)
        importance, errors = view_importance(parts, rivals, folds.labels, folds.fold_of, rng)
        return {
            name: {
                "importance": importance[v],
                "importance_error": errors[v],
                **self._refit_figures(v),
            }
            for v, name in enumerate(views)
        }

    def _refit_figures(self, view: int) -> dict[str, Any]:
        """Both figures are on the rows that have the view."""
        has_view, n_views = self._has_view[:, self._folds.rows], len(self._views)
        rows = has_view[view]
        if not rows.any():
            return {}
        labels, groups = self._folds.labels[rows], self._samples.groups_of(self._folds.rows[rows])

        def right_with(pattern: Pattern) -> Array:
            scores, _ = self._answers(has_view & np.isin(np.arange(n_views), pattern)[:, None])
            return np.asarray(scores[rows].argmax(axis=1) == labels)

        alone, whole = right_with((view,)), self.out_of_fold.scores[rows].argmax(axis=1) == labels
        losses = whole.astype(float) - right_with(without(view, n_views))
        effective = intervals.effective_rows(alone, groups)
        return {
            "accuracy_alone": float(alone.mean()),
            "accuracy_alone_interval": intervals.accuracy_interval(
                alone.mean() * effective, effective, USUAL_DELTA
            ),
            "loss_without": float(losses.mean()),
            "loss_without_interval": intervals.difference_interval(losses, groups),
        }

    def feature_importance(self) -> Mapping[str, Array]:
        """For each view, each feature's mean effect on the log odds of the true class, on a sample
        of out-of-fold rows. A feature that only helps to memorise gets about zero."""
        samples, folds = self._samples, self._folds.folds
        width, count = len(samples.indicators), -(-_EXPLAINED_ROWS // len(folds))

        def in_fold(pair: tuple[Fold, Optimum]) -> Array:
            fold, optimum = pair
            expansion, rows = fold.workspace.expansion(optimum), fold.held_out[:count]
            typical = typical_row(samples.features[fold.train[:count]][:, :width])
            contrast = contrasts(optimum.held_out_scores[:count], samples.labels[rows])
            totals = np.zeros((len(self._views), width))
            for block in spans(len(rows), _EXPLAINED_ENTRIES // max(width, 1)):
                some = rows[block]
                for family, effects in feature_effects(
                    expansion,
                    samples.features[some],
                    typical,
                    contrast[block],
                    among(samples.absent, some),
                ):
                    totals[self._views.index(family.view), family.scaler.features] += effects.sum(0)
            return totals

        totals = np.sum(map_threads(in_fold, zip(folds, self._best.optima, strict=True)), axis=0)
        explained = sum(min(count, len(fold.held_out)) for fold in folds)
        return dict(
            zip(self._views, totals * self.calibration.sharpness.mean() / explained, strict=True)
        )


@dataclass(frozen=True)
class Findings:
    """It holds none of the folds' matrices, so they are freed before the final fit needs room."""

    candidate: Candidate
    refitter: Refitter | None = None
    search: SearchRecord | None = None
    calibration: Calibration | None = None
    router: Router | None = None
    out_of_fold: OutOfFold | None = None
    views: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    feature_importance: Mapping[str, Array] = field(default_factory=dict)


def searches(plan: Plan) -> bool:
    return tunes(plan.options) or evaluates(plan.options)


def investigate(
    samples: Samples,
    plan: Plan,
    budget: int,
    refits: bool,
    explains: bool = False,
    progress: Progress = lambda fraction, stage: None,
) -> Findings:
    """`refits` prepares for rows that lack views; `explains` adds what only a report needs."""
    options, refits = plan.options, refits and len(plan.views) > 1
    if not searches(plan):
        refitter = Refitter(plan.views, {}) if refits else None
        return Findings(fixed_candidate(plan, samples, budget), refitter)
    search = Search(samples, plan, budget, lambda fraction: progress(fraction, "searching"))
    best = search.run()
    refitter = search.refitter(best) if refits else None
    found = Findings(best.candidate, refitter, search.record(best) if tunes(options) else None)
    if not evaluates(options):
        return found
    progress(1, "assessing")
    assessed = Assessment(samples, plan, search.folds, best, refitter)
    found = replace(found, calibration=assessed.calibration, router=assessed.router)
    if not explains:
        return found
    return replace(
        found,
        out_of_fold=assessed.out_of_fold,
        views=assessed.views(search.runners_up(best)),
        feature_importance=assessed.feature_importance(),
    )

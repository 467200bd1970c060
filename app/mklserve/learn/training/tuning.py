"""What is known before the final fit: the chosen candidate, and what its folds say of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mklserve.learn.arrays import Array, among
from mklserve.learn.classifier import Router, ScoresAlone, by_pattern
from mklserve.learn.evidence.calibration import Calibration, calibrate, cross_calibrate
from mklserve.learn.evidence.effects import contrasts, feature_effects
from mklserve.learn.evidence.familiarity import typical_row
from mklserve.learn.evidence.importance import view_importance
from mklserve.learn.kernels.screening import rows_of
from mklserve.learn.parallel import map_threads, spans
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import TOLERANCE, Fold
from mklserve.learn.selection.plan import Plan, evaluates, tunes
from mklserve.learn.selection.refits import Pattern, Refits, patterns, without_light_views
from mklserve.learn.selection.search import Search, SearchRecord, Trial, fixed_candidate, shifting
from mklserve.learn.solvers.workspace import Candidate, Optimum

_EXPLAINED_ROWS = 500
_EXPLAINED_ENTRIES = 2_000_000  # Rows times features, at once.
Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class OutOfFold:
    """What was answered for rows by models that did not train on them."""

    rows: Array
    fold_of: Array  # repeats x rows
    scores: Array  # repeats x rows x classes
    probabilities: Array
    by_views: Mapping[Pattern, Array] = field(default_factory=dict)  # Those from fewer views.


@dataclass(frozen=True)
class Tuned:
    """It holds none of the folds' matrices, so they are freed before the final fit needs room."""

    candidate: Candidate
    refits: Refits | None = None  # None if rows that lack views get no fits of their own.
    search: SearchRecord | None = None
    calibration: Calibration | None = None
    router: Router | None = None
    out_of_fold: OutOfFold | None = None
    view_importance: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    feature_importance: Mapping[str, Array] = field(default_factory=dict)


def searches(plan: Plan) -> bool:
    return tunes(plan.options) or evaluates(plan.options)


def tune(
    samples: Samples,
    plan: Plan,
    budget: int,
    refits: bool,
    explains: bool = False,
    progress: Progress = lambda fraction, stage: None,
) -> Tuned:
    """`refits` prepares for rows that lack views; `explains` adds what only a report needs."""
    options, refits = plan.options, refits and len(plan.views) > 1
    if not searches(plan):
        return Tuned(fixed_candidate(plan, samples, budget), {} if refits else None)
    search = Search(samples, plan, budget, lambda fraction: progress(fraction, "searching"))
    best = search.run()
    progress(1, "assessing")
    settings, scores = _tune_refits(samples, plan, search, best) if refits else (None, {})
    found = Tuned(best.candidate, settings, search.record(best) if tunes(options) else None)
    if not evaluates(options):
        return found
    folds = _SearchFolds(samples, plan, search, best, settings or {}, scores)
    found = replace(
        found,
        calibration=folds.calibration,
        router=folds.router,
        out_of_fold=folds.out_of_fold(by_views=explains and not options.asked),
    )
    if not explains:
        return found
    return replace(
        found,
        view_importance=folds.view_importance(search.runners_up(best)),
        feature_importance=folds.feature_importance(),
    )


def _tune_refits(
    samples: Samples, plan: Plan, search: Search, best: Trial
) -> tuple[Refits, dict[Pattern, Array]]:
    """The settings, and every refit's out-of-fold scores."""
    folds, view_of, has_view = search.folds, plan.view_numbers, samples.has(plan.views)
    light = without_light_views(view_of, np.sum([o.norms for o in best.optima], axis=0))
    # Other kernels need matrices of their own in the final fit, which many rows have no room for.
    may_change_kernels = len(folds.rows) == len(samples)

    def without_light(pair: tuple[Fold, Optimum]) -> dict[Pattern, Optimum]:
        fold, full = pair
        return {
            pattern: fold.workspace.fit_without(
                full,
                view_of == view,
                TOLERANCE,
                np.asarray(has_view[[*pattern]][:, fold.train].any(0)),
            )
            for pattern, view in light.items()
        }

    settings, scores = {}, {}
    for pattern in patterns(len(plan.views)):
        if pattern not in light:
            trial = search.on_views(best, pattern, may_change_kernels)
            settings[pattern], scores[pattern] = trial.candidate, folds.scores(trial.optima)
    found = map_threads(without_light, zip(folds.folds, best.optima, strict=True))
    return settings, scores | {p: folds.scores([optima[p] for optima in found]) for p in light}


class _SearchFolds:
    """The folds that chose the setting. They calibrate the model, and give a first look at it."""

    def __init__(
        self,
        samples: Samples,
        plan: Plan,
        search: Search,
        best: Trial,
        settings: Refits,
        refit_scores: Mapping[Pattern, Array],
    ) -> None:
        folds, self._views, self._seed = search.folds, plan.views, plan.options.params.seed
        self._samples, self._folds, self._best = samples, folds, best
        self._everything = tuple(range(len(self._views)))
        self._has_view = samples.has(self._views)[:, folds.rows]
        self._scores = {self._everything: folds.scores(best.optima), **refit_scores}
        self._shifts = {
            pattern: shifting(settings.get(pattern, best.candidate), plan.options, samples.groups)
            for pattern in self._scores
        }
        alone = np.array([s for p, s in refit_scores.items() if len(p) == 1], np.float32)
        weights, shifts = samples.weights(folds.rows), self._shifts[self._everything]
        self._record = ScoresAlone(alone, folds.labels, self._has_view, weights, shifts)
        self._answered: dict[Pattern, tuple[Array, Array]] = {}

        def calibrated(pattern: Pattern) -> Calibration:
            rows, scores = self._record.rows_like(pattern), self._scores[pattern]
            return calibrate(scores[rows], folds.labels[rows], weights[rows], self._shifts[pattern])

        self.calibration = calibrated(self._everything)
        by_pattern = {pattern: calibrated(pattern) for pattern in refit_scores}
        self.router = Router(by_pattern, self._record) if refit_scores else None

    def out_of_fold(self, by_views: bool) -> OutOfFold:
        """Each row is answered as the served model would answer it, by the views that it has."""
        scores, chances = self._answers(self._everything)
        some = self.router.calibrations if self.router and by_views else ()
        fewer = {pattern: self._answers(pattern)[1][None] for pattern in some}
        folds = self._folds
        return OutOfFold(folds.rows, folds.fold_of[None], scores[None], chances[None], fewer)

    def _answers(self, views: Pattern) -> tuple[Array, Array]:
        scores, chances = np.empty((2, *self._scores[self._everything].shape))
        for pattern, rows in by_pattern(self._has_view & np.isin(self._everything, views)[:, None]):
            if pattern not in self._answered:
                self._answered[pattern] = self._answer(pattern)
            scores[rows], chances[rows] = (part[rows] for part in self._answered[pattern])
        return scores, chances

    def _answer(self, pattern: Pattern) -> tuple[Array, Array]:
        """For every row, as if it had just these views."""
        record, shape = self._record, self._scores[self._everything].shape
        if not pattern:
            priors = np.bincount(record.labels, minlength=shape[1]) / shape[0]
            return np.tile(np.log(priors + 1e-9), (shape[0], 1)), np.tile(priors, (shape[0], 1))
        shares = {self._everything: 1.0}
        if self.router and pattern != self._everything:
            shares = dict(self.router.blend(pattern).shares)
        scores = np.sum([share * self._scores[p] for p, share in shares.items()], axis=0)
        shifts, rows = self._shifts.get(pattern, record.shifting), record.rows_like(pattern)
        return cross_calibrate(
            scores, record.labels, record.weights, shifts, self._folds.fold_of, rows
        )

    def view_importance(self, runners_up: Sequence[Trial]) -> dict[str, tuple[float, float]]:
        """With its standard error."""
        folds, views = self._folds, self._views
        if len(views) == 1:
            parts, rivals = self._scores[self._everything][None], []
        else:
            parts, *rivals = (folds.view_scores(t.optima, views) for t in (self._best, *runners_up))
        parts = parts + self.calibration.offsets / len(views)
        rivals = [scores + self.calibration.offsets / len(views) for scores in rivals]
        rng = np.random.default_rng(self._seed)
        found = view_importance(parts, rivals, folds.labels, folds.fold_of, rng)
        return dict(zip(views, zip(*found, strict=True), strict=True))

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
            widest = max(len(family.scaler.features) for family in expansion.families)
            for block in spans(len(rows), _EXPLAINED_ENTRIES // widest):
                some = rows[block]
                for family, effects in feature_effects(
                    expansion,
                    rows_of(samples.features, some),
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

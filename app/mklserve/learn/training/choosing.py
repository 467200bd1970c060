"""One whole search: the setting for all the views, and that of each refit on fewer."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Shifting
from mklserve.learn.held_out import HeldOut
from mklserve.learn.parallel import map_threads
from mklserve.learn.routing import Router
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import TOLERANCE, CrossValidation, Fold
from mklserve.learn.selection.plan import Plan
from mklserve.learn.selection.policy import affordable_sets, choose_policy
from mklserve.learn.selection.refits import Pattern, Refits, patterns, without_light_views
from mklserve.learn.selection.search import Search, Trial, most_tuning_rows, shifting, tuning_rows
from mklserve.learn.solvers.workspace import Optimum
from mklserve.learn.splits import Splits
from mklserve.learn.training.calibrating import RawScores


@dataclass(frozen=True)
class Choice:
    search: Search
    best: Trial
    refits: Refits | None  # None if rows that lack views get no fits of their own.
    scores: RawScores
    shifts: Mapping[Pattern, Shifting]

    def router(self, trained: Array) -> Router:
        return self.scores.router(self.shifts, trained)

    def search_predictions(self, judges_views: bool) -> HeldOut:
        """Predictions of the folds that chose the setting, which are optimistic."""
        folds = self.search.folds
        answers = self.scores.cross_calibrated(self.shifts, folds.fold_of, judges_views)
        return HeldOut.gather("cross-validation", folds.samples, [(folds.splits, answers)])


def search_splits(samples: Samples, plan: Plan, budget: int) -> Splits:
    rng, n_folds = np.random.default_rng(plan.options.params.seed), plan.options.folds
    rows = tuning_rows(samples, most_tuning_rows(samples, plan, budget), n_folds, rng)
    return Splits.draw(samples, rows, n_folds, rng)


def choose(
    folds: CrossValidation,
    budget: int,
    with_refits: bool,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Choice:
    samples, plan = folds.samples, folds.plan
    labels, groups = samples.labels[folds.trained], samples.groups_of(folds.trained)
    policy = choose_policy(
        plan, affordable_sets(plan, samples, budget), labels, plan.is_small_study
    )
    deadline = time.monotonic() + (plan.options.time_budget or math.inf)
    search = Search(folds, policy, deadline, progress)
    best = search.run()
    with_refits = (with_refits or bool(samples.absent)) and len(plan.views) > 1
    refits, by_fit = _tune_refits(search, best) if with_refits else ({}, {})
    by_fit = {plan.all_views: folds.scores(best.optima), **by_fit}
    shifts = {p: shifting(refits.get(p, best.candidate), plan.options, groups) for p in by_fit}
    scores = RawScores(samples, plan.views, folds.rows, by_fit)
    return Choice(search, best, refits if with_refits else None, scores, shifts)


def _tune_refits(search: Search, best: Trial) -> tuple[Refits, dict[Pattern, Array]]:
    """The candidates of the refits that are tuned, and every refit's out-of-fold scores."""
    folds, plan = search.folds, search.folds.plan
    view_of, has_view = plan.view_numbers, folds.samples.has(plan.views)
    light = without_light_views(view_of, np.sum([o.norms for o in best.optima], axis=0))
    # Other kernels need matrices of their own in the final fit, which many rows have no room for.
    may_change_kernels = len(folds.splits.rows) == len(folds.samples)

    def without_light(pair: tuple[Fold, Optimum]) -> dict[Pattern, Optimum]:
        fold, full = pair
        refitted = {}
        for pattern, view in light.items():
            counted = np.asarray(has_view[[*pattern]][:, fold.train].any(axis=0))
            refitted[pattern] = fold.workspace.fit_without(
                full, view_of == view, TOLERANCE, counted
            )
        return refitted

    candidates, scores = {}, {}
    for pattern in patterns(len(plan.views)):
        if pattern not in light:
            trial = search.on_views(best, pattern, may_change_kernels)
            candidates[pattern], scores[pattern] = trial.candidate, folds.scores(trial.optima)
    by_fold = map_threads(without_light, zip(folds.folds, best.optima, strict=True))
    return candidates, scores | {p: folds.scores([optima[p] for optima in by_fold]) for p in light}

"""What the chosen setting owes to each view and each feature, on the search's out-of-fold rows."""

from collections.abc import Mapping

import numpy as np

from mklserve.learn.arrays import Array, among
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.evidence.effects import contrasts, feature_effects
from mklserve.learn.evidence.familiarity import typical_row
from mklserve.learn.evidence.importance import view_importance
from mklserve.learn.kernels.screening import rows_of
from mklserve.learn.parallel import map_threads, spans
from mklserve.learn.training.choosing import Choice

_EXPLAINED_ROWS = 500
_EXPLAINED_ENTRIES = 2_000_000  # Rows times features, at once.


def importance_of_views(choice: Choice, offsets: Array) -> dict[str, tuple[float, float]]:
    """Each view's importance, with its standard error."""
    folds, plan = choice.search.folds, choice.search.folds.plan
    if len(plan.views) == 1:
        by_trial = [choice.scores.by_fit[plan.all_views][None]]
    else:
        of_views = [plan.view_numbers == view for view in plan.all_views]
        trials = choice.best, *choice.search.runners_up(choice.best)
        by_trial = [folds.part_scores(trial.optima, of_views) for trial in trials]
    parts, *rivals = (scores + offsets / len(plan.views) for scores in by_trial)
    labels, rng = folds.samples.labels[folds.rows], np.random.default_rng(plan.options.params.seed)
    importances, errors = view_importance(parts, rivals, labels, folds.fold_of, rng)
    return dict(zip(plan.views, zip(importances, errors, strict=True), strict=True))


def importance_of_features(choice: Choice, calibration: Calibration) -> Mapping[str, Array]:
    """For each view, each feature's mean effect on the log odds of the true class, on a sample of
    out-of-fold rows. A feature that only helps to memorise gets about zero."""
    folds = choice.search.folds
    samples, views = folds.samples, folds.plan.views
    width, count = len(samples.indicators), -(-_EXPLAINED_ROWS // len(folds.folds))

    def in_fold(number: int) -> tuple[Array, int]:
        fold, optimum = folds.folds[number], choice.best.optima[number]
        tested = np.flatnonzero(folds.tested_in(number))[:count]
        expansion, rows = fold.workspace.expansion(optimum), fold.held_out[tested]
        typical = typical_row(samples.features[fold.train[:count]][:, :width])
        contrast = contrasts(optimum.held_out_scores[tested], samples.labels[rows])
        totals = np.zeros((len(views), width))
        widest = max(len(family.scaler.features) for family in expansion.families)
        for block in spans(len(rows), _EXPLAINED_ENTRIES // widest):
            features, absent = (
                rows_of(samples.features, rows[block]),
                among(samples.absent, rows[block]),
            )
            for family, effects in feature_effects(
                expansion, features, typical, contrast[block], absent
            ):
                totals[views.index(family.view), family.scaler.features] += effects.sum(axis=0)
        return totals, len(rows)

    totals, counts = zip(*map_threads(in_fold, range(len(folds.folds))), strict=True)
    means = np.sum(totals, axis=0) * calibration.sharpness.mean() / sum(counts)
    return dict(zip(views, means, strict=True))

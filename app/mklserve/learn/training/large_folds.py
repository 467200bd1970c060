"""Tests of the final fit's own method, where the search's small exact fits are too unlike it."""

from dataclasses import replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.held_out import DesignKind, HeldOut
from mklserve.learn.samples import Samples
from mklserve.learn.selection.search import shifting
from mklserve.learn.solvers.solve import Fit
from mklserve.learn.splits import Splits
from mklserve.learn.training.calibrating import RawScores
from mklserve.learn.training.final_fit import NO_ROWS, FinalFit
from mklserve.options import LearningOptions

# Each of these folds costs a whole fit, so large data gets few and small ones.
_ENOUGH_ROWS, _LARGEST_FOLD = 1500, 3000
_FEWEST_ROWS = 30


def large_splits(samples: Samples, options: LearningOptions) -> Splits | None:
    """They test only rows that have every view. None if those are too few."""
    complete = np.asarray(samples.has(["", *samples.absent]).all(axis=0))
    if np.count_nonzero(complete) < _FEWEST_ROWS:
        return None
    rng = np.random.default_rng([options.params.seed, 1])
    n_folds = max(options.folds, len(samples) // _LARGEST_FOLD)
    splits = replace(Splits.draw(samples, np.arange(len(samples)), n_folds, rng), may_test=complete)
    sizes = np.bincount(splits.fold_of[splits.tested])[splits.folds[::-1]]
    count = 1 + int(np.searchsorted(np.cumsum(sizes), _ENOUGH_ROWS))
    # Few large groups differ too much for one of them to stand for all.
    if samples.groups is not None and len(np.unique(samples.groups)) < 10 * n_folds:
        count = max(count, options.folds)
    return splits.only(splits.folds[-count:])  # Of periods, the latest.


def rows_to_hold_out(splits: Splits | None) -> Array:
    """For a fit that can score one fold on its way. Groups would crowd into few of its regions."""
    if splits is None or splits.groups is not None or splits.is_forward or len(splits.folds) > 1:
        return NO_ROWS
    return np.asarray(splits.rows[splits.tested])


def tested_in(
    splits: Splits, samples: Samples, final: FinalFit, fit: Fit
) -> tuple[HeldOut, Calibration | None]:
    """The answers of the final fit's method with each fold left out, and their calibration."""
    plan, rows, fold_of = final.plan, splits.rows[splits.tested], splits.fold_of[splits.tested]
    scores = fit.held_scores
    if scores is None or len(scores) != len(rows) or not len(rows_to_hold_out(splits)):
        scores = np.empty((len(rows), samples.n_classes))
        for fold in splits.folds:
            scorer = final.repeat(fit, samples.take(splits.rows[splits.trains(fold)]))
            scores[fold_of == fold] = scorer.scores(samples.features[rows[fold_of == fold]])
    raw = RawScores(samples, plan.views, rows, {plan.all_views: scores})
    shifts = {plan.all_views: shifting(final.candidate, plan.options, samples.groups)}
    tests_all = np.all(splits.tested | (splits.fold_of < 0))
    kind: DesignKind = "cross-validation" if tests_all else "split"
    answers = raw.cross_calibrated(shifts, fold_of, judges_views=False)
    return HeldOut.gather(kind, samples, [(splits, answers)]), raw.router(shifts, rows).calibration

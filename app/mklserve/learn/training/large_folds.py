"""Tests of the final fit's own method, where the search's small exact fits are too unlike it."""

from collections.abc import Callable

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evidence.calibration import Calibration, Shifting, calibrate, cross_calibrate
from mklserve.learn.gram.patchwork import Scorer
from mklserve.learn.samples import Samples
from mklserve.learn.splits import assign_folds
from mklserve.learn.training.tuning import OutOfFold
from mklserve.options import LearningOptions

# Each of these folds costs a whole fit, so large data gets few and small ones.
_ENOUGH_ROWS, _LARGEST_FOLD = 1500, 3000
_FEWEST_ROWS, _CALIBRATION_FOLDS = 30, 5


def in_folds(
    samples: Samples,
    options: LearningOptions,
    shifting: Shifting,
    solve: Callable[[Samples], Scorer],
) -> tuple[OutOfFold, Calibration] | None:
    """The final fit, with a fold held out. It answers the rows that have every view, and is None
    if those are too few."""
    complete = _complete(samples)
    if np.count_nonzero(complete) < _FEWEST_ROWS:
        return None
    rng = np.random.default_rng([options.params.seed, 1])
    n_folds = max(options.folds, len(samples) // _LARGEST_FOLD)
    fold_of = assign_folds(samples.labels, samples.groups, n_folds, rng)
    tested, scores = np.zeros(0, dtype=np.int64), np.zeros((0, samples.n_classes))
    # Few large groups differ too much for one of them to stand for all.
    few_groups = samples.groups is not None and len(np.unique(samples.groups)) < 10 * n_folds
    for fold in np.unique(fold_of[complete]):
        held = np.flatnonzero((fold_of == fold) & complete)
        expansion = solve(samples.take(np.flatnonzero(fold_of != fold)))
        tested = np.concatenate([tested, held])
        scores = np.vstack([scores, expansion.scores(samples.features[held])])
        if len(tested) >= _ENOUGH_ROWS and (not few_groups or fold + 1 >= options.folds):
            break
    return calibrated(samples, tested, fold_of[tested], scores, shifting)


def rows_to_hold_out(samples: Samples, seed: int) -> Array:
    """For a fit that can score some rows on its way. None with groups, which would crowd into few
    of its regions."""
    complete = np.flatnonzero(_complete(samples) & (samples.groups is None))
    count = min(_LARGEST_FOLD, len(complete) // 10)
    chosen = np.random.default_rng([seed, 1]).choice(complete, count, replace=False)
    return np.asarray(chosen if count >= _FEWEST_ROWS else chosen[:0])


def _complete(samples: Samples) -> Array:
    return np.asarray(samples.has(["", *samples.absent]).all(axis=0))


def calibrated(
    samples: Samples, tested: Array, fold_of: Array, scores: Array, shifting: Shifting
) -> tuple[OutOfFold, Calibration]:
    given = (scores, samples.labels[tested], samples.weights(tested), shifting)
    parts = np.arange(len(tested)) % _CALIBRATION_FOLDS
    shifted, chances = cross_calibrate(*given, parts, np.ones(len(tested), dtype=bool))
    return OutOfFold(tested, fold_of[None], shifted[None], chances[None]), calibrate(*given)

"""What the chosen setting owes to each view and each feature, on the search's out-of-fold rows."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from mklserve.learn.arrays import Array, among, dense
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.evidence.effects import contrasts, feature_effects
from mklserve.learn.evidence.familiarity import typical_row
from mklserve.learn.evidence.importance import view_importance
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.kernels.screening import rows_of
from mklserve.learn.parallel import map_threads, spans
from mklserve.learn.samples import Samples
from mklserve.learn.selection.search import Trial
from mklserve.learn.training.choosing import Choice

_EXPLAINED_ROWS, _EXPLAINED_SIGNALS = 500, 80
_EXPLAINED_ENTRIES = 2_000_000  # Rows times features, at once.
_MEASURED_COLUMNS, _WIDEST_MEASURED = 6, 500  # Among more features, no step in one is large.
_SURE = 3  # Log odds.


def importance_of_views(choice: Choice, offsets: Array) -> dict[str, tuple[float, float]]:
    """Each view's importance, with its standard error."""
    plan, rivals = choice.search.folds.plan, choice.search.runners_up(choice.best)
    parts = [plan.view_numbers == view for view in plan.all_views]
    return dict(zip(plan.views, _importance(choice, parts, rivals, offsets), strict=True))


def importance_of_kernels(choice: Choice, offsets: Array) -> list[tuple[float, float]]:
    """The same for each kernel of the chosen set."""
    plan = choice.search.folds.plan
    members = plan.kernel_sets[choice.best.candidate.kernel_set]
    return _importance(choice, [np.arange(len(plan.kernels)) == m for m in members], [], offsets)


def _importance(
    choice: Choice, parts: Sequence[Array], rivals: Sequence[Trial], offsets: Array
) -> list[tuple[float, float]]:
    """Of each part, which marks some of the plan's kernels."""
    folds, trials = choice.search.folds, [choice.best, *rivals] if len(parts) > 1 else [choice.best]
    own, *others = (folds.part_scores(t.optima, parts) + offsets / len(parts) for t in trials)
    labels, seed = folds.samples.labels[folds.rows], folds.plan.options.params.seed
    values, errors = view_importance(
        own, others, labels, folds.fold_of, np.random.default_rng(seed)
    )
    return list(zip(values.tolist(), errors.tolist(), strict=True))


def importance_of_features(choice: Choice, calibration: Calibration) -> Mapping[str, Array]:
    """For each view, each feature's mean effect on the log odds of the true class, on a sample of
    out-of-fold rows. A feature that only helps to memorise gets about zero."""
    folds = choice.search.folds
    samples, views = folds.samples, folds.plan.views
    sharpness = calibration.sharpness.mean()
    has_signal = any(k.reads for k in folds.plan.kernels_of(choice.best.candidate.kernel_set))
    explained = _EXPLAINED_SIGNALS if has_signal else _EXPLAINED_ROWS
    width, count = len(samples.indicators), -(-explained // len(folds.folds))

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
        is_plain = samples.owners is not None and samples.origins is None and not has_signal
        if width <= _WIDEST_MEASURED and is_plain:
            _measure_largest(totals, expansion, samples, rows, typical, contrast, _SURE / sharpness)
        return totals, len(rows)

    totals, counts = zip(*map_threads(in_fold, range(len(folds.folds))), strict=True)
    means = np.sum(totals, axis=0) * sharpness / sum(counts)
    return dict(zip(views, means, strict=True))


def _measure_largest(
    totals: Array,
    expansion: Expansion,
    samples: Samples,
    rows: Array,
    typical: Array,
    contrast: Array,
    sure: float,
) -> None:
    """The estimate takes the kernel as linear over a column's change. That fails for the most
    important columns, where even the sign can be wrong, so their effects are measured exactly, in
    place. Margins are capped at `sure`, so that gains on confident rows do not hide losses on
    others."""
    owners, features = samples.owners, dense(samples.features[rows])
    absent = among(samples.absent, rows)
    assert owners is not None

    def margins(values: Array) -> Array:
        given = sparse.csr_array(values) if sparse.issparse(samples.features) else values
        scores = expansion.kernel_values(given, absent) @ expansion.coefficients
        return np.asarray(np.sum(scores * contrast, axis=1))

    sizes, whole = np.bincount(owners, np.abs(totals).sum(axis=0)), margins(features)
    for column in np.argsort(-sizes)[: min(_MEASURED_COLUMNS, np.count_nonzero(sizes))]:
        own = owners == column
        without = np.minimum(margins(np.where(own, typical, features)), np.maximum(whole, sure))
        totals[:, own] = np.sum(whole - without) * np.abs(totals[:, own]) / sizes[column]

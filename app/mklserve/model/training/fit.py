"""The only way to train: for workers, estimators, the command line and benchmarks."""

import platform

import numba
import numpy as np
import scipy

from mklserve import __version__
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.evidence.replicates import MANY_TWINS, twinned_share
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.selection.plan import evaluates, tunes
from mklserve.learn.training.train import Trained, train
from mklserve.learn.training.tuning import OutOfFold, Progress
from mklserve.model.evaluating.evaluation import Tested, evaluate
from mklserve.model.evaluating.overlap import Known
from mklserve.model.state import (
    ColumnEffects,
    Evidence,
    ModelState,
    Provenance,
    Summary,
    TestedRows,
)
from mklserve.model.training import results
from mklserve.model.training.prepare import Prepared
from mklserve.notices import Notice, notice
from mklserve.schemas import Evaluation, KernelWeights, ViewWeight

# In cross-validation each row also trains the model that answers the others, so their errors go
# together. On labels of pure chance the accuracy varies this much more than on independent rows.
_FOLD_OVERLAP = 1.5


def _no_progress(fraction: float, stage: str) -> None:
    pass


def fit_prepared(
    prepared: Prepared, budget: int, progress: Progress = _no_progress, model_id: str = ""
) -> ModelState:
    """A worker runs this after the API has run `prepare`."""
    options, samples = prepared.options, prepared.samples
    trained = train(samples, prepared.plan, budget, progress)
    findings, candidate = trained.findings, trained.fit.candidate
    folds, holdout = findings.out_of_fold, prepared.holdout
    overlaps = _overlaps(prepared)
    evidence = Evidence(
        results.theory(trained.fit, candidate.zeta),
        results.tuning(findings.search, options.scoring) if findings.search else None,
        _cross_validation(prepared, folds) if folds else None,
        holdout.evaluate(trained.classifier, prepared.classes, bool(overlaps)) if holdout else None,
        trained.notes,
        _column_effects(prepared, trained) if folds else None,
        _tested_rows(prepared, folds) if folds else None,
    )
    params = {
        **options.params.model_dump(),
        **{
            name: getattr(candidate, name)
            for name in ("kernel_set", "alpha", "beta", "zeta", "p", "balanced")
        },
        "solver": trained.fit.solvers[-1],
    }
    warnings = [
        *prepared.warnings,
        *trained.warnings,
        *overlaps,
        *_replicates(prepared),
        *baseline_warnings(evidence),
        *_weighted(prepared),
    ]
    kernels = results.kernel_weights(trained.fit, candidate.zeta)
    views = [
        ViewWeight(
            name=name,
            weight=sum(kernel.weight for kernel in kernels if kernel.view == name),
            **findings.views.get(name, {}),
        )
        for name in prepared.plan.views
    ]
    weights = KernelWeights(
        model_id=model_id,
        algorithm=candidate.algorithm,
        p=candidate.p,
        kernels=kernels,
        views=views,
    )
    features = _distance_features(prepared)
    familiarity, ids = None, []
    if len(features):
        familiarity, rows = Familiarity.of(samples, features, options.params.seed)
        ids = [prepared.ids[row] for row in rows.tolist()] if len(prepared.ids) else []

    fitted = results.fit_summary(trained.fit, options.params.tol, trained.seconds)
    summary = Summary(params, fitted, len(samples), warnings)
    return ModelState(
        prepared.classes,
        prepared.schema,
        trained.classifier,
        familiarity,
        weights,
        evidence,
        summary,
        Provenance(_versions(), ids, list(prepared.group_names), _trained_groups(prepared)),
    )


def _versions() -> dict[str, str]:
    libraries = {"NumPy": np, "SciPy": scipy, "Numba": numba}
    return {
        "mklserve": __version__,
        "Python": platform.python_version(),
        **{name: library.__version__ for name, library in libraries.items()},
    }


def _cross_validation(prepared: Prepared, folds: OutOfFold) -> Evaluation:
    samples, options = prepared.samples, prepared.options
    tested = Tested(
        folds.scores, folds.probabilities, samples.labels[folds.rows], samples.groups_of(folds.rows)
    )
    seen_by_tuning = tunes(options) and not options.nested
    overlap = _FOLD_OVERLAP if options.nested else 1
    return evaluate(tested, prepared.classes, prepared.group_names, seen_by_tuning, overlap)


def _tested_rows(prepared: Prepared, folds: OutOfFold) -> TestedRows:
    order = np.argsort(folds.rows)
    rows, groups = folds.rows[order], prepared.samples.groups_of(folds.rows[order])
    return TestedRows(
        [prepared.ids[row] for row in rows.tolist()],
        None if groups is None else [prepared.group_names[group] for group in groups],
        folds.fold_of[order],
        prepared.samples.labels[rows],
        folds.probabilities[order],
    )


def _column_effects(prepared: Prepared, trained: Trained) -> ColumnEffects:
    schema, views = prepared.schema, trained.classifier.views
    columns = [np.unique(schema.owners[prepared.plan.features_of(view)]) for view in views]
    totals = (np.bincount(schema.owners, trained.findings.feature_importance[v]) for v in views)
    return ColumnEffects(
        np.concatenate(columns),
        np.repeat(np.arange(len(views)), [*map(len, columns)]),
        np.concatenate([total[some] for total, some in zip(totals, columns, strict=True)]),
    )


def _distance_features(prepared: Prepared) -> np.ndarray:
    """Counts of words or k-mers are so many that they would drown the other columns."""
    measured = prepared.plan.layout.measurements
    return np.flatnonzero(measured | ~measured.any())


def _trained_groups(prepared: Prepared) -> list[str]:
    groups = prepared.samples.groups
    return [] if groups is None else [prepared.group_names[g] for g in np.unique(groups)]


def _overlaps(prepared: Prepared) -> list[Notice]:
    holdout, features = prepared.holdout, prepared.samples.features
    if holdout is None:
        return []
    known = Known(prepared.schema, _trained_groups(prepared), features, features.shape[0])
    return known.overlaps(holdout)


def _replicates(prepared: Prepared) -> list[Notice]:
    samples, features = prepared.samples, np.flatnonzero(prepared.plan.layout.measurements)
    is_measured = evaluates(prepared.options) or prepared.holdout
    already_said = any(warning.code == "ids_repeat" for warning in prepared.warnings)
    if samples.groups is not None or not is_measured or already_said or not len(features):
        return []
    with single_threaded_blas():
        share = twinned_share(samples, features, np.random.default_rng(0))
    return [notice("replicates", share=share)] if share >= MANY_TWINS else []


def _weighted(prepared: Prepared) -> list[Notice]:
    weights = prepared.samples.class_weights
    if np.ptp(weights) == 0 or not evaluates(prepared.options):
        return []
    by_class = [f"{label}: {w:.3g}" for label, w in zip(prepared.classes, weights, strict=True)]
    return [notice("classes_weighted", weights=by_class)]


def baseline_warnings(evidence: Evidence) -> list[Notice]:
    """Judged on the evaluation with the more rows, since a small holdout proves nothing."""
    tested = {"cross-validated": evidence.cross_validation, "holdout": evidence.holdout}
    measured = [(name, found) for name, found in tested.items() if found and found.baseline]
    failed = [(name, f) for name, f in measured if f.interval[0] <= (f.baseline or 0)]
    largest = max((found.rows for _, found in measured), default=0)
    return [
        notice(
            "not_above_baseline",
            test=name,
            accuracy=found.accuracy,
            low=found.interval[0],
            high=found.interval[1],
            baseline=found.baseline,
        )
        for name, found in failed
        if found.rows == largest or found.accuracy <= (found.baseline or 0)
    ][:1]

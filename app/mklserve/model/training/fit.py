"""The only way to train: for workers, estimators, the command line and benchmarks."""

import hashlib
import platform
import time
from dataclasses import asdict, replace
from typing import Any

import numba
import numpy as np
import scipy
from scipy import sparse

from mklserve import __version__
from mklserve.data.columns.schema import Schema, ViewParts
from mklserve.learn.evaluation import questions
from mklserve.learn.evaluation.covariates import Covariates
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.panels import fewest_as_good
from mklserve.learn.evaluation.questions import Nested
from mklserve.learn.evaluation.views import view_figures
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.evidence.replicates import MANY_TWINS, twinned_share
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import PANEL, Plan, evaluates, make_plan, tunes
from mklserve.learn.spread import HERE, Spread
from mklserve.learn.training.train import Trained, train, within
from mklserve.learn.training.tuning import OutOfFold, Progress
from mklserve.model.evaluating.evaluation import Tested, evaluate
from mklserve.model.evaluating.overlap import Known
from mklserve.model.predicting.reading import in_panel
from mklserve.model.state import (
    ColumnEffects,
    Evidence,
    ModelState,
    Provenance,
    Summary,
    TestedRows,
)
from mklserve.model.training import results
from mklserve.model.training.answers import (
    baseline_warnings,
    confounding_warnings,
    has_signal,
    study_answers,
)
from mklserve.model.training.prepare import Prepared, layout_of
from mklserve.notices import Notice, notice
from mklserve.options import LearningOptions, Params
from mklserve.schemas import (
    Design,
    Evaluation,
    KernelWeight,
    KernelWeights,
    StudyAnswers,
    ViewWeight,
)


def _no_progress(fraction: float, stage: str) -> None:
    pass


def fit_prepared(
    prepared: Prepared,
    budget: int,
    progress: Progress = _no_progress,
    model_id: str = "",
    spread: Spread = HERE,
) -> ModelState:
    """A worker runs this after the API has run `prepare`."""
    options, samples, start = prepared.options, prepared.samples, time.perf_counter()
    count = questions.training_count(options, samples)
    plan, nested, size = questions.sharing_time(prepared.plan, count), None, None
    if options.asked:
        outer = within(progress, 0, 1 - 1 / count)
        covariates = _covariates(prepared, plan)
        nested = questions.ask(
            samples, plan, budget, covariates, spread, lambda done: outer(done, "nested evaluation")
        )
        size = fewest_as_good(nested.panels, samples.labels) if nested.panels else None
    trained = train(
        samples, plan.with_panel(size), budget, within(progress, 1 - 1 / count, 0.99), spread
    )
    tuned, candidate, holdout = trained.tuned, trained.fit.candidate, prepared.holdout
    folds = nested.out_of_fold if nested else trained.tested or tuned.out_of_fold
    schema = _with_panel(prepared.schema, trained) if size else prepared.schema
    overlaps = _overlaps(prepared)
    cross_validation = _cross_validation(prepared, folds, bool(trained.tested)) if folds else None
    on_holdout, held_out = (
        holdout.evaluate(
            trained.classifier, prepared.classes, bool(overlaps), prepared.is_holdout_drawn
        )
        if holdout
        else (None, None)
    )
    evidence = Evidence(
        results.theory(trained.fit, candidate.zeta),
        results.tuning(tuned.search, options.scoring) if tuned.search else None,
        cross_validation,
        on_holdout,
        trained.notes,
        _column_effects(prepared, trained, schema, nested, size) if folds else None,
        _tested_rows(prepared, folds) if folds else None,
        held_out,
        study_answers(prepared, nested, size) if nested else StudyAnswers(),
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
    if nested and cross_validation and prepared.covariates:
        warnings += confounding_warnings(nested, cross_validation, prepared.covariates.schema.names)
    kernels = results.kernel_weights(trained.fit, candidate.zeta)
    verdicts = has_signal(cross_validation) if nested and cross_validation else None
    views = _views(
        prepared, trained, kernels, nested.out_of_fold if nested else tuned.out_of_fold, verdicts
    )
    weights = KernelWeights(
        model_id=model_id,
        algorithm=candidate.algorithm,
        p=candidate.p,
        kernels=kernels,
        views=views,
    )
    features = _distance_features(prepared, schema)
    if any(kernel.screened for kernel in prepared.plan.kernels):
        features = np.intersect1d(features, trained.classifier.features_read)
    familiarity, ids = None, []
    if len(features):
        familiarity, rows = Familiarity.of(samples, features, options.params.seed)
        familiarity = replace(familiarity, reference=in_panel(schema, familiarity.reference))
        ids = [prepared.ids[row] for row in rows.tolist()] if len(prepared.ids) else []

    seconds = time.perf_counter() - start + spread.seconds_before
    fitted = results.fit_summary(trained.fit, options.params.tol, seconds)
    summary = Summary(params, fitted, len(samples), warnings)
    return ModelState(
        prepared.classes,
        schema,
        trained.classifier,
        familiarity,
        weights,
        evidence,
        summary,
        Provenance(
            _versions(),
            ids,
            list(prepared.group_names),
            _trained_groups(prepared),
            {view: int(rows.sum()) for view, rows in samples.absent.items()},
            _checksum(samples),
        ),
    )


def _checksum(samples: Samples) -> str:
    features, digest = samples.features, hashlib.sha256()
    parts = (
        [features.data, features.indices, features.indptr]
        if sparse.issparse(features)
        else [features]
    )
    for part in (*parts, samples.labels, samples.groups, samples.row_weights):
        digest.update(b"" if part is None else np.ascontiguousarray(part).data)
    return digest.hexdigest()[:16]


def _versions() -> dict[str, str]:
    libraries = {"NumPy": np, "SciPy": scipy, "Numba": numba}
    return {
        "mklserve": __version__,
        "Python": platform.python_version(),
        **{name: library.__version__ for name, library in libraries.items()},
    }


def _covariates(prepared: Prepared, plan: Plan) -> Covariates | None:
    """They get the default kernels, whatever the views have."""
    if (given := prepared.covariates) is None:
        return None
    shared = {name: getattr(plan.options, name) for name in ("folds", "scoring", "time_budget")}
    options = LearningOptions(params=Params(seed=plan.options.params.seed), **shared)
    layout = layout_of(given.schema, sparse.issparse(given.features))
    return Covariates(given.features, make_plan(options, layout), given.strata)


def _with_panel(schema: Schema, trained: Trained) -> Schema:
    columns = np.unique(schema.owners[trained.classifier.features_read]).tolist()
    return replace(
        schema,
        panel=columns,
        views={PANEL: ViewParts(columns)},
        measured=[block for block in schema.measured if {*block.columns} & {*columns}],
    )


def _views(
    prepared: Prepared,
    trained: Trained,
    kernels: list[KernelWeight],
    folds: OutOfFold | None,
    has_signal: bool | None,
) -> list[ViewWeight]:
    samples, views = prepared.samples, []
    for number, name in enumerate(prepared.plan.views):
        found: dict[str, Any] = {}
        if folds:
            has_view = samples.has(prepared.plan.views)[:, folds.rows]
            dependence = Dependence(samples.groups_of(folds.rows), in_folds=True)
            given = (folds, samples.labels[folds.rows], has_view, dependence, number, has_signal)
            found = asdict(figures) if (figures := view_figures(*given)) else {}
            found["importance"], found["importance_error"] = trained.tuned.view_importance[name]
        weight = sum(kernel.weight for kernel in kernels if kernel.view == name)
        views.append(ViewWeight(name=name, weight=weight, **found))
    return views


def _cross_validation(prepared: Prepared, folds: OutOfFold, is_split: bool) -> Evaluation:
    samples, options = prepared.samples, prepared.options
    tested = Tested(
        folds.scores, folds.probabilities, samples.labels[folds.rows], samples.groups_of(folds.rows)
    )
    design = Design(
        kind="nested" if options.asked else "split" if is_split else "cross-validation",
        folds=len(np.unique(folds.fold_of[0])),
        repeats=len(folds.fold_of),
        stratified=not is_split or bool(folds.fold_of.any()),
        grouped=samples.groups is not None,
    )
    seen_by_tuning = tunes(options) and not options.asked
    return evaluate(tested, prepared.classes, prepared.group_names, seen_by_tuning, design)


def _tested_rows(prepared: Prepared, folds: OutOfFold) -> TestedRows:
    order = np.argsort(folds.rows)
    rows, groups = folds.rows[order], prepared.samples.groups_of(folds.rows[order])
    return TestedRows(
        [prepared.ids[row] for row in rows.tolist()],
        None if groups is None else [prepared.group_names[group] for group in groups],
        folds.fold_of[:, order],
        prepared.samples.labels[rows],
        folds.probabilities[:, order],
    )


def _column_effects(
    prepared: Prepared, trained: Trained, schema: Schema, nested: Nested | None, panel: int | None
) -> ColumnEffects:
    views, stability = trained.classifier.views, None
    columns = [np.unique(schema.owners[prepared.plan.features_of(view)]) for view in views]
    if nested and panel:
        columns = [np.array(schema.panel)]
        picks = [np.isin(columns[0], schema.owners[fold[panel]]) for fold in nested.picked]
        stability = np.mean(picks, axis=0)
    totals = (np.bincount(schema.owners, trained.tuned.feature_importance[v]) for v in views)
    return ColumnEffects(
        np.concatenate(columns),
        np.repeat(np.arange(len(views)), [*map(len, columns)]),
        np.concatenate([total[some] for total, some in zip(totals, columns, strict=True)]),
        stability,
    )


def _distance_features(prepared: Prepared, schema: Schema) -> np.ndarray:
    """Counts of words or k-mers are so many that they would drown the other columns."""
    measured = prepared.plan.layout.tabular
    return np.flatnonzero((measured | ~measured.any()) & np.isin(schema.owners, schema.read))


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
    samples, features = prepared.samples, np.flatnonzero(prepared.plan.layout.tabular)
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

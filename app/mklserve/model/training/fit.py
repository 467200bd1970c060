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
from mklserve.learn.classifier import Classifier
from mklserve.learn.evaluation import panels, questions
from mklserve.learn.evaluation.covariates import Covariates
from mklserve.learn.evaluation.one_column import best_column_alone
from mklserve.learn.evaluation.questions import Asked
from mklserve.learn.evaluation.views import view_figures
from mklserve.learn.evidence.familiarity import Familiarity
from mklserve.learn.evidence.sketches import sketch
from mklserve.learn.held_out import HeldOut
from mklserve.learn.known import KnownValues
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import PANEL, Plan, evaluates, make_plan, tunes
from mklserve.learn.spread import HERE, Spread
from mklserve.learn.training.doubtful import Doubts
from mklserve.learn.training.nesting import is_optimistic_if_tuned, nests, shares_matrices
from mklserve.learn.training.train import Trained, train
from mklserve.learn.training.tuning import Progress, Testing, Tuned, within
from mklserve.model.evaluating.evaluation import evaluate_both
from mklserve.model.evaluating.overlap import Known
from mklserve.model.predicting.reading import in_panel
from mklserve.model.state import (
    Assessment,
    ColumnEffects,
    Evidence,
    ModelState,
    Provenance,
    Summary,
    doubtful_read,
)
from mklserve.model.training import results
from mklserve.model.training.answers import (
    baseline_warnings,
    confounding_warnings,
    has_signal,
    never_predicted,
    study_answers,
)
from mklserve.model.training.features import layout_of
from mklserve.model.training.prepare import Prepared
from mklserve.model.training.signals import signal_profiles
from mklserve.notices import Notice, notice
from mklserve.options import LearningOptions, Params
from mklserve.schemas import (
    Evaluation,
    KernelWeight,
    KernelWeights,
    OneColumn,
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
    trained, asked, panel = _learn(prepared, budget, progress, spread)
    tuned, candidate = trained.tuned, trained.fit.candidate
    held_out = asked.held_out if asked else trained.held_out
    schema = _with_panel(prepared.schema, trained) if panel else prepared.schema
    overlaps, holdout = _overlaps(prepared), prepared.holdout
    evidence = Evidence(
        results.theory(trained.fit, candidate.zeta),
        results.tuning(tuned.search, options.scoring) if tuned.search else None,
        _assessment(prepared, held_out, trained) if held_out else None,
        holdout.assess(
            trained.classifier,
            bool(overlaps),
            prepared.is_holdout_drawn,
            samples.tie,
            prepared.costs,
        )
        if holdout
        else None,
        trained.notes,
        _column_effects(prepared, trained, schema, held_out, panel) if held_out else None,
        study_answers(prepared, asked, panel) if asked else StudyAnswers(),
        _assessment(prepared, trained.seen_before, trained) if trained.seen_before else None,
        _one_column(prepared, held_out) if held_out else None,
    )
    profiles = signal_profiles(schema, samples, prepared.classes, evidence.column_effects)
    evidence = replace(evidence, signals=[*profiles])
    in_folds, on_holdout = evaluate_both(evidence, prepared.classes)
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
        *_doubts(schema, trained.classifier),
        *trained.warnings,
        *overlaps,
        *baseline_warnings(in_folds, on_holdout),
        *never_predicted(in_folds),
        *_weighted(prepared),
    ]
    if held_out and in_folds:
        warnings += confounding_warnings(prepared, held_out, in_folds)
    kernels = results.kernel_weights(trained.fit, candidate.zeta, tuned.kernel_importance)
    views = _views(prepared, tuned, kernels, asked.held_out if asked else tuned.held_out, in_folds)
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
        # New rows are likely to share a category with these, but not a subject.
        alike = samples if samples.tie and samples.tie.of_subjects else samples.untied()
        familiarity, rows = Familiarity.of(alike, features, options.params.seed)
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
            prepared.kept_rows,
            sketch(samples.features, len(schema.owners)) if prepared.kept_rows else None,
            samples.labels.astype(np.int32) if prepared.kept_rows else None,
            prepared.rows,
        ),
        prepared.costs,
    )


def _learn(
    prepared: Prepared, budget: int, progress: Progress, spread: Spread
) -> tuple[Trained, Asked | None, int | None]:
    """The model; the answers to its questions, if they need folds of their own; a panel's size."""
    schema, samples = prepared.schema, prepared.samples
    if not schema.doubtful:
        return _learn_and_test(prepared, prepared.plan, budget, progress, spread)
    known = {position: _known_values(schema, samples, position) for position in schema.doubtful}
    doubts = Doubts(samples, questions.sharing_time(prepared.plan, 2), known)
    plan = doubts.plan if prepared.expects_known_values else doubts.cautious_plan
    tested, asked, _ = _learn_and_test(prepared, plan, budget, within(progress, 0, 0.7), spread)

    def other(rows: Samples, plan: Plan, testing: Testing) -> Trained:
        return train(rows, plan, budget, testing, within(progress, 0.7, 0.99), spread)

    complete = doubts.with_fallback if prepared.expects_known_values else doubts.with_full_model
    return complete(tested, other), asked, None


def _known_values(schema: Schema, samples: Samples, position: int) -> KnownValues:
    features, column = np.flatnonzero(schema.owners == position), schema.columns[position]
    own = [*map(bool, schema.worded[position].words)] if column.kind == "categorical" else [0]
    return KnownValues.of(samples.features, features[own], schema.doubtful[position] != "names")


def _doubts(schema: Schema, classifier: Classifier) -> list[Notice]:
    read = doubtful_read(schema, classifier)
    unread = [schema.names[p] for p in schema.doubtful if schema.names[p] not in read]
    outcomes = {
        "a second model, without them, answers such rows": [*read],
        "the model was tried without them. It did as well, and does not read them": unread,
    }
    return [notice("doubtful_columns", columns=c, outcome=o) for o, c in outcomes.items() if c]


def _learn_and_test(
    prepared: Prepared, plan: Plan, budget: int, progress: Progress, spread: Spread
) -> tuple[Trained, Asked | None, int | None]:
    options, samples = prepared.options, prepared.samples
    count = questions.training_count(options, samples)
    plan, is_nested = questions.sharing_time(plan, count), nests(options, samples)
    binds_tuning = samples.for_tuning() is samples
    search_can_nest = binds_tuning and not options.asked and shares_matrices(samples, plan, budget)
    if not is_nested or search_can_nest:
        testing: Testing = "nested" if is_nested else "search folds"
        return train(samples, plan, budget, testing, within(progress, 0, 0.99), spread), None, None
    asking, training = within(progress, 0, 1 - 1 / count), within(progress, 1 - 1 / count, 0.99)
    covariates, without_panel = _covariates(prepared, plan), _without_panel(prepared, plan)
    asked = questions.ask(
        samples,
        plan,
        budget,
        covariates,
        without_panel,
        spread,
        lambda done: asking(done, "nested evaluation"),
    )
    by_size = panels.by_size(asked.held_out)
    size = panels.fewest_as_good(by_size, asked.held_out) if by_size else None
    return train(samples, plan.with_panel(size), budget, "none", training, spread), asked, size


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


def _without_panel(prepared: Prepared, plan: Plan) -> Plan | None:
    if not plan.options.panel:
        return None
    return replace(prepared, options=plan.options.model_copy(update={"panel": None})).plan


def _with_panel(schema: Schema, trained: Trained) -> Schema:
    columns = np.unique(schema.owners[trained.classifier.features_read]).tolist()
    return replace(
        schema,
        panel=columns,
        ranges=schema.ranges and schema.ranges.only(np.isin([*schema.scalars], columns)),
        views={PANEL: ViewParts(columns)},
        measured=[block for block in schema.measured if {*block.columns} & {*columns}],
    )


def _views(
    prepared: Prepared,
    tuned: Tuned,
    kernels: list[KernelWeight],
    held_out: HeldOut | None,
    in_folds: Evaluation | None,
) -> list[ViewWeight]:
    """Optimistic figures give no verdicts."""
    names, views = prepared.plan.views, []
    is_fair = held_out and held_out.tie == prepared.samples.tie
    signal = has_signal(in_folds) if in_folds and is_fair and not in_folds.optimistic else None
    has_view = prepared.samples.has(names)
    for number, name in enumerate(names):
        fields: dict[str, Any] = {}
        if held_out:
            figures = view_figures(held_out, has_view[:, held_out.rows], number, signal)
            fields = asdict(figures) if figures else {}
            fields["importance"], fields["importance_error"] = tuned.view_importance[name]
        weight = sum(kernel.weight for kernel in kernels if kernel.view == name)
        views.append(ViewWeight(name=name, weight=weight, **fields))
    return views


def _assessment(prepared: Prepared, held_out: HeldOut, trained: Trained) -> Assessment:
    """The variants are left out: with many views they would be most of the model's file."""
    seen_by_tuning = tunes(prepared.options) and held_out.kind != "nested"
    return Assessment(
        replace(held_out, variants={}, panels=()),
        [prepared.ids[row] for row in held_out.rows.tolist()],
        list(prepared.group_names),
        seen_by_tuning=seen_by_tuning,
        optimistic=seen_by_tuning and is_optimistic_if_tuned(prepared.samples),
        risks=prepared.follow_up.risks(held_out, trained.classifier)
        if prepared.follow_up
        else None,
        costs=prepared.costs,
    )


def _one_column(prepared: Prepared, held_out: HeldOut) -> OneColumn | None:
    schema = prepared.schema
    if len(schema.read) < 2:
        return None
    alone = best_column_alone(prepared.samples, held_out, schema.owners, len(schema.scalars))
    return OneColumn(column=schema.names[alone[0]], accuracy=alone[1]) if alone else None


def _column_effects(
    prepared: Prepared, trained: Trained, schema: Schema, held_out: HeldOut, panel: int | None
) -> ColumnEffects:
    views, stability = trained.classifier.views, None
    columns = [np.unique(schema.owners[prepared.plan.features_of(view)]) for view in views]
    if panel:
        columns = [np.array(schema.panel)]
        picks = [np.isin(columns[0], schema.owners[fold[panel]]) for fold in held_out.panels]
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
    read = [position for position in schema.read if position not in schema.doubtful]
    return np.flatnonzero((measured | ~measured.any()) & np.isin(schema.owners, read))


def _trained_groups(prepared: Prepared) -> list[str]:
    groups = prepared.samples.groups
    return [] if groups is None else [prepared.group_names[g] for g in np.unique(groups)]


def _overlaps(prepared: Prepared) -> list[Notice]:
    holdout, features = prepared.holdout, prepared.samples.features
    if holdout is None:
        return []
    known = Known(prepared.schema, _trained_groups(prepared), features, features.shape[0])
    return known.overlaps(holdout)


def _weighted(prepared: Prepared) -> list[Notice]:
    weights = prepared.samples.class_weights
    if np.ptp(weights) == 0 or not evaluates(prepared.options):
        return []
    by_class = [f"{label}: {w:.3g}" for label, w in zip(prepared.classes, weights, strict=True)]
    return [notice("classes_weighted", weights=by_class)]

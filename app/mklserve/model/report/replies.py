"""A model's evidence, in the form in which it is asked for."""

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.gram.expansion import Expansion
from mklserve.model.evaluating.evaluation import (
    evaluate,
    evaluate_both,
    evaluate_in_full,
    histogram,
)
from mklserve.model.evaluating.operating import Aim
from mklserve.model.report import bounds
from mklserve.model.state import Assessment, ModelState, doubtful_read
from mklserve.notices import as_fields, counted, listing
from mklserve.schemas import (
    ColumnImportance,
    ColumnRanking,
    Evaluation,
    KernelWeights,
    OutOfFoldRow,
    OutOfFoldTable,
    Report,
)
from mklserve.sections.accuracy import headline, measures

_USUAL_AIM = Aim()


def report(state: ModelState, rho: float, delta: float, aim: Aim = _USUAL_AIM) -> Report:
    def figures(assessment: Assessment | None) -> Evaluation | None:
        if assessment is None:
            return None
        return evaluate_in_full(assessment, state.classes, delta, aim)

    evidence, theory, n_classes = state.evidence, state.evidence.theory, len(state.classes)
    reply = Report(
        model_id=state.weights.model_id,
        **dict(evidence.answers),
        cross_validation=figures(evidence.cross_validation),
        holdout=figures(evidence.holdout),
        seen_before=figures(evidence.seen_before),
        one_column=evidence.one_column,
        views=state.weights.views,
        signals=list(evidence.signals),
        training_margins=histogram(theory.margins),
        tuning=evidence.tuning,
        convergence=theory.convergence,
        spectra=theory.spectra,
        margin_bound=bounds.margin_bound(
            theory.margins, n_classes, theory.radius_squared, theory.norm_squared, rho, delta
        ),
        rates=bounds.rates(len(theory.margins), n_classes, theory.q, delta),
        notes=list(evidence.notes),
        **as_fields(state.summary.notices),
    )
    return reply.model_copy(update={"headline": headline_of(state)}, deep=True)


def kernel_weights(state: ModelState) -> KernelWeights:
    weights, scorer = state.weights.model_copy(deep=True), state.classifier.expansion
    if isinstance(scorer, Expansion):
        for kernel, coefficient in zip(weights.kernels, scorer.weights.tolist(), strict=True):
            kernel.coefficient = coefficient
    return weights


def headline_of(state: ModelState) -> str:
    evidence, known = state.evidence, state.evidence.seen_before
    tests = measures(*evaluate_both(evidence, state.classes), evidence.tuning is not None)
    return headline(
        tests,
        evaluate(known, state.classes) if known else None,
        evidence.one_column,
        doubtful_read(state.schema, state.classifier),
        state.schema.adaptation is not None,
    )


def column_ranking(state: ModelState, view: str | None, limit: int | None) -> ColumnRanking:
    """A column in several views has the sum of its effects, and is listed under its strongest."""
    effects, views, model_id = (
        state.evidence.column_effects,
        state.classifier.views,
        state.weights.model_id,
    )
    if view is not None and view not in views:
        raise InvalidInputError(f"view: there is no {listing([view])}; there are {listing(views)}.")
    if effects is None:
        return ColumnRanking(model_id=model_id, columns=None, total=0)
    entries = np.argsort(-effects.values, kind="stable")
    entries = entries if view is None else entries[effects.views[entries] == views.index(view)]
    columns, strongest, which = np.unique(
        effects.columns[entries], return_index=True, return_inverse=True
    )
    totals = np.bincount(which, effects.values[entries])
    ranked = [
        ColumnImportance(
            name=(column := state.schema.columns[columns[i]]).own_name,
            view=(state.schema.panel and column.source)
            or views[effects.views[entries[strongest[i]]]],
            importance=totals[i],
            stability=None
            if effects.stability is None
            else effects.stability[entries[strongest[i]]],
        )
        for i in np.argsort(-totals, kind="stable")[:limit]
    ]
    return ColumnRanking(model_id=model_id, columns=ranked, total=len(columns))


def out_of_fold(state: ModelState, repeat: int = 1) -> OutOfFoldTable:
    tested, classes, rows = state.evidence.cross_validation, state.classes, None
    answers = tested and tested.answers
    repeats = len(answers.folds) if answers else 1
    if not 1 <= repeat <= repeats:
        raise InvalidInputError(f"repeat: the folds were drawn {counted(repeats, 'time')}.")
    if tested and answers:
        choices = tested.choices[repeat - 1]
        rows = [
            OutOfFoldRow(
                id=tested.ids[row],
                group=tested.group_of(row),
                fold=answers.folds[repeat - 1, row] + 1,
                label=classes[answers.labels[row]],
                prediction=classes[choices[row]],
                probabilities=probabilities.tolist(),
            )
            for row, probabilities in enumerate(answers.ranking[repeat - 1])
        ]
    return OutOfFoldTable(
        model_id=state.weights.model_id, classes=classes, rows=rows, repeats=repeats
    )

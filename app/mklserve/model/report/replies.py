"""A model's evidence, in the form in which it is asked for."""

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.model.evaluating.evaluation import at_confidence, histogram
from mklserve.model.report import bounds
from mklserve.model.state import ModelState
from mklserve.notices import listing
from mklserve.schemas import ColumnImportance, ColumnRanking, OutOfFoldRow, OutOfFoldTable, Report


def report(state: ModelState, rho: float, delta: float) -> Report:
    evidence, theory, n_classes = state.evidence, state.evidence.theory, len(state.classes)
    return Report(
        model_id=state.weights.model_id,
        cross_validation=evidence.cross_validation
        and at_confidence(evidence.cross_validation, delta),
        holdout=evidence.holdout and at_confidence(evidence.holdout, delta),
        views=state.weights.views,
        training_margins=histogram(theory.margins),
        tuning=evidence.tuning,
        convergence=theory.convergence,
        spectra=theory.spectra,
        margin_bound=bounds.margin_bound(
            theory.margins, n_classes, theory.radius_squared, theory.norm_squared, rho, delta
        ),
        rates=bounds.rates(len(theory.margins), n_classes, theory.q, delta),
        notes=list(evidence.notes),
    ).model_copy(deep=True)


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
            name=state.schema.columns[columns[i]].own_name,
            view=views[effects.views[entries[strongest[i]]]],
            importance=totals[i],
        )
        for i in np.argsort(-totals, kind="stable")[:limit]
    ]
    return ColumnRanking(model_id=model_id, columns=ranked, total=len(columns))


def out_of_fold(state: ModelState) -> OutOfFoldTable:
    tested, classes = state.evidence.out_of_fold, state.classes
    rows = tested and [
        OutOfFoldRow(
            id=tested.ids[row],
            group=tested.groups[row] if tested.groups else None,
            fold=tested.folds[row] + 1,
            label=classes[tested.labels[row]],
            prediction=classes[chances.argmax()],
            probabilities=chances.tolist(),
        )
        for row, chances in enumerate(tested.probabilities)
    ]
    return OutOfFoldTable(model_id=state.weights.model_id, classes=classes, rows=rows)

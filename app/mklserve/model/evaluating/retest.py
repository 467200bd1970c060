"""A trained model on further labelled rows."""

from mklserve.data.tables.table import Table
from mklserve.learn.evaluation.intervals import USUAL_DELTA
from mklserve.model.evaluating.evaluation import evaluate_in_full
from mklserve.model.evaluating.holdout import second_table
from mklserve.model.evaluating.operating import Aim
from mklserve.model.evaluating.overlap import Known
from mklserve.model.predicting.answers import costs_by_class, row_errors
from mklserve.model.state import ModelState
from mklserve.notices import Notice, as_fields
from mklserve.options import PredictOptions, Selector
from mklserve.schemas import Retest


def retest(
    state: ModelState,
    table: Table,
    options: PredictOptions,
    target: Selector | None,
    group_column: Selector | None,
    aim: Aim,
) -> Retest:
    warnings: list[Notice] = []
    tested, errors = second_table(
        table,
        state.schema,
        state.classifier,
        state.classes,
        options,
        warnings,
        target,
        group_column,
    )
    overlaps = Known.to(state).overlaps(tested)
    costs = state.costs if options.costs is None else costs_by_class(options.costs, state.classes)
    assessment = tested.assess(state.classifier, bool(overlaps), costs=costs)
    figures = evaluate_in_full(assessment, state.classes, USUAL_DELTA, aim)
    skipped = row_errors(table, errors) if options.on_error == "skip" else None
    about = {
        "model_id": state.weights.model_id,
        "errors": skipped,
        **as_fields(warnings + overlaps),
    }
    return Retest(**dict(figures), **about)

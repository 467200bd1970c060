"""A trained model on further labelled rows."""

from mklserve.data.tables.table import Table
from mklserve.model.evaluating.holdout import second_table
from mklserve.model.evaluating.overlap import Known
from mklserve.model.predicting.answers import row_errors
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
) -> Retest:
    warnings: list[Notice] = []
    tested, errors = second_table(
        table, state.schema, state.classes, options, warnings, target, group_column
    )
    overlaps = Known.to(state).overlaps(tested)
    found = tested.evaluate(state.classifier, state.classes, bool(overlaps))
    skipped = row_errors(table, errors) if options.on_error == "skip" else None
    about = {
        "model_id": state.weights.model_id,
        "errors": skipped,
        **as_fields(warnings + overlaps),
    }
    return Retest(**dict(found), **about)

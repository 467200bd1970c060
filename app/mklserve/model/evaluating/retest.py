"""A trained model on further labelled rows."""

from mklserve.data.limits import Limits
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.model.evaluating.holdout import Holdout, second_table
from mklserve.model.evaluating.overlap import NOTABLE_SHARE, share_among, shared_groups
from mklserve.model.predicting.reading import with_view_files
from mklserve.model.state import ModelState
from mklserve.model.training.prepare import Prepared
from mklserve.model.training.study import Study
from mklserve.options import FitOptions, PredictOptions, Selector
from mklserve.schemas import Retest


def retest(
    state: ModelState,
    table: Table,
    options: PredictOptions,
    target: Selector | None,
    group_column: Selector | None,
) -> Retest:
    warnings: list[str] = []
    tested = second_table(
        table, state.schema, state.classes, options, warnings, target, group_column
    )
    folds, share = state.evidence.out_of_fold, _known_share(state, tested)
    overlaps = shared_groups(tested, {*(folds.groups or ())}) if folds else []
    if share > NOTABLE_SHARE:
        overlaps.append(
            f"{share:.0%} of these rows equal a training row "
            "that the model keeps, which flatters it."
        )
    found = tested.evaluate(state.classifier, state.classes, bool(overlaps))
    return Retest(**dict(found), model_id=state.weights.model_id, warnings=warnings + overlaps)


def accuracy_on_holdout(
    rival: ModelState, study: Study, prepared: Prepared, options: FitOptions, limits: Limits
) -> float:
    """Of an earlier model, on the rows that a new one holds out."""
    held, schema = prepared.holdout, prepared.schema
    assert held is not None
    table = (
        with_view_files(schema, study.holdout, study.view_files, limits)
        if study.holdout
        else study.joined(options, limits)
    )
    target = schema.target if table.origin.named and "target" not in table.roles else None
    asked = PredictOptions(read=options.read, allow_absent_views=True)
    tested = second_table(table, rival.schema, rival.classes, asked, [], target, rows=held.rows)
    by_chance = share_among(held.features, [prepared.samples.features])
    if rival.schema.grams or _known_share(rival, tested) > by_chance + NOTABLE_SHARE:
        raise InvalidInputError("it was trained on some of these rows.")
    return tested.evaluate(rival.classifier, rival.classes).accuracy


def _known_share(state: ModelState, tested: Holdout) -> float:
    """A model keeps only some of its training rows, so this is a floor."""
    kept = [region.support for region in state.classifier.expansion.regions]
    kept += [state.familiarity.reference] if state.familiarity else []
    return share_among(tested.features, kept)

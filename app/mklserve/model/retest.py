"""A trained model on further labelled rows."""

import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix
from mklserve.model.holdout import Holdout, second_table, shared_groups
from mklserve.model.prepare import Prepared
from mklserve.model.reading import with_view_files
from mklserve.model.records import ModelState
from mklserve.model.study import Study
from mklserve.options import FitOptions, PredictOptions, Selector
from mklserve.schemas import Retest

_NOTABLE_SHARE = 0.05  # Below it, rows that repeat by chance are the likelier cause.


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
    if (share := _known_share(state, tested)) > _NOTABLE_SHARE:
        warnings.append(
            f"{share:.0%} of these rows equal a training row "
            "that the model keeps, which flatters it."
        )
    if folds := state.evidence.out_of_fold:
        warnings += shared_groups(tested, {*(folds.groups or ())})
    found = tested.evaluate(state.classifier, state.classes)
    return Retest(**dict(found), model_id=state.weights.model_id, warnings=warnings)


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
    by_chance = _share_among(held.features, [prepared.samples.features])
    if rival.schema.grams or _known_share(rival, tested) > by_chance + _NOTABLE_SHARE:
        raise InvalidInputError("it was trained on some of these rows.")
    return tested.evaluate(rival.classifier, rival.classes).accuracy


def _known_share(state: ModelState, tested: Holdout) -> float:
    """A model keeps only some of its training rows, so this is a floor."""
    kept = [region.support for region in state.classifier.expansion.regions]
    kept += [state.familiarity.reference] if state.familiarity else []
    return _share_among(tested.features, kept)


def _share_among(rows: Matrix, others: list[Matrix]) -> float:
    width = min(other.shape[1] for other in others)
    if not width:
        return 0.0
    known = np.concatenate([_fingerprints(other[:, :width]) for other in others])
    return float(np.isin(_fingerprints(rows[:, :width]), known).mean())


def _fingerprints(rows: Matrix) -> Array:
    """Equal for equal rows, whether dense or sparse: sums of integers have no rounding."""
    rows = sparse.csr_array(rows)
    bits = np.nan_to_num(rows.data, nan=np.pi).astype(np.float64).view(np.uint64)
    odd = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) | 1
    terms = (bits ^ (bits >> np.uint64(31))) * odd[rows.indices]
    return np.asarray(np.diff(np.append(np.uint64(0), np.cumsum(terms))[rows.indptr]))

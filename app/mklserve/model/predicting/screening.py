"""Rows that can be read, but whose answer would be wrong: they are refused, with the cause.

A refusal may look at the whole request. An answer never depends on the other rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mklserve.data.columns.codes import lie_far_outside
from mklserve.data.columns.ranges import Ranges, in_round_numbers
from mklserve.data.columns.schema import Schema
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError, refuse_any
from mklserve.learn.arrays import Array, Matrix, among, dense
from mklserve.learn.classifier import Classifier
from mklserve.model.predicting.reading import LazyFeatures, NewRows, blocks_of, is_ready, read_rows
from mklserve.notices import GUESSES_AT_CELLS, Notice, listing, notice
from mklserve.options import PredictOptions

_TELLING_ROWS = 10  # Fewer say nothing of a column as a whole.
_STRAY_SHARE, _STRAY_REACH = 0.05, 30  # Long tails give a few values beyond any range, but not far.
_COHORT_SHARE, _COHORT_COLUMNS = 0.3, 8
_LEAST_SWAY = 0.1  # In probability. A toss-up may fall either way for any reason.
_ROWS_OF_A_CATEGORY = 20  # In training. With fewer, new categories are to be expected.
_TRIED_ROWS, _TRIED_CATEGORIES = 200, 8
_OF_THE_REQUEST = ("looks_logged", "looks_unlogged", "counts_without_totals")


@dataclass(frozen=True)
class _Fault:
    rows: Array
    cause: Notice


def screened_rows(
    schema: Schema, classifier: Classifier | None, table: Table, options: PredictOptions
) -> NewRows:
    """The one way in for new rows. Without a classifier, nothing tells which columns matter, so
    only faults of whole columns are refused."""
    if is_ready(schema, table, options) and _is_usual(schema, table.block):
        return NewRows(table.block)
    rows = _with_codes_missing(schema, read_rows(schema, table, options))
    refuse_any(rows.warnings, GUESSES_AT_CELLS)
    if options.out_of_range == "answer" or schema.as_given:
        return rows
    far, shifted = _beyond_ranges(schema, rows)
    cohort = _other_cohort(schema, table, rows, far, shifted)
    if schema.ranges and not cohort:
        # One column in another unit makes a row look unlogged, too.
        rows = replace(rows, warnings=[w for w in rows.warnings if w.code != "looks_unlogged"])
    refuse_any(rows.warnings, _OF_THE_REQUEST)
    if cohort:
        raise InvalidInputError(cohort)
    if options.out_of_range == "missing" and len(far):
        names = [schema.names[position] for position in np.unique(schema.owners[far[:, 1]])]
        rows = _blanked(schema, rows, far, notice("range_missing", count=len(far), columns=names))
    faults = [*_shallow(rows), *_filled_views(schema, classifier, rows)]
    if options.out_of_range == "refuse":
        faults += _out_of_range(schema, classifier, table, rows, far, shifted)
        faults += _unknown_categories(schema, classifier, rows)
    if not faults:
        return rows
    if options.on_error == "fail":
        raise InvalidInputError(faults[0].cause)
    errors = {row: fault.cause.message for fault in faults[::-1] for row in fault.rows.tolist()}
    return replace(rows, errors={**errors, **rows.errors})


def _is_usual(schema: Schema, values: Matrix) -> bool:
    """Plain numbers within training's ranges, as most requests are, have nothing to be screened."""
    if schema.ranges is None or any(block.kind != "plain" for block in schema.measured):
        return False
    return not ((values < schema.ranges.low) | (values > schema.ranges.high)).any()


def _scalar_blocks(ranges: Ranges, rows: NewRows) -> Iterator[tuple[int, Array]]:
    for block in blocks_of(rows.features):
        yield block.start, dense(rows.features[block][:, : len(ranges.low)])


def _with_codes_missing(schema: Schema, rows: NewRows) -> NewRows:
    """Nines that training never had. It has its own codes read as missing already."""
    if (ranges := schema.ranges) is None:
        return rows
    found = []
    for start, values in _scalar_blocks(ranges, rows):
        if not (are_out := (values < ranges.low) | (values > ranges.high)).any():
            continue
        at, features = are_out.nonzero()
        odd, (low, high) = values[at, features], (ranges.low[features], ranges.high[features])
        sent = odd if schema.adaptation is None else schema.adaptation.undone(odd, features)
        is_code = np.isin(sent.round(6), ranges.missing_codes) & lie_far_outside(odd, low, high)
        found.append(np.c_[start + at, features][is_code])
    if not found or not len(cells := np.vstack(found)):
        return rows
    names = [schema.names[position] for position in np.unique(schema.owners[cells[:, 1]])]
    return _blanked(schema, rows, cells, notice("missing_codes", count=len(cells), columns=names))


def _beyond_ranges(schema: Schema, rows: NewRows) -> tuple[Array, Array]:
    """The row and the feature of each suspect cell; and the features that have moved as a whole."""
    cells, shifted = [np.zeros((0, 2), dtype=np.int64)], np.zeros(0, dtype=np.int64)
    if (ranges := schema.ranges) is None:
        return cells[0], shifted
    for start, values in _scalar_blocks(ranges, rows):
        is_unusual = (values < ranges.usual[0]) | (values > ranges.usual[1])
        if not is_unusual.any():
            continue
        known = np.sum(~np.isnan(values), axis=0)
        is_shifted = (known >= _TELLING_ROWS) & (2 * is_unusual.sum(axis=0) > known)
        is_far = (values < ranges.possible[0]) | (values > ranges.possible[1])
        is_far |= is_shifted & ((values < ranges.low) | (values > ranges.high))
        cells.append(np.argwhere(is_far) + np.array([start, 0]))
        shifted = np.union1d(shifted, np.flatnonzero(is_shifted))
    return np.vstack(cells), shifted


def _blanked(schema: Schema, rows: NewRows, cells: Array, told: Notice) -> NewRows:
    given, warnings = rows.features, [*rows.warnings, told]
    if not isinstance(given, LazyFeatures):
        return replace(rows, features=_without(schema, given, cells), warnings=warnings)

    def make(some: Array) -> Matrix:
        return _without(schema, given.make(some), _cells_among(cells, some))

    return replace(rows, features=replace(given, make=make), warnings=warnings)


def _cells_among(cells: Array, rows: Array) -> Array:
    """Those in these rows, with each row as its place among them."""
    order, cells = np.argsort(rows), cells[np.isin(cells[:, 0], rows)]
    return np.column_stack([order[np.searchsorted(rows, cells[:, 0], sorter=order)], cells[:, 1]])


def _without(schema: Schema, features: Matrix, cells: Array) -> Matrix:
    """As if these cells had been empty."""
    changed = features.tolil() if sparse.issparse(features) else features.copy()
    changed[cells[:, 0], cells[:, 1]] = np.nan
    flagged = cells[np.isin(cells[:, 1], schema.flagged)]
    changed[flagged[:, 0], len(schema.scalars) + np.searchsorted(schema.flagged, flagged[:, 1])] = 1
    return changed.tocsr() if sparse.issparse(features) else changed


def _sways(
    classifier: Classifier, sent: Matrix, other: Matrix, absent: Mapping[str, Array]
) -> Array:
    """For each row, whether its answer would be another one."""
    with np.errstate(all="ignore"):
        first, second = (classifier.score(features, absent) for features in (sent, other))
        differs = first.scores.argmax(axis=1) != second.scores.argmax(axis=1)
        if classifier.calibration:
            differs &= np.abs(first.probabilities() - second.probabilities()).max(1) > _LEAST_SWAY
    return np.asarray(differs)


def _other_cohort(
    schema: Schema, table: Table, rows: NewRows, far: Array, shifted: Array
) -> Notice | None:
    """So many columns are out of range that nothing could be answered without them."""
    if schema.ranges is None or not len(far):
        return None
    count = max(len(shifted), int(np.median(np.bincount(far[:, 0], minlength=table.n_rows))))
    if count < max(_COHORT_COLUMNS, _COHORT_SHARE * np.sum(~np.isnan(schema.ranges.low))):
        return None
    row, feature = far[0]
    seen = _seen(schema, rows.features[row : row + 1][0, feature], feature)
    return notice("cohort_differs", count=count, **seen)


def _out_of_range(
    schema: Schema,
    classifier: Classifier | None,
    table: Table,
    rows: NewRows,
    far: Array,
    shifted: Array,
) -> list[_Fault]:
    far = far[~np.isin(far[:, 0], [*rows.errors])] if rows.errors else far
    if schema.ranges is None or not len(far):
        return []
    faults, of_column = [], np.isin(far[:, 1], shifted)
    for feature in shifted.tolist():
        cells = far[far[:, 1] == feature]
        if len(cells) and (
            classifier is None or len(_swayed(schema, classifier, rows, cells[:_TRIED_ROWS]))
        ):
            middle = np.median(dense(rows.features[cells[:_TRIED_ROWS, 0]][:, [feature]]))
            cause = notice("column_out_of_range", **_seen(schema, middle, feature))
            faults.append(_Fault(cells[:, 0], cause))
    if classifier is None:
        return faults
    cells = far[~of_column]
    for row in _swayed(schema, classifier, rows, cells).tolist():
        features = cells[cells[:, 0] == row, 1]
        values = dense(rows.features[row : row + 1][:, features]).ravel()
        low, high = schema.ranges.low[features], schema.ranges.high[features]
        reach = np.maximum(low - values, values - high) / (high - low)
        is_rare = np.bincount(cells[:, 1])[features].max() <= _STRAY_SHARE * table.n_rows
        if not (is_rare and reach.max() < _STRAY_REACH):
            seen = _seen(schema, values[reach.argmax()], features[reach.argmax()])
            cause = notice("value_out_of_range", row=table.row_number(row), **seen)
            faults.append(_Fault(np.array([row]), cause))
    return faults


def _swayed(schema: Schema, classifier: Classifier, rows: NewRows, cells: Array) -> Array:
    """The rows whose answer rests on these cells."""
    suspects, found = np.unique(cells[:, 0]), [np.zeros(0, dtype=np.int64)]
    for start in range(0, len(suspects), _TRIED_ROWS):
        sent = rows.features[some := suspects[start : start + _TRIED_ROWS]]
        without = _without(schema, sent, _cells_among(cells, some))
        found.append(some[_sways(classifier, sent, without, among(rows.absent, some))])
    return np.concatenate(found)


def _seen(schema: Schema, value: float, feature: int) -> dict[str, str]:
    assert schema.ranges is not None
    values = np.array([value, schema.ranges.low[feature], schema.ranges.high[feature]])
    sent, low, high = schema.adaptation.undone(values, feature) if schema.adaptation else values
    column = "that is named after a sample" if schema.names_samples else None
    return {
        "column": column or schema.names[schema.owners[feature]],
        "value": f"{sent:.4g}",
        "range": in_round_numbers(low, high),
    }


def _unknown_categories(
    schema: Schema, classifier: Classifier | None, rows: NewRows
) -> Iterator[_Fault]:
    """A column of which no value is known was most likely coded otherwise."""
    for told in (each for each in rows.warnings if each.code == "categories_unknown"):
        assert rows.encoded is not None
        position = schema.names.index(told.fields["column"])
        words, known = rows.encoded.words[position], schema.worded[position].words
        filled = np.flatnonzero(words.codes >= 0)
        counts = classifier.router.class_counts if classifier else None
        is_closed = counts is None or counts.sum() >= _ROWS_OF_A_CATEGORY * len(known)
        if words.features[words.codes[filled]][:, [*map(bool, known)]].nnz or not is_closed:
            continue
        if (
            _category_matters(schema, classifier, rows, position, filled[:_TRIED_ROWS])
            if classifier
            else len(filled) >= _TELLING_ROWS
        ):
            trained = listing([word for word in known if word is not None], 4)
            yield _Fault(filled, notice("categories_all_unknown", **told.fields, known=trained))


def _category_matters(
    schema: Schema, classifier: Classifier, rows: NewRows, position: int, some: Array
) -> bool:
    sent, absent = rows.features[some], among(rows.absent, some)
    for feature in np.flatnonzero(schema.owners == position)[:_TRIED_CATEGORIES]:
        other = sent.tolil() if sparse.issparse(sent) else sent.copy()
        other[:, [feature]] = 1
        if _sways(
            classifier, sent, other.tocsr() if sparse.issparse(sent) else other, absent
        ).any():
            return True
    return False


def _shallow(rows: NewRows) -> Iterator[_Fault]:
    for told in (each for each in rows.warnings if each.code == "few_reads"):
        yield _Fault(rows.shallow[told.fields["view"]], told)


def _filled_views(schema: Schema, classifier: Classifier | None, rows: NewRows) -> Iterator[_Fault]:
    if rows.absent and classifier and not classifier.refits and len(schema.views) > 1:
        lacking = np.flatnonzero(np.any([*rows.absent.values()], axis=0))
        if len(lacking := np.setdiff1d(lacking, [*rows.errors])):
            yield _Fault(lacking, notice("views_filled", views=list(rows.absent)))

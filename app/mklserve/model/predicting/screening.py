"""Values far from those of training. Their rows are marked, and answered.

A request is refused only if more of its rows are far out than chance explains, as they are in a
wrong unit, and an answer rests on that. A refusal may look at the whole request, but an answer
never depends on the other rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import betaln

from mklserve.data.columns.base import Mark
from mklserve.data.columns.codes import lie_far_outside
from mklserve.data.columns.ranges import Ranges, in_round_numbers
from mklserve.data.columns.schema import Schema
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError, refuse_any
from mklserve.learn.arrays import Array, Matrix, among, dense
from mklserve.learn.classifier import Classifier
from mklserve.model.predicting.reading import NewRows, blocks_of, is_ready, read_rows
from mklserve.notices import ANYWAY, GUESSES_AT_CELLS, Notice, notice, of_one_row
from mklserve.options import PredictOptions

_FALSE_ALARMS = 1e-3  # For all the columns of a request together.
_COHORT_SHARE, _COHORT_COLUMNS = 0.3, 8
_TELLING_ROWS = 10
# The least change in probability that counts in a small request. A label near 50% may flip for any
# reason.
_LEAST_SWAY = 0.1
_ROWS_OF_A_CATEGORY = 20  # In training. With fewer, new categories are to be expected.
_TRIED_ROWS, _TRIED_COLUMNS = 200, 20
_OF_THE_REQUEST = ("looks_logged", "looks_unlogged", "counts_without_totals")

Fault = tuple[Array, Notice]  # Some rows, and why they are refused.


class _Request(NamedTuple):
    schema: Schema
    classifier: Classifier | None  # Without one, every column is taken to matter.
    table: Table

    @property
    def n_trained(self) -> float:
        """If that is not known, the request is taken for a third of all the rows."""
        counts = self.classifier.router.class_counts if self.classifier else None
        return 2 * self.table.n_rows if counts is None else float(counts.sum())

    def is_beyond_chance(self, far: Array, unusual: Array, n_tests: int = 1) -> Array:
        """Whether most rows are far out, or too many to have come from the training distribution.
        Rows that are only unusual count if they are a quarter of the request and at least ten,
        since a caller may send a few unusual rows on purpose."""
        m, n = self.table.n_rows, self.n_trained
        k = np.where((4 * unusual > m) & (unusual >= _TELLING_ROWS), unusual, far)
        log_chance = betaln(m + n - k + 1, k + 1e-9) - betaln(m - k + 1, k + 1e-9)
        return np.asarray((2 * far > m) | (log_chance < np.log(_FALSE_ALARMS / (2 * n_tests))))

    def sways(self, rows: NewRows, cells: Array, values: Array | float) -> bool:
        """Whether some row would get another answer with these values in these cells."""
        if (classifier := self.classifier) is None:
            return True
        some = np.unique(cells[:, 0])[:_TRIED_ROWS]
        sent, absent = self.schema.clipped(rows.features[some]), among(rows.absent, some)
        with np.errstate(all="ignore"):
            first = classifier.score(sent, absent)
            second = classifier.score(_with(self.schema, sent, some, cells, values), absent)
            differs = first.scores.argmax(axis=1) != second.scores.argmax(axis=1)
            if classifier.calibration and len(some) < _TELLING_ROWS:
                differs &= (
                    np.abs(first.probabilities() - second.probabilities()).max(1) > _LEAST_SWAY
                )
        return bool(differs.any())

    def names(self, features: Array) -> list[str]:
        if self.schema.names_samples:
            return ["one that is named after a sample"]
        return [self.schema.names[position] for position in self.schema.owners[np.unique(features)]]


def screened_rows(
    schema: Schema, classifier: Classifier | None, table: Table, options: PredictOptions
) -> NewRows:
    """The one way in for new rows."""
    if is_ready(schema, table, options) and _is_usual(schema, table.block):
        return NewRows(table.block)
    request, rows = _Request(schema, classifier, table), read_rows(schema, table, options)
    refuse_any(rows.warnings, GUESSES_AT_CELLS)
    may_refuse, faults = options.out_of_range != "answer" and not schema.as_given, list[Fault]()
    if schema.ranges:  # One column in another unit makes a row look unlogged, too.
        rows, faults = _with_ranges(request, schema.ranges, rows, options.out_of_range)
        if not any(cause.code == "cohort_differs" for _, cause in faults):
            rows = replace(rows, warnings=[n for n in rows.warnings if n.code != "looks_unlogged"])
    rows, shallow = _with_depths(request, rows)
    if not may_refuse:
        return rows
    refuse_any(
        [*rows.warnings, *(cause for _, cause in faults)], (*_OF_THE_REQUEST, "cohort_differs")
    )
    faults += [*shallow, *_filled_views(request, rows)]
    faults += _unknown_categories(request, rows) if options.out_of_range == "refuse" else []
    if faults and options.on_error == "fail":
        raise InvalidInputError(faults[0][1])
    # The usual remedy would advise skipping, which this caller does already.
    reasons = [(some.tolist(), f"{cause.finding} {ANYWAY}") for some, cause in faults]
    errors = {row: reason for some, reason in reasons[::-1] for row in some}
    return replace(rows, errors={**errors, **rows.errors}) if errors else rows


def _is_usual(schema: Schema, values: Matrix) -> bool:
    """Plain numbers within training's ranges, as most requests are, have nothing to be screened."""
    if schema.ranges is None or any(block.kind != "plain" for block in schema.measured):
        return False
    return not _outside(values, schema.ranges.edges).any()


def _outside(values: Array, bounds: tuple[Array, Array], at: Any = slice(None)) -> Array:
    return np.asarray((values < bounds[0][at]) | (values > bounds[1][at]))


def _with_ranges(
    request: _Request, ranges: Ranges, rows: NewRows, mode: str
) -> tuple[NewRows, list[Fault]]:
    schema, found = request.schema, []
    for block in blocks_of(rows.features):
        values = dense(rows.features[block][:, : len(ranges.low)])
        at, features = _outside(values, ranges.edges).nonzero()
        found.append((block.start + at, features, values[at, features]))
    at, features, values = map(np.concatenate, zip(*found, strict=True))
    if not len(at):
        return rows, []
    cells, sent = np.column_stack([at, features]), _as_sent(schema, values, features)
    is_code = np.isin(sent.round(6), ranges.missing_codes)
    is_code &= lie_far_outside(values, ranges.low[features], ranges.high[features])
    is_read = ~is_code & ~np.isin(at, [*rows.errors])
    is_far = is_read & _outside(values, ranges.possible, features)
    is_unusual = is_read & _outside(values, ranges.usual, features)

    rows = replace(rows, needs_clipping=True)
    is_blanked = is_code | (is_far & (mode == "missing"))
    if len(blanked := cells[is_blanked]):
        rows = rows.mapped(lambda matrix, some: _with(schema, matrix, some, blanked, np.nan))
    rows = _marked(request, rows, cells[is_code], "missing_codes")
    rows = _marked(
        request, rows, cells[is_far], "range_missing" if mode == "missing" else "values_far"
    )
    if ranges.top is not None and not ranges.clips_only_far:
        rows = _marked(request, rows, cells[is_read & ~is_far], "values_beyond")
    if mode == "answer" or not is_unusual.any():
        return rows, []
    far, unusual = (np.bincount(features, each) for each in (is_far, is_unusual))
    moved = np.flatnonzero(request.is_beyond_chance(far, unusual, len(ranges.low)))
    moved = moved[np.argsort(-unusual[moved], kind="stable")]

    def fault(some: Array, code: str) -> Fault:
        own = np.flatnonzero(is_unusual & (features == some[0]))
        middle = own[np.argsort(values[own])[len(own) // 2]]
        ends = _as_sent(schema, np.array([edge[some[0]] for edge in ranges.edges]), some[0])
        seen = {
            "value": f"{sent[middle]:.4g}",
            "range": in_round_numbers(ends[0], ends[1], sent[middle]),
        }
        seen |= {"column": request.names(some[:1])[0]}
        refused = np.unique(at[is_unusual & np.isin(features, some)])
        code = "value_out_of_range" if len(refused) == len(some) == 1 else code
        return refused, notice(
            code, **seen, count=len(some), row=request.table.row_number(int(at[middle]))
        )

    if len(moved) >= max(_COHORT_COLUMNS, _COHORT_SHARE * np.sum(~np.isnan(ranges.low))):
        return rows, [fault(moved, "cohort_differs")]
    faults = []
    for some in [*moved[:_TRIED_COLUMNS, None], *[moved] * (len(moved) >= _COHORT_COLUMNS)]:
        own = is_unusual & np.isin(features, some)
        low, high = (edge[features[own]] for edge in ranges.edges)
        others = (np.nan, np.where(values[own] < low, high, low))  # The true value may be any.
        if mode == "refuse" and any(request.sways(rows, cells[own], each) for each in others):
            faults.append(fault(some, "column_out_of_range"))
    return rows, faults


def _as_sent(schema: Schema, values: Array, features: Array) -> Array:
    return schema.adaptation.undone(values, features) if schema.adaptation else values


def _marked(request: _Request, rows: NewRows, cells: Array, code: str) -> NewRows:
    """Each row's warning names its own columns. `cells` are in the order of their rows."""
    if not len(cells):
        return rows
    some, starts = np.unique(cells[:, 0], return_index=True)
    told = rows.marking(
        request.table, some, code, columns=request.names(cells[:, 1]), count=len(cells)
    )
    if len(told.marks) == len(rows.marks):
        return told
    by_row = zip(some[:, None], np.split(cells[:, 1], starts[1:]), strict=True)
    marks = [Mark(row, of_one_row(code, columns=request.names(own[:9]))) for row, own in by_row]
    return replace(told, marks=[*rows.marks, *marks])


def _with(
    schema: Schema, features: Matrix, rows: Array, cells: Array, values: Array | float
) -> Matrix:
    """The features of `rows`, with these values in those of the `cells` that are theirs."""
    is_own, order = np.isin(cells[:, 0], rows), np.argsort(rows)
    at, own = order[np.searchsorted(rows, cells[is_own, 0], sorter=order)], cells[is_own, 1]
    values = np.broadcast_to(values, len(cells))[is_own]
    changed = features.tolil() if sparse.issparse(features) else features.copy()
    changed[at, own] = values
    has_flag = np.isnan(values) & np.isin(own, schema.flagged)
    changed[at[has_flag], len(schema.scalars) + np.searchsorted(schema.flagged, own[has_flag])] = 1
    return changed.tocsr() if sparse.issparse(features) else changed


def _with_depths(request: _Request, rows: NewRows) -> tuple[NewRows, list[Fault]]:
    """Reads are far out if they are under half of the fewest that training had."""
    faults = []
    for block in (block for block in request.schema.counts if block.name in rows.totals):
        totals, usual = rows.totals[block.name], float(f"{block.total:.2g}")
        is_unusual = (totals > 0) & (totals < block.total / 4)
        is_far = is_unusual & (totals < (block.low_total or block.total / 4) / 2)
        # Training may have had some unusual rows itself, so most of a request must be.
        are_most = is_unusual.sum() >= max(_TELLING_ROWS, 0.75 * len(totals))
        shallow = np.flatnonzero(is_unusual if are_most else is_far)
        marked = rows.marking(request.table, shallow, "few_reads", view=block.name, total=usual)
        if marked is not rows and request.is_beyond_chance(is_far.sum(), np.array(len(shallow))):
            faults.append((shallow, marked.warnings[-1]))
        rows = marked
    return rows, faults


def _unknown_categories(request: _Request, rows: NewRows) -> Iterator[Fault]:
    """A column of which no value is known was most likely coded otherwise."""
    schema = request.schema
    for told in (each for each in rows.warnings if each.code == "categories_unknown"):
        assert rows.encoded is not None
        position = schema.names.index(told.fields["column"])
        words, is_named = rows.encoded.words[position], [*map(bool, schema.worded[position].words)]
        filled = np.flatnonzero(words.codes >= 0)
        is_closed = request.n_trained >= _ROWS_OF_A_CATEGORY * sum(is_named)
        if words.features[words.codes[filled]][:, is_named].nnz or not is_closed:
            continue
        indicators = np.flatnonzero(schema.owners == position)[is_named][:_TRIED_COLUMNS]
        tried = (np.column_stack([filled, np.full(len(filled), each)]) for each in indicators)
        if request.is_beyond_chance(*np.full(2, len(filled))) and any(
            request.sways(rows, c, 1) for c in tried
        ):
            yield filled, notice("categories_all_unknown", **told.fields)


def _filled_views(request: _Request, rows: NewRows) -> Iterator[Fault]:
    schema, classifier, _ = request
    if rows.absent and classifier and not classifier.refits and len(schema.views) > 1:
        lacking = np.flatnonzero(np.any([*rows.absent.values()], axis=0))
        if len(lacking := np.setdiff1d(lacking, [*rows.errors])):
            yield lacking, notice("views_filled", views=list(rows.absent))

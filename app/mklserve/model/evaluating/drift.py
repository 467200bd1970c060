"""Whether new rows come from where the training rows did, column by column."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mklserve.column_names import ColumnIndex
from mklserve.data.columns import Column
from mklserve.data.columns.categorical import MOST_CATEGORIES
from mklserve.data.columns.schema import Schema
from mklserve.data.study.ids import ids_of
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.evidence.shifts import (
    Finding,
    RowShares,
    distributions_differ,
    ranges_differ,
    shares_differ,
)
from mklserve.learn.parallel import spans
from mklserve.model.predicting.answers import Answer, row_errors, skipped_rows
from mklserve.model.predicting.inputs import as_given
from mklserve.model.predicting.reading import blocks_of
from mklserve.notices import as_fields, notice
from mklserve.schemas import ClassShare, ColumnDrift, Drift

_FALSE_ALARMS = 0.03  # For all columns together. Under 5%, since design effects are estimates.
_MOST_ROWS = 5000  # More would add little, against a few hundred training rows.
_FEWEST_TELLING_ROWS = 30
_USUAL_UNREAD = 0.05  # More rows that cannot be read are drift, too.
_FEWEST_COMMON = 10
_MOST_CELLS, _CELLS_AT_ONCE = 25_000_000, 2_000_000


class _Shift(NamedTuple):
    position: int
    shift: float
    sign: str
    p_value: float
    ranges: Sequence[Sequence[float]] = ()  # The training rows', then the new ones'.

    @property
    def distance(self) -> float:
        """How far the range has moved, in its own widths. A wrong unit moves it furthest."""
        if not self.ranges or not np.isfinite(self.ranges).all():
            return 0
        (low, high), moved = self.ranges[0], np.ptp(self.ranges, axis=0).max()
        return float(moved / max(min(np.ptp(self.ranges, axis=1)), (high - low) / 1e6, 1e-300))


def drift_of(answer: Answer) -> Drift:
    state, counts = answer.state, answer.state.classifier.router.class_counts
    if state.familiarity is None or counts is None:
        cause = "columns" if state.schema.grams else "sample of its training rows; train it again"
        raise InvalidInputError(f"Drift cannot be measured: this model has no {cause}.")
    answered = np.delete(np.arange(answer.table.n_rows), list(answer.errors))
    if not len(answered):
        raise InvalidInputError(f"No row can be read. {next(iter(answer.errors.values()))}")
    count = min(_MOST_ROWS, blocks_of(answer.rows.features, _MOST_CELLS)[0].stop)
    rows = np.random.default_rng(0).permutation(answered)[:count]
    comparison = _Comparison(answer, rows)
    read = {*state.schema.read}
    shifts = [s for s in (*comparison.scalars(), *comparison.words()) if s.position in read]

    def has_drifted(found: _Shift) -> bool:
        return found.p_value * len(shifts) <= _FALSE_ALARMS

    def gravity(found: _Shift) -> tuple[bool, bool, float, float]:
        """New rows are expected to have later dates."""
        is_date = state.schema.columns[found.position].kind == "date"
        return has_drifted(found), not is_date, round(found.shift, 1), found.distance or found.shift

    columns = []
    for found in sorted(shifts, key=gravity, reverse=True):
        column = state.schema.columns[found.position]
        old, new = [_shown(column, ends) for ends in found.ranges] or (None, None)
        columns.append(
            ColumnDrift(
                name=column.name,
                shift=found.shift,
                drifted=has_drifted(found),
                sign=found.sign,
                p_value=found.p_value,
                training_range=old,
                new_range=new,
            )
        )
    predicted = np.bincount(answer.choices[answered], minlength=len(state.classes)) / len(answered)
    training = counts / counts.sum()
    few = [notice("drift_rows_few", rows=len(rows))] * (len(rows) < _FEWEST_TELLING_ROWS)
    skipped = row_errors(answer.table, answer.errors) if answer.options.on_error == "skip" else None
    mostly_unread = len(answer.errors) > max(2, _USUAL_UNREAD * answer.table.n_rows)
    assert answer.remoteness is not None
    return Drift(
        model_id=state.weights.model_id,
        rows=len(answered),
        drifted=any(column.drifted for column in columns) or mostly_unread,
        columns=columns,
        unfamiliar_share=np.mean(answer.remoteness[answered] > 1),
        classes=[
            ClassShare(label=label, predicted=now, training=then)
            for label, now, then in zip(state.classes, predicted, training, strict=True)
        ],
        errors=skipped,
        **as_fields([*answer.warnings, *skipped_rows(answer.table, answer.errors), *few]),
    )


def _shown(column: Column, ends: Sequence[float]) -> tuple[float | str, float | str] | None:
    if not np.isfinite(ends).all():
        return None
    return as_given(column, ends[0]), as_given(column, ends[1])


def _ranges(values: Array) -> Array:
    """Columns x 2; NaN for a column without a value."""
    ordered, last = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0) - 1
    places = np.round(np.outer([0.05, 0.95], last.clip(0))).astype(int)
    return np.take_along_axis(ordered, places, axis=0).T


def _without_composition(schema: Schema, old: Matrix, new: Matrix) -> tuple[Matrix, Matrix]:
    """One abundant count moves the shares of all the others. So each row is divided by its median
    ratio to the usual shares, among the columns that every training row has."""
    if sparse.issparse(old) or sparse.issparse(new):
        return old, new
    for block in schema.counts:
        places = schema.features_of[block.name]
        common = places[~np.any(old[:, places] == 0, axis=0) & np.any(old[:, places] > 0, axis=0)]
        if len(common) < _FEWEST_COMMON:
            continue
        usual, old, new = np.nanmedian(old[:, common], axis=0), old.copy(), new.copy()
        for rows in (old, new):
            sizes = np.median(np.nan_to_num(rows[:, common] / usual, nan=1), axis=1)
            rows[:, places] /= np.where(sizes > 0, sizes, 1)[:, None]
    return old, new


class _Comparison:
    def __init__(self, answer: Answer, rows: Array) -> None:
        assert answer.state.familiarity is not None
        self._state, self._rows = answer.state, rows
        self._old: Matrix = answer.state.familiarity.reference
        self._new: Matrix = answer.rows.features[rows]
        self._old, self._new = _without_composition(answer.state.schema, self._old, self._new)
        self._groups, self._encoded = answer.state.familiarity.groups, answer.rows.encoded
        self._group_size = self._rows_per_group(answer)

    def _rows_per_group(self, answer: Answer) -> float:
        """As the new rows show it, or else as in training."""
        if self._groups is None:
            return 1.0
        table, name = answer.table, self._state.schema.group_column
        if (position := ColumnIndex(table.names).find(name or "")) is None:
            sizes: Array = (
                np.bincount(self._groups) * self._state.summary.n_rows / len(self._groups)
            )
        else:
            names = np.array([group or "" for group in ids_of(table, position)])
            sizes = np.unique(names[self._rows], return_counts=True)[1]
        return float(min(sizes @ sizes / sizes.sum(), len(self._rows)))

    def _worth(self, old: Array) -> RowShares:
        return RowShares.of(old, self._groups, self._group_size)

    def scalars(self) -> Iterator[_Shift]:
        schema = self._state.schema
        positions, totals = list(schema.scalars), np.ones(len(schema.scalars))
        for counts in schema.counts:  # Shares are shown as counts of a typical row.
            totals[schema.features_of[counts.name]] = counts.total
        for block in spans(
            len(positions), _CELLS_AT_ONCE // (len(self._rows) + self._old.shape[0])
        ):
            old, new = dense(self._old[:, block]), dense(self._new[:, block])
            worth, lacks_old, lacks_new = self._worth(old), np.isnan(old), np.isnan(new)
            findings = {
                "values": distributions_differ(old, new, worth),
                "values out of range": ranges_differ(old, new, worth),
                "missing cells": self._shares(lacks_old, lacks_new),
            }
            gaps, p_values = np.array(list(findings.values())).swapaxes(0, 1)
            signs = np.array(list(findings))[p_values.argmin(axis=0)].tolist()
            adjusted = np.minimum(len(findings) * p_values.min(axis=0), 1).tolist()
            ends = np.stack([_ranges(old), _ranges(new)], 1)
            if schema.adaptation:  # Both are shown on the scale of the cohort's own files.
                ends = schema.adaptation.undone(ends.T, block).T
            ranges = (ends * totals[block, None, None]).tolist()
            yield from map(
                _Shift, positions[block], gaps.max(axis=0).tolist(), signs, adjusted, ranges
            )

    def _shares(self, old: Array, new: Array) -> Finding:
        worth = self._worth(old.astype(float))
        return shares_differ(old.sum(axis=0), len(old), new.sum(axis=0), len(new), worth)

    def words(self) -> Iterator[_Shift]:
        """Of a text, only whether it is there: new texts always have fewer of the known terms."""
        schema, n_old = self._state.schema, self._old.shape[0]
        for position, column in schema.worded.items():
            if position in schema.scalars:
                continue
            assert self._encoded is not None
            lacks = self._encoded.words[position].codes[self._rows] < 0
            features = np.flatnonzero(schema.owners == position)
            if column.kind != "categorical":
                usual = np.asarray(abs(self._old[:, features]).sum(axis=1)).ravel() == 0
                findings = {"missing cells": self._shares(usual[:, None], lacks[:, None])}
            else:
                named = features[[*map(bool, column.words)]]
                old, new = (dense(rows[:, named]) > 0 for rows in (self._old, self._new))
                lacked = (
                    dense(self._old[:, features[[w is None for w in column.words]]]).sum(axis=1) > 0
                )
                # A category that only one training row has counts as new, as it would if that row
                # were held out.
                was_new: Array = ~old.any(axis=1) & ~lacked
                if len(named) < MOST_CATEGORIES or n_old == self._state.summary.n_rows:
                    was_new |= old[:, old.sum(axis=0) == 1].any(axis=1)
                is_new: Array = ~new.any(axis=1) & ~lacks
                findings = {
                    "categories": self._shares(old, new),
                    "new categories": self._shares(was_new[:, None], is_new[:, None]),
                    "missing cells": self._shares(lacked[:, None], lacks[:, None]),
                }
            least = {
                sign: len(f.p_values) * f.p_values.min()
                for sign, f in findings.items()
                if len(f.gaps)
            }
            sign = min(least, key=least.__getitem__)
            shift = max(float(finding.gaps.max(initial=0)) for finding in findings.values())
            yield _Shift(position, shift, sign, min(1, len(findings) * least[sign]))

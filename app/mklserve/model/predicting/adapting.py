"""A model for a cohort that was measured on another scale."""

import warnings
from dataclasses import replace

import numpy as np

from mklserve.data.columns.codes import missing_codes
from mklserve.data.columns.schema import Adaptation, Schema
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError, refuse_any
from mklserve.learn.arrays import Array, dense
from mklserve.model.predicting.answers import skipped_rows
from mklserve.model.predicting.reading import blocks_of, read_rows
from mklserve.model.state import ModelState
from mklserve.notices import GUESSES_AT_CELLS, notice
from mklserve.options import PredictOptions

_FEWEST_ROWS = 20  # The mean of fewer is a quarter of a deviation off, and follows their classes.
_MOST_ROWS, _MOST_CELLS = 5000, 25_000_000
_MOST_GRADES = 5
_OUTLIER_REACH = 1.5  # Five deviations from the mean of a normal column.


def adapted(state: ModelState, table: Table, options: PredictOptions) -> ModelState:
    """Gives each column of the cohort the mean and the spread that it had in training."""
    schema = replace(state.schema, adaptation=None)
    if state.familiarity is None or not schema.scalars:
        raise InvalidInputError(
            "This model cannot be adapted: it has no numeric columns, or is from a release that "
            "kept no sample of its training rows."
        )
    rows = read_rows(schema, table, options)
    refuse_any(rows.warnings, GUESSES_AT_CELLS)
    for each in rows.warnings:
        if each.code in ("looks_logged", "looks_unlogged"):
            raise InvalidInputError(f"{each.finding} Convert them before you adapt.")
    readable = np.delete(np.arange(table.n_rows), [*rows.errors])
    if len(readable) < _FEWEST_ROWS:
        raise InvalidInputError(
            f"To adapt, a cohort needs at least {_FEWEST_ROWS} rows that can be read, in about "
            f"the training rows' mix of classes. This one has {len(readable)}."
        )
    count = min(_MOST_ROWS, blocks_of(rows.features, _MOST_CELLS)[0].stop)
    some = np.sort(np.random.default_rng(0).permutation(readable)[:count])
    old, new = (
        dense(features[:, : len(schema.scalars)])
        for features in (state.familiarity.reference, rows.features[some])
    )
    for feature, codes in missing_codes(new).items():
        new[np.isin(new[:, feature], codes), feature] = np.nan
    adaptation = _matching(schema, old, new)
    changed = int(np.sum((adaptation.factor != 1) | (adaptation.shift != 0)))
    told = notice("adapted", columns=changed, rows=len(readable))
    kept = [each for each in state.summary.notices if each.code != "adapted"]
    notices = [*kept, *skipped_rows(table, rows.errors), told]
    return replace(
        state,
        schema=replace(schema, adaptation=adaptation),
        summary=replace(state.summary, notices=notices),
    )


def _matching(schema: Schema, old: Array, new: Array) -> Adaptation:
    """Counts and intensities are only multiplied, since the model takes their logarithms."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        before, now = _without_outliers(old), _without_outliers(new)
        factor = np.nanstd(before, axis=0) / np.nanstd(now, axis=0)
        shift = np.nanmean(before, axis=0) - factor * np.nanmean(now, axis=0)
        for logged in (schema.features_of[b.name] for b in schema.measured if b.kind != "plain"):
            before, now = (
                _without_outliers(np.log(np.where(v > 0, v, np.nan)[:, logged])) for v in (old, new)
            )
            factor[logged] = np.exp(np.nanmean(before, axis=0) - np.nanmean(now, axis=0))
            shift[logged] = 0
    is_changed = np.array(
        [c.kind == "numeric" and p not in schema.doubtful for p, c in schema.scalars.items()]
    )
    is_changed &= (factor > 0) & np.isfinite(factor + shift)
    is_changed &= 2 * np.sum(~np.isnan(new), axis=0) >= _FEWEST_ROWS
    steps = np.sum(np.diff(np.sort(old, axis=0), axis=0) > 0, axis=0)
    for feature in np.flatnonzero(
        steps < _MOST_GRADES
    ):  # A grade or a sex means the same anywhere.
        known = new[~np.isnan(new[:, feature]), feature]
        is_changed[feature] &= not np.isin(known, old[:, feature]).all()
    return Adaptation(np.where(is_changed, factor, 1), np.where(is_changed, shift, 0))


def _without_outliers(values: Array) -> Array:
    """One wild cell would otherwise set its column's scale. Tenths are used in place of quartiles,
    which are equal in a column that is mostly zero."""
    ordered, last = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0) - 1
    places = np.round(np.outer([0.1, 0.9], last.clip(0))).astype(int)
    low, high = np.take_along_axis(ordered, places, axis=0)
    reach = np.where(high > low, _OUTLIER_REACH * (high - low), np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)

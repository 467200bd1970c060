"""What a block of numbers is: counts, intensities or plain numbers.

Counts, and proportions, say only how a row's total is shared out, so each row is divided by its own
total here. Kernels then take the logarithm of both counts and intensities, inside each fold.
"""

import statistics
from collections.abc import Collection

import numpy as np
from scipy import sparse

from mklserve.data.columns.schema import Measured, Schema
from mklserve.data.tables.table import Array, Matrix
from mklserve.errors import InvalidInputError

FEWEST_COLUMNS = 20
_JUDGED_ROWS, _JUDGED_CELLS = 500, 5_000_000
_LEAST_SPREAD = 0.5  # Of the logarithms in a column. Below it they would change little.
LEAST_DEPTH = 1000  # A document has fewer words.
_LARGEST_PIXEL = 255
_WIDEST_TABLE = 100  # Of business figures, which are whole and uneven too.


def describe(
    name: str, told: str | None, features: Matrix, rows: Array, columns: Array, places: Array
) -> Measured:
    """From the training `rows`. `places` are the features of `columns`."""
    count = int(np.clip(_JUDGED_CELLS // len(places), 20, _JUDGED_ROWS))
    values = _dense(features[rows[:: -(-len(rows) // count)]][:, places])
    values = values[~np.isnan(values).all(axis=1)]
    if told not in (None, "plain") and (features[rows][:, places] < 0).sum():
        raise InvalidInputError(
            f"measurements: {name!r} has negative values, so it cannot be {told}. If they are "
            "logarithms already, it is plain."
        )
    given = columns
    kind = told or (_kind(values) if len(values) and len(columns) >= FEWEST_COLUMNS else "plain")
    if kind == "counts" and told is None:
        are_counts = _follow_total(values)
        values, columns = values[:, are_counts], columns[are_counts]
    totals = np.nansum(np.abs(values), axis=1)
    total = float(np.median(totals[totals > 0])) if totals.any() else 1.0
    detected = np.mean(values > 0, axis=0) if kind == "counts" else None
    every = (
        row_totals(features, places[np.isin(given, columns)])[rows] if kind == "counts" else totals
    )
    low = float(np.min(every, where=every > 0, initial=total))
    return Measured(name, kind, columns.tolist(), peak_of(values), total, detected, low)


def _dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def _kind(values: Array) -> str:
    known = np.nan_to_num(values)
    common = known[:, (known > 0).sum(axis=0) >= 5]
    if known.min() < 0 or not common.size:
        return "plain"
    logs = np.log(np.where(common > 0, common, np.nan))
    spread = float(np.median(np.nanstd(logs, axis=0)))
    may_be_counts = known.shape[1] > _WIDEST_TABLE or _share_a_unit(known)
    if (
        may_be_counts
        and _has_one_total(known)
        and spread >= _LEAST_SPREAD
        and _unevenness(known) > 4
    ):
        # Rows of unit length, as of weighted words, vary far less from their least to their most.
        return "counts" if np.median(_spans(known)) > 50 else "plain"
    if may_be_counts and _are_reads(known) and _are_uneven(known, spread):
        return "counts" if known.shape[1] > _WIDEST_TABLE or _rise_together(known) else "plain"
    return "intensities" if spread >= _LEAST_SPREAD and _are_intensities(known, logs) else "plain"


def _share_a_unit(values: Array) -> bool:
    """Not if one column is most of nearly every row's total, as an income or a year is."""
    is_most = 2 * values > values.sum(axis=1, keepdims=True)
    return bool(is_most.mean(axis=0).max() < 0.9)


def _rise_together(values: Array) -> bool:
    """Whether a typical column correlates with its row's total, as counts do with sequencing
    depth."""
    common = values[:, (np.mean(values > 0, axis=0) > 0.5) & (np.ptp(values, axis=0) > 0)]
    own, rest = np.log1p(common), np.log1p(values.sum(axis=1, keepdims=True) - common)
    products = np.mean((own - own.mean(axis=0)) * (rest - rest.mean(axis=0)), axis=0)
    # By chance a correlation is about one over the root of the number of rows.
    by_chance = own.std(axis=0) * rest.std(axis=0) / np.sqrt(len(values))
    return bool(2 * np.sum(products > 2 * by_chance) > common.shape[1])


def _has_one_total(values: Array) -> bool:
    """Proportions add up to about the same in every row, or to at most 1 or 100."""
    totals = values.sum(axis=1)
    low, usual, high = np.percentile(totals, [10, 50, 90])
    is_capped = any(0.5 * whole < low and totals.max() < 1.001 * whole for whole in (1, 100))
    return bool(high - low < 0.1 * usual or is_capped)


def _are_reads(values: Array) -> bool:
    """Reads are whole numbers that go down to a few, add up to many, and have no ceiling."""
    is_deep = np.median(values.sum(axis=1)) >= LEAST_DEPTH and values.max() > _LARGEST_PIXEL
    is_open = np.sum(values == values.max()) <= 2 and np.median(values[values > 0]) > 2
    return bool(_whole_share(values) >= 0.9 and _has_small(values) and is_deep and is_open)


def _are_uneven(values: Array, spread: float) -> bool:
    """The columns differ by orders of magnitude, or the rows in depth."""
    low, high = np.percentile(values.sum(axis=1), [10, 90])
    unevenness = _unevenness(values)
    return bool((unevenness >= 30 and spread >= 0.3) or (unevenness > 2 and high > 2 * low))


def _are_intensities(values: Array, logs: Array) -> bool:
    """They are mostly there, and more skewed than their logarithms. Small whole numbers among
    others make an ordinary table."""
    skew, log_skew = (np.median(_skews(each)) for each in (np.exp(logs), logs))
    is_one_sort = _whole_share(values) <= 0.1 or not _has_small(values)
    return bool(is_one_sort and skew > max(1.2, abs(log_skew)) and np.mean(values > 0) > 0.4)


def _unevenness(values: Array) -> float:
    means = values.mean(axis=0)
    return float(means.max() / np.median(means[means > 0]))


def _whole_share(values: Array) -> float:
    return float(np.mean(np.all(values % 1 == 0, axis=0)[values.any(axis=0)]))


def _has_small(values: Array) -> bool:
    return bool(np.median(np.min(values, axis=1, where=values > 0, initial=np.inf)) <= 50)


def _spans(values: Array) -> Array:
    return np.asarray(values.max(axis=1) / np.min(values, 1, where=values > 0, initial=np.inf))


def _skews(values: Array) -> Array:
    centred = values - np.nanmean(values, axis=0)
    standard = centred / np.maximum(np.nanstd(values, axis=0), 1e-300)
    return np.asarray(np.nanmean(standard * standard * standard, axis=0))


def _follow_total(values: Array) -> Array:
    """Which columns may be shares of the total. An age among the genes varies less than it does."""
    totals = np.nansum(values, axis=1)
    spreads = np.ma.masked_invalid(np.log(np.maximum(values, 1e-9))).std(axis=0).filled(np.inf)
    return np.asarray(spreads >= np.log(totals[totals > 0]).std() / 2)


def peak_of(values: Array) -> float:
    """A typical row's largest size over its mean one. Every request pays for this, and numpy's
    own functions for NaN and medians take a third of a small one's time."""
    sizes = np.fmax(np.abs(values), 0)
    rows = zip(sizes.max(1, initial=0), sizes.sum(1), (~np.isnan(values)).sum(1), strict=True)
    peaks = [largest * known / total for largest, total, known in rows if total]
    return float(statistics.median(peaks or [1]))


def row_totals(features: Matrix, places: Array) -> Array:
    block = abs(features[:, places])
    np.nan_to_num(block.data if sparse.issparse(block) else block, copy=False)
    return np.asarray(block.sum(axis=1))


def as_shares(schema: Schema, features: Matrix, without_totals: Collection[str] = ()) -> Matrix:
    """Each count over its row's total; or, where that is unknown, over the typical one."""
    shares = features.copy() if schema.counts else features
    for block in schema.counts:
        places = schema.features_of[block.name]
        totals = row_totals(features, places)
        totals[(totals == 0) | (block.name in without_totals)] = block.total
        if sparse.issparse(shares):
            inside = np.isin(shares.indices, places)
            shares.data[inside] /= np.repeat(totals, np.diff(shares.indptr))[inside]
        else:
            shares[:, places] /= totals[:, None]
    return shares


def may_be_zeros(block: Measured, lacking: Collection[int]) -> bool:
    """Whether a table that lacks these columns can have left them out for being undetected."""
    assert block.detected is not None
    is_lacking, ever_present = np.isin(block.columns, list(lacking)), block.detected > 0.95
    has_most = block.detected[~is_lacking].sum() >= 0.4 * block.detected.sum()
    return bool(has_most and np.sum(is_lacking & ever_present) <= 1 + 0.2 * ever_present.sum())

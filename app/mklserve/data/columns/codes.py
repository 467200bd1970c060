"""Numbers that measure nothing: codes for a category, for a band, or for a missing value."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklserve.data.columns.base import Survey
from mklserve.data.study.ids import heading_of
from mklserve.data.tables.numbers import LIMIT
from mklserve.data.tables.table import Array

# A lone 9 is too often a real count.
MISSING_CODES = (-9, *(sign * (10**digits - 1) for digits in range(2, 8) for sign in (-1, 1)))

_PADDED = r"^\s*0\d+\s*$"
_PROBED_ROWS, _WIDEST_PROBED = 200, 2000  # Wider tables are of measurements.
_MOST_BANDS = 10


def named_as_code(name: str, values: Array) -> bool:
    if heading_of(name) not in ("code", "id"):
        return False
    known = values[~np.isnan(values)]
    return bool(np.all(known % 1 == 0) and 2 < len(np.unique(known)) <= len(known) / 2)


def written_as_codes(survey: Survey, positions: Sequence[int], values: Array) -> set[int]:
    """The columns of bands such as <40 and >=40, or in which leading zeros are usual."""
    table, rows = survey.cells.table, survey.rows[:_PROBED_ROWS]
    found = set[int]()
    for column, position in enumerate(positions if len(positions) <= _WIDEST_PROBED else ()):
        if (cells := table.column(position)).type != pa.string():
            continue
        if not pc.any(pc.match_substring_regex(cells.take(rows), f"{_PADDED}|{LIMIT}")).as_py():
            continue
        words, own = survey.words(position)[0], values[survey.rows, column]
        distinct = np.unique(own[~np.isnan(own)])
        if limits := [word for word in words if re.match(LIMIT, word)]:
            are_lost = len(distinct) < len(words) or len(limits) == len(words)
            is_code = are_lost and len(words) <= _MOST_BANDS
        else:
            padded = sum(count for word, count in words.items() if re.match(_PADDED, word))
            is_code = not np.any(distinct % 1) and padded > max(1, len(own) / 10)
        found |= {position} if is_code else set()
    return found


def missing_codes(values: Array) -> dict[int, list[float]]:
    """By column, the nines that lie far outside its other values."""
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    found = {}
    for column in np.flatnonzero(np.isin(low, MISSING_CODES) | np.isin(high, MISSING_CODES)):
        own = values[~np.isnan(values[:, column]), column]
        is_code = np.isin(own, MISSING_CODES)
        is_code &= (own < own[~is_code].min(initial=np.inf)) | (
            own > own[~is_code].max(initial=-np.inf)
        )
        if is_code.all() or not np.ptp(rest := own[~is_code]):
            continue
        codes, counts = np.unique(own[is_code], return_counts=True)
        are_far = lie_far_outside(codes, rest.min(), rest.max())
        may_be_outliers = (counts == 1) & ((codes > 0) | ((codes == -9) & (rest.min() < 0)))
        if len(codes := codes[are_far & ~may_be_outliers]):
            found[int(column)] = codes.tolist()
    return found


def lie_far_outside(codes: Array, low: Array | float, high: Array | float) -> Array:
    """By the range's own width, or below zero where no value is."""
    width = high - low
    return np.asarray((codes > high + width) | (codes < np.where(low < 0, low - width, 0)))

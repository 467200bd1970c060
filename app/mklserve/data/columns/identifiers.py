"""Columns that only tell rows apart. In a sorted file they would give the answer away."""

import re

import numpy as np

from mklserve.data.table import Array

_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|index|idx|row([ _.]?(id|no|num|number|names?))?|no\.?|#"
    r"|unnamed: [\d.]+|\.\.\.1)|.*[a-z]I[Dd]"
)
_FEWEST_COUNTED = 10


def is_named_as_id(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def may_count_rows(values: Array) -> Array:
    """For each column, whether its first values rise: a quick test that few pass."""
    first = values[:_FEWEST_COUNTED]
    return np.asarray(~np.any(first[1:] <= first[:-1], axis=0))


def numbers_identify(name: str, values: Array, rows: Array, may_count: bool) -> bool:
    known = values[~np.isnan(values)]
    if not (np.isfinite(known).all() and np.array_equal(known, np.round(known))):
        return False
    if is_named_as_id(name) and len(np.unique(known)) >= max(3, 0.9 * len(values)):
        return True
    rising = may_count and len(known) >= _FEWEST_COUNTED and np.all(np.diff(known) > 0)
    return bool(rising and np.ptp(known) < 1.5 * (np.ptp(rows[~np.isnan(values)]) + 1))


def words_identify(name: str, known: int, distinct: int) -> bool:
    return known - distinct <= known / 10 and (known >= 8 or (known > 2 and is_named_as_id(name)))

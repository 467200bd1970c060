"""Columns that are the target in disguise."""

import numpy as np

from mklserve.data.tables.table import Array

_FEWEST_ROWS = 16
_FALSE_ALARMS = 0.05  # The chance that any column of a table follows the target by chance.
_MOST_VALUES = 50


def follows_target(codes: Array, labels: Array, n_columns: int, may_be_ids: bool) -> str | None:
    """ "recoded" if each of a column's values has one class, and "groups classes" if each class has
    one value. `codes` are -1 for a missing value, which is tried both as a value and as none."""
    for some in (codes >= 0, slice(None)):
        own, classes = codes[some] + 1, labels[some]
        if len(own) >= max(_FEWEST_ROWS, len(codes) / 4) and _leaks(
            own, classes, n_columns, may_be_ids
        ):
            return "recoded" if _pairs(own, classes) == len(np.unique(own)) else "groups classes"
    return None


def may_follow_target(values: Array, labels: Array) -> Array:
    """For each column, whether on these few rows its value fixes the class, or the class it."""
    if len(values) > 2 * _MOST_VALUES:  # Measurements show early that they have many values.
        first = np.sort(values[: 2 * _MOST_VALUES], axis=0)
        if np.all(np.sum(first[1:] > first[:-1], axis=0) >= _MOST_VALUES):
            return np.zeros(values.shape[1], dtype=bool)
    order = values.argsort(axis=0)
    ordered, classes = np.take_along_axis(values, order, 0), labels[order]
    same = ordered[1:] == ordered[:-1]
    # On few rows, a measurement whose values never repeat would otherwise seem to fix the class.
    most = min(_MOST_VALUES, max(0.75 * len(values), 2 * len(np.unique(labels))))
    few = np.count_nonzero(~same & ~np.isnan(ordered[1:]), axis=0) < most
    fixes_class = ~np.any(same & (classes[1:] != classes[:-1]), axis=0)
    _, firsts, which = np.unique(labels, return_index=True, return_inverse=True)
    usual = values[firsts[which]]
    fixed_by_class = ~np.any((values > usual) | (values < usual), axis=0)
    return np.asarray(few & (fixes_class | (fixed_by_class & ~same.all(axis=0))))


def _pairs(codes: Array, labels: Array) -> int:
    return len(np.unique(codes.astype(np.int64) * (labels.max() + 1) + labels))


def _leaks(codes: Array, labels: Array, n_columns: int, may_be_ids: bool) -> bool:
    n_values, n_pairs = len(np.unique(codes)), _pairs(codes, labels)
    # A symptom that marks one or two classes is a real feature, and no recoded target.
    lopsided = np.bincount(codes).max() > 0.6 * len(codes)
    follows = n_pairs == n_values or (n_pairs == len(np.unique(labels)) and not lopsided)
    # Nor is a measurement that happens to part the classes: it has many values for each.
    is_few = 1 < n_values <= min(_MOST_VALUES, max(len(codes) / 10, 2 * labels.max() + 2))
    are_ids = may_be_ids and n_pairs == n_values and np.median(np.bincount(codes)[codes]) > 1
    parts, others = (codes, labels) if n_pairs == n_values else (labels, codes)
    is_suspect = are_ids or (follows and is_few)
    return bool(is_suspect and n_columns * _chance_of_pure(parts, others) < _FALSE_ALARMS)


def _chance_of_pure(parts: Array, others: Array) -> float:
    """At most the chance that each part's rows would all have one value, if those were shuffled."""
    sizes, counts = (np.unique(each, return_counts=True)[1] for each in (parts, others))
    return float(np.prod(np.sum((counts / len(others)) ** sizes[:, None], axis=1)))

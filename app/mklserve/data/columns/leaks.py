"""Columns that are the target in disguise."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from mklserve.data.columns.schema import Schema
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Array, Matrix

_FEWEST_ROWS, _PROBED_ROWS = 16, 200
_FALSE_ALARMS = 0.05  # The chance that any column of a table follows the target by luck.
_MOST_VALUES, _AT_ONCE = 50, 5000


def following_the_target(
    schema: Schema,
    cells: Cells,
    sources: Sequence[int],
    features: Matrix,
    rows: Array,
    labels: Array,
) -> dict[int, bool]:
    """The columns that follow the target exactly, where they have a value. Each is True if it
    tells the class, and False if it only groups the classes. `features` and `labels` are those of
    the training `rows`."""
    if len(rows) < _FEWEST_ROWS:
        return {}
    suspects = [p for p, column in schema.worded.items() if column.kind == "categorical"]
    if not sparse.issparse(features):
        probed = np.linspace(0, len(rows) - 1, min(len(rows), _PROBED_ROWS)).astype(int)
        width = len(schema.scalars)
        blocks = (slice(at, min(at + _AT_ONCE, width)) for at in range(0, width, _AT_ONCE))
        may = chain.from_iterable(_may_leak(features[probed, b], labels[probed]) for b in blocks)
        suspects += [position for position, leaks in zip(schema.scalars, may, strict=True) if leaks]
    following = {}
    for position in sorted(suspects):
        codes = cells.categories(sources[position])[1][rows] + 1
        for some in (codes > 0, slice(None)):  # Without its gaps, and with them as a value.
            own, classes = codes[some], labels[some]
            if len(own) >= max(_FEWEST_ROWS, len(rows) / 4) and _leaks(
                own, classes, len(schema.used)
            ):
                following[position] = _pairs(own, classes) == len(np.unique(own))
                break
    return following


def _may_leak(values: Array, labels: Array) -> Array:
    """For each column, whether on these few rows its value fixes the class, or the class it."""
    if len(values) > 2 * _MOST_VALUES:  # Measurements show early that they have many values.
        first = np.sort(values[: 2 * _MOST_VALUES], axis=0)
        if np.all(np.sum(first[1:] > first[:-1], axis=0) >= _MOST_VALUES):
            return np.zeros(values.shape[1], dtype=bool)
    order = values.argsort(axis=0)
    ordered, classes = np.take_along_axis(values, order, 0), labels[order]
    same = ordered[1:] == ordered[:-1]
    few = np.count_nonzero(~same & ~np.isnan(ordered[1:]), axis=0) < _MOST_VALUES
    fixes_class = ~np.any(same & (classes[1:] != classes[:-1]), axis=0)
    _, firsts, which = np.unique(labels, return_index=True, return_inverse=True)
    fixed_by_class = ~np.any(np.abs(values - values[firsts[which]]) > 0, axis=0)
    return np.asarray(few & (fixes_class | (fixed_by_class & ~same.all(axis=0))))


def _pairs(codes: Array, labels: Array) -> int:
    return len(np.unique(codes.astype(np.int64) * (labels.max() + 1) + labels))


def _leaks(codes: Array, labels: Array, n_columns: int) -> bool:
    n_values, n_pairs = len(np.unique(codes)), _pairs(codes, labels)
    # A symptom that marks one or two classes is an honest feature, not a grouping.
    lopsided = np.bincount(codes).max() > 0.6 * len(codes)
    follows = n_pairs == n_values or (n_pairs == len(np.unique(labels)) and not lopsided)
    # Nor is a measurement that happens to part the classes: it has many values for each.
    is_few = 1 < n_values <= min(_MOST_VALUES, max(len(codes) / 10, 2 * labels.max() + 2))
    parts, others = (codes, labels) if n_pairs == n_values else (labels, codes)
    return follows and is_few and n_columns * _chance_of_pure(parts, others) < _FALSE_ALARMS


def _chance_of_pure(parts: Array, others: Array) -> float:
    """At most the chance that each part's rows would all have one value, if those were shuffled."""
    sizes, counts = (np.unique(each, return_counts=True)[1] for each in (parts, others))
    return float(np.prod([np.sum((counts / len(others)) ** size) for size in sizes]))

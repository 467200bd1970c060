"""Columns that would make an accuracy mislead: the target in disguise, or a subject's id."""

import re
from collections.abc import Mapping
from itertools import chain

import numpy as np
from scipy import sparse

from mklserve.column_names import fold
from mklserve.data.columns.schema import Schema
from mklserve.data.study.ids import is_named_as_id
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Array, Matrix
from mklserve.notices import Notice, notice

_FEWEST_ROWS, _PROBED_ROWS = 16, 200
_FALSE_ALARMS = 0.05  # The chance that any column of a table follows the target by luck.
_MOST_VALUES, _AT_ONCE = 50, 5000
_SUBJECT = re.compile(r"(subject|patient|participant|donor|individual|animal|mouse|group)( .*)?")
_FEWEST_SUBJECTS = 6


def leak_warnings(
    schema: Schema,
    cells: Cells,
    sources: Mapping[int, int],
    features: Matrix,
    rows: Array,
    labels: Array,
) -> list[Notice]:
    """Of columns that are the target under another name, or a grouping of it. `features` and
    `labels` are those of the training `rows`."""
    if len(rows) < _FEWEST_ROWS:
        return []
    suspects = [p for p, column in schema.worded.items() if column.kind == "categorical"]
    if not sparse.issparse(features):
        probed = np.linspace(0, len(rows) - 1, min(len(rows), _PROBED_ROWS)).astype(int)
        width = len(schema.scalars)
        blocks = (slice(at, min(at + _AT_ONCE, width)) for at in range(0, width, _AT_ONCE))
        may = chain.from_iterable(_may_leak(features[probed, b], labels[probed]) for b in blocks)
        suspects += [position for position, leaks in zip(schema.scalars, may, strict=True) if leaks]
    return [
        notice("target_leak", column=schema.names[position])
        for position in sorted(suspects)
        if _leaks(cells.categories(sources[position])[1][rows] + 1, labels, len(schema.used))
    ]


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


def repeated_id_warnings(
    schema: Schema, cells: Cells, sources: Mapping[int, int], rows: Array, labels: Array
) -> list[Notice]:
    """Of the id column if it repeats, or else of a column that looks like the subjects' ids."""
    for position, column in enumerate(schema.columns):
        is_id = column.name == schema.id_column
        if column.left_out in ("constant", "empty"):
            continue
        if not (is_id or is_named_as_id(column.name) or _SUBJECT.fullmatch(fold(column.name))):
            continue
        codes = cells.categories(sources[position])[1][rows]
        known, distinct = codes >= 0, len(np.unique(codes[codes >= 0]))
        repeats = np.count_nonzero(known) - distinct
        # The ids of a few sites or products repeat too, but do not go with one label each.
        many = distinct >= _FEWEST_SUBJECTS and repeats > len(rows) / 10
        if repeats and (is_id or (many and _pairs(codes[known], labels[known]) <= 1.2 * distinct)):
            return [notice("ids_repeat", column=column.name, distinct=distinct, rows=len(rows))]
    return []

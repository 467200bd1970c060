"""Applies a Schema: from cells to features, the same way for training and for prediction."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mklserve.data.columns.base import Reading, ScalarColumn
from mklserve.data.columns.grams import gram_features
from mklserve.data.columns.schema import Schema
from mklserve.data.tables.table import Array, Matrix, Table, side_by_side

_LARGEST_NUMBER = 1e100  # Squares and sums of anything smaller stay finite.


@dataclass(frozen=True)
class Encoded:
    features: Matrix
    absent: Mapping[str, Array] = field(default_factory=dict)  # View to the rows that lack it.
    gaps: Matrix | None = None  # Rows x `gap_columns`; None if no cell is missing.


def gap_columns(schema: Schema) -> list[int]:
    return [*schema.scalars, *schema.worded]


def is_encoded(schema: Schema, table: Table) -> bool:
    """Whether the table's block is its features: the usual request, which needs no more work."""
    return (
        schema.is_plain
        and not table.origin.named
        and isinstance(table.block, np.ndarray)
        and len(table.names) == table.block_width == len(schema.columns)
        and bool(np.abs(table.block).max() <= _LARGEST_NUMBER)  # False for a NaN too.
    )


def encode(
    schema: Schema, reading: Reading, sources: Mapping[int, int], allow_absent_views: bool = False
) -> Encoded:
    table = reading.cells.table
    scalars = _scalars(schema, reading, sources)
    gaps = [_is_nan(scalars)]
    parts = [scalars, gaps[0][:, schema.flagged]]
    for position, column in schema.worded.items():
        if position not in sources:  # A panel does not read it.
            parts.append(sparse.csr_array((table.n_rows, len(column.words))))
            parts[-1] = parts[-1] if column.is_sparse else parts[-1].toarray()
            gaps.append(np.zeros((table.n_rows, 1), dtype=bool))
            continue
        texts, codes = reading.cells.categories(sources[position])
        parts.append(column.features(reading, texts)[codes])
        gaps.append(codes[:, None] < 0)
    kernels, has_kernel = gram_features(schema, table, allow_absent_views)
    all_gaps = _stacked(gaps, table.n_rows) if any(part.sum() for part in gaps) else None
    absent = _absent_views(schema, table, all_gaps, has_kernel)
    features = _stacked([*parts, *kernels], table.n_rows)
    features = features if sparse.issparse(features) else np.ascontiguousarray(features, np.float64)
    return Encoded(features, absent, all_gaps)


def _stacked(parts: list[Matrix], n_rows: int) -> Matrix:
    ends = np.cumsum([part.shape[1] for part in parts])
    placed = [
        (range(end - part.shape[1], end), part) for end, part in zip(ends, parts, strict=True)
    ]
    return side_by_side(placed, n_rows)


def _is_nan(values: Matrix) -> Matrix:
    return values != values


def _scalars(schema: Schema, reading: Reading, sources: Mapping[int, int]) -> Matrix:
    """A column without a source is zero."""
    columns, at = (
        list(schema.scalars.values()),
        np.array([sources.get(p, -1) for p in schema.scalars]),
    )
    by_kind: dict[type[ScalarColumn], list[int]] = {}
    for i in np.flatnonzero(at >= 0).tolist():
        by_kind.setdefault(type(columns[i]), []).append(i)
    parts = [
        (some, kind.values_of_all([columns[i] for i in some], reading, at[some]))
        for kind, some in by_kind.items()
    ]
    n_rows = reading.cells.table.n_rows
    if zeros := np.flatnonzero(at < 0).tolist():
        make = sparse.csr_array if any(sparse.issparse(part) for _, part in parts) else np.zeros
        parts.append((zeros, make((n_rows, len(zeros)))))
    values = side_by_side(parts, n_rows)
    stored = values.data if sparse.issparse(values) else values
    if not (np.any(stored > _LARGEST_NUMBER) or np.any(stored < -_LARGEST_NUMBER)):
        return values
    rows, features = (abs(values) > _LARGEST_NUMBER).nonzero()
    complaint = (
        f"is infinite or beyond {_LARGEST_NUMBER:g}. Give a finite number, or leave the cell empty."
    )
    for feature in dict.fromkeys(features.tolist()):
        reading.refuse(rows[features == feature], columns[feature].name, lambda row: complaint)
    values = values.copy()
    values[rows, features] = np.nan
    return values


def _absent_views(
    schema: Schema, table: Table, gaps: Matrix | None, has_kernel: Mapping[str, Array]
) -> dict[str, Array]:
    """A view is absent from a row when all its cells there are missing, or its file lacks it."""
    if gaps is None and not (table.view_files or has_kernel):
        return {}
    gap_of, absent = {position: i for i, position in enumerate(gap_columns(schema))}, {}
    for view, parts in schema.views.items():
        by_source: dict[str | None, list[int]] = {}
        for position in parts.columns:
            by_source.setdefault(schema.columns[position].source, []).append(gap_of[position])
        has = np.zeros(table.n_rows, dtype=bool)
        for source, columns in by_source.items():
            filled = True if gaps is None else gaps[:, columns].sum(axis=1) < len(columns)
            has |= filled & (file.has if (file := table.view_files.get(source or "")) else True)
        for name in parts.grams:
            has |= has_kernel[name]
        if not has.all():
            absent[view] = ~has
    return absent

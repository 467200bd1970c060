"""Applies a Schema: from cells to features, the same way for training and for prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mklserve.data.columns.base import Reading, ScalarColumn, Words
from mklserve.data.columns.grams import gram_features
from mklserve.data.columns.schema import Schema
from mklserve.data.tables.table import Array, Matrix, Table, side_by_side

_LARGEST_NUMBER = 1e100  # Squares and sums of anything smaller stay finite.


@dataclass(frozen=True)
class Encoded:
    """A table's numbers and codes, which take no more room than its cells did. Its features can be
    far wider, as when it lacks a large view, so they are made for some rows at a time."""

    schema: Schema
    values: Matrix  # The scalar columns that the table lacks share one column here.
    places: Array  # Each scalar column's place in `values`.
    words: Mapping[int, Words]  # By the column's position.
    kernels: Sequence[Array]
    absent: Mapping[str, Array] = field(default_factory=dict)  # View to the rows that lack it.

    def features(self, rows: Array | slice = slice(None)) -> Matrix:
        scalars = self.values[rows]
        if len(self.places) > scalars.shape[1]:
            scalars = scalars[:, self.places]
        parts = [scalars, _is_nan(scalars[:, self.schema.flagged])]
        for position, words in self.words.items():
            part = words.features[words.codes[rows]]
            parts.append(part if self.schema.worded[position].is_sparse else part.toarray())
        features = _stacked([*parts, *(kernel[rows] for kernel in self.kernels)], scalars.shape[0])
        return features if sparse.issparse(features) else np.ascontiguousarray(features, np.float64)

    @property
    def row_size(self) -> int:
        """How many numbers a row's features take, beyond those that the table held sparsely."""
        sparse_width = sum(len(c.words) for c in self.schema.worded.values() if c.is_sparse)
        if sparse.issparse(self.values):
            sparse_width += self.values.shape[1]
        return len(self.schema.owners) - sparse_width + sum(k.shape[1] for k in self.kernels)

    def gap_counts(self, rows: Array | slice = slice(None)) -> dict[int, int]:
        """For each column's position, how many of these rows have no value in it."""
        in_scalars = self._gaps[rows].sum(axis=0)[self.places].tolist()
        in_words = {p: int(np.sum(words.codes[rows] < 0)) for p, words in self.words.items()}
        return dict(zip(self.schema.scalars, in_scalars, strict=True)) | in_words

    def has_value(self, columns: Sequence[int]) -> Array:
        """For each row, whether it has a value in any of these columns."""
        places = np.unique(self.places[np.isin(list(self.schema.scalars), columns)])
        has: Array = self._gaps[:, places].sum(axis=1) < len(places)
        for position in self.words.keys() & columns:
            has |= self.words[position].codes >= 0
        return has

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self._gaps.sum() or any(w.codes.min() < 0 for w in self.words.values()))

    @cached_property
    def _gaps(self) -> Matrix:
        return _is_nan(self.values)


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
    values, places = _scalars(schema, reading, sources)
    words = {}
    for position, column in schema.worded.items():
        if position in sources:
            words[position] = column.encoded(reading, sources[position])
        else:  # A panel does not read it.
            zeros = np.broadcast_to(0, table.n_rows)
            words[position] = Words(sparse.csr_array((1, len(column.words))), zeros)
    kernels, has_kernel = gram_features(schema, table, allow_absent_views)
    encoded = Encoded(schema, values, places, words, kernels)
    return replace(encoded, absent=_absent_views(encoded, table, has_kernel))


def _stacked(parts: list[Matrix], n_rows: int) -> Matrix:
    ends = np.cumsum([part.shape[1] for part in parts])
    placed = [
        (range(end - part.shape[1], end), part) for end, part in zip(ends, parts, strict=True)
    ]
    return side_by_side(placed, n_rows)


def _is_nan(values: Matrix) -> Matrix:
    return values != values


def _scalars(schema: Schema, reading: Reading, sources: Mapping[int, int]) -> tuple[Matrix, Array]:
    """The values of each distinct source, and each scalar column's place among them. A column
    without a source is zero."""
    every = np.array([sources.get(p, -1) for p in schema.scalars], dtype=np.int64)
    _, firsts, which = np.unique(every, return_index=True, return_inverse=True)
    firsts, places = np.sort(firsts), np.argsort(np.argsort(firsts))[which]
    scalars, at = list(schema.scalars.values()), every[firsts]
    columns = [scalars[first] for first in firsts.tolist()]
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
        parts.append((zeros, make((n_rows, 1))))
    return _within_bounds(side_by_side(parts, n_rows), columns, reading), places


def _within_bounds(values: Matrix, columns: Sequence[ScalarColumn], reading: Reading) -> Matrix:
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
    encoded: Encoded, table: Table, has_kernel: Mapping[str, Array]
) -> dict[str, Array]:
    """A view is absent from a row when all its cells there are missing, or its file lacks it."""
    if not (encoded.has_gaps or table.view_files or has_kernel):
        return {}
    schema, absent = encoded.schema, {}
    for view, parts in schema.views.items():
        by_source: dict[str | None, list[int]] = {}
        for position in parts.columns:
            by_source.setdefault(schema.columns[position].source, []).append(position)
        has = np.zeros(table.n_rows, dtype=bool)
        for source, columns in by_source.items():
            filled = encoded.has_value(columns) if encoded.has_gaps else True
            has |= filled & (file.has if (file := table.view_files.get(source or "")) else True)
        for name in parts.grams:
            has |= has_kernel[name]
        if not has.all():
            absent[view] = ~has
    return absent

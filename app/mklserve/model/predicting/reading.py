"""From a table of new rows to their features, by what training decided."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.base import Mark, Reading
from mklserve.data.columns.encoding import Encoded, encode, is_encoded
from mklserve.data.columns.matching import Match, match_columns
from mklserve.data.columns.measurements import as_shares
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import Limits
from mklserve.data.readers.source import Expected
from mklserve.data.study.axes import naming_column
from mklserve.data.study.join import join_for_prediction, view_of
from mklserve.data.study.sheet import modalities, sheet_and_views
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.long import widened
from mklserve.data.tables.pairing import Names
from mklserve.data.tables.table import Table
from mklserve.data.tables.transpose import has_features_down
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix
from mklserve.learn.parallel import spans
from mklserve.model.predicting.scales import scale_warnings
from mklserve.notices import Notice, listing, notice, of_one_row
from mklserve.options import PredictOptions

_TELLING_ROWS = 10  # In fewer rows a column is easily empty by chance.
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class LazyFeatures:
    """Features that are too many to hold at once. Indexing by rows makes those rows' own."""

    make: Callable[[Array], Matrix]
    rows: Array
    row_size: int

    def __getitem__(self, rows: Array | slice) -> Matrix:
        return self.make(self.rows[rows])


def subset(features: Matrix | LazyFeatures, rows: Array) -> Matrix | LazyFeatures:
    if isinstance(features, LazyFeatures):
        return replace(features, rows=features.rows[rows])
    return features[rows]


def blocks_of(features: Matrix | LazyFeatures, cells: int = _CELLS_AT_ONCE) -> list[slice]:
    """Spans of rows whose features may be made at once."""
    if isinstance(features, LazyFeatures):
        return spans(len(features.rows), cells // features.row_size)
    return [slice(0, features.shape[0])]


@dataclass(frozen=True)
class NewRows:
    features: Matrix | LazyFeatures
    absent: Absences = field(default_factory=lambda: NONE_ABSENT)
    warnings: Sequence[Notice] = ()
    errors: Mapping[int, str] = field(default_factory=dict)
    # Both are None if the table was the features already.
    match: Match | None = None
    encoded: Encoded | None = None
    totals: Mapping[str, Array] = field(default_factory=dict)  # Each row's reads, by view.
    marks: Sequence[Mark] = ()
    needs_clipping: bool = False

    def mapped(self, change: Callable[[Matrix, Array], Matrix]) -> "NewRows":
        """`change` is given some rows' features, and those rows."""
        given = self.features
        if not isinstance(given, LazyFeatures):
            return replace(self, features=change(given, np.arange(given.shape[0])))
        return replace(self, features=replace(given, make=lambda at: change(given.make(at), at)))

    def marking(self, table: Table, rows: Array, code: str, **fields: Any) -> "NewRows":
        """With a notice that lists these rows, and a warning on each unless it is routine."""
        if not len(rows := np.setdiff1d(rows, [*self.errors]).astype(int)):
            return self
        told = notice(code, rows=[*map(table.row_number, rows.tolist())], **fields)
        marks = [] if told.routine else [Mark(rows, of_one_row(code, **fields))]
        return replace(self, warnings=[*self.warnings, told], marks=[*self.marks, *marks])


def with_view_files(
    schema: Schema,
    table: Table | None,
    files: Mapping[str, Table],
    limits: Limits,
    keeps_broken_rows: bool = False,
) -> Table:
    if table is not None and (pivot := schema.plan.table.pivot):  # Records may be long too.
        table = widened(
            table,
            limits,
            [schema.names[p] for p in schema.used],
            pivot,
            _assays(schema),
            keeps_broken_rows,
        )
    if table is not None and not (files or table.parts or schema.view_files):
        return table
    if table is None and not files:
        raise InvalidInputError("There is nothing to predict: give a table, or view files.")
    if table is not None and (files or table.parts):
        table, files = sheet_and_views(table, files)
    files = _as_the_model_names(schema, modalities(files))
    if table is not None and (view := _view_in_place_of_table(schema, table, files)):
        files, table = {view: table.noting(notice("view_recognised")), **files}, None
    if table is not None and not files:
        return table
    known, plan = schema.features_by_file, schema.plan
    return join_for_prediction(table, files, schema.id_column, known, plan, schema.grams, limits)


def _as_the_model_names(schema: Schema, files: Mapping[str, Table]) -> dict[str, Table]:
    """A file under another name is known by its features."""
    found, known = dict[str, Table](), schema.features_by_file
    for name, file in files.items():
        free = {view: names for view, names in known.items() if view not in (*files, *found)}
        if name in known:
            found[name] = file
        elif view := view_of(file, free):
            found[view] = file.noting(notice("view_recognised"))
        else:
            has = f"It has {listing(known)}." if known else "It was trained on one table."
            raise InvalidInputError(f"The model has no view file {listing([name])}. {has}")
    return found


def _view_in_place_of_table(schema: Schema, table: Table, files: Mapping[str, Table]) -> str | None:
    """The view that a file sent as the table really is, if any. Used as the table of samples, it
    would drop the samples that it lacks."""
    free = {view: names for view, names in schema.features_by_file.items() if view not in files}
    if not free or table.view_files or table.roles or table.grams:
        return None
    index, own = ColumnIndex(table.names), (schema.columns[p] for p in schema.read)
    if any(
        index.find(n) is not None for n in (schema.target, *(c.name for c in own if not c.source))
    ):
        return None
    if files:
        return view_of(table, free)
    return view_of(table, {v: n for v, n in free.items() if has_features_down(table, Names(n))})


def is_ready(schema: Schema, table: Table, options: PredictOptions) -> bool:
    """Whether the table's numbers are its features, and nothing else is wanted of its cells."""
    asks_more = options.read.missing or options.id_column is not None or table.broken
    return not asks_more and is_encoded(schema, table)


def read_rows(schema: Schema, table: Table, options: PredictOptions) -> NewRows:
    read = options.read
    if is_ready(schema, table, options):
        return NewRows(table.block, warnings=scale_warnings(schema, table.block)[0])
    match = match_columns(schema, table, options.allow_absent_views)
    if options.id_column is not None:
        named = ColumnIndex(table.names).require(options.id_column, "id_column")
        match = replace(match, id_position=named)
    elif options.find_ids and match.id_position is None and table.origin.named:
        read_names = {table.names[p] for p in match.sources.values() if p < len(table.names)}
        match = replace(match, id_position=naming_column(table, {schema.target, *read_names}))
    cells = Cells(match.table, schema.reading(read).missing)
    reading = Reading(cells, read, options.on_error == "fail", errors=dict(table.broken))
    reading.may_be_new = {schema.names[position] for position in schema.doubtful}
    encoded = encode(schema, reading, match.sources, options.allow_absent_views)
    of_scale, totals = scale_warnings(schema, encoded.values, encoded.places, match.without_totals)
    warnings = [
        *table.notices,
        *match.warnings,
        *reading.warnings,
        *_empty_columns(schema, encoded),
        *of_scale,
    ]
    warnings += [
        notice("view_file_unmatched", view_file=name)
        for name, file in table.view_files.items()
        if not file.has.any()
    ]
    warnings += [
        notice("samples_not_predicted", view_file=name, ids=[*file.unmatched])
        for name, file in table.view_files.items()
        if file.unmatched
    ]

    def features(rows: Array | slice) -> Matrix:
        shares = as_shares(schema, encoded.features(rows), match.without_totals)
        return in_panel(schema, schema.adaptation.applied(shares) if schema.adaptation else shares)

    is_small = table.n_rows * encoded.row_size <= _CELLS_AT_ONCE
    lazily = LazyFeatures(features, np.arange(table.n_rows), encoded.row_size)
    made = features(slice(None)) if is_small else lazily
    return NewRows(
        made, encoded.absent, warnings, reading.errors, match, encoded, totals, reading.marks
    )


def in_panel(schema: Schema, features: Matrix) -> Matrix:
    """With zeros for all that a panel does not read, so that it can change no answer."""
    if schema.panel is None:
        return features
    is_read = np.isin(schema.owners, schema.panel)
    if not sparse.issparse(features):
        return np.where(is_read, features, 0)
    kept = features.copy()
    kept.data[~is_read[kept.indices]] = 0
    kept.eliminate_zeros()
    return kept


def _empty_columns(schema: Schema, encoded: Encoded) -> list[Notice]:
    """Those of absent views aside, which the reply names anyway."""
    if not encoded.has_gaps:
        return []
    n_rows, counts = encoded.values.shape[0], encoded.gap_counts()
    absent = {
        p for v, rows in encoded.absent.items() if rows.all() for p in schema.views[v].columns
    }.union({*schema.used}.difference(schema.read), schema.doubtful, schema.may_end_early)
    empty = [schema.names[p] for p, count in counts.items() if count == n_rows and p not in absent]
    code = "columns_empty" if n_rows >= _TELLING_ROWS else "cells_empty"
    return [notice(code, columns=empty)] if empty else []


def expected_by(schema: Schema, skips_errors: bool = False) -> Expected:
    return Expected(
        schema.names,
        schema.plan.table,
        keeps_broken_rows=skips_errors,
        keeps_faulty_samples=skips_errors,
        has_ids=bool(schema.view_files),
        is_kernel=bool(schema.grams),
        assays=_assays(schema),
    )


def expected_of_view(schema: Schema, name: str, skips_errors: bool) -> Expected:
    """A file under another name may be any of the views. A line that cannot be split is never
    skipped, since nothing tells whose it is."""
    known, plan = schema.view_files, schema.plan.of_view(name)
    assays = known[name] if name in known else [*chain(*known.values())]
    return Expected(plan=plan, keeps_faulty_samples=skips_errors, has_ids=True, assays=assays)


def _assays(schema: Schema) -> list[str]:
    """The columns that a long table may have rows for."""
    names = (schema.names[position] for position in schema.used)
    return [name for name in names if name not in schema.described_by]

"""From a table's cells to features: what each column is, and which of them the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.base import Reading, Survey
from mklserve.data.columns.detection import Needs, input_positions, learn_schema
from mklserve.data.columns.encoding import Encoded, encode
from mklserve.data.columns.matching import check_lengths
from mklserve.data.columns.schema import Schema, ViewParts
from mklserve.data.limits import Limits, enforce
from mklserve.data.study.roles import Roles
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix, among
from mklserve.learn.kernels.kernel import KERNEL_TYPES
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.selection.plan import PANEL, Plan, kernel_count, make_plan
from mklserve.model.training.asked import (
    panel_columns,
)
from mklserve.model.training.measured import measured_blocks
from mklserve.model.training.rows import Division, require_two_classes
from mklserve.model.training.signals import with_signals
from mklserve.model.training.study import (
    Study,
    gather_views,
    named_columns,
    unread_sheet,
    with_text_views,
)
from mklserve.notices import Notice, notice
from mklserve.options import (
    DEFAULT_KMER,
    FitOptions,
    KernelSpec,
    LearningOptions,
    as_list,
)


@dataclass(frozen=True)
class Features:
    schema: Schema
    options: LearningOptions  # With every view as positions.
    survey: Survey  # With the warnings of this reading.
    positions: Sequence[int]  # In the table, of each of the schema's columns.
    encoded: Encoded
    matrix: Matrix  # Of all the table's rows, with counts as they were sent.
    rows: Array  # Those that train.

    def of_rows(self, rows: Array) -> Matrix:
        """`rows` are in the table's order."""
        return self.matrix if len(rows) == self.matrix.shape[0] else self.matrix[rows]


def read_features(
    study: Study,
    cells: Cells,
    roles: Roles,
    division: Division,
    options: FitOptions,
    limits: Limits,
) -> Features:
    table, warnings = cells.table, list[Notice]()
    rows, specs = division.train, options.kernels if isinstance(options.kernels, list) else []
    views, implied = gather_views(table, roles.target, options, study.gene_sets, warnings)
    positions = input_positions(table, roles.target)
    if unread := unread_sheet(table, roles, options, views, positions):
        roles = roles.without(unread, "sheet")
    named_views = [columns for name, columns in views.items() if name not in implied]
    needs = _needs([table.names[p] for p in positions], options, specs, named_views)
    survey = Survey(
        cells, rows, options.read, limits, _kmer_lengths(specs), warnings, options.as_given
    )
    schema = learn_schema(survey, division.labels.unspelt()[rows], roles, options, needs)
    used = set(schema.used)
    views = {n: columns for n, columns in views.items() if n not in implied or used & {*columns}}
    if options.kernels == "auto":
        named, views = views.keys() - implied, with_text_views(views, implied, schema)
        implied = views.keys() - named
    if not study.gene_sets:
        schema, views = with_signals(schema, views, implied, survey, positions, options)
    check_lengths(schema, table, dict(enumerate(positions)))
    fields = {name: getattr(options, name) for name in LearningOptions.model_fields}
    fields["folds"] = options.n_folds
    read_as = {PANEL: panel_columns(schema, views, options)} if options.panel else views
    learning = LearningOptions.model_construct(**{**fields, "views": read_as or None})
    layout = layout_of(schema, _is_sparse(schema, table, positions))
    enforce(kernel_count(learning, layout), limits.max_kernels, "kernels", "max_kernels")
    schema = _as_read_by(make_plan(learning, layout), schema, warnings)

    schema, encoded = _encode(
        schema, cells, dict(enumerate(positions)), options, division, warnings
    )
    rows, matrix = _with_a_view(schema, encoded, rows, warnings), encoded.features()
    require_two_classes(division.labels.codes[rows])
    blocks = measured_blocks(schema, views, study.gene_sets or (), options, matrix, rows, warnings)
    return Features(
        replace(schema, measured=blocks), learning, survey, positions, encoded, matrix, rows
    )


def layout_of(schema: Schema, is_sparse: bool) -> Layout:
    sizes = {name: columns.size for name, columns in schema.grams.items()}
    logged = np.zeros(len(schema.owners), dtype=bool)
    for block in schema.measured:
        logged[schema.features_of[block.name]] = block.kind != "plain"
    signals = [signal.columns for signal in schema.signals]
    return Layout(
        schema.names,
        schema.owners,
        schema.roles,
        sizes,
        is_sparse,
        logged=logged,
        signals=signals,
        indefinite=[name for name, gram in schema.grams.items() if gram.is_indefinite],
    )


def _kmer_lengths(specs: Sequence[KernelSpec]) -> set[int]:
    spectra = [spec for spec in specs if spec.type == "spectrum"]
    return {k for spec in spectra for k in as_list(spec.k) or [DEFAULT_KMER]} or {DEFAULT_KMER}


def _needs(
    names: Sequence[str], options: FitOptions, specs: Sequence[KernelSpec], views: list[list[int]]
) -> Needs:
    index = ColumnIndex(names)
    selected = [
        (spec, index.select(as_list(spec.columns), f"kernels[{number}].columns"))
        for number, spec in enumerate(specs)
        if spec.columns and names
    ]
    return Needs(
        {c: "sequence" for spec, columns in selected if spec.type == "spectrum" for c in columns},
        [*views, *(columns for _, columns in selected)],
        # Unscaled, a constant column is part of a kernel: to a linear one, it is the intercept.
        any(
            "none" in (spec.scale, options.scale) or KERNEL_TYPES[spec.type].needs_raw_values
            for spec in specs
        ),
        named_columns(names, options),
    )


def _is_sparse(schema: Schema, table: Table, positions: Sequence[int]) -> bool:
    in_block = any(table.places[positions[column]] < table.block_width for column in schema.used)
    worded = any(column.is_sparse for column in schema.worded.values())
    return worded or (in_block and sparse.issparse(table.block))


def _as_read_by(plan: Plan, schema: Schema, warnings: list[Notice]) -> Schema:
    """With the plan's views. Prediction should not ask for what no kernel reads."""
    gram_at = {features[0]: name for name, features in plan.layout.grams.items()}
    views = {
        view: ViewParts(
            np.unique(schema.owners[plan.features_of(view)]).tolist(),
            [
                gram_at[k.features[0]]
                for k in plan.kernels
                if k.group == view and k.type == "precomputed"
            ],
        )
        for view in plan.views
    }
    unused = set(schema.used).difference(*(parts.columns for parts in views.values()))
    if unused:
        warnings.append(notice("columns_unused", columns=[schema.names[p] for p in sorted(unused)]))
    read = {name for parts in views.values() for name in parts.grams}
    return replace(
        schema,
        columns=[
            replace(c, left_out="unused") if p in unused else c
            for p, c in enumerate(schema.columns)
        ],
        grams={name: columns for name, columns in schema.grams.items() if name in read},
        views=views,
        doubtful={p: doubt for p, doubt in schema.doubtful.items() if p not in unused},
    )


def _encode(
    schema: Schema,
    cells: Cells,
    sources: dict[int, int],
    options: FitOptions,
    division: Division,
    warnings: list[Notice],
) -> tuple[Schema, Encoded]:
    """Only training rows must be readable: in the others, a cell that is not counts as missing."""
    rows, trains = division.train, np.zeros(cells.table.n_rows, dtype=bool)
    trains[rows] = True
    reading = Reading(cells, options.read, trains, is_training=True)
    encoded = encode(schema, reading, sources)
    warnings += reading.warnings
    if unread := [row for row in division.held_out.tolist() if row in reading.errors]:
        first = {"row": unread[0] + 1, "detail": reading.errors[unread[0]]}
        warnings.append(notice("test_cells_unreadable", count=len(unread), **first))
    if not among(encoded.absent, rows):
        return schema, encoded
    # With one view, an empty row is learned from, unless the view's file lacks that sample.
    if len(schema.views) == 1 and not (schema.grams or cells.table.view_files):
        return replace(schema, views={}), replace(encoded, absent={})
    schema = _without_flags_of_absence(schema, encoded, trains)
    return schema, replace(encoded, schema=schema)


def _without_flags_of_absence(schema: Schema, encoded: Encoded, trains: Array) -> Schema:
    """A column that is missing only where its whole view is needs no flag to say so."""
    has_own_gaps = set()
    for view, parts in schema.views.items():
        having = np.flatnonzero(trains & ~encoded.absent.get(view, np.zeros_like(trains)))
        counts = encoded.gap_counts(having)
        has_own_gaps |= {position for position in parts.columns if counts[position]}
    unflagged = {
        p: replace(c, flags_gaps=False)
        for p, c in schema.scalars.items()
        if c.flagged and p not in has_own_gaps
    }
    return replace(schema, columns=[unflagged.get(p, c) for p, c in enumerate(schema.columns)])


def _with_a_view(schema: Schema, encoded: Encoded, rows: Array, warnings: list[Notice]) -> Array:
    for view, lacking in encoded.absent.items():
        if lacking[rows].all():
            raise InvalidInputError(f"View {view!r} is absent from every training row.")
    if not schema.views or len(encoded.absent) < len(schema.views):
        return rows
    blank = np.all([lacking[rows] for lacking in encoded.absent.values()], axis=0)
    if blank.any():
        warnings.append(notice("rows_without_views", rows=(rows[blank] + 1).tolist()))
    return np.asarray(rows[~blank])

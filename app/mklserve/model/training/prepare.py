"""All that can be decided, or refused, before the learning starts. A job is queued in this form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.base import Reading, Survey
from mklserve.data.columns.detection import Needs, input_positions, learn_schema, names_samples
from mklserve.data.columns.encoding import Encoded, encode
from mklserve.data.columns.leaks import leak_warnings, repeated_id_warnings
from mklserve.data.columns.measurements import as_shares
from mklserve.data.columns.schema import Schema, ViewParts
from mklserve.data.limits import Limits, enforce
from mklserve.data.study.ids import sample_ids
from mklserve.data.study.roles import find_roles
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix, among, dense
from mklserve.learn.kernels.kernel import KERNEL_TYPES
from mklserve.learn.kernels.layout import Layout
from mklserve.learn.kernels.precomputed import check_gram
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import PANEL, Plan, evaluates, grid_size, kernel_count, make_plan
from mklserve.model.evaluating.holdout import Holdout, second_table
from mklserve.model.predicting.reading import LazyFeatures, with_view_files
from mklserve.model.training.asked import (
    CovariateColumns,
    check_questions,
    covariate_columns,
    panel_columns,
    with_covariates,
)
from mklserve.model.training.measured import depth_warnings, measured_blocks
from mklserve.model.training.rows import Division, check_training_rows, class_weights, divide
from mklserve.model.training.study import (
    OTHER_COLUMNS,
    Study,
    gather_views,
    join_warnings,
    with_text_views,
)
from mklserve.notices import Notice, notice
from mklserve.options import (
    DEFAULT_KMER,
    FitOptions,
    KernelSpec,
    LearningOptions,
    PredictOptions,
    as_list,
)
from mklserve.schemas import ClassLabel

_SURVEYED_ROWS = 2000


@dataclass(frozen=True)
class Prepared:
    options: LearningOptions  # With every view as positions.
    schema: Schema
    classes: list[ClassLabel]
    samples: Samples
    ids: Sequence[Any]  # Of the samples; their rows, if they have none.
    group_names: Sequence[str] = ()
    holdout: Holdout | None = None
    warnings: Sequence[Notice] = ()
    covariates: CovariateColumns | None = None
    is_holdout_drawn: bool = False  # From the training table.

    @cached_property
    def plan(self) -> Plan:
        features = self.samples.features
        layout = replace(
            layout_of(self.schema, sparse.issparse(features)), n_rows=len(self.samples)
        )
        if self.options.kernels == "auto":
            layout = replace(layout, filled=_filled_shares(features[:_SURVEYED_ROWS]))
        return make_plan(self.options, layout)


@dataclass(frozen=True)
class MethodsCompared:
    methods: list[str]
    splits: int


@dataclass(frozen=True)
class JobInput:
    prepared: Prepared
    budget: int  # The memory for kernel matrices, in bytes.
    comparison: MethodsCompared | None = None


def _filled_shares(features: Matrix) -> Array:
    above, below = ((side).sum(axis=0) / features.shape[0] for side in (features > 0, features < 0))
    gaps = (features != features).sum(axis=0)
    return np.where(below > 0, np.nan, above + gaps / features.shape[0])


def layout_of(schema: Schema, is_sparse: bool) -> Layout:
    sizes = {name: columns.size for name, columns in schema.grams.items()}
    logged = np.zeros(len(schema.owners), dtype=bool)
    for block in schema.measured:
        logged[schema.features_of[block.name]] = block.kind != "plain"
    return Layout(schema.names, schema.owners, schema.roles, sizes, is_sparse, logged=logged)


def prepare(study: Study, options: FitOptions, limits: Limits) -> Prepared:
    enforce(grid_size(options), limits.max_grid, "parameter combinations", "max_grid")
    if options.holdout and study.holdout:
        raise InvalidInputError("Give only one of holdout, holdout_dataset_id and holdout_file.")
    table = study.joined(options, limits)
    stated = table.origin.read.model_dump(include={"missing", "day_first"})
    read = options.read.model_copy(update=stated | options.read.model_dump(exclude_none=True))
    options = options.model_copy(update={"read": read})
    cells, warnings = Cells(table, options.read.missing), table.notices
    roles = with_covariates(table, find_roles(cells, options, warnings), options)
    division = divide(cells, roles, options, limits, warnings)
    warnings += join_warnings(table, division.labels.codes >= 0)

    # What each column is, and which of them the kernels read.
    rows, specs = division.train, options.kernels if isinstance(options.kernels, list) else []
    views, implied = gather_views(table, roles.target, options, study.gene_sets, warnings)
    positions = input_positions(table, roles.target)
    named_views = [columns for name, columns in views.items() if name not in implied]
    needs = _needs([table.names[p] for p in positions], options, specs, named_views)
    survey = Survey(cells, rows, options.read, limits, _kmer_lengths(specs), warnings)
    schema = learn_schema(survey, roles, options, needs)
    used = set(schema.used)
    views = {n: columns for n, columns in views.items() if n not in implied or used & {*columns}}
    if options.kernels == "auto":
        views = with_text_views(views, implied, schema)
    sheet = (schema.columns[p] for p in views.get(OTHER_COLUMNS, ()) if table.view_files)
    if own := [column.name for column in sheet if not (column.source or column.left_out)]:
        warnings.append(notice("sheet_columns_used", columns=own))
    fields = {name: getattr(options, name) for name in LearningOptions.model_fields}
    read_as = {PANEL: panel_columns(schema, views, options)} if options.panel else views
    learning = LearningOptions.model_construct(**{**fields, "views": read_as or None})
    layout = layout_of(schema, _is_sparse(schema, table, positions))
    enforce(kernel_count(learning, layout), limits.max_kernels, "kernels", "max_kernels")
    schema = _as_read_by(make_plan(learning, layout), schema, warnings)

    # The features, of every row.
    sources = dict(enumerate(positions))
    schema, encoded = _encode(schema, cells, sources, options, division, warnings)
    rows = _with_a_view(schema, encoded, rows, warnings)
    warnings += check_training_rows(division, rows, options)
    labels, grouping = division.labels, division.grouping
    groups, given = grouping.codes[rows] if grouping else None, encoded.features()
    blocks = measured_blocks(schema, views, study.gene_sets or (), options, given, rows, warnings)
    schema = replace(schema, measured=blocks)
    trained = given if len(rows) == table.n_rows else given[rows]
    warnings += leak_warnings(schema, cells, sources, trained, rows, labels.codes[rows])
    if schema.counts:
        warnings += depth_warnings(schema, trained, labels.codes[rows], groups, labels.classes)
    samples = Samples(
        as_shares(schema, trained),
        labels.codes[rows],
        len(labels.classes),
        schema.roles == "indicator",
        class_weights(options, division, rows),
        None if division.weights is None else division.weights[rows],
        groups,
        among(encoded.absent, rows),
        rows if schema.grams else None,
        schema.owners,
    )
    check_questions(samples, options, limits)
    covariates = covariate_columns(survey, roles, options, rows)
    if grouping is None and (evaluates(options) or options.holdout):
        warnings += repeated_id_warnings(schema, cells, sources, rows, samples.labels)

    holdout = _holdout(study, options, limits, schema, division, encoded, warnings)
    id_position = positions[schema.names.index(schema.id_column)] if schema.id_column else None
    if holdout and not study.holdout:
        holdout = replace(holdout, ids=sample_ids(table, id_position, division.held_out))
    ids, group_names = sample_ids(table, id_position, rows), grouping.names if grouping else ()
    if id_position is not None:
        schema = replace(schema, names_samples=names_samples(schema.names, ids))
    prepared = Prepared(
        learning,
        schema,
        labels.classes,
        samples,
        ids,
        group_names,
        holdout,
        warnings,
        covariates,
        bool(options.holdout),
    )
    _check_kernels(prepared.plan, samples)
    return prepared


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
    # With one view, empty rows are a case to learn; but not those that its file does not have.
    if len(schema.views) == 1 and not (schema.grams or cells.table.view_files):
        return replace(schema, views={}), replace(encoded, absent={})
    schema = _without_flags_of_absence(schema, encoded, trains)
    return schema, encode(schema, Reading(cells, options.read, trains, is_training=True), sources)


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


def _holdout(
    study: Study,
    options: FitOptions,
    limits: Limits,
    schema: Schema,
    division: Division,
    encoded: Encoded,
    warnings: list[Notice],
) -> Holdout | None:
    labels, grouping, rows = division.labels, division.grouping, division.held_out
    if study.holdout:
        table = with_view_files(schema, study.holdout, study.view_files, limits)
        asked = PredictOptions(read=options.read)
        holdout = second_table(table, schema, labels.classes, asked, warnings)[0]
        if isinstance(holdout.features, LazyFeatures):  # A job stores them whole.
            limits.check_shape(0, 0, len(holdout.labels) * holdout.features.row_size)
        return replace(holdout, features=holdout.features[:])
    if not len(rows):
        return None
    groups, names = (grouping.codes[rows], grouping.names) if grouping else (None, ())
    return Holdout(
        as_shares(schema, encoded.features(rows)),
        among(encoded.absent, rows),
        labels.codes[rows],
        (),
        groups,
        names,
        rows,
    )


def _check_kernels(plan: Plan, samples: Samples) -> None:
    for name, features in plan.layout.grams.items():
        _check_gram(name, samples.features[:, features.start : features.stop], samples)
    for kernel in plan.kernels:
        if kernel.kind.needs_non_negative and (
            kernel.scale != "none" or (samples.features[:, list(kernel.features)] < 0).sum()
        ):
            raise InvalidInputError(
                f"Kernel '{kernel.name}' needs counts or bits, but its columns hold negative "
                "values or are scaled. Give it other columns, and leave its scale at 'none'."
            )


def _check_gram(name: str, values: Matrix, samples: Samples) -> None:
    """On the training rows, which are all that a labelled kernel need have columns for."""
    assert samples.origins is not None
    is_whole = len(samples) == values.shape[1]
    check_gram(name, dense(values if is_whole else values[:, samples.origins]))

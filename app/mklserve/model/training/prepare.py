"""All that can be decided, or refused, before the learning starts. A job is queued in this form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mklserve.data.columns.detection import names_samples
from mklserve.data.columns.encoding import Encoded
from mklserve.data.columns.measurements import as_shares
from mklserve.data.columns.ranges import Ranges
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import Limits, enforce
from mklserve.data.study.ids import sample_ids
from mklserve.data.study.labels import label_warnings
from mklserve.data.study.roles import find_roles
from mklserve.data.tables.cells import Cells
from mklserve.errors import InvalidInputError, refuse_any
from mklserve.learn.arrays import Array, Matrix, among, dense
from mklserve.learn.kernels.precomputed import negative_share
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import (
    Plan,
    evaluates,
    grid_size,
    make_plan,
)
from mklserve.model.evaluating.holdout import Holdout, second_table
from mklserve.model.events import FollowUp
from mklserve.model.kept_rows import KeptRows
from mklserve.model.predicting.answers import costs_by_class
from mklserve.model.predicting.reading import LazyFeatures, with_view_files
from mklserve.model.training.asked import (
    CovariateColumns,
    check_questions,
    covariate_columns,
    with_covariates,
)
from mklserve.model.training.features import layout_of
from mklserve.model.training.measured import depth_warnings
from mklserve.model.training.proposal import inspect
from mklserve.model.training.rows import (
    Division,
    check_ties,
    class_weights,
    given_folds,
    labelled_rows,
)
from mklserve.model.training.study import (
    Study,
    join_warnings,
)
from mklserve.notices import GUESSES_AT_CELLS, Notice, notice
from mklserve.options import (
    FitOptions,
    LearningOptions,
    PredictOptions,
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
    follow_up: FollowUp | None = None
    costs: Array | None = None
    expects_known_values: bool = False  # If the user says that new rows are like these.
    kept_rows: KeptRows | None = None
    rows: Array | None = None  # Each sample's position in the table.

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
    labelled = labelled_rows(cells, roles, options, limits, warnings)
    proposal = inspect(study, cells, roles, labelled, options, limits)
    schema, division, features = proposal.schema, proposal.division, proposal.features
    told = division.outcomes.what if division.outcomes else division.labels
    warnings += proposal.notices + label_warnings(told, table, roles.target)
    warnings += join_warnings(table, told.codes >= 0)

    rows, labels, ties = features.rows, division.labels, division.ties
    trained, grouping = features.of_rows(rows), ties.grouping
    samples = Samples(
        as_shares(schema, trained),
        labels.codes[rows],
        len(labels.classes),
        schema.roles == "indicator",
        class_weights(options, division, rows),
        None if division.weights is None else division.weights[rows],
        grouping.codes[rows] if grouping else None,
        among(features.encoded.absent, rows),
        rows if schema.grams else None,
        schema.owners,
        None if ties.times is None else ties.times[rows],
        ties.tie,
        marks=schema.marks,
        folds=given_folds(options, table.n_rows, rows, ties),
    )
    schema = replace(
        schema,
        ranges=_ranges(schema, samples, options),
        event=division.outcomes.event if division.outcomes else None,
    )
    schema = _with_checked_grams(schema, samples, warnings)
    if division.outcomes:
        weights = division.outcomes.weights(rows)
        repeats = samples.repeats(np.arange(len(rows)))
        samples = replace(samples, row_weights=weights * repeats, censoring_weights=weights)
    if options.costs and not evaluates(options):
        raise InvalidInputError("costs need probabilities: set evaluate to true.")
    check_questions(samples, features.options, limits)
    covariates = covariate_columns(features.survey, roles, options, rows)
    warnings += features.survey.warnings
    refuse_any(warnings, GUESSES_AT_CELLS)
    warnings += check_ties(samples, labels.classes, options)
    warnings += depth_warnings(schema, trained, samples.labels, samples.groups, labels.classes)

    id_number = schema.names.index(schema.id_column) if schema.id_column else None
    id_position = None if id_number is None else features.positions[id_number]
    ids, group_names = sample_ids(table, id_position, rows), grouping.names if grouping else ()
    if id_position is not None:
        schema = replace(schema, names_samples=names_samples(schema.names, ids))
    if ties.tie and ties.tie.kind == "column" and ties.tie.of_subjects:
        schema = replace(schema, group_column=ties.tie.column)
    holdout = _holdout(study, options, limits, schema, division, features.encoded, warnings)
    if holdout and not study.holdout:
        holdout = replace(holdout, ids=sample_ids(table, id_position, division.held_out))
    prepared = Prepared(
        features.options,
        schema,
        labels.classes,
        samples,
        ids,
        group_names,
        holdout,
        warnings,
        covariates,
        bool(options.holdout),
        _follow_up(schema, division, features.encoded, rows),
        costs_by_class(options.costs, labels.classes),
        options.split == "random",
        None
        if schema.grams
        else KeptRows.of(features.encoded, cells, features.positions, rows, samples.labels),
        rows,
    )
    _check_kernels(prepared.plan, samples)
    return prepared


def _ranges(schema: Schema, samples: Samples, options: FitOptions) -> Ranges | None:
    """The shares of counts have tails without end."""
    if schema.as_given:
        return None
    scalars = enumerate(schema.scalars.items())
    unchecked = [i for i, (p, c) in scalars if c.kind != "numeric" or p in schema.doubtful]
    for block in schema.counts:
        unchecked += schema.features_of[block.name].tolist()
    ranges = Ranges.of(samples.features[:, : len(schema.scalars)], unchecked)
    # Holding single points at an edge would bend a signal.
    is_free = options.kernels != "auto" or bool(schema.signals)
    return ranges and replace(ranges, clips_only_far=is_free)


def _holdout(
    study: Study,
    options: FitOptions,
    limits: Limits,
    schema: Schema,
    division: Division,
    encoded: Encoded,
    warnings: list[Notice],
) -> Holdout | None:
    labels, grouping, rows = division.labels, division.ties.grouping, division.held_out
    if study.holdout:
        table = with_view_files(schema, study.holdout, study.view_files, limits)
        asked = PredictOptions(read=options.read, out_of_range=options.out_of_range)
        holdout = second_table(table, schema, None, labels.classes, asked, warnings)[0]
        if isinstance(holdout.features, LazyFeatures):  # A job stores them whole.
            limits.check_shape(0, 0, len(holdout.labels) * holdout.features.row_size)
        return replace(holdout, features=holdout.features[:])
    if not len(rows):
        return None
    groups, names = (grouping.codes[rows], grouping.names) if grouping else (None, ())
    return Holdout(
        schema.clipped(as_shares(schema, encoded.features(rows))),
        among(encoded.absent, rows),
        labels.codes[rows],
        (),
        groups,
        names,
        rows,
        censoring_weights=division.outcomes.weights(rows) if division.outcomes else None,
        follow_up=_follow_up(schema, division, encoded, rows),
    )


def _follow_up(
    schema: Schema, division: Division, encoded: Encoded, rows: Array
) -> FollowUp | None:
    """With these rows' share of the early ones."""
    if (outcomes := division.outcomes) is None:
        return None
    early = outcomes.early[: round(len(outcomes.early) * len(rows) / outcomes.labels.counts.sum())]
    return outcomes.follow_up(
        rows, early, as_shares(schema, encoded.features(early)), encoded.absent
    )


def _check_kernels(plan: Plan, samples: Samples) -> None:
    for kernel in plan.kernels:
        if kernel.kind.needs_non_negative and (
            kernel.scale != "none" or (samples.features[:, list(kernel.features)] < 0).sum()
        ):
            raise InvalidInputError(
                f"Kernel '{kernel.name}' needs counts or bits, but its columns hold negative "
                "values or are scaled. Give it other columns, and leave its scale at 'none'."
            )


def _with_checked_grams(schema: Schema, samples: Samples, warnings: list[Notice]) -> Schema:
    """On the training rows, which are all that a labelled kernel need have columns for."""
    grams, start = dict(schema.grams), len(schema.owners)
    for name, columns in schema.grams.items():
        values = samples.features[:, start : start + columns.size]
        own = values if len(samples) == columns.size else values[:, samples.origins]
        if share := negative_share(name, dense(own)):
            warnings.append(notice("kernel_clipped", kernel=name, share=share))
            grams[name] = replace(columns, is_indefinite=True)
        start += columns.size
    return replace(schema, grams=grams) if grams else schema

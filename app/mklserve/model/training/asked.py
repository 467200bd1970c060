"""What a study's questions need of its data, checked and set aside before the job is queued."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.data.columns.base import Reading, Survey
from mklserve.data.columns.detection import describe_columns, input_positions
from mklserve.data.columns.encoding import encode
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import Limits, enforce
from mklserve.data.study.ids import words_identify
from mklserve.data.study.roles import Roles
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.evaluation.questions import training_count
from mklserve.learn.samples import Samples
from mklserve.learn.training.nesting import can_nest
from mklserve.notices import counted, listing
from mklserve.options import FitOptions, LearningOptions, as_list

_MOST_NUMBERED_STRATA = 10  # A column of so few numbers, such as a batch's, is taken as categories.
_FEWEST_ROWS, _FEWEST_IN_CLASS, _FEWEST_SHUFFLES = 20, 5, 20


@dataclass(frozen=True)
class CovariateColumns:
    schema: Schema
    features: Matrix  # Of the training rows.
    strata: Mapping[str, Array]


def with_covariates(table: Table, roles: Roles, options: FitOptions) -> Roles:
    if not (named := as_list(options.covariates)):
        return roles
    positions, everything = input_positions(table, roles.target), ColumnIndex(table.own_names)
    if any(isinstance(name, str) and everything.find(name) == roles.target for name in named):
        raise InvalidInputError(
            f"covariates: {table.names[roles.target]!r} is the target, so it cannot be a covariate."
        )
    chosen = ColumnIndex([table.names[p] for p in positions]).select(named, "covariates")
    return replace(roles, covariates=[positions[column] for column in chosen])


def covariate_columns(
    survey: Survey, roles: Roles, options: FitOptions, rows: Array
) -> CovariateColumns | None:
    if not roles.covariates:
        return None
    table, positions = survey.cells.table, roles.covariates
    table.require_readable(positions)
    index = ColumnIndex([table.names[p] for p in positions])
    told = {p: k for name, k in options.types.items() if (p := index.find(name)) is not None}
    kinds = {**table.declared, **{positions[p]: kind for p, kind in told.items()}}
    columns = describe_columns(survey, positions, kinds, {})
    for position, column in zip(positions, columns, strict=True):
        seen = survey.words(position)[0] if column.kind == "categorical" else {}
        names_rows = words_identify(column.name, sum(seen.values()), len(seen))
        if column.left_out or names_rows:
            why = "names each row" if names_rows else f"is {column.left_out}"
            raise InvalidInputError(
                f"covariates: {column.name!r} {why}, so it can explain nothing."
            )
    schema = Schema(columns, table.names[roles.target], roles.target)
    trains = np.isin(np.arange(table.n_rows), rows)
    cells = Cells(replace(table, grams={}), survey.cells.given_missing)
    reading = Reading(cells, options.read, trains, is_training=True)
    strata = {}
    for position, column in zip(positions, columns, strict=True):
        codes = survey.cells.categories(position)[1][rows]
        is_few = len(np.unique(codes)) <= min(_MOST_NUMBERED_STRATA, len(rows) / 5)
        if column.kind in ("categorical", "boolean") or is_few:
            strata[column.name] = codes
    features = encode(schema, reading, dict(enumerate(positions))).features(rows)
    return CovariateColumns(schema, features, strata)


def panel_columns(
    schema: Schema, views: Mapping[str, Sequence[int]], options: FitOptions
) -> list[int]:
    """Those that a panel is picked from."""
    specs = options.kernels if isinstance(options.kernels, list) else []
    if schema.grams:
        raise InvalidInputError("A panel picks columns, and precomputed kernels have none.")
    if any(spec.view or spec.columns for spec in specs):
        raise InvalidInputError(
            "A panel picks the kernels' columns, so no kernel can name its own."
        )
    columns = sorted({c for some in views.values() for c in some} & {*schema.used}) or schema.used
    if worded := [
        schema.names[c] for c in columns if schema.columns[c].kind in ("text", "sequence")
    ]:
        raise InvalidInputError(
            f"A panel cannot pick among text or sequences. Leave out {listing(worded)}."
        )
    if (size := max(as_list(options.panel))) > len(columns):
        raise InvalidInputError(
            f"A panel of {size} cannot be picked from {counted(len(columns), 'column')}."
        )
    return columns


def check_questions(samples: Samples, options: LearningOptions, limits: Limits) -> None:
    enforce(training_count(options, samples), limits.max_fits, "tuned fits", "max_fits")
    if options.asked and not can_nest(samples):
        raise InvalidInputError(f"{options.asked[0]} needs two rows beside those of any one fold.")
    counts = np.sort(np.bincount(samples.labels, minlength=2))
    for name in (n for n in options.asked if n not in ("nested", "repeats")):
        needed = (
            max(2 * _FEWEST_ROWS, 10 * len(counts)) if name == "learning_curve" else _FEWEST_ROWS
        )
        if len(samples) < needed or counts[-2] < _FEWEST_IN_CLASS:
            raise InvalidInputError(
                f"{name} needs at least {needed} rows, and {_FEWEST_IN_CLASS} in each of two "
                f"classes. There are {len(samples)}, and {counts[-2]} in the second largest class."
            )
    if samples.groups is None:
        return
    pairs = np.unique(np.c_[samples.groups, samples.labels], axis=0)
    by_class = np.bincount(pairs[:, 1]).tolist()
    if (options.covariates or options.permutations) and sum(count > 1 for count in by_class) < 2:
        raise InvalidInputError(
            f"{'covariates' if options.covariates else 'permutations'}: this is judged by the AUC, "
            "which needs two classes that are each found in more than one group."
        )
    if options.permutations:
        is_pure = len(pairs) == len(np.unique(samples.groups)) < _FEWEST_SHUFFLES
        ways = is_pure and math.factorial(len(pairs)) // math.prod(map(math.factorial, by_class))
        if is_pure and ways < _FEWEST_SHUFFLES:
            raise InvalidInputError(
                f"permutations: the {len(pairs)} groups have one label each, which can be dealt "
                f"out in only {ways} ways. That is too few for a p-value."
            )

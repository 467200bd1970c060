"""The ties that the user has named, or that the name of a column states."""

import numpy as np

from mklserve.data.columns.base import Reading, ScalarColumn, Survey
from mklserve.data.columns.detection import describe_columns, input_positions
from mklserve.data.limits import Limits
from mklserve.data.study.ids import is_named_as_id, is_named_as_subject
from mklserve.data.study.roles import Grouping, Roles, grouping_of, read_groups
from mklserve.data.tables.cells import Cells
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, dense
from mklserve.learn.samples import Tie
from mklserve.learn.splits import assign_periods
from mklserve.model.training.rows import Division, Ties
from mklserve.model.training.study import named_columns
from mklserve.notices import Notice, listing, notice
from mklserve.options import FitOptions

# With fewer values a column is a category, as site_id or the species under "animal" would be.
_FEWEST_IDS, _FEWEST_SUBJECTS, _FEWEST_SUBJECT_IDS = 10, 6, 3
_MANY_REPEATS = 0.1  # Of the rows. Fewer may be slips in a column of sample ids.


def stated_ties(
    cells: Cells,
    roles: Roles,
    labelled: Division,
    options: FitOptions,
    limits: Limits,
    warnings: list[Notice],
) -> tuple[Roles, Ties]:
    """Also sets aside every column of ids that repeat, which is never a feature."""
    table, rows = cells.table, labelled.train
    positions, repeating = (
        input_positions(table, roles.target),
        _repeating_ids(cells, roles, labelled),
    )
    kept = {positions[n] for n in named_columns([table.names[p] for p in positions], options)}
    if unread := [p for p in repeating if p not in kept and p not in roles.set_aside]:
        warnings.append(notice("subjects_left_out", columns=[table.names[p] for p in unread]))
    roles, ties = roles.without(unread, "subject"), Ties()
    if roles.group is not None:
        tie = Tie("column", table.names[roles.group])
        ties = Ties(tie, read_groups(table, roles.group, rows), may_be_overruled=False)
    elif repeating and options.split == "auto":
        position, grouping = next(iter(repeating.items()))
        tie = Tie("column", table.names[position], was_found=True)
        ties = Ties(tie, grouping, may_be_overruled=not _repeats_often(grouping, rows))
    if roles.time is None:
        return roles, ties
    times, grouping_kept = _read_times(cells, roles.time, rows, options, limits), ties.grouping
    if ties.grouping and _span_the_periods(ties.grouping.codes[rows], times[rows], options.folds):
        if roles.group is not None:
            raise InvalidInputError(
                f"The groups of {table.names[roles.group]!r} go on through the times of "
                f"{table.names[roles.time]!r}, so no fold can test both later rows and new groups. "
                "Give only time_column to test the first, or only group_column for the second."
            )
        grouping_kept = None
    return roles, Ties(
        Tie("time", table.names[roles.time]), grouping_kept, times, may_be_overruled=False
    )


def _repeating_ids(cells: Cells, roles: Roles, labelled: Division) -> dict[int, Grouping]:
    """By their positions, with the likeliest to name the subjects first."""
    table, rows, groupings = cells.table, labelled.train, {}
    for position in input_positions(table, roles.target):
        if position >= len(table.own_names) or not table.origin.named:
            break
        name, is_id = table.names[position], is_named_as_id(table.names[position])
        is_subject = position == roles.id or is_named_as_subject(name)
        if not (is_id or is_subject) or position in table.unreadable:
            continue
        grouping = grouping_of(table, position)
        codes, labels = grouping.codes[rows], labelled.labels.codes[rows]
        count = len(np.unique(codes[cells.categories(position)[1][rows] >= 0]))
        fewest = (
            _FEWEST_IDS if not is_subject else _FEWEST_SUBJECT_IDS if is_id else _FEWEST_SUBJECTS
        )
        # Where the task is to tell who it is, the id is the target under another name.
        is_target = count == len(np.unique(labels)) == len(np.unique(np.c_[codes, labels], axis=0))
        if count >= fewest and len(np.unique(codes)) < len(rows) and not is_target:
            groupings[position] = grouping

    def rank(position: int) -> tuple[bool, bool, int]:
        grouping = groupings[position]
        is_subject = is_named_as_subject(table.names[position])
        return _repeats_often(grouping, rows), is_subject, len(grouping.names)

    return {position: groupings[position] for position in sorted(groupings, key=rank, reverse=True)}


def _repeats_often(grouping: Grouping, rows: Array) -> bool:
    return len(np.unique(grouping.codes[rows])) <= (1 - _MANY_REPEATS) * len(rows)


def _span_the_periods(groups: Array, times: Array, n_folds: int) -> bool:
    """Whether some period's groups have most of the earlier rows too."""
    periods = assign_periods(times, n_folds)
    return any(
        np.isin(groups[periods < period], groups[periods == period]).mean() > 0.5
        for period in range(periods.max() + 1)
    )


def _read_times(
    cells: Cells, position: int, rows: Array, options: FitOptions, limits: Limits
) -> Array:
    name, survey = cells.table.names[position], Survey(cells, rows, options.read, limits)
    (column,) = describe_columns(survey, [position], {}, {})
    if not isinstance(column, ScalarColumn) or column.kind == "boolean":
        odd = [cell for each in survey.warnings for cell in each.fields.get("cells", ())]
        raise InvalidInputError(
            f"time_column: {name!r} must hold dates or numbers, but has "
            f"{listing(odd or survey.words(position)[0], 3)}."
        )
    reading = Reading(cells, options.read, np.isin(np.arange(cells.table.n_rows), rows))
    times = dense(column.values_of_all([column], reading, np.array([position]))).ravel()
    if len(unknown := rows[~np.isfinite(times[rows])]):
        raise InvalidInputError(
            f"time_column: {name!r} is empty or unreadable in rows "
            f"{listing((unknown + 1).tolist())}. Give each row its time, or leave it out."
        )
    if np.ptp(times[rows]) == 0:
        raise InvalidInputError(
            f"time_column: {name!r} has only one value, so no row is later than another."
        )
    return times

"""The ties that the user has named, or that a column of repeating ids or codes shows."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mklserve.data.columns.base import Reading, ScalarColumn, Survey
from mklserve.data.columns.detection import describe_columns, input_positions
from mklserve.data.limits import Limits
from mklserve.data.study.ids import heading_of, is_named_as_id
from mklserve.data.study.roles import Grouping, Roles, grouping_of, read_groups
from mklserve.data.tables.cells import Cells
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, dense
from mklserve.learn.samples import Tie
from mklserve.learn.splits import assign_periods
from mklserve.model.training.rows import Division, Ties
from mklserve.model.training.ties import can_group
from mklserve.notices import listing
from mklserve.options import FitOptions

_FEWEST_NAMES = 6  # Fewer words are a category, as the species under "animal" would be.
_MANY_REPEATS = 0.1  # Of the rows. Fewer may be slips in a column of sample ids.
_CODE = re.compile(r"[^\W\d]+[ -]?\d+")  # As P017 is.
_PLACE = re.compile(r"(?i)zip|post(al)?[ _]?code")


class Repeating(NamedTuple):
    """They sort with the likeliest to name the subjects last."""

    repeats_often: bool
    of_subjects: bool  # If not, it is doubtful.
    distinct: int
    position: int
    grouping: Grouping


def repeating_ids(cells: Cells, roles: Roles, labelled: Division) -> list[Repeating]:
    table, rows, found = cells.table, labelled.train, []
    for position in input_positions(table, roles.target) if table.origin.named else ():
        if position >= len(table.own_names):
            break
        heading = "person" if position == roles.id else heading_of(table.names[position])
        is_typed = table.places[position] < table.block_width
        if position in table.unreadable or not (
            heading or (not is_typed and _starts_with_code(cells, position))
        ):
            continue
        (words, cell_codes), grouping = cells.categories(position), grouping_of(table, position)
        codes, labels = grouping.codes[rows], labelled.labels.codes[rows]
        count, n_groups = (
            len(np.unique(cell_codes[rows][cell_codes[rows] >= 0])),
            len(np.unique(codes)),
        )
        # Where the task is to tell who it is, the id is the target under another name.
        is_target = count == len(np.unique(labels)) == len(np.unique(np.c_[codes, labels], axis=0))
        if (
            n_groups == len(rows)
            or is_target
            or any(re.fullmatch(r"-?\d*[.,]\d*[1-9]0*", w) for w in words)
        ):
            continue
        has_ids = is_named_as_id(table.names[position]) or any(map(str.isdigit, "".join(words)))
        of_subjects = heading == "person" and count >= 3 and (has_ids or position == roles.id)
        are_codes = (
            heading == "id"
            or _PLACE.search(table.names[position])
            or all(map(_CODE.fullmatch, words))
        )
        are_names = heading == "person" and count >= _FEWEST_NAMES
        if of_subjects or are_names or (are_codes and can_group(cell_codes[rows])):
            repeats_often = n_groups <= (1 - _MANY_REPEATS) * len(rows)
            found.append(Repeating(repeats_often, of_subjects, n_groups, position, grouping))
    return sorted(found)


def _starts_with_code(cells: Cells, position: int) -> bool:
    first = cells.table.column(position).drop_null()[:5].to_pylist()
    return any(isinstance(cell, str) and _CODE.fullmatch(cell.strip()) for cell in first)


def stated_ties(
    cells: Cells,
    roles: Roles,
    rows: Array,
    ids: Repeating | None,
    options: FitOptions,
    limits: Limits,
) -> Ties:
    """`ids` are the likeliest to name the subjects."""
    table, ties = cells.table, Ties()
    if roles.group is not None:
        tie = Tie("column", table.names[roles.group])
        ties = Ties(tie, read_groups(table, roles.group, rows), may_be_overruled=False)
    elif ids:
        tie = Tie("column", table.names[ids.position], True, of_subjects=ids.of_subjects)
        is_sure = ids.of_subjects and ids.repeats_often
        ties = Ties(tie, ids.grouping) if options.looks_for_ties else ties
        ties = replace(ties, may_be_overruled=not is_sure)
    if roles.time is None:
        return ties
    times, grouping_kept = _read_times(cells, roles.time, rows, options, limits), ties.grouping
    if ties.grouping and _span_the_periods(ties.grouping.codes[rows], times[rows], options.n_folds):
        if roles.group is not None:
            raise InvalidInputError(
                f"The groups of {table.names[roles.group]!r} go on through the times of "
                f"{table.names[roles.time]!r}, so no fold can test both later rows and new groups. "
                "Give only time_column to test the first, or only group_column for the second."
            )
        grouping_kept = None
    return Ties(Tie("time", table.names[roles.time]), grouping_kept, times, may_be_overruled=False)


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

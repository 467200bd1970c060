"""Looks for what ties a table's rows together: among the columns that repeat, the parts of the ids,
the dates, the order of the file, and copies. A tie changes the folds, and takes no column away."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mklserve.data.columns.guesses import BIRTH, count_subjects
from mklserve.data.columns.measurements import as_shares
from mklserve.data.study.ids import heading_of, stems_of
from mklserve.data.study.roles import Grouping, grouping_of
from mklserve.learn.arrays import Array, dense
from mklserve.learn.evidence.copies import first_copies, near_copies, were_copied
from mklserve.learn.evidence.ties import Neighbours, shares_class
from mklserve.learn.samples import Tie
from mklserve.model.training.features import Features
from mklserve.model.training.rows import Ties

_FEWEST_ROWS, _FEWEST_GROUPS, _LARGEST_GROUP = 24, 10, 0.25
# The least excess that counts. A measurement or the file's order can make independent rows a little
# alike.
_OF_NAMES, _OF_VALUES, _OF_ORDERS = 0.15, 0.25, 0.4
# A word or a value that more rows than this share is a real category, or a coarse measurement.
_ROWS_OF_A_SUBJECT = 25
_MOST_TESTED_COLUMNS, _MOST_TEXT_COLUMNS = 3, 100


@dataclass(frozen=True)
class _Candidate:
    excess: float
    tie: Tie
    values: Array  # Each row's group, or its time.
    names: list[str] | None = None  # Of the groups.


def find_ties(
    features: Features, rows: Array, labels: Array, n_folds: int, seed: int
) -> tuple[Ties | None, list[str]]:
    """Among these rows of the table, which are in its order. Also gives all the columns that may
    name subjects."""
    if len(rows) < _FEWEST_ROWS:
        return None, []
    matrix = as_shares(features.schema, features.of_rows(rows))
    copies = first_copies(matrix, labels)
    neighbours = Neighbours(matrix, features.schema.roles == "indicator", labels, copies, seed)
    if not len(neighbours.probes):
        return None, []
    keys = [*_text_keys(features, rows, neighbours), *_measured_keys(features, rows, neighbours)]
    keys.sort(key=lambda key: -key.excess)
    names = [key for key in keys if key.tie.kind in ("column", "stem") and key.excess > _OF_NAMES]
    values_tie = (key for key in keys if key.excess > _OF_VALUES)
    best = (
        next(iter(names), None)
        or next(_dates(features, rows, neighbours), None)
        or next(values_tie, None)
        or _order(neighbours, n_folds)
        or _copies(copies, neighbours, seed)
    )
    if best is None:
        return None, []
    columns, table = [str(key.tie.column) for key in names], features.survey.cells.table
    values = np.full(table.n_rows, best.values.max() + 1)  # Rows that take no part.
    values[rows] = best.values[copies] if best.tie.kind in ("order", "copies") else best.values
    if best.tie.kind == "time":
        return Ties(best.tie, times=values), columns
    groups = best.names or [str(number + 1) for number in range(best.values.max() + 1)]
    return Ties(best.tie, Grouping([*groups, ""], values)), columns


def can_group(codes: Array) -> bool:
    """A code of -1 is in no group."""
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    is_even = sizes.max() <= _LARGEST_GROUP * len(codes)
    return bool(np.count_nonzero(sizes) >= _FEWEST_GROUPS and is_even and sizes.max() > 1)


def _are_small(codes: Array) -> bool:
    return bool(np.bincount(codes)[codes].mean() <= _ROWS_OF_A_SUBJECT)


def _text_keys(features: Features, rows: Array, neighbours: Neighbours) -> Iterator[_Candidate]:
    """Columns of categories, those that are not read, and the parts of ids."""
    schema, cells = features.schema, features.survey.cells
    considered = [
        (number, column)
        for number, column in enumerate(schema.columns)
        if not column.source
        and column.left_out not in ("constant", "empty", "weight", "duration", "covariate", "decoy")
        and (column.left_out or column.kind == "categorical")
    ]
    for number, column in considered[:_MOST_TEXT_COLUMNS]:
        words, cell_codes = cells.categories(position := features.positions[number])
        grouping = grouping_of(cells.table, position)
        codes = grouping.codes[rows]
        if can_group(cell_codes[rows]) and neighbours.excess_of_key(codes) > _OF_NAMES:
            have_digits = np.mean([any(map(str.isdigit, word)) for word in words]) > 0.9
            if (have_digits and column.left_out != "recoded") or _are_small(codes):
                nearest = neighbours.without(np.flatnonzero(schema.owners == number))
                # New rows may be of these groups or of others, and no column will say which.
                binds = column.left_out != "recoded"
                tie = Tie("column", column.name, True, binds_tuning=binds, of_subjects=False)
                excess = neighbours.excess_of_key(codes, nearest)
                if have_digits or column.left_out or excess > _OF_VALUES:
                    yield _Candidate(excess, tie, codes, grouping.names)
        is_id = column.left_out == "identifier" or column.kind == "categorical"
        if is_id and 2 * len(words) > len(rows):
            # A row without an id gets one that has no parts.
            ids = [*words, *map(str, range(len(words), len(grouping.names)))]
            yield from _stems(column.name, ids, codes, neighbours)


def _stems(column: str, ids: list[str], codes: Array, neighbours: Neighbours) -> list[_Candidate]:
    """An id's end counts only if its start ties nothing, since it mostly numbers the visits."""
    for ways in stems_of(ids):
        candidates, tie = [], Tie("stem", column, was_found=True)
        for stems in ways:
            names, which = np.unique(stems, return_inverse=True)
            excess = neighbours.excess_of_key(which[codes]) if can_group(which[codes]) else 0
            if excess > _OF_NAMES:
                candidates.append(_Candidate(excess, tie, which[codes], names.tolist()))
        if candidates:
            return candidates
    return []


def _measured_keys(features: Features, rows: Array, neighbours: Neighbours) -> Iterator[_Candidate]:
    """Numbers that count the subjects; or a measurement that is the same throughout a subject, such
    as a birth date. That is a tie only if rows with equal values share their class, too."""
    schema, values, tested = features.schema, features.of_rows(rows), 0
    for feature in neighbours.often_shared(values[:, : len(schema.scalars)]):
        column, name = dense(values[:, [feature]]).ravel(), schema.names[schema.owners[feature]]
        codes = np.unique(column, return_inverse=True, equal_nan=False)[1]
        is_key = can_group(codes) and _are_small(codes)
        if not is_key or neighbours.excess_of_key(codes) <= _OF_VALUES:
            continue
        # Nearest neighbours have similar values in any column that correlates with the others. In a
        # column that is constant within subjects they have equal values, and seldom merely similar
        # ones.
        nearest = neighbours.without(np.array([feature]))
        are_next = np.abs(codes[neighbours.probes] - codes[nearest]) == 1
        excess = neighbours.excess_of_key(codes, nearest) - float(are_next.mean())
        is_numeric = schema.columns[schema.owners[feature]].kind == "numeric"
        if is_numeric and (count_subjects(column) or (heading_of(name) and not np.any(column % 1))):
            yield _Candidate(excess, Tie("column", name, True, of_subjects=False), codes)
        elif shares_class(codes, neighbours.labels):
            are_in_runs = 2 * np.count_nonzero(np.diff(codes)) < len(codes) + codes.max()
            kind = (
                Tie("order", None, True, False) if are_in_runs else Tie("copies", name, True, False)
            )
            yield _Candidate(excess, kind, codes)
        if (tested := tested + 1) == _MOST_TESTED_COLUMNS:
            return


def _dates(features: Features, rows: Array, neighbours: Neighbours) -> Iterator[_Candidate]:
    scalars = enumerate(features.schema.scalars.values())
    dates = [(feature, column) for feature, column in scalars if column.kind == "date"]
    dates = [(feature, column) for feature, column in dates if not BIRTH.search(column.name)]
    for feature, column in dates[:_MOST_TESTED_COLUMNS]:
        days = dense(features.of_rows(rows)[:, [feature]]).ravel()
        if np.isnan(days).any() or len(np.unique(days)) < _FEWEST_GROUPS:
            continue
        excess = neighbours.excess_of_order(days, [(days - days.mean()) / days.std()])
        # Rows of one date are also adjacent in date order, which alone does not show a trend in
        # time.
        shared = neighbours.excess_of_key(np.unique(days, return_inverse=True)[1])
        if excess > _OF_ORDERS and shared < 0.8 * excess:
            yield _Candidate(excess, Tie("time", column.name, True, binds_tuning=False), days)


def _order(neighbours: Neighbours, n_folds: int) -> _Candidate | None:
    places = np.arange(len(neighbours.labels))
    if neighbours.excess_of_order(places) <= _OF_ORDERS:
        return None
    if (excess := neighbours.excess_of_order(places, neighbours.sorted_columns())) <= _OF_ORDERS:
        return None
    codes = neighbours.stretches(n_folds)
    names = [f"stretch {number + 1}" for number in range(codes.max() + 1)]
    return _Candidate(excess, Tie("order", None, was_found=True, binds_tuning=False), codes, names)


def _copies(copies: Array, neighbours: Neighbours, seed: int) -> _Candidate | None:
    codes = near_copies(neighbours, np.random.default_rng(seed))
    if codes is None or not can_group(codes):
        codes = np.unique(copies, return_inverse=True)[1]
        if not were_copied(copies, neighbours) or codes.max() < 3:
            return None
    return _Candidate(1, Tie("copies", None, was_found=True), codes)

"""What ties a table's rows together, so that no split parts them.

The user may say it, and so may the name of a column. Otherwise it is looked for among the columns
that repeat, the parts of the ids, the dates, the order of the file, and copies.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mklserve.data.columns.measurements import as_shares
from mklserve.data.study.ids import stems_of
from mklserve.data.study.roles import Grouping, grouping_of
from mklserve.learn.arrays import Array, dense
from mklserve.learn.evidence.copies import first_copies, near_copies, were_copied
from mklserve.learn.evidence.ties import Neighbours
from mklserve.learn.samples import Tie
from mklserve.model.training.features import Features
from mklserve.model.training.rows import Ties

_FEWEST_ROWS, _FEWEST_GROUPS, _LARGEST_GROUP = 24, 10, 0.25
# The least excess. A measurement or an order can tie rows a little for innocent reasons.
_OF_NAMES, _OF_VALUES, _OF_ORDERS = 0.15, 0.25, 0.4
# A word or a value that more rows than this share is a real category, or a coarse measurement.
_ROWS_OF_A_SUBJECT = 25
_BIRTH = re.compile(r"(?i)birth|born|^dob$")  # Such a date tells an age, and no time of the row.
_MOST_TESTED_COLUMNS, _MOST_TEXT_COLUMNS = 3, 100


@dataclass(frozen=True)
class _Candidate:
    excess: float
    tie: Tie
    values: Array  # Each row's group, or its time.
    names: list[str] | None = None  # Of the groups.
    position: int | None = None  # In the table, of a column that names subjects.

    @property
    def strength(self) -> float:
        """How far a key passes its threshold. A subject's measurements repeat with its name, so a
        name gets the benefit of the doubt."""
        return self.excess - (_OF_NAMES if self.tie.binds_tuning else _OF_VALUES)


def find_ties(
    features: Features, rows: Array, labels: Array, n_folds: int, seed: int
) -> Ties | None:
    """Among these rows of the table, which are in its order."""
    if len(rows) < _FEWEST_ROWS:
        return None
    matrix = as_shares(features.schema, features.of_rows(rows))
    copies = first_copies(matrix, labels)
    neighbours = Neighbours(matrix, features.schema.roles == "indicator", labels, copies, seed)
    if not len(neighbours.probes):
        return None
    time = next(_dates(features, rows, neighbours), None)
    keys = [*_text_keys(features, rows, neighbours), *_measured_keys(features, rows, neighbours)]
    keys = [k for k in keys if k.strength > 0 and not (time and k.tie.column == time.tie.column)]
    best = max(keys, key=lambda key: key.strength, default=time)
    best = best or _order(neighbours, n_folds) or _copies(copies, neighbours, seed)
    if best is None:
        return None
    table = features.survey.cells.table
    values = np.full(table.n_rows, best.values.max() + 1)  # Rows that take no part.
    values[rows] = best.values[copies] if best.tie.kind in ("order", "copies") else best.values
    if best.tie.kind == "time":
        return Ties(best.tie, times=values)
    names = best.names or [str(number + 1) for number in range(best.values.max() + 1)]
    return Ties(best.tie, Grouping([*names, ""], values), subject_position=best.position)


def _can_group(codes: Array) -> bool:
    sizes = np.bincount(codes)
    is_even = sizes.max() <= _LARGEST_GROUP * len(codes)
    return bool(np.count_nonzero(sizes) >= _FEWEST_GROUPS and is_even and sizes.max() > 1)


def _are_small(codes: Array) -> bool:
    return bool(np.bincount(codes)[codes].mean() <= _ROWS_OF_A_SUBJECT)


def _text_keys(features: Features, rows: Array, neighbours: Neighbours) -> Iterator[_Candidate]:
    """Columns of categories, those that are not read, and the parts of ids."""
    schema, table = features.schema, features.survey.cells.table
    considered = [
        (number, column)
        for number, column in enumerate(schema.columns)
        if not column.source
        and column.left_out not in ("constant", "empty", "weight", "duration", "covariate", "decoy")
        and (column.left_out or column.kind == "categorical")
    ]
    for number, column in considered[:_MOST_TEXT_COLUMNS]:
        position = features.positions[number]
        grouping = grouping_of(table, position)
        codes, is_id = grouping.codes[rows], column.left_out == "identifier"
        if _can_group(codes) and neighbours.excess_of_key(codes) > _OF_NAMES:
            # Words are taken for names only if they go with one label each.
            pairs = len(np.unique(codes * len(rows) + neighbours.labels))
            have_digits = np.mean([any(map(str.isdigit, name)) for name in grouping.names]) > 0.9
            is_name = bool(have_digits) or pairs == len(np.unique(codes))
            # So does the target recoded, but each of its values has many rows.
            if (is_name and column.left_out != "recoded") or _are_small(codes):
                nearest = neighbours.without(np.flatnonzero(schema.owners == number))
                tie = Tie("column", column.name, was_found=True, binds_tuning=is_name)
                excess = neighbours.excess_of_key(codes, nearest)
                yield _Candidate(excess, tie, codes, grouping.names, position if is_name else None)
        if is_id or (column.kind == "categorical" and 2 * len(grouping.names) > len(rows)):
            yield from _stems(column.name, position, grouping.names, codes, neighbours)


def _stems(
    column: str, position: int, ids: list[str], codes: Array, neighbours: Neighbours
) -> list[_Candidate]:
    """An id's end counts only if its start ties nothing, since it mostly numbers the visits."""
    for ways in stems_of(ids):
        candidates, tie = [], Tie("stem", column, was_found=True)
        for stems in ways:
            names, which = np.unique(stems, return_inverse=True)
            excess = neighbours.excess_of_key(which[codes]) if _can_group(which[codes]) else 0
            if excess > _OF_NAMES:
                candidates.append(_Candidate(excess, tie, which[codes], names.tolist(), position))
        if candidates:
            return candidates
    return []


def _measured_keys(features: Features, rows: Array, neighbours: Neighbours) -> Iterator[_Candidate]:
    """A measurement that is the same throughout a subject, such as a birth date, stands in for its
    name, and stays a feature. Numbers that merely count the subjects do not."""
    schema, values, tested = features.schema, features.of_rows(rows), 0
    for feature in neighbours.often_shared(values[:, : len(schema.scalars)]):
        column = dense(values[:, [feature]]).ravel()
        distinct, codes = np.unique(column, return_inverse=True, equal_nan=False)
        if (
            not (_can_group(codes) and _are_small(codes))
            or neighbours.excess_of_key(codes) <= _OF_VALUES
        ):
            continue
        number, known = int(schema.owners[feature]), column[~np.isnan(column)]
        are_whole = np.all(known % 1 == 0) and schema.columns[number].kind == "numeric"
        runs = 1 + np.count_nonzero(np.diff(codes))
        is_name = bool(are_whole and np.ptp(known) < 2 * len(distinct) and runs == len(distinct))
        # Neighbours come close in any measurement that the others foretell. In a subject's they
        # are equal, and otherwise seldom next to each other.
        nearest = neighbours.without(np.array([feature]))
        are_next = np.abs(codes[neighbours.probes] - codes[nearest]) == 1
        excess = neighbours.excess_of_key(codes, nearest) - float(are_next.mean())
        tie = Tie("column", schema.names[number], was_found=True, binds_tuning=is_name)
        yield _Candidate(excess, tie, codes, None, features.positions[number] if is_name else None)
        if (tested := tested + 1) == _MOST_TESTED_COLUMNS:
            return


def _dates(features: Features, rows: Array, neighbours: Neighbours) -> Iterator[_Candidate]:
    scalars = enumerate(features.schema.scalars.values())
    dates = [(feature, column) for feature, column in scalars if column.kind == "date"]
    dates = [(feature, column) for feature, column in dates if not _BIRTH.search(column.name)]
    for feature, column in dates[:_MOST_TESTED_COLUMNS]:
        days = dense(features.of_rows(rows)[:, [feature]]).ravel()
        if np.isnan(days).any() or len(np.unique(days)) < _FEWEST_GROUPS:
            continue
        excess = neighbours.excess_of_order(days, [(days - days.mean()) / days.std()])
        # Rows of one date also stand close in its order, and that alone does not make it a time.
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
    if codes is None or not _can_group(codes):
        codes = np.unique(copies, return_inverse=True)[1]
        if not were_copied(copies, neighbours) or codes.max() < 3:
            return None
    return _Candidate(1, Tie("copies", None, was_found=True), codes)

"""Which columns are of no use for new rows, and which may not be. benchmarks/guesses.py measures
how often each guess catches its trap, and how often it acts on an ordinary table."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mklserve.column_names import fold
from mklserve.data.columns.base import Column, Survey
from mklserve.data.columns.leaks import follows_target, may_follow_target
from mklserve.data.profiles import DECOY
from mklserve.data.study.ids import heading_of, words_identify
from mklserve.data.tables.table import Array, Table

DOUBTS = ("names", "time", "counter")  # Any other guess leaves its column out.
# A date of birth gives an age, and not the time of the row.
BIRTH = re.compile(r"(?i)birth|born|^dob$")

_SPLIT_WORD = re.compile(r"(train|test)(ing)?|val(id(ation)?)?|dev|hold ?-?out|eval(uation)?")
_SPLIT_NAME = re.compile(
    r"(is|in) (train|test)(ing)?( set)?|train|(cv |k ?)?fold|train test( split)?"
)
_MOST_FOLDS = 20
_FEWEST_COUNTED, _PROBED_ROWS, _AT_ONCE = 10, 200, 5000
_YEARS = (1900, 2100)


def decoy_columns(table: Table) -> list[int]:
    named = [p for p, name in enumerate(table.own_names) if DECOY.match(name)]
    for file in table.view_files.values():
        named += [p for name, p in file.columns.items() if DECOY.match(name)]
    return sorted(
        {*table.decoys, *named, *(p for p, key in table.keys.items() if DECOY.match(key))}
    )


def guess_roles(survey: Survey, columns: Mapping[int, Column], labels: Array) -> dict[int, str]:
    """By position in the table. `labels` are those of the training rows."""
    numeric = [position for position, column in columns.items() if column.kind == "numeric"]
    others = [p for p, c in columns.items() if c.kind in ("categorical", "boolean", "date")]
    found = {}
    for position in sorted([*others, *_worth_a_look(survey, numeric, labels)]):
        column, whole = columns[position], _whole_numbers(survey, position, columns[position])
        codes = survey.cells.categories(position)[1][survey.rows]
        may_be_ids = column.kind == "categorical" or _may_number_subjects(column, whole, labels)
        if _identifies(survey, position, column, whole):
            found[position] = "identifier"
        elif _marks_split(survey, position, column):
            found[position] = "split"
        elif follows := follows_target(codes, labels, len(columns), may_be_ids):
            found[position] = follows
        elif doubt := _doubt(column, whole):
            found[position] = doubt
    return found


def _worth_a_look(survey: Survey, positions: Sequence[int], labels: Array) -> Iterator[int]:
    """Nearly all numeric columns are ruled out at once, on a few rows."""
    table, count = survey.cells.table, min(len(labels), _PROBED_ROWS)
    probed = np.linspace(0, len(labels) - 1, count).astype(int)
    for start in range(0, len(positions), _AT_ONCE):
        some = positions[start : start + _AT_ONCE]
        values = survey.cells.rough_numbers(some, survey.rows[probed])
        passes = may_follow_target(values, labels[probed])
        passes |= _are_years(values) | _keep_one_direction(values)
        for position, has_passed in zip(some, passes.tolist(), strict=True):
            name = table.names[position]
            is_named = table.origin.named and (heading_of(name) or _is_named_as_split(name))
            if has_passed or is_named:
                yield position


def _whole_numbers(survey: Survey, position: int, column: Column) -> Array | None:
    """The training rows' values, with NaN for a missing one, if all are whole numbers."""
    if column.kind != "numeric":
        return None
    values = survey.cells.rough_numbers([position], survey.rows)[:, 0]
    known = values[~np.isnan(values)]
    return values if len(known) and np.isfinite(known).all() and not np.any(known % 1) else None


def _are_years(values: Array) -> Array:
    return np.asarray((np.fmin.reduce(values) >= _YEARS[0]) & (np.fmax.reduce(values) <= _YEARS[1]))


def _keep_one_direction(values: Array) -> Array:
    later, earlier = values[1:], values[:-1]
    return np.asarray(np.any(later > earlier, axis=0) != np.any(later < earlier, axis=0))


def _identifies(survey: Survey, position: int, column: Column, whole: Array | None) -> bool:
    """Whether it has another value for nearly every row, which measures nothing."""
    (seen, missing), origin = survey.words(position), survey.cells.table.origin
    if column.kind == "categorical":
        return words_identify(column.name, len(survey.rows) - missing, len(seen))
    if whole is None or len(seen) < max(3, 0.9 * len(whole)):
        return False
    if (heading := heading_of(column.name)) in ("person", "row", "id"):
        return True
    known = whole[~np.isnan(whole)]
    is_dense = np.ptp(known) < 1.5 * (np.ptp(survey.rows) + 1) and not _are_years(known)
    # Without names, only the first column of a file is likely to number the rows.
    may_count = len(known) >= _FEWEST_COUNTED and (
        origin.named or (origin.textual and not position)
    )
    return bool(is_dense and (heading == "number" or (may_count and np.all(np.diff(known) > 0))))


def _may_number_subjects(column: Column, whole: Array | None, labels: Array) -> bool:
    """Whether whole numbers may be subject ids. A measurement may also have one class for each
    value, but then the classes form a few long ranges."""
    if whole is None or not (heading_of(column.name) or count_subjects(whole)):
        return False
    changes = np.count_nonzero(np.diff(labels[np.argsort(whole, kind="stable")]))
    return bool(changes > 2 * len(np.unique(labels)))


def count_subjects(values: Array) -> bool:
    """Whether they are whole numbers with few gaps between them, each in one run of rows."""
    known = values[~np.isnan(values)]
    distinct, runs = len(np.unique(known)), 1 + np.count_nonzero(np.diff(known))
    return bool(runs == distinct and not np.any(known % 1) and np.ptp(known) < 2 * distinct)


def _is_named_as_split(name: str) -> bool:
    return bool(_SPLIT_NAME.fullmatch(name.lower().replace("_", " ")))


def _marks_split(survey: Survey, position: int, column: Column) -> bool:
    """Whether it says which rows were for training and which for a test."""
    words = [fold(word).removesuffix(" set") for word in survey.words(position)[0]]
    if column.kind == "categorical":
        return all(map(_SPLIT_WORD.fullmatch, words)) and any(w.startswith("train") for w in words)
    are_folds = len(words) <= _MOST_FOLDS and all(map(str.isdecimal, words))
    return _is_named_as_split(column.name) and (column.kind == "boolean" or are_folds)


def _doubt(column: Column, whole: Array | None) -> str | None:
    """A date, a year or a counter may matter, but new rows may lie beyond it."""
    if column.kind == "date" or (whole is not None and _are_years(whole)):
        return None if BIRTH.search(column.name) else "time"
    if whole is None or (distinct := len(np.unique(whole))) < max(_FEWEST_COUNTED, len(whole) / 2):
        return None
    is_nominated = heading_of(column.name) == "number" and distinct >= 0.9 * len(whole)
    counts_up = _keep_one_direction(whole) and not _thin_out(whole[~np.isnan(whole)])
    return "counter" if is_nominated or counts_up else None


def _thin_out(values: Array) -> bool:
    """Whether the values thin out at both ends, as a sorted measurement's do and a counter's do
    not."""
    tenths = np.diff(np.quantile(values, np.linspace(0, 1, 11)))
    return bool(min(tenths[0], tenths[-1]) > 1.7 * np.median(tenths))

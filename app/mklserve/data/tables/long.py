"""A long table has a row for each sample and assay, as laboratory systems export them."""

import re
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from itertools import product

import numpy as np
import pyarrow as pa

from mklserve.column_names import ColumnIndex, fold
from mklserve.data.limits import Limits
from mklserve.data.profiles import ASSAY, VALUE
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.spelling import tidy_names
from mklserve.data.tables.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import notice
from mklserve.reading_plan import Pivot

_SAMPLE = re.compile(r".*(sample|specimen|patient|subject|participant).*|id")
_WIDEST, _FEWEST_VALUES = 60, 5
_STRAY_SHARE = 0.1  # A column that varies in fewer of the samples may have a mere slip.


def widened(
    table: Table, limits: Limits, needed: Sequence[str] = (), planned: Pivot | None = None
) -> Table:
    """With a row for each sample, if it is long. Columns that are `needed` stay columns."""
    if len(table.names) > _WIDEST or not table.origin.named or table.roles:
        return table
    index = ColumnIndex(table.names)
    if planned and all(index.find(name) is not None for name in astuple(planned)):
        return _pivoted(table, planned, limits)
    guessed = _guess(table, {*map(fold, needed)})
    return _pivoted(table, guessed, limits) if guessed else table


def _guess(table: Table, needed: set[str]) -> Pivot | None:
    names, cells = table.names, Cells(table)
    free = [(p, name) for p, name in enumerate(map(fold, names)) if name not in needed]
    assays = [p for p, name in free if ASSAY.fullmatch(name)]
    values = (p for p, name in free if VALUE.fullmatch(name) and _is_measured(cells, p))
    if not assays or (value := next(values, None)) is None:
        return None
    samples = [p for p, name in enumerate(names) if _SAMPLE.fullmatch(fold(name))]
    repeats: dict[Pivot, int] = {}
    for sample, assay in product(samples, assays):
        (ids, rows), (assayed, columns) = cells.categories(sample), cells.categories(assay)
        if len(assayed) > 1 and 0 < 2 * len(ids) <= table.n_rows:
            pairs = np.unique(np.c_[rows, columns], axis=0)
            repeats[Pivot(names[sample], names[assay], names[value])] = table.n_rows - len(pairs)
    return min(repeats, key=repeats.__getitem__, default=None)


def _is_measured(cells: Cells, position: int) -> bool:
    """A column of a few results is more likely the label."""
    numbers = cells.numbers([position]).either().ravel()
    known = numbers[~np.isnan(numbers)]
    is_varied = len(np.unique(known)) >= min(_FEWEST_VALUES, len(known))
    return is_varied and 2 * len(known) > len(numbers)


def _pivoted(table: Table, pivot: Pivot, limits: Limits) -> Table:
    cells, index = Cells(table), ColumnIndex(table.names)
    sample, assay, value = (index.require(name, "The long table") for name in astuple(pivot))
    (ids, rows), (names, columns) = cells.categories(sample), cells.categories(assay)
    if len(blank := np.flatnonzero((rows < 0) | (columns < 0))):
        raise _faulty(pivot, f"row {table.row_number(blank[0])} does not name both")
    names, columns = _with_spellings_merged(names, columns, rows)
    limits.check_shape(len(ids), len(names))
    places = np.full((len(names), len(ids)), -1)
    places[columns, rows] = np.arange(table.n_rows)
    if len(twice := np.flatnonzero(places[columns, rows] != np.arange(table.n_rows))):
        row = twice[0]
        raise _faulty(
            pivot, f"{ids[rows[row]]!r:.60} has {names[columns[row]]!r:.60} more than once"
        )

    firsts = np.unique(rows, return_index=True)[1]
    about, unread, strays = {}, [], []
    for position in (p for p in range(len(table.names)) if p not in (assay, value)):
        name = table.names[position]
        sources, varying = _by_sample(cells.categories(position)[1], rows, firsts)
        if not len(varying):
            about[name] = table.column(position).take(sources)
        elif len(varying) <= _STRAY_SHARE * len(ids):
            strays.append(notice("long_column_varies", column=name, sample=ids[varying[0]]))
        else:
            unread.append(name)
    measured = [table.column(value).take(pa.array(each, mask=each < 0)) for each in places]
    wide = Table(
        tidy_names([*about, *names])[0],
        len(ids),
        arrays=[*about.values(), *measured],
        id_position=[*about].index(table.names[sample]),
        file_rows=firsts + 1 if table.file_rows is None else table.file_rows[firsts],
        origin=replace(table.origin, further_headers=(), pivot=pivot),
    ).noting(notice("long_table", assay=pivot.assay, value=pivot.value, samples=len(ids)), *strays)
    return wide.noting(notice("long_columns_unread", columns=unread)) if unread else wide


def _faulty(pivot: Pivot, fault: str) -> InvalidInputError:
    return InvalidInputError(notice("long_table_faulty", **asdict(pivot), fault=fault))


def _with_spellings_merged(
    names: list[str], columns: Array, rows: Array
) -> tuple[list[str], Array]:
    """Assays that differ only in letter case are one, unless a sample has both."""
    first_of: dict[str, int] = {}
    firsts = np.array([first_of.setdefault(fold(name), i) for i, name in enumerate(names)])
    merged = firsts[columns]
    pairs, counts = np.unique(np.c_[rows, merged], axis=0, return_counts=True)
    are_distinct = np.isin(merged, pairs[counts > 1, 1])
    used, renumbered = np.unique(np.where(are_distinct, columns, merged), return_inverse=True)
    return [names[number] for number in used], renumbered


def _by_sample(codes: Array, rows: Array, firsts: Array) -> tuple[Array, Array]:
    """For each sample, a row that has its value; and the samples that have several values."""
    sources = firsts.copy()
    filled = np.flatnonzero(codes >= 0)
    sources[rows[filled]] = filled
    differs = codes[filled] != codes[sources][rows[filled]]
    return sources, np.unique(rows[filled[differs]])

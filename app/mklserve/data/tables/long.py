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
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.notices import notice
from mklserve.options import Selector
from mklserve.reading_plan import Pivot

_SAMPLE = re.compile(r".*(sample|specimen|patient|subject|participant).*|id")
_WIDEST, _FEWEST_VALUES = 60, 5


def widened(
    table: Table, limits: Limits, needed: Sequence[Selector] = (), planned: Pivot | None = None
) -> Table:
    """With a row for each sample, if it is long. Columns that are `needed` stay columns."""
    if len(table.names) > _WIDEST or not table.origin.named or table.roles:
        return table
    index = ColumnIndex(table.names)
    if planned and all(index.find(name) is not None for name in astuple(planned)):
        return _pivoted(table, planned, limits)
    guessed = _guess(table, {fold(str(name)) for name in needed})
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
        fault = f"row {table.row_number(blank[0])} does not name both"
        raise InvalidInputError(notice("long_table_faulty", **asdict(pivot), fault=fault))
    limits.check_shape(len(ids), len(names))
    places = np.full((len(names), len(ids)), -1)
    places[columns, rows] = np.arange(table.n_rows)
    if len(twice := np.flatnonzero(places[columns, rows] != np.arange(table.n_rows))):
        row = twice[0]
        fault = f"{ids[rows[row]]!r:.60} has {names[columns[row]]!r:.60} more than once"
        raise InvalidInputError(notice("long_table_faulty", **asdict(pivot), fault=fault))
    firsts = np.unique(rows, return_index=True)[1]
    others = [p for p in range(len(table.names)) if p not in (assay, value)]
    kept = [p for p in others if np.all((own := cells.categories(p)[1]) == own[firsts][rows])]
    arrays = [table.column(p).take(firsts) for p in kept]
    arrays += [table.column(value).take(pa.array(each, mask=each < 0)) for each in places]
    unread = [table.names[p] for p in others if p not in kept]
    told = notice(
        "long_table", assay=pivot.assay, value=pivot.value, samples=len(ids), unread=unread
    )
    return Table(
        tidy_names([*(table.names[p] for p in kept), *names])[0],
        len(ids),
        arrays=arrays,
        id_position=kept.index(sample),
        file_rows=firsts + 1 if table.file_rows is None else table.file_rows[firsts],
        origin=replace(table.origin, further_headers=(), pivot=pivot),
    ).noting(told)

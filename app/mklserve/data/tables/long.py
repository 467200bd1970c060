"""A long table has a row for each sample and assay, as laboratory systems export them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa

from mklserve.column_names import fold
from mklserve.data.limits import Limits
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.spelling import tidy_names
from mklserve.data.tables.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing, notice

_ASSAY = re.compile(
    r"(assay|analyte|test|gene|protein|metabolite|(bio)?marker|feature|variable|parameter"
    r"|compound|taxon|olink)[ .-]?(name|id|code|symbol)?"
)
_VALUE = re.compile(r"npx|value|result|counts?|intensity|conc(entration)?|abundance|expression")
_SAMPLE = re.compile(r".*(sample|specimen|patient|subject|participant).*|id")
_WIDEST, _FEWEST_VALUES = 60, 5


def widened(table: Table, needed: Sequence[str], limits: Limits) -> Table:
    """With a row for each sample, if it is long. Columns that are `needed` stay columns."""
    if len(table.names) > _WIDEST or not table.origin.named or table.roles or table.broken:
        return table
    taken, cells = {*map(fold, needed)}, Cells(table)

    def called(pattern: re.Pattern[str]) -> list[int]:
        return [p for p, name in enumerate(table.names) if pattern.fullmatch(fold(name))]

    assays, values = (
        [p for p in called(pattern) if fold(table.names[p]) not in taken]
        for pattern in (_ASSAY, _VALUE)
    )
    value = next((p for p in values if _is_measured(cells, p)), None) if assays else None
    if value is None:
        return table
    repeated = None
    for sample, assay in product(called(_SAMPLE), assays):
        (ids, rows), (names, columns) = cells.categories(sample), cells.categories(assay)
        if min(rows.min(), columns.min()) < 0 or len(names) < 2 or 2 * len(ids) > table.n_rows:
            continue
        pairs, counts = np.unique(np.c_[rows, columns], axis=0, return_counts=True)
        if counts.max() == 1:
            limits.check_shape(len(ids), len(names))
            return _pivoted(table, rows, names, columns, assay, value)
        row, column = pairs[counts.argmax()]
        repeated = repeated or (ids[row], names[column])
    if repeated:
        raise InvalidInputError(
            f"The table has a row for each sample and assay, but {listing(repeated[:1])} has "
            f"{listing(repeated[1:])} more than once. Keep one, or give each run an id of its own."
        )
    return table


def _is_measured(cells: Cells, position: int) -> bool:
    """A column of a few results is more likely the label."""
    numbers = cells.numbers([position]).either().ravel()
    known = numbers[~np.isnan(numbers)]
    return 2 * len(known) > len(numbers) and len(np.unique(known)) >= min(
        _FEWEST_VALUES, len(known)
    )


def _pivoted(
    table: Table, rows: Array, names: list[str], columns: Array, assay: int, value: int
) -> Table:
    firsts, cells = np.unique(rows, return_index=True)[1], Cells(table)
    others = [p for p in range(len(table.names)) if p not in (assay, value)]
    kept = [p for p in others if np.all((own := cells.categories(p)[1]) == own[firsts][rows])]
    places = np.full((len(names), len(firsts)), -1)
    places[columns, rows] = np.arange(table.n_rows)
    measured = table.column(value)
    arrays = [table.column(p).take(firsts) for p in kept]
    arrays += [measured.take(pa.array(each, mask=each < 0)) for each in places]
    told = notice(
        "long_table",
        assay=table.names[assay],
        value=table.names[value],
        samples=len(firsts),
        unread=[table.names[p] for p in others if p not in kept],
    )
    return Table(
        tidy_names([*(table.names[p] for p in kept), *names])[0],
        len(firsts),
        arrays=arrays,
        file_rows=None if table.file_rows is None else table.file_rows[firsts],
        origin=replace(table.origin, further_headers=()),
    ).noting(told)

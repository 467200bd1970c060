"""Rows at the end or the top of a table that sum up the others."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklserve.data.tables.numbers import read_numbers
from mklserve.data.tables.table import Array

_MOST_ROWS, _FEWEST_ABOVE, _FEWEST_TO_BE_SURE = 8, 3, 10
_JUDGED_COLUMNS = 6  # From each end.
_TOTAL = re.compile(r"(?i)((grand|column) )?(totals?|sum):?")
_STATISTIC = re.compile(
    rf"{_TOTAL.pattern}|(mean|average|avg|median|min|minimum|max|maximum|count|n|sd|sem?|stde?v?"
    r"|std\.? ?dev|standard (deviation|error)|variance)[.:]?"
)


def count_summary_rows(columns: Sequence[pa.Array]) -> int:
    """A word alone could be a category, so the numbers must agree, unless it plainly says Total."""
    n_rows = len(columns[0])
    judged, count = _judged(columns), 0
    for row in range(n_rows - 1, max(_FEWEST_ABOVE, n_rows - _MOST_ROWS) - 1, -1):
        cells = [(column, (column[row].as_py() or "").strip()) for column in judged]
        words = [
            cell for column, cell in cells if _STATISTIC.fullmatch(cell) and _once(column, row)
        ]
        is_sure = row >= _FEWEST_TO_BE_SURE
        if (is_sure and any(map(_TOTAL.fullmatch, words))) or (
            (words or (is_sure and _may_be_a_sum(judged, row)))
            and _sums_up(judged, row, bool(words))
        ):
            count = n_rows - row
        elif not words:
            break
    return count


def starts_with_total(columns: Sequence[pa.Array]) -> bool:
    judged = _judged(columns)
    if not any(_TOTAL.fullmatch((c[0].as_py() or "").strip()) and _once(c, 0) for c in judged):
        return False
    return _sums_up([column[::-1] for column in judged], len(columns[0]) - 1, may_average=False)


def _judged(columns: Sequence[pa.Array]) -> list[pa.Array]:
    return [*columns[:_JUDGED_COLUMNS], *columns[_JUDGED_COLUMNS:][-_JUDGED_COLUMNS:]]


def _once(column: pa.Array, row: int) -> bool:
    return bool(pc.sum(pc.equal(column, column[row])).as_py() == 1)


def _numbers(columns: Sequence[pa.Array], start: int, stop: int) -> Array:
    cells = [column[start:stop] for column in columns]
    return read_numbers(cells, stop - start, pc.utf8_trim_whitespace).either()


def _may_be_a_sum(columns: Sequence[pa.Array], row: int) -> bool:
    """A look at a few rows, which spares a clean file the reading of them all."""
    sizes = np.nan_to_num(np.abs(_numbers(columns, row - _FEWEST_TO_BE_SURE, row + 1)))
    return bool(np.count_nonzero(sizes[-1] > 2 * sizes[:-1].max(axis=0)) > 1)


def _sums_up(columns: Sequence[pa.Array], row: int, may_average: bool) -> bool:
    values = np.nan_to_num(_numbers(columns, 0, row + 1), nan=np.nan, posinf=np.nan, neginf=np.nan)
    known = ~np.isnan(values)
    values = values[:, known[-1] & (known[:-1].sum(axis=0) >= _FEWEST_ABOVE)]
    last, above = values[-1], values[:-1]
    with np.errstate(all="ignore"):
        agrees = np.isclose(last, np.nansum(above, axis=0), rtol=2e-3) & (last != 0)
        if may_average:
            agrees |= np.isclose(last, np.nanmean(above, axis=0), rtol=2e-2)
    return bool(agrees.sum() > max(len(agrees) / 2, not may_average))

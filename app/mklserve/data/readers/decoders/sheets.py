"""The cells of one sheet of an xlsx, xls or ods workbook."""

from itertools import islice
from typing import IO, Any

import python_calamine as calamine

from mklserve.data.limits import Limits
from mklserve.errors import InvalidInputError, LimitExceededError
from mklserve.notices import listing

_SAMPLE_ROWS = 500


def decode(
    file: IO[bytes], limits: Limits, wanted: str | None
) -> tuple[str, bool, dict[int, list[Any]]]:
    """The sheet's name, whether there were others to choose from, and its rows by number."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
    except calamine.PasswordError:
        raise InvalidInputError("The workbook has a password; save it without one.") from None
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        and (wanted or sheet.visible == calamine.SheetVisibleEnum.Visible)
    ]
    if wanted and wanted not in names:
        raise InvalidInputError(f"read.sheet: the workbook has only {listing(names)}.")
    try:
        sheet = max(map(book.get_sheet_by_name, [wanted] if wanted else names), key=_sampled_cells)
    except calamine.CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        raise LimitExceededError(
            "The sheet spans more than the limit of 100 million cells. Delete any stray cell far "
            "from the table, or save it as CSV."
        ) from None
    return sheet.name, len(names) > 1 and not wanted, _rows(sheet, limits)


def _sampled_cells(sheet: calamine.CalamineSheet) -> int:
    rows = sheet.iter_rows() if sheet.start else ()
    filled = (len(row) - row.count("") for row in rows)
    return sum(islice(filter(None, filled), _SAMPLE_ROWS))


def _rows(sheet: calamine.CalamineSheet, limits: Limits) -> dict[int, list[Any]]:
    rows: dict[int, list[Any]] = {}
    if sheet.start is None:
        return rows
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if cells.count("") < len(cells):
            limits.check_shape(len(rows), len(cells))
            rows[number] = cells
    # A value holds for all the rows that it is merged over. Across columns it is a heading.
    for (top, left), (bottom, _) in _merged_ranges(sheet):
        column = left - sheet.start[1]
        if top + 1 in rows and 0 <= column < sheet.width:
            for number in range(top + 2, min(bottom + 2, sheet.start[0] + sheet.height + 1)):
                if number in rows:
                    rows[number][column] = rows[top + 1][column]
    return rows


def _merged_ranges(sheet: calamine.CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # In ods.
        return []

"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from mklserve.data.limits import Limits
from mklserve.data.readers.grid import Line, table_from_lines
from mklserve.data.readers.source import Source
from mklserve.data.spelling import cell_text
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.names import listing

IS_TEXT = False

_SHEET_SAMPLE = 500


def recognises(source: Source) -> bool:
    return any(name.startswith("xl/") for name in source.members)


def read(source: Source) -> Table:
    import openpyxl  # Slow to import, and rarely needed.

    wanted, limits = source.options.sheet, source.limits
    with source.blaming_damage("xlsx") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles, which are not read.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {s.title: s for s in book.worksheets if s.sheet_state == "visible" or wanted}
        if wanted and wanted not in sheets:
            raise InvalidInputError(f"read.sheet: the workbook has only {listing(sheets)}.")
        name = wanted or max(sheets, key=lambda title: _sampled_cells(sheets[title], limits))
        rows = dict(_rows(sheets[name], limits))
    width = max(map(len, rows.values()), default=0)
    limits.check_shape(len(rows) - 1, width)
    rows = {number: [*cells, *[None] * (width - len(cells))] for number, cells in rows.items()}
    lines = (
        Line(n, n, ["" if v is None else cell_text(v) for v in row]) for n, row in rows.items()
    )
    table, columns = table_from_lines(lines, source)
    assert table.file_rows is not None
    body = [rows[number] for number in table.file_rows.tolist()]
    table = replace(
        table,
        # A number in a sheet is that number, whichever decimal mark the model was trained on.
        originals={
            position: [row[column] for row in body]
            for position, column in enumerate(columns)
            if any(isinstance(row[column], float) for row in body)
        },
        origin=replace(table.origin, read=table.origin.read.model_copy(update={"sheet": name})),
    )
    if len(sheets) > 1 and not wanted:
        return table.noting(f"Read {name!r}, the largest sheet; read.sheet picks another.")
    return table


def _sampled_cells(sheet: Any, limits: Limits) -> int:
    """Counted, since the size that a file states for a sheet is often wrong or absent."""
    sample = islice(_rows(sheet, limits), _SHEET_SAMPLE)
    return sum(cell is not None for _, cells in sample for cell in cells)


def _rows(sheet: Any, limits: Limits) -> Iterator[tuple[int, list[Any]]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    count = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > 2**20:
            raise InvalidInputError("The xlsx file is damaged: it has more rows than Excel allows.")
        cells = list(row)
        while cells and cells[-1] in (None, ""):
            cells.pop()
        if cells:
            limits.check_shape(count, len(cells))
            count += 1
            yield number, cells

"""Workbooks: xlsx, xls and ods."""

import datetime
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from mklserve.data.readers.decoders import decode
from mklserve.data.readers.grid import table_from_pieces
from mklserve.data.readers.header import Line, find_top
from mklserve.data.readers.source import Source
from mklserve.data.readers.splitting import Piece
from mklserve.data.tables.spelling import cell_text
from mklserve.data.tables.table import Table
from mklserve.notices import notice

IS_TEXT = False

_CELLS_AT_ONCE = 500_000


def _format(source: Source) -> str | None:
    if source.head.startswith(b"\xd0\xcf\x11\xe0"):
        return "xls"
    if any(name.startswith("xl/") for name in source.members):
        return "xlsx"
    return "ods" if {"mimetype", "content.xml"} <= {*source.members} else None


def recognises(source: Source) -> bool:
    return _format(source) is not None


def read(source: Source) -> Table:
    what = _format(source) or ""
    name, has_others, rows = decode(
        "sheets", what, source.file, source.limits, wanted=source.options.sheet
    )

    def lines() -> Iterator[Line]:
        return (Line(number, [*map(_text, cells)]) for number, cells in rows.items())

    top, unread = find_top(lines(), source), lines()
    batches = iter(lambda: list(islice(unread, max(100, _CELLS_AT_ONCE // top.width))), [])
    table, columns = table_from_pieces((Piece.of_lines(b, top.width) for b in batches), top, source)
    assert table.file_rows is not None
    body = [rows[number] for number in table.file_rows.tolist()]
    table = replace(
        table.read_as(format=what, sheet=name),
        # A number in a sheet is that number, whichever decimal mark the model was trained on.
        originals={
            position: [None if row[column] == "" else row[column] for row in body]
            for position, column in enumerate(columns)
            if any(isinstance(row[column], float) and not row[column].is_integer() for row in body)
        },
    )
    if has_others:
        return table.noting(notice("sheet_guessed", sheet=name))
    return table


def _text(value: object) -> str:
    """A date is spelt with its time, so that it reads the same in a row that has one."""
    return f"{value} 00:00:00" if type(value) is datetime.date else cell_text(value)

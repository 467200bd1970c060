"""Delimited text to columns of cells, by Arrow's CSV parser."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mklserve.data.limits import LONGEST_CELL, Limits
from mklserve.data.readers.header import Line
from mklserve.data.tables.table import Array
from mklserve.errors import InvalidInputError

ALIGNED, TAB_RUNS = "  ", "\t\t"  # Runs of blanks, in which a cell may hold single spaces; of tabs.

_GAPS = {ALIGNED: r"[^\S\n]{2,}|\t", TAB_RUNS: r"\t+", " ": r"[ \t]+"}
_SEPARATOR = "\x1f"  # Stands for a delimiter that is not one ASCII character.
_QUOTED = r'"(?:[^"]++|"")*+"'
_PIECE_CHARACTERS = 2**20
_FEWEST_PIECE_ROWS = 100  # Arrow pays for each column in each piece.

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))


@dataclass(frozen=True)
class Piece:
    """Consecutive rows: those of the expected width as columns, and the others as they are."""

    columns: list[pa.Array]
    rows: Array
    odd: list[Line]

    @classmethod
    def of_lines(cls, lines: list[Line], width: int) -> "Piece":
        fitting = [line for line in lines if len(line.cells) == width]
        columns = zip(*(line.cells for line in fitting), strict=True) if fitting else [()] * width
        return cls(
            [pa.array(cells, pa.string()) for cells in columns],
            np.array([line.row for line in fitting], dtype=np.int64),
            [line for line in lines if len(line.cells) != width],
        )


def split_lines(lines: Iterable[str], delimiter: str, limits: Limits) -> Iterator[Line]:
    """For the first lines alone, in which the width of the table is still to be found."""

    def plain(line: str) -> str:
        if len(line) > limits.max_columns and delimiter in _GAPS:
            gaps = re.subn(_GAPS[delimiter], "", line, count=int(limits.max_columns) + 2)[1]
            limits.check_shape(1, gaps - 1)
        return _plain(line, delimiter) if line.strip(" \n") else "\n"

    reader = csv.reader(map(plain, lines), delimiter=_character(delimiter), skipinitialspace=True)
    try:
        yield from (Line(row, cells) for row, cells in enumerate(reader, 1))
    except csv.Error as error:
        raise InvalidInputError(
            f"Line {reader.line_num} cannot be read as CSV: {error}. A quote above it may be open."
        ) from None


def split_text(
    text: IO[str], delimiter: str, width: int, limits: Limits, first_row: int = 1
) -> Iterator[Piece]:
    """The rest of `text`, which begins with row `first_row`."""
    size, held = max(_PIECE_CHARACTERS, _FEWEST_PIECE_ROWS * 16 * width), ""
    while True:
        more = text.read(max(size, len(held)))
        ending = text.readline(limits.longest_line + 1)
        limits.check_line(more[more.rfind("\n") + 1 :] + ending)
        held += more + ending
        if not held:
            return
        piece, is_closed = _parse(_plain(held, delimiter), delimiter, width, first_row, limits)
        next_row = first_row + len(piece.rows) + len(piece.odd)
        limits.check_line_count(next_row)
        if is_closed:
            yield piece
            first_row, held = next_row, ""
        elif not more or len(held) > 4 * size + LONGEST_CELL:
            raise InvalidInputError(f"Line {next_row - 1} opens a quote that is never closed.")


def _parse(
    text: str, delimiter: str, width: int, first_row: int, limits: Limits
) -> tuple[Piece, bool]:
    """Also tells whether the text ends outside quotes: only then is an added last row seen."""
    character, odd = _character(delimiter), list[pyarrow.csv.InvalidRow]()
    marker = character * width + "end"
    # The first line break keeps Arrow from taking the start of a cell for a byte order mark.
    data = "".join(["\n", text, "\n" * (text[-1:] != "\n"), marker]).encode()

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        return "skip"

    names = [*map(str, range(width))]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 2, column_names=names, skip_rows=1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=character,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    is_closed = bool(odd) and odd[-1].text == marker
    del odd[len(odd) - is_closed :]
    limits.check_shape(1, max((row.actual_columns for row in odd), default=0))
    rows = np.delete(np.arange(table.num_rows + len(odd)), [row.number - 2 for row in odd])
    cells = (next(csv.reader([row.text], delimiter=character)) for row in odd)
    try:
        lines = [Line(first_row + row.number - 2, next(cells) if is_closed else []) for row in odd]
    except csv.Error as error:
        raise InvalidInputError(f"A line past {first_row} cannot be read: {error}.") from None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table.columns
    ]
    return Piece(columns, first_row + rows, lines), is_closed


def _character(delimiter: str) -> str:
    return _SEPARATOR if delimiter in _GAPS or not delimiter.isascii() else delimiter


def _plain(text: str, delimiter: str) -> str:
    """In the dialect that Arrow knows: one character between cells, and no space before a quote."""
    if _character(delimiter) != delimiter:
        return _gaps(delimiter).sub(lambda gap: gap[1] or (_SEPARATOR if gap[2] else ""), text)
    if '"' in text and ' "' in text:
        return re.sub(rf"(?<![^{re.escape(delimiter)}\n]) *+({_QUOTED})", r"\1", text)
    return text


@cache
def _gaps(delimiter: str) -> re.Pattern[str]:
    """Matches a quoted cell, which stays; a margin, which goes; or else a gap."""
    if delimiter not in _GAPS:
        return re.compile(rf"(?<![^{delimiter}\n])({_QUOTED})|({delimiter})")
    return re.compile(rf"(?m)(?<!\S)({_QUOTED})|^[ \t]++|(?<![ \t])[ \t]++$|({_GAPS[delimiter]})")

"""Finds the table in the lines of a text file or a sheet: past a title, with or without a
header."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mklserve.data.cells import MISSING
from mklserve.data.labels import TARGET_NAMES
from mklserve.data.limits import Limits
from mklserve.data.readers.source import Expected, Source
from mklserve.data.spelling import numbered_names, tidy_names
from mklserve.data.table import Origin, Table
from mklserve.errors import InvalidInputError
from mklserve.names import fold, listing
from mklserve.notices import counted
from mklserve.options import ReadOptions

_SAMPLE_LINES = 1000
_SAMPLE_CELLS = _BATCH_CELLS = 500_000
_LONGEST_TITLE = 30
_HEADER_COLUMNS = 200  # Judged from each end of a wide table.
_NUMBER_LIKE = re.compile(r"[-+−(]?[$€£]?[.,]?\d[\d.,:/' \xa0T-]*([eE][-+]?\d+)?\s?[%$€£)Z]?")


class Line(NamedTuple):
    number: int  # In the text, where a quoted cell may span lines.
    row: int  # As a spreadsheet shows it.
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))


def table_from_lines(lines: Iterator[Line], source: Source) -> tuple[Table, list[int]]:
    """The table, and which cell of a line each of its columns is."""
    lines, limits = _without_empty(lines), source.limits
    sample = list(islice(lines, 2 * _LONGEST_TITLE))
    if not sample:
        raise InvalidInputError("The file is empty.")
    sample += islice(lines, min(_SAMPLE_LINES, _SAMPLE_CELLS // len(sample[-1].cells)))
    width = _width(sample, source.expected)
    limits.check_shape(1, width)

    notes: list[str] = []
    start, header = _find_start(sample, width, source.options.header, source.expected.names)
    if start:
        notes.append(
            f"Skipped the text above the table, which starts at line {sample[start].number}."
        )
    body, rows = chain(sample[start + (header is not None) :], lines), array("q")
    columns = _collect(_data_rows(body, width, header, source, rows, notes), width, limits)

    # Someone who matches predictions to rows by position has to know.
    file_rows = np.asarray(rows)
    before = np.append(sample[start].row, file_rows[:-1])
    if len(skipped := before[file_rows - before > 1] + 1):
        notes.append(f"Skipped rows that hold no data, at lines {listing(skipped.tolist())}.")

    # A delimiter at the end of each line, or a sheet's margin, makes a column that is not one.
    def is_margin(position: int) -> bool:
        unnamed = not header[position].strip() if header else position in (0, width - 1)
        expected = header is None and width == len(source.expected.names)
        return (
            unnamed
            and not expected
            and not any(map(str.strip, columns[position].unique().to_pylist()))
        )

    real = [position for position in range(width) if not is_margin(position)]
    if header is None:
        notes.append("The file has no header, so its columns are named x0, x1, … by position.")
    names, repeats = (
        tidy_names(header[p] for p in real) if header else (numbered_names(len(real)), ())
    )
    origin = Origin(
        ReadOptions(header=header is not None),
        named=header is not None,
        textual=True,
        repeated_names=repeats,
        notes=tuple(notes),
    )
    arrays = [columns[position] for position in real]
    return Table(names, len(rows), arrays=arrays, file_rows=file_rows, origin=origin), real


def _width(sample: list[Line], expected: Expected) -> int:
    """That of most lines; but where broken rows may be the most, that of the expected header."""
    first = sample[0].cells
    if expected.keeps_broken_rows and {*map(fold, first)} & {*map(fold, expected.names)}:
        return len(first)
    widths = Counter(len(line.cells) for line in sample)
    return max(widths, key=lambda w: (w > 1 or widths[w] > 2 * len(sample) / 3, widths[w]))


def _without_empty(lines: Iterator[Line]) -> Iterator[Line]:
    narrow = False
    for line in lines:
        # In a file of one column, "" is how a missing value is written.
        if any(map(str.strip, line.cells)) or (line.cells == [""] and narrow):
            narrow = len(line.cells) == 1
            yield line


def _find_start(
    sample: list[Line], width: int, has_header: bool | None, known: Sequence[str]
) -> tuple[int, list[str] | None]:
    """Where the table begins, and its header."""
    fullest = max(line.filled for line in sample if len(line.cells) == width)

    def header_at(start: int) -> list[str] | None:
        cells = sample[start].cells
        cells = cells[1:] if cells[0] == "#" and len(cells) == width + 1 else cells  # numpy.savetxt
        body = [line.cells for line in sample[start + 1 :] if len(line.cells) == width]
        if len(cells) == width - 1 and body:
            if not any(row[-1].strip() for row in body):
                cells = [*cells, ""]
            elif len({row[0] for row in body}) == len(body) and not any(
                re.search(r"\d[.,]\d", row[0]) for row in body
            ):
                cells = ["", *cells]  # R's write.table gives the row names no header cell.
        if len(cells) > width and not any(cells[width:]):
            cells = cells[:width]
        if len(cells) != width:
            return None
        is_header = _is_header(cells, body, known) if has_header is None else has_header
        return [cells[0].removeprefix("# "), *cells[1:]] if is_header else None

    def is_title(line: Line) -> bool:
        comment = (
            line.cells[0].startswith("#") and len(line.cells) - (line.cells[0] == "#") != width
        )
        return comment or line.filled <= fullest / 2 or len(line.cells) < width - 1

    for start, line in enumerate(sample[:_LONGEST_TITLE]):
        if not is_title(line):
            if header := header_at(start):
                return start, header
            if len(line.cells) == width:
                break
    # No header: only what cannot be a row is a title, since a row may be mostly empty.
    for start, line in enumerate(sample):
        if len(line.cells) == width or not (line.filled == 1 or line.cells[0].startswith("#")):
            return start, header_at(start)
    return 0, None


def _is_header(first: list[str], body: list[list[str]], known: Sequence[str]) -> bool:
    cells = [cell.strip() for cell in first]
    shared = {fold(cell) for cell in cells} & {fold(name) for name in known}
    wordy = any(not _NUMBER_LIKE.fullmatch(name) for name in shared)
    if wordy or (shared and len(shared) >= 0.8 * min(len(cells), len(known))):
        return True
    numbers = [cell for cell in cells if _NUMBER_LIKE.fullmatch(cell)]
    if not body:
        return not numbers and not known
    if len(numbers) > 2 and numbers == [str(count) for count in range(len(numbers))]:
        return True  # A data frame's default names.

    words_over_numbers = strangers = familiar = 0
    others = [row for row in body if row != first]  # Joined files repeat their header.
    positions = range(len(cells))
    for position in {*positions[:_HEADER_COLUMNS], *positions[-_HEADER_COLUMNS:]}:
        cell, below = cells[position], {row[position].strip() for row in others}
        below = {value for value in below if value.lower() not in MISSING}
        if cell.lower() in MISSING or cell in numbers or not below:
            continue
        if sum(bool(_NUMBER_LIKE.fullmatch(value)) for value in below) >= 0.8 * len(below):
            if position in (0, len(cells) - 1) and all(map(_NUMBER_LIKE.fullmatch, below)):
                return True  # The name of the labels or of the rows, whatever the others are.
            words_over_numbers += cell not in below or len(below) > 10
        elif cell in below or len(others) < len(body):
            familiar += 1
        elif fold(cell) in TARGET_NAMES:
            return True
        elif len(below) <= len(body) / 2:
            strangers += 1
    if not numbers:
        # To a model that was trained without names, strangers are only unseen categories.
        nameless = list(known[:1]) == numbered_names(1)
        return bool(words_over_numbers) or (strangers >= familiar and not nameless)
    if len(numbers) > 3 and (strangers or words_over_numbers) and _is_ordered(numbers):
        return True  # Wavelengths or years, beside a name or two.
    return words_over_numbers >= len(numbers)


def _is_ordered(numbers: list[str]) -> bool:
    try:
        steps = [float(b) - float(a) for a, b in pairwise(numbers)]
    except ValueError:
        return False
    even = max(map(abs, steps)) <= 1.5 * min(map(abs, steps))
    return (even or len(steps) > 8) and (min(steps) > 0 or max(steps) < 0)


def _data_rows(
    lines: Iterator[Line],
    width: int,
    header: list[str] | None,
    source: Source,
    rows: "array[int]",
    notes: list[str],
) -> Iterator[list[str]]:
    """Appends each row's number in the file to `rows`."""
    footnotes: list[Line] = []
    repeats = 0

    def broken(line: Line) -> list[str]:
        source.break_row(
            len(rows),
            f"The rows are ragged: line {line.number} has {len(line.cells)} cells where the others "
            f"have {width}. Quote any cell that holds the delimiter, or name the delimiter in "
            "read.delimiter.",
        )
        rows.append(line.row)
        return [""] * width

    for line in lines:
        cells = line.cells
        if len(cells) != width:
            if cells[0].startswith("#"):
                continue
            if len(cells) == 1 and re.search(r"[^\W\d]{2}.* ", cells[0]):
                footnotes.append(line)  # Unless more rows follow.
                continue
            cells = cells if any(cell.strip() for cell in cells[width:]) else cells[:width]
        if footnotes:
            yield from map(broken, footnotes)
            footnotes.clear()
        if len(cells) != width:
            yield broken(line)
        elif cells == header and not all(map(_NUMBER_LIKE.fullmatch, cells)):
            repeats += 1
        else:
            rows.append(line.row)
            yield cells
    if footnotes:
        notes.append(f"Skipped the text below the table, from line {footnotes[0].number}.")
    if repeats:
        notes.append(f"Skipped {counted(repeats, 'repeat')} of the header among the rows.")


def _collect(rows: Iterator[list[str]], width: int, limits: Limits) -> list[pa.Array]:
    """Move the rows into Arrow a batch at a time; Python strings take five times the memory."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    count = 0
    while batch := list(
        islice(rows, int(min(max(100, _BATCH_CELLS // width), limits.max_rows + 1)))
    ):
        count += len(batch)
        limits.check_shape(count, width)
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    if not count:
        raise InvalidInputError("The file has no data rows, only a header.")
    return [pa.concat_arrays(column) for column in chunks]

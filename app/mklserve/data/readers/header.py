"""Finds where the table begins in the first lines of a text file or a sheet: past a title, with a
header of one row, of several, or of none."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from mklserve.column_names import fold
from mklserve.data.readers.source import Expected, Source
from mklserve.data.tables.cells import MISSING
from mklserve.data.tables.numbers import NO_NUMBER
from mklserve.data.tables.spelling import TARGET_NAMES, numbered_names
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, notice

NUMBER_LIKE = re.compile(r"[-+−(]?[$€£]?[.,]?\d[\d.,:/' \xa0T-]*([eE][-+]?\d+)?\s?[%$€£)Z]?")

_TYPES = {
    **dict.fromkeys(("categorical", "string", "factor", "character"), "categorical"),
    **dict.fromkeys(("numeric", "number", "integer", "float", "double"), "numeric"),
    **dict.fromkeys(("boolean", "logical", "")),
}
_SAMPLE_LINES, _SAMPLE_CELLS = 1000, 500_000
_LONGEST_TITLE = 30
_MOST_HEADER_ROWS = 4
_HEADER_COLUMNS = 200  # Judged from each end of a wide table.


class Line(NamedTuple):
    row: int  # As a spreadsheet shows it.
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))


@dataclass(frozen=True)
class Top:
    """What stands above the samples."""

    width: int
    header: list[str] | None
    first_row: int  # The first that may hold a sample.
    notes: Sequence[Notice] = ()
    further: Sequence[list[str]] = ()  # Header rows that did not give the names.
    declared: Mapping[int, str] = field(default_factory=dict)  # Kinds, from a row of types.
    pads: bool = False  # Whether the format lets a row end early.


def find_top(lines: Iterator[Line], source: Source) -> Top:
    lines, known = _without_empty(lines), source.expected.names
    sample = list(islice(lines, 2 * _LONGEST_TITLE))
    if not sample:
        raise InvalidInputError("The file is empty, at least as far as a table could begin.")
    sample += islice(lines, min(_SAMPLE_LINES, _SAMPLE_CELLS // len(sample[-1].cells)))
    width = _width(sample, source.expected)
    source.limits.check_shape(1, width)
    start, header = _find_start(sample, width, source.options.header, known)
    if (start, header, width) == (1, None, 2) and source.head.startswith(b'"'):
        start, header = 0, ["", *sample[0].cells]  # R's write.table of one column.
    row = sample[start].row
    notes = [notice("title_skipped", line=row)] if start else []
    if header is None:
        return Top(width, None, row, notes)

    below, rows = [line for line in sample[start + 1 :] if len(line.cells) == width], [header]
    types = next(
        (line for line in sample[: start + 4] if line.row != row and _is_types(line)), None
    )
    if types and types.row > row:
        row, below = types.row, [line for line in below if line.row > types.row]
    above = sample[start - 1]
    if (
        start
        and above is not types
        and above.filled > 1
        and len(above.cells) == width > len({*header})
    ):
        rows.insert(0, above.cells)  # No title, but headings that tell repeated names apart.
    while len(rows) < _MOST_HEADER_ROWS and _describes_columns(below, header):
        row, cells = below.pop(0)
        rows.append(cells)
        notes.append(notice("header_continued", line=row, cells=[*filter(None, cells)]))
    names = _one_header(rows, known)
    further = [cells for cells in rows if cells is not names]
    return Top(width, names, row + 1, notes, further, _declared(types, below) if types else {})


def _is_types(line: Line) -> bool:
    """As QIIME 2 and cBioPortal write them."""
    cells = [cell.strip().lower() for cell in line.cells]
    first = "" if cells[0] == "#q2:types" else cells[0].removeprefix("#")
    return first in _TYPES and line.filled > 1 and all(cell in _TYPES for cell in cells[1:])


def _declared(types: Line, below: list[Line]) -> dict[int, str]:
    """Text stays free to be dates or prose, so "categorical" is only news for numbers."""
    kinds = enumerate(_TYPES.get(cell.strip().lower().removeprefix("#")) for cell in types.cells)
    return {
        position: kind
        for position, kind in kinds
        if kind
        and below
        and position < len(below[0].cells)
        and (
            kind == "numeric"
            or any(re.fullmatch(r"[-+.\d]+", r.cells[position]) for r in below[:50])
        )
    }


def _describes_columns(lines: list[Line], header: list[str]) -> bool:
    """Whether the first line has units or further names, and nothing that a sample would have."""
    if len(lines) < 4 or lines[0].cells == header:
        return False
    words = 0
    for position, cell in enumerate(map(str.strip, lines[0].cells[:_HEADER_COLUMNS])):
        if cell.lower() in (*MISSING, *NO_NUMBER):
            continue
        below = [line.cells[position].strip() for line in lines[1:50]]
        if cell == "1" and cell not in below:  # The unit of a pure number.
            continue
        if cell in below[_MOST_HEADER_ROWS:] or re.match(r"[<>≤≥~]? ?[-+.]?\d", cell):
            return False
        known = [value for value in below if value.lower() not in MISSING]
        words += 2 * sum(bool(NUMBER_LIKE.fullmatch(value)) for value in known) > len(known)
    return words > 1


def _one_header(rows: list[list[str]], known: Sequence[str]) -> list[str]:
    """The row that names the columns; or, if none tells them all apart, the first two joined."""
    wanted = {*map(fold, known)}

    def merit(row: list[str]) -> tuple[int, int]:
        names = {fold(cell) for cell in row} - {""}
        return len(names & wanted), len(names)

    if len(rows) == 1:
        return rows[0]
    spanning = accumulate(map(str.strip, rows[0]), _own_or_left)
    joined = [
        " ".join(dict.fromkeys(map(str.strip, pair))).strip()
        for pair in zip(spanning, rows[1], strict=True)
    ]
    filled = [lower.strip() or upper for upper, lower in zip(rows[0], rows[1], strict=True)]
    return max([*rows, filled, joined], key=merit)


def _own_or_left(left: str, cell: str) -> str:
    """A heading over several columns is written in the first of them."""
    return cell or left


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

    # cBioPortal describes each column in rows that start with #, and are as wide as the table.
    described = next((i for i, line in enumerate(sample) if line.cells[0][:1] != "#"), 0)
    marked = [i for i, line in enumerate(sample[:described]) if _may_name(line, width)]
    rest = [line.cells for line in sample[described:] if len(line.cells) == width]
    is_cbioportal = any(
        _is_types(line) and line.cells[0][1:].isupper() for line in sample[:described]
    )
    is_open = described > 1 and marked and rest and has_header is not False and not is_cbioportal
    if is_open and not _is_header(rest[0], rest[1:], ()):  # The header itself starts with a #.
        first, *others = sample[marked[-1]].cells
        return marked[-1], [first.removeprefix("# "), *others]
    if described > 1 and (header := header_at(described)):
        return described, header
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


def _may_name(line: Line, width: int) -> bool:
    return len(line.cells) == width == len({*line.cells}) > 1 and not _is_types(line)


def _is_header(first: list[str], body: list[list[str]], known: Sequence[str]) -> bool:
    cells = [cell.strip() for cell in first]
    shared = {fold(cell) for cell in cells} & {fold(name) for name in known}
    wordy = any(not NUMBER_LIKE.fullmatch(name) for name in shared)
    if wordy or (shared and len(shared) >= 0.8 * min(len(cells), len(known))):
        return True
    numbers = [cell for cell in cells if NUMBER_LIKE.fullmatch(cell)]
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
        if sum(bool(NUMBER_LIKE.fullmatch(value)) for value in below) >= 0.8 * len(below):
            if position in (0, len(cells) - 1) and all(map(NUMBER_LIKE.fullmatch, below)):
                return True  # The name of the labels or of the rows, whatever the others are.
            words_over_numbers += cell not in below or len(below) > 10
        elif cell in below or len(others) < len(body):
            familiar += 1
        elif fold(cell) in TARGET_NAMES:
            return True
        elif len(below) <= len(body) / 2:
            strangers += 1
    if not numbers:
        # For a model that was trained without column names, unknown words are unseen categories and
        # no header.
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

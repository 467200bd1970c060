"""CSV, TSV and space-aligned text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import IO

from mklserve.data.limits import Limits
from mklserve.data.readers.grid import Line, table_from_lines
from mklserve.data.readers.source import Expected, Source
from mklserve.data.table import Table
from mklserve.errors import InvalidInputError
from mklserve.names import fold

IS_TEXT = True

_ALIGNED = "  "  # Runs of two or more spaces, so that a cell may hold single ones.
_DELIMITERS = ("\t", ";", "|", ",", _ALIGNED, " ")  # Rarer in text first; the first wins a tie.
_SAMPLE_LINES = 100
_FEWEST_JUDGED, _JUDGED_CHARACTERS = 10, 1_000_000  # Very long lines show their delimiter early.

csv.field_size_limit(max(csv.field_size_limit(), 2**24))  # A cell may hold a long sequence.


def recognises(source: Source) -> bool:
    return True


def read(source: Source) -> Table:
    lines = _bounded_lines(source.text(), source.limits)
    sample = list(islice(lines, _SAMPLE_LINES))
    delimiter, hidden = source.options.delimiter, 0
    if sample and (hint := re.fullmatch(r'"?sep=([^"\n])"?\n', sample[0])):  # Excel writes this.
        delimiter, sample[0], hidden = delimiter or hint[1], "\n", 1
    delimiter = delimiter or _expected_delimiter(sample, source.expected) or _detect(sample)
    table, _ = table_from_lines(_split(chain(sample, lines), delimiter, 1 - hidden), source)
    found = table.origin.read.model_copy(update={"delimiter": delimiter[0]})
    return replace(table, origin=replace(table.origin, read=found))


def _expected_delimiter(sample: list[str], expected: Expected) -> str | None:
    """That of training, if it splits the first line as it should: the other rows do not count."""
    if sample and fold(sample[0].strip().strip('"')) in map(fold, expected.names):
        return "\t"  # One column, whose cells may hold spaces or decimal commas.
    if expected.delimiter in (None, " ") or not sample:
        return None
    cells = next(csv.reader(sample[:1], delimiter=expected.delimiter or ","), [])
    widths = (len(expected.names), len(expected.names) + 1)
    # A line of one cell fits any delimiter, so only a lone number shows that the file has no other.
    fits = len(cells) in widths and (len(cells) > 1 or re.fullmatch(r"[-+\d.,]+", cells[0].strip()))
    return expected.delimiter if fits else None


def _bounded_lines(text: IO[str], limits: Limits) -> Iterator[str]:
    """Refuse a line with far too many cells before it is split into them."""
    for line in text:
        if len(line) > limits.max_columns:
            limits.check_shape(1, max(line.count(delimiter) for delimiter in "\t;,"))
        yield line


def _split(lines: Iterable[str], delimiter: str, first_row: int = 1) -> Iterator[Line]:
    if delimiter == _ALIGNED:
        lines, delimiter = (re.sub(r"\s{2,}|\t", "\t", line.strip()) for line in lines), "\t"
    elif delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    ended = False

    def mark_end() -> Iterator[str]:
        nonlocal ended
        ended = True
        yield from ()

    lines = (line if line.strip(" \n") else "\n" for line in lines)
    reader = csv.reader(chain(lines, mark_end()), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for row, cells in enumerate(reader, first_row):
            if ended:  # Only an open quote makes the reader look past the last line.
                raise InvalidInputError(f"Line {start} opens a quote that is never closed.")
            yield Line(start, row, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInputError(f"Line {start} cannot be read as CSV: {error}.") from None


def _detect(sample: list[str]) -> str:
    """The delimiter that gives the most lines the same number of cells."""
    lines = [line for line in sample if line.strip() and not line.startswith("#")] or sample
    lines = lines[: max(_FEWEST_JUDGED, _JUDGED_CHARACTERS // max(map(len, lines), default=1))]

    def agreement(delimiter: str) -> float:
        rows: list[list[str]] = []
        with suppress(InvalidInputError):  # The sample may end inside a quoted cell.
            rows.extend(line.cells for line in _split(lines, delimiter))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        count = max(widths.values(), default=0)
        if count < len(rows) / 3:
            return 0
        # Split at decimal commas, "1,5 2,5" has the cell "5 2".
        if delimiter == "," and all(
            any(re.fullmatch(r"\d+ +-?\d+", c) for c in r) for r in rows[-5:]
        ):
            return count / 2
        # Spaces also occur inside cells, so they must fit clearly better than a real delimiter.
        return count * 0.7 if delimiter.isspace() and delimiter != "\t" else count

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else ","

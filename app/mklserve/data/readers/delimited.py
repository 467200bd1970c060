"""CSV, TSV and aligned text."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from mklserve.column_names import fold
from mklserve.data.limits import Limits
from mklserve.data.readers.grid import MOST_OTHER_LINES, table_from_pieces
from mklserve.data.readers.header import find_top
from mklserve.data.readers.qiime import as_metadata, is_metadata, padded
from mklserve.data.readers.source import Expected, Source
from mklserve.data.readers.splitting import ALIGNED, TAB_RUNS, split_lines, split_text
from mklserve.data.tables.numbers import point_in_doubt
from mklserve.data.tables.table import Table
from mklserve.errors import InvalidInputError
from mklserve.notices import notice

IS_TEXT = True

# Rarer in text first; the first wins a tie.
_DELIMITERS = ("\t", TAB_RUNS, ";", "|", ",", ALIGNED, " ")
_MARKUP = re.compile(r"(?i)\s*<(!doctype|html|table|\?xml)[\s>]")
_ONE_NAME, _NAMED_ROW = re.compile(r'"[^"]*"\s*'), re.compile(r'"[^"]*" ("[^"]*"|[^\s"]+)\s*')
_SAMPLE_LINES = 100
_FEWEST_JUDGED, _JUDGED_CHARACTERS = 10, 1_000_000  # Very long lines show their delimiter early.


def recognises(source: Source) -> bool:
    return True


def read(source: Source) -> Table:
    sample, limits = _first_lines(source), source.limits
    hint = re.match(r'"?sep=([^"\n])"?\n', source.start)  # Excel writes this, and hides it.
    if _MARKUP.match(source.start):
        raise InvalidInputError(
            "The file is a web page or XML, whatever its name says. Open it in a spreadsheet "
            "program, and save it as CSV or .xlsx."
        )
    if not source.options.delimiter and _is_gene_sets(sample):
        raise InvalidInputError(notice("file_is_gene_sets"))
    delimiter = (
        source.options.delimiter
        or (hint and hint[1])
        or _expected_delimiter(sample, source.expected)
        or _detect(sample, limits)
    )
    opening = islice(source.lines(), bool(hint), MOST_OTHER_LINES)
    lines = split_lines(opening, delimiter, limits)
    is_qiime = delimiter == "\t" and is_metadata(source.start)
    top = replace(find_top(padded(lines) if is_qiime else lines, source), pads=is_qiime)
    text = source.text()
    if hint:
        text.readline()
    pieces = split_text(text, delimiter, top.width, limits)
    table, _ = table_from_pieces(pieces, top, source, is_tabbed=delimiter == "\t")
    table = as_metadata(table, source.start) if is_qiime else table
    may_use_commas = delimiter != "," and not source.options.decimal
    if may_use_commas and (doubt := point_in_doubt(table.arrays, table.n_rows)):
        table = table.noting(notice("point_in_doubt", column=table.names[doubt[0]], cell=doubt[1]))
    return table.read_as(delimiter=delimiter[0])


def _first_lines(source: Source) -> list[str]:
    sample, size = [], 0
    for line in islice(source.lines(), _SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > _JUDGED_CHARACTERS and len(sample) >= _FEWEST_JUDGED:
            break
    return sample


def _is_gene_sets(sample: list[str]) -> bool:
    """Lines of a name, a description and members, which differ in length or have links."""
    rows = [line.rstrip().split("\t") for line in sample if line.strip()]
    if not rows or min(map(len, rows)) < 3:
        return False
    has_links = all(re.match(r"https?://|na$", row[1]) for row in rows)
    lengths = Counter(map(len, rows))
    if len(lengths) > 1 and (has_links or not any(row[1] for row in rows)):
        return True
    has_numbers = any(re.fullmatch(r"[-+\d.,]*", cell) for row in rows for cell in row[1:20])
    return not has_numbers and (has_links or max(lengths.values()) <= len(rows) / 3)


def _expected_delimiter(sample: list[str], expected: Expected) -> str | None:
    """That of training, if it splits the first line as it should: the other rows do not count."""
    if len(sample) > 1 and _ONE_NAME.fullmatch(sample[0]) and _NAMED_ROW.fullmatch(sample[1]):
        return " "  # R's write.table of one column, whose header is one cell short.
    if sample and fold(sample[0].strip().strip('"')) in map(fold, expected.names):
        return "\t"  # One column, whose cells may hold spaces or decimal commas.
    delimiter = expected.plan.delimiter
    if delimiter is None or delimiter == " " or not sample:
        return None
    cells = []
    with suppress(csv.Error):
        cells = next(csv.reader(sample[:1], delimiter=delimiter), [])
    widths = (len(expected.names), len(expected.names) + 1)
    # A line of one cell fits any delimiter, so only a lone number shows that the file has no other.
    fits = len(cells) in widths and (len(cells) > 1 or re.fullmatch(r"[-+\d.,]+", cells[0].strip()))
    return delimiter if fits else None


def _detect(sample: list[str], limits: Limits) -> str:
    """The delimiter that gives the most lines the same number of cells."""
    lines = [line for line in sample if line.strip() and not line.startswith("#")] or sample
    text = "".join(lines)

    def agreement(delimiter: str) -> float:
        if not any(
            mark in text for mark in ((delimiter, "\t") if " " in delimiter else [delimiter])
        ):
            return 0
        rows: list[list[str]] = []
        with suppress(InvalidInputError):  # The sample may end inside a quoted cell.
            rows.extend(line.cells for line in split_lines(lines, delimiter, limits))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        count: float = max(widths.values(), default=0)
        if count < len(rows) / 3:
            return 0
        if len(rows) >= _FEWEST_JUDGED:  # A row counts for all the lines that it spans.
            count *= len(lines) / len(rows)
        # Split at decimal commas, "1,5 2,5" has the cell "5 2".
        if delimiter == "," and all(
            any(re.fullmatch(r"\d+ +-?\d+", c) for c in r) for r in rows[-5:]
        ):
            return count / 2
        # Spaces also occur inside cells, so they must fit clearly better than a real delimiter.
        return count * 0.7 if " " in delimiter else count

    best, most = ",", 0.0
    for delimiter in _DELIMITERS:
        if most < len(lines) and (found := agreement(delimiter)) > most:
            best, most = delimiter, found
    return best

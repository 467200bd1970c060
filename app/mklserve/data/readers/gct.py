"""GenePattern's GCT, versions 1.2 and 1.3: a row for each feature and a column for each sample."""

import re
from dataclasses import replace
from itertools import islice

from mklserve.data.readers.grid import table_from_pieces
from mklserve.data.readers.header import Top
from mklserve.data.readers.source import Source
from mklserve.data.readers.splitting import split_lines, split_text
from mklserve.data.tables.table import Table
from mklserve.data.tables.transpose import turned
from mklserve.errors import InvalidInputError

IS_TEXT = True

_START = re.compile(r"#1\.([23])[ \t]*\n(\d{1,9})\s(\d{1,9})(?:\t(\d{1,9})\t(\d{1,9}))?")
_NULL = "-666"  # As the Connectivity Map's tools write a missing annotation.


def recognises(source: Source) -> bool:
    return bool(_START.match(source.start))


def read(source: Source) -> Table:
    if not (start := _START.match(source.start)):
        raise InvalidInputError("A GCT file starts with #1.2 or #1.3, and then its size.")
    n_features, n_samples, limits = int(start[2]), int(start[3]), source.limits
    first, n_about = (1 + int(start[4] or 0), int(start[5] or 0)) if start[1] == "3" else (2, 0)
    limits.check_shape(n_samples, n_features + n_about)
    width, lines = first + n_samples, split_lines(source.lines(), "\t", limits)
    header, *about = [line.cells for line in islice(lines, 2, 3 + n_about)] or [[]]
    has_all = n_samples and all(len(cells) >= width for cells in (header, *about))
    if not has_all or any(header[width:]) or not all(header[first:width]):
        raise InvalidInputError(
            f"The GCT file states {n_samples} samples, but its header has {len(header) - first}."
        )
    header = [cell or f"about {position}" for position, cell in enumerate(header[:width])]
    pieces = split_text(source.text(), "\t", width, limits)
    rows, _ = table_from_pieces(pieces, Top(width, header, 4 + n_about), source)
    if rows.n_rows != n_features:
        raise InvalidInputError(
            f"The GCT file states {n_features} rows, but has {rows.n_rows}; it may be cut short."
        )
    table = turned(
        rows,
        [name or "" for name in rows.column(0).to_pylist()],
        range(first, len(rows.names)),
        limits,
    )
    table = table.annotated(
        {cells[0]: [None if c == _NULL else c for c in cells[first:width]] for cells in about}
    )
    return replace(table.with_ids("id", rows.names[first:]), file_rows=None)

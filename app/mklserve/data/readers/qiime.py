"""QIIME 2's metadata: comments anywhere, short rows, and a row that defines missing values."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklserve.data.readers.header import Line
from mklserve.data.tables.table import Table
from mklserve.notices import notice

_MARKS = re.compile(r"(?mi)^(#q2:|#Sample ?ID\t|sample-id\t)")
# QIIME's other names for the id column, which ordinary tables use too.
_ID_HEADING = re.compile(r"(?i)(#.*\n|\n)*(id|(sample|feature)[ -]?id|sample_name)\t")
_INSDC = ("not applicable", "missing", "not collected", "not provided", "restricted access")


def is_metadata(start: str) -> bool:
    """Whether a file that begins so is QIIME's, or has comments below a heading of QIIME's."""
    heading = _ID_HEADING.match(start)
    return bool(_MARKS.search(start) or (heading and "\n#" in start[heading.end() :]))


def padded(lines: Iterator[Line]) -> Iterator[Line]:
    """Rows may end early, even most of them, so it is the header that gives the width."""
    width = 0
    for line in (line for line in lines if line.cells):
        is_comment = line.cells[0].startswith("#") and not _MARKS.match(line.cells[0] + "\t")
        if not width and not is_comment and len(line.cells) > 1:
            width = len(line.cells)
        yield line if is_comment else Line(line.row, line.cells + [""] * (width - len(line.cells)))


def as_metadata(table: Table, start: str) -> Table:
    is_comment = pc.starts_with(table.arrays[0], "#").fill_null(False)
    comments = np.flatnonzero(is_comment.to_numpy(zero_copy_only=False))
    if 2 * len(comments) > table.n_rows and not _MARKS.search(start):  # Ids such as #1 and #2.
        return table
    is_directive = pc.starts_with(table.arrays[0], "#q2:").fill_null(False).to_pylist()
    if lines := [table.row_number(row) for row in comments.tolist() if not is_directive[row]]:
        table = table.noting(notice("comments_skipped", lines=lines))
    if len(comments):
        table = table.take(np.delete(np.arange(table.n_rows), comments))
    schemes = found[0].split("\t") if (found := re.search(r"(?m)^#q2:missing\t.*", start)) else []
    arrays = list(table.arrays)
    for position, scheme in enumerate(schemes[: len(arrays)]):
        if scheme.strip() == "INSDC:missing":
            is_missing = pc.is_in(pc.utf8_trim_whitespace(arrays[position]), pa.array(_INSDC))
            arrays[position] = pc.if_else(is_missing, None, arrays[position])
    return replace(table, arrays=arrays)

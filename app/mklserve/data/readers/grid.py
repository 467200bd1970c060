"""From the rows of a text file or a sheet to a table, without the rows that are no samples."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklserve.data.readers.header import NUMBER_LIKE, Line, Top
from mklserve.data.readers.source import Source
from mklserve.data.readers.splitting import Piece
from mklserve.data.readers.totals import count_summary_rows, starts_with_total
from mklserve.data.tables.spelling import numbered_names, tidy_names
from mklserve.data.tables.table import Array, Origin, Table
from mklserve.errors import InvalidInputError, LimitExceededError
from mklserve.notices import Notice, notice
from mklserve.options import ReadOptions

MOST_OTHER_LINES = 100_000  # Comments and the like, beyond two for each row.
_FEW_ROWS = 20  # So few are compared faster one by one.


def table_from_pieces(
    pieces: Iterable[Piece], top: Top, source: Source, is_tabbed: bool = False
) -> tuple[Table, list[int]]:
    """The table, and which cell of a line each of its columns is."""
    body = _Body(top, source, is_tabbed)
    for piece in pieces:
        body.add(piece)
    columns, rows = body.finish()
    notes = [*top.notes, *body.notes]
    if summaries := count_summary_rows(columns):
        notes.append(notice("totals_at_end", line=int(rows[-summaries])))
        columns, rows = [column[:-summaries] for column in columns], rows[:-summaries]

    above = top.first_row - 1
    if starts_with_total(columns):
        notes.append(notice("totals_at_top", line=int(rows[0])))
        above, columns, rows = rows[0], [column[1:] for column in columns], rows[1:]

    if len(rows) > 1 and _is_without_units([column[0].as_py() or "" for column in columns[:200]]):
        notes.append(notice("header_continued", line=int(rows[0]), cells=["-"]))
        above, columns, rows = rows[0], [column[1:] for column in columns], rows[1:]

    # Someone who matches predictions to rows by position has to know.
    before = np.append(above, rows[:-1])
    if len(skipped := before[rows - before > 1] + 1):
        notes.append(notice("empty_rows_skipped", lines=skipped.tolist()))

    # A delimiter at the end of each line, or a sheet's margin, makes a column that is not one.
    def is_margin(position: int) -> bool:
        unnamed = not header[position].strip() if header else position in (0, top.width - 1)
        expected = header is None and top.width == len(source.expected.names)
        return unnamed and not expected and bool(_equals(columns[position], "").all())

    header = top.header
    real = [position for position in range(top.width) if not is_margin(position)]
    if header is None:
        notes.append(notice("no_header"))
    names, repeats = (
        tidy_names(header[p] for p in real) if header else (numbered_names(len(real)), ())
    )
    origin = Origin(
        ReadOptions(header=header is not None),
        named=header is not None,
        textual=True,
        repeated_names=repeats,
        further_headers=[[cells[p].strip() for p in real] for cells in top.further],
        notices=tuple(notes),
    )
    arrays = [columns[position] for position in real]
    declared = {new: top.declared[p] for new, p in enumerate(real) if p in top.declared}
    return Table(
        names, len(rows), arrays=arrays, declared=declared, file_rows=rows, origin=origin
    ), real


def _is_without_units(cells: Sequence[str]) -> bool:
    """A row of units in which no column has one."""
    marks = [cell.strip() for cell in cells]
    return marks.count("-") > 1 and {*marks} <= {"", "-"}


class _Body:
    """Gathers the rows below the header, and checks the limits as they come."""

    def __init__(self, top: Top, source: Source, is_tabbed: bool) -> None:
        self._top, self._source, self._is_tabbed = top, source, is_tabbed
        self._chunks: list[list[pa.Array]] = [[] for _ in range(top.width)]
        self._rows: list[Array] = []
        self._count = self._odd = self._repeats = self._last_row = 0
        self._footnotes: list[Line] = []  # Unless more rows follow.
        self._broken: dict[int, str] = {}
        self.notes: list[Notice] = []

    def add(self, piece: Piece) -> None:
        self._keep(piece)
        self._keep(Piece.of_lines(self._mended(piece.odd), self._top.width), can_be_empty=True)
        self._odd += len(piece.odd)
        if self._odd > MOST_OTHER_LINES + 3 * self._count:
            raise LimitExceededError(
                f"The file has more than the limit of {MOST_OTHER_LINES:,} lines that are no rows."
            )

    def _keep(self, piece: Piece, can_be_empty: bool = False) -> None:
        if not len(piece.rows):
            return
        header, kept = self._top.header, piece.rows >= self._top.first_row
        if not can_be_empty:
            # In a file of one column, "" is how a missing value is written.
            only = piece.columns[0] if self._top.width == 1 else None
            kept &= ~(
                _rows_like([""] * self._top.width, piece.columns, kept)
                if only is None
                else pc.utf8_is_space(only).fill_null(True).to_numpy(zero_copy_only=False)
            )
        if header and not all(map(NUMBER_LIKE.fullmatch, header)):
            repeats = _rows_like(header, piece.columns, kept)
            self._repeats, kept = self._repeats + int(repeats.sum()), kept & ~repeats
        if not len(at := np.flatnonzero(kept)):
            return
        is_run, mask = at[-1] - at[0] == len(at) - 1, pa.array(kept)
        for chunks, cells in zip(self._chunks, piece.columns, strict=True):
            chunks.append(cells.slice(at[0], len(at)) if is_run else cells.filter(mask))
        self._rows.append(piece.rows[at])
        self._count, self._last_row = self._count + len(at), max(self._last_row, piece.rows[at[-1]])
        self._source.limits.check_shape(self._count, self._top.width)

    def _mended(self, odd: list[Line]) -> list[Line]:
        """The odd lines that are rows, each with the table's width."""
        width, mended, broken = self._top.width, [], []
        for line in odd:
            if line.row < self._top.first_row or not line.filled or line.cells[0].startswith("#"):
                continue
            if self._top.pads and len(line.cells) < width:
                mended.append(Line(line.row, line.cells + [""] * (width - len(line.cells))))
            elif len(line.cells) == 1 and re.search(r"[^\W\d]{2}.* |^!series_", line.cells[0]):
                self._footnotes.append(line)
            elif len(line.cells) > width and not "".join(line.cells[width:]).strip():
                mended.append(Line(line.row, line.cells[:width]))
            elif self._is_tabbed and line.filled == width:  # Tabs were doubled to align it.
                mended.append(Line(line.row, [cell for cell in line.cells if cell.strip()]))
            else:
                broken.append(line)
        last = max([self._last_row, *(line.row for line in (*mended, *broken))])
        broken += [line for line in self._footnotes if line.row < last]
        self._footnotes = [line for line in self._footnotes if line.row > last]
        for row, cells in sorted(broken):
            ragged = notice("rows_ragged", line=row, cells=len(cells), width=width)
            if not self._source.expected.keeps_broken_rows:
                raise InvalidInputError(ragged)
            self._broken[row] = ragged.message
            self._source.limits.check_shape(self._count + len(mended), width)
            mended.append(Line(row, [""] * width))
        return mended

    def finish(self) -> tuple[list[pa.Array], Array]:
        if not self._count:
            raise InvalidInputError("The file has no data rows, only a header.")
        if self._footnotes and not self._footnotes[0].cells[0].startswith("!series_"):
            self.notes.append(notice("footnotes_skipped", line=self._footnotes[0].row))
        if self._repeats:
            self.notes.append(notice("header_repeated", count=self._repeats))
        rows, columns = np.concatenate(self._rows), []
        order = None if np.all(np.diff(rows) > 0) else np.argsort(rows)
        for chunks in self._chunks:
            whole = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
            columns.append(whole if order is None else whole.take(order))
            chunks.clear()  # Or the table would be held twice.
        pa.default_memory_pool().release_unused()
        rows.sort()
        for row, why in self._broken.items():
            self._source.break_row(int(np.searchsorted(rows, row)), why)
        return columns, rows


def _rows_like(texts: Sequence[str], columns: Sequence[pa.Array], among: Array) -> Array:
    """The rows that hold these texts. Most differ in the first column, and cost no more."""
    rows = np.flatnonzero(among)
    for text, cells in zip(texts, columns, strict=True):
        if len(rows) > _FEW_ROWS:
            rows = rows[_equals(cells.take(rows), text)]
        elif len(rows):
            rows = rows[[(cells[row].as_py() or "").strip() == text.strip() for row in rows]]
    return np.bincount(rows, minlength=len(among)) > 0


def _equals(cells: pa.Array, text: str) -> Array:
    same = pc.equal(pc.utf8_trim_whitespace(cells), text.strip()).fill_null(not text.strip())
    return np.asarray(same.to_numpy(zero_copy_only=False))

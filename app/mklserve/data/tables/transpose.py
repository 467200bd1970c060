"""Matrices whose samples are the columns, as omics matrices usually are.

Such a file has columns that name and describe the features, columns of samples, and perhaps rows
of text at the top that describe the samples.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

import numpy as np
import pyarrow as pa

from mklserve.column_names import fold
from mklserve.data.limits import Limits
from mklserve.data.profiles import DECOY_MARK, DESCRIPTION, FEATURE_ID, SYMBOL
from mklserve.data.tables.cells import Cells, is_number, spelt
from mklserve.data.tables.pairing import Names, pair
from mklserve.data.tables.spelling import counts_rows, tidy_names
from mklserve.data.tables.table import Array, Table
from mklserve.errors import InvalidInputError
from mklserve.notices import listing, notice

_PROBED_ROWS, _MOST_TEXT_ROWS = 200, 50
_PARSED_AT_ONCE = 1000  # With more features, a column of text for each would be slow.
ONLY_SAMPLE = "sample"


def names_features(heading: str) -> bool:
    name = fold(heading).lstrip("#")
    return bool(SYMBOL.fullmatch(name) or FEATURE_ID.fullmatch(name))


class Sideways:
    """`matched` are the columns that are known to be samples, and `prefix` what the headings of
    samples started with in training."""

    def __init__(self, table: Table, matched: Collection[int] = (), prefix: str = "") -> None:
        self.table, self._matched, self._prefix = table, {*matched}, prefix

    @cached_property
    def _probed(self) -> tuple[Array, Array]:
        """For the top rows and a sample of the others: which cells are words, and which numbers."""
        n_rows = self.table.n_rows
        rows = np.union1d(
            range(min(n_rows, _MOST_TEXT_ROWS)), range(0, n_rows, 1 + n_rows // _PROBED_ROWS)
        )
        numbers = Cells(self.table.take(rows)).numbers(range(len(self.table.names)))
        return numbers.unread, ~np.isnan(numbers.either())

    @cached_property
    def _is_text(self) -> Array:
        words, numbers = self._probed
        return np.asarray(words.sum(axis=0) > numbers.sum(axis=0))

    @cached_property
    def samples(self) -> list[int]:
        names, is_text = self.table.names, self._is_text
        has_prefix = any(name.startswith(self._prefix) for name in names[1:])
        are_numbers = np.count_nonzero(~is_text[1:]) >= max(1, np.count_nonzero(is_text[1:]) / 4)

        def describes(position: int) -> bool:
            name = names[position]
            return (
                names_features(name)
                or any(kind.fullmatch(fold(name)) for kind in (DESCRIPTION, DECOY_MARK))
                or (are_numbers and is_text[position])
                or (has_prefix and not name.startswith(self._prefix))
            )

        found = [p for p in range(1, len(names)) if p in self._matched or not describes(p)]
        found = found or [len(names) - 1]
        # Where the samples are numbered, a column without a number on either side is none of them.
        inner = [p for p in found if p in self._matched or re.search(r"\d", names[p])]
        is_numbered = len(inner) > 1 and len(inner) >= 0.9 * sum(
            inner[0] <= p <= inner[-1] for p in found
        )
        return [p for p in found if inner[0] <= p <= inner[-1]] if is_numbered else found

    @cached_property
    def _about(self) -> list[int]:
        return sorted({*range(len(self.table.names))}.difference(self.samples))

    @cached_property
    def _n_text_rows(self) -> int:
        words, numbers = (part[:, self.samples].sum(axis=1) for part in self._probed)
        is_text = words > numbers
        top = len([*takewhile(bool, is_text[:_MOST_TEXT_ROWS])])
        # A table of mixed columns that merely lies on its side has further rows of text.
        return top if is_text[top:-1].sum() == 0 and len(is_text) - top > 2 else 0

    def _texts(self, position: int) -> list[str | None]:
        texts = Cells(self.table, ("na",)).texts(position).to_pylist()
        return list(texts[self._n_text_rows :])

    @cached_property
    def _naming(self) -> dict[int, list[str | None]]:
        """The columns that may name the features, with the likeliest id first."""
        names, first = self.table.names, self.samples[0]
        is_counter = first > 1 and counts_rows(self._texts(0)) and not names_features(names[0])
        found = [p for p in self._about if p == is_counter or names_features(names[p])]
        found.sort(key=lambda p: bool(SYMBOL.fullmatch(fold(names[p]))))
        return {p: self._texts(p) for p in found or [0]}

    @cached_property
    def names(self) -> list[str]:
        """A gene's symbol if the file has one, or else whichever other name it has."""
        order = sorted(
            self._naming, key=lambda p: (not SYMBOL.fullmatch(fold(self.table.names[p])), p)
        )
        raw = spelt(self.table.column(order[0])).to_pylist()[self._n_text_rows :]
        choices = zip(*(self._naming[p] for p in order), raw, strict=True)
        return [next(filter(None, own), "") for own in choices]

    @cached_property
    def keys(self) -> Sequence[str]:
        """What identifies each feature: the column that is unique."""
        for texts in self._naming.values():
            if all(texts) and len({*texts}) == len(texts):
                return [*filter(None, texts)]
        return self.names

    def hits(self, known: Names) -> int:
        axes = [self.names] if self.keys == self.names else [self.keys, self.names]
        return max(pair(known, Names(axis)).hits for axis in axes)

    def turned(self, limits: Limits, corner: str = "id") -> Table:
        """With a row for each sample, and their ids in a last column."""
        table, samples, top = self.table, self.samples, self._n_text_rows
        first, *others = (re.sub(r"\d+", "0", table.names[p]) for p in (0, *samples))
        if first in others and not self._is_text[0]:
            raise InvalidInputError(
                f"The first column, {table.names[0]!r:.60}, looks like a sample. Where the samples "
                "are columns, the first one must name the features."
            )
        body = table.take(np.arange(top, table.n_rows)) if top else table
        result = turned(body, self.names, samples, limits)
        flags = [p for p in self._about if DECOY_MARK.fullmatch(fold(table.names[p]))]
        result = replace(
            result,
            keys={i: key for i, key in enumerate(self.keys) if key not in ("", result.names[i])}
            if self.keys != self.names
            else {},
            decoys={i for p in flags for i, mark in enumerate(self._texts(p)) if mark == "+"},
        )
        head = table.take(np.arange(max(top, 1)))
        cells = (spelt(head.column(p)).to_pylist()[:top] for p in range(len(table.names)))
        rows = [*table.origin.further_headers, *zip(*cells, strict=True)]
        titles = tidy_names(next(filter(None, (row[p] for p in self._about)), "") for row in rows)[
            0
        ]
        result = result.annotated(
            {t: [row[p] or None for p in samples] for t, row in zip(titles, rows, strict=True)}
        )
        if unread := [table.names[p] for p in self._about if p and p not in self._naming]:
            result = result.noting(notice("columns_describe_features", columns=unread))
        return result.with_ids(corner, [table.names[p] for p in samples])


def turned(table: Table, names: Sequence[str], samples: Sequence[int], limits: Limits) -> Table:
    """A row for each of the columns `samples`. `names` are those of the new columns."""
    if twice := [n for n in table.origin.repeated_names if table.names.index(n) in samples]:
        raise InvalidInputError(
            f"The ids {listing(twice)} are repeated in the header. Each sample needs an id of its "
            "own."
        )
    limits.check_shape(len(samples), table.n_rows)
    names, repeats = tidy_names(names)
    notices = tuple(each for each in table.origin.notices if each.code != "header_continued")
    origin = replace(table.origin, named=True, repeated_names=repeats, further_headers=())
    result = Table(names, len(samples), origin=replace(origin, notices=notices))
    columns = [table.column(position) for position in samples]
    needs_mark = any(each.code == "point_in_doubt" for each in notices)  # A model may know it.
    if not needs_mark and (all(map(is_number, columns)) or table.n_rows > _PARSED_AT_ONCE):
        numbers = Cells(table).numbers(samples, table.origin.read.decimal == ",")
        if numbers.comma is None and not (numbers.unread.any() or numbers.signs.any()):
            return replace(result, block=np.ascontiguousarray(numbers.point.T))
    cells = pa.concat_arrays([spelt(column).cast(pa.large_string()) for column in columns])
    cells = cells.take(np.arange(len(cells)).reshape(len(samples), -1).T.ravel())
    cells = cells.cast(pa.string()) if cells.nbytes < 2**31 else cells
    return replace(
        result, arrays=[cells.slice(i * len(samples), len(samples)) for i in range(len(names))]
    )


def with_header(table: Table, known: Names) -> Table:
    """Counting programs write one sample's features and counts with no header at all."""
    if len(table.names) != 2 or table.origin.read.header is None:
        return table
    columns = [spelt(table.column(position)) for position in range(2)]
    if table.origin.named:
        if not pair(Names(table.names[:1]), known).hits:
            return table
        pairs = zip(table.names, columns, strict=True)
        columns = [pa.concat_arrays([pa.array([name]), column]) for name, column in pairs]
    origin = replace(table.origin, named=True, notices=(notice("one_sample"),))
    return Table(["feature", ONLY_SAMPLE], len(columns[0]), arrays=columns, origin=origin)


def has_features_down(table: Table, known: Names) -> bool:
    """Whether the names that a model knows stand in a column, and not in the header."""
    if table.origin.named and 4 * len(known.exact.keys() & table.names) > len(known) + 3:
        return False
    across = pair(known, Names(table.names)).hits if table.origin.named else 0
    if len(table.names) < 2 or table.id_position is not None or across >= table.n_rows:
        return False
    matrix = Sideways(table)
    if not table.origin.named and is_number(table.column(0)):  # The value 1 is not the name x1.
        return not known.exact.keys().isdisjoint([*matrix.keys, *matrix.names])
    return 4 * across <= len(known) + 3 and matrix.hits(known) > across


def transposed(table: Table, limits: Limits, known: Sequence[str] = ()) -> Table:
    table = with_header(table, Names(known))
    if len(table.names) < 2 or not table.origin.named:
        raise InvalidInputError(
            "read.transpose needs the samples' ids in the header, and names in the first column."
        )
    matrix, corner = Sideways(table), table.names[0]
    is_plain = matrix.samples[0] == 1 and not corner.startswith("Unnamed")
    result = matrix.turned(limits, corner if is_plain else "id")
    return replace(result, file_rows=np.array(matrix.samples) + 1)

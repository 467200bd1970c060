"""Turns a table into numeric features, the same way for training and for prediction.

Nothing here is a statistic that a fold could leak: missing numbers stay NaN, and filling and
scaling are fitted later, inside each fold. A category that a fold never saw is a feature that is
constant there, which the fold ignores.
"""

from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mklserve.data.cells import Cells
from mklserve.data.columns import Column
from mklserve.data.grams import stack_grams
from mklserve.data.table import Array, Table, loose_key
from mklserve.errors import InvalidInputError
from mklserve.names import ColumnIndex, listing

_LARGEST_NUMBER = 1e100  # Squares and sums of anything smaller stay finite.
_ONE_NUMBER = ("numeric", "boolean", "date")


@dataclass(frozen=True)
class Encoder:
    columns: list[Column]  # Every input column, in order.
    target: str
    target_position: int
    named: bool = True
    decimal: str | None = None
    day_first: bool | None = None
    missing: list[str] | None = None
    gram_sizes: dict[str, int] = field(default_factory=dict)

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Encoder":
        return cls(**{**state, "columns": [Column(**column) for column in state["columns"]]})

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def used(self) -> list[int]:
        return [position for position, column in enumerate(self.columns) if not column.left_out]

    @cached_property
    def _scalars(self) -> list[int]:
        return [p for p in self.used if self.columns[p].kind in _ONE_NUMBER]

    @cached_property
    def _flagged(self) -> list[int]:
        """Among the scalars, those that also get a feature for being missing."""
        return [i for i, position in enumerate(self._scalars) if self.columns[position].missing]

    @cached_property
    def _worded(self) -> list[int]:
        return [p for p in self.used if self.columns[p].kind not in _ONE_NUMBER]

    def feature_owners(self) -> list[tuple[int, str]]:
        """Each feature's column and role: "value", "indicator", or a k-mer."""
        owners = [
            (position, "indicator" if self.columns[position].kind == "boolean" else "value")
            for position in self._scalars
        ]
        owners += [(self._scalars[i], "indicator") for i in self._flagged]
        for position in self._worded:
            column = self.columns[position]
            owners += [
                (position, f"{len(w or '')}-mer" if column.kind == "sequence" else "indicator")
                for w in column.words
            ]
        return owners

    def encode(self, table: Table) -> Any:
        """The features of a table that is to be predicted."""
        if self.gram_sizes or table.grams:
            return stack_grams(table, self.gram_sizes)
        if (
            self._is_plain
            and not table.named
            and isinstance(table.block, np.ndarray)
            and len(table.names) == table.block_width == len(self.columns)
        ):
            return self._finite(table.block)  # The usual request, which needs none of what follows.
        return self.encode_at(Cells(table, self.decimal, self.day_first), self.locate(table))

    def locate(self, table: Table) -> dict[int, int]:
        """For each used column, where it is in `table`; -1 if a LIBSVM file leaves it out."""
        width, expected = len(table.names), len(self.columns)
        if table.open_ended and table.names[0] == "0" and self.names[0] == "1":
            raise InvalidInputError(
                "This LIBSVM file counts its features from 0, but the model's counted from 1."
            )
        if table.named:
            index = ColumnIndex(table.names)
            found = {position: index.find(self.names[position]) for position in self.used}
            absent = [self.names[position] for position, at in found.items() if at is None]
            if not absent or (table.open_ended and all(name.isdigit() for name in absent)):
                return {position: -1 if at is None else at for position, at in found.items()}
            if self.named or len(absent) < len(found):
                raise InvalidInputError(
                    f"The data lacks columns that the model needs: {listing(absent)}. "
                    f"It has {listing(table.names)}."
                )
        if table.target is not None:
            width -= 1
        if table.open_ended:
            return {position: position if position < width else -1 for position in self.used}
        if width == expected:
            return {position: position for position in self.used}
        if width == expected + 1 and table.textual:  # The training file's shape, labels included.
            return {p: p + (p >= self.target_position) for p in self.used}
        raise InvalidInputError(
            f"The data has {width} columns but the model expects {expected}: "
            f"{listing(self.names)}. Send them all in this order, or send column names."
        )

    def encode_at(self, cells: Cells, located: dict[int, int]) -> Any:
        scalars = self._encode_scalars(cells, [located[position] for position in self._scalars])
        parts = [scalars]
        if self._flagged:
            flagged = scalars[:, self._flagged]
            parts.append(np.isnan(flagged.toarray() if sparse.issparse(flagged) else flagged))
        for position in self._worded:
            column = self.columns[position]
            encode = _kmer_counts if column.kind == "sequence" else _one_hot
            words, codes = cells.categories(located[position])
            parts.append(encode(column, words, codes))
            if column.kind == "categorical" and -1 in (found := _categories_of(column, words)):
                unseen = listing([word for word, i in zip(words, found, strict=True) if i < 0], 3)
                cells.table.warnings.append(
                    f"Column {column.name!r} has categories that the model does not know: {unseen}."
                )
        if len(parts) == 1:
            return scalars
        if any(sparse.issparse(part) for part in parts):
            return sparse.hstack([sparse.csr_array(p) for p in parts], "csr", np.float64)
        return np.hstack(parts)

    @cached_property
    def _all_numeric(self) -> bool:
        return all(self.columns[position].kind == "numeric" for position in self._scalars)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the features are simply the columns."""
        return self._all_numeric and not self._flagged and len(self._scalars) == len(self.columns)

    def _encode_scalars(self, cells: Cells, sources: list[int]) -> Any:
        table = cells.table
        if self._all_numeric and sources and max(sources) < table.block_width:
            block = table.block
            if min(sources) < 0:  # Source -1 then picks this column of zeros.
                block = sparse.hstack([block, sparse.csr_array((table.n_rows, 1))], "csr")
            values = block[:, sources]
        else:
            values = np.empty((table.n_rows, len(sources)))
            for feature, (position, source) in enumerate(zip(self._scalars, sources, strict=True)):
                values[:, feature] = _scalar(cells, source, self.columns[position])
        return self._finite(values)

    def _finite(self, values: Any) -> Any:
        stored = values.data if sparse.issparse(values) else values
        if (np.abs(stored) > _LARGEST_NUMBER).any():
            rows, features = (abs(values) > _LARGEST_NUMBER).nonzero()
            raise InvalidInputError(
                f"Row {rows[0] + 1} of column {self.names[self._scalars[features[0]]]!r} is "
                f"infinite or beyond {_LARGEST_NUMBER:g}. Give a finite number, or leave the cell "
                "empty."
            )
        return values


def _scalar(cells: Cells, source: int, column: Column) -> Array:
    if column.kind == "boolean":
        return cells.booleans(source)
    if column.kind == "date":
        days = cells.dates(source)
        if days is None:
            raise InvalidInputError(
                f"Column {column.name!r} must hold dates, such as 2024-01-31, but holds "
                f"{listing(cells.categories(source)[0], 3)}."
            )
        return days
    values, unread = cells.numbers(source)
    if unread.any():
        rows, excused = np.flatnonzero(unread), set(column.words)
        for row, text in zip(rows, cells.texts(source).take(rows).to_pylist(), strict=True):
            if text not in excused:
                raise InvalidInputError(
                    f"Row {row + 1} of column {column.name!r} holds {listing([text])}, but the "
                    "column is numeric. Give a number, or leave the cell empty."
                )
    return values


def _one_hot(column: Column, words: list[str], codes: Array) -> Array:
    """An unseen category sets no feature."""
    missing = column.words.index(None) if None in column.words else -1
    by_row = np.array([*_categories_of(column, words), missing])[codes]
    return np.asarray(by_row[:, None] == np.arange(len(column.words)))


def _categories_of(column: Column, words: list[str]) -> list[int]:
    exact = {word: i for i, word in enumerate(column.words) if word is not None}
    loose = {loose_key(word): i for word, i in exact.items()}
    return [exact[word] if word in exact else loose.get(loose_key(word), -1) for word in words]


def kmers(sequence: str, k: int) -> Counter[str]:
    sequence = sequence.upper()
    return Counter(sequence[start : start + k] for start in range(len(sequence) - k + 1))


def _kmer_counts(column: Column, sequences: list[str], codes: Array) -> Any:
    """Counts scaled to unit length for each k, so that long sequences do not dominate."""
    features = {word: i for i, word in enumerate(column.words)}
    lengths = sorted({len(word or "") for word in column.words})
    rows, columns, values = [], [], []
    for row, sequence in enumerate(sequences):
        for counts in (kmers(sequence, k) for k in lengths):
            length = float(np.linalg.norm(list(counts.values())))
            for word in counts.keys() & features.keys():
                rows.append(row)
                columns.append(features[word])
                values.append(counts[word] / length)
    shape = (len(sequences) + 1, len(features))  # The last row is for missing cells.
    return sparse.csr_array((values, (rows, columns)), shape, dtype=np.float64)[codes]

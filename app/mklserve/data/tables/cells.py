"""A table's cells as text or as numbers, given the words that mean a missing value."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mklserve.data.tables.numbers import Numbers, read_numbers
from mklserve.data.tables.spelling import cell_text, is_blank
from mklserve.data.tables.table import Array, Matrix, Table

MISSING = ("", "na", "n/a", "nan", "null", "?", "#n/a", "<na>", "nat")


def is_text(array: pa.Array) -> bool:
    return bool(pa.types.is_string(array.type) or pa.types.is_large_string(array.type))


def is_number(array: pa.Array) -> bool:
    kind = array.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind))


def spelt(array: pa.Array) -> pa.Array:
    """Any column as text."""
    if array.type == pa.string():
        return array
    if not (pa.types.is_floating(array.type) or pa.types.is_duration(array.type)):
        return array.cast(pa.string())
    return pa.array([None if is_blank(v) else cell_text(v) for v in array.to_pylist()], pa.string())


class Cells:
    def __init__(self, table: Table, missing: Sequence[str] | None = None) -> None:
        self.table, self.given_missing = table, missing
        self._units: dict[int, str] = {}
        self._numbers: tuple[dict[int, int], Numbers] | None = None

    @cached_property
    def _missing(self) -> pa.Array:
        given = self.given_missing
        return pa.array(
            MISSING if given is None else ["", *(word.strip().lower() for word in given)]
        )

    @cached_property
    def _missing_numbers(self) -> list[float]:
        """A code such as -999 is missing whether it comes as text or as a number."""
        words = [word for word in self.given_missing or () if word.strip("+-. ")[:1].isdigit()]
        found = read_numbers([pa.array(words)], len(words), lambda texts: texts) if words else None
        return [] if found is None else found.either().ravel().tolist()

    def texts(self, position: int) -> pa.Array:
        """Trimmed text, with null for a missing value."""
        return self._known(spelt(self.table.column(position)))

    def _known(self, texts: pa.Array) -> pa.Array:
        texts = pc.utf8_trim_whitespace(texts)
        return pc.if_else(pc.is_in(pc.utf8_lower(texts), self._missing), None, texts)

    def categories(self, position: int) -> tuple[list[str], Array]:
        """The distinct texts, and each row's index among them; -1 where it is missing."""
        encoded = self.texts(position).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()

    def block(self, positions: Sequence[int] | Array) -> Matrix:
        """Columns of the table's numeric block. Not a copy, if they are all of it."""
        block, places = self.table.block, self.table.places[positions]
        assert block is not None
        whole = len(places) == block.shape[1] and np.array_equal(places, np.arange(len(places)))
        values = block if whole else block[:, places]
        if self._missing_numbers:
            values = values.copy()
            self._blank_codes(values.data if sparse.issparse(values) else values)
        return values

    def rough_numbers(self, positions: Sequence[int], rows: Array) -> Array:
        """Of some rows, with either decimal mark. NaN where a cell is no number."""
        places, values = self.table.places[positions], np.empty((len(rows), len(positions)))
        if (in_block := places < self.table.block_width).any():
            assert self.table.block is not None
            block = self.table.block[np.ix_(rows, places[in_block])]
            values[:, in_block] = block.toarray() if sparse.issparse(block) else block
        if others := np.array(positions)[~in_block].tolist():
            values[:, ~in_block] = self.numbers(others).rows(rows).either()
        return values

    def expect_unit(self, position: int, unit: str) -> None:
        """From now on, `numbers` reads this column without it."""
        if self._units.get(position) != unit:
            self._units[position], self._numbers = unit, None

    def numbers(self, positions: Sequence[int], both_marks: bool = False) -> Numbers:
        """The other columns as numbers. Training asks twice, so the last answer is kept."""
        if self._numbers:
            known, found = self._numbers
            if known.keys() >= set(positions) and (found.comma is not None or not both_marks):
                return found.columns([known[position] for position in positions])
        arrays = [self.table.column(position) for position in positions]
        arrays = [a if is_number(a) or pa.types.is_boolean(a.type) else spelt(a) for a in arrays]
        for column, position in enumerate(positions) if self._units else ():
            if position in self._units and is_text(arrays[column]):
                ending = rf"(\d)[\s\x{{a0}}]*\Q{self._units[position]}\E\s*$"
                arrays[column] = pc.replace_substring_regex(arrays[column], ending, r"\1")
        found = read_numbers(arrays, self.table.n_rows, self._known, both_marks)
        for column, position in enumerate(positions):
            if position in self.table.originals and is_text(arrays[column]):
                found.overwrite_typed(column, self.table.originals[position])
        for values in (found.point, found.comma):
            if values is not None and self._missing_numbers:
                self._blank_codes(values)
        self._numbers = {position: column for column, position in enumerate(positions)}, found
        return found

    def _blank_codes(self, values: Array) -> None:
        values[np.isin(values, self._missing_numbers)] = np.nan

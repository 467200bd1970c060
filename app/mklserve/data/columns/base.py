"""What every kind of column is given, and must provide."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from mklserve.data.limits import Limits
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.table import Array, Matrix
from mklserve.errors import InvalidInputError
from mklserve.notices import WORDINGS, Notice, listing, notice, of_one_row
from mklserve.options import DEFAULT_KMER, ReadOptions

NOT_A_CELL = ""  # No cell is empty, so among a column's `words` this can stand for another feature.


class Mark(NamedTuple):
    rows: Array
    text: str  # The warning that each of them carries.


class Words(NamedTuple):
    """A column of categories, texts or sequences."""

    features: Matrix  # Sparse, with a row for each distinct text and a last one for a missing cell.
    codes: Array  # Each row's text; -1 if it is missing.


@dataclass
class Survey:
    """What a kind learns from: the training rows' cells, and what the user asked for."""

    cells: Cells
    rows: Array
    read: ReadOptions
    limits: Limits
    kmer_lengths: Collection[int] = (DEFAULT_KMER,)
    warnings: list[Notice] = field(default_factory=list)
    as_given: bool = False  # Whether to guess at nothing but each column's type.
    _counted: dict[int, tuple[dict[str, int], int]] = field(default_factory=dict)

    def name(self, position: int) -> str:
        return self.cells.table.names[position]

    def words(self, position: int) -> tuple[dict[str, int], int]:
        """How often each text occurs in the training rows, and how many cells are missing."""
        if position not in self._counted:
            words, codes = self.cells.categories(position)
            counts = np.bincount(codes[self.rows] + 1, minlength=len(words) + 1).tolist()
            seen = {word: count for word, count in zip(words, counts[1:], strict=True) if count}
            self._counted[position] = seen, counts[0]
        return self._counted[position]

    def basics(self, position: int) -> dict[str, Any]:
        """The fields that every column has."""
        seen, missing = self.words(position)
        left_out = "empty" if not seen else "constant" if len(seen) == 1 and not missing else None
        return {"name": self.name(position), "left_out": left_out, "missing": missing}


@dataclass
class Reading:
    """One pass over a table's cells, and what went wrong in it."""

    cells: Cells
    read: ReadOptions  # What this request says, which overrules what training decided.
    must_read: Array | bool  # The rows in which an unreadable cell ends the pass.
    is_training: bool = False
    warnings: list[Notice] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    marks: list[Mark] = field(default_factory=list)
    may_be_new: Collection[str] = ()  # The columns in which an unknown category is expected.

    def mark(self, rows: Array, code: str, **fields: Any) -> None:
        """Warn of some rows. The notice lists them, and each of them carries a warning too."""
        if len(rows):
            numbers = [*map(self.cells.table.row_number, rows.tolist())]
            self.warnings.append(notice(code, rows=numbers, **fields))
            self.marks.append(Mark(rows, of_one_row(code, **fields)))

    def refuse(
        self, rows: Array, name: str, complaint: Callable[[int], str], code: str = "cell_unreadable"
    ) -> None:
        fatal = rows[np.broadcast_to(self.must_read, self.cells.table.n_rows)[rows]]
        if len(fatal):
            row, lines = int(fatal[0]), self.cells.table.file_rows
            place = (
                ""
                if lines is None or lines[row] == row + 1
                else f" In the file it is row {lines[row]}."
            )
            told = complaint(row) + place
            raise InvalidInputError(notice(code, row=row + 1, column=name, complaint=told))
        remedy = WORDINGS[code].remedy
        for row in rows.tolist():
            self.errors.setdefault(row, f"Column {name!r} {complaint(row)} {remedy}".rstrip())

    def refuse_texts(
        self, rows: Array, name: str, source: int, why: str, code: str = "cell_unreadable"
    ) -> None:
        if len(rows):
            texts = self.cells.texts(source)
            self.refuse(
                rows, name, lambda row: f"holds {listing([texts[row].as_py()])}, {why}", code
            )


@dataclass(frozen=True, kw_only=True)
class Column:
    kind: ClassVar[str]

    name: str
    left_out: str | None = None  # Why it gives no feature.
    missing: int = 0
    source: str | None = None  # The view file that it is from.
    key: str | None = None  # Its id, where its name is a symbol that others may share.

    @property
    def own_name(self) -> str:
        """Without the view file's name, which is added where two files use the same one."""
        return self.name.removeprefix(f"{self.source}:") if self.source else self.name

    @classmethod
    def claims(cls, survey: Survey, position: int) -> bool:
        raise NotImplementedError

    @classmethod
    def learn(cls, survey: Survey, position: int) -> Self:
        return cls(**survey.basics(position))

    @classmethod
    def learn_all(
        cls, survey: Survey, positions: Sequence[int], told: Collection[int]
    ) -> Mapping[int, Self]:
        """Those of `positions` that are of this kind, or that it is `told` are."""
        return {p: cls.learn(survey, p) for p in positions if p in told or cls.claims(survey, p)}


@dataclass(frozen=True, kw_only=True)
class ScalarColumn(Column):
    """Gives one number, NaN where it is missing; and a flag for that, if training had missing
    values."""

    role: ClassVar[str] = "value"

    flags_gaps: bool = True

    @property
    def flagged(self) -> bool:
        return self.flags_gaps and self.missing > 0

    def values(self, reading: Reading, source: int) -> Array:
        raise NotImplementedError

    @classmethod
    def values_of_all(cls, columns: Sequence[Self], reading: Reading, sources: Array) -> Matrix:
        pairs = zip(columns, sources.tolist(), strict=True)
        return np.column_stack([column.values(reading, source) for column, source in pairs])


@dataclass(frozen=True, kw_only=True)
class WordColumn(Column):
    """Gives one feature for each of its `words`."""

    is_sparse: ClassVar[bool] = False
    is_own_view: ClassVar[bool] = False

    words: Sequence[str | None] = ()

    def roles(self) -> Iterable[str]:
        raise NotImplementedError

    def features(self, reading: Reading, texts: list[str]) -> Matrix:
        """One row for each of these distinct texts, and a last one for a missing cell."""
        raise NotImplementedError

    def encoded(self, reading: Reading, source: int) -> Words:
        texts, codes = reading.cells.categories(source)
        return Words(sparse.csr_array(self.features(reading, texts)), codes)

"""The one form that all input takes: cells, column names and row numbers. It never changes."""

import datetime
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from scipy import sparse

from mklserve.data.tables.spelling import cell_text, is_blank, tidy_names
from mklserve.errors import InvalidInputError
from mklserve.notices import Notice, listing, notice
from mklserve.options import ReadOptions
from mklserve.reading_plan import FilePlan, Join, Pivot, ReadingPlan

Array: TypeAlias = npt.NDArray[Any]
Matrix: TypeAlias = Any  # A float64 array or a SciPy CSR array.
Role = Literal["target", "group", "weight", "duration"]

_CELL_TYPES = (str, int, float, datetime.date, datetime.time, datetime.timedelta)


@dataclass(frozen=True)
class Origin:
    """What the reader found out about the source."""

    read: ReadOptions = field(default_factory=ReadOptions)  # A file's format, delimiter and so on.
    named: bool = True  # False if the names are made up, so that position is what counts.
    textual: bool = False  # Whether numbers and booleans can only be written as text.
    open_ended: bool = False  # LIBSVM: columns that are never mentioned are zero.
    labels_only: bool = False  # It labels another file's samples, by their position.
    repeated_names: tuple[str, ...] = ()
    further_headers: Sequence[Sequence[str]] = ()  # Header rows other than that of the names.
    notices: tuple[Notice, ...] = ()
    pivot: Pivot | None = None
    described_by: Sequence[str] = ()  # Those of a long table's columns that are no assays.

    def plan(self, join: Join | None = None) -> FilePlan:
        transposed = join.file_column is None if join else bool(self.read.transpose)
        return FilePlan(self.read.encoding, self.read.delimiter, transposed, self.pivot, join)


@dataclass(frozen=True)
class Gram:
    """A precomputed kernel between the table's rows and the training samples."""

    values: Array
    ids: Sequence[str] | None = None  # Of its columns, if it is labelled.


@dataclass(frozen=True)
class ViewFile:
    """The part of a table that was joined from a file of its own."""

    columns: Mapping[str, int]  # By their names in that file. Empty for a kernel.
    has: Array  # Which of the table's rows the file has.
    join: Join
    origin: Origin
    unmatched: Sequence[str] = ()  # Its samples that are not in the table.


@dataclass(frozen=True)
class Table:
    """Columns that arrived as one numeric matrix stay in `block`; the rest are `arrays`."""

    names: Sequence[str]
    n_rows: int
    block: Matrix | None = None
    arrays: Sequence[pa.Array] = ()
    order: Array | None = None  # Each column's place in block-then-arrays, if not its position.
    originals: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # Of mixed columns.
    declared: Mapping[int, str] = field(default_factory=dict)  # Kinds that the file states.
    roles: Mapping[Role, int] = field(default_factory=dict)  # Columns that came beside the inputs.
    id_position: int | None = None
    target_position: int | None = None  # The column that the file names as its target.
    group_position: int | None = None  # And the one that it names as its groups.
    keys: Mapping[int, str] = field(default_factory=dict)  # Ids of features that go by a symbol.
    decoys: Collection[int] = ()  # Features that the file marks as no real ones.
    parts: Mapping[str, "Table"] = field(default_factory=dict)  # View files that came inside it.
    annotations: Collection[int] = ()  # Columns about the samples, which are no features.
    views: Mapping[str, Sequence[int]] = field(default_factory=dict)  # Those that the file states.
    ragged: Collection[str] = ()  # Those of `views` that came as lists of unequal length.
    unreadable: Mapping[int, str] = field(default_factory=dict)  # Refused, and why, if needed.
    grams: Mapping[str, Gram] = field(default_factory=dict)
    view_files: Mapping[str, ViewFile] = field(default_factory=dict)
    file_rows: Array | None = None  # Each row's number in its file, as a spreadsheet shows it.
    broken: Mapping[int, str] = field(default_factory=dict)  # Why a row could not be split.
    origin: Origin = field(default_factory=Origin)

    @property
    def block_width(self) -> int:
        return 0 if self.block is None else int(self.block.shape[1])

    @cached_property
    def places(self) -> Array:
        return np.arange(len(self.names)) if self.order is None else self.order

    @cached_property
    def own_names(self) -> Sequence[str]:
        """Those that no view file brought. They come first."""
        return self.names[: len(self.names) - sum(len(v.columns) for v in self.view_files.values())]

    @property
    def notices(self) -> list[Notice]:
        repeated = list(self.origin.repeated_names)
        numbered = [notice("names_repeated", columns=repeated)] if repeated else []
        return [*self.origin.notices, *numbered]

    def plan(self, read: ReadOptions) -> ReadingPlan:
        files = {name: file.origin.plan(file.join) for name, file in self.view_files.items()}
        return ReadingPlan(self.origin.plan(), files, read.missing, read.layer)

    def row_number(self, row: int) -> int:
        """From 1; in a file, as a spreadsheet numbers it."""
        return row + 1 if self.file_rows is None else int(self.file_rows[row])

    def column(self, position: int) -> pa.Array:
        place = self.places[position]
        if place >= self.block_width:
            return self.arrays[place - self.block_width]
        assert self.block is not None
        values = self.block[:, [place]]
        return pa.array((values.toarray() if sparse.issparse(values) else values).ravel())

    def values(self, position: int) -> Sequence[Any]:
        """A column's cells as Python values, each of the type that it came with."""
        found: Sequence[Any] = self.originals.get(position) or self.column(position).to_pylist()
        return found

    def take(self, rows: Array) -> "Table":
        """The cells of these rows; -1 gives an empty row. Not of kernels or view files."""
        taken, block = pa.array(rows, mask=rows < 0), self.block
        if block is not None and sparse.issparse(block):
            block = sparse.diags_array((rows >= 0) * 1.0) @ block[rows]
        elif block is not None:
            block = block[rows]
            block[rows < 0] = np.nan
        arrays = pa.table([*self.arrays, pa.nulls(self.n_rows)], [""] * (len(self.arrays) + 1))
        return replace(
            self,
            n_rows=len(rows),
            block=block,
            arrays=[column.chunk(0) for column in arrays.take(taken).columns[:-1]],
            originals={
                position: [cells[row] if row >= 0 else None for row in rows.tolist()]
                for position, cells in self.originals.items()
            },
            file_rows=None if self.file_rows is None else self.file_rows[rows],
            broken={},
        )

    def require_readable(self, positions: Iterable[int]) -> None:
        if self.unreadable and (wanted := self.unreadable.keys() & set(positions)):
            raise InvalidInputError(self.unreadable[min(wanted)])

    def noting(self, *notices: Notice) -> "Table":
        return replace(self, origin=replace(self.origin, notices=(*self.origin.notices, *notices)))

    def read_as(self, **found: object) -> "Table":
        read = self.origin.read.model_copy(update=found)
        return replace(self, origin=replace(self.origin, read=read))

    def annotated(self, columns: Mapping[str, Sequence[Any]]) -> "Table":
        table = self
        for name, values in columns.items():
            table = table.with_column(name, values)
        added = range(len(self.names), len(table.names))
        repeated = (*self.origin.repeated_names, *filter({*self.names}.__contains__, columns))
        origin = replace(self.origin, repeated_names=repeated)
        return replace(table, annotations=frozenset([*self.annotations, *added]), origin=origin)

    def with_ids(self, name: str, ids: Sequence[Any]) -> "Table":
        return replace(self.with_column(name, ids), id_position=len(self.names))

    def with_column(self, name: str, values: Sequence[Any]) -> "Table":
        array, is_mixed = (
            (values, False) if isinstance(values, pa.Array) else array_of(name, values)
        )
        return replace(
            self,
            names=tidy_names([*self.names, name])[0] if name in self.names else [*self.names, name],
            arrays=[*self.arrays, array],
            order=None
            if self.order is None
            else np.append(self.order, self.block_width + len(self.arrays)),
            originals={**self.originals, len(self.names): values} if is_mixed else self.originals,
        )

    def with_numbers(self, values: Array) -> "Table":
        """With a nameless column for each of `values`."""
        count, first = values.shape[1], self.block_width + len(self.arrays)
        return replace(
            self,
            names=[*self.names, *[""] * count],
            arrays=[*self.arrays, *(pa.array(each, from_pandas=True) for each in values.T)],
            order=None if self.order is None else np.append(self.order, first + np.arange(count)),
        )

    def with_role(self, role: Role, name: str, values: Sequence[Any]) -> "Table":
        """Add labels, groups or weights that were given beside the table, as the field `name`."""
        if len(values) != self.n_rows:
            source = "gram" if self.grams else "X"
            noun = {"target": "labels", "group": "groups", "weight": "weights"}.get(role, "values")
            raise InvalidInputError(
                f"{source} has {self.n_rows} rows but {name} has {len(values)} {noun}; they must "
                "match."
            )
        table = self
        if self.roles.get(role) == len(self.names) - 1:  # They overrule those that a file had.
            originals = {p: cells for p, cells in self.originals.items() if p != self.roles[role]}
            order = None if self.order is None else self.order[:-1]
            table = replace(
                self,
                names=self.names[:-1],
                arrays=self.arrays[:-1],
                originals=originals,
                order=order,
            )
        return replace(
            table.with_column(name, values), roles={**self.roles, role: len(table.names)}
        )


def array_of(name: str, values: Sequence[Any]) -> tuple[pa.Array, bool]:
    """A column of Python values, and whether their types are mixed, which makes them text."""
    kinds = set(map(type, values)) - {type(None)}
    for kind in kinds:
        if not issubclass(kind, _CELL_TYPES):
            row = next(i for i, value in enumerate(values) if type(value) is kind)
            raise InvalidInputError(
                f"Row {row + 1} of column {listing([name])} holds a {kind.__name__}; "
                "a cell must be a number, text, a boolean or null. Flatten it into columns."
            )
    try:
        if len(kinds) <= 1:
            return pa.array(values, from_pandas=True), False
        if kinds == {int, float}:
            return pa.array(np.array(values, dtype=np.float64), from_pandas=True), True
    except (OverflowError, pa.ArrowException, UnicodeError):
        pass
    texts = [
        None if is_blank(v) else cell_text(v).encode(errors="replace").decode() for v in values
    ]
    return pa.array(texts, pa.string()), True


def side_by_side(parts: Sequence[tuple[Sequence[int] | Array, Matrix]], n_rows: int) -> Matrix:
    """One matrix from parts, each with the positions of its columns. Sparse if any part is."""
    parts = [(positions, part) for positions, part in parts if len(positions)]
    if len(parts) == 1:
        return parts[0][1]
    if any(sparse.issparse(part) for _, part in parts):
        joined = sparse.hstack([sparse.csr_array(part) for _, part in parts], "csr", np.float64)
        positions = np.concatenate([np.asarray(positions) for positions, _ in parts])
        return joined if np.all(np.diff(positions) > 0) else joined[:, np.argsort(positions)]
    matrix = np.empty((n_rows, sum(len(positions) for positions, _ in parts)))
    for columns, part in parts:
        is_run = columns[-1] - columns[0] == len(columns) - 1  # A slice is written far faster.
        matrix[:, slice(columns[0], columns[-1] + 1) if is_run else columns] = part
    return matrix

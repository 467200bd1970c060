"""Everything that training decided about reading. Prediction applies it, and decides nothing.

None of it is a statistic that a fold could leak: missing numbers stay NaN, and filling and scaling
are fitted later, inside each fold. A category that a fold never saw is a feature that is constant
there, which the fold ignores.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mklserve.data.columns.base import Column, ScalarColumn, WordColumn
from mklserve.data.columns.ranges import Ranges
from mklserve.data.tables.table import Array, Matrix
from mklserve.notices import listing
from mklserve.options import ReadOptions
from mklserve.reading_plan import ReadingPlan


@dataclass(frozen=True)
class GramColumns:
    size: int
    ids: Sequence[str | None] | None = (
        None  # If it is labelled. None for a sample that is not needed.
    )
    is_indefinite: bool = False


@dataclass(frozen=True)
class ViewParts:
    columns: Sequence[int]
    grams: Sequence[str] = ()


@dataclass(frozen=True)
class Measured:
    """Numeric columns that were measured together, such as a view file's."""

    name: str
    kind: str  # counts, intensities or plain
    columns: Sequence[int]
    peak: float  # A typical row's largest value over its mean, which a logarithm would flatten.
    total: float  # A typical row's.
    detected: Array | None = None  # For counts, each column's share of rows above zero.
    low_total: float | None = None  # The least in training, if it was stored.


@dataclass(frozen=True)
class Signal:
    """Numeric columns that are points along time or wavelength, in order."""

    name: str
    columns: Sequence[int]
    is_ragged: bool = False  # Whether many series end early.


@dataclass(frozen=True)
class Adaptation:
    """Takes each scalar column from a cohort's scale to that of training."""

    factor: Array
    shift: Array

    def applied(self, features: Matrix) -> Matrix:
        width = len(self.factor)
        if not sparse.issparse(features):
            return np.hstack([features[:, :width] * self.factor + self.shift, features[:, width:]])
        scalars = sparse.csr_array(features[:, :width].toarray() * self.factor + self.shift)
        return sparse.hstack([scalars, features[:, width:]], "csr")

    def undone(self, values: Array, features: Array | slice | int) -> Array:
        return np.asarray((values - self.shift[features]) / self.factor[features])


@dataclass(frozen=True)
class Event:
    """How a target and its durations become classes."""

    duration_column: str
    horizon: float | None
    censored: Sequence[Any] | None


@dataclass(frozen=True)
class Schema:
    """The features are the scalar columns, then their flags, the word columns and the kernels."""

    columns: Sequence[Column]  # Every input column, in order.
    target: str
    target_position: int
    named: bool = True
    plan: ReadingPlan = field(default_factory=ReadingPlan)
    id_column: str | None = None
    group_column: str | None = None
    grams: Mapping[str, GramColumns] = field(default_factory=dict)
    views: Mapping[str, ViewParts] = field(default_factory=dict)  # Those that a row may lack.
    measured: Sequence[Measured] = ()
    panel: Sequence[int] | None = None  # The used columns that the model reads, if not all.
    names_samples: bool = False  # Whether columns are named by training ids, as distances are.
    ranges: Ranges | None = None
    adaptation: Adaptation | None = None
    event: Event | None = None
    # The used columns in which new rows may have values that training lacks, and why.
    doubtful: Mapping[int, str] = field(default_factory=dict)
    described_by: Sequence[str] = ()  # Those of a long table's columns that are no assays.
    as_given: bool = False  # If so, no row is refused for its range.
    signals: Sequence[Signal] = ()

    @property
    def measurements(self) -> dict[str, str]:
        kinds = {block.name: block.kind for block in self.measured}
        return kinds | {signal.name: "signal" for signal in self.signals if signal.name in kinds}

    @cached_property
    def may_end_early(self) -> set[int]:
        return {p for signal in self.signals if signal.is_ragged for p in signal.columns[2:]}

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def used(self) -> list[int]:
        return [position for position, column in enumerate(self.columns) if not column.left_out]

    @property
    def read(self) -> Sequence[int]:
        return self.used if self.panel is None else self.panel

    @cached_property
    def counts(self) -> list[Measured]:
        return [block for block in self.measured if block.kind == "counts"]

    @cached_property
    def features_of(self) -> dict[str, Array]:
        """Those of each block of `measured`."""
        scalars = self.owners[: len(self.scalars)]
        return {block.name: np.searchsorted(scalars, block.columns) for block in self.measured}

    @cached_property
    def scalars(self) -> dict[int, ScalarColumn]:
        return {p: c for p in self.used if isinstance(c := self.columns[p], ScalarColumn)}

    @cached_property
    def worded(self) -> dict[int, WordColumn]:
        """With the numeric columns that have marks."""
        found = ((p, c) for p in self.used if isinstance(c := self.columns[p], WordColumn))
        return {p: c for p, c in found if c.words or c.kind != "numeric"}

    @cached_property
    def flagged(self) -> list[int]:
        """Among the scalars, those that also get a feature for being missing."""
        return [i for i, column in enumerate(self.scalars.values()) if column.flagged]

    @property
    def marks(self) -> list[int]:
        """The features that say what a numeric column held in place of a number."""
        first = len(self.scalars) + len(self.flagged)
        return list(
            (first + np.flatnonzero(np.isin(self.owners[first:], [*self.scalars]))).tolist()
        )

    @cached_property
    def is_plain(self) -> bool:
        """Whether the features are simply the columns."""
        numeric = all(column.kind == "numeric" and not column.left_out for column in self.columns)
        return numeric and not (
            self.flagged
            or self.worded
            or self.grams
            or self.plan.missing
            or self.counts
            or self.panel
            or self.adaptation
        )

    @cached_property
    def owners(self) -> Array:
        """Each feature's column."""
        scalars = np.array(list(self.scalars), dtype=np.int64)
        words = [np.full(len(column.words), position) for position, column in self.worded.items()]
        return np.concatenate([scalars, scalars[self.flagged], *words])

    @cached_property
    def roles(self) -> Array:
        """What each feature is to a kernel."""
        roles = [column.role for column in self.scalars.values()] + ["indicator"] * len(
            self.flagged
        )
        return np.array(
            roles + [role for c in self.worded.values() for role in c.roles()], dtype=str
        )

    @cached_property
    def view_files(self) -> dict[str, list[str]]:
        """The names that each view file is known by: its columns, or a kernel's samples."""
        names: dict[str, list[str]] = {}
        for column in self.columns:
            if column.source:
                names.setdefault(column.source, []).append(column.own_name)
        labelled = {
            name: [*filter(None, gram.ids)] for name, gram in self.grams.items() if gram.ids
        }
        return names | labelled

    @cached_property
    def features_by_file(self) -> dict[str, list[str]]:
        """As `view_files`, but a file may name its features by their keys too."""
        keys: dict[str | None, list[str]] = {}
        for column in self.columns:
            if column.key:
                keys.setdefault(column.source, []).append(column.key)
        return {view: [*names, *keys.get(view, ())] for view, names in self.view_files.items()}

    def clipped(self, features: Matrix) -> Matrix:
        return self.ranges.clipped(features) if self.ranges else features

    def listed(self, positions: Iterable[int]) -> str:
        """Columns, for a message to whoever asks for a prediction."""
        if self.names_samples:
            return "those that are named after the training samples"
        return listing(self.names[position] for position in positions)

    def reading(self, given: ReadOptions) -> ReadOptions:
        """With training's layer and its texts for a missing value, unless others are given."""
        planned = {"layer": self.plan.layer, "missing": self.plan.missing}
        lacking = {n: v for n, v in planned.items() if v is not None and getattr(given, n) is None}
        return given.model_copy(update=lacking) if lacking else given

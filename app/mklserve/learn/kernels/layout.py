"""Where the user's columns and precomputed kernels lie among the features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mklserve.column_names import ColumnIndex
from mklserve.learn.arrays import Array

_FEWEST_COUNTS, _MOST_FILLED = 300, 0.15


@dataclass(frozen=True)
class Layout:
    """The columns' features come first, then each precomputed kernel's."""

    names: Sequence[str]  # Every input column, even one that has no feature.
    owners: Array  # Each feature's column.
    roles: Array  # Each feature's role: "value", "indicator", "words", "letters", "3-mer", …
    gram_sizes: Mapping[str, int] = field(default_factory=dict)
    sparse: bool = False
    filled: Array | None = None  # Each feature's share of rows above 0; NaN if any is below.
    logged: Array | None = None  # Which features are counts or intensities.
    n_rows: int | None = None
    indefinite: Sequence[str] = ()  # The precomputed kernels that have negative eigenvalues.
    signals: Sequence[Sequence[int]] = ()  # The columns of each.

    @cached_property
    def index(self) -> ColumnIndex:
        return ColumnIndex(self.names)

    @cached_property
    def indicators(self) -> Array:
        return np.asarray(self.roles == "indicator")

    @cached_property
    def tabular(self) -> Array:
        """Which features are neither k-mers nor words."""
        return np.asarray(self.indicators | (self.roles == "value"))

    @cached_property
    def grams(self) -> dict[str, range]:
        """Each precomputed kernel's features: one for each sample that it was given for."""
        ends = len(self.owners) + np.cumsum(list(self.gram_sizes.values()), dtype=int)
        return {
            name: range(end - size, end)
            for (name, size), end in zip(self.gram_sizes.items(), ends.tolist(), strict=True)
        }

    def need_logs(self, features: Sequence[int]) -> bool:
        if self.logged is None or not len(features):
            return False
        at = np.array(features)
        return bool(2 * self.logged[at].sum() > np.sum(~self.indicators[at]))

    def are_terms(self, features: Sequence[int]) -> bool:
        """Whether these are many counts that are mostly zero, as of words or of reads in a cell."""
        if self.filled is None or len(features) < _FEWEST_COUNTS:
            return False
        at = np.array(features)
        return bool(self.filled[at].mean() < _MOST_FILLED and self.indicators[at].mean() < 0.1)

    def features(self, columns: Iterable[int] | None, role: str | None = None) -> tuple[int, ...]:
        """The features of these columns that have `role`; by default, their measurements."""
        wanted = self.tabular if role is None else self.roles == role
        if columns is not None:
            wanted = wanted & np.isin(self.owners, list(columns))
        return tuple(np.flatnonzero(wanted).tolist())

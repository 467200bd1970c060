"""Where the user's columns and precomputed kernels lie among the features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mklserve.learn.arrays import Array


@dataclass(frozen=True)
class Layout:
    names: Sequence[str]  # Every input column, even one that has no feature.
    owners: Sequence[tuple[int, str]]  # Each feature's column, and "value", "indicator" or "3-mer".
    grams: Mapping[str, Array] = field(default_factory=dict)  # One feature a training row.
    sparse: bool = False

    @classmethod
    def of_numbers(cls, names: Sequence[str], sparse: bool = False) -> "Layout":
        return cls(names, [(position, "value") for position in range(len(names))], sparse=sparse)

    @classmethod
    def of_grams(cls, names: Iterable[str], size: int, rows: Array) -> "Layout":
        """Square kernels of `size` side by side, of which `rows` are for training."""
        return cls([], [], {name: m * size + rows for m, name in enumerate(names)})

    @cached_property
    def indicators(self) -> Array:
        return np.array([role == "indicator" for _, role in self.owners], dtype=bool)

    def features(self, columns: Iterable[int] | None, k: int | None = None) -> tuple[int, ...]:
        """The k-mer features of these columns, or with no `k` all their other features."""
        roles = ("value", "indicator") if k is None else (f"{k}-mer",)
        wanted = None if columns is None else set(columns)
        return tuple(
            feature
            for feature, (column, role) in enumerate(self.owners)
            if role in roles and (wanted is None or column in wanted)
        )

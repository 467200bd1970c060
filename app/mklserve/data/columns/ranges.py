"""Where each number lay in training, and how far beyond that a new one may lie."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mklserve.data.columns.codes import MISSING_CODES
from mklserve.data.tables.table import Array, Matrix

_FEWEST_ROWS = 20  # The range of fewer says little.
_WIDEST_SPARSE = 2000
_LARGEST_FACTOR, _LARGEST_GROWTH = 10, 100
_YEARS = (1900, 2100)


@dataclass(frozen=True)
class Ranges:
    """Of each scalar column; NaN for one that is not checked. `high` is infinite where new rows
    are expected to go on growing, as years and counters do."""

    low: Array
    high: Array
    missing_codes: Sequence[float] = MISSING_CODES  # Far outside a range, these count as missing.
    # The greatest values, without infinities. Models up to format 4 lack them, and clip nothing.
    top: Array | None = None
    clips_only_far: bool = False  # Kernels that the user has listed are otherwise taken exactly.

    @classmethod
    def of(cls, values: Matrix, unchecked: Collection[int]) -> "Ranges | None":
        if values.shape[0] < _FEWEST_ROWS or not values.shape[1]:
            return None
        if sparse.issparse(values) and values.shape[1] > _WIDEST_SPARSE:
            return None
        values = values.toarray() if sparse.issparse(values) else values
        low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        is_checked, top = low < high, high.copy()
        is_checked[list(unchecked)] = False
        are_years = (low >= _YEARS[0]) & (high <= _YEARS[1])
        for column in np.flatnonzero(are_years | ((values[0] == low) & (values[-1] == high))):
            own = values[:, column]
            counts_up = np.all(np.diff(own) >= 0) and 2 * len(np.unique(own)) > len(own)
            if not np.any(own % 1 > 0) and (are_years[column] or counts_up):
                high[column] = np.inf
        # An age of 99 or a price of 999 may be real, but -999 is always a code.
        return cls(low, high, [code for code in MISSING_CODES if code < 0], top).only(is_checked)

    def only(self, is_checked: Array) -> "Ranges":
        low, high = np.where(is_checked, [self.low, self.high], np.nan)
        return replace(self, low=low, high=high)

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        return self.low, np.where(
            np.isinf(self.high), self.high if self.top is None else self.top, self.high
        )

    def clipped(self, features: Matrix) -> Matrix:
        """A value beyond the range counts as its edge, as it does in a decision tree."""
        if self.top is None:
            return features
        clipped, width = features.copy(), len(self.low)
        least, most = self.possible if self.clips_only_far else self.edges
        if sparse.issparse(clipped):  # Its other features get NaN, which no value is beyond.
            values, at = clipped.data, np.minimum(clipped.indices, width)
        else:
            values, at = clipped[:, :width], np.arange(width)
        least, most, low, high = (
            np.append(each, np.nan)[at] for each in (least, most, *self.edges)
        )
        np.copyto(values, low, where=values < least)
        np.copyto(values, high, where=values > most)
        return clipped

    def widened(self, reach: float) -> tuple[Array, Array]:
        """By `reach` times their width. Positive numbers are widened by their ratio too: upwards
        for their long tails, and downwards because zero is nearer than the width."""
        low, high = self.low, self.high
        width = np.where(np.isinf(high), np.maximum(np.abs(low), 1), high - low)
        ratio = np.divide(high, low, out=np.full(len(low), np.inf), where=low > 0)
        factor = np.where(low >= 0, np.minimum(ratio, _LARGEST_FACTOR) ** reach, 1)
        least = np.where(ratio <= _LARGEST_FACTOR, low / factor, low - reach * width)
        most = np.maximum(high + reach * width, high * factor)
        return least, np.where(np.isinf(high), _LARGEST_GROWTH * np.abs(self.edges[1]), most)

    @cached_property
    def usual(self) -> tuple[Array, Array]:
        """A request's median is expected within these."""
        return self.widened(0.25)

    @cached_property
    def possible(self) -> tuple[Array, Array]:
        """And a single value within these."""
        return self.widened(1)


def in_round_numbers(low: float, high: float, value: float) -> str:
    """The ends themselves are cells of training rows, which a reply must not give away. They are
    rounded outwards, but never so far as to take in `value`, which lies outside."""
    step = 10.0 ** math.floor(math.log10(min(high - low, max(low - value, value - high))))
    return f"{math.floor(low / step) * step:g} to {math.ceil(high / step) * step:g}"

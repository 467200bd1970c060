"""Whether training knew a row's value in a doubtful column."""

from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array, Matrix, dense


@dataclass(frozen=True)
class KnownValues:
    features: Array  # One number, or an indicator for each category.
    values: Array  # Those of training; or, if `is_range`, their least and their greatest.
    is_range: bool

    @classmethod
    def of(cls, rows: Matrix, features: Array, is_range: bool) -> "KnownValues":
        values = np.unique((keys := _keys(rows, features))[~np.isnan(keys)])
        return cls(features, values[[0, -1]] if is_range else values, is_range)

    def has(self, rows: Matrix) -> Array:
        keys = _keys(rows, self.features)
        if self.is_range:
            return np.asarray((keys >= self.values[0]) & (keys <= self.values[-1]))
        return np.isin(keys, self.values)

    def recur(self, rows: Matrix) -> Array:
        """For each training row, whether its value would be known without that row."""
        _, which, counts = np.unique(_keys(rows, self.features), False, True, True)
        return np.asarray(self.has(rows) & (self.is_range | (counts[which] > 1)))


def _keys(rows: Matrix, features: Array) -> Array:
    """A number for each row; NaN if it has no value."""
    values = dense(rows[:, features])
    if len(features) == 1:
        return values[:, 0]
    return np.where(values.any(axis=1), values.argmax(axis=1), np.nan)

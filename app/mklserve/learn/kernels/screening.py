"""On very many columns, such as a methylation array's, a default kernel reads only some of them.

A distance that is weighted by the labels gets those that differ most between the classes, which
would carry nearly all its weight anyway. Any other gets those that vary most. Each fit picks anew.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.compiled import compiled

SCREENED_BEYOND, KEPT = 30_000, 20_000


@dataclass(frozen=True)
class _SomeRows:
    """Rows of a wide matrix, which are copied only once columns are chosen too."""

    matrix: Array
    rows: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.matrix.shape[1]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return _SomeRows(self.matrix, self.rows[key])
        rows, columns = self.rows[key[0]], key[1]
        if isinstance(columns, slice):
            return self.matrix[rows, columns]
        return np.array([self.matrix[row].take(columns) for row in rows]).reshape(-1, len(columns))


def rows_of(matrix: Matrix, rows: Array) -> Matrix:
    is_wide = isinstance(matrix, np.ndarray) and matrix.shape[1] > SCREENED_BEYOND
    return _SomeRows(matrix, rows) if is_wide else matrix[rows]


def screen(matrix: Array, rows: Array, labels: Array, features: Array) -> tuple[Array, Array]:
    """The features that vary most on these rows, and those that follow their labels best."""
    counts, sums, squares = _moments(matrix, rows, labels.astype(np.int64), labels.max() + 1)
    level = sums.sum(axis=0) ** 2 / np.maximum(counts.sum(axis=0), 1)
    total, between = squares - level, np.sum(sums**2 / np.maximum(counts, 1), axis=0) - level
    follows = np.divide(between, total, out=np.zeros(len(total)), where=total > 1e-9 * squares)
    varied, telling = (np.argsort(-s[features], kind="stable")[:KEPT] for s in (total, follows))
    return features[np.sort(varied)], features[np.sort(telling)]


@compiled
def _moments(
    matrix: Array, rows: Array, labels: Array, n_classes: int
) -> tuple[Array, Array, Array]:
    """Of the square roots, so that a few large counts do not decide."""
    width = matrix.shape[1]
    counts, sums, squares = (
        np.zeros((n_classes, width)),
        np.zeros((n_classes, width)),
        np.zeros(width),
    )
    for i in range(len(rows)):
        row, count, total = matrix[rows[i]], counts[labels[i]], sums[labels[i]]
        for j in range(width):
            is_known = row[j] == row[j]
            value = row[j] if is_known else 0.0
            count[j] += is_known
            total[j] += np.copysign(np.sqrt(abs(value)), value)
            squares[j] += abs(value)
    return counts, sums, squares

"""All the Gram matrices of a training set, in the space of one matrix per family.

A tabulated family stores its distances once, so neither time nor memory grows with the number of
its kernels. Any other kernel stores its own values. Every kernel is held as float32 *minus its
offset*, a typical value: a very wide Gaussian is almost constant, and float32 would round away the
little that varies.

Rows are training rows. Columns are the same rows followed by any held-out rows, whose scores
then come with the solver's own.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import NONE_ABSENT, Absences, Array, Matrix, among
from mklserve.learn.compiled import compiled, helper
from mklserve.learn.gram.decay import NO_DECAY, Decay, fill_decayed
from mklserve.learn.gram.families import Family
from mklserve.learn.gram.lookup import (
    add_looked_up,
    fill_table,
    knots_around,
    knots_up_to,
    locate,
    store_positions,
)
from mklserve.learn.parallel import map_threads, spans, task_count

_BLOCK_ENTRIES = 300_000
_LARGEST_VALUE = 1e25  # Leaves float32 room for the weights and the sums.
_NO_BASE = np.empty((0, 0), dtype=np.float32)


class Combination(NamedTuple):
    """A weighted sum of a bank's kernels, less its offset, as compiled code reads it."""

    matrices: Array
    tabulated: Array
    used: Array
    tables: Array  # Per family; an untabulated one has its weight in the first cell.
    base: Array  # A matrix that the families' terms are added to; empty if there is none.


class KernelBank:
    def __init__(
        self,
        families: Sequence[Family],
        held_out: Matrix | None = None,
        held_out_absent: Absences = NONE_ABSENT,
    ) -> None:
        self.families, self._held_out_absent = families, held_out_absent
        self.n_rows: int = families[0].reference.shape[0]
        self.width = self.n_rows + (0 if held_out is None else held_out.shape[0])
        self.n_kernels = sum(len(family.kernels) for family in families)
        self.matrices = np.empty((len(families), self.n_rows, self.width), dtype=np.float32)
        self.tabulated = np.array([family.tabulated for family in families])
        self.offsets = np.zeros(self.n_kernels)
        self.spreads = np.zeros(self.n_kernels)  # The usual size of a value less its offset.
        self.diagonals = np.ones((self.n_kernels, self.n_rows))
        self.column_means: dict[int, Array] = {}  # Of the centred kernels, before centring.
        self._family_of = np.empty(self.n_kernels, dtype=np.int64)
        self._positions = [np.array(family.positions) for family in families]
        for number, family in enumerate(families):
            self._family_of[family.positions] = number
        self._remembered_weights: Array | None = None
        self._remembered = _NO_BASE
        stored = [
            (self._store_distances if family.tabulated else self._store_values)(
                family, matrix, held_out
            )
            for family, matrix in zip(families, self.matrices, strict=True)
        ]
        self.knots, self.tables = zip(*stored, strict=True)  # A table is kernels x those knots.
        self.table_length = max(int(knots[-1]) for knots in self.knots) + 1

    def _blocks(self, length: int) -> list[slice]:
        return spans(length, max(32, _BLOCK_ENTRIES // self.n_rows))

    def _held(self, held_out: Matrix, block: slice) -> tuple[Matrix, Absences]:
        return held_out[block], among(self._held_out_absent, block)

    def _store_distances(
        self, family: Family, matrix: Array, held_out: Matrix | None
    ) -> tuple[Array, Array]:
        grid, n_rows = family.grid, self.n_rows

        def positions_of(distances: Array) -> tuple[Array, float]:
            positions = np.empty(distances.shape, dtype=np.float32)
            return positions, store_positions(distances, grid.unit, grid.last, positions)

        def store_training(block: slice) -> float:
            matrix[block, :n_rows], largest = positions_of(family.own_distances(block))
            return largest

        def store_held_out(block: slice) -> float:
            positions, largest = positions_of(family.measure(*self._held(held_out, block)))
            matrix[:, n_rows:][:, block] = positions.T
            return largest

        largest = map_threads(store_training, self._blocks(n_rows))
        largest += map_threads(store_held_out, self._blocks(self.width - n_rows))
        having = np.arange(n_rows) if family.lacking is None else np.flatnonzero(~family.lacking)
        matrix[having, having] = 1
        if family.lacking is not None:
            self.diagonals[family.positions] = ~family.lacking

        knots = knots_up_to(max(largest))
        if matrix.size <= _BLOCK_ENTRIES:  # A whole table would cost more than so small a matrix.
            knots = np.flatnonzero(knots_around(matrix, len(knots)))
        distances, typical = grid.distances(knots), np.array(family.typical_distance)
        offsets = np.array([kernel.profile(typical) for kernel in family.kernels])
        self.offsets[family.positions], self.spreads[family.positions] = offsets, 1 - offsets
        tables: Array = np.array([kernel.profile(distances) for kernel in family.kernels])
        tables -= offsets[:, None]
        return knots, tables

    def _store_values(
        self, family: Family, matrix: Array, held_out: Matrix | None
    ) -> tuple[Array, Array]:
        (position,), (kernel,), n_rows = family.positions, family.kernels, self.n_rows

        def raw_values(rows: Matrix, absent: Absences) -> Array:
            values = family.values(rows, absent)
            if not np.abs(values).max() < _LARGEST_VALUE:
                raise InvalidInputError(
                    f"Kernel '{kernel.name}' has values above {_LARGEST_VALUE:g}. "
                    "Scale its columns, or lower its gamma or degree."
                )
            return values

        def row_means(block: slice) -> Array:
            return np.asarray(
                raw_values(family.reference[block], family.own_absences(block)).mean(1)
            )

        offset = 0.0
        if kernel.center:
            means = np.concatenate(map_threads(row_means, self._blocks(n_rows)))
            self.column_means[position] = means
        else:
            offset = float(row_means(slice(0, n_rows, 1 + n_rows // 64)).mean())

        def shifted_values(rows: Matrix, absent: Absences) -> Array:
            values = raw_values(rows, absent)
            return centered(values, means) if kernel.center else values - offset

        def store_training(block: slice) -> float:
            values = shifted_values(family.reference[block], family.own_absences(block))
            matrix[block, :n_rows] = values
            self.diagonals[position, block] = np.diagonal(values, block.start) + offset
            return float(np.vdot(values, values))

        squares = sum(map_threads(store_training, self._blocks(n_rows)))
        for block in self._blocks(self.width - n_rows):
            matrix[:, n_rows:][:, block] = shifted_values(*self._held(held_out, block)).T
        self.offsets[position], self.spreads[position] = offset, np.sqrt(squares) / n_rows
        return np.zeros(1, dtype=np.int64), np.ones((1, 1))

    def forget_rows(self) -> None:
        """Free the copies of the features, which only an expansion would need."""
        self.families = [replace(family, reference=None) for family in self.families]

    def remember(self, weights: Array) -> None:
        """Keep this sum of kernels as a matrix, so that one which differs from it in few families
        costs only those."""
        if self._remembered_weights is not weights:
            gram = np.empty((self.n_rows, self.width), dtype=np.float32)
            rows = np.arange(self.n_rows)
            fill_rows(self.combine(weights), rows, gram, np.zeros(self.n_rows, dtype=bool))
            self._remembered_weights, self._remembered = weights, gram

    def combine(self, weights: Array) -> Combination:
        base = _NO_BASE
        if self._remembered_weights is not None:
            change = weights - self._remembered_weights
            if len(self._families_using(change)) < len(self._families_using(weights)):
                weights, base = change, self._remembered
        tables = np.empty((len(self.families), self.table_length, 2), dtype=np.float32)
        used = self._families_using(weights)
        for family in used.tolist():
            values = weights[self._positions[family]] @ self.tables[family]
            fill_table(values, self.knots[family], tables[family])
        return Combination(self.matrices, self.tabulated, used, tables, base)

    def _families_using(self, weights: Array) -> Array:
        return np.bincount(self._family_of[weights != 0]).nonzero()[0]

    def gram(self, weights: Array, size: int) -> Array:
        """The float64 Gram matrix of a weighted sum, on the first `size` rows."""
        gram = np.empty((size, size), dtype=np.float32)
        fill_rows(self.combine(weights), np.arange(size), gram, np.zeros(size, dtype=bool))
        return np.asarray(gram.astype(np.float64) + weights @ self.offsets)

    def multiply(self, position: int, vectors: Array) -> Array:
        """`vectors` (count x size) times one kernel's Gram matrix on the first `size` rows."""
        number, offset = self._family_of[position], self.offsets[position]
        family, matrix, decay = self.families[number], self.matrices[number], NO_DECAY
        if family.tabulated:
            decay = Decay.of(family.kernels[family.positions.index(position)], family.grid, offset)
        rounded = np.ascontiguousarray(vectors, dtype=np.float32)
        tasks = task_count(vectors.shape[1] ** 2 // 16)
        parts = map_threads(
            lambda task: _multiply(matrix, decay, task, tasks, rounded), range(tasks)
        )
        return np.asarray(
            sum(own + mirrored for own, mirrored in parts)
            + offset * vectors.sum(axis=1, keepdims=True)
        )

    def scores(self, weights: Array, coefficients: Array) -> Array:
        """The scores of every column under a weighted sum of kernels."""
        return self._scores_from(0, weights, coefficients)

    def held_out_scores(self, weights: Array, coefficients: Array) -> Array:
        return self._scores_from(self.n_rows, weights, coefficients)

    def _scores_from(self, first: int, weights: Array, coefficients: Array) -> Array:
        support = np.flatnonzero(coefficients.any(axis=1))
        scores = _scores(self.combine(weights), support, coefficients, first).T
        return np.asarray(scores + weights @ self.offsets * coefficients.sum(axis=0))

    def quadratic_forms(self, coefficients: Array, wanted: Array) -> Array:
        """trace(Aᵀ K A) of each kernel in a `wanted` family, from one pass over support pairs."""
        support = np.flatnonzero(coefficients.any(axis=1)).astype(np.uint32)
        by_class = np.ascontiguousarray(coefficients[support].T)
        used = self._families_using(wanted)
        tasks = task_count(len(support) ** 2 * len(used) // 8)

        def tally(task: int) -> Array:
            masses = np.zeros((len(used), self.table_length))
            _tally_pairs(
                self.matrices, self.tabulated, used, support, by_class, task, tasks, masses
            )
            return masses

        forms, is_used = np.zeros(self.n_kernels), np.bincount(used, minlength=len(self.families))
        constant = np.sum(by_class.sum(axis=1) ** 2)
        first, *others = map_threads(tally, range(tasks))
        for family, mass in zip(used.tolist(), sum(others, first), strict=True):
            forms[self._positions[family]] = self.tables[family] @ mass[self.knots[family]]
        return np.asarray(np.maximum(forms + constant * self.offsets * is_used[self._family_of], 0))


def centered(values: Array, column_means: Array) -> Array:
    """Kernel values against all training rows, centred in feature space."""
    deviations = values - column_means
    return np.asarray(deviations - deviations.mean(axis=1, keepdims=True))


@helper
def fill_row(combination: Combination, i: int, first: int | np.int64, out: Array) -> None:
    """From the column `first` on. A literal there would be compiled apart, so give np.int64(0)."""
    if len(combination.base):
        base = combination.base[i][first:]
        for j in range(len(out)):
            out[j] = base[j]
    else:
        out[:] = 0
    for family in combination.used:
        stored, table = combination.matrices[family, i][first:], combination.tables[family]
        if combination.tabulated[family]:
            add_looked_up(stored, table, out)
        else:
            weight = table[0, 0]
            for j in range(len(out)):
                out[j] += weight * stored[j]


@compiled
def fill_rows(combination: Combination, rows: Array, gram: Array, filled: Array) -> None:
    for i in rows:
        if not filled[i]:
            fill_row(combination, i, np.int64(0), gram[i])
            filled[i] = True


@helper
def add_outer(row: Array, coefficients: Array, scores: Array) -> None:
    """scores[c] += coefficients[c] * row, for the few classes whose coefficient is not zero."""
    for c in range(len(coefficients)):
        coefficient, class_scores = coefficients[c], scores[c]
        if coefficient != 0:
            for j in range(len(row)):
                class_scores[j] += coefficient * row[j]


@compiled
def _scores(combination: Combination, support: Array, coefficients: Array, first: int) -> Array:
    row = np.empty(combination.matrices.shape[2] - first, dtype=np.float32)
    scores = np.zeros((coefficients.shape[1], len(row)))
    for i in support:
        fill_row(combination, i, first, row)
        add_outer(row, coefficients[i], scores)
    return scores


@compiled
def _multiply(
    matrix: Array, decay: Decay, first: int, stride: int, vectors: Array
) -> tuple[Array, Array]:
    """Two terms of a product with a symmetric matrix. Each entry below the diagonal serves twice,
    and four rows go at once, so that a vector's cells are loaded a quarter as often."""
    size = vectors.shape[1]
    rows = np.empty((4, size), dtype=np.float32)
    product, mirrored = np.zeros(vectors.shape), np.zeros(vectors.shape, dtype=np.float32)
    own, totals = np.zeros(4, dtype=np.float32), np.empty(4, dtype=np.float32)
    for top in range(4 * first, size, 4 * stride):
        end = min(top + 4, size)
        rows[:, top:end] = 0
        rows[end - top :, :end] = 0
        for i in range(top, end):
            if decay.rate:
                fill_decayed(matrix[i], decay, rows[i - top, : i + 1])
            else:
                for j in range(i + 1):
                    rows[i - top, j] = matrix[i, j]
            rows[i - top, i] /= 2
        for v in range(len(vectors)):
            for i in range(top, end):
                own[i - top] = vectors[v, i]
            _both_ways(rows, vectors[v, :end], own, totals, mirrored[v])
            for i in range(top, end):
                product[v, i] = totals[i - top]
    return product, mirrored


@helper
def _both_ways(rows: Array, vector: Array, own: Array, totals: Array, mirrored: Array) -> None:
    """totals = rows @ vector, and mirrored += own @ rows, for four rows."""
    a, b, c, d = rows[0], rows[1], rows[2], rows[3]
    own_a, own_b, own_c, own_d = own[0], own[1], own[2], own[3]
    total_a = total_b = total_c = total_d = np.float32(0)
    for j in range(len(vector)):
        total_a += a[j] * vector[j]
        total_b += b[j] * vector[j]
        total_c += c[j] * vector[j]
        total_d += d[j] * vector[j]
        mirrored[j] += a[j] * own_a + b[j] * own_b + c[j] * own_c + d[j] * own_d
    totals[0], totals[1], totals[2], totals[3] = total_a, total_b, total_c, total_d


@compiled
def _tally_pairs(
    matrices: Array,
    tabulated: Array,
    used: Array,
    support: Array,
    by_class: Array,
    first: int,
    stride: int,
    masses: Array,
) -> None:
    """Spread each pair's A_i · A_j over the two knots around its distance."""
    products = np.empty(len(support))
    for a in range(first, len(support), stride):
        pair = products[: a + 1]
        pair[:] = 0
        for coefficients in by_class:
            twice = 2 * coefficients[a]
            if twice != 0:
                for b in range(a + 1):
                    pair[b] += twice * coefficients[b]
        pair[a] /= 2
        for slot in range(len(used)):
            stored, mass = matrices[used[slot], support[a]], masses[slot]
            if tabulated[used[slot]]:
                bits = stored.view(np.uint32)
                for b in range(a + 1):
                    knot, fraction = locate(bits[support[b]])
                    upper = pair[b] * fraction
                    mass[knot] += pair[b] - upper
                    mass[knot + np.uint64(1)] += upper
            else:
                total = 0.0
                for b in range(a + 1):
                    total += pair[b] * stored[support[b]]
                mass[0] += total

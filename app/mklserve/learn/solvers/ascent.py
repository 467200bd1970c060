"""The multi-class SVM on one fixed, combined kernel, by block coordinate ascent.

    maximise Σ_i A[i, y_i] - trace(Aᵀ K A) / 2
    over rows A_i = bound_i (e_y - s_i), s_i in the simplex

It stops when the duality gap is at most `target` times the objective. Three things make it fast:

- Rows of K are combined only when a row first moves, so most are never computed.
- Sweeps are repeated on a small copy of the rows that are still moving (shrinking).
- Wide kernels make K almost v vᵀ for a near-constant v: a bias that all rows pull on at once, which
  stalls coordinate ascent. Sweeps see that part damped, with a proximal step on the bias after each
  (a method of multipliers); the last sweeps and the stopping rule use K itself.
"""

import math
from itertools import count
from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled, helper
from mklserve.learn.gram.bank import Combination, KernelBank, add_outer, fill_row, fill_rows
from mklserve.learn.parallel import map_threads, split_work
from mklserve.learn.solvers.row_step import inspect_row, optimise_row

_ANCHOR_ROWS = 32
_LARGEST_SHRUNK = 4096
_SWEEPS_PER_SHRINK = 200
_SUM, _ALONG_V, _BIAS = range(3)


class _Rows(NamedTuple):
    """The solver's state, for all rows or for the shrunken copy."""

    gram: Array  # K less its offset.
    filled: Array
    diagonal: Array
    v: Array
    labels: Array
    bounds: Array
    coefficients: Array
    scores: Array  # classes x columns, from `gram`.
    totals: Array  # Per class: Σ A_i, Σ v_i A_i, and the proximal centre of the latter.
    offset: float


class ExactProblem:
    """Holds the dual coefficients between solves, so that each starts from the last."""

    def __init__(
        self, bank: KernelBank, labels: Array, n_classes: int, bounds: Array, seed: int
    ) -> None:
        self.bank, self.labels, self.bounds = bank, labels, bounds
        self.coefficients = np.zeros((len(labels), n_classes))
        self.scores = np.zeros((bank.width, n_classes))
        self._gram = np.empty((bank.n_rows, bank.width), dtype=np.float32)
        self._anchors = np.random.default_rng(seed).permutation(bank.n_rows)[:_ANCHOR_ROWS]
        self._seeds = count(seed)

    def restart(self, coefficients: Array, bounds: Array) -> None:
        """What is solved next then owes nothing to what was solved before."""
        self.coefficients, self.bounds = coefficients, bounds
        self._seeds = count()

    @property
    def model_coefficients(self) -> Array:
        """The model's coefficients over the bank's rows."""
        return self.coefficients

    def quadratic_forms(self, wanted: Array) -> Array:
        return self.bank.quadratic_forms(self.coefficients, wanted)

    def solve(self, weights: Array, target: float, most_updates: int) -> int:
        """Improve the coefficients for Σ_m weights_m K_m; returns the number of row updates."""
        combination = self.bank.combine(weights)
        rows = self._start(combination, weights)
        seed = next(self._seeds) % 2**31
        updates = _ascend(rows, combination, _damping(rows), target, most_updates, seed)
        self.scores = rows.scores.T + rows.offset * rows.totals[_SUM]
        return updates

    def _start(self, combination: Combination, weights: Array) -> _Rows:
        bank, gram, coefficients = self.bank, self._gram, self.coefficients
        filled = np.zeros(bank.n_rows, dtype=bool)
        support = np.flatnonzero(coefficients.any(axis=1))
        scores = np.zeros((coefficients.shape[1], bank.width))
        for part in map_threads(
            lambda some: _fill_and_score(combination, support[some], gram, filled, coefficients),
            split_work(len(support), bank.width // 4),
        ):
            scores += part

        offset, diagonal = float(weights @ bank.offsets), weights @ bank.diagonals
        fill_rows(combination, self._anchors, gram, filled)
        v = _along_mean(gram[self._anchors], self._anchors, offset, diagonal)
        totals = np.array([coefficients.sum(axis=0), v @ coefficients, v @ coefficients])
        return _Rows(
            gram,
            filled,
            diagonal,
            v,
            self.labels.astype(np.int64, copy=False),
            self.bounds,
            coefficients,
            scores,
            totals,
            offset,
        )


def _along_mean(anchor_rows: Array, anchors: Array, offset: float, diagonal: Array) -> Array:
    """v is each row's component along the mean of a few rows, so K - v vᵀ is a kernel too."""
    with_mean = offset + anchor_rows[:, : len(diagonal)].sum(axis=0, dtype=float) / len(anchors)
    mean_squared = with_mean[anchors].sum() / len(anchors)
    is_shared = mean_squared > diagonal.sum() / len(diagonal) / 4
    return np.asarray(with_mean / math.sqrt(mean_squared) if is_shared else 0 * diagonal)


def _damping(rows: _Rows) -> float:
    """The share of v vᵀ to hide, so that what remains is no larger than the rest of K."""
    constant = float(rows.v @ rows.v) / len(rows.v)
    # Where steps end at their bounds anyway, a larger remainder does no harm.
    harmless = max(0.3 * (rows.diagonal.sum() / len(rows.v) - constant), 0.1 / rows.bounds.max())
    return float(1 - harmless / constant) if constant > 2 * harmless else 0.0


@compiled
def _fill_and_score(
    combination: Combination, support: Array, gram: Array, filled: Array, coefficients: Array
) -> Array:
    scores = np.zeros((coefficients.shape[1], gram.shape[1]))
    for i in support:
        fill_row(combination, i, np.int64(0), gram[i])
        filled[i] = True
        add_outer(gram[i], coefficients[i], scores)
    return scores


@helper
def _gradient(
    scores: Array, totals: Array, offset: float, hidden: float, i: int, label: int, out: Array
) -> None:
    for c in range(len(out)):
        drift = totals[_ALONG_V, c] - totals[_BIAS, c]
        out[c] = scores[c, i] + offset * totals[_SUM, c] - hidden * drift
    out[label] -= 1


@helper
def _survey(rows: _Rows, damping: float, moving: Array) -> tuple[float, float, float]:
    """The gap, the objective and the mean violation. Marks the rows that may still move."""
    _, _, _, v, labels, bounds, coefficients, scores, totals, offset = rows
    gradient = np.empty(coefficients.shape[1])
    gap = dual = violations = 0.0
    violators = 0
    for i in range(len(labels)):
        _gradient(scores, totals, offset, damping * v[i], i, labels[i], gradient)
        violation, row_gap, held = inspect_row(gradient, coefficients[i], labels[i], bounds[i])
        moving[i] = violation > 0 or held > 1
        gap += row_gap
        violations += violation
        violators += violation > 0
        dual += coefficients[i, labels[i]] / 2
        for c in range(len(gradient)):
            dual -= coefficients[i, c] * gradient[c] / 2
    return gap, abs(dual + gap), violations / max(violators, 1)


@helper
def _sweep(rows: _Rows, combination: Combination, damping: float, least_violation: float) -> int:
    """Optimise, in random order, each row that violates optimality enough to be worth it."""
    gram, filled, diagonal, v, labels, bounds, coefficients, scores, totals, offset = rows
    gradient, change = np.empty(coefficients.shape[1]), np.empty(coefficients.shape[1])
    order, updates = np.empty(len(labels), dtype=np.int64), 0
    for i in range(len(order)):  # A shuffle, which compiles far sooner than numpy's.
        other = int(np.random.random() * (i + 1))
        order[i] = order[other]
        order[other] = i
    for place in range(len(order)):
        i = order[place]
        _gradient(scores, totals, offset, damping * v[i], i, labels[i], gradient)
        if inspect_row(gradient, coefficients[i], labels[i], bounds[i])[0] <= least_violation:
            continue
        curvature = diagonal[i] - damping * v[i] ** 2
        optimise_row(gradient, coefficients[i], labels[i], bounds[i], curvature, change)
        if not filled[i]:
            fill_row(combination, i, np.int64(0), gram[i])
            filled[i] = True
        add_outer(gram[i], change, scores)
        for c in range(len(change)):
            totals[_SUM, c] += change[c]
            totals[_ALONG_V, c] += v[i] * change[c]
        updates += 1
    for c in range(len(change)):
        totals[_BIAS, c] += (1 - damping) * (totals[_ALONG_V, c] - totals[_BIAS, c])
    return updates


@helper
def _shrunken_copy(rows: _Rows, kept: Array) -> _Rows:
    size, n_classes = len(kept), rows.coefficients.shape[1]
    gram = np.empty((size, size), dtype=np.float32)
    coefficients, scores = np.empty((size, n_classes)), np.empty((n_classes, size))
    filled, labels = np.empty(size, dtype=np.bool_), np.empty(size, dtype=np.int64)
    diagonal, v, bounds = np.empty(size), np.empty(size), np.empty(size)
    for a, i in enumerate(kept):
        filled[a], labels[a], bounds[a] = True, rows.labels[i], rows.bounds[i]
        diagonal[a], v[a], source = rows.diagonal[i], rows.v[i], rows.gram[i]
        for b in range(size):
            gram[a, b] = source[np.uint64(kept[b])]
        for c in range(n_classes):
            coefficients[a, c], scores[c, a] = rows.coefficients[i, c], rows.scores[c, i]
    return _Rows(
        gram, filled, diagonal, v, labels, bounds, coefficients, scores, rows.totals, rows.offset
    )


@helper
def _ascend_shrunken(
    rows: _Rows, combination: Combination, kept: Array, damping: float, goal: float, most: int
) -> int:
    fill_rows(combination, kept, rows.gram, rows.filled)
    copy, moving = _shrunken_copy(rows, kept), np.empty(len(kept), dtype=np.bool_)
    updates = 0
    for _ in range(_SWEEPS_PER_SHRINK):
        gap, _, violation = _survey(copy, damping, moving)
        if gap <= goal or updates >= most:
            break
        updates += _sweep(copy, combination, damping, 0.5 * violation)
    change = np.empty(rows.coefficients.shape[1])
    for a, i in enumerate(kept):
        for c in range(len(change)):
            change[c] = copy.coefficients[a, c] - rows.coefficients[i, c]
            rows.coefficients[i, c] = copy.coefficients[a, c]
        add_outer(rows.gram[i], change, rows.scores)
    return updates


@compiled
def _ascend(
    rows: _Rows, combination: Combination, damping: float, target: float, most: int, seed: int
) -> int:
    np.random.seed(seed)
    bias, kept = np.empty(rows.totals.shape[1]), np.empty(len(rows.labels), dtype=np.int64)
    moving = np.empty(len(rows.labels), dtype=np.bool_)
    updates, damped_target = 0, target
    while updates < most:
        gap, objective, violation = _survey(rows, damping, moving)
        if gap <= damped_target * objective:
            if damping == 0 or updates == 0:
                break
            for c in range(len(bias)):
                bias[c] = rows.totals[_BIAS, c]
            for _ in range(2):
                updates += _sweep(rows, combination, 0.0, violation)
            gap, objective, _ = _survey(rows, 0.0, moving)
            if gap <= target * objective:
                break
            for c in range(len(bias)):
                rows.totals[_BIAS, c] = bias[c]
            damped_target *= 0.7
            updates += 1
            continue
        n_kept = 0
        for i in range(len(moving)):
            kept[n_kept] = i
            n_kept += moving[i]
        if n_kept <= min(len(moving) // 2, _LARGEST_SHRUNK) and updates:
            goal = max(0.2 * gap, 0.5 * damped_target * objective)
            updates += _ascend_shrunken(
                rows, combination, kept[:n_kept], damping, goal, most - updates
            )
        updates += max(1, _sweep(rows, combination, damping, 0.5 * violation))
    return updates

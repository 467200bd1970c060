"""The `mirror` solver: the paper's Algorithm 2, stochastic mirror and sub-gradient descent.

It minimises the objective of objective.py. From θ = 0, step t takes one row; if its margin is below
1, φ_m(x) is added to the true class's part of every θ_m and taken from the best wrong class's. The
link function, with α t for α and t times the thresholds, then gives μ. After whole epochs the
update counts over t are feasible dual coefficients, so it stops on the duality gap like `dual`.

Two things differ from the printed algorithm, which omits the 1/t and keeps the sign of a negative
ν_m. The first would not converge, and the second would give a kernel a negative weight.
"""

from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.compiled import compiled, helper
from mklserve.learn.gram.lookup import locate
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.dual import Observer, Solution, assess
from mklserve.learn.solvers.objective import Objective, link

_LANES = 8


class _Kernels(NamedTuple):
    """A bank, laid out so that one family's kernels lie side by side in memory."""

    matrices: Array
    tabulated: Array
    starts: Array  # Where each family begins in the kernel axis.
    tables: Array  # knots x kernels, scaled, less the offsets.
    offsets: Array
    diagonals: Array  # rows x kernels
    thresholds: Array


class _Theta(NamedTuple):
    counts: Array  # rows x classes
    class_totals: Array
    scores: Array  # classes x rows x kernels: ⟨θ_m, φ_m(x)⟩, less the offsets' part.
    squared_norms: Array


def solve_mirror(
    problem: ExactProblem,
    objective: Objective,
    tol: float,
    max_epochs: int,
    seed: int,
    observe: Observer | None = None,
    check_every: int = 10,
) -> Solution:
    n_rows, n_classes = problem.coefficients.shape
    kernels = _lay_out(problem, objective)
    theta = _Theta(
        np.zeros((n_rows, n_classes)),
        np.zeros(n_classes),
        np.zeros((n_classes, n_rows, len(kernels.offsets)), dtype=np.float32),
        np.zeros(len(kernels.offsets)),
    )
    rng, row_weights = np.random.default_rng(seed), problem.bounds * n_rows
    for epoch in range(1, max_epochs + 1):
        order, steps = rng.permutation(n_rows), (epoch - 1) * n_rows
        _epoch(
            kernels, theta, problem.labels, row_weights, order, steps, objective.alpha, objective.q
        )
        if epoch % check_every and epoch < max_epochs:
            continue
        solution = _settle(problem, objective, theta.counts / (epoch * n_rows), epoch)
        if observe:
            observe(solution)
        if solution.certificate.gap <= tol:
            break
    return solution


def _settle(
    problem: ExactProblem, objective: Objective, coefficients: Array, epoch: int
) -> Solution:
    """The model after an epoch, recomputed from the counts rather than from running sums."""
    rows = np.arange(len(coefficients))
    own = coefficients[rows, problem.labels]
    coefficients[rows, problem.labels] = np.minimum(own, problem.bounds)  # Rounding may pass it.
    problem.coefficients = coefficients
    mu = objective.link(objective.theta_norms(problem.quadratic_forms(objective.scales)))
    problem.scores = problem.bank.scores(mu * objective.scales, coefficients)
    return assess(problem, objective, mu, epoch)


def _lay_out(problem: ExactProblem, objective: Objective) -> _Kernels:
    bank, sizes = problem.bank, [len(family.positions) for family in problem.bank.families]
    # Padding a large family with zero kernels lets its loop run on whole vector registers.
    starts = np.cumsum([0, *(size + (-size % _LANES) * (size > _LANES / 2) for size in sizes)])
    order, scales = np.zeros(starts[-1], dtype=int), np.zeros(starts[-1])
    tables = np.zeros((bank.table_length, starts[-1]))
    for start, family, knots, table in zip(
        starts, bank.families, bank.knots, bank.tables, strict=False
    ):
        place = slice(start, start + len(table))
        order[place], scales[place] = family.positions, objective.scales[family.positions]
        tables[knots, place] = table.T * scales[place]
    tables[np.abs(tables) < 1e-15] = 0  # Their products would be denormal, and very slow.
    return _Kernels(
        bank.matrices,
        bank.tabulated,
        starts,
        tables.astype(np.float32),
        bank.offsets[order] * scales,
        np.ascontiguousarray(bank.diagonals[order].T * scales),
        objective.thresholds[order],
    )


@compiled
def _epoch(
    kernels: _Kernels,
    theta: _Theta,
    labels: Array,
    row_weights: Array,
    order: Array,
    steps: int,
    alpha: float,
    q: float,
) -> None:
    counts, class_totals, scores, squared_norms = theta
    offsets, norms, mu = kernels.offsets, np.sqrt(squared_norms), np.zeros(len(squared_norms))
    for i in order:
        link(norms, kernels.thresholds, float(max(steps, 1)), alpha, q, mu)
        steps += 1
        label, rival, own_score, rival_score = labels[i], -1, 0.0, -np.inf
        for turn in range(len(class_totals)):
            c = (turn + steps) % len(class_totals)  # Ties must not always blame the same class.
            score = 0.0
            for m in range(len(mu)):
                score += mu[m] * (scores[c, i, m] + offsets[m] * class_totals[c])
            if c == label:
                own_score = score
            elif score > rival_score:
                rival, rival_score = c, score
        if own_score - rival_score >= 1:
            continue
        weight = row_weights[i]
        for m in range(len(mu)):
            lead = scores[label, i, m] - scores[rival, i, m]
            lead += offsets[m] * (class_totals[label] - class_totals[rival])
            growth = 2 * weight * (lead + weight * kernels.diagonals[i, m])
            squared_norms[m] = max(squared_norms[m] + growth, 0.0)
            norms[m] = np.sqrt(squared_norms[m])
        counts[i, label] += weight
        counts[i, rival] -= weight
        class_totals[label] += weight
        class_totals[rival] -= weight
        _transfer(kernels, i, np.float32(weight), scores[label], scores[rival])


@helper
def _transfer(kernels: _Kernels, i: int, weight: np.float32, gains: Array, losses: Array) -> None:
    """Add row i of every kernel to one class's scores, and take it from another's."""
    tables = kernels.tables
    for family in range(len(kernels.tabulated)):
        first, stop = np.uint64(kernels.starts[family]), np.uint64(kernels.starts[family + 1])
        stored = kernels.matrices[family, i]
        if not kernels.tabulated[family]:
            for j in range(len(gains)):
                value = weight * tables[0, first] * stored[j]
                gains[j, first] += value
                losses[j, first] -= value
            continue
        bits = stored.view(np.uint32)
        for j in range(len(gains)):
            knot, fraction = locate(bits[j])
            upper = weight * fraction
            lower = weight - upper
            for m in range(first, stop):
                value = lower * tables[knot, m] + upper * tables[knot + np.uint64(1), m]
                gains[j, m] += value
                losses[j, m] -= value

"""The `dual` solver: minimises the objective of objective.py by alternating two steps.

1. With μ fixed, solve the multi-class SVM on Σ_m μ_m K_m, from the last solution.
2. Move μ to where its quadratic regulariser touches the true one.

It stops when the relative duality gap is at most `tol` and every kernel that falls short of its
threshold has a weight of exactly 0. Source of the alternation: Kloft, Brefeld, Sonnenburg and
Zien, "lp-Norm Multiple Kernel Learning", JMLR 2011.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.solvers.objective import Certificate, Objective, hinge_loss

_MOST_ROUNDS = 1000
_MOST_PRUNINGS = 8  # A kernel right at its threshold could leave and return for ever.
_NEGLIGIBLE_SHARE = 1e-3


class FixedKernelProblem(Protocol):
    labels: Array
    bounds: Array
    coefficients: Array
    scores: Array

    def solve(self, weights: Array, target: float, most_updates: int) -> int: ...
    def quadratic_forms(self, wanted: Array) -> Array: ...


@dataclass(frozen=True)
class Solution:
    """With the problem's coefficients, a model."""

    mu: Array
    theta_norms: Array
    certificate: Certificate
    epochs: float
    empty_objective: float  # That of w = 0.


Observer = Callable[[Solution], None]


def assess(problem: FixedKernelProblem, objective: Objective, mu: Array, epochs: float) -> Solution:
    """Certify the problem's coefficients, whose scores must be those of `mu`."""
    labels = problem.labels
    theta_norms = objective.theta_norms(problem.quadratic_forms(objective.scales))
    loss = hinge_loss(problem.scores[: len(labels)], labels, problem.bounds)
    reward = float(problem.coefficients[np.arange(len(labels)), labels].sum())
    certificate = objective.certify(loss, reward, mu, theta_norms)
    return Solution(mu, theta_norms, certificate, epochs, float(problem.bounds.sum()))


def solve_dual(
    problem: FixedKernelProblem,
    objective: Objective,
    mu: Array,
    tol: float,
    max_epochs: float,
    observe: Observer | None = None,
    first_target: float = 0.3,
) -> Solution:
    """An epoch is as many row updates as there are rows."""
    n_rows = len(problem.labels)
    updates, prunings, leap, last_gap = 0, 0, 2, np.inf
    target = max(tol / 2, first_target)
    for _ in range(_MOST_ROUNDS):
        updates += problem.solve(mu * objective.scales, target, int(max_epochs * n_rows) - updates)
        solution = assess(problem, objective, mu, updates / n_rows)
        if observe:
            observe(solution)
        gap, theta_norms = solution.certificate.gap, solution.theta_norms
        if updates >= max_epochs * n_rows:
            break
        if gap <= tol:
            lingering = (mu > 0) & _dropped(objective, mu, theta_norms, tol)
            if not lingering.any() or prunings == _MOST_PRUNINGS:
                break
            mu, prunings = np.where(lingering, 0, mu), prunings + 1
            continue
        # One reweighing always descends, but slowly. Repeat it for as long as that pays.
        leap, last_gap = (leap + 1 if gap < last_gap else max(1, leap // 2)), gap
        mu = _next_mu(objective, mu, theta_norms, min(leap, _longest_leap(objective)))
        target = max(tol / 2, min(target, gap / 4))
    return solution


def _longest_leap(objective: Objective) -> int:
    """A reweighing goes about p - 1 of the way to where θ points; the whole way overshoots."""
    return 3 if objective.thresholds.any() else int(min(8, max(1, 0.8 / (objective.p - 0.999))))


def _dropped(objective: Objective, mu: Array, theta_norms: Array, tol: float) -> Array:
    """The kernels that the optimum appears to do without. With a small α even the kept ones lie
    at their thresholds, so a kernel must be clearly below its own, or else be negligible."""
    excess, norms = objective.excess(theta_norms), mu * theta_norms
    beaten = excess == 0 if objective.p > 1 else excess < excess.max()
    negligible = norms < _NEGLIGIBLE_SHARE * norms.sum()
    return np.asarray((theta_norms < (1 - 2 * tol) * objective.thresholds) | (beaten & negligible))


def _next_mu(objective: Objective, mu: Array, theta_norms: Array, repeats: int) -> Array:
    # Reweighing multiplies, so a kernel at zero needs a push to come back.
    returning = (mu == 0) & (objective.excess(theta_norms) > 0)
    if returning.any():
        push = np.minimum(objective.link(theta_norms), 0.002 * (mu.max() or np.inf))
        mu = np.where(returning, push, mu)
    mu = once = objective.reweigh(mu, theta_norms)
    for _ in range(repeats - 1):
        mu = objective.reweigh(mu, theta_norms)
    if objective.thresholds.any() and mu.any():
        # θ makes up for a change in the size of μ as a whole, so there one step is already enough.
        mu = mu * (once @ theta_norms**2) / (mu @ theta_norms**2)
    norms = mu * theta_norms
    return np.where(norms > 1e-9 * norms.sum(), mu, 0)

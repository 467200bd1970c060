"""Many fits on the same rows, which share the kernel matrices and start from one another."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.tails import Spectrum
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.dual import solve_dual
from mklserve.learn.solvers.objective import Objective

_VARIANCE_ROWS = 128
_MOST_EPOCHS = 100


@dataclass(frozen=True)
class Candidate:
    kernel_set: str
    algorithm: str
    alpha: float
    beta: float
    zeta: int
    p: float
    balanced: bool = False  # Whether every class has the same share of the loss.
    dropped: tuple[int, ...] = ()  # Kernels of its set that get no weight.

    def bounds(self, usual: Array, labels: Array) -> Array:
        if not self.balanced:
            return usual
        totals = np.bincount(labels, usual)
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(usual * share / np.maximum(totals, 1e-300)[labels])

    def objective(
        self, spectra: Sequence[Spectrum], members: Sequence[int] | None = None
    ) -> Objective:
        """Kernels other than `members` take no part."""
        tails = np.zeros(len(spectra))
        for position in range(len(spectra)) if members is None else members:
            tails[position] = spectra[position].mean_tail(self.zeta)
        tails[list(self.dropped)] = 0
        return Objective.of(self.algorithm, tails, self.alpha, self.beta, self.p)


@dataclass(frozen=True)
class Optimum:
    """Where a fit ended."""

    candidate: Candidate
    mu: Array
    weights: Array
    coefficients: Array
    held_out_scores: Array
    norms: Array


class Workspace:
    def __init__(self, problem: ExactProblem, spectra: Sequence[Spectrum]) -> None:
        self.bank, self.spectra = problem.bank, spectra
        self._problem, self._bounds = problem, problem.bounds
        self._strengths: dict[Hashable, float] = {}

    def fit(
        self,
        candidate: Candidate,
        members: Sequence[int],
        start: Optimum | None,
        tol: float,
        counted: Array | None = None,
    ) -> Optimum:
        """Fit on the kernels numbered `members`, and on the `counted` rows alone if given."""
        objective, problem = candidate.objective(self.spectra, members), self._problem
        mu, coefficients = objective.uniform_mu(), np.zeros_like(problem.coefficients)
        if not mu.any():
            return Optimum(candidate, mu, mu, coefficients, 0 * self._held_out_scores(), mu)
        if start and start.mu.any() and start.candidate.balanced == candidate.balanced:
            if (start.candidate.p, start.candidate.algorithm) == (candidate.p, candidate.algorithm):
                mu = objective.carried_over(start.mu * start.candidate.alpha / candidate.alpha)
            # Scaling A down as the kernel grows keeps it feasible, and keeps its scores.
            growth = self.variance(mu * objective.scales) / self.variance(start.weights)
            coefficients = start.coefficients / max(1, growth)
        self._begin(candidate, coefficients, counted)
        solution = solve_dual(problem, objective, mu, tol, _MOST_EPOCHS, first_target=0)
        return Optimum(
            candidate,
            solution.mu,
            solution.mu * objective.scales,
            problem.coefficients,
            self._held_out_scores(),
            solution.mu * solution.theta_norms,
        )

    def fit_without(self, start: Optimum, removed: Array, tol: float, counted: Array) -> Optimum:
        """Fit again without the `removed` kernels, while the others keep their weights. Its cost
        does not grow with the number of kernels that stay."""
        problem, weights = self._problem, start.weights * ~removed
        self._begin(start.candidate, start.coefficients.copy(), counted)
        self.bank.remember(start.weights)
        problem.solve(weights, tol / 2, _MOST_EPOCHS * self.bank.n_rows)
        return replace(
            start,
            weights=weights,
            coefficients=problem.coefficients,
            held_out_scores=self._held_out_scores(),
        )

    def margin_shares(self, optimum: Optimum, labels: Array, tested: Array) -> Array:
        """Kernels x 2: what each adds to the true class's score, in the mean over the training
        rows and over the held-out ones that are marked as `tested`. `labels` are those of all."""
        bank, shares = self.bank, np.zeros((self.bank.n_kernels, 2))
        for position in np.flatnonzero(optimum.weights):
            only = optimum.weights * (np.arange(bank.n_kernels) == position)
            scores = bank.scores(only, optimum.coefficients)
            own = (scores - scores[: bank.n_rows].mean(axis=0))[np.arange(len(labels)), labels]
            shares[position] = own[: bank.n_rows].mean(), own[bank.n_rows :][tested].mean()
        return shares

    def expansion(self, optimum: Optimum) -> Expansion:
        bank = self.bank
        return Expansion(bank.families, optimum.weights, optimum.coefficients, bank.column_means)

    def strength(self, candidate: Candidate, members: Sequence[int]) -> float:
        """The mean variance of the evenly weighted kernel, times alpha: alpha's natural unit."""
        key = candidate.algorithm, candidate.zeta, candidate.p, candidate.dropped, tuple(members)
        if key not in self._strengths:
            objective = replace(candidate, alpha=1).objective(self.spectra, members)
            self._strengths[key] = self.variance(objective.uniform_mu() * objective.scales)
        return self._strengths[key]

    def variance(self, weights: Array) -> float:
        """The rows' variance in the feature space of a weighted sum of kernels."""
        return float(weights @ self._variances) or 1

    @cached_property
    def _variances(self) -> Array:
        """Each kernel's variance in feature space, among the rows that have its view."""
        size, found = min(self.spectra[0].n_rows, _VARIANCE_ROWS), np.zeros(self.bank.n_kernels)
        for family in self.bank.families:
            has = np.ones(size, bool) if family.lacking is None else ~family.lacking[:size]
            for position in family.positions:
                gram = self.bank.gram(np.eye(1, len(found), position)[0], size)
                gram = gram[has][:, has] if 1 < has.sum() < size else gram
                found[position] = max(gram.diagonal().mean() - gram.mean(), 1e-9 * abs(gram.mean()))
        return found

    def _begin(self, candidate: Candidate, coefficients: Array, counted: Array | None) -> None:
        problem, bounds = self._problem, self._bounds
        if counted is not None and counted.any():
            bounds = bounds * counted
        bounds = candidate.bounds(bounds, problem.labels)
        # A start that was fitted on other rows may pass the bounds of these.
        own = coefficients[np.arange(len(bounds)), problem.labels]
        if len(over := np.flatnonzero(own > bounds)):
            coefficients[over] *= (bounds[over] / own[over])[:, None]
        problem.restart(coefficients, bounds)

    def _held_out_scores(self) -> Array:
        return self._problem.scores[self.bank.n_rows :].copy()

"""An exact fit without the matrix of all rows, where few of them are support rows.

The problem is solved on some rows, all the others are scored, and the worst of those inside the
margin join. The rows outside have coefficients of zero, which is feasible, so with their loss added
the certificate is that of the whole problem.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.gram.bank import KernelBank
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import fit_families
from mklserve.learn.gram.footprint import exact_size
from mklserve.learn.gram.tails import spectra
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.samples import Samples
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.dual import solve_dual
from mklserve.learn.solvers.objective import margins
from mklserve.learn.solvers.solve import DUAL_EPOCHS, Check, Fit, kernel_warnings
from mklserve.learn.solvers.workspace import Candidate
from mklserve.learn.splits import stratified_order
from mklserve.options import Params

_SAMPLE = 2000
_FEWEST_JOINING = 1000
_MOST_ROUNDS = 20
_LARGEST_SHARE = 0.25  # With more of the rows inside the margin, too little would be saved.


def solve_working_set(
    samples: Samples,
    kernels: Sequence[Kernel],
    candidate: Candidate,
    params: Params,
    budget: int,
    eigenvalues: int = 0,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Fit | None:
    """None if the support rows are too many, which a sample usually shows at once."""
    everything, labels = np.arange(len(samples)), samples.labels
    order = stratified_order(labels, np.random.default_rng(params.seed))
    fitted = fit_families(kernels, samples, everything)
    room = math.isqrt(budget // exact_size(1, len(fitted)))
    if min(room, len(samples) // 2) < _SAMPLE:
        return None
    bounds = candidate.bounds(samples.bounds(everything), labels)

    def on(rows: Array, own_bounds: Array) -> ExactProblem:
        reference = samples.features[rows]
        bank = KernelBank([family.keeping(rows, reference) for family in fitted])
        return ExactProblem(bank, labels[rows], samples.n_classes, own_bounds, params.seed)

    def expansion_of(problem: ExactProblem, weights: Array) -> Expansion:
        return Expansion(problem.bank.families, weights, problem.coefficients, {}).compacted()

    # At first the sample stands for all the rows, and bears their whole loss.
    rows, probes = order[:_SAMPLE], order[_SAMPLE : 2 * _SAMPLE]
    problem = on(rows, bounds[rows] * len(samples) / _SAMPLE)
    found = spectra(problem.bank, max(candidate.zeta, eigenvalues), _SAMPLE, params.tol)
    objective = candidate.objective(found)
    warnings = kernel_warnings(kernels, found, candidate.zeta)
    mu = solve_dual(problem, objective, objective.uniform_mu(), 0.1, DUAL_EPOCHS).mu
    expansion = expansion_of(problem, mu * objective.scales)
    inside = np.mean(margins(expansion.scores(samples.features[probes]), labels[probes]) < 1)
    if inside > min(_LARGEST_SHARE, room / len(samples)):
        return None

    row_margins = margins(expansion.scores(samples.features), labels)
    coefficients, epochs, checks = np.zeros((len(samples), samples.n_classes)), 0.0, []
    rows = rows[problem.coefficients.any(axis=1)]
    for number in range(_MOST_ROUNDS):
        progress(number / (number + 3))
        outside = np.setdiff1d(np.flatnonzero(row_margins < 1), rows)
        joining = outside[np.argsort(row_margins[outside])[: max(_FEWEST_JOINING, len(rows))]]
        rows = np.concatenate([rows, joining])
        if len(rows) > room or not mu.any():
            return None
        del problem
        problem = on(rows, bounds[rows])
        problem.coefficients = coefficients[rows]
        tol = params.tol / 2 if len(joining) == len(outside) else max(params.tol / 2, 0.1)
        solution = solve_dual(problem, objective, mu, tol, params.max_epochs or DUAL_EPOCHS)
        coefficients[rows], mu = problem.coefficients, solution.mu
        expansion = expansion_of(problem, mu * objective.scales)
        row_margins = margins(expansion.scores(samples.features), labels)
        losses = bounds * np.maximum(0, 1 - row_margins)
        primal = solution.certificate.primal + float(np.delete(losses, rows).sum())
        certificate = replace(solution.certificate, primal=primal)
        epochs += solution.epochs * len(rows) / len(samples)
        gap = certificate.gap
        checks.append(Check(solver="dual", epochs=epochs, objective=primal, gap=gap))
        if gap <= params.tol and mu.any():
            return Fit(
                candidate,
                expansion,
                replace(solution, certificate=certificate, epochs=epochs),
                found,
                objective,
                ["dual"],
                checks,
                row_margins,
                float((expansion.weights @ problem.bank.diagonals).max()),
                warnings,
                "working set",
            )
    return None

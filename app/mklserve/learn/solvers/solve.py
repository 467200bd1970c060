"""One fit, with every parameter fixed: kernels, tail sums, a solver, and the evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array
from mklserve.learn.gram.bank import KernelBank
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import fit_families
from mklserve.learn.gram.patchwork import Scorer
from mklserve.learn.gram.tails import Spectrum, spectra
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.samples import Samples
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.dual import Solution, solve_dual
from mklserve.learn.solvers.lowrank import LowRankProblem, pick_landmarks
from mklserve.learn.solvers.mirror import solve_mirror
from mklserve.learn.solvers.objective import Objective, margins
from mklserve.learn.solvers.workspace import Candidate
from mklserve.notices import Notice, listing, notice
from mklserve.options import Params, as_list

MIRROR_EPOCHS, DUAL_EPOCHS = 300, 3000
_MIRROR_CHECKS = 15
_USEFUL_GAP = 0.5

Problem = ExactProblem | LowRankProblem


class Check(NamedTuple):
    """Where a solver stood when it measured its gap."""

    solver: str
    epochs: float
    objective: float
    gap: float


@dataclass(frozen=True)
class Fit:
    candidate: Candidate
    expansion: Scorer
    solution: Solution
    spectra: list[Spectrum]
    objective: Objective
    solvers: list[str]
    checks: list[Check]
    margins: Array
    largest_diagonal: float  # Of the learned kernel, on the rows that the bank holds.
    warnings: list[Notice]
    method: Literal["exact", "working set", "regions", "low-rank"]
    problem: ExactProblem | None = None  # With the matrices of all rows, for further fits.
    landmarks: int | None = None
    held_scores: Array | None = None


def solve(
    samples: Samples,
    kernels: Sequence[Kernel],
    candidate: Candidate,
    params: Params,
    solvers: Sequence[str],
    landmarks: int | None = None,
    eigenvalues: int = 0,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Fit:
    """Run `solvers` in turn until one reaches `params.tol`."""
    problem = _problem(samples, kernels, landmarks, params.seed)
    bank, problem.bounds = problem.bank, candidate.bounds(problem.bounds, problem.labels)
    progress(0.1)
    found = spectra(bank, max(candidate.zeta, eigenvalues), bank.n_rows, params.tol)
    objective = candidate.objective(found)
    warnings = kernel_warnings(kernels, found, candidate.zeta)
    progress(0.3)

    checks: list[Check] = []
    used: list[str] = []

    def observe(solution: Solution) -> None:
        primal, gap = solution.certificate.primal, solution.certificate.gap
        checks.append(Check(solver=used[-1], epochs=solution.epochs, objective=primal, gap=gap))
        closed = np.log(np.clip(gap, params.tol, 1)) / np.log(params.tol)
        progress(0.3 + 0.7 * float(closed))

    mu = objective.uniform_mu()
    for solver in solvers:
        used.append(solver)
        if solver == "mirror":
            assert isinstance(problem, ExactProblem)
            epochs = params.max_epochs or MIRROR_EPOCHS
            every = min(max(1, epochs // _MIRROR_CHECKS), 200)
            solution = solve_mirror(
                problem, objective, params.tol, epochs, params.seed, observe, every
            )
        else:
            if len(used) > 1:
                mu = _take_over(problem, solution, mu)
            epochs = (len(used) == 1 and params.max_epochs) or DUAL_EPOCHS
            solution = solve_dual(problem, objective, mu, params.tol, epochs, observe)
        if solution.certificate.gap <= params.tol:
            break

    if not np.isfinite(solution.certificate.gap):
        raise InvalidInputError("The fit overflowed. Scale the columns, or raise alpha.")
    if objective.thresholds.any() and _is_empty(solution, params.tol):
        if (beta := _smaller_beta(candidate.beta, params)) is None:
            raise InvalidInputError(_beta_too_large(problem, candidate, found))
        del problem, bank
        lowered = replace(candidate, beta=beta)
        return solve(samples, kernels, lowered, params, solvers, landmarks, eigenvalues, progress)
    if unfinished := not_converged(solution.certificate.gap, params.tol):
        warnings += unfinished
    elif len(np.unique(problem.scores.argmax(axis=1))) == 1:
        warnings.append(notice("constant_model"))
    weights = solution.mu * objective.scales
    expansion = Expansion(bank.families, weights, problem.model_coefficients, bank.column_means)
    return Fit(
        candidate,
        expansion.compacted(),
        solution,
        found,
        objective,
        used,
        checks,
        margins(problem.scores, samples.labels),
        float((weights @ bank.diagonals).max()),
        warnings,
        "low-rank" if landmarks else "exact",
        problem if isinstance(problem, ExactProblem) else None,
        landmarks,
    )


def not_converged(gap: float, tol: float) -> list[Notice]:
    return [notice("not_converged", gap=gap, tol=tol)] if gap > tol else []


def _smaller_beta(beta: float, params: Params) -> float | None:
    """What a search chose on its folds can drop every kernel on other rows or at a lower rank."""
    allowed = [0.0] if params.beta is None else as_list(params.beta)
    return max((other for other in allowed if other < beta), default=None)


def _take_over(problem: Problem, stopped: Solution, uniform_mu: Array) -> Array:
    """The μ to go on from. With a tiny α, `mirror` may stop at coefficients so large that undoing
    them takes longer than starting afresh."""
    if stopped.mu.any() and stopped.certificate.gap < _USEFUL_GAP:
        return stopped.mu
    problem.coefficients[:] = 0
    return uniform_mu


def _problem(
    samples: Samples, kernels: Sequence[Kernel], landmarks: int | None, seed: int
) -> Problem:
    everything = np.arange(len(samples))
    families = fit_families(kernels, samples, everything)
    if landmarks is None:
        bounds = samples.bounds(everything)
        return ExactProblem(KernelBank(families), samples.labels, samples.n_classes, bounds, seed)
    chosen = pick_landmarks(samples.labels, landmarks, np.random.default_rng(seed))
    reference = samples.features[chosen]
    bank = KernelBank([family.keeping(chosen, reference) for family in families])
    return LowRankProblem(bank, samples, seed)


def kernel_warnings(
    kernels: Sequence[Kernel], found: Sequence[Spectrum], zeta: int
) -> list[Notice]:
    pairs = list(zip(kernels, found, strict=True))
    zero = [kernel.name for kernel, spectrum in pairs if not spectrum.mean_tail(zeta)]
    if len(zero) == len(kernels):
        raise InvalidInputError(f"Every kernel is zero on the training rows: {listing(zero)}.")
    warnings = [notice("kernels_zero", kernels=zero)] if zero else []
    lowered: dict[int, list[str]] = {}
    for kernel, spectrum in pairs:
        if kernel.name not in zero and spectrum.usable_zeta(zeta) < zeta:
            lowered.setdefault(spectrum.usable_zeta(zeta), []).append(kernel.name)
    return warnings + [
        notice("zeta_lowered", used=usable, kernels=names, zeta=zeta)
        for usable, names in lowered.items()
    ]


def _is_empty(solution: Solution, tol: float) -> bool:
    """Whether w = 0 is as good. A fit that stopped early says nothing about that."""
    certificate = solution.certificate
    useless = certificate.primal >= (1 - 1e-9) * solution.empty_objective
    return not solution.mu.any() or (useless and certificate.gap <= tol)


def _beta_too_large(problem: Problem, candidate: Candidate, found: Sequence[Spectrum]) -> str:
    def works(beta: float) -> bool:
        objective = replace(candidate, beta=beta).objective(found)
        solution = solve_dual(problem, objective, objective.uniform_mu(), 0.003, 200)
        return solution.certificate.primal < 0.997 * solution.empty_objective

    low, high = candidate.beta, candidate.beta
    for _ in range(25):
        low, high = low / 8, low
        if works(low):
            break
    else:
        return (
            f"beta = {candidate.beta:g} drops every kernel, and so does any beta: lower alpha too."
        )
    for _ in range(6):
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if works(middle) else (low, middle)
    digit = 10 ** (np.floor(np.log10(low)) - 1)
    return (
        f"beta = {candidate.beta:g} drops every kernel, which leaves a constant model. "
        f"The largest beta that works is about {np.floor(low / digit) * digit:.2g}; "
        "use a smaller one, or leave beta out to have it tuned."
    )

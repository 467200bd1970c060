"""A fit in regions, for more rows than one matrix holds, where the kernel is too rough for a
low-rank basis.

This is the usual objective on kernels that are zero between regions. The kernel weights are learned
on a few regions together, and then each region is solved exactly, and alone, at those weights. Each
has its own scaling, metrics and widths, so the kernels grow finer as the rows grow denser.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.gram.bank import KernelBank
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.families import fit_families
from mklserve.learn.gram.footprint import exact_size
from mklserve.learn.gram.patchwork import Patchwork
from mklserve.learn.gram.tails import Spectrum, spectra
from mklserve.learn.kernels.kernel import Kernel, families
from mklserve.learn.parallel import map_threads, single_threaded_blas, spans
from mklserve.learn.samples import Samples
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.cutting import cut
from mklserve.learn.solvers.dual import Solution, solve_dual
from mklserve.learn.solvers.objective import Certificate, Objective, hinge_loss, margins
from mklserve.learn.solvers.solve import DUAL_EPOCHS, Check, Fit, kernel_warnings, not_converged
from mklserve.learn.solvers.workspace import Candidate
from mklserve.learn.spread import HERE, Spread
from mklserve.options import Params

_AT_ONCE = 4  # Regions in memory. The first ones also learn the weights.
_SMALLEST, _LARGEST = 1000, 5000  # Rows. Twice as many take twice the time, and gain little.
_TAIL_ROWS = 500
_WEIGHING_TOLERANCE = 0.03


def region_size(kernels: Sequence[Kernel], budget: int) -> int | None:
    """None if the budget has no room for useful regions."""
    room = math.isqrt(budget // (_AT_ONCE * exact_size(1, len(families(kernels)))))
    return min(room, _LARGEST) if room >= _SMALLEST else None


@dataclass(frozen=True)
class _Solved:
    expansion: Expansion
    rows: Array
    margins: Array
    held_scores: Array
    loss: float
    reward: float
    forms: Array
    updates: int
    largest_diagonal: float


class _Region:
    """Its `held` rows take no part in anything until they have been scored."""

    def __init__(
        self, samples: Samples, kernels: Sequence[Kernel], bounds: Array, own: Array, held: Array
    ) -> None:
        self.n_own, self._rows = len(own), np.concatenate([own, held])
        part, self._bounds = samples.take(self._rows), bounds[self._rows]
        fitted = [
            replace(
                family, reference=part.features, lacking=part.absent.get(family.view), rows=None
            )
            for family in fit_families(kernels, part, np.arange(len(own)))
        ]
        own_bounds = self._bounds * (np.arange(len(part)) < len(own))
        self.problem = ExactProblem(KernelBank(fitted), part.labels, part.n_classes, own_bounds, 0)

    def solve(self, weights: Array, target: float, epochs: int) -> _Solved:
        problem, bank, labels = self.problem, self.problem.bank, self.problem.labels
        updates = problem.solve(weights, target, epochs * len(labels))
        held_scores = problem.scores[self.n_own :].copy()
        if len(held_scores):
            problem.bounds = self._bounds
            updates += problem.solve(weights, target, epochs * len(labels))
        return _Solved(
            Expansion(bank.families, weights, problem.coefficients, {}).compacted(),
            self._rows,
            margins(problem.scores, labels),
            held_scores,
            hinge_loss(problem.scores, labels, self._bounds),
            float(problem.coefficients[np.arange(len(labels)), labels].sum()),
            problem.quadratic_forms(weights),
            updates,
            float((weights @ bank.diagonals).max()),
        )


@dataclass(frozen=True)
class _Regions:
    samples: Samples
    kernels: Sequence[Kernel]
    bounds: Array
    members: Sequence[Array]
    held: Sequence[Array]
    params: Params

    def build(self, number: int) -> _Region:
        return _Region(
            self.samples, self.kernels, self.bounds, self.members[number], self.held[number]
        )

    def finish(self, weights: Array, region: _Region) -> _Solved:
        return region.solve(weights, 0.9 * self.params.tol, self.params.max_epochs or DUAL_EPOCHS)

    def solve(self, weights: Array, numbers: Sequence[int]) -> list[_Solved]:
        with single_threaded_blas():
            return map_threads(lambda number: self.finish(weights, self.build(number)), numbers)


class _Together:
    """Several regions as one problem, whose loss is the mean over their rows alone."""

    def __init__(self, problems: Sequence[ExactProblem], share: float) -> None:
        self._problems, self._share = problems, share
        self.labels = np.concatenate([problem.labels for problem in problems])
        self.bounds = np.concatenate([problem.bounds for problem in problems]) / share
        self._collect()

    def solve(self, weights: Array, target: float, most_updates: int) -> int:
        scaled = weights / self._share
        updates = map_threads(lambda p: p.solve(scaled, target, most_updates), self._problems)
        self._collect()
        return sum(updates)

    def quadratic_forms(self, wanted: Array) -> Array:
        forms = map_threads(lambda problem: problem.quadratic_forms(wanted), self._problems)
        return np.asarray(np.sum(forms, axis=0) / self._share**2)

    def _collect(self) -> None:
        self.scores = np.vstack([problem.scores for problem in self._problems])
        self.coefficients = np.vstack([p.coefficients for p in self._problems]) / self._share


def solve_regions(
    samples: Samples,
    kernels: Sequence[Kernel],
    candidate: Candidate,
    params: Params,
    size: int,
    held: Array,
    eigenvalues: int = 0,
    progress: Callable[[float], None] = lambda fraction: None,
    spread: Spread = HERE,
) -> Fit:
    """The `held` rows are scored by a model that knows nothing of them, and then join it. That
    costs far less than a second fit, since the matrices are made once."""
    everything, rng = np.arange(len(samples)), np.random.default_rng(params.seed)
    features = np.unique(np.concatenate([kernel.features for kernel in kernels]))
    cuts, members = cut(samples, np.setdiff1d(everything, held), features, size, rng)
    region_of = cuts.regions_of(samples.features)
    held_in = [held[region_of[held] == region] for region in range(len(members))]
    bounds = candidate.bounds(samples.bounds(everything), samples.labels)

    regions = _Regions(samples, kernels, bounds, members, held_in, params)
    order = _most_telling_first(samples.labels, members)

    def learn_weights() -> tuple[list[Spectrum], Array, list[_Solved]]:
        first = map_threads(regions.build, order[:_AT_ONCE])
        found = _mean_spectra(first, max(candidate.zeta, eigenvalues))
        mu = _weigh(first, objective := candidate.objective(found), len(samples))
        return found, mu, map_threads(partial(regions.finish, mu * objective.scales), first)

    found, mu, first = spread.once(learn_weights)
    objective, rest = candidate.objective(found), order[_AT_ONCE:]
    parts = [rest[some] for some in spans(len(rest), min(_AT_ONCE, 2 + len(rest) // 32))]
    others = spread.map(partial(regions.solve, mu * objective.scales), parts, progress)
    solved = dict(zip(order, chain(first, *others), strict=True))

    row_margins, scores = np.empty(len(samples)), np.empty((len(samples), samples.n_classes))
    for region, part in solved.items():
        answered = region_of[part.rows] == region
        row_margins[part.rows[answered]] = part.margins[answered]
        scores[held_in[region]] = part.held_scores
    solution = _certify([*solved.values()], objective, mu, float(bounds.sum()))
    primal, gap = solution.certificate.primal, solution.certificate.gap
    return Fit(
        candidate,
        Patchwork(cuts, [solved[region].expansion for region in range(len(members))]),
        solution,
        found,
        objective,
        ["dual"],
        [Check(solver="dual", epochs=solution.epochs, objective=primal, gap=gap)],
        row_margins,
        max(part.largest_diagonal for part in solved.values()),
        kernel_warnings(kernels, found, candidate.zeta) + not_converged(gap, params.tol),
        "regions",
        held_scores=scores[held],
    )


def _most_telling_first(labels: Array, members: Sequence[Array]) -> list[int]:
    """The first regions are spread over the whole space by where the errors are likely to be."""
    minorities = np.array([len(rows) - np.bincount(labels[rows]).max() for rows in members])
    marks = (np.arange(_AT_ONCE) + 0.5) / _AT_ONCE * minorities.sum()
    chosen = np.searchsorted(np.cumsum(minorities), marks)
    return list(dict.fromkeys([*chosen.tolist(), *range(len(members))]))


def _mean_spectra(regions: Sequence[_Region], count: int) -> list[Spectrum]:
    size = min(max(_TAIL_ROWS, 8 * count), *(region.n_own for region in regions))
    by_region = map_threads(lambda region: spectra(region.problem.bank, count, size), regions)
    return [
        Spectrum(
            np.mean([spectrum.leading for spectrum in same], axis=0),
            float(np.mean([spectrum.trace for spectrum in same])),
            max(spectrum.noise for spectrum in same),
            size,
        )
        for same in zip(*by_region, strict=True)
    ]


def _weigh(regions: Sequence[_Region], objective: Objective, n_rows: int) -> Array:
    """As in the folds, alpha grows as the rows get fewer, which keeps each row's cost."""
    share = sum(region.n_own for region in regions) / n_rows
    together = _Together([region.problem for region in regions], share)
    own = replace(objective, alpha=objective.alpha / share)
    mu = solve_dual(together, own, own.uniform_mu(), _WEIGHING_TOLERANCE, DUAL_EPOCHS).mu
    return mu / share if mu.any() else objective.uniform_mu()


def _certify(parts: Sequence[_Solved], objective: Objective, mu: Array, empty: float) -> Solution:
    """The gap is that of the problem with these kernel weights fixed."""
    loss, reward = sum(part.loss for part in parts), sum(part.reward for part in parts)
    theta_norms = objective.theta_norms(np.sum([part.forms for part in parts], axis=0))
    half_square = float(mu @ theta_norms**2) / 2
    gap = Certificate(loss + half_square, reward - half_square).gap
    primal = objective.certify(loss, reward, mu, theta_norms).primal
    epochs = sum(part.updates for part in parts) / sum(len(part.rows) for part in parts)
    return Solution(mu, theta_norms, Certificate(primal, primal * (1 - gap)), epochs, empty)

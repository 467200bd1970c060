"""The chosen candidate on all the rows, by whichever method suits their number and its kernels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mklserve.catalog import ALGORITHMS
from mklserve.learn.arrays import Array
from mklserve.learn.gram.expansion import Expansion, compact
from mklserve.learn.gram.footprint import plan_footprint
from mklserve.learn.gram.patchwork import Scorer
from mklserve.learn.kernels.defaults import LINEAR
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.kernels.screening import KEPT
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import make_workspace
from mklserve.learn.selection.plan import Plan, evaluates, may_use_regions
from mklserve.learn.selection.refits import Pattern, Refits, refit_all
from mklserve.learn.selection.search import most_tuning_rows, tuning_rows
from mklserve.learn.solvers.regions import region_size, solve_regions
from mklserve.learn.solvers.solve import Fit, solve
from mklserve.learn.solvers.working_set import solve_working_set
from mklserve.learn.solvers.workspace import Candidate, Optimum, Workspace
from mklserve.learn.spread import HERE, Spread
from mklserve.notices import Notice, notice
from mklserve.options import Params

LOOSE_TOLERANCE = 0.05  # For fits whose answers matter, but whose kernel weights are never read.
_REPORTED_EIGENVALUES = 5
NO_ROWS = np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class FinalFit:
    plan: Plan
    candidate: Candidate
    budget: int
    spread: Spread = HERE

    @property
    def kernels(self) -> list[Kernel]:
        return self.plan.kernels_of(self.candidate.kernel_set)

    def run(
        self,
        samples: Samples,
        refits: Refits | None,
        held: Array = NO_ROWS,
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> tuple[Fit, dict[Pattern, Expansion]]:
        """The fit, without its matrices, and its refits on fewer views. A fit in regions also
        scores the `held` rows, before it trains on them."""
        eigenvalues = _REPORTED_EIGENVALUES * evaluates(self.plan.options)
        fit = self._solve(samples, self.plan.options.params, held, eigenvalues, progress)
        refitted = {} if refits is None else self._refit(samples, fit, refits)
        return replace(fit, problem=None), refitted

    def _solve(
        self,
        samples: Samples,
        params: Params,
        held: Array = NO_ROWS,
        eigenvalues: int = 0,
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> Fit:
        kernels = self.kernels
        given = (samples, kernels, self.candidate, params)
        landmarks = plan_footprint(len(samples), samples.n_classes, kernels, self.budget).landmarks
        if landmarks is None:
            return solve(*given, self._solvers(), None, eigenvalues, progress)
        has_subsets = not samples.absent and not any(kernel.center for kernel in kernels)
        if has_subsets and (fit := solve_working_set(*given, self.budget, eigenvalues, progress)):
            return fit
        if size := self._region_size(samples):
            return solve_regions(*given, size, held, eigenvalues, progress, self.spread)
        return solve(*given, ["dual"], landmarks, eigenvalues, progress)

    def repeat(self, fit: Fit, part: Samples) -> Scorer:
        """On fewer rows, loosely, by the same method as `fit`."""
        params = self.plan.options.params
        loose = params.model_copy(update={"tol": max(params.tol, LOOSE_TOLERANCE)})
        given = (part, self.kernels, self.candidate, loose)
        if fit.method == "regions" and (size := self._region_size(part)):
            return solve_regions(*given, size, NO_ROWS).expansion
        if fit.method == "working set":
            return replace(self, spread=HERE)._solve(part, loose).expansion
        return solve(*given, ["dual"], fit.landmarks).expansion

    def _refit(self, samples: Samples, fit: Fit, refits: Refits) -> dict[Pattern, Expansion]:
        """On the fit's matrices, if it has all that are needed; else on the rows of the search."""
        plan, candidate = self.plan, fit.candidate
        names = dict.fromkeys(each.kernel_set for each in (candidate, *refits.values()))
        used = plan.kernel_sets[candidate.kernel_set].copy()
        for pattern, each in refits.items():
            used += plan.members(each.kernel_set, pattern)
        used = list(dict.fromkeys(used))
        kernels, members = [plan.kernels[position] for position in used], range(len(self.kernels))
        if fit.problem and len(used) == len(members):
            rows, workspace = np.arange(len(samples)), Workspace(fit.problem, fit.spectra)
            mu, coefficients = fit.solution.mu, fit.problem.coefficients
            weights, norms = mu * fit.objective.scales, mu * fit.solution.theta_norms
            full = Optimum(candidate, mu, weights, coefficients, np.zeros(0), norms)
        else:
            rng = np.random.default_rng(self.plan.options.params.seed)
            count = most_tuning_rows(samples, plan, self.budget)
            rows = tuning_rows(samples, count, plan.options.folds, rng)
            workspace = make_workspace(samples, kernels, rows, rows[:0], candidate.zeta)
            factor = len(samples) / len(rows)
            candidate = replace(candidate, alpha=candidate.alpha * factor)
            refits = {p: replace(each, alpha=each.alpha * factor) for p, each in refits.items()}
            full = workspace.fit(candidate, members, None, LOOSE_TOLERANCE)
        has_view = samples.has(self.plan.views)[:, rows]
        sets, view_of = (
            {n: np.isin(used, plan.kernel_sets[n]) for n in names},
            plan.view_numbers[used],
        )
        optima = refit_all(workspace, full, refits, view_of, sets, has_view, LOOSE_TOLERANCE)
        return dict(zip(optima, compact([*map(workspace.expansion, optima.values())]), strict=True))

    def caveats(self, fit: Fit, n_rows: int) -> list[Notice]:
        why = {"rows": n_rows, "megabytes": self.budget / 2**20}
        found = []
        if fit.candidate.beta != self.candidate.beta:
            found.append(notice("beta_lowered", tuned=self.candidate.beta, used=fit.candidate.beta))
        if dropped := [self.kernels[position].name for position in self.candidate.dropped]:
            found.append(notice("kernels_memorise", kernels=dropped))
        if views := [*dict.fromkeys(kernel.group for kernel in self.kernels if kernel.screened)]:
            found.append(notice("columns_screened", views=views, kept=KEPT))
        if fit.method == "low-rank":
            found.append(notice("low_rank", **why, landmarks=fit.landmarks))
        if fit.method == "regions":
            found.append(notice("regions", **why, regions=len(fit.expansion.regions)))
        return found

    def _region_size(self, samples: Samples) -> int | None:
        """A nearly linear model needs few landmarks, and regions would only take rows from it."""
        is_rough = self.candidate.kernel_set != LINEAR
        if is_rough and may_use_regions(self.plan, samples):
            return region_size(self.kernels, self.budget)
        return None

    def _solvers(self) -> list[str]:
        options, candidate = self.plan.options, self.candidate
        if options.params.solver:
            return [options.params.solver]
        mirrors = options.algorithm != "auto" and ALGORITHMS[candidate.algorithm].solver == "mirror"
        return ["mirror", "dual"] if mirrors and candidate.p > 1 else ["dual"]

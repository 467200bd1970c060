"""The chosen candidate on all the rows, by whichever method suits their number and its kernels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mklserve.catalog import ALGORITHMS
from mklserve.learn.arrays import Array
from mklserve.learn.gram.footprint import plan_footprint
from mklserve.learn.gram.patchwork import Scorer
from mklserve.learn.kernels.defaults import NEARLY_LINEAR
from mklserve.learn.kernels.kernel import Kernel
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan, may_use_regions
from mklserve.learn.solvers.candidate import Candidate
from mklserve.learn.solvers.regions import region_size, solve_regions
from mklserve.learn.solvers.solve import Fit, solve
from mklserve.learn.solvers.working_set import solve_working_set

LOOSE_TOLERANCE = 0.05  # For fits whose answers matter, but whose kernel weights are never read.
NO_ROWS = np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class FinalFit:
    plan: Plan
    candidate: Candidate
    budget: int

    @property
    def kernels(self) -> list[Kernel]:
        return self.plan.kernels_of(self.candidate.kernel_set)

    def run(
        self, samples: Samples, held: Array, eigenvalues: int, progress: Callable[[float], None]
    ) -> Fit:
        """A fit in regions also scores the `held` rows, before it trains on them."""
        kernels, params = self.kernels, self.plan.options.params
        given = (samples, kernels, self.candidate, params)
        landmarks = plan_footprint(len(samples), samples.n_classes, kernels, self.budget).landmarks
        if landmarks is None:
            return solve(*given, self._solvers(), None, eigenvalues, progress)
        has_subsets = not samples.absent and not any(kernel.center for kernel in kernels)
        if has_subsets and (fit := solve_working_set(*given, self.budget, eigenvalues, progress)):
            return fit
        if size := self._region_size(samples):
            return solve_regions(*given, size, held, eigenvalues, progress)
        return solve(*given, ["dual"], landmarks, eigenvalues, progress)

    def repeat(self, fit: Fit, part: Samples) -> Scorer:
        """On fewer rows, loosely, by the same method as `fit`."""
        params = self.plan.options.params
        loose = params.model_copy(update={"tol": max(params.tol, LOOSE_TOLERANCE)})
        given = (part, self.kernels, self.candidate, loose)
        if fit.method == "regions" and (size := self._region_size(part)):
            return solve_regions(*given, size, NO_ROWS).expansion
        if fit.method == "working set":
            options = self.plan.options.model_copy(update={"params": loose})
            again = replace(self, plan=replace(self.plan, options=options))
            return again.run(part, NO_ROWS, 0, lambda fraction: None).expansion
        return solve(*given, ["dual"], fit.landmarks).expansion

    def caveats(self, fit: Fit, n_rows: int) -> list[str]:
        why = f"The kernel matrices of {n_rows:,} rows do not fit in {self.budget / 2**20:,.0f} MB"
        if fit.method == "low-rank":
            return [
                f"{why}, so this is a low-rank (Nyström) model on {fit.landmarks} landmark rows, "
                "fitted by the dual solver."
            ]
        if fit.method == "regions":
            return [
                f"{why}, so they were cut into {len(fit.expansion.regions)} regions, each fitted "
                "exactly with one set of kernel weights. The gap certifies the regions' fits at "
                "those weights, and not the weights."
            ]
        return []

    def _region_size(self, samples: Samples) -> int | None:
        """A nearly linear model needs few landmarks, and regions would only take rows from it."""
        is_rough = self.candidate.kernel_set not in NEARLY_LINEAR
        if is_rough and may_use_regions(self.plan, samples):
            return region_size(self.kernels, self.budget)
        return None

    def _solvers(self) -> list[str]:
        options, candidate = self.plan.options, self.candidate
        if options.params.solver:
            return [options.params.solver]
        mirrors = options.algorithm != "auto" and ALGORITHMS[candidate.algorithm].solver == "mirror"
        return ["mirror", "dual"] if mirrors and candidate.p > 1 else ["dual"]

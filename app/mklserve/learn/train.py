"""The whole of training: search, assess, and fit the model on all rows."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mklserve.catalog import ALGORITHMS
from mklserve.learn.arrays import Array
from mklserve.learn.assessment import Assessment, OutOfFold
from mklserve.learn.classifier import Classifier
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.evidence.weights import Theory, kernel_weights, theory
from mklserve.learn.gram.expansion import Expansion, compact
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB, plan_footprint
from mklserve.learn.outer_folds import nested_folds, rehearse
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.routing import Router
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import make_workspace
from mklserve.learn.selection.plan import Plan, evaluates, tunes
from mklserve.learn.selection.refits import Pattern, Refitter
from mklserve.learn.selection.search import Search, fixed_candidate, shifting, tuning_rows
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.candidate import Candidate
from mklserve.learn.solvers.solve import Fit, solve
from mklserve.learn.solvers.workspace import Optimum, Workspace
from mklserve.schemas import FitSummary, KernelWeight, Tuning, ViewWeight

Progress = Callable[[float, str], None]

_REPORTED_EIGENVALUES = 5
_SEARCH_SHARE = 0.75
_LOOSE_TOLERANCE = 0.05  # For fits whose answers matter, but whose kernel weights are never read.


@dataclass(frozen=True)
class Findings:
    """What the search's folds gave. Their matrices are freed before the final fit needs room."""

    candidate: Candidate
    refitter: Refitter | None = None
    tuning: Tuning | None = None
    calibration: Calibration | None = None
    router: Router | None = None
    out_of_fold: OutOfFold | None = None
    views: Sequence[ViewWeight] = ()
    feature_importance: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    findings: Findings
    summary: FitSummary
    kernels: list[KernelWeight]
    views: list[ViewWeight]
    theory: Theory
    warnings: list[str]
    notes: list[str]  # How the figures differ from the model that is served.


def train(
    samples: Samples,
    plan: Plan,
    budget: int = DEFAULT_BUDGET_MB * 2**20,
    progress: Progress = lambda fraction, stage: None,
) -> Trained:
    """`budget` is the memory for kernel matrices, in bytes."""
    start, options = time.perf_counter(), plan.options
    outer_share = options.folds / (options.folds + 1) * options.nested

    def own_progress(fraction: float, stage: str) -> None:
        progress(outer_share + (0.99 - outer_share) * fraction, stage)

    with single_threaded_blas():
        nested = None
        if options.nested:
            nested = nested_folds(
                samples,
                options,
                lambda part: _Training(
                    part, plan, budget, refits=bool(samples.absent)
                ).classifier(),
                lambda fraction: progress(outer_share * fraction, "nested evaluation"),
            )
        refits = evaluates(options) or bool(samples.absent)
        training = _Training(samples, plan, budget, refits, explains=True, progress=own_progress)
        notes = training.reconcile(nested)
        fit = training.solve()
        classifier = training.classifier(fit)

    findings, zeta = training.findings, training.findings.candidate.zeta
    kernels, certificate = kernel_weights(fit, zeta), fit.solution.certificate
    summary = FitSummary(
        objective=certificate.primal,
        gap=certificate.gap,
        converged=certificate.gap <= options.params.tol,
        solvers=fit.solvers,
        epochs=sum({point.solver: point.epochs for point in fit.trace}.values()),
        support_rows=len(fit.expansion.coefficients),
        landmarks=training.landmarks,
        seconds=time.perf_counter() - start,
    )
    views = [
        view.model_copy(update={"weight": sum(k.weight for k in kernels if k.view == view.name)})
        for view in findings.views or [ViewWeight(name=name, weight=0) for name in plan.views]
    ]
    warnings = list(fit.warnings)
    if training.landmarks:
        warnings.append(
            f"The kernel matrices of {len(samples):,} rows do not fit in {budget / 2**20:,.0f} "
            f"MB, so this is a low-rank (Nyström) model on {training.landmarks} landmark rows, "
            "fitted by the dual solver."
        )
    return Trained(
        classifier, findings, summary, kernels, views, theory(fit, zeta), warnings, notes
    )


class _Training:
    """One search and the fit that follows it. A nested evaluation runs one in each outer fold."""

    def __init__(
        self,
        samples: Samples,
        plan: Plan,
        budget: int,
        refits: bool,
        explains: bool = False,
        progress: Progress = lambda fraction, stage: None,
    ) -> None:
        self._samples, self._plan, self._budget, self._progress = samples, plan, budget, progress
        self._refits = refits and len(plan.views) > 1
        self._searches = tunes(plan.options) or evaluates(plan.options)
        if self._searches:
            self.findings = self._search(explains)
        else:
            refitter = Refitter(plan.views, {}) if self._refits else None
            self.findings = Findings(fixed_candidate(plan, samples, budget), refitter)
        self._kernels = plan.kernels_of(self.findings.candidate.kernel_set)
        footprint = plan_footprint(len(samples), samples.n_classes, self._kernels, budget)
        self.landmarks = footprint.landmarks

    def _search(self, explains: bool) -> Findings:
        plan, options = self._plan, self._plan.options
        search = Search(
            self._samples,
            plan,
            self._budget,
            lambda fraction: self._progress(_SEARCH_SHARE * fraction, "searching"),
        )
        best = search.run()
        refitter = search.refitter(best) if self._refits else None
        found = Findings(best.candidate, refitter, search.record(best) if tunes(options) else None)
        if not evaluates(options):
            return found
        self._progress(_SEARCH_SHARE, "assessing")
        assessed = Assessment(self._samples, plan, search.folds, best, refitter)
        found = replace(found, calibration=assessed.calibration, router=assessed.router)
        if not explains:
            return found
        return replace(
            found,
            out_of_fold=assessed.out_of_fold,
            views=assessed.views(search.runners_up(best)),
            feature_importance=assessed.feature_importance(),
        )

    def reconcile(self, nested: OutOfFold | None) -> list[str]:
        """Make the cross-validated figures those of the model that will be served, where the
        search's folds are of another kind. Returns what still differs."""
        samples, searched = self._samples, self.findings.out_of_fold
        if searched is None:
            return []
        notes, n_searched = [], len(searched.rows)
        if nested:
            self.findings = replace(self.findings, out_of_fold=nested)
            notes.append("The figures of views and columns are from the search's own folds.")
        elif self.landmarks or len(samples) > 2 * n_searched:
            self._progress(_SEARCH_SHARE, "evaluating")
            shifts = shifting(self.findings.candidate, self._plan.options, samples.groups)
            if found := rehearse(samples, self._plan.options, shifts, self._solve_loosely):
                self.findings = replace(self.findings, out_of_fold=found[0], calibration=found[1])
                if len(found[0].rows) < len(samples):
                    notes.append(
                        f"Cross-validation tested {len(found[0].rows):,} of the {len(samples):,} "
                        f"rows{', all with every view' * bool(samples.absent)}."
                    )
        if self.landmarks or n_searched < len(samples):
            what = "Tuning and the figures of views and columns"
            what = "All cross-validated figures" if self.findings.out_of_fold is searched else what
            notes.append(
                f"{what} are from exact fits on {n_searched:,} rows. The served model is "
                f"{'low-rank' if self.landmarks else 'exact'}, on {len(samples):,} rows."
            )
        return notes

    def solve(self) -> Fit:
        options, done = self._plan.options, _SEARCH_SHARE * self._searches
        return solve(
            self._samples,
            self._kernels,
            self.findings.candidate,
            options.params,
            self._solvers(),
            self.landmarks,
            _REPORTED_EIGENVALUES if evaluates(options) else 0,
            lambda fraction: self._progress(done + (1 - done) * fraction, "fitting"),
        )

    def _solve_loosely(self, part: Samples) -> Expansion:
        params = self._plan.options.params
        loose = params.model_copy(update={"tol": max(params.tol, _LOOSE_TOLERANCE)})
        candidate = self.findings.candidate
        return solve(part, self._kernels, candidate, loose, ["dual"], self.landmarks).expansion

    def _solvers(self) -> list[str]:
        options, candidate = self._plan.options, self.findings.candidate
        if self.landmarks or options.params.solver:
            return [(not self.landmarks and options.params.solver) or "dual"]
        mirrors = options.algorithm != "auto" and ALGORITHMS[candidate.algorithm].solver == "mirror"
        return ["mirror", "dual"] if mirrors and candidate.p > 1 else ["dual"]

    def classifier(self, fit: Fit | None = None) -> Classifier:
        fit, samples, findings = fit or self.solve(), self._samples, self.findings
        counts = np.bincount(samples.labels, samples.row_weights, samples.n_classes)
        whole = Classifier(fit.expansion, findings.calibration, self._plan.views, counts)
        if findings.refitter is None:
            return whole
        refits = self._refit(fit, findings.refitter)
        return replace(
            whole, refits=refits, router=findings.router or Router(dict.fromkeys(refits), None)
        )

    def _refit(self, fit: Fit, refitter: Refitter) -> dict[Pattern, Expansion]:
        """On the final fit's matrices; where there are none, exactly on the rows of the search."""
        samples, candidate, members = (
            self._samples,
            self.findings.candidate,
            range(len(self._kernels)),
        )
        if isinstance(fit.problem, ExactProblem):
            rows, workspace = np.arange(len(samples)), Workspace(fit.problem, fit.spectra)
            mu, norms = fit.solution.mu, fit.solution.mu * fit.solution.theta_norms
            full = Optimum(
                candidate, mu, fit.expansion.weights, fit.problem.coefficients, np.zeros(0), norms
            )
        else:
            rng = np.random.default_rng(self._plan.options.params.seed)
            rows = tuning_rows(samples, self._plan, self._budget, rng)
            workspace = make_workspace(samples, self._kernels, rows, rows[:0], candidate.zeta)
            candidate = replace(candidate, alpha=candidate.alpha * len(samples) / len(rows))
            full = workspace.fit(candidate, members, None, _LOOSE_TOLERANCE)
        has_view = samples.has(self._plan.views)[:, rows]
        optima = refitter.run(workspace, self._kernels, members, full, has_view, _LOOSE_TOLERANCE)
        return dict(zip(optima, compact([*map(workspace.expansion, optima.values())]), strict=True))

"""The whole of training: search, assess, and fit the model on all rows."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.assessment import Assessment, OutOfFold
from mklserve.learn.classifier import Classifier
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.evidence.weights import Theory, kernel_weights, theory
from mklserve.learn.final_fit import LOOSE_TOLERANCE, NO_ROWS, FinalFit
from mklserve.learn.gram.expansion import Expansion, compact
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB
from mklserve.learn.outer_folds import nested_folds, rehearsal_rows, rehearse, rehearsed
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.routing import Router
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import make_workspace
from mklserve.learn.selection.plan import Plan, evaluates, tunes
from mklserve.learn.selection.refits import Pattern, Refitter
from mklserve.learn.selection.search import Search, fixed_candidate, shifting, tuning_rows
from mklserve.learn.solvers.candidate import Candidate
from mklserve.learn.solvers.solve import Fit
from mklserve.learn.solvers.workspace import Optimum, Workspace
from mklserve.schemas import FitSummary, KernelWeight, Tuning, ViewWeight

Progress = Callable[[float, str], None]

_REPORTED_EIGENVALUES = 5
_SEARCH_SHARE, _FIT_SHARE = 0.75, 0.2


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
        classifier = training.classifier()

    fit = training.fit
    findings, zeta = training.findings, training.findings.candidate.zeta
    kernels, certificate = kernel_weights(fit, zeta), fit.solution.certificate
    summary = FitSummary(
        objective=certificate.primal,
        gap=certificate.gap,
        converged=certificate.gap <= options.params.tol,
        solvers=fit.solvers,
        epochs=sum({point.solver: point.epochs for point in fit.trace}.values()),
        support_rows=sum(len(region.coefficients) for region in fit.expansion.regions),
        method=fit.method,
        landmarks=fit.landmarks,
        regions=len(fit.expansion.regions) if fit.method == "regions" else None,
        seconds=time.perf_counter() - start,
    )
    views = [
        view.model_copy(update={"weight": sum(k.weight for k in kernels if k.view == view.name)})
        for view in findings.views or [ViewWeight(name=name, weight=0) for name in plan.views]
    ]
    warnings = [*fit.warnings, *training.final.caveats(fit, len(samples))]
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
        searches = tunes(plan.options) or evaluates(plan.options)
        if searches:
            self.findings = self._search(explains)
        else:
            refitter = Refitter(plan.views, {}) if self._refits else None
            self.findings = Findings(fixed_candidate(plan, samples, budget), refitter)
        self.final = FinalFit(plan, self.findings.candidate, budget)
        reports, done = evaluates(plan.options), _SEARCH_SHARE * searches
        rehearses = reports and explains and not plan.options.nested
        self._held = rehearsal_rows(samples, plan.options.params.seed) if rehearses else NO_ROWS
        fit = self.final.run(
            samples,
            self._held,
            _REPORTED_EIGENVALUES * reports,
            lambda part: progress(done + (_SEARCH_SHARE + _FIT_SHARE - done) * part, "fitting"),
        )
        refitter = self.findings.refitter
        self._refitted = self._refit(fit, refitter) if refitter else {}
        self.fit = replace(fit, problem=None)  # A rehearsal needs the room.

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
        notes, n_searched, method = [], len(searched.rows), self.fit.method
        is_exact = method in ("exact", "working set")
        if nested:
            self.findings = replace(self.findings, out_of_fold=nested)
            notes.append("The figures of views and columns are from the search's own folds.")
        elif not is_exact or len(samples) > 2 * n_searched:
            self._progress(_SEARCH_SHARE + _FIT_SHARE, "evaluating")
            if found := self._rehearse():
                self.findings = replace(self.findings, out_of_fold=found[0], calibration=found[1])
                if len(found[0].rows) < len(samples):
                    notes.append(
                        f"Cross-validation tested {len(found[0].rows):,} of the {len(samples):,} "
                        f"rows{', all with every view' * bool(samples.absent)}."
                    )
        if not is_exact or n_searched < len(samples):
            what = "Tuning and the figures of views and columns"
            what = "All cross-validated figures" if self.findings.out_of_fold is searched else what
            served = {"regions": "in regions", "low-rank": "low-rank"}.get(method, "exact")
            notes.append(
                f"{what} are from exact fits on {n_searched:,} rows. The served model is "
                f"{served}, on {len(samples):,} rows."
            )
        return notes

    def _rehearse(self) -> tuple[OutOfFold, Calibration] | None:
        samples, options, scores = self._samples, self._plan.options, self.fit.held_scores
        shifts = shifting(self.findings.candidate, options, samples.groups)
        if scores is not None and len(scores):
            return rehearsed(samples, self._held, 0 * self._held, scores, shifts)
        return rehearse(samples, options, shifts, lambda part: self.final.repeat(self.fit, part))

    def classifier(self) -> Classifier:
        samples, findings, refits = self._samples, self.findings, self._refitted
        counts = np.bincount(samples.labels, samples.row_weights, samples.n_classes)
        router = findings.router or (Router(dict.fromkeys(refits), None) if refits else None)
        return Classifier(
            self.fit.expansion, findings.calibration, self._plan.views, counts, refits, router
        )

    def _refit(self, fit: Fit, refitter: Refitter) -> dict[Pattern, Expansion]:
        """On the final fit's matrices; where there are none, exactly on the rows of the search."""
        samples, candidate, kernels = self._samples, self.findings.candidate, self.final.kernels
        members = range(len(kernels))
        if fit.problem:
            rows, workspace = np.arange(len(samples)), Workspace(fit.problem, fit.spectra)
            mu, norms = fit.solution.mu, fit.solution.mu * fit.solution.theta_norms
            full = Optimum(
                candidate,
                mu,
                mu * fit.objective.scales,
                fit.problem.coefficients,
                np.zeros(0),
                norms,
            )
        else:
            rng = np.random.default_rng(self._plan.options.params.seed)
            rows = tuning_rows(samples, self._plan, self._budget, rng)
            workspace = make_workspace(samples, kernels, rows, rows[:0], candidate.zeta)
            candidate = replace(candidate, alpha=candidate.alpha * len(samples) / len(rows))
            full = workspace.fit(candidate, members, None, LOOSE_TOLERANCE)
        has_view = samples.has(self._plan.views)[:, rows]
        optima = refitter.run(workspace, kernels, members, full, has_view, LOOSE_TOLERANCE)
        return dict(zip(optima, compact([*map(workspace.expansion, optima.values())]), strict=True))

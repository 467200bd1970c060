"""The whole of training: search, assess, and fit the model on all rows."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.classifier import Classifier, Router
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan, evaluates
from mklserve.learn.selection.refits import Pattern
from mklserve.learn.selection.search import shifting
from mklserve.learn.solvers.solve import Fit
from mklserve.learn.training.final_fit import NO_ROWS, FinalFit
from mklserve.learn.training.outer_folds import nested_folds, rehearsal_rows, rehearse, rehearsed
from mklserve.learn.training.tuning import Findings, OutOfFold, Progress, investigate, searches
from mklserve.notices import Notice

_SEARCHED, _FITTED = 0.75, 0.95  # Of the progress that outer folds leave.


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    findings: Findings
    fit: Fit
    seconds: float
    warnings: list[Notice]
    notes: list[str]  # How the figures differ from the model that is served.


def train(
    samples: Samples,
    plan: Plan,
    budget: int = DEFAULT_BUDGET_MB * 2**20,
    progress: Progress = lambda fraction, stage: None,
) -> Trained:
    """`budget` is the memory for kernel matrices, in bytes."""
    start, options = time.perf_counter(), plan.options
    reports, searched = evaluates(options), _SEARCHED * searches(plan)
    outer_share = options.folds / (options.folds + 1) * options.nested
    progress, outer = _within(progress, outer_share, 0.99), _within(progress, 0, outer_share)
    rehearses = reports and not options.nested
    held = rehearsal_rows(samples, options.params.seed) if rehearses else NO_ROWS

    with single_threaded_blas():
        nested = _nested(samples, plan, budget, outer) if options.nested else None
        refits = reports or bool(samples.absent)
        findings = investigate(samples, plan, budget, refits, True, _within(progress, 0, searched))
        final = FinalFit(plan, findings.candidate, budget)
        fitting = _within(progress, searched, _FITTED)
        fit, refitted = final.run(
            samples, findings.refitter, held, lambda fraction: fitting(fraction, "fitting")
        )
        own, notes = findings.out_of_fold, []
        if own and nested:
            findings = replace(findings, out_of_fold=nested)
            notes.append("The figures of views and columns are from the search's own folds.")
        elif own and (not _is_exact(fit) or len(samples) > 2 * len(own.rows)):
            # The search's folds are too unlike the model that will be served to speak for it.
            progress(_FITTED, "evaluating")
            if found := _rehearsal(samples, final, fit, held):
                findings = replace(findings, out_of_fold=found[0], calibration=found[1])
                notes += _untested(samples, found[0])
        if own:
            notes += _differences(samples, fit, len(own.rows), findings.out_of_fold is own)

    return Trained(
        _classifier(samples, plan, findings, fit, refitted),
        findings,
        fit,
        time.perf_counter() - start,
        [*fit.warnings, *final.caveats(fit, len(samples))],
        notes,
    )


def _within(progress: Progress, start: float, end: float) -> Progress:
    return lambda fraction, stage: progress(start + (end - start) * fraction, stage)


def _nested(samples: Samples, plan: Plan, budget: int, progress: Progress) -> OutOfFold:
    def learn(part: Samples) -> Classifier:
        findings = investigate(part, plan, budget, refits=bool(samples.absent))
        fitted = FinalFit(plan, findings.candidate, budget).run(part, findings.refitter)
        return _classifier(part, plan, findings, *fitted)

    return nested_folds(
        samples, plan.options, learn, lambda fraction: progress(fraction, "nested evaluation")
    )


def _rehearsal(
    samples: Samples, final: FinalFit, fit: Fit, held: Array
) -> tuple[OutOfFold, Calibration] | None:
    options, scores = final.plan.options, fit.held_scores
    shifts = shifting(final.candidate, options, samples.groups)
    if scores is not None and len(scores):
        return rehearsed(samples, held, 0 * held, scores, shifts)
    return rehearse(samples, options, shifts, lambda part: final.repeat(fit, part))


def _is_exact(fit: Fit) -> bool:
    return fit.method in ("exact", "working set")


def _untested(samples: Samples, tested: OutOfFold) -> list[str]:
    note = (
        f"Cross-validation tested {len(tested.rows):,} of the {len(samples):,} "
        f"rows{', all with every view' * bool(samples.absent)}."
    )
    return [note] if len(tested.rows) < len(samples) else []


def _differences(samples: Samples, fit: Fit, n_searched: int, is_all_searched: bool) -> list[str]:
    if _is_exact(fit) and n_searched == len(samples):
        return []
    what = "Tuning and the figures of views and columns"
    what = "All cross-validated figures" if is_all_searched else what
    served = {"regions": "in regions", "low-rank": "low-rank"}.get(fit.method, "exact")
    return [
        f"{what} are from exact fits on {n_searched:,} rows. The served model is "
        f"{served}, on {len(samples):,} rows."
    ]


def _classifier(
    samples: Samples, plan: Plan, findings: Findings, fit: Fit, refits: Mapping[Pattern, Expansion]
) -> Classifier:
    counts = np.bincount(samples.labels, samples.row_weights, samples.n_classes)
    router = findings.router or (Router(dict.fromkeys(refits), None) if refits else None)
    return Classifier(fit.expansion, findings.calibration, plan.views, counts, refits, router)

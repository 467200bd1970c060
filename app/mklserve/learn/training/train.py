"""The whole of training: search, assess, and fit the model on all rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.classifier import Classifier, Router
from mklserve.learn.donors import Donors
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.gram.expansion import Expansion
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan, evaluates
from mklserve.learn.selection.refits import Pattern
from mklserve.learn.selection.search import shifting
from mklserve.learn.solvers.solve import Fit
from mklserve.learn.spread import HERE, Spread
from mklserve.learn.training import large_folds
from mklserve.learn.training.final_fit import NO_ROWS, FinalFit
from mklserve.learn.training.tuning import OutOfFold, Progress, Tuned, searches, tune
from mklserve.notices import Notice

_SEARCHED, _FITTED = 0.75, 0.95


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    tuned: Tuned
    fit: Fit

    warnings: list[Notice]
    notes: list[str]  # How the figures differ from the model that is served.
    tested: OutOfFold | None  # If the search's folds could not speak for this fit.


def train(
    samples: Samples,
    plan: Plan,
    budget: int = DEFAULT_BUDGET_MB * 2**20,
    progress: Progress = lambda fraction, stage: None,
    spread: Spread = HERE,
) -> Trained:
    """`budget` is the memory for kernel matrices, in bytes."""
    options = plan.options
    reports, searched = evaluates(options), _SEARCHED * searches(plan)
    may_split = reports and not options.asked
    held = large_folds.rows_to_hold_out(samples, options.params.seed) if may_split else NO_ROWS

    with single_threaded_blas():
        refits = reports or bool(samples.absent)
        searching = within(progress, 0, searched)
        tuned = spread.once(lambda: tune(samples, plan, budget, refits, True, searching))
        final = FinalFit(plan, tuned.candidate, budget, spread)
        fitting = within(progress, searched, _FITTED)
        fit, refitted = final.run(
            samples, tuned.refits, held, lambda fraction: fitting(fraction, "fitting")
        )
        first, notes, split = tuned.out_of_fold, [], None
        if first and may_split and (not _is_exact(fit) or len(samples) > 2 * len(first.rows)):
            # The search's folds are too unlike the model that will be served to speak for it.
            progress(_FITTED, "evaluating")
            if split := _test_final_fit(samples, final, fit, held):
                tuned = replace(tuned, calibration=split[1])
                notes += _untested(samples, split[0])
        if first:
            notes += _differences(samples, fit, len(first.rows), may_split and not split)

    return Trained(
        _classifier(samples, plan, tuned, fit, refitted),
        tuned,
        fit,
        [*fit.warnings, *final.caveats(fit, len(samples))],
        notes,
        split[0] if split else None,
    )


def learn(samples: Samples, plan: Plan, budget: int, refits: bool) -> tuple[Classifier, Tuned]:
    """`train` without its report, for an outer fold."""
    with single_threaded_blas():
        tuned = tune(samples, plan, budget, refits or bool(samples.absent))
        fitted = FinalFit(plan, tuned.candidate, budget).run(samples, tuned.refits)
    return _classifier(samples, plan, tuned, *fitted), tuned


def within(progress: Progress, start: float, end: float) -> Progress:
    return lambda fraction, stage: progress(start + (end - start) * fraction, stage)


def _test_final_fit(
    samples: Samples, final: FinalFit, fit: Fit, held: Array
) -> tuple[OutOfFold, Calibration] | None:
    options, scores = final.plan.options, fit.held_scores
    shifts = shifting(final.candidate, options, samples.groups)
    if scores is not None and len(scores):
        return large_folds.calibrated(samples, held, 0 * held, scores, shifts)
    return large_folds.in_folds(samples, options, shifts, lambda part: final.repeat(fit, part))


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
    samples: Samples, plan: Plan, tuned: Tuned, fit: Fit, refits: Mapping[Pattern, Expansion]
) -> Classifier:
    counts = np.bincount(samples.labels, samples.row_weights, samples.n_classes)
    router = tuned.router or (Router(dict.fromkeys(refits), None) if refits else None)
    found = Classifier(fit.expansion, tuned.calibration, plan.views, counts, refits, router)
    return (
        replace(found, donors=Donors.of(samples, found.features_read))
        if tuned.calibration
        else found
    )

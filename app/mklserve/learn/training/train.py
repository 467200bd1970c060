"""The whole of training: search, assess, and fit the model on all rows."""

from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.classifier import Classifier
from mklserve.learn.donors import Donors
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB
from mklserve.learn.held_out import HeldOut
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.routing import Router
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.learn.solvers.solve import Fit
from mklserve.learn.spread import HERE, Spread
from mklserve.learn.training.final_fit import FinalFit
from mklserve.learn.training.large_folds import large_splits, rows_to_hold_out, tested_in
from mklserve.learn.training.tuning import Progress, Testing, Tuned, searches, tune, within
from mklserve.notices import Notice

_SEARCHED, _FITTED = 0.75, 0.95


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    tuned: Tuned
    fit: Fit
    warnings: list[Notice]
    notes: list[str]  # How the figures differ from the model that is served.
    held_out: HeldOut | None  # Held-out predictions for the reported figures.
    seen_before: HeldOut | None  # On random folds, if a tie was found.


def train(
    samples: Samples,
    plan: Plan,
    budget: int = DEFAULT_BUDGET_MB * 2**20,
    testing: Testing = "none",
    progress: Progress = lambda fraction, stage: None,
    spread: Spread = HERE,
) -> Trained:
    """`budget` is the memory for kernel matrices, in bytes. `testing` never changes the model."""
    searched = _SEARCHED if searches(plan) else 0
    searching, fitting = within(progress, 0, searched), within(progress, searched, _FITTED)
    tie, options = samples.tie, plan.options
    tuned_on = samples.for_tuning()
    with single_threaded_blas():
        tuned = spread.once(lambda: tune(tuned_on, plan, budget, testing, searching))
        splits = large_splits(samples, options) if tuned.router else None
        final = FinalFit(plan, tuned.candidate, budget, spread)
        fit, refits = final.run(
            samples, tuned.refits, rows_to_hold_out(splits), lambda done: fitting(done, "fitting")
        )
        counts = samples.class_counts(np.arange(len(samples)))
        router = tuned.router or Router(dict.fromkeys([plan.all_views, *refits]), counts)
        held_out, is_searched = tuned.held_out, True
        is_unlike = not _is_exact(fit) or len(samples) > 2 * tuned.searched_rows
        if splits and (is_unlike or tuned_on is not samples):
            # The search's folds do not estimate the served model's accuracy on new subjects.
            progress(_FITTED, "evaluating")
            split, calibration = tested_in(splits, samples, final, fit)
            router = replace(
                router, calibrations={**router.calibrations, plan.all_views: calibration}
            )
            if testing == "search folds":
                held_out, is_searched = split, False
        seen_before = None
        if tie and tie.was_found and tuned.router:
            at_random = large_splits(samples.untied(), options)
            seen_before = (
                tested_in(at_random, samples.untied(), final, fit)[0] if at_random else None
            )

    classifier = Classifier(fit.expansion, plan.views, router, refits)
    if router.calibration:
        classifier = replace(classifier, donors=Donors.of(samples, classifier.features_read))
    warnings = [*fit.warnings, *final.caveats(fit, len(samples))]
    notes = _notes(samples, fit, tuned.searched_rows, held_out, is_searched) if tuned.router else []
    return Trained(classifier, tuned, fit, warnings, notes, held_out, seen_before)


def _is_exact(fit: Fit) -> bool:
    return fit.method in ("exact", "working set")


def _notes(
    samples: Samples, fit: Fit, n_searched: int, held_out: HeldOut | None, is_searched: bool
) -> list[str]:
    notes, kind = [], held_out and held_out.kind
    if held_out and kind == "split" and len(held_out.rows) < len(samples):
        which = ", all with every view" if samples.absent else ""
        notes.append(
            f"Cross-validation tested {len(held_out.rows):,} of the {len(samples):,} rows{which}."
        )
    if not _is_exact(fit) or n_searched < len(samples):
        what = "Tuning and the figures of views and columns"
        what = "All cross-validated figures" if is_searched and kind == "cross-validation" else what
        served = {"regions": "in regions", "low-rank": "low-rank"}.get(fit.method, "exact")
        notes.append(
            f"{what} are from exact fits on {n_searched:,} rows. The served model is "
            f"{served}, on {len(samples):,} rows."
        )
    return notes

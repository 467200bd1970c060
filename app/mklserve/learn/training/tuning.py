"""What is known before the final fit: the chosen candidate, and what the folds say of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.held_out import HeldOut
from mklserve.learn.routing import Router
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import CrossValidation, FoldStore
from mklserve.learn.selection.plan import Plan, algorithms, evaluates, tunes
from mklserve.learn.selection.policy import affordable_sets
from mklserve.learn.selection.refits import Refits
from mklserve.learn.selection.search import SearchRecord, given_candidates
from mklserve.learn.solvers.workspace import Candidate
from mklserve.learn.training.choosing import choose, search_splits
from mklserve.learn.training.explaining import (
    importance_of_features,
    importance_of_kernels,
    importance_of_views,
)
from mklserve.learn.training.nesting import Wanted, in_shared_folds

Progress = Callable[[float, str], None]
# How the search's folds test the model: not at all, as they are, or as outer folds.
Testing = Literal["none", "search folds", "nested"]

_SEARCHED_BEFORE_NESTING = 0.35


@dataclass(frozen=True)
class Tuned:
    """It holds none of the folds' matrices, so they are freed before the final fit needs room."""

    candidate: Candidate
    refits: Refits | None = None  # None if rows that lack views get no fits of their own.
    search: SearchRecord | None = None
    merit: float | None = None  # In the folds, if a search chose the setting, now or earlier.
    # The rest is known only if the plan evaluates.
    router: Router | None = None
    searched_rows: int = 0
    held_out: HeldOut | None = None
    view_importance: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    kernel_importance: Sequence[tuple[float, float]] = ()
    feature_importance: Mapping[str, Array] = field(default_factory=dict)


def within(progress: Progress, start: float, end: float) -> Progress:
    return lambda fraction, stage: progress(start + (end - start) * fraction, stage)


def searches(plan: Plan) -> bool:
    return tunes(plan.options) or evaluates(plan.options)


def tune(samples: Samples, plan: Plan, budget: int, testing: Testing, progress: Progress) -> Tuned:
    options = plan.options
    if not searches(plan):
        kernel_set, algorithm = affordable_sets(plan, samples, budget)[0], algorithms(options)[0]
        (candidate,) = given_candidates(plan, kernel_set, algorithm, samples.n_classes)
        return Tuned(candidate, {} if samples.absent and len(plan.views) > 1 else None)

    splits = search_splits(samples, plan, budget)
    store = FoldStore(samples, plan, splits.rows)
    searched = _SEARCHED_BEFORE_NESTING if testing == "nested" else 1
    choice = choose(
        CrossValidation(store, splits),
        budget,
        evaluates(options),
        lambda fraction: progress(searched * fraction, "searching"),
    )
    record = choice.search.record(choice.best) if tunes(options) else None
    merit = choice.best.merit if record or options.params.kernel_set else None
    if not evaluates(options):
        return Tuned(choice.best.candidate, choice.refits, record, merit)

    progress(searched, "assessing")
    router = choice.router(np.arange(len(samples)))
    assert router.calibration is not None
    of_views = importance_of_views(choice, router.calibration.offsets)
    of_kernels = importance_of_kernels(choice, router.calibration.offsets)
    of_features = importance_of_features(choice, router.calibration)
    held_out = choice.search_predictions(judges_views=True) if testing == "search folds" else None
    if testing == "nested":
        report = within(progress, searched, 1)
        outer = in_shared_folds(
            store,
            splits,
            budget,
            Wanted(view_variants=True),
            lambda fraction: report(fraction, "nested evaluation"),
        )
        held_out = HeldOut.gather("nested", samples, [(splits, [fold.answers for fold in outer])])
    return Tuned(
        choice.best.candidate,
        choice.refits,
        record,
        merit,
        router,
        len(splits.rows),
        held_out,
        of_views,
        of_kernels,
        of_features,
    )

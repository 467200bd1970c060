"""What is known before the final fit: the chosen candidate, and what its folds say of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mklserve.learn.arrays import Array
from mklserve.learn.assessment import Assessment, OutOfFold
from mklserve.learn.evidence.calibration import Calibration
from mklserve.learn.routing import Router
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan, evaluates, tunes
from mklserve.learn.selection.refits import Refitter
from mklserve.learn.selection.search import Search, fixed_candidate
from mklserve.learn.solvers.candidate import Candidate
from mklserve.schemas import Tuning, ViewWeight

Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class Findings:
    """It holds none of the folds' matrices, so they are freed before the final fit needs room."""

    candidate: Candidate
    refitter: Refitter | None = None
    tuning: Tuning | None = None
    calibration: Calibration | None = None
    router: Router | None = None
    out_of_fold: OutOfFold | None = None
    views: Sequence[ViewWeight] = ()
    feature_importance: Mapping[str, Array] = field(default_factory=dict)


def searches(plan: Plan) -> bool:
    return tunes(plan.options) or evaluates(plan.options)


def investigate(
    samples: Samples,
    plan: Plan,
    budget: int,
    refits: bool,
    explains: bool = False,
    progress: Progress = lambda fraction, stage: None,
) -> Findings:
    """`refits` prepares for rows that lack views; `explains` adds what only a report needs."""
    options, refits = plan.options, refits and len(plan.views) > 1
    if not searches(plan):
        refitter = Refitter(plan.views, {}) if refits else None
        return Findings(fixed_candidate(plan, samples, budget), refitter)
    search = Search(samples, plan, budget, lambda fraction: progress(fraction, "searching"))
    best = search.run()
    refitter = search.refitter(best) if refits else None
    found = Findings(best.candidate, refitter, search.record(best) if tunes(options) else None)
    if not evaluates(options):
        return found
    progress(1, "assessing")
    assessed = Assessment(samples, plan, search.folds, best, refitter)
    found = replace(found, calibration=assessed.calibration, router=assessed.router)
    if not explains:
        return found
    return replace(
        found,
        out_of_fold=assessed.out_of_fold,
        views=assessed.views(search.runners_up(best)),
        feature_importance=assessed.feature_importance(),
    )

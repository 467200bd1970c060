"""Folds that test all of training: each one's rows are answered by a model that was tuned, fitted
and calibrated without them.

An outer fold's inner folds are the other outer folds. The fit that leaves out folds i and j then
serves both, and those that leave out one fold are the final model's own search. With five folds
that is 15 sets of matrices, where separate searches would make 35.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.classifier import features_read
from mklserve.learn.held_out import Answers, HeldOut
from mklserve.learn.routing import Router
from mklserve.learn.samples import Samples
from mklserve.learn.selection.folds import CrossValidation, FoldStore
from mklserve.learn.selection.plan import Plan, evaluates, tunes
from mklserve.learn.selection.refits import Refits, refit_all
from mklserve.learn.selection.search import most_tuning_rows
from mklserve.learn.solvers.workspace import Candidate
from mklserve.learn.splits import Splits, assign_periods
from mklserve.learn.training.calibrating import RawScores
from mklserve.learn.training.choosing import choose, search_splits
from mklserve.learn.training.final_fit import LOOSE_TOLERANCE, FinalFit
from mklserve.options import LearningOptions

# With more independent rows or groups than this, tuning on them moves their accuracy by less than
# half a point (benchmarks/optimism.py).
_MOST_ROWS_NESTED = 1500


def is_optimistic_if_tuned(samples: Samples) -> bool:
    """Whether tuning on these rows would raise their own accuracy by enough to matter."""
    groups = samples.for_tuning().groups
    return (len(samples) if groups is None else len(np.unique(groups))) <= _MOST_ROWS_NESTED


def can_nest(samples: Samples) -> bool:
    """Every outer fold must leave two rows to tune on."""
    largest = 1 if samples.groups is None else np.bincount(samples.groups).max()
    if samples.times is not None:
        largest = max(largest, np.sum(assign_periods(samples.times, 2) >= 0))
    return bool(len(samples) - largest >= 2)


def nests(options: LearningOptions, samples: Samples) -> bool:
    if options.asked or options.nested is False:
        return bool(options.asked)
    return (
        tunes(options)
        and evaluates(options)
        and is_optimistic_if_tuned(samples)
        and can_nest(samples)
    )


def shares_matrices(samples: Samples, plan: Plan, budget: int) -> bool:
    """The inner folds' matrices take as much room again as the search's own."""
    return len(samples) <= most_tuning_rows(samples, plan, budget // 2)


@dataclass(frozen=True)
class Wanted:
    """What to keep of each outer fold, beside its answers."""

    view_variants: bool = False
    inner_answers: bool = False


@dataclass(frozen=True)
class OuterFold:
    answers: Answers
    features_read: Array
    inner: HeldOut | None  # Predictions of the inner folds.


def outer_folds(
    samples: Samples, plan: Plan, splits: Splits, budget: int, wanted: Wanted
) -> list[OuterFold]:
    if shares_matrices(samples, plan, budget):
        return in_shared_folds(FoldStore(samples, plan, splits.rows), splits, budget, wanted)
    return [_apart(samples, plan, splits, fold, budget, wanted) for fold in splits.folds]


def in_shared_folds(
    store: FoldStore,
    splits: Splits,
    budget: int,
    wanted: Wanted,
    progress: Callable[[float], None] = lambda fraction: None,
) -> list[OuterFold]:
    samples, plan, outer = store.samples, store.plan, CrossValidation(store, splits)
    rng = np.random.default_rng([plan.options.params.seed, 2])
    inner = [splits.inside(fold, samples, plan.options.folds, rng) for fold in splits.folds]
    sets = {name: np.isin(range(len(plan.kernels)), own) for name, own in plan.kernel_sets.items()}
    results = []
    for number, fold in enumerate(outer.folds):
        progress(number / len(inner))
        store.keep_only(inner[number:])
        choice = choose(CrossValidation(store, inner[number], True), budget, wanted.view_variants)
        candidate, workspace = choice.best.candidate, fold.workspace
        members = plan.kernel_sets[candidate.kernel_set]
        optimum = workspace.fit(candidate, members, None, LOOSE_TOLERANCE)
        optima = {plan.all_views: optimum}
        if choice.refits is not None:
            has_view = samples.has(plan.views)[:, fold.train]
            given = (choice.refits, plan.view_numbers, sets, has_view, LOOSE_TOLERANCE)
            optima |= refit_all(workspace, optimum, *given)
        by_fit = {pattern: each.held_out_scores for pattern, each in optima.items()}
        scores = RawScores(samples, plan.views, fold.held_out, by_fit).among(
            outer.tested_in(number)
        )
        results.append(
            OuterFold(
                scores.answers(choice.router(fold.train), wanted.view_variants),
                features_read(workspace.expansion(optimum)),
                choice.search_predictions(False) if wanted.inner_answers else None,
            )
        )
    return results


def _apart(
    samples: Samples, plan: Plan, splits: Splits, fold: int, budget: int, wanted: Wanted
) -> OuterFold:
    """A search and a final fit of its own, as on any table of this many rows."""
    train, test = (np.sort(splits.rows[rows]) for rows in (splits.trains(fold), splits.tests(fold)))
    part = samples.take(train)
    candidate, refits, router, inner = _searched(part, plan, budget, wanted)
    fit, refitted = FinalFit(plan, candidate, budget).run(part, refits)
    scorers = {plan.all_views: fit.expansion, **refitted}
    by_fit = {pattern: scorer.scores(samples.features[test]) for pattern, scorer in scorers.items()}
    return OuterFold(
        RawScores(samples, plan.views, test, by_fit).answers(router, wanted.view_variants),
        features_read(fit.expansion),
        inner and replace(inner, rows=train[inner.rows]),
    )


def _searched(
    samples: Samples, plan: Plan, budget: int, wanted: Wanted
) -> tuple[Candidate, Refits | None, Router, HeldOut | None]:
    """The folds' matrices are freed on return, before the final fit needs their room."""
    splits = search_splits(samples, plan, budget)
    folds = CrossValidation(FoldStore(samples, plan, splits.rows), splits)
    choice = choose(folds, budget, wanted.view_variants)
    inner = choice.search_predictions(False) if wanted.inner_answers else None
    return choice.best.candidate, choice.refits, choice.router(np.arange(len(samples))), inner

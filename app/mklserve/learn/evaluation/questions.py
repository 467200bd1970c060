"""Asks all of a study's questions, on the same outer folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation import learning_curve, panels
from mklserve.learn.evaluation.covariates import CovariateFigures, Covariates, covariate_figures
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.measures import auc
from mklserve.learn.evaluation.outer_folds import Run, draw_folds, hold_out_all, repeats
from mklserve.learn.evaluation.permutations import shuffled
from mklserve.learn.evaluation.recipes import (
    CHANCES,
    COVARIATES_ALONE,
    SCORES,
    WITH_COVARIATES,
    ModelRecipe,
)
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.learn.spread import Spread
from mklserve.learn.training.tuning import OutOfFold
from mklserve.options import LearningOptions


@dataclass(frozen=True)
class Nested:
    """All probabilities are repeats x rows x classes."""

    out_of_fold: OutOfFold
    panels: Mapping[int, Array]  # By size.
    picked: Sequence[Mapping[int, Array]]  # By each fold: each panel's features.
    covariates: CovariateFigures | None
    learning_curve: Sequence[tuple[int, Array]]  # With the mean number of training rows.
    shuffled_aucs: Sequence[float]


def training_count(options: LearningOptions, samples: Samples) -> int:
    """How many searches, each with its final fit, a model and its questions take."""
    if not options.asked:
        return 1
    n_repeats, n_sizes = repeats(options, samples), len(panels.sizes(options)) or 1
    draws = n_repeats * (1 + len(learning_curve.SHARES) * options.learning_curve)
    draws += options.permutations or 0
    return 1 + options.folds * (draws * n_sizes + n_repeats * bool(options.covariates))


def sharing_time(plan: Plan, count: int) -> Plan:
    """All searches get even parts of the time budget, so the folds test what is served."""
    if (seconds := plan.options.time_budget) is None:
        return plan
    return replace(plan, options=plan.options.model_copy(update={"time_budget": seconds / count}))


def ask(
    samples: Samples,
    plan: Plan,
    budget: int,
    covariates: Covariates | None,
    spread: Spread,
    progress: Callable[[float], None],
) -> Nested:
    options, labels, groups = plan.options, samples.labels, samples.groups
    seed, plain = options.params.seed, ModelRecipe(plan, budget)
    rng = np.random.default_rng([seed, 1])
    fold_of = draw_folds(labels, groups, options.folds, repeats(options, samples), rng)
    shares = learning_curve.SHARES if options.learning_curve else ()
    on_parts = [learning_curve.OnFewerRows(plain, share, seed) for share in shares]
    shuffles = [shuffled(labels, groups, rng) for _ in range(options.permutations or 0)]
    runs = [
        Run(ModelRecipe(plan, budget, True, covariates), labels, fold_of),
        *(Run(recipe, labels, fold_of) for recipe in on_parts),
        *(Run(plain, each, draw_folds(each, groups, options.folds, 1, rng)) for each in shuffles),
    ]
    results = iter(hold_out_all(samples, runs, spread, progress))
    whole = next(results)
    found, chances = whole.by_row, whole.by_row[CHANCES]

    trains = [np.flatnonzero(own != fold) for own in fold_of for fold in np.unique(own)]
    curve = [
        (round(np.mean([len(on.rows(samples, t)) for t in trains])), next(results).by_row[CHANCES])
        for on in on_parts
    ]
    areas = [
        auc(result.by_row[CHANCES], each) for each, result in zip(shuffles, results, strict=True)
    ]
    by_views = {name: values for name, values in found.items() if isinstance(name, tuple)}
    return Nested(
        OutOfFold(np.arange(len(samples)), fold_of, found[SCORES], chances, by_views),
        {size: found[size] for size in panels.sizes(options)},
        whole.picked,
        covariate_figures(
            covariates.strata,
            chances,
            found[COVARIATES_ALONE],
            found[WITH_COVARIATES],
            labels,
            Dependence(groups, in_folds=True),
        )
        if covariates
        else None,
        [*curve, (round(np.mean([*map(len, trains)])), chances)] if curve else [],
        [area.value if area else 0.5 for area in areas],
    )

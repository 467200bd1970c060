"""Asks all of a study's questions, on the same outer folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mklserve.learn.evaluation import learning_curve, panels
from mklserve.learn.evaluation.covariates import Covariates
from mklserve.learn.evaluation.cross_predict import Run, cross_predict
from mklserve.learn.evaluation.measures import auc_of
from mklserve.learn.evaluation.permutations import shuffled
from mklserve.learn.evaluation.recipes import ModelRecipe
from mklserve.learn.held_out import HeldOut
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.learn.selection.search import tuning_rows
from mklserve.learn.splits import Splits
from mklserve.learn.spread import Spread
from mklserve.learn.training.nesting import nests, shares_matrices
from mklserve.options import LearningOptions

_ROWS_WORTH_REPEATING, _MOST_REPEATS = 800, 5


@dataclass(frozen=True)
class Asked:
    held_out: HeldOut
    learning_curve: Sequence[tuple[int, HeldOut]]  # With the mean number of training rows.
    shuffled_aucs: Sequence[float]


def repeats(options: LearningOptions, samples: Samples) -> int:
    """With times, given folds, or no more groups than folds, every draw would be the same."""
    has_few_groups = samples.groups is not None and len(np.unique(samples.groups)) <= options.folds
    if (
        not options.asked
        or has_few_groups
        or samples.times is not None
        or samples.folds is not None
    ):
        return 1
    return options.repeats or int(np.clip(_ROWS_WORTH_REPEATING // len(samples), 1, _MOST_REPEATS))


def training_count(options: LearningOptions, samples: Samples) -> int:
    """How many searches, each with its final fit, a model and its questions take."""
    if not nests(options, samples):
        return 1
    n_repeats, n_sizes = repeats(options, samples), len(panels.sizes(options)) or 1
    draws = n_repeats * (1 + len(learning_curve.SHARES) * options.learning_curve)
    draws += options.permutations or 0
    beside = n_repeats * (bool(options.covariates) + bool(options.panel))
    return 1 + options.folds * (draws * n_sizes + beside)


def sharing_time(plan: Plan, count: int) -> Plan:
    """Divides the time budget evenly among all searches, so that the folds' models are tuned as the
    served one is."""
    if (seconds := plan.options.time_budget) is None:
        return plan
    return replace(plan, options=plan.options.model_copy(update={"time_budget": seconds / count}))


def ask(
    samples: Samples,
    plan: Plan,
    budget: int,
    covariates: Covariates | None,
    unrestricted: Plan | None,
    spread: Spread,
    progress: Callable[[float], None],
) -> Asked:
    options, labels, plain = plan.options, samples.labels, ModelRecipe(plan, budget)
    rng = np.random.default_rng(options.params.seed)  # The first draw is then the search's own.

    def draw(labelled: Samples) -> Splits:
        rows = tuning_rows(labelled, len(labelled), options.folds, rng)
        return Splits.draw(labelled, rows, options.folds, rng)

    draws = [draw(samples) for _ in range(repeats(options, samples))]
    shares = learning_curve.SHARES if options.learning_curve else ()
    on_parts = [[learning_curve.on_part(samples, d, share, rng) for d in draws] for share in shares]
    shuffles = [
        shuffled(labels, samples.groups, rng, samples.times)
        for _ in range(options.permutations or 0)
    ]
    runs = [
        Run(ModelRecipe(plan, budget, True, covariates, unrestricted), labels, draws),
        *(Run(plain, labels, each) for each in on_parts),
        *(Run(plain, each, [draw(replace(samples, labels=each))]) for each in shuffles),
    ]
    by_fold = not shares_matrices(samples, plan, budget)
    results = cross_predict(samples, runs, by_fold, spread, progress)
    whole = next(results)
    curve = [(_mean_training_rows(each), next(results)) for each in on_parts]
    areas = [area.value if (area := auc_of(result)) else 0.5 for result in results]
    return Asked(whole, [*curve, (_mean_training_rows(draws), whole)] if curve else [], areas)


def _mean_training_rows(draws: Sequence[Splits]) -> int:
    sizes = [splits.trains(fold).sum() for splits in draws for fold in splits.folds]
    return round(float(np.mean(sizes)))

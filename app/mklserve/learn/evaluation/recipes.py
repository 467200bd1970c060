"""The model's own recipe, and those that share its fits: fewer views, panels and covariates."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation import panels
from mklserve.learn.evaluation.covariates import Covariates
from mklserve.learn.evaluation.outer_folds import Answers
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.learn.training.train import learn

SCORES, CHANCES, COVARIATES_ALONE, WITH_COVARIATES = "scores", "chances", "alone", "together"


@dataclass(frozen=True)
class ModelRecipe:
    """Its answers from fewer views are named by their pattern, and a panel's by its size."""

    plan: Plan
    budget: int
    judges_views: bool = False
    covariates: Covariates | None = None

    def __call__(self, samples: Samples, train: Array, held: Array) -> Answers:
        plan, part, test = self.plan, samples.take(train), samples.take(held)
        sizes = panels.sizes(plan.options)
        learned = {
            size: learn(part, plan.with_panel(size or None), self.budget, self.judges_views)
            for size in sizes or [0]
        }
        inner = {
            size: tuned.out_of_fold for size, (_, tuned) in learned.items() if tuned.out_of_fold
        }
        rows = next(iter(inner.values())).rows
        size = panels.fewest_as_good(
            {size: found.probabilities for size, found in inner.items()}, part.labels[rows]
        )
        classifier = learned[size][0]
        scored = classifier.score(test.features, test.absent)
        found: dict[Hashable, Array] = {SCORES: scored.scores, CHANCES: scored.probabilities()}
        for pattern in classifier.refits if self.judges_views else ():
            hidden = {
                v: np.ones(len(held), bool) for n, v in enumerate(plan.views) if n not in pattern
            }
            found[pattern] = classifier.score(
                test.features, {**test.absent, **hidden}
            ).probabilities()
        found |= {size: learned[size][0].score(test.features).probabilities() for size in sizes}
        if self.covariates:
            found[COVARIATES_ALONE], found[WITH_COVARIATES] = self.covariates.answer(
                samples, train, held, self.budget, inner[size], found[CHANCES]
            )
        return Answers(found, {size: learned[size][0].features_read for size in sizes})

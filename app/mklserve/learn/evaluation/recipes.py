"""The model's own recipe, with its variants: fewer views, panels and covariates."""

from dataclasses import dataclass, replace

from mklserve.learn.evaluation import panels
from mklserve.learn.evaluation.covariates import Covariates, with_covariates
from mklserve.learn.held_out import Answers, Variant
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.learn.splits import Splits
from mklserve.learn.training.nesting import OuterFold, Wanted, outer_folds


@dataclass(frozen=True)
class ModelRecipe:
    plan: Plan
    budget: int
    judges_views: bool = False
    covariates: Covariates | None = None
    unrestricted: Plan | None = None  # Beside a panel, the model that reads all the columns.

    def __call__(self, samples: Samples, splits: Splits) -> list[Answers]:
        sizes = panels.sizes(self.plan.options)
        wanted = Wanted(self.judges_views, inner_answers=bool(sizes or self.covariates))
        plans = [self.plan.with_panel(size) for size in sizes] or [self.plan]
        by_plan = [outer_folds(samples, plan, splits, self.budget, wanted) for plan in plans]
        folds = by_plan[0]
        if sizes:
            by_fold = zip(*by_plan, strict=True)
            folds = [_with_best_panel(dict(zip(sizes, own, strict=True))) for own in by_fold]
        if self.unrestricted:
            whole = outer_folds(samples, self.unrestricted, splits, self.budget, Wanted())
            folds = [_beside_all_columns(*pair) for pair in zip(folds, whole, strict=True)]
        if self.covariates is None:
            return [fold.answers for fold in folds]
        known = self.covariates.outer_folds(samples, splits, self.budget)
        return [with_covariates(*pair) for pair in zip(folds, known, strict=True)]


def _with_best_panel(by_size: dict[int, OuterFold]) -> OuterFold:
    """The size is chosen inside the fold too."""
    inner = {size: fold.inner for size, fold in by_size.items() if fold.inner}
    truth = next(iter(inner.values()))
    best = by_size[panels.fewest_as_good({s: each.ranking for s, each in inner.items()}, truth)]
    answers = replace(
        best.answers,
        variants={
            Variant("panel", (s,)): fold.answers.probabilities for s, fold in by_size.items()
        },
        panels={size: fold.features_read for size, fold in by_size.items()},
    )
    return replace(best, answers=answers)


def _beside_all_columns(fold: OuterFold, whole: OuterFold) -> OuterFold:
    variants = {**fold.answers.variants, panels.ALL_COLUMNS: whole.answers.probabilities}
    return replace(fold, answers=replace(fold.answers, variants=variants))

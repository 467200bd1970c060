"""What do the views add to the covariates, and does their signal hold within each covariate?

The covariates get a model of their own. It is joined with the model of the views by a logistic
regression on both models' out-of-fold answers (pre-validation: Tibshirani and Efron, 2002). As one
more view, a few clinical columns would be drowned, and the gain would be understated.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax, softmax

from mklserve.learn.arrays import Array, Matrix
from mklserve.learn.evaluation.intervals import Dependence, Interval
from mklserve.learn.evaluation.measures import auc
from mklserve.learn.held_out import Answers, HeldOut, Variant
from mklserve.learn.samples import Samples
from mklserve.learn.selection.plan import Plan
from mklserve.learn.splits import Splits
from mklserve.learn.training.nesting import OuterFold, Wanted, outer_folds

ALONE, WITH_VIEWS = Variant("covariates"), Variant("with covariates")
_PRIOR = 1.0  # A prior, measured in rows, that holds the two factors near 1 and the offsets near 0.


@dataclass(frozen=True)
class Covariates:
    features: Matrix
    plan: Plan
    strata: Mapping[str, Array]  # For each categorical one, a number for each row; -1 if missing.

    def outer_folds(self, samples: Samples, splits: Splits, budget: int) -> list[OuterFold]:
        indicators = self.plan.layout.indicators
        own = replace(
            samples, features=self.features, indicators=indicators, absent={}, owners=None
        )
        return outer_folds(own, self.plan, splits, budget, Wanted(inner_answers=True))


def with_covariates(of_views: OuterFold, of_covariates: OuterFold) -> Answers:
    """With two more variants: the covariates alone, and joined with the views."""
    first, second, answers = of_covariates.inner, of_views.inner, of_views.answers
    assert first is not None
    assert second is not None
    _, here, there = np.intersect1d(first.rows, second.rows, return_indices=True)
    # The two may have tested the fold's rows in different orders.
    order = np.argsort(of_covariates.answers.rows)[np.argsort(np.argsort(answers.rows))]
    alone = of_covariates.answers.probabilities[order]
    known = [first.ranking[0, here], second.ranking[0, there]]
    joined = _joined(known, first.labels[here], [alone, answers.probabilities])
    return replace(answers, variants={**answers.variants, ALONE: alone, WITH_VIEWS: joined})


def _joined(known: list[Array], labels: Array, new: list[Array]) -> Array:
    """A factor for each model's log probabilities, and an offset for each class."""
    from scipy.optimize import minimize  # Slow to import, and predictions do without.

    logs, new_logs = (np.log(np.maximum(probabilities, 1e-6)) for probabilities in (known, new))
    truth = labels[:, None] == np.arange(logs.shape[2])
    usual = np.concatenate([[1, 1], -np.log((truth.sum(axis=0) + 1) / len(labels))])

    def exponents(values: Array, inputs: Array) -> Array:
        return np.asarray(np.tensordot(values[:2], inputs, 1) + values[2:])

    def loss(values: Array) -> tuple[float, Array]:
        fitted, away = log_softmax(exponents(values, logs), axis=1), values - usual
        errors = np.exp(fitted) - truth
        slopes = np.concatenate([np.tensordot(logs, errors, 2), errors.sum(axis=0)])
        return -fitted[truth].sum() + _PRIOR * away @ away / 2, slopes + _PRIOR * away

    return np.asarray(softmax(exponents(minimize(loss, usual, jac=True).x, new_logs), axis=1))


@dataclass(frozen=True)
class Within:
    column: str
    auc: float | None  # None if no rows that share a value differ in class.
    interval: Interval | None
    vanishes: bool


@dataclass(frozen=True)
class CovariateFigures:
    auc_alone: float
    auc_alone_interval: Interval
    auc_together: float
    gain: float
    gain_interval: Interval
    within: list[Within]

    @property
    def explain_the_label(self) -> bool:
        """Covariates that say nothing of the label cannot be what a model has learned."""
        return self.auc_alone_interval[0] > 0.5


def covariate_figures(strata: Mapping[str, Array], held_out: HeldOut) -> CovariateFigures:
    taught, labels = held_out.taught, held_out.labels[held_out.taught]
    dependence, weights = Dependence.of(held_out).among(taught), held_out.weights[taught]
    by_model = held_out.ranking, held_out.variants[ALONE], held_out.variants[WITH_VIEWS]
    from_views, alone, together = (probabilities[:, taught] for probabilities in by_model)

    def within(column: str, codes: Array) -> Within:
        rows = codes >= 0
        given, among = (from_views[:, rows], labels[rows]), dependence.among(rows)
        inside, overall = (auc(*given, each, weights[rows]) for each in (codes[rows], None))
        if inside is None or overall is None:
            return Within(column, None, None, overall is not None)
        # The strata are fixed by the question, so they are not treated as a sample of groups.
        if among.groups is not None and _is_constant_in(among.groups, codes[rows]):
            among = replace(among, groups=None)
        interval = among.of_auc(inside)
        has_fallen = among.of_difference(overall - inside)[0] > 0
        return Within(column, inside.value, interval, interval[0] <= 0.5 and has_fallen)

    first, second = (auc(each, labels, weights=weights) for each in (alone, together))
    assert first is not None
    assert second is not None
    return CovariateFigures(
        first.value,
        dependence.of_auc(first),
        second.value,
        (second - first).value,
        dependence.of_difference(second - first),
        [within(column, codes[held_out.rows[taught]]) for column, codes in strata.items()],
    )


def _is_constant_in(values: Array, strata: Array) -> bool:
    return len(np.unique(np.c_[values, strata], axis=0)) == len(np.unique(strata))

"""From what the folds answered to the figures of a study, and the notices that those call for."""

from dataclasses import asdict
from typing import Any

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation import panels
from mklserve.learn.evaluation.covariates import covariate_figures
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.measures import accuracy, auc_of
from mklserve.learn.evaluation.permutations import p_value
from mklserve.learn.evaluation.questions import Asked
from mklserve.learn.held_out import HeldOut
from mklserve.model.training.prepare import Prepared
from mklserve.notices import Notice, listing, notice
from mklserve.schemas import (
    CovariateResult,
    Evaluation,
    LearningPoint,
    PanelResult,
    PermutationResult,
    StudyAnswers,
)


def study_answers(prepared: Prepared, asked: Asked, panel: int | None) -> StudyAnswers:
    held_out, answers = asked.held_out, StudyAnswers()
    if by_size := panels.by_size(held_out):
        answers.panels = [
            PanelResult(size=size, chosen=size == panel, **_figures(held_out, probabilities))
            for size, probabilities in by_size.items()
        ]
        whole = _figures(held_out, held_out.variants[panels.ALL_COLUMNS])
        answers.all_columns = PanelResult(size=len(prepared.schema.used), chosen=False, **whole)
    if asked.learning_curve:
        answers.learning_curve = [
            LearningPoint(rows=rows, **_figures(part, part.ranking))
            for rows, part in asked.learning_curve
        ]
    if (first_draw := auc_of(held_out, held_out.ranking[:1])) is None:
        return answers
    if covariates := prepared.covariates:
        figures = asdict(covariate_figures(covariates.strata, held_out))
        answers.covariates = CovariateResult(columns=covariates.schema.names, **figures)
    if by_chance := list(asked.shuffled_aucs):
        answers.permutation = PermutationResult(
            count=len(by_chance),
            p_value=p_value(first_draw.value, by_chance),
            auc=first_draw.value,
            shuffled_aucs=by_chance,
        )
    return answers


def _figures(held_out: HeldOut, probabilities: Array) -> dict[str, Any]:
    right = accuracy(probabilities, held_out.labels, held_out.weights)
    area = auc_of(held_out, probabilities)
    dependence = Dependence.of(held_out)
    return {
        "accuracy": right.value,
        "interval": dependence.of_accuracy(right),
        "auc": area and area.value,
        "auc_interval": area and dependence.among(held_out.taught).of_auc(area),
    }


def has_signal(figures: Evaluation) -> bool:
    """Whether the model surely ranks rows better than chance, if only within these groups."""
    spans = (figures.auc_interval, figures.within_groups and figures.within_groups.interval)
    return any(span[0] > 0.5 for span in spans if span)


def confounding_warnings(prepared: Prepared, held_out: HeldOut, tested: Evaluation) -> list[Notice]:
    if prepared.covariates is None or not has_signal(tested):
        return []
    names, figures = (
        prepared.covariates.schema.names,
        covariate_figures(prepared.covariates.strata, held_out),
    )
    vanished = [within.column for within in figures.within if within.vanishes]
    low, high = figures.gain_interval
    if vanished and (figures.explain_the_label or tested.groups):
        why = f"among rows that share a value of {listing(vanished)} it is not above chance"
    elif low <= 0 and figures.explain_the_label:
        gain = f"{figures.gain:+.3f} in AUC, {low:+.3f} to {high:+.3f}"
        why = f"it is not shown to add to them ({gain})"
    else:
        return []
    return [notice("confounded", columns=vanished or names, auc_alone=figures.auc_alone, why=why)]


def baseline_warnings(
    cross_validation: Evaluation | None, holdout: Evaluation | None
) -> list[Notice]:
    """Judged on the evaluation with the more rows, since a small holdout proves nothing."""
    tested = {"cross-validated": cross_validation, "test": holdout}
    measured = [(name, figures) for name, figures in tested.items() if figures and figures.baseline]
    failed = [(name, f) for name, f in measured if not f.beats_baseline]
    largest = max((figures.rows for _, figures in measured), default=0)
    return [
        _not_above_baseline(name, figures)
        for name, figures in failed
        if figures.rows == largest or figures.accuracy <= (figures.baseline or 0)
    ][:1]


def never_predicted(tested: Evaluation | None) -> list[Notice]:
    """Classes of one or two rows have a notice of their own."""
    labels = (
        [c.label for c in tested.classes if c.rows > 2 and c.precision is None] if tested else []
    )
    return [notice("never_predicted", labels=labels)] if labels else []


def _not_above_baseline(test: str, figures: Evaluation) -> Notice:
    low, high = figures.interval
    facts = {"accuracy": figures.accuracy, "low": low, "high": high, "baseline": figures.baseline}
    if (within := figures.within_groups) and within.interval[0] > 0.5:
        return notice("signal_in_few_groups", groups=figures.groups, auc=within.auc, **facts)
    return notice("not_above_baseline", test=test, **facts)

"""From what the folds answered to the figures of a study, and the notices that those call for."""

from dataclasses import asdict
from typing import Any

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import Dependence
from mklserve.learn.evaluation.measures import accuracy, auc
from mklserve.learn.evaluation.permutations import p_value
from mklserve.learn.evaluation.questions import Nested
from mklserve.model.state import Evidence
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


def study_answers(prepared: Prepared, nested: Nested, panel: int | None) -> StudyAnswers:
    labels, dependence = prepared.samples.labels, Dependence(prepared.samples.groups, True)

    def figures(chances: Array) -> dict[str, Any]:
        right, area = accuracy(chances, labels), auc(chances, labels)
        assert area is not None
        return {
            "accuracy": right.value,
            "interval": dependence.of_accuracy(right),
            "auc": area.value,
            "auc_interval": dependence.of_auc(area),
        }

    found = StudyAnswers(
        panels=[
            PanelResult(size=s, chosen=s == panel, **figures(c)) for s, c in nested.panels.items()
        ]
        or None,
        learning_curve=[LearningPoint(rows=n, **figures(c)) for n, c in nested.learning_curve]
        or None,
    )
    if nested.covariates and prepared.covariates:
        names = prepared.covariates.schema.names
        found.covariates = CovariateResult(columns=names, **asdict(nested.covariates))
    if by_chance := list(nested.shuffled_aucs):
        observed = figures(nested.out_of_fold.probabilities[:1])["auc"]
        found.permutation = PermutationResult(
            count=len(by_chance),
            p_value=p_value(observed, by_chance),
            auc=observed,
            shuffled_aucs=by_chance,
        )
    return found


def has_signal(found: Evaluation) -> bool:
    """Whether the model surely ranks rows better than chance, if only within these groups."""
    spans = (found.auc_interval, found.within_groups and found.within_groups.interval)
    return any(span[0] > 0.5 for span in spans if span)


def confounding_warnings(nested: Nested, tested: Evaluation, names: list[str]) -> list[Notice]:
    found = nested.covariates
    if found is None or not has_signal(tested):
        return []
    vanished = [within.column for within in found.within if within.vanishes]
    low, high = found.gain_interval
    if vanished and (found.explain_the_label or tested.groups):
        why = f"among rows that share a value of {listing(vanished)} it is not above chance"
    elif low <= 0 and found.explain_the_label:
        why = (
            f"it is not shown to add to them ({found.gain:+.3f} in AUC, {low:+.3f} to {high:+.3f})"
        )
    else:
        return []
    return [notice("confounded", columns=vanished or names, auc_alone=found.auc_alone, why=why)]


def baseline_warnings(evidence: Evidence) -> list[Notice]:
    """Judged on the evaluation with the more rows, since a small holdout proves nothing."""
    tested = {"cross-validated": evidence.cross_validation, "test": evidence.holdout}
    measured = [(name, found) for name, found in tested.items() if found and found.baseline]
    failed = [(name, f) for name, f in measured if f.interval[0] <= (f.baseline or 0)]
    largest = max((found.rows for _, found in measured), default=0)
    return [
        _not_above_baseline(name, found)
        for name, found in failed
        if found.rows == largest or found.accuracy <= (found.baseline or 0)
    ][:1]


def _not_above_baseline(test: str, found: Evaluation) -> Notice:
    low, high = found.interval
    facts = {"accuracy": found.accuracy, "low": low, "high": high, "baseline": found.baseline}
    if (within := found.within_groups) and within.interval[0] > 0.5:
        return notice("signal_in_few_groups", groups=found.groups, auc=within.auc, **facts)
    return notice("not_above_baseline", test=test, **facts)

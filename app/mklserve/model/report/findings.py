"""The plain answers: how good a model is, and what its views are worth."""

from dataclasses import dataclass

import numpy as np

from mklserve.model.state import ModelState
from mklserve.schemas import ClassLabel, Evaluation, Report


@dataclass(frozen=True)
class Measure:
    name: str
    found: Evaluation
    trust: str

    @property
    def beats_baseline(self) -> bool:
        return self.found.interval[0] > (self.found.baseline or 0)


@dataclass(frozen=True)
class Mistake:
    id: object
    group: str | None
    label: ClassLabel
    prediction: ClassLabel
    confidence: float


def evaluations(report: Report) -> list[Measure]:
    """The one to quote comes first."""
    found = []
    if report.holdout and not report.holdout.seen_by_training:
        trust = "No part of training saw these rows, so the figure is fit to publish."
        found.append(Measure("test", report.holdout, trust))
    if (folds := report.cross_validation) and folds.seen_by_tuning:
        trust = (
            "This is a first look: the settings were chosen on these same rows, so the figure is "
            "optimistic. To publish one, train with nested cross-validation, or keep rows out for "
            "a test."
        )
        found.append(Measure("cross-validated", folds, trust))
    elif folds:
        trust = "Each row was tested by a model that neither trained nor was tuned on it."
        found.append(
            Measure("nested cross-validated" if report.tuning else "cross-validated", folds, trust)
        )
    if report.holdout and report.holdout.seen_by_training:
        trust = (
            "Some of these rows, or their groups, were also trained on, so the figure is "
            "optimistic and not fit to publish."
        )
        found.append(Measure("test", report.holdout, trust))
    return found


def mistakes(state: ModelState, most: int) -> tuple[list[Mistake], int] | None:
    """The surest first, since those are the likeliest to be mislabelled; and how many there are."""
    if (tested := state.evidence.out_of_fold) is None:
        return None
    chances = tested.probabilities.mean(axis=0)
    predicted, confidence = chances.argmax(axis=1), chances.max(axis=1)
    wrong = np.flatnonzero(predicted != tested.labels)
    listed = [
        Mistake(
            tested.ids[row],
            tested.groups[row] if tested.groups else None,
            state.classes[tested.labels[row]],
            state.classes[predicted[row]],
            confidence[row],
        )
        for row in wrong[np.argsort(-confidence[wrong], kind="stable")][:most].tolist()
    ]
    return listed, len(wrong)

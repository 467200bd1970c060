"""The plain answers: how good a model is, and what its views are worth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mklserve.model.state import ModelState
from mklserve.schemas import ClassLabel, Evaluation, Report, ViewWeight

NEGLIGIBLE = 0.02  # Of accuracy. The page states it wherever it is used.


@dataclass(frozen=True)
class Measure:
    name: str
    found: Evaluation
    trust: str

    @property
    def beats_baseline(self) -> bool:
        return self.found.interval[0] > (self.found.baseline or 0)


@dataclass(frozen=True)
class ViewFinding:
    view: ViewWeight
    verdict: Literal["needed", "could be dropped", "undecided"] | None
    suffices: bool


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
        found.append(Measure("holdout", report.holdout, trust))
    if (folds := report.cross_validation) and folds.seen_by_tuning:
        trust = (
            "The settings were chosen on these same rows, so the figure is optimistic. To publish "
            "one, train with nested cross-validation or a holdout."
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
        found.append(Measure("holdout", report.holdout, trust))
    return found


def view_findings(report: Report, lead: Measure | None) -> list[ViewFinding]:
    """A model that has learned nothing loses nothing without a view, and gets no verdicts."""
    if len(report.views) < 2:
        return []
    folds = report.cross_validation
    can_judge = bool(
        lead and folds and (lead.beats_baseline or folds.interval[0] > (folds.baseline or 0))
    )
    # The views' figures are from the search's folds, and so are held against the search's own.
    chosen = (
        [t.score for t in report.tuning.trials if t.chosen and report.tuning.scoring == "accuracy"]
        if report.tuning
        else []
    )
    together = max([folds.accuracy if folds else 1, *chosen])

    def finding(view: ViewWeight) -> ViewFinding:
        if not can_judge or view.loss_without_interval is None or view.accuracy_alone is None:
            return ViewFinding(view, None, False)
        low, high = view.loss_without_interval
        suffices = view.accuracy_alone >= together - NEGLIGIBLE
        if low > 0:
            return ViewFinding(view, "needed", suffices)
        return ViewFinding(
            view, "could be dropped" if high <= NEGLIGIBLE else "undecided", suffices
        )

    return [
        finding(v) for v in sorted(report.views, key=lambda v: (-(v.importance or 0), -v.weight))
    ]


def mistakes(state: ModelState, most: int) -> tuple[list[Mistake], int] | None:
    """The surest first, since those are the likeliest to be mislabelled; and how many there are."""
    if (tested := state.evidence.out_of_fold) is None:
        return None
    predicted, confidence = tested.probabilities.argmax(axis=1), tested.probabilities.max(axis=1)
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

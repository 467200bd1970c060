"""Which views are needed? From the answers with each view alone, and without each.

Verdicts rest on the Brier score, which has far more power than accuracy on few rows.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import Dependence, Interval
from mklserve.learn.evaluation.measures import Estimate, accuracy, brier
from mklserve.learn.selection.refits import without
from mklserve.learn.training.tuning import OutOfFold

Verdict = Literal["needed", "droppable", "undecided"]

NEGLIGIBLE = 0.015  # Of the Brier score; about two points of accuracy.
_BRIER_STEP = 0.5  # What a row that turns from right to wrong typically adds.


@dataclass(frozen=True)
class ViewFigures:
    accuracy_alone: float
    accuracy_alone_interval: Interval
    loss_without: float
    loss_without_interval: Interval
    brier_loss_without: float
    brier_loss_without_interval: Interval
    verdict: Verdict | None = None
    enough_alone: bool | None = None


def is_worse(loss: Estimate, dependence: Dependence) -> bool | None:
    """True if a rise in the Brier score is sure and notable; False if it is surely negligible."""
    low, high = dependence.of_difference(loss, _BRIER_STEP)
    return True if low > 0 and loss.value > NEGLIGIBLE else False if high < NEGLIGIBLE else None


def view_figures(
    found: OutOfFold,
    labels: Array,
    has_view: Array,
    dependence: Dependence,
    view: int,
    has_signal: bool | None,
) -> ViewFigures | None:
    """On the rows that have the view. `has_signal` is None for a first look, which gets no verdict;
    and a model without signal loses nothing with any view, which proves nothing."""
    rows, n_views = has_view[view], len(has_view)
    if not rows.any() or (n_views > 1 and not found.by_views):
        return None
    labels, dependence, whole = labels[rows], dependence.among(rows), found.probabilities[:, rows]
    if n_views == 1:
        priors = np.bincount(labels, minlength=whole.shape[2]) / len(labels)
        alone, rest = whole, np.broadcast_to(priors, whole.shape)
    else:
        alone, rest = (found.by_views[p][:, rows] for p in ((view,), without(view, n_views)))

    def rise(chances: Array) -> Estimate:
        return brier(chances, labels) - brier(whole, labels)

    right, lost = accuracy(alone, labels), accuracy(whole, labels) - accuracy(rest, labels)
    figures = ViewFigures(
        right.value,
        dependence.of_accuracy(right),
        lost.value,
        dependence.of_difference(lost),
        rise(rest).value,
        dependence.of_difference(rise(rest), _BRIER_STEP),
    )
    if has_signal is None or n_views == 1:
        return figures
    if not has_signal:
        return replace(figures, verdict="undecided")
    # The other views together may drown one that would have done as well alone.
    others = (found.by_views[(v,)][:, rows] for v in range(n_views) if v != view)
    harms, falls_short = is_worse(rise(rest), dependence), is_worse(rise(alone), dependence)
    is_needed = harms and all(is_worse(rise(other), dependence) for other in others)
    return replace(
        figures,
        verdict="needed" if is_needed else "droppable" if harms is False else "undecided",
        enough_alone=None if falls_short is None else not falls_short,
    )

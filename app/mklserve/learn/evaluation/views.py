"""Which views are needed? From the answers with each view alone, and without each.

Verdicts rest on the Brier score, which has far more power than accuracy on few rows.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mklserve.catalog import NEGLIGIBLE
from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import Dependence, Interval
from mklserve.learn.evaluation.measures import Estimate, accuracy, brier
from mklserve.learn.held_out import HeldOut, Variant
from mklserve.learn.selection.refits import without

Verdict = Literal["needed", "droppable", "undecided"]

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
    held_out: HeldOut, has_view: Array, view: int, has_signal: bool | None
) -> ViewFigures | None:
    """The figures are for the rows that have the view. `has_signal` is None if they are optimistic,
    and then there is no verdict. Nor is there one for a model without signal, which would lose
    nothing without any view."""
    rows, n_views = has_view[view], len(has_view)
    if not rows.any():
        return None
    labels, whole = held_out.labels[rows], held_out.ranking[:, rows]
    dependence, weights = Dependence.of(held_out).among(rows), held_out.weights[rows]

    def with_only(*views: int) -> Array:
        return np.asarray(held_out.variants[Variant("views", views)][:, rows])

    if n_views == 1:
        priors = np.bincount(labels, weights, whole.shape[2]) / weights.sum()
        alone, rest = whole, np.broadcast_to(priors, whole.shape)
    else:
        alone, rest = with_only(view), with_only(*without(view, n_views))

    def rise(probabilities: Array) -> Estimate:
        return brier(probabilities, labels, weights) - brier(whole, labels, weights)

    right = accuracy(alone, labels, weights)
    lost = accuracy(whole, labels, weights) - accuracy(rest, labels, weights)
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
    # A view may look needless beside the others, and yet do as well as them alone.
    others = (with_only(other) for other in range(n_views) if other != view)
    harms, falls_short = is_worse(rise(rest), dependence), is_worse(rise(alone), dependence)
    is_needed = harms and all(is_worse(rise(other), dependence) for other in others)
    return replace(
        figures,
        verdict="needed" if is_needed else "droppable" if harms is False else "undecided",
        enough_alone=None if falls_short is None else not falls_short,
    )

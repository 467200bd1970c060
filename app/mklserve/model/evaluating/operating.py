"""Each class's sensitivity at a given specificity, or the reverse, and the costs that give it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mklserve.data.tables.spelling import cell_text
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.intervals import Interval, accuracy_interval
from mklserve.schemas import ClassLabel, CostPoint, OperatingPoint

_TINY = 1e-12


@dataclass(frozen=True)
class Aim:
    specificity: float = 0.95
    sensitivity: float | None = None  # If given, it is reached in place of the specificity.

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if share is not None and not 0 < share < 1:
                raise InvalidInputError(f"{name} must be between 0 and 1, not {share}.")


@dataclass(frozen=True)
class _Side:
    """The positive or the negative rows, over all repeats."""

    values: Array  # Sorted.
    shares: Array  # Of the side's weight, up to and with each value.
    worth: float  # In independent rows.

    @classmethod
    def of(cls, values: Array, weights: Array, worth: float) -> "_Side":
        order = np.argsort(values, axis=None)
        totals = np.cumsum(np.tile(weights, len(values))[order])
        return cls(values.ravel()[order], totals / totals[-1], worth * len(weights))

    def up_to(self, threshold: float) -> float:
        return float(np.append(0, self.shares)[np.searchsorted(self.values, threshold, "right")])

    def threshold(self, share: float) -> float:
        return float(self.values[np.searchsorted(self.shares, share - 1e-9)])


def operating_points(
    probabilities: Array,
    labels: Array,
    weights: Array,
    classes: Sequence[ClassLabel],
    aim: Aim,
    worth: float,
    delta: float,
) -> list[OperatingPoint]:
    """For each class that has rows on both sides. `worth` is what a row counts for."""

    def tradeoff(stated: Array, is_positive: Array) -> tuple[float, dict[str, Any]]:
        sign, masks = (
            (-1, (is_positive, ~is_positive))
            if aim.sensitivity
            else (1, (~is_positive, is_positive))
        )
        held, free = (_Side.of(sign * stated[:, mask], weights[mask], worth) for mask in masks)
        threshold, reached, other = _point(held, free, aim.sensitivity or aim.specificity, delta)
        (specificity, of_specificity), (sensitivity, interval) = (reached, other)[::sign]
        fields = {"specificity": specificity, "specificity_interval": of_specificity}
        threshold = -threshold - _TINY if aim.sensitivity else threshold
        return threshold, {**fields, "sensitivity": sensitivity, "interval": interval}

    points, (second, first) = [], np.moveaxis(np.sort(probabilities, axis=2)[:, :, -2:], 2, 0)
    for number, label in enumerate(classes):
        if 0 < np.sum(is_positive := labels == number) < len(labels):
            own = probabilities[:, :, number]
            # With costs, a class wins by its odds against its best rival.
            rival = np.maximum(np.where(own == first, second, first), _TINY)
            odds, of_costs = tradeoff(np.log(np.maximum(own, _TINY) / rival), is_positive)
            cost = min(math.exp(-odds - 1e3 * _TINY * (-1 if aim.sensitivity else 1)), 1 / _TINY)
            threshold, fields = tradeoff(own, is_positive)
            by_costs = CostPoint(costs={cell_text(label): cost}, **of_costs)
            points.append(
                OperatingPoint(label=label, threshold=threshold, by_costs=by_costs, **fields)
            )
    return points


def _point(
    held: _Side, free: _Side, wanted: float, delta: float
) -> tuple[float, tuple[float, Interval], tuple[float, Interval]]:
    """The threshold that has `wanted` of one side at or below it; that share as reached; and the
    share of the other side that is above it. The last interval joins that side's sampling error
    with the threshold's (the method of variance estimates recovery, Zou and Donner, 2008)."""

    def above(share: float) -> float:
        return 1 - free.up_to(held.threshold(share))

    value, threshold = above(wanted), held.threshold(wanted)
    low, high = accuracy_interval(value * free.worth, free.worth, delta)
    loosest, strictest = accuracy_interval(wanted * held.worth, held.worth, delta)
    # Too few rows set no bound on how high the threshold should be.
    least = above(strictest) if wanted**held.worth < 0.5 else 0
    interval = (
        max(0, value - math.hypot(value - low, value - least)),
        min(1, value + math.hypot(high - value, above(loosest) - value)),
    )
    reached = held.up_to(threshold)
    return (
        threshold,
        (reached, accuracy_interval(reached * held.worth, held.worth, delta)),
        (value, interval),
    )

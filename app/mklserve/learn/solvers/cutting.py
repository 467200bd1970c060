"""Cuts the rows into regions of about equal size, which overlap a little at their borders."""

import math

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.gram.patchwork import Cuts
from mklserve.learn.kernels import metric
from mklserve.learn.kernels.scaling import medians
from mklserve.learn.samples import Samples

# Each side of a last cut also takes this share of the rows from the other. A higher cut has fewer
# of its rows near the border, so all the cuts together add less than `GROWTH` - 1.
_OVERLAP = 0.05
GROWTH = 1.5
_AIMING_ROWS = 5000


def cut(
    samples: Samples, rows: Array, features: Array, largest: int, rng: np.random.Generator
) -> tuple[Cuts, list[Array]]:
    """The cuts, and each region's rows, of which there are at most `largest`."""
    rows = rng.permutation(rows)
    fill = medians(samples.features[np.ix_(rows[:_AIMING_ROWS], features)])
    directions: list[Array] = []
    thresholds: list[float] = []
    children: list[tuple[int, int]] = []
    regions: list[Array] = []

    def grow(rows: Array, count: int) -> int:
        if count == 1:
            regions.append(rows)
            return ~(len(regions) - 1)
        values = samples.features[np.ix_(rows, features)]
        np.copyto(values, fill, where=np.isnan(values))
        direction = _direction(values[:_AIMING_ROWS], samples.labels[rows[:_AIMING_ROWS]])
        heights = values @ direction
        del values
        order, below = np.argsort(heights, kind="stable"), count // 2
        middle = len(rows) * below // count
        border = int(len(rows) * _OVERLAP * math.sqrt(2 / count) * below / (count - below))
        number, height = len(children), heights[order[middle - 1]]
        directions.append(direction)
        # Just above a row, so that rounding cannot send its equals either way.
        thresholds.append(height + 1e-9 * (abs(height) + heights.std()))
        children.append((0, 0))
        lower, upper = np.sort(order[: middle + border]), np.sort(order[middle - border :])
        children[number] = grow(rows[lower], below), grow(rows[upper], count - below)
        return number

    grow(rows, max(2, math.ceil(GROWTH * len(rows) / largest)))
    tree = Cuts(features, fill, np.array(directions), np.array(thresholds), np.array(children))
    return tree, regions


def _direction(values: Array, labels: Array) -> Array:
    """Where the classes' means lie furthest apart, with features weighed by their relevance. A cut
    along a useless feature would halve the rows and make nothing easier."""
    spread = values.std(axis=0)
    factor = np.divide(1, spread, out=np.zeros(len(spread)), where=np.ptp(values, axis=0) > 0)
    scaled = (values - values.mean(axis=0)) * factor
    pilot = metric.metric_rows("relevance", labels, len(factor))
    relevance = metric.relevance(scaled[pilot], labels[pilot])
    means = [
        scaled[labels == label].mean(axis=0) * np.sqrt(count)
        for label, count in zip(*np.unique(labels, return_counts=True), strict=True)
    ]
    apart = np.linalg.svd(means * relevance, full_matrices=False)[2][0]
    return np.asarray(apart * relevance * factor)

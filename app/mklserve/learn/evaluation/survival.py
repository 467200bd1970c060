"""Measures of risks against times to an event, of which some are censored."""

from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.evaluation.measures import Estimate
from mklserve.learn.parallel import spans

_PAIRS_AT_ONCE, _MOST_ROWS = 4_000_000, 20_000


@dataclass(frozen=True)
class Times:
    durations: Array
    had_event: Array  # If not, the row was only followed that long.

    def take(self, rows: Array) -> "Times":
        return Times(self.durations[rows], self.had_event[rows])

    def at_risk(self, times: Array) -> Array:
        return np.asarray(len(self.durations) - np.searchsorted(np.sort(self.durations), times))

    def incidence(self, times: Array, counted: Array | slice = slice(None)) -> Array:
        """The share that has had an event by each time (Aalen and Johansen, 1978). Only the events
        in the `counted` rows count, and the others compete with them."""
        steps, events = np.unique(self.durations[self.had_event], return_counts=True)
        at_risk, own = self.at_risk(steps), self.durations[counted][self.had_event[counted]]
        free = np.cumprod(np.append(1, 1 - events / at_risk))[:-1]
        gains = free * np.bincount(np.searchsorted(steps, own), minlength=len(steps)) / at_risk
        return np.asarray(np.append(0, np.cumsum(gains))[np.searchsorted(steps, times, "right")])

    def followed(self, times: Array, counts: Array | None = None) -> Array:
        """The chance of not being censored before each time, from the Kaplan-Meier curve of the
        censoring. At equal times the events come first. Each row counts `counts` times."""
        counts = np.ones(len(self.durations)) if counts is None else counts
        steps, which = np.unique(self.durations, return_inverse=True)
        leaving, lost = np.bincount(which, counts), np.bincount(which, counts * ~self.had_event)
        later = np.append(np.cumsum(leaving[:0:-1])[::-1], 0)
        kept = np.divide(later, later + lost, out=np.ones(len(steps)), where=lost > 0)
        return np.asarray(np.cumprod(np.append(1, kept))[np.searchsorted(steps, times)])


@dataclass(frozen=True)
class Risks:
    """Of any event by the horizon, each from a model that had not trained on its row."""

    times: Times
    horizon: float
    risks: Array
    groups: Array | None = None


def concordance(tested: Risks) -> tuple[Estimate, Array] | None:
    """Uno's C-index up to the horizon (Uno et al., 2011), and the rows that it is of."""
    rows = np.random.default_rng(0).permutation(len(tested.risks))[:_MOST_ROWS]
    times, risks = tested.times.take(rows), tested.risks[rows]
    cases = np.flatnonzero(times.had_event & (times.durations <= tested.horizon))
    weights = times.followed(times.durations[cases]) ** -2.0
    compared, right = np.zeros((2, len(rows)))  # For each row, over the pairs that it is in.
    for block in spans(len(cases), _PAIRS_AT_ONCE // len(rows)):
        own = times.durations[cases[block], None]
        outlasts = (times.durations > own) | ((times.durations == own) & ~times.had_event)
        pairs = outlasts * weights[block, None]
        ordered = pairs * (1 + np.sign(risks[cases[block], None] - risks)) / 2
        for totals, values in ((compared, pairs), (right, ordered)):
            totals += values.sum(axis=0)
            totals[cases[block]] += values.sum(axis=1)
    if not compared.any():
        return None
    value = right.sum() / compared.sum()
    influence = 2 * (right - value * compared) / compared.mean()
    return Estimate(float(value), influence[None], 2 * len(cases)), rows

"""Two-sample tests of new rows against training rows, for many features at once.

Each gives a gap between shares, from 0 to 1, and a p-value that assumes no distribution. Rows of
one subject are alike, so they count for less, by Kish's design effect.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mklserve.learn.arrays import Array


class Finding(NamedTuple):
    gaps: Array
    p_values: Array


@dataclass(frozen=True)
class RowShares:
    """For each feature, the effective sample size divided by the number of rows."""

    old: Array
    new: Array

    @classmethod
    def of(cls, old: Array, groups: Array | None, new_rows_per_group: float) -> "RowShares":
        if groups is None:
            return cls(np.ones(old.shape[1]), np.ones(old.shape[1]))
        likeness, sizes = _likeness_within(old, groups), np.bincount(groups)
        old_size = sizes @ sizes / sizes.sum()
        return cls(*(1 / (1 + (size - 1) * likeness) for size in (old_size, new_rows_per_group)))


def _likeness_within(values: Array, groups: Array) -> Array:
    """The share of the ranks' variance that lies between groups. It errs on the high side."""
    from scipy.stats import rankdata  # Slow to import.

    ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0)
    ranks -= ranks.mean(axis=0)
    members = groups == np.unique(groups)[:, None]
    between = ((members @ ranks) ** 2 / members.sum(axis=1)[:, None]).sum(axis=0)
    total = (ranks**2).sum(axis=0)
    return np.asarray(np.divide(between, total, out=np.ones(len(total)), where=total > 0))


def shares_differ(
    old_hits: Array, old_rows: Array | int, new_hits: Array, new_rows: Array | int, worth: RowShares
) -> Finding:
    """Fisher's exact test, on both sides."""
    from scipy.stats import hypergeom

    gaps = np.abs(new_hits / np.maximum(new_rows, 1) - old_hits / np.maximum(old_rows, 1))
    gaps = gaps * (np.minimum(old_rows, new_rows) > 0)
    old, old_all = (np.round(count * worth.old) for count in (old_hits, old_rows))
    new, new_all = (np.round(count * worth.new) for count in (new_hits, new_rows))
    p_values, some = np.ones(len(gaps)), (gaps > 0) & (old_all * new_all > 0)
    counts = hypergeom((old_all + new_all)[some], (old + new)[some], new_all[some])
    p_values[some] = 2 * np.minimum(counts.cdf(new[some]), counts.sf(new[some] - 1))
    return Finding(gaps, np.minimum(p_values, 1))


def distributions_differ(old: Array, new: Array, worth: RowShares) -> Finding:
    """The Kolmogorov-Smirnov test on the known values, with Massart's bound on its tail."""
    counts = [np.count_nonzero(~np.isnan(part), axis=0) for part in (old, new)]
    steps = np.vstack(
        [
            sign * ~np.isnan(part) / np.maximum(count, 1)
            for sign, part, count in zip((1, -1), (old, new), counts, strict=True)
        ]
    )
    pooled = np.vstack([old, new])
    order = pooled.argsort(axis=0)
    rises = np.diff(np.take_along_axis(pooled, order, 0), axis=0) > 0
    gaps = (np.abs(np.take_along_axis(steps, order, 0).cumsum(axis=0))[:-1] * rises).max(axis=0)
    m, n = counts[0] * worth.old, counts[1] * worth.new
    gaps = gaps * (m * n > 0)
    return Finding(gaps, np.minimum(2 * np.exp(-2 * gaps**2 * m * n / np.maximum(m + n, 1)), 1))


def ranges_differ(old: Array, new: Array, worth: RowShares) -> Finding:
    """Of the values beyond all the old ones, which shows a new unit in a column of mostly zeros."""
    counts = [np.count_nonzero(~np.isnan(part), axis=0) for part in (old, new)]
    beyond = np.maximum(
        np.count_nonzero(new > np.fmax.reduce(old), axis=0),
        np.count_nonzero(new < np.fmin.reduce(old), axis=0),
    )
    return shares_differ(0 * beyond, counts[0], beyond, counts[1], worth)

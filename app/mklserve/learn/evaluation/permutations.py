"""Could it be chance? The model's own recipe, on shuffled labels."""

from collections.abc import Sequence

import numpy as np

from mklserve.learn.arrays import Array


def shuffled(
    labels: Array, groups: Array | None, rng: np.random.Generator, times: Array | None = None
) -> Array:
    """Groups that have a single label exchange labels as whole groups. Within any other group the
    rows exchange them. Labels in time order are rotated, which keeps their autocorrelation."""
    if times is not None and groups is None:
        order = np.argsort(times, kind="stable")
        return np.asarray(np.roll(labels[order], rng.integers(1, len(labels)))[np.argsort(order)])
    if groups is None:
        return rng.permutation(labels)
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    is_pure = np.bincount(group_of, labels != labels[firsts][group_of]) == 0
    by_group, found = labels[firsts], labels.copy()
    by_group[is_pure] = rng.permutation(by_group[is_pure])
    in_order, at_random = np.argsort(group_of), np.lexsort((rng.random(len(labels)), group_of))
    found[in_order] = labels[at_random]
    return np.where(is_pure[group_of], by_group[group_of], found)


def p_value(observed: float, by_chance: Sequence[float]) -> float:
    """The true labels count as one of the shuffles, so it is never 0 (Phipson and Smyth, 2010)."""
    return (1 + sum(value >= observed - 1e-12 for value in by_chance)) / (1 + len(by_chance))

"""Would more samples help? The same folds, of which only a part of the rows may train."""

from dataclasses import replace

import numpy as np

from mklserve.learn.samples import Samples
from mklserve.learn.splits import Splits, hold_out, stratified_order

SHARES = (0.25, 0.5, 0.75)
_FEWEST_GROUPS = 20  # With fewer, a part has some rows of every group.


def on_part(samples: Samples, splits: Splits, share: float, rng: np.random.Generator) -> Splits:
    """Each fold gives the same share of its rows."""
    groups, may_train = samples.groups_of(splits.rows), np.zeros(len(splits.rows), dtype=bool)
    keeps_groups = groups is None or len(np.unique(groups)) >= _FEWEST_GROUPS
    for fold in np.unique(splits.fold_of):
        members = np.flatnonzero(splits.fold_of == fold)
        rows = splits.rows[members]
        labels, own_groups = samples.labels[rows], samples.groups_of(rows)
        if own_groups is None or keeps_groups:
            kept = hold_out(labels, own_groups, min(1 - share, 1 - 1 / len(rows)), rng)[0]
        else:
            order = stratified_order(own_groups * samples.n_classes + labels, rng)
            kept = order[: max(round(share * len(rows)), len(np.unique(own_groups)))]
        may_train[members[kept]] = True
    return replace(splits, may_train=may_train)
